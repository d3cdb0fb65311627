"""Distributions of counts."""

from __future__ import annotations

import abc
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import special

from wilks.core.arrays import Array
from wilks.distributions.base import Distribution
from wilks.distributions.parameter import Value
from wilks.distributions.sample import Sample
from wilks.distributions.slots import ENDLESS, POSITIVE, YIELD, Slot, named_slots
from wilks.distributions.stable import Tails, from_probabilities, inside, log_peak, shortfall
from wilks.errors import WilksError

_MEAN = Slot(0.0, closed=True)
_SUMMED = np.arange(41.0)
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(40)


def _poisson(rng: np.random.Generator, mean: Any, n: int) -> Array:
    if not np.all(mean < 1e18):
        raise WilksError("A mean over 1e18 is too large to draw counts from. Check the parameters' values.")
    return rng.poisson(mean, n)


class Count(Distribution):
    """Whole numbers from zero, whose log probability is also a smooth function between them."""

    discrete = True

    @abc.abstractmethod
    def _probabilities(self, k: Array, *v: Any) -> tuple[Array, Array]:
        """Those of k or fewer and of more, for a k inside the support."""

    @abc.abstractmethod
    def moments(self, *v: Any) -> tuple[Any, Any]:
        """The mean and the variance."""

    def support(self, *v: Any) -> tuple[Any, Any]:
        return 0.0, np.inf

    def tails(self, x: Any, *v: Any) -> Tails:
        k = np.floor(x)
        none, every = k < 0, k >= np.minimum(self.support(*v)[1], 1e30)
        p, q = self._probabilities(np.where(none | every, 0.0, k), *v)
        return from_probabilities(np.where(none | every, every, p), np.where(none | every, none, q))

    def _log_power(self, power: float, *v: Any) -> Array:
        """The first terms are added, and the rest integrated, so the cost does not grow with the mean."""
        v = tuple(np.asarray(value)[..., None] for value in v)
        mean, variance = self.moments(*v)
        terms = np.exp((1 + power) * self.log_density(_SUMMED, *v))
        first = np.maximum(_SUMMED[-1] - 0.5, mean - 8 * np.sqrt(variance))
        last = np.minimum(mean + 8 * np.sqrt(variance) + 25 * np.fmax(variance / mean - 1, 0), self.support(*v)[1])
        found = terms[..., :-1].sum(-1) + (terms[..., -1] - terms[..., -2]) / 24
        if (last > first).any():
            half = np.maximum(np.log(last / first), 0) / 2
            k = first * np.exp(half * (1 + _NODES))
            found = found + (half * k * np.exp((1 + power) * self.log_density(k, *v))) @ _WEIGHTS
        return np.log(found)


class Poisson(Count):
    """Counts of independent events, with mean ``mu``."""

    layout, closed_form = named_slots(mu=_MEAN), True

    def __init__(self, mu: Value = None) -> None:
        super().__init__(mu)

    def log_density(self, x: Any, *v: Any) -> Any:
        return inside(x >= 0, log_peak(x) - shortfall(x, v[0]))

    def _probabilities(self, k: Array, *v: Any) -> tuple[Array, Array]:
        return special.gammaincc(k + 1, v[0]), special.gammainc(k + 1, v[0])

    def moments(self, *v: Any) -> tuple[Any, Any]:
        return v[0], v[0]

    def guess(self, sample: Sample, *known: Any) -> Sequence[Any]:
        return (sample.mean(),)

    def draw(self, rng: np.random.Generator, n: int, *v: Any) -> Array:
        return _poisson(rng, v[0], n)


class Binomial(Count):
    """Successes in a given number of ``trials``, each with probability ``p``."""

    layout, closed_form = named_slots(trials=POSITIVE, p=Slot(0.0, 1.0, closed=True)), True

    def __init__(self, trials: int | None = None, p: Value = None) -> None:
        if not (isinstance(trials, int | float | np.number) and trials >= 1 and trials % 1 == 0):
            raise WilksError(
                f"Binomial needs the number of trials as one whole number, as in Binomial(10); got {trials!r}. "
                "If it differs between rows, fit 'y ~ 1' with family='binomial' and trials=."
            )
        super().__init__(trials, p)

    def log_density(self, x: Any, *v: Any) -> Any:
        n, p = v
        ways = log_peak(x) + log_peak(n - x) - log_peak(n)
        return inside((x >= 0) & (x <= n), ways - shortfall(x, n * p) - shortfall(n - x, n * (1 - p)))

    def _probabilities(self, k: Array, *v: Any) -> tuple[Array, Array]:
        return special.betaincc(k + 1, v[0] - k, v[1]), special.betainc(k + 1, v[0] - k, v[1])

    def moments(self, *v: Any) -> tuple[Any, Any]:
        return v[0] * v[1], v[0] * v[1] * (1 - v[1])

    def _log_power(self, power: float, *v: Any) -> Array:
        return super()._log_power(power, v[0], np.minimum(v[1], 1 - v[1]))

    def support(self, *v: Any) -> tuple[Any, Any]:
        return 0.0, v[0]

    def guess(self, sample: Sample, *known: Any) -> Sequence[Any]:
        return known[0], np.minimum(sample.mean() / known[0], 1.0)

    def draw(self, rng: np.random.Generator, n: int, *v: Any) -> Array:
        return rng.binomial(np.asarray(v[0]).astype(int), v[1], n)


class NegativeBinomial(Count):
    """Counts with mean ``mu`` and variance ``mu + mu**2 / size``. Poisson-like counts have infinite size."""

    layout = named_slots(mu=_MEAN, size=ENDLESS)

    def __init__(self, mu: Value = None, size: Value = None) -> None:
        super().__init__(mu, size)

    def log_density(self, x: Any, *v: Any) -> Any:
        mu, size = v
        ways = log_peak(x) + (log_peak(size) - log_peak(n := x + size)) - np.log1p(x / size)
        ratio = n / (mu + size)
        return inside(x >= 0, ways - shortfall(x, ratio * mu) - shortfall(size, ratio * size))

    def _probabilities(self, k: Array, *v: Any) -> tuple[Array, Array]:
        mu, size = v
        # Of the two probabilities that add up to one, only the smaller has all its digits.
        a, b, p = np.where(mu < size, k + 1, size), np.where(mu < size, size, k + 1), np.minimum(mu, size) / (mu + size)
        below, above = special.betainc(a, b, p), special.betaincc(a, b, p)
        return np.where(mu < size, above, below), np.where(mu < size, below, above)

    def moments(self, *v: Any) -> tuple[Any, Any]:
        return v[0], v[0] + v[0] ** 2 / v[1]

    def guess(self, sample: Sample, *known: Any) -> Sequence[Any]:
        mean, sd = sample.moments(known[0])
        return mean, mean**2 / np.maximum(sd**2 - mean, mean / np.sqrt(sample.count) / 4)

    def draw(self, rng: np.random.Generator, n: int, *v: Any) -> Array:
        return _poisson(rng, rng.gamma(v[1], v[0] / v[1], n), n)


class Counting(Poisson):
    """A count of events of several kinds. The data are that one number, or one for each repeat of the experiment.

    ``signal`` is free unless told. Any other keyword adds the expected number of another kind.

    Examples
    --------
    >>> import wilks
    >>> from wilks import dist
    >>> print(wilks.fit(dist.Counting(background=3.5), 12).interval("signal").spelled(3))
    [2.93, 16.6]
    """

    counts_events, closed_form = True, False

    def __init__(self, *, signal: Value = None, **others: Value) -> None:
        self.own = {name: YIELD.holding(v, f"Counting's {name}") for name, v in {"signal": signal, **others}.items()}

    def log_density(self, x: Any, *v: Any) -> Any:
        return super().log_density(x, sum(v[1:], v[0]))

    def _probabilities(self, k: Array, *v: Any) -> tuple[Array, Array]:
        return super()._probabilities(k, sum(v))

    def moments(self, *v: Any) -> tuple[Any, Any]:
        return sum(v), sum(v)

    def guess(self, sample: Sample, *known: Any) -> Sequence[Any]:
        left = sample.mean() - sum(value or 0.0 for value in known)
        return [np.maximum(left, 0.1) / max(known.count(None), 1)] * len(known)

    def draw(self, rng: np.random.Generator, n: int, *v: Any) -> Array:
        return super().draw(rng, n, sum(v))

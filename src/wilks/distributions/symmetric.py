"""Symmetric distributions with a location and a scale."""

from __future__ import annotations

import abc
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import special

from wilks.core.arrays import Array
from wilks.core.tape import applied
from wilks.distributions.base import Distribution, Window, overlap
from wilks.distributions.parameter import Value
from wilks.distributions.sample import Sample
from wilks.distributions.slots import CENTRE, ENDLESS, WIDTH, Role, Slot, named_slots
from wilks.distributions.stable import (
    HALF_LOG_TWO_PI,
    LOG_HALF,
    Tails,
    between,
    from_probabilities,
    from_smaller,
    stirling,
)
from wilks.errors import WilksError


class Symmetric(Distribution):
    """Its last two slots are the location and the scale. One standard tail, and its inverse, give the rest."""

    layout = named_slots(loc=CENTRE, scale=WIDTH)

    def __init__(self, loc: Value = None, scale: Value = None) -> None:
        super().__init__(loc, scale)

    @abc.abstractmethod
    def _log_beyond(self, z: Array, *shapes: Any) -> Array:
        """The log of the probability beyond z ≥ 0."""

    @abc.abstractmethod
    def _distance(self, log_tail: Array, *shapes: Any) -> Array:
        """The inverse of ``_log_beyond``."""

    def tails(self, x: Any, *v: Any) -> Tails:
        z = (x - v[-2]) / v[-1]
        return from_smaller(self._log_beyond(np.abs(z), *v[:-2]), z < 0)

    def inverse(self, log_p: Array, log_q: Array, *v: Any) -> Array:
        return v[-2] + v[-1] * np.sign(log_p - log_q) * self._distance(np.minimum(log_p, log_q), *v[:-2])


class Normal(Symmetric):
    """The normal distribution.

    Examples
    --------
    >>> import wilks
    >>> from wilks import dist
    >>> print(wilks.fit(dist.Normal(), [1.0, 2.0, 4.0, 5.0, 8.0]).params.round(3).to_dict())
    {'mean': 4.0, 'sd': 2.449}
    """

    layout, closed_form = named_slots(mean=CENTRE, sd=WIDTH), True

    def __init__(self, mean: Value = None, sd: Value = None) -> None:
        super().__init__(mean, sd)

    def log_density(self, x: Any, *v: Any) -> Any:
        mean, sd = v
        return -0.5 * ((x - mean) / sd) ** 2 - (np.log(sd) + HALF_LOG_TWO_PI)

    def _log_beyond(self, z: Array, *shapes: Any) -> Array:
        return special.log_ndtr(-z)

    def _between(self, edges: Array, first: slice, second: slice, *v: Any) -> Array:
        """Histograms spend their time here, so logarithms are kept for the bins that need them."""
        z = (edges - v[0]) / v[1]
        signed, low, high = np.copysign(special.ndtr(-np.abs(z)), z), z[..., first], z[..., second]
        found = np.log(np.maximum(signed[..., first] - signed[..., second] + (np.signbit(low) > np.signbit(high)), 0))
        if (far := found < -600).any():
            found[far] = between(self.tails(low[far], 0.0, 1.0), self.tails(high[far], 0.0, 1.0))
        return np.where(low < high, found, -np.inf)

    def _distance(self, log_tail: Array, *shapes: Any) -> Array:
        return -special.ndtri_exp(log_tail)

    def guess(self, sample: Sample, *known: Any) -> Sequence[Any]:
        return sample.moments(known[0])

    def draw(self, rng: np.random.Generator, n: int, *v: Any) -> Array:
        return rng.normal(v[0], v[1], n)

    def log_power(self, power: float, *v: Any) -> Any:
        return -power * (np.log(v[1]) + HALF_LOG_TWO_PI) - np.log1p(power) / 2


_DF = np.geomspace(30, 0.1, 40)
_REACH = np.log(special.stdtrit(_DF, 0.96) / special.stdtrit(_DF, 0.75))


def _log_t_peak(df: Any) -> Array:
    half = df / 2
    return half * np.log1p(1 / df) - 0.5 + stirling(half + 0.5) - stirling(half) - HALF_LOG_TWO_PI


class StudentT(Symmetric):
    """Student's t: a peak with power-law tails. For data as light-tailed as a normal, df is infinite."""

    layout = named_slots(df=ENDLESS, loc=CENTRE, scale=WIDTH)

    def __init__(self, df: Value = None, loc: Value = None, scale: Value = None) -> None:
        Distribution.__init__(self, df, loc, scale)

    def log_density(self, x: Any, *v: Any) -> Any:
        df, loc, scale = v
        peak = applied(_log_t_peak, df) - np.log(scale)
        return peak - (df + 1) / 2 * np.log1p(((x - loc) / (scale * np.sqrt(df))) ** 2)

    def _log_beyond(self, z: Array, *shapes: Any) -> Array:
        return np.log(special.stdtr(shapes[0], -z))

    def _distance(self, log_tail: Array, *shapes: Any) -> Array:
        return np.abs(special.stdtrit(shapes[0], np.exp(log_tail)))

    def guess(self, sample: Sample, *known: Any) -> Sequence[Any]:
        """Its moments may not exist, so quantiles are matched instead."""
        (median, half), (low, high) = sample.quartiles(), sample.quantiles(0.04, 0.96)
        df = np.interp(np.log((high - low) / (2 * half)), _REACH, _DF) if known[0] is None else known[0]
        return df, median, half / special.stdtrit(df, 0.75)

    def draw(self, rng: np.random.Generator, n: int, *v: Any) -> Array:
        return v[1] + v[2] * rng.standard_t(v[0], n)

    def nodes(self, fineness: int, *v: Any) -> tuple[Array, Array]:
        return self._nodes_round(v[1], v[2], fineness, *v)

    def heaviness(self, *v: Any) -> Any:
        return v[0]


class Cauchy(Symmetric):
    """The Cauchy, Lorentz or Breit-Wigner distribution. ``scale`` is the half width at half the height."""

    def log_density(self, x: Any, *v: Any) -> Any:
        loc, scale = v
        return -np.log(np.pi * scale) - np.log1p(((x - loc) / scale) ** 2)

    def _log_beyond(self, z: Array, *shapes: Any) -> Array:
        return np.log(np.arctan2(1, z) / np.pi)

    def _distance(self, log_tail: Array, *shapes: Any) -> Array:
        return 1 / np.tan(np.pi * np.exp(log_tail))

    def guess(self, sample: Sample, *known: Any) -> Sequence[Any]:
        return sample.quartiles()

    def heaviness(self, *v: Any) -> Any:
        return 1.0


class Laplace(Symmetric):
    """The double exponential distribution. The estimate of ``loc`` is the median."""

    closed_form = kinked = True

    def log_density(self, x: Any, *v: Any) -> Any:
        loc, scale = v
        return -np.log(2 * scale) - np.abs(x - loc) / scale

    def _log_beyond(self, z: Array, *shapes: Any) -> Array:
        return LOG_HALF - z

    def _distance(self, log_tail: Array, *shapes: Any) -> Array:
        return LOG_HALF - log_tail

    def guess(self, sample: Sample, *known: Any) -> Sequence[Any]:
        running = np.cumsum(sample.weights, 1)
        middle = [sample.x[(running < 0.5 + tie).sum(1, keepdims=True)] for tie in (-1e-12, 1e-12)]
        loc = (middle[0] + middle[1]) / 2 if known[0] is None else known[0]
        return loc, sample.mean(np.abs(sample.x - loc))


class Logistic(Symmetric):
    """The logistic distribution."""

    def log_density(self, x: Any, *v: Any) -> Any:
        loc, scale = v
        z = -np.abs(x - loc) / scale
        return z - 2 * np.log1p(np.exp(z)) - np.log(scale)

    def _log_beyond(self, z: Array, *shapes: Any) -> Array:
        return special.log_expit(-z)

    def _distance(self, log_tail: Array, *shapes: Any) -> Array:
        return np.log1p(-np.exp(log_tail)) - log_tail

    def guess(self, sample: Sample, *known: Any) -> Sequence[Any]:
        mean, sd = sample.moments(known[0])
        return mean, sd * np.sqrt(3) / np.pi


class Uniform(Distribution):
    """Flat from ``lower`` to ``upper``. In a window, an end that is left out is the window's."""

    layout, closed_form = named_slots(lower=Slot(role=Role.FIRST), upper=Slot(role=Role.LAST)), True

    def __init__(self, lower: Value = None, upper: Value = None) -> None:
        super().__init__(lower, upper)
        low, high = (slot.value for slot in self.own.values())
        if isinstance(low, float) and isinstance(high, float) and not low < high:
            raise WilksError(f"Uniform's lower end, {low:g}, must be below its upper end, {high:g}.")

    def log_density(self, x: Any, *v: Any) -> Any:
        lower, upper = v
        return np.where((x >= lower) & (x <= upper), -np.log(upper - lower), -np.inf)

    def tails(self, x: Any, *v: Any) -> Tails:
        lower, upper = v
        width = np.where(upper > lower, upper - lower, np.nan)
        return from_probabilities(np.maximum(x - lower, 0) / width, np.maximum(upper - x, 0) / width)

    def inverse(self, log_p: Array, log_q: Array, *v: Any) -> Array:
        return np.minimum(v[0] + (v[1] - v[0]) * np.exp(log_p), v[1])

    def support(self, *v: Any) -> tuple[Any, Any]:
        return v[0], v[1]

    def guess(self, sample: Sample, *known: Any) -> Sequence[Any]:
        present = np.where(sample.weights > 1e-100, sample.x, np.nan)
        return np.fmin.reduce(present, 1, keepdims=True), np.fmax.reduce(present, 1, keepdims=True)

    def within(self, window: Window) -> Distribution:
        given = [slot.value for slot in self.own.values()]
        ends = [end if value is None and np.isfinite(end) else value for value, end in zip(given, window)]
        if isinstance(ends[0], float) and isinstance(ends[1], float):
            return self.at(overlap((ends[0], ends[1]), window)).changed(window=window)
        return Distribution.within(self.at(ends), window)

"""A distribution cut to a window, or moved along the axis."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from wilks.core.arrays import Array
from wilks.core.tape import applied
from wilks.distributions.base import Distribution, Window, overlap, spelled
from wilks.distributions.checks import univariate
from wilks.distributions.parameter import Value, checked_range
from wilks.distributions.sample import Sample
from wilks.distributions.slots import Role, Slot, named_slots
from wilks.distributions.stable import Tails, between, from_smaller, inside
from wilks.errors import WilksError

_ROUNDS = 12
_SPACED = (np.arange(12) + 0.5) / 12


class Wrapper(Distribution):
    """One distribution, changed."""

    @property
    def base(self) -> Distribution:
        """The distribution inside."""
        return self.parts[""]

    def _wrap(self, base: Any) -> None:
        self.parts = {"": univariate(base, type(self).__name__)}
        self.discrete, self.open_ended = self.base.discrete, self.base.open_ended


class Truncated(Wrapper):
    """The values of a distribution that fall in ``window``, whose ends are included and may be None.

    Examples
    --------
    >>> from wilks import dist
    >>> print(round(dist.Truncated(dist.Normal(0, 1), (0, None)).cdf(1.0), 4))
    0.6827
    """

    def __init__(self, distribution: Distribution, window: tuple[float | None, float | None]) -> None:
        super().__init__()
        self._wrap(distribution)
        self.window = checked_range(window, "The window")
        with np.errstate(all="ignore"):
            low, high = self.support(*self.fixed())
        if low > high or (low == high and not self.discrete):
            raise WilksError(f"{self.base!r} has no values in the window {spelled(self.window)}. Check the window.")

    def _arguments(self) -> list[str]:
        return [repr(self.base), spelled(self.window)]

    def within(self, window: Window) -> Distribution:
        return self.changed(window=overlap(self.window, window))

    def log_density(self, x: Any, *v: Any) -> Any:
        low, high = self.window
        return inside((x >= low) & (x <= high), self.base.log_density(x, *v) - self.base.log_mass(low, high, *v))

    def log_mass(self, low: Any, high: Any, *v: Any) -> Any:
        first, last = np.maximum(low, self.window[0]), np.minimum(high, self.window[1])
        return self.base.log_mass(first, last, *v) - self.base.log_mass(*self.window, *v)

    def _ends(self, *v: Any) -> tuple[float, Tails, Tails]:
        low = np.ceil(self.window[0]) - 1 if self.discrete else np.float64(self.window[0])
        return low, self.base.tails(low, *v), self.base.tails(np.float64(self.window[1]), *v)

    def tails(self, x: Any, *v: Any) -> Tails:
        low, first, last = self._ends(*v)
        here = self.base.tails(np.clip(x, low, self.window[1]), *v)
        below, above = between(first, here), between(here, last)
        return from_smaller(np.minimum(below, above) - between(first, last), below < above)

    def inverse(self, log_p: Array, log_q: Array, *v: Any) -> Array:
        _, first, last = self._ends(*v)
        mass = between(first, last)
        below, above = np.logaddexp(first[0], log_p + mass), np.logaddexp(last[1], log_q + mass)
        found = self.base.inverse(*from_smaller(np.minimum(below, above), below < above), *v)
        return np.clip(found, *self.support(*v))

    def support(self, *v: Any) -> tuple[Any, Any]:
        (low, high), (first, last) = self.base.support(*v), self.window
        first, last = (np.ceil(first), np.floor(last)) if self.discrete else (first, last)
        return np.maximum(low, first), np.minimum(high, last)

    def possible(self, x: Array, *v: Any) -> Array:
        return self.base.possible(x, *v) & (x >= self.window[0]) & (x <= self.window[1])

    def heaviness(self, *v: Any) -> Any:
        return np.inf if np.isfinite(self.window).all() else self.base.heaviness(*v)

    def steps(self) -> list[float]:
        return [*self.base.steps(), *self.window]

    @property
    def _completes(self) -> bool:
        """Whether the base is a plain one with quick quantiles, whose guess ignores the window."""
        base = self.base
        return base.stable() and not base.parts and base.quick_quantiles

    def guess(self, sample: Sample, *known: Any) -> Sequence[Any]:
        """The base's guess, made again a few times with the values that it says the window has hidden."""
        sample = replace(sample, window=self.window)
        found = self.base.guessed(sample, known)
        for _ in range(_ROUNDS if len(sample.weights) == 1 and self._completes and None in known else 0):
            v = [value[0, 0] for value in found]
            _, first, last = self._ends(*v)
            below, above = np.exp([first[0], last[1]])
            if not 0.01 < below + above < 0.9:
                break
            tails = np.log(np.r_[below * _SPACED, above * _SPACED[::-1]] + 1e-300)
            x = self.base.inverse(*from_smaller(tails, np.arange(len(tails)) < len(_SPACED)), *v)
            weights = np.r_[np.full(len(_SPACED), below), np.full(len(_SPACED), above)] / len(_SPACED)
            x = np.r_[x[weights > 1e-6], sample.x]
            weights = np.r_[weights[weights > 1e-6], sample.weights[0] * (1 - below - above)]
            order = np.argsort(x, kind="stable")
            found = self.base.guessed(replace(sample, x=x[order], weights=weights[None, order]), known)
        return found

    def starts(self, sample: Sample, known: Sequence[Any]) -> Array:
        found = self.base.starts(replace(sample, window=self.window), known)
        few = sample if self.discrete else sample.thinned()
        return super().starts(few, known) if len(found) == 1 and self._completes else found


class Shifted(Wrapper):
    """A distribution moved by ``loc``. ``Shifted(Weibull())`` is the Weibull with a threshold."""

    layout = named_slots(loc=Slot(role=Role.FIRST))

    def __init__(self, distribution: Distribution, loc: Value = None, *, shown: bool = True) -> None:
        super().__init__(loc)
        self._wrap(distribution)
        with np.errstate(all="ignore"):
            least = self.base.support(*np.full(len(self.base.slots), np.nan))[0]
        if least != 0 or self.discrete:
            raise WilksError(f"Shifted is for a continuous distribution that starts at zero, not {self.base!r}.")
        self.shown = shown

    def __repr__(self) -> str:
        return super().__repr__() if self.shown else repr(self.base)

    def _arguments(self) -> list[str]:
        return [repr(self.base), *super()._arguments()]

    def log_density(self, x: Any, *v: Any) -> Any:
        return applied(self.base.log_density, x - v[0], *v[1:])

    def tails(self, x: Any, *v: Any) -> Tails:
        return self.base.tails(x - v[0], *v[1:])

    def inverse(self, log_p: Array, log_q: Array, *v: Any) -> Array:
        return v[0] + self.base.inverse(log_p, log_q, *v[1:])

    def support(self, *v: Any) -> tuple[Any, Any]:
        return v[0], v[0] + self.base.support(*v[1:])[1]

    def _from(self, loc: float, sample: Sample, known: Sequence[Any]) -> list[Array]:
        moved = replace(sample, x=sample.x - loc, window=(sample.window[0] - loc, sample.window[1] - loc))
        return [np.full((len(sample.weights), 1), loc), *self.base.guessed(moved, known[1:])]

    def guess(self, sample: Sample, *known: Any) -> Sequence[Any]:
        loc = sample.x[0] - 0.1 * sample.quartiles()[1].min() if known[0] is None else known[0]
        return self._from(loc, sample, known)

    def starts(self, sample: Sample, known: Sequence[Any]) -> Array:
        if known[0] is not None:
            return super().starts(sample, known)
        distances = sample.quartiles()[1].item() * np.array([1e-3, 0.03, 0.3, 3.0])
        return np.vstack([np.hstack(self._from(loc, sample, known)) for loc in sample.x[0] - distances])

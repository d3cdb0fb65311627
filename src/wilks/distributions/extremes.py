"""Distributions of maxima and of excesses over a threshold. A positive shape is a heavy upper tail."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import special

from wilks.core.arrays import Array
from wilks.core.tape import applied
from wilks.distributions.base import Distribution
from wilks.distributions.parameter import Value
from wilks.distributions.sample import Sample
from wilks.distributions.slots import REAL, WIDTH, Role, Slot, named_slots
from wilks.distributions.stable import Tails, from_log_survival

# Added to a shape, so that the formulas hold at zero too.
_NUDGE = 1e-100
_SPACING = 1.6


class Extreme(Distribution):
    """Both are simple in ``t = log(1 + shape z) / shape``, where ``z = (x - loc) / scale``."""

    def __init__(self, shape: Value = None, loc: Value = None, scale: Value = None) -> None:
        super().__init__(shape, loc, scale)

    def _reduced(self, x: Any, shape: Any, loc: Any, scale: Any) -> Any:
        """t, which is infinite outside the support."""
        shape = shape + _NUDGE
        return np.log1p(np.maximum((x - loc) * (shape / scale), -1.0)) / shape

    def _restored(self, t: Any, shape: Any, loc: Any, scale: Any) -> Array:
        shape = shape + _NUDGE
        return loc + scale * np.expm1(shape * t) / shape

    def _far_end(self, shape: Any, loc: Any, scale: Any) -> Array:
        return np.where(shape >= 0, np.inf, loc - scale / shape)

    def heaviness(self, *v: Any) -> Any:
        return 1 / v[0] if v[0] > 0 else np.inf


class GEV(Extreme):
    """The generalised extreme value distribution. Shape 0 is Gumbel's; SciPy's ``c`` is minus this shape."""

    layout = named_slots(shape=REAL, loc=REAL, scale=WIDTH)

    def log_density(self, x: Any, *v: Any) -> Any:
        return applied(self._log_density, x, *v)

    def _log_density(self, x: Any, shape: Any, loc: Any, scale: Any) -> Array:
        """Every step depends on every parameter, so a tape would save nothing, and working in place does."""
        shape = shape + _NUDGE
        t = np.asarray((x - loc) * (shape / scale))
        outside = t <= -1
        np.log1p(t, out=t)
        t *= -1 / shape
        rate = np.exp(t)
        t *= 1 + shape
        t -= rate
        t -= np.log(scale)
        return np.where(outside, -np.inf, t) if outside.any() else t

    def tails(self, x: Any, *v: Any) -> Tails:
        t = self._reduced(x, *v)
        above, below = from_log_survival(-np.exp(-t))
        return below, np.where(t > 40, -t, above)

    def inverse(self, log_p: Array, log_q: Array, *v: Any) -> Array:
        return self._restored(-np.log(-log_p), *v)

    def support(self, *v: Any) -> tuple[Any, Any]:
        return np.where(v[0] <= 0, -np.inf, v[1] - v[2] / v[0]), self._far_end(*v)

    def _by_weighted_moments(self, sample: Sample) -> tuple[Array, Array, Array]:
        """Nearly efficient unless a tail is heavy (Hosking, Wallis and Wood 1985)."""
        mean, ranks = sample.mean(), sample.ranks()
        second, third = (power * sample.mean((sample.x - mean) * ranks ** (power - 1)) for power in (2, 3))
        c = second / third - np.log(2) / np.log(3)
        shape = -c * (7.859 + 2.9554 * c)
        factor = special.gamma(1 - shape)
        scale = second * shape / (factor * (2**shape - 1))
        return shape, mean - scale * (factor - 1) / shape, scale

    def guess(self, sample: Sample, *known: Any) -> Sequence[Any]:
        """From three points evenly spaced in t, with no more shape than leaves every value possible."""
        t = 0.5 + _SPACING * np.array([-1, 0, 1])
        fitted = self._by_weighted_moments(sample)
        light = (np.abs(fitted[0]) < 0.45).all()
        points = [self._restored(v, *fitted) for v in t] if light else sample.quantiles(*np.exp(-np.exp(-t)))
        low, middle, high = points
        shape, loc, scale = known
        if shape is None:
            shape = np.clip(np.nan_to_num(np.log((high - middle) / (middle - low)) / _SPACING), -0.7, 5)
            # The support ends at middle - (middle - low) / (1 - exp(-shape spacing)), and likewise above.
            most = -np.log1p(-0.999 * (middle - low) / (middle - sample.x[0])) / _SPACING
            least = np.log1p(-0.97 * (high - middle) / (sample.x[-1] - middle)) / _SPACING
            shape = np.fmin(np.fmax(shape, least), most)
        if scale is None:
            scale = np.where(high > low, high - low, sample.moments()[1])
            scale = scale / (self._restored(t[2], shape, 0, 1) - self._restored(t[0], shape, 0, 1))
        loc = middle - self._restored(t[1], shape, 0, scale) if loc is None else loc
        needed = np.maximum(shape * (loc - sample.x[0]), shape * (loc - sample.x[-1]))
        if known[2] is None:
            return shape, loc, np.where(needed < scale, scale, 1.05 * needed)
        if known[0] is None:
            return np.where(needed < scale, shape, 0.9 * shape * scale / needed), loc, scale
        return shape, np.where(needed < scale, loc, loc - (needed - 0.9 * scale) / shape), scale


class GeneralizedPareto(Extreme):
    """Excesses over the threshold ``loc``. Give that as a number: left free, it ends at the least value."""

    layout = named_slots(shape=REAL, loc=Slot(role=Role.FIRST), scale=WIDTH)

    def log_density(self, x: Any, *v: Any) -> Any:
        t = self._reduced(x, *v)
        return np.where((t < 0) | np.isinf(t), -np.inf, -(1 + v[0]) * t - np.log(v[2]))

    def tails(self, x: Any, *v: Any) -> Tails:
        return from_log_survival(-np.maximum(self._reduced(x, *v), 0))

    def inverse(self, log_p: Array, log_q: Array, *v: Any) -> Array:
        return self._restored(-log_q, *v)

    def support(self, *v: Any) -> tuple[Any, Any]:
        return v[1], self._far_end(*v)

    def guess(self, sample: Sample, *known: Any) -> Sequence[Any]:
        """The 65% and 87.75% points are evenly spaced in t."""
        shape, loc, scale = known
        loc = sample.x[0] if loc is None else loc
        middle, high = np.maximum(sample.quantiles(0.65, 1 - 0.35**2) - loc, 0)
        if shape is None:
            shape = np.clip(np.nan_to_num(np.log(high / middle - 1) / -np.log(0.35)), -0.7, 10)
        if scale is None:
            scale = np.where(middle > 0, middle, sample.mean() - loc) / self._restored(-np.log(0.35), shape, 0, 1)
        reach = 1.05 * (sample.x[-1] - loc)
        if known[0] is None:
            return np.maximum(shape, -scale / reach), loc, scale
        return shape, loc, np.maximum(scale, -shape * reach)

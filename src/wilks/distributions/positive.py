"""Distributions of amounts, lifetimes and proportions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import special

from wilks.core.arrays import Array
from wilks.distributions.base import Distribution, Window
from wilks.distributions.parameter import Value
from wilks.distributions.sample import Sample
from wilks.distributions.slots import POSITIVE, REAL, Role, Slot, named_slots
from wilks.distributions.stable import (
    Tails,
    by_smaller_tail,
    from_log_survival,
    from_probabilities,
    inside,
    log_peak,
    shortfall,
)
from wilks.distributions.symmetric import Normal
from wilks.distributions.windows import Shifted, Truncated

_NORMAL = Normal()
_PRECISION = Slot(0.0, role=Role.PRECISION)


class Positive(Distribution):
    """A distribution of values above zero."""

    open_ended = True

    def support(self, *v: Any) -> tuple[Any, Any]:
        return 0.0, np.inf


def _logs(sample: Sample) -> Array:
    """A component of a mixture can meet values that only the others can have."""
    positive = sample.x[sample.x > 0]
    return np.log(np.maximum(sample.x, positive[0] if len(positive) else 1.0))


class LogNormal(Positive):
    """Values whose logarithm is normal, with mean ``meanlog`` and standard deviation ``sdlog``."""

    layout, closed_form = named_slots(meanlog=REAL, sdlog=Slot(0.0, role=Role.RELATIVE_WIDTH)), True

    def __init__(self, meanlog: Value = None, sdlog: Value = None) -> None:
        super().__init__(meanlog, sdlog)

    def log_density(self, x: Any, *v: Any) -> Any:
        logs = np.log(x)
        return inside(x > 0, _NORMAL.log_density(logs, *v) - logs)

    def tails(self, x: Any, *v: Any) -> Tails:
        return _NORMAL.tails(np.log(np.maximum(x, 0)), *v)

    def inverse(self, log_p: Array, log_q: Array, *v: Any) -> Array:
        return np.exp(_NORMAL.inverse(log_p, log_q, *v))

    def guess(self, sample: Sample, *known: Any) -> Sequence[Any]:
        return sample.moments(known[0], _logs(sample))


class Exponential(Positive):
    """Waiting times with mean ``scale``. In a window it is ``exp(-x / scale)``, wherever the window lies."""

    layout, open_ended, closed_form = named_slots(scale=POSITIVE), False, True

    def __init__(self, scale: Value = None) -> None:
        super().__init__(scale)

    def log_density(self, x: Any, *v: Any) -> Any:
        return inside(x >= 0, -np.log(v[0]) - x / v[0])

    def tails(self, x: Any, *v: Any) -> Tails:
        return from_log_survival(-np.maximum(x, 0) / v[0])

    def inverse(self, log_p: Array, log_q: Array, *v: Any) -> Array:
        return -v[0] * log_q

    def guess(self, sample: Sample, *known: Any) -> Sequence[Any]:
        mean, width = sample.mean(np.maximum(sample.x, 0)), sample.window[1]
        # Truncation turns the mean into Langevin's function, which has this approximate inverse.
        lean = np.maximum(1 - 2 * mean / width, 0.01)
        return (np.where(lean > 0.9, mean, width * (1 - lean**2) / (2 * lean * (3 - lean**2))),)

    def within(self, window: Window) -> Distribution:
        # Between two ends, an infinite scale is a flat line.
        slot = self.own["scale"]._replace(role=Role.ENDLESS if np.isfinite(window[1]) else Role.OTHER)
        return Truncated(
            Shifted(self.changed(own={"scale": slot}), window[0] if np.isfinite(window[0]) else 0.0, shown=False),
            window,
        )


class Gamma(Positive):
    """The gamma distribution, whose mean is ``shape * scale``."""

    layout = named_slots(shape=_PRECISION, scale=POSITIVE)

    def __init__(self, shape: Value = None, scale: Value = None) -> None:
        super().__init__(shape, scale)

    def log_density(self, x: Any, *v: Any) -> Any:
        shape, scale = v
        return inside(x > 0, log_peak(shape) + np.log(shape) - shortfall(shape, x / scale) - np.log(x))

    def tails(self, x: Any, *v: Any) -> Tails:
        z = np.maximum(x, 0) / v[1]
        return from_probabilities(special.gammainc(v[0], z), special.gammaincc(v[0], z))

    def inverse(self, log_p: Array, log_q: Array, *v: Any) -> Array:
        return v[1] * by_smaller_tail(special.gammaincinv, special.gammainccinv, log_p, log_q, v[0])

    def guess(self, sample: Sample, *known: Any) -> Sequence[Any]:
        """The moments of x and log x, matched by Thom's approximation."""
        logs, (shape, scale) = _logs(sample), known
        mean = sample.mean(np.exp(logs))
        excess = sample.mean(np.expm1(logs - np.log(mean)) - (logs - np.log(mean)))
        if shape is None:
            shape = (3 - excess + np.sqrt((excess - 3) ** 2 + 24 * excess)) / (12 * excess)
            shape = shape if scale is None else mean / scale
        return shape, mean / shape

    def draw(self, rng: np.random.Generator, n: int, *v: Any) -> Array:
        return rng.gamma(v[0], v[1], n)

    def log_power(self, power: float, *v: Any) -> Any:
        shape, scale = v
        raised = shape + power * (shape - 1)
        peaks = (1 + power) * (log_peak(shape) + np.log(shape)) - log_peak(raised) - np.log(raised)
        ratio = raised * np.log1p(-power / ((1 + power) * shape)) + power
        return np.where(raised > 0, peaks + ratio - power * np.log(shape * scale), np.inf)


class Weibull(Positive):
    """Lifetimes that outlast t with probability ``exp(-(t / scale) ** shape)``."""

    layout = named_slots(shape=Slot(0.0, role=Role.SHARPNESS), scale=POSITIVE)

    def __init__(self, shape: Value = None, scale: Value = None) -> None:
        super().__init__(shape, scale)

    def log_density(self, x: Any, *v: Any) -> Any:
        shape, scale = v
        z = shape * np.log(x / scale)
        return inside(x > 0, z - np.exp(z) + np.log(shape / x))

    def tails(self, x: Any, *v: Any) -> Tails:
        z = v[0] * np.log(np.maximum(x, 0) / v[1])
        below, above = from_log_survival(-np.exp(z))
        return np.where(z < -40, z, below), above

    def inverse(self, log_p: Array, log_q: Array, *v: Any) -> Array:
        return v[1] * (-log_q) ** (1 / v[0])

    def guess(self, sample: Sample, *known: Any) -> Sequence[Any]:
        """The shape matches the variance of log x, and the scale is the best for that shape."""
        logs = _logs(sample)
        shape = np.pi / np.sqrt(6) / sample.moments(None, logs)[1] if known[0] is None else known[0]
        scaled = shape * logs + np.log(sample.weights) - np.where(sample.weights > 1e-100, 0.0, np.inf)
        top = scaled.max(1, keepdims=True)
        return shape, np.exp((top + np.log(np.exp(scaled - top).sum(1, keepdims=True))) / shape)


class Beta(Distribution):
    """Proportions strictly between 0 and 1, with mean ``a / (a + b)``."""

    layout, open_ended = named_slots(a=_PRECISION, b=POSITIVE), True

    def __init__(self, a: Value = None, b: Value = None) -> None:
        super().__init__(a, b)

    def log_density(self, x: Any, *v: Any) -> Any:
        a, b = v
        peak = log_peak(a) + log_peak(b) - log_peak(n := a + b) + np.log(a * b / n)
        return inside((x > 0) & (x < 1), peak - shortfall(a, n * x) - shortfall(b, n * (1 - x)) - np.log(x * (1 - x)))

    def tails(self, x: Any, *v: Any) -> Tails:
        x = np.clip(x, 0, 1)
        return from_probabilities(special.betainc(*v, x), special.betaincc(*v, x))

    def inverse(self, log_p: Array, log_q: Array, *v: Any) -> Array:
        return by_smaller_tail(special.betaincinv, special.betainccinv, log_p, log_q, *v)

    def support(self, *v: Any) -> tuple[Any, Any]:
        return 0.0, 1.0

    def guess(self, sample: Sample, *known: Any) -> Sequence[Any]:
        mean, sd = sample.moments(None, np.clip(sample.x, 0, 1))
        size = np.maximum(mean * (1 - mean) / sd**2 - 1, 1e-3)
        size = known[0] / mean if known[0] is not None else size if known[1] is None else known[1] / (1 - mean)
        return mean * size, (1 - mean) * size

    def draw(self, rng: np.random.Generator, n: int, *v: Any) -> Array:
        return rng.beta(v[0], v[1], n)

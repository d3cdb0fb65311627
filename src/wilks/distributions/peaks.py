"""Line shapes of spectroscopy and particle physics."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import special

from wilks.core.arrays import Array
from wilks.core.tape import applied
from wilks.distributions.base import Distribution
from wilks.distributions.panels import gauss
from wilks.distributions.parameter import Value
from wilks.distributions.sample import Sample
from wilks.distributions.slots import CENTRE, POSITIVE, WIDTH, Role, Slot, named_slots
from wilks.distributions.stable import HALF_LOG_TWO_PI, Tails, from_smaller, log_complement
from wilks.errors import unknown

# The integral of the asymptotic series of Faddeeva's function, in powers of 1 / z².
_SERIES = np.r_[0, np.cumprod(np.arange(0.5, 16)) / np.arange(2, 34, 2)]


def _log_areas(alpha: Any, n: Any) -> tuple[Array, Array]:
    """Those of a Crystal Ball's tail and of the whole, in units of its height and sd."""
    tail = np.log(n / (alpha * (n - 1))) - alpha * alpha / 2
    return tail, np.logaddexp(tail, HALF_LOG_TWO_PI + special.log_ndtr(alpha))


def _log_area(alpha: Any, n: Any) -> Array:
    return _log_areas(alpha, n)[1]


class CrystalBall(Distribution):
    """A normal core that turns into a tail of power ``n``, at ``alpha`` standard deviations to the left or right.

    The tail's area is infinite at a power of 1, so ``n`` is at least 1.01.
    """

    layout = named_slots(mean=CENTRE, sd=WIDTH, alpha=POSITIVE, n=Slot(1.01, role=Role.ENDLESS, closed=True))

    def __init__(
        self, mean: Value = None, sd: Value = None, alpha: Value = None, n: Value = None, *, tail: str = "left"
    ) -> None:
        super().__init__(mean, sd, alpha, n)
        if tail not in ("left", "right"):
            raise unknown("tail", tail, ("left", "right"))
        self.side = 1 if tail == "left" else -1

    def form(self) -> tuple[Any, ...]:
        return *super().form(), self.side

    def _arguments(self) -> list[str]:
        return super()._arguments() + ["tail='right'"] * (self.side < 0)

    def log_density(self, x: Any, *v: Any) -> Any:
        mean, sd, alpha, n = v
        z = (x - mean) / (self.side * sd)
        core = np.maximum(z, -alpha)
        return -0.5 * core**2 - n * np.log1p((core - z) * (alpha / n)) - (np.log(sd) + applied(_log_area, alpha, n))

    def tails(self, x: Any, *v: Any) -> Tails:
        mean, sd, alpha, n = v
        z, (tail, whole) = (x - mean) / (self.side * sd), _log_areas(alpha, n)
        far = tail - whole - (n - 1) * np.log1p(-(z + alpha) * alpha / n)
        core = np.logaddexp(tail, HALF_LOG_TWO_PI + np.log(special.ndtr(z) - special.ndtr(-alpha))) - whole
        below = np.where(z <= -alpha, far, core)
        above = np.where(z <= -alpha, log_complement(far), HALF_LOG_TWO_PI + special.log_ndtr(-z) - whole)
        below, above = from_smaller(np.minimum(below, above), below < above)
        return (below, above) if self.side > 0 else (above, below)

    def inverse(self, log_p: Array, log_q: Array, *v: Any) -> Array:
        mean, sd, alpha, n = v
        (log_p, log_q), (tail, whole) = (log_p, log_q)[:: self.side], _log_areas(alpha, n)
        far = -alpha - np.expm1((tail - whole - log_p) / (n - 1)) * n / alpha
        core = -special.ndtri_exp(log_q + whole - HALF_LOG_TWO_PI)
        return mean + self.side * sd * np.where(log_p < tail - whole, far, core)

    def _matched(self, sample: Sample, alpha: Any, n: Any) -> Sequence[Any]:
        """The mean and sd that go with a tail, from two quantiles on the side of the core."""
        levels = np.array([0.6, 0.92]) if self.side > 0 else np.array([0.08, 0.4])
        low, high = sample.quantiles(*levels)
        first, second = (self.inverse(np.log(p), np.log1p(-p), 0.0, 1.0, alpha, n) for p in levels)
        sd = (high - low) / (second - first)
        return low - sd * first, sd, alpha, n

    def guess(self, sample: Sample, *known: Any) -> Sequence[Any]:
        return self._matched(sample, 1.5 if known[2] is None else known[2], 4.0 if known[3] is None else known[3])

    def starts(self, sample: Sample, known: Sequence[Any]) -> Array:
        grid = np.meshgrid(
            *[[v] if v is not None else many for v, many in zip(known[2:], ([0.4, 1, 2], [1.3, 2.5, 8]))]
        )
        alpha, n = (values.reshape(-1, 1) for values in grid)
        return np.hstack([0 * n + (v if k is None else k) for v, k in zip(self._matched(sample, alpha, n), known)])

    def heaviness(self, *v: Any) -> Any:
        return v[3] - 1


def _log_voigt(x: Any, sd: Any, gamma: Any) -> Array:
    found = np.log(special.voigt_profile(x, sd, gamma))
    return np.where(gamma > 0, found, -0.5 * (x / sd) ** 2 - np.log(sd) - HALF_LOG_TWO_PI)


class Voigt(Distribution):
    """A Cauchy line of half width ``gamma``, blurred by normal noise of standard deviation ``sd``."""

    layout = named_slots(mean=CENTRE, sd=WIDTH._replace(closed=True), gamma=Slot(0.0, closed=True))

    def __init__(self, mean: Value = None, sd: Value = None, gamma: Value = None) -> None:
        super().__init__(mean, sd, gamma)

    def log_density(self, x: Any, *v: Any) -> Any:
        return applied(_log_voigt, x - v[0], v[1], v[2])

    def tails(self, x: Any, *v: Any) -> Tails:
        """The tail is the real part of the integral of Faddeeva's function from z to infinity, over √π."""
        mean, sd, gamma = v
        offset = np.minimum(np.abs(x - mean), 1e300) + 1j * gamma
        inverse = np.asarray(np.sqrt(2) * sd / offset)
        beyond = np.array((np.angle(offset) - np.polynomial.polynomial.polyval(inverse**2, _SERIES).imag) / np.pi)
        if (near := ~(np.abs(inverse) < 1 / 7)).any():
            z = np.broadcast_to(offset / (np.sqrt(2) * sd), near.shape)[near]
            nodes, weights = gauss(np.array([0.0, 1.0]), 32)
            beyond[near] = 0.5 - (z * (special.wofz(z[:, None] * nodes) @ weights)).real / np.sqrt(np.pi)
        logs = np.fmax(np.log(beyond), special.log_ndtr(-np.abs(x - mean) / sd))
        return from_smaller(np.where(np.isinf(x), -np.inf, logs), x < mean)

    def guess(self, sample: Sample, *known: Any) -> Sequence[Any]:
        (median, half), (low, high) = sample.quartiles(), sample.quantiles(0.03, 0.97)
        # From a normal to a Cauchy, the outer distance grows from 2.8 to 10.6 times the inner one.
        share = np.clip(((high - low) / (2 * half) - 2.3) / 8.3, 0.05, 0.9)
        return median, half * np.sqrt(1 - share) * (1 - share / 2) / 0.6745, half * share

    def draw(self, rng: np.random.Generator, n: int, *v: Any) -> Array:
        return v[0] + v[1] * rng.normal(size=n) + v[2] * rng.standard_cauchy(n)

    def nodes(self, fineness: int, *v: Any) -> tuple[Array, Array]:
        return self._nodes_round(v[0], v[1] + v[2], fineness, *v)

    def heaviness(self, *v: Any) -> Any:
        return 1.0 if v[2] else np.inf

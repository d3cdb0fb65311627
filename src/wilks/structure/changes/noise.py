"""What a partition leaves unexplained."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from wilks.core.arrays import TINY, Array


class Noise(NamedTuple):
    """The residuals of d series, as (d, n). They share one variance, and the correlation of the first."""

    edges: Array
    residuals: Array
    variance: float
    rho: float
    #: Minus twice the log-likelihood of AR(1) noise, at its own variance and correlation.
    misfit: float

    @property
    def long_run(self) -> float:
        """n times the variance of the mean of n rows."""
        return self.variance * (1 + self.rho) / (1 - self.rho)

    def shape(self) -> tuple[float, float]:
        """As much skewness and excess kurtosis of the innovations as chance does not explain."""
        e = (self.residuals[0, 1:] - self.rho * self.residuals[0, :-1]) / math.sqrt(self.variance)
        squares, n = e * e, len(e)
        spread = max(float(squares.mean()), 1e-3)
        skew = abs(squares @ e) / n / spread**1.5 - math.sqrt(6 / n)
        kurtosis = squares @ squares / n / spread**2 - 3 - math.sqrt(24 / n)
        return min(max(skew, 0), 2), min(max(kurtosis, 0), 3)

    def excess(self) -> Array:
        """For each change, how many times the usual variance its noisier side has, beyond what chance allows."""
        lengths = np.diff(self.edges)
        ratio = np.add.reduceat(self.residuals**2, self.edges[:-1], 1).mean(0) / self.variance
        ratio = np.maximum(ratio / np.maximum(lengths - 1, 1) / (1 + 2 * np.sqrt(2 / lengths)), 1)
        return np.asarray(np.maximum(ratio[1:], ratio[:-1]))


def misfit(e: Array, rho: float, floor: float) -> float:
    """Innovations beyond 2 sd count by their logarithm. Otherwise one shock that dies away would pass for a step."""
    squares = np.concatenate([e[:1] * math.sqrt(1 - rho**2), e[1:] - rho * e[:-1]]) ** 2
    usual = max(float(squares.mean()), floor, TINY)
    large = squares[squares > 4 * usual] / (4 * usual)
    return len(e) * math.log(usual * (1 - 4 * (large - 1 - np.log(large)).sum() / len(e))) - math.log1p(-(rho**2))


def roughness(y: Array) -> float:
    """The variance of independent noise, from differences, of which steps spoil only a few."""
    steps = np.abs(np.diff(y))
    usual = np.median(steps[:: 1 + len(y) // 5000])
    return float(np.mean(np.minimum(steps, 5 * usual or np.inf) ** 2)) / 2

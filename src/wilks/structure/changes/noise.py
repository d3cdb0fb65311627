"""What a partition leaves unexplained."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from wilks.core.arrays import TINY, Array
from wilks.structure.changes.costs import running

#: The moving-average coefficients that are tried, and their prior chances. With the first, the noise is AR(1).
_THETAS, _PRIOR = np.array([0, 0.2, 0.35, 0.5, 0.65]), np.array([4, 1, 1, 1, 1]) / 8
_LAGS = np.arange(-24, 25)
#: From the noise's autocovariances to those of u, at lags 0 and 1, where u[t] = e[t] + θ u[t - 1].
_FILTERS = _THETAS[None, :, None] ** np.abs(_LAGS[None] - np.c_[:2])[:, None] / (1 - _THETAS**2)[None, :, None]


class Noise(NamedTuple):
    """The residuals of d series, as (d, n). They share one variance, and the correlation of the first."""

    edges: Array
    residuals: Array
    variance: float
    #: The correlation of neighbours, and the factor by which it falls with each further row.
    rho: float
    decay: float
    #: n times the variance of the mean of n rows.
    long_run: float
    #: Minus twice the log-likelihood of the noise, at its own variance and correlation.
    misfit: float

    def shape(self) -> tuple[float, float]:
        """As much skewness and excess kurtosis of the innovations as chance does not explain."""
        e = (self.residuals[0, 1:] - self.rho * self.residuals[0, :-1]) / math.sqrt(self.variance)
        squares, n = e * e, len(e)
        spread = max(float(squares.mean()), 1e-3)
        skew = abs(squares @ e) / n / spread**1.5 - math.sqrt(6 / n)
        kurtosis = squares @ squares / n / spread**2 - 3 - math.sqrt(24 / n)
        return float(np.clip(skew, 0, 2)), float(np.clip(kurtosis, 0, 3))

    def excess(self) -> Array:
        """For each change, how many times the usual variance is before, after or near it, if that is beyond chance.

        It is measured by differences, so that a change that was missed does not cast doubt on its neighbours.
        """
        edges, squares = self.edges, (np.diff(self.residuals, prepend=self.residuals[:, 1:2]) ** 2).mean(0) / 2
        sums = running(squares / max(float(squares.mean()), self.variance * (1 - self.rho)))
        at = edges[1:-1]
        a = np.array([np.minimum(edges[:-2], at - 25), at, at - 15]).clip(0)
        b = np.array([at, np.maximum(edges[2:], at + 25), at + 15]).clip(0, edges[-1])
        ratio = (sums[b] - sums[a]) / (b - a)
        return np.asarray(np.where(ratio > 1 + 3 * np.sqrt(3 / (b - a)), ratio, 1).max(0))


def misfit(e: Array, rho: float, floor: float) -> float:
    """Innovations beyond 2 sd count by their logarithm. Otherwise one shock that dies away would pass for a step."""
    squares = np.concatenate([e[:1] * math.sqrt(1 - rho**2), e[1:] - rho * e[:-1]]) ** 2
    usual = max(float(squares.mean()), floor, TINY)
    large = squares[squares > 4 * usual] / (4 * usual)
    return len(e) * math.log(usual * (1 - 4 * (large - 1 - np.log(large)).sum() / len(e))) - math.log1p(-(rho**2))


def unbiased(rho: Array | float, used: float, n: int) -> Array:
    """The correlation of noise whose residuals have ``rho``, after so many coefficients were fitted."""
    return np.asarray(rho + (used + (used + 2) * np.maximum(rho, 0)) / n)


def longer_memory(e: Array, used: float) -> tuple[float, float]:
    """What ARMA(1, 1) takes off the misfit of AR(1), and the factor on its long-run variance, averaged over θ.

    AR(1) noise that is measured with error is of that form: its neighbours differ more, but it wanders as far.
    """
    n = len(e)
    squares, products = _FILTERS @ np.array([e[k:] @ e[: max(n - k, 0)] for k in range(_LAGS[-1] + 1)])[np.abs(_LAGS)]
    raw = products / squares
    most = max(0.9, raw[0])
    phi = np.clip(raw, _THETAS, most)
    misfits = n * np.log(np.maximum(squares * (1 + phi * (phi - 2 * raw)), TINY))
    chances = _PRIOR * np.exp((misfits.min() - misfits) / 2)
    reach = np.log((1 - _THETAS) / (1 - np.clip(unbiased(raw, used, n), _THETAS, min(most, 0.999))))
    saved = misfits[0] - misfits.min() + 2 * math.log(chances.sum())
    return saved, math.exp(2 * max(chances @ reach / chances.sum() - reach[0], 0))


def roughness(y: Array) -> float:
    """The variance of independent noise, from differences, of which steps spoil only a few."""
    steps = np.abs(np.diff(y))
    usual = np.median(steps[:: 1 + len(y) // 5000])
    return float(np.mean(np.minimum(steps, 5 * usual or np.inf) ** 2)) / 2

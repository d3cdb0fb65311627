"""Sandwiches for rows that depend on their neighbours in time. Rows at the same time are added up."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from wilks.core.arrays import Array
from wilks.core.units import IndexUnits, Units


def whitened_scores(units: Units, whitener: Array) -> Array:
    """``W sᵢ`` for every row, as (r, n)."""
    if isinstance(units, IndexUnits):
        return np.hstack(
            [units.design.block(rows).times(whitener) * units.residual[rows] for rows in units.design.blocks]
        )
    return np.hstack([whitener @ units.derivatives(rows)[0].T for rows in units.blocks])


def by_time(scores: Array, serial: Array | None) -> Array:
    """(r, n) scores in the order of time."""
    return scores if serial is None else np.array([np.bincount(serial, row) for row in scores])


class CosineSums:
    """The equal-weighted cosine estimate (Lazarus, Lewis, Stock and Watson 2018), allowing for leverage.

    A target that a short stretch of time determines, such as a late intervention, gets much less than its
    share of the slow waves, and few degrees of freedom. As in Bell and McCaffrey's correction, both are
    worked out as if the rows were independent. For a mean, the estimate is left as it is.
    """

    def __init__(self, units: Units, whitener: Array, serial: Array | None, times: int) -> None:
        self.units, self.whitener, self.serial, self.times = units, whitener, serial, times
        self.count = max(int(0.4 * times ** (2 / 3)), 1)
        self._known: dict[bytes, tuple[float, float]] = {}

    def _waves(self, series: Array, count: int) -> Array:
        """``Σₜ xₜ cos(πj(t + ½)/n)`` for j from 0 to ``count``."""
        from scipy.fft import dct

        return np.pad(dct(series) / 2, ((0, 0), (0, max(count + 1 - self.times, 0))))[:, : count + 1]

    def meat(self, scores: Array) -> Array:
        """From the (r, times) whitened scores."""
        waves = self._waves(scores, self.count)[:, 1:]
        return 2 / self.count * waves @ waves.T

    def inflation(self, directions: Array) -> Array:
        """The factor that makes the variance along each whitened direction of unit length unbiased."""
        return np.array([self._corrections(direction)[0] for direction in directions])

    def df(self, directions: Array) -> Array:
        """Satterthwaite's degrees of freedom."""
        return np.array([self._corrections(direction)[1] for direction in directions])

    def _corrections(self, direction: Array) -> tuple[float, float]:
        if (key := direction.round(12).tobytes()) not in self._known:
            pulls, count = by_time(self._pulls(direction), self.serial), self.count
            shares = direction @ pulls
            if count > 100 * len(direction) and count * shares @ shares < 0.05:
                return self._known.setdefault(key, (1.0, count))
            # The waves' covariance: a product of cosines is a sum of two, less what the fit absorbs.
            j, sums = np.arange(1, count + 1), self._waves(shares[None], 2 * count)[0]
            absorbed = self._waves(pulls, count)[:, 1:]
            gram = (sums[j + j[:, None]] + sums[np.abs(j - j[:, None])]) / 2 - absorbed.T @ absorbed
            seen = max(2 * gram.trace() / count, 1e-12)
            self._known[key] = (max(1 / seen, 1.0), min(np.nan_to_num(gram.trace() ** 2 / np.vdot(gram, gram)), count))
        return self._known[key]

    def _pulls(self, direction: Array) -> Array:
        """``Pᵢ b`` for every row, as (r, n)."""
        units, slope = self.units, direction @ self.whitener
        if isinstance(units, IndexUnits):
            return whitened_scores(replace(units, residual=units.stiffness * units.design.times(slope)), self.whitener)
        return np.hstack([self.whitener @ (units.derivatives(rows)[1] @ slope).T for rows in units.blocks])


def newey_west_meat(scores: Array, lags: int) -> Array:
    """Autocovariances up to ``lags`` under Bartlett's weights, with no small-sample factor."""
    meat = scores @ scores.T
    for lag in range(1, min(lags, scores.shape[1] - 1) + 1):
        lagged = scores[:, lag:] @ scores[:, :-lag].T
        meat += (1 - lag / (lags + 1)) * (lagged + lagged.T)
    return meat

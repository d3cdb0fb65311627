"""Sandwiches for rows that depend on their neighbours in time. Rows at the same time are added up."""

from __future__ import annotations

import functools
from dataclasses import replace

import numpy as np

from wilks.core.arrays import Array, blocks, outer_rows, stacked
from wilks.core.units import IndexUnits, Units

_BLOCK_CELLS, _MOST_CELLS = 2_000_000, 200_000_000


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
        self._known: dict[bytes, tuple[float, float, float]] = {}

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
        return self._corrections(directions)[0]

    def df(self, directions: Array) -> Array:
        """Satterthwaite's degrees of freedom."""
        return self._corrections(directions)[1]

    def _corrections(self, directions: Array) -> tuple[Array, Array]:
        """From the trace of the waves' covariance and the sum of its squares. Evenly shared directions need neither."""
        (m, r), count = directions.shape, self.count
        if m > r**3 and r * r * self.times <= _MOST_CELLS:
            line, square, lumps = self._forms
            pairs = (outer_rows(directions[some]) for some in blocks(m, _BLOCK_CELLS // r**2))
            trace, squares, lumpy = stacked(
                [[x @ line, np.vecdot(x @ square, x), np.vecdot(x @ lumps, x)] for x in pairs]
            )
        else:
            trace, squares, lumpy = np.reshape([self._measures(direction) for direction in directions], (m, 3)).T
        inflation, df = 1 / np.clip(2 * trace / count, 1e-12, 1), np.minimum(np.nan_to_num(trace**2 / squares), count)
        return np.where(self._even(lumpy), 1.0, inflation), np.where(self._even(lumpy), count, df)

    def _even(self, lumpy: Array) -> Array:
        return (self.count * lumpy < 0.05) & (self.count > 100 * len(self.whitener))

    def _plain(self, sums: Array, rows: slice) -> Array:
        """Rows of the waves' covariance before the fit absorbs any: a product of cosines is a sum of two."""
        j = np.arange(1, self.count + 1)
        return (sums[..., j + j[rows, None]] + sums[..., np.abs(j - j[rows, None])]) / 2

    def _measures(self, direction: Array) -> tuple[float, float, float]:
        if (key := direction.round(12).tobytes()) not in self._known:
            pulls = by_time(self._pulls(direction), self.serial)
            shares, gram = direction @ pulls, np.ones((1, 1))
            if not self._even(shares @ shares):
                absorbed = self._waves(pulls, self.count)[:, 1:]
                gram = self._plain(self._waves(shares[None], 2 * self.count)[0], slice(None)) - absorbed.T @ absorbed
            self._known[key] = gram.trace(), float(np.vdot(gram, gram)), shares @ shares
        return self._known[key]

    @functools.cached_property
    def _forms(self) -> tuple[Array, Array, Array]:
        """The same three as forms in ``bb'``, which pays for many directions, as of predictions."""
        r, count = len(self.whitener), self.count
        pulls = np.vstack([by_time(self._pulls(axis), self.serial) for axis in np.eye(r)])
        sums = self._waves(pulls, 2 * count)
        absorbed, line, square = sums[:, 1 : count + 1].reshape(r, r, count), np.zeros(r * r), np.zeros((r * r, r * r))
        for rows in blocks(count, _BLOCK_CELLS // (r * r * count)):
            gram = self._plain(sums, rows) - (absorbed[:, None, :, rows].mT @ absorbed).reshape(r * r, -1, count)
            line += gram.trace(rows.start, 1, 2)
            square += (flat := gram.reshape(r * r, -1)) @ flat.T
        return line, square, pulls @ pulls.T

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

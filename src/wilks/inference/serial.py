"""Sandwiches for rows that depend on their neighbours in time. Rows at the same time are added up."""

from __future__ import annotations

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


def cosine_meat(scores: Array) -> tuple[Array, float]:
    """The equal-weighted cosine estimate and its degrees of freedom (Lazarus, Lewis, Stock and Watson 2018)."""
    from scipy.fft import dct

    n = scores.shape[1]
    count = max(int(0.4 * n ** (2 / 3)), 1)
    waves = dct(scores, norm="ortho")[:, 1 : count + 1]
    return n / count * waves @ waves.T, count


def newey_west_meat(scores: Array, lags: int) -> Array:
    """Autocovariances up to ``lags`` under Bartlett's weights, with no small-sample factor."""
    meat = scores @ scores.T
    for lag in range(1, min(lags, scores.shape[1] - 1) + 1):
        lagged = scores[:, lag:] @ scores[:, :-lag].T
        meat += (1 - lag / (lags + 1)) * (lagged + lagged.T)
    return meat

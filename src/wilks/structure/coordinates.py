"""The coordinates in which distances are measured: each column's unit, and rounding undone."""

from __future__ import annotations

from typing import Any

import numpy as np

from wilks.core.arrays import Array

#: A column with fewer values than this holds categories, and not rounded measurements.
LEAST_LEVELS = 4


def ordinary(x: Array) -> Array:
    """Which values are not wild: within twice the width of their column's middle 90% from it."""
    low, high = np.sort(x, axis=0)[np.rint(np.array([0.05, 0.95]) * (len(x) - 1)).astype(int)]
    return np.asarray(((x >= low - 2 * (high - low)) & (x <= high + 2 * (high - low))) | (low == high))


def spreads(x: Array) -> Array:
    """Each column's standard deviation, without its wild values. No column may be constant."""
    offsets = np.where(kept := ordinary(x), x - np.median(x, axis=0), 0)
    width = np.abs(offsets).max(0)
    return np.asarray((offsets / width).std(0, where=kept) * width)


def standardised(x: Array, spread: Array) -> Array:
    """In spreads from the median. A wild value is brought in to where its powers cannot overflow."""
    return np.asarray(np.clip(x - np.median(x, axis=0), -1e30 * spread, 1e30 * spread) / spread)


def distinct_rows(x: Array) -> tuple[Array, Array, Array]:
    """The distinct rows in sorted order, each row's place among them, and their counts."""
    if not np.diff(x[order := np.argsort(x[:, 0]), 0]).all():
        order = np.lexsort(x.T[::-1])
    new = np.r_[True, (x[order[1:]] != x[order[:-1]]).any(1)]
    place = np.empty(len(x), np.intp)
    place[order] = np.cumsum(new) - 1
    return x[order[new]], place, np.bincount(place)


def cells(x: Array) -> tuple[Array, Array]:
    """How far below and above each value of these distinct rows it may have lain before it was rounded."""
    below, above = np.zeros((2, *x.shape))
    for k, (column, spread) in enumerate(zip(x.T, spreads(x))):
        steps = np.diff(values := np.sort(column))
        rises = steps > 1e-10 * spread
        if len(gaps := steps[rises]) + 1 < LEAST_LEVELS:
            continue
        even = np.mean(gaps < 1.05 * gaps.min()) > 0.5
        if len(gaps) < 0.8 * len(x) or (even and x.shape[1] == 1):
            # The step may drift, as on a log scale. One much wider than those beside it is a real gap.
            beside = np.minimum(np.r_[gaps[1:], np.inf], np.r_[np.inf, gaps[:-1]])
            half, level = np.where(gaps < 1.8 * beside, gaps, beside) / 2, values[:-1][rises].searchsorted(column)
            below[:, k], above[:, k] = np.r_[half[0], half][level], np.r_[half, half[-1]][level]
    return below, above


def dithered(x: Array, below: Any, above: Any) -> Array:
    """Each value at a random place in its cell. A little more breaks ties the same way in any units."""
    share = np.random.default_rng(0).random(x.shape)
    return np.asarray(x - below + share * (below + above + 1e-7))

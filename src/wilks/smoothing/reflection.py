"""Bounds act as mirrors: the part of a kernel that would cross one is folded back."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from wilks.core.arrays import Array


class Images(NamedTuple):
    """Points and their mirror images."""

    x: Array
    #: The point that each is an image of, and -1 if it was mirrored an odd number of times.
    source: Array
    sign: Array


def images(x: Array, bounds: Array, reach: Array, *, cumulative: bool = False) -> Images:
    """The points ``x``, (m, d), and those of their images that lie within ``reach`` of the ``bounds``, (d, 2).

    If ``cumulative``, the signed sum of an unbounded distribution function over them is that of the folded one.
    """
    found = Images(x, np.arange(len(x)), np.ones(len(x)))
    for axis in np.flatnonzero(np.isfinite(bounds).any(1)):
        (low, high), parts = bounds[axis], []
        for place, sign in mirrors(found.x[:, axis], low, high, reach[axis]):
            near = np.flatnonzero(cumulative | ((place >= low - reach[axis]) & (place <= high + reach[axis])))
            moved = found.x[near]
            moved[:, axis] = place[near]
            parts.append((moved, found.source[near], sign * found.sign[near]))
        found = Images(*map(np.concatenate, zip(*parts)))
    return found


def mirrors(x: Array, low: float, high: float, reach: float) -> list[tuple[Array, int]]:
    """In one coordinate, each image of ``x`` that may lie within ``reach`` of the bounds, and its sign."""
    if math.isinf(low) and math.isinf(high):
        return [(x, 1)]
    if math.isinf(high):
        return [(x, 1), (low - (x - low), -1)]
    if math.isinf(low):
        return [(x, 1), (high + (high - x), -1), (np.full(len(x), np.inf), 1)]
    period = 2 * (high - low)
    turns = math.ceil(reach / period)
    return [(y + k * period, sign) for k in range(-turns, turns + 1) for y, sign in ((x, 1), (low - (x - low), -1))]


def folded(x: Array, bounds: Array) -> Array:
    """Points, (m, d), mirrored until they lie within the bounds."""
    columns = []
    for column, (low, high) in zip(x.T, bounds):
        inside = low + np.abs(column - low) % (2 * (high - low)) if math.isfinite(low) else column
        inside = high - np.abs(high - inside) if math.isfinite(high) else inside
        columns.append(np.where((column < low) | (column > high), np.clip(inside, low, high), column))
    return np.column_stack(columns)

"""Linear binning: each row's weight is shared among the corners of its cell, which keeps its sum and its mean."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from wilks.core.arrays import Array, blocks

_ROWS = 32768


def linear_bins(x: Array, low: Any, step: Any, size: Any, weights: Sequence[Array | None] = (None,)) -> Array:
    """Each set of ``weights`` on the nodes ``low + step * arange(size)``, as an array of (sets, *size).

    ``x`` is (n,) or (n, d); ``low``, ``step`` and ``size`` are numbers, or one for each dimension. A set that is None
    counts the rows. Every size is at least 2. A row outside the grid goes to its edge.
    """
    x = x.reshape(len(x), -1)
    low, step, size = (np.broadcast_to(value, x.shape[1]) for value in (low, step, size))
    shape, nodes = tuple(map(int, size)), math.prod(map(int, size))
    # For each subset of the dimensions, the sum in each cell of weight times the product of those fractions.
    subsets = list(itertools.product((0, 1), repeat=len(shape)))
    sums = np.zeros((len(weights), len(subsets), nodes))
    for rows in blocks(len(x), max(_ROWS, 2 * nodes)):
        cells, fractions = _located(x[rows], low, step, shape)
        for total, weight in zip(sums, weights):
            products = [None if weight is None else weight[rows]]
            for fraction in fractions:
                products = [p for old in products for p in (old, fraction if old is None else old * fraction)]
            for part, product in zip(total, products):
                part += np.bincount(cells, product, nodes)
    return _shared(sums.reshape(len(weights), *[2] * len(shape), *shape), len(shape))


def _located(x: Array, low: Array, step: Array, shape: tuple[int, ...]) -> tuple[Array, list[Array]]:
    """Each row's cell, and how far across it the row lies in each dimension."""
    cells: Any = None
    fractions = []
    for column, first, width, count in zip(x.T, low, step, shape):
        place = column - first
        place *= 1 / width
        np.clip(place, 0, count - 1, out=place)
        cell = place.astype(np.intp)
        place -= cell
        cells = cell if cells is None else cells * count + cell
        fractions.append(place)
    return cells, fractions


def _shared(sums: Array, dimensions: int) -> Array:
    """One dimension at a time, move each cell's fractional part to the next node."""
    for axis in range(-dimensions, 0):
        moved = np.moveaxis(sums[:, 1], axis, -1)
        sums = sums[:, 0] - sums[:, 1]
        np.moveaxis(sums, axis, -1)[..., 1:] += moved[..., :-1]
    return sums

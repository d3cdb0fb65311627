"""Rows merged into cells: only ties for a small sample, and near neighbours for a large one.

A cell sits at the mean x of its rows and not on a grid. So lines stay exact, and a lone row stays where it is.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from wilks.core.arrays import GOLDEN, Array, blocks, total

#: Up to this many rows, nothing is binned.
EXACT_ROWS = 5000
_DENSE_CODES = 4_000_000
_BY_CELL = ("x", "y", "count", "weight", "squares", "scatter", "size")


class Rows(NamedTuple):
    """The data: x as (n, d), and y. A weight includes the row's trials."""

    x: Array
    y: Array
    weights: Array | None = None
    trials: Array | None = None

    def take(self, rows: Array) -> Rows:
        """Some of them."""
        return Rows(self.x[rows], self.y[rows], *(None if values is None else values[rows] for values in self[2:]))


@dataclass(frozen=True)
class Cells:
    """Groups of rows, in order of their first coordinate."""

    #: Weighted means.
    x: Array
    y: Array
    count: Array
    #: Σw, Σw² and Σw²(y - mean)².
    weight: Array
    squares: Array
    scatter: Array
    #: How many equally weighted trials would make the mean as precise.
    size: Array
    #: The side of a bin along each axis; 0 if only ties were merged.
    width: Array

    @cached_property
    def spread(self) -> Array:
        """Each column's range, less the tails."""
        return np.array([spread_of(column, self.count) for column in self.x.T])

    @cached_property
    def sites(self) -> tuple[Array, Array]:
        """The distinct places, and the number of rows at each."""
        first = np.flatnonzero(np.r_[True, (self.x[1:] != self.x[:-1]).any(1)])
        return self.x[first], np.add.reduceat(self.count, first)

    @cached_property
    def largest_gap(self) -> float:
        """The greatest distance between neighbours along the first axis."""
        return float(np.diff(self.x[:, 0]).max(initial=0.0))

    def take(self, cells: Array) -> Cells:
        """Some of them."""
        return replace(self, **{name: getattr(self, name)[cells] for name in _BY_CELL})

    def noise(self, fitted: Array) -> Array:
        """Each cell's Σw²(y - fitted)²."""
        return self.scatter + self.squares * (self.y - fitted) ** 2


def spread_of(values: Array, counts: Array | None = None) -> float:
    """The range that the middle 80% of the rows would suggest if they were uniform.

    A column can have one value in a fold. Then any positive number serves.
    """
    order = np.argsort(values)
    below = np.arange(1, len(values) + 1) if counts is None else np.cumsum(counts[order])
    skipped = below[-1] // 10
    low, high = values[order[np.searchsorted(below, [skipped + 1, below[-1] - skipped])]]
    return float(1.25 * (high - low) or np.ptp(values) or 1.0)


def exact(rows: Rows) -> Cells:
    """A cell for each distinct x."""
    return at_ties(rows, ranks(*rows.x.T))


def at_ties(rows: Rows, codes: Array) -> Cells:
    """Cells of rows that share their x."""
    cells = merged(rows, codes, np.zeros(rows.x.shape[1]), rows.x[0])
    x = np.empty_like(cells.x)
    x[codes] = rows.x
    return replace(cells, x=x)


def ranks(*keys: Array) -> Array:
    """Codes from 0 for the distinct combinations of the keys, in their order."""
    codes = _ranked(keys[0])
    for key in keys[1:]:
        inner = _ranked(key)
        codes = _ranked(codes * (inner.max() + 1) + inner)
    return codes


def _ranked(key: Array) -> Array:
    if key.dtype.kind == "i" and (length := key.max() - (low := key.min()) + 1) <= min(_DENSE_CODES, 20 * len(key)):
        return (np.cumsum(np.bincount(key - low, minlength=length) > 0) - 1)[key - low]
    return np.unique(key, return_inverse=True)[1]


def bin_codes(x: Array, width: Array, centre: Array) -> Array:
    """Each row's place among the occupied bins of this width."""
    places = np.rint((x - centre) / width)
    return ranks(*(places.astype(np.intp) if np.abs(places).max() < 1e15 else places).T)


def merged(rows: Rows, codes: Array, width: Array, centre: Array) -> Cells:
    """A cell for each code. Sums of x are taken from ``centre``, which saves their digits."""
    w = np.ones(len(codes)) if rows.weights is None else rows.weights
    weight, squares = np.bincount(codes, w), np.bincount(codes, w * w)
    x = np.column_stack([np.bincount(codes, w * (column - c)) / weight + c for column, c in zip(rows.x.T, centre)])
    y = np.bincount(codes, w * rows.y) / weight
    scatter = np.bincount(codes, (w * (rows.y - y[codes])) ** 2)
    size = weight**2 / (squares if rows.trials is None else np.bincount(codes, w * w / rows.trials))
    return Cells(x, y, np.bincount(codes), weight, squares, scatter, size, width)


def ordered(cells: Cells) -> Cells:
    """The same cells in order of x."""
    return cells.take(np.lexsort(cells.x.T[::-1]))


def binned(rows: Rows, target: int, shape: Array | None = None) -> Cells:
    """About ``target`` occupied cells, whose sides are in proportion to ``shape``."""
    if rows.x.shape[1] == 1 and rows.weights is None and (cells := _evenly(rows, target)):
        return _without_slopes(rows, cells)
    codes, width, centre = occupied(rows.x, target, shape)
    if not width.any():
        return at_ties(rows, codes)
    cells = merged(rows, codes, width, centre)
    if len(width) == 1:
        return _without_slopes(rows, cells, codes)
    # In bins this coarse the scatter is partly signal, so each cell counts as one row.
    return ordered(replace(cells, count=np.ones_like(cells.count), squares=cells.weight**2, scatter=0 * cells.y))


def occupied(x: Array, target: int, shape: Array | None = None) -> tuple[Array, Array, Array]:
    """Codes for about ``target`` bins, however far apart; their width, which is 0 for ties; and their origin."""
    columns = np.sort(x.T)
    centre, d = (columns[:, len(x) // 2] + columns[:, (len(x) - 1) // 2]) / 2, x.shape[1]
    if (np.diff(columns) > 0).sum(1).max() < 2 * target and (codes := ranks(*x.T)).max() < 2 * target:
        return codes, np.zeros(d), centre
    spread = np.array([spread_of(column) for column in columns])
    shape = spread if shape is None else shape
    # An irrational width keeps rounded values off the edges, where a change of units could tip them over.
    width = shape * np.exp(np.log(spread / shape).mean()) / (target ** (1 / d) + GOLDEN)
    for attempt in range(40):
        codes = bin_codes(x, width, centre)
        if 0.6 <= (share := (codes.max() + 1) / target) <= 1.5:
            break
        width = width * share ** (1 / d / (1 + attempt / 8))
    return codes, width, centre


def _evenly(rows: Rows, target: int) -> Cells | None:
    """One pass over a regular grid, unless most of that grid is empty."""
    x, y = rows.x[:, 0], rows.y
    low, high = x.min(), x.max()
    width = (high - low) / (target - 1 - GOLDEN)
    start = (low + high) / 2 - width * target / 2

    def sums(block: slice) -> list[Array]:
        place, values = (x[block] - start) / width, y[block]
        codes = place.astype(np.intp)
        return [np.bincount(codes, part, target + 1) for part in (None, place, values, values * values)]

    if not start < low < high < start + width * target:
        return None
    count, place, first, second = total(sums, blocks(len(x), 1 << 15), threads=False)
    if (used := count > 0).sum() < 0.6 * target:
        return None
    count, place, first, second = count[used], place[used], first[used], second[used]
    weight, scatter = count.astype(float), np.maximum(second - first**2 / count, 0)
    centres = start + width * place / count
    return Cells(centres[:, None], first / count, count, weight, weight, scatter, weight, np.array([width]))


def _without_slopes(rows: Rows, cells: Cells, codes: Array | None = None) -> Cells:
    """Where the noise is so small that the curve's own rise across a bin would pass for it, measure it again."""
    if np.diff(cells.y) ** 2 @ (cells.squares[1:] * (cells.count[1:] > 1)) / 12 < 0.15 * cells.scatter.sum():
        return cells
    x, centres = rows.x[:, 0], cells.x[:, 0]
    if codes is None:
        start = (x.min() + x.max()) / 2
        codes = _ranked(np.floor((x - start) / cells.width[0]).astype(np.intp))
    if codes.max() + 1 != len(centres) or not (np.diff(centres) > 0).all():
        return cells
    errors = rows.y - cells.y[codes] - np.gradient(cells.y, centres)[codes] * (x - centres[codes])
    scatter = np.bincount(codes, (errors if rows.weights is None else rows.weights * errors) ** 2)
    return replace(cells, scatter=scatter) if scatter.sum() < 0.85 * cells.scatter.sum() else cells


def by_rank(rows: Rows, quantile: float, target: int | None, shape: Array | None, fineness: float) -> Cells:
    """Cells for a quantile: each bin of x is cut into layers by the rank of y, most finely near that quantile.

    There are ``fineness`` layers for each factor e in the distance from it.
    """
    if target is None:
        return at_ties(rows, ranks(*rows.x.T, rows.y))
    bins, width, centre = occupied(rows.x, target, shape)
    levels = _ranked(rows.y)
    pairs = _ranked(bins * (levels.max() + 1) + levels)
    weight, count = np.bincount(pairs, rows.weights), np.bincount(bins)
    owner = np.empty(len(weight), np.intp)
    owner[pairs] = bins
    totals = np.bincount(owner, weight)
    below = (np.cumsum(weight) - weight / 2 - (np.cumsum(totals) - totals)[owner]) / totals[owner]
    errors = (below - quantile) * np.sqrt(count[owner] / (quantile * (1 - quantile)))
    layers = np.rint(fineness * np.arcsinh(errors * GOLDEN)).astype(np.intp)
    codes = ranks(owner, layers)[pairs]
    return ordered(merged(rows, codes, width, centre)) if width.any() else at_ties(rows, codes)

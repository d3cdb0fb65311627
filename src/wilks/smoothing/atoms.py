"""A sample as weighted distinct points, which is all that a density keeps of it."""

from __future__ import annotations

import functools
from dataclasses import dataclass

import numpy as np

from wilks.core.arrays import Array, blocks, spaced_rows

#: A sample of up to this many rows is never binned.
EXACT = 5000
_CELLS = 2**16
_PROBES = 2048


@dataclass(frozen=True)
class Atoms:
    """Points, as (count, d), sorted by their first coordinate."""

    x: Array
    #: The sum of the weights of the rows at each point, and the sum of their squares. The weights add up to 1.
    weight: Array
    square: Array
    #: The width of the cells to whose middles rows were moved, or 0 if none was.
    cell: float = 0.0

    @classmethod
    def scaled(cls, x: Array, weight: Array, square: Array, cell: float = 0.0) -> Atoms:
        """From weights with any sum."""
        total = weight.sum()
        return cls(x, weight * (1 / total), square * (1 / total**2), cell)

    def __len__(self) -> int:
        return len(self.x)

    @functools.cached_property
    def n(self) -> float:
        """The number of equally weighted rows that would be as informative."""
        return float(1 / self.square.sum())

    def take(self, rows: Array) -> Atoms:
        """Some of the points, as a sample of their own."""
        return Atoms.scaled(self.x[rows], self.weight[rows], self.square[rows], self.cell)

    def margin(self, axis: int) -> Atoms:
        """One coordinate alone."""
        return self if self.x.shape[1] == 1 else distinct(self.x[:, [axis]], self.weight, self.square)

    def quantiles(self, *levels: float) -> Array:
        """Those of the first coordinate."""
        return np.asarray(np.interp(levels, np.cumsum(self.weight) - self.weight / 2, self.x[:, 0]))

    def spread(self) -> float:
        """The first coordinate's sd, or what its quartiles say of that if it is less."""
        low, middle, high = self.quantiles(0.25, 0.5, 0.75)
        size = high - low or np.ptp(self.x[:, 0])
        with np.errstate(over="ignore"):
            z = np.clip((self.x[:, 0] - middle) / size, -1e100, 1e100)
        z -= np.einsum("i,i", z, self.weight)
        sd = np.sqrt(np.einsum("i,i,i", z, z, self.weight) / max(1 - 1 / self.n, 0.5))
        return float(size * min(sd, 1 / 1.349))

    def coarse(self, cell: float) -> Atoms:
        """In one dimension, with the points in each cell of this width joined at their mean."""
        x = self.x[:, 0]
        starts = _starts(np.floor(closed(x, 2 * cell) / cell)[:, None])
        offset = x - np.repeat(x[starts], np.diff(starts, append=len(x)))
        weight, square, moment = (np.add.reduceat(v, starts) for v in (self.weight, self.square, self.weight * offset))
        return Atoms((x[starts] + moment / weight)[:, None], weight, square, cell)


def closed(x: Array, gap: float) -> Array:
    """Sorted values, measured from the first, with every longer gap shrunk to ``gap``."""
    return np.concatenate([[0.0], np.cumsum(np.minimum(np.diff(x), gap))])


def distinct(x: Array, weight: Array | None, square: Array | None) -> Atoms:
    """The rows of ``x``, with equal ones joined. Without weights, each counts once."""
    if weight is None and x.shape[1] == 1:
        x = np.sort(x, axis=0)
    else:
        order = np.argsort(x[:, 0])
        if x.shape[1] > 1 and not np.diff(x[order, 0]).all():
            order = np.lexsort(x.T[::-1])
        x = x[order]
    starts = _starts(x)
    if weight is None or square is None:
        counts = np.diff(starts, append=len(x)).astype(float)
        return Atoms.scaled(x[starts], counts, counts)
    return Atoms.scaled(x[starts], np.add.reduceat(weight[order], starts), np.add.reduceat(square[order], starts))


def _starts(x: Array) -> Array:
    return np.flatnonzero(np.concatenate([[True], (x[1:] != x[:-1]).any(1)]))


def condensed(x: Array, weight: Array | None, square: Array | None, least: float, most: float, zoom: int = 1) -> Atoms:
    """A large sample of one dimension, from ``least`` to ``most``, counted in cells without being sorted.

    The cells cover the bulk, and rows beyond them stay where they are, so an outlier stretches nothing. ``zoom``
    makes them that many times finer. Any other sample, and one with many ties, is kept exactly.
    """
    if len(x) <= 4 * EXACT or x.shape[1] > 1:
        return distinct(x, weight, square)
    values = x[:, 0]
    probes = np.sort(values[spaced_rows(len(x), _PROBES)])
    if np.mean(probes[1:] == probes[:-1]) > 0.05 or (probes[4:] == probes[:-4]).any():
        return distinct(x, weight, square)
    first, middle, third = probes[_PROBES // 4 :: _PROBES // 4]
    # Wide enough for a normal sample many times over, with cells of about 1/250 of its bandwidth.
    cells = min(_CELLS, len(x) // 8)
    width = min(most - least, _CELLS / 250 * (third - first) * len(x) ** -0.2 * (cells / _CELLS) ** 0.25)
    low = max(least, min(middle - width / 2, most - width))
    if width == most - least:
        cells //= 2
    cells *= zoom
    cell = width / cells * (1 + 1e-9)
    spills = width < most - least
    sums, beyond = _counted(values, low, cell, cells, [weight, square] if weight is not None else [None], spills)
    used = np.flatnonzero(sums[0] > 0)
    parts = [low + (used + 0.5) * cell, sums[0][used], sums[-1][used]]
    if len(beyond):
        beyond = beyond[np.argsort(values[beyond])]
        extra = [np.ones(len(beyond)) if v is None else v[beyond] for v in (values, weight, square)]
        below = np.searchsorted(extra[0], middle)
        parts = [np.concatenate([outer[:below], inner, outer[below:]]) for inner, outer in zip(parts, extra)]
    return Atoms.scaled(np.clip(parts[0], least, most)[:, None], parts[1], parts[2], cell)


@np.errstate(over="ignore")
def _counted(
    x: Array, low: float, cell: float, cells: int, weights: list[Array | None], spills: bool
) -> tuple[Array, Array]:
    """The sum of each set of weights in each cell, and the rows that are in none."""
    sums, beyond = np.zeros((len(weights), cells + 1)), [np.empty(0, np.intp)]
    for rows in blocks(len(x), 32768):
        place = x[rows] - low
        place *= 1 / cell
        if spills:
            # Read as whole numbers, floats keep their order and negative ones come last, so one test serves both ends.
            outside = (place.view(np.uint64) >= np.float64(cells).view(np.uint64)).nonzero()[0]
            place[outside] = cells
            beyond.append(outside + rows.start)
        index = place.astype(np.intp)
        for total, weight in zip(sums, weights):
            np.add.at(total, index, 1.0 if weight is None else weight[rows])
    return sums[:, :-1], np.concatenate(beyond)

"""The cells round each point, with their kernel weights and the polynomial's terms."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from wilks.core.arrays import Array, blocks, diagonal, nonzero
from wilks.smoothing.kernels import Kernel
from wilks.smoothing.local.cells import Cells

_BLOCK = 40_000
_RIDGE = 1e-12


@functools.cache
def terms(columns: int, degree: int) -> tuple[tuple[int, ...], ...]:
    """Each term of the polynomial as the columns that it multiplies, the constant first."""
    orders = (itertools.combinations_with_replacement(range(columns), order) for order in range(degree + 1))
    return tuple(itertools.chain(*orders))


def radius(kernel: Kernel) -> float:
    """How many bandwidths away a row still has a weight that counts."""
    return min(kernel.reach, 3.5)


class Window(NamedTuple):
    """The surroundings of t points, each padded to w cells by some of no weight."""

    #: Which of the points these are.
    points: Array
    #: (t, w): the cells, and their kernel weights, which are 1 at the point itself.
    held: Array
    kernel: Array
    #: (t, terms, w): powers of the distance from the point, in units of the columns' spreads.
    basis: Array

    def inverse(self, weights: Array) -> Array:
        """The inverse of each point's matrix of weighted moments."""
        return inverted((self.basis * weights[:, None]) @ self.basis.mT)

    def shares(self, weight: Array, contrast: Array) -> Array:
        """(t, w): what each cell's y contributes to a combination of the least-squares coefficients."""
        weights = self.kernel * weight[self.held]
        return (contrast[:, None] @ self.inverse(weights) @ self.basis)[:, 0] * weights


def inverted(moments: Array) -> Array:
    """Inverses in which a term that the window cannot tell from the others gets no weight. The constant always does."""
    size = np.sqrt(nonzero(diagonal(moments)))
    scale, ridge = size[:, None] * size[:, :, None], np.r_[1e-100, np.full(moments.shape[1] - 1, _RIDGE)]
    inverse = np.linalg.inv(moments / scale + np.diag(ridge))
    # The second term takes the ridge out again wherever it was not needed.
    return (inverse + (inverse * ridge) @ inverse) / scale


@dataclass(frozen=True)
class Windows:
    """A kernel and a polynomial, laid over some cells."""

    cells: Cells
    kernel: Kernel
    degree: int
    bandwidth: Array
    #: A window holds at least this many rows, whatever its polynomial needs.
    least_rows: int = 0

    @property
    def terms(self) -> tuple[tuple[int, ...], ...]:
        """Those of the polynomial."""
        return terms(len(self.bandwidth), self.degree)

    @property
    def half_width(self) -> float:
        """Along the first column, that of the Epanechnikov window which smooths as much."""
        return self.bandwidth[0] * self.kernel.half_width

    def contrast(self, term: tuple[int, ...]) -> Array:
        """The combination of coefficients that is the derivative by these columns."""
        factor = math.prod(math.factorial(term.count(k)) for k in set(term)) / np.prod(self.cells.spread[list(term)])
        return factor * (np.arange(len(self.terms)) == self.terms.index(term))

    @property
    def _rows(self) -> int:
        return max(len(self.terms) + 2 if len(self.bandwidth) == 1 else 3 * len(self.terms), self.least_rows)

    def needed(self, points: Array) -> Array:
        """The least multiple of the bandwidth that gives each point enough rows.

        That is a distinct x for each term and two rows more, or three rows a term in several dimensions. Away from
        the data the window reaches well past the nearest row, or it would extrapolate from a sliver.
        """
        (sites, counts), q, d = self.cells.sites, len(self.terms), len(self.bandwidth)
        rows = self._rows
        distances, index = self._nearest(points, min(rows, len(sites)))
        enough = (np.cumsum(counts[index], 1) < rows).sum(1)
        for_rows = 1.05 * distances[np.arange(len(points)), np.minimum(enough, index.shape[1] - 1)]
        for_terms = 1.001 * distances[:, :q].max(1)
        return np.max([for_rows, for_terms, 3 ** (1 / d) * distances[:, 0]], 0) / radius(self.kernel)

    def _nearest(self, points: Array, count: int) -> tuple[Array, Array]:
        sites, h = self.cells.sites[0], self.bandwidth
        if len(h) > 1:
            from scipy.spatial import KDTree

            return KDTree((sites - sites[0]) / h).query((points - sites[0]) / h, np.arange(1, count + 1))
        width = min(2 * count, len(sites))
        index = np.clip(np.searchsorted(sites[:, 0], points) - count, 0, len(sites) - width) + np.arange(width)
        distances = np.abs(sites[:, 0][index] - points) / h[0]
        order = np.argsort(distances, 1)[:, :count] + width * np.arange(len(points))[:, None]
        return distances.take(order), index.take(order)

    def widening(self, points: Array, stretch: Array | float = 1.0) -> Array:
        """The multiple of the bandwidth that is used at each point."""
        if len(self.bandwidth) == 1 and self.cells.largest_gap * (self._rows + 1) < self._least(points, stretch):
            return stretch + np.zeros(len(points))
        return np.maximum(np.concatenate([self.needed(points[part]) for part in blocks(len(points))]), stretch)

    def _least(self, points: Array, stretch: Array | float) -> float:
        """The least room that a window has, after what it needs to reach the data from outside their range."""
        x = self.cells.x
        outside = max(x[0, 0] - points.min(), points.max() - x[-1, 0], 0.0)
        return float(np.min(stretch) * self.bandwidth[0] * radius(self.kernel) / 1.05 - 3 * outside)

    def around(self, points: Array, stretch: Array | float = 1.0) -> Iterator[Window]:
        """The points' windows, in blocks of like size."""
        if not len(points):
            return
        widening, x = self.widening(points, stretch), self.cells.x[:, 0]
        reach = self.kernel.reach * self.bandwidth[0] * widening * (1 + 1e-9)
        first = np.searchsorted(x, points[:, 0] - reach)
        sizes = np.searchsorted(x, points[:, 0] + reach, "right") - first
        order = np.argsort(-sizes, kind="stable")
        while len(order):
            width = max(sizes[order[0]], 1)
            count = max(_BLOCK // width // max(len(self.terms) // 3, 1), 1)
            some, order = order[:count], order[count:]
            index = np.minimum(first[some], len(x) - width)[:, None] + np.arange(width)
            yield self._window(some, index, points[some], widening[some])

    def _window(self, some: Array, index: Array, points: Array, widening: Array) -> Window:
        cells, d = self.cells, len(self.bandwidth)
        offsets = [(column[index] - points[:, [k]]) / cells.spread[k] for k, column in enumerate(cells.x.T)]
        rates = cells.spread / self.bandwidth / widening[:, None]
        if d == 1:
            u = offsets[0] * rates
        else:
            u = np.sqrt(sum((offset * rates[:, [k]]) ** 2 for k, offset in enumerate(offsets)))
            inside = u <= self.kernel.reach * (1 + 1e-9)
            # The cells are found along the first column alone. A slope is dear enough to pay for a second cut.
            if self.degree and (width := max(inside.sum(1).max(), 1)) < 0.7 * u.shape[1]:
                kept = np.argsort(~inside, 1, kind="stable")[:, :width] + u.shape[1] * np.arange(len(u))[:, None]
                index, u, *offsets = (values.take(kept) for values in (index, u, *offsets))
        # Rounded x can put a row just on the edge, where a change of units must not decide whether it is in.
        kernel = self.kernel(u if self.kernel.name != "uniform" else u * (1 - 1e-10)) / self.kernel(0.0)
        basis = np.empty((len(some), len(self.terms), index.shape[1]))
        basis[:, 0] = 1
        for k, term in enumerate(self.terms[1:], 1):
            np.multiply(basis[:, self.terms.index(term[:-1])], offsets[term[-1]], out=basis[:, k])
        return Window(some, index, kernel, basis)

"""Designs whose columns are piecewise cubic in one input each. A pass costs the same however many columns there are."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from wilks.core.arrays import EPS, Array, Rows, blocks, nonzero
from wilks.core.design import Block, Design
from wilks.core.linear_index import LinearIndex
from wilks.core.objective import Expansion, weighted

_CELLS = 4
_KEPT_CELLS = 30_000_000


@dataclass(frozen=True)
class Pieces:
    """Column c of a row is ``Σ table[piece, d, c] t^d``. Each piece is about ``widths`` long."""

    piece: Array
    t: Array
    table: Array
    widths: Array

    def dense(self, rows: Rows = slice(None)) -> Array:
        """The columns, as (c, rows)."""
        from scipy.sparse import csr_array

        piece, t, table = self.piece[rows].astype(np.int32), self.t[rows], self.table.reshape(-1, self.table.shape[2])
        found = np.empty((table.shape[1], len(t)))
        for some in blocks(len(t), 2048):
            m, u = some.stop - some.start, t[some]
            powers, places = (
                np.stack([np.ones(m), u, u * u, u * u * u], 1),
                4 * piece[some, None] + np.arange(4, dtype=np.int32),
            )
            starts = np.arange(0, 4 * m + 1, 4, dtype=np.int32)
            found[:, some] = (csr_array((powers.ravel(), places.ravel(), starts), (m, len(table))) @ table).T
        return found

    def times(self, theta: Array) -> Array:
        """The sum of the columns with these coefficients."""
        if not theta.any():
            return np.zeros(len(self.t))
        *lower, found = (power.take(self.piece) for power in (self.table @ theta).T)
        for power in lower[::-1]:
            found *= self.t
            found += power
        return found

    def moments(self, values: Array, count: int) -> Array:
        """``Σ values t^d`` over each piece, as (pieces, count)."""
        powers = itertools.accumulate([values, *[self.t] * (count - 1)], np.multiply)
        return np.stack([np.bincount(self.piece, power, len(self.table)) for power in powers], 1)

    def back(self, values: Array) -> Array:
        """Each column's product with ``values``."""
        return np.tensordot(self.moments(values, 4), self.table)

    def gram(self, weights: Array) -> Array:
        """The columns' weighted products with each other."""
        moments = self.moments(weights, 7)[:, np.add.outer(range(4), range(4))]
        return np.tensordot(self.table, moments @ self.table, ((0, 1), (0, 1)))

    @functools.cached_property
    def cells(self) -> tuple[Array, Array]:
        """Each row's cell, of a few to a piece, and the columns at the mean t of each cell."""
        share = (self.t * (_CELLS / self.widths).take(self.piece)).astype(np.intp)
        cell, size = _CELLS * self.piece + np.minimum(share, _CELLS - 1), _CELLS * len(self.table)
        t = np.bincount(cell, self.t, size) / nonzero(np.bincount(cell, minlength=size))
        return cell, (t[:, None, None] ** np.arange(4) @ self.table.repeat(_CELLS, 0))[:, 0]


class PiecewiseDesign(Design):
    """Dense columns, then curves. The curves' own columns are made only if something asks for a block."""

    def __init__(self, dense: Array, curves: Sequence[Pieces]) -> None:
        self.dense, self.curves, self.sparse, self._kept = dense, curves, None, None
        self._ends = np.cumsum([len(dense), *(curve.table.shape[2] for curve in curves)])
        self.n, self.p = dense.shape[1], int(self._ends[-1])
        self.blocks = blocks(self.n, 4096)
        self._blocks: dict[tuple[int, int], Block] = {}

    def block(self, rows: Rows) -> Block:
        key = (rows.start, rows.stop) if isinstance(rows, slice) else (-1, -1)
        if (found := self._blocks.get(key)) is None:
            found = Block(np.vstack([self.dense[:, rows], *(curve.dense(rows) for curve in self.curves)]))
            if self.n * self.p <= _KEPT_CELLS and isinstance(rows, slice) and rows in self.blocks:
                self._blocks[key] = found
        return found

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_blocks": {}}

    def times(self, theta: Array) -> Array:
        first, *rest = np.split(theta, self._ends[:-1])
        return sum((curve.times(part) for curve, part in zip(self.curves, rest)), first @ self.dense)

    def back(self, values: Array) -> Array:
        return np.hstack([values @ self.dense.T, *([curve.back(row) for row in values] for curve in self.curves)])

    def sketch(self, weights: Array) -> Array:
        """Products within a curve are exact. Those with other columns take each curve as level within its cells."""
        if weights.min() == weights.max():
            return weights[0] * self._unweighted
        return self._sketch(weights)

    @functools.cached_property
    def _unweighted(self) -> Array:
        return self._sketch(np.ones(self.n))

    def _sketch(self, weights: Array) -> Array:
        gram, scaled = np.zeros((self.p, self.p)), self.dense * weights
        d, places = len(scaled), [slice(*ends) for ends in itertools.pairwise(self._ends)]
        gram[:d, :d] = scaled @ self.dense.T
        for k, curve in enumerate(self.curves):
            cell, values = curve.cells
            gram[places[k], places[k]] = curve.gram(weights)
            gram[:d, places[k]] = [np.bincount(cell, row, len(values)) @ values for row in scaled]
            for j, (other, theirs) in enumerate(earlier.cells for earlier in self.curves[:k]):
                both = np.bincount(other * len(values) + cell, weights, len(theirs) * len(values))
                gram[places[j], places[k]] = theirs.T @ both.reshape(len(theirs), -1) @ values
        return np.triu(gram) + np.triu(gram, 1).T


class PiecewiseIndex(LinearIndex):
    """Values and gradients are exact. The curvature that steers the search is a sketch; that for inference is not."""

    #: The latest point and its expansion, which tuning and the solver both ask for.
    _last: tuple[object, list[Array]] = (None, [])

    def expand(
        self, theta: Array, weights: Array | None = None, steps: Array | None = None, *, curvature: bool = True
    ) -> Expansion:
        key, (known, fields) = (theta.tobytes(), curvature) if weights is None else None, self._last
        if key and key == known:
            return Expansion(*(field.copy() for field in fields))
        parts = [self._one(point, None if weights is None else weights[b], curvature) for b, point in enumerate(theta)]
        value, gradient, hessian, size = map(np.array, zip(*parts))
        at = Expansion(value, gradient, hessian, EPS * size, self.unit(value), np.zeros((len(value), 0)))
        self._last = key, [field.copy() for field in at]
        return at

    def _one(self, theta: Array, weights: Array | None, curvature: bool) -> tuple[float, Array, Array, float]:
        eta = self.index(theta)
        weights = self.weights if weights is None else weighted(weights, self.weights)
        value, r, k = (weighted(term + 0 * eta, weights) for term in self.loss.derivatives(self.y, eta))
        hessian = self.design.sketch(k) if curvature else np.zeros((0, 0))
        return value.sum(), self.design.back(r[None])[0], hessian, np.abs(value).sum() + np.abs(r) @ np.abs(eta)

    def information(self, theta: Array, at: Expansion, *, expected: bool = False) -> Array:
        eta = self.index(theta)
        k = self._expected(eta) if expected and not self.loss.canonical else self.loss.derivatives(self.y, eta)[2]
        return self.design.gram(weighted(k + 0 * eta, self.weights))

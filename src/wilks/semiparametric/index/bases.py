"""The functions that a link is made of: a spline for one index, and its radial counterpart for several."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from dataclasses import replace
from typing import Protocol

import numpy as np

from wilks.core.arrays import Array, blocks
from wilks.core.piecewise import Pieces
from wilks.data.splines import natural

_BLOCK = 4096
_MOST_SQUARED = 20
#: The roughness of a quadratic term, on the scale of the radial ones.
_QUADRATIC = 0.03


class Columns(Protocol):
    """A basis of p functions at n values of k indices."""

    def dense(self) -> Array:
        """(p, n)."""

    def normal(self, y: Array, weights: Array) -> tuple[Array, Array]:
        """Their weighted products with each other, and with y."""

    def back(self, values: Array) -> Array:
        """(p, q): their products with each row of ``values``."""

    def curve(self, coefficients: Array) -> tuple[Array, Array]:
        """A combination's values, and its (k, n) slopes."""


class Basis(Protocol):
    """Functions of k indices."""

    #: The quadratic form that measures a combination's roughness.
    penalty: Array

    def at(self, t: Array) -> Columns:
        """At (k, n) values."""


def laid_over(t: Array, fine: bool) -> Basis:
    """A basis for these values, which come in a random order. A search can do with one that is not ``fine``."""
    k, n = t.shape
    if k == 1:
        return Spline(t[0], min(round((6 if fine else 4) * n**0.2), n // 4))
    return Radial(t, min(round((8 if fine else 4) * min(k, 5) * n**0.2), n // 4, 200))


class Spline:
    """Cubic splines, which go on straight a little way past the data."""

    def __init__(self, t: Array, size: int) -> None:
        some = np.sort(t[:2000])
        marks = np.r_[t.min(), some[np.linspace(0, len(some) - 1, 41).astype(int)[1:-1]], max(t.max(), t.min() + 1e-3)]
        # Knots follow the density to the power 2/3, which leaves some for the tails. Ties take none.
        gaps = np.diff(marks)
        lengths = np.r_[0, np.cumsum(gaps / np.cbrt(gaps + 1e-3) ** 2)]
        knots = np.interp(np.linspace(0, lengths[-1], max(size, 4)), lengths, marks)
        # A natural spline has no bend at its last knot. With that knot outside the data, a cubic is fitted exactly.
        margin = 0.05 * (knots[-1] - knots[0])
        self._knots = knots = np.concatenate([knots[:1] - margin, knots, knots[-1:] + margin])
        table, root = natural(knots)
        # A line, which has no roughness, and then a column for each inner knot.
        self._table, self.penalty = table.copy(), np.zeros((len(knots),) * 2)
        self._table[..., 0], self._table[..., -1] = table.sum(2), table @ knots
        self.penalty[1:-1, 1:-1] = root[:, 1:-1].T @ root[:, 1:-1]
        self._starts = np.concatenate([knots[:1], knots])
        self._widths = np.diff(self._starts, append=knots[-1])

    def at(self, t: Array) -> Columns:
        piece = self._knots.searchsorted(t[0], "right")
        return _SplineColumns(Pieces(piece, t[0] - self._starts.take(piece), self._table, self._widths))


class _SplineColumns:
    def __init__(self, pieces: Pieces) -> None:
        self._pieces = pieces

    def dense(self) -> Array:
        return self._pieces.dense()

    def normal(self, y: Array, weights: Array) -> tuple[Array, Array]:
        return self._pieces.gram(weights), self._pieces.back(weights * y)

    def back(self, values: Array) -> Array:
        from scipy.sparse import csc_array

        piece, t, table = self._pieces.piece.astype(np.int32), self._pieces.t, self._pieces.table
        # One sparse product for each power is several times quicker than a count for each power and row.
        members = csc_array((np.ones(len(t)), piece, np.arange(len(t) + 1, dtype=np.int32)), (len(table), len(t)))
        values, sums = np.ascontiguousarray(values.T), []
        for _ in range(4):
            sums.append(members @ values)
            members.data *= t
        return table.reshape(-1, table.shape[2]).T @ np.stack(sums, 1).reshape(4 * len(table), -1)

    def curve(self, coefficients: Array) -> tuple[Array, Array]:
        slopes = replace(self._pieces, table=self._pieces.table[:, 1:] * np.arange(1, 4)[:, None])
        return self._pieces.times(coefficients), slopes.times(coefficients)[None]


class Radial:
    """A quadratic, plus cubed distances from some centres (Duchon 1977). No rotation of the indices changes it."""

    def __init__(self, t: Array, size: int) -> None:
        self.centres = t[:, spread_out(t[:, : 8 * size], size)]
        k, m = self.centres.shape
        self.pairs = np.triu_indices(k if k <= _MOST_SQUARED else 0)
        # The weights of the distances must cancel any plane, or their roughness is not defined.
        weights = np.linalg.svd(np.vstack([np.ones(m), self.centres]))[2][k + 1 :]
        roughness, axes = np.linalg.eigh(weights @ _distances(self.centres, self.centres) ** 3 @ weights.T)
        plain = 1 + k + len(self.pairs[0])
        #: From the polynomial's terms and the cubed distances to the basis.
        self.mix = np.zeros((plain + len(weights), plain + m))
        self.mix[:plain, :plain], self.mix[plain:, plain:] = np.eye(plain), axes.T @ weights
        squares = _QUADRATIC * np.where(self.pairs[0] == self.pairs[1], 1, 0.5)
        self.penalty = np.diag(np.r_[np.zeros(1 + k), squares, np.maximum(roughness, 1e-9)])

    def at(self, t: Array) -> Columns:
        return _RadialColumns(self, t)


class _RadialColumns:
    """Many rows are taken a block at a time, and never kept."""

    def __init__(self, basis: Radial, t: Array) -> None:
        self._basis, self._t = basis, t

    def _block(self, rows: slice) -> tuple[slice, Array, Array]:
        t, (first, second) = self._t[:, rows], self._basis.pairs
        r = _distances(self._basis.centres, t)
        terms = np.empty((self._basis.mix.shape[1], t.shape[1]))
        terms[: -len(r)] = np.vstack([np.ones(t.shape[1]), t, t[first] * t[second]])
        np.multiply(r * r, r, out=terms[-len(r) :])
        return rows, terms, r

    @functools.cached_property
    def _whole(self) -> tuple[slice, Array, Array]:
        return self._block(slice(None))

    def _blocks(self) -> Iterator[tuple[slice, Array, Array]]:
        n = self._t.shape[1]
        return iter([self._whole]) if n <= _BLOCK else map(self._block, blocks(n, _BLOCK // 4))

    def dense(self) -> Array:
        return np.hstack([self._basis.mix @ terms for _, terms, _ in self._blocks()])

    def normal(self, y: Array, weights: Array) -> tuple[Array, Array]:
        mix = self._basis.mix
        gram, products = np.zeros((mix.shape[1],) * 2), np.zeros(mix.shape[1])
        for rows, terms, _ in self._blocks():
            half = terms * np.sqrt(weights[rows])
            gram += half @ half.T
            products += terms @ (weights[rows] * y[rows])
        return mix @ gram @ mix.T, mix @ products

    def back(self, values: Array) -> Array:
        return self._basis.mix @ sum(terms @ values[:, rows].T for rows, terms, _ in self._blocks())

    def curve(self, coefficients: Array) -> tuple[Array, Array]:
        t, centres, weights = self._t, self._basis.centres, coefficients @ self._basis.mix
        (k, m), values = centres.shape, np.empty(t.shape[1])
        square = np.zeros((k, k))
        square[self._basis.pairs] = weights[1 + k : -m]
        slopes = weights[1 : 1 + k, None] + (square + square.T) @ t
        pulls = 3 * weights[-m:] * np.vstack([np.ones(m), centres])
        for rows, terms, r in self._blocks():
            values[rows], sums = weights @ terms, pulls @ r
            slopes[:, rows] += t[:, rows] * sums[0] - sums[1:]
        return values, slopes


def squared_distances(first: Array, second: Array) -> Array:
    """Between the columns of two matrices."""
    left = np.vstack([-2 * first, (first**2).sum(0), np.ones(first.shape[1])])
    found = left.T @ np.vstack([second, np.ones(second.shape[1]), (second**2).sum(0)])
    return np.abs(found, out=found)


def _distances(first: Array, second: Array) -> Array:
    return np.sqrt(squared_distances(first, second))


def spread_out(t: Array, size: int) -> Array:
    """The places of points that are each the farthest from those before. An earlier one wins a near tie."""
    nearest, chosen, squares = np.full(t.shape[1], np.inf), [0], (t**2).sum(0)
    favour = 1 - 1e-7 * np.arange(t.shape[1])
    while len(chosen) < size:
        np.minimum(nearest, (squares + squares[chosen[-1]] - 2 * t[:, chosen[-1]] @ t) * favour, out=nearest)
        if nearest[farthest := int(nearest.argmax())] < 1e-6:
            break
        chosen.append(farthest)
    return np.array(chosen)

"""Nearest neighbours: by a tree where few dimensions matter, and otherwise by a scan."""

from __future__ import annotations

from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from wilks.core.arrays import Array, blocks
from wilks.core.settings import cores

# A k-d tree is exact, but beyond this many dimensions it looks at most points.
_TREE_DIMENSIONS = 6
_LEAF, _TREES = 1024, 4
# Among more points than this, scikit-learn's scan is worth its import.
_MANY = 8192
# A tree spends as long on each neighbour as a scan does on this many points.
_SCANNED = 30
# So many neighbours in all are worth a thread for each core.
_THREADED = 100_000


def suits_tree(x: Array) -> bool:
    """Whether few columns have much of the spread."""
    spread = x[:: len(x) // 1000 + 1].var(0)
    return bool((spread > 0.05 * spread.max()).sum() < _TREE_DIMENSIONS)


def closest(among: Array, x: Array, k: int) -> tuple[Array, Array]:
    """The squared distances from each x to its k nearest ``among`` other points, and which those are."""
    if len(among) > _SCANNED * k and suits_tree(among):
        distance, index = _searched(among, x, k)
    elif len(among) > _MANY:
        from sklearn.neighbors import NearestNeighbors

        distance, index = NearestNeighbors(algorithm="brute").fit(among).kneighbors(x, k)
    else:
        return _scanned(among, x, k)
    return distance**2, index


def nearest(x: Array, k: int) -> tuple[Array, Array]:
    """The distances to each point's k nearest, itself first, and which they are.

    They are approximate for over 4,096 points in over 6 dimensions: the best in the leaves of a few random trees.
    """
    n, d = x.shape
    if d <= _TREE_DIMENSIONS:
        return _searched(x, x, k)
    squares, index = _scanned(x, x, k) if n <= _LEAF * _TREES else _in_leaves(x, k)
    return np.sqrt(squares), index


def _searched(among: Array, x: Array, k: int) -> tuple[Array, Array]:
    distance, index = KDTree(among).query(x, range(1, k + 1), workers=cores() if len(x) * k > _THREADED else 1)
    return distance, index


def _scanned(among: Array, x: Array, k: int) -> tuple[Array, Array]:
    """Sorting values is far quicker than ranking them, so each square carries its row's number in its last bits."""
    rows, bits, best = np.arange(len(among))[None], 2 ** len(among).bit_length() - 1, np.empty((len(x), k), np.int64)
    for part in blocks(len(x), max(2**16 // len(among), 128)):
        keys = squared_distances(x[part], among).view(np.int64)
        keys &= ~bits
        keys |= rows
        keys.partition(k - 1)
        best[part] = keys[:, :k]
    best.sort()
    return (best & ~bits).view(float), best & bits


def _in_leaves(x: Array, k: int) -> tuple[Array, Array]:
    n, rng = len(x), np.random.default_rng(0)
    squares, index = np.empty((n, _TREES * k)), np.empty((n, _TREES * k), np.intp)
    for tree in blocks(_TREES * k, k):
        for leaf in _leaves(x, np.arange(n), rng):
            squares[leaf, tree], best = _scanned(x[leaf], x[leaf], k)
            index[leaf, tree] = leaf[best]
    order = np.argsort(index, axis=1)
    squares, index = np.take_along_axis(squares, order, 1), np.take_along_axis(index, order, 1)
    squares[:, 1:][index[:, 1:] == index[:, :-1]] = np.inf
    order = np.argsort(squares, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(squares, order, 1), np.take_along_axis(index, order, 1)


def _leaves(x: Array, rows: Array, rng: np.random.Generator) -> list[Array]:
    if len(rows) <= _LEAF:
        return [rows]
    first, second = x[rng.choice(rows, 2, replace=False)]
    halves = np.array_split(rows[np.argsort(x[rows] @ (first - second), kind="stable")], 2)
    return [leaf for half in halves for leaf in _leaves(x, half, rng)]


class Surroundings:
    """Finds the points that are nearest to one place at a time."""

    def __init__(self, x: Array) -> None:
        self.columns = np.ascontiguousarray(x.T)

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.columns.T)

    def __call__(self, place: Array, k: int) -> Array:
        """The rows of the k nearest, in order."""
        d, n = self.columns.shape
        if n > _SCANNED * k * max(d - 1, 1):
            return np.asarray(self._tree.query(place, k)[1])
        offsets = self.columns - place[:, None]
        squares = np.einsum("ij,ij->j", offsets, offsets)
        rows = squares.argpartition(k - 1)[:k]
        return rows[squares[rows].argsort()]


def squared_distances(a: Array, b: Array) -> Array:
    """From each row of ``a`` to each row of ``b``."""
    centre = np.median(a[:: len(a) // 9 + 1], axis=0)
    a, b = a - centre, b - centre
    squares = (-2 * a) @ b.T
    squares += np.einsum("ij,ij->i", b, b)
    squares += np.einsum("ij,ij->i", a, a)[:, None]
    return np.maximum(squares, 0, out=squares)

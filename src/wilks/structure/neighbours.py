"""Nearest neighbours, and the coordinates in which to look for them."""

from __future__ import annotations

import numpy as np
from scipy.spatial import KDTree

from wilks.core.arrays import Array, blocks

# A k-d tree is exact, but beyond this many dimensions it looks at most points.
_TREE_DIMENSIONS = 6
_LEAF, _TREES = 1024, 4


def nearest(x: Array, k: int) -> tuple[Array, Array]:
    """The distances to each point's k nearest, itself first, and which they are.

    They are approximate for over 4,096 points in over 6 dimensions: the best in the leaves of a few random trees.
    """
    n, d = x.shape
    if d <= _TREE_DIMENSIONS:
        distance, index = KDTree(x).query(x, range(1, k + 1))
        return distance, index
    trees, rng = 1 if n <= _LEAF * _TREES else _TREES, np.random.default_rng(0)
    distance, index = np.empty((n, trees, k)), np.empty((n, trees, k), np.intp)
    for tree in range(trees):
        for leaf in _leaves(x, np.arange(n), rng) if trees > 1 else [np.arange(n)]:
            for part in blocks(len(leaf), 256):
                squares = squared_distances(x[leaf[part]], x[leaf])
                best = np.argpartition(squares, k - 1, axis=1)[:, :k]
                distance[leaf[part], tree], index[leaf[part], tree] = np.take_along_axis(squares, best, 1), leaf[best]
    order = np.argsort(index.reshape(n, -1), axis=1)
    distance, index = (np.take_along_axis(values.reshape(n, -1), order, 1) for values in (distance, index))
    distance[:, 1:][index[:, 1:] == index[:, :-1]] = np.inf
    order = np.argsort(distance, axis=1, kind="stable")[:, :k]
    return np.sqrt(np.take_along_axis(distance, order, 1)), np.take_along_axis(index, order, 1)


def squared_distances(a: Array, b: Array) -> Array:
    """From each row of ``a`` to each row of ``b``."""
    centre = np.median(a[:: len(a) // 9 + 1], axis=0)
    a, b = a - centre, b - centre
    squares = (-2 * a) @ b.T
    squares += np.einsum("ij,ij->i", b, b)
    squares += np.einsum("ij,ij->i", a, a)[:, None]
    return np.maximum(squares, 0, out=squares)


def _leaves(x: Array, rows: Array, rng: np.random.Generator) -> list[Array]:
    if len(rows) <= _LEAF:
        return [rows]
    first, second = x[rng.choice(rows, 2, replace=False)]
    halves = np.array_split(rows[np.argsort(x[rows] @ (first - second), kind="stable")], 2)
    return [leaf for half in halves for leaf in _leaves(x, half, rng)]

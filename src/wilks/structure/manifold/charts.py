"""Smoothing by overlapping charts, each a quadratic over a neighbourhood's principal directions."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from wilks.core.arrays import TINY, Array
from wilks.structure.manifold.dimension import Scale
from wilks.structure.neighbours import Surroundings, nearest

_MOST_CURVED = 5
_SHRINK = math.sqrt(2)
# A point this many times farther out than its neighbours' median, or 6 standard deviations in a plane, is a stray.
_FAR, _DOUBTED = 9, 6
_NARROWEST = 3
_ROUNDING = 1e-6


class Pass(NamedTuple):
    """The points after smoothing over one size of neighbourhood."""

    points: Array
    neighbours: int
    #: Each point's distance from the fit; the same had it been left out; and its neighbours' median distance.
    distance: Array
    left_out: Array
    usual: Array
    #: The standard error of its new place across the manifold, and the half-width of its neighbourhood.
    se: Array
    width: Array

    @property
    def stray(self) -> Array:
        """Which points are too far out to be moved."""
        return np.asarray(self.distance > _FAR * self.usual)

    def noise(self, dimension: int) -> float:
        """The standard deviation in each direction across the manifold."""
        across = max(self.points.shape[1] - dimension, 1)
        return math.sqrt(np.mean((self.distance * self.left_out)[~self.stray]) / across)


def least_neighbours(dimension: int) -> int:
    """Twice the terms of a chart, and two more."""
    return 2 * _terms(np.zeros((1, dimension))).shape[1] + 2


def refined(x: Array, counts: Array, scale: Scale, neighbours: int | None) -> Pass:
    """Shrink the neighbourhoods, and keep the pass that best predicts points which were left out.

    Neighbours and directions come from the best points so far, so each pass sees less noise than the one before.
    """
    n, m = len(x), scale.dimension
    least = min(max(least_neighbours(m), n // 1000), n)
    start = max(scale.neighbours, least)
    best = _smoothed(x, counts, x, nearest(x, 5)[0][:, -1] ** 2, m, start)
    best = _smoothed(x, counts, best.points, best.distance, m, start)
    cap, size, worse = _FAR * np.median(best.distance) + _ROUNDING, float(min(4 * start, n)), 0

    def loss(one: Pass) -> float:
        return float(np.mean(np.minimum(one.left_out, cap) ** 2))

    while size >= (neighbours or least) and worse < 2:
        found = _smoothed(x, counts, best.points, best.distance, m, round(size))
        if np.median(found.width) < _NARROWEST * found.noise(m):
            break
        # The least of many noisy losses is too often at a small size, so a smaller one must gain a little.
        if loss(found) < loss(best) * (1 - (size < best.neighbours) * 2 / n):
            best, worse = found, 0
        else:
            worse += size < best.neighbours and loss(found) > 1.02 * loss(best)
        size /= _SHRINK
    return _smoothed(x, counts, best.points, best.distance, m, neighbours or best.neighbours)


def _smoothed(x: Array, counts: Array, guide: Array, doubt: Array, m: int, size: int) -> Pass:
    """Blend charts of the ``guide``'s neighbourhoods, enough that every point is in the inner quarter of one."""
    n, d = x.shape
    around, covered, sums, total = Surroundings(guide), np.zeros(n, bool), np.zeros((n, d + 4)), np.zeros((n, 1))
    patches = []
    for anchor in range(n):
        if covered[anchor]:
            continue
        rows = around(guide[anchor], size)
        rows[0] = rows[0] if anchor in rows else anchor
        patches.append(rows[: size // 4 + 1].copy())
        covered[patches[-1]] = True
        rows = rows[_same_sheet(guide[rows], m) | (rows == anchor)]
        trust = np.maximum(1 - (doubt[rows] / (_DOUBTED * _median(doubt[rows]) + _ROUNDING**2)) ** 2, 0) ** 2
        share, values = _chart(x[rows], guide[rows], trust * counts[rows], m)
        sums[rows] += share[:, None] * values
        total[rows, 0] += share
    residual, rest = np.split(sums / total, [d], axis=1)
    found = Pass(x - residual, size, np.linalg.norm(residual, axis=1), *rest.T)
    # An outlier's own chart may span several branches, and so fit badly enough to excuse it.
    for rows in patches:
        usual = _median(found.usual[rows])
        found.usual[rows[found.usual[rows] > 2 * usual]] = usual
    return found._replace(points=np.where(found.stray[:, None], x, found.points))


def _directions(offsets: Array, m: int) -> Array:
    """The first principal ones, as columns."""
    if len(offsets) > offsets.shape[1]:
        return np.linalg.eigh(offsets.T @ offsets)[1][:, : -m - 1 : -1]
    return np.linalg.qr(offsets.T @ np.linalg.eigh(offsets @ offsets.T)[1][:, : -m - 1 : -1])[0]


def _same_sheet(near: Array, m: int) -> Array:
    """Leave out another turn of a spiral: points that lie more across the nearer half's plane than along it."""
    half = max(len(near) // 2, least_neighbours(m))
    offsets = near - near[1:half].mean(0)
    along = offsets @ _directions(offsets[1:half], m)
    reach = np.sqrt(_dots(along, along))
    across = np.sqrt(np.maximum(_dots(offsets, offsets) - reach**2, 0))
    return np.asarray((across <= reach + 3 * _median(across[:half])) | (np.arange(len(near)) < half))


def _chart(x: Array, guide: Array, weight: Array, m: int) -> tuple[Array, Array]:
    """Each point's share in the blend; and its residual, followed by the last four entries of a ``Pass``."""
    centre = weight @ guide / weight.sum()
    along = (guide - centre) @ _directions((guide - centre) * np.sqrt(weight)[:, None], m)
    reach = np.linalg.norm(along, axis=1)
    width = 1.1 * reach[weight > 0].max() + _ROUNDING
    # The weights fall along the manifold, and not across it: a point far off it counts as much as one on it.
    kernel, t = np.maximum(1 - (reach / width) ** 2, 0), along / np.maximum(reach, width)[:, None]
    terms, weight = _terms(t), weight * kernel
    weighted = terms * weight[:, None]
    gram = terms.T @ weighted
    inverse = np.linalg.inv(gram + 1e-9 * gram[0, 0] * np.eye(len(gram)))
    solved, coefficients = terms @ inverse, inverse @ (weighted.T @ (x - centre))
    residual = x - centre - terms @ coefficients
    # A point moves straight to the chart, unless it lies past its edge. Central differences of a quadratic are exact.
    slopes: list[Array] = []
    for step in np.eye(m):
        slope = (_terms(t + step) - _terms(t - step)) @ coefficients
        for other in slopes:
            slope -= _dots(slope, other)[:, None] * other
        slopes.append(slope / np.sqrt(_dots(slope, slope) + TINY)[:, None])
        residual -= np.clip(_dots(residual, slopes[-1]), -width, width)[:, None] * slopes[-1]
    # A point also helps to turn the chart, so it has more than a regression's leverage.
    distance = np.sqrt(_dots(residual, residual))
    left_out = distance / np.maximum(1 - 1.5 * _dots(solved, weighted), 0.2)
    noise = np.mean((distance * left_out)[weight > 0])
    se = np.sqrt(noise * np.maximum(((solved @ (weighted.T @ weighted)) * solved).sum(1), 0))
    usual = np.full(len(x), _median(distance) + _ROUNDING)
    return kernel**2 + 1e-6, np.column_stack([residual, left_out, usual, se, np.full(len(x), width)])


def _median(values: Array) -> float:
    """NumPy's own spends far longer on its checks than on a neighbourhood's few values."""
    ordered = np.sort(values)
    return float(ordered[len(values) // 2] + ordered[(len(values) - 1) // 2]) / 2


def _dots(a: Array, b: Array) -> Array:
    return np.asarray(np.einsum("ij,ij->i", a, b))


def _terms(t: Array) -> Array:
    m = t.shape[1]
    products = (t[:, k:] * t[:, k, None] for k in range(m * (m <= _MOST_CURVED)))
    return np.concatenate([np.ones((len(t), 1)), t, *products], 1)

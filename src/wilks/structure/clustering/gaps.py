"""The test of no gap between two neighbouring groups of points.

Points in a cylinder through the groups' local centres are counted along its axis. Without a gap, a window between
the centres is at least as dense as one of two windows on either side. If it holds a share θ of the N points in
itself and a side window, where their widths give q > θ, the evidence is N KL(θ, q), on the side where that is less.
"""

from __future__ import annotations

import math

import numpy as np
from scipy.special import xlogy

from wilks.core.arrays import TINY, Array

# The centres are at 0 and 1, and the bins run from -1 to 2. Windows are pairs of bin edges.
_PER_UNIT = 12
_BINS = 3 * _PER_UNIT
_GAPS = np.array(np.triu_indices(_PER_UNIT + 1, 2)) + _PER_UNIT
_SIDES = np.array([(start, stop) for start in (0, 4, 7, 9, 11) for stop in (13, 14, 15, 17, 20)]).T
_WIDTHS = np.diff(_GAPS, axis=0).T / np.diff(_SIDES, axis=0)
_BESIDE = _SIDES[1] <= _GAPS[0][:, None]
_MIRROR = np.lexsort(_BINS - _GAPS).argsort()
# There are more narrow windows than wide ones to be empty by chance.
_NARROW = 1.5 * np.log(8 / np.diff(_GAPS, axis=0)[0]).clip(0)
_LEAST = 8


def least_points(n: int) -> int:
    """Fewer could hardly show a gap that chance would not make somewhere among n points."""
    return max(int(1.6 * math.log(n)) - 3, 3)


def strongest_gap(x: Array, groups: Array, pair: tuple[int, int], radii: Array, n: int) -> float:
    """The most evidence over growing neighbourhoods, less the log of how many such would fit among the n points.

    ``x`` holds offsets from where the pair meet, nearest first, and ``radii`` the distances to their neighbours.
    """
    first, second = (np.flatnonzero(groups == group) for group in pair)
    least, most = sorted((len(first), len(second)))
    if least < 3:
        return -np.inf
    sizes = [least >> k for k in range(max((least // max(_LEAST, least_points(n))).bit_length(), 1))][::-1]
    best = -np.inf
    for size in [*sizes, *[3 * least] * (most > 1.5 * least)]:
        near = first[:size], second[:size]
        centres = np.array([x[rows].mean(0) for rows in near])
        # A centre that has left its points belongs to an arc, and no longer to a patch that a cylinder can follow.
        hollow = max(math.sqrt(_squares(x[rows] - c).min()) / radii[rows].mean() for rows, c in zip(near, centres))
        if size > sizes[0] and hollow > 1:
            break
        if size > sizes[0] and hollow > 0.6 and x.shape[1] <= 3:
            continue
        # Enough points would reveal any ripple, so the dip that counts as a gap deepens from 0.9 to 0.8 of the density.
        straight, price = _straightness(x[np.r_[near]], centres), math.log(n / size)
        dip = (0.9 - 0.1 * size / (size + 200)) * straight
        found = _evidence(_counts(x, groups, near, centres, 0.5), dip) - price
        # The tip of one group against the side of another shows best in a cylinder as narrow as the tip.
        if found > -1 and straight > 0.8:
            found = max(found, _evidence(_counts(x, groups, near, centres, 0), dip) - price)
        best = max(best, found)
    return best


def _squares(x: Array) -> Array:
    return np.asarray(np.einsum("ij,ij->i", x, x))


def _split(x: Array, axis: Array) -> tuple[Array, Array, float]:
    """How far along an axis points are, their offsets from it, and its squared length."""
    length = float(axis @ axis) + TINY
    along = x @ axis / length
    return along, x - along[:, None] * axis, length


def _counts(x: Array, groups: Array, near: tuple[Array, Array], centres: Array, wide: float) -> Array:
    """Running counts of other points and of each group's, in a cylinder as wide as the narrower (0) or wider (1)."""
    own, sizes, d = np.r_[near], [len(rows) for rows in near], x.shape[1]
    within = x[own] - centres.repeat(sizes, axis=0)
    spread = within.T @ within / len(own)
    # Flat groups that lie side by side are cut along their length. With few points the shape is not trusted.
    ridge = 6 * np.trace(spread) / len(own) + 1e-12 * _squares(centres).sum() + TINY
    whiten = np.linalg.inv(np.linalg.cholesky(spread / ridge + np.eye(d))).T
    along, across, length = _split((x - centres[0]) @ whiten, (centres[1] - centres[0]) @ whiten)
    away = _squares(across)
    # Each point drew its own centre towards itself, which in many dimensions would open a gap.
    along[own] += np.repeat([1 / sizes[0], -1 / sizes[1]], sizes) * away[own] / length
    narrower, wider = sorted(away[rows].max() for rows in near)
    # It must hold the place where the groups meet, and a gentle bend.
    reach = max(narrower ** (1 - wide) * wider**wide, min(max(4 * away[:2].min(), length / 9), wider))
    inside = (away <= reach + 1e-9 * length) & (along > -1) & (along < 2 - 1e-9)
    side = (groups == groups[near[0][0]]) + 2 * (groups == groups[near[1][0]])
    # A third group off to one side would fill the gap, so the cylinder is shaved there along its whole length.
    others, members = np.unique(groups[inside & (side == 0)], return_counts=True)
    for other in others[members >= max(5, len(own) / 40)]:
        centre = across[groups == other].mean(0)
        if centre @ centre > length / 4:
            inside &= across @ centre < centre @ centre / 2
    bins = 1 + ((along[inside] + 1) * _PER_UNIT).astype(np.intp) + (_BINS + 1) * side[inside]
    return np.bincount(bins, minlength=3 * (_BINS + 1)).reshape(3, -1).cumsum(1)


def _straightness(x: Array, centres: Array) -> float:
    """Points on an arc pile up at the ends of its chord. This is a bound on the dip that bending alone makes."""
    along, across, length = _split(np.vstack([x, np.zeros(x.shape[1])]) - centres[0], centres[1] - centres[0])
    middle = across[:-1][(along[:-1] > 0) & (along[:-1] < 1)]
    if len(middle) < 2:
        return 1.0
    mean = middle.mean(0)
    bulge = max(mean @ mean - _squares(middle - mean).mean() / (len(middle) - 1), 0)
    return math.exp(-20 * min(bulge / length, across[-1] @ across[-1] / length, 0.25))


def _evidence(counts: Array, dip: float) -> float:
    every, q = counts.sum(0), 1 - 1 / (1 + dip * _WIDTHS)
    every, own = np.array([every, every[-1] - every[::-1]]), np.array([counts[1], counts[2, -1] - counts[2, ::-1]])
    gap, side = (every[:, _GAPS[1]] - every[:, _GAPS[0]])[..., None], (own[:, _SIDES[1]] - own[:, _SIDES[0]])[:, None]
    total = gap + side
    divergence = xlogy(gap, gap) + xlogy(side, side) - total * np.log(total + TINY)
    divergence -= gap * np.log(q) + side * np.log1p(-q)
    left, right = (divergence * (_BESIDE & (gap < q * total))).max(2)
    return float((np.minimum(left, right[_MIRROR]) - _NARROW).max())

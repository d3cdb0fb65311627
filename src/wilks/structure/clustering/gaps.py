"""The test of no gap between two neighbouring groups of points.

Points in a cylinder through the groups' local centres are counted along its axis. Without a gap, a window between
the centres is at least as dense as one of two windows on either side. If it holds a share θ of the N points in
itself and a side window, where their widths give q > θ, the evidence is N KL(θ, q), on the side where that is less.
"""

from __future__ import annotations

import math

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from wilks.core.arrays import TINY, Array

# The centres are at 0 and 1, and the bins run from -1 to 2. Windows are pairs of bin edges.
_PER_UNIT = 12
_BINS = 3 * _PER_UNIT
_GAPS = np.array(np.triu_indices(_PER_UNIT + 1, 2)) + _PER_UNIT
_SIDES = np.array([(start, stop) for start in (0, 4, 7, 9, 11) for stop in (13, 14, 15, 17, 20)]).T
#: Which bins each window holds, as (bins, windows).
_IN_GAPS, _IN_SIDES = (
    1.0 * ((start <= np.c_[:_BINS]) & (np.c_[:_BINS] < stop)) for start, stop in (_GAPS[:, None], _SIDES[:, None])
)
#: A gap's width over a side's, as (sides, 1, gaps); zero unless that side ends before the gap begins.
_WIDTHS = (np.diff(_GAPS, axis=0) / np.diff(_SIDES, axis=0).T * (_SIDES[1][:, None] <= _GAPS[:1]))[:, None]
_LOG_WIDTHS = np.log(_WIDTHS + TINY)
_MIRROR = np.lexsort(_BINS - _GAPS).argsort()
# There are more narrow windows than wide ones to be empty by chance.
_NARROW = 1.5 * np.log(8 / np.diff(_GAPS, axis=0)[0]).clip(0)
_LEAST = 8


def least_points(n: int) -> int:
    """Fewer could hardly show a gap that chance would not make somewhere among n points."""
    return max(int(1.6 * math.log(n)) - 3, 3)


def strongest_gap(x: Array, groups: Array, pair: tuple[int, int], radii: Array, n: int) -> float:
    """The most evidence over growing neighbourhoods, less the log of how many such would fit among the n points.

    The columns of ``x`` are offsets from where the pair meet, nearest first. ``radii`` are the distances to their
    neighbours.
    """
    side = (groups == pair[0]) + 2 * (groups == pair[1])
    first, second = (side == 1).nonzero()[0], (side == 2).nonzero()[0]
    least, most = sorted((len(first), len(second)))
    if least < 3:
        return -np.inf
    sizes = [least >> k for k in range(max((least // max(_LEAST, least_points(n))).bit_length(), 1))][::-1]
    best = -np.inf
    for size in [*sizes, *[3 * least] * (most > 1.5 * least)]:
        patches = _Patches(x, first[:size], second[:size])
        # A centre that has left its points belongs to an arc, and no longer to a patch that a cylinder can follow.
        hollow = patches.hollowness(radii) if size > sizes[0] else 0.0
        if hollow > 1:
            break
        if hollow > 0.6 and len(x) <= 3:
            continue
        # Enough points would reveal any ripple, so the dip that counts as a gap deepens from 0.9 to 0.8 of the density.
        straight, price = patches.straightness(), math.log(n / size)
        dip, cylinder = (0.9 - 0.1 * size / (size + 200)) * straight, _Cylinder(x, groups, side, patches)
        found = _evidence(cylinder.counts(0.5), dip) - price
        # The tip of one group against the side of another shows best in a cylinder as narrow as the tip.
        if found > -1 and straight > 0.8:
            found = max(found, _evidence(cylinder.counts(0), dip) - price)
        best = max(best, found)
    return best


def _squares(x: Array) -> Array:
    return np.asarray(np.add.reduce(x * x))


def _split(x: Array, axis: Array) -> tuple[Array, Array, float]:
    """How far along an axis points are, their offsets from it, and its squared length."""
    length = float(axis @ axis) + TINY
    along = axis / length @ x
    return along, x - axis[:, None] * along[None], length


class _Patches:
    """The points of each group that are nearest to where they meet, which is the origin."""

    def __init__(self, x: Array, first: Array, second: Array) -> None:
        self.rows = np.concatenate([first, second])
        self.starts, self.sizes = np.array([0, len(first)]), np.array([len(first), len(second)])
        self.x = x.take(self.rows, 1)
        centres = np.add.reduceat(self.x, self.starts, 1) / self.sizes[None]
        self.origin, self.axis = centres[:, :1], centres[:, 1] - centres[:, 0]
        self.within, self.extent = self.x - centres.repeat(self.sizes, 1), float(np.vdot(centres, centres))

    def hollowness(self, radii: Array) -> float:
        """How far a centre is from all its points, in distances between neighbours."""
        nearest = np.sqrt(np.minimum.reduceat(_squares(self.within), self.starts))
        return float(max(nearest * self.sizes / np.add.reduceat(radii[self.rows], self.starts)))

    def straightness(self) -> float:
        """Points on an arc pile up at the ends of its chord. This is a bound on the dip that bending alone makes."""
        along, across, length = _split(np.concatenate([-self.origin, self.x - self.origin], 1), self.axis)
        meeting, middle = across[:, 0], across[:, 1:].compress((along[1:] > 0) & (along[1:] < 1), 1)
        if (count := middle.shape[1]) < 2:
            return 1.0
        # The mean product of different points' offsets is unbiased for the square of their mean.
        total = np.add.reduce(middle, 1)
        bulge = max((total @ total - np.vdot(middle, middle)) / (count * (count - 1)), 0)
        return math.exp(-20 * min(bulge / length, meeting @ meeting / length, 0.25))


class _Cylinder:
    """All the points, placed along and across the line through the patches' centres."""

    def __init__(self, x: Array, groups: Array, side: Array, patches: _Patches) -> None:
        self.groups, self.side, own = groups, side, patches.rows
        spread = patches.within @ patches.within.T / len(own)
        # Flat groups that lie side by side are cut along their length. With few points the shape is not trusted.
        ridge = 6 * spread.trace() / len(own) + 1e-12 * patches.extent + TINY
        whiten = dtrtri(dpotrf(spread / ridge + np.eye(len(x)), lower=1)[0], lower=1)[0]
        along, self.across, self.length = _split(whiten @ (x - patches.origin), whiten @ patches.axis)
        self.away = _squares(self.across)
        # Each point drew its own centre towards itself, which in many dimensions would open a gap.
        away = self.away[own]
        along[own] += away * (np.array([1, -1]) / (self.length * patches.sizes)).repeat(patches.sizes)
        self.widths, self.many = sorted(np.maximum.reduceat(away, patches.starts).tolist()), max(5, len(own) / 40)
        self.along, self.between = along, (along > -1) & (along < 2 - 1e-9)

    def counts(self, wide: float) -> Array:
        """Other points and each group's, in each bin of a cylinder as wide as the narrower (0) or wider (1) patch."""
        (narrower, wider), length, groups = self.widths, self.length, self.groups
        # It must hold the place where the groups meet, and a gentle bend.
        reach = max(narrower ** (1 - wide) * wider**wide, min(max(4 * min(self.away[:2]), length / 9), wider))
        inside = ((self.away <= reach + 1e-9 * length) & self.between).nonzero()[0]
        # A third group off to one side would fill the gap, so the cylinder is shaved there along its whole length.
        for other in (np.bincount(groups[inside[self.side[inside] == 0]]) >= self.many).nonzero()[0]:
            members = groups == other
            centre = self.across @ members / np.count_nonzero(members)
            if (square := centre @ centre) > length / 4:
                inside = inside[centre @ self.across.take(inside, 1) < square / 2]
        bins = ((self.along[inside] + 1) * _PER_UNIT).astype(np.intp) + _BINS * self.side[inside]
        return np.bincount(bins, minlength=3 * _BINS).reshape(3, -1)


def _evidence(counts: Array, dip: float) -> float:
    """Arrays are (sides, 2, gaps), with the second group seen in a mirror. The odds are q / (1 - q)."""
    every, odds = np.add.reduce(counts), dip * _WIDTHS
    gap = (np.array([every, every[::-1]], float) @ _IN_GAPS + TINY)[None]
    side = (np.array([counts[1], counts[2, ::-1]], float) @ _IN_SIDES + TINY).T[..., None]
    total = gap + side
    divergence = gap * (np.log(gap / dip) - _LOG_WIDTHS)
    divergence += side * np.log(side)
    divergence -= total * np.log(total / (1 + odds))
    divergence *= gap < odds * side
    left, right = np.maximum.reduce(divergence)
    return float(np.maximum.reduce(np.minimum(left, right[_MIRROR]) - _NARROW))

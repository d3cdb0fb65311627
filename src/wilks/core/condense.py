"""Replacing many numbers by a few weighted ones, over which any smooth function has nearly the same sum.

Sorted values are cut into groups, and each group becomes the two-point Gauss rule that has its count and its first
three moments. That is exact for a function that is cubic within each group, so the error falls with the fourth
power of the groups' widths. The weights are positive, and the least and greatest values are kept as they are.
"""

from __future__ import annotations

import numpy as np

from wilks.core.arrays import Array, nonzero, total

_BLOCK = 32_768


def condensed(x: Array, weights: Array | None, groups: int, cuts: Array | None = None) -> tuple[Array, Array]:
    """About ``2 * groups`` values and weights that stand for the sorted ``x``. No group spans one of ``cuts``."""
    if len(x) <= 2 * groups:
        return x, np.ones(len(x)) if weights is None else weights
    firsts = _firsts(x, weights, groups, cuts)
    sizes, anchors = np.diff(firsts, append=len(x)), x[firsts]
    widths = nonzero(x[firsts + sizes - 1] - anchors)
    sums = np.empty((4, len(firsts)))

    def add(some: Array) -> tuple[()]:
        rows = slice(firsts[some[0]], firsts[some[-1]] + sizes[some[-1]])
        places, offset = firsts[some] - rows.start, x[rows] - anchors[some].repeat(sizes[some])
        term = offset.copy() if weights is None else offset * weights[rows]
        sums[0, some] = sizes[some] if weights is None else np.add.reduceat(weights[rows], places)
        for power in (1, 2, 3):
            sums[power, some] = np.add.reduceat(term, places)
            if power < 3:
                term *= offset
        return ()

    total(add, np.split(np.arange(len(firsts)), np.flatnonzero(np.diff(firsts // _BLOCK)) + 1), threads=False)
    values, shares = _gauss_rule(sums, anchors, widths)
    return values[shares > 0], (sums[0, :, None] * shares)[shares > 0]


def condensed_batch(x: Array, weights: Array, cuts: Array) -> tuple[Array, Array]:
    """For each row of ``weights`` on the sorted ``x``, two values and weights for each group between ``cuts``."""
    firsts = np.unique(np.minimum(np.r_[0, np.searchsorted(x, cuts)], len(x) - 1))
    sizes, anchors = np.diff(firsts, append=len(x)), x[firsts]
    powers = (x - anchors.repeat(sizes)) ** np.arange(4)[:, None]
    sums = np.array([np.add.reduceat(weights * power, firsts, axis=1) for power in powers])
    values, shares = _gauss_rule(sums, anchors, nonzero(x[firsts + sizes - 1] - anchors))
    return values.reshape(len(weights), -1), (sums[0, ..., None] * shares).reshape(len(weights), -1)


def _gauss_rule(sums: Array, anchors: Array, widths: Array) -> tuple[Array, Array]:
    """Two nodes and their shares, along a last axis, from sums of powers 0 to 3 of distances from ``anchors``."""
    mean, square, cube = (sums[power] / nonzero(sums[0]) / widths**power for power in (1, 2, 3))
    variance = square - mean * mean
    spread = variance > 1e-12
    sd = np.sqrt(np.where(spread, variance, 1.0))
    skew = np.where(spread, (cube - mean * (3 * variance + mean * mean)) / (sd * sd * sd), 0.0)[..., None]
    nodes = skew / 2 + np.sqrt(1 + skew * skew / 4) * [-1, 1]
    shares = np.where(spread[..., None], 1 / (1 + nodes * nodes), [1.0, 0.0])
    return anchors[:, None] + widths[:, None] * np.clip(
        mean[..., None] + (sd * spread)[..., None] * nodes, 0, 1
    ), shares


def _firsts(x: Array, weights: Array | None, groups: int, cuts: Array | None) -> Array:
    """Where groups begin: by rank, finer towards both tails, and by distance, so that no group spans a wide gap."""
    n, tail = len(x), np.linspace(0, 1, 3 * groups // 8) ** 3 / 2
    shares = np.r_[tail, 1 - tail]
    ranks = shares * n if weights is None else np.searchsorted(running := np.cumsum(weights), shares * running[-1])
    even = np.linspace(x[0], x[-1], groups // 4)
    firsts = np.r_[0, 1, n - 1, ranks, np.searchsorted(x, even if cuts is None else np.r_[even, cuts])]
    return np.unique(np.minimum(firsts.astype(int), n - 1))


def tallied(x: Array, weights: Array | None) -> tuple[Array, Array]:
    """The distinct values of the sorted ``x``, and the weight of each."""
    firsts = np.flatnonzero(np.r_[True, x[1:] != x[:-1]])
    return x[firsts], np.diff(firsts, append=len(x)) * 1.0 if weights is None else np.add.reduceat(weights, firsts)

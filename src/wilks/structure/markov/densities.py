"""Derivatives of each state's density, by differences. Its log will not do: that has no slope at a rate of zero."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from wilks.core.arrays import Array, blocks
from wilks.core.differences import Stencil
from wilks.structure.markov.chain import STEP, Chain
from wilks.structure.markov.recursions import Pass

_CELLS = 40_000


class Derivatives(NamedTuple):
    """Each state has room for m parameters."""

    #: (B, K, m, L, C): the slopes of the densities, over the density given the past.
    slopes: Array
    #: What they add to the log-likelihood's gradient, (B, K, m), and what the second derivatives add to its Hessian.
    pulls: Array
    bends: Array
    #: For each named parameter, the step that would have suited.
    steps: Array


def derivatives(chain: Chain, run: Pass, named: Array, steps: Array, curvature: bool) -> Derivatives:
    """At rows of parameters, where ``run`` is the pass."""
    series, batch, width = run.series, len(named), max(map(len, chain.used))
    slopes, notice = np.zeros((batch, chain.states, width, len(series.grid))), np.zeros(named.shape)
    bends, past = np.zeros((*slopes.shape[:3], width)), run.logs.reshape(batch, -1)
    tuned = np.zeros(named.shape[1], bool)
    # The slope of the log-likelihood in each ratio.
    weights = (run.predicted * run.backward).reshape(batch, chain.states, -1)
    weights[..., series.blank] = 0.0
    for k, (part, used) in enumerate(zip(chain.parts, chain.used)):
        if not (m := len(used)):
            continue
        stencil = Stencil.around(named[:, used], steps[:, used], chain.layout.lower[used], chain.layout.upper[used])
        points = np.repeat(named[None], len(near := stencil.points(1 + curvature)), 0)
        points[..., used] = near
        values, weight, ratios = chain.values(k, points), weights[:, k], run.ratios[:, k].reshape(batch, -1)
        count, first = 2 * m if part.multivariate else len(points) - 1, slopes[:, k, :m].transpose(1, 0, 2)
        sums, sizes, others = np.zeros((count, batch)), np.zeros((2, m, batch)), [v[1 : count + 1] for v in values]
        for cells in blocks(past.shape[1], max(_CELLS // (count * batch), 500)):
            changes = part.log_density(series.grid[cells], *others) - past[:, cells]
            np.exp(changes, out=changes)
            changes -= ratios[:, cells]
            changes[
                ..., series.blank[slice(*np.searchsorted(series.blank, [cells.start, cells.stop]))] - cells.start
            ] = 0
            first[..., cells], second = stencil.slopes(changes)
            sums += np.vecdot(changes, weight[:, cells])
            sizes += [np.vecdot(np.abs(each), weight[:, cells]) for each in (first[..., cells], second)]
        if curvature and part.multivariate:
            # A normal's log density depends on the rows only through their first two moments.
            shares, scores = weight * ratios, slopes[:, k, :m] * np.sqrt(weight / (ratios + 1e-200))[:, None]
            logs = part.log_density(_moment_points(series.grid, shares), *values).mean(-1) * shares.sum(1)
            sums, bends[:, k, :m, :m] = logs[1:] - logs[0], scores @ scores.mT
        if curvature:
            bends[:, k, :m, :m] += stencil.derivatives(sums[..., None])[1][..., 0].transpose(2, 0, 1)
        total, taken = np.vecdot(weight, ratios), steps[:, used].T
        size = np.where(total > 1e-30, sizes[0] / total + np.sqrt(sizes[1] / total), STEP / taken)
        # A step that leaves the model was too long.
        notice[:, used] = np.maximum(notice[:, used], np.where(np.isfinite(size), size, 1 / taken).T)
        tuned[used] = True
    wanted = np.where(tuned & np.isfinite(run.value)[:, None], STEP / notice, steps)
    pulls = np.vecdot(slopes, weights[:, :, None])
    return Derivatives(slopes.reshape(*slopes.shape[:3], *series.shape), pulls, bends, np.minimum(wanted, 1e4 * steps))


def _moment_points(x: Array, weights: Array) -> Array:
    """(B, 2d, d): points with the mean and covariance that each row of weights gives to x."""
    weights = (weights + 1e-200) / (weights + 1e-200).sum(1, keepdims=True)
    means = (weights @ x)[:, None]
    root = np.linalg.qr((x - means) * np.sqrt(weights)[..., None], mode="r") * np.sqrt(x.shape[1])
    return means + np.concatenate([root, -root], axis=1)

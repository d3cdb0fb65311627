"""Derivatives of each state's density. Those of its log will not do: that has no slope at a rate of zero."""

from __future__ import annotations

from typing import Any, NamedTuple, cast

import numpy as np

from wilks.core.arrays import Array, blocks
from wilks.core.differences import Stencil
from wilks.distributions.multivariate import MultivariateNormal, cholesky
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
    bends, tuned = np.zeros((*slopes.shape[:3], width)), np.zeros(named.shape[1], bool)
    # The slope of the log-likelihood in each ratio.
    weights = (run.predicted * run.backward).reshape(batch, chain.states, -1)
    weights[..., series.blank] = 0.0
    for k, (part, used) in enumerate(zip(chain.parts, chain.used)):
        if not (m := len(used)):
            continue
        ratios, taken, own = run.ratios[:, k].reshape(batch, -1), steps[:, used], slopes[:, k, :m]
        if part.multivariate:
            bend, sizes = _of_normal(chain, k, series.grid, named, ratios, weights[:, k], own, curvature)
        else:
            bend, sizes = _differenced(chain, k, run, named, taken, weights[:, k], own, curvature)
        own[..., series.blank], bends[:, k, :m, :m], tuned[used] = 0.0, bend, True
        total = np.vecdot(weights[:, k], ratios)[:, None]
        size = np.where(total > 1e-30, sizes[0] / total + np.sqrt(sizes[1] / total), STEP / taken)
        # A step that leaves the model was too long.
        notice[:, used] = np.maximum(notice[:, used], np.where(np.isfinite(size), size, 1 / taken))
    wanted = np.where(tuned & np.isfinite(run.value)[:, None], STEP / notice, steps)
    pulls = np.vecdot(slopes, weights[:, :, None])
    return Derivatives(slopes.reshape(*slopes.shape[:3], *series.shape), pulls, bends, np.minimum(wanted, 1e4 * steps))


def _differenced(
    chain: Chain, k: int, run: Pass, named: Array, steps: Array, weights: Array, slopes: Array, curvature: bool
) -> tuple[Any, Array]:
    """Fill in one state's slopes. Give its summed second derivatives, and the summed sizes of both, as (2, B, m)."""
    series, used, layout = run.series, chain.used[k], chain.layout
    stencil = Stencil.around(named[:, used], steps, layout.lower[used], layout.upper[used])
    points = np.repeat(named[None], len(near := stencil.points(1 + curvature)[1:]), 0)
    points[..., used] = near
    values, first, blank = chain.values(k, points), slopes.transpose(1, 0, 2), series.blank
    ratios, past = run.ratios[:, k].reshape(weights.shape), run.logs.reshape(weights.shape)
    sums, sizes = np.zeros(points.shape[:2]), np.zeros((2, *first.shape[:2]))
    for cells in blocks(past.shape[1], max(_CELLS // sums.size, 500)):
        changes = chain.parts[k].log_density(series.grid[cells], *values) - past[:, cells]
        np.exp(changes, out=changes)
        changes -= ratios[:, cells]
        changes[..., blank[slice(*np.searchsorted(blank, [cells.start, cells.stop]))] - cells.start] = 0.0
        first[..., cells], second = stencil.slopes(changes)
        sums += np.vecdot(changes, weights[:, cells])
        sizes += [np.vecdot(np.abs(each), weights[:, cells]) for each in (first[..., cells], second)]
    return stencil.derivatives(sums[..., None])[1][..., 0].transpose(2, 0, 1) if curvature else 0.0, sizes.mT


def _of_normal(
    chain: Chain, k: int, x: Array, named: Array, ratios: Array, weights: Array, slopes: Array, curvature: bool
) -> tuple[Any, Array]:
    """The same for a multivariate normal, exactly. With P the precision, z is ``P (x - mean)``."""
    mean, cov = cast(MultivariateNormal, chain.parts[k]).unpacked(*chain.values(k, named))
    root, shares, (i, j) = np.linalg.inv(cholesky(cov)), (weights * ratios)[:, None], np.triu_indices(x.shape[1])
    precision, half = root.mT @ root, np.where(i == j, 0.5, 1.0)
    z = precision @ (x - mean[:, None]).mT
    chosen = np.equal.outer(chain.used[k], [min(chain.layout.used([v]), default=-1) for v in chain.inputs[k]]) * 1.0
    scores = chosen @ np.concatenate([z, (z[:, i] * z[:, j] - precision[:, i, j, None]) * half[:, None]], axis=1)
    np.multiply(scores, ratios[:, None], out=slopes)
    sizes = np.array([np.vecdot(np.abs(scores), shares), np.vecdot(scores * scores, shares)])
    if not curvature:
        return 0.0, sizes
    total, first = shares.sum(2, keepdims=True), np.vecdot(z, shares)[:, None]
    inner = total / 2 * precision - (z * shares) @ z.mT
    mixed = -(precision[:, :, i] * first[..., j] + precision[:, :, j] * first[..., i]) * half
    orders = [(i, j), (j, i)]
    pure = sum(precision[:, a[:, None], c] * inner[:, b[:, None], d] for a, b in orders for c, d in orders)
    hessian = np.block([[-total * precision, mixed], [mixed.mT, pure * half * half[:, None]]])
    return chosen @ hessian @ chosen.T + (scores * shares) @ scores.mT, sizes

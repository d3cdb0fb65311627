"""The profile's ends where it meets a bound, as it does when some move is rare.

All ends step outwards together and close in by the secant. Before each refit, the share that follows from the others
is chosen afresh, so that any of them can reach zero.
"""

from __future__ import annotations

from typing import cast

import numpy as np

from wilks.core.arrays import Array
from wilks.inference.analysis import Analysis
from wilks.inference.constrained import check_optimum, yardstick
from wilks.inference.sets import End
from wilks.structure.markov.objective import ChainLikelihood

_ROUNDS, _ITERATIONS, _PATIENCE = 60, 10, 4
#: An end is found once the root of the fall is this close to the cutoff's. The secant then does the rest.
_CLOSE = 3e-3
_HORIZON = 1e4


def walk(analysis: Analysis, indices: Array, sides: Array, cutoff: float) -> tuple[Array, Array]:
    """The end on each side of each of these named parameters. Distances are measured outwards from the estimate."""
    optimum, count = analysis.optimum, len(indices)
    objective, named = cast(ChainLikelihood, optimum.objective), optimum.parameters
    centre, sizes = objective.named(optimum.theta[None])[0], objective.chain.sizes(optimum.at.steps)[indices]
    bounds = np.where(sides > 0, named.upper[indices], named.lower[indices])
    room, slopes = np.abs(bounds - centre[indices]), np.abs(named.basis[indices] @ optimum.at.gradient[0])
    trial = np.fmin(yardstick(analysis, named.basis[indices]) * np.sqrt(2 * cutoff), cutoff / slopes)
    trial = np.minimum(np.minimum(trial, sizes), np.where(np.isfinite(room), 0.9 * room, np.inf))
    ends, kinds = bounds.copy(), np.full(count, End.FAILED)
    kinds[room == 0] = End.AT_BOUND
    inner, outer, last, before, waits = np.zeros(count), np.full(count, np.inf), *np.zeros((3, count))
    inside, starts, going = np.tile(centre, (count, 1)), np.tile(centre, (count, 1)), np.flatnonzero(room > 0)
    for _ in range(_ROUNDS):
        if not len(going):
            break
        x, k = trial[going], going
        values = np.where(x < room[k], centre[indices[k]] + sides[k] * x, bounds[k])
        found, falls, converged = _refits(analysis, starts[k], indices[k], values)
        root = np.where(np.isnan(falls), np.inf, np.sqrt(np.maximum(falls, 0) / cutoff))
        # A refit that stopped short outside the set may yet come into it.
        waits[k] = np.where(~converged & (root > 1 - _CLOSE) & np.isfinite(root), (waits[k] + 1) % _PATIENCE, 0)
        starts[k] = found
        x, k, root, found = (each[waits[k] == 0] for each in (x, k, root, found))
        within, near = root < 1, x - inner[k] < 3e-3 * x + 1e-7 * sizes[k]
        inner[k[within]], inside[k[within]], outer[k[~within]] = x[within], found[within], x[~within]
        # A value that was outside when seen from far off may have met a poor local optimum. It is tried again.
        secant, tight = x + (1 - root) * (x - last[k]) / (root - before[k]), outer[k] - inner[k] < 2e-3 * x
        outer[k[tight & within]] = np.inf
        trusted = (secant > inner[k]) & (secant < outer[k])
        fallback = np.where(np.isfinite(outer[k]), (inner[k] + outer[k]) / 2, 3 * x)
        trial[k] = np.minimum(np.minimum(np.where(trusted, secant, fallback), 3 * x), room[k])
        trial[k] = np.where(tight & within, np.minimum(1.0025 * x, room[k]), trial[k])
        last[k], before[k], starts[k] = x, root, np.where(((root < 1.3) & ~tight)[:, None], found, inside[k])
        done = (np.abs(root - 1) < _CLOSE) | (near & ~within)
        best = np.where(trusted & (np.abs(secant - x) < 0.02 * x), secant, x)
        ends[k[done]], kinds[k[done]] = (centre[indices[k]] + sides[k] * np.minimum(best, room[k]))[done], End.FOUND
        limit = k[within & ((x >= room[k]) | (np.isinf(room[k]) & (x > _HORIZON * sizes[k])))]
        ends[limit], kinds[limit] = bounds[limit], End.AT_BOUND
        going = going[kinds[going] == End.FAILED]
    kinds[(kinds == End.AT_BOUND) & np.isinf(ends)] = End.OPEN
    return np.where(kinds == End.FAILED, np.nan, ends), kinds


def _refits(analysis: Analysis, starts: Array, indices: Array, values: Array) -> tuple[Array, Array, Array]:
    """With one parameter of each row held at a value: the parameters, the falls, and which converged."""
    optimum, main = analysis.optimum, cast(ChainLikelihood, analysis.optimum.objective)
    held = np.arange(starts.shape[1]) == indices[:, None]
    starts = np.where(held, values[:, None], starts)
    for places, _, total in main.chain.layout.groups:
        shares, pinned = starts[:, places], held[:, places]
        others = np.where((shares * ~pinned).any(1, keepdims=True), shares, 1.0) * ~pinned
        left = np.maximum(total - (shares * pinned).sum(1, keepdims=True), 0)
        starts[:, places] = np.where(pinned, shares, left * others / others.sum(1, keepdims=True))
    floors = np.array([main.parameters.lower, main.parameters.upper])
    objective = ChainLikelihood(main.chain, main.series, np.where(held, -1.0, starts), floors)
    fits = objective.climbed(starts, held, optimum.at.steps, 3e-3, _ITERATIONS)
    found = objective.named(fits.theta)
    check_optimum(analysis, found[:, main.own[0]], fits.at.value)
    return found, optimum.value - fits.at.value, fits.converged

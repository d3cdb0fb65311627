"""Finishing fits that stalled on a kink or a wall in one coordinate, such as the corner of a broken line."""

from __future__ import annotations

import numpy as np

from wilks.core.arrays import Array
from wilks.core.objective import Objective
from wilks.core.solver import Solution, Status, Weights, solve

_ROUNDS = 3


def past_kinks(
    objective: Objective, solution: Solution, bounds: tuple[Array, Array] | None = None, weights: Weights | None = None
) -> Solution:
    """Hold each coordinate in turn, so that the rest can move along the kink, and then free them all again.

    A problem has converged when some such fit does, and freeing it gains nothing. ``solution`` is updated.
    """
    p, limits = objective.p, bounds or (objective.lower, objective.upper)
    lower, upper = (np.broadcast_to(side, solution.theta.shape) for side in limits)

    def refit(problems: Array, theta: Array, held: Array) -> Solution:
        box = (np.where(held, theta, lower[problems]), np.where(held, theta, upper[problems]))
        return solve(
            objective,
            theta,
            bounds=box,
            weights=weights and (lambda k: weights(problems[k])),
            tolerance=1e-6,
            iterations=25,
        )

    going = np.flatnonzero(
        ~solution.converged & np.isfinite(solution.at.value) & (objective.smooth and not objective.rugged)
    )
    for _ in range(_ROUNDS):
        if not len(going):
            break
        fits = refit(
            going.repeat(p), solution.theta[going].repeat(p, 0), np.tile(np.eye(p, dtype=bool), (len(going), 1))
        )
        along = fits.take(
            np.where(fits.converged, fits.at.value, -np.inf).reshape(-1, p).argmax(1) + p * np.arange(len(going))
        )
        freed = refit(going, along.theta, np.zeros(p, bool))
        margin = 1e-6 * along.at.unit
        better = along.converged & (freed.at.value >= solution.at.value[going] - margin)
        done = better & (freed.converged | (freed.at.value < along.at.value + margin))
        for field, new in zip((solution.theta, *solution.at), (freed.theta, *freed.at)):
            field[going[better]] = new[better]
        solution.status[going[done]] = Status.CONVERGED
        going = going[better & ~done]
    return solution

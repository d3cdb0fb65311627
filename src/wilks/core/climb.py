"""Reaching the local optimum of a user's function, which may be ill-conditioned, noisy or kinked."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from wilks.core.arrays import Array, diagonal
from wilks.core.objective import Objective
from wilks.core.rank import decorrelated, flat_directions, well_conditioned
from wilks.core.rowwise import RowObjective
from wilks.core.solver import Solution, Status, solve

_ITERATIONS = 1500
# Rounding levels to assume in turn: heavy cancellation, then a solver or single precision inside the function.
_NOISE = (1e5, 1e9)


class Climb(NamedTuple):
    """One local search."""

    objective: RowObjective
    solution: Solution
    #: It converged at the first attempt, quickly, to a point where all is regular.
    plain: bool = False


def climb(objective: RowObjective, start: Array) -> Climb:
    """Newton's method, and then the first remedy that gives an optimum whose curvature holds up."""
    solution = solve(objective, start[None], iterations=_ITERATIONS)
    sound = holds_up(objective, solution)
    theta, free = solution.theta[0], interior(objective, solution)
    if sound and well_conditioned(objective, solution.at, free):
        return Climb(objective, solution, plain=bool(solution.rate[0] < 0.3))

    if solution.at.finite()[0] and not well_conditioned(objective, solution.at, free):
        identified = not len(flat_directions(objective, theta, solution.at, free))
        if identified and (rebased := decorrelated(objective, theta, solution.at)):
            again = solve(rebased[0], rebased[1][None], iterations=_ITERATIONS)
            if holds_up(rebased[0], again):
                return Climb(rebased[0], again)
    if sound or solution.status[0] == Status.ITERATIONS:
        return Climb(objective, solution)

    for noise in _NOISE:
        noisy = objective.changed(noise=noise)
        again = solve(noisy, solution.theta, iterations=60)
        if holds_up(noisy, again, tolerance=1e-2) and _is_peak(noisy, again):
            return Climb(noisy, again)
    return _across_kinks(objective, solution)


def interior(objective: Objective, solution: Solution) -> Array:
    """Which coordinates are strictly between their bounds."""
    return (solution.theta[0] > objective.lower) & (solution.theta[0] < objective.upper)


def holds_up(objective: Objective, solution: Solution, tolerance: float = 1e-3) -> bool:
    """Whether the solver converged and the curvature is the same over steps four times as long.

    Noise in the function, or a kink, makes it differ. A factor comes from slopes alone and needs no check.
    """
    if solution.status[0] != Status.CONVERGED or objective.factored:
        return solution.status[0] == Status.CONVERGED
    theta, hessian = solution.theta[0], solution.at.curvature[0]
    move = solution.at.steps[0] * (4.0 + np.arange(objective.p) * 0.618 % 1)
    move *= (theta - move > objective.lower) & (theta + move < objective.upper)
    above, here, below = objective.value(theta + np.array([[1.0], [0.0], [-1.0]]) * move)
    error = abs(2 * here - above - below - move @ hessian @ move)
    return bool(error <= tolerance * np.abs(diagonal(hessian)) @ move**2 + 1e-15 * abs(here))


def _is_peak(objective: RowObjective, solution: Solution) -> bool:
    """Guards against taking a stall for convergence, which a generous rounding level makes easy."""
    at, free = solution.at, interior(objective, solution)
    pull = at.gradient[0, free] ** 2
    return bool((pull <= 1e-4 * at.unit[0] * np.abs(diagonal(objective.hessian(at)[0]))[free]).all())


def _across_kinks(objective: RowObjective, stalled: Solution) -> Climb:
    rough = objective.changed(smooth=False, kinks=np.ones(objective.p, bool))
    solution = solve(rough, stalled.theta)
    if objective.factored or not solution.at.finite()[0]:
        return Climb(rough, solution)
    ratio = diagonal(objective.expand(solution.theta).curvature)[0] / diagonal(solution.at.curvature)[0]
    rough = rough.changed(kinks=~((ratio > 0.6) & (ratio < 1.6)))
    return Climb(rough, solution._replace(at=rough.expand(solution.theta)))

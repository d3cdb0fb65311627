"""Reaching the local optimum of a user's function, which may be ill-conditioned, noisy or kinked."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from wilks.core.arrays import GOLDEN, Array, diagonal
from wilks.core.kinks import past_kinks
from wilks.core.objective import Objective
from wilks.core.rank import decorrelated, flat_directions, well_conditioned
from wilks.core.rowwise import RowObjective
from wilks.core.solver import Solution, Status, solve

_ITERATIONS = 1500
# Rounding levels to assume in turn: heavy cancellation, then a solver or single precision inside the function.
# Each comes with the accuracy that the curvature should then have.
_NOISE = ((1e4, 1e-3), (1e9, 1e-2))


class Climb(NamedTuple):
    """One local search."""

    objective: RowObjective
    solution: Solution
    #: It converged at the first attempt, quickly, to a point where all is regular.
    plain: bool = False
    #: Its curvature passed every check.
    sound: bool = False


def climb(objective: RowObjective, start: Array) -> Climb:
    """Newton's method, and then the first remedy that gives an optimum whose curvature holds up."""
    solution = solve(objective, start[None], iterations=_ITERATIONS // 10)
    if solution.status[0] == Status.ITERATIONS and not beyond(objective, solution.theta[0], start).any():
        solution = solve(objective, solution.theta, steps=solution.at.steps, iterations=_ITERATIONS)
        solution = solution._replace(iterations=solution.iterations + _ITERATIONS // 10)
    theta, free = solution.theta[0], movable(objective, solution)
    if (sound := holds_up(objective, solution)) and well_conditioned(objective, solution.at, free):
        return Climb(objective, solution, quick(solution), True)
    if not np.isfinite(solution.at.value[0]):
        return Climb(objective, solution)
    if not sound and beyond(objective, theta, start).any():
        return _across_kinks(objective, solution.theta)

    if solution.at.finite()[0] and len(flat_directions(objective, theta, solution.at, free)):
        # Noise also hides a parameter from short steps, but not from long ones.
        coarse = objective.changed(noise=_NOISE[-1][0])
        if solution.converged[0] and len(flat_directions(coarse, theta, coarse.expand(theta[None]), free)):
            return Climb(objective, solution)
    elif solution.at.finite()[0] and not well_conditioned(objective, solution.at, free):
        if rebased := _rebased(objective, solution, sound):
            return rebased
        if sound:
            return Climb(objective, solution, sound=objective.factored)
    if solution.status[0] == Status.ITERATIONS:
        return Climb(objective, solution)
    if objective.factored and not solution.converged[0]:
        cornered = past_kinks(objective, solution.take(np.array([0])))
        if cornered.converged[0] and _corner(objective, cornered):
            return Climb(objective, cornered, sound=True)

    for noise, tolerance in _NOISE:
        noisy = objective.changed(noise=noise)
        again = solve(noisy, solution.theta, iterations=60)
        if holds_up(noisy, again, tolerance) and _is_peak(noisy, again):
            regular = well_conditioned(noisy, again.at, movable(noisy, again))
            return (not regular and _rebased(objective, again, False)) or Climb(
                noisy, again, sound=regular or noisy.factored
            )
    return _across_kinks(objective, solution.theta, rebase=True)


def _rebased(objective: RowObjective, solution: Solution, sound: bool) -> Climb | None:
    """For strongly correlated parameters: the first set of coordinates in which the weakest curvature holds up."""
    unbounded = np.isinf(objective.lower) & np.isinf(objective.upper)
    for loose in (unbounded, interior(objective, solution)):
        for noise, tolerance in ((1.0, 1e-3), (1e3, 1e-3), (1e5, 2e-2), (1e7, 2e-2)):
            if not (rebased := decorrelated(objective.changed(noise=noise), solution.theta[0], solution.at, loose)):
                break
            again = solve(
                rebased[0], rebased[1][None], iterations=_ITERATIONS if noise == 1 and loose is unbounded else 40
            )
            if holds_up(rebased[0], again, tolerance) and _weakest_holds_up(rebased[0], again, tolerance):
                return Climb(rebased[0], again, sound=True)
            if objective.factored:
                break
        # Bounds that do not have coordinates to themselves are only walls, which profiles cross badly.
        if unbounded.all() or objective.factored:
            return None
        if loose is unbounded and sound and _weakest_holds_up(objective, solution, 1e-3):
            return Climb(objective, solution, sound=True)
    return None


def _weakest_holds_up(objective: Objective, solution: Solution, tolerance: float) -> bool:
    """Whether the least curvature, which sets the standard errors, matches a second difference along it."""
    if objective.factored:
        return True
    theta, free = solution.theta[0], interior(objective, solution)
    hessian = solution.at.curvature[0][free][:, free]
    size = np.sqrt(np.abs(diagonal(hessian)))
    sizes, axes = np.linalg.eigh(hessian / size / size[:, None])
    if not (sizes > 0).all() or sizes.min(initial=1.0) > 0.1:
        return bool((sizes > 0).all())
    move, length = np.zeros(objective.p), 4 * (solution.at.steps[0, free] * size).mean()
    move[free] = axes[:, 0] / size * length / np.sqrt(sizes[0])
    above, here, below = objective.value(np.clip(theta + np.outer([1, 0, -1], move), objective.lower, objective.upper))
    return bool(abs((2 * here - above - below) / length**2 - 1) < tolerance)


def _corner(objective: RowObjective, solution: Solution) -> bool:
    """Whether a stall is at a kink: the slopes of single rows are steady there, as they are not under noise."""
    theta, steps = solution.theta[0], solution.at.steps
    fine, coarse = (objective.jacobian(theta, factor * steps) for factor in (1.0, 3.0))
    steady = np.abs(fine - coarse) <= 1e-5 * np.abs(fine).max(1, keepdims=True)
    return bool(steady.all(0).mean() > 0.7 and fine.any(1).all())


def movable(objective: Objective, solution: Solution) -> Array:
    """The coordinates that no bound holds back: those inside, and those on one with no slope against it."""
    at = solution.at
    idle = at.gradient[0] ** 2 <= 1e-10 * at.unit[0] * np.abs(diagonal(objective.hessian(at)[0]))
    return interior(objective, solution) | idle


def quick(solution: Solution) -> bool:
    """Whether it ended as Newton's method does at a finite optimum. A run towards infinity is long and steady."""
    return bool(solution.rate[0] < 0.3 and solution.iterations[0] <= 18)


def interior(objective: Objective, solution: Solution) -> Array:
    """Which coordinates are strictly between their bounds."""
    return (solution.theta[0] > objective.lower) & (solution.theta[0] < objective.upper)


def holds_up(objective: Objective, solution: Solution, tolerance: float = 3e-5) -> bool:
    """Whether the solver converged and the curvature is there, and the same over steps four times as long.

    Noise in the function, or a kink, makes it differ. A factor comes from slopes alone and needs no check.
    """
    if solution.status[0] != Status.CONVERGED or objective.factored:
        return solution.status[0] == Status.CONVERGED
    theta, hessian = solution.theta[0], solution.at.curvature[0]
    move = solution.at.steps[0] * (4.0 + np.arange(objective.p) * GOLDEN % 1)
    move *= (theta - move > objective.lower) & (theta + move < objective.upper)
    if (diagonal(hessian) * move**2 < 100 * solution.at.rounding[0])[move != 0].any():
        return False
    above, here, below = objective.value(theta + np.array([[1.0], [0.0], [-1.0]]) * move)
    error = abs(2 * here - above - below - move @ hessian @ move)
    return bool(error <= tolerance * np.abs(diagonal(hessian)) @ move**2 + 1e-15 * abs(here))


def _is_peak(objective: RowObjective, solution: Solution) -> bool:
    """Guards against taking a stall for convergence, which a generous rounding level makes easy."""
    at, free = solution.at, interior(objective, solution)
    pull = at.gradient[0, free] ** 2
    return bool((pull <= 1e-4 * at.unit[0] * np.abs(diagonal(objective.hessian(at)[0]))[free]).all())


def _across_kinks(objective: RowObjective, theta: Array, *, rebase: bool = False) -> Climb:
    rough = objective.changed(smooth=False, kinks=np.ones(objective.p, bool))
    for _ in range(2):
        rough = rough.changed(spread=half_widths(objective, theta[0]))
        solution = solve(rough, theta)
        theta = solution.theta
    unbounded = np.isinf(objective.lower) & np.isinf(objective.upper)
    narrow = objective.expand(theta) if rebase and objective.p > 1 and not objective.factored else None
    # Curvature across kinks is rough, so correlations must not be left to magnify its errors.
    if narrow and narrow.finite()[0] and (rebased := decorrelated(objective, theta[0], narrow, unbounded)):
        return _across_kinks(rebased[0], rebased[1][None])
    at = rough.expand(theta, steps=None if objective.factored else 2 * rough.spread[None])
    if not objective.factored and at.finite()[0]:
        ratio = diagonal(objective.expand(theta).curvature)[0] / diagonal(at.curvature)[0]
        rough = rough.changed(kinks=~((ratio > 0.6) & (ratio < 1.6)))
        at = rough.expand(theta, steps=at.steps)
    return Climb(rough, solution._replace(at=at))


def half_widths(objective: RowObjective, theta: Array) -> Array:
    """How far each coordinate can move alone, on its easier side, before the value changes by a half."""
    size = np.abs(theta) + objective.reach
    distances = np.geomspace(1e-15, 1e6, 43)[:, None] * np.where(size, size, 1.0)
    top = objective.value(theta[None])
    changes = np.abs(along(objective, theta, np.vstack([distances, -distances])) - top) / objective.unit(top)
    room = np.array([objective.upper - theta, theta - objective.lower])[:, None]
    near = np.logical_and.accumulate((changes.reshape(2, *distances.shape) < 0.5) & (distances <= room), axis=1)
    return np.where(near.any(0), distances, distances[0]).max(0)


def beyond(objective: Objective, theta: Array, start: Array) -> Array:
    """For each coordinate, the value just beside ``theta`` if that is not finite, else 0."""
    reach = 1e-7 * np.maximum(np.abs(theta), np.abs(theta - start))
    moves = np.array(
        [np.minimum(reach, (objective.upper - theta) / 2), -np.minimum(reach, (theta - objective.lower) / 2)]
    )
    beside = along(objective, theta, moves)
    return np.where(np.isfinite(beside), 0.0, beside).sum(0)


def along(objective: Objective, theta: Array, moves: Array) -> Array:
    """The value after moving each coordinate alone by each row of ``moves``, within bounds, as (k, p)."""
    points = theta + (moves[:, :, None] * np.eye(len(theta))).reshape(-1, len(theta))
    return objective.value(np.clip(points, objective.lower, objective.upper)).reshape(moves.shape)

"""Looking round the point where a solver stopped, to see whether its curvature can be believed."""

from __future__ import annotations

import numpy as np

from wilks.core.arrays import EPS, GOLDEN, Array, diagonal, nonzero
from wilks.core.objective import Expansion, Objective
from wilks.core.rowwise import RowObjective
from wilks.core.solver import Solution, Status


def weakest_holds_up(objective: Objective, solution: Solution, tolerance: float) -> bool:
    """Whether the least curvature, which sets the standard errors, matches a second difference along it."""
    if objective.factored:
        return True
    theta, free = solution.theta[0], interior(objective, solution)
    hessian = solution.at.curvature[0][free][:, free]
    size = np.sqrt(nonzero(np.abs(diagonal(hessian))))
    sizes, axes = np.linalg.eigh(hessian / size / size[:, None])
    if not (sizes > 0).all() or sizes.min(initial=1.0) > 0.1:
        return bool((sizes > 0).all())
    move, length = np.zeros(objective.p), 4 * (solution.at.steps[0, free] * size).mean()
    move[free] = axes[:, 0] / size * length / np.sqrt(sizes[0])
    above, here, below = objective.value(np.clip(theta + np.outer([1, 0, -1], move), objective.lower, objective.upper))
    return bool(abs((2 * here - above - below) / length**2 - 1) < tolerance)


def at_corner(objective: RowObjective, solution: Solution) -> bool:
    """Whether a stall is at a kink: the slopes of single rows are steady there, as they are not under noise."""
    theta, steps = solution.theta[0], solution.at.steps
    fine, coarse = (objective.jacobian(theta, factor * steps) for factor in (1.0, 3.0))
    steady = np.abs(fine - coarse) <= 1e-5 * np.abs(fine).max(1, keepdims=True)
    return bool(steady.all(0).mean() > 0.7 and fine.any(1).all())


def movable(objective: Objective, solution: Solution) -> Array:
    """The coordinates that no bound holds back: those inside, and those on one with no slope against it."""
    return interior(objective, solution) | _level(objective, solution.at, 1e-10)


def _level(objective: Objective, at: Expansion, tolerance: float) -> Array:
    """The coordinates whose squared Newton step, in standard errors, is within ``tolerance``."""
    return at.gradient[0] ** 2 <= tolerance * at.unit[0] * np.abs(diagonal(objective.hessian(at)[0]))


def quick(solution: Solution) -> bool:
    """Whether it ended as Newton's method does at a finite optimum. A run towards infinity is long and steady.

    A search that begins at the optimum may take one step, whose rate is only that of the rounding.
    """
    return bool(solution.iterations[0] <= 1 or (solution.rate[0] < 0.3 and solution.iterations[0] <= 18))


def interior(objective: Objective, solution: Solution) -> Array:
    """Which coordinates are strictly between their bounds."""
    return (solution.theta[0] > objective.lower) & (solution.theta[0] < objective.upper)


def holds_up(objective: Objective, solution: Solution, tolerance: float = 3e-5) -> bool:
    """Whether the solver converged and the curvature is there, and the same over steps a few times as long.

    Noise in the function, or a kink, makes it differ. A factor comes from slopes alone and needs no check.
    """
    if solution.status[0] != Status.CONVERGED or objective.factored:
        return solution.status[0] == Status.CONVERGED
    theta, hessian = solution.theta[0], solution.at.curvature[0]
    steps = np.maximum(solution.at.steps[0], 16 * EPS * np.abs(theta))
    move = (theta + steps * (4.0 + np.arange(objective.p) * GOLDEN % 1)) - theta
    move *= (theta - move > objective.lower) & (theta + move < objective.upper)
    if (diagonal(hessian) * move**2 < 100 * solution.at.rounding[0])[move != 0].any():
        return False
    # All together could run along a kink, or drown one coordinate's error. Exact derivatives are blind to kinks anyway.
    moves = np.vstack([move, np.diag(move / 2)[(move != 0) & isinstance(objective, RowObjective)]])
    values = objective.value(theta + np.vstack([0 * move, moves, -moves]))
    errors = np.abs(2 * values[0] - values[1:].reshape(2, -1).sum(0) - np.vecdot(moves @ hessian, moves))
    allowed = np.where(np.arange(len(moves)), max(tolerance, 0.02), tolerance) * (moves**2 @ np.abs(diagonal(hessian)))
    return bool((errors <= allowed + 1e-15 * abs(values[0])).all())


def steady(objective: RowObjective, theta: Array) -> tuple[Array, Array]:
    """Each coordinate's curvature over short steps, and whether it is the same over four times those, as at no kink."""
    short = objective.expand(theta).steps
    near, far = (diagonal(objective.differenced(theta, k * short).curvature)[0] for k in (1, 4))
    return near, np.abs(far / near - 1) < 0.02


def is_peak(objective: RowObjective, solution: Solution) -> bool:
    """Guards against taking a stall for convergence, which a generous rounding level makes easy."""
    return bool(_level(objective, solution.at, 1e-4)[interior(objective, solution)].all())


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

"""Reaching the local optimum of a user's function, which may be ill-conditioned, noisy or kinked."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from wilks.core.arrays import Array, diagonal
from wilks.core.kinks import past_kinks
from wilks.core.objective import Expansion
from wilks.core.probes import (
    at_corner,
    beyond,
    half_widths,
    holds_up,
    interior,
    is_peak,
    movable,
    quick,
    steady,
    weakest_holds_up,
)
from wilks.core.rank import decorrelated, flat_directions, scores_apart, well_conditioned
from wilks.core.rowwise import RowObjective
from wilks.core.solver import Solution, Status, solve

_ITERATIONS = 1500
_SHORTER = {"brevity": 1e-2}
# Steps to try in turn, each with the accuracy that the curvature should then have: shorter ones, for a function that
# bends within the usual ones; then longer ones for heavy cancellation, and for a solver or single precision inside it.
_STEPS = ((_SHORTER, 1e-3), ({"noise": 1e4}, 1e-3), ({"noise": 1e9}, 1e-2))
_REBASED_STEPS = (
    (dict[str, float](), 1e-3),
    (_SHORTER, 2e-2),
    ({"noise": 1e3}, 1e-3),
    ({"noise": 1e5}, 2e-2),
    ({"noise": 1e7}, 2e-2),
)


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
        before = solution.at.value
        if _dithers(objective, solution):
            return across_kinks(objective, solution.theta, rebase=True)
        solution = solve(
            objective, solution.theta, steps=solution.at.steps, iterations=_ITERATIONS // (1 + 9 * objective.rugged)
        )
        solution = solution._replace(iterations=solution.iterations + _ITERATIONS // 10)
        # Where two components coincide the top is a plateau, on which the steps go on and gain nothing.
        level = abs(solution.at.value - before) < 1e-9 * solution.at.unit + 100 * solution.at.rounding
        if objective.rugged and level[0] and solution.status[0] == Status.ITERATIONS:
            return Climb(objective, solution._replace(status=np.array([Status.CONVERGED])))
    theta, free = solution.theta[0], movable(objective, solution)
    if (sound := holds_up(objective, solution)) and well_conditioned(objective, solution.at, free):
        return Climb(objective, solution, quick(solution), True)
    if not np.isfinite(solution.at.value[0]):
        return Climb(objective, solution)
    if not (sound or objective.rugged) and beyond(objective, theta, start).any():
        return across_kinks(objective, solution.theta)

    if solution.at.finite()[0] and len(flat_directions(objective, theta, solution.at, free)):
        # Noise also hides a parameter from short steps, but not from long ones.
        coarse = objective.changed(**_STEPS[-1][0])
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
        if cornered.converged[0] and at_corner(objective, cornered):
            return Climb(objective, cornered, sound=True)

    for steps, tolerance in _STEPS[objective.factored :]:
        noisy = objective.changed(**steps)
        again = solve(noisy, solution.theta, iterations=60)
        if holds_up(noisy, again, tolerance) and is_peak(noisy, again):
            regular = well_conditioned(noisy, again.at, movable(noisy, again))
            return (not regular and _rebased(objective, again, False)) or Climb(
                noisy, again, sound=regular or noisy.factored
            )
    return Climb(objective, solution) if objective.rugged else across_kinks(objective, solution.theta, rebase=True)


def _dithers(objective: RowObjective, solution: Solution) -> bool:
    """Whether Newton's method is going to and fro across a kink, from which it will never settle."""
    if objective.factored or objective.rugged or steady(objective, solution.theta)[1].all():
        return False
    more = solve(objective, solution.theta, steps=solution.at.steps, iterations=20)
    return bool(np.all(np.abs(more.theta - solution.theta) <= 0.1 * half_widths(objective, solution.theta[0])))


def _rebased(objective: RowObjective, solution: Solution, sound: bool) -> Climb | None:
    """For strongly correlated parameters: the first set of coordinates in which the weakest curvature holds up."""
    unbounded = np.isinf(objective.lower) & np.isinf(objective.upper)
    for loose in (unbounded, interior(objective, solution)):
        for steps, tolerance in _REBASED_STEPS[: 2 if objective.rugged else None]:
            if steps is _SHORTER and not objective.stable:
                continue
            if not (rebased := decorrelated(objective.changed(**steps), solution.theta[0], solution.at, loose)):
                break
            again = solve(
                rebased[0],
                rebased[1][None],
                iterations=_ITERATIONS if not (steps or objective.rugged) and loose is unbounded else 40,
            )
            if holds_up(rebased[0], again, tolerance) and weakest_holds_up(rebased[0], again, tolerance):
                return Climb(rebased[0], again, sound=True)
            if objective.factored:
                break
        # Bounds that do not have coordinates to themselves are only walls, which profiles cross badly.
        if unbounded.all() or objective.factored:
            return None
        if loose is unbounded and sound and weakest_holds_up(objective, solution, 1e-3):
            return Climb(objective, solution, sound=True)
    return None


def across_kinks(objective: RowObjective, theta: Array, *, rebase: bool = False) -> Climb:
    """A search without derivatives, and then a curvature measured over many kinks."""
    rough = objective.changed(smooth=False, kinks=np.ones(objective.p, bool))
    for _ in range(2):
        rough = rough.changed(spread=half_widths(objective, theta[0]))
        solution = solve(rough, theta)
        theta = solution.theta
    unbounded = np.isinf(objective.lower) & np.isinf(objective.upper)
    narrow = objective.expand(theta) if rebase and objective.p > 1 and not objective.factored else None
    # Curvature across kinks is rough, so correlations must not be left to magnify its errors.
    tangled = (
        narrow and narrow.finite()[0] and not scores_apart(objective, theta[0], narrow, np.ones(objective.p, bool), 0.3)
    )
    if narrow and tangled and (rebased := decorrelated(objective, theta[0], narrow, unbounded)):
        return across_kinks(rebased[0], rebased[1][None])
    at = rough.expand(theta) if objective.factored else _with_settled_steps(rough, theta, 2 * rough.spread[None])
    if not objective.factored and at.finite()[0]:
        near, smooth = steady(objective, theta)
        rough = rough.changed(kinks=~(smooth & (np.abs(near / diagonal(at.curvature)[0] - 1.1) < 0.5)))
        at = _with_settled_steps(rough, theta, at.steps)
    return Climb(rough, solution._replace(at=at))


def _with_settled_steps(rough: RowObjective, theta: Array, steps: Array) -> Expansion:
    """Curvature across kinks depends on the steps, so they must keep no trace of where their tuning began."""
    at = rough.expand(theta, steps=steps)
    for _ in range(30):
        steps, at = at.steps, rough.expand(theta, steps=at.steps)
        if not (np.abs(at.steps / steps - 1) > 1e-4).any(where=np.asarray(rough.kinks)):
            break
    return at

"""The one solver: active-set Newton in a trust region, on a batch of problems at once.

With a factored objective the same loop is Levenberg-Marquardt. Problems leave the batch as they finish,
and none affects another's path.
"""

from __future__ import annotations

import enum
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np

from wilks.core.arrays import TINY, Array, blocks, diagonal
from wilks.core.objective import Expansion, Objective
from wilks.core.simplex import simplex
from wilks.core.step import Step, bounded_step

#: Adds a penalty to the expansion at ``theta``; ``problems`` says which of the batch these are.
Term = Callable[[Expansion, Array, Array], Expansion]
#: The weights of some of the problems, made on demand so that a large batch needs little memory.
Weights = Callable[[Array], Array]

_BATCH_CELLS = 4_000_000


class Status(enum.IntEnum):
    """How one problem ended."""

    CONVERGED = 0
    STALLED = 1
    ITERATIONS = 2
    NOT_FINITE = 3

    @property
    def reason(self) -> str:
        """The status as the end of a sentence."""
        return (
            "it converged",
            "no step improves the fit, although the slope is not zero",
            "it was still moving at the iteration limit",
            "the function or its slope is not finite there",
        )[self]


class Solution(NamedTuple):
    """Where each problem ended."""

    theta: Array  # (B, p)
    at: Expansion
    status: Array  # (B,)
    iterations: Array  # (B,)
    rate: Array  # (B,): the last step over the one before; near zero at a regular optimum

    @property
    def converged(self) -> Array:
        """Which problems converged."""
        return self.status == Status.CONVERGED

    def take(self, problems: Array | slice) -> Solution:
        """The solutions of some of the problems."""
        theta, at, *rest = self
        return Solution(theta[problems], at.take(problems), *[field[problems] for field in rest])


@dataclass(slots=True)
class _Running:
    """The state of the unfinished problems; every field has a row for each."""

    problems: Array
    theta: Array
    at: Expansion
    lower: Array
    upper: Array
    scale: Array
    radius: Array
    last: Array  # the decrement before the last step, if that was a whole Newton step; else NaN
    blocked: Array  # the last step was cut short by a bound

    def keep(self, kept: Array) -> _Running:
        values = (getattr(self, field.name) for field in fields(self))
        return _Running(*[v.take(kept) if isinstance(v, Expansion) else v[kept] for v in values])  # type: ignore[arg-type]


def solve(
    objective: Objective,
    start: Array,
    *,
    weights: Weights | None = None,
    bounds: tuple[Array, Array] | None = None,
    term: Term | None = None,
    steps: Array | None = None,
    tolerance: float | None = None,
    iterations: int = 200,
) -> Solution:
    """Maximise from each row of ``start``, until the error left is under ``tolerance`` standard errors.

    ``bounds`` gives each problem its own; equal bounds hold a coordinate. ``steps`` are the difference
    steps of an expansion nearby. A problem that fails has a status that says so; nothing is raised.
    """
    # By default that is a fixed share of one row's own scale, as far as rounding allows.
    tolerance = tolerance or 1e-9 * max(10, objective.n**0.5)
    zeros = np.zeros(start.shape)
    lower, upper = (zeros + side for side in bounds or (objective.lower, objective.upper))
    theta = np.minimum(np.maximum(start, lower), upper)

    def expand(points: Array, problems: Array, near: Array | None) -> Expansion:
        at = objective.of(problems).expand(points, weights and weights(problems), near)
        return term(at, points, problems) if term else at

    def evaluate(point: Array, problem: Array) -> Expansion:
        value, flat = (
            objective.of(problem).value(point[None], weights and weights(problem)),
            np.zeros((1, objective.p, objective.p)),
        )
        at = Expansion(value, flat[:, 0], flat, 1e-15 * np.abs(value), objective.unit(value), flat[:, 0, :0])
        return term(at, point[None], problem) if term else at

    parts: list[tuple[Array, Solution]] = []
    with np.errstate(all="ignore"):
        if not objective.smooth:
            shortcut = None if weights or term else objective.shortcut
            problems_of = zip(np.arange(len(theta))[:, None], theta, lower, upper)
            return _gather([_without_derivatives(evaluate, objective.spread, shortcut, *each) for each in problems_of])
        for chunk in blocks(len(theta), _BATCH_CELLS // (objective.p**2 + (objective.n if weights else 0))):
            problems, here = np.arange(chunk.start, chunk.stop), theta[chunk]
            at = expand(here, problems, None if steps is None else steps.repeat(len(here), 0))
            state = _begin(objective, problems, here, at, lower[chunk], upper[chunk])
            parts += _newton(objective, expand, state, tolerance, iterations)
    return _gather(parts)


def _begin(objective: Objective, problems: Array, theta: Array, at: Expansion, lower: Array, upper: Array) -> _Running:
    scale = _scale(objective, at)
    scale = np.where(scale > 0, scale, np.sqrt(at.unit[:, None] + TINY) / np.where(theta, np.abs(theta), 1.0))
    reach = np.sqrt(np.vecdot(scale * theta, scale * theta)) + np.sqrt(objective.n * at.unit)
    radius = reach * (np.inf if objective.concave else 1.0)
    nothing = np.zeros(len(theta), bool)
    return _Running(problems, theta, at, lower, upper, scale, radius, nothing + np.nan, nothing)


def _scale(objective: Objective, at: Expansion) -> Array:
    """Each coordinate's own unit, which makes the path independent of the user's units."""
    if objective.factored:
        return np.sqrt((at.curvature * at.curvature).sum(1))
    by_slope = at.gradient * at.gradient / (np.abs(at.value) + objective.n * at.unit + TINY)[:, None]
    return np.sqrt(np.maximum(np.abs(diagonal(at.curvature)), by_slope))


def _newton(
    objective: Objective,
    expand: Callable[[Array, Array, Array], Expansion],
    state: _Running,
    tolerance: float,
    iterations: int,
) -> list[tuple[Array, Solution]]:
    finished = []

    def finish(done: Array, status: Array | Status, count: int, rate: Array) -> _Running | None:
        zeros = np.zeros(len(done), int)
        solution = Solution(state.theta, state.at, zeros + status, zeros + count, rate)
        if done.all():
            finished.append((state.problems, solution))
            return None
        finished.append((state.problems[done], solution.take(done)))
        return state.keep(~done)

    if not (finite := state.at.finite()).all():
        if (rest := finish(~finite, Status.NOT_FINITE, 0, state.last)) is None:
            return finished
        state = rest

    for count in range(iterations + 1):
        at = state.at
        step = bounded_step(at, objective.factored, state.scale, state.radius, state.theta, state.lower, state.upper)
        contraction = step.decrement / state.last
        # Newton's steps shrink quadratically, Gauss-Newton's only linearly. The last one is not evaluated,
        # so it must also be too short to change the curvature.
        left = contraction if objective.factored else np.minimum(contraction, 100 * contraction**2)
        precise = step.decrement * np.fmin(np.maximum(left, 0.01 / objective.n), 1.0) <= tolerance**2 * at.unit
        at_floor = (step.decrement <= 100 * at.rounding) & (contraction > 0.9)
        stalled = (step.slope <= at.rounding) & (step.slope < 0.5 * step.decrement) | ~(step.slope < np.inf)
        if (done := precise | at_floor | stalled | (count == iterations)).any():
            # A function noisier than its size suggests stalls a little short, which costs no accuracy in use.
            close = step.decrement <= np.maximum(tolerance * at.unit, 100 * at.rounding)
            failure = np.where(stalled, Status.STALLED, Status.ITERATIONS)
            state.theta = np.clip(state.theta + np.where(precise[:, None], step.move, 0.0), state.lower, state.upper)
            state.at = at._replace(value=at.value + np.where(precise, step.slope / 2, 0.0))
            status = np.where(precise | close, Status.CONVERGED, failure)
            if (rest := finish(done, status, count, np.sqrt(contraction))) is None:
                break
            state, step = rest, Step(*[field[~done] for field in step])
        _advance(objective, expand, state, step)
    return finished


def _advance(
    objective: Objective, expand: Callable[[Array, Array, Array], Expansion], state: _Running, step: Step
) -> None:
    """Try the step, keep it where it helps, and resize each trust region by how well it was predicted."""
    at, trial = state.at, state.theta + step.move
    share: Array | float = 1.0
    blocked = ((trial <= state.lower) | (trial >= state.upper)) & (step.move != 0)
    if blocked.any():
        wall = np.where(step.move < 0, state.lower, state.upper)
        shares = np.where(blocked, (wall - state.theta) / step.move, 1.0)
        # A bound is often singular, like a scale of zero, so only a second push in a row lands on it.
        share = shares.min(1) * np.where(state.blocked | ~blocked.any(1), 1.0, 0.9)
        landed = blocked & (shares <= share[:, None])
        trial = np.clip(np.where(landed, wall, state.theta + share[:, None] * step.move), state.lower, state.upper)

    there = expand(trial, state.problems, at.steps)
    predicted = share * (step.slope - 0.5 * share * step.bend)
    slack = 8 * at.rounding
    quality = np.where(there.finite(), (there.value - at.value + slack) / (predicted + slack + TINY), -1.0)
    good = quality > 1e-4

    length = share * step.length
    grown = np.where(quality > 0.75, np.maximum(state.radius, 2 * length), state.radius)
    state.radius = np.where(quality < 0.25, np.where(good, 0.5, 0.25) * length, grown)
    state.last = np.where(good & (share * step.slope >= 0.99 * step.decrement), step.decrement, np.nan)
    state.blocked = blocked.any(1) & good
    if not good.all():
        trial = np.where(good[:, None], trial, state.theta)
        there = Expansion(*[np.where(good, new.T, old.T).T for new, old in zip(there, at)])
    state.theta, state.at = trial, there
    # Remembering a larger scale for a while stops a coordinate from running away as its curvature fades.
    state.scale = np.maximum(_scale(objective, there), np.where(good, 0.7, 1.0)[:, None] * state.scale)


def _without_derivatives(
    evaluate: Callable[[Array, Array], Expansion],
    spread: Array,
    shortcut: Callable[[Array], Array] | None,
    problem: Array,
    start: Array,
    lower: Array,
    upper: Array,
) -> tuple[Array, Solution]:
    """One problem by its closed form or the simplex method. The expansion that it returns has zeros for derivatives."""
    if shortcut:
        theta, settled = shortcut(np.where(lower == upper, lower, np.nan)), True
    else:
        unit = np.nan_to_num(evaluate(start, problem).unit[0], nan=1.0, posinf=1.0)
        theta, settled = simplex(lambda point: evaluate(point, problem).value[0] / unit, start, spread, lower, upper)
    at = evaluate(theta, problem)
    status = Status.NOT_FINITE if not np.isfinite(at.value[0]) else Status.CONVERGED if settled else Status.ITERATIONS
    return problem, Solution(theta[None], at, np.array([status]), np.zeros(1, int), np.zeros(1))


def _gather(parts: list[tuple[Array, Solution]]) -> Solution:
    if len(parts) == 1:
        return parts[0][1]
    problems, solutions = zip(*parts)
    theta, at, *rest = zip(*solutions)
    joined = Solution(np.concatenate(theta), Expansion(*map(np.concatenate, zip(*at))), *map(np.concatenate, rest))
    return joined.take(np.argsort(np.concatenate(problems)))

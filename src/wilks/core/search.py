"""The main fit of a user's function: choosing the route, and starting again elsewhere when in doubt."""

from __future__ import annotations

import numpy as np

from wilks.core.arrays import BLOCK, Array, spaced_rows
from wilks.core.climb import climb
from wilks.core.diagnosis import diagnose, settled
from wilks.core.loglikelihood import LogLikelihood
from wilks.core.optimum import Optimum
from wilks.core.probes import holds_up, interior, quick
from wilks.core.rank import well_conditioned
from wilks.core.rowwise import RowObjective
from wilks.core.solver import solve
from wilks.core.traced import TRACED_BLOCK, TRACED_ROWS, Traced

_STARTS = 64
_TRIES = 3
_SCOUTING_ROWS = 1024


def maximise(objective: RowObjective, start: Array, *, resume: Array | None = None) -> Optimum:
    """Fit from the user's ``start``, or ``resume`` from a better point that turned up later."""
    with np.errstate(all="ignore"):
        first = start if resume is None else resume
        if isinstance(objective, LogLikelihood) and objective.n >= TRACED_ROWS and (fast := _traced(objective, first)):
            return fast
        if resume is None and objective.function.divisible and objective.n > 2 * BLOCK:
            pilot = maximise(objective.subset(spaced_rows(objective.n, BLOCK // 2)), start)
            if pilot.regular and not len(pilot.null):
                first = pilot.estimates[pilot.parameters.free]
        optimum = diagnose(climb(objective, first), objective, start)
        doubtful = not optimum.regular or len(optimum.null)
        return look_elsewhere(objective, start, optimum) if doubtful else optimum


def _traced(plain: LogLikelihood, start: Array) -> Optimum | None:
    """The compiled route, for the regular case. Anything else is left to differences, which can diagnose it."""
    if (tape := plain.function.tape) is None or not Traced.supports(tape):
        return None
    sample = plain.subset(spaced_rows(plain.n, TRACED_BLOCK))
    pilot = solve(Traced(sample), start[None], tolerance=0.1, iterations=100)
    if not abs(sample.value(pilot.theta)[0] - pilot.at.value[0]) < 0.01:
        return None
    objective = Traced(plain)
    solution = solve(objective, pilot.theta if pilot.converged[0] else start[None], iterations=40)
    sound = holds_up(objective, solution) if tape.program.branches else solution.converged[0]
    if sound and quick(solution) and well_conditioned(objective, solution.at, interior(objective, solution)):
        return settled(objective, plain.parameters, solution)
    return None


def look_elsewhere(objective: RowObjective, start: Array, optimum: Optimum) -> Optimum:
    """Fit from many starts scattered round the user's. Returns ``optimum`` unless one does clearly better."""
    scout = objective
    if objective.function.divisible and objective.n > 2 * _SCOUTING_ROWS:
        scout = objective.subset(spaced_rows(objective.n, _SCOUTING_ROWS))
    count = _STARTS if scout.n <= 2 * BLOCK else _STARTS // 8
    with np.errstate(all="ignore"):
        rough = solve(scout, _scattered(objective, start, count), tolerance=1e-3, iterations=30)
        ranked = np.argsort(-np.nan_to_num(rough.at.value, nan=-np.inf))
        fine = solve(scout, rough.theta[ranked[: count // 4]], tolerance=1e-4, iterations=150)
        fine = fine.take(fine.converged & fine.at.finite())
        for _ in range(_TRIES if objective.smooth else 0):
            if not len(fine.theta):
                break
            # Equal optima often differ only in labels or signs: keep the one most like the user's start.
            tied = fine.at.value >= fine.at.value.max() - 1e-4 * fine.at.unit
            distance = (np.abs(fine.theta - start) / (np.abs(fine.theta) + np.abs(start) + 1e-300)).sum(1)
            best, fine = fine.theta[np.argmin(np.where(tied, distance, np.inf))], fine.take(~tied)
            if (
                optimum.found
                and scout is objective
                and objective.value(best[None])[0] < optimum.value + 1e-2 * optimum.at.unit[0]
            ):
                break
            if improves(other := diagnose(climb(objective, best), objective, start), optimum):
                return other
    return optimum


def improves(other: Optimum, optimum: Optimum) -> bool:
    """Whether ``other`` should replace ``optimum``."""
    gain = (other.value - optimum.value) / other.at.unit[0]
    if other.found and gain > (1e-2 if optimum.found else -1e-2):
        return True
    # A mixture's likelihood has useless poles beside its proper maxima.
    unbounded = any(note.kind == "unbounded" for note in optimum.notes)
    return unbounded and other.regular and not len(other.null) and not other.at_bound.any()


def _scattered(objective: RowObjective, start: Array, count: int) -> Array:
    rng = np.random.default_rng(0)
    shape = (count, objective.p)
    breadth = np.resize([0.3, 0.7, 1.5, 3.0], count)[:, None]
    lower, upper = objective.lower, objective.upper
    anchor = np.where(np.isfinite(lower), lower, np.where(np.isfinite(upper), upper, 0.0))
    offset = np.where(start != anchor, start - anchor, np.where(np.isfinite(lower), 1.0, -1.0))
    flipped = np.isinf(lower) & np.isinf(upper) & (rng.random(shape) < np.where(start == 0, 0.5, 0.05))
    points = anchor + offset * np.exp(breadth * rng.normal(size=shape)) * np.where(flipped, -1, 1)
    anywhere = np.isfinite(upper - lower) & ((points >= upper) | (rng.random(shape) < 0.5))
    points = np.where(anywhere, lower + (upper - lower) * rng.random(shape), points)
    return np.where(rng.random(shape) < 0.25, start, points)

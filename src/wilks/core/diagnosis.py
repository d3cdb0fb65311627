"""Saying what kind of point a search ended at, and naming the parameters that are to blame."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from wilks.core.arrays import Array, diagonal
from wilks.core.climb import Climb
from wilks.core.objective import Objective
from wilks.core.optimum import Optimum
from wilks.core.parameters import Parameters
from wilks.core.probes import along, beyond, half_widths, interior, movable
from wilks.core.rank import flat_directions, scores_apart
from wilks.core.rowwise import RowObjective
from wilks.core.solver import Solution, Status, solve
from wilks.errors import Note, listing

_RETRY = "Try other start values, or add bounds."


def settled(objective: Objective, parameters: Parameters, solution: Solution, remedy: str = _RETRY) -> Optimum:
    """The optimum as the solver's own status describes it."""
    theta, at, status = solution.theta[0], solution.at, Status(solution.status[0])
    stiffness = np.abs(diagonal(objective.hessian(at)[0]))
    spread = np.where(stiffness > 0, np.sqrt(at.unit[0] / stiffness), 0.1 * np.where(theta, np.abs(theta), 1.0))
    spread = spread if objective.smooth else objective.spread
    at_bound = ~interior(objective, solution)
    found = status == Status.CONVERGED
    optimum = Optimum(
        objective, parameters, theta, at, found, np.zeros((0, len(theta))), at_bound, at_bound & False, spread, found
    )
    if not found:
        pull = np.nan_to_num(np.abs(parameters.basis) @ np.abs(at.gradient[0] * spread * ~at_bound), nan=np.inf)
        worst = parameters.names[np.argmax(np.where(parameters.own, pull / np.abs(parameters.basis).sum(1), -1))]
        return failed(
            optimum, "not_converged", f"The fit did not converge: {status.reason}, most of all in {worst!r}. {remedy}"
        )
    return _with_bounds(optimum, at_bound) if at_bound.any() else optimum


def failed(optimum: Optimum, kind: str, text: str) -> Optimum:
    """The same point as no estimate, with this finding alone."""
    return replace(
        optimum, found=False, regular=False, notes=(Note(kind, f"{text} The values shown are not estimates."),)
    )


def _with_bounds(optimum: Optimum, at_bound: Array) -> Optimum:
    notes = [note for note in optimum.notes if note.kind != "at_bound"]
    for name, j in zip(optimum.parameters.named(at_bound), np.flatnonzero(at_bound)):
        low, high, value = optimum.objective.lower[j], optimum.objective.upper[j], optimum.theta[j]
        side, bound = ("lower", low) if value - low <= high - value else ("upper", high)
        text = f"{name!r} is at its {side} bound, {bound:g}. It has no symmetric error; use its interval."
        notes.append(Note("at_bound", text))
    return replace(optimum, at_bound=at_bound, notes=tuple(notes))


def diagnose(climb: Climb, natural: RowObjective, start: Array) -> Optimum:
    """Examine the end of a climb from ``start``. ``natural`` is its objective before any change of set-up."""
    objective, solution = climb.objective, climb.solution
    optimum = settled(objective, objective.parameters, solution)
    if climb.plain:
        return optimum
    theta = objective.parameters(optimum.theta)[objective.parameters.own]
    names = natural.parameters.named(np.ones(natural.p, bool))

    if not (natural.factored or climb.sound) and (spike := _singularity(natural, theta, start)) is not None:
        text = (
            f"The likelihood is unbounded: it grows without limit as {names[spike]!r} approaches {theta[spike]:.8g}, "
            f"so there is no estimate. Fix {names[spike]!r}, or bound the parameters away from there."
        )
        return failed(optimum, "unbounded", text)

    # Its many refits would only wander among a rugged objective's other maxima.
    stayed = natural.rugged and (np.abs(theta) <= 30 * np.abs(start))[natural.lower >= 0].all()
    rising, endless = (np.zeros(len(theta), bool), False) if stayed else _runaway(natural, theta, start)
    heading = np.copysign(np.inf, theta - start)
    course = " and ".join(f"{names[j]!r} goes to {heading[j]:+}" for j in np.flatnonzero(rising))
    if endless:
        text = f"The likelihood is unbounded: it grows without limit as {course}. Check that the density is normalised."
        return failed(optimum, "unbounded", text)
    if rising.any():
        text = f"There is no finite optimum: the fit keeps improving as {course}. Intervals come from the profile."
        limits = dict(zip(np.flatnonzero(natural.parameters.own)[rising].tolist(), heading[rising]))
        near = settled(
            natural,
            natural.parameters,
            solution._replace(theta=theta[None], at=natural.expand(theta[None]), status=np.zeros(1, int)),
        )
        spread = np.where(rising, np.abs(theta - start) / 4, near.spread)
        return replace(
            near,
            regular=False,
            spread=spread,
            limits=limits,
            start=start,
            notes=(*near.notes, Note("no_optimum", text)),
        )
    if not optimum.found:
        return optimum

    if not objective.smooth and (outside := beyond(natural, theta, start)).any():
        if np.isnan(outside).any():
            text = (
                f"The fit did not converge: it ran into values of {listing(np.array(names)[np.isnan(outside)])} at "
                f"which the function is NaN. {_RETRY}"
            )
            return failed(optimum, "not_converged", text)
        text = (
            f"The support of the data depends on {listing(np.array(names)[outside != 0])}, and the estimate lies on "
            "its edge. There are no standard errors; intervals come from the profile."
        )
        return replace(optimum, regular=False, at_edge=outside != 0, notes=(*optimum.notes, Note("support", text)))

    # A bound at which the function is singular can be approached but not reached.
    gap = np.minimum(theta - natural.lower, natural.upper - theta)
    optimum = _with_bounds(optimum, optimum.at_bound | (gap < 1e-5 * optimum.spread))
    if not objective.smooth:
        text = "The function has kinks or noise at the optimum, so it was maximised without derivatives."
        optimum = replace(
            optimum, regular=bool(solution.at.finite()[0]), notes=(*optimum.notes, Note("kink", text, False))
        )
    if not (objective.smooth or objective.factored):
        measurable = optimum.regular and scores_apart(objective, optimum.theta, solution.at, ~optimum.at_bound)
        return optimum if measurable else _without_errors(optimum)
    if climb.sound:
        return optimum
    null = flat_directions(objective, optimum.theta, solution.at, movable(objective, solution))
    # A parameter such as the place of a step has no slope anywhere, and still matters.
    dead = np.zeros(objective.p, bool)
    dead[np.abs(null[np.count_nonzero(null, axis=1) == 1]).argmax(1)] = True
    if dead.any() and (stepped := dead & _matters(objective, optimum.theta)).any():
        rough = objective.changed(
            smooth=False, spread=np.where(stepped, half_widths(objective, optimum.theta), optimum.spread)
        )
        text = (
            f"The fit changes only in steps with {listing(np.array(names)[stepped])}. There are no standard errors; "
            "intervals come from the profile."
        )
        return replace(
            optimum, objective=rough, regular=False, spread=rough.spread, notes=(*optimum.notes, Note("kink", text))
        )
    if len(null):
        return replace(optimum, null=null, notes=(*optimum.notes, _not_identified(objective.parameters, null)))
    return optimum if objective.factored else _without_errors(optimum)


def _without_errors(optimum: Optimum) -> Optimum:
    text = (
        "The curvature cannot be measured well enough for standard errors, so intervals come from the profile. "
        "Less correlated parameters, such as a mean and a spread, usually cure that."
    )
    return replace(optimum, regular=False, notes=(*optimum.notes, Note("ill_conditioned", text)))


def _matters(objective: Objective, theta: Array) -> Array:
    top = objective.value(theta[None])
    moves = np.outer([-1, -0.3, -0.1, -0.01, 0.01, 0.1, 0.3, 1, 3], np.where(theta, np.abs(theta), 1.0))
    return np.abs(np.nan_to_num(along(objective, theta, moves) - top, posinf=0, neginf=0)).max(
        0
    ) > 0.5 * objective.unit(top)


def _not_identified(parameters: Parameters, null: Array) -> Note:
    names = parameters.named(np.abs(null).sum(0) > 0)
    if len(names) == len(null):
        text = f"The fit does not depend on {listing(names)} here: not identified, so the value shown is arbitrary."
    else:
        text = f"{listing(names)} are not separately identified: the data determine only a combination of them."
    return Note("not_identified", f"{text} Fix {len(null)} of them, or rewrite the model." if len(names) > 1 else text)


def _singularity(objective: Objective, theta: Array, start: Array) -> int | None:
    """A coordinate at a pole of the likelihood, where each factor of ten nearer gains as much again."""
    top = objective.value(theta[None])[0]
    pole = np.where(np.isfinite(objective.lower), objective.lower, 0.0)
    shrunk = np.abs(theta - pole) < 1e-9 * np.abs(start - pole)
    moves = (pole - theta) * np.array([[0.0], [0.9], [0.99]])
    # A scale can collapse together with the coefficients that it measures, and then gains nothing alone.
    with_it = shrunk | (start == pole)
    alone, together = along(objective, theta, moves), objective.value(theta + moves * with_it)
    gains = np.diff(np.c_[alone, together], axis=0)
    gaining = (gains[0] > 0.01) & (gains[1] > 0.5 * gains[0])
    collapsed = shrunk & gaining[:-1]
    vital = shrunk & gaining[-1] & ~np.isfinite(along(objective, theta, (pole - theta)[None])[0])
    sides = np.array([[1e-13], [-1e-13], [1e-10], [-1e-10], [1e-15], [-1e-15]])
    falls = top - along(objective, theta, sides * np.where(theta, np.abs(theta), np.abs(start)))
    logarithmic = ((falls[:2] > 1e-3) & (falls[2:4] < 30 * falls[:2])).any(0)
    narrower_than_rounding = (falls[4:] > 1).all(0) & np.isfinite(falls[4:]).all(0)
    spiked = logarithmic | narrower_than_rounding
    for suspects in (collapsed, vital, shrunk & spiked.any(), spiked):
        if suspects.any():
            return int(np.argmax(suspects))
    return None


def _runaway(objective: Objective, theta: Array, start: Array) -> tuple[Array, bool]:
    """The coordinates that lose nothing by going three times as far again, and whether the gain never slows."""
    p, travel = len(theta), theta - start
    far = theta + 3 * travel
    held = np.tile(np.eye(p, dtype=bool), (3, 1))
    pins = np.clip(np.repeat([far, far, start], p, axis=0), objective.lower, objective.upper)
    bounds = (np.where(held, pins, objective.lower), np.where(held, pins, objective.upper))
    refits = solve(objective, np.repeat([far, theta, theta], p, axis=0), bounds=bounds, iterations=40, tolerance=1e-4)
    here = objective.expand(theta[None])
    falls = ((here.value - np.nan_to_num(refits.at.value, nan=-np.inf)) / here.unit).reshape(3, p)
    onward, back = falls[:2].min(0), falls[2]
    unlimited = np.isinf(np.where(travel > 0, objective.upper, objective.lower))
    rising = unlimited & (back > 1e-3) & (onward < 1e-3 * np.minimum(back, 1.0)) & (onward > -1e-2)
    steady = (onward < -back) | ((onward < -1e-2) & (np.abs(travel) > 1e12 * np.maximum(np.abs(start), 1e-6)))
    # A refit can also gain by finding another optimum, so the coordinate must gain alone as well.
    steady &= np.diff(along(objective, theta, np.outer([0, 1, 3], travel)), axis=0).min(0) > 0
    # The end of the floating-point numbers looks like a plateau with nothing beyond it.
    overflowed = np.isinf(onward) & (here.gradient[0] == 0) & (diagonal(objective.hessian(here))[0] == 0)
    endless = unlimited & (back > 1e-3) & (steady | overflowed) & (not objective.factored)
    return (endless, True) if endless.any() else (rising, False)

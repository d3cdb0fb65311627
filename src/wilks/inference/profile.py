"""Profile likelihood intervals: the values at which the best refit falls short by less than a cutoff.

Each end solves a small system, "the fall equals the cutoff and every other direction is optimal". Newton's
method on that system (Venzon and Moolgavkar 1988) finds all ends together in a few passes over the data.
Any end that it cannot vouch for goes to the slower ``walk``.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from wilks.core.arrays import Array, blocks
from wilks.inference import cubic
from wilks.inference.analysis import Analysis
from wilks.inference.constrained import check_optimum, constrained, yardstick
from wilks.inference.sets import End, Ends
from wilks.inference.targets import Derived, Linear, Targets
from wilks.inference.walk import walk

_SIDES = np.array([-1, 1])
_PASSES = 25
# From this many targets times rows, so many profiles must agree with a cubic to this share of their width.
_MANY, _PROBES, _CLOSE = 3_000_000, 32, 7e-4
_BATCH_CELLS = 4_000_000


def profile_ends(analysis: Analysis, targets: Targets, cutoff: float, *, precision: float = 0.0) -> Ends:
    """Both ends for every target, to ``precision`` standard errors. ``cutoff`` is a fall in the objective.

    Very many targets on many rows get a cubic's ends, as far as some of the profiles confirm those.
    """
    optimum, m = analysis.optimum, len(targets)
    if not (optimum.found and m > 4 * _PROBES and m * optimum.objective.n > _MANY and cubic.applies(analysis)):
        return _each_end(analysis, targets, cutoff, precision)
    values, skew = cubic.cubic_ends(analysis, targets, cutoff)
    order, ranks = np.argsort(skew), np.linspace(0, m - 1, _PROBES).astype(int)
    exact = _each_end(analysis, targets.take(order[ranks]), cutoff, precision).values
    agree = (np.abs(exact - values[order[ranks]]) / np.diff(exact) < _CLOSE).all(1)
    trusted = order[: ranks[np.logical_and.accumulate(agree)].max(initial=-1) + 1]
    trusted = trusted[((values[:, 0] > targets.lower) & (values[:, 1] < targets.upper))[trusted]]
    ends = Ends.failed(m)
    ends.values[trusted], ends.kinds[trusted] = values[trusted], End.FOUND
    if len(rest := np.setdiff1d(order, trusted)):
        ends.put(rest, _each_end(analysis, targets.take(rest), cutoff, precision))
    return ends


def _each_end(analysis: Analysis, targets: Targets, cutoff: float, precision: float) -> Ends:
    optimum, m = analysis.optimum, len(targets)
    ends = Ends.failed(m)
    if not optimum.found:
        return ends
    precision = precision or float(np.clip(1e-10 * optimum.objective.n, 1e-7, 1e-4))
    precision /= 100 if isinstance(targets, Derived) else 1  # their own curvature adds to the error
    estimate, gradients = targets.at(optimum.theta)
    which, side = np.repeat(np.arange(m), 2), np.tile(_SIDES, m)
    ends.values[:] = shoot(analysis, targets, which, side, cutoff, precision).reshape(m, 2)
    ends.kinds[~np.isnan(ends.values)] = End.FOUND

    unlimited = analysis.unidentified(gradients)[:, None].repeat(2, 1)
    if optimum.limits and isinstance(targets, Linear):
        for index, limit in optimum.limits.items():
            unlimited[(targets.matrix == optimum.parameters.basis[index]).all(1)] |= [not limit > 0, not limit < 0]
    ends.values[unlimited], ends.kinds[unlimited] = np.c_[targets.lower, targets.upper][unlimited], End.OPEN
    constant = ~gradients.any(1) & isinstance(targets, Linear) | (analysis.dispersion.df < np.inf and optimum.exact)
    constant &= ~unlimited.any(1)
    ends.values[constant], ends.kinds[constant] = estimate[constant, None], End.FOUND

    # A function can have a pole, so far out it is followed through its reciprocal instead.
    horizon = 10.0 if isinstance(targets, Derived) else 1e6
    left = ends.kinds == End.FAILED
    if analysis.walker and isinstance(targets, Linear):
        named = optimum.parameters
        same = (targets.matrix[:, None] == named.basis).all(2) & (targets.offset[:, None] == named.origin)
        if (own := left & same.any(1)[:, None]).any():
            rows, columns = np.nonzero(own)
            ends.values[own], ends.kinds[own] = analysis.walker(analysis, same.argmax(1)[rows], _SIDES[columns], cutoff)
        left &= ~own
    for row, column in np.argwhere(left):
        target = targets.take(np.array([row]))
        ends.values[row, column], ends.kinds[row, column] = walk(analysis, target, _SIDES[column], cutoff, horizon)
    if optimum.objective.multimodal:
        for row, column in np.argwhere(ends.kinds == End.FOUND):
            _other_branches(analysis, targets.take(np.array([row])), cutoff, ends, row, column)
    if isinstance(targets, Derived):
        stops = np.isfinite(ends.values)
        for row in np.flatnonzero(stops.sum(1) == 1):
            _through_infinity(analysis, targets.take(np.array([row])), cutoff, ends, int(row))
    return ends


def _other_branches(analysis: Analysis, target: Targets, cutoff: float, ends: Ends, row: Any, column: Any) -> None:
    """Refit at an end from scattered starts, and walk on from any that does better than the cutoff."""
    optimum, whitener, rng = analysis.optimum, analysis.whitener(), np.random.default_rng(0)
    assert whitener is not None
    (estimate,), (gradient,) = target.at(optimum.theta)
    direction = whitener @ gradient
    for _ in range(5):
        end = ends.values[row, column]
        # A profile that is nearly a parabola has no other branch within reach.
        if not (np.isfinite(end) and abs(end - estimate) > 1.1 * np.sqrt(2 * cutoff * direction @ direction)):
            return
        scattered = (
            1.5
            * rng.normal(size=(12, len(direction)))
            @ (np.eye(len(direction)) - np.outer(direction, direction) / (direction @ direction))
        )
        starts = optimum.theta + (scattered + direction * (end - estimate) / (direction @ direction)) @ whitener
        starts = np.vstack([starts, optimum.theta * end / (estimate or 1.0)])
        which = np.zeros((len(starts), 1), int)
        fits = constrained(analysis, target, which, which + end, starts)
        best = int(np.argmin(np.where(fits.met, fits.fall, np.inf)))
        if not (fits.met[best] and fits.fall[best] < cutoff * (1 - 1e-4)):
            return
        ends.values[row, column], ends.kinds[row, column] = walk(
            analysis, target, _SIDES[column], cutoff, 1e6, fits.theta[best]
        )


def _through_infinity(analysis: Analysis, target: Derived, cutoff: float, ends: Ends, row: int) -> None:
    """Follow a set away from its one known end. Past a pole, as a ratio has, it comes back from the other side."""
    column = int(np.isfinite(ends.values[row, 0]))
    side, end = _SIDES[column], ends.values[row, 1 - column]
    width = target.at(analysis.optimum.theta)[0][0] - end
    # This is 1 at the estimate and falls smoothly through 0 as the target passes infinity.
    reciprocal = replace(target, function=lambda values, labels: width / (target.function(values, labels) - end))
    far, kind = walk(analysis, reciprocal, -1, cutoff, 1e3) if width else (np.nan, End.FAILED)
    if kind == End.FAILED and ends.kinds[row, column] == End.FAILED:
        return
    if far > 1e-6:
        ends.values[row, column], ends.kinds[row, column] = end + width / far, kind
    elif far > -1e-6:
        ends.values[row, column], ends.kinds[row, column] = side * np.inf, End.OPEN
    else:
        ends.values[row], ends.kinds[row] = (-np.inf, np.inf), End.OPEN
        ends.gaps[row] = sorted([end, end + width / far]) if np.isfinite(far) else np.nan


def shoot(analysis: Analysis, targets: Targets, which: Array, side: Array, cutoff: float, precision: float) -> Array:
    """The end on ``side[b]`` of target ``which[b]`` by Newton's method, or NaN where that is not to be trusted."""
    optimum = analysis.optimum
    ends = np.full(len(which), np.nan)
    whitener = analysis.whitener(expected=optimum.objective.factored)
    if whitener is None or not optimum.objective.smooth or (len(optimum.null) and optimum.at_bound.any()):
        return ends
    estimate, gradients = targets.at(optimum.theta)
    length = np.linalg.norm(gradients @ whitener.T, axis=1)
    regular = ~analysis.undetermined(gradients) & ~analysis.on_bound(gradients) & (length > 0)
    chosen = np.flatnonzero(regular[which])
    if optimum.objective.quadratic and isinstance(targets, Linear):
        ends[chosen] = (estimate[which] + side * length[which] * np.sqrt(2 * cutoff))[chosen]
        return ends
    for some in blocks(len(chosen), _BATCH_CELLS // whitener.shape[1] ** 2):
        these = chosen[some]
        ends[these] = _newton(analysis, whitener, targets, which[these], side[these], cutoff, precision)
    return ends


def _newton(
    analysis: Analysis, whitener: Array, targets: Targets, which: Array, side: Array, cutoff: float, precision: float
) -> Array:
    """Everything is in whitened coordinates, where the Hessian at the optimum is the identity."""
    optimum, objective = analysis.optimum, analysis.optimum.objective
    unit, radius = np.sqrt(optimum.at.unit[0]), np.sqrt(2 * cutoff)
    ends, problems = np.full(len(which), np.nan), np.arange(len(which))
    base, steps = np.tile(optimum.theta, (len(which), 1)), optimum.at.steps.repeat(len(which), 0)
    estimate, gradient, _ = targets.expand(base, which)
    direction = gradient @ whitener.T
    move = (direction * (side * radius / np.linalg.norm(direction, axis=1))[:, None]) @ whitener
    last, fresh = np.full(len(which), radius / unit), False

    for _ in range(_PASSES):
        theta = base + move
        outside = ((theta < objective.lower) | (theta > objective.upper)).any(1)
        theta[outside] = base[outside]
        at = objective.expand(theta, None, steps, curvature=fresh)
        check_optimum(analysis, theta, at.value)
        _, normal, bend = targets.expand(theta, which)
        pull, normal = at.gradient @ whitener.T, normal @ whitener.T
        length = np.sqrt(np.vecdot(normal, normal))
        normal = normal / length[:, None]
        towards, settle, peak = normal, pull, at.finite()
        if at.curvature.size:
            hessian = objective.hessian(at)
            if bend is not None:
                hessian = hessian + (np.vecdot(pull, normal) / length)[:, None, None] * bend
            # A stiff spring along the normal makes the matrix definite without changing either solution.
            hessian = whitener @ hessian @ whitener.T + 1e3 * normal[:, None, :] * normal[:, :, None]
            peak &= np.isfinite(hessian).all((1, 2))
            sizes, axes = np.linalg.eigh(np.where(peak[:, None, None], hessian, 0.0))
            peak &= sizes[:, 0] > 0
            towards, settle = ((axes / sizes[:, None, :]) @ axes.mT @ np.stack([normal, pull], axis=2)).transpose(
                2, 0, 1
            )
        towards = towards / np.vecdot(towards, normal)[:, None]
        settle = settle - towards * np.vecdot(settle, normal)[:, None]
        gain, slope = np.vecdot(pull, settle), np.vecdot(pull, towards)
        root = np.sqrt(2 * (optimum.value - at.value) - gain)
        stride = (root - radius) * root / slope

        usable = peak & ~outside & (slope * side < 0) & (root > 0) & (gain < 4 * radius**2)
        size = np.sqrt(np.abs(gain) + (root - radius) ** 2) / unit
        # The error left is of second order in the step, and small if the curvature in use has proved good.
        done = usable & (size * size * np.minimum(size / last, 1.0) < precision)
        holds = (at.gradient * np.where(optimum.theta <= objective.lower, 1, -1))[:, optimum.at_bound] <= 0
        fresh = fresh or not (usable & (size < 0.3 * np.minimum(last, 1.0))).all()

        base = np.where(usable[:, None], theta, base)
        onward = (settle + np.clip(stride, -radius, 2 * radius)[:, None] * towards) @ whitener
        move = np.where(usable[:, None], onward, move / 2)
        if done.any():
            end = targets.value((base + move)[done], which[done])
            # An end on the wrong side has jumped a pole of the target.
            ends[problems[done]] = np.where(holds[done].all(1) & ((end - estimate[done]) * side[done] > 0), end, np.nan)
        steps, last = np.where(usable[:, None], at.steps, steps), np.where(usable, size, 1e-9)
        going = ~done & (usable | (np.abs(move / optimum.spread).max(1) > 0.1))
        if not going.any():
            break
        problems, which, side, estimate, base, move, steps, last = (
            v[going] for v in (problems, which, side, estimate, base, move, steps, last)
        )
    return ends


def profile_fall(analysis: Analysis, targets: Targets, which: Array, values: Array) -> Array:
    """The fall with the targets ``which[b]`` held at ``values[b]``; NaN where no refit settles it."""
    optimum = analysis.optimum
    if not optimum.found:
        return np.full(len(which), np.nan)
    estimate, gradients = targets.at(optimum.theta)
    if (
        isinstance(targets, Derived)
        and len(targets) == 1
        and ((values / estimate > 0) & (values / estimate < 0.01)).all()
    ):
        # A value orders of magnitude smaller, such as a tail probability, is reached on the log scale.
        function = targets.function
        logarithm = replace(targets, function=lambda points, labels: np.log(function(points, labels) / estimate))
        if np.isfinite(fall := profile_fall(analysis, logarithm, which, np.log(values / estimate))).all():
            return fall
    whitener = analysis.whitener(expected=optimum.objective.factored)
    start = here = np.tile(optimum.theta, (len(which), 1))
    parabola = np.zeros(len(which))
    if whitener is not None and not (analysis.undetermined(gradients) | analysis.on_bound(gradients)).any():
        se = np.maximum(yardstick(analysis, gradients), 1e-300)[which]
        directions = (gradients @ whitener.T)[which] / se[..., None]
        shortest = (np.linalg.pinv(directions) @ ((values - estimate[which]) / se)[..., None])[..., 0]
        parabola = np.vecdot(shortest, shortest) / 2
        if optimum.objective.quadratic and isinstance(targets, Linear):
            return parabola
        start = here + shortest @ whitener

    best = constrained(analysis, targets, which, values, start)
    fall = np.where(best.met & best.converged, best.fall, np.where(np.isinf(best.fall), np.inf, np.nan))
    surprising = ~(fall <= 1.5 * parabola) & (not optimum.objective.concave)
    if len(again := np.flatnonzero(~np.isfinite(fall) | surprising)):
        # A long jump can land in a poor local optimum, so go there in stages as well.
        theta = here[again]
        for share in (0.25, 0.5, 0.75, 1.0):
            goal = values[again] if share == 1 else estimate[which[again]] + share * (values - estimate[which])[again]
            staged = constrained(analysis, targets, which[again], goal, theta)
            theta = np.where(np.isfinite(staged.fall)[:, None], staged.theta, theta)
        # A refit that stopped short still bounds the fall from above, and is usually crawling along a plateau.
        fall[again] = np.fmin(fall[again], np.where(staged.met | np.isinf(staged.fall), staged.fall, np.nan))
    return fall

"""Refits with some targets held at given values."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from wilks.core.arrays import Array, nonzero
from wilks.core.kinks import past_kinks
from wilks.core.objective import Expansion
from wilks.core.solver import Solution
from wilks.inference.analysis import Analysis
from wilks.inference.targets import Linear, Targets
from wilks.inference.trials import Trials

_ROUNDS = 16
_ITERATIONS = 60
_TOLERANCE = 1e-5


class BetterOptimum(Exception):
    """A refit beat the main fit, which must start again from ``theta``."""

    def __init__(self, theta: Array) -> None:
        super().__init__(theta)  # so that it can come back from a worker
        self.theta = theta


class Refits(NamedTuple):
    """A batch of constrained fits."""

    theta: Array  # (B, p)
    fall: Array  # (B,): below the optimum; infinite outside the model's domain
    reached: Array  # (B, q): the targets' values, which miss those asked for if these cannot be attained
    met: Array  # (B,): the constraints hold
    converged: Array  # (B,)


def check_optimum(analysis: Analysis, theta: Array, values: Array) -> None:
    """Raise ``BetterOptimum`` if one of these points is clearly better than the fit."""
    if analysis.local or analysis.shrinkage:
        return
    optimum = analysis.optimum
    gains = np.where(np.isfinite(values), values - optimum.value, 0.0)
    # A supremum at infinity was only approached.
    if gains.max() > (1e-1 if optimum.limits else 1e-3) * optimum.at.unit[0] + 1e3 * optimum.at.rounding[0]:
        raise BetterOptimum(theta[gains.argmax()])


def constrained(
    analysis: Analysis, targets: Targets, which: Array, values: Array, start: Array, trials: Trials | None = None
) -> Refits:
    """For each b, maximise from ``start[b]`` with the targets ``which[b]`` held at ``values[b]``.

    With ``trials``, each has other data, and its fall is still measured from the real data's optimum.
    """
    optimum, objective = analysis.optimum, analysis.optimum.objective
    data = trials or Trials(objective)
    if isinstance(targets, Linear) and (np.count_nonzero(targets.matrix, axis=1)[which] == 1).all():
        coordinate, problem = np.abs(targets.matrix).argmax(1)[which], np.arange(len(start))[:, None]
        lower, upper = data.bounds(len(start))
        pins = (values - targets.offset[which]) / targets.matrix[which, coordinate]
        lower[problem, coordinate] = upper[problem, coordinate] = pins
        fits = data.solve(
            start,
            bounds=(lower, upper),
            steps=optimum.at.steps,
            tolerance=_TOLERANCE,
            iterations=_ITERATIONS // (1 + objective.rugged),
        )
        fits = fits if trials else past_kinks(objective, fits, (lower, upper))
        value, reached, met = fits.at.value, values, np.ones(len(start), bool)
    else:
        fits, value, reached, met = _tethered(analysis, targets, which, values, start, data)
    if not trials and len(higher := np.flatnonzero(value > optimum.value)):
        check_optimum(analysis, fits.theta[higher], objective.value(fits.theta[higher]))
    return Refits(fits.theta, np.where(np.isfinite(value), optimum.value - value, np.inf), reached, met, fits.converged)


def _tethered(
    analysis: Analysis, targets: Targets, which: Array, values: Array, start: Array, data: Trials
) -> tuple[Solution, Array, Array, Array]:
    """The method of multipliers: a spring pulls each target to an anchor, which moves until the target is right."""
    optimum, objective = analysis.optimum, analysis.optimum.objective
    batch, q = which.shape
    estimate = targets.at(optimum.theta)[0]
    se = nonzero(yardstick(analysis, targets.expand(start.repeat(q, 0), which.ravel())[1])).reshape(batch, q)
    firm = 1e4 if isinstance(targets, Linear) else 1e2
    # Far from the estimate the profile is flatter, and a stiff spring would only make a narrow valley.
    reach = np.maximum(se, np.abs(values - estimate[which]) / 30)
    stiffness, anchor = firm * optimum.at.unit[0] / reach**2, values.astype(float)

    def local(theta: Array, problems: Array) -> tuple[Array, Array, Array | None]:
        value, gradient, hessian = targets.expand(theta.repeat(q, 0), which[problems].ravel())
        shape = (len(theta), q, objective.p)
        return (value.reshape(-1, q), gradient.reshape(shape), None if hessian is None else hessian.reshape(*shape, -1))

    def spring(at: Expansion, theta: Array, problems: Array) -> Expansion:
        value, gradient, hessian = local(theta, problems)
        stretch = value - anchor[problems]
        force, factor = stiffness[problems] * stretch, gradient * np.sqrt(stiffness[problems])[..., None]
        if objective.factored:
            curvature = np.concatenate([at.curvature, factor], axis=1)
        else:
            curvature = at.curvature + factor.mT @ factor
            if hessian is not None:
                curvature += (force[..., None, None] * hessian).sum(1)
        return at._replace(
            value=at.value - np.vecdot(force, stretch) / 2,
            gradient=at.gradient - (force[..., None] * gradient).sum(1),
            curvature=curvature,
            rounding=at.rounding + 1e-15 * np.vecdot(np.abs(force), np.abs(value)),
        )

    everyone, theta, before = np.arange(batch), start, np.full((batch, q), np.inf)
    stumbles = np.zeros(batch, int)
    for _ in range(_ROUNDS // (1 + 3 * objective.rugged)):
        fits = data.solve(
            theta,
            term=spring,
            steps=optimum.at.steps,
            tolerance=_TOLERANCE / 100,
            iterations=_ITERATIONS // (1 + objective.rugged),
        )
        theta, (reached, slopes, _) = fits.theta, local(fits.theta, everyone)
        # A target can be far more sensitive, or less, here than where the search began.
        se = nonzero(yardstick(analysis, slopes.reshape(-1, objective.p))).reshape(batch, q)
        force, miss = stiffness * (reached - anchor), reached - values
        # The force is the profile's slope, which makes up for a small miss.
        value = fits.at.value + np.vecdot(force, reached - anchor) / 2
        met = (np.abs(miss) <= 1e-5 * np.minimum(reach, se) + 1e-15 * np.abs(values)).all(1)
        stumbles += ~fits.converged
        if (met | ~np.isfinite(value) | (stumbles > 1)).all():
            break
        slow = (np.abs(miss) > 0.25 * np.abs(before)) & ~met[:, None]
        suited = firm * optimum.at.unit[0] / np.maximum(se, np.abs(miss) / 30) ** 2
        stiffness, before = (
            np.where(slow, 30 * stiffness, np.where(se < reach / 100, np.maximum(stiffness, suited), stiffness)),
            miss,
        )
        anchor = np.where(np.isfinite(force), values - force / stiffness, anchor)
    return (fits, value - np.where(met, np.vecdot(force, miss), 0.0), np.where(met[:, None], values, reached), met)


def yardstick(analysis: Analysis, gradients: Array) -> Array:
    """A natural step for each target: its model-based standard error, if it has one."""
    optimum, whitener = analysis.optimum, analysis.whitener(expected=analysis.optimum.objective.factored)
    crude = np.linalg.norm(np.nan_to_num(gradients) * optimum.spread, axis=1)
    if whitener is None:
        return crude
    se = np.linalg.norm(gradients @ whitener.T, axis=1) * np.sqrt(optimum.at.unit[0])
    return np.where(analysis.undetermined(gradients) | analysis.on_bound(gradients) | ~(se > 0), crude, se)

"""Start values and the main fit of a linear index."""

from __future__ import annotations

import numpy as np

from wilks.core.arrays import BLOCK, Array, spaced_rows
from wilks.core.linear_index import LinearIndex
from wilks.core.objective import Objective, weighted
from wilks.core.solver import Solution, solve
from wilks.models.families import Family

#: Newton's method ends within this many steps, unless a coefficient is on its way to infinity.
USUAL_STEPS = 10
_THINNING = 16


def fit_index(objective: LinearIndex, family: Family, start: Array | None = None, *, rough: bool = False) -> Solution:
    """On many rows, a fit of a few of them leaves about three passes to make over all. A ``rough`` fit skips those."""
    if start is None and objective.n > max(4 * BLOCK, 1000 * objective.p) and not family.quadratic:
        pilot = fit_index(objective.subset(spaced_rows(objective.n, objective.n // _THINNING)), family)
        if pilot.converged[0] and pilot.iterations[0] <= USUAL_STEPS:
            if rough:
                return pilot
            # The pilot's curvature serves for the first step, and saves most of that pass.
            slope = objective.expand(pilot.theta, curvature=False).gradient[0]
            step = equilibrated_solve(_THINNING * pilot.at.curvature[0], slope[None])
            if (full := finished(objective, pilot.theta + step, USUAL_STEPS)).converged[0]:
                return full
    return finished(objective, first_guess(objective, family) if start is None else start[None])


def finished(objective: Objective, start: Array, iterations: int = 200) -> Solution:
    """The curvature is that before the last step, which this keeps so short that no interval shows the start."""
    return solve(objective, start, tolerance=1e-10 * max(10, objective.n**0.5), iterations=iterations)


def first_guess(objective: LinearIndex, family: Family, ridge: Array | float = 0.0) -> Array:
    """Weighted least squares of the linked response; or of a constant, if that does better.

    ``ridge`` is the share by which to raise each column's own curvature.
    """
    if family.quadratic:
        return np.zeros((1, objective.p))
    means = family.first_means(objective.y)
    eta = family.link.linked(means)
    weights = weighted(family.expected(eta), objective.weights)
    goals = np.array([eta, np.full(len(eta), family.link.linked(means.mean()))])
    goals -= 0 if objective.offset is None else objective.offset
    gram = objective.design.sketch(weights)
    starts = equilibrated_solve(gram + np.diag(ridge * gram.diagonal()), objective.design.back(weights * goals))
    if family.canonical and not family.dispersed:
        return starts[:1]
    return starts[None, np.nan_to_num(objective.value(starts), nan=-np.inf).argmax()]


def equilibrated_solve(gram: Array, rights: Array) -> Array:
    """``gram⁻¹ right`` for each row of ``rights``; still finite if ``gram`` is singular."""
    size = np.sqrt(np.abs(gram.diagonal()) + 1e-300)
    return np.linalg.solve(gram / size / size[:, None] + 1e-12 * np.eye(len(size)), (rights / size).T).T / size

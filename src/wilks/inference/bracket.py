"""How far the objective is from its quadratic expansion, at the edge of a confidence region (Spokoiny 2012)."""

from __future__ import annotations

import numpy as np

from wilks.core.arrays import Array
from wilks.core.units import IndexUnits
from wilks.inference.analysis import Analysis
from wilks.inference.influence import leverage
from wilks.inference.runs import batches

_ROWS, _AXES, _RANDOM = 10, 32, 32
# A large fit tries fewer directions: this many rows times directions, but never under _FEWEST.
_WORK, _FEWEST = 2e7, 16


def bracket(analysis: Analysis, whitener: Array, region: Array, seed: int) -> float:
    """The largest ``|2 (L(θ̂) - L(θ̂ + W'v)) / ‖v‖² - 1|`` over some points ``v = region @ u`` with u of unit length.

    It is a lower bound on the supremum, and infinite if one of the points is outside the model.
    """
    optimum, objective = analysis.optimum, analysis.optimum.objective
    directions = _directions(analysis, whitener, seed)[: max(int(_WORK / objective.n), _FEWEST)]
    moves = directions @ region.T
    moves = moves[np.linalg.norm(moves, axis=1) > 1e-4 * np.abs(region).max()]
    steps = moves @ whitener
    points = optimum.theta + np.vstack([np.zeros(objective.p), steps, -steps])
    if ((points < objective.lower) | (points > objective.upper)).any():
        return np.inf
    values = np.concatenate([objective.value(points[some]) for some in batches(len(points), objective.n, "Curvature")])
    errors = np.abs(2 * (values[0] - values[1:]) / np.tile(np.vecdot(moves, moves), 2) - 1)
    return float(np.where(np.isnan(errors), np.inf, errors).max(initial=0.0))


def _directions(analysis: Analysis, whitener: Array, seed: int) -> Array:
    """Whitened unit vectors, with the likeliest to show a departure first."""
    optimum, units, found = analysis.optimum, analysis.units(expected=True), []
    if isinstance(units, IndexUnits):
        # A regression bends most where all its coefficients grow together, and where one row's index moves most.
        rows = np.argsort(-leverage(analysis))[:_ROWS]
        found = [whitener @ optimum.objective.hessian(optimum.at)[0] @ optimum.theta]
        found += list(units.design.block(rows).times(whitener).T)
    axes = optimum.parameters.basis[optimum.parameters.free] @ whitener.T
    random = np.random.default_rng(seed).normal(size=(_RANDOM, len(whitener)))
    directions = np.vstack([*found, axes[:: -(-len(axes) // _AXES)], random])
    lengths = np.linalg.norm(directions, axis=1)
    return directions[lengths > 0] / lengths[lengths > 0, None]


def bracket_bound(analysis: Analysis, whitener: Array, radius: float) -> float:
    """An upper bound on the supremum, if no row's log curvature changes faster than its index.

    That holds for logistic and Poisson regression (Bach 2010).
    """
    units, inverse = analysis.units(), whitener.T @ whitener
    assert isinstance(units, IndexUnits)
    k = radius * np.sqrt(max(units.design.block(rows).quadratic(inverse).max() for rows in units.design.blocks))
    return float(2 * (np.expm1(k) - k) / k**2 - 1)

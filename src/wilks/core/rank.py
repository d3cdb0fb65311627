"""Which combinations of parameters a user's function can tell apart, and coordinates that separate them."""

from __future__ import annotations

import numpy as np

from wilks.core.arrays import Array, diagonal, nonzero, triangular
from wilks.core.objective import Expansion, Objective
from wilks.core.rowwise import RowObjective


def well_conditioned(objective: Objective, at: Expansion, free: Array) -> bool:
    """Whether the curvature's inverse keeps the accuracy of its entries, in the ``free`` coordinates."""
    hessian = objective.hessian(at)[0]
    if not free.all():
        hessian = hessian[free][:, free]
    size = np.sqrt(nonzero(diagonal(hessian)))
    # A factor's errors grow with the root of the condition number, a Hessian's with the number itself.
    least = 1e-10 if objective.factored else 1e-3 if isinstance(objective, RowObjective) else 1e-8
    return not free.any() or bool(np.linalg.eigvalsh(hessian / size / size[:, None])[0] > least)


def scores_apart(objective: RowObjective, theta: Array, at: Expansion, free: Array, least: float = 0.02) -> bool:
    """Whether the scores are far enough from collinear for a rough curvature to be inverted."""
    jacobian = _weighted_jacobian(objective, theta, 1e-3 * at.steps)[free]
    unit = jacobian / nonzero(np.linalg.norm(jacobian, axis=1, keepdims=True))
    return bool(np.isfinite(unit).all() and np.linalg.eigvalsh(unit @ unit.T).min(initial=1.0) > least)


def flat_directions(objective: RowObjective, theta: Array, at: Expansion, free: Array) -> Array:
    """Directions, as rows, that move no row's value by more than the error of the differences."""
    fine, coarse = (_weighted_jacobian(objective, theta, factor * at.steps)[free] for factor in (1.0, 2.7))
    if not (free.any() and np.isfinite(fine).all()):
        return np.zeros((0, objective.p))
    hessian = objective.hessian(at)[0][free][:, free]
    size = nonzero(np.sqrt(np.maximum(np.vecdot(fine, fine), np.abs(diagonal(hessian)))))
    factor = triangular((fine / size[:, None]).T)
    singular, axes = np.linalg.svd(np.vstack([factor, np.zeros((len(size) - len(factor), len(size)))]))[1:]
    error = np.linalg.norm(axes @ (np.nan_to_num(coarse - fine) / size[:, None]), axis=1)
    candidates = axes[(singular < 3 * error + 1e-13) & ((singular < 1e-4 * objective.noise**0.25) | objective.factored)]
    if not objective.factored:
        # Scores also vanish where every row is at its own optimum, as with a single row. Curvature remains.
        bends, turns = np.linalg.eigh(candidates @ (hessian / size / size[:, None]) @ candidates.T)
        candidates = turns.T[np.abs(bends) < 1e-4 * objective.noise**0.25] @ candidates
    null = np.zeros((len(candidates), objective.p))
    null[:, free] = np.where(np.abs(candidates) > 1e-5, candidates, 0.0) / size
    return null


def decorrelated(
    objective: RowObjective, theta: Array, at: Expansion, loose: Array
) -> tuple[RowObjective, Array] | None:
    """The objective in coordinates whose scores are uncorrelated, and ``theta`` in them.

    The ``loose`` coordinates absorb the correlations, and the others stay as they are. None if that cannot help.
    """
    jacobian = _weighted_jacobian(objective, theta, at.steps)
    if not (loose.any() and objective.n > objective.p and np.isfinite(jacobian).all()):
        return None
    order = np.argsort(~loose, kind="stable")
    factor = triangular(jacobian[order].T)[: loose.sum()]
    if (np.abs(diagonal(factor)) <= 1e-13 * np.linalg.norm(jacobian[loose], axis=1)).any():
        return None
    forward = np.eye(objective.p)
    forward[: len(factor)] = factor / diagonal(factor)[:, None]
    basis = np.empty_like(forward)
    basis[np.ix_(order, order)] = np.triu(np.linalg.inv(forward))
    here = np.where(loose, 0.0, theta)
    return objective.rebased(np.where(loose, theta - basis @ here, 0.0), basis, loose), here


def _weighted_jacobian(objective: RowObjective, theta: Array, steps: Array) -> Array:
    jacobian = objective.jacobian(theta, steps)
    return jacobian if objective.weights is None else jacobian * np.sqrt(np.abs(objective.weights))

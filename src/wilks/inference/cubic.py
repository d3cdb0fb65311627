"""Profile ends of very many targets, from the objective's third derivatives.

Along ``u = H⁻¹g / se`` the objective is ``-t²/2 + T(u, u, u) t³/6`` and the target ``se t + u'Gu t²/2``. So the arms
are ``z se (1 ± z (T(u, u, u)/6 + u'Gu / 2se))``, with an error of order 1/n. That takes no pass over the rows.
"""

from __future__ import annotations

import numpy as np

from wilks.core.arrays import Array, outer_rows
from wilks.inference.analysis import Analysis
from wilks.inference.targets import Targets

_MOST_PARAMETERS = 20


def applies(analysis: Analysis) -> bool:
    """Whether the optimum is a smooth peak away from every bound."""
    objective = analysis.optimum.objective
    plain = objective.smooth and not (objective.quadratic or objective.multimodal or analysis.held.any())
    return plain and objective.p <= _MOST_PARAMETERS and analysis.whitener() is not None


def cubic_ends(analysis: Analysis, targets: Targets, cutoff: float) -> tuple[Array, Array]:
    """The ends, as (m, 2), and the share by which each target's arms differ from a parabola's."""
    optimum, whitener, m = analysis.optimum, np.asarray(analysis.whitener()), len(targets)
    estimate, gradients, hessians = targets.expand(np.tile(optimum.theta, (m, 1)), np.arange(m))
    directions, z = gradients @ whitener.T, np.sqrt(2 * cutoff)
    se = np.linalg.norm(directions, axis=1)
    directions /= se[:, None]
    skew = np.vecdot(outer_rows(directions) @ analysis.cached("third", _third), directions) / 6
    if hessians is not None:
        paths = directions @ whitener
        skew += np.vecdot(paths, (hessians @ paths[..., None])[..., 0]) / (2 * se)
    return estimate[:, None] + (z * se)[:, None] * (np.array([-1, 1]) + z * skew[:, None]), np.abs(z * skew)


def _third(analysis: Analysis) -> Array:
    """T in whitened coordinates, as (r², r): from gradients a standard error away, along each axis and each pair."""
    optimum, whitener = analysis.optimum, np.asarray(analysis.whitener())
    r, step = len(whitener), np.sqrt(optimum.at.unit[0]) / 2
    moves = step * (whitener[:, None] + whitener).reshape(r * r, -1)
    points = optimum.theta + np.vstack([moves, -moves, 0 * moves[:1]])
    steps = optimum.at.steps.repeat(len(points), 0)
    slopes = optimum.objective.expand(points, None, steps, curvature=False).gradient @ whitener.T
    both = ((slopes[: r * r] + slopes[r * r : -1] - 2 * slopes[-1]) / step**2).reshape(r, r, r)
    alone = both[np.arange(r), np.arange(r)] / 4
    return ((both - alone - alone[:, None]) / 2).reshape(r * r, r)

"""Intervals for a regression quantile, by inverting the rank-score test (Koenker 1994).

The test's statistic is the slope of the profiled objective, so an end is where that slope has a critical
size: the maximum of the objective with a linear tilt, which is one linear programme. The critical size is
``t · se / v`` with ``v = a'H⁻¹a``. The density at the quantile cancels from that, and only its shape across
rows remains. An end is open if the sample is too small to have one.
"""

from __future__ import annotations

import numpy as np

from wilks.core.arrays import Array
from wilks.core.check_loss import CheckLoss
from wilks.inference.analysis import Analysis
from wilks.inference.covariance import covariance
from wilks.inference.row_sums import power_sums
from wilks.inference.targets import Linear, Targets

# With this many rows in the thinner tail for each coefficient, the plain sandwich is as good; or with the fewer,
# nearly so, which must do for a table of over so many cells.
_PLENTY, _ENOUGH, _MOST_CELLS = 500, 20, 200_000
# But each target needs so many rows of its own in that tail, and near the plane, which a small group lacks.
_OWN_TAIL, _OWN_NEAR = 200, 40
# Each end then takes several passes over many rows, which more predictions than this cannot afford.
_MOST_TARGETS = 30


def suits(analysis: Analysis, targets: Targets, gradients: Array) -> Array | bool:
    """For each target, whether rank scores should be used by default."""
    objective = analysis.optimum.objective
    if not (isinstance(objective, CheckLoss) and isinstance(targets, Linear)):
        return False
    share, large = min(objective.quantile, 1 - objective.quantile), objective.n * max(objective.p, 10) > _MOST_CELLS
    if analysis.sampling.rows * share < (_ENOUGH if large else _PLENTY) * objective.p:
        return True
    if len(targets) > max(objective.p, _MOST_TARGETS):
        return False
    paths, squares = _parts(analysis, targets)[2], objective.weights**2 / objective.frequency
    fourth = power_sums(objective.design, paths, None, (squares**2 / objective.frequency)[None])[1][:, 0]
    own = np.vecdot(paths @ objective.design.gram(squares), paths) ** 2 / fourth
    return (own * share < _OWN_TAIL) | (covariance(analysis, "HC2").df(gradients) < _OWN_NEAR)


def _parts(analysis: Analysis, targets: Targets) -> tuple[CheckLoss, Linear, Array]:
    objective, whitener = analysis.optimum.objective, analysis.whitener()
    assert isinstance(objective, CheckLoss)
    assert isinstance(targets, Linear)
    assert whitener is not None
    return objective, targets, targets.matrix @ whitener.T @ whitener


def _band(objective: CheckLoss) -> int:
    """How many rows may lie on the other side of a plane that is right to first order, by Bahadur's remainder."""
    return max(100, int(2 * objective.p + 4 * objective.p**0.5 * objective.n**0.25))


def score_errors(analysis: Analysis, targets: Targets, gradients: Array) -> tuple[Array, Array]:
    """The se, as (m, 1), and df that set the critical slope for independent rows.

    Each sign has the variance τ(1 - τ) if the model is right, and the sandwich guards against its being wrong.
    Signs are bounded, so their sum has lighter tails than the Bell-McCaffrey df allow for; twice those cover.
    """
    objective, _, paths = _parts(analysis, targets)
    gram = objective.design.gram(objective.weights**2 / objective.frequency)
    modelled = objective.quantile * (1 - objective.quantile) * np.vecdot(paths @ gram, paths)
    variance = np.maximum(modelled, covariance(analysis, "HC1").variance(targets, gradients))
    return np.sqrt(variance)[:, None], 2 * covariance(analysis, "jackknife").df(gradients)


def rank_ends(analysis: Analysis, targets: Targets, reach: Array) -> Array:
    """Both ends of each target, (m, 2), given ``t · se``."""
    objective, linear, paths = _parts(analysis, targets)
    theta, ends = analysis.optimum.theta, np.tile([-np.inf, np.inf], (len(targets), 1))
    for row, (a, path) in enumerate(zip(linear.matrix, paths)):
        for column, side in enumerate((-1, 1)):
            pull = side * reach[row] / (a @ path) if a.any() else 0.0
            if np.isfinite(pull) and (vertex := objective.exact(theta + pull * path, _band(objective), pull * a)):
                ends[row, column] = linear.offset[row] + a @ vertex.theta
    return np.column_stack([analysis.optimum.snapped(side, linear.matrix) for side in ends.T])


def rank_distances(analysis: Analysis, targets: Targets, null: Array) -> Array:
    """For each target, the ``t · se`` at which its interval would just reach ``null``."""
    objective, linear, paths = _parts(analysis, targets)
    theta, fuzz, distances = analysis.optimum.theta, analysis.optimum.fuzz, np.zeros(len(targets))
    assert fuzz is not None
    for row, (a, path, value) in enumerate(zip(linear.matrix, paths, null - linear.offset)):
        gap = value - a @ theta
        # The interval is closed, so at a corner of the profile the slope on the estimate's side counts.
        value -= 1e-7 * gap
        if abs(gap) > 100 * np.abs(a) @ fuzz and (
            vertex := objective.exact(theta + gap / (a @ path) * path, _band(objective), held=(a, value))
        ):
            distances[row] = abs(vertex.slope) * (a @ path)
    return distances

"""The default interval: jackknife standard error, Bell-McCaffrey df, and longer arms where the profile is flat."""

from __future__ import annotations

import numpy as np

from wilks.core.arrays import Array, nonzero
from wilks.core.units import GeneralUnits
from wilks.inference.analysis import Analysis
from wilks.inference.covariance import unit_sums
from wilks.inference.profile import profile_ends
from wilks.inference.row_sums import RowSums, power_sums
from wilks.inference.targets import Linear, Targets

_Z = 1.959963984540054
# Below this many rows times targets, every profile is computed.
_SMALL = 100_000
# The cubic's error in an arm is under 0.64 times this measure, and so under 0.1% of the width.
_NEARLY_QUADRATIC = 3e-3


def stretches(analysis: Analysis, targets: Targets) -> Array:
    """Each 95% profile arm over what a quadratic would give, but at least 1, as (m, 2)."""
    optimum, whitener = analysis.optimum, analysis.whitener()
    stretch = np.ones((len(targets), 2))
    if whitener is None or not analysis.likelihood:
        return stretch
    estimate, gradients = targets.at(optimum.theta)
    directions = gradients @ whitener.T
    length = np.linalg.norm(directions, axis=1)
    if optimum.objective.rank_scores or (optimum.objective.quadratic and isinstance(targets, Linear)):
        return stretch

    scale, pending = np.sqrt(analysis.dispersion.value), length > 0
    large = optimum.objective.n * len(targets) > _SMALL
    if (
        large
        and isinstance(targets, Linear)
        and not isinstance(units := analysis.units(), GeneralUnits)
        and units.drifts
    ):
        sums = unit_sums(analysis, clustered=False, expected=False)
        assert isinstance(sums, RowSums)
        design, stiffness, _, _, inflation, (first, second) = sums.sample(len(targets))
        bound = inflation * np.fmax(first * first / stiffness, np.abs(second))
        skew, measure = power_sums(
            design, directions @ whitener * (scale / length[:, None]), inflation * first, bound[None]
        )
        stretch += np.outer(skew / scale**2 * _Z / 6, [1, -1])
        pending &= ~(measure[:, 0] / scale**2 < _NEARLY_QUADRATIC)
    if len(rest := np.flatnonzero(pending)):
        ends = profile_ends(analysis, targets.take(rest), (_Z * scale) ** 2 / 2, precision=1e-3 * large)
        stretch[rest] = np.abs(ends.values - estimate[rest, None]) / (_Z * scale * length[rest, None])
    return np.where(scale > 0, np.maximum(stretch, 1.0), 1.0)


def skew_stretches(analysis: Analysis, targets: Targets) -> Array:
    """Least squares has no asymmetry of its own, so an average of skewed rows gets one longer arm, as (m, 2).

    That arm grows by the skewness of the estimate, ``Σu³ / (Σu²)^1.5``, which is about what the Edgeworth
    expansion of a studentised mean asks for at the 95% and 99% levels. In a slope or a difference, whose
    weights cᵢ sum to zero, skewness mostly cancels and its estimate is noise. So the correction is scaled
    by ``(Σc)² Σc⁴ / (Σc²)³``, which is 1 for a plain mean and 0 for those.
    """
    stretch, whitener = np.ones((len(targets), 2)), analysis.whitener()
    if whitener is None or analysis.sampling.serial is not None or not analysis.optimum.objective.quadratic:
        return stretch
    units, directions = analysis.units(), targets.at(analysis.optimum.theta)[1] @ whitener.T
    assert not isinstance(units, GeneralUnits)
    directions = directions / nonzero(np.linalg.norm(directions, axis=1, keepdims=True))
    slopes = directions @ whitener
    columns, mass = units.total(lambda part: [part.design.back(part.stiffness[None])[0], part.stiffness.sum()])
    totals = slopes @ columns
    if len(rows := np.flatnonzero(totals**2 > 1e-12 * mass)):
        sums, some = unit_sums(analysis, clustered=True, expected=False), directions[rows]
        skew = np.nan_to_num(sums.cubes(some) / np.vecdot(some @ sums.meat(1.0), some) ** 1.5)
        _, fourth = units.total(lambda part: power_sums(part.design, slopes[rows], None, part.stiffness[None]))
        stretch[rows] += np.maximum(
            np.outer(np.clip(skew, -1, 1) * np.minimum(totals[rows] ** 2 * fourth[:, 0], 1), [-1, 1]), 0
        )
    return stretch

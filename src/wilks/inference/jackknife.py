"""The default interval: jackknife standard error, Bell-McCaffrey df, and longer arms where the profile is flat."""

from __future__ import annotations

import numpy as np

from wilks.core.arrays import Array
from wilks.core.units import IndexUnits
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
    assert whitener is not None
    estimate, gradients = targets.at(optimum.theta)
    directions = gradients @ whitener.T
    length = np.linalg.norm(directions, axis=1)
    stretch = np.ones((len(targets), 2))
    if optimum.objective.quadratic and isinstance(targets, Linear):
        return stretch

    scale, pending = np.sqrt(analysis.dispersion.value), length > 0
    large = optimum.objective.n * len(targets) > _SMALL
    if large and isinstance(targets, Linear) and isinstance(units := analysis.units(), IndexUnits) and units.drift:
        sums = unit_sums(analysis, clustered=False, expected=False)
        assert isinstance(sums, RowSums)
        design, rows, inflation = sums.sample(len(targets))
        first, second = units.drift(rows)
        bound = inflation * np.fmax(first * first / units.stiffness[rows], np.abs(second))
        skew, measure = power_sums(
            design, directions @ whitener * (scale / length[:, None]), inflation * first, bound[None]
        )
        stretch += np.outer(skew / scale**2 * _Z / 6, [1, -1])
        pending &= ~(measure[:, 0] / scale**2 < _NEARLY_QUADRATIC)
    if len(rest := np.flatnonzero(pending)):
        ends = profile_ends(analysis, targets.take(rest), (_Z * scale) ** 2 / 2, precision=1e-3 * large)
        stretch[rest] = np.abs(ends.values - estimate[rest, None]) / (_Z * scale * length[rest, None])
    return np.where(scale > 0, np.maximum(stretch, 1.0), 1.0)

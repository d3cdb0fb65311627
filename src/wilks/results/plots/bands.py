"""A pointwise confidence band for a fitted density or survival curve, by the delta method."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy import special

from wilks.core.arrays import Array
from wilks.inference.analysis import Analysis
from wilks.inference.intervals import Method, parameter_covariance

# Far out in a tail the expansion fails, and would blow a curve that is all but zero up past the peak.
_WIDEST = 5.0


def delta_band(
    analysis: Analysis, curve: Callable[[Array], Array], level: float, *, chance: bool = False
) -> Array | None:
    """Both ends round ``curve(named parameters)``; None for a fit that has no regular covariance.

    It is made on the log scale, or the log-log scale for a ``chance``, and so holds only possible values.
    """
    optimum, named = analysis.optimum, analysis.optimum.parameters
    irregular = optimum.limits or optimum.at_bound.any() or optimum.at_edge.any() or len(optimum.null)
    if irregular or not (optimum.found and optimum.regular):
        return None
    free = np.flatnonzero(named.free)
    covariance = analysis.cached("band", lambda same: parameter_covariance(same, Method()))[np.ix_(free, free)]
    if not np.isfinite(covariance).all():
        return None

    def scaled(values: Array) -> Array:
        logs = np.log(curve(values))
        return -np.log(-logs) if chance else logs

    centre, steps = named(optimum.theta), 1e-3 * np.sqrt(covariance.diagonal())
    moves = np.eye(len(centre))[free] * steps[:, None]
    slopes = np.array([scaled(centre + move) - scaled(centre - move) for move in moves]) / (2 * steps[:, None] + 1e-300)
    se = np.sqrt(np.maximum(np.einsum("im,ij,jm->m", slopes, covariance, slopes), 0))
    # A model's own covariance is known; a sandwich is estimated from the units.
    df = np.inf if analysis.stated else max(analysis.sampling.units - 1, 1)
    arms = np.minimum(special.stdtrit(df, (1 + level) / 2) * np.where(np.isfinite(se), se, 0.0), _WIDEST)
    ends = scaled(centre) + np.outer([-1, 1], arms)
    return np.exp(-np.exp(-ends) if chance else ends)

"""A pointwise confidence band for a fitted density or survival curve, by the delta method."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy import special

from wilks.core.arrays import Array
from wilks.inference.analysis import Analysis
from wilks.inference.intervals import Method, parameter_covariance


def delta_band(
    analysis: Analysis, curve: Callable[[Array], Array], level: float, *, chance: bool = False
) -> Array | None:
    """Both ends round ``curve(named parameters)``; None for a fit that has no regular covariance.

    It is made for the curve's root, or the arcsine of that for a ``chance``, and so holds only possible values.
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
        root = np.sqrt(np.maximum(curve(values), 0))
        return np.arcsin(np.minimum(root, 1)) if chance else root

    centre, steps = named(optimum.theta), 1e-3 * np.sqrt(covariance.diagonal())
    moves = np.eye(len(centre))[free] * steps[:, None]
    slopes = np.array([scaled(centre + move) - scaled(centre - move) for move in moves]) / (2 * steps[:, None] + 1e-300)
    se = np.sqrt(np.maximum(np.einsum("im,ij,jm->m", slopes, covariance, slopes), 0))
    # A model's own covariance is known; a sandwich is estimated from the units.
    df = np.inf if analysis.stated else max(analysis.sampling.units - 1, 1)
    ends = np.maximum(scaled(centre) + special.stdtrit(df, (1 + level) / 2) * np.outer([-1, 1], se), 0)
    return np.sin(np.minimum(ends, np.pi / 2)) ** 2 if chance else ends**2

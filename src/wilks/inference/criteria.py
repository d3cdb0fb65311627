"""The effective number of parameters of a model that may be wrong."""

from __future__ import annotations

import numpy as np

from wilks.core.arrays import Array
from wilks.inference.analysis import Analysis
from wilks.inference.covariance import unit_sums


def takeuchi_trace(analysis: Analysis, standardised: Array | None) -> float:
    """``tr(H⁻¹ Σ sᵢsᵢ')`` over the independent units.

    Where a Gaussian variance was estimated, ``standardised`` holds the residuals over their
    maximum-likelihood sd, and the variance adds its own term.
    """
    analysis = analysis.joint or analysis
    if (whitener := analysis.whitener()) is None:
        return np.nan
    trace = float(np.trace(unit_sums(analysis, clustered=True, expected=False).meat(0.0))) if len(whitener) else 0.0
    if standardised is None:
        return trace
    sampling, scores = analysis.sampling, standardised**2 - 1
    if sampling.cluster is not None:
        scores = np.bincount(sampling.cluster, scores if sampling.frequency is None else scores * sampling.frequency)
    variance = -2 * analysis.optimum.value / sampling.rows
    return trace / variance + float(scores**2 @ sampling.copies()) / (2 * sampling.rows)

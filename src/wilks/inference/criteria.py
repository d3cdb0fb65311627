"""The effective number of parameters of a model that may be wrong."""

from __future__ import annotations

import numpy as np

from wilks.core.arrays import Array
from wilks.inference.analysis import Analysis
from wilks.inference.covariance import unit_sums


def takeuchi_trace(analysis: Analysis, residuals: Array | None) -> float:
    """``tr(H⁻¹ Σ sᵢsᵢ')`` over the independent units.

    Where a Gaussian variance was estimated, it adds its own term, which needs the Pearson ``residuals``.
    """
    analysis = analysis.whole
    if (whitener := analysis.whitener()) is None or analysis.optimum.objective.rank_scores or not analysis.likelihood:
        return np.nan
    trace = float(np.trace(unit_sums(analysis, clustered=True, expected=False).meat(0.0))) if len(whitener) else 0.0
    if analysis.outside is not None:
        trace += float(np.sum((analysis.optimum.parameters.basis * analysis.outside[:, None] @ whitener.T) ** 2))
    if residuals is None:
        return trace
    sampling = analysis.sampling
    variance = -2 * analysis.optimum.at.value[0] / sampling.rows
    scores = residuals**2 / variance - 1
    if sampling.cluster is not None:
        scores = np.bincount(sampling.cluster, scores if sampling.frequency is None else scores * sampling.frequency)
    return trace / variance + float(scores**2 @ sampling.copies()) / (2 * sampling.rows)

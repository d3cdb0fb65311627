"""How much each unit matters to the fit."""

from __future__ import annotations

import numpy as np

from wilks.core.arrays import Array
from wilks.core.units import IndexUnits
from wilks.errors import WilksError
from wilks.inference.analysis import Analysis
from wilks.inference.covariance import covariance, unit_sums
from wilks.inference.row_sums import RowSums
from wilks.inference.serial import whitened_scores


def _whitener(analysis: Analysis, *, expected: bool) -> Array:
    if (whitener := analysis.whitener(expected=expected)) is None or not len(whitener):
        raise WilksError("Leverage and influence need a regular optimum, which this fit lacks. Its notes say why.")
    return whitener


def leverage(analysis: Analysis) -> Array:
    """``tr(H⁻¹Hᵢ)`` for each row: the diagonal of the hat matrix, where there is one."""
    whitener, units = _whitener(analysis, expected=True), analysis.units(expected=True)
    if isinstance(units, IndexUnits):
        sums = unit_sums(analysis, clustered=False, expected=True)
        assert isinstance(sums, RowSums)
        return sums.leverage.copy()
    traces = np.concatenate([np.tensordot(units.derivatives(rows)[1], whitener.T @ whitener) for rows in units.blocks])
    return traces if analysis.sampling.frequency is None else traces / analysis.sampling.frequency


def influence(analysis: Analysis) -> Array:
    """θ less its value without each unit, as (units, p): the changes that the jackknife adds up."""
    whitener, sampling = _whitener(analysis, expected=False), analysis.sampling
    sums, scores = unit_sums(analysis, clustered=True, expected=False), whitened_scores(analysis.units(), whitener)
    if sampling.cluster is not None:
        scores = np.array([np.bincount(sampling.cluster, row) for row in scores])
    moves = (scores / sampling.copies()).T
    if isinstance(sums, RowSums):
        moves /= sums.gap(slice(None))[:, None]
    else:
        for part in [sums.indefinite] if sums.indefinite and analysis.optimum.objective.smooth else sums.spectra:
            moves[part.units] = sums.moves(part, 1.0)
    changes = moves @ whitener
    if (refits := covariance(analysis, "jackknife").refits) is not None:
        changes[refits.units] = analysis.optimum.theta - refits.theta
    changes[sums.lone_units] = np.nan if isinstance(sums, RowSums) else changes[sums.lone_units]
    return changes


def cooks_distance(analysis: Analysis) -> Array:
    """Each unit's change, squared in the metric of the model's covariance, for each parameter."""
    changes, optimum = influence(analysis), analysis.optimum
    information = optimum.objective.information(optimum.theta, optimum.at, expected=True)
    return np.vecdot(changes @ information, changes) / (analysis.dispersion.value * (~analysis.held).sum())

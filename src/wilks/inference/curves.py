"""Tests, bands and regions for a penalised fit, from its expansion at the optimum."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import special

from wilks.core.arrays import Array
from wilks.errors import WilksError
from wilks.inference.analysis import Analysis
from wilks.inference.bands import uniform_multiplier
from wilks.inference.covariance import covariance, rows_covariance
from wilks.inference.shrinkage import Shrinkage, Term, solved

# A term is tested at these fixed effective dimensions, so that no choice made on the data enters its test.
_TEST_SIZES = (1.0, 3.0, 7.0, 15.0)
# A band comes from a fit with this share of the strength, and at least this much effective dimension beyond a line.
_UNDERSMOOTHING, _LEAST_CURVATURE = 0.25, 2.0


class Expanded(NamedTuple):
    """Under any penalty S, the estimate is ``(curvature + S)⁻¹ score``. ``meat`` is the score's covariance."""

    shrinkage: Shrinkage
    score: Array
    meat: Array
    dispersion: float


@np.errstate(all="ignore")
def expanded(analysis: Analysis) -> Expanded:
    """The parts of a penalised fit that do not depend on its penalty."""

    def build(analysis: Analysis) -> Expanded:
        optimum, shrinkage = analysis.optimum, analysis.shrinkage
        assert shrinkage is not None
        spread = rows_covariance(analysis, "jackknife")
        if spread.whitener is None or analysis.held.any() or optimum.limits:
            raise WilksError(f"This needs a finite optimum inside any bounds. {' '.join(optimum.notes)}")
        whole = shrinkage.curvature + shrinkage.matrix
        root, scale = np.linalg.inv(spread.whitener), analysis.dispersion.value
        meat = (
            scale * shrinkage.curvature
            if analysis.stated and not analysis.sampling.dependent
            else root @ spread.meat @ root.T
        )
        return Expanded(shrinkage, whole @ optimum.theta + optimum.at.gradient[0], meat, scale)

    return analysis.cached("expanded", build)


def _alone(parts: Expanded, term: Term) -> tuple[Array, Array, Array]:
    """The term's score with the others fitted, its covariance and its curvature."""
    shrinkage, mine = parts.shrinkage, term.columns
    others = np.setdiff1d(np.arange(len(parts.score)), mine)
    contrast, penalty = np.eye(len(parts.score))[mine], shrinkage.matrix[np.ix_(others, others)]
    rest = shrinkage.curvature[np.ix_(others, others)] + penalty
    contrast[:, others] = -solved(rest, shrinkage.curvature[np.ix_(others, mine)]).T
    spread = (
        contrast @ parts.meat @ contrast.T + parts.dispersion * contrast[:, others] @ penalty @ contrast[:, others].T
    )
    return contrast @ parts.score, spread, contrast @ shrinkage.curvature[:, mine]


def _directions(curvature: Array, term: Term) -> tuple[Array, Array]:
    """Axes in which the curvature is the identity, smoothest first, and the penalty along each."""
    from scipy.linalg import eigh

    both = (curvature.diagonal() > 0) & (term.matrix.diagonal() > 0)
    scale = np.exp(np.log(curvature.diagonal()[both] / term.matrix.diagonal()[both]).mean()) if both.any() else 1.0
    whole = curvature + scale * term.matrix
    shares, axes = eigh(scale * term.matrix, whole + 1e-12 * np.diag(np.abs(whole.diagonal())))
    seen = shares < 1 - 1e-9
    shares = np.where(np.arange(len(shares)) < len(shares) - term.rank, 0.0, np.maximum(shares, 1e-15))[seen]
    return axes[:, seen] / np.sqrt(1 - shares), shares / (1 - shares) / scale


def _strength_for(penalties: Array, size: float) -> float:
    """The strength at which the effective dimension is ``size``, as nearly as it can be."""
    if not (positive := penalties[penalties > 0]).size:
        return 0.0
    grid = np.geomspace(1e-3 / positive.max(), 1e3 / positive.min(), 400)
    return float(np.exp(np.interp(-size, -(1 / (1 + grid[:, None] * penalties)).sum(1), np.log(grid))))


@np.errstate(all="ignore")
def term_test(analysis: Analysis, term: Term) -> float:
    """The p-value of a smooth term being zero: score tests at several fixed smoothnesses, joined by Cauchy's rule."""
    score, spread, curvature = _alone(expanded(analysis), term)
    axes, penalties = _directions((curvature + curvature.T) / 2, term)
    if not len(penalties):
        return np.nan
    z, spread, p = axes.T @ score, axes.T @ spread @ axes, []
    slopes = np.zeros((1, len(analysis.optimum.theta)))
    slopes[0, term.columns] = curvature @ axes[:, 0]
    df = _freedom(analysis, slopes)[0]
    for size in (size for size in _TEST_SIZES if size == 1 or size < min(2 * len(z), df)):
        shares = 1 / (1 + _strength_for(penalties, size) * penalties) if term.rank else 1.0 * (np.arange(len(z)) < size)
        weighted = spread * np.sqrt(np.outer(shares, shares))
        mean, count = np.trace(weighted), np.trace(weighted) ** 2 / (weighted**2).sum()
        p.append(special.fdtrc(count, min(df, 1e9), shares @ z**2 / mean))
    joined = np.mean(1 / np.tan(np.pi * np.clip(p, 1e-300, 0.99)))
    return float(np.arctan2(1, joined) / np.pi)


def _freedom(analysis: Analysis, slopes: Array) -> Array:
    if analysis.stated and not analysis.sampling.dependent:
        return np.full(len(slopes), analysis.dispersion.df)
    return covariance(analysis, "jackknife").df(slopes)


@np.errstate(all="ignore")
def band(analysis: Analysis, slopes: Array, alpha: float, seed: int) -> Array:
    """(2, m) ends that cover every ``slopes @ θ`` at once.

    They come from a less smooth fit, whose bias is small beside its error, and are stretched to hold the estimate.
    """
    parts, estimate = expanded(analysis), slopes @ analysis.optimum.theta
    shrinkage = parts.shrinkage
    penalty = shrinkage.matrix.copy()
    for term, strength in zip(shrinkage.terms, shrinkage.strengths):
        if term.smooth and term.rank and slopes[:, term.columns].any():
            curvature = _alone(parts, term)[2]
            penalties = _directions((curvature + curvature.T) / 2, term)[1]
            lighter = min(
                _UNDERSMOOTHING * strength, _strength_for(penalties, (penalties == 0).sum() + _LEAST_CURVATURE)
            )
            penalty[np.ix_(term.columns, term.columns)] = lighter * term.matrix
    weights = solved(shrinkage.curvature + penalty, slopes.T).T
    spread = weights @ (parts.meat + parts.dispersion * penalty) @ weights.T
    df = _freedom(analysis, weights @ (shrinkage.curvature + shrinkage.matrix))
    arms = uniform_multiplier(spread, alpha, df, seed) * np.sqrt(spread.diagonal())
    centre = weights @ parts.score
    return np.array([np.minimum(centre - arms, estimate), np.maximum(centre + arms, estimate)])


@np.errstate(all="ignore")
def region_cutoff(analysis: Analysis, alpha: float) -> float:
    """The quantile of ``2 (L_S(estimate) - L_S(target))``, a weighted sum of chi-squares."""
    from scipy.optimize import brentq

    from wilks.inference.goodness import weighted_tail

    parts, whitener = expanded(analysis), analysis.whitener()
    assert whitener is not None
    weights = np.maximum(np.linalg.eigvalsh(whitener @ parts.meat @ whitener.T), 0)
    if not weights.any():
        return 0.0
    weights = weights[weights > 1e-12 * weights.max()]
    most = weights.max() * special.chdtri(len(weights), alpha)
    cutoff = brentq(lambda c: weighted_tail(c, weights) - alpha, 1e-9 * most, 1.5 * most, rtol=1e-10)
    # The weights are estimated, unless the noise was stated.
    count, df = weights.sum() ** 2 / (weights @ weights), analysis.dispersion.df
    df = df if analysis.stated and not analysis.sampling.dependent else min(df, analysis.sampling.units - 1)
    return cutoff * (special.fdtri(count, df, 1 - alpha) * count / special.chdtri(count, alpha) if df < 1e10 else 1.0)

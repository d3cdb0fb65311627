"""Tests, bands and regions for a penalised fit, from its expansion at the optimum."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import special

from wilks.core.arrays import Array
from wilks.errors import WilksError
from wilks.inference.analysis import Analysis
from wilks.inference.bands import uniform_multiplier
from wilks.inference.covariance import Covariance, rows_covariance
from wilks.inference.shrinkage import Shrinkage, Term, solved

# A term is tested at these fixed effective dimensions, so that no choice made on the data enters its test.
_TEST_SIZES = (1.0, 3.0, 7.0, 15.0)
# A band comes from a fit with this share of the strength, and at least this effective dimension.
_UNDERSMOOTHING, _BAND_SIZE = 0.25, 6.0
# The effective dimension at which curves no longer leave their shape to be taken up by a coefficient.
_CONTROL_SIZE = 12.0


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
        meat = scale * shrinkage.curvature if _by_model(analysis) else root @ spread.meat @ root.T
        scale *= _design_effect(analysis, spread)
        return Expanded(shrinkage, whole @ optimum.theta + optimum.at.gradient[0], meat, scale)

    return analysis.cached("expanded", build)


def _by_model(analysis: Analysis) -> bool:
    """Whether the noise is what the user stated, and so needs no sandwich."""
    return bool(analysis.stated) and not analysis.sampling.dependent


def _design_effect(analysis: Analysis, rows: Covariance) -> float:
    """How many times dependence raises the variance. A tuned penalty, and so its bias, grows in step."""
    assert analysis.shrinkage is not None
    if not (analysis.sampling.dependent and any(term.smooth for term in analysis.shrinkage.terms)):
        return 1.0
    return float(np.fmax(np.trace(rows.meat) / (analysis.dispersion.value * analysis.shrinkage.edf.sum()), 1.0))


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
    curvature = contrast @ shrinkage.curvature[:, mine]
    return contrast @ parts.score, spread, (curvature + curvature.T) / 2


def _directions(curvature: Array, term: Term) -> tuple[Array, Array]:
    """Axes in which the curvature is the identity, smoothest first, and the penalty along each."""
    from scipy.linalg import eigh

    scale = term.reference(curvature.diagonal())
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
    axes, penalties = _directions(curvature, term)
    if not len(penalties):
        return np.nan
    if not term.rank:
        axes = axes @ np.linalg.eigh(axes.T @ spread @ axes)[1]
    slopes = np.zeros((len(penalties), len(analysis.optimum.theta)))
    slopes[:, term.columns] = (curvature @ axes).T
    z, spread, df, p = axes.T @ score, axes.T @ spread @ axes, _freedom(analysis, slopes, lone=False), []
    # A direction that rests on a row or two, as one far outlier's does, can only add noise.
    usable, errors = df >= min(3.0, df.max()), np.sqrt(spread.diagonal())
    z, df, penalties = (z / errors)[usable], df[usable], penalties[usable]
    spread = (spread / errors / errors[:, None])[usable][:, usable]
    sizes = [size for size in _TEST_SIZES if size == 1 or size < min(2 * len(z), df.max())]
    for size in sizes if term.rank else [np.inf]:
        shares = 1 / (1 + _strength_for(penalties, size) * penalties)
        weighted = spread * np.sqrt(np.outer(shares, shares))
        mean, count = np.trace(weighted), np.trace(weighted) ** 2 / (weighted**2).sum()
        p.append(special.fdtrc(count, min(shares.sum() / (shares @ (1 / df) + 1e-300), 1e9), shares @ z**2 / mean))
    joined = np.mean(1 / np.tan(np.pi * np.clip(p, 1e-300, 0.99)))
    return float(np.arctan2(1, joined) / np.pi)


def _freedom(analysis: Analysis, slopes: Array, *, lone: bool = True) -> Array:
    """Degrees of freedom; with ``lone``, one for whatever touches a direction that a single unit determines."""
    if _by_model(analysis):
        return np.full(len(slopes), analysis.dispersion.df)
    spread = rows_covariance(analysis, "jackknife")
    return (spread if lone else replace(spread, lone=None)).df(slopes)


def _lighter(parts: Expanded, names: Collection[str], size: float) -> Array:
    """The penalty with these curves at a share of their strength, or less if that is needed to reach ``size``."""
    shrinkage, penalty = parts.shrinkage, parts.shrinkage.matrix.copy()
    for term, strength in zip(shrinkage.terms, shrinkage.strengths):
        if term.smooth and term.rank and term.name in names:
            least = _strength_for(_directions(_alone(parts, term)[2], term)[1], max(size, 2.0))
            lighter = min(_UNDERSMOOTHING * strength / (25 if term.skewed else 1), least)
            penalty[np.ix_(term.columns, term.columns)] = lighter * term.matrix
    return penalty


@np.errstate(all="ignore")
def bias_allowance(analysis: Analysis, rows: Covariance) -> Array:
    """What a penalty's bias adds to the middle of the sandwich, in whitened coordinates.

    A coefficient whose column follows a curve takes up whatever smoothing removes from that curve. So it gets the
    variance that it has beside much less smooth curves, and the square of how far it moves there.
    """
    shrinkage, whitener = analysis.shrinkage, rows.whitener
    assert shrinkage is not None
    assert whitener is not None
    usual = analysis.dispersion.value * _design_effect(analysis, rows) * whitener @ shrinkage.pull @ whitener.T
    curved = [term for term in shrinkage.terms if term.smooth and term.rank]
    plain = np.setdiff1d(np.arange(len(shrinkage.edf)), [k for term in shrinkage.terms for k in term.columns])
    if not curved or len(plain) < 2 or analysis.held.any() or analysis.optimum.limits:
        return usual
    parts, size = expanded(analysis), min(_CONTROL_SIZE, analysis.sampling.units / (4 * len(curved)))
    penalty = _lighter(parts, [term.name for term in curved], size)
    weights = solved(shrinkage.curvature + penalty, np.eye(len(penalty))[:, plain]).T
    moved = weights @ parts.score - analysis.optimum.theta[plain]
    axes, root = np.linalg.qr(whitener[:, plain])
    wanted = weights @ (parts.meat + parts.dispersion * penalty) @ weights.T + np.outer(moved, moved)
    wanted = np.linalg.solve(root.T, np.linalg.solve(root.T, wanted).T)
    sizes, turns = np.linalg.eigh(wanted - axes.T @ (rows.meat + usual) @ axes)
    return usual + (axes @ turns * np.maximum(sizes, 0)) @ (axes @ turns).T


@np.errstate(all="ignore")
def band(analysis: Analysis, slopes: Array, alpha: float, seed: int) -> Array:
    """(2, m) ends that cover every ``slopes @ θ`` at once.

    They come from a less smooth fit, whose bias is small beside its error.
    """
    parts = expanded(analysis)
    shrinkage = parts.shrinkage
    used = [term.name for term in shrinkage.terms if slopes[:, term.columns].any()]
    penalty = _lighter(parts, used, min(_BAND_SIZE, analysis.sampling.units / 3))
    weights = solved(shrinkage.curvature + penalty, slopes.T).T
    spread = weights @ (parts.meat + parts.dispersion * penalty) @ weights.T
    df = _freedom(analysis, weights @ (shrinkage.curvature + shrinkage.matrix))
    arms = uniform_multiplier(spread, alpha, df, seed) * np.sqrt(spread.diagonal())
    centre = weights @ parts.score
    return np.array([centre - arms, centre + arms])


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
    df = df if _by_model(analysis) else min(df, analysis.sampling.units - 1)
    return cutoff * (special.fdtri(count, df, 1 - alpha) * count / special.chdtri(count, alpha) if df < 1e10 else 1.0)

"""Whether the scores vary as much as the curvature says that they should (White 1982)."""

from __future__ import annotations

import numpy as np
from scipy import special

from wilks.core.arrays import Array
from wilks.inference.analysis import Analysis
from wilks.inference.covariance import Covariance, covariance
from wilks.inference.serial import whitened_scores
from wilks.inference.targets import Linear

#: Variances that differ by less than this factor are not worth a warning.
_FACTOR = 1.5
_CHANCE = 0.01
_SUSPECTS = 8


def sandwich(analysis: Analysis) -> Covariance:
    """One that is about unbiased if the model is right, and allows for any declared dependence."""
    sampling = analysis.sampling
    return covariance(analysis, "HAC" if sampling.serial is not None else "HC2" if sampling.cluster is None else "CR2")


def variance_ratios(analysis: Analysis) -> Array:
    """The eigenvalues of ``H⁻¹ Σ sᵢsᵢ'``, in rising order. They are near 1 if the model is right."""
    return np.maximum(np.linalg.eigvalsh(sandwich(analysis).meat), 0) / analysis.dispersion.value


def worst_ratio(analysis: Analysis) -> tuple[str, float] | None:
    """The parameter whose sandwich variance is furthest from the model's, and their ratio, if it is beyond chance.

    Single parameters are tested, because the extreme eigenvalues stray from 1 as the dimension grows.
    """
    named, robust = analysis.optimum.parameters, sandwich(analysis)
    free = np.flatnonzero(named.free)
    targets = Linear.named(analysis.optimum, free)
    ratio = robust.variance(targets, targets.matrix) / covariance(analysis, "model").variance(targets, targets.matrix)
    size = np.nan_to_num(np.abs(np.log(ratio)), posinf=0.0)
    suspects = np.argsort(-size)[: min(_SUSPECTS, (size > np.log(_FACTOR)).sum())]
    if not len(suspects) or robust.whitener is None:
        return None
    gradients, ratio, copies = targets.matrix[suspects], ratio[suspects], analysis.sampling.copies()
    squares = whitened_scores(analysis.units(expected=True), gradients @ robust.whitener.T @ robust.whitener) ** 2
    shares = squares / copies / (squares / copies).sum(1, keepdims=True)
    # A ratio is as uncertain as the design makes it, or as the scores' own tails do if that is more.
    by_tails = 2 / np.maximum((shares**2 / copies).sum(1) - 1 / copies.sum(), 1e-300)
    df = np.fmin(robust.df(gradients), by_tails)
    tail = 2 * np.minimum(special.chdtrc(df, df * ratio), special.chdtr(df, df * ratio))
    beyond = np.flatnonzero((tail < _CHANCE / len(free)) & (df >= 4))
    return (named.names[free[suspects[beyond[0]]]], float(ratio[beyond[0]])) if len(beyond) else None

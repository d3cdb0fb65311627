"""Goodness of fit, with a p-value that allows for the fitted parameters.

Each row has some features g, whose mean is zero if the model is right. The statistic is the squared length of their
sum, once the part that the scores s can explain is taken out. In large samples that is a weighted sum of
chi-squares, whose weights are the eigenvalues of the covariance of what is left (Neyman 1959; Durbin 1973).
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import special

from wilks.core.arrays import Array, nonzero
from wilks.errors import WilksError
from wilks.inference.joint import Test
from wilks.inference.sampling import Sampling

TERMS = 20
#: The probabilities at which a distribution is cut into cells, fine enough to stand for it.
LEVELS = np.sin(np.linspace(0, np.pi / 2, 201)[1:-1]) ** 2
_ORDERS = np.arange(1, TERMS + 1)
_SCALE = np.sqrt((2 * _ORDERS + 1) / (_ORDERS * (_ORDERS + 1)))


class Discrepancy(NamedTuple):
    """Sums over the rows of ``(g, s)``, with the features first."""

    name: str
    features: int
    observed: Array
    #: The sum of their outer products that the model expects, and the covariance of ``observed``.
    expected: Array
    covariance: Array


def smooth_features(low: Array, high: Array | None = None) -> Array:
    """Legendre's polynomials of the cdf, along a new last axis; or their means over its step from low to high.

    They are scaled so that the squares of their sums add up to n times the statistic of Anderson and Darling.
    """
    middle = np.polynomial.legendre.legvander(2 * low - 1 if high is None else low + high - 1, TERMS)[..., 1:]
    if high is None:
        return middle * _SCALE
    values = np.polynomial.legendre.legvander(2 * np.array([low, high]) - 1, TERMS + 1)
    first, last = (values[..., 2:] - values[..., :-2]) / (4 * _ORDERS + 2)
    width = (high - low)[..., None]
    return np.where(width > 1e-7, (last - first) / nonzero(width), middle) * _SCALE


def from_rows(terms: Array, features: int, weights: Array | None, sampling: Sampling) -> tuple[Array, Array]:
    """The expectation and covariance as the rows themselves show them, for when the model cannot say."""
    weighted = terms if weights is None else terms * weights[:, None]
    expected, groups, copies = weighted.T @ terms, sampling.cluster, sampling.copies()
    inverse = _inverse(expected[features:, features:])
    leverage = np.vecdot(weighted[:, features:] @ inverse, terms[:, features:])
    if sampling.serial is not None:
        groups = sampling.serial // int(np.ceil(2.5 * (sampling.serial.max() + 1) ** (1 / 3)))
    if groups is not None:
        weighted, leverage = np.array([np.bincount(groups, v) for v in weighted.T]).T, np.bincount(groups, leverage)
        copies = np.ones(len(leverage))
    # As in the jackknife, a unit's residual is enlarged by as much as the fit has shrunk it.
    residuals = weighted[:, :features] - weighted[:, features:] @ inverse @ expected[features:, :features]
    h = np.clip(leverage / copies, 0, 0.9)[:, None]
    weighted = np.hstack([weighted[:, :features] + residuals * (h / (1 - h)), weighted[:, features:]])
    return expected, (weighted.T / copies) @ weighted


def _inverse(information: Array) -> Array:
    size = np.sqrt(nonzero(information.diagonal()))
    return np.linalg.pinv(information / size / size[:, None], rtol=1e-10, hermitian=True) / size / size[:, None]


def goodness_test(found: Discrepancy) -> Test:
    """The test of a discrepancy."""
    j = found.features
    left = np.hstack([np.eye(j), -found.expected[:j, j:] @ _inverse(found.expected[j:, j:])])
    weights = np.linalg.eigvalsh(left @ found.covariance @ left.T)
    weights = weights[weights > 1e-11 * found.covariance.diagonal()[:j].max()]
    if not len(weights):
        raise WilksError("The model has as many parameters as the data have separate counts, so any data would fit it.")
    statistic = float(np.sum((left @ found.observed) ** 2))
    df = round(weights.sum() ** 2 / (weights @ weights))
    promise = "asymptotic, allowing for the fitted parameters"
    return Test(
        "the fitted distribution", statistic, (df, np.inf), weighted_tail(statistic, weights), found.name, promise
    )


def weighted_tail(statistic: float, weights: Array) -> float:
    """``P(Σ weights χ²₁ > statistic)``, by a saddlepoint approximation that holds far out too (Kuonen 1999)."""
    from scipy.optimize import brentq

    q, weights = statistic / weights.max(), weights / weights.max()
    if np.ptp(weights) < 1e-6 or not 1e-12 < q < 1e12:
        return float(special.chdtrc(len(weights), np.nan_to_num(q, nan=np.inf)))
    t = brentq(lambda t: (weights / (1 - 2 * t * weights)).sum() - q, -len(weights) / q, 0.5 - 0.25 / q, xtol=1e-14)
    bend = 2 * ((weights / (1 - 2 * t * weights)) ** 2).sum()
    if abs(t) * np.sqrt(bend) < 1e-3:
        return float(special.ndtr(-t * np.sqrt(bend) - 4 / 3 * (weights**3).sum() / bend**1.5))
    root = np.sign(t) * np.sqrt(2 * t * q + np.log1p(-2 * t * weights).sum())
    return float(special.ndtr(-root - np.log(t * np.sqrt(bend) / root) / root))

"""The critical value of a band that covers a whole curve at once."""

from __future__ import annotations

import numpy as np
from scipy import special

from wilks.core.arrays import Array, nonzero

_DRAWS = 4000


def uniform_multiplier(covariance: Array, alpha: float, df: Array | float = np.inf, seed: int = 0) -> Array:
    """How many standard errors the band needs at each of m places, given the estimates' (m, m) covariance.

    It is the 1 - ``alpha`` quantile of the largest standardised error of a Gaussian curve, moved to the t scale of
    each place's ``df``. The draws use the symmetric root, so a change of rounding cannot change them.
    """
    size = np.sqrt(nonzero(np.maximum(covariance.diagonal(), 0)))
    values, axes = np.linalg.eigh(covariance / size / size[:, None])
    kept = values > 1e-10 * values[-1]
    draws = np.random.default_rng(seed).standard_normal((_DRAWS, len(size)))
    largest = np.abs((draws @ axes[:, kept] * np.sqrt(values[kept])) @ axes[:, kept].T).max(1)
    one, bonferroni = -special.ndtri(alpha / 2), -special.ndtri(alpha / 2 / len(size))
    z = np.clip(np.quantile(largest, 1 - alpha), one, bonferroni) if alpha * _DRAWS >= 10 else bonferroni
    return -special.stdtrit(df, special.ndtr(-z)) + np.zeros(len(size))

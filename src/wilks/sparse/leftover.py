"""Effects that are each too weak to detect can still show together, as residuals that are alike in rows that are."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from wilks.core.arrays import Array, blocks, nonzero, spaced_rows
from wilks.inference.sampling import Sampling
from wilks.sparse.pilot import by_cluster

# The logistic function is close to the normal distribution function of this multiple of its argument.
_PROBIT = 16 * math.sqrt(3) / (15 * math.pi)
_MOST_LOST = 0.75
_MOST_ROWS = 1000


class Leftover(NamedTuple):
    """The variance of the part of the index that a fit has left out, and its standard error if there is none."""

    variance: float = 0.0
    se: float = 0.0

    @property
    def plain(self) -> bool:
        """Whether the data suggest that there is such a part."""
        return self.variance > 2.5 * self.se

    @property
    def attenuation(self) -> float:
        """How many times larger a logistic coefficient may be with that part in the model (Zeger et al. 1988).

        The variance is itself measured on the shrunken scale.
        """
        return float((1 - np.clip(_PROBIT**2 * (self.variance + self.se), 0, _MOST_LOST)) ** -0.5)


def leftover(x: Array, residuals: Array, leverage: Array, sampling: Sampling) -> Leftover:
    """Regress the products of independent rows' residuals on those of their columns (Haseman and Elston 1972).

    ``x`` is (p, n). It and the residuals are what the fit leaves, times the roots of the rows' curvatures.
    """
    n, cluster = len(residuals), sampling.cluster
    copies = np.ones(n) if sampling.frequency is None else sampling.frequency
    if cluster is None:
        scores, units = x * (residuals / np.sqrt(np.maximum(copies - leverage, 0.1))), np.arange(n)
        spread, squares = _products(scores, units, copies), _products(x, units, copies)
    else:
        scores = by_cluster(x * residuals, cluster) / np.sqrt(max(1 - leverage.sum() / sampling.units, 0.1))
        spread = _products(scores, np.arange(sampling.units), np.ones(sampling.units))
        squares = _products(x, cluster, np.ones(n))
    unit = len(x) / nonzero(squares)
    return Leftover(float((((x @ residuals) ** 2).sum() - (scores**2).sum()) * unit), float(np.sqrt(2 * spread) * unit))


def _products(x: Array, units: Array, copies: Array) -> Array:
    """The sum of the squared products of rows from different units. Among many rows, some stand for the rest."""
    n, found = len(units), 0.0
    some = spaced_rows(n, n if n < 2 * _MOST_ROWS else _MOST_ROWS)
    for part in blocks(len(some), 2_000_000 // n):
        rows = some[part]
        found += ((x[:, rows].T @ x) ** 2 * (1 - (units[rows, None] == units) / copies[rows, None])).sum()
    return np.asarray(found * n / len(some))

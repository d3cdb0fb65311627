"""The sums behind a regression's measures of fit. Each is over the rows of one part, which may be all."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from wilks.core.arrays import Array
from wilks.core.objective import weighted
from wilks.models.families import Binomial, Family

if TYPE_CHECKING:
    from wilks.models.regression import Regression


def explainable(part: Regression) -> Array:
    """The response, less the user's own offset where that adds to it."""
    if part.offset is None or not part.family.quadratic:
        return part.y
    return part.y - part.offset + (0 if part.shift is None else part.shift)


def mean_sums(part: Regression) -> list[float]:
    """The two sums whose ratio is the weighted mean of that."""
    return [part.weighted_sum(explainable(part)), part.weighted_sum(np.ones(len(part.y)))]


def fitted_sums(part: Regression, family: Family, theta: Array) -> list[float]:
    """The log-likelihood less its constants, the deviance, and Pearson's chi-square."""
    y, eta = part.y, part.index_of(theta)
    mean = family.link.mean(eta)
    terms = (
        family.derivatives(y, eta)[0],
        family.deviance(y, eta),
        np.nan_to_num((y - mean) ** 2 / family.variance(mean)),
    )
    return list(map(part.weighted_sum, terms))


def count_sums(part: Regression, family: Family, theta: Array | None) -> list[float]:
    """The events, the trials without one, the counts that are not whole, the constants; then those at a fit."""
    y, rows, trials = part.y, part.rows, 1.0 if part.trials is None else part.trials
    if not isinstance(family, Binomial):
        terms = -special.gammaln(y + 1)
    elif part.trials is None:
        terms = np.zeros(len(y))
    else:
        terms = -np.log1p(trials) - special.betaln(trials * y + 1, trials * (1 - y) + 1)
    sums = (
        rows.total(trials * y),
        rows.total(trials * (1 - y)),
        (y != np.round(y)).sum(),
        weighted(terms, rows.weights).sum(),
    )
    return [*map(float, sums), *([] if theta is None else fitted_sums(part, family, theta))]

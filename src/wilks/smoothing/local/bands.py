"""Bands by robust bias correction: a polynomial of higher degree in the same windows, with its own standard error."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from wilks.core.arrays import Array, nonzero
from wilks.errors import WilksError
from wilks.inference.bands import uniform_multiplier
from wilks.smoothing.local.local_fit import LeastSquares, LocalFit
from wilks.smoothing.local.windows import Windows

MOST_TERMS = 70
#: Past this many places, Bonferroni's bound is within a few percent of the simulated multiplier.
_SIMULATED = 300
_PLACES_PER_WINDOW = 10


def contrast(windows: Windows, term: tuple[int, ...], count: int) -> Array:
    """For each of ``count`` points, the combination of coefficients that is the derivative by these columns."""
    factor = math.prod(math.factorial(term.count(k)) for k in set(term)) / np.prod(windows.cells.spread[list(term)])
    return np.tile(factor * (np.arange(len(windows.terms)) == windows.terms.index(term)), (count, 1))


@dataclass(frozen=True)
class Corrected:
    """The fit of higher degree, and the variance of each cell's y: by residuals, and by the model if there is one."""

    fit: LocalFit
    variances: list[Array]

    @classmethod
    def of(cls, fit: LocalFit) -> Corrected:
        """The correction of this fit. An even degree has the bias of the next, so it rises by two."""
        fit = replace(fit, stretch=None)
        cells, stated = fit.loss.linearised(fit)
        windows = replace(fit.windows, cells=cells, degree=fit.windows.degree // 2 * 2 + 2)
        if (count := len(windows.terms)) > MOST_TERMS:
            raise WilksError(
                f"A band here needs a polynomial of {count:,} terms, and {MOST_TERMS} is the most. Use fewer columns "
                "or a lower degree."
            )
        if cells.count.sum() <= count + 1:
            raise WilksError(f"A band at this degree needs at least {count + 2} rows. Use a lower degree or more data.")
        corrected = LocalFit(windows, LeastSquares())
        return cls(corrected, [corrected.variances(), *([] if stated is None else [stated])])

    def moments(self, points: Array, contrasts: Array) -> tuple[Array, Array, Array]:
        """The centre at each point, its standard error, and that error's degrees of freedom."""
        cells, found = self.fit.cells, np.empty((3, len(points)))
        even = cells.squares / cells.weight**2
        for window in self.fit.windows.around(points):
            shares, index = window.shares(cells.weight, contrasts[window.points]), window.index
            size = nonzero(np.abs(shares).max(1))
            squares = (shares / size[:, None]) ** 2
            variance = np.max([(squares * variance[index]).sum(1) for variance in self.variances], 0)
            parts = squares * even[index]
            df = parts.sum(1) ** 2 / nonzero((parts**2 / cells.count[index]).sum(1))
            found[:, window.points] = (shares * cells.y[index]).sum(1), size * np.sqrt(variance), np.maximum(df, 1)
        return found[0], found[1], found[2]

    def critical(self, places: Array, contrasts: Array, alpha: float, seed: int) -> float:
        """The number of Gaussian standard errors that covers all these places at once."""
        if len(places) > _SIMULATED:
            return float(-special.ndtri(alpha / 2 / len(places)))
        cells = self.fit.cells
        noise, loadings = np.sqrt(self.variances[-1]), np.zeros((len(places), len(cells.y)))
        for window in self.fit.windows.around(places):
            shares = window.shares(cells.weight, contrasts[window.points]) * noise[window.index]
            loadings[window.points[:, None], window.index] = shares / nonzero(np.abs(shares).max(1))[:, None]
        covariance = loadings @ loadings.T
        return float(uniform_multiplier(covariance + 1e-30 * np.eye(len(places)), alpha, seed=seed)[0])

    @cached_property
    def places(self) -> Array:
        """Points close enough together to stand for the whole curve of one column."""
        windows, x = self.fit.windows, self.fit.cells.x[:, 0]
        half_width = windows.bandwidth[0] * math.sqrt(5 * windows.kernel.variance)
        step = min(half_width / _PLACES_PER_WINDOW, windows.cells.spread[0] / 40)
        # Equal steps along the data, in which a gap counts as one window at most.
        along = np.r_[0, np.cumsum(np.minimum(np.diff(x), step * _PLACES_PER_WINDOW))]
        count = min(int(along[-1] / step + 0.382) + 2, 100_000)
        return np.interp(np.linspace(0, along[-1], count), along, x)[:, None]

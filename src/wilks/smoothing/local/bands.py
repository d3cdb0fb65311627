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
from wilks.smoothing.local.likelihood import Likelihood
from wilks.smoothing.local.local_fit import LeastSquares, LocalFit
from wilks.smoothing.local.quantile import Quantile

MOST_TERMS = 70
#: Past this many places, Bonferroni's bound is within a tenth of the simulated multiplier, and far cheaper.
_SIMULATED = 128
_PLACES_PER_WINDOW = 10
_LENT_DF = 6


@dataclass(frozen=True)
class Bands:
    """A fit; the least-squares fit of higher degree that corrects it; and two variances of each of that one's cells.

    The first is from the cell's own residuals, and holds however the noise varies. It is too small just when skewed
    noise pulls the fit to its short side. The second is the model's, or for a mean that of the neighbourhood.
    """

    fit: LocalFit
    corrected: LocalFit
    own: Array
    shared: Array

    @classmethod
    def of(cls, fit: LocalFit) -> Bands:
        """Those of this fit, at its global bandwidth. An even degree has the bias of the next, so it rises by two."""
        fit = replace(fit, stretch=None)
        degree = fit.windows.degree // 2 * 2 + 2
        if (count := math.comb(degree + len(fit.cells.width), degree)) > MOST_TERMS:
            raise WilksError(
                f"A band here needs a polynomial of {count:,} terms, and {MOST_TERMS} is the most. Use fewer columns "
                "or a lower degree."
            )
        if fit.cells.count.sum() <= count + 1:
            raise WilksError(f"A band at this degree needs at least {count + 2} rows. Use a lower degree or more data.")
        cells, stated = fit.loss.linearised(fit)
        corrected = LocalFit(replace(fit.windows, cells=cells, degree=degree), LeastSquares())
        own = corrected.variances()
        return cls(fit, corrected, own, corrected.neighbourly(own, 2) if stated is None else stated)

    def ends(self, points: Array, term: tuple[int, ...], z: float) -> Array:
        """(2, m): the band of ``z`` Gaussian standard errors, for the curve or its derivative by these columns."""
        contrasts, offset = self._contrasts(points, term)
        centre, own, shared, df = _moments(self.corrected, points, contrasts, self.own, self.shared)
        # One or two residuals say little, so they are pooled with the shared variance, which rests on more rows.
        lent = np.clip(self.fit.cells.count.sum() - len(self.corrected.windows.terms) - df, 0, _LENT_DF)
        own = np.sqrt((df * own**2 + lent * shared**2) / (df + lent))
        reach = np.max([own, shared] * -special.stdtrit([df + lent, 2 * df + lent], special.ndtr(-z)), 0)
        ends = centre + offset + np.array([-reach, reach])
        if isinstance(loss := self.fit.loss, Quantile):
            # With no row beyond the quantile, it could lie any way further out, and have any slope.
            bare, inner = loss.beyond(self.fit, points) < 1, int(loss.quantile < 0.5)
            ends[0, bare & bool(term or loss.quantile <= 0.5)] = -np.inf
            ends[1, bare & bool(term or loss.quantile >= 0.5)] = np.inf
            if not term and self._steadier:
                ends[inner] = self._steadier.ends(points, term, z)[inner]
        if term or not isinstance(loss, Likelihood):
            return ends
        ends = np.sort(loss.limit(ends), 0)
        if (rare := loss.rare(self.fit, points)).any():
            ends[:, rare] = self._of_rare_events(points[rare], z, loss.family.limits[1])
        return ends

    @cached_property
    def _steadier(self) -> Bands | None:
        """Those of a less extreme quantile, whose inner limit is also one for this quantile."""
        other = self.fit.loss.steadier(self.fit) if isinstance(self.fit.loss, Quantile) else None
        return Bands.of(replace(self.fit, loss=other)) if other else None

    def _of_rare_events(self, points: Array, z: float, most: float) -> Array:
        """With almost no events the link's scale is useless. Wilson's score interval bounds the mean on its own."""
        cells = self.fit.cells
        plain = LocalFit(replace(self.corrected.windows, cells=cells), LeastSquares())
        contrasts = np.tile(plain.windows.contrast(()), (len(points), 1))
        mean, error, _, _ = _moments(plain, points, contrasts, 1 / cells.size, 1 / cells.size)
        mirrored, k = mean > most / 2, (z * error) ** 2
        mean = np.maximum(np.where(mirrored, most - mean, mean), 0)
        upper = (mean + k / 2 + np.sqrt(k * mean * (1 - mean / most) + k * k / 4)) / (1 + k / most)
        return np.where(mirrored, [most - upper, np.full_like(k, most)], [np.zeros_like(k), upper])

    def _contrasts(self, points: Array, term: tuple[int, ...]) -> tuple[Array, Array | float]:
        """What a band is for, as a combination of coefficients plus a constant: through a link, by the delta method."""
        contrasts = np.tile(self.corrected.windows.contrast(term), (len(points), 1))
        if not term or not isinstance(loss := self.fit.loss, Likelihood):
            return contrasts, 0.0
        coefficients = self.fit.solved(points)[:, :-1]
        _, slope, bend = loss.mean(coefficients[:, 0])
        contrasts *= slope[:, None]
        contrasts[:, 0] = bend * (coefficients @ self.fit.windows.contrast(term))
        return contrasts, -contrasts[:, 0] * coefficients[:, 0]

    def critical(self, points: Array, term: tuple[int, ...], alpha: float, seed: int) -> float:
        """The z that covers the whole curve of one column, or these points of several."""
        places = self._places if points.shape[1] == 1 else np.unique(points, axis=0)
        if len(places) > _SIMULATED:
            return float(-special.ndtri(alpha / 2 / len(places)))
        cells, contrasts = self.corrected.cells, self._contrasts(places, term)[0]
        noise, loadings = np.sqrt(self.shared), np.zeros((len(places), len(cells.y)))
        for window in self.corrected.windows.around(places):
            shares = window.shares(cells.weight, contrasts[window.points]) * noise[window.held]
            loadings[window.points[:, None], window.held] = shares / nonzero(np.abs(shares).max(1))[:, None]
        covariance = loadings @ loadings.T
        return float(uniform_multiplier(covariance + 1e-30 * np.eye(len(places)), alpha, seed=seed)[0])

    @cached_property
    def _places(self) -> Array:
        """Points close enough together to stand for the whole curve of one column."""
        windows, x = self.fit.windows, self.fit.cells.x[:, 0]
        step = min(windows.half_width / _PLACES_PER_WINDOW, windows.cells.spread[0] / 40)
        # Equal steps along the data, in which a gap counts as one window at most.
        along = np.r_[0, np.cumsum(np.minimum(np.diff(x), step * _PLACES_PER_WINDOW))]
        return np.interp(np.linspace(0, along[-1], int(along[-1] / step + 0.382) + 2), along, x)[:, None]


def _moments(fit: LocalFit, points: Array, contrasts: Array, own: Array, shared: Array) -> Array:
    """At each point the estimate, its standard error by each variance, and the first one's degrees of freedom."""
    cells, found = fit.cells, np.empty((4, len(points)))
    even = cells.squares / cells.weight**2
    for window in fit.windows.around(points):
        shares, index = window.shares(cells.weight, contrasts[window.points]), window.held
        size = nonzero(np.abs(shares).max(1))
        squares = (shares / size[:, None]) ** 2
        errors = [size * np.sqrt((squares * variance[index]).sum(1)) for variance in (own, shared)]
        parts = squares * even[index]
        df = parts.sum(1) ** 2 / nonzero((parts**2 / cells.count[index]).sum(1))
        found[:, window.points] = (shares * cells.y[index]).sum(1), *errors, np.maximum(df, 1)
    return found

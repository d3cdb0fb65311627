"""The noise of a least-squares fit: stated by the user, or estimated from the residuals."""

from __future__ import annotations

import numpy as np
from scipy import special

from wilks.core.arrays import Array
from wilks.core.optimum import Optimum
from wilks.data.table import numbers, require_finite
from wilks.errors import Note, WilksError
from wilks.inference.analysis import Analysis
from wilks.inference.dispersion import Dispersion, Estimated, Known
from wilks.models.problem import Fitted
from wilks.models.rows import Selection, product

_REJECTED = 0.01


def stated_sigma(rows: Selection) -> Array | None:
    """Each row's precision, ``1 / sigma²``, if ``sigma=`` was given."""
    if "sigma=" not in rows.columns:
        return None
    if rows.relative is not None:
        raise WilksError("Give either sigma=, which states the noise, or weights=, which are only relative; not both.")
    names = rows.sampling.row_names
    sigma = numbers(rows.columns["sigma="], "sigma=", names)
    require_finite(sigma, "sigma=", names)
    if sigma.min() <= 0:
        raise WilksError(f"sigma= must be positive, but it is {sigma.min():g} in {names(sigma.argmin())}.")
    return sigma**-2.0


class GaussianNoise:
    """Turns the objective, minus half a sum of squares, into a likelihood."""

    def __init__(self, rows: Selection, precision: Array | None) -> None:
        self.rows, self.precision, self.stated = rows, precision, precision is not None
        each = product(rows.relative, precision)
        self.log_determinant = 0.0 if each is None else rows.total(np.log(each))

    def _df(self, rank: int) -> int:
        return self.rows.sampling.rows - rank

    def dispersion(self, optimum: Optimum, rank: int) -> Dispersion:
        """The noise level as inference needs it."""
        return Known() if self.stated else Estimated(max(-2 * optimum.value, 0.0) / self._df(rank), self._df(rank))

    def fitted(self, analysis: Analysis, rank: int) -> Fitted:
        """The log-likelihood and the measures of fit."""
        n, df, squares = self.rows.sampling.rows, self._df(rank), max(-2 * analysis.optimum.value, 0.0)
        if self.stated:
            loglik = -(squares + n * np.log(2 * np.pi) - self.log_determinant) / 2
            statistics = {"chi2": squares, "df": df, "p_value": special.chdtrc(df, squares) if df else np.nan}
            noise = f"stated, and not rescaled; chi2 = {squares:.4g} on {df} df (p = {statistics['p_value']:.2g})"
            return Fitted(analysis, loglik, None, statistics, noise)
        with np.errstate(divide="ignore"):
            loglik = -(n * (np.log(2 * np.pi * squares / n) + 1) - self.log_determinant) / 2
        variance = analysis.dispersion.value * self.rows.scale
        statistics = {"rss": squares * self.rows.scale, "df": df, "sigma": np.sqrt(variance)}
        return Fitted(
            analysis,
            loglik,
            variance,
            statistics,
            f"estimated from the residuals; sigma = {np.sqrt(variance):.4g} on {df:,} df",
        )

    def standardised(self, residuals: Array, optimum: Optimum) -> Array | None:
        """Residuals over their maximum-likelihood sd, if that was estimated."""
        if self.stated:
            return None
        relative = 1.0 if self.rows.relative is None else self.rows.relative
        return residuals * np.sqrt(relative * self.rows.sampling.rows / (-2 * optimum.value))

    def rejection(self, optimum: Optimum, rank: int) -> tuple[Note, ...]:
        """A finding if the residuals are too large for the stated noise."""
        chi2, df = -2 * optimum.value, self._df(rank)
        if not (self.stated and df and (p := special.chdtrc(df, chi2)) < _REJECTED):
            return ()
        text = (
            f"Lack of fit: chi2 = {chi2:.4g} on {df} df (p = {p:.1g}). The model is wrong, this is a local "
            "optimum, or the "
            "stated noise is too small; intervals that rest on it are too short. method='jackknife' does "
            "not rest on it."
        )
        return (Note("lack_of_fit", text),)

    def exact_fit(self, optimum: Optimum) -> tuple[Note, ...]:
        """A finding if there is no noise to estimate."""
        if self.stated or not -optimum.value <= 1e3 * optimum.at.rounding[0]:
            return ()
        return (Note("exact_fit", "The model fits exactly, to rounding, so the errors and intervals say nothing."),)

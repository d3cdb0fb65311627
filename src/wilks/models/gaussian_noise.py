"""The noise of a least-squares fit: stated by the user, or estimated from the residuals."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from wilks.core.arrays import Array
from wilks.core.optimum import Optimum
from wilks.data.table import Column, numbers, require_finite
from wilks.errors import Note, RowNames, WilksError
from wilks.inference.dispersion import Dispersion, Estimated, Known
from wilks.models.rows import Selection, product

MOST_CORRELATED_ROWS = 20_000
REJECTED = 0.01


@dataclass(frozen=True)
class NoiseOptions:
    """What the user said of the noise, beyond one value a row."""

    cov: Any = None
    precision: Any = None
    rescale: bool = False

    def __bool__(self) -> bool:
        return self.cov is not None or self.precision is not None or self.rescale


def positive(column: Column, option: str, names: RowNames, *, zero: bool = False) -> Array:
    """Stated standard deviations, checked."""
    values = numbers(column, option, names)
    require_finite(values, option, names)
    if values.min(initial=1.0) < 0 or not (zero or values.all()):
        raise WilksError(f"{option} must be positive, but it is {values.min():g} in {names(values.argmin())}.")
    return values


class GaussianNoise:
    """Turns the objective, minus half a sum of squares, into a likelihood."""

    def __init__(self, rows: Selection, options: NoiseOptions) -> None:
        given = {
            "sigma=": rows.columns.get("sigma="),
            "weights=": rows.relative,
            "noise_cov=": options.cov,
            "noise_precision=": options.precision,
        }
        said = [name for name, value in given.items() if value is not None]
        if len(said) > 1:
            raise WilksError(f"Give either {said[0]} or {said[1]}, not both: each says how precise the rows are.")
        self.rows = rows
        #: The user stated the noise, or at least its shape, and then perhaps its size too.
        self.shape_stated = said not in ([], ["weights="])
        self.stated = self.shape_stated and not options.rescale
        if options.rescale and not self.shape_stated:
            raise WilksError(
                "rescale= goes with sigma=, noise_cov= or noise_precision=. Without them the noise is estimated anyway."
            )
        #: Each row's stated standard deviation, and the Cholesky factor of a stated covariance.
        self.sigma: Array | None = None
        self.root: Array | None = None
        self.precision = rows.relative
        if said == ["sigma="]:
            self.sigma = np.array(positive(rows.columns["sigma="], "sigma=", rows.sampling.row_names))
            self.precision = self.sigma**-2.0
        elif self.shape_stated:
            self.root = _covariance_root(given[said[0]], said[0], rows)
            self.sigma = np.linalg.norm(self.root, axis=1)
        each = self.precision if self.root is None else self.root.diagonal() ** -2.0
        self.log_determinant = 0.0 if each is None else rows.total(np.log(each))

    def on(self, rows: Selection) -> GaussianNoise:
        """The same noise on other rows."""
        if self.root is not None:
            raise WilksError("Rows with correlated noise cannot be split or resampled one by one. Use toys().")
        return GaussianNoise(rows, NoiseOptions(rescale=self.shape_stated and not self.stated))

    @property
    def weights(self) -> Array | None:
        """Each row's weight in the sum of squares."""
        return product(self.precision, self.rows.sampling.frequency)

    def whiten(self, values: Array) -> Array:
        """Remove the stated correlations along the last axis."""
        from scipy.linalg import solve_triangular

        flat = np.asarray(values, float).reshape(-1, self.rows.sampling.n)
        return solve_triangular(self.root, flat.T, lower=True, check_finite=False).T.reshape(np.shape(values))

    def _df(self, optimum: Optimum) -> float:
        return self.rows.sampling.rows - (optimum.rank if optimum.edf is None else optimum.edf)

    def dispersion(self, optimum: Optimum) -> Dispersion:
        """The noise level as inference needs it."""
        df = self._df(optimum)
        return Known() if self.stated else Estimated(_squares(optimum) / df, df)

    def loglik(self, optimum: Optimum) -> float:
        """The log-likelihood, with an unknown variance at its maximum-likelihood value."""
        n, squares = self.rows.sampling.rows, _squares(optimum)
        with np.errstate(divide="ignore"):
            misfit = squares if self.stated else n * (np.log(squares / n) + 1)
        return -(misfit + n * np.log(2 * np.pi) - self.log_determinant) / 2

    def describe(self, optimum: Optimum) -> tuple[dict[str, float], str]:
        """Measures of fit, and where the noise level came from in words."""
        df, squares = self._df(optimum), _squares(optimum) * self.rows.scale
        if self.stated:
            p = special.chdtrc(df, squares) if df else np.nan
            words = f"stated, and not rescaled; chi2 = {squares:.4g} on {round(df, 1):,} df (p = {p:.2g})"
            return {"chi2": squares, "df": df, "p_value": p}, words
        sigma = np.sqrt(squares / df)
        words = "stated in shape, and rescaled by" if self.shape_stated else "estimated from the residuals; sigma ="
        return {"rss": squares, "df": df, "sigma": sigma}, f"{words} {sigma:.4g} on {round(df, 1):,} df"

    def findings(self, optimum: Optimum) -> tuple[Note, ...]:
        """Residuals too large for the stated noise, or too small to estimate it from."""
        chi2, df = _squares(optimum), self._df(optimum)
        if not optimum.found:
            return ()
        if not self.stated and optimum.exact:
            return (Note("exact_fit", "The model fits exactly, to rounding, so the errors and intervals say nothing."),)
        if not (self.stated and df and (p := special.chdtrc(df, chi2)) < REJECTED):
            return ()
        text = (
            f"Lack of fit: chi2 = {chi2:.4g} on {round(df, 1)} df (p = {p:.1g}). The model is wrong, this is a "
            "local optimum, or the stated noise is too small, and intervals that rest on it are too short. "
            "method='jackknife' does not rest on it."
        )
        return (Note("lack_of_fit", text),)


def _squares(optimum: Optimum) -> float:
    return max(-2 * optimum.value, 0.0) + 0.0  # never minus zero


def _covariance_root(given: Any, option: str, rows: Selection) -> Array:
    n, sampling = rows.given, rows.sampling
    if sampling.dependent or sampling.frequency is not None:
        raise WilksError(f"{option} already says how the rows are related. Leave out cluster=, serial= and frequency=.")
    if n > MOST_CORRELATED_ROWS:
        raise WilksError(f"{option} works for up to {MOST_CORRELATED_ROWS:,} rows. Use cluster= or serial= for more.")
    try:
        matrix = np.asarray(given.toarray() if hasattr(given, "toarray") else given, float)
    except (TypeError, ValueError):
        raise WilksError(f"{option} must be a matrix of numbers.") from None
    if matrix.shape != (n, n):
        raise WilksError(
            f"{option} must be {n} by {n}, but its shape is {matrix.shape}. For independent rows, use sigma=."
        )
    require_finite(matrix, option, RowNames())
    size = np.sqrt(np.abs(matrix.diagonal()))
    if (np.abs(matrix - matrix.T) > 1e-8 * size * size[:, None]).any():
        raise WilksError(f"{option} must be symmetric. Check for a triangular or transposed part.")
    try:
        matrix = matrix if option == "noise_cov=" else np.linalg.inv(matrix)
        return np.linalg.cholesky(matrix if rows.kept is None else matrix[np.ix_(rows.kept, rows.kept)])
    except np.linalg.LinAlgError:
        raise WilksError(
            f"{option} must be positive definite. Remove rows that repeat others, or add to its diagonal."
        ) from None

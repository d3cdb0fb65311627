"""The user's own curve, fitted by least squares."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import special

from wilks.core.arrays import Array
from wilks.core.least_squares import LeastSquares
from wilks.core.optimum import Optimum
from wilks.core.search import look_elsewhere, maximise
from wilks.data.table import numbers, require_finite, typed
from wilks.errors import Note, WilksError, counted
from wilks.inference.analysis import Analysis
from wilks.models.gaussian_noise import GaussianNoise, stated_sigma
from wilks.models.problem import Fitted, Problem
from wilks.models.rows import option_columns, product, select
from wilks.models.user_function import Call, Data, UserFunction


class Curve(UserFunction):
    """A curve ``y = f(x, a, b, ...)`` in plain NumPy, to be fitted by least squares to the data ``(x, y)``.

    With ``sigma=`` the noise is taken as stated, and a poor chi-square is reported. Without it, the noise
    is estimated from the residuals.

    Parameters
    ----------
    function
        ``function(x, a, b, ...)`` returns the curve at each x, which may be an array, a tuple of arrays or a table.
    start, bounds, fixed
        As for `Likelihood`.

    Examples
    --------
    >>> import numpy as np, wilks
    >>> def decay(t, a, tau):
    ...     return a * np.exp(-t / tau)
    >>> t, y = np.arange(5.0), np.array([8.1, 3.9, 2.1, 1.0, 0.5])
    >>> fit = wilks.fit(wilks.Curve(decay, start={"a": 1, "tau": 1}), (t, y), sigma=0.1)
    >>> print(fit.params.round(2).to_dict())
    {'a': 8.07, 'tau': 1.43}
    """


class CurveProblem(Problem):
    """A ``Curve`` and its data."""

    def __init__(self, model: Curve, data: Any, options: Mapping[str, Any]) -> None:
        if not (isinstance(data, tuple | list) and len(data) == 2):
            raise WilksError(
                "A Curve's data are the pair (x, y). For several inputs, make x a tuple of arrays or a table."
            )
        self.model = model
        self.arguments, parameters, self.start = model.layout()
        x = Data(data[0], self.arguments)
        y = (
            x.table.column(data[1])
            if isinstance(data[1], str) and x.table.names
            else typed(x.table.checked(data[1], "y"))
        )
        columns = {"y": numbers(y, "y", x.table.row_names), **option_columns(options, x.table)}
        self.rows = rows = select(columns, x.n, x.table.row_names, drop_missing=False)
        x.kept = rows.kept
        y, n = np.array(rows.columns["y"]), rows.sampling.n
        require_finite(y, "y", x.row_names)
        self.noise = GaussianNoise(rows, stated_sigma(rows))
        if rows.sampling.rows < len(self.start) + (not self.noise.stated):
            remedy = "Fix some parameters" + ("" if self.noise.stated else ", or state the noise with sigma=")
            raise WilksError(
                f"{counted(n, 'point')} cannot determine "
                f"{counted(len(self.start), 'parameter')}{'' if self.noise.stated else ' and the noise'}. {remedy}."
            )

        self.call = Call(model, parameters.names, x)
        function = self.call.prepared(parameters, self.start, n)
        self.objective = LeastSquares(function, parameters, y, product(rows.weights, self.noise.precision))
        self.title = f"Curve: {model.name}"

    def fit(self, resume: Array | None = None) -> Fitted:
        objective, parameters = self.objective, self.objective.parameters
        optimum = maximise(objective, self.start, resume=None if resume is None else parameters.locate(resume))
        if not np.isfinite(optimum.value):
            with np.errstate(all="ignore"):
                self.call.require_finite(objective.function.at(parameters(self.start)), parameters(self.start))
        if (doubt := self._lack_of_fit(optimum)) and resume is None:
            optimum = look_elsewhere(objective, self.start, optimum)
            doubt = self._lack_of_fit(optimum)
        noise, rank = self.noise, _rank(optimum)
        analysis = Analysis(optimum, noise.dispersion(optimum, rank), self.rows.sampling, stated=noise.stated)
        return noise.fitted(analysis, rank)._replace(notes=(*self.rows.notes, *noise.exact_fit(optimum), *doubt))

    def _residuals(self, optimum: Optimum) -> Array:
        with np.errstate(all="ignore"):
            return self.objective.y - self.objective.function.at(optimum.parameters(optimum.theta))

    def standardised(self, analysis: Analysis) -> Array | None:
        return self.noise.standardised(self._residuals(analysis.optimum), analysis.optimum)

    def _lack_of_fit(self, optimum: Optimum) -> tuple[Note, ...]:
        """Evidence that this is the wrong curve, or the right one at the wrong optimum."""
        if not optimum.found or self.noise.exact_fit(optimum):
            return ()
        if rejection := self.noise.rejection(optimum, _rank(optimum)):
            return rejection
        x, objective = self.call.data, self.objective
        if (
            len(x.parts) != 1
            or (along := x.column(x.parts[0])).ndim != 1
            or objective.n < 10
            or self.rows.sampling.dependent
        ):
            return ()
        residuals = self._residuals(optimum)
        if objective.weights is not None:
            residuals *= np.sqrt(objective.weights)
        # Replicates at one x are pooled, so that their order cannot matter.
        residuals = np.bincount(np.unique(along, return_inverse=True)[1], residuals)
        products = residuals[1:] * residuals[:-1]
        if not (p := special.ndtr(-products.sum() / np.sqrt(products @ products + 1e-300))) < 1e-3:
            return ()
        text = (
            f"Lack of fit: neighbouring residuals have the same sign too often (p = {p:.1g}). The curve may have the "
            "wrong shape or sit at a local optimum. If instead the noise is correlated, fit with serial=."
        )
        return (Note("lack_of_fit", text),)


def _rank(optimum: Optimum) -> int:
    return optimum.objective.p - len(optimum.null)

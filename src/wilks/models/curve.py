"""The user's own curve, fitted by least squares."""

from __future__ import annotations

import copy
import functools
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self, cast

import numpy as np
from scipy import special

from wilks.core.arrays import Array, Rows
from wilks.core.least_squares import LeastSquares
from wilks.core.optimum import Optimum
from wilks.core.parameters import Parameters
from wilks.core.rowwise import RowObjective
from wilks.core.search import look_elsewhere, maximise
from wilks.data.equation import Equation
from wilks.data.table import Categories, Column, Table, is_table, numbers, require_finite, typed
from wilks.errors import Note, WilksError, counted
from wilks.inference.targets import Derived
from wilks.models import typed_curve
from wilks.models.errors_in_x import OrthogonalDistance
from wilks.models.families import Gaussian
from wilks.models.gaussian_noise import GaussianNoise, NoiseOptions, positive
from wilks.models.predictors import CurvePredictor
from wilks.models.problem import Divergence, Fitted, NewRows, Problem, ResponseProblem, least_squares_fit
from wilks.models.rows import Draw, option_columns, select
from wilks.models.user_call import Call, wrapped
from wilks.models.user_data import Data, equation_data
from wilks.models.user_function import UserFunction


class Curve(UserFunction):
    """A curve ``y = f(x, a, b, ...)`` in plain NumPy, to be fitted by least squares to the data ``(x, y)``.

    With ``sigma=`` the noise is taken as stated, and a poor chi-square is reported. Without it, the noise
    is estimated from the residuals.

    Parameters
    ----------
    function
        ``function(x, a, b, ...)`` returns the curve at each x, which may be an array, a tuple of arrays or a table.
        Or text such as ``"y = a * exp(-t / tau)"``, whose data may be a table. Its names are inputs if they are
        columns, and otherwise parameters.
    start, bounds, fixed
        As for `Likelihood`. A curve given as text finds the start values that it is not given.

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


class CurveProblem(ResponseProblem):
    """A ``Curve`` and its data."""

    noise: GaussianNoise

    def __init__(self, model: Curve, data: Any, options: Mapping[str, Any], noise: NoiseOptions) -> None:
        text = isinstance(model.function, str)
        equation, given, y = typed_curve.inputs_and_response(model, data) if text else (None, *typed_curve.pair(data))
        x = Data(given, model.layout()[0]) if equation is None else equation_data(equation, given)
        table = Table(given) if text and is_table(given) else x.table
        self.response_name = _response_name(equation, y)
        y = table.column(y) if isinstance(y, str) and table.names else y
        y = y if isinstance(y, Categories) else typed(table.checked(y, "y"))
        key = self.response_name if text else "y"
        columns = {key: numbers(y, repr(key) if text else key, table.row_names), **option_columns(options, table)}
        inputs = {name: x.table.raw(name) for name in x.parts} if text else {}
        self.rows = rows = select(inputs | columns, x.n, table.row_names, drop_missing=text and is_table(given))
        x.kept, self.y, n = rows.kept, np.array(rows.columns[key]), rows.sampling.n
        require_finite(self.y, "y", x.row_names)
        self.family, self.noise, self.notes = Gaussian(), GaussianNoise(rows, noise), rows.notes
        if equation:
            model, notes = typed_curve.started(model, equation, {name: x.column(name) for name in inputs}, self.y)
            self.notes += notes
        self.title, (self.arguments, _, self.start) = f"Curve: {model.name}", model.layout()
        self.precision = self.noise.precision
        if rows.sampling.rows < len(self.start) + (not self.noise.stated):
            rest = ". Fix some of them" if self.noise.stated else " and the noise. Fix some, or state it with sigma="
            raise WilksError(f"{counted(n, 'point')} cannot determine {counted(len(self.start), 'parameter')}{rest}.")

        self._join(model, x)

    def _join(self, model: Curve, x: Data) -> Self:
        self.model, (_, parameters, self.start) = model, model.layout()
        self.call = Call(model, parameters.names, x)
        self.curve = self.call.prepared(parameters, self.start, self.rows.sampling.n)
        self.objective = self._objective(parameters)
        return self

    def with_rows(self, draw: Draw, share: float = 1.0, rng: np.random.Generator | None = None) -> Self:
        other = copy.copy(self)
        other.rows, other.y, other.notes = self.rows.take(draw), self.y[draw.rows], ()
        other.noise = self.noise.on(other.rows)
        other.precision = other.noise.precision
        if other.rows.sampling.rows < len(self.start) + (not self.noise.stated):
            raise WilksError("These rows cannot determine every parameter.")
        return other._join(self.model, self.call.data.take(cast(Array, other.rows.kept)))

    def with_data(self, data: Any) -> Self:
        other = copy.copy(self)
        other.y = self.responses(data)
        other.objective = other._objective(self.objective.parameters)
        return other

    def freeing(self, name: str, values: Mapping[str, float]) -> tuple[Problem, float | None]:
        return copy.copy(self)._join(self.model.freeing(name), self.call.data), None

    def plain_objective(self, values: Mapping[str, float]) -> tuple[RowObjective, Array]:
        named = self.objective.parameters
        return self.objective, named.locate(np.array([values[name] for name in named.names]))

    def _objective(self, parameters: Parameters) -> LeastSquares:
        noise, rows, n = self.noise, self.rows, self.rows.sampling.n
        if "sigma_x=" in rows.columns:
            if (x := self.x()) is None or noise.sigma is None or noise.root is not None:
                raise WilksError("sigma_x= needs a single array of x values, and sigma= for the errors in y.")
            sigma_x = np.array(positive(rows.columns["sigma_x="], "sigma_x=", rows.sampling.row_names, zero=True))
            self.title += ", with errors in x"
            distance = OrthogonalDistance(self.call, x, self.y, sigma_x, noise.sigma)
            distance.check(parameters(self.start))
            return LeastSquares(
                wrapped(distance, parameters, self.start, n), parameters, np.zeros(n), rows.sampling.frequency
            )
        if noise.root is not None:
            whitened = wrapped(functools.partial(_whitened, self.call, noise), parameters, self.start, n)
            return LeastSquares(whitened, parameters, noise.whiten(self.y), None)
        return LeastSquares(self.curve, parameters, self.y, noise.weights)

    def fit(self, resume: Array | None = None) -> Fitted:
        objective, parameters = self.objective, self.objective.parameters
        with np.errstate(all="ignore"):
            optimum = maximise(objective, self.start, resume=None if resume is None else parameters.locate(resume))
            if not np.isfinite(optimum.value):
                self.call.require_finite(self.curve.at(parameters(self.start)), parameters(self.start))
            fitted = self._fitted(optimum)
            if resume is None and any(note.kind == "lack_of_fit" for note in fitted.notes):
                return self._fitted(look_elsewhere(objective, self.start, optimum))
        return fitted

    def described(self, optimum: Optimum, like: Fitted) -> Fitted:
        return self._fitted(optimum)

    def _fitted(self, optimum: Optimum) -> Fitted:
        fitted = least_squares_fit(self.noise, optimum)
        return fitted._replace(notes=(*self.notes, *(fitted.notes or self._runs(optimum))))

    def _runs(self, optimum: Optimum) -> tuple[Note, ...]:
        """Evidence that this is the wrong curve, or the right one at the wrong optimum, whatever the noise level."""
        if (
            not optimum.found
            or (x := self.x()) is None
            or len(x) < 10
            or self.rows.sampling.dependent
            or self.noise.root is not None
        ):
            return ()
        # Replicates at one x are pooled, so that their order cannot matter.
        residuals = np.bincount(np.unique(x, return_inverse=True)[1], self.pearson(optimum))
        products = residuals[1:] * residuals[:-1]
        if not (p := special.ndtr(-products.sum() / np.sqrt(products @ products + 1e-300))) < 1e-3:
            return ()
        text = (
            f"Lack of fit: neighbouring residuals have the same sign too often (p = {p:.1g}). The curve may have the "
            "wrong shape or sit at a local optimum. If instead the noise is correlated, fit with serial=."
        )
        return (Note("lack_of_fit", text),)

    def divergence(self) -> Divergence:
        from wilks.models.resistance.response import CurveDivergence

        return CurveDivergence(self)

    def x(self) -> Array | None:
        """The inputs, if they are one array of numbers."""
        data = self.call.data
        x = data.column(data.parts[0]) if len(data.parts) == 1 and not data.packed else None
        return x if x is not None and x.ndim == 1 and x.dtype.kind in "iuf" else None

    def inputs(self) -> Mapping[str, Column]:
        data = self.call.data
        columns = {name: data.column(name) for name in data.parts}
        return {} if any(c.ndim != 1 for c in columns.values()) else {name: typed(c) for name, c in columns.items()}

    def rows_at(self, columns: Mapping[str, Any]) -> Any:
        arrays = tuple(columns[name] for name in self.call.data.parts)
        return arrays if len(arrays) > 1 or self.call.data.packed else arrays[0]

    def predictor(self, optimum: Optimum) -> CurvePredictor:
        values = dict(zip(self.call.names, optimum.parameters(optimum.theta).tolist()))
        return CurvePredictor(replace(self.model, start=values, constraints=None))

    def index_at(self, named: Array) -> Array:
        return self.curve.at(named[: len(self.call.names)])

    def pearson(self, optimum: Optimum) -> Array:
        if "sigma_x=" in self.rows.columns:
            return -self.objective.function.at(optimum.parameters(optimum.theta))
        return super().pearson(optimum)

    def new_rows(self, optimum: Optimum, new: Any, *, offset: bool = True) -> NewRows:
        named = self.objective.parameters
        values = optimum.parameters(optimum.theta)[: len(named.names)]
        data = self.call.data if new is None else self.predictor(optimum).data(new)
        n, call = self.rows.sampling.n if new is None else data.n, Call(self.model, named.names, data)
        first = call.checked(values, n)
        function, usable = wrapped(call, named, named.locate(values), n, first), np.isfinite(first)
        targets = Derived.of(function.paired, n, optimum, np.arange(len(values))).take(np.flatnonzero(usable))
        return NewRows(data.table, usable, targets)


def _response_name(equation: Equation | None, y: Any) -> str:
    if equation and equation.response:
        return equation.response.label.strip("`")
    return y if isinstance(y, str) else str(getattr(y, "name", None) or "y")


def _whitened(call: Call, noise: GaussianNoise, parameters: Any, rows: Rows) -> Array:
    return noise.whiten(np.asarray(call(parameters, rows)))

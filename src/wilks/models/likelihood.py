"""The user's own log-likelihood."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self, cast

import numpy as np

from wilks.core.arrays import Array
from wilks.core.loglikelihood import LogLikelihood
from wilks.core.objective import Objective
from wilks.core.rowwise import RowObjective
from wilks.core.search import maximise
from wilks.core.traced import Traced
from wilks.data.table import Categories, Column
from wilks.errors import WilksError
from wilks.inference.analysis import Analysis
from wilks.inference.auto import FEW_COUNTS
from wilks.inference.dispersion import Known
from wilks.models.problem import Fitted, Problem
from wilks.models.rows import Draw, option_columns, select
from wilks.models.user_call import Call
from wilks.models.user_data import Data
from wilks.models.user_function import UserFunction


@dataclass(frozen=True)
class Likelihood(UserFunction):
    """A model given by its log density, in plain NumPy.

    Parameters
    ----------
    function
        ``function(data, a, b, ...)`` returns one log-likelihood a row. The data may be an array, a tuple of
        arrays or a table, taken as one argument or as one for each array.
    start
        A start value for each free parameter, by name.
    bounds
        ``(lower, upper)`` by name, with None for no bound. An estimate may lie on its bound.
    fixed
        Parameters to hold at a value.
    simulate
        ``simulate(rng, a, b, ...)`` returns a whole data set from the model, for toys and the methods that need them.

    Examples
    --------
    >>> import numpy as np, wilks
    >>> def waiting(t, tau):
    ...     return -np.log(tau) - t / tau
    >>> model = wilks.Likelihood(waiting, start={"tau": 1}, bounds={"tau": (0, None)})
    >>> print(wilks.fit(model, [0.5, 1.0, 1.5, 5.0]).params.round(6).to_dict())
    {'tau': 2.0}
    """

    simulate: Callable[..., Any] | None = field(default=None, kw_only=True)


class LikelihoodProblem(Problem):
    """A ``Likelihood`` and its data."""

    def __init__(self, model: Likelihood, data: Any, options: Mapping[str, Any], layout: Any = None) -> None:
        layout = layout or model.layout()
        values = Data(data, layout[0])
        self.rows = select(option_columns(options, values.table), values.n, values.table.row_names, drop_missing=False)
        values.kept, self.title = self.rows.kept, f"Likelihood: {model.name}"
        self._join(model, values, layout)

    def _join(self, model: Likelihood, values: Data, layout: Any) -> Self:
        self.model, self._layout, (_, parameters, self.start) = model, layout, layout
        self.call = Call(model, parameters.names, values)
        function = self.call.prepared(parameters, self.start, self.rows.sampling.n)
        self.objective = LogLikelihood(function, parameters, self.rows.weights)
        return self

    def with_rows(self, draw: Draw, share: float = 1.0, rng: np.random.Generator | None = None) -> Self:
        other = copy.copy(self)
        other.rows = self.rows.take(draw)
        return other._join(self.model, self.call.data.take(cast(Array, other.rows.kept)), self._layout)

    def with_data(self, data: Any) -> LikelihoodProblem:
        columns = self.rows.columns if self.rows.sampling.dependent or self.rows.relative is not None else {}
        return LikelihoodProblem(
            self.model, data, {name.rstrip("="): _plain(column) for name, column in columns.items()}, self._layout
        )

    def drawn(self, named: Array, analysis: Analysis, rng: np.random.Generator) -> Any:
        if self.model.simulate is None:
            raise WilksError(
                "A Likelihood cannot draw data by itself. Give it simulate=, a function of a generator and the "
                "parameters, or write the model with wilks.dist."
            )
        return self.model.simulate(rng, **self.call.named(named))

    def like(self, objective: Objective) -> Objective:
        if not isinstance(objective, Traced):
            return cast(LogLikelihood, objective).on(self.objective.function, None)
        plain = objective.plain.on(self.objective.function, None)
        return Traced(plain) if (tape := plain.function.tape) and Traced.supports(tape) else plain

    def freeing(self, name: str, values: Mapping[str, float]) -> tuple[Problem, float | None]:
        model = self.model.freeing(name)
        return copy.copy(self)._join(model, self.call.data, model.layout()), None

    def plain_objective(self, values: Mapping[str, float]) -> tuple[RowObjective, Array]:
        named = self.objective.parameters
        return self.objective, named.locate(np.array([values[name] for name in named.names]))

    def fit(self, resume: Array | None = None) -> Fitted:
        objective, parameters = self.objective, self.objective.parameters
        optimum = maximise(objective, self.start, resume=None if resume is None else parameters.locate(resume))
        if not (optimum.found or np.isfinite(optimum.value)):
            with np.errstate(all="ignore"):
                self.call.require_finite(objective.function.at(parameters(self.start)), parameters(self.start))
        analysis = Analysis(optimum, Known(), self.rows.sampling, few_counts=self._few_counts())
        return Fitted(analysis, optimum.value, notes=self.rows.notes)

    def _few_counts(self) -> bool:
        """Whether the data are one array of counts, with few events or, among zeros and ones, few non-events."""
        x, *others = self.observed() or [np.array([-1])]
        if (
            others
            or x.ndim != 1
            or x.dtype.kind not in "bf"
            or x[0] not in range(FEW_COUNTS)
            or not (x == np.abs(np.round(x * 1.0))).all()
        ):
            return False
        events = self.rows.total(x * 1.0)
        return min(events, self.rows.sampling.rows - events if x.max() == 1 else np.inf) < FEW_COUNTS

    def observed(self) -> list[Array]:
        return self.call.data.used()


def _plain(column: Column) -> Array:
    return column.codes if isinstance(column, Categories) else column

"""The user's own log-likelihood."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from wilks.core.arrays import Array
from wilks.core.loglikelihood import LogLikelihood
from wilks.core.search import maximise
from wilks.inference.analysis import Analysis
from wilks.inference.auto import FEW_COUNTS
from wilks.inference.dispersion import Known
from wilks.models.problem import Fitted, Problem
from wilks.models.rows import option_columns, select
from wilks.models.user_call import Call
from wilks.models.user_data import Data
from wilks.models.user_function import UserFunction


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

    Examples
    --------
    >>> import numpy as np, wilks
    >>> def waiting(t, tau):
    ...     return -np.log(tau) - t / tau
    >>> model = wilks.Likelihood(waiting, start={"tau": 1}, bounds={"tau": (0, None)})
    >>> print(wilks.fit(model, [0.5, 1.0, 1.5, 5.0]).params.round(6).to_dict())
    {'tau': 2.0}
    """


class LikelihoodProblem(Problem):
    """A ``Likelihood`` and its data."""

    def __init__(self, model: Likelihood, data: Any, options: Mapping[str, Any]) -> None:
        arguments, parameters, self.start = model.layout()
        values = Data(data, arguments)
        self.rows = select(option_columns(options, values.table), values.n, values.table.row_names, drop_missing=False)
        values.kept = self.rows.kept
        self.call = Call(model, parameters.names, values)
        function = self.call.prepared(parameters, self.start, self.rows.sampling.n)
        self.objective = LogLikelihood(function, parameters, self.rows.weights)
        self.title = f"Likelihood: {model.name}"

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

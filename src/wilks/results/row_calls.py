"""The calls of a `Fit` that give a value for each row: fitted, or new."""

from __future__ import annotations

import functools
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from wilks.errors import WilksError, unknown, warn
from wilks.inference import influence
from wilks.inference.intervals import Method, checked_level
from wilks.inference.sets import ConfidenceSet
from wilks.models.problem import SampleProblem
from wilks.results import frames, inversion, prediction, residuals
from wilks.results.recipe import Arguments, require_units
from wilks.results.state import State

if TYPE_CHECKING:
    import pandas as pd


class RowCalls:
    """Part of `Fit`."""

    _state: State
    _arguments: Arguments

    def predict(
        self,
        new: Any = None,
        interval: str | None = None,
        level: float = 0.95,
        method: str = "auto",
        *,
        cov: str | None = None,
        offset: bool = True,
        sigma: Any = None,
        weights: Any = None,
        trials: Any = None,
    ) -> pd.DataFrame:
        """The mean response (or the fitted quantile) in new rows, as the column ``estimate``.

        For a distribution it is the density at the new values, or for counts their probability.

        Parameters
        ----------
        new
            A table, or a curve's x values; by default the rows that were fitted. A row with a missing
            value gives NaN.
        interval
            "mean" adds ``lower`` and ``upper`` for that mean, and "new" for one new observation. By default
            the latter takes the shape of the noise from the residuals, so it covers when that is skewed.
        offset
            False leaves out the formula's offset, which turns expected counts into rates.
        sigma, weights, trials
            Those of the new observations, for ``interval="new"``.
        """
        if interval not in (None, "mean", "new"):
            raise unknown("interval", interval, ("mean", "new"))
        require_units(self._arguments.units, new)
        noise, state = {"sigma": sigma, "weights": weights, "trials": trials}, self._state
        request = prediction.Request(interval, checked_level(level), Method.of(method, cov), offset, noise)
        work = (
            functools.partial(prediction.density, state.sample("predict"))
            if isinstance(state.problem, SampleProblem)
            else functools.partial(prediction.predict, state.response("predict"))
        )
        columns, table, notes = state.run(request.method, [], lambda *_: work(self._state.analysis, new, request))
        warn(notes)
        return frames.frame(
            columns, frames.by_row(self._state.analysis.sampling) if new is None else table.row_names.labels
        )

    def invert(
        self,
        y: float,
        interval: str | None = None,
        level: float = 0.95,
        method: str = "auto",
        *,
        sigma: float | None = None,
    ) -> ConfidenceSet:
        """Inverse prediction, for a model of one input: the x values whose interval contains ``y``.

        With ``interval="new"``, y is a new measurement with noise of its own (calibration). With "mean" it is
        an exact level of the curve, as for a dose that gives half the response. The default is "mean" for
        a probability or a quantile, and otherwise "new".
        """
        problem = self._state.response("invert")
        interval = interval or ("mean" if problem.family is None or problem.family.name == "binomial" else "new")
        if (only := problem.only_input()) is None or interval not in ("mean", "new"):
            raise WilksError("invert() needs a model of one numeric input, and interval='new' or 'mean'.")
        if not (isinstance(y, int | float | np.number) and np.isfinite(y)):
            raise WilksError(f"invert() takes one finite response; got {y!r}.")
        request = prediction.Request(interval, checked_level(level), Method.of(method), noise={"sigma": sigma})
        found = self._state.run(
            request.method,
            [],
            lambda *_: inversion.inverse_set(problem, self._state.analysis, *only, float(y), request),
        )
        return replace(found, level=level)

    def residuals(self, kind: str = "response") -> pd.Series:
        """Each row's residual: "response", "pearson", "deviance" or "standardised" (Pearson's, of variance 1)."""
        problem, rows = self._state.response("residuals"), frames.by_row(self._state.analysis.sampling)
        work = functools.partial(residuals.residuals, problem, kind=kind)
        return frames.series(work(self._state.analysis) if kind == "response" else self._state.by_row(work), rows, kind)

    def leverage(self) -> pd.Series:
        """Each row's share of the information. The shares add up to the number of parameters."""
        return frames.series(
            self._state.by_row(influence.leverage), frames.by_row(self._state.analysis.sampling), "leverage"
        )

    def influence(self) -> pd.DataFrame:
        """How far each row, or each cluster, moves each estimate: the estimate less its value without that unit."""
        named = self._state.analysis.optimum.parameters
        changes = named.basis @ self._state.by_row(influence.influence).T + 0 * named.origin[:, None]
        if named.inverted:
            estimates = self._state.analysis.optimum.estimates
            with np.errstate(invalid="ignore"):
                changes = (named.shown(estimates) - named.shown(np.maximum(estimates - changes.T, named.lower))).T
        return frames.frame(
            dict(zip(named.names[: named.shown_count], changes)), frames.by_unit(self._state.analysis.sampling)
        )

    def cooks_distance(self) -> pd.Series:
        """Each row's, or each cluster's, influence on all the estimates together."""
        return frames.series(
            self._state.by_row(influence.cooks_distance), frames.by_unit(self._state.analysis.sampling), "cook"
        )

    def memberships(self) -> pd.DataFrame:
        """For a `Mixture` or an `Extended` model, the probability that each row comes from each component."""
        from wilks.distributions.em import expectation

        x, model = self._state.sample("memberships()").values(), self._state.distribution()
        if not model.compound:
            raise WilksError("memberships() is for a Mixture or an Extended model.")
        with np.errstate(all="ignore"):
            shares = expectation(model, x, [slot.value for slot in model.slots.values()])[0]
        labels: list[Any] = [int(key) if key.isdigit() else key for key in model.parts]
        return frames.frame(dict(zip(labels, shares)), frames.by_row(self._state.analysis.sampling))

    def row_weights(self) -> pd.Series:
        """The weight that a resistant fit gave each row: near 1 if it is typical, and near 0 if it was ignored."""
        if self._state.fitted.power is None:
            raise WilksError("row_weights() is for a fit with resistant=. In this one every row counts in full.")
        weights = self._state.fitted.row_weights
        return frames.series(weights.copy(), frames.by_row(self._state.analysis.sampling), "weight")

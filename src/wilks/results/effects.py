"""Smooth terms and whole regression curves, with their bands."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from wilks.core.arrays import Array
from wilks.data import splines
from wilks.data.table import Categories, is_table, numbers, typed
from wilks.errors import RowNames, WilksError, unknown, warn
from wilks.inference import curves
from wilks.inference.intervals import Method, infer
from wilks.inference.targets import Linear
from wilks.models.shrinkage.regression import PenalisedRegression
from wilks.models.shrinkage.sizes import for_bands
from wilks.results import frames
from wilks.results.state import State

if TYPE_CHECKING:
    import pandas as pd

_GRID, MOST_PLACES = 80, 3000


def additive(state: State) -> PenalisedRegression:
    """The problem, if it is a formula's."""
    if not isinstance(state.problem, PenalisedRegression):
        raise WilksError("This is for a formula. For another model, use predict() with interval='mean'.")
    state.require_found("band")
    return state.problem


def label_of(problem: PenalisedRegression, term: str) -> str:
    """A smooth term's label, from that or from its column's name."""
    factors = {factor.label: factor for term in problem.formula.terms for factor in term}
    known = {factors[label].columns[0]: label for label in reversed(problem.encoder.curves)}
    known |= {label.replace(" ", ""): label for label in problem.encoder.curves} | {
        label: label for label in problem.encoder.curves
    }
    if term not in known:
        raise unknown("smooth term", term, problem.encoder.curves)
    return known[term]


def _grid(state: dict[str, Any]) -> Array:
    """Even steps, and as many again that follow the knots."""
    low, high = state["range"]
    knots = state.get("knots", [0.0, 1.0])
    uneven = np.interp(np.linspace(0, 1, 3 * len(knots)), np.linspace(0, 1, len(knots)), knots)
    return low + (high - low) * np.union1d(np.linspace(0, 1, _GRID), uneven.round(6))


@np.errstate(all="ignore")
def effect(state: State, term: str, at: Any, alpha: float, uniform: bool, seed: int) -> pd.DataFrame:
    """See `Fit.effect`."""
    problem = additive(state)
    learnt = problem.encoder.curves[label := label_of(problem, term)]
    x = _grid(learnt) if at is None else numbers(typed(np.atleast_1d(at)), "at=", RowNames())
    if not np.isfinite(x).all():
        raise WilksError("at= takes finite values.")
    levels = learnt.get("levels")
    count = len(levels or [None])
    x, codes = np.tile(x, count), np.arange(count).repeat(len(x))

    def slopes(one: PenalisedRegression) -> Array:
        columns = _columns(one.encoder.curves[label], x, Categories(codes, levels) if levels else None)
        return columns.T @ one.parameters.basis[one.terms[label]]

    estimate = slopes(problem) @ state.analysis.optimum.theta
    if uniform:
        ends = _band(state, slopes, estimate, alpha, seed, count)
    else:
        ends = infer(state.analysis, Linear.unbounded(0 * x, slopes(problem)), Method()).ends(alpha).values.T
    by = {"by": np.array(levels, object)[codes]} if levels else {}
    return frames.frame({**by, "x": x, "estimate": estimate, "lower": ends[0], "upper": ends[1]}, None)


def _columns(learnt: dict[str, Any], x: Array, by: Categories | None) -> Array:
    if "basis" in learnt:
        return splines.sieve(x, learnt["basis"], state=learnt).values
    return splines.smooth(x, by=np.ones(len(x)) if by is None and "centre" not in learnt else by, state=learnt).values


def _band(
    state: State,
    slopes: Callable[[PenalisedRegression], Array],
    estimate: Array,
    alpha: float,
    seed: int,
    count: int = 1,
) -> Array:
    """The ends for ``count`` curves of equal length, stretched to hold their estimate."""
    if len(estimate) > count * MOST_PLACES:
        raise WilksError(f"A band takes up to {MOST_PLACES:,} places. Give a grid, or use predict() for each row.")
    problem, fitted = state.analysis.cached("roomy", lambda _: for_bands(additive(state), state.fitted))
    lower, upper = np.hstack(
        [curves.band(fitted.analysis, part, alpha, seed) for part in np.split(slopes(problem), count)]
    )
    return np.array([np.minimum(lower, estimate), np.maximum(upper, estimate)])


@np.errstate(all="ignore")
def mean_band(state: State, new: Any, alpha: float, seed: int) -> pd.DataFrame:
    """See `Fit.band`."""
    problem, optimum, grid = additive(state), state.analysis.optimum, dict[str, Array]()
    if not is_table(new):
        if (only := problem.only_input()) is None:
            raise WilksError("The model has several inputs, so give the rows as a table. For one term, use effect().")
        places = np.union1d(np.linspace(only[1][0], only[1][-1], _GRID), np.quantile(only[1], np.linspace(0, 1, _GRID)))
        new = grid = {only[0]: places if new is None else np.atleast_1d(new)}
    table, usable, targets, notes = problem.new_rows(optimum, new)
    rows, eta = cast(Linear, targets), np.full((3, len(usable)), np.nan)
    warn(notes)
    if usable.any():
        estimate = rows.matrix @ optimum.theta
        ends = _band(
            state, lambda one: one.coder.times(new, one.parameters.basis.T, offset=True)[1].T, estimate, alpha, seed
        )
        eta[:, usable] = rows.offset + np.vstack([estimate, ends])
    means = np.clip(problem.mean(eta), *problem.family.limits)
    columns = {"estimate": means[0], "lower": means[1:].min(0), "upper": means[1:].max(0)}
    return frames.frame({**grid, **columns}, table.row_names.labels)

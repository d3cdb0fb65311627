"""Smooth terms and whole regression curves, with their bands."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, cast

import numpy as np

from wilks.core.arrays import Array
from wilks.data import splines
from wilks.data.table import Categories, is_table, numbers, typed
from wilks.errors import RowNames, WilksError, unknown, warn
from wilks.inference import curves
from wilks.inference.analysis import Analysis
from wilks.inference.intervals import Method, infer
from wilks.inference.targets import Linear
from wilks.models.shrinkage.regression import PenalisedRegression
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
    slopes = (
        _columns(learnt, x, Categories(codes, levels) if levels else None).T
        @ problem.parameters.basis[problem.terms[label]]
    )
    analysis, estimate = state.analysis, slopes @ state.analysis.optimum.theta
    if not uniform:
        ends = infer(analysis, Linear.unbounded(0 * x, slopes), Method()).ends(alpha).values.T
    elif "basis" in learnt:
        ends = _sieve_ends(
            state,
            lambda p: _columns(p.encoder.curves[label], x, None).T @ p.parameters.basis[p.terms[label]],
            estimate,
            alpha,
            seed,
        )
    else:
        ends = np.hstack([_uniform(analysis, part, alpha, seed) for part in np.split(slopes, count)])
    by = {"by": np.array(levels, object)[codes]} if levels else {}
    return frames.frame({**by, "x": x, "estimate": estimate, "lower": ends[0], "upper": ends[1]}, None)


def _columns(learnt: dict[str, Any], x: Array, by: Categories | None) -> Array:
    if "basis" in learnt:
        return splines.sieve(x, learnt["basis"], state=learnt).values
    return splines.smooth(x, by=np.ones(len(x)) if by is None and "centre" not in learnt else by, state=learnt).values


def _uniform(analysis: Analysis, slopes: Array, alpha: float, seed: int) -> Array:
    if len(slopes) > MOST_PLACES:
        raise WilksError(f"A band takes up to {MOST_PLACES:,} places. Give a grid, or use predict() for each row.")
    return curves.band(analysis, slopes, alpha, seed)


def _sieve_ends(state: State, slopes: Any, estimate: Array, alpha: float, seed: int, offset: Any = 0.0) -> Array:
    """A sieve has no penalty to lighten, so its band comes from a fit with twice its functions."""
    problem, fitted = state.analysis.cached("doubled", lambda _: additive(state).resized(lambda size: 2 * size))
    ends = _uniform(fitted.analysis, slopes(problem), alpha, seed) + offset
    return np.array([np.minimum(ends[0], estimate), np.maximum(ends[1], estimate)])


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
        eta[0, usable] = estimate = rows.offset + rows.matrix @ optimum.theta
        if any("basis" in learnt for learnt in problem.encoder.curves.values()):
            eta[1:, usable] = _sieve_ends(
                state,
                lambda p: p.coder.times(new, p.parameters.basis.T, offset=True)[1].T,
                estimate,
                alpha,
                seed,
                rows.offset,
            )
        else:
            eta[1:, usable] = rows.offset + _uniform(state.analysis, rows.matrix, alpha, seed)
    means = np.clip(problem.mean(eta), *problem.family.limits)
    columns = {"estimate": means[0], "lower": means[1:].min(0), "upper": means[1:].max(0)}
    return frames.frame({**grid, **columns}, table.row_names.labels)

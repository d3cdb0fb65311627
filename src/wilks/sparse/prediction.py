"""Predictions of a sparse fit."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from wilks.core.arrays import Array
from wilks.data.table import numbers
from wilks.errors import warn
from wilks.models.predictors import FormulaPredictor
from wilks.models.rows import option_columns
from wilks.results import frames
from wilks.sparse.design import Design
from wilks.sparse.refits import Refitted

if TYPE_CHECKING:
    import pandas as pd


class Request(NamedTuple):
    """What to predict."""

    interval: str | None
    level: float
    offset: bool
    #: The new rows' weights and trials, as the user gave them.
    noise: Mapping[str, Any]


def predictor(design: Design, params: Array) -> FormulaPredictor:
    """The fit without its data."""
    return FormulaPredictor(design.coder, params, design.sample.family.link.name)


def predict(design: Design, params: Array, route: Any, new: Any, request: Request) -> pd.DataFrame:
    """The estimates, and the ends of the interval of ``route`` if one is asked for."""
    with np.errstate(all="ignore"):
        if new is None:
            return _fitted(design, params, route, request)
        found = predictor(design, params)(new, offset=request.offset)
    columns = {"estimate": found.values}
    if request.interval:
        picks = 1.0 * (design.used[route.places, None] == np.arange(len(params)))
        rows, values = design.coder.times(new, picks, offset=request.offset)
        ends = np.full((2, len(rows.usable)), np.nan)
        given = option_columns({"trials": design.usual_trials} | _given(request), rows.table)
        noise = {key[:-1]: numbers(column, key, rows.table.row_names)[rows.usable] for key, column in given.items()}
        if rows.usable.any():
            ends[:, rows.usable] = route.ends(values, rows.offset, request.interval, request.level, noise)
        columns |= _holding(found.values, ends, design, request)
    warn(found.notes)
    return frames.frame(columns, found.table.row_names.labels)


def _fitted(design: Design, params: Array, route: Refitted, request: Request) -> pd.DataFrame:
    offset = design.offset * request.offset
    eta = offset + (params * design.scales)[design.used] @ design.sample.x + params @ design.centres
    columns = {"estimate": design.sample.family.link.mean(eta)}
    if request.interval:
        values = np.array([design.column(place) for place in route.places])
        weights = None if design.rows.relative is None else design.rows.relative * design.rows.scale
        noise = {"trials": design.trials} if design.sample.family.name == "binomial" else {"weights": weights}
        ends = route.ends(values, offset, request.interval, request.level, noise | _given(request))
        columns |= _holding(columns["estimate"], ends, design, request)
    return frames.frame(columns, frames.by_row(design.rows.sampling))


def _given(request: Request) -> dict[str, Any]:
    return {name: value for name, value in request.noise.items() if value is not None}


def _holding(estimate: Array, ends: Array, design: Design, request: Request) -> dict[str, Array]:
    """A wider interval covers no less. That of a new count is left in whole numbers."""
    if request.interval == "new" and design.sample.family.counts:
        return {"lower": ends[0], "upper": ends[1]}
    return {"lower": np.minimum(ends[0], estimate), "upper": np.maximum(ends[1], estimate)}

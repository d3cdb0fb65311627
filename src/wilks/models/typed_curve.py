"""Joining a curve's text to its data: which names are inputs, which are parameters, and where those start."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypeVar, cast

import numpy as np

from wilks.core.arrays import Array
from wilks.data.equation import Equation
from wilks.data.table import Table, is_table
from wilks.errors import Note, WilksError, listing, unknown
from wilks.models import curve_starts
from wilks.models.user_function import UserFunction, checked_bounds

Model = TypeVar("Model", bound=UserFunction)


def inputs_and_response(model: UserFunction, data: Any) -> tuple[Equation, Any, Any]:
    """The equation with its inputs settled, and the pair (x, y). A name is an input if it is a column with no value."""
    equation, valued = Equation(cast(str, model.function)), {*model.start, *(model.fixed or {}), *(model.bounds or {})}
    names = [name for name in equation.curve.columns if name not in valued]
    for name in valued.difference(equation.curve.columns):
        raise unknown("parameter of the curve named", name, equation.curve.columns)
    if is_table(data):
        if (response := equation.response) is None:
            raise WilksError(f"Say which column is the response, as in 'y = {equation.text}'.")
        table = Table(data)
        data = data, response.evaluate({name: table.column(name) for name in response.columns}, {}, table.row_names)
    x, y = pair(data)
    if is_table(x):
        columns = Table(x).names
        if not (names := [name for name in names if name in columns]):
            raise WilksError(
                f"{equation.curve.label!r} uses no column. Its input must be {listing(columns, last='or')}."
            )
    elif len(names) != (len(x) if isinstance(x, tuple) else 1):
        if "x" not in names or isinstance(x, tuple):
            raise WilksError(f"Which of {listing(names)} is the input? Call it x, or give each parameter a start.")
        names = ["x"]
    if equation.response and (both := set(names) & set(equation.response.columns)):
        raise WilksError(f"{listing(both)} is on both sides of the curve. Remove it from the right.")
    if len(names) == len(equation.curve.columns):
        raise WilksError(
            f"{equation.curve.label!r} has no parameter to fit. A parameter is a name that is not a column."
        )
    return Equation(equation.text, names), x, y


def pair(data: Any) -> tuple[Any, Any]:
    """A curve's x and y."""
    if not (isinstance(data, tuple | list) and len(data) == 2):
        raise WilksError("A Curve's data are the pair (x, y). For several inputs, make x a tuple of arrays or a table.")
    return data[0], data[1]


def started(model: Model, equation: Equation, columns: Mapping[str, Any], y: Array) -> tuple[Model, tuple[Note, ...]]:
    """The model with its text as a function, and a start for each parameter that has none."""
    values, names = {**model.start, **(model.fixed or {})}, equation.parameters
    if not (found := [name for name in names if name not in values]):
        return replace(model, function=equation), ()
    rows = curve_starts.some_rows([columns[name] for name in equation.inputs], y)
    inputs = [columns[name][rows] for name in equation.inputs]

    def curve(points: Array) -> Array:
        return equation(*inputs, **dict(zip(names, points.T[..., None]))) + np.zeros((len(points), len(rows)))

    lower, upper = np.array([checked_bounds(name, (model.bounds or {}).get(name)) for name in names]).T
    given = np.array([values.get(name, np.nan) for name in names], float)
    start = dict(zip(names, curve_starts.guessed(curve, inputs, y[rows], given, lower, upper).tolist()))
    text = f"Taken as parameters, with start values found by a search: {listing(found, most=20)}."
    model = replace(model, function=equation, start={name: start[name] for name in found} | dict(model.start))
    return model, (Note("starts", text, False),)

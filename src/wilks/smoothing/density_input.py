"""Checking what a user gives to a density: its rows, bounds and bandwidth, and the places to evaluate it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from wilks.core.arrays import Array
from wilks.data.table import Table, computed, is_table, numbers, require_moderate, typed
from wilks.errors import Note, RowNames, WilksError, counted, listing
from wilks.models.rows import option_columns, select

MOST_COLUMNS = 20
_LARGEST = 1e305


class Sample(NamedTuple):
    """The complete rows, as (n, d)."""

    x: Array
    names: tuple[str, ...]
    #: Each column's least and greatest value, and its bounds, as (d, 2).
    extremes: Array
    bounds: Array
    #: Each row's weight and squared weight, times its frequency; and the largest share that one row has.
    weight: Array | None
    square: Array | None
    heaviest: float
    n: int
    dropped: int
    notes: tuple[Note, ...]


def sample_of(x: Any, bounds: Any, weights: Any, frequency: Any) -> Sample:
    """Rows with a missing value are dropped and counted."""
    table, options = point_table(x), {"weights": weights, "frequency": frequency}
    names = tuple(name for name in table.names if name not in [v for v in options.values() if isinstance(v, str)])
    if not 1 <= len(names) <= MOST_COLUMNS:
        raise WilksError(
            f"A density takes 1 to {MOST_COLUMNS} columns, but x has {len(names):,}. Give a row for each observation, "
            "and a column for each dimension."
        )
    columns = {name: table.column(name) for name in names}
    rows = select(columns | option_columns(options, table), table.rows(), table.row_names, drop_missing=True)
    row_names, n = rows.sampling.row_names, rows.sampling.rows
    values = [numbers(rows.columns[name], repr(name), row_names) for name in names]
    extremes, ends = np.array([[column.min(), column.max()] for column in values]), _bounds(bounds, len(names))
    for name, column, found, allowed in zip(names, values, extremes, ends):
        _check_range(repr(name), column, found, allowed, row_names)
    weight, relative = rows.weights, rows.relative
    square = weight if relative is None or weight is None else np.maximum(weight * relative, 1e-200)
    heaviest = (1.0 if relative is None else float(relative.max())) / n
    stacked = values[0][:, None] if len(names) == 1 else np.column_stack(values)
    return Sample(stacked, names, extremes, ends, weight, square, heaviest, n, rows.dropped, rows.notes)


def point_table(x: Any) -> Table:
    """A table, a tuple of columns, one column or an array of (rows, dimensions), as a table."""
    if is_table(x := computed(x)):
        return Table(x)
    if isinstance(x, tuple) and x and all(np.ndim(column) == 1 for column in x):
        return Table({f"x{k + 1}": column for k, column in enumerate(x)})
    values = x if hasattr(x, "shape") else np.asarray(x, object)
    if len(values.shape) == 2:
        return Table({f"x{k + 1}" if values.shape[1] > 1 else "x": values[:, k] for k in range(values.shape[1])})
    if len(values.shape) != 1:
        raise WilksError(f"x must be a column of values, an array of (rows, dimensions) or a table, not {x!r:.60}.")
    name = getattr(x, "name", None)
    table = Table({str(name) if name not in (None, "") else "x": values})
    table.row_names = RowNames(None, x.index if hasattr(x, "iloc") else None)
    return table


def _check_range(name: str, column: Array, found: Array, allowed: Array, row_names: RowNames) -> None:
    require_moderate(column, name, row_names, _LARGEST)
    if found[0] < allowed[0] or found[1] > allowed[1]:
        outside = np.flatnonzero((column < allowed[0]) | (column > allowed[1]))
        raise WilksError(
            f"{name} is outside the bounds {allowed[0]:g} to {allowed[1]:g} in {counted(len(outside), 'row')}: it is "
            f"{float(column[outside[0]])} in {row_names(outside[0])}. Widen the bounds, or correct those rows."
        )


def _bounds(bounds: Any, d: int) -> Array:
    """One pair serves every dimension."""
    try:
        given = [(None, None) if bounds is None else bounds] * d
        if bounds is not None and any(np.ndim(pair) for pair in bounds):
            given = [(None, None) if pair is None else pair for pair in bounds]
        ends = np.array([[-np.inf if a is None else a, np.inf if b is None else b] for a, b in given], float)
    except (TypeError, ValueError):
        ends = np.empty(0)
    if ends.shape != (d, 2) or not (ends[:, 0] < ends[:, 1]).all():
        raise WilksError(
            f"bounds= must be a pair (lower, upper) of rising numbers, with None for an open end"
            f"{f', or {d} such pairs' * (d > 1)}; got {bounds!r:.80}."
        )
    return ends


def given_bandwidth(bandwidth: Any, bounds: Array) -> Array:
    """One for each dimension."""
    d = len(bounds)
    try:
        h = np.broadcast_to(np.array(bandwidth, float), d)
    except (TypeError, ValueError):
        h = np.zeros(d)
    if isinstance(bandwidth, bool) or not ((h > 1 / _LARGEST) & (h < _LARGEST)).all():
        raise WilksError(
            f"bandwidth= must be a positive number{f', {d} of them' * (d > 1)} or a rule's name; got {bandwidth!r:.80}."
        )
    if (h / 10 > bounds[:, 1] - bounds[:, 0]).any():
        raise WilksError("bandwidth= is over ten times the distance between the bounds. Give it in the data's units.")
    return h


def places(given: Sequence[Any], names: Sequence[str]) -> tuple[Array, tuple[int, ...]]:
    """Points as (m, d), and the shape of an answer: from a table, an array of points, or one for each coordinate."""
    d = len(names)
    if len(given) == 1 and is_table(given[0]):
        table = Table(given[0])
        given = [numbers(table.column(name), repr(name), table.row_names) for name in names]
    elif len(given) == 1 and d > 1 and isinstance(given[0], tuple):
        given = given[0]
    arrays = [_numbers(values) for values in given]
    if len(arrays) == 1 and d > 1 and arrays[0].shape[-1:] == (d,):
        return arrays[0].reshape(-1, d), arrays[0].shape[:-1]
    try:
        if len(arrays) == d:
            points = np.stack(np.broadcast_arrays(*arrays), axis=-1)
            return points.reshape(-1, d), points.shape[:-1]
    except ValueError:
        pass
    raise WilksError(
        f"This is a density of {listing(names)}. Give a table with those columns, an array of (points, {d}), or one "
        f"array for each; got the shapes {listing([values.shape for values in arrays]) or 'of nothing'}."
    )


def _numbers(values: Any) -> Array:
    array = np.asarray(values)
    return numbers(typed(array.ravel()), "A place to evaluate the density", RowNames()).reshape(array.shape)

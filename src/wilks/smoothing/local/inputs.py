"""From what the user gives to rows of numbers, and from new points to the same columns."""

from __future__ import annotations

import datetime
from dataclasses import dataclass
from typing import Any

import numpy as np

from wilks.core.arrays import Array, blocks
from wilks.data.formula import parse
from wilks.data.table import Column, Table, is_date, is_table, numbers, require_finite, typed
from wilks.errors import Note, RowNames, WilksError, counted, listing
from wilks.models.families import Family
from wilks.models.rows import Selection, option_columns, product, select
from wilks.smoothing.local.cells import Rows

MOST_COLUMNS = 30


@dataclass(frozen=True)
class Axes:
    """The columns of x as they were given."""

    names: tuple[str, ...]
    #: NumPy's letter for dates ("M") or durations ("m"), or "" for numbers.
    kinds: tuple[str, ...]
    #: Which of them vary, and so are used.
    used: tuple[int, ...]
    named: bool

    @property
    def used_names(self) -> list[str]:
        """The names of the columns that vary."""
        return [self.names[k] for k in self.used]

    def points(self, x: Any) -> tuple[Array, tuple[int, ...]]:
        """New points as rows of numbers, with NaN for what is missing, and the shape of an answer for them."""
        d = len(self.names)
        if is_table(x):
            table = Table(x)
            by_name = self.named or set(self.names) <= set(table.names)
            columns = [table.column(name) for name in (self.names if by_name else table.names)]
            shape: tuple[int, ...] = (table.rows(),)
        elif d == 1 and hasattr(x, "dtype") and np.ndim(x) == 1:
            columns, shape = [typed(x)], (len(x),)
        else:
            parts = _split(x, d)
            columns, shape = [typed(part.ravel()) for part in parts], parts[0].shape
        if len(columns) != d:
            raise WilksError(f"The smooth has {counted(d, 'column')} of x, but these points have {len(columns)}.")
        points = np.column_stack([self._numbers(columns[k], k) for k in self.used])
        if np.isinf(points).any():
            raise WilksError("A smooth has no value at an infinite x. Leave those points out.")
        return points, shape

    def _numbers(self, column: Column, k: int) -> Array:
        if self.kinds[k] == "M" and not isinstance(column, np.ndarray):
            import pandas as pd

            try:
                column = typed(pd.to_datetime(column.labels(), format="ISO8601"))
            except (ValueError, TypeError):
                raise WilksError(f"{self.names[k]!r} holds dates. Give dates, or text such as '2024-03-31'.") from None
        if is_date(column) and not self.kinds[k]:
            raise WilksError(f"{self.names[k]!r} holds numbers, but these points are dates. Give numbers.")
        return numbers(column, repr(self.names[k]), RowNames())

    def given(self, points: Array) -> Array:
        """Points in the form that a user would give, with zeros for the columns that are not used."""
        full = np.zeros((len(points), len(self.names)))
        full[:, list(self.used)] = points
        return full

    def shown(self, points: Array) -> dict[str, Array]:
        """Points as columns of a table, with dates as dates. A single column is called x."""
        columns = {}
        for k, values in zip(self.used, points.T):
            if self.kinds[k]:
                values = np.rint(values * 86_400e3).astype(f"{self.kinds[k]}8[ms]")
            name = self.names[k]
            columns[f"{name} (x)" if name in ("estimate", "lower", "upper") else name] = values
        return columns if len(self.names) > 1 else {"x": values}


def _split(x: Any, d: int) -> list[Array]:
    """Points that are not a table, as an array for each column."""
    try:
        if d > 1 and isinstance(x, tuple):
            return list(np.broadcast_arrays(*map(np.asarray, x)))
        values = np.asarray(x)
    except ValueError:
        raise WilksError("The points must have the same number of values for each column of x.") from None
    if d == 1:
        return [values[:, 0] if values.ndim == 2 and values.shape[1] == 1 else values]
    return [np.asarray(part) for part in np.moveaxis(np.atleast_1d(values), -1, 0)]


@dataclass(frozen=True)
class Data:
    """The rows in use. Their y is the user's less ``centre``, over ``scale``."""

    rows: Rows
    axes: Axes
    response: str
    centre: float
    scale: float
    notes: tuple[Note, ...]
    dropped: int


def read(x: Any, y: Any, family: Family | None, options: dict[str, Any]) -> Data:
    """Check the data, and leave out incomplete rows and constant columns."""
    table, named = _table(x)
    if not 1 <= len(table.names) <= MOST_COLUMNS:
        raise WilksError(
            f"x has {counted(len(table.names), 'column')}, and a local fit takes 1 to {MOST_COLUMNS}. For many "
            "columns, use an additive model: 'y ~ s(a) + s(b)'."
        )
    response = y if isinstance(y, str) else _name(y, "y")
    taken = {value for value in (y, *options.values()) if isinstance(value, str)}
    columns = {name: table.column(name) for name in table.names if name not in taken}
    names, label = tuple(columns), f"{response} (y)" if response in columns else response
    if not names:
        raise WilksError("x has no column but those named as y or as weights. Add the column to smooth against.")
    columns[label] = table.column(y) if isinstance(y, str) else typed(table.checked(_flat(y), "y"))
    rows = select(columns | option_columns(options, table), table.rows(), table.row_names, drop_missing=True)

    values = [_finite(rows, name) for name in names]
    used = tuple(k for k, column in enumerate(values) if column[0] != column[-1] or np.ptp(column) > 0)
    if not used:
        raise WilksError(f"{listing(names)} has the same value in every row, so there is nothing to smooth along.")
    kinds = tuple(c.dtype.kind if isinstance(c, np.ndarray) and is_date(c) else "" for c in map(columns.get, names))
    notes = list(rows.notes)
    if constant := [name for k, name in enumerate(names) if k not in used]:
        notes.append(Note("constant", f"Left out, with the same value in every row: {listing(constant)}."))
    notes += [Note("dates", f"{name!r} is counted in days.", False) for name, kind in zip(names, kinds) if kind]

    share, trials, coding = _response(rows, label, family)
    centre, scale = _standard(share, family)
    points = values[used[0]][:, None] if len(used) == 1 else np.array([values[k] for k in used]).T
    standard = share - centre
    standard /= scale
    kept = Rows(points, standard, product(rows.relative, trials), trials)
    return Data(kept, Axes(names, kinds, used, named), response, centre, scale, (*notes, *coding), rows.dropped)


def _name(values: Any, otherwise: str) -> str:
    name = getattr(values, "name", None)
    return name if isinstance(name, str) and name else otherwise


def _flat(y: Any) -> Any:
    return np.asarray(y)[:, 0] if getattr(y, "shape", ())[1:] == (1,) else y


def _table(x: Any) -> tuple[Table, bool]:
    """x as a table, and whether the user named its columns."""
    if is_table(x):
        return Table(x), True
    if isinstance(x, str):
        raise WilksError("smooth takes the values of x and y, not a formula: smooth(table['age'], table['height']).")
    if isinstance(x, tuple) and x and np.ndim(x[0]) == 1:
        columns = list(x)
    elif len(shape := x.shape if hasattr(x, "shape") else np.shape(np.asarray(x, object))) == 2:
        columns = list(np.asarray(x).T)
    elif len(shape) == 1:
        return Table({_name(x, "x"): x}), bool(_name(x, ""))
    else:
        raise WilksError(f"x must hold a value a row, or a row of values, but its shape is {shape}.")
    return Table({f"x{k}" if len(columns) > 1 else "x": column for k, column in enumerate(columns, 1)}), False


def _finite(rows: Selection, name: str) -> Array:
    values = numbers(rows.columns[name], repr(name), rows.sampling.row_names)
    require_finite(values, repr(name), rows.sampling.row_names)
    return values


def _response(rows: Selection, label: str, family: Family | None) -> tuple[Array, Array | None, list[Note]]:
    if family is None:
        return _finite(rows, label), None, []
    from wilks.models.formula_data import FormulaData
    from wilks.models.response import coded_response

    data, name = FormulaData(), label.replace("`", "'")
    data.formula, data.rows, data.response = parse(f"`{name}` ~ 1", [name]), rows, rows.columns[label]
    y, trials, notes = coded_response(data, family)
    if family.counts and y.min() == y.max() and y[0] in family.limits:
        raise WilksError(f"{label!r} is the same in every row, so a {family.name} fit has no finite optimum.")
    if not family.counts and y.mean() <= 0:
        raise WilksError(f"The {family.link.name} link needs {label!r} to be positive on average. Use the usual link.")
    return y, trials, notes


def _standard(y: Array, family: Family | None) -> tuple[float, float]:
    """An origin and a unit for y, as far as its family allows."""
    if family is not None:
        return 0.0, 1.0 if family.counts else float(np.abs(y).mean())
    if y[0] == y[-1] and not np.ptp(y):
        return float(y[0]), 1.0
    centre = float(y.mean())
    return centre, float(sum(np.abs(y[part] - centre).sum() for part in blocks(len(y), 1 << 15))) / len(y)


def given_bandwidth(bandwidth: Any, axes: Axes) -> Array:
    """A bandwidth for each column that is used. For dates it is in days, or a duration."""
    if hasattr(bandwidth, "keys") and set(axes.used_names) <= set(bandwidth.keys()):
        bandwidth = [bandwidth.get(name, 1.0) for name in axes.names]
    many = np.ndim(bandwidth) > 0
    values = [_in_days(value) for value in (bandwidth if many else [bandwidth] * len(axes.names))]
    if len(values) != len(axes.names) or not all(value > 0 for value in values):
        raise WilksError(
            f"bandwidth= takes a number above zero, one for each of the {counted(len(axes.names), 'column')}, 'cv' or "
            f"'adaptive'; got {bandwidth!r}."
        )
    return np.minimum(np.array(values)[list(axes.used)], 1e300)


def _in_days(value: Any) -> float:
    if isinstance(value, datetime.timedelta | np.timedelta64):
        return float(np.timedelta64(value) / np.timedelta64(1, "D"))
    return float(value) if isinstance(value, int | float | np.integer | np.floating) and value is not True else np.nan

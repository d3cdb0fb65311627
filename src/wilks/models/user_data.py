"""The data of a user's function: an array, a tuple of arrays or a table."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from wilks.core.arrays import Array, Rows, frozen
from wilks.core.functions import EVERY_ROW
from wilks.data.equation import Equation
from wilks.data.table import Categories, Table, is_table, numbers, require_finite, typed
from wilks.errors import RowNames, WilksError, counted, listing


class Columns(Mapping[str, Array]):
    """A table as the user's function sees it: ``data["x"]`` or ``data.x`` is a NumPy array."""

    def __init__(self, data: Data, rows: Rows) -> None:
        self._data, self._rows = data, rows

    def __getitem__(self, name: str) -> Array:
        return self._data.column(name)[self._rows]

    def __getattr__(self, name: str) -> Array:
        if name.startswith("_") or name not in self._data.table.names:
            raise AttributeError(name)
        return self[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._data.table.names)

    def __len__(self) -> int:
        return len(self._data.table.names)


class Data:
    """Private, read-only copies of an array, a tuple of arrays or the columns of a table."""

    def __init__(self, data: Any, arguments: Sequence[str], *, finite: bool = True) -> None:
        self.source, self.arguments, self.finite = data, arguments, finite
        self.table = Table(data if is_table(data) else {})
        self.kept: Array | None = None
        #: Integers and the table's own type are passed on unchanged, for functions that need them.
        self.native = False
        self._columns: dict[str, Array] = {}
        self._ready: dict[str, Array] = {}
        self._whole: dict[str, bool] = {}
        self.parts: list[str] = []
        #: The function takes all the arrays as one tuple.
        self.packed = False
        if is_table(data):
            self.parts = list(arguments) if len(arguments) > 1 else []
            for name in self.parts:
                self.table.raw(name)
            if len(arguments) == 1 and self.table.names == list(arguments):
                self.parts = list(arguments)
            return
        many = (
            isinstance(data, tuple | list)
            and len(data) > 0
            and (isinstance(data, tuple) or len(arguments) > 1)
            and np.ndim(data[0]) > 0
        )
        items = list(data) if many else [data]
        self.packed = many and len(arguments) == 1
        if len(arguments) > 1 and len(arguments) != len(items):
            raise WilksError(
                f"The function takes {listing(arguments)} without start values, but the data hold "
                f"{counted(len(items), 'array')}. Give each parameter a value in start=, and pass a tuple for the rest."
            )
        self.parts = (
            list(arguments) if len(arguments) == len(items) else [f"{arguments[0]}[{k}]" for k in range(len(items))]
        )
        for name, item in zip(self.parts, items):
            self._keep(name, item)

    @property
    def n(self) -> int:
        """The number of rows given."""
        return self.table.rows()

    def _keep(self, name: str, values: Any) -> None:
        try:
            array = np.atleast_1d(
                np.ma.filled(values.astype(float), np.nan) if np.ma.isMA(values) else np.asarray(values)
            )
        except ValueError:
            raise WilksError(f"The parts of {name!r} have different lengths.") from None
        if array.dtype.kind == "O" and array.ndim == 1:
            column = typed(array)
            array = column.labels() if isinstance(column, Categories) else column
        self.table.checked(np.broadcast_to(0, len(array)), repr(name))
        self._whole[name] = array.dtype.kind in "iu"
        self._columns[name] = frozen(array, float if array.dtype.kind in "iuf" else None)

    def column(self, name: str) -> Array:
        """One array, on the rows in use."""
        if name not in self._columns:
            self._keep(name, self.table.raw(name))
        if name not in self._ready:
            values = self._columns[name] if self.kept is None else frozen(self._columns[name][self.kept])
            if self.finite and values.dtype.kind == "f":
                require_finite(values, repr(name), self.row_names)
            self._ready[name] = values
        values = self._ready[name]
        return values.astype(int) if self.native and self._whole[name] else values

    @property
    def row_names(self) -> RowNames:
        """How to refer to the rows in use."""
        return self.table.row_names._replace(positions=self.kept)

    def take(self, rows: Array) -> Data:
        """The same data, with these of the given rows in use."""
        other = copy.copy(self)
        other.kept, other._ready = rows, {}
        return other

    def used(self) -> list[Array]:
        """The arrays that the function has read, by the order of their names."""
        return [self._ready[name] for name in (self.parts or sorted(self._ready))]

    def on(self, rows: Rows) -> list[Any]:
        """The function's leading arguments for some rows."""
        if not self.parts:
            if self.native and rows is EVERY_ROW and self.kept is None:
                return [self.source]
            return [Columns(self, rows)]
        arrays = [self.column(name)[rows] for name in self.parts]
        return [tuple(arrays)] if self.packed else arrays


def equation_data(equation: Equation, x: Any, *, finite: bool = True) -> Data:
    """A typed curve's inputs as numbers, from a table, an array or a tuple of arrays. Dates count days."""
    if not is_table(x):
        many = isinstance(x, tuple) and len(x) == len(equation.inputs) and np.ndim(x[0])
        x = dict(zip(equation.inputs, x if many else [np.atleast_1d(x)]))
    table = Table(x)
    columns = {name: numbers(table.column(name), repr(name), table.row_names) for name in equation.inputs}
    data = Data(columns, equation.inputs, finite=finite)
    data.table.row_names = table.row_names
    return data

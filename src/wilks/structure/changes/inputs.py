"""Reading a series, or a formula and its table, with the place and label of each row in the user's data."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from wilks.core.arrays import Array
from wilks.data.table import Table, is_table, numbers, require_finite
from wilks.errors import Note, RowNames, WilksError, listing
from wilks.models.rows import select

MOST_ROWS = 20_000_000
MOST_COEFFICIENTS = 20
#: Rows times the square of one more than the number of coefficients.
MOST_PRODUCTS = 50_000_000


class Series(NamedTuple):
    """The complete rows."""

    name: str
    y: Array
    #: A regression's columns, as (n, p), and their names. None for a series alone.
    x: Array | None
    columns: list[str]
    row_names: RowNames
    given: int
    notes: tuple[Note, ...]

    @property
    def positions(self) -> Array:
        """Where each row is in the user's data."""
        return np.arange(self.given) if self.row_names.positions is None else np.asarray(self.row_names.positions)


def series_of(y: Any, data: Any) -> Series:
    """From values, a column's name or a formula. Rows with a missing value are dropped and counted."""
    if isinstance(y, str) != (data is not None):
        raise WilksError("Give values alone, or a column's name or a formula and then its table.")
    table = _table(y) if data is None else Table(data)
    if table.rows() > MOST_ROWS:
        raise WilksError(f"A series may have {MOST_ROWS:,} rows at most. Average it in blocks, or split it.")
    name = table.names[0] if data is None else y
    found = _regression(name, data) if "~" in name and name not in table.names else _column(name, table)
    require_finite(found.y, repr(found.name), found.row_names, "Correct those rows, or make them missing.")
    return found


def _table(y: Any) -> Table:
    if is_table(y):
        if len((table := Table(y)).names) != 1:
            raise WilksError(f"Name one column of {listing(table.names)}, as in changepoints('sales', table).")
        return table
    name = getattr(y, "name", None)
    values = y[:, 0] if isinstance(y, np.ndarray) and y.shape[1:] == (1,) else y
    table = Table({str(name) if name not in (None, "") else "y": values})
    table.row_names = RowNames(None, y.index if hasattr(y, "iloc") else None)
    return table


def _column(name: str, table: Table) -> Series:
    rows = select({name: table.column(name)}, table.rows(), table.row_names, drop_missing=True)
    row_names = rows.sampling.row_names
    return Series(name, numbers(rows.columns[name], repr(name), row_names), None, [], row_names, rows.given, rows.notes)


def _regression(formula: str, data: Any) -> Series:
    from wilks.models.formula_data import FormulaData
    from wilks.models.response import numeric_response

    read = FormulaData()
    matrix = read.read(formula, data, {})
    names, y = read.encoder.names, numeric_response(read) - (0.0 if matrix.offset is None else matrix.offset)
    if len(names) > MOST_COEFFICIENTS or len(y) * (len(names) + 1) ** 2 > MOST_PRODUCTS:
        raise WilksError(
            f"A formula may have {MOST_COEFFICIENTS} coefficients, and rows times (coefficients + 1)² may be "
            f"{MOST_PRODUCTS:,}; this has {len(names):,} and {len(y):,} rows. Use fewer terms."
        )
    x = None if names == ["Intercept"] else np.column_stack([np.broadcast_to(c, len(y)) for c in matrix.dense])
    return Series(read.response_name, y, x, names, read.rows.sampling.row_names, read.rows.given, read.notes)

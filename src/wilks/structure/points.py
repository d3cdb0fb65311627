"""Checking a table or an array of points, and new points against the old columns."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from wilks.core.arrays import Array
from wilks.data.table import Column, Table, is_table, numbers, require_finite, require_moderate
from wilks.errors import Note, RowNames, WilksError, counted, listing
from wilks.models.rows import Selection, select
from wilks.results.frames import by_row
from wilks.smoothing.density_input import point_table

MOST_COLUMNS = 1000
# Beyond this, the square of a distance overflows.
LARGEST = 1e150


class Points(NamedTuple):
    """The complete rows, as (n, d)."""

    x: Array
    names: tuple[str, ...]
    #: Which of the user's rows these are, how many were dropped, the notes, and any columns given beside.
    rows: Selection

    @property
    def index(self) -> Any:
        """The user's labels of these rows, for a table of results; None if they are 0, 1, ..."""
        return by_row(self.rows.sampling)

    def spread(self, values: Array, fill: Any = np.nan) -> Array:
        """A value for each of these rows as one for each of the user's, with ``fill`` where a row was dropped."""
        if self.rows.kept is None:
            return values
        full = np.full((self.rows.given, *values.shape[1:]), fill, values.dtype)
        full[self.rows.kept] = values
        return full

    def used(self, values: Array) -> Array:
        """The reverse: of a value for each of the user's rows, those of these rows."""
        return values if self.rows.kept is None else values[self.rows.kept]

    def varying(self) -> tuple[Array, list[Note]]:
        """Which columns have more than one value, and a note of any others."""
        varies = np.ptp(self.x, axis=0) > 0
        constant = [name for name, flag in zip(self.names, varies) if not flag]
        note = Note("constant", f"Nothing can be learnt from {listing(constant)}: one value.")
        return varies, [note] if constant else []


def points_of(
    x: Any, what: str, *, least: int = 1, most_columns: int = MOST_COLUMNS, beside: Mapping[str, Column] | None = None
) -> Points:
    """Rows with a missing value, in ``x`` or in a column ``beside`` it, are dropped and counted.

    ``what`` names the method at the start of a message, as in "Clustering". It needs ``least`` complete rows.
    """
    refuse_sparse(x)
    table = point_table(x)
    names = tuple(table.names)
    if not 1 <= len(names) <= most_columns:
        raise WilksError(
            f"{what} takes 1 to {most_columns:,} columns, but there are {len(names):,}. Give a row for each point, and "
            "a column for each dimension."
        )
    columns = {name: table.column(name) for name in names}
    for name, column in (beside or {}).items():
        table.checked(getattr(column, "codes", column), name)
    rows = select({**columns, **(beside or {})}, table.rows(), table.row_names, drop_missing=True)
    if (n := rows.sampling.n) < least:
        raise WilksError(f"{what} needs at least {least} points, but there {'are' if n > 1 else 'is'} {n} complete.")
    return Points(_stacked({name: rows.columns[name] for name in names}, rows.sampling.row_names), names, rows)


def new_points(new: Any, names: tuple[str, ...]) -> Points:
    """New points: a table with the old columns among its own, an array with as many, or the values of one point."""
    refuse_sparse(new)
    if is_table(new):
        table = Table(new)
    else:
        lone = len(names) > 1 and np.shape(np.asarray(new, object)) in ((len(names),), ())
        given = point_table([list(np.ravel(new))] if lone else [new] if np.isscalar(new) else new)
        if len(given.names) != len(names):
            raise WilksError(
                f"The new points have {counted(len(given.names), 'column')}, but the old ones had {len(names)}: "
                f"{listing(names)}. Give a table with those columns, or an array of (points, {len(names)})."
            )
        table = Table({name: given.raw(other) for name, other in zip(names, given.names)})
        table.row_names = given.row_names
    rows = select({name: table.column(name) for name in names}, table.rows(), table.row_names, drop_missing=True)
    return Points(_stacked(rows.columns, rows.sampling.row_names), names, rows)


def refuse_sparse(x: Any) -> None:
    """Distances and averages take every value, so nothing is saved by leaving out the zeros."""
    if hasattr(type(x), "toarray"):
        raise WilksError("This method takes no sparse matrix. Make it dense, with its .toarray().")


def moderate(
    columns: Mapping[str, Column], row_names: RowNames, remedy: str = "Correct or remove those rows."
) -> list[Array]:
    """The columns as numbers, of which some may be missing but none infinite or vast."""
    values = [numbers(column, repr(name), row_names) for name, column in columns.items()]
    for name, column in zip(columns, values):
        require_moderate(column, repr(name), row_names, LARGEST, remedy)
    return values


def _stacked(columns: Mapping[str, Column], row_names: RowNames) -> Array:
    values = moderate(columns, row_names)
    for name, column in zip(columns, values):
        require_finite(column, repr(name), row_names)
    return np.column_stack(values)

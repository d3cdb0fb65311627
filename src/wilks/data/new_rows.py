"""New rows as a formula's columns. It holds no row of the fit, so a saved fit can use it too."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from wilks.core.arrays import Array, nonzero
from wilks.core.design import Block
from wilks.data.matrix import Encoder
from wilks.data.table import Table, is_date, missing, take
from wilks.errors import Note, WilksError, counted


class Encoded(NamedTuple):
    """A table, the rows of it that can be predicted, and their offsets."""

    table: Table
    usable: Array
    offset: Array
    notes: tuple[Note, ...] = ()


@dataclass(frozen=True)
class RowCoder:
    """What the fitted rows taught about their columns. Columns go by the places of their coefficients."""

    encoder: Encoder
    #: The columns that held dates or durations.
    dates: Collection[str]
    #: For each dropped column, the combination of the others that it was.
    aliases: Mapping[int, Array]

    def times(self, new: Any, coefficients: Array, *, offset: bool) -> tuple[Encoded, Array]:
        """The rows, and the product of each usable one with each row of ``coefficients``, as (k, rows)."""
        table, formula = Table(new), self.encoder.formula
        without_offset = formula._replace(offsets=[]).predictors
        needed = formula.predictors if offset else without_offset
        for name in needed:
            if name not in table.names and name not in without_offset:
                raise WilksError(
                    f"The new rows lack {name!r}, which the offset needs. Add it, or ask for rates with offset=False."
                )
        columns = {name: table.column(name) for name in needed}
        for name, column in columns.items():
            if (name in self.dates) != is_date(column):
                raise WilksError(
                    f"{name!r} must hold dates or durations in the new rows exactly if it did in the fit. Convert it."
                )
        usable = np.ones(table.rows(), bool)
        for absent in map(missing, columns.values()):
            usable &= True if absent is None else ~absent
        if not len(kept := np.flatnonzero(usable)):
            return Encoded(table, usable, np.zeros(0)), np.zeros((len(coefficients), 0))
        names = table.row_names._replace(positions=kept)
        matrix = self.encoder({name: take(c, kept) for name, c in columns.items()}, len(kept), names, offset=offset)
        x = Block(np.array(matrix.dense, float).reshape(-1, len(kept)), matrix.sparse)
        usable[kept] = known = self._estimable(x, matrix.order)
        text = (
            f"{counted((~known).sum(), 'new row')}, first {names(known.argmin())}, cannot be predicted: the fit "
            "has no rows that tell its collinear columns apart."
        )
        shift = np.zeros(len(kept)) if matrix.offset is None else matrix.offset
        rows = Encoded(table, usable, shift[known], matrix.notes + (Note("not_estimable", text),) * (not known.all()))
        return rows, x.times(coefficients[:, matrix.order])[:, known]

    def _estimable(self, x: Block, order: Array) -> Array:
        """A dropped column is harmless only where it is the same combination of the others as in the fit."""
        known = np.ones(x.dense.shape[1], bool)
        for j, weights in self.aliases.items():
            relation = (weights - (np.arange(len(weights)) == j))[None, order]
            size = Block(np.abs(x.dense), None if x.sparse is None else abs(x.sparse)).times(np.abs(relation))
            known &= (np.abs(x.times(relation)) <= 1e-7 * nonzero(size))[0]
        return known

    def index(self, new: Any, coefficients: Array, *, offset: bool) -> tuple[Encoded, Array]:
        """The rows, and η in each usable one. A dropped coefficient, which is NaN, counts as zero."""
        rows, products = self.times(new, np.nan_to_num(coefficients)[None], offset=offset)
        return rows, rows.offset + products[0]

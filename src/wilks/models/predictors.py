"""A formula joined to a table: the response, the rows in use, and a conditioned design."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from wilks.core.conditioning import condition
from wilks.core.parameters import Parameters
from wilks.data.formula import parse
from wilks.data.matrix import Encoder
from wilks.data.table import Table
from wilks.errors import Note, WilksError, counted, listing
from wilks.models.rows import option_columns, select


class Predictors:
    """Everything about a regression's data that does not depend on its family."""

    def __init__(self, text: str, data: Any, options: Mapping[str, Any]) -> None:
        table = Table(data)
        self.formula = formula = parse(text, table.names, [v for v in options.values() if isinstance(v, str)])
        columns = {name: table.column(name) for name in (*formula.response.columns, *formula.predictors)}
        columns |= option_columns(options, table)
        self.rows = rows = select(columns, table.n or 0, table.row_names, drop_missing=True)
        n, self.encoder = rows.sampling.n, Encoder(formula)
        self.response = formula.response.evaluate(rows.columns, {}, rows.sampling.row_names)
        matrix = self.encoder(rows.columns, n, rows.sampling.row_names)
        names = self.encoder.names
        if not names:
            raise WilksError(f"{text!r} has no coefficient to fit. Add a predictor, or keep the intercept.")
        if len(names) > rows.sampling.rows:
            raise WilksError(
                f"The formula has {counted(len(names), 'column')}, up to {names[-1]!r}, but there are only "
                f"{counted(rows.sampling.rows, 'row')}. Use fewer terms or more data."
            )
        if repeated := {name for name in names if names.count(name) > 1} if len(set(names)) < len(names) else None:
            raise WilksError(f"Two coefficients would be named {listing(repeated)}. Rename that column.")

        self.offset = matrix.offset
        self.design, basis, collinear = condition(n, matrix.dense, matrix.sparse)
        if not self.design.p:
            raise WilksError(f"{listing(names)} is zero in every row, so there is nothing to fit.")
        places = np.argsort(matrix.order)
        origin = np.where(basis.any(1), 0.0, np.nan)
        self.parameters = Parameters.unbounded(tuple(names), origin[places], basis[places])
        #: For each dropped coefficient, the others of which its column is a combination.
        self.collinear = {
            names[matrix.order[j]]: [names[k] for k in matrix.order[others]] for j, others in collinear.items()
        }
        dated = [
            name for name in formula.predictors if getattr(rows.columns[name], "dtype", np.dtype(int)).kind in "Mm"
        ]
        self.notes = (
            *rows.notes,
            *(_collinear(name, others) for name, others in self.collinear.items()),
            *(Note("dates", f"{name!r} is counted in days (for a date, from 1970-01-01).", False) for name in dated),
        )
        # The user's columns are no longer needed, except where a large design still reads them.
        for name in formula.predictors:
            del rows.columns[name]


def _collinear(name: str, others: list[str]) -> Note:
    cause = f"is collinear with {listing(others)}" if others else "is zero in every row"
    return Note(
        "collinear",
        f"{name!r} {cause}, so it was dropped and has no estimate. The other coefficients are those of the "
        "model without it.",
    )

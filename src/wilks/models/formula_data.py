"""A formula joined to a table: the rows in use, the response and the design's columns."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import Any

from wilks.data.formula import Formula, parse
from wilks.data.matrix import Encoder, Matrix
from wilks.data.table import Column, Table, is_date
from wilks.errors import Note, WilksError, listing
from wilks.models.rows import Selection, option_columns, select


def formula_of(text: str, names: list[str], options: Mapping[str, Any]) -> Formula:
    """The formula, whose dot leaves out the columns that the options name."""
    return parse(text, names, [value for value in options.values() if isinstance(value, str)])


class FormulaData:
    """What every method that takes a formula starts from."""

    formula: Formula
    rows: Selection
    response: Any
    predictors: dict[str, Column]

    def read(self, text: str, data: Any, options: Mapping[str, Any], sizes: Mapping[str, int] | None = None) -> Matrix:
        """Choose the rows and learn the columns' coding. ``options`` have a value for each row.

        ``sizes`` are those of any smooth terms that do not give their own. If it is None, there must be no such term.
        ``data`` may be another of these, whose rows are then coded again.
        """
        if isinstance(data, FormulaData):
            self.formula, self.rows, self.response, self.predictors = (
                data.formula,
                data.rows,
                data.response,
                data.predictors,
            )
        else:
            self._select(text, Table(data), options)
        formula, rows = self.formula, self.rows
        self.encoder, self.response_name = self._encoder(), formula.response.label
        for label, state in self.encoder.curves.items():
            if sizes is None:
                raise WilksError(
                    f"A smooth term such as {label} does not go with this method. Use bs(x, df=5) or cr(x, df=5)."
                )
            state["size"] = sizes.get(label, 0)
        matrix = self.encoder(self.predictors, rows.sampling.n, rows.sampling.row_names, apart=True)
        if not self.encoder.names:
            raise WilksError(f"{text!r} has no coefficient to fit. Add a predictor, or keep the intercept.")
        if repeated := [name for name, count in Counter(self.encoder.names).items() if count > 1]:
            raise WilksError(f"Two coefficients would be named {listing(repeated)}. Rename that column.")
        self.dates = [name for name, column in self.predictors.items() if is_date(column)]
        days = [Note("dates", f"{name!r} is counted in days (a date, from 1970-01-01).", False) for name in self.dates]
        self.notes: tuple[Note, ...] = (*rows.notes, *days)
        return matrix

    def _encoder(self) -> Encoder:
        return Encoder(self.formula)

    def _select(self, text: str, table: Table, options: Mapping[str, Any]) -> None:
        self._take(formula_of(text, table.names, options), table, options, {})

    def _take(self, formula: Formula, table: Table, options: Mapping[str, Any], state: dict[str, Any]) -> None:
        self.formula = formula
        columns = {name: table.column(name) for name in (*formula.response.columns, *formula.predictors)}
        self.rows = rows = select(
            columns | option_columns(options, table), table.n or 0, table.row_names, drop_missing=True
        )
        self.response = formula.response.evaluate(rows.columns, state, rows.sampling.row_names)
        self.predictors = {name: rows.columns.pop(name) for name in formula.predictors}

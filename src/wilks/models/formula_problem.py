"""A formula joined to a table: the response, the rows in use, and a conditioned design."""

from __future__ import annotations

import copy
from collections import Counter
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from wilks.core.arrays import Array, nonzero
from wilks.core.conditioning import condition
from wilks.core.design import Block
from wilks.core.optimum import Optimum
from wilks.core.parameters import Parameters
from wilks.data.formula import parse
from wilks.data.matrix import Encoder
from wilks.data.table import Categories, Table, missing, take
from wilks.errors import Note, WilksError, counted, listing
from wilks.inference.targets import Linear
from wilks.models.problem import NewRows, ResponseProblem
from wilks.models.rows import Draw, option_columns, select


class FormulaProblem(ResponseProblem):
    """Everything about a regression that does not depend on its loss."""

    def __init__(self, kind: str, text: str, data: Any, options: Mapping[str, Any]) -> None:
        """``kind`` names the model apart from its formula. Only fits of one kind can contain each other."""
        self.kind, self.title = kind, f"{kind}: {' '.join(text.split())}"
        table = Table(data)
        self.formula = formula = parse(text, table.names, [v for v in options.values() if isinstance(v, str)])
        columns = {name: table.column(name) for name in (*formula.response.columns, *formula.predictors)}
        self.rows = rows = select(
            columns | option_columns(options, table), table.n or 0, table.row_names, drop_missing=True
        )
        n, self.encoder = rows.sampling.n, Encoder(formula)
        self.response = formula.response.evaluate(rows.columns, {}, rows.sampling.row_names)
        matrix = self.encoder(rows.columns, n, rows.sampling.row_names)
        names, self.terms, self.offset = self.encoder.names, self.encoder.terms, matrix.offset
        _check_names(names, text, rows.sampling.rows)

        self.design, self._basis, self._aliases = condition(n, matrix.dense, matrix.sparse)
        if not self.design.p:
            raise WilksError(f"{listing(names)} is zero in every row, so there is nothing to fit.")
        basis = self._basis[np.argsort(matrix.order)]
        self.parameters = Parameters.unbounded(tuple(names), np.where(basis.any(1), 0.0, np.nan), basis)
        kinds = {
            name: "O" if isinstance(c := rows.columns[name], Categories) else c.dtype.kind
            for name in formula.predictors
        }
        self._dates = {name for name, kind in kinds.items() if kind in "Mm"}
        self.notes: tuple[Note, ...] = (
            *rows.notes,
            *(
                _collinear(names[matrix.order[j]], [names[k] for k in matrix.order[w != 0]])
                for j, w in self._aliases.items()
            ),
            *(
                Note("dates", f"{name!r} is counted in days (a date, from 1970-01-01).", False)
                for name, kind in kinds.items()
                if kind in "Mm"
            ),
        )
        alone = len(kinds) == 1 and set(kinds.values()) <= set("iuf")
        self._only = (
            (formula.predictors[0], np.unique(np.asarray(rows.columns[formula.predictors[0]]))) if alone else None
        )
        for name in formula.predictors:
            del rows.columns[name]

    def index(self, optimum: Optimum) -> Array:
        eta = self.design.times(optimum.theta[: self.design.p])
        return eta if self.offset is None else eta + self.offset

    def index_at(self, named: Array) -> Array:
        eta = self.design.times(self.parameters.locate(named[: len(self.parameters.names)]))
        return eta if self.offset is None else eta + self.offset

    def with_data(self, data: Any) -> Self:
        other = copy.copy(self)
        other.y = self.responses(data)
        return other

    def with_rows(self, draw: Draw, share: float = 1.0, rng: np.random.Generator | None = None) -> Self:
        other, rows = copy.copy(self), draw.rows
        other.rows, other.design, other.y, other.notes = (
            self.rows.take(draw),
            self.design.subset(rows),
            self.y[rows],
            (),
        )
        other.offset, other.precision = (None if v is None else v[rows] for v in (self.offset, self.precision))
        size = np.sqrt(nonzero((gram := other.design.gram()).diagonal()))
        if np.linalg.eigvalsh(gram / size / size[:, None])[0] < 1e-12 or other.rows.sampling.rows <= len(size):
            raise WilksError("These rows cannot determine every coefficient.")
        return other

    def only_input(self) -> tuple[str, Array] | None:
        return self._only

    def new_rows(self, optimum: Optimum, new: Any, *, offset: bool = True) -> NewRows:
        extra = optimum.objective.p - self.design.p
        if new is None:
            shift = self.offset if offset and self.offset is not None else np.zeros(self.design.n)
            matrix = self.design.block(slice(0, self.design.n)).full().T
            return NewRows(
                Table({}), np.ones(len(matrix), bool), Linear.unbounded(shift, np.pad(matrix, ((0, 0), (0, extra))))
            )

        table, without_offset = Table(new), self.formula._replace(offsets=[]).predictors
        needed = self.formula.predictors if offset else without_offset
        for name in needed:
            if name not in table.names and name not in without_offset:
                raise WilksError(
                    f"The new rows lack {name!r}, which the offset needs. Add it, or ask for rates with offset=False."
                )
        columns = {name: table.column(name) for name in needed}
        for name, column in columns.items():
            if (name in self._dates) != (not isinstance(column, Categories) and column.dtype.kind in "Mm"):
                raise WilksError(
                    f"{name!r} must hold dates or durations in the new rows exactly if it did in the fit. Convert it."
                )
        usable = np.ones(table.rows(), bool)
        for absent in map(missing, columns.values()):
            usable &= True if absent is None else ~absent
        kept = np.flatnonzero(usable)
        if not len(kept):
            return NewRows(table, usable, Linear.unbounded(np.zeros(0), np.zeros((0, optimum.objective.p))))
        names = table.row_names._replace(positions=kept)
        encoded = self.encoder(
            {name: take(column, kept) for name, column in columns.items()}, len(kept), names, offset=offset
        )
        x = Block(np.array(encoded.dense, float).reshape(-1, len(kept)), encoded.sparse)

        # A dropped column is harmless only where it is the same combination of the others as in the fit.
        known, notes = np.ones(len(kept), bool), []
        for j, weights in self._aliases.items():
            relation = (weights - (np.arange(len(weights)) == j))[None]
            size = Block(np.abs(x.dense), None if x.sparse is None else abs(x.sparse)).times(np.abs(relation))
            known &= (np.abs(x.times(relation)) <= 1e-7 * nonzero(size))[0]
        if not known.all():
            text = (
                f"{counted((~known).sum(), 'new row')}, first {names(known.argmin())}, cannot be predicted: the fit "
                "has no rows that tell its collinear columns apart."
            )
            notes.append(Note("not_estimable", text))
        usable[kept] = known
        shift = np.zeros(len(kept)) if encoded.offset is None else encoded.offset
        matrix = np.pad(x.times(self._basis.T).T[known], ((0, 0), (0, extra)))
        return NewRows(table, usable, Linear.unbounded(shift[known], matrix), tuple(notes))


def _check_names(names: list[str], text: str, rows: int) -> None:
    if not names:
        raise WilksError(f"{text!r} has no coefficient to fit. Add a predictor, or keep the intercept.")
    if len(names) > rows:
        raise WilksError(
            f"The formula has {counted(len(names), 'column')}, up to {names[-1]!r}, but there are only "
            f"{counted(rows, 'row')}. Use fewer terms or more data."
        )
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise WilksError(f"Two coefficients would be named {listing(repeated)}. Rename that column.")


def _collinear(name: str, others: list[str]) -> Note:
    cause = f"is collinear with {listing(others)}" if others else "is zero in every row"
    text = (
        f"{name!r} {cause}, so it was dropped and has no estimate. The other coefficients are those of the "
        "model without it."
    )
    return Note("collinear", text)

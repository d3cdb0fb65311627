"""A formula's data as a conditioned design, ready for any loss."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from wilks.core.arrays import Array, nonzero
from wilks.core.conditioning import condition
from wilks.core.optimum import Optimum
from wilks.core.parameters import Parameters
from wilks.data.new_rows import Encoded, RowCoder
from wilks.data.table import Column, Table
from wilks.errors import Note, WilksError, counted, listing
from wilks.inference.targets import Linear
from wilks.models.formula_data import FormulaData
from wilks.models.predictors import FormulaPredictor
from wilks.models.problem import NewRows, ResponseProblem
from wilks.models.rows import Draw


class FormulaProblem(FormulaData, ResponseProblem):
    """Everything about a regression that does not depend on its loss."""

    def __init__(self, kind: str, text: str, data: Any, options: Mapping[str, Any]) -> None:
        """``kind`` names the model apart from its formula. Only fits of one kind can contain each other."""
        self.kind, self.title = kind, f"{kind}: {' '.join(text.split())}"
        matrix = self.read(text, data, options)
        n, names, self.terms, self.offset = self.rows.sampling.n, self.encoder.names, self.encoder.terms, matrix.offset
        _check_size(names, self.rows.sampling.rows)

        self.design, basis, aliases = condition(n, matrix.dense, matrix.sparse)
        if not self.design.p:
            raise WilksError(f"{listing(names)} is zero in every row, so there is nothing to fit.")
        basis = basis[back := np.argsort(matrix.order)]
        self.parameters = Parameters.unbounded(tuple(names), np.where(basis.any(1), 0.0, np.nan), basis)
        aliases = {int(matrix.order[j]): weights[back] for j, weights in aliases.items()}
        self.coder = RowCoder(self.encoder, self.dates, aliases)
        self.notes += tuple(_collinear(names[j], [names[k] for k in np.flatnonzero(w)]) for j, w in aliases.items())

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

    def inputs(self) -> Mapping[str, Column]:
        return self.predictors

    def new_rows(self, optimum: Optimum, new: Any, *, offset: bool = True) -> NewRows:
        if new is None:
            shift = self.offset if offset and self.offset is not None else np.zeros(self.design.n)
            rows = Encoded(Table({}), np.ones(self.design.n, bool), shift)
            columns = self.design.block(slice(0, self.design.n)).full()
        else:
            rows, columns = self.coder.times(new, self.parameters.basis.T, offset=offset)
        matrix = np.pad(columns.T, ((0, 0), (0, optimum.objective.p - self.design.p)))
        return NewRows(rows.table, rows.usable, Linear.unbounded(rows.offset, matrix), rows.notes)

    def predictor(self, optimum: Optimum) -> FormulaPredictor:
        link = "identity" if self.family is None else self.family.link.name
        return FormulaPredictor(self.coder, self.parameters(optimum.theta[: self.design.p]), link)


def _check_size(names: list[str], rows: int) -> None:
    if len(names) > rows:
        raise WilksError(
            f"The formula has {counted(len(names), 'column')}, up to {names[-1]!r}, but there are only "
            f"{counted(rows, 'row')}. Use fewer terms or more data."
        )


def _collinear(name: str, others: list[str]) -> Note:
    cause = f"is collinear with {listing(others)}" if others else "is zero in every row"
    text = (
        f"{name!r} {cause}, so it was dropped and has no estimate. The other coefficients are those of the "
        "model without it."
    )
    return Note("collinear", text)

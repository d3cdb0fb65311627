"""A formula's data as a conditioned design, ready for any loss."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np

from wilks.core.arrays import Array, nonzero
from wilks.core.conditioning import Conditioned, condition
from wilks.core.design import Block, Design
from wilks.core.optimum import Optimum
from wilks.core.parameters import Parameters
from wilks.data.matrix import Matrix
from wilks.data.new_rows import Encoded, RowCoder
from wilks.data.table import Column, Table
from wilks.errors import Note, WilksError, counted, listing
from wilks.inference.targets import Linear
from wilks.models.constraints import constrained
from wilks.models.formula_data import FormulaData
from wilks.models.predictors import FormulaPredictor
from wilks.models.problem import NewRows, ResponseProblem
from wilks.models.rows import Draw


class FormulaProblem(FormulaData, ResponseProblem):
    """Everything about a regression that does not depend on its loss."""

    #: Whether it may have more columns than rows; and the sizes of smooth terms, if it may have those.
    wide = False
    sizes: Mapping[str, int] | None = None
    #: Each row's part of the index that constraints fix. It is included in ``offset``.
    shift: Array | None = None

    def __init__(self, kind: str, text: str, data: Any, options: Mapping[str, Any], constraints: Any = None) -> None:
        """``kind`` names the model apart from its formula. Only fits of one kind can contain each other."""
        self.kind, self.title = kind, f"{kind}: {' '.join(text.split())}"
        matrix = self.read(text, data, options, self.sizes)
        names, self.terms, self.offset = self.encoder.names, self.encoder.terms, matrix.offset
        named = Parameters.unbounded(tuple(names), np.zeros(len(names)), np.eye(len(names)))
        if constraints is not None:
            matrix = self._constrained(matrix, named := constrained(named, constraints))
        if not self.wide:
            _check_size(named.named(np.ones(len(matrix.order), bool)), self.rows.sampling.rows)

        self.design, basis, aliases, _ = self._conditioned(matrix)
        self.p = self.design.p
        order = np.r_[matrix.order, len(matrix.order) : named.basis.shape[1]]
        if not self.design.p:
            raise WilksError(f"{listing(names)} is zero in every row, so there is nothing to fit.")
        turn, owners = named.basis[:, order], np.flatnonzero(named.own)[order]
        basis = turn @ basis if constraints is not None else basis[np.argsort(order)]
        origin = np.where(np.isin(np.arange(len(names)), owners[list(aliases)]), np.nan, named.origin)
        self.parameters = replace(named, origin=origin, basis=basis)
        aliases = {
            int(owners[j]): turn @ weights - turn[:, j] * (np.arange(len(names)) != owners[j])
            for j, weights in aliases.items()
        }
        self.coder = RowCoder(self.encoder, self.dates, aliases)
        self.notes += tuple(_collinear(names[j], [names[k] for k in np.flatnonzero(w)]) for j, w in aliases.items())

    def _conditioned(self, matrix: Matrix) -> Conditioned:
        return condition(self.rows.sampling.n, matrix.dense, matrix.sparse)

    def _constrained(self, matrix: Matrix, named: Parameters) -> Matrix:
        """The columns of the coefficients that remain free."""
        x = Block(np.array(matrix.dense, float).reshape(-1, self.rows.sampling.n), matrix.sparse)
        self.shift = x.times(named.origin[None, matrix.order])[0]
        self.offset = self.shift if self.offset is None else self.offset + self.shift
        return Matrix(list(x.times(named.basis[matrix.order].T)), None, np.arange(named.basis.shape[1]), self.offset)

    def index_of(self, theta: Array) -> Array:
        """η in each row, at these coordinates."""
        eta = self.design.times(theta[: self.design.p])
        return eta if self.offset is None else eta + self.offset

    def index(self, optimum: Optimum) -> Array:
        return self.index_of(optimum.theta)

    def index_at(self, named: Array) -> Array:
        return self.index_of(self.parameters.locate(named[: len(self.parameters.names)]))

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
        other.offset, other.shift, other.precision = (
            None if values is None else values[rows] for values in (self.offset, self.shift, self.precision)
        )
        if not other._determines(other.design):
            raise WilksError("These rows cannot determine every coefficient.")
        return other

    def _determines(self, design: Design) -> bool:
        size = np.sqrt(nonzero((gram := design.gram()).diagonal()))
        return np.linalg.eigvalsh(gram / size / size[:, None])[0] >= 1e-12 and self.rows.sampling.rows > len(size)

    def inputs(self) -> Mapping[str, Column]:
        return self.predictors

    def new_rows(self, optimum: Optimum, new: Any, *, offset: bool = True) -> NewRows:
        if new is None:
            shift = self.offset if offset else self.shift
            rows = Encoded(Table({}), np.ones(self.design.n, bool), np.zeros(self.design.n) if shift is None else shift)
            columns = self.design.block(slice(0, self.design.n)).full()
        else:
            parts = np.vstack([np.nan_to_num(self.parameters.origin), self.parameters.basis.T])
            rows, products = self.coder.times(new, parts, offset=offset)
            rows, columns = rows._replace(offset=rows.offset + products[0]), products[1:]
        matrix = np.pad(columns.T, ((0, 0), (0, optimum.objective.p - self.p)))
        return NewRows(rows.table, rows.usable, Linear.unbounded(rows.offset, matrix), rows.notes)

    def predictor(self, optimum: Optimum) -> FormulaPredictor:
        link = "identity" if self.family is None else self.family.link.name
        return FormulaPredictor(self.coder, self.parameters(optimum.theta[: self.p]), link)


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

"""A fitted model without its data. A fit and its saved copy both predict through these, and so agree to the bit."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from wilks.core.arrays import Array
from wilks.data.equation import Equation
from wilks.data.table import Table, is_table, numbers
from wilks.errors import Note, WilksError
from wilks.models.links import LINKS
from wilks.models.user_call import Call
from wilks.models.user_data import Data, equation_data
from wilks.models.user_function import UserFunction

if TYPE_CHECKING:
    from wilks.data.new_rows import RowCoder
    from wilks.dist import Distribution


class Predicted(NamedTuple):
    """A value for each new row, NaN where there is none."""

    values: Array
    table: Table
    notes: tuple[Note, ...] = ()


class Predictor(Protocol):
    """Predicts new rows."""

    def __call__(self, new: Any, *, offset: bool = True) -> Predicted: ...

    def inputs(self) -> Mapping[str, list[Any] | None]:
        """The columns that it needs, with the levels of those that are factors."""


@dataclass(frozen=True)
class FormulaPredictor:
    """The mean response of a regression."""

    coder: RowCoder
    coefficients: Array
    link: str

    def inputs(self) -> Mapping[str, list[Any] | None]:
        encoder = self.coder.encoder
        factors = [factor for term in encoder.formula.terms for factor in term if factor.columns]
        levels = {factor.columns[0]: encoder.levels[factor.label] for factor in factors}
        return {name: levels.get(name) for name in encoder.formula.predictors}

    def __call__(self, new: Any, *, offset: bool = True) -> Predicted:
        rows, eta = self.coder.index(new, self.coefficients, offset=offset)
        values = np.full(len(rows.usable), np.nan)
        values[rows.usable] = LINKS[self.link].mean(eta)
        return Predicted(values, rows.table, rows.notes)


@dataclass(frozen=True)
class CurvePredictor:
    """A curve, whose start values are the estimates."""

    model: UserFunction

    def inputs(self) -> Mapping[str, list[Any] | None]:
        return dict.fromkeys(self.model.layout()[0])

    def data(self, new: Any) -> Data:
        """New inputs as the function takes them."""
        if isinstance(self.model.function, Equation):
            return equation_data(self.model.function, new, finite=False)
        return Data(new, self.model.layout()[0], finite=False)

    def __call__(self, new: Any, *, offset: bool = True) -> Predicted:
        (_, parameters, start), data = self.model.layout(), self.data(new)
        values = Call(self.model, parameters.names, data).checked(parameters(start), data.n)
        return Predicted(np.where(np.isfinite(values), values, np.nan), data.table)


@dataclass(frozen=True)
class DensityPredictor:
    """The density of a fitted distribution, or for counts its probability."""

    distributions: Mapping[str, Distribution]
    #: The column to use, if a table has several.
    variable: str

    def inputs(self) -> Mapping[str, list[Any] | None]:
        return {self.variable: None}

    def values(self, new: Any) -> tuple[Array, Table]:
        """The new values as numbers."""
        if "" not in self.distributions or self.distributions[""].multivariate:
            raise WilksError("predict() takes one distribution of one dimension. Use fit.distribution and its pdf().")
        table = Table(new if is_table(new) else {"x": np.atleast_1d(new)})
        name = self.variable if self.variable and is_table(new) else table.names[0] if len(table.names) == 1 else "x"
        return numbers(table.column(name), repr(name), table.row_names), table

    def __call__(self, new: Any, *, offset: bool = True) -> Predicted:
        x, table = self.values(new)
        return Predicted(self.distributions[""].pdf(x), table)

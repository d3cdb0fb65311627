"""A response's inputs as a picture sees them: which one goes along the axis, and what the others are held at."""

from __future__ import annotations

import ast
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from matplotlib import dates

from wilks.core.arrays import Array
from wilks.data.table import Categories, Column, categories, numbers
from wilks.errors import RowNames, WilksError, unknown
from wilks.models.formula_problem import FormulaProblem
from wilks.models.problem import ResponseProblem

#: A factor with more levels than this does not get a colour for each.
FEW_LEVELS = 8
_MOST_GROUPS = 60


class Input(NamedTuple):
    """A column, with each row's place along an axis. A factor's levels are at 0, 1, and so on."""

    name: str
    column: Column
    places: Array
    levels: list[Any] | None = None

    @classmethod
    def of(cls, name: str, column: Column, *, factor: bool = False) -> Input:
        """Text and booleans are factors, and numbers if they are said to be."""
        if isinstance(column, Categories) or factor or column.dtype.kind == "b":
            labels = column if isinstance(column, Categories) else categories(column)
            return cls(name, column, labels.codes, labels.levels)
        return cls(
            name, column, dates.date2num(column) if column.dtype.kind == "M" else numbers(column, "", RowNames())
        )

    @property
    def kind(self) -> str:
        """NumPy's letter for the column's type."""
        return "O" if isinstance(self.column, Categories) else self.column.dtype.kind

    def values(self, places: Array) -> Array:
        """What the column would hold at these places."""
        if self.levels is not None:
            return np.array(self.levels, getattr(self.column, "dtype", object))[places.astype(int)]
        if self.kind not in "Mm":
            return places.astype(float)
        origin = np.datetime64(dates.get_epoch(), "us") if self.kind == "M" else np.timedelta64(0, "us")
        column: Any = self.column
        # Rounding must not leave the range of the data, outside which a spline is not defined.
        return np.clip(origin + np.round(places * 864e8).astype("m8[us]"), column.min(), column.max())

    def typical(self, copies: Array | None) -> float:
        """The place of the commonest level, or of the median."""
        if self.levels is not None:
            return float(np.bincount(self.places, copies).argmax())
        return float(np.quantile(self.places, 0.5, method="inverted_cdf", weights=copies))

    def spelled(self, place: float) -> str:
        """The value at a place, for a legend."""
        value = self.values(np.array([place]))[0]
        if self.kind == "M":
            return str(value.astype("M8[D]"))
        return str(value) if self.levels is not None else f"{place:.4g}{' days' * (self.kind == 'm')}"


class View(NamedTuple):
    """The roles of the inputs."""

    along: Input
    #: A factor with a colour for each level.
    by: Input | None
    #: The others, each with its place.
    held: list[tuple[Input, float]]
    #: The response is shown as a rate, without its offset.
    rate: bool

    def columns(self, places: Array, level: int) -> dict[str, Array]:
        """Rows at these places, for one level of ``by``."""
        others = self.held if self.by is None else [*self.held, (self.by, level)]
        fixed = {one.name: one.values(np.full(len(places), place)) for one, place in others}
        return {self.along.name: self.along.values(places), **fixed}


def view(problem: ResponseProblem, x: str | None) -> View | None:
    """None if no input stands out, so that the response is best drawn against its fitted values."""
    columns, (factors, exposures) = problem.inputs(), _roles(problem)
    if x is not None and x not in columns:
        raise unknown("input", x, columns) if columns else WilksError("This model has no named inputs. Leave out x=.")
    if not columns and isinstance(problem, FormulaProblem):
        return View(Input.of("row", np.arange(1.0, len(problem.y) + 1)), None, [], False)
    rate = bool(exposures) and x not in exposures and problem.family is not None and problem.family.link.name == "log"
    main = [name for name in columns if name not in exposures] or list(columns)
    if x is None and not 0 < len(main) <= 2:
        return None
    inputs = {
        name: Input.of(name, column, factor=name in factors or (len(main) > 1 and name != x and _binary(column)))
        for name, column in columns.items()
    }
    along = inputs[x] if x else max((inputs[name] for name in main), key=lambda one: len(one.levels or one.places))
    others = [inputs[name] for name in main if name != along.name]
    by = others[0] if len(others) == 1 and others[0].levels and len(others[0].levels) <= FEW_LEVELS else None
    if x is None and ((others and by is None) or len(along.levels or ()) > _MOST_GROUPS):
        return None
    shown = {along.name, by.name if by else None, *(exposures if rate else ())}
    copies = problem.rows.sampling.frequency
    return View(along, by, [(one, one.typical(copies)) for name, one in inputs.items() if name not in shown], rate)


def _roles(problem: ResponseProblem) -> tuple[set[str], set[str]]:
    """The columns that a formula makes factors of, and those that only its offset uses."""
    if not isinstance(problem, FormulaProblem):
        return set(), set()
    formula = problem.formula
    calls: Mapping[Any, list[str]] = {f.tree: f.columns for term in formula.terms for f in term if f.function == "C"}
    factors = {names[0] for call, names in calls.items() if call.args and isinstance(call.args[0], ast.Name)}
    return factors, set(formula.predictors) - set(formula._replace(offsets=[]).predictors)


def _binary(column: Column) -> bool:
    if isinstance(column, Categories) or column.dtype.kind not in "iuf":
        return False
    return bool(((column == column.min()) | (column == column.max())).all())

"""The rows of an index model, in an order and in coordinates that no unit, origin or sorting can change."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from wilks.core.arrays import Array, nonzero
from wilks.core.conditioning import condition
from wilks.data.new_rows import RowCoder
from wilks.errors import Note, WilksError, counted, is_whole, listing
from wilks.inference.folds import shuffled
from wilks.inference.trials import checked_seed
from wilks.models.formula_data import FormulaData
from wilks.models.response import numeric_response
from wilks.results import frames
from wilks.results.recipe import Arguments, require_units

if TYPE_CHECKING:
    import pandas as pd

MOST_COLUMNS = 100
#: A column with no more distinct values than this is discrete.
FEW_VALUES = 10


class Sample(FormulaData):
    """``z``, as (columns, rows), has mean 0 and covariance I, and ``y`` has mean 0 and variance 1.

    The rows are shuffled, so that the first few are a random subsample.
    """

    def __init__(self, function: str, text: str, data: Any, cluster: Any, seed: Any, **options: Any) -> None:
        if not isinstance(text, str):
            raise WilksError(f"{function}() takes a formula and a table, as in {function}('y ~ x1 + x2', table).")
        given = {name: value for name, value in {"cluster": cluster, "seed": seed}.items() if value is not None}
        self.text, self.seed = " ".join(text.split()), checked_seed(seed)
        arguments = Arguments.of(text, data, given, function)
        self.arguments = arguments._replace(options={**options, **arguments.options})
        matrix = self.read(text, data, {"cluster": cluster})
        self.n, self.offset = self.rows.sampling.n, 0.0 if matrix.offset is None else matrix.offset
        if (count := len(self.encoder.names) - ("Intercept" in self.encoder.terms)) > MOST_COLUMNS:
            raise WilksError(f"An index may have {MOST_COLUMNS} columns at most, and there are {count:,}. Drop some.")
        if self.n < (least := 20 + 3 * count):
            raise WilksError(f"{counted(self.n, 'row')} are too few: {counted(count, 'column')} need at least {least}.")
        y = numeric_response(self) - self.offset
        if np.ptp(y) <= 1e-14 * np.abs(y).max():
            raise WilksError(f"The response {self.response_name!r} is constant, so there is nothing to explain.")
        x = self._independent(matrix.columns())
        self.order = shuffled([y, *x], self.seed)
        self._standardise(np.array([column.take(self.order) for column in (y, *x)]))
        self.continuous = np.array([_is_continuous(column) for column in x])
        self.discrete = {name: v.take(self.order) for name, v, fine in zip(self.names, x, self.continuous) if not fine}
        self.predictors, self.response = {}, None
        if self.y[far := np.abs(self.y).argmax()] ** 2 > self.n / 2:
            row = self.rows.sampling.row_names(self.order[far])
            text = f"Most of the response's variance comes from {row}, which least squares will chase. Check that row."
            self.notes = (*self.notes, Note("dominant_row", text))

    def _independent(self, columns: list[Array]) -> list[Array]:
        """The columns that are neither constant nor a combination of earlier ones."""
        names, added = self.encoder.names, int("Intercept" not in self.encoder.terms)
        collinear = condition(self.n, [np.ones(self.n)] * added + columns).collinear
        dropped = [j - added for j in collinear]
        self._places = [j for j in range(1 - added, len(columns)) if j not in dropped]
        if not self._places:
            raise WilksError(f"{self.text!r} has no column that varies. Add a predictor.")
        if dropped:
            text = (
                f"Dropped {listing(names[j] for j in dropped)}: each is constant or a combination of earlier columns, "
                "whose entries then include its effect."
            )
            self.notes = (*self.notes, Note("collinear", text))
        aliases = {j - added: weights[added:] for j, weights in collinear.items() if not weights[:added].any()}
        self.names = tuple(names[j] for j in self._places)
        self._coder = RowCoder(self.encoder, self.dates, aliases)
        return [columns[j] for j in self._places]

    def _standardise(self, values: Array) -> None:
        means = values.mean(1)
        values -= means[:, None]
        sizes = nonzero(np.ptp(values, axis=1))  # so that no square overflows
        values /= sizes[:, None]
        moments = values @ values.T / self.n
        sd = np.sqrt(moments.diagonal())
        variances, axes = np.linalg.eigh((moments / sd / sd[:, None])[1:, 1:])
        root = axes / np.sqrt(np.maximum(variances, 1e-15)) @ axes.T / sd[1:]
        self.y, self.z = values[0] / sd[0], root @ values[1:]
        self.level, self.scale = float(means[0]), float(sd[0] * sizes[0])
        #: The columns' means and standard deviations, and the W of ``z = W (x - centre)``.
        self.centre, self.sd, self.whitener = means[1:], (sd * sizes)[1:], root / sizes[1:]

    def identified(self) -> int:
        """How many directions the columns can identify, if any."""
        if len(self.formula._replace(offsets=[]).predictors) < 2 or len(self.names) < 2:
            raise WilksError(
                "A direction needs two or more columns that vary separately. For a curve in one, use wilks.smooth."
            )
        if not self.continuous.any():
            raise WilksError(
                f"Every column is discrete, with {FEW_VALUES} values or fewer, so many directions fit equally well and "
                "none is identified. Add a continuous column, or use wilks.fit with interactions."
            )
        return int(self.continuous.sum())

    def units(self, rows: int) -> Array:
        """The cluster of each of the first rows, numbered by its first row so that labels do not matter."""
        if (cluster := self.rows.sampling.cluster) is None:
            return np.arange(min(rows, self.n))
        _, first, codes = np.unique(cluster[self.order[:rows]], return_index=True, return_inverse=True)
        return np.argsort(np.argsort(first))[codes]

    def restored(self, values: Array) -> Array:
        """Values for each row, along the last axis, back in the user's order."""
        found = np.empty_like(values)
        found[..., self.order] = values
        return found

    def at(self, new: Any) -> Points:
        """New rows, or for None those that were fitted."""
        if new is None:
            usable = np.ones(self.n, bool)
            return Points(self.restored(self.z), self.offset, usable, frames.by_row(self.rows.sampling), ())
        require_units(self.arguments.units, new)
        rows, x = self._coder.times(new, np.eye(len(self.encoder.names))[self._places], offset=True)
        z = self.whitener @ (x - self.centre[:, None])
        return Points(z, rows.offset, rows.usable, rows.table.row_names.labels, rows.notes)

    def beyond(self, points: Points, directions: Array) -> tuple[Note, ...]:
        """A note if some points lie well outside the fitted range of an index."""
        fitted, asked = directions @ self.z, (directions @ points.z).T
        margin = np.ptp(fitted, axis=1) / 3
        count = ((asked < fitted.min(1) - margin) | (asked > fitted.max(1) + margin)).any(1).sum()
        text = f"The index of {counted(count, 'new row')} is far beyond the data, which say nothing of the link there."
        return (*points.notes, *[Note("extrapolation", text)] * bool(count))


class Points(NamedTuple):
    """The coordinates of those rows of a table that have no missing value."""

    z: Array
    offset: Array | float
    usable: Array
    labels: Any
    notes: tuple[Note, ...]

    def frame(self, names: Sequence[str], values: Any) -> pd.DataFrame:
        """A column for each name, with NaN in the other rows."""
        found = np.full((len(names), len(self.usable)), np.nan)
        found[:, self.usable] = values
        return frames.frame(dict(zip(names, found)), self.labels)


def whole(option: str, value: Any, most: int) -> int | None:
    """A count from 1, or None to choose it."""
    if value is None or is_whole(value, 1, most):
        return None if value is None else int(value)
    raise WilksError(f"{option}= takes a whole number from 1 to {most}, or None to choose it; got {value!r}.")


def _is_continuous(column: Array) -> bool:
    return any(len(np.unique(part)) > FEW_VALUES for part in (column[:32], column))

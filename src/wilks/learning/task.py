"""A formula and a table as arrays for a learner, in an order that does not depend on the table's."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from wilks.core.arrays import Array
from wilks.data.expression import Factor
from wilks.data.matrix import check_labels
from wilks.data.new_rows import Encoded, RowCoder
from wilks.data.table import Categories, categories, is_date, numbers
from wilks.errors import Note, WilksError, counted, listing
from wilks.inference.folds import shuffled
from wilks.learning.learners import Sample, classifies
from wilks.models.formula_data import FormulaData
from wilks.models.predictors import FormulaPredictor
from wilks.models.response import numeric_response
from wilks.results.recipe import Arguments, require_units

LEAST_ROWS, LEAST_CLUSTERS = 10, 3
MOST_CELLS = 250_000_000
_RARE = 5
# A new value is noted if it lies beyond the fitted ones by this share of their range.
_FAR = 0.5


class Task:
    """What is to be learnt. ``classes`` is empty for a regression."""

    def __init__(
        self, formula: Any, given: Any, options: Mapping[str, Any], learners: Sequence[Any], classify: Any, seed: int
    ) -> None:
        if not isinstance(formula, str):
            raise WilksError(
                f"Expected a formula such as 'y ~ x + region', then a table; got {type(formula).__name__}."
            )
        data = FormulaData()
        matrix = data.read(formula, given, options, {})
        _check(data)
        self.formula, self.response, self.sampling = formula, data.response_name, data.rows.sampling
        self.dropped = data.rows.dropped
        self.coder = RowCoder(data.encoder, data.dates, {})
        self.used = np.setdiff1d(np.arange(len(data.encoder.names)), data.encoder.terms.get("Intercept", []))
        self.columns = [data.encoder.names[j] for j in self.used]
        columns = matrix.columns()
        x = np.reshape([columns[j] for j in self.used], (-1, self.sampling.n)).T
        y, self.classes, coding = _response(data, learners, classify)
        rows = Sample(x, y, data.rows.relative, self.sampling.cluster)
        #: For each row of the sample, its place among the table's rows in use.
        self.order = shuffled([*x.T, *(part for part in rows[1:] if part is not None)], seed)
        self.sample = rows.take(self.order)
        self.low, self.high = x.min(0), x.max(0)
        #: If there is one predictor and it holds numbers or dates, its name and its values.
        self.lone = _lone(data, self.order)
        self.arguments = Arguments.of(formula, given, {})
        self.notes = (*self.arguments.notes, *data.notes, *coding, *self._findings())

    def _findings(self) -> list[Note]:
        if not np.ptp(self.sample.y):
            raise WilksError(f"The response {self.response!r} is the same in every row, so there is nothing to learn.")
        constant = [name for name, low, high in zip(self.columns, self.low, self.high) if low == high]
        if len(constant) == len(self.columns):
            raise WilksError(f"No predictor in {self.formula!r} varies, so there is nothing to learn from. Add one.")
        notes = [Note("constant", f"Nothing can be learnt from {listing(constant)}: one value.")] if constant else []
        counts = np.bincount(self.sample.y) if self.classes else ()
        if rare := [label for label, count in zip(self.classes, counts) if count < _RARE]:
            text = (
                f"{self.response!r} is {listing(rare, last='or')} in fewer than {_RARE} rows. So rare a class is "
                "hardly learnt, and prediction sets will mostly miss it."
            )
            notes.append(Note("rare_class", text))
        return notes

    def new_rows(self, new: Any) -> tuple[Encoded, Array, list[Note]]:
        """The new rows, the columns of the usable ones, and what must be said of them."""
        require_units(self.arguments.units, new)
        rows, products = self.coder.times(new, np.eye(len(self.coder.encoder.names))[self.used], offset=False)
        x, notes = np.ascontiguousarray(products.T), list(rows.notes)
        margin = _FAR * (self.high - self.low)
        if (far := (x < self.low - margin) | (x > self.high + margin)).any():
            first = rows.table.row_names(np.flatnonzero(rows.usable)[far.any(1).argmax()])
            text = (
                f"{counted(far.any(1).sum(), 'new row')}, first {first}, went far beyond the fitted values of "
                f"{listing(self.columns[j] for j in np.flatnonzero(far.any(0)))}. Nothing is guaranteed there."
            )
            notes.append(Note("extrapolation", text))
        return rows, x, notes

    def inputs(self) -> Mapping[str, list[Any] | None]:
        """The columns that new rows need, with the levels of those that are factors."""
        return FormulaPredictor(self.coder, np.zeros(0), "identity").inputs()

    def extent(self) -> str:
        """How much data there is."""
        clusters = "" if self.sampling.cluster is None else f" in {self.sampling.units:,} clusters"
        classes = f", {len(self.classes):,} classes" if self.classes else ""
        return f"{self.sampling.n:,} rows{clusters}, {counted(len(self.columns), 'column')}{classes}"

    @property
    def unit(self) -> str:
        """What is held out whole."""
        return "row" if self.sampling.cluster is None else "cluster"


def spelled_call(function: str, formula: str, options: Mapping[str, Any]) -> str:
    """The call as Python that is only ever shown. Values for each row go by their option's name."""

    def spelled(name: str, value: Any) -> str:
        if isinstance(value, str):
            return json.dumps(value, ensure_ascii=False)
        return name if name in ("weights", "cluster") else " ".join(repr(value).split())

    given = "".join(f", {name}={spelled(name, value)}" for name, value in options.items() if value is not None)
    return f"import wilks\n\nresult = wilks.{function}({spelled('', formula)}, data{given})"


def _check(data: FormulaData) -> None:
    sampling = data.rows.sampling
    if data.formula.offsets:
        raise WilksError("A learner takes no offset. Make it a predictor, or divide the response by it.")
    if smooths := list(data.encoder.curves):
        raise WilksError(
            f"A learner finds its own curves, so name the column itself in place of {smooths[0]!r}. The learner "
            "'additive' smooths each column."
        )
    if sampling.n < LEAST_ROWS:
        raise WilksError(
            f"{counted(sampling.n, 'row')} cannot both train and test a learner; it needs {LEAST_ROWS}. Use wilks.fit."
        )
    if sampling.units < LEAST_CLUSTERS:
        raise WilksError(f"Whole clusters are held out, so a learner needs {LEAST_CLUSTERS}. Use a finer grouping.")
    if sampling.n * len(data.encoder.names) > MOST_CELLS:
        raise WilksError(f"A learner takes {MOST_CELLS:,} numbers at most, rows times columns. Use fewer of either.")


def _lone(data: FormulaData, order: Array) -> tuple[str, Array] | None:
    if len(data.predictors) != 1 or any(data.encoder.levels.values()):
        return None
    ((name, column),) = data.predictors.items()
    return None if isinstance(column, Categories) or column.dtype.kind == "b" else (name, column[order])


def _response(data: FormulaData, learners: Sequence[Any], classify: Any) -> tuple[Array, list[Any], list[Note]]:
    """The response, its classes, and a note if it might have been read otherwise."""
    if not (classify is None or isinstance(classify, bool | np.bool_)):
        raise WilksError(f"classify= takes True, False or None; got {classify!r}.")
    label, values = data.response_name, data.response.labels if isinstance(data.response, Factor) else data.response
    names, notes = data.rows.sampling.row_names, []
    if isinstance(values, Categories):
        if classify is None:
            check_labels(values, label, names)
        if classify is None or classify:
            return _classes(values, label)
        numbers(values, f"With classify=False, the response {label!r}", names)
    y, kinds = numeric_response(data), {classifies(learner) for learner in learners}
    flags = not isinstance(values, Categories) and values.dtype.kind == "b"
    if classify is None:
        binary = bool(np.isin(y, (0, 1)).all()) and not is_date(values)
        classify = flags or True in kinds or (binary and False not in kinds)
        if classify and not flags and True not in kinds:
            text = f"{label!r} is only 0 or 1, so these are taken as classes. classify=False takes them as numbers."
            notes.append(Note("response", text, False))
    if not classify:
        return y, [], notes
    whole = (y == np.round(y)).all() and np.abs(y).max() < 2**53
    codes, classes, _ = _classes(categories(y.astype(bool if flags else int if whole else float)), label)
    return codes, classes, notes


def _classes(labels: Categories, label: str) -> tuple[Array, list[Any], list[Note]]:
    labels = labels.take(np.arange(len(labels.codes)))
    n, count = len(labels.codes), len(labels.levels)
    if count > n / 2 or n * count > MOST_CELLS:
        raise WilksError(
            f"The response {label!r} has {count:,} different values in {n:,} rows, too many to be classes. Merge some, "
            "or if they are numbers use classify=False and a regressor."
        )
    return labels.codes, labels.levels, []

"""Checking what a user gives to a hidden Markov model: the sequences, and a distribution for each state."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from wilks.core.arrays import Array
from wilks.data.table import Categories, categories, is_table, missing
from wilks.dist import Distribution, MultivariateNormal, Unknown
from wilks.distributions.checks import component
from wilks.distributions.parameter import Formula
from wilks.distributions.sums import MOST_COMPONENTS
from wilks.errors import Note, RowNames, WilksError, counted, listing
from wilks.models.rows import option_columns
from wilks.smoothing.density_input import point_table
from wilks.structure.dates import spacings, unevenness
from wilks.structure.markov.series import Series
from wilks.structure.options import check_whole
from wilks.structure.points import moderate

#: The most steps, times the square of the number of states, times the number of columns.
MOST_CELLS = 200_000_000


class Observed(NamedTuple):
    """The user's rows as sequences."""

    series: Series
    names: tuple[str, ...]
    #: The user's row that each step is, and the labels of those rows if they have any.
    rows: Array
    row_names: RowNames
    notes: tuple[Note, ...]

    def by_row(self, values: Array) -> Array:
        """A value for each step, in the order of the user's rows."""
        return values[np.argsort(self.rows, kind="stable")]


def emissions(given: Any, states: Any) -> list[Distribution]:
    """One for each state."""
    listed = isinstance(given, list | tuple)
    states = (len(given) if listed else 2) if states is None else states
    check_whole("states", states, 1, MOST_COMPONENTS)
    if listed and len(given) != states:
        raise WilksError(f"There are {counted(len(given), 'distribution')} for states={states}. Leave out states=.")
    parts = [component(part, "A hidden Markov model") for part in (given if listed else [given])]
    if any(part.contains(Unknown) for part in parts):
        raise WilksError("A state cannot have an Unknown distribution. Use a Mixture, or a LogSpline in a window.")
    for part in (part for part in parts if part.multivariate):
        if type(part) is not MultivariateNormal or any(type(slot.value) is Formula for slot in part.slots.values()):
            raise WilksError("In several dimensions, each state takes one MultivariateNormal, with plain Parameters.")
    if len({(part.discrete, part.multivariate) for part in parts}) > 1:
        raise WilksError("The states' distributions must be all continuous, all counts or all multivariate.")
    return parts if listed else [parts[0].afresh() for _ in range(states)]


def observed(y: Any, sequence: Any, parts: Sequence[Distribution], names: Sequence[str] = ()) -> Observed:
    """A row with a missing value stays, as a step at which nothing was seen. A table may have more than ``names``."""
    wide = parts[0].multivariate
    if is_list := isinstance(y, list | tuple) and len(y) > 0 and (is_table(y[0]) or _depth(y[0]) > wide):
        if sequence is not None:
            raise WilksError("Give either a list of sequences or sequence=, not both.")
        if not wide and len(y) > 2 and all(_depth(one) == 1 and len(one) == 1 for one in y):
            y, is_list = [np.ravel(one)[0] for one in y], False
    if is_list:
        each = [_columns(one, None, wide, names) for one in y]
        if len({one[1] for one in each} if wide else ()) > 1:
            raise WilksError("The sequences must have the same columns, in the same order.")
        values, names, row_names = np.concatenate([one[0] for one in each]), each[0][1], RowNames()
        codes = np.repeat(np.arange(len(y)), [len(one[0]) for one in each])
    else:
        values, names, row_names, codes = _columns(y, sequence, wide, names)
    if values.size * len(parts) ** 2 > MOST_CELLS:
        most = MOST_CELLS * len(values) // values.size // len(parts) ** 2
        raise WilksError(f"With these states and columns the limit is {most:,} steps, and there are {len(values):,}.")
    holes = np.isnan(values)
    if (unseen := holes.any(1) if wide else holes).all():
        raise WilksError("There are no observations: the series is empty, or every step has a missing value.")
    notes = []
    if unseen.any():
        partly = int(unseen.sum() - holes.all(1).sum()) if wide else 0
        text = f"Nothing was seen at {unseen.sum():,} of {len(values):,} steps. The chain runs on through them."
        text += f" That includes {counted(partly, 'row')} with only some values missing." * bool(partly)
        notes.append(Note("gaps", text, False))
    rows, lengths = np.argsort(codes, kind="stable"), np.bincount(codes)
    if len(steps := spacings(None if row_names.labels is None else row_names.labels[rows])):
        notes += unevenness(steps[np.diff(codes[rows]) == 0])
    return Observed(Series(values[rows], lengths[lengths > 0]), tuple(names), rows, row_names, tuple(notes))


def _depth(values: Any) -> int:
    """The number of dimensions, going by the first entry of a list, which may be ragged."""
    return 1 + _depth(values[0]) if isinstance(values, list | tuple) and values else np.ndim(values)


def _columns(y: Any, sequence: Any, wide: bool, names: Sequence[str]) -> tuple[Array, tuple[str, ...], RowNames, Array]:
    table = point_table(y)
    if not (names and set(names) <= set(table.names)):
        found = [name for name in table.names if not (isinstance(sequence, str) and name == sequence)]
        if names and wide and (is_table(y) or len(found) != len(names)):
            raise WilksError(f"The fit has the columns {listing(names)}, but these data have {listing(found)}.")
        names = found
    if len(names) != 1 and not (wide and names):
        raise WilksError(
            f"The data have {counted(len(names), 'column')}, and the distribution is of one. Choose a column, use "
            "dist.MultivariateNormal(), or give several sequences as a list."
        )
    shown = names if is_table(y) or getattr(y, "name", None) else [f"y{name[1:]}" for name in names]
    columns = moderate(dict(zip(shown, map(table.column, names))), table.row_names, "Correct or blank it.")
    codes = np.zeros(table.rows(), int)
    for labels in option_columns({"sequence": sequence}, table).values():
        if (absent := missing(labels)) is not None:
            raise WilksError(f"sequence= has no label in {table.row_names(absent.argmax())}. Give each row one.")
        codes = (labels if isinstance(labels, Categories) else categories(labels)).codes
    return np.column_stack(columns) if wide else columns[0], tuple(shown), table.row_names, codes


def require_possible(data: Observed, possible: Array, parts: Sequence[Distribution]) -> None:
    """Raise if a value is not among those that are ``possible``."""
    if (wrong := data.series.seen & ~possible).any():
        step, shown = wrong.argmax(), " or ".join(dict.fromkeys(map(repr, parts)))
        raise WilksError(
            f"{counted(wrong.sum(), 'value')} {'lies' if wrong.sum() == 1 else 'lie'} outside the support of {shown}. "
            f"The first is {data.series.values[step]} in {data.row_names(data.rows[step])}. Correct or blank them, or "
            "use another distribution."
        )


def transition_rows(given: Any, states: int) -> Any:
    """A square table of chances, with None for each that is free."""
    if given is None:
        return None
    rows = np.array(given, object)
    if rows.shape != (states, states):
        raise WilksError(f"transitions= takes {states} rows of {states} chances, with None for each that is free.")
    return [[None if isinstance(value, float) and np.isnan(value) else value for value in row] for row in rows]

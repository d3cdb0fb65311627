"""The data of a distribution, as rows: exact values, censored ones, or the bins of a histogram."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from wilks.core.arrays import Array, frozen
from wilks.data.histogram import Histogram
from wilks.data.table import Categories, Column, Table, is_table, numbers, require_finite, typed
from wilks.dist import Censored
from wilks.errors import Note, RowNames, WilksError, counted, listing, unknown
from wilks.inference.sampling import Sampling
from wilks.models.rows import Selection, option_columns, product, select

_SIDES = {"left": -1.0, "right": 1.0, "exact": 0.0, "none": 0.0, "no": 0.0, "false": 0.0, "true": 1.0, "yes": 1.0}


class Events(NamedTuple):
    """Each row lies from ``low`` to ``high``, both included. Without ``high``, all are exact."""

    low: Array
    high: Array | None = None
    weights: Array | None = None

    @property
    def counts(self) -> Array:
        """The weights, which are ones if there are none."""
        return np.ones(len(self.low)) if self.weights is None else self.weights


class Data(NamedTuple):
    """Checked events."""

    events: Events
    rows: Selection
    #: What the user's weights were divided by, so that they add up to the number of unweighted events as precise.
    scale: float = 1.0
    weighted: bool = False


def value_columns(data: Any, options: Mapping[str, Any]) -> tuple[Table, dict[str, Column]]:
    """The table that options may refer to, and the columns that none does."""
    if is_table(data):
        table = Table(data)
        taken = [value for value in options.values() if isinstance(value, str)]
        return table, {name: table.column(name) for name in table.names if name not in taken}
    table = Table({})
    if type(data).__name__ == "CensoredData":
        raise WilksError("Give censored values as dist.Censored(lower, upper), or with censored=, not as CensoredData.")
    if isinstance(data, str | bytes) or not (hasattr(data, "__len__") or isinstance(data, int | float | np.number)):
        raise WilksError(f"A distribution's data are an array of values, or a histogram, not {type(data).__name__}.")
    if not callable(index := getattr(data, "index", len)):
        table.row_names = RowNames(None, index)
    try:
        shape = np.shape(data)
    except ValueError:
        raise WilksError("The rows of the data have different lengths.") from None
    parts = [np.ravel(data)] if not shape else [data] if len(shape) == 1 else np.moveaxis(np.asanyarray(data), 1, 0)
    names = map(str, range(len(parts))) if len(shape) > 1 else [str(getattr(data, "name", None) or "x")]
    return table, {name: typed(table.checked(part, "the data")) for name, part in zip(names, parts)}


def from_values(data: Any, options: Mapping[str, Any], *, may_be_empty: bool = False) -> Data:
    """One value a row, or a ``Censored`` pair. Rows with a missing value are left out, and counted."""
    if isinstance(data, Censored):
        if options.get("censored") is not None:
            raise WilksError("dist.Censored already says which values are censored. Leave out censored=.")
        table, given = _ranges(data)
    else:
        table, given = value_columns(data, options)
        if len(given) != 1:
            raise WilksError(
                f"This distribution takes one column of values, not {len(given)} ({listing(given)}). Pass that column "
                "alone, or use dist.MultivariateNormal."
            )
    if may_be_empty and not table.rows():
        return _no_events()
    found = selected(table, given, options)
    first, *rest = (found.rows.columns[name] for name in given)
    low, high, names = frozen(first), frozen(rest[0]) if rest else None, found.rows.sampling.row_names
    if high is None:
        require_finite(low, repr(next(iter(given))), names)
    if isinstance(sides := found.rows.columns.get("censored="), np.ndarray):
        low, high = np.where(sides < 0, -np.inf, low), np.where(sides > 0, np.inf, low)
    if high is not None and (wrong := (low > high) | (low == np.inf) | (high == -np.inf)).any():
        raise WilksError(
            f"The lower end is above the upper end in {counted(wrong.sum(), 'row')}, first {names(wrong.argmax())}. "
            "Correct or remove those rows."
        )
    return found._replace(
        events=Events(low, None if high is None or (low == high).all() else high, found.events.weights)
    )


def selected(table: Table, given: Mapping[str, Column], options: Mapping[str, Any]) -> Data:
    """The rows in use and their weights. The values are left in ``rows.columns``."""
    names = table.row_names
    columns: dict[str, Column] = {name: numbers(column, repr(name), names) for name, column in given.items()}
    columns |= option_columns(options, table)
    if "censored=" in columns:
        columns["censored="] = _sides(columns["censored="], names)
    if "weights=" in columns:
        signed = numbers(columns["weights="], "weights=", names)
        columns["weights="], columns["sign"] = np.abs(signed), np.where(signed < 0, -1.0, 1.0)
    rows = select(columns, table.rows(), names, drop_missing=True)
    if rows.relative is None:
        return Data(Events(np.zeros(0), None, rows.weights), rows)
    return _weighted(rows.relative * rows.columns["sign"], rows.scale, rows)


def _weighted(weights: Array, scale: float, rows: Selection) -> Data:
    if not (total := rows.total(weights)) > 0:
        raise WilksError("The weights must add up to more than zero. Check their sign.")
    if negative := int((weights < 0).sum()):
        text = f"{counted(negative, 'row')} with a negative weight, as after a background subtraction."
        rows = rows.noting(Note("negative_weights", text, False))
    ratio = rows.total(weights * weights) / total
    events = Events(np.zeros(0), None, product(weights / ratio, rows.sampling.frequency))
    return Data(events, rows, scale * ratio, bool(np.ptp(weights)))


def _ranges(data: Censored) -> tuple[Table, dict[str, Column]]:
    table = Table({})
    low, high = (
        numbers(typed(table.checked(values, name)), name, table.row_names)
        for name, values in (("lower", data.lower), ("upper", data.upper))
    )
    absent = np.isnan(low) & np.isnan(high)
    return table, {
        "lower": np.where(np.isnan(low) & ~absent, -np.inf, low),
        "upper": np.where(np.isnan(high), np.inf, high),
    }


def _sides(column: Column, names: RowNames) -> Array:
    """-1 for a value that is an upper limit, 1 for a lower limit, and 0 for an exact one, as is a blank label."""
    if isinstance(column, Categories):
        labels = [str(level).strip().lower() for level in column.levels]
        for label in labels:
            if label not in _SIDES and label not in ("-1", "0", "1"):
                raise unknown("kind of censoring", label, ("left", "right", "exact"))
        return np.array([*(_SIDES[label] if label in _SIDES else float(label) for label in labels), 0.0])[column.codes]
    sides = numbers(column, "censored=", names)
    if (wrong := ~np.isin(sides, (-1, 0, 1)) & ~np.isnan(sides)).any():
        raise WilksError(
            f"censored= is {sides[wrong][0]:g} in {names(wrong.argmax())}. Give True for a value that is only a lower "
            "limit, as in censored=(status == 1), or the labels 'left', 'right' and 'exact'."
        )
    return sides


def _selection(frequency: Array, kept: Array | None = None, given: int = 1) -> Selection:
    sampling = Sampling(len(frequency), frequency, row_names=RowNames(kept, word="bin"))
    return Selection({}, given, kept, sampling, None, 1.0, 0, ())


def _no_events() -> Data:
    """One row of weight zero, which leaves the yields' own term to speak."""
    return Data(Events(np.zeros(1), None, np.zeros(1)), _selection(np.zeros(1)))


def bins(histogram: Histogram, *, discrete: bool) -> Events:
    """Every bin. One of whole numbers stops short of its upper edge."""
    low, high = histogram.edges[:-1], histogram.edges[1:].copy()
    if discrete:
        high[: len(high) - histogram.closed] = np.ceil(high[: len(high) - histogram.closed]) - 1
    return Events(low, high, histogram.counts)


def from_histogram(histogram: Histogram, *, discrete: bool) -> Data:
    """A bin is as many censored events as it holds. With weights, it is equal events of the same sum and variance."""
    (low, high, _), counts = bins(histogram, discrete=discrete), histogram.counts
    if not len(kept := np.flatnonzero(counts)):
        return _no_events()
    assert high is not None
    each = np.ones(len(kept)) if histogram.variances is None else histogram.variances[kept] / counts[kept]
    found = _weighted(each, 1.0, _selection(counts[kept] / each, kept, len(counts)))
    return found._replace(events=Events(low[kept], high[kept], found.events.weights))

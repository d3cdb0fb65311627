"""The options that give each row a weight, a cluster or a place in time, and the choice of rows to use."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, cast

import numpy as np

from wilks.core.arrays import Array
from wilks.data.table import Categories, Column, Table, categories, missing, numbers, require_finite, take, typed
from wilks.errors import Note, RowNames, WilksError, counted
from wilks.inference.sampling import Sampling


def option_columns(options: Mapping[str, Any], table: Table) -> dict[str, Column]:
    """Each option that was given, as a column's name or as values, under a label fit for messages."""
    columns = {}
    for option, value in options.items():
        if isinstance(value, str):
            if not table.names:
                raise WilksError(
                    f"{option}={value!r} names a column, but the data are not a table. Pass the values instead."
                )
            columns[f"{option}="] = table.column(value)
        elif value is not None:
            constant = np.ndim(value) == 0 if isinstance(value, int | float | np.number | np.ndarray) else False
            columns[f"{option}="] = (
                np.full(table.rows(), float(value)) if constant else typed(table.checked(value, f"{option}="))
            )
    return columns


class Draw(NamedTuple):
    """Some of the rows in use, how many times each counts, and their clusters or times."""

    rows: Array
    frequency: Array | None = None
    labels: Array | None = None


@dataclass(frozen=True)
class Selection:
    """The rows in use."""

    columns: dict[str, Column]
    #: How many rows the user gave, and which of them these are; None for all.
    given: int
    kept: Array | None
    sampling: Sampling
    #: The user's relative weights, scaled to a mean of 1, and that scale.
    relative: Array | None
    scale: float
    dropped: int
    notes: tuple[Note, ...]

    @property
    def weights(self) -> Array | None:
        """Each row's weight in the objective."""
        return product(self.relative, self.sampling.frequency)

    def reweighted(self, weights: Array) -> Draw:
        """The rows that a method's weights keep. A cluster that is drawn twice becomes two, and so does a time."""
        sampling = self.sampling
        counts = weights if sampling.frequency is None else weights * sampling.frequency
        if not sampling.dependent:
            rows = np.flatnonzero(counts)
            return Draw(rows, None if (counts[rows] == 1).all() else np.round(counts[rows], 9))
        if (weights % 1).any():
            raise WilksError("This fit cannot take multipliers on clusters or blocks. Use another kind of bootstrap.")
        layers = [np.flatnonzero(weights > k) for k in range(int(weights.max()))]
        rows, copy = np.concatenate(layers), np.arange(len(layers)).repeat([len(layer) for layer in layers])
        codes = sampling.cluster if sampling.cluster is not None else sampling.serial
        labels = np.unique(cast(Array, codes)[rows] + copy * sampling.n, return_inverse=True)[1]
        return Draw(rows, None if sampling.frequency is None else sampling.frequency[rows], labels)

    def take(self, draw: Draw) -> Selection:
        """The selection of a draw."""
        rows, old = draw.rows, self.sampling
        kept = rows if self.kept is None else self.kept[rows]
        sampling = Sampling(len(rows), draw.frequency, row_names=old.row_names._replace(positions=kept))
        if draw.labels is not None and old.cluster is None:
            sampling = replace(sampling, serial=draw.labels)
        elif draw.labels is not None:
            sampling = replace(sampling, cluster=draw.labels, cluster_names=range(draw.labels.max() + 1))
        columns = {name: take(column, rows) for name, column in self.columns.items()}
        relative = None if self.relative is None else self.relative[rows]
        return replace(self, columns=columns, kept=kept, sampling=sampling, relative=relative, dropped=0, notes=())

    def noting(self, note: Note) -> Selection:
        """The same rows with one more finding."""
        return replace(self, notes=(*self.notes, note))

    def total(self, values: Array) -> float:
        """A sum over rows, with repeats."""
        return float(values.sum() if self.sampling.frequency is None else values @ self.sampling.frequency)


def product(*factors: Array | None) -> Array | None:
    """The product of those that are not None."""
    present = [factor for factor in factors if factor is not None]
    return np.prod(present, axis=0) if present else None


class Tally(NamedTuple):
    """The rows left out: those with a gap, in each column and in any; and those where each option is zero."""

    gaps: Mapping[str, int]
    dropped: int
    zeros: Mapping[str, int]

    def plus(self, other: Tally) -> Tally:
        """With those of other rows."""
        gaps, zeros = (Counter(mine) + Counter(theirs) for mine, theirs in zip(self[::2], other[::2]))
        return Tally(gaps, self.dropped + other.dropped, zeros)

    def notes(self, n: int) -> list[Note]:
        """What to say, if there were ``n`` rows in all. Raise if none is left."""
        where = ", ".join(f"{name!r} in {count:,}" for name, count in self.gaps.items())
        if self.dropped == n:
            raise WilksError(
                f"No row is complete. Values are missing from {where}. Fill them in, or leave out that column."
            )
        if self.dropped + sum(self.zeros.values()) == n:
            raise WilksError(f"{list(self.zeros)[-1]} is 0 in every row, so there is nothing to fit.")
        text = f"{self.dropped:,} of {n:,} rows dropped for missing values: {where}."
        zeros = (f"{counted(count, 'row')} left out, where {name} is 0." for name, count in self.zeros.items())
        return [Note("dropped_rows", text)] * bool(self.dropped) + [Note("zero_weight", zero, False) for zero in zeros]


def screen(
    columns: dict[str, Column], n: int, row_names: RowNames, *, drop_missing: bool = True
) -> tuple[Array, Tally]:
    """Which rows are not to be used, and why. Weights and counts in ``columns`` are checked and made numbers."""
    gaps = {name: absent for name, column in columns.items() if (absent := missing(column)) is not None}
    if gaps and not drop_missing:
        name, absent = next(iter(gaps.items()))
        raise WilksError(
            f"{name} is missing (NaN) in {counted(absent.sum(), 'row')}, first in {row_names(absent.argmax())}. "
            "Correct or remove those rows."
        )
    unused = np.any(list(gaps.values()), axis=0) if gaps else np.zeros(n, bool)
    dropped, zeros = int(unused.sum()), {}
    for name in ("weights=", "frequency=", "trials="):
        if name in columns:
            values = columns[name] = numbers(columns[name], name, row_names)
            require_finite(np.where(unused, 1.0, values), name, row_names)
            whole = name != "weights="
            if (bad := ~unused & ((values < 0) | (whole & (values != np.round(values))))).any():
                rule = "whole numbers from 0" if whole else "zero or positive, never negative"
                raise WilksError(f"{name} must be {rule}, but it is {values[bad][0]:g} in {row_names(bad.argmax())}.")
            if (zero := ~unused & (values == 0)).any():
                zeros[name], unused = int(zero.sum()), unused | zero
    return unused, Tally({name: int(absent.sum()) for name, absent in gaps.items()}, dropped, zeros)


def select(columns: dict[str, Column], n: int, row_names: RowNames, *, drop_missing: bool) -> Selection:
    """Leave out rows of weight zero, and those with a missing value if that is allowed."""
    if n == 0:
        raise WilksError("The data are empty: there are no rows to fit.")
    unused, tally = screen(columns, n, row_names, drop_missing=drop_missing)
    notes, dropped = tally.notes(n), tally.dropped
    given = n
    kept = np.flatnonzero(~unused) if unused.any() else None
    if kept is not None:
        columns = {name: take(column, kept) for name, column in columns.items()}
        n, row_names = len(kept), row_names._replace(positions=kept)
    sampling = _sampling(columns, n, row_names)
    relative, scale = columns.get("weights="), 1.0
    if isinstance(relative, np.ndarray):
        scale = float(relative.max() * np.average(relative / relative.max(), weights=sampling.frequency))
        return Selection(columns, given, kept, sampling, relative / scale, scale, dropped, tuple(notes))
    return Selection(columns, given, kept, sampling, None, scale, dropped, tuple(notes))


def _sampling(columns: dict[str, Column], n: int, row_names: RowNames) -> Sampling:
    frequency = np.array(columns["frequency="]) if "frequency=" in columns else None
    if "serial=" in columns:
        if other := [name for name in ("cluster=", "frequency=") if name in columns]:
            raise WilksError(
                f"serial= cannot be combined with {other[0]}. For repeated measures of separate subjects, cluster= "
                "alone is enough."
            )
        times = columns["serial="]
        if isinstance(times, Categories) and not times.declared:
            times = numbers(times, "serial= orders the rows in time, so it", row_names)
        distinct, serial = np.unique(times.codes if isinstance(times, Categories) else times, return_inverse=True)
        if len(distinct) < 4:
            raise WilksError(f"serial= has only {counted(len(distinct), 'distinct time')}; it needs at least 4.")
        return Sampling(n, serial=serial, row_names=row_names)
    if "cluster=" not in columns:
        return Sampling(n, frequency, row_names=row_names)
    labels = columns["cluster="]
    labels = labels.take(np.arange(n)) if isinstance(labels, Categories) else categories(labels)
    require_clusters(labels.levels)
    return Sampling(n, frequency, labels.codes, labels.levels, row_names=row_names)


def require_clusters(names: list[Any]) -> None:
    """Raise unless there are two or more."""
    if len(names) < 2:
        raise WilksError(
            f"cluster= has only one cluster, {names[0]!r}, and the variance is measured between clusters. "
            "Use a finer grouping, or serial= for a single series."
        )

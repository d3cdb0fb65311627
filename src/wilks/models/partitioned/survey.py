"""The first pass over a large table: which rows count, and a sample from which every part's coding is learnt."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from wilks.core.arrays import GOLDEN, Array
from wilks.data.expression import Expression
from wilks.data.formula import Formula
from wilks.data.matrix import MOST_COLUMNS
from wilks.data.partitions import Partitions, joined
from wilks.data.table import Categories, Column, Table, categories, numbers, take
from wilks.errors import Note, RowNames, WilksError, listing
from wilks.inference import runs
from wilks.models.rows import Tally, option_columns, screen

_SAMPLE_CELLS, _SAMPLE_ROWS = 1_000_000, 100_000
#: Knots, centres and scales are learnt from all the rows up to this many, and beyond it from about so many.
LEARNING_ROWS = 2_000_000


class Chunk(NamedTuple):
    """The rows of a chunk that can be used."""

    columns: dict[str, Column]
    kept: Array
    names: RowNames
    tally: Tally
    #: It changes if a number does, but not with the order of the rows.
    checksum: int


@dataclass(frozen=True)
class Request:
    """A formula, and the options that have a value for each row."""

    formula: Formula
    options: Mapping[str, Any]

    @property
    def used(self) -> list[str]:
        """The columns of the formula."""
        return list(dict.fromkeys([*self.formula.response.columns, *self.formula.predictors]))

    @property
    def columns(self) -> list[str]:
        """Those, and the columns of the options."""
        return list(dict.fromkeys([*self.used, *(v for v in self.options.values() if isinstance(v, str))]))

    @property
    def expressions(self) -> list[Expression]:
        """Each expression of the formula, once."""
        formula = self.formula
        every = [formula.response, *(factor for term in formula.terms for factor in term), *formula.offsets]
        return list({expression.key: expression for expression in every}.values())

    def chunk(self, frame: pd.DataFrame, first: int) -> Chunk:
        """Messages name a row by its place in the whole table."""
        table, n = Table(frame), len(frame)
        columns = {name: table.column(name) for name in self.used} | option_columns(self.options, table)
        checksum = n + sum(map(_checksum, columns.values()))
        unused, tally = screen(columns, n, _SomeRows(first + np.arange(n)))
        kept = np.flatnonzero(~unused)
        columns = {name: take(column, kept) for name, column in columns.items()} if unused.any() else columns
        return Chunk(columns, kept, _SomeRows(first + kept), tally, checksum)


class _SomeRows(RowNames):
    """Those of a chunk or a sample. To count a fault in all the others would take another pass."""

    def how_many(self, count: int) -> str:
        return f"at least {super().how_many(count)}"


class _Rows(NamedTuple):
    """Some rows, and their places in the whole table."""

    positions: Array
    frame: pd.DataFrame


def _gathered(pieces: Sequence[_Rows]) -> tuple[pd.DataFrame, RowNames]:
    positions, frames = zip(*pieces)
    return joined(frames), _SomeRows(np.concatenate(positions))


def _checksum(column: Column) -> int:
    if isinstance(column, Categories):
        return int(pd.util.hash_array(np.array([*map(str, column.levels), ""], object))[column.codes].sum())
    return int(column.view(f"u{column.itemsize}").sum(dtype=np.uint64))


class _Seen(NamedTuple):
    """What one chunk holds."""

    first: int
    n: int
    tally: Tally
    checksum: int
    #: Its rows with repeats, and the sum of their weights.
    totals: Array
    clusters: list[Any]
    sample: _Rows
    learning: _Rows


def _seen(request: Request, rates: tuple[float, float], frame: pd.DataFrame, first: int) -> _Seen:
    columns, kept, names, tally, checksum = request.chunk(frame, first)
    copies, weights = (np.asarray(columns.get(name, np.ones(len(kept)))) for name in ("frequency=", "weights="))
    notable, turn = np.zeros(len(kept), bool), (first + kept) * GOLDEN % 1
    for name in request.used if len(kept) else ():
        notable[_notable(columns[name], names)] = True
    for expression in request.expressions:
        if expression.function == "C":
            # The sample has yet to teach this expression, and will raise if it is really wrong.
            with contextlib.suppress(WilksError):
                notable[_notable(expression.evaluate(columns, {}, names).labels, names)] = True
    taught = list(dict.fromkeys(name for one in request.expressions if one.learns for name in one.columns))
    sample, learning = (kept[notable | (turn < rate)] for rate in rates)
    learning = learning if taught else kept[:0]
    clusters = labels(columns["cluster="]).levels if "cluster=" in columns else []
    totals = np.array([copies.sum(), copies @ weights])
    rows = _Rows(first + sample, frame.iloc[sample]), _Rows(first + learning, frame[taught].iloc[learning])
    return _Seen(first, len(kept), tally, checksum, totals, clusters, *rows)


def labels(column: Column) -> Categories:
    """Any column as labels, with the levels that occur."""
    return column.take(np.arange(len(column.codes))) if isinstance(column, Categories) else categories(column)


def _notable(column: Column, names: RowNames) -> Array:
    """A row for each level, or those of the least and greatest number."""
    if isinstance(column, Categories):
        return np.flatnonzero(~pd.Series(column.codes).duplicated())[: MOST_COLUMNS + 1]
    values = numbers(column, "", names)
    return np.array([values.argmin(), values.argmax()])


class Survey:
    """What all the chunks hold."""

    def __init__(self, source: Partitions, request: Request) -> None:
        self.source, self.request = source, request
        wanted = min(_SAMPLE_ROWS, _SAMPLE_CELLS // len(request.columns))
        rates = wanted / source.rows, LEARNING_ROWS / source.rows
        #: For each chunk by its first row, how many rows in use come before it.
        self.firsts: dict[int, int] = {}
        self.n, self.checksum, totals, tally, clusters = 0, 0, np.zeros(2), Tally({}, 0, {}), set[Any]()
        samples, learning = [], []
        for seen in source.map(functools.partial(_seen, request, rates), request.columns, runs.executor()):
            self.firsts[seen.first] = self.n
            self.n, self.checksum = self.n + seen.n, (self.checksum + seen.checksum) % 2**64
            totals, tally = totals + seen.totals, tally.plus(seen.tally)
            clusters.update(seen.clusters)
            samples.append(seen.sample)
            learning.append(seen.learning)
        self.notes, self.dropped = [*source.notes, *tally.notes(source.rows)], tally.dropped
        #: The rows with their repeats, and their mean weight.
        self.rows, self.scale = int(totals[0]), float(totals[1] / totals[0])
        self.clusters = sorted(clusters, key=lambda label: (isinstance(label, str), label))
        self.sample, self.sample_names = _gathered(samples)
        self.state = self._learnt([one for one in request.expressions if one.learns], learning)

    def _learnt(self, expressions: list[Expression], pieces: Sequence[_Rows]) -> dict[str, Any]:
        state: dict[str, Any] = {}
        if not expressions:
            return state
        frame, names = _gathered(pieces)
        table = Table(frame)
        for expression in expressions:
            expression.evaluate({name: table.column(name) for name in expression.columns}, state, names)
        if table.rows() < self.n:
            text = (
                f"The knots, centres and scales of {listing(one.label for one in expressions)} come from "
                f"{table.rows():,} rows spread evenly over the {self.n:,}, with the extremes. All parts use the same."
            )
            self.notes.append(Note("learnt_from_sample", text, False))
        return state

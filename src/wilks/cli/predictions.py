"""The work behind the command that predicts."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import pandas as pd

import wilks
from wilks.cli.answer import Answer
from wilks.cli.models import Job
from wilks.cli.options import File, Intervals, Model, Output
from wilks.data.files.reader import Layout, Reading, reading
from wilks.display.grid import Grid
from wilks.errors import WilksError
from wilks.results.wording import outcome


def predicted(
    file: str,
    new: str,
    model: str | None,
    interval: str | None,
    options: Model,
    intervals: Intervals,
    output: Output,
    layout: File,
) -> Answer:
    """Each new row, with its prediction beside it."""
    extra: dict[str, Any] = {}
    if model is None:
        if options != Model() or intervals != Intervals():
            raise WilksError("A saved fit has its own model. Leave out its options, or give the data and a model.")
        if interval not in (None, "none"):
            raise WilksError(
                "A saved fit holds no data, so it has no intervals. Give the data file and the model instead."
            )
        answer, interval = Answer.saved(wilks.load(file)), "none"
    else:
        job = Job.of(file, layout, options, model)
        answer, interval = Answer.of(job.fit(model), intervals, output), interval or "mean"
        layout, extra = of_another_file(layout), {"method": intervals.method, "cov": intervals.cov}
    if answer.code:
        return answer.instead()
    saved = answer.fit._saved(answer.summary, answer.method)
    inputs = {} if isinstance(saved._predictor, str) else saved._predictor.inputs()
    rows = NewRows.read(new, layout, inputs)
    if model and interval == "new":
        given = job.keywords()
        extra |= {key: given[key] for key in ("sigma", "trials", "weights") if given.get(key) in rows.table.columns}
    values = answer.fit.predict(rows.table, None if interval == "none" else interval, intervals.level, **extra)
    notes = [*answer.notes, *rows.notes(values)]
    of = {"mean": "it", "new": "one new observation"}.get(interval)
    title = f"Predictions of {outcome(saved)}" + f", with {100 * intervals.level:g}% intervals for {of}" * bool(of)
    grid = rows.beside(values, title)
    return replace(
        answer, shown=[grid], values=grid.to_dict() if output.json else {}, table=grid, notes=notes, include=[grid]
    )


def of_another_file(layout: File) -> File:
    """The options that a second file shares with the first: its notation, but not where its table is."""
    return replace(layout, sheet=None, header=None, footer=None)


class NewRows(NamedTuple):
    """A file of rows to predict."""

    source: str
    found: Reading
    #: Its columns and labels as the fit spells them.
    table: pd.DataFrame

    @classmethod
    def read(cls, source: str, layout: File, inputs: Mapping[str, Any]) -> NewRows:
        """``inputs`` are the fit's columns, with the levels of those that are factors."""
        labels = [name for name, levels in inputs.items() if levels and isinstance(levels[0], str)]
        found = reading(source, Layout(**vars(layout)), text=labels)
        return cls(source, found, _as_fitted(found.table, inputs))

    def beside(self, values: pd.DataFrame, title: str) -> Grid:
        """Each row as the file has it, and its prediction."""
        values = values.rename(columns=lambda name: f"{name} (predicted)" if name in self.found.table else name)
        return Grid(pd.concat([self.found.table, values], axis=1), title, indexed=False)

    def notes(self, values: pd.DataFrame) -> list[str]:
        """What was assumed in reading, and how many rows have no prediction."""
        blank = int(values.iloc[:, 0].isna().sum())
        lacking = [f"{blank:,} of the {len(values):,} new rows have no prediction."] * bool(blank)
        return [*(f"In {self.source}: {note}" for note in self.found.notes), *lacking]


def _as_fitted(table: pd.DataFrame, inputs: Mapping[str, Any]) -> pd.DataFrame:
    """The new rows with their columns and labels in the letter case that the fit knows."""
    names = _respelling(table.columns, inputs)
    table = table.rename(columns=names)
    table.attrs["units"] = {names.get(name, name): unit for name, unit in table.attrs.get("units", {}).items()}
    for name, levels in inputs.items():
        if levels and name in table and table[name].dtype.kind == "O":
            labels = table[name].astype(object)
            table[name] = labels.replace(_respelling(labels.dropna().unique(), levels))
    return table


def _respelling(found: Any, known: Any) -> dict[str, str]:
    """For each word that is not known, the one known word that differs from it in letter case alone."""
    alike: dict[str, list[str]] = {}
    for word in known:
        alike.setdefault(str(word).casefold(), []).append(word)
    return {
        word: same[0] for word in found if len(same := alike.get(str(word).casefold(), [])) == 1 and word not in known
    }

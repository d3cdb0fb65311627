"""The work behind the command that predicts."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

import wilks
from wilks.cli.answer import Answer
from wilks.cli.models import Job
from wilks.cli.options import File, Intervals, Model, Output
from wilks.data.files.reader import Layout, reading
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
        layout, extra = (
            replace(layout, sheet=None, header=None, footer=None),
            {"method": intervals.method, "cov": intervals.cov},
        )
    if answer.code:
        return answer.instead()
    saved = answer.fit._saved(answer.summary, answer.method)
    inputs = {} if isinstance(saved._predictor, str) else saved._predictor.inputs()
    labels = [name for name, levels in inputs.items() if levels and isinstance(levels[0], str)]
    found = reading(new, Layout(**vars(layout)), text=labels)
    table = as_fitted(found.table, inputs)
    if model and interval == "new":
        given = job.keywords()
        extra |= {key: given[key] for key in ("sigma", "trials", "weights") if given.get(key) in table.columns}
    values = answer.fit.predict(table, None if interval == "none" else interval, intervals.level, **extra)
    values = values.rename(columns=lambda name: f"{name} (predicted)" if name in found.table else name)
    grid = Grid(pd.concat([found.table, values], axis=1), "Predictions", indexed=False)
    notes = [*answer.notes, *(f"In {new}: {note}" for note in found.notes)]
    if blank := int(values.iloc[:, 0].isna().sum()):
        notes.append(f"{blank:,} of the {len(values):,} new rows have no prediction.")
    of = {"mean": "it", "new": "one new observation"}.get(interval)
    title = f"Predictions of {outcome(saved)}" + f", with {100 * intervals.level:g}% intervals for {of}" * bool(of)
    grid = replace(grid, title=title)
    return replace(
        answer, shown=[grid], values=grid.to_dict() if output.json else {}, table=grid, notes=notes, include=[grid]
    )


def as_fitted(table: pd.DataFrame, inputs: Mapping[str, Any]) -> pd.DataFrame:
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

"""The work behind the command that predicts."""

from __future__ import annotations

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
from wilks.models.predictors import Predictor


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
        if options != Model():
            raise WilksError(
                "A saved fit has its own model. Leave out the model's options, or give the data and a model."
            )
        answer, interval = Answer.saved(wilks.load(file)), interval or "none"
    else:
        job = Job.of(file, layout, options, model)
        answer, interval = Answer.of(job.fit(model), intervals, output), interval or "mean"
        layout, extra = replace(layout, sheet=None, header=None), {"method": intervals.method, "cov": intervals.cov}
    if answer.code:
        return answer
    found = reading(new, Layout(**vars(layout)))
    predictor = answer.fit._saved(answer.summary, answer.method)._predictor
    table = found.table if isinstance(predictor, str) else _as_fitted(found.table, predictor)
    if model and interval == "new":
        given = job.keywords()
        extra |= {key: given[key] for key in ("sigma", "trials", "weights") if given.get(key) in table.columns}
    values = answer.fit.predict(table, None if interval == "none" else interval, intervals.level, **extra)
    values = values.rename(columns=lambda name: f"{name} (predicted)" if name in found.table else name)
    grid = Grid(pd.concat([found.table, values], axis=1), "Predictions", indexed=False)
    notes = [*answer.notes, *(f"In {new}: {note}" for note in found.notes)]
    if blank := int(values.iloc[:, 0].isna().sum()):
        notes.append(f"{blank:,} of the {len(values):,} new rows have no prediction.")
    of = {"mean": "the mean", "new": "one new observation"}.get(interval)
    title = f"Predictions, with {100 * intervals.level:g}% intervals for {of}" if of else "Predictions"
    grid = replace(grid, title=title)
    return replace(
        answer, shown=[grid], values=grid.to_dict() if output.json else {}, table=grid, notes=notes, include=[grid]
    )


def _as_fitted(table: pd.DataFrame, predictor: Predictor) -> pd.DataFrame:
    """The new rows with their columns and labels in the letter case that the fit knows."""
    inputs = predictor.inputs()
    table = table.rename(columns=_respelling(table.columns, inputs))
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

"""The work behind the commands for a distribution and for a peak."""

from __future__ import annotations

import warnings
from dataclasses import dataclass, replace
from typing import Any

import wilks
from wilks.cli.answer import Answer
from wilks.cli.models import Job
from wilks.cli.options import File, Intervals, Model, Output
from wilks.display.grid import Grid
from wilks.distributions.spelling import parsed, written
from wilks.errors import Note, WilksError
from wilks.models import typed_sample
from wilks.results.ranking import ranking

_SCANNED = "signal.mean"


def values(column: str, counts: str | None) -> str:
    """The left side of a model's text."""
    first, second = (
        name if not name or name.isidentifier() or "`" in name else f"`{name}`" for name in (column, counts)
    )
    return f"Histogram({first}, {second})" if counts else str(first)


def _text(left: str, model: Any) -> str:
    return f"{left} ~ {written(model).replace('dist.', '').replace('wilks.', '')}"


def distribution(
    file: str, left: str, model: str | None, options: Model, intervals: Intervals, output: Output, layout: File
) -> Answer:
    """The fit of the model, or of the best of several."""
    chosen = parsed(model or "Normal")
    job = Job.of(file, layout, options, _text(left, chosen))
    if model:
        return _with_goodness(Answer.of(job.fit(_text(left, chosen)), intervals, output))
    if options.rows.resistant:
        raise WilksError("Resistant fits have no AIC to rank them by. Name the distribution.")
    ranked = Grid(ranking(lambda one: job.fit(_text(left, one)), None), "Candidates, best first")
    answer = _with_goodness(Answer.of(job.fit(_text(left, parsed(ranked.frame.index[0]))), intervals, output))
    note = "The distribution was chosen on the same data, which its intervals and its test do not allow for."
    values = answer.values | {"ranking": ranked.to_dict()["rows"]}
    include, notes = [*answer.include, ranked], [*answer.notes, note]
    return replace(answer, shown=[ranked, *answer.shown], values=values, include=include, notes=notes)


def _with_goodness(answer: Answer) -> Answer:
    try:
        test = answer.fit.goodness()
    except WilksError as error:
        return replace(answer, notes=[*answer.notes, f"There is no test of fit. {error}"])
    values = answer.values | {"goodness": test.to_dict()}
    return replace(answer, shown=[*answer.shown, test], values=values, include=[test])


@dataclass(frozen=True)
class Search:
    """A normal peak of known width on a background."""

    left: str
    window: tuple[float, float]
    width: float
    mean: float | None
    scan: tuple[float, float] | None
    background: str
    draws: int | None

    def model(self, mean: Any) -> str:
        """The text of the model with its peak here."""
        window = None if typed_sample.is_binned(self.left) else self.window
        signal, background = wilks.dist.Normal(mean, self.width), parsed(self.background)
        return _text(self.left, wilks.dist.Extended(signal=signal, background=background, window=window))

    def places(self) -> tuple[float, float] | None:
        """The range to search, if there is a search."""
        (low, high), margin = self.window, 2 * self.width
        if not 0 < 2 * margin < high - low < float("inf"):
            raise WilksError("--window takes two finite ends in order, more than four times a positive --width apart.")
        places = self.scan or (None if self.mean is not None else (low + margin, high - margin))
        if not all(low <= value <= high for value in (*(places or ()), low if self.mean is None else self.mean)):
            raise WilksError(f"--mean and --scan must lie within the window, {low:g} to {high:g}.")
        return places


def peak(file: str, search: Search, intervals: Intervals, output: Output, layout: File) -> Answer:
    """The fit at the given place or at the largest excess, its significance and its limit."""
    places, mean, notes = search.places(), search.mean, []
    scan, first = places and {_SCANNED: places}, search.model(sum(places or search.window) / 2)
    job = Job.of(file, layout, Model(), first).within(first, search.window)
    if mean is None:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", wilks.WilksWarning)  # they are of a place that is not the one shown
            along = job.fit(first).significance("signal", "asymptotic", scan=scan, draws=100).scan or {}
        mean = float(f"{max(along, key=along.__getitem__):.12g}")
        text = f"The peak was put at {mean:g}, at the largest excess. Chosen so, its yield tends to be too high."
        notes.append(Note("chosen_place", text, False))
        job = replace(job, table=job.table.copy(deep=False))
        job.table.attrs["notes"] = [*job.table.attrs["notes"], *notes]
    answer = Answer.of(fit := job.fit(search.model(mean)), intervals, output)
    if answer.code:
        return answer
    significance = fit.significance("signal", scan=scan, seed=output.seed, draws=search.draws)
    limit = fit.limit("signal", intervals.level, scan=scan, seed=output.seed, draws=search.draws)
    results: dict[str, Any] = {"significance": significance, "limit": limit}
    if places and significance.global_z >= 3:
        free = job.fit(search.model(wilks.Parameter(start=mean, bounds=places)))
        results["place"] = free.interval(_SCANNED, intervals.level)
    return replace(
        answer,
        shown=[*answer.shown, *(replace(result, notes=()) for result in results.values())],
        values=answer.values | {"mean": mean} | {name: result.to_dict() for name, result in results.items()},
        notes=[*answer.notes, *(note for result in results.values() for note in result.notes)],
        include=list(results.values()),
        title=f"Search for a peak in {search.left.strip('`')}",
    )

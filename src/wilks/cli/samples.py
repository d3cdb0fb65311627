"""The work behind the commands for a distribution and for a peak."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import wilks
from wilks.cli.answer import Answer
from wilks.cli.models import Job
from wilks.cli.options import File, Intervals, Model, Output
from wilks.display.grid import Grid
from wilks.distributions.spelling import parsed, written
from wilks.errors import Note, WilksError, quietly
from wilks.models import typed_sample
from wilks.models.samples.problem import naming
from wilks.results.ranking import ranking
from wilks.results.recipe import Arguments

_SCANNED = "signal.mean"
ALL_BINS = (-math.inf, math.inf)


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
    background: str | None
    #: The file of a control sample.
    control: str | None
    draws: int | None

    def shape(self, layout: File) -> tuple[Any, list[Note]]:
        """The background's distribution, and what was assumed in reading its control sample."""
        smooth = (self.background or "").lower() == "smooth"
        named = wilks.dist.Unknown(smooth=True) if smooth else parsed(self.background or "Exponential")
        if self.control is None:
            return named, []
        if self.background and not isinstance(named, wilks.dist.Unknown):
            raise WilksError("--control gives the background its shape. Leave out --background, or make it smooth.")
        with naming(self.control):
            job = self.job(self.control, layout)
            control = wilks.dist.Unknown(smooth=getattr(named, "smooth", False), control=self.data(job))
        return control, [Note(n.kind, f"In {self.control!r}: {n}", n.serious) for n in job.table.attrs["notes"]]

    def job(self, file: str, layout: File) -> Job:
        """A file's rows in the window."""
        text = _text(self.left, wilks.dist.Normal())
        return Job.of(file, layout, Model(), text).within(text, self.window)

    def data(self, job: Job) -> Any:
        """The values or the histogram."""
        with job:
            return typed_sample.model_and_data(_text(self.left, wilks.dist.Normal()), job.table, {})[1]

    def fit(self, job: Job, background: Any, mean: Any) -> Any:
        """The fit with its peak here."""
        window = None if typed_sample.is_binned(self.left) else self.window
        model = wilks.dist.Extended(signal=wilks.dist.Normal(mean, self.width), background=background, window=window)
        if self.control is None:
            return job.fit(_text(self.left, model))
        # Text cannot hold a control sample.
        fit = wilks.fit(model, self.data(job))
        fit._arguments = Arguments.of(model, job.table, {})
        return fit

    def places(self) -> tuple[float, float] | None:
        """The range to search, if there is a search."""
        (low, high), margin = self.window, 2 * self.width
        if not 0 < 2 * margin < high - low < math.inf:
            raise WilksError("--window takes two finite ends in order, more than four times a positive --width apart.")
        places = self.scan or (None if self.mean is not None else (low + margin, high - margin))
        if not all(low <= value <= high for value in (*(places or ()), low if self.mean is None else self.mean)):
            raise WilksError(f"--mean and --scan must lie within the window, {low:g} to {high:g}.")
        return places


def peak(file: str, search: Search, intervals: Intervals, output: Output, layout: File) -> Answer:
    """The fit at the given place or at the largest excess, its significance and its limit."""
    if search.window is ALL_BINS:
        edges = search.data(job := search.job(file, layout))[1]
        search = replace(search, window=(float(edges[0]), float(edges[-1])))
        places = search.places()
    else:
        places, job = search.places(), search.job(file, layout)
    mean, scan, (background, notes) = search.mean, places and {_SCANNED: places}, search.shape(layout)
    if mean is None:
        with quietly():  # any notes are of a place that is not the one shown
            first = search.fit(job, background, sum(places or search.window) / 2)
            along = first.significance("signal", "asymptotic", scan=scan, draws=100).scan or {}
        mean = float(f"{max(along, key=along.__getitem__):.12g}")
        text = f"The peak was put at {mean:g}, at the largest excess. Chosen so, its yield tends to be too high."
        notes.append(Note("chosen_place", text, False))
    job = replace(job, table=job.table.copy(deep=False))
    job.table.attrs["notes"] = [*job.table.attrs["notes"], *notes]
    answer = Answer.of(fit := search.fit(job, background, mean), intervals, output)
    if answer.code:
        return answer
    significance = fit.significance("signal", scan=scan, seed=output.seed, draws=search.draws)
    limit = fit.limit("signal", intervals.level, scan=scan, seed=output.seed, draws=search.draws)
    results: dict[str, Any] = {"significance": significance, "limit": limit}
    if places and significance.global_z >= 3:
        free = search.fit(job, background, wilks.Parameter(start=mean, bounds=places))
        results["place"] = free.interval(_SCANNED, intervals.level)
    include = list(results.values())  # the report has the flexibility already
    results.update(zip(["flexibility"], fit._sensitivity(intervals.level)))
    return replace(
        answer,
        shown=[*answer.shown, *(replace(result, notes=()) for result in results.values())],
        values=answer.values | {"mean": mean} | {name: result.to_dict() for name, result in results.items()},
        notes=[*answer.notes, *(note for result in results.values() for note in result.notes)],
        include=include,
        title=f"Search for a peak in {search.left.strip('`')}",
    )

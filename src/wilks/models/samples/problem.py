"""Distributions of one dimension and their data, alone or side by side with shared parameters."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from wilks.core.arrays import Array
from wilks.core.optimum import Optimum
from wilks.core.rowwise import RowObjective
from wilks.core.search import improves
from wilks.dist import Counting, Distribution, LogSpline
from wilks.distributions.layout import Layout
from wilks.errors import Note, RowNames, WilksError, listing
from wilks.inference.analysis import Analysis
from wilks.inference.auto import FEW_COUNTS
from wilks.inference.goodness import Discrepancy
from wilks.inference.sampling import Sampling
from wilks.models.problem import Divergence, Fitted, Problem, SampleProblem
from wilks.models.rows import Draw, Selection
from wilks.models.samples import goodness, search
from wilks.models.samples.backgrounds import Background
from wilks.models.samples.channel import Channel
from wilks.models.samples.limits import Limits
from wilks.models.samples.starts import first_starts
from wilks.models.samples.terms import Terms

if TYPE_CHECKING:
    from wilks.models.experiments import Estimator, Experiments


class _Experiment(NamedTuple):
    """Simulated data, and the simulated outside measurements by name."""

    measured: Mapping[str, float]
    data: Mapping[str, Any]


class DistributionProblem(SampleProblem):
    """A distribution for each key, and its data. A lone one has the key ''."""

    #: The backgrounds that were given as `Unknown`. Their control samples are among the channels.
    backgrounds: Sequence[Background] = ()
    #: The fit that was made in choosing their knots, and what that found.
    first: Fitted | None = None
    findings: tuple[Note, ...] = ()

    def __init__(self, models: Mapping[str, Distribution], data: Mapping[str, Any], options: Mapping[str, Any]) -> None:
        channels = {}
        for key, model in models.items():
            with naming(key):
                channels[key] = Channel(model, data[key], options_for(key, options, models))
        self._join(channels)
        self.title = "; ".join(f"{key}: " * bool(key) + c.described(models[key]) for key, c in channels.items())

    @classmethod
    def of(cls, channels: Mapping[str, Channel], backgrounds: Sequence[Background]) -> DistributionProblem:
        """From data that are already checked, with a spline for each background."""
        problem, models = cls.__new__(cls), {key: channel.model for key, channel in channels.items()}
        for background in backgrounds:
            models = background.placed(models)
        problem._join({key: channel.with_model(models[key]) for key, channel in channels.items()})
        problem.backgrounds, problem.title = backgrounds, ""
        return problem

    def _join(self, channels: dict[str, Channel]) -> None:
        self.channels = channels
        self.layout = Layout({key: channel.model for key, channel in self.channels.items()})
        self.likelihood = Terms(self.channels, self.layout, Limits(self.layout, self.channels))
        self.rows = _joined(self.channels)
        self.noun = "event" if any(c.histogram or c.extended for c in self.channels.values()) else "row"

    def fit(self, resume: Array | None = None) -> Fitted:
        if resume is None and self.first is not None:
            return self.first
        terms, channels, limits = self.likelihood, self.channels.values(), self.likelihood.limits
        with np.errstate(all="ignore"):
            starts = first_starts(terms) if resume is None else resume[None]
            optimum = limits.explained(search.improved(terms, search.best(terms, starts)))
            for others in self._second_starts(optimum, starts) if resume is None else ():
                with contextlib.suppress(WilksError):  # such a start can leave some rows out of the support
                    other = limits.explained(search.best(terms, others))
                    optimum = other if improves(other, optimum) else optimum
            statistics, notes = goodness.screened(self.channels, self.layout, optimum)
        stated = any(channel.histogram or channel.model.counts_events for channel in channels)
        learnt = any(channel.model.compound and channel.model.contains(LogSpline) for channel in channels)
        analysis = replace(
            self.analysis(optimum),
            stated="the counts are taken to be Poisson" if stated else "the background follows the data" * learnt,
            few_counts=all(map(_few_counts, channels)),
            # The poles beside a mixture's optimum are higher, and were looked at and passed over.
            local=bool(np.isfinite(limits.floors).any()),
        )
        loglik = optimum.value + optimum.correction + sum(channel.constant() for channel in channels)
        return Fitted(analysis, loglik, statistics=statistics, notes=(*self.rows.notes, *notes, *self.findings))

    def _second_starts(self, optimum: Optimum, starts: Array) -> Iterator[Array]:
        """Where to look again, after a failure or a stop at a wall, along which a rough race cannot move."""
        if optimum.objective.rugged:
            return
        if not optimum.found:
            yield first_starts(self.likelihood, trimmed=True)
        elif not optimum.objective.smooth and not optimum.regular and len(starts) > 1:
            yield starts[-1:]

    def analysis(self, optimum: Optimum) -> Analysis:
        """What holds whatever was maximised."""
        weighted = any(channel.data.weighted for channel in self.channels.values())
        return replace(super().analysis(optimum), event_weights=weighted)

    def other_than_likelihood(self, optimum: Optimum, notes: tuple[Any, ...] = ()) -> Fitted:
        """The fit of another estimator, with the log-likelihood at its estimate."""
        named = optimum.parameters(optimum.theta)
        objective = self.likelihood.objective(named)
        loglik = objective.value(named[None, objective.parameters.own])[0]
        return Fitted(replace(self.analysis(optimum), likelihood=False), loglik, notes=(*self.rows.notes, *notes))

    def require_exact(self, option: str) -> None:
        """Raise unless the data are plain values from plain distributions."""
        for channel in self.channels.values():
            if channel.events.high is not None or channel.model.counts_events:
                raise WilksError(
                    f"{option} needs exact values from a distribution, and not a histogram, censored values or yields. "
                    "Leave it out; for signal plus background, use a Mixture."
                )

    def divergence(self) -> Divergence:
        from wilks.models.samples.divergence import DistributionDivergence

        return DistributionDivergence(self)

    def discrepancy(self, fitted: Fitted) -> Discrepancy:
        return goodness.discrepancy(self.likelihood, fitted.analysis)

    def experiments(self, estimator: Estimator) -> Experiments:
        from wilks.models.samples.experiments import SampleExperiments

        return SampleExperiments(self, estimator)

    def with_rows(self, draw: Draw, share: float = 1.0, rng: np.random.Generator | None = None) -> Problem:
        data, options, first = {}, dict[str, dict[str, Any]](), 0
        for key, channel in self.channels.items():
            inside = (draw.rows >= first) & (draw.rows < first + len(channel.events.low))
            frequency = None if draw.frequency is None else draw.frequency[inside]
            data[key], given = channel.taken(draw.rows[inside] - first, frequency, share)
            for name, value in given.items():
                options.setdefault(name, {})[key] = value
            first += len(channel.events.low)
        models = self.remeasured(rng)
        if set(data) != {""}:
            return DistributionProblem(models, data, options)
        lone = {name: value[""] for name, value in options.items()}
        if draw.labels is not None:
            in_time = self.rows.sampling.serial is not None
            lone |= {"serial": draw.labels, "frequency": None} if in_time else {"cluster": draw.labels}
        return DistributionProblem(models, data, lone)

    def with_data(self, data: Any) -> Problem:
        if isinstance(data, _Experiment):
            measured = [data.measured.get(*pair) for pair in zip(self.layout.names, self.layout.measured)]
            return DistributionProblem(self.layout.remeasured(np.array(measured)), data.data, {})
        if "" in self.channels and len(self.channels) > 1:
            if not (isinstance(data, Mapping) and set(data) == {"data", "control"}):
                raise WilksError("The control sample must be drawn again too. Return {'data': ..., 'control': ...}.")
            return DistributionProblem(self.layout.models, {"": data["data"], "control": data["control"]}, {})
        return DistributionProblem(self.layout.models, {"": data} if "" in self.channels else data, {})

    def distributions(self, optimum: Optimum) -> dict[str, Distribution]:
        controls = {background.control for background in self.backgrounds}
        return {key: model for key, model in super().distributions(optimum).items() if key not in controls}

    def drawn(self, named: Array, analysis: Analysis, rng: np.random.Generator) -> Any:
        data = {key: channel.drawn(self.layout.values(key, named), rng) for key, channel in self.channels.items()}
        measured = zip(self.layout.names, self.layout.measuring(named, rng), self.layout.outside)
        return _Experiment({name: value for name, value, outside in measured if outside}, data)

    def freeing(self, name: str, values: Mapping[str, float]) -> tuple[Problem, float | None]:
        other, named = copy.copy(self), np.array([values[key] for key in self.layout.names])
        models, width = self.layout.freeing(name, named)
        other.channels = {key: copy.copy(channel) for key, channel in self.channels.items()}
        for key, channel in other.channels.items():
            channel.model = models[key]
        other.layout = Layout(models)
        other.likelihood = Terms(other.channels, other.layout, Limits(other.layout, other.channels))
        return other, width

    def plain_objective(self, values: Mapping[str, float]) -> tuple[RowObjective, Array]:
        named = self.layout.feasible(np.array([[values[name] for name in self.layout.names]]), least=0.0)[0]
        objective = self.likelihood.objective(named)
        return objective, named[objective.parameters.own]

    def values(self) -> Array:
        if len(self.channels) > 1 or self.channels[next(iter(self.channels))].events.high is not None:
            raise WilksError("Memberships need one sample of exact values.")
        return next(iter(self.channels.values())).events.low

    def observed(self) -> list[Array]:
        return [part for channel in self.channels.values() for part in channel.events if part is not None]


@contextlib.contextmanager
def naming(key: str) -> Iterator[None]:
    """Say in any error which channel it is about."""
    try:
        yield
    except WilksError as error:
        if not key:
            raise
        raise WilksError(f"In {key!r}: {error}") from None


def options_for(key: str, options: Mapping[str, Any], models: Mapping[str, Any]) -> Mapping[str, Any]:
    """Those of one channel."""
    if set(models) == {""}:
        return options
    for name, value in options.items():
        if value is not None and name in ("cluster", "serial"):
            raise WilksError(f"{name}= does not apply to a simultaneous fit, whose samples are independent.")
        if value is not None and not (isinstance(value, Mapping) and set(value) <= set(models)):
            raise WilksError(f"In a simultaneous fit, {name}= is a dict with some of the keys {listing(models)}.")
    return {name: value.get(key) for name, value in options.items() if value is not None}


def _joined(channels: Mapping[str, Channel]) -> Selection:
    """Every channel's rows, one after another."""
    selections = [channel.rows for channel in channels.values()]
    if len(selections) == 1:
        return selections[0]
    frequency = np.concatenate([rows.sampling.copies() for rows in selections])
    notes = [
        type(note)(note.kind, f"In {key!r}: " * bool(key) + note, note.serious)
        for key, c in channels.items()
        for note in c.rows.notes
    ]
    sampling = Sampling(len(frequency), None if (frequency == 1).all() else frequency, row_names=RowNames())
    return Selection({}, len(frequency), None, sampling, None, 1.0, sum(r.dropped for r in selections), tuple(notes))


def _few_counts(channel: Channel) -> bool:
    """Whether there are few events that are not censored, or counts that add up to few."""
    (low, high, _), model, rows = channel.events, channel.model, channel.rows
    if high is not None or channel.extended:
        return (channel.count if high is None else rows.total(1.0 * np.isfinite(high - low))) < FEW_COUNTS
    if not model.discrete:
        return False
    events, most = rows.total(np.abs(low)), model.support(*channel.fixed)[1]
    return bool(
        np.fmin(events, np.inf if isinstance(model, Counting) else most * rows.sampling.rows - events) < FEW_COUNTS
    )

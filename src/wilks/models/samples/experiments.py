"""Toys and resamples of distributions, as small batches.

A histogram's or a count's toy is other weights on the same rows. A small sample's is other rows. A large one is counts
on a fine set of Gauss nodes, whose sums of smooth functions have the same distribution, and each of those is then
condensed. Its cost does not grow with the number of events.
"""

from __future__ import annotations

import copy
import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np
from scipy import special

from wilks.core.arrays import Array
from wilks.core.condense import condensed_batch
from wilks.core.functions import Joined, recorded, stacked_rows
from wilks.core.loglikelihood import LogLikelihood
from wilks.dist import Binomial, Distribution, Poisson
from wilks.distributions.panels import gauss
from wilks.distributions.slots import Role
from wilks.errors import WilksError
from wilks.inference.analysis import Analysis
from wilks.inference.trials import Trials
from wilks.models.experiments import Estimator, Experiments
from wilks.models.samples.channel import Channel
from wilks.models.samples.events import Events
from wilks.models.samples.problem import DistributionProblem

_FEW_EVENTS = 150
_MOST_OUTCOMES = 3000
# Condensing may move a refit by this many standard errors.
_SHIFT = 0.01
# So many of the cuts of a scan of limits reach four widths to each side of one place.
_NEAR_CUTS = 21
_LOGITS = np.unique(np.r_[np.linspace(-28, 28, 57), special.logit(np.linspace(0, 1, 65)[1:-1])])


class SampleExperiments(Experiments):
    """Of a ``DistributionProblem``."""

    problem: DistributionProblem
    #: More places round which a density may be narrow.
    cuts: Array = np.zeros(0)

    def __init__(self, problem: DistributionProblem, estimator: Estimator) -> None:
        super().__init__(problem, estimator)
        self.channels, self.layout = problem.channels, problem.layout
        sizes = [len(channel.events.low) for channel in self.channels.values()]
        self.strata = np.repeat([-1 if c.extended else k for k, c in enumerate(self.channels.values())], sizes)
        self.normalised, self._ends = not any(c.data.weighted for c in self.channels.values()), np.cumsum(sizes)
        self.size = sum(self._width(channel) for channel in self.channels.values())

    def _width(self, channel: Channel) -> int:
        if channel.histogram is not None:
            return len(channel.histogram.counts)
        return int(max(channel.count, 20)) if _irregular(channel) else 1000

    def require_independent(self) -> None:
        super().require_independent()
        if any(c.censored for c in self.channels.values()):
            raise WilksError("The model does not say how censoring arises, so it cannot be simulated. Use bootstrap().")

    def resolve(self, places: Array, width: float | None) -> None:
        if width is not None and not all(one.resolves(places) for one in self.problem.backgrounds):
            raise WilksError(
                "The control sample is followed in detail only round the signal's own place, since the window is over "
                "90 times as wide as the signal. To scan, narrow the window, or give Unknown smooth=True as well."
            )
        if width is not None:
            self.cuts = np.arange(places[0] - 4 * width, places[-1] + 4 * width, 0.8 * width)

    def near(self, place: float) -> SampleExperiments:
        other = copy.copy(self)
        other.cuts = self.cuts[np.argsort(np.abs(self.cuts - place))[:_NEAR_CUTS]]
        return other

    def reweighted(self, analysis: Analysis, weights: Array) -> Trials:
        if not analysis.likelihood:
            return super().reweighted(analysis, weights)
        parts = np.split(weights, self._ends[:-1], axis=1)
        batches = [c.events._replace(weights=w * c.events.counts) for c, w in zip(self.channels.values(), parts)]
        return self._trials(analysis, analysis.optimum.theta, batches)

    def simulated(self, analysis: Analysis, theta: Array, rngs: Sequence[np.random.Generator]) -> Trials:
        self.require_independent()
        named = analysis.optimum.parameters(theta)
        batches = [self._toys(channel, self.layout.values(key, named), rngs) for key, channel in self.channels.items()]
        errors = np.array([rng.normal(size=len(named)) for rng in rngs]) if self.layout.outside.any() else 0.0
        return self._measuring(self._trials(analysis, theta, batches), analysis, named, errors)

    def expected(self, analysis: Analysis, theta: Array) -> Trials | None:
        if not self.normalised or any(c.censored for c in self.channels.values()):
            return None
        named, batches = analysis.optimum.parameters(theta), []
        for key, channel in self.channels.items():
            cells = self._cells(channel, self.layout.values(key, named))
            batches.append(cells._replace(weights=cells.counts[None]))
        return self._measuring(self._trials(analysis, theta, batches, condense=False), analysis, named, 0.0)

    def enumerated(self, analysis: Analysis, theta: Array) -> Trials | None:
        """The total of Poisson or binomial counts says all that they have to say."""
        (key, channel), *others = self.channels.items()
        model, n = channel.model, channel.count
        plain = channel.events.high is None and self.normalised and not self.problem.rows.sampling.dependent
        if others or self.layout.outside.any() or not (plain and isinstance(model, Poisson | Binomial)):
            return None
        v = self.layout.values(key, analysis.optimum.parameters(theta))
        whole: Any = (Binomial(1), (n * v[0], v[1])) if isinstance(model, Binomial) else (Poisson(), (n * sum(v),))
        mean, variance = whole[0].moments(*whole[1])
        reach = max(9 * np.sqrt(variance) + 25, 1.1 * abs(channel.rows.total(channel.events.low) - mean))
        if not 2 * reach < _MOST_OUTCOMES:
            return None
        k = np.arange(max(np.floor(mean - reach), 0), min(mean + reach, whole[0].support(*whole[1])[1]) + 1)
        trials = self._trials(analysis, theta, [Events(k[:, None] / n, None, np.full((len(k), 1), n))])
        return replace(trials, chances=np.exp(whole[0].log_density(k, *whole[1])))

    def _measuring(self, trials: Trials, analysis: Analysis, named: Array, errors: Any) -> Trials:
        """With each outside measurement at its true value, give or take so many of its errors."""
        outside = self.layout.outside
        if not outside.any():
            return trials
        pulls = ((named - self.layout.measured) * outside + errors) * outside
        return replace(trials, pulls=np.atleast_2d(pulls) @ analysis.optimum.parameters.basis)

    def _edges(self, channel: Channel, v: Sequence[Any]) -> Array:
        """Values that cut every component finely, however small its share."""
        edges = np.concatenate([*_quantiles(channel.model, v), channel.model.steps(), self.cuts])
        low, high = channel.model.support(*v)
        return np.unique(edges[np.isfinite(edges) & (edges >= low) & (edges <= high)])

    def _cells(self, channel: Channel, v: Sequence[Any]) -> Events:
        """Rows that stand for all that could be seen, each with its expected number of events."""
        model, count = channel.model, 1.0 if channel.extended else channel.count
        if channel.histogram is not None:
            low, high, _ = channel.bins()
            return Events(low, high, count * np.exp(model.log_mass(low, high, *v)))
        if model.discrete:
            x, weights = model.nodes(1, *v)
            return Events(x, None, count * model.total(*v) * weights)
        edges = self._edges(channel, v)
        x = gauss(edges, 2)[0]
        heights = np.exp(model.log_density(x, *v)).reshape(-1, 2) + 1e-300
        masses = np.exp(model.log_mass(edges[:-1], edges[1:], *v))
        return Events(x, None, count * (heights * (masses / heights.sum(1))[:, None]).ravel())

    def _toys(self, channel: Channel, v: Sequence[Any], rngs: Sequence[np.random.Generator]) -> Events:
        model = channel.model
        expected = float(model.total(*v)) if channel.extended else channel.count
        if channel.histogram is None and (expected <= _FEW_EVENTS or _irregular(channel)):
            sizes = np.array([rng.poisson(expected) if channel.extended else round(expected) for rng in rngs])
            present = np.arange(max(sizes.max(), 1)) < sizes[:, None]
            if model.discrete:
                values = np.concatenate([model.draw(rng, size, *v) for rng, size in zip(rngs, sizes)])
            else:
                edges, places = self._edges(channel, v), np.concatenate([rng.random(k) for rng, k in zip(rngs, sizes)])
                if model.compound or not model.quick_quantiles:
                    values = np.interp(places, np.exp(model.tails(edges, *v)[0]), edges)
                else:
                    values = model.inverse(np.log(places), np.log1p(-places), *v)
            x = np.full(present.shape, channel.sample.x[len(channel.sample.x) // 2])
            x[present] = values
            return Events(x, None, present * 1.0)
        cells = self._cells(channel, v)
        means = np.nan_to_num(cells.counts)
        shares = means / (means.sum() or 1.0)
        counts = [rng.poisson(means) if channel.extended else rng.multinomial(round(expected), shares) for rng in rngs]
        return cells._replace(weights=np.array(counts, float))

    def _trials(self, analysis: Analysis, theta: Array, batches: list[Events], *, condense: bool = True) -> Trials:
        """``batches`` has rows of weights for each channel, and perhaps rows of values."""
        box = self._box(analysis, batches)
        if condense and any(map(self._shrinks, self.channels.values(), batches)) and (groups := self._groups(analysis)):
            named = analysis.optimum.parameters(theta)
            batches = [self._condensed(key, events, named, groups) for key, events in zip(self.channels, batches)]
        return replace(self._assembled(analysis, batches), box=box)

    def _shrinks(self, channel: Channel, events: Events) -> bool:
        plain = events.high is None and events.low.ndim == 1 and not (channel.model.discrete or _irregular(channel))
        return plain and len(events.low) > _FEW_EVENTS and bool(np.all(events.counts >= 0))

    def _condensed(self, key: str, events: Events, named: Array, groups: int) -> Events:
        if not self._shrinks(channel := self.channels[key], events):
            return events
        order = np.argsort(events.low, kind="stable")
        cuts = np.r_[channel.cuts(self.layout.values(key, named), 13), channel.model.steps(), self.cuts]
        # The cuts follow the real data, so that they are the same for every batch.
        cuts = np.r_[cuts, channel.sample.quantiles(*np.sin(np.linspace(0, np.pi / 2, groups)) ** 2).ravel()]
        x, weights = events.low[order], events.counts[:, order]
        ends = channel.sample.x[[0, -1]]
        outer = np.r_[x[x < ends[0]][::-3], x[x > ends[1]][::3]]
        x, weights = condensed_batch(x, weights, np.r_[cuts, outer, np.linspace(ends[0], ends[1], groups // 2)])
        return Events(x, None, weights)

    def _groups(self, analysis: Analysis) -> int:
        """How many groups leave a resample of the real rows with the slope that it has, or 0 if no number does."""

        def compute(_: Analysis) -> int:
            optimum, rng = analysis.optimum, np.random.default_rng(0)
            named, theta = optimum.parameters(optimum.theta), optimum.theta[None]
            real = [channel.events for channel in self.channels.values()]
            whole = [events._replace(weights=rng.poisson(1.0, (1, len(events.low))) * events.counts) for events in real]

            def slope(batches: list[Events]) -> Array:
                trials = self._assembled(analysis, batches)
                return trials.objective.expand(theta, trials.weights, optimum.at.steps, curvature=False).gradient[0]

            exact, whitener = slope(whole), analysis.whitener()
            for groups in (16, 32, 64, 128, 256, 512, 1024):
                few = [self._condensed(key, events, named, groups) for key, events in zip(self.channels, whole)]
                error = slope(few) - exact
                if np.linalg.norm(np.r_[error * optimum.spread, [] if whitener is None else whitener @ error]) < _SHIFT:
                    return groups
            return 0

        return analysis.cached("groups", compute)

    def _assembled(self, analysis: Analysis, batches: list[Events]) -> Trials:
        terms, k, parts = self.problem.likelihood.rows, len(self.layout.names), []
        for key, (low, high, _) in zip(self.channels, batches):
            call = functools.partial(terms, key, Events(low.ravel(), high))
            parts.append(recorded(call, k, len(low)) if low.ndim == 1 else stacked_rows(call, k, *low.shape))
        main = cast(LogLikelihood, analysis.optimum.objective)
        objective = main.on(parts[0] if len(parts) == 1 else Joined(parts), None).changed(mass=main.mass, shortcut=None)
        return Trials(objective, np.hstack([events.counts for events in batches]))

    def _box(self, analysis: Analysis, batches: list[Events]) -> Array | None:
        """An end of the support must hold each trial's own events."""
        named, box = analysis.optimum.parameters, None
        for (key, channel), events in zip(self.channels.items(), batches):
            for k, slot in self.layout.direct(key):
                if slot.role in (Role.FIRST, Role.LAST) and np.isfinite(channel.reach(slot.role)).any():
                    present, last = events.counts != 0, slot.role is Role.LAST
                    box = np.tile([named.lower, named.upper], (len(present), 1, 1)) if box is None else box
                    values = events.low if last or events.high is None else events.high
                    reach = np.where(present, values if last else -values, -np.inf).max(1)
                    box[:, 1 - last, k] = np.clip(reach if last else -reach, box[:, 0, k], box[:, 1, k])
        return None if box is None else box[:, :, named.own]


def _irregular(channel: Channel) -> bool:
    """Whether single events matter more than smooth sums can show."""
    return channel.model.kinked or channel.moving_end


def _quantiles(model: Distribution, v: Sequence[Any]) -> list[Array]:
    if model.compound:
        return [edges for part, values in model.split(v) for edges in _quantiles(part, values)]
    return [model.inverse(-np.logaddexp(0, -_LOGITS), -np.logaddexp(0, _LOGITS), *v)]

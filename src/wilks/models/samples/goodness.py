"""How far a sample is from its fitted distribution, by counts in bins or by smooth features of the cdf."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from wilks.core.arrays import Array, blocks, nonzero
from wilks.core.optimum import Optimum
from wilks.dist import Counting
from wilks.distributions.layout import Layout
from wilks.errors import Note
from wilks.inference.analysis import Analysis
from wilks.inference.goodness import LEVELS, TERMS, Discrepancy, from_rows, smooth_features
from wilks.models.gaussian_noise import REJECTED
from wilks.models.samples.channel import Channel
from wilks.models.samples.digest import FINEST, least_gap
from wilks.models.samples.events import Events
from wilks.models.samples.terms import Terms

_LEAST_EXPECTED = 5
_MOST_GROUPS = 300


class _Counts(NamedTuple):
    """A channel in bins, on the scale of its weights."""

    events: Events
    observed: Array
    expected: Array
    #: The group that each bin is pooled into, so that each group expects enough for a chi-square.
    groups: Array

    def pearson(self) -> float:
        observed, expected = (np.bincount(self.groups, counts) for counts in (self.observed, self.expected))
        return float(((observed - expected) ** 2 / nonzero(expected)).sum())


def _counts(channel: Channel, v: Sequence[Any]) -> _Counts:
    """A histogram's own bins; otherwise bins that hold about equal numbers of the events."""
    model = channel.model
    if isinstance(model, Counting):
        low, copies = channel.events.low, channel.rows.sampling.copies()
        return _Counts(channel.events, np.array([low @ copies]), np.array([sum(v) * copies.sum()]), np.zeros(1, int))
    if channel.histogram is not None:
        events = channel.bins()
        observed: Array = channel.histogram.counts / channel.data.scale
    else:
        x, share = channel.sample.x, np.cumsum(channel.sample.weights[0])
        places = np.unique(np.searchsorted(share, np.linspace(0, 1, min(int(2 * channel.count**0.4), 40) + 1)[1:-1]))
        edges = np.r_[-np.inf, np.unique((x[places] + x[np.minimum(places + 1, len(x) - 1)]) / 2), np.inf]
        edges = np.floor(edges) + 0.5 if model.discrete else edges
        events = Events(edges[:-1], edges[1:])
        observed = channel.count * np.bincount(
            np.searchsorted(edges[1:-1], x), channel.sample.weights[0], len(edges) - 1
        )
    masses = np.exp(model.log_mass(events.low, events.high, *v))
    expected = masses / channel.data.scale if channel.extended else masses * channel.count
    groups, held, group = np.zeros(len(expected), int), 0.0, 0
    least, most = _LEAST_EXPECTED, -(-len(expected) // _MOST_GROUPS)
    for k, value in enumerate(expected.tolist()):
        groups[k], held = group, held + value
        if held >= least and not (k + 1) % most:
            group, held = group + 1, 0.0
    return _Counts(events, observed, expected, np.minimum(groups, max(group - 1, 0)))


def screened(
    channels: Mapping[str, Channel], layout: Layout, optimum: Optimum
) -> tuple[dict[str, float], tuple[Note, ...]]:
    """A quick chi-square for fits whose default intervals rest on the model, and a finding if it rejects."""
    named, binned = optimum.parameters(optimum.theta), all(channel.histogram for channel in channels.values())
    learnt = bool(layout.hidden)
    chosen = {
        key: channel
        for key, channel in channels.items()
        if not (channel.data.weighted or channel.empty or channel.rows.sampling.dependent)
        and (channel.histogram or ((channel.model.counts_events or learnt) and channel.events.high is None))
    }
    if not (chosen and optimum.found):
        return {}, ()
    counts = [_counts(channel, layout.values(key, named)) for key, channel in chosen.items()]
    chi2 = sum(each.pearson() for each in counts) + float(np.sum(((named - layout.measured) * layout.outside) ** 2))
    cells = sum(each.groups[-1] + 1 - (not c.model.counts_events) for each, c in zip(counts, chosen.values()))
    cells += np.count_nonzero(layout.outside)
    df = int(cells - optimum.rank + optimum.at_bound.sum())
    # A fit to the events themselves, or to finer bins, takes fewer degrees of freedom from these.
    pooled = any(not c.histogram or each.groups[-1] + 1 < len(each.groups) for each, c in zip(counts, chosen.values()))
    statistics = {"chi2": chi2, "df": df} if binned and len(chosen) == len(channels) and df > 0 else {}
    enough = all(each.expected.sum() >= _LEAST_EXPECTED for each in counts)
    if not (df > 0 and enough and (p := special.chdtrc(cells if pooled else df, chi2)) < REJECTED):
        return statistics, ()
    text = (
        f"Lack of fit: chi2 = {chi2:.4g} on {df} df (p = {p:.1g}). The model does not describe the data, and intervals "
        "that rest on it may be too short. method='jackknife' does not rest on it, but is for the best-fitting values."
    )
    return statistics, (Note("lack_of_fit", text),)


def discrepancy(likelihood: Terms, analysis: Analysis) -> Discrepancy:
    """Each channel has features of its own, and all share the scores."""
    optimum, layout = analysis.optimum, likelihood.layout
    named = optimum.parameters(optimum.theta)
    objective = likelihood.objective(named)
    theta, own = named[objective.parameters.own], objective.parameters.own
    at = objective.expand(theta[None], curvature=False)
    free = ~(analysis.held | optimum.at_edge | np.isin(np.flatnonzero(own), list(optimum.limits)))
    parts = []
    for key, channel in likelihood.channels.items():

        def scores(events: Events, key: str = key, channel: Channel = channel) -> Array:
            alone = Terms({key: channel}, layout, likelihood.limits).objective(named, [events])
            return np.nan_to_num(alone.jacobian(theta, at.steps)[free].T, posinf=0, neginf=0)

        kind = _in_bins if channel.histogram or isinstance(channel.model, Counting) else _smooth
        parts.append(kind(channel, layout.values(key, named), scores))

    p = int(free.sum())
    sizes = np.cumsum([0, *(len(sums) - p for sums, *_ in parts)])
    j = sizes[-1]
    observed, (expected, covariance) = np.r_[np.zeros(j), at.gradient[0, free]], np.zeros((2, j + p, j + p))
    for first, last, (sums, *products) in zip(sizes, sizes[1:], parts):
        places = np.r_[first:last, j : j + p]
        observed[places] += sums
        expected[np.ix_(places, places)] += products[0]
        covariance[np.ix_(places, places)] += products[1]
    outside = objective.parameters.basis[:, free] * layout.outside[:, None]
    expected[j:, j:] += outside.T @ outside
    covariance[j:, j:] += outside.T @ outside
    binned = all(channel.histogram or isinstance(channel.model, Counting) for channel in likelihood.channels.values())
    return Discrepancy("Pearson" if binned else "Anderson-Darling", j, observed, expected, covariance)


def _in_bins(channel: Channel, v: Sequence[Any], scores: Any) -> tuple[Array, Array, Array]:
    events, observed, expected, groups = _counts(channel, v)
    totals = np.bincount(groups, expected)
    if isinstance(channel.model, Counting):
        slopes = np.diff(scores(Events(np.array([0.0, 1.0]))), axis=0)
    else:
        slopes = scores(events)
    features = (groups[:, None] == np.arange(len(totals))) / np.sqrt(nonzero(totals))
    terms = np.hstack([features, slopes])
    if not channel.model.counts_events:
        terms -= expected @ terms / expected.sum()
    variances, histogram = expected, channel.histogram
    if histogram is not None and histogram.variances is not None:
        # Each group's events have a typical weight of their own.
        weights = np.bincount(groups, histogram.variances) / channel.data.scale**2
        seen = np.bincount(groups, observed)
        variances = expected * np.where(seen > 0, weights / nonzero(seen), 1.0)[groups]
    return (
        np.r_[(observed - expected) @ features, np.zeros(slopes.shape[1])],
        (terms.T * expected) @ terms,
        (terms.T * variances) @ terms,
    )


def rounding_step(channel: Channel) -> float:
    """The step to which exact values of a continuous distribution were rounded, if that has left many ties; else 0."""
    x = channel.events.low
    if channel.model.discrete or channel.events.high is not None or len(distinct := np.unique(x)) < 3:
        return 0.0
    step = np.ptp(distinct) / np.round(np.ptp(distinct) / least_gap(distinct)[0])
    places = (distinct - distinct[0]) / step
    tied = len(distinct) < 0.8 * channel.rows.sampling.rows
    return step if tied and np.abs(places - np.round(places)).max() < 1e-3 else 0.0


def _smooth(channel: Channel, v: Sequence[Any], scores: Any) -> tuple[Array, Array, Array]:
    """The sums end with what rounding adds to the scores."""
    model, sampling, step = channel.model, channel.rows.sampling, rounding_step(channel)
    expected, x = channel.expected(v) or max(channel.count, 1.0), channel.sample.x

    def features(events: Events) -> Array:
        low, high = events.low, events.low if events.high is None else events.high
        ends = [np.ceil(low) - 1, high] if model.discrete else [low] if events.high is None else [low, high]
        places, found = np.exp([model.tails(end, *v)[0] for end in ends]), np.empty((len(low), TERMS + 1))
        for rows in blocks(len(low), 1024):
            found[rows, :TERMS] = smooth_features(*places[:, rows])
        found[:, TERMS] = 0.5**0.5 * channel.extended
        return found / np.sqrt(expected)

    by_model = channel.events.high is None and not (channel.data.weighted or sampling.dependent)
    exact = channel.digest.events(FINEST, np.zeros(0)) if by_model and not (channel.empty or step) else channel.events
    seen = Events(exact.low - step / 2, exact.low + step / 2, exact.weights) if step else exact
    terms, weights = np.hstack([features(seen), scores(seen)]), seen.counts
    sums = weights @ terms
    sums[TERMS] -= 0.5**0.5 * channel.extended * np.sqrt(expected)
    sums[TERMS + 1 :] = sums[TERMS + 1 :] - weights @ scores(exact) if step else 0.0
    if channel.moving_end and not step:
        # An end of the support that was fitted to a value leaves that value nothing to say.
        ends = [value for value, end in zip(x[[0, -1]], model.support(*v)) if abs(value - end) <= 1e-9 * np.ptp(x)]
        sums[:TERMS] -= features(Events(np.array(ends))).sum(0)[:TERMS]
    if not by_model:
        return sums, *from_rows(terms, TERMS + 1, seen.weights, sampling)
    edges = model.inverse(np.log(LEVELS), np.log1p(-LEVELS), *v)
    edges = x[0] + step * (np.floor((edges - x[0]) / step) + 0.5) if step else edges
    edges = np.r_[-np.inf, np.unique(edges), np.inf]
    cells = Events(edges[:-1] + model.discrete, edges[1:])
    terms = np.hstack([features(cells), scores(cells)])
    products = (terms.T * np.exp(model.log_mass(cells.low, cells.high, *v)) * expected / model.total(*v)) @ terms
    return sums, products, products

"""Where a fit of some channels begins: the distributions' own starts, and a rough race between them."""

from __future__ import annotations

import functools
from dataclasses import replace
from typing import Any

import numpy as np

from wilks.core.arrays import Array
from wilks.core.solver import solve
from wilks.distributions import em, placing
from wilks.distributions.sample import GROUPS
from wilks.distributions.slots import Role
from wilks.models.samples.channel import Channel
from wilks.models.samples.digest import FINEST
from wilks.models.samples.terms import Terms

_SCOUTS = 8
_TRIMS = np.array([(0.03, 0.97), (0.2, 0.8), (0.0, 0.7), (0.3, 1.0), (0.0, 0.88), (0.12, 1.0)])


def first_starts(terms: Terms, *, trimmed: bool = False) -> Array:
    """Rows of named parameters. Each channel in turn leads, and the others take what they share from it."""
    layout, channels, found = terms.layout, terms.channels, []
    shared = len(layout.names) < sum(len(layout.used(inputs)) for inputs in layout.inputs.values())
    for lead in sorted(channels, key=lambda key: -channels[key].count)[: 3 if shared else 1]:
        named = layout.given[None]
        for key in (lead, *(key for key in channels if key != lead)):
            if np.isnan(named[0, list(layout.used(layout.inputs[key]))]).any():
                channel, known = channels[key], layout.known(key, named[0])
                wanted = _from_trimmed(channel, known) if trimmed else channel.model.starts(channel.sample, known)
                rows = np.arange(max(len(wanted), len(named)))
                named = layout.filled(key, named[rows % len(named)], wanted[rows % len(wanted)])
        found.append(named)
    return terms.limits.inside(layout.feasible(np.vstack(found)))


def _from_trimmed(channel: Channel, known: list[Any]) -> Array:
    model = channel.model
    sample = channel.sample if model.discrete else channel.sample.thinned()
    ranks, half = sample.ranks()[0], sample.weights[0] / 2
    kept = np.clip(np.minimum(ranks + half, _TRIMS[:, 1:]) - np.maximum(ranks - half, _TRIMS[:, :1]), 0, None)
    cores = [replace(sample, x=sample.x[share > 0], weights=share[None, share > 0] / share.sum()) for share in kept]
    return np.vstack([model.starts(core, known)[:2] for core in cores])


def moved_starts(terms: Terms, named: Array) -> Array:
    """A fit with one peak moved onto a bump that it has missed, for each peak that could go there."""
    layout, found = terms.layout, []
    for key, channel in terms.channels.items():
        if channel.model.compound and not channel.model.discrete:
            fitted, known = np.array(layout.values(key, named)), layout.known(key, named + np.nan)
            found += [
                layout.refilled(key, named, row) for row in placing.moved(channel.model, channel.sample, known, fitted)
            ]
    return terms.limits.inside(layout.feasible(np.reshape(found, (-1, len(named)))))


def doubts(terms: Terms, named: Array) -> Array:
    """For each row of parameters, the log-likelihood that its narrow components may owe to chance."""
    found = np.zeros(len(named))
    for key, channel in terms.channels.items():
        if channel.model.compound:
            rows = np.array([terms.layout.values(key, row) for row in named])
            found += em.doubts(channel.model, channel.sample.thinned(512), rows)
    return found


def ordered(terms: Terms, named: Array) -> Array:
    """The same fit with its interchangeable components in order."""
    for key, channel in terms.channels.items():
        if any(slot.role is Role.SHARE for slot in channel.model.slots.values()):
            named = terms.layout.relabelled(key, named, functools.partial(em.ordered, channel.model, channel.sample))
    return named


def scouted(terms: Terms, starts: Array) -> Array:
    """The best start after Newton's method from each, roughly and on few rows. Of equal optima, the earlier is kept."""
    if len(starts) == 1:
        return starts[0]
    objective = terms.objective(starts[0], terms.condensed(GROUPS, starts[:_SCOUTS]))
    own = objective.parameters.own
    if len(starts) > _SCOUTS:
        starts = starts[np.sort(np.argsort(-np.nan_to_num(objective.value(starts[:, own]), nan=-np.inf))[:_SCOUTS])]
    # A peak could settle on one condensed row, which the events themselves do not support. So it may not narrow much.
    condensed = objective.n < sum(len(channel.events.low) for channel in terms.channels.values())
    widths = [k for key in terms.channels for k, slot in terms.layout.direct(key) if slot.role is Role.WIDTH]
    narrowest = np.where(np.isin(np.arange(len(own)), widths) & condensed & objective.rugged, starts / 3, -np.inf)
    bounds = np.maximum(objective.lower, narrowest[:, own]), objective.upper
    fits = solve(objective, starts[:, own], bounds=bounds, tolerance=1e-2, iterations=40)
    named, merit = objective.parameters(fits.theta), fits.at.value
    if condensed:
        resolved = all(c.resolves(terms.layout.values(key, row)) for key, c in terms.channels.items() for row in named)
        merit = terms.objective(starts[0], terms.condensed(FINEST, named) if resolved else None).value(fits.theta)
    merit = np.nan_to_num(merit - doubts(terms, named), nan=-np.inf, posinf=-np.inf)

    # A search that is heading for a pole has not found a maximum, however high it has come. One on a plateau has.
    proper = fits.converged & ~terms.limits.at_pole(named, floors=terms.loss is not None)
    if (proper & (merit > -np.inf)).any() and (terms.loss or not objective.rugged):
        level = ~fits.converged & (np.abs(fits.at.gradient * fits.theta).max(1) < 0.05)
        merit = np.where(proper | level, merit, -np.inf)
    best = np.argmax(merit >= merit.max() - 1e-3)

    # A run towards infinity must be made again from its beginning, to be seen for what it is.
    ended = fits.converged[best] and fits.rate[best] < 0.3
    stayed = objective.rugged and (np.abs(named[best]) <= 3 * np.abs(starts[best]))[terms.layout.lower >= 0].all()
    return (named if ended or stayed else starts)[best]

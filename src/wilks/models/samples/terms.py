"""The objective of some channels: a sum over their events, minus their yields, plus the outside measurements."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from wilks.core.arrays import Array
from wilks.core.functions import Joined, recorded
from wilks.core.loglikelihood import LogLikelihood
from wilks.distributions.layout import Layout
from wilks.models.samples.channel import Channel
from wilks.models.samples.events import Events
from wilks.models.samples.indexed import IndexedLikelihood
from wilks.models.samples.limits import Limits

#: Each row's term in the objective, from the key of its channel, the events and the slots' values.
Loss = Callable[[str, Events, Sequence[Any]], Any]


@dataclass(frozen=True)
class Terms:
    """The log-likelihood, or another ``loss`` in its place."""

    channels: Mapping[str, Channel]
    layout: Layout
    limits: Limits
    loss: Loss | None = None

    def objective(self, near: Array, events: Sequence[Events] | None = None) -> LogLikelihood:
        """On these events or on all, in coordinates that suit the parameters ``near``."""
        layout, channels, k = self.layout, self.channels.values(), len(self.layout.names)
        events = events or [channel.events for channel in channels]
        parts = [recorded(functools.partial(self.rows, key, e), k, len(e.low)) for key, e in zip(self.channels, events)]
        weights = events[0].weights if len(parts) == 1 else np.concatenate([e.counts for e in events])
        parameters = self.limits.applied(layout.parameters(near))
        kind = IndexedLikelihood if layout.hidden else LogLikelihood
        objective = kind(parts[0] if len(parts) == 1 else Joined(parts), parameters, weights)
        objective.lower, objective.upper = self.limits.box(parameters)
        objective.rugged = any(channel.rugged for channel in channels)
        objective.stable = all(channel.model.stable() for channel in channels)
        if layout.outside.any() or any(channel.extended for channel in channels):
            terms = [recorded(functools.partial(self._global, key), k, 1) for key in self.channels]
            objective.term = terms[0] if len(terms) == 1 else Joined(terms)
        # A narrow bin's probability is a difference of two nearly equal numbers.
        objective.noise = max([1.0, *(len(channel.events.low) / 4 for channel in channels if channel.histogram)])
        return objective

    def rows(self, key: str, events: Events, named: Sequence[Any] | Array) -> Any:
        """Each event's term."""
        v = self.layout.values(key, named)
        return self.loss(key, events, v) if self.loss else self.channels[key].log_likelihood(events, v)

    def _global(self, key: str, named: Sequence[Any]) -> Any:
        expected = self.channels[key].expected(self.layout.values(key, named))
        return self.layout.constraint(key, named) - expected + np.zeros(1)

    def condensed(self, groups: int, named: Array) -> list[Events]:
        """Events that stand for each channel's, near these rows of parameters."""
        found = []
        for key, channel in self.channels.items():
            if (len(channel.events.low) <= 2 * groups and not channel.model.discrete) or channel.empty:
                found.append(channel.events)
            else:
                cuts = np.concatenate([channel.cuts(self.layout.values(key, row)) for row in named])
                found.append(channel.digest.events(groups, cuts))
        return found

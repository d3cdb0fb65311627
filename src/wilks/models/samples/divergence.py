"""Distributions fitted by density power divergence."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from wilks.core.arrays import Array
from wilks.distributions.slots import Role
from wilks.errors import WilksError, listing
from wilks.models.problem import Fitted
from wilks.models.resistance.power import terms
from wilks.models.samples.events import Events
from wilks.models.samples.limits import Limits
from wilks.models.samples.problem import DistributionProblem
from wilks.models.samples.search import best
from wilks.models.samples.starts import first_starts
from wilks.models.samples.terms import Terms


class DistributionDivergence:
    """It starts from the whole sample and from several trimmed ones."""

    def __init__(self, problem: DistributionProblem) -> None:
        problem.require_exact("resistant=")
        self.problem, self.channels, self.layout = problem, problem.channels, problem.layout
        ends = [
            k for key in self.channels for k, slot in self.layout.direct(key) if slot.role in (Role.FIRST, Role.LAST)
        ]
        if ends:
            raise WilksError(
                f"resistant= cannot find {listing(self.layout.names[k] for k in ends)}, at which the density jumps. "
                "Give a value."
            )
        self.limits = Limits(self.layout, self.channels, floors=True)
        plain = Terms(self.channels, self.layout, self.limits)
        with np.errstate(all="ignore"):
            self.starts = np.vstack([first_starts(plain, trimmed=True), first_starts(plain)[:2]])
            self.shifts = {key: -self._typical(key) for key in self.channels}

    def _typical(self, key: str) -> float:
        """A log density that a good fit gives to the bulk of the data."""
        model, sample = self.channels[key].model, self.channels[key].sample
        x = sample.x[np.searchsorted(np.cumsum(sample.weights[0]), np.linspace(0.05, 0.95, 19))]
        logs = np.array([np.median(model.log_density(x, *self.layout.values(key, row))) for row in self.starts])
        return float(logs[np.isfinite(logs)].max()) if np.isfinite(logs).any() else 0.0

    def _rows(self, power: float, key: str, events: Events, v: Sequence[Any]) -> Any:
        model = self.channels[key].model
        return terms(power, model.log_density(events.low, *v), model.log_power(power, *v), self.shifts[key])

    def fit(self, power: float) -> Fitted:
        divergence = Terms(self.channels, self.layout, self.limits, functools.partial(self._rows, power))
        return self.problem.other_than_likelihood(self.limits.with_floors(best(divergence, self.starts)))

    def row_weights(self, fitted: Fitted) -> Array:
        optimum = fitted.analysis.optimum
        return np.concatenate([self._weights(key, optimum.parameters(optimum.theta), fitted) for key in self.channels])

    def _weights(self, key: str, named: Array, fitted: Fitted) -> Array:
        channel = self.channels[key]
        logs = channel.model.log_density(channel.events.low, *self.layout.values(key, named))
        return np.exp(fitted.power * (logs - logs.max())) if fitted.power else np.ones(len(logs))

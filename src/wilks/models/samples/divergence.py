"""Distributions fitted by density power divergence."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from wilks.core.arrays import Array
from wilks.core.optimum import Optimum
from wilks.core.tape import applied
from wilks.distributions.slots import Role
from wilks.errors import WilksError, listing
from wilks.models.problem import Fitted
from wilks.models.resistance.power import LOGGED, terms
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
            self.shifts = {key: -self._typical(key, False) for key in self.channels}
            self._mostly_unbounded = [
                key for key in self.channels if np.mean([self._unbounded(key, row) for row in self.starts]) > 0.6
            ]

    def _logs(self, key: str, x: Array, v: Sequence[Any], logged: bool) -> Any:
        """The log density of x; or if ``logged``, of the logarithm of its distance from the ends of the support."""
        channel = self.channels[key]
        ends = [end for end in channel.model.support(*channel.fixed) if np.isfinite(end)] if logged else []
        return sum((np.log(np.abs(x - end)) for end in ends), channel.model.log_density(x, *v))

    def _typical(self, key: str, logged: bool) -> float:
        """A log density that a good fit gives to the bulk of the data."""
        sample = self.channels[key].sample
        x = sample.x[np.searchsorted(np.cumsum(sample.weights[0]), np.linspace(0.05, 0.95, 19))]
        logs = np.array([np.median(self._logs(key, x, self.layout.values(key, row), logged)) for row in self.starts])
        return float(logs[np.isfinite(logs)].max()) if np.isfinite(logs).any() else 0.0

    def _logged_power(self, key: str, power: float, *v: Any) -> Array:
        x, weights = self.channels[key].model.nodes(8, *v)
        each = weights * np.exp(power * self._logs(key, x, v, True))
        return np.log(np.where(np.isfinite(each), each, 0.0).sum(-1)).reshape(np.broadcast(*v).shape)

    def _rows(self, power: float, logged: Mapping[str, float], key: str, events: Events, v: Sequence[Any]) -> Any:
        if key in logged:
            integral = applied(functools.partial(self._logged_power, key, power), *v)
            return terms(power, self._logs(key, events.low, v, True), integral, logged[key])
        model = self.channels[key].model
        return terms(power, model.log_density(events.low, *v), model.log_power(power, *v), self.shifts[key])

    def _unbounded(self, key: str, named: Array) -> bool:
        """Whether the density rises without limit towards a fixed end of its support."""
        channel, v = self.channels[key], self.layout.values(key, named)
        for end, side in zip(() if channel.model.discrete else channel.model.support(*channel.fixed), (1, -1)):
            distances = (
                np.abs(end) * np.array([1e-15, 1e-10]) if end else channel.sample.x[-1] * np.array([1e-80, 1e-40])
            )
            if np.subtract(*channel.model.log_density(end + side * np.abs(distances), *v)) > 1e-3:
                return True
        return False

    def _optimum(self, power: float, logged: Mapping[str, float]) -> Optimum:
        divergence = Terms(self.channels, self.layout, self.limits, functools.partial(self._rows, power, logged))
        return self.limits.with_bounds(best(divergence, self.starts))

    def fit(self, power: float) -> Fitted:
        keys = self._mostly_unbounded
        if not keys:
            optimum = self._optimum(power, {})
            keys = [key for key in self.channels if self._unbounded(key, optimum.parameters(optimum.theta))]
        if logged := {key: -self._typical(key, True) for key in keys}:
            optimum = self._optimum(power, logged)
        named, weights = optimum.parameters(optimum.theta), []
        for key, channel in self.channels.items():
            logs = self._logs(key, channel.events.low, self.layout.values(key, named), key in logged)
            weights.append(np.exp(power * (logs - logs.max())))
        fitted = self.problem.other_than_likelihood(optimum, (LOGGED,) * bool(logged))
        return fitted._replace(row_weights=np.concatenate(weights))

"""The user's priors, checked and joined to the parameters by name."""

from __future__ import annotations

import graphlib
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from wilks.core.arrays import Array
from wilks.distributions.base import Distribution
from wilks.distributions.parameter import Formula, Parameter
from wilks.distributions.slots import Role
from wilks.distributions.stable import between
from wilks.errors import WilksError, listing, unknown
from wilks.models.full_likelihood import FullLikelihood
from wilks.results.quantities import Quantity, from_function

Prior = Mapping[str | tuple[str, ...], Any] | Callable[..., float] | None


class Marginal:
    """A distribution for one column of the points, cut to its bounds. Its slots may depend on other columns."""

    def __init__(self, law: Distribution, place: int, names: list[str], lower: float, upper: float) -> None:
        self.law, self.place, self.names = law, place, names
        self.parents = {names.index(p.name) for p in _parameters(law) if p.name}
        unknowns = self.slots(np.full((1, len(names)), np.nan))
        low, high = (float(np.ravel(end)[0]) for end in law.support(*unknowns))
        self.lower, self.upper = float(np.fmax(lower, low)), float(np.fmin(upper, high))
        self.cut = (lower > -np.inf and not lower <= low) or (upper < np.inf and not upper >= high)
        self._constant = None if self.parents else self._log_mass(unknowns)
        if not self.lower < self.upper or not (self._constant is None or np.isfinite(self._constant).all()):
            raise WilksError(
                f"The prior of {names[place]!r} gives no probability to its range, {lower:g} to {upper:g}. "
                "Choose one that overlaps it."
            )

    def slots(self, points: Array) -> list[Any]:
        """The value in each slot of the distribution: a number, or (B, 1)."""

        def column(parameter: Parameter) -> Array:
            return points[:, self.names.index(str(parameter.name)), None]

        values: list[Any] = [slot.value for slot in self.law.slots.values()]
        return [v.value(column) if isinstance(v, Formula) else np.float64(v) for v in values]

    def role(self, role: Role) -> int | None:
        """The one slot with this role, if there is one."""
        found = [k for k, slot in enumerate(self.law.own.values()) if slot.role is role]
        return found[0] if len(found) == 1 else None

    def median(self, point: Array) -> float:
        """Given the other columns of one point, and within the bounds."""
        v = self.slots(point[None])
        below = np.exp(self.law.tails(np.array([self.lower, self.upper]), *v)[0]).mean(keepdims=True)
        return float(np.ravel(self.law.inverse(np.log(below), np.log1p(-below), *v))[0])

    def _log_mass(self, v: list[Any]) -> Any:
        if not self.cut:
            return np.log(self.law.total(*v))
        low, high = (self.law.tails(np.array([end]), *v) for end in (self.lower, self.upper))
        return np.log(self.law.total(*v)) + between(low, high)

    def __call__(self, points: Array) -> Array:
        v = self.slots(points)
        mass = self._log_mass(v) if self._constant is None else self._constant
        x = points[:, self.place, None] if self.parents else points[:, self.place]
        return np.ravel(self.law.log_density(x, *v) - mass)


class Priors:
    """The joint prior of a likelihood's parameters and of any hyperparameters, which follow them in ``names``."""

    def __init__(self, given: Prior, likelihood: FullLikelihood) -> None:
        entries = _entries(given)
        laws = {name: law for name, value in entries.items() if (law := _distribution(name, value)) is not None}
        wanted = dict.fromkeys(str(p.name) for law in laws.values() for p in _parameters(law))
        extra = [name for name in wanted if name not in likelihood.names]
        self.names, self.noise = [*likelihood.names, *extra], likelihood.noise
        more = np.ones(len(extra), bool)
        self.free, self.own = np.r_[likelihood.free, more], np.r_[likelihood.own, more]
        self.lower, self.upper = np.r_[likelihood.lower, -np.inf * more], np.r_[likelihood.upper, np.inf * more]
        for name in entries:
            if name not in self.names:
                raise unknown("parameter", name, self.names)
            if not self.free[self.names.index(name)]:
                raise WilksError(f"{name!r} is fixed, or was dropped as collinear, so it takes no prior. Leave it out.")
        if missing := [name for name in extra if name not in laws]:
            raise WilksError(
                f"A prior uses {listing(missing)}, which must have a distribution of its own, as in "
                f"prior={{..., {missing[0]!r}: dist.Exponential(1)}}."
            )
        for law in laws.values():
            self._narrow(law, extra)
        self.marginals: dict[int, Marginal] = {}
        for name, law in laws.items():
            k = self.names.index(name)
            self.marginals[k] = marginal = Marginal(law, k, self.names, self.lower[k], self.upper[k])
            self.lower[k], self.upper[k] = marginal.lower, marginal.upper
        self.functions = [_of_one(name, entries[name], self.names) for name in entries if name not in laws]
        if callable(given):
            self.functions.append(from_function(given, self.names))
        self.order = self._order()
        places = np.arange(len(self.names))
        #: Those that were given no prior. Theirs is flat, or 1 / sigma for the noise.
        self.flat = self.own & ~np.isin(places, [*self.marginals, *(k for q in self.functions for k in q.indices)])
        #: Those whose prior is not known to have a finite integral.
        self.open = self.own & ~np.isin(places, list(self.marginals)) & np.isinf(self.upper - self.lower)

    def _narrow(self, law: Distribution, extra: list[str]) -> None:
        """A hyperparameter stays within its own bounds and those of any slot that it fills."""
        for slot in law.slots.values():
            if isinstance(slot.value, Parameter) and slot.value.name in extra:
                k, narrow = self.names.index(str(slot.value.name)), slot.narrowed()
                self.lower[k], self.upper[k] = max(self.lower[k], narrow.lower), min(self.upper[k], narrow.upper)

    def _order(self) -> list[int]:
        """The sampled columns, each after those that its prior depends on."""
        graph = {k: self.marginals[k].parents if k in self.marginals else () for k in range(len(self.names))}
        try:
            return [k for k in graphlib.TopologicalSorter(graph).static_order() if self.own[k]]
        except graphlib.CycleError as error:
            names = dict.fromkeys(self.names[k] for k in error.args[1])
            raise WilksError(f"The priors of {listing(names)} depend on themselves. Give one plain numbers.") from None

    def __call__(self, points: Array) -> Array:
        """The log density, but for the constants of flat priors."""
        total = np.zeros(len(points))
        for marginal in self.marginals.values():
            total += marginal(points)
        for q in self.functions:
            total += q.function(points[:, q.indices]) if q.function else 0.0
        if self.noise is not None and self.flat[self.noise]:
            total -= np.log(points[:, self.noise])
        return total


def _entries(given: Any) -> dict[str, Any]:
    if given is None or callable(given):
        if isinstance(given, type) or hasattr(given, "logpdf"):
            raise WilksError("prior= needs the parameter's name, as in prior={'x': dist.Normal(0, 1)}.")
        return {}
    if not isinstance(given, Mapping):
        raise WilksError(
            f"prior= takes a dict by name, as in {{'x': dist.Normal(0, 1)}}, or a function; got {given!r}."
        )
    pairs = [(name, value) for key, value in given.items() for name in (key if isinstance(key, tuple) else [key])]
    names = [name for name, _ in pairs]
    if twice := [name for name in dict.fromkeys(names) if names.count(name) > 1]:
        raise WilksError(f"prior= names {listing(twice)} twice. Give each parameter one prior.")
    return dict(pairs)


def _distribution(name: str, value: Any) -> Distribution | None:
    """None for a function."""
    if hasattr(getattr(value, "dist", value), "rvs"):
        from wilks.distributions.scipy_stats import Scipy

        value = Scipy(value)
    if not isinstance(value, Distribution):
        if callable(value) and not isinstance(value, type):
            return None
        raise WilksError(
            f"The prior of {name!r} must be a distribution, such as dist.Normal(0, 1), or a function that gives a "
            f"log density; got {value!r}."
        )
    if value.discrete or value.multivariate or value.counts_events:
        raise WilksError(f"The prior of {name!r} must be a continuous distribution of one number, not {value!r}.")
    if empty := [key for key, slot in value.slots.items() if slot.value is None]:
        raise WilksError(f"The prior of {name!r} needs a number, or a named wilks.Parameter, for {listing(empty)}.")
    if not all(p.name for p in _parameters(value)):
        raise WilksError(f"A Parameter in the prior of {name!r} needs a name, as in wilks.Parameter('tau').")
    return value


def _parameters(law: Distribution) -> list[Parameter]:
    return [p for slot in law.slots.values() if isinstance(slot.value, Formula) for p in slot.value.parameters()]


def _of_one(name: str, function: Callable[[float], float], names: list[str]) -> Quantity:
    def prior(value: float) -> float:
        return function(value)

    return from_function(prior, ["value"])._replace(indices=[names.index(name)])

"""What every distribution is: slots for its parameters, a log density and two log tails."""

from __future__ import annotations

import abc
import copy
import functools
from collections.abc import Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Any, ClassVar, Self

import numpy as np

from wilks.core.arrays import Array
from wilks.core.tape import applied
from wilks.distributions.parameter import Value
from wilks.distributions.sample import Sample
from wilks.distributions.slots import Slot
from wilks.distributions.stable import Tails, between
from wilks.errors import WilksError, is_whole, listing
from wilks.inference.trials import checked_seed

Window = tuple[float, float]
EVERYWHERE = (-np.inf, np.inf)
_MOST_TERMS = 20_000
_MOST_DRAWS = 1_000_000_000


class Distribution(abc.ABC):
    """A distribution, some of whose parameters may be left for a fit to find.

    `pdf`, `logpdf`, `cdf`, `sf`, `quantile` and `sample` need every value, as ``fit.distribution`` has them. The
    other methods serve the fit. They take the value of every slot in order, and broadcast over them.
    """

    #: The parameters of a built-in distribution.
    layout: ClassVar[Mapping[str, Slot]] = MappingProxyType({})
    discrete = False
    multivariate = False
    #: It is a sum of its parts, with a coefficient for each.
    compound = False
    #: It also says how many events to expect.
    counts_events = False
    #: The ends of the support are themselves impossible.
    open_ended = False
    #: `guess` is the maximum-likelihood estimate.
    closed_form = False
    #: Its density has a corner at its centre, where `guess` must stand in for Newton's method.
    kinked = False
    #: The distributions that it is made of.
    parts: Mapping[str, Distribution] = MappingProxyType({})
    #: Where it was declared to end.
    window: Window = EVERYWHERE

    def __init__(self, *values: Value) -> None:
        self.own = {
            name: slot.holding(value, f"{type(self).__name__}'s {name}")
            for (name, slot), value in zip(self.layout.items(), values)
        }

    def logpdf(self, x: Any) -> Any:
        """The log of the density, or for counts of the probability."""
        x, v = _numbers(x), self._values("logpdf")
        with np.errstate(all="ignore"):
            found = np.where(self.possible(x, *v), self.log_density(x, *v) - np.log(self.total(*v)), -np.inf)
        return self._where_given(x, found)

    def pdf(self, x: Any) -> Any:
        """The density, or for counts the probability."""
        return np.exp(self.logpdf(x))

    def cdf(self, x: Any) -> Any:
        """The probability of x or less."""
        return self._tail(x, 0, "cdf")

    def sf(self, x: Any) -> Any:
        """The probability of more than x."""
        return self._tail(x, 1, "sf")

    def quantile(self, p: Any) -> Any:
        """The least x at which `cdf` reaches p."""
        p, v = _numbers(p), self._values("quantile")
        if self.multivariate or not ((p >= 0) & (p <= 1)).all():
            raise WilksError("quantile() takes probabilities from 0 to 1, for a distribution of one dimension.")
        with np.errstate(all="ignore"):
            low, high = self.support(*v)
            inner = np.where((p > 0) & (p < 1), p, 0.5)
            return np.where(p == 0, low, np.where(p == 1, high, self.inverse(np.log(inner), np.log1p(-inner), *v)))[()]

    def sample(self, n: int, seed: Any = 0) -> Array:
        """``n`` independent draws. ``seed`` is a number or a NumPy generator."""
        if not is_whole(n, 0, _MOST_DRAWS):
            raise WilksError(f"sample() takes a whole number of draws, from 0 to {_MOST_DRAWS:,}; got {n!r}.")
        v = self._values("sample")
        with np.errstate(all="ignore"):
            return self.draw(generator(seed), int(n), *v)

    def _tail(self, x: Any, side: int, call: str) -> Any:
        x, v = _numbers(x), self._values(call)
        with np.errstate(all="ignore"):
            return self._where_given(x, np.exp(self.tails(x, *v)[side]))

    def _where_given(self, x: Array, found: Array) -> Any:
        return np.where(np.isnan(x).any(-1) if self.multivariate else np.isnan(x), np.nan, found)[()]

    def _values(self, call: str) -> list[Any]:
        if self.multivariate and not all(part.own for part in self.parts.values() or [self]):
            raise WilksError(f"{call}() needs a mean and a cov. Give them, or use fit.distribution.")
        if free := [name for name, slot in self.slots.items() if not isinstance(slot.value, float)]:
            raise WilksError(f"{call}() needs a value for {listing(free)}. Give one, or use fit.distribution.")
        return [np.float64(slot.value) for slot in self.slots.values()]  # type: ignore[arg-type]

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(self._arguments())})"

    def title(self) -> str:
        """The model in a line."""
        return repr(self)

    def form(self) -> tuple[Any, ...]:
        """What two distributions share if they differ only in the values in their slots."""
        return type(self), self.window, tuple(self.own), *(part.form() for part in self.parts.values())

    def _arguments(self) -> list[str]:
        return [f"{name}={spelled(slot.value)}" for name, slot in self.own.items() if slot.value is not None]

    @functools.cached_property
    def slots(self) -> dict[str, Slot]:
        """Its own slots and then those of its parts, by name."""
        inner = {self.named(key, name): slot for key, part in self.parts.items() for name, slot in part.slots.items()}
        return {**self.own, **inner}

    def fixed(self) -> Array:
        """The number in each slot, and NaN for one that is free."""
        return np.array([slot.value if isinstance(slot.value, float) else np.nan for slot in self.slots.values()])

    def nested(self) -> Iterator[Distribution]:
        """Itself, its parts, their parts and so on."""
        yield self
        for part in self.parts.values():
            yield from part.nested()

    def contains(self, kind: Any) -> bool:
        """Whether any of those is of this class."""
        return any(isinstance(part, kind) for part in self.nested())

    def named(self, part: str, name: str) -> str:
        """What a part's parameter is called in the whole."""
        return name

    def split(self, values: Sequence[Any]) -> Iterator[tuple[Distribution, Sequence[Any]]]:
        """Each part, with its share of a list that has an entry for each slot."""
        first = len(self.own)
        for part in self.parts.values():
            yield part, values[first : first + len(part.slots)]
            first += len(part.slots)

    def changed(self, **attributes: Any) -> Self:
        """A copy with some attributes replaced."""
        other = copy.copy(self)
        vars(other).pop("slots", None)
        vars(other).update(attributes)
        return other

    def at(self, values: Sequence[Value]) -> Self:
        """The same distribution with other values in its slots."""
        own = {name: slot._replace(value=value) for (name, slot), value in zip(self.own.items(), values)}
        return self.changed(own=own, parts={key: part.at(v) for key, (part, v) in zip(self.parts, self.split(values))})

    def afresh(self) -> Self:
        """A copy that shares only its named parameters with this one."""
        return self.at(copy.deepcopy([slot.value for slot in self.slots.values()]))

    def for_columns(self, columns: Sequence[str]) -> Distribution:
        """A multivariate distribution, once the data's columns are known."""
        return self.changed(parts={key: part.for_columns(columns) for key, part in self.parts.items()})

    def within(self, window: Window) -> Distribution:
        """The distribution of the values that fall in ``window``."""
        from wilks.distributions.windows import Truncated

        return Truncated(self, window)

    @abc.abstractmethod
    def log_density(self, x: Any, *v: Any) -> Any:
        """Minus infinity outside the support. It may use only what ``core.tape`` can record."""

    @abc.abstractmethod
    def tails(self, x: Any, *v: Any) -> Tails:
        """The logs of the probabilities up to x and beyond it, for any x, finite or not."""

    @abc.abstractmethod
    def guess(self, sample: Sample, *known: Any) -> Sequence[Any]:
        """Start values for each weighting of the sample. ``known`` has None for each slot that has no value yet."""

    def guessed(self, sample: Sample, known: Sequence[Any]) -> list[Array]:
        """``guess``, with the known values put back, each as (B, 1)."""
        zeros = np.zeros((len(sample.weights), 1))
        return [zeros + (found if given is None else given) for found, given in zip(self.guess(sample, *known), known)]

    def starts(self, sample: Sample, known: Sequence[Any]) -> Array:
        """Rows of start values, from which the best optimum can be reached."""
        return np.hstack([np.zeros((1, 0)), *self.guessed(sample, known)])

    def total(self, *v: Any) -> Any:
        """What ``log_density`` integrates to: one, or an expected number of events."""
        return 1.0

    def support(self, *v: Any) -> tuple[Any, Any]:
        """The least and greatest values. An end is NaN if it depends on a value that is."""
        return EVERYWHERE

    def possible(self, x: Array, *v: Any) -> Array:
        """Which values can occur, whatever the parameters given as NaN are."""
        low, high = self.support(*v)
        outside = (x <= low) | (x >= high) if self.open_ended else (x < low) | (x > high) | np.isinf(x)
        return ~(outside | (x != np.floor(x))) if self.discrete else ~outside

    @property
    def quick_quantiles(self) -> bool:
        """Whether `inverse` has a closed form."""
        return type(self).inverse is not Distribution.inverse and all(p.quick_quantiles for p in self.parts.values())

    def stable(self) -> bool:
        """Whether its density is known to keep its digits."""
        return all(part.stable() for part in self.parts.values())

    def heaviness(self, *v: Any) -> Any:
        """The order from which its moments are infinite."""
        return min((part.heaviness(*values) for part, values in self.split(v)), default=np.inf)

    def steps(self) -> list[float]:
        """Fixed places where the density jumps."""
        return [place for part in self.parts.values() for place in part.steps()]

    def log_mass(self, low: Any, high: Any, *v: Any) -> Any:
        """The log of the integral from ``low`` to ``high``, both included."""
        return applied(self._log_mass, low, high, *v)

    def _log_mass(self, low: Any, high: Any, *v: Any) -> Array:
        shape, low = np.broadcast(low, high, *v).shape, np.ceil(low) - 1 if self.discrete else low
        low, high = np.atleast_1d(low, high)
        m = len(low)
        # The bins of a histogram share their edges.
        shift = 1 if (low[1:] == high[:-1]).all() else m
        return self._between(np.concatenate([low[:shift], high]), slice(m), slice(shift, None), *v).reshape(shape)

    def _between(self, edges: Array, first: slice, second: slice, *v: Any) -> Array:
        below, above = self.tails(edges, *v)
        return between((below[..., first], above[..., first]), (below[..., second], above[..., second]))

    def inverse(self, log_p: Array, log_q: Array, *v: Any) -> Array:
        """The least x with these tails. Bisection on the floating-point numbers needs no bracket and no scale."""
        shape = np.broadcast(log_p, *v).shape
        if self.discrete and np.size(log_p) > 2 and not any(map(np.ndim, v)):
            # Many quantiles of counts take few values, and are looked up among those between the outermost two.
            outer = [log_p.argmin(), log_q.argmin()]
            first, last = self.inverse(log_p.take(outer), log_q.take(outer), *v)
            if 0 <= last - first < 8 * log_p.size:
                below, above = self.tails(np.arange(first, last), *v)
                steps = np.searchsorted(below, log_p - 1e-15), np.searchsorted(-above, -log_q - 1e-15)
                return first + np.where(log_p < log_q, *steps)
        low, high = np.full(shape, -0x7FF0 << 48), np.full(shape, 0x7FF0 << 48)

        def as_float(order: Array) -> Array:
            return np.copysign(np.asarray(np.abs(order)).view(float), order)

        for _ in range(64):
            middle = (low >> 1) + (high >> 1) + (low & high & 1)
            below, above = self.tails(as_float(middle), *v)
            reached = np.where(log_p < log_q, below >= log_p - 1e-15, above <= log_q + 1e-15)
            low, high = np.where(reached, low, middle), np.where(reached, middle, high)
        return as_float(high) + 0.0

    def draw(self, rng: np.random.Generator, n: int, *v: Any) -> Array:
        """Random values."""
        log_q = -rng.standard_exponential(n)
        return self.inverse(np.log(-np.expm1(log_q)), log_q, *v)

    def nodes(self, fineness: int, *v: Any) -> tuple[Array, Array]:
        """Points and weights along the last axis, over which a sum is an expectation."""
        if not self.discrete:
            log_p, log_q, weights = _double_exponential(fineness)
            return self.inverse(log_p, log_q, *v), weights
        ends = self.inverse(np.array([-45.0, -1e-20]), np.array([-1e-20, -45.0]), *v)
        stride = max(np.ceil((ends.max() - ends.min()) / _MOST_TERMS), 1.0)
        k = np.arange(ends.min(), ends.max() + 1, stride) if np.isfinite(stride) else np.array([np.nan])
        return k, stride * np.exp(self.log_density(k, *v))

    def _nodes_round(self, centre: Any, width: Any, fineness: int, *v: Any) -> tuple[Array, Array]:
        """The sinh-sinh rule, for a smooth peak whose quantiles are slow to find."""
        t = np.arange(-11 * fineness, 11 * fineness + 1) / (2 * fineness)
        x = centre + width * np.sinh(np.sinh(t))
        return x, np.exp(self.log_density(x, *v)) * width * np.cosh(np.sinh(t)) * np.cosh(t) / (2 * fineness)

    def log_power(self, power: float, *v: Any) -> Any:
        """``log ∫ p^(1 + power)``."""
        return applied(self._log_power, power, *v)

    def _log_power(self, power: float, *v: Any) -> Array:
        x, weights = self.nodes(8, *v)
        logs = self.log_density(x, *v)
        # Far out, a node can round onto the end of the support.
        terms = np.where(np.isinf(logs) | ~np.isfinite(x), 0.0, weights * np.exp(power * logs))
        return np.log(terms.sum(-1)).reshape(np.broadcast(*v).shape)


def _numbers(given: Any) -> Array:
    try:
        return np.asarray(given, float)
    except (TypeError, ValueError) as error:
        raise WilksError(f"A distribution is evaluated at a number or an array of numbers: {error}.") from None


def generator(seed: Any) -> np.random.Generator:
    """The user's own, or one from their seed."""
    return seed if isinstance(seed, np.random.Generator) else np.random.default_rng(checked_seed(seed))


@functools.cache
def _double_exponential(fineness: int) -> tuple[Array, Array, Array]:
    """The tanh-sinh rule on each half of the probability scale, which copes with singular ends and a central kink."""
    t = np.arange(-5.5 * fineness, 3.125 * fineness + 1) / fineness
    z = np.pi * np.sinh(t)
    near = -np.logaddexp(0, -z) - np.log(2)
    far, weights = np.log1p(-np.exp(near)), np.exp(near - np.logaddexp(0, z)) * np.pi * np.cosh(t) / fineness
    return np.r_[near, far[::-1]], np.r_[far, near[::-1]], np.r_[weights, weights[::-1]]


def spelled(value: Any) -> str:
    """A slot's value, or a window, as the user would write it."""
    if isinstance(value, tuple):
        return f"({', '.join('None' if np.isinf(end) else spelled(end) for end in value)})"
    return f"{value:.6g}" if isinstance(value, float) else repr(value)


def overlap(first: Window, second: Window) -> Window:
    """The part that two windows share."""
    low, high = max(first[0], second[0]), min(first[1], second[1])
    if not low < high:
        raise WilksError(f"The ranges {spelled(first)} and {spelled(second)} do not overlap. Check the window.")
    return low, high

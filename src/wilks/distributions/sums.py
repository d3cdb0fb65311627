"""Weighted sums of distributions: mixtures, and signal plus background."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from wilks.core.arrays import Array
from wilks.core.tape import applied
from wilks.distributions import em, placing
from wilks.distributions.base import EVERYWHERE, Distribution, Window, generator, overlap, spelled
from wilks.distributions.checks import component, univariate
from wilks.distributions.parameter import Value, checked_range
from wilks.distributions.sample import Sample
from wilks.distributions.slots import YIELD, filled, shares
from wilks.distributions.stable import Tails, from_smaller, log_sum
from wilks.distributions.windows import Truncated
from wilks.errors import WilksError, counted, is_whole

MOST_COMPONENTS = 20


class Sum(Distribution):
    """Its own slots hold a coefficient for each part."""

    #: The parts are copies of one distribution, so their order is arbitrary.
    repeated = False
    compound = True

    def _assemble(self, parts: Mapping[str, Distribution], window: Any) -> None:
        name, first = type(self).__name__, next(iter(parts.values()), None)
        if first is None or len(parts) > MOST_COMPONENTS:
            raise WilksError(f"{name} takes from 1 to {MOST_COMPONENTS} components, not {len(parts)}.")
        if any((part.discrete, part.multivariate) != (first.discrete, first.multivariate) for part in parts.values()):
            raise WilksError(f"The components of {name} must be all continuous, all counts or all multivariate.")
        self.discrete, self.multivariate, self.parts = first.discrete, first.multivariate, dict(parts)
        if window is not None:
            self.window = checked_range(window, "The window")
            self.parts = {key: part.within(self.window) for key, part in parts.items()}

    def __repr__(self) -> str:
        def term(slot: Any, part: Distribution) -> str:
            shown = part.base if isinstance(part, Truncated) and part.window == self.window else part
            return repr(shown) if slot.value is None else f"{spelled(slot.value)} x {shown!r}"

        terms = [f"{key}={term(slot, part)}" for (key, part), slot in zip(self.parts.items(), self.own.values())]
        if all(key.isdigit() for key in self.parts):
            terms = [text.partition("=")[2] for text in terms]
        return f"{type(self).__name__}({', '.join(terms)})"

    def title(self) -> str:
        return repr(self) + f" on {spelled(self.window)}" * (self.window != EVERYWHERE)

    def named(self, part: str, name: str) -> str:
        if not part.isdigit():
            return f"{part}.{name}"
        stem, bracket, rest = name.partition("[")
        return f"{stem}{'_' * stem[-1].isdigit()}{part}{bracket}{rest}"

    def within(self, window: Window) -> Distribution:
        window = overlap(self.window, window)
        return self.changed(window=window, parts={key: part.within(window) for key, part in self.parts.items()})

    def log_density(self, x: Any, *v: Any) -> Any:
        return applied(log_sum, *v[: len(self.own)], *(part.log_density(x, *values) for part, values in self.split(v)))

    def log_mass(self, low: Any, high: Any, *v: Any) -> Any:
        masses = (part.log_mass(low, high, *values) for part, values in self.split(v))
        return applied(log_sum, *v[: len(self.own)], *masses)

    def tails(self, x: Any, *v: Any) -> Tails:
        sides = zip(*(part.tails(x, *values) for part, values in self.split(v)))
        below, above = (log_sum(*v[: len(self.own)], *side) - np.log(self.total(*v)) for side in sides)
        return from_smaller(np.minimum(below, above), below < above)

    def support(self, *v: Any) -> tuple[Any, Any]:
        lows, highs = zip(*(part.support(*values) for part, values in self.split(v)))
        return np.min(np.broadcast_arrays(*lows), 0), np.max(np.broadcast_arrays(*highs), 0)

    def possible(self, x: Array, *v: Any) -> Array:
        (first, values), *rest = self.split(v)
        found = first.possible(x, *values)
        return found if found.all() else np.any([found, *(part.possible(x, *values) for part, values in rest)], 0)

    def draw(self, rng: np.random.Generator, n: int, *v: Any) -> Array:
        if not (n or self.multivariate):  # every yield may be zero
            return np.zeros(0)
        if min(v[: len(self.own)]) < 0:
            return super().draw(rng, n, *v)
        counts = rng.multinomial(n, np.array(v[: len(self.own)]) / sum(v[: len(self.own)]))
        return rng.permutation(
            np.concatenate([p.draw(rng, k, *values) for k, (p, values) in zip(counts, self.split(v))])
        )

    def nodes(self, fineness: int, *v: Any) -> tuple[Array, Array]:
        """Each part's own, and finer, since a narrow part can sit on a wide one."""
        lead, total = np.broadcast(*v).shape[:-1], self.total(*v)
        inner = [part.nodes(4 * fineness, *values) for part, values in self.split(v)]
        each: Any = [np.broadcast_arrays(x, c / total * w, np.zeros((*lead, 1))) for c, (x, w) in zip(v, inner)]
        return np.concatenate([x for x, *_ in each], -1), np.concatenate([w for _, w, _ in each], -1)

    def guess(self, sample: Sample, *known: Any) -> Sequence[Any]:
        return em.maximisation(self, sample, known, em.layers(sample, len(self.own)))

    def starts(self, sample: Sample, known: Sequence[Any]) -> Array:
        return placing.starts(self, sample, known)


class Mixture(Sum):
    """Each value comes from one of several distributions.

    ``Mixture(Normal(), 3)`` has the parameters ``weight1``, ``mean1``, ``sd1`` and so on, in rising order of their
    means. ``Mixture(Normal(), Cauchy())`` numbers them likewise, and ``Mixture(core=Normal(), tail=Cauchy())`` has
    ``core`` and ``tail`` for the weights, ``core.mean`` and so on. A named `Parameter` is shared by every copy.

    Parameters
    ----------
    weights
        A value for each weight in order, or for some by name.
    window
        Each component is cut to this range, and the weights are its shares of the values inside.

    Examples
    --------
    >>> import wilks
    >>> from wilks import dist
    >>> x = [0.9, 1.0, 1.2, 1.3, 0.6, 1.0, 7.0, 8.0, 9.0]
    >>> print(wilks.fit(dist.Mixture(dist.Normal(), 2), x).params.round(2).to_dict())
    {'weight1': 0.67, 'weight2': 0.33, 'mean1': 1.0, 'sd1': 0.22, 'mean2': 8.0, 'sd2': 0.82}
    """

    def __init__(
        self,
        *components: Any,
        weights: Sequence[Value] | Mapping[str, Value] | None = None,
        window: tuple[float | None, float | None] | None = None,
        **named: Any,
    ) -> None:
        if components and named:
            raise WilksError("Name every component of a Mixture, or none.")
        components = tuple(components[0]) if len(components) == 1 and isinstance(components[0], list) else components
        if len(components) == 2 and isinstance(count := components[1], int | float | np.number):
            if not is_whole(count, 1, MOST_COMPONENTS):
                raise WilksError(f"A Mixture takes from 1 to {MOST_COMPONENTS} components, not {count!r}.")
            one = component(components[0], "Mixture")
            components = tuple(one.afresh() for _ in range(count))
        given = named or {str(k + 1): part for k, part in enumerate(components)}
        self._assemble({key: component(part, "Mixture") for key, part in given.items()}, window)
        self.own = filled(shares([key if named else f"weight{key}" for key in given]), weights, "Mixture's weights")
        kinds = {(part.form(), repr([slot.value for slot in part.slots.values()])) for part in self.parts.values()}
        self.repeated = not named and weights is None and len(kinds) == 1

    def title(self) -> str:
        return f"Mixture({self.parts['1']!r}, {len(self.parts)})" if self.repeated else super().title()


class Extended(Sum):
    """Kinds of event, such as a signal and a background, each with a shape and an expected number, its yield.

    Each keyword names a kind. Its yield has that name, and its shape's parameters are called ``name.mean`` and so
    on. The number of events is Poisson, and part of the data.

    Parameters
    ----------
    window
        The range in which events were kept. Each shape is cut to it, and the yields count the events inside.
    yields
        By name, a number to fix a yield, or a `Parameter`. Otherwise a yield is free, and at least zero.
    """

    counts_events = True

    def __init__(
        self,
        *unnamed: Any,
        window: tuple[float | None, float | None] | None = None,
        yields: Mapping[str, Value] | None = None,
        **components: Any,
    ) -> None:
        if unnamed:
            raise WilksError(
                f"Extended got {counted(len(unnamed), 'component')} without a name. Name each, as in "
                "Extended(signal=dist.Normal(), background=dist.Exponential())."
            )
        self._assemble({key: univariate(part, "Extended") for key, part in components.items()}, window)
        self.own = filled(dict.fromkeys(components, YIELD), yields, "Extended's yields")

    def total(self, *v: Any) -> Any:
        return sum(v[1 : len(self.own)], v[0])

    def sample(self, n: int | None = None, seed: Any = 0) -> Array:
        """Events from one experiment. Unless ``n`` is given, their number is Poisson."""
        rng = generator(seed)
        return super().sample(int(rng.poisson(self.total(*self._values("sample")))) if n is None else n, rng)

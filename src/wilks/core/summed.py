"""An objective whose rows lie in parts that are never in memory together. Each part returns its own sums."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from wilks.core.arrays import Array, added
from wilks.core.linear_index import LinearIndex
from wilks.core.objective import Expansion, Objective
from wilks.core.units import IndexUnits, Part, PartUnits, Units
from wilks.errors import NotInMemory


class Held(NamedTuple):
    """A part while it is in memory."""

    objective: Objective
    #: How many rows come before it, how often each of its own occurs, and their clusters.
    first: int
    copies: Array
    cluster: Array | None


class Summed(Objective):
    """``parts`` runs a function on each part in turn. ``like`` is the same objective on a sample of the rows."""

    def __init__(self, parts: Callable[[Callable[[Held], Any]], Iterator[Any]], like: Objective, n: int) -> None:
        self.parts, self.like, self.n, self.p = parts, like, n, like.p
        self.lower, self.upper, self.concave, self.quadratic = like.lower, like.upper, like.concave, like.quadratic

    def value(self, theta: Array, weights: Array | None = None) -> Array:
        return self.expand(theta, weights, curvature=False).value

    def expand(
        self, theta: Array, weights: Array | None = None, steps: Array | None = None, *, curvature: bool = True
    ) -> Expansion:
        if weights is not None:
            raise NotInMemory
        sums = self.parts(lambda part: part.objective.expand(theta, curvature=curvature)[:4])
        value, gradient, hessian, rounding = functools.reduce(added, sums)
        return Expansion(value, gradient, hessian, rounding, self.unit(value), np.zeros((len(value), 0)))

    def unit(self, value: Array) -> Array:
        return self.like.unit(value * (self.like.n / self.n))

    def information(self, theta: Array, at: Expansion, *, expected: bool = False) -> Array:
        if not (expected and isinstance(self.like, LinearIndex)) or self.like.loss.canonical:
            return at.curvature[0]
        return sum(self.parts(lambda part: part.objective.information(theta, at, expected=True)), np.zeros(()))

    def units(self, theta: Array, at: Expansion, *, expected: bool = False) -> Units:
        def on(work: Callable[[Part], Any], part: Held) -> Any:
            if not isinstance(units := part.objective.units(theta, at, expected=expected), IndexUnits):
                raise NotInMemory
            return work(Part(units, *part[1:]))

        return PartUnits(lambda work: self.parts(functools.partial(on, work)), self.n, self.p, not self.quadratic)

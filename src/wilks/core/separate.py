"""A batch in which each problem has an objective of its own."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from wilks.core.arrays import Array, stacked
from wilks.core.objective import Expansion, Objective
from wilks.core.units import Units


class Separate(Objective):
    """For data that cannot be stacked. The solver's steps are still taken together."""

    def __init__(self, each: Sequence[Objective]) -> None:
        self.each, first = each, each[0]
        self.n, self.p, self.lower, self.upper = first.n, first.p, first.lower, first.upper
        self.factored, self.concave, self.smooth = first.factored, first.concave, first.smooth
        if not self.smooth:
            self.spread = first.spread

    def of(self, problems: Array | slice) -> Separate:
        return Separate([self.each[k] for k in np.arange(len(self.each))[problems]])

    def value(self, theta: Array, weights: Array | None = None) -> Array:
        return np.concatenate([one.value(point[None]) for one, point in zip(self.each, theta)])

    def expand(
        self, theta: Array, weights: Array | None = None, steps: Array | None = None, *, curvature: bool = True
    ) -> Expansion:
        near = [None] * len(theta) if steps is None else steps[:, None]
        found = [one.expand(point[None], None, s, curvature=curvature) for one, point, s in zip(self.each, theta, near)]
        return Expansion(*stacked(found))

    def unit(self, value: Array) -> Array:
        return self.each[0].unit(value)

    def units(self, theta: Array, at: Expansion, *, expected: bool = False) -> Units:
        return self.each[0].units(theta, at, expected=expected)

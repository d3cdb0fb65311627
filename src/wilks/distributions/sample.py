"""The data as start values see them: sorted, and under several weightings at once."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from wilks.core.arrays import Array
from wilks.core.condense import condensed

#: A sample condensed to this many groups is fine enough for start values.
GROUPS = 128


@dataclass(frozen=True)
class Sample:
    """Every summary has the shape (B, 1), so that a density at those values and ``x`` has the shape (B, n)."""

    x: Array  # (n,), sorted; or (n, d)
    weights: Array  # (B, n); each row adds up to 1
    #: The sum of the events' weights, and how many unweighted events would be as precise.
    total: float
    count: float
    #: The least distance between two distinct values, and the same as a share of their size.
    gap: Any
    relative_gap: float
    window: tuple[float, float] = (-np.inf, np.inf)

    def weighted(self, factors: Array) -> Sample:
        """With each weight multiplied by a factor."""
        weights = self.weights * (factors + 1e-200)
        return replace(self, weights=weights / weights.sum(1, keepdims=True))

    def thinned(self, groups: int = GROUPS) -> Sample:
        """Fewer values with the same local moments."""
        if self.x.ndim > 1:
            return self
        x, weights = condensed(self.x, self.weights[0], groups)
        return replace(self, x=x, weights=weights[None])

    def ranks(self) -> Array:
        """Each value's place, from 0 to 1."""
        return np.cumsum(self.weights, 1) - self.weights / 2

    def mean(self, values: Array | None = None) -> Array:
        """The mean of x, or of other values."""
        return np.vecdot(self.weights, self.x if values is None else values)[:, None]

    def moments(self, centre: Any = None, values: Array | None = None) -> tuple[Array, Array]:
        """The mean, unless ``centre`` is given in its place, and the root mean square distance from it."""
        values = self.x if values is None else values
        centre = self.mean(values) if centre is None else centre
        return centre, np.sqrt(self.mean((values - centre) ** 2))

    def quantiles(self, *levels: float) -> Array:
        """One for each level, as (levels, B, 1)."""
        return np.array([np.interp(levels, ranks, self.x) for ranks in self.ranks()]).T[..., None]

    def quartiles(self) -> tuple[Array, Array]:
        """The median and half the distance between the quartiles; with many ties, the mean distance from it."""
        low, median, high = self.quantiles(0.25, 0.5, 0.75)
        return median, np.where(high > low, (high - low) / 2, self.mean(np.abs(self.x - median)))

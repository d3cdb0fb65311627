"""What one segment costs: minus twice its log-likelihood, from running sums, for arrays of segments at once."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from wilks.core.arrays import TINY, Array, nonzero


def running(values: Array) -> Array:
    """Sums of the first 0, 1, ..., n values along the last axis."""
    sums = np.zeros((*values.shape[:-1], values.shape[-1] + 1))
    np.cumsum(values, -1, out=sums[..., 1:])
    return sums


@dataclass(frozen=True)
class Levels:
    """Each of d series, as (d, n), has its own mean in a segment. Terms that no partition changes are left out."""

    y: Array
    sums: Array
    #: The variance goes as the mean to this power: 0 for least squares, 1 for counts and 2 for sizes.
    power: int
    #: What the cost is divided by.
    scale: float = 1.0

    @classmethod
    def of(cls, y: Array, power: int = 0) -> Levels:
        """From one series or several."""
        return cls(y := np.atleast_2d(y), running(y), power)

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of parameters in a segment, and of rows."""
        return len(self.y), self.y.shape[1]

    def __call__(self, a: Array, b: Array) -> Array:
        """The cost of the rows from a up to b."""
        length, cost = np.maximum(b - a, 1.0), 0.0
        for k, sums in enumerate(self.sums):
            total = sums.take(b) - sums.take(a)
            term = total / length
            if self.power:
                term = np.log(np.maximum(term, TINY))
            term *= length if self.power == 2 else total
            term *= (-1, -2, 2)[self.power] / self.scale
            cost = cost + term if k else term
        return np.asarray(cost)

    def residuals(self, edges: Array) -> Array:
        """Pearson's, as (d, n)."""
        lengths = np.diff(edges)
        means = (np.add.reduceat(self.y, edges[:-1], 1) / lengths).repeat(lengths, 1)
        return np.asarray((self.y - means) / nonzero(means) ** (self.power / 2) if self.power else self.y - means)


@dataclass(frozen=True)
class Lines:
    """Each segment has its own least-squares coefficients."""

    x: Array
    y: Array
    sums: Array
    scale: float = 1.0

    @classmethod
    def of(cls, x: Array, y: Array) -> Lines:
        """``x`` has orthonormal columns. Taking out the whole fit first saves digits and changes no cost."""
        columns = np.vstack([x.T, y := y - x @ (y @ x)])
        return cls(x, y[None], running(columns[:, None] * columns[None]))

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of parameters in a segment, and of rows."""
        return self.x.shape[1], len(self.x)

    def __call__(self, a: Array, b: Array) -> Array:
        """The residual sum of squares of the rows from a up to b, by elimination. A column that repeats is skipped."""
        a, b = np.broadcast_arrays(a, b)
        gram = self.sums.take(b, -1) - self.sums.take(a, -1)
        while len(gram) > 1:
            ratios = gram[1:, 0] / np.where(gram[0, 0] > 1e-13, gram[0, 0], np.inf)
            gram = gram[1:, 1:] - ratios[:, None] * gram[None, 0, 1:]
        return np.asarray(gram[0, 0] / self.scale)

    def residuals(self, edges: Array) -> Array:
        """As (1, n)."""
        return np.asarray(self.y - fitted(self.x, self.y[0], edges)[None])


Cost = Levels | Lines


def fitted(x: Array, y: Array, edges: Array, weights: Array | None = None) -> Array:
    """Each segment's least-squares fit. ``weights`` multiply the rows."""
    wx, wy = (x, y) if weights is None else (x * weights[:, None], y * weights)
    return np.concatenate([x[a:b] @ np.linalg.lstsq(wx[a:b], wy[a:b], 1e-10)[0] for a, b in pairwise(edges)])

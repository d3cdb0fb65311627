"""Each penalty as a function of a coefficient's size: quadratic in pieces, with a corner at zero."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from wilks.core.arrays import Array
from wilks.sparse.penalties import MCP, SCAD, ElasticNet, Sparse


class Shape(NamedTuple):
    """A slope of ``corner`` up to ``start``, which falls in a line to zero at ``end``; and ``ridge * size² / 2``."""

    corner: float
    ridge: float = 0.0
    start: float = np.inf
    end: float = np.inf

    @classmethod
    def of(cls, penalty: Sparse, strength: float) -> Shape:
        """The shape at a strength."""
        if isinstance(penalty, ElasticNet):
            return cls(strength * penalty.mix, strength * (1 - penalty.mix))
        if isinstance(penalty, SCAD | MCP) and strength:
            return cls(strength, 0.0, strength * isinstance(penalty, SCAD), strength * penalty.reach)
        return cls(strength)

    @property
    def fade(self) -> float:
        """How fast the slope falls between ``start`` and ``end``; 0 for a convex penalty."""
        return self.corner / (self.end - self.start) if self.end < np.inf else 0.0

    def value(self, size: Array) -> Array:
        """The penalty."""
        if not self.fade:
            return (self.corner + self.ridge / 2 * size) * size
        size = np.minimum(size, self.end)
        return self.corner * size - self.fade / 2 * np.maximum(size - self.start, 0) ** 2

    def slope(self, size: Array) -> Array:
        """Its derivative, less the ridge's."""
        if not self.fade:
            return np.full(size.shape, self.corner)
        return self.fade * (self.end - np.minimum(np.maximum(size, self.start), self.end))

    def bend(self, size: Array) -> Array:
        """Minus the derivative of `slope`."""
        return self.fade * ((size > self.start) & (size < self.end))

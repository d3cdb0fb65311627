"""Any objective less a quadratic penalty."""

from __future__ import annotations

import copy

import numpy as np

from wilks.core.arrays import EPS, Array
from wilks.core.objective import Expansion, Objective
from wilks.core.units import Units


class Penalised(Objective):
    """``L(θ) - (θ - centre)' S (θ - centre) / 2``. The penalty belongs to no row, and takes no weight."""

    def __init__(self, plain: Objective, matrix: Array, centre: Array | float = 0.0) -> None:
        self.plain, self.matrix, self.centre = plain, matrix, centre
        self.n, self.p, self.lower, self.upper = plain.n, plain.p, plain.lower, plain.upper
        self.concave, self.quadratic = plain.concave, plain.quadratic

    def cost(self, theta: Array) -> Array:
        """The penalty at each point."""
        return np.vecdot((theta - self.centre) @ self.matrix, theta - self.centre) / 2

    def value(self, theta: Array, weights: Array | None = None) -> Array:
        return self.plain.value(theta, weights) - self.cost(theta)

    def expand(
        self, theta: Array, weights: Array | None = None, steps: Array | None = None, *, curvature: bool = True
    ) -> Expansion:
        return self.added(self.plain.expand(theta, weights, steps, curvature=curvature), theta)

    def added(self, at: Expansion, theta: Array) -> Expansion:
        """The plain objective's expansion, with the penalty."""
        offset, value = theta - self.centre, at.value - self.cost(theta)
        return at._replace(
            value=value,
            gradient=at.gradient - offset @ self.matrix,
            curvature=self.plain.hessian(at) + self.matrix if at.curvature.size else at.curvature,
            rounding=at.rounding + EPS * np.vecdot(np.abs(offset) @ np.abs(self.matrix), np.abs(offset)),
            unit=self.unit(value),
        )

    def unit(self, value: Array) -> Array:
        return self.plain.unit(value)

    def units(self, theta: Array, at: Expansion, *, expected: bool = False) -> Units:
        return self.plain.units(theta, self._plain_at(theta, at), expected=expected)

    def information(self, theta: Array, at: Expansion, *, expected: bool = False) -> Array:
        return self.plain.information(theta, self._plain_at(theta, at), expected=expected) + self.matrix

    def _plain_at(self, theta: Array, at: Expansion) -> Expansion:
        """Made again, since taking a huge penalty back off the curvature would leave no digit."""
        return self.plain.expand(theta[None], None, at.steps if at.steps.size else None)

    def of(self, problems: Array | slice) -> Penalised:
        other = copy.copy(self)
        other.plain = self.plain.of(problems)
        return other

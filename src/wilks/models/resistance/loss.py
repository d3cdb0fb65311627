"""A regression's divergence as the loss of a linear index."""

from __future__ import annotations

from typing import Any

import numpy as np

from wilks.core.arrays import Array
from wilks.models.laws import Law
from wilks.models.resistance.power import terms


class DivergenceLoss:
    """One row's term and its derivatives, by differences. ``y`` has two columns: the response and its size."""

    concave, quadratic, canonical, dispersed, counts = False, False, True, False, False

    def __init__(self, law: Law, power: float, shift: float) -> None:
        self.law, self.power, self.shift = law, power, shift

    def _expanded(self, y: Array, eta: Array, alpha: Any) -> tuple[Array, Array, Array]:
        law, stencil = self.law, self.law.stencil(eta, alpha, y[:, 1])
        points = stencil.points(2).reshape(-1, *eta.shape, 1 + law.dispersed)
        if law.dispersed:
            # A scale takes the same steps in every row, so what depends on it alone is worked out once.
            alpha = points[..., :1, 1] if law.scaled else points[..., 1]
        values = terms(self.power, *law.logs(y[:, 0], points[..., 0], alpha, y[:, 1], self.power), self.shift)
        gradient, hessian = stencil.derivatives(np.reshape(values[1:] - values[0], (len(values) - 1, -1, 1)))
        return values[0], gradient.reshape(-1, *eta.shape), -hessian.reshape(-1, *eta.shape)

    def derivatives(self, y: Array, eta: Array) -> tuple[Array, Array, Array]:
        """See ``Loss``."""
        value, (slope,), (bend,) = self._expanded(y, eta, 1.0)
        return value, slope, bend

    def joint(self, y: Array, eta: Array, alpha: Array) -> tuple[Array, ...]:
        """See ``DispersedLoss``."""
        value, slopes, (bend, mixed, _, last) = self._expanded(y, eta, alpha)
        return value, *slopes, bend, mixed, last

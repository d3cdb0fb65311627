"""The objective of a curve: minus half the weighted sum of squared residuals."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Self

import numpy as np

from wilks.core.arrays import TINY, Array, added, total, triangular
from wilks.core.design import Design
from wilks.core.differences import Stencil, retuned
from wilks.core.functions import RowFunction
from wilks.core.objective import Expansion, weighted
from wilks.core.parameters import Parameters
from wilks.core.rowwise import RowObjective
from wilks.core.units import GeneralUnits, IndexUnits, Units

# Second differences need longer steps than the first differences that the steps are tuned for.
_LONGER = 20.0


class LeastSquares(RowObjective):
    """``-½ Σ wᵢ (yᵢ - fᵢ(θ))²``. Its curvature is the R of the Jacobian's QR, so J'J is never formed."""

    factored = True

    def __init__(self, function: RowFunction, parameters: Parameters, y: Array, weights: Array | None) -> None:
        super().__init__(function, parameters, weights)
        self.y = y

    def _y(self, problems: slice, rows: slice) -> Array:
        return self.y[rows] if self.y.ndim == 1 else self.y[problems, rows]

    def responding(self, responses: Array) -> Self:
        """The objective of a batch in which each problem has its own row of responses."""
        return self.changed(y=responses)

    def of(self, problems: Array | slice) -> Self:
        return self if self.y.ndim == 1 else self.responding(self.y[problems])

    def value(self, theta: Array, weights: Array | None = None) -> Array:
        def squares(values: Array, rows: slice, w: Array | None, problems: slice) -> list[Array]:
            return [weighted((self._y(problems, rows) - values[0]) ** 2, w).sum(1)]

        return -0.5 * self._sweep(squares, *self._centres(theta), weights)[0]

    def _expand(self, stencil: Stencil, weights: Array | None, curvature: bool) -> Expansion:
        def sums(values: Array, rows: slice, w: Array | None, problems: slice) -> list[Array]:
            root = None if w is None else np.sqrt(w)
            residual = weighted(self._y(problems, rows) - values[0], root)
            slope, bend = stencil.take(problems).slopes(weighted(values[1:] - values[0], root))
            curve = weighted(values[0], root)
            gradient = np.vecdot(slope, residual).T
            factor = triangular(np.where(np.isfinite(gradient.T[..., None]), slope, 0.0).transpose(1, 2, 0))
            return [np.vecdot(residual, residual), np.vecdot(curve, curve), np.vecdot(bend, bend).T, gradient, factor]

        rss, size, bend, gradient, factor = self._sweep(sums, *self._points(stencil, 1), weights, _merged)
        slope = np.sqrt((factor * factor).sum(1))
        size, bend = np.sqrt(size), np.sqrt(bend)
        # Far along a run to infinity that estimate can pass the data's own size, and any fit would then seem exact.
        rounding = np.minimum(
            self._rounding(size, slope, np.abs(stencil.levels[0])), 1e-4 * (size + np.sqrt(rss)) + TINY
        )
        tuned = retuned(np.abs(stencil.a), slope, bend, rounding, np.cbrt(rounding * rounding * size))
        tuned[~np.isfinite(gradient + bend)] = np.nan
        error = rounding * (np.sqrt(rss / self.n) + 4 * rounding) + 1e-15 * rss
        return Expansion(-0.5 * rss, gradient, factor, error, self.unit(-0.5 * rss), tuned)

    def unit(self, value: Array) -> Array:
        return -2 * value / self.n + TINY

    def residuals(self, theta: Array) -> Array:
        """``y - f`` at one point."""
        return self.y - self.function.at(self.parameters(theta))

    def units(self, theta: Array, at: Expansion, *, expected: bool = False) -> Units:
        w = np.ones(self.n) if self.weights is None else self.weights
        jacobian, pull = self.jacobian(theta, at.steps), w * self.residuals(theta)
        # Across a kink the curve's own second derivative means nothing.
        if expected or not self.smooth:
            return IndexUnits(Design.of(jacobian), pull, w)
        stencil = Stencil.around(theta[None], _LONGER * at.steps, self.lower, self.upper)

        def derivatives(rows: slice) -> tuple[Array, Array]:
            slope, second = (jacobian[:, rows], stencil.derivatives(self._changes(stencil, 2, rows)[1])[1][:, :, 0])
            curvature = w[rows] * slope[:, None] * slope - pull[rows] * np.nan_to_num(second, posinf=0, neginf=0)
            return (slope * pull[rows]).T, curvature.transpose(2, 0, 1)

        return GeneralUnits(self._blocks(), derivatives, self.function.tape is not None)

    def information(self, theta: Array, at: Expansion, *, expected: bool = False) -> Array:
        if expected or not isinstance(units := self.units(theta, at), GeneralUnits):
            return self.hessian(at)[0]
        return total(lambda rows: [units.derivatives(rows)[1].sum(0)], units.blocks, threads=units.threads)[0]

    def subset(self, rows: Array) -> Self:
        return super().subset(rows).changed(y=self.y[rows])


def _merged(first: Sequence[Array], second: Sequence[Array]) -> list[Array]:
    """The sums of two blocks of rows. The last entry is a triangular factor, which merges by stacking."""
    return [*added(first[:-1], second[:-1]), triangular(np.concatenate([first[-1], second[-1]], axis=1))]

"""The objective of a function that gives each row's log-likelihood, by differences."""

from __future__ import annotations

import numpy as np

from wilks.core.arrays import EPS, Array, diagonal
from wilks.core.differences import Stencil, retuned
from wilks.core.functions import RowFunction
from wilks.core.objective import Expansion, combined, weighted
from wilks.core.rowwise import RowObjective
from wilks.core.units import GeneralUnits, Units

# Across kinks, curvature is measured over this many standard errors, which takes in many of them.
_WIDE = 2.0


class LogLikelihood(RowObjective):
    """``Σ wᵢ ℓᵢ(θ)`` for any ℓ, and perhaps a global term."""

    #: A function of one row that belongs to no unit and takes no weight: minus the yields, outside measurements.
    term: RowFunction | None = None

    def value(self, theta: Array, weights: Array | None = None) -> Array:
        centres = self._centres(theta)
        (value,) = self._sweep(lambda values, _, w, __: [weighted(values[0], w).sum(1)], *centres, weights)
        return value if self.term is None else value + self.term(*centres, slice(0, 1))[0, :, 0]

    def _expand(self, stencil: Stencil, weights: Array | None, curvature: bool) -> Expansion:
        p = self.p

        def sums(values: Array, rows: slice, w: Array | None, problems: slice) -> list[Array]:
            # Differences are taken row by row, before summing, or the sum's rounding would swamp them.
            values[1:] -= values[0]
            terms = weighted(values, w)
            first = terms[1 : p + 1] if w is None else weighted(values[1 : p + 1], np.sqrt(np.abs(w)))
            return [terms.sum(2).T, np.abs(terms[0]).sum(1), np.vecdot(first, first).T]

        points = self._points(stencil, 2 if curvature else 1)
        totals, magnitude, squares = self._sweep(sums, *points, weights)
        if self.term is not None:
            term = self.term(*points, slice(0, 1))[..., 0]
            term[1:] -= term[0]
            totals, magnitude = totals + term.T, magnitude + np.abs(term[0])
        changes = totals.T[1:, :, None]
        if curvature:
            gradient, second = stencil.derivatives(changes)
            hessian = -second[..., 0].transpose(2, 0, 1)
            pure = diagonal(hessian)
        else:
            gradient, second = stencil.slopes(changes)
            hessian, pure = np.zeros((len(totals), 0, 0)), second[..., 0].T

        steps = np.abs(stencil.a)
        size, slope = np.maximum(magnitude / self.mass, 1.0), np.sqrt(squares / self.mass) / steps
        rounding = self._rounding(size, slope)
        bend = np.maximum(np.abs(pure) / self.mass, slope * slope / size[:, None])
        tuned = retuned(steps, slope, bend, rounding, self.brevity * np.sqrt(0.01 * rounding * size))
        if self.kinks is not None:
            tuned = np.where(self.kinks, _WIDE / np.sqrt(self.mass * bend), tuned)
        tuned[~np.isfinite(pure + hessian.sum(2) if curvature else pure)] = np.nan
        # No step can be finer than the last digit of a coordinate.
        floor = self.mass * (rounding + np.vecdot(bend, (EPS * stencil.levels[0]) ** 2))
        return Expansion(totals[:, 0], gradient[..., 0].T, hessian, floor, np.ones(len(totals)), tuned)

    def units(self, theta: Array, at: Expansion, *, expected: bool = False) -> Units:
        # One row's curvature has no others to average out its rounding, so it needs longer steps than a sum.
        stencil = Stencil.around(theta[None], at.steps * (4 if self.smooth else 1), self.lower, self.upper)
        narrow = Stencil.around(theta[None], 1e-3 * at.steps, self.lower, self.upper)

        def derivatives(rows: slice) -> tuple[Array, Array]:
            scores, second = stencil.derivatives(self._changes(stencil, 2, rows)[1])
            if not self.smooth:
                scores = narrow.slopes(self._changes(narrow, 1, rows)[1])[0]
            w = combined(self.weights, None, rows)
            return weighted(scores, w)[:, 0].T, -weighted(second, w)[:, :, 0].transpose(2, 0, 1)

        return GeneralUnits(self._blocks(), derivatives, self.function.tape is not None)

"""The objective of a function that gives each row's log-likelihood, by differences."""

from __future__ import annotations

import functools
from typing import NamedTuple, cast

import numpy as np

from wilks.core.arrays import EPS, Array, diagonal
from wilks.core.differences import Stencil, retuned
from wilks.core.functions import Joined, Narrow, RowFunction
from wilks.core.objective import Expansion, combined, weighted
from wilks.core.rowwise import RowObjective
from wilks.core.units import GeneralUnits, Units

# Across kinks, curvature is measured over this many standard errors, which takes in many of them.
_WIDE = 2.0


class _Sums(NamedTuple):
    """Sums over the rows, for each problem: of ℓ, its size, its slopes, its squared first differences, and minus its
    second derivatives, either all or the pure ones."""

    value: Array
    magnitude: Array
    gradient: Array
    squares: Array
    bends: Array


class LogLikelihood(RowObjective):
    """``Σ wᵢ ℓᵢ(θ)`` for any ℓ, and perhaps a global term."""

    #: Rows that belong to no unit and take no weight: minus the yields, outside measurements.
    term: RowFunction | None = None

    def value(self, theta: Array, weights: Array | None = None) -> Array:
        centres = self._centres(theta)
        (value,) = self._sweep(lambda values, _, w, __: [weighted(values[0], w).sum(1)], *centres, weights)
        return value if self.term is None else value + self._term(*centres)[0]

    def _term(self, points: Array, moves: Array) -> Array:
        assert self.term is not None
        return np.add.reduce([self.term(points, moves, row)[..., 0] for row in self.term.blocks(1)])

    def _sums(self, stencil: Stencil, weights: Array | None, curvature: bool) -> _Sums:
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
            term = self._term(*points)
            term[1:] -= term[0]
            totals, magnitude = totals + term.T, magnitude + np.abs(term[0])
        gradient, second = (stencil.derivatives if curvature else stencil.slopes)(totals.T[1:, :, None])
        return _Sums(totals[:, 0], magnitude, gradient[..., 0].T, squares, -second[..., 0].T)

    def _alone(self, part: Narrow, own: Array | None) -> tuple[LogLikelihood, Array]:
        """One of several samples as an objective in the coordinates that it depends on, and which those are."""
        parameters, used = self.parameters.some(part.used)
        rows = {"function": part.function, "n": part.function.n, "weights": None if own is None else own[part.rows]}
        return self.changed(**rows, parameters=parameters, p=len(used), term=None, digest=None), used

    def _sums_by_sample(self, stencil: Stencil, weights: Array | None, curvature: bool) -> _Sums:
        """A stencil in every coordinate would cost each sample the square of the number of samples."""
        (function, own), shape = self._rows(weights), stencil.a.shape
        found = _Sums(*map(np.zeros, (shape[0], shape[0], shape, shape, shape + (self.p,) * curvature)))

        def add(part: Narrow, own: Array | None, weights: Array | None) -> tuple[Array, Array]:
            alone, used = self._alone(part, own)
            sums = alone._sums(stencil.along(used), None if weights is None else weights[:, part.rows], curvature)
            found.value[:] += sums.value
            found.magnitude[:] += sums.magnitude
            found.gradient[:, used] += sums.gradient
            found.bends[np.s_[:, used[:, None], used] if curvature else np.s_[:, used]] += sums.bends
            return used, sums.squares

        for part in cast(Joined, function).narrow:
            used, squares = add(part, own, weights)
            found.squares[:, used] += squares
        for part in cast(Joined, self.term).narrow if self.term else ():
            add(part, None, None)
        return found

    def _expand(self, stencil: Stencil, weights: Array | None, curvature: bool) -> Expansion:
        sums = self._sums_by_sample if isinstance(self.function, Joined) else self._sums
        value, magnitude, gradient, squares, bends = sums(stencil, weights, curvature)
        hessian, pure = (bends, diagonal(bends)) if curvature else (np.zeros((len(value), 0, 0)), bends)
        steps = np.abs(stencil.a)
        size, slope = np.maximum(magnitude / self.mass, 1.0), np.sqrt(squares / self.mass) / steps
        rounding = self._rounding(size, slope)
        bend = np.maximum(np.abs(pure) / self.mass, slope * slope / size[:, None])
        tuned = retuned(steps, slope, bend, rounding, self.brevity * np.sqrt(0.01 * rounding * size))
        if self.kinks is not None:
            # The size of ℓ follows the data's units, so it must not set these steps.
            tuned = np.where(self.kinks, _WIDE / np.sqrt(np.maximum(np.abs(pure), 0.1 * self.mass * slope**2)), tuned)
        tuned[~np.isfinite(pure + hessian.sum(2) if curvature else pure)] = np.nan
        # No step can be finer than the last digit of a coordinate.
        floor = self.mass * (rounding + np.vecdot(bend, (EPS * stencil.levels[0]) ** 2))
        return Expansion(value, gradient, hessian, floor, np.ones(len(value)), tuned)

    def _by_row(self, stencil: Stencil, fine: Stencil, rows: slice) -> tuple[Array, Array]:
        scores, second = stencil.derivatives(self._changes(stencil, 2, rows)[1])
        if not self.smooth:
            scores = fine.slopes(self._changes(fine, 1, rows)[1])[0]
        w = combined(self.weights, None, rows)
        return weighted(scores, w)[:, 0].T, -weighted(second, w)[:, :, 0].transpose(2, 0, 1)

    def units(self, theta: Array, at: Expansion, *, expected: bool = False) -> Units:
        # One row's curvature has no others to average out its rounding, so it needs longer steps than a sum.
        stencil = Stencil.around(theta[None], at.steps * (4 if self.smooth else 1), self.lower, self.upper)
        fine, function = Stencil.around(theta[None], 1e-3 * at.steps, self.lower, self.upper), self.function
        if not isinstance(function, Joined):
            return GeneralUnits(self._blocks(), functools.partial(self._by_row, stencil, fine), bool(function.tape))

        def narrow(rows: slice) -> tuple[Array, Array, Array]:
            k, own = function.located(rows)
            alone, used = self._alone(function.narrow[k], self.weights)
            return *alone._by_row(stencil.along(used), fine.along(used), own), np.eye(self.p)[:, used]

        return GeneralUnits.of_indices(self._blocks(), narrow)

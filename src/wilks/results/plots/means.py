"""A fitted mean along one input, with its band."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from wilks.core.arrays import Array
from wilks.errors import WilksError
from wilks.models.formula_problem import FormulaProblem
from wilks.models.problem import ResponseProblem
from wilks.results.plots.inputs import View

if TYPE_CHECKING:
    from wilks.results.fit import Fit

_POINTS = 121
# An interval can cost a pass over the rows. Past this many rows times intervals, the band's width is interpolated.
_WORK = 1e6
_FEWEST = 9


class Mean(NamedTuple):
    """The band's ends are NaN where there is none."""

    places: Array
    estimate: Array
    lower: Array
    upper: Array


class Means:
    """The fit's predictions for the rows of a view."""

    def __init__(self, fit: Fit, problem: ResponseProblem, view: View, level: float) -> None:
        self.fit, self.problem, self.view, self.level = fit, problem, view, level

    def _rows(self, places: Array, group: int) -> Any:
        return self.problem.rows_at(self.view.columns(places, group))

    def at(self, places: Array, group: int) -> Array:
        """The mean alone, which a failed fit has too."""
        optimum = self.fit._state.analysis.optimum
        _, usable, targets, _ = self.problem.new_rows(optimum, self._rows(places, group), offset=not self.view.rate)
        found, m = np.full(len(places), np.nan), len(targets)
        if m:
            found[usable] = self.problem.mean(targets.value(np.tile(optimum.theta, (m, 1)), np.arange(m)))
        return found

    def of(self, rows: Array, group: int, fitted: Array, logarithmic: bool) -> Mean:
        """Over the range of these rows, whose own fitted values are given."""
        own = self.view.along.places[rows]
        if self.view.held and self.fit.converged and np.isnan(self.at(np.array([own.min(), own.max()]), group)).all():
            raise WilksError(
                f"The fit cannot say what {self.view.along.name!r} does while the other inputs are held, as when they "
                "are collinear. Leave out x=."
            )
        if self.view.along.levels is not None:
            places = np.flatnonzero(np.bincount(own)) * 1.0
            estimate = self.at(places, group)
            return Mean(places, estimate, *self._ends(self._rows(places, group), len(places)))
        try:
            places, estimate = self._curve(own, group, logarithmic)
            if not self._separable(own, group, fitted):
                return self._through(rows, fitted)
        except (WilksError, IndexError, TypeError, ValueError):
            # The model is defined at the rows' own values only, as when they index something.
            if self.view.held:
                raise
            return self._through(rows, fitted)
        optimum = self.fit._state.analysis.optimum
        most = len(places) if optimum.objective.quadratic else max(int(_WORK / optimum.objective.n), _FEWEST)
        some = np.unique(np.linspace(0, len(places) - 1, min(most, len(places))).astype(int))
        ends = self._ends(self._rows(places[some], group), len(some))
        if len(some) < len(places):
            ends = np.array([estimate + np.interp(places, places[some], end - estimate[some]) for end in ends])
            ends = ends.clip(*self.problem.family.limits) if self.problem.family else ends
        return Mean(places, estimate, *ends)

    def _curve(self, own: Array, group: int, logarithmic: bool) -> tuple[Array, Array]:
        """A fine grid, less the points at which the curve is all but straight."""
        fine = (np.geomspace if logarithmic else np.linspace)(own.min(), own.max(), 16 * (_POINTS - 1) + 1)
        values, kept = self.at(fine, group), np.arange(len(fine)) % 16 == 0
        finite = values[np.isfinite(values)]
        for stride in (8, 4, 2, 1):
            middle = np.arange(stride, len(fine), 2 * stride)
            miss = np.abs(values[middle] - (values[middle - stride] + values[middle + stride]) / 2)
            bent = middle[miss > 1e-3 * np.ptp(finite) + 1e-12 * np.abs(finite).max()] if len(finite) else middle[:0]
            kept[bent] = kept[bent - stride] = kept[bent + stride] = True
        return fine[kept], values[kept]

    def _separable(self, own: Array, group: int, fitted: Array) -> bool:
        """Whether a curve's value at one x stays the same among other x values."""
        if self.view.held or isinstance(self.problem, FormulaProblem):
            return True
        some = np.arange(len(own))[:: -max(len(own) // 7, 2)]
        tolerance = 1e-3 * np.ptp(fitted) + 1e-12 * np.abs(fitted).max()
        return not (np.abs(self.at(own[some], group) - fitted[some]) > tolerance).any()

    def _through(self, rows: Array, fitted: Array) -> Mean:
        """Through the fitted values themselves."""
        own, n = self.view.along.places[rows], len(self.problem.y)
        order = np.argsort(own, kind="stable")[np.unique(np.linspace(0, len(own) - 1, 2000).astype(int))]
        ends = self._ends(None, n)[:, rows] if n * n <= _WORK else np.full((2, len(own)), np.nan)
        return Mean(own[order], fitted[order], *ends[:, order])

    def _ends(self, new: Any, count: int) -> Array:
        if not self.fit.converged:
            return np.full((2, count), np.nan)
        found = self.fit.predict(new, "mean", self.level, offset=not self.view.rate)
        return np.array([found["lower"], found["upper"]])

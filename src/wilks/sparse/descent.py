"""Penalised fits of several weightings of the same rows, side by side, by proximal Newton steps.

The work is done on the few columns that have come near to entering. One product with the whole design then checks the
others for every weighting at once.
"""

from __future__ import annotations

import numpy as np

from wilks.core.arrays import Array, blocks
from wilks.sparse.quadratic import lasso, leap
from wilks.sparse.sample import Sample, gram
from wilks.sparse.shapes import Shape

_MOST_STEPS = 200
# A curvature is computed afresh once the rows' weights in it have changed by this share, or after this many steps.
_STALE, _STALE_STEPS = 0.15, 4
# With fewer columns than this a fresh one costs less than the steps that it saves, so the share falls in proportion.
_DEAR_COLUMNS = 200
# Weightings are evaluated in groups of about this many numbers, which fit the cache.
_CACHED = 20_000


class _Gram:
    """The weighted products of columns, each computed when it is first needed."""

    def __init__(self, x: Array, weights: Array) -> None:
        self.weights, self._x = weights, x
        self._places, self._columns, self._products = np.full(len(x), -1), np.zeros(0, int), np.zeros((0, 0))

    def of(self, columns: Array) -> Array:
        if len(new := columns[self._places[columns] < 0]):
            self._extend(new)
        places = self._places[columns]
        return self._products.take(places, 0).take(places, 1)

    def _extend(self, new: Array) -> None:
        old, m, end = self._products, len(self._columns), len(self._columns) + len(new)
        if end > len(old):
            self._products = np.zeros((end + end // 2, end + end // 2))
            self._products[:m, :m] = old[:m, :m]
        added = self._x[new]
        self._products[m:end, m:end] = gram(added, self.weights)
        if m:
            self._products[m:end, :m] = across = (added * self.weights) @ self._x[self._columns].T
            self._products[:m, m:end] = across.T
        self._places[new], self._columns = np.arange(m, end), np.concatenate([self._columns, new])


class Descent:
    """The state that one strength hands to the next. ``weights`` is (k, n), and ``start`` is for the free columns."""

    def __init__(self, sample: Sample, weights: Array, start: Array) -> None:
        self.sample, self.weights = sample, weights
        self.columns = np.flatnonzero(sample.free)
        self.values, self._x = np.tile(start, (len(weights), 1)), sample.x[self.columns]
        self._move()
        self._grams = [_Gram(sample.x, bend) for bend in self._curvatures]
        #: The slope of the log-likelihood along every column, when it was last checked.
        self.pulls = self._residuals @ sample.x.T

    def coefficients(self) -> Array:
        """Those of the first weighting, for every column."""
        found = np.zeros(len(self.sample.x))
        found[self.columns] = self.values[0]
        return found

    def curvature(self, columns: Array) -> Array:
        """That of the first weighting's loss, along some columns."""
        return gram(self.sample.x[columns], self._curvatures[0])

    def restart(self, coefficients: Array) -> None:
        """Move every weighting to this point."""
        self._add(np.setdiff1d(np.flatnonzero(coefficients), self.columns))
        self.values[:] = coefficients[self.columns]
        self._move()
        self.pulls = self._residuals @ self.sample.x.T

    def solve(self, shape: Shape, tolerance: float) -> Array:
        """Move to the optimum, and say of each weighting whether its conditions hold to this tolerance."""
        self._admit(shape.corner)
        for step in range(_MOST_STEPS):
            penalised = ~self.sample.free[self.columns]
            limits = shape.slope(np.abs(self.values)) * penalised
            pulls = self._residuals @ self._x.T
            slopes = pulls - shape.ridge * penalised * self.values
            gaps = np.where(self.values, np.abs(slopes - limits * np.sign(self.values)), np.abs(slopes) - limits)
            if (pending := gaps.max(1, initial=0.0) > tolerance).any():
                self._step(shape, np.flatnonzero(pending), pulls, limits, fresh=step >= _STALE_STEPS)
            elif len(self.columns) < len(self.sample.x):
                self.pulls = self._residuals @ self.sample.x.T
                if not self._admit(shape.corner + tolerance):
                    break
            else:
                break
        return ~pending

    def _move(self) -> None:
        self.eta = self.sample.offset + self.values @ self._x
        self._losses, (self._residuals, self._curvatures) = np.empty(len(self.eta)), np.empty((2, *self.eta.shape))
        for some in blocks(len(self.eta), _CACHED // self.eta.shape[1]):
            eta, weights = self.eta[some], self.weights[some]
            value, r, h = self.sample.terms(eta if self.sample.family.quadratic else eta * (weights > 0))
            with np.errstate(all="ignore"):
                self._losses[some] = -np.vecdot(weights, value)
                self._residuals[some], self._curvatures[some] = weights * r, weights * h

    def _admit(self, limit: float) -> bool:
        """If any column outside pulls harder than the limit, let in the strongest, and those close behind."""
        pulls = np.abs(self.pulls).max(0)
        pulls[self.columns] = 0.0
        if not pulls.max() > limit:
            return False
        new = np.flatnonzero(pulls > 0.95 * limit)
        self._add(new[np.argsort(-pulls[new], kind="stable")[: max(30, len(self.columns) // 2)]])
        return True

    def _add(self, new: Array) -> None:
        self.columns, self._x = np.concatenate([self.columns, new]), np.vstack([self._x, self.sample.x[new]])
        self.values = np.hstack([self.values, np.zeros((len(self.values), len(new)))])

    def _step(self, shape: Shape, pending: Array, pulls: Array, limits: Array, *, fresh: bool) -> None:
        """Minimise each quadratic model, and step back where the true objective would rise."""
        old, penalised, exact = self.values, ~self.sample.free[self.columns], self.sample.family.quadratic
        safe, bold = old.copy(), old.copy()
        near = (old != 0) | (np.abs(pulls) >= 0.95 * limits)
        for k in pending:
            some = np.flatnonzero(near[k])
            if not exact:
                self._refresh(k, 0.0 if fresh else _STALE * min(len(some) / _DEAR_COLUMNS, 1))
            part, start = self._grams[k].of(self.columns[some]), old[k, some]
            c = pulls[k, some] + part @ start
            part.flat[:: len(some) + 1] += shape.ridge * penalised[some]
            safe[k, some] = found = lasso(part, c, limits[k, some], start)
            bold[k, some] = leap(part, c, shape, penalised[some], start, found) if shape.fade else found

        before = self._objective(shape, penalised)
        self.values = bold
        for size in 0.5 ** np.arange(40):
            self._move()
            if exact or not (worse := ~(self._objective(shape, penalised) <= before + 1e-13 * np.abs(before))).any():
                return
            self.values[worse] = (old + size * (safe - old))[worse]
        self.values[worse] = old[worse]
        self._move()

    def _refresh(self, k: int, share: float) -> None:
        old = self._grams[k].weights
        if np.abs(self._curvatures[k] - old).sum() > share * old.sum():
            self._grams[k] = _Gram(self.sample.x, self._curvatures[k])

    def _objective(self, shape: Shape, penalised: Array) -> Array:
        return self._losses + shape.value(np.abs(self.values)) @ penalised

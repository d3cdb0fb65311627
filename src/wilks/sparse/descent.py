"""Penalised fits of several weightings of the same rows, side by side, by proximal Newton steps.

The work is done on the few columns that have come near to entering. One product with the whole design then checks the
others for every weighting at once.
"""

from __future__ import annotations

import numpy as np

from wilks.core.arrays import Array
from wilks.sparse.quadratic import lasso, leap
from wilks.sparse.sample import JITTER, Sample, gram
from wilks.sparse.shapes import Shape

_MOST_STEPS = 200
# A curvature is computed afresh once the rows' weights in it have changed by this share.
_STALE = 0.15


class Descent:
    """The state that one strength hands to the next. ``weights`` is (k, n), and ``start`` is for the free columns."""

    def __init__(self, sample: Sample, weights: Array, start: Array) -> None:
        self.sample, self.weights = sample, weights
        self.columns = np.flatnonzero(sample.free)
        self.values, self._x = np.tile(start, (len(weights), 1)), sample.x[self.columns]
        self._move()
        self._bends = self._curvatures.copy()
        self._grams = [gram(self._x, bend) for bend in self._bends]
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
                self._step(shape, np.flatnonzero(pending), pulls, limits, fresh=step % 4 == 3)
            elif len(self.columns) < len(self.sample.x):
                self.pulls = self._residuals @ self.sample.x.T
                if not self._admit(shape.corner + tolerance):
                    break
            else:
                break
        return ~pending

    def _move(self) -> None:
        self.eta = self.sample.offset + self.values @ self._x
        used = self.weights > 0
        value, r, h = self.sample.terms(self.eta if self.sample.family.quadratic else self.eta * used)
        with np.errstate(all="ignore"):
            self._losses = -(self.weights * value).sum(1)
            self._residuals, self._curvatures = self.weights * r, self.weights * h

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
        m, added = len(self.columns), self.sample.x[new]
        self.columns, self._x = np.concatenate([self.columns, new]), np.vstack([self._x, added])
        self.values = np.hstack([self.values, np.zeros((len(self.values), len(new)))])
        for k, bend in enumerate(self._bends):
            grown = np.empty((len(self._x), len(self._x)))
            grown[:m, :m], grown[m:] = self._grams[k], (added * bend) @ self._x.T
            grown[:m, m:] = grown[m:, :m].T
            grown[m:, m:] += np.diag(JITTER * grown.diagonal()[m:] + 1e-30)
            self._grams[k] = grown

    def _step(self, shape: Shape, pending: Array, pulls: Array, limits: Array, *, fresh: bool) -> None:
        """Minimise each quadratic model, and step back where the true objective would rise."""
        old, penalised, exact = self.values, ~self.sample.free[self.columns], self.sample.family.quadratic
        safe, bold = old.copy(), old.copy()
        near = (old != 0) | (np.abs(pulls) >= 0.9 * limits)
        for k in pending:
            if not exact:
                self._refresh(k, 0.1 * _STALE if fresh else _STALE)
            some = np.flatnonzero(near[k])
            part, start = self._grams[k][some[:, None], some], old[k, some]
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
        if np.abs(self._curvatures[k] - self._bends[k]).sum() > share * self._bends[k].sum():
            self._bends[k] = self._curvatures[k]
            self._grams[k] = gram(self._x, self._bends[k])

    def _objective(self, shape: Shape, penalised: Array) -> Array:
        return self._losses + shape.value(np.abs(self.values)) @ penalised

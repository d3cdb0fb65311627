"""Prediction intervals and sets from the scores of held-out rows.

With one held-out fold this is split conformal prediction. With several it is CV+ (Barber, Candès, Ramdas and
Tibshirani 2021) for numbers, and cross-conformal prediction (Vovk 2015) for classes. Each cluster has a mass of 1,
shared among its rows (Lee, Barber and Willett 2023).
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from wilks.core.arrays import EPS, Array
from wilks.learning.learners import Model, Sample

_SPREAD_ROWS, _SPREAD_TERMS, _WAVES = 10_000, 20, 3
_HALVINGS = 30


class Spread:
    """How the size of a model's residuals varies. It is constant unless they show otherwise.

    The root of a residual's size, which is nearly normal, is regressed on waves in the ranks of the columns and of
    the prediction. A wave enters only while it stands out from what chance would give among so many.
    """

    def __init__(self, x: Array, mean: Array, y: Array) -> None:
        columns, root = np.column_stack([mean, x]), np.sqrt(np.abs(y - mean))
        exact = root.mean() ** 2 <= 1e-6 * np.abs(y - y.mean()).mean()
        self.knots = [_knots(column) for column in columns.T]
        waves = self._waves(columns, np.arange(_WAVES * len(self.knots)))
        self.chosen = np.array([] if exact else _forward(waves, root), int)
        design = np.column_stack([np.ones(len(y)), waves[:, self.chosen]])
        self.coefficients = np.linalg.lstsq(design, np.ones(len(y)) if exact else root / root.mean())[0]
        self.size = float(np.abs(y - y.mean()).mean() if exact else root.mean() ** 2)

    def _waves(self, columns: Array, which: Array) -> Array:
        waves = np.empty((len(which), len(columns)))
        for wave, (j, k) in zip(waves, zip(*np.divmod(which, _WAVES))):
            centred = 2 * np.interp(columns[:, j], *self.knots[j]) - 1
            wave[:] = special.eval_legendre(k + 1, centred)
        return waves.T

    def __call__(self, x: Array, mean: Array) -> Array:
        root = self.coefficients[0] + self._waves(np.column_stack([mean, x]), self.chosen) @ self.coefficients[1:]
        return np.maximum(root, 0.3) ** 2 * (self.size or 1.0)


def _knots(column: Array) -> tuple[Array, Array]:
    """Some of a column's values, and their ranks from 0 to 1."""
    levels = np.linspace(0, 1, 33)
    knots, tied = np.unique(np.sort(column)[(levels * (len(column) - 1)).astype(int)], return_inverse=True)
    return knots, np.bincount(tied, levels) / np.bincount(tied)


def _forward(waves: Array, target: Array) -> list[int]:
    """Forward selection, with the threshold that noise passes one time in ten."""
    waves, target, chosen = waves - waves.mean(0), target - target.mean(), list[int]()
    threshold, n = special.ndtri(0.05 / waves.shape[1]) ** 2, len(target)
    while len(chosen) < min(_SPREAD_TERMS, n // 20):
        squares = np.einsum("ij,ij->j", waves, waves)
        gains = (target @ waves) ** 2 / np.where(squares > 1e-6 * n, squares, np.inf)
        best = int(np.argmax(gains >= gains.max() * (1 - 1e-6)))  # rounding must not choose between equals
        if gains[best] * n <= threshold * (target @ target):
            break
        unit = waves[:, best] / np.sqrt(squares[best])
        waves, target = waves - np.outer(unit, unit @ waves), target - unit * (unit @ target)
        chosen.append(best)
    return chosen


@dataclass(frozen=True)
class Fold:
    """A model, and the sorted scores of the rows that it did not see. A high score is a poor prediction."""

    model: Model
    spread: Spread | None
    scores: Array
    #: The mass of the scores from each one on, and a last zero.
    tail: Array

    @classmethod
    def of(cls, model: Model, train: Sample, test: Sample, predicted: Array) -> Fold:
        """The spread is learnt from the model's own rows, as the guarantee needs."""
        if model.classes:
            spread, scores = None, -predicted[np.arange(len(test.y)), test.y]
        else:
            x, y = train.x[:_SPREAD_ROWS], train.y[:_SPREAD_ROWS]
            spread = Spread(x, model.predict(x), y)
            scores = np.abs(test.y - predicted) / spread(test.x, predicted)
        mass = np.ones(len(scores)) if test.cluster is None else 1 / np.bincount(test.cluster)[test.cluster]
        order = np.argsort(scores)
        return cls(model, spread, scores[order], np.r_[np.cumsum(mass[order][::-1])[::-1], 0.0])

    def reaching(self, scores: Array) -> Array:
        """The mass of the held-out scores that are at least these."""
        return self.tail[np.searchsorted(self.scores, scores)]


@dataclass(frozen=True)
class Calibration:
    """The held-out folds. A value is ruled out if the scores that reach its own have a mass within the budget."""

    folds: list[Fold]

    @property
    def units(self) -> int:
        """How many rows or clusters were held out."""
        return round(sum(fold.tail[0] for fold in self.folds))

    def budget(self, alpha: float) -> float:
        """Below zero, the units are too few to rule anything out."""
        return alpha * (self.units + 1) - 1 + 1e-9

    def guaranteed(self, alpha: float) -> float:
        """The least coverage, whatever the data and the learner.

        Each fold gives a p-value, and twice their average, weighted by its units plus one, is a p-value too.
        """
        k = len(self.folds)
        return 1 - alpha if k == 1 else max(1 - 2 * alpha - 2 * (1 - alpha) * (k - 1) / (self.units + k), 0.0)

    def sets(self, x: Array, alpha: float) -> Array:
        """Whether each class is in each row's set."""
        return np.asarray(sum(fold.reaching(-fold.model.predict(x)) for fold in self.folds)) > self.budget(alpha)

    def ends(self, x: Array, alpha: float) -> tuple[Array, Array]:
        """The lower and the upper ends."""
        if self.budget(alpha) < 0:
            return np.full(len(x), -np.inf), np.full(len(x), np.inf)
        means = np.array([fold.model.predict(x) for fold in self.folds])
        spreads = np.array([fold.spread(x, mean) for fold, mean in zip(self.folds, means) if fold.spread])
        return -self._upper(-means, spreads, self.budget(alpha)), self._upper(means, spreads, self.budget(alpha))

    def _upper(self, means: Array, spreads: Array, budget: float) -> Array:
        """A quantile of mean + spread × score over all held-out rows. It lies between the folds' own quantiles."""
        own = [fold.scores[np.argmax(fold.tail[1:] <= budget * fold.tail[0] / self.units)] for fold in self.folds]
        ends = means + spreads * np.array(own)[:, None]
        low, high = ends.min(0), ends.max(0)
        for _ in range(_HALVINGS * (len(own) > 1)):
            middle = (low + high) / 2
            beyond = sum(map(Fold.reaching, self.folds, (middle - means) / spreads)) <= budget
            low, high = np.where(beyond, low, middle), np.where(beyond, middle, high)
        # A response with few values can lie exactly on an end, and rounding must not put it outside.
        return high + 4 * EPS * (np.abs(high) + np.abs(means).max(0))


def units_needed(alpha: float) -> int:
    """The fewest held-out units that can rule a value out."""
    return math.ceil(1 / alpha - 1 - 1e-9)

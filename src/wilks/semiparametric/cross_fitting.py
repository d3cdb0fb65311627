"""What the controls leave of the outcome and the treatments."""

from __future__ import annotations

from typing import Any

import numpy as np

from wilks.core.arrays import Array
from wilks.errors import Note, WilksError
from wilks.learning import folds
from wilks.learning.learners import Sample, as_learner, classifies, name_of
from wilks.semiparametric.effect_data import EffectData
from wilks.semiparametric.sieve import Sieve
from wilks.semiparametric.variation import Variation

MOST_REPEATS = 1000
# Splits matter less in a large sample. From these sizes on, the default is 3 of them, and then 2 of 3 folds.
_LARGER = (3000, 8000)


class CrossFit:
    """``residuals`` is (repeats, rows, responses), with the rows in the table's order.

    Where the default learner had to extrapolate, a row's residuals are scaled down. The scale does not depend on that
    row's own treatment or outcome, so it acts as a weight that is a function of the controls.
    """

    def __init__(self, data: EffectData, learner: Any, count: Any, repeats: Any, seed: int) -> None:
        rows, self.data, self.notes = data.rows, data, list[Note]()
        given, n = Sample(data.controls, data.responses, rows.relative, rows.sampling.cluster), rows.sampling.n
        self.learners, whole = _paired(learner), isinstance(count, int | np.integer) and count == 1
        if repeats is None:
            repeats = 1 if whole else (5, 3, 2)[np.searchsorted(_LARGER, n)]
        if count is None and n > _LARGER[1] and rows.sampling.units >= 100:
            count = 3
        if not (isinstance(repeats, int | np.integer) and 1 <= repeats <= MOST_REPEATS):
            raise WilksError(f"repeats= takes a whole number from 1 to {MOST_REPEATS:,}; got {repeats!r}.")
        order = folds.shuffled([*given.x.T, *given.y.T[::-1], *(part for part in given[2:] if part is not None)], seed)
        sample, self.residuals = given.take(order), np.empty((repeats, *given.y.shape))
        variation = Variation(sample, data.names)
        doubt = np.ones(n)
        for r in range(repeats):
            own = seed * MOST_REPEATS + r
            fold = np.zeros(n, int) if whole else folds.assign(n, sample.cluster, count, own)
            self.folds = int(fold.max()) + 1
            for k in range(self.folds):
                predicted, variance = self._predicted(sample.take((fold != k) | whole), sample.x[fold == k], own)
                held = order[fold == k]
                self.residuals[r, held], doubt[held] = given.y[held] - predicted, np.maximum(doubt[held], variance)
        self.residuals /= doubt[:, None]
        if whole:
            text = "With folds=1 the learner predicts rows that it has seen. That biases the effect unless it is rigid."
            self.notes.append(Note("not_cross_fitted", text))
        if 2 * (p := given.x.shape[1]) > n * (1 - (not whole) / self.folds):
            text = (
                f"With {p:,} columns of controls for {n:,} rows, the interval holds only if a few of them matter. "
                "Supply more rows, or fewer controls."
            )
            self.notes.append(Note("many_controls", text))
        self.notes += variation.notes(self.residuals.mean(0)[order, 1:])

    @property
    def name(self) -> str:
        """What to call the learners."""
        return " and ".join(dict.fromkeys("default" if one is None else name_of(one) for one in self.learners))

    def _predicted(self, train: Sample, x: Array, seed: int) -> tuple[Array, Array]:
        default = any(learner is None for learner in self.learners)
        found, variance = Sieve(train).predict(x) if default else (np.empty((len(x), len(train.y.T))), np.zeros(len(x)))
        for j, values in enumerate(train.y.T):
            if (learner := self.learners[j > 0]) is None:
                continue
            low, high = self.data.responses[:, j].min(), self.data.responses[:, j].max()
            if (classes := 2 * bool(classifies(learner))) and not np.isin(self.data.responses[:, j], (low, high)).all():
                raise WilksError(
                    f"{name_of(learner)} is a classifier, but {[self.data.response_name, *self.data.names][j]!r} has "
                    "more than two values. Use a regressor, or learner=(outcome's, treatments')."
                )
            target = (values == high).astype(int) if classes else values
            model = as_learner(learner, classes=classes, seed=seed).fit(train._replace(y=target))
            found[:, j] = low + (high - low) * model.predict(x)[:, 1] if classes else model.predict(x)
            self.notes += [Note("learner_warning", f"{model.name} gave {text}") for text in model.complaints[:1]]
        return found, variance


def _paired(learner: Any) -> tuple[Any, Any]:
    pair = tuple(learner) if isinstance(learner, tuple | list) else (learner, learner)
    if len(pair) != 2:
        raise WilksError("learner= takes one learner, or two: the outcome's and the treatments'.")
    for one in pair:
        if one is not None:
            name_of(one)
    return pair[0], pair[1]

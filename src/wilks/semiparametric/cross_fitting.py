"""What the controls leave of the outcome and the treatments, and whether that is enough to tell an effect."""

from __future__ import annotations

from typing import Any

import numpy as np

from wilks.core.arrays import Array
from wilks.errors import Note, WilksError, counted
from wilks.learning import folds
from wilks.learning.learners import Sample, as_learner, classifies, name_of
from wilks.semiparametric.effect_data import SUPPLY, EffectData
from wilks.semiparametric.sieve import Sieve

MOST_REPEATS = 1000
# Splits matter less in a large sample. From these sizes on, the default is 3 of them, and then 2 of 3 folds.
_LARGER = (3000, 8000)
_CHECKED_ROWS, _LITTLE_LEFT, _FEW_ROWS = 2500, 0.02, 15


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
        self._require_variation(sample.take(np.arange(min(n, _CHECKED_ROWS))))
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
        for name, values, left in zip(data.names, given.y.T[1:], self.residuals.mean(0).T[1:]):
            self.notes += _scarcity(name, values, left)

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

    def _require_variation(self, sample: Sample) -> None:
        """A learner's own errors can pass for variation, so this is asked of the default one, on rows that it saw.

        Noise leaves about as much in those as in new rows. An exact function leaves far less.
        """
        cut, varying = len(sample.y) * 4 // 5, np.ptp(sample.y, axis=0)[1:] > 0
        sample = Sample(sample.x, sample.y[:, 1:][:, varying])
        if not varying.any():
            return
        predicted, variance = Sieve(sample.take(np.arange(cut))).predict(sample.x)
        left = np.square((sample.y - predicted) / np.maximum(variance, 1)[:, None]) / sample.y.var(0)
        # A treatment that only a few rows had can be learnt by heart, which shows nothing.
        learnt = (sample.y[:cut] != np.median(sample.y[:cut], 0)).sum(0) >= _FEW_ROWS
        seen, new = left[:cut].mean(0), left[cut:].mean(0)
        for k in np.flatnonzero(learnt & ((seen < 1e-7) | ((seen < 1e-3) & (new > 5 * seen) & (cut >= 100)))):
            raise WilksError(
                f"The treatment {self.data.names[np.flatnonzero(varying)[k]]!r} is a function of the controls: they "
                f"explain {100 * (1 - seen[k]):.2f}% of its variance. Its effect is not identified. {SUPPLY}"
            )


def _paired(learner: Any) -> tuple[Any, Any]:
    pair = tuple(learner) if isinstance(learner, tuple | list) else (learner, learner)
    if len(pair) != 2:
        raise WilksError("learner= takes one learner, or two: the outcome's and the treatments'.")
    for one in pair:
        if one is not None:
            name_of(one)
    return pair[0], pair[1]


def _scarcity(name: str, values: Array, left: Array) -> list[Note]:
    """A note if the controls nearly fix a treatment."""
    left, high = left / values.std(), values == values.max()
    share, rows = np.mean(left**2), (left @ left) ** 2 / np.sum(left**4)
    if share < _LITTLE_LEFT:
        cause = f"The controls explain {100 * (1 - share):.2f}% of the variance of {name!r}"
    elif (high | (values == values.min())).all() and share < 0.2:
        cause = f"The controls tell the value of {name!r} in nearly every row"
    elif rows < min(_FEW_ROWS, len(left) / 15):
        cause = f"What the controls leave of {name!r} lies in about {counted(rows, 'row')}"
    else:
        return []
    text = f"{cause}, so the learner's own errors may decide its estimate, and the interval may not hold. {SUPPLY}"
    return [Note("little_variation", text)]

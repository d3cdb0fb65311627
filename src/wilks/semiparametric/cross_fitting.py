"""What the controls leave of the outcome and the treatments."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from wilks.core.arrays import Array
from wilks.errors import Note, WilksError, is_whole
from wilks.inference.folds import assign, shuffled
from wilks.inference.runs import each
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
        self.learners, whole = _paired(learner), is_whole(count, 1, 1)
        if repeats is None:
            repeats = 1 if whole else (5, 3, 2)[np.searchsorted(_LARGER, n)]
        if count is None and n > _LARGER[1] and rows.sampling.units >= 100:
            count = 3
        if not is_whole(repeats, 1, MOST_REPEATS):
            raise WilksError(f"repeats= takes a whole number from 1 to {MOST_REPEATS:,}; got {repeats!r}.")
        order = shuffled([*given.x.T, *given.y.T[::-1], *(part for part in given[2:] if part is not None)], seed)
        sample, self.residuals = given.take(order), np.empty((repeats, *given.y.shape))
        variation = Variation(sample, data.names)
        seeds = [seed * MOST_REPEATS + r for r in range(repeats)]
        dealt = [np.zeros(n, int) if whole else assign(n, sample.cluster, count, own) for own in seeds]
        self.folds, doubt, learners = int(dealt[0].max()) + 1, np.ones(n), self.learners
        names, tasks = [data.response_name, *data.names], list(itertools.product(range(repeats), range(self.folds)))
        levels = [_two_levels(learners[j > 0], values, names[j]) for j, values in enumerate(given.y.T)]

        def held_out(task: tuple[int, int]) -> tuple[Array, Array, list[Note]]:
            held = dealt[task[0]] == task[1]
            return _predicted(learners, levels, sample.take(~held | whole), sample.x[held], seeds[task[0]])

        for (r, k), (predicted, variance, notes) in zip(tasks, each(held_out, tasks, "Splits")):
            held = order[dealt[r] == k]
            self.residuals[r, held], doubt[held] = given.y[held] - predicted, np.maximum(doubt[held], variance)
            self.notes += notes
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


def _two_levels(learner: Any, values: Array, name: str) -> tuple[float, float] | None:
    """For a classifier, the two values that it is to tell apart."""
    if learner is None or not classifies(learner):
        return None
    if not np.isin(values, (values.min(), values.max())).all():
        raise WilksError(
            f"{name_of(learner)} is a classifier, but {name!r} has more than two values. Use a regressor, or "
            "learner=(outcome's, treatments')."
        )
    return values.min(), values.max()


def _predicted(
    learners: tuple[Any, Any], levels: list[tuple[float, float] | None], train: Sample, x: Array, seed: int
) -> tuple[Array, Array, list[Note]]:
    default, notes = any(learner is None for learner in learners), []
    found, variance = Sieve(train).predict(x) if default else (np.empty((len(x), len(train.y.T))), np.zeros(len(x)))
    for j, (values, two) in enumerate(zip(train.y.T, levels)):
        if (learner := learners[j > 0]) is None:
            continue
        target = (values == two[1]).astype(int) if two else values
        model = as_learner(learner, classes=2 if two else 0, seed=seed).fit(train._replace(y=target))
        found[:, j] = two[0] + (two[1] - two[0]) * model.predict(x)[:, 1] if two else model.predict(x)
        notes += [Note("learner_warning", f"{model.name} gave {text}") for text in model.complaints[:1]]
    return found, variance, notes


def _paired(learner: Any) -> tuple[Any, Any]:
    pair = tuple(learner) if isinstance(learner, tuple | list) else (learner, learner)
    if len(pair) != 2:
        raise WilksError("learner= takes one learner, or two: the outcome's and the treatments'.")
    for one in pair:
        if one is not None:
            name_of(one)
    return pair[0], pair[1]

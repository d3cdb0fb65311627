"""A learner's name, or a scikit-learn estimator, as something that fits and predicts arrays."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from wilks.core.arrays import Array, all_finite
from wilks.core.settings import overheard
from wilks.errors import Note, WilksError, quietly, unknown
from wilks.inference.folds import assign
from wilks.inference.runs import each
from wilks.learning import named
from wilks.models.classifier import seeded_copy

# Tuning uses this many folds, or only as many of them as hold out this many rows, and stops after so many losers.
_TUNING_FOLDS, _TUNING_ROWS, _PATIENCE = 4, 1000, 3


class Sample(NamedTuple):
    """Rows to learn from. ``y`` holds numbers, or classes numbered from 0."""

    x: Array
    y: Array
    weights: Array | None = None
    cluster: Array | None = None

    def take(self, rows: Array) -> Sample:
        """Some of the rows."""
        return Sample(self.x[rows], *(None if part is None else part[rows] for part in self[1:]))  # type: ignore[arg-type]


@dataclass(frozen=True)
class Model:
    """A fitted learner."""

    name: str
    estimator: Any
    classes: int
    units: named.Units | None = None
    #: What a user's estimator warned of.
    complaints: tuple[str, ...] = ()

    def predict(self, x: Array) -> Array:
        """The mean in each row, or the probabilities as (rows, classes)."""
        with _guarded(self.name):
            x = self.units.columns(x) if self.units else x
            if self.classes:
                found: Array = np.zeros((len(x), self.classes))
                found[:, self.estimator.classes_] = self.estimator.predict_proba(x)
            else:
                found = np.asarray(self.estimator.predict(x), float).reshape(len(x))
                found = self.units.restored(found) if self.units else found
        if not all_finite(found):
            raise WilksError(f"The learner {self.name} gave predictions that are not finite. Use another.")
        return found


@dataclass(frozen=True)
class Learner:
    """A way to learn. Each fit is made afresh, with any scaling and tuning done on its own rows alone."""

    name: str
    #: The user's estimator, or None for one of the named learners.
    estimator: Any
    #: How many classes there are, or 0 for a regression.
    classes: int
    seed: int

    def fit(self, sample: Sample) -> Model:
        """Fit to these rows. No warning escapes, and any failure is a `WilksError`."""
        with _guarded(self.name) as caught:
            if not np.ptp(sample.y) or not np.ptp(sample.x, axis=0).any():
                return self._fitted(named.constant(bool(self.classes)), sample)
            if self.estimator is not None:
                estimator = self._fitted(self.estimator, sample).estimator
                said = (f"{type(one).__name__}: {_first_line(one)}" for one in caught)
                return Model(self.name, estimator, self.classes, None, tuple(dict.fromkeys(said)))
            units = named.Units(self.name, sample.x, None if self.classes else sample.y)
            sample = sample._replace(x=units.columns(sample.x), y=units.response(sample.y))
            chosen = self._tuned(named.candidates(self.name, sample.x, sample.y, bool(self.classes)), sample)
            return Model(self.name, self._fitted(chosen, sample).estimator, self.classes, units)

    def cross_fit(self, sample: Sample, fold: Array) -> tuple[list[Model], Array]:
        """A model without each fold, and each row's prediction by the model that did not see it.

        Rows in fold -1 are never held out, and their predictions are NaN.
        """
        models = each(lambda k: self.fit(sample.take(fold != k)), range(fold.max() + 1), "Folds")
        predictions = np.full((len(fold), self.classes) if self.classes else len(fold), np.nan)
        for k, model in enumerate(models):
            predictions[fold == k] = model.predict(sample.x[fold == k])
        return models, predictions

    def _fitted(self, estimator: Any, sample: Sample) -> Model:
        estimator = seeded_copy(estimator if np.ptp(sample.y) else named.constant(bool(self.classes)), self.seed)
        estimator.fit(sample.x, sample.y, **({} if sample.weights is None else {_weights(estimator): sample.weights}))
        if self.estimator is None and self.name == "forest":
            estimator.n_jobs = None  # threads would add the trees' predictions in no fixed order
        return Model(self.name, estimator, self.classes)

    def _tuned(self, candidates: list[Any], sample: Sample) -> Any:
        """The candidate with the least held-out squared error. They come simplest first."""
        if len(candidates) == 1:
            return candidates[0]
        n = len(sample.y)
        cluster = sample.cluster if sample.cluster is not None and np.ptp(sample.cluster) else None
        fold = assign(n, cluster, min(_TUNING_FOLDS, n if cluster is None else len(set(cluster))), self.seed)
        used = range(min(fold.max() + 1, -(-_TUNING_ROWS * _TUNING_FOLDS // n)))
        # A tree's best size grows with its rows. What suits the others changes slowly.
        most = None if self.name == "tree" else 5 * _TUNING_ROWS
        splits = [[sample.take(np.flatnonzero(rows)[:most]) for rows in (fold != k, fold == k)] for k in used]
        errors: list[float] = []
        for candidate in candidates:
            errors.append(sum(_error(self._fitted(candidate, train), test) for train, test in splits))
            if len(errors) > np.argmin(errors) + _PATIENCE:
                break
        return candidates[np.argmin(errors)]


def as_learner(given: Any, *, classes: int = 0, seed: int = 0) -> Learner:
    """The learner for a name or an estimator, to tell ``classes`` classes apart or, with 0, to predict a number."""
    name = name_of(given)
    if isinstance(given, str):
        return Learner(name, None, classes, seed)
    if classifies(given) != bool(classes):
        kinds = ("regressor", "classes", False) if classes else ("classifier", "numbers", True)
        raise WilksError(
            "{} is a {}, but the response is taken as {}. Use another learner, or classify={}.".format(name, *kinds)
        )
    if classes and not hasattr(given, "predict_proba"):
        from sklearn.calibration import CalibratedClassifierCV

        given = CalibratedClassifierCV(given, ensemble=False)
    return Learner(name, given, classes, seed)


def name_of(given: Any) -> str:
    """What to call a learner, once it is known to be one."""
    if isinstance(given, str):
        if given not in named.DESCRIPTIONS:
            raise unknown("learner", given, named.DESCRIPTIONS)
        return given
    if isinstance(given, type) or not all(hasattr(given, need) for need in ("fit", "predict", "__sklearn_tags__")):
        raise WilksError(
            "A learner is a name such as 'forest', or an instance of a scikit-learn estimator that predicts, such as "
            f"KNeighborsRegressor(); got {given!r}."
        )
    return name_of(given.steps[-1][1]) if hasattr(given, "steps") else type(given).__name__


def classifies(given: Any) -> bool | None:
    """Whether an estimator is a classifier. A named learner can be either."""
    if isinstance(given, str):
        return None
    from sklearn.base import is_classifier

    with _guarded(name_of(given)):
        return bool(is_classifier(given))


def complaints(name: str, models: Sequence[Model]) -> list[Note]:
    """What an estimator warned of, and in how many of its fits."""
    stalled = [model for model in models if any(said.startswith("ConvergenceWarning") for said in model.complaints)]
    others = [said for model in models for said in model.complaints if not said.startswith("ConvergenceWarning")]
    stall = (
        f"{name} did not converge in {len(stalled)} of {len(models)} fits. The results hold for it as it stopped, but "
        "more iterations or scaled columns may improve it."
    )
    notes = [Note("learner_stopped", stall)] if stalled else []
    return notes + ([Note("learner_warning", f"{name} gave a {others[0]}")] if others else [])


def _weights(estimator: Any) -> str:
    """The option of ``fit`` that takes weights. A pipeline hands them to its last step."""
    steps = getattr(estimator, "steps", None)
    return f"{steps[-1][0]}__{_weights(steps[-1][1])}" if steps else "sample_weight"


def _error(model: Model, test: Sample) -> float:
    truth = test.y[:, None] == np.arange(model.classes) if model.classes else test.y
    squares = np.square(model.predict(test.x) - truth).reshape(len(truth), -1).sum(1)
    return float(squares.sum() if test.weights is None else squares @ test.weights)


def _first_line(message: object) -> str:
    return str(message).strip().partition("\n")[0].rstrip(".: ")[:300] + "."


@contextlib.contextmanager
def _guarded(name: str) -> Iterator[list[Warning]]:
    with overheard() as caught, quietly():
        try:
            yield caught
        except (WilksError, MemoryError):
            raise
        except Exception as error:  # an estimator may raise anything
            remedy = "It takes no weights=, so leave them out or use" if "sample_weight" in str(error) else "Use"
            raise WilksError(f"The learner {name} failed: {_first_line(error)} {remedy} another learner.") from error

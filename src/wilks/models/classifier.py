"""A classifier's scores as log densities of its classes, up to a term that they share."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import special

from wilks.core.arrays import Array
from wilks.errors import WilksError

_WAVES = 6
_MOST_PAIRED = 15


class Features:
    """Each column, its square, waves in its rank, and products of pairs. No unit or origin changes them."""

    def __init__(self, x: Array) -> None:
        self.low, self.high, self.mean = x.min(0), x.max(0), x.mean(0)
        self.sd = np.where(self.high > self.low, x.std(0), np.inf)
        levels = np.linspace(0, 1, 65)
        self.ranks = []
        for column in np.quantile(x, levels, axis=0, method="nearest").T:
            knots, tied = np.unique(column, return_inverse=True)
            self.ranks.append((knots, np.bincount(tied, levels) / np.bincount(tied)))
        raw = self._raw(x)
        self.centre = raw.mean(0)
        raw -= self.centre
        sizes, axes = np.linalg.eigh(raw.T @ raw / len(raw))
        kept = sizes > 1e-8
        self.whitener = axes[:, kept] / np.sqrt(sizes[kept]) if kept.any() else np.zeros((len(sizes), 1))

    def _raw(self, x: Array) -> Array:
        # Beyond the training draws nothing is known, and a square would run away.
        z, d = (np.clip(x, self.low, self.high) - self.mean) / self.sd, x.shape[1]
        i, j = np.triu_indices(d) if d <= _MOST_PAIRED else np.diag_indices(d)
        ranks = np.column_stack([np.interp(column, *table) for column, table in zip(x.T, self.ranks)])
        return np.hstack([z, z[:, i] * z[:, j], *(np.cos(np.pi * k * ranks) for k in range(1, _WAVES + 1))])

    def __call__(self, x: Array) -> Array:
        return (self._raw(x) - self.centre) @ self.whitener


class Scorer:
    """A trained copy of a classifier. The default is a logistic regression on ``Features``."""

    def __init__(self, samples: list[Array], classifier: Any, seed: int) -> None:
        self.model, self.sizes = seeded_copy(_checked(classifier), seed), np.array([len(sample) for sample in samples])
        # Some learners hold out the last rows, or take them in order.
        order = np.random.default_rng(seed).permutation(self.sizes.sum())
        x, labels = np.vstack(samples)[order], np.arange(len(samples)).repeat(self.sizes)[order]
        self.features = Features(x) if classifier is None else None
        x = self.features(x) if self.features else x
        self.model.fit(x, labels)
        #: Without probabilities its scores order the data, but are not on the scale of a log ratio.
        self.probabilistic = hasattr(self.model, "predict_proba")
        self.raw = not self.probabilistic or self._has_logits(x[:200])

    def _decisions(self, x: Array) -> Array:
        scores = np.asarray(self.model.decision_function(x), float)
        return np.column_stack([np.zeros(len(x)), scores]) if scores.ndim == 1 else scores

    def _has_logits(self, x: Array) -> bool:
        """Whether its decisions are the logits of its probabilities, which they then give without rounding."""
        if not hasattr(self.model, "decision_function"):
            return False
        implied, stated = special.softmax(self._decisions(x), axis=1), self.model.predict_proba(x)
        return implied.shape == stated.shape and np.allclose(implied, stated, atol=1e-6)

    def __call__(self, x: Array) -> Array:
        """(rows, classes) scores, with the classes' shares of the training draws taken out."""
        x = self.features(x) if self.features else x
        if self.raw:
            return self._decisions(x) - np.log(self.sizes)
        # N draws cannot tell a probability under 1/N from zero.
        chances = np.asarray(self.model.predict_proba(x), float)
        return np.log(np.maximum(chances, 1 / self.sizes.sum())) - np.log(self.sizes)


def _checked(classifier: Any) -> Any:
    from sklearn.linear_model import LogisticRegression

    if classifier is None:
        return LogisticRegression(tol=1e-6, max_iter=2000)
    scores = hasattr(classifier, "predict_proba") or hasattr(classifier, "decision_function")
    if isinstance(classifier, type) or not (scores and hasattr(classifier, "get_params")):
        raise WilksError(
            "classifier= takes a scikit-learn classifier with predict_proba or decision_function, such as "
            f"LogisticRegression(); got {classifier!r}."
        )
    return classifier


def seeded_copy(estimator: Any, seed: int) -> Any:
    """An unfitted copy of a scikit-learn estimator, with this seed wherever the user gave none."""
    from sklearn.base import clone

    copy = clone(estimator)
    unseeded = [name for name, v in copy.get_params().items() if name.endswith("random_state") and v is None]
    return copy.set_params(**dict.fromkeys(unseeded, seed % 2**32))

"""Held-out losses, and intervals for their means and for the differences between learners."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from wilks.core.arrays import Array
from wilks.errors import WilksError, listing
from wilks.inference.bands import uniform_multiplier
from wilks.learning.learners import Sample, as_learner


def _brier(y: Array, p: Array) -> Array:
    return np.square(p - (y[:, None] == np.arange(p.shape[1]))).sum(1) / 2


def _log(y: Array, p: Array) -> Array:
    # n rows cannot tell a probability much under 1/n from zero, and a tree's zero would make the mean infinite.
    return -np.log(np.maximum(p[np.arange(len(y)), y], 0.5 / len(y)))


class Loss(NamedTuple):
    """How a prediction is scored."""

    name: str
    title: str
    classify: bool
    each: Callable[[Array, Array], Array]
    #: Whether it lies between 0 and 1.
    bounded: bool = False


LOSSES = {
    loss.name: loss
    for loss in (
        Loss("squared", "mean squared error", False, lambda y, mean: (y - mean) ** 2),
        Loss("absolute", "mean absolute error", False, lambda y, mean: np.abs(y - mean)),
        Loss("brier", "Brier score", True, _brier, True),
        Loss("log", "log loss", True, _log),
        Loss("error", "error rate", True, lambda y, p: 1.0 * (p.argmax(1) != y), True),
    )
}


def losses_for(classify: bool) -> list[Loss]:
    """Those for classes or those for numbers, the default first."""
    return [loss for loss in LOSSES.values() if loss.classify == classify]


def chosen_loss(name: Any, classify: bool) -> Loss:
    """The loss that the user asked for."""
    names = [loss.name for loss in losses_for(classify)]
    if name is not None and name not in names:
        kind = "classes" if classify else "numbers"
        raise WilksError(f"For a response of {kind}, loss= takes {listing(names, last='or')}; got {name!r}.")
    return LOSSES[name or names[0]]


def baseline(sample: Sample, fold: Array, classes: int) -> Array:
    """Held-out predictions that use no column: the other folds' mean, or their shares of the classes."""
    return as_learner("linear", classes=classes).cross_fit(sample._replace(x=np.zeros((len(fold), 1))), fold)[1]


class Means:
    """The mean held-out loss of each of some learners. Each has a prediction for every row of ``held``."""

    def __init__(self, loss: Loss, predictions: Sequence[Array], held: Sample, fold: Array) -> None:
        with np.errstate(over="ignore"):
            losses = np.column_stack([loss.each(held.y, predicted) for predicted in predictions])
        if not np.isfinite(losses).all():
            raise WilksError("The held-out losses are too large for a number to hold. Rescale the response.")
        n = len(losses)
        share = np.full(n, 1 / n) if held.weights is None else held.weights / held.weights.sum()
        unit = np.arange(n) if held.cluster is None else np.unique(held.cluster, return_inverse=True)[1]
        shares = np.bincount(unit, share)
        # Work in units of the largest loss, whose square might overflow.
        self.scale = 1.0 if loss.bounded else float(losses.max()) or 1.0
        losses = losses / self.scale
        self.mean, self.df = share @ losses, max(1 / float(shares @ shares) - 1, 1.0)
        self.by_unit, self.by_fold = (_shifts(losses - self.mean, share, group) for group in (unit, fold))
        #: What one more row could add to a mean.
        self.step = (1.0 if loss.bounded else losses.max(0)) * (share @ share)
        self.bounded = loss.bounded

    def _covariance(self, contrasts: Array) -> Array:
        """Of combinations of the means, given as columns.

        Each row both scores one model and trains the others, so the errors of two folds are correlated. For stable
        learners that at most doubles the variance between units. Unstable ones show in the variance between folds.
        """
        units, folds = self.by_unit @ contrasts, self.by_fold @ contrasts
        return units.T @ units + folds.T @ folds

    def intervals(self, alpha: float) -> Array:
        """(learners, 3): each mean and its ends.

        Losses are skewed, so the ends are a gamma's, and the upper one allows for one more loss of the largest size
        (Fay and Feuer 1997).
        """
        widening = (special.stdtrit(self.df, alpha / 2) / special.ndtri(alpha / 2)) ** 2
        variance = widening * self._covariance(np.eye(len(self.mean))).diagonal()
        lower = _gamma_quantile(self.mean, variance, alpha / 2)
        upper = _gamma_quantile(self.mean + self.step, variance + self.step**2, 1 - alpha / 2)
        ends = np.minimum(lower, self.mean), np.clip(upper, self.mean, 1 if self.bounded else np.inf)
        return self.scale * np.column_stack([self.mean, *ends])

    def differences(self, best: int, alpha: float) -> Array:
        """(learners, 3): each mean less the best one, and its ends.

        The best was picked from the data, so a learner's interval is one of a family that holds against all its
        rivals at once.
        """
        m = len(self.mean)
        rows = np.zeros((m, 3))
        for j in set(range(m)) - {best}:
            rivals = [best, *(k for k in range(m) if k not in (j, best))]
            covariance = self._covariance(np.eye(m)[:, [j]] - np.eye(m)[:, rivals])
            # Two learners that agreed in every row so far may still differ in the next.
            covariance += np.eye(m - 1) * (self.step**2 if self.bounded else 0.0)
            if covariance[0, 0] > 0:
                half = np.sqrt(covariance[0, 0]) * uniform_multiplier(covariance, alpha, self.df)[0]
                rows[j] = 0, -half, half
            rows[j] += self.mean[j] - self.mean[best]
        return self.scale * rows


def _shifts(centred: Array, share: Array, group: Array) -> Array:
    """The jackknife's shifts of the means when each group is left out, scaled so that their squares add up."""
    shares = np.bincount(group, share)
    if len(shares) == 1:
        return np.zeros((1, centred.shape[1]))
    sums = np.column_stack([np.bincount(group, share * column) for column in centred.T])
    return sums / np.maximum(1 - shares, 1e-12)[:, None] * np.sqrt(1 - 1 / len(shares))


def _gamma_quantile(mean: Array, variance: Array, level: float) -> Array:
    with np.errstate(all="ignore"):
        quantile = special.gammaincinv(mean**2 / variance, level) * variance / mean
    return np.where(np.isfinite(quantile), quantile, mean)

"""A distance that stretches the directions in which the classes change (Hristache, Juditsky, Polzehl and Spokoiny)."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from wilks.core.arrays import Array
from wilks.structure.adaptive.votes import Cells, brier, calibrated, near, stages
from wilks.structure.neighbours import squared_distances

_MOST_ROWS, _MOST_TESTED, _LEAST_ROWS, _ANCHORS, _FOLDS = 4000, 1500, 40, 250, 4
#: At each round, the least that a direction's squared length may be, beside the longest.
_FLOORS = (0.1, 0.03, 0.01, 0.003)


def learnt(x: Array, y: Array, classes: int) -> Array:
    """The map under which to measure distances, from standardised rows in random order.

    It is the identity unless a learnt map predicts held-out rows better by a standard error.
    """
    x, y = x[:_MOST_ROWS], y[:_MOST_ROWS]
    if len(x) < _LEAST_ROWS or x.shape[1] == 1:
        return np.eye(x.shape[1])
    votes, tested = np.eye(classes, dtype=np.float32)[y], []
    for fold in range(_FOLDS):
        held = np.arange(fold, min(len(x), _MOST_TESTED), _FOLDS)
        rest, counts = np.delete(x, held, 0), np.delete(votes, held, 0)
        maps = [np.eye(x.shape[1]), *list(_rounds(rest, counts, True))[1::2], *list(_rounds(rest, counts, False))[1::2]]
        tested.append([_losses(Cells(rest @ one, counts), x[held] @ one, y[held]) for one in maps])
    losses: Array = np.concatenate(tested, axis=-1)
    losses = losses[np.arange(len(losses)), losses.sum(2).argmin(1)]
    gains = losses[0] - losses
    best = int((gains.mean(1) - gains.std(1) / np.sqrt(gains.shape[1])).argmax())
    return list(_rounds(x, votes, best <= 2))[1::2][(best - 1) % 2] if best else np.eye(x.shape[1])


def _losses(cells: Cells, x: Array, y: Array) -> Array:
    """Each row's loss under each plain rule."""
    found = stages(near(cells, x), cells, None)
    return np.concatenate([brier(calibrated(p, cells, [0, 2, 4]), y) for p, _ in found])


def _rounds(x: Array, votes: Array, diagonal: bool) -> Iterator[Array]:
    """Maps from the mean outer product of the probabilities' gradients, each found in neighbourhoods of the last."""
    (n, d), stretch = x.shape, np.eye(x.shape[1])
    k = min(int(1.5 * n**0.6), n - 1)
    for floor in _FLOORS:
        moved = x @ stretch
        squares = squared_distances(moved[:_ANCHORS], moved)
        weights = np.maximum(np.partition(squares, k, axis=1)[:, k, None] * (1 + 1e-6) + 1e-12 - squares, 0)
        weights /= weights.sum(1, keepdims=True)
        centres = weights @ x
        # One covariance serves every local regression.
        within = (x.T * weights.mean(0)) @ x - centres.T @ centres / len(centres)
        slopes = np.concatenate([weights @ (x * one[:, None]) - centres * (weights @ one)[:, None] for one in votes.T])
        slopes = np.linalg.solve(within + (0.05 * np.trace(within) / d + 1e-6) * np.eye(d), slopes.T)
        lengths, directions = ((slopes**2).sum(1), np.eye(d)) if diagonal else np.linalg.eigh(slopes @ slopes.T)
        if lengths.max() > 1e-12:
            directions = directions * np.sign(directions[np.abs(directions).argmax(0), np.arange(d)])
            stretch = directions * np.sqrt(np.maximum(lengths / lengths.max(), 0) + floor)
        yield stretch

"""Starts that outliers cannot spoil: ordinary fits, reweighted again and again against their own residuals."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from wilks.core.arrays import Array
from wilks.core.objective import Objective
from wilks.core.solver import solve

_STEPS = 15
_KEPT = 3
_QUARTILE = 0.6744897501960817


class Reweighted(NamedTuple):
    """The best distinct fits and then the plain one, each with the typical size of its residuals."""

    theta: Array
    scale: Array


def reweighted(
    objective: Objective,
    first: Array,
    residuals: Callable[[Array], Array],
    columns: Sequence[Array],
    copies: Array,
    least: float,
) -> Reweighted:
    """``residuals`` maps a batch of points to sizes, of which a typical one is at least ``least``.

    Each first weighting favours the rows that are low, high or central in one of ``columns``. The later ones fall
    steeply with the residual, but leave no row out, so that a level of a factor cannot be lost.
    """

    def quantile(values: Array, level: float) -> Array:
        weights = np.broadcast_to(copies, values.shape)
        return np.quantile(values, level, axis=-1, weights=weights, method="inverted_cdf", keepdims=True)

    sides = [np.ones(objective.n, bool)]
    for values in columns:
        distance = np.abs(values - quantile(values, 0.5))
        sides += [values <= quantile(values, 0.7), values >= quantile(values, 0.3), distance <= quantile(distance, 0.7)]
    weights, theta = np.where(sides, 1.0, 1e-12), np.tile(first, (len(sides), 1))
    count, p = copies.sum(), objective.p
    for step in range(_STEPS):
        theta = solve(objective, theta, weights=weights.__getitem__, iterations=8 if step else 50, tolerance=0.1).theta
        sizes, before = np.nan_to_num(residuals(theta), nan=1e150), weights
        if not step:
            plain = theta[0], np.sqrt(np.average(sizes[0] ** 2, weights=copies))
        scale = np.maximum(quantile(sizes, min(0.5 + p / (2 * count), 0.9)) / _QUARTILE, least)
        weights = np.maximum((1 + (sizes / (4 * scale)) ** 2) ** -2.0, 1e-200)
        if np.abs(weights - before).max() < 0.02:
            break

    kept: list[int] = []
    for k in np.argsort(np.minimum(sizes, 3 * scale.min()) ** 2 @ copies, kind="stable"):
        if len(kept) < _KEPT and all(np.abs(weights[k] - weights[j]).max() > 0.2 for j in kept):
            kept.append(k)
    # The residuals of a fit to half the rows are too small, by about Rousseeuw's factor.
    return Reweighted(np.vstack([theta[kept], plain[0]]), np.r_[scale[kept, 0] * (1 + 5 / max(count - p, 1)), plain[1]])

"""Maximising a function that has kinks, where Newton's method has nothing to hold on to."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from wilks.core.arrays import Array

_RESTARTS = 30


def simplex(
    value: Callable[[Array], float], start: Array, spread: Array, lower: Array, upper: Array
) -> tuple[Array, bool]:
    """Nelder-Mead in units of ``spread``. Returns the best point and whether the search settled there.

    A simplex can collapse on a ridge, so it starts afresh, turned another way, until that gains nothing.
    """
    from scipy.optimize import minimize

    free = lower < upper
    k, rng, best = int(free.sum()), np.random.default_rng(0), start

    def point(z: Array) -> Array:
        moved = best.copy()
        moved[free] += z * spread[free]
        return np.clip(moved, lower, upper)

    def loss(z: Array) -> float:
        fall = top - value(point(z))
        return fall if np.isfinite(fall) else np.inf

    # Holding one coordinate can put the start outside the support, which the others may repair.
    nearby = (point(size * rng.normal(size=k)) for size in np.r_[0.0, np.geomspace(1e-9, 3, 150 * k)])
    best = next((candidate for candidate in nearby if np.isfinite(value(candidate))), start)
    top, idle = value(best), 0
    if not (k and np.isfinite(top)):
        return best, True
    for restart in range(_RESTARTS):
        corners = np.linalg.qr(rng.normal(size=(k, k)))[0] * (-0.03) ** (restart % 3)
        options = {
            "initial_simplex": np.vstack([np.zeros(k), corners]),
            "xatol": 1e-7,
            "fatol": 1e-10 + 1e-15 * abs(top),
            "maxfev": 300 * k,
            "adaptive": k > 2,
        }
        found = minimize(loss, np.zeros(k), method="Nelder-Mead", options=options)
        best, top = point(found.x), top - found.fun
        idle = idle + 1 if found.fun > -1e-8 - 1e-14 * abs(top) else 0
        if idle == min(k, 2):
            return best, True
    return best, False

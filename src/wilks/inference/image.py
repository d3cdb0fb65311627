"""The image of an interval under a function of one variable.

An interval for ``exp(β)`` or ``μ²`` is the image of the parameter's own. That keeps its coverage where
the delta method fails, and it never contains impossible values.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from wilks.core.arrays import Array

Function = Callable[[Array], Array]
_POINTS = 129
_MOST_TURNS = 40


def image(function: Function, low: float, high: float, centre: float, scale: float) -> tuple[tuple[float, float], ...]:
    """The values taken on ``[low, high]``, as sorted pieces. ``centre`` and ``scale`` guide the search of a ray."""
    if np.isnan(low) or np.isnan(high):
        return ((np.nan, np.nan),)
    if np.isfinite(high - low):
        x = np.linspace(low, high, _POINTS)
    else:
        outward = np.r_[scale * np.geomspace(1e-2, 1e12, _POINTS), np.inf]
        x = np.unique(np.clip(np.r_[centre - outward, centre, centre + outward], low, high))
    y = function(x)
    rises = np.sign(np.diff(y))
    padded = np.r_[0.0, rises, 0.0]
    # A point beside a turn, or beside values at which the function is undefined, hides an extreme.
    turning = ~np.isnan(y) & ~(padded[:-1] * padded[1:] >= 0) & np.isfinite(x)
    spread = np.ptp(y[np.isfinite(y)]) if np.isfinite(y).any() else 0.0
    for k in np.flatnonzero(turning)[:_MOST_TURNS]:
        sign = padded[k] if not np.isnan(padded[k]) else -padded[k + 1]
        if abs(sign) == 1:
            left, right = (x[j] if np.isfinite(x[j]) else x[k] for j in (max(k - 1, 0), min(k + 1, len(x) - 1)))
            y[k] = _extreme(function, left, right, sign, spread)

    y = y[~np.isnan(y)]
    poles = np.flatnonzero(np.isinf(y[1:]) & (y[1:] == -y[:-1])) + 1
    pieces: list[tuple[float, float]] = []
    for first, last in sorted((float(part.min()), float(part.max())) for part in np.split(y, poles) if len(part)):
        if pieces and first <= pieces[-1][1]:
            pieces[-1] = (pieces[-1][0], max(last, pieces[-1][1]))
        else:
            pieces.append((first, last))
    return tuple(pieces)


def _extreme(function: Function, low: float, high: float, sign: float, spread: float) -> float:
    """Zoom in on a maximum (sign 1) or a minimum. One that never settles is infinite."""
    found = []
    for _ in range(12):
        x = np.linspace(low, high, 17)
        y = np.nan_to_num(sign * function(x), nan=-np.inf, posinf=np.inf, neginf=-np.inf)
        best = int(y.argmax())
        found.append(y[best])
        low, high = x[max(best - 1, 0)], x[min(best + 1, 16)]
    if found[-1] - found[-4] > 1e-3 * spread:
        return sign * np.inf
    return 0.0 if abs(found[-1]) < 1e-10 * spread else sign * found[-1]

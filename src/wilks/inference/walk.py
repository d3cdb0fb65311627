"""The careful search for one end of a profile interval: step outwards by refits, then close in."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from wilks.core.arrays import Array
from wilks.inference.analysis import Analysis
from wilks.inference.constrained import constrained, yardstick
from wilks.inference.sets import End
from wilks.inference.targets import Targets

_REFITS = 150
_FAILURES = 12


class _Point(NamedTuple):
    """A refit. ``x`` is the target's value times the side, so that outwards is always upwards."""

    x: float
    root: float  # the root of the fall, as a share of the cutoff's; it is nearly linear in x
    theta: Array
    met: bool = True
    converged: bool = True


def walk(
    analysis: Analysis, target: Targets, side: int, cutoff: float, horizon: float, inside: Array | None = None
) -> tuple[float, End]:
    """Where the profile of a single target first falls by ``cutoff``, going up (side 1) or down (side -1).

    One that has not done so at ``horizon`` times its natural scale is taken never to. The walk begins at
    the estimate, or at a point known to be ``inside`` the set.
    """
    x, kind = _walk(analysis, target, side, cutoff, horizon, inside)
    return side * x + 0.0, kind


def _walk(
    analysis: Analysis, target: Targets, side: int, cutoff: float, horizon: float, inside: Array | None
) -> tuple[float, End]:
    optimum = analysis.optimum
    (estimate,), gradient = target.at(optimum.theta)
    origin, bound = side * estimate, float(target.upper[0] if side > 0 else -target.lower[0])
    se = float(yardstick(analysis, gradient)[0]) or 1e-3 * abs(origin) or 1e-3
    scale, closeness = max(se, abs(origin)), 1e-8 + optimum.at.rounding[0] / cutoff
    # A value that cannot be used itself is approached by factors: zero, seen from infinity, or a singular bound.
    pole = 0.0 if optimum.start is not None and origin < 0 < bound else np.inf
    inner = before = _Point(origin, 0.0, optimum.theta)
    if inside is not None:
        fall = optimum.value - optimum.objective.value(inside[None])[0]
        inner = before = _Point(side * target.at(inside)[0][0], np.sqrt(max(fall, 0) / cutoff), inside)
    outer: _Point | None = None
    stride, history, failures = se * np.sqrt(2 * cutoff / optimum.at.unit[0]), [inner], 0

    for count in range(_REFITS):
        if pole - inner.x < (1e-4 if optimum.objective.rugged else 1e-13) * abs(pole - origin) < np.inf:
            inner, pole = (inner._replace(x=bound) if pole == bound else inner), np.inf
        if inner.x >= bound:
            return bound, End.AT_BOUND
        x = min(inner.x + stride, bound, inner.x + 0.97 * (pole - inner.x))
        if outer is not None:
            x = min(x, _between(inner, outer, history, count, pole))
        point = _refit(analysis, target, side, cutoff, x, inner, before)
        resolution = (1e-3 if optimum.objective.rugged else 1e-9) * min(
            se, max(abs(x), 1e-6 * se * (optimum.start is None))
        ) + 1e-15 * abs(x)

        if point.root < 1 and not point.met and point.converged and point.x < inner.x + 1e-3 * (x - inner.x):
            return max(point.x, inner.x), End.AT_BOUND  # the target's own range ends here
        if point.root < 1 and not point.met and origin < 0 <= x and abs(point.x) < 1e-3 * se:
            return 0.0, End.AT_BOUND  # as for a length, which has no slope at zero
        if abs(point.root - 1) < closeness and point.converged:
            return point.x, End.FOUND
        if point.root < 1 and point.x > inner.x:
            before, inner, gone = inner, point, point.x - origin
            levelled = gone > 1e3 * scale and inner.root - before.root < 1e-3 * (1 - inner.root)
            if outer is None and bound == np.inf and (levelled or gone > horizon * scale):
                return np.inf, End.OPEN
            stride = min(max(1.1 * gone * (1 / max(inner.root, 0.2) - 1), 2 * stride * (count > 0)), 4 * gone)
            history.append(point)
        elif point.converged and np.isfinite(point.root) and point.x > inner.x:
            outer = point
            history.append(point)
        elif x == bound != pole:
            pole = bound
        elif np.isinf(point.root):
            outer = point._replace(x=x)  # outside the model, unless the start was only too far away
        else:
            stride, failures = (x - inner.x) / 4, failures + 1
            if stride < resolution or failures > _FAILURES:
                return np.nan, End.FAILED
        if outer is not None and outer.x - inner.x < resolution:
            if point.theta is outer.theta:
                return (outer.x if np.isfinite(outer.root) else inner.x), End.FOUND
            # The outer point may have been a poor local optimum. Look again from close by.
            outer, stride = None, 2 * resolution
    return np.nan, End.FAILED


def _refit(
    analysis: Analysis, target: Targets, side: int, cutoff: float, x: float, inner: _Point, before: _Point
) -> _Point:
    """The best of the refits that start at the last point inside the set and on the line through the last two."""
    starts = [inner.theta]
    if inner is not before:
        starts.append(inner.theta + (inner.theta - before.theta) * (x - inner.x) / (inner.x - before.x))
    if analysis.optimum.start is not None:
        starts.append(analysis.optimum.start)
    which = np.zeros((len(starts), 1), int)
    fits = constrained(analysis, target, which, which + side * x, np.array(starts))
    best = int(np.argmin(fits.fall + np.where(fits.met, 0.0, 1e100) - 1e-6 * cutoff * fits.converged))
    root = np.sqrt(max(fits.fall[best], 0) / cutoff)
    return _Point(side * fits.reached[best, 0], root, fits.theta[best], fits.met[best], fits.converged[best])


def _between(inner: _Point, outer: _Point, history: list[_Point], count: int, pole: float) -> float:
    """The secant through the last two points if it stays in the bracket, with a bisection now and then."""
    if pole - inner.x > 3 * (pole - outer.x) > 0:
        return pole - np.sqrt((pole - inner.x) * (pole - outer.x))
    if np.isinf(outer.root):
        return (inner.x + outer.x) / 2
    (a, b), middle = history[-2:], (inner.x + outer.x) / 2
    if a.root == b.root or (count > 6 and count % 2):
        return middle
    guess = b.x + (1 - b.root) * (a.x - b.x) / (a.root - b.root)
    return guess if inner.x < guess < outer.x else middle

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
# A profile that has not crossed the cutoff at this many times its natural scale is taken never to.
_HORIZON = 1e6
_ONLY = np.zeros((2, 1), int)


class _Point(NamedTuple):
    distance: float
    root: float  # the signed root of the fall, as a share of the cutoff's; it is nearly linear in distance
    theta: Array


def walk(analysis: Analysis, target: Targets, side: int, cutoff: float) -> tuple[float, End]:
    """Where the profile of a single target first falls by ``cutoff``, going up (side 1) or down (side -1)."""
    optimum = analysis.optimum
    (estimate,), gradient = target.at(optimum.theta)
    bound = float(target.upper[0] if side > 0 else target.lower[0])
    room = abs(bound - estimate)
    if room == 0:
        return bound, End.AT_BOUND
    se = float(yardstick(analysis, gradient)[0]) or 1e-3 * abs(estimate) or 1e-3
    scale = max(se, abs(estimate))
    inner = before = _Point(0.0, 0.0, optimum.theta)
    outer: _Point | None = None
    stride, history = se * np.sqrt(2 * cutoff / optimum.at.unit[0]), []

    for count in range(_REFITS):
        distance = min(inner.distance + stride, room)
        if outer is not None:
            distance = min(distance, _between(inner, outer, history, count))
        slope = (inner.theta - before.theta) / ((inner.distance - before.distance) or 1.0)
        starts = np.array([inner.theta, inner.theta + slope * (distance - inner.distance)])[: 1 + slope.any()]
        value = bound if distance == room else estimate + side * distance
        fits = constrained(analysis, target, _ONLY[: len(starts)], np.full((len(starts), 1), value), starts)
        best = int(np.argmin(fits.fall + np.where(fits.met, 0.0, 1e100)))
        point = _Point(side * (fits.reached[best, 0] - estimate), np.sqrt(max(fits.fall[best], 0) / cutoff), fits.theta[best])
        resolution = 1e-9 * min(se, max(distance, 1e-6 * se)) + 1e-15 * abs(value)

        if point.root < 1 and not fits.met[best] and fits.converged[best] and point.distance < inner.distance + 1e-3 * (distance - inner.distance):
            return estimate + side * max(point.distance, inner.distance), End.AT_BOUND
        if abs(point.root - 1) < 1e-8 + optimum.at.rounding[0] / cutoff and fits.converged[best]:
            return estimate + side * point.distance, End.FOUND
        if point.root < 1 and point.distance > inner.distance:
            before, inner = inner, point
            if inner.distance >= room * (1 - 1e-12):
                return bound, End.AT_BOUND
            levelled = inner.distance > 1e3 * scale and inner.root - before.root < 1e-3 * (1 - inner.root)
            if outer is None and room == np.inf and (levelled or inner.distance > _HORIZON * scale):
                return side * np.inf, End.OPEN
            stride = min(max(1.1 * inner.distance * (1 / max(inner.root, 0.2) - 1), 2 * stride * (count > 0)), 4 * inner.distance)
            history.append(point)
        elif fits.converged[best] and np.isfinite(point.root) and point.distance > inner.distance:
            outer = point
            history.append(point)
        else:
            # A refit that fails, or starts outside the model, may only have started too far away.
            stride = (distance - inner.distance) / 4
            if stride < resolution:
                if room - inner.distance < 1e-6 * se:
                    return bound, End.AT_BOUND
                return (np.nan, End.FAILED) if np.isfinite(point.root) else (estimate + side * inner.distance, End.FOUND)
        if outer is not None and outer.distance - inner.distance < resolution:
            if point is outer:
                return estimate + side * outer.distance, End.FOUND
            # The outer point may have been a poor local optimum. Look again from close by.
            outer, stride = None, 2 * resolution
    return np.nan, End.FAILED


def _between(inner: _Point, outer: _Point, history: list[_Point], count: int) -> float:
    """The secant through the last two points if it stays in the bracket, with a bisection now and then."""
    a, b = history[-2:] if len(history) > 1 else (inner, outer)
    middle = (inner.distance + outer.distance) / 2
    if a.root == b.root or (count > 6 and count % 2):
        return middle
    guess = b.distance + (1 - b.root) * (a.distance - b.distance) / (a.root - b.root)
    return guess if inner.distance < guess < outer.distance else middle

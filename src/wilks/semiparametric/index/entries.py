"""Named parameters for a span: a unit vector for one direction, and for several the basis that anchors fix."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from wilks.core.arrays import Array


def unit(vectors: Array) -> Array:
    """Each row at length 1, with its largest entry positive."""
    vectors = vectors / np.take_along_axis(vectors, np.abs(vectors).argmax(1)[:, None], 1)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def best_anchors(standardised: Array) -> list[int]:
    """The columns that best tell the directions apart, by pivoting."""
    left, chosen = np.linalg.qr(standardised.T)[0], []
    for _ in standardised:
        chosen.append(int((left**2).sum(1).argmax()))
        pivot = left[chosen[-1]] / np.linalg.norm(left[chosen[-1]])
        left = left - np.outer(left @ pivot, pivot)
    return sorted(chosen)


class _Pair(NamedTuple):
    """An entry, the length of some others, and the covariance of the two."""

    value: float
    length: float
    covariance: Array

    @classmethod
    def of(cls, vector: Array, covariance: Array, k: int, some: Array) -> _Pair:
        length = float(np.linalg.norm(vector[some]))
        axes = np.array([np.arange(len(vector)) == k, vector * some / (length or 1.0)])
        return cls(float(vector[k]), length, axes @ covariance @ axes.T)

    def angles(self, quantile: float) -> tuple[float, float]:
        """The ends of Fieller's set for the angle whose tangent is their ratio."""
        value, length, covariance = self
        angle, radius = math.atan2(value, length), math.hypot(value, length)
        turn = np.array([[length, -value], [value, length]]) / (radius or 1.0)
        (across, both), (_, along) = quantile**2 * turn @ covariance @ turn.T
        # If neither the entry nor the pair is clear of zero, the set wraps round the circle.
        wraps = radius**2 <= along and value**2 <= quantile**2 * covariance[0, 0]
        if wraps or not (square := both**2 + abs(across) * (radius**2 - along)) >= 0:
            return -math.inf, math.inf
        root, across = math.sqrt(square), abs(across)
        return angle - math.atan2(across, root - both), angle + math.atan2(across, root + both)


class Entry:
    """One entry of a unit vector, as the sine of the angle that it makes with the length of the others.

    Both are near Gaussian where the entry itself is not, as when it is near 1, so Fieller's method applies. Noise makes
    the others look longer than they are, so the set covers their length both with and without that excess.
    """

    def __init__(self, vector: Array, covariance: Array, k: int) -> None:
        others, clear = np.arange(len(vector)) != k, vector**2 > 16 * covariance.diagonal()
        self._all, self._clear = (_Pair.of(vector, covariance, k, some) for some in (others, others & clear))
        self._excess = max(covariance.diagonal()[others].sum() - self._all.covariance[1, 1], 0.0)

    def ends(self, quantile: float) -> tuple[float, float]:
        """Of the values whose statistic is within this quantile."""
        pair = self._all
        arm = quantile * math.sqrt(abs(pair.covariance[1, 1]))
        least = math.sqrt(max(max(pair.length - arm, 0.0) ** 2 - self._excess, 0.0))
        # The second length has ``least`` just inside its own interval.
        shorter = pair._replace(length=min(pair.length, least + 0.999 * arm))
        angles = [*pair.angles(quantile), *shorter.angles(quantile)]
        # The others are at least as long as those among them that are clear of zero.
        most = min(max(map(abs, self._clear.angles(quantile + 1))), math.pi / 2)
        low, high = np.sin(np.clip([min(angles), max(angles)], -most, most))
        return float(low), float(high)

    def statistic(self, value: float) -> float:
        """The least quantile whose set holds this value."""
        if value == 0:
            return float(abs(self._all.value) / np.sqrt(self._all.covariance[0, 0]))
        low, high = -20.0, 20.0
        for _ in range(50):
            lower, upper = self.ends(math.exp(middle := (low + high) / 2))
            low, high = (low, middle) if lower <= value <= upper else (middle, high)
        return math.exp(high)

"""Named parameters for a span: a unit vector for one direction, and for several the basis that anchors fix."""

from __future__ import annotations

import math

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


class Entry:
    """One entry of a unit vector, as the sine of the angle that it makes with the length of the others.

    Both are near Gaussian where the entry itself is not, as when it is near 1, so Fieller's method applies. Noise makes
    the others look longer than they are, so the set covers their length both with and without that excess.
    """

    def __init__(self, vector: Array, covariance: Array, k: int) -> None:
        own = np.eye(len(vector))[k]
        others = vector * (1 - own)
        length = float(np.linalg.norm(others))
        axes = np.array([own, others / (length or 1.0)])
        self._covariance, self._value = axes @ covariance @ axes.T, float(vector[k])
        self._length, self._excess = length, max(covariance.diagonal() @ (1 - own) - self._covariance[1, 1], 0.0)

    def ends(self, quantile: float) -> tuple[float, float]:
        """Of the values whose statistic is within this quantile."""
        arm = quantile * math.sqrt(abs(self._covariance[1, 1]))
        least = math.sqrt(max(max(self._length - arm, 0.0) ** 2 - self._excess, 0.0))
        # The second length has ``least`` just inside its own interval.
        lengths = (self._length, min(self._length, least + 0.999 * arm))
        angles = [angle for length in lengths for angle in self._angles(length, quantile)]
        low, high = np.sin(np.clip([min(angles), max(angles)], -math.pi / 2, math.pi / 2))
        return float(low), float(high)

    def _angles(self, length: float, quantile: float) -> tuple[float, float]:
        angle, radius = math.atan2(self._value, length), math.hypot(self._value, length)
        turn = np.array([[length, -self._value], [self._value, length]]) / (radius or 1.0)
        (across, both), (_, along) = quantile**2 * turn @ self._covariance @ turn.T
        if not (square := both**2 + abs(across) * (radius**2 - along)) >= 0 or not radius:
            return -math.inf, math.inf
        root, across = math.sqrt(square), abs(across)
        return angle - math.atan2(across, root - both), angle + math.atan2(across, root + both)

    def statistic(self, value: float) -> float:
        """The least quantile whose set holds this value."""
        if value == 0:
            return float(abs(self._value) / np.sqrt(self._covariance[0, 0]))
        low, high = -20.0, 20.0
        for _ in range(50):
            lower, upper = self.ends(math.exp(middle := (low + high) / 2))
            low, high = (low, middle) if lower <= value <= upper else (middle, high)
        return math.exp(high)

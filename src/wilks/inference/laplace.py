"""The mode of a log density over all of space, and the Gaussian that matches it there."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from wilks.core.arrays import Array

#: Maps (B, d) points to (B,) values: minus infinity outside the support, and never NaN.
LogDensity = Callable[[Array], Array]
_ROUNDS = 8
_LADDER = 2.0 ** np.arange(-24, 25)
# In standard deviations. A step this long is not misled by rounding, nor much by a kink.
_STEP = 0.1


class Laplace(NamedTuple):
    """``mode + root @ z``, with z standard normal."""

    mode: Array
    root: Array
    value: float
    #: The mode is a peak with a curvature. If not, ``root`` gives only rough widths.
    regular: bool

    @property
    def log_integral(self) -> float:
        """The log of the density's integral, if it were this Gaussian."""
        return float(self.value + len(self.mode) * np.log(2 * np.pi) / 2 + np.linalg.slogdet(self.root)[1])

    def standard(self, points: Array) -> Array:
        """The z of each point."""
        return np.linalg.solve(self.root, (points - self.mode).T).T

    def efficiency(self, density: LogDensity, rng: np.random.Generator, count: int = 2000) -> float:
        """The effective share of its draws as an importance sample: 1 if the density is this Gaussian."""
        z = rng.normal(size=(count, len(self.mode)))
        logs = density(self.mode + z @ self.root.T) + (z * z).sum(1) / 2
        weights = np.exp(logs - logs.max())
        return float(weights.mean() ** 2 / (weights**2).mean())


def laplace(density: LogDensity, start: Array, root: Array) -> Laplace:
    """Climb from ``start``, in coordinates that begin as the columns of ``root`` and are whitened at each round."""
    mode, regular = start, False
    for _ in range(_ROUNDS):
        if not regular:
            root = root * _widths(density, mode, root)
        step = _climb(density, mode, root)
        mode = mode + root @ step
        curvature = _curvature(density, mode, root)
        if not np.isfinite(curvature).all():
            regular = False
            continue
        sizes, axes = np.linalg.eigh(curvature)
        regular = bool(sizes[0] > 1e-6)
        # The symmetric root keeps each axis as near as it can be to the one before.
        root = root @ (axes / np.sqrt(np.maximum(np.abs(sizes), 1e-6))) @ axes.T
        if regular and np.abs(sizes - 1).max() < 0.02 and np.abs(step).max() < 0.01:
            return Laplace(mode, root, float(density(mode[None])[0]), True)
    return Laplace(mode, root * _widths(density, mode, root), float(density(mode[None])[0]), False)


def _widths(density: LogDensity, point: Array, root: Array) -> Array:
    """How far along each column the density falls by about a half: on the nearer side, unless that is a wall."""
    d = len(point)
    moves = np.multiply.outer(np.outer([1, -1], _LADDER), root.T)
    falls = density(point[None])[0] - density(point + moves.reshape(-1, d)).reshape(2, -1, d)
    far = falls > 0.4
    far[:, -1] = True
    first = far.argmax(1)
    wall = np.isinf(np.take_along_axis(falls, first[:, None], 1)).any((0, 1))
    return _LADDER[np.where(wall, first.max(0), first.min(0))]


def _climb(density: LogDensity, point: Array, root: Array) -> Array:
    from scipy.optimize import minimize

    d, top, h = len(point), density(point[None])[0], 1e-3
    stencil = np.vstack([np.zeros(d), h * np.eye(d), -h * np.eye(d)])

    def loss(z: Array) -> tuple[float, Array]:
        falls = top - density(point + (z + stencil) @ root.T)
        if not np.isfinite(falls[0]):
            return 1e10, np.zeros(d)
        slope = (falls[1 : d + 1] - falls[d + 1 :]) / (2 * h)
        return falls[0], np.where(np.isfinite(slope), slope, 0.0)

    found = minimize(loss, np.zeros(d), jac=True, method="L-BFGS-B", options={"maxfun": 200 + 20 * d, "ftol": 1e-13})
    return found.x if loss(found.x)[0] < 0 else np.zeros(d)


def _curvature(density: LogDensity, point: Array, root: Array) -> Array:
    """Minus the Hessian in z, from second differences along each axis and each sum of two."""
    d, steps = len(point), _STEP * root.T
    i, j = np.triu_indices(d, 1)
    moves = np.vstack([steps, steps[i] + steps[j]])
    bends = (2 * density(point[None])[0] - density(point + moves) - density(point - moves)) / _STEP**2
    matrix = np.diag(bends[:d])
    matrix[i, j] = matrix[j, i] = (bends[d:] - bends[i] - bends[j]) / 2
    return matrix

"""The minimum and the level sets of Q(θ) = Σ (y_i - a_i'θ)² / (σ_i² + Σ_j τ_ij² θ_j²)."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from wilks.core.arrays import EPS, Array, blocks, nonzero, triangular
from wilks.instrumented.anderson_rubin import Pieces

_ROUNDS = 500
LINE: Pieces = ((-np.inf, np.inf),)


class Measured(NamedTuple):
    """The operator (n, p) and y, with the variances of their noise in the same shapes."""

    operator: Array
    y: Array
    operator_variance: Array
    variance: Array

    def noise(self, theta: Array) -> Array:
        """The variance of each residual."""
        return self.variance + np.einsum("ij,j->i", self.operator_variance, theta**2)

    def row_noise(self, scale: Array) -> Array:
        """The mean variance in each row of ``operator / scale``. Unlike a product, einsum copies no broadcast array."""
        return np.asarray(np.einsum("ij,j->i", self.operator_variance, 1 / scale**2) / len(scale))

    def column_noise(self, weights: Array) -> Array:
        """The weighted sum of the variances in each column."""
        return np.asarray(np.einsum("i,ij->j", weights, self.operator_variance))

    def pulls(self, theta: Array) -> Array:
        """The residuals over their standard deviations. At the true θ they are independent standard normals."""
        return (self.y - self.operator @ theta) / np.sqrt(self.noise(theta))


def _factor(rows: Callable[[slice], Array], variance: Array, p: int) -> Array:
    """The triangular factor of some rows over their standard deviations, from those of blocks of them."""
    parts = blocks(len(variance), max(4096, 20 * p))
    factors = [triangular(rows(some) / np.sqrt(variance[some, None])) for some in parts]
    return factors[0] if len(factors) == 1 else triangular(np.vstack(factors))


class Spectrum(NamedTuple):
    """The singular values and right vectors of ``operator / scale``, with rows scaled to an equal noise too."""

    values: Array
    right: Array
    scale: Array
    #: The largest singular value that noise alone would give, and that rounding would.
    edge: float
    rounding: float

    @classmethod
    def of(cls, data: Measured) -> Spectrum:
        """Columns are scaled by their noise, and an exact one as if it had very little."""
        (n, p), scale = data.operator.shape, np.sqrt(data.operator_variance.mean(0))
        size = nonzero(np.maximum(data.operator.max(0), -data.operator.min(0)))
        if scale.any():
            scale = np.where(scale > 0, scale, 1e-7 * size)
        else:  # θ keeps its own metric, unless its coordinates are plainly in different units
            scale = size if size.max() > 1e6 * size.min() else np.ones(p)
        noise = data.row_noise(scale)
        rows = noise if noise.any() else data.variance
        rows = np.where(rows > 0, rows, rows[rows > 0].min())
        factor = _factor(lambda some: data.operator[some] / scale, rows, p)
        _, values, right = np.linalg.svd(factor, full_matrices=False)
        edge = np.sqrt((data.column_noise(1 / rows) / scale**2).max()) + np.sqrt(p * (noise / rows).max())
        return cls(values, right, scale, float(edge), float(values[0] * EPS * max(n, p) ** 0.5 * 8))

    def span(self, rank: int) -> Array:
        """(p, rank): the best determined directions of θ."""
        return self.right[:rank].T / self.scale[:, None]


class Ratio(NamedTuple):
    """Q with its weights held: ``(|a - b|² + left) / (floor + Σ shares a²)``, where ``θ = axes @ a``.

    That is Q itself if every row has the same noise, up to a factor.
    """

    axes: Array
    b: Array
    left: float
    shares: Array
    floor: float

    @classmethod
    def near(cls, data: Measured, span: Array, theta: Array, *, balanced: bool) -> Ratio:
        """For θ within ``span``. If ``balanced``, the noise is averaged so that the slope at θ is that of Q."""
        noise = data.noise(theta)
        factor = _factor(lambda some: np.column_stack([data.operator[some] @ span, data.y[some]]), noise, len(span))
        k, mass = span.shape[1], data.pulls(theta) ** 2 * balanced + 1e-12
        weights, axes = mass / mass.sum() / noise, span @ np.linalg.inv(factor[:k, :k])
        _, sizes, turn = np.linalg.svd(np.sqrt(data.column_noise(weights))[:, None] * axes, full_matrices=False)
        left = float((factor[k:, k] ** 2).sum())
        return cls(axes @ turn.T, turn @ factor[:k, k], left, sizes**2, float(weights @ data.variance))

    def least(self) -> float:
        """The minimum, which is an eigenvalue."""
        matrix, cross = np.diag(np.r_[self.left * self.shares, 0.0]), np.sqrt(self.left) * self.shares * self.b
        matrix[-1], matrix[:-1, -1] = np.r_[cross, self.floor + self.shares @ self.b**2], cross
        return self.left / float(np.linalg.eigvalsh(matrix)[-1])

    def centre(self, level: float) -> Array:
        """The middle, in a, of the set where the ratio is below ``level``."""
        return self.b / (1 - level * self.shares)

    def room(self, level: float) -> float:
        """That set is ``Σ (1 - level shares) (a - centre)² ≤ room``."""
        return float(level * (self.floor + (self.shares * self.b) @ self.centre(level)) - self.left)

    def pieces(self, k: int, level: float) -> Pieces:
        """The values that θ_k takes in that set."""
        bends, room = 1 - level * self.shares, self.room(level)
        middle, reach = float(self.axes[k] @ self.centre(level)), float((self.axes[k] ** 2 / bends).sum())
        arm, open_ways = float(np.sqrt(abs(room * reach))), (bends <= 0).sum()
        if not open_ways:
            return ((middle - arm, middle + arm),) if room >= 0 else ()
        return ((-np.inf, middle - arm), (middle + arm, np.inf)) if open_ways == 1 and max(room, reach) < 0 else LINE

    def profile(self, k: int, value: float, least: float) -> float:
        """The least ratio at which θ_k has this value, found on a log scale."""
        low, high = -40.0, 40.0
        for _ in range(44):
            middle = (low + high) / 2
            inside = any(a <= value <= b for a, b in self.pieces(k, least + np.exp(middle)))
            low, high = (low, middle) if inside else (middle, high)
        return least + float(np.exp(high))


class Solution(NamedTuple):
    """The estimate and the ratio round it. ``excess`` is the factor by which the residuals' variance was raised."""

    theta: Array
    ratio: Ratio
    least: float
    excess: float
    covariance: Array
    converged: bool


def solve(data: Measured, spectrum: Spectrum, k: int) -> Solution:
    """Total least squares within the k clearest directions, reweighted until the weights settle.

    What a truncation drops of the signal stays in the residuals. It counts as more noise in y, and not in the operator.
    """
    (n, p), span = data.operator.shape, spectrum.span(k)
    theta, converged = np.zeros(p), False
    for step in range(_ROUNDS):
        ratio = Ratio.near(data, span, theta, balanced=step > 0 and k == p)
        least = ratio.least()
        if raised := k < p and least > n - k > 0:
            least = float(n - k)
            ratio = ratio._replace(floor=ratio.floor - ratio.room(least) / least)
        a = ratio.centre(least)
        move, errors = ratio.axes @ a - theta, np.linalg.norm(ratio.axes, axis=1)
        if converged := step > 0 and bool((np.abs(move) <= 1e-8 * errors + 1e-12 * np.abs(theta)).all()):
            break
        if not np.isfinite(move).all():
            break
        theta = theta + move * (1 if step < 20 else 0.3)
    excess = ratio.floor + float(ratio.shares @ a**2) if raised else 1.0
    # The scores' variance, in which the operator's noise meets the residuals (Gleser 1981).
    along = ratio.shares * a
    meat = (excess + _unseen(data, spectrum, k, theta)) * np.eye(k) + (n - k if raised else -least) * np.outer(
        along, along
    )
    bread = ratio.axes / (1 - least * ratio.shares)
    return Solution(theta, ratio, least, excess, bread @ meat @ bread.T, converged)


def _unseen(data: Measured, spectrum: Spectrum, k: int, theta: Array) -> float:
    """The variance that the operator's noise draws from the dropped part of θ, which no residual shows.

    Each dropped direction is taken to hold as much of θ as the last third of those kept do on average.
    """
    last = spectrum.right[2 * k // 3 : k] @ (theta * spectrum.scale)
    rows = data.row_noise(spectrum.scale) / data.noise(theta)
    return float((len(theta) - k) * (last**2).mean() * rows.mean())

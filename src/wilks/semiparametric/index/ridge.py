"""The fit of g(Bz) from a given start: a penalised link, and Gauss-Newton steps for B with that link profiled out."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from wilks.core.arrays import Array
from wilks.semiparametric.index.bases import Basis, Columns, laid_over

_STRENGTHS = 10.0 ** np.arange(-10, 8.1, 0.25)
#: Plain generalised cross-validation now and then undersmooths badly, so each parameter counts for this many.
_CAUTION = 1.4
#: Noise below this share of the response's variance is rounding.
ROUNDING = 1e-14


@dataclass(frozen=True)
class Ridge:
    """A function of z through the orthonormal rows of ``directions``."""

    directions: Array
    basis: Basis
    coefficients: Array

    def __call__(self, z: Array) -> Array:
        return self.link(self.directions @ z)[0]

    def link(self, t: Array) -> tuple[Array, Array]:
        """The link's values and slopes."""
        if not t.shape[1]:
            return np.zeros(0), t
        return self.basis.at(t).curve(self.coefficients)


@dataclass(frozen=True)
class Fitted:
    """A ridge and how it fits its rows."""

    ridge: Ridge
    columns: Columns
    #: The penalty at its strength, the inverse of the link's penalised Gram matrix, and its effective parameters.
    penalty: Array
    inverse: Array
    edf: float
    weights: Array
    residuals: Array
    slopes: Array
    #: How many rows are worth one independent row.
    overlap: float = 1.0
    converged: bool = True

    @property
    def noise(self) -> float:
        """The weighted mean squared residual."""
        return float(self.weights @ self.residuals**2) / len(self.residuals) + ROUNDING

    @property
    def loss(self) -> float:
        """The penalised sum of squares."""
        c = self.ridge.coefficients
        return float(self.weights @ self.residuals**2 + c @ self.penalty @ c)

    @property
    def score(self) -> float:
        """An estimate of the error in new rows, which compares fits with unlike links."""
        return float(self.noise / spare(self.overlap * self.edf, len(self.residuals)) ** 2)


def spare(edf: Array | float, n: int) -> Array:
    """The share of the rows that a fit's parameters leave unspent."""
    return np.maximum(1 - _CAUTION * edf / n, 1e-3)


def trust(z: Array) -> Array:
    """Each row's weight: 1, but less for a row far from the others, which could otherwise steer a direction alone.

    It depends on the columns only, so it adds no bias.
    """
    usual = len(z) + 3 * np.sqrt(2 * len(z))
    return (usual / np.maximum(np.einsum("jn,jn->n", z, z), usual)) ** 2


def orthonormal(directions: Array) -> Array:
    """The nearest orthonormal rows, so that the indices turn as little as they can."""
    if len(directions) == 1:
        return directions / np.linalg.norm(directions)
    left, _, right = np.linalg.svd(directions, full_matrices=False)
    return left @ right


def complement(directions: Array) -> Array:
    """Orthonormal rows for the rest of the space."""
    return np.linalg.svd(directions)[2][len(directions) :]


def jacobian(slopes: Array, rest: Array) -> Array:
    """How each row's fit moves as each direction tilts towards each of the other coordinates, ``rest``."""
    return (slopes[:, None] * rest).reshape(-1, rest.shape[1])


def tuned(z: Array, y: Array, directions: Array, fine: bool = False, overlap: float = 1.0) -> Fitted:
    """The link along these directions, with a new basis and the strength that generalised cross-validation chooses."""
    basis = laid_over(t := directions @ z, fine)
    columns, n, weights = basis.at(t), len(y), trust(z)
    gram, products = columns.normal(y, weights)
    penalty = basis.penalty * (gram.trace() / (basis.penalty.trace() or 1.0)) + 1e-12 * n * np.eye(len(gram))
    root = np.linalg.inv(np.linalg.cholesky(gram + penalty))
    shares, axes = np.linalg.eigh(root @ gram @ root.T)
    shares, axes = np.clip(shares, 0, 1), axes.T @ root
    divisors = shares + _STRENGTHS[:, None] * (1 - shares)
    left = weights @ y**2 - ((2 - shares / divisors) / divisors) @ (axes @ products) ** 2
    edf = (shares / divisors).sum(1)
    best = np.argmin(np.maximum(left, ROUNDING * n) / spare(overlap * edf, n) ** 2 * (1 + 1e-9 * np.arange(len(edf))))
    inverse = axes.T / divisors[best] @ axes
    ridge = Ridge(directions, basis, inverse @ products)
    values, slopes = columns.curve(ridge.coefficients)
    return Fitted(
        ridge, columns, _STRENGTHS[best] * penalty, inverse, float(edf[best]), weights, y - values, slopes, overlap
    )


def _turned(z: Array, y: Array, directions: Array, old: Fitted) -> Fitted:
    """The link along other directions, with the same basis and strength."""
    columns = old.ridge.basis.at(directions @ z)
    gram, products = columns.normal(y, old.weights)
    inverse = np.linalg.inv(gram + old.penalty)
    ridge = Ridge(directions, old.ridge.basis, inverse @ products)
    values, slopes = columns.curve(ridge.coefficients)
    return replace(old, ridge=ridge, columns=columns, inverse=inverse, residuals=y - values, slopes=slopes)


def _step(z: Array, fit: Fitted) -> tuple[Array, float]:
    """The Gauss-Newton change in the directions, and the fall in the loss that it promises."""
    others = complement(fit.ridge.directions)
    moves = jacobian(fit.slopes, others @ z)
    weighted = moves * fit.weights
    shared, curvature, pull = fit.columns.back(weighted), weighted @ moves.T, weighted @ fit.residuals
    damping = (1e-9 * curvature.trace() / len(pull) + ROUNDING) * np.eye(len(pull))
    step = np.linalg.solve(curvature - shared.T @ fit.inverse @ shared + damping, pull)
    return step.reshape(len(fit.slopes), -1) @ others, float(step @ pull)


def refined(z: Array, y: Array, fit: Fitted, *, steps: int, tolerance: float, fine: bool = False) -> Fitted:
    """Turn the directions until a step would move them by under ``sqrt(tolerance)`` standard errors.

    After a long step the link is tuned afresh. Short ones keep its basis and strength, to descend one function.
    """
    if len(fit.slopes) == len(z):
        return fit
    stretch = 1.0
    for _ in range(steps):
        (step, promise), directions = _step(z, fit), fit.ridge.directions
        if promise < tolerance * fit.noise:
            return fit
        stretch = min(stretch, 0.7 / float(np.linalg.norm(step)))
        if promise > (10 + 2 * step.size + 0.05 * len(y)) * fit.noise:
            trial = tuned(z, y, orthonormal(directions + stretch * step), fine, fit.overlap)
            if trial.score < fit.score:
                fit, stretch = trial, 1.0
                continue
        while (trial := _turned(z, y, orthonormal(directions + stretch * step), fit)).loss >= fit.loss:
            if (stretch := stretch / 3) < 1e-3:
                return fit
        # The curvature met along this step, over the one assumed, sets the length of the next.
        bend = (2 * stretch - (fit.loss - trial.loss) / promise) / stretch**2
        fit, stretch = trial, float(1 / np.clip(bend, 0.2, 4))
    return replace(fit, converged=False)

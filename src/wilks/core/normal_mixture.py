"""The objective of a mixture of multivariate normals, with exact derivatives.

Differences would need the square of a number of parameters that is itself the square of the dimension.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from wilks.core.arrays import EPS, Array, blocks, stacked, total
from wilks.core.objective import Expansion, Objective, combined, weighted
from wilks.core.units import GeneralUnits, Units

_CELLS = 2_000_000


class Pull(NamedTuple):
    """The term ``-½ ‖matrix @ θ - goal‖²``."""

    matrix: Array
    goal: Array


class NormalMixture(Objective):
    """The slots are ``origin + basis @ θ``: K weights, then for each component its means and its upper triangle.

    With a ``power`` there is one component, and the terms are those of density power divergence.
    """

    def __init__(
        self, x: Array, weights: Array | None, origin: Array, basis: Array, bounds: tuple[Array, Array], pull: Pull
    ) -> None:
        self.x, self.weights, self.origin, self.basis, self.pull = x, weights, origin, basis, pull
        (self.n, self.d), self.p, (self.lower, self.upper) = x.shape, basis.shape[1], bounds
        self.size = self.d * (self.d + 3) // 2
        self.count = len(origin) // (self.size + 1)
        self.rugged = self.count > 1
        self.power, self.shift = 0.0, 0.0
        self._pairs = np.triu_indices(self.d)
        self._halves = np.where(self._pairs[0] == self._pairs[1], 0.5, 1.0)

    def _components(self, theta: Array) -> tuple[Array, Array, Array, Array] | None:
        """Weights, means, inverse Cholesky factors and log heights; None outside the model."""
        slots, (i, j) = self.origin + self.basis @ theta, self._pairs
        shares, each = slots[: self.count], slots[self.count :].reshape(self.count, -1)
        cov = np.empty((self.count, self.d, self.d))
        cov[:, i, j] = cov[:, j, i] = each[:, self.d :]
        try:
            whitener = np.linalg.inv(np.linalg.cholesky(cov))
        except np.linalg.LinAlgError:
            return None
        heights = np.log(shares) + np.log(whitener.diagonal(0, 1, 2) / np.sqrt(2 * np.pi)).sum(1)
        return shares, each[:, : self.d], whitener, heights

    def _bends(self, precision: Array, mass: Array, first: Array, second: Array) -> Array:
        """Minus one component's second derivatives, from sums of 1, z and zz', where z = Σ⁻¹(x - μ)."""
        (i, j), half, p = self._pairs, self._halves, precision
        mass = mass[..., None, None]
        m = second - mass * p / 2
        across = (p[:, i] * first[..., None, j] + p[:, j] * first[..., None, i]) * half
        within = sum(p[a[:, None], b] * m[..., c[:, None], e] for a, c in ((i, j), (j, i)) for b, e in ((i, j), (j, i)))
        return np.block([[mass * p, across], [across.mT, within * half * half[:, None]]])

    def _terms(self, theta: Array, x: Array, w: Array, *, by_row: bool, curvature: bool = True) -> list[Array]:
        """ℓ, the score and minus the Hessian in θ: for each row, or summed."""
        if (components := self._components(theta)) is None:
            return [np.full(shape, np.nan) for shape in ((), self.p, (self.p * curvature,) * 2, ())]
        shares, means, whitener, heights = components
        if self.power:
            # The integral is a power of the density at the mean, so it enters as one more row.
            x = np.vstack([x, means])
        u = (x - means[:, None]) @ whitener.mT
        z, precision, logs = u @ whitener, whitener.mT @ whitener, heights[:, None] - np.vecdot(u, u) / 2
        top = logs.max(0)
        responsibility = np.exp(logs - top)
        value = top + np.log(responsibility.sum(0))
        responsibility /= responsibility.sum(0)
        (i, j), k, size = self._pairs, self.count, self.size
        own = np.concatenate([z, (z[..., i] * z[..., j] - precision[:, None, i, j]) * self._halves], 2)
        own = np.concatenate([np.broadcast_to(1 / shares[:, None, None], (k, len(x), 1)), own], 2)
        maps = [self.basis[np.r_[c, k + c * size : k + (c + 1) * size]] for c in range(k)]
        score = np.hstack(list(responsibility[..., None] * own)) @ np.vstack(maps)

        pull = np.ones(len(x))
        if self.power:
            raised, ratio = self.power * (value + self.shift), -self.d / 2 * np.log1p(self.power)
            value = np.expm1(raised[:-1]) / self.power - np.expm1(raised[-1] + ratio) / (1 + self.power)
            pull = np.r_[np.exp(raised[:-1]), -self.power * np.exp(raised[-1] + ratio) / (1 + self.power)]
        pull = pull if by_row else pull * (np.r_[w, w.sum()] if self.power else w)

        def summed(factor: Array, first: Array, second: Array) -> Array:
            return (factor[:, None] * first)[:, :, None] * second[:, None] if by_row else (first.T * factor) @ second

        hessian = np.zeros((0, 0))
        if curvature:
            hessian = summed(pull * (1 - self.power), score, score)
            for c, (r, scores) in enumerate(zip(responsibility * pull, own)):
                bends = -summed(r, scores, scores)
                moments = (r, r[:, None] * z[c]) if by_row else (r.sum(), r @ z[c])
                bends[..., 1:, 1:] += self._bends(precision[c], *moments, summed(r, z[c], z[c]))
                bends[..., 0, 0] = 0.0
                hessian += maps[c].T @ bends @ maps[c]
            if self.power:
                # At the mean the density does not move with the mean, though a fixed row's would.
                spurious = pull[-1] * maps[0][1 : 1 + self.d].T @ precision[0] @ maps[0][1 : 1 + self.d]
                hessian = hessian[:-1] + hessian[-1] - spurious if by_row else hessian - spurious
        if not by_row:
            return [weighted(value, w).sum(), pull @ score, hessian, np.abs(weighted(value, w)).sum()]
        score = pull[:, None] * score
        score = w[:, None] * (score[:-1] + score[-1] if self.power else score)
        return [value, score, w[:, None, None] * hessian if curvature else hessian]

    def _weights(self, method: Array | None, rows: slice) -> Array:
        w = combined(self.weights, method, rows)
        return np.ones(rows.stop - rows.start) if w is None else w[0]

    def value(self, theta: Array, weights: Array | None = None) -> Array:
        return self.expand(theta, weights, curvature=False).value

    def expand(
        self, theta: Array, weights: Array | None = None, steps: Array | None = None, *, curvature: bool = True
    ) -> Expansion:
        def sums(rows: slice) -> list[Array]:
            each = (self._weights(None if weights is None else weights[b, None], rows) for b in range(len(theta)))
            found = (self._terms(t, self.x[rows], w, by_row=False, curvature=curvature) for t, w in zip(theta, each))
            return stacked([[part[None] for part in parts] for parts in found])

        value, gradient, hessian, size = total(sums, blocks(self.n, min(_CELLS // len(self.origin), 8192)))
        matrix, miss = self.pull.matrix, theta @ self.pull.matrix.T - self.pull.goal
        return Expansion(
            value - np.vecdot(miss, miss) / 2,
            gradient - miss @ matrix,
            hessian + matrix.T @ matrix if curvature else hessian,
            100 * EPS * (size + self.n),
            np.ones(len(theta)),
            np.zeros((len(theta), 0)),
        )

    def units(self, theta: Array, at: Expansion, *, expected: bool = False) -> Units:
        def derivatives(rows: slice) -> tuple[Array, Array]:
            _, scores, curvature = self._terms(theta, self.x[rows], self._weights(None, rows), by_row=True)
            return scores, curvature

        return GeneralUnits(blocks(self.n, _CELLS // self.p**2), derivatives)

    def scores(self, theta: Array, x: Array) -> Array:
        """Those of any points, as (m, p)."""
        return self._terms(theta, x, np.ones(len(x)), by_row=True, curvature=False)[1]

"""The objective of a canonical regression with Firth's penalty."""

from __future__ import annotations

import numpy as np

from wilks.core.arrays import Array, total
from wilks.core.linear_index import LinearIndex
from wilks.core.objective import Expansion, Objective, weighted
from wilks.core.parameters import Parameters
from wilks.core.units import Units
from wilks.models.families import Binomial, Family

# One part of the penalty's Hessian costs O(np³). Past this, it is too small beside the rest to matter to a step.
_EXACT_WORK = 2e8


class FirthIndex(Objective):
    """``L(θ) + ½ log det X'KX``, with the determinant taken in the user's coefficients. It is not concave."""

    multimodal = True

    def __init__(self, plain: LinearIndex, family: Family, parameters: Parameters) -> None:
        self.plain, self.family = plain, family
        self.n, self.p, self.lower, self.upper = plain.n, plain.p, plain.lower, plain.upper
        self.constant = -np.linalg.slogdet(parameters.basis[parameters.free])[1]

    def value(self, theta: Array, weights: Array | None = None) -> Array:
        return self.expand(theta, weights, curvature=False).value

    def expand(
        self, theta: Array, weights: Array | None = None, steps: Array | None = None, *, curvature: bool = True
    ) -> Expansion:
        at = self.plain.expand(theta, weights)
        for b, point in enumerate(theta):
            try:
                root = np.linalg.cholesky(at.curvature[b])
            except np.linalg.LinAlgError:
                at.value[b] = -np.inf
                continue
            gradient, hessian = self._derivatives(point, np.linalg.inv(root), None if weights is None else weights[b])
            at.value[b] += np.log(root.diagonal()).sum() + self.constant
            at.gradient[b] += gradient
            at.curvature[b] -= hessian
        return at._replace(rounding=at.rounding + 1e-13 * self.p)

    def _derivatives(self, theta: Array, whitener: Array, weights: Array | None) -> list[Array]:
        plain, inverse, eta = self.plain, whitener.T @ whitener, self.plain.index(theta)
        k = self.family.expected(eta)
        first, second = (-k * np.tanh(eta / 2), k * (1 - 6 * k)) if isinstance(self.family, Binomial) else (k, k)
        first, second = (weighted(weighted(drift, plain.weights), weights) for drift in (first, second))
        exact = self.n * self.p**3 <= _EXACT_WORK

        def sums(rows: slice) -> list[Array]:
            block = plain.design.block(rows)
            q = block.quadratic(inverse)
            turns = block.gram(first[rows] * block.full()) if exact else np.zeros((self.p, self.p, 0))
            return [block.back((first[rows] * q)[None])[0], block.gram((second[rows] * q)[None])[0], turns]

        gradient, hessian, turns = total(sums, plain.design.blocks)
        turns = (whitener @ turns @ whitener.T if exact else turns).reshape(self.p, -1)
        return [gradient / 2, (hessian - turns @ turns.T) / 2]

    def units(self, theta: Array, at: Expansion, *, expected: bool = False) -> Units:
        return self.plain.units(theta, at)

    def information(self, theta: Array, at: Expansion, *, expected: bool = False) -> Array:
        return self.plain.expand(theta[None]).curvature[0]

"""A regression whose dispersion is a parameter too, after the coefficients."""

from __future__ import annotations

from typing import Protocol

import numpy as np

from wilks.core.arrays import EPS, Array, blocks, stacked, total
from wilks.core.design import Block
from wilks.core.linear_index import LinearIndex
from wilks.core.objective import Expansion, Objective, combined, weighted
from wilks.core.units import GeneralUnits, Units

_TILE_CELLS = 50_000


class DispersedLoss(Protocol):
    """One row's log-likelihood as a function of its index η and a dispersion α."""

    @property
    def counts(self) -> bool: ...

    def joint(self, y: Array, eta: Array, alpha: Array) -> tuple[Array, ...]:
        """ℓ, its slopes in η and α, and minus its second derivatives in ηη, ηα and αα. ``alpha`` is (B, 1)."""


class DispersedIndex(Objective):
    """The full log-likelihood of a family with a dispersion, which is bounded below by zero."""

    def __init__(self, index: LinearIndex, loss: DispersedLoss) -> None:
        self.index, self.loss, self.n, self.p = index, loss, index.n, index.p + 1
        self.lower, self.upper = np.r_[index.lower, 0.0], np.r_[index.upper, np.inf]

    def _terms(self, block: Block, theta: Array, rows: slice, weights: Array | None) -> list[Array]:
        eta = block.times(theta[:, :-1]) + (0 if self.index.offset is None else self.index.offset[rows])
        w = combined(self.index.weights, weights, rows)
        return [weighted(term, w) for term in self.loss.joint(self.index.y[rows], eta, theta[:, -1:])]

    def value(self, theta: Array, weights: Array | None = None) -> Array:
        return self.expand(theta, weights, curvature=False).value

    def expand(
        self, theta: Array, weights: Array | None = None, steps: Array | None = None, *, curvature: bool = True
    ) -> Expansion:
        def tile(block: Block, rows: slice, some: slice) -> list[Array]:
            value, r, s, k, mixed, bend = self._terms(
                block, theta[some], rows, None if weights is None else weights[some]
            )
            hessian = np.empty((len(value), self.p * curvature, self.p * curvature))
            if curvature:
                hessian[:, :-1, :-1], hessian[:, -1, -1] = block.gram(k), bend.sum(1)
                hessian[:, -1, :-1] = hessian[:, :-1, -1] = block.back(mixed)
            # The terms of ℓ cancel, and are about as large as its curvature in the index, times a logarithm.
            size = np.abs(value).sum(1) + 30 * (np.abs(k).sum(1) + np.abs(self.index.y[rows]).sum() * self.loss.counts)
            return [value.sum(1), np.column_stack([block.back(r), s.sum(1)]), hessian, size]

        def sums(rows: slice) -> list[Array]:
            block = self.index.design.block(rows)
            return stacked(
                [tile(block, rows, some) for some in blocks(len(theta), _TILE_CELLS // (rows.stop - rows.start))]
            )

        value, gradient, hessian, size = total(sums, self.index.design.blocks)
        return Expansion(value, gradient, hessian, EPS * size, np.ones(len(value)), np.zeros((len(value), 0)))

    def units(self, theta: Array, at: Expansion, *, expected: bool = False) -> Units:
        def narrow(rows: slice) -> tuple[Array, Array, Array]:
            block = self.index.design.block(rows)
            _, r, s, k, mixed, bend = (term[0] for term in self._terms(block, theta[None], rows, None))
            slopes = np.zeros((len(r), self.p, 2))
            slopes[:, :-1, 0], slopes[:, -1, 1] = block.full().T, 1.0
            return np.column_stack([r, s]), np.column_stack([k, mixed, mixed, bend]).reshape(-1, 2, 2), slopes

        return GeneralUnits.of_indices(blocks(self.n, 2_000_000 // self.p**2), narrow)

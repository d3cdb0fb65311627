"""The objective of a regression, where each row's ℓ depends on θ only through ``ηᵢ = xᵢ'θ + offsetᵢ``."""

from __future__ import annotations

import copy
from typing import Protocol, cast

import numpy as np

from wilks.core.arrays import EPS, TINY, Array, Rows, blocks, tiled, total
from wilks.core.design import Block, Design
from wilks.core.objective import Expansion, Objective, combined, weighted
from wilks.core.units import GeneralUnits, IndexUnits, Units

_TILE_CELLS = 100_000


class Loss(Protocol):
    """One row's ℓ as a function of its index, with any dispersion left out."""

    @property
    def concave(self) -> bool: ...

    @property
    def quadratic(self) -> bool: ...

    @property
    def canonical(self) -> bool:
        """Whether observed and expected curvature are the same."""

    @property
    def dispersed(self) -> bool:
        """Whether ℓ is to be divided by an unknown dispersion."""

    def derivatives(self, y: Array, eta: Array) -> tuple[Array, Array, Array]:
        """ℓ, its slope r and minus its second derivative k."""


class ExpectedLoss(Loss, Protocol):
    """A loss that is not canonical must say more."""

    def expected(self, eta: Array) -> Array:
        """The mean of k under the model."""


class LinearIndex(Objective):
    """``Σ wᵢ ℓ(yᵢ, ηᵢ)``: scalar derivatives, then BLAS on blocks of rows."""

    #: A row of responses for each problem of a batch, in place of ``y``.
    responses: Array | None = None

    def __init__(self, design: Design, loss: Loss, y: Array, offset: Array | None, weights: Array | None) -> None:
        self.design, self.loss, self.y, self.offset, self.weights = design, loss, y, offset, weights
        self.n, self.p = design.n, design.p
        self.lower, self.upper = np.full(self.p, -np.inf), np.full(self.p, np.inf)
        self.concave, self.quadratic = loss.concave, loss.quadratic
        self._constant_curvature: Array | None = None

    def _index(self, block: Block, theta: Array, rows: slice) -> Array:
        eta = block.times(theta)
        return eta if self.offset is None else eta + self.offset[rows]

    def index(self, theta: Array) -> Array:
        """η in every row, at one point."""
        eta = self.design.times(theta)
        return eta if self.offset is None else eta + self.offset

    def responding(self, responses: Array) -> LinearIndex:
        """The objective of a batch in which each problem has its own row of responses."""
        other = copy.copy(self)
        other.responses = responses
        return other

    def of(self, problems: Array | slice) -> LinearIndex:
        return self if self.responses is None else self.responding(self.responses[problems])

    def value(self, theta: Array, weights: Array | None = None) -> Array:
        return self.expand(theta, weights, curvature=False).value

    def expand(
        self, theta: Array, weights: Array | None = None, steps: Array | None = None, *, curvature: bool = True
    ) -> Expansion:
        constant = self._constant_curvature if weights is None else None
        one_point = weights is not None and bool((theta == theta[0]).all())

        def tile(block: Block, rows: slice, problems: slice) -> list[Array]:
            w = combined(self.weights, None if weights is None else weights[problems], rows)
            eta = self._index(block, theta[:1] if one_point else theta[problems], rows)
            y = self.y[rows] if self.responses is None else self.responses[problems, rows]
            value, r, k = (weighted(term, w) for term in self.loss.derivatives(y, eta))
            hessian = block.gram(k) if curvature and constant is None else np.zeros((len(value), 0, 0))
            size = np.abs(value).sum(1) + np.vecdot(np.abs(r), np.abs(eta)) + 16 * EPS * np.vecdot(np.abs(k), eta * eta)
            return [value.sum(1), block.back(r), hessian, size]

        def sums(rows: slice) -> list[Array]:
            block = self.design.block(rows)
            parts = blocks(len(theta), _TILE_CELLS // (rows.stop - rows.start))
            return tiled(lambda some: tile(block, rows, some), parts, threads=len(self.design.blocks) == 1)

        value, gradient, hessian, size = total(sums, self.design.blocks)
        if constant is not None:
            hessian = constant.repeat(len(value), 0)
        elif self.quadratic and curvature and weights is None:
            self._constant_curvature = hessian[:1].copy()
        return Expansion(value, gradient, hessian, EPS * size, self.unit(value), np.zeros((len(value), 0)))

    def unit(self, value: Array) -> Array:
        return 2 * np.abs(value) / self.n + TINY if self.loss.dispersed else super().unit(value)

    def units(self, theta: Array, at: Expansion, *, expected: bool = False) -> Units:
        eta, (r, k) = self.index(theta), np.empty((2, self.n))

        def fill(rows: slice) -> tuple[()]:
            _, slope, bend = self.loss.derivatives(self.y[rows], eta[rows])
            w = None if self.weights is None else self.weights[rows]
            r[rows], k[rows] = (
                weighted(slope, w),
                weighted(self._expected(eta[rows]) if expected and not self.loss.canonical else bend, w),
            )
            return ()

        total(fill, self.design.blocks)

        def drift(rows: Rows) -> tuple[Array, Array]:
            step = 1e-3 * (1.0 if self.concave else np.abs(eta[rows]))
            sides = self.loss.derivatives(self.y[rows], eta[rows] + step * np.array([[1.0], [-1.0]]))[2]
            above, below = weighted(sides, combined(self.weights, None, rows))
            return (above - below) / (2 * step), (above + below - 2 * k[rows]) / step**2

        def narrow(rows: slice) -> tuple[Array, Array, Array]:
            return r[rows, None], k[rows, None, None], self.design.block(rows).full().T[..., None]

        if k.min() < -1e-12 * k.max():
            return GeneralUnits.of_indices(blocks(self.n, 2_000_000 // self.p**2), narrow)
        return IndexUnits(self.design, r, np.maximum(k, 0.0), None if self.quadratic else drift)

    def _expected(self, eta: Array) -> Array:
        return cast(ExpectedLoss, self.loss).expected(eta)

    def information(self, theta: Array, at: Expansion, *, expected: bool = False) -> Array:
        if not expected or self.loss.canonical:
            return at.curvature[0]
        return self.design.gram(weighted(self._expected(self.index(theta)), self.weights))

    def head(self, count: int) -> LinearIndex:
        return self.subset(np.arange(count)).within(self.lower, self.upper)

    def subset(self, rows: Array) -> LinearIndex:
        """The same objective on some of the rows."""
        offset, weights = (None if values is None else values[rows] for values in (self.offset, self.weights))
        return LinearIndex(self.design.subset(rows), self.loss, self.y[rows], offset, weights)

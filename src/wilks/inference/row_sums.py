"""Sandwich sums for independent rows of rank one, in O(np²) with no eigendecomposition.

With ``hᵢ = kᵢ xᵢ'H⁻¹xᵢ`` and ``cᵢ = a'H⁻¹xᵢ``, leaving out row i moves a target by ``cᵢ rᵢ / (1 - hᵢ)``.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from wilks.core.arrays import Array, blocks, total
from wilks.core.design import Design
from wilks.core.units import IndexUnits

#: A unit with leverage above this determines some combination of the parameters alone.
LONE = 1 - 1e-8
# Degrees of freedom are exact up to this many operations, and wherever the bound below is too loose.
_EXACT_WORK = 3e8
# Bounds on 1/df this close give t quantiles within 0.1% of each other, up to the 99% level.
_CLOSE = 5e-4
_HEAVY = 2e-3
_TILE_CELLS = 500_000


class RowSums:
    """Sums over rows, in the coordinates that ``whitener`` makes."""

    def __init__(self, units: IndexUnits, whitener: Array, copies: Array) -> None:
        self.units, self.whitener, self.copies = units, whitener, copies
        self.leverage = np.empty(units.design.n)
        inverse = whitener.T @ whitener

        def first_pass(rows: slice) -> list[Array]:
            block = units.design.block(rows)
            self.leverage[rows] = units.stiffness[rows] / copies[rows] * block.quadratic(inverse)
            return [block.gram(self._squares(rows, 1.0))[0]]

        self._meats = {1.0: total(first_pass, units.design.blocks)[0]}
        self.lone_units = np.flatnonzero(self.leverage > LONE)
        lone = units.design.block(self.lone_units).times(whitener).T
        self.lone_directions = lone / np.linalg.norm(lone, axis=1, keepdims=True)

    def _gap(self, rows: slice | Array) -> Array:
        return np.where(self.leverage[rows] > LONE, np.inf, 1 - self.leverage[rows])

    def _squares(self, rows: slice, power: float) -> Array:
        return (self.units.residual[rows] ** 2 / self.copies[rows] / self._gap(rows) ** (2 * power))[None]

    def meat(self, power: float) -> Array:
        """``Σ uᵢuᵢ'`` with ``uᵢ = (I - Pᵢ)^-power W sᵢ``."""
        if power not in self._meats:
            design = self.units.design
            self._meats[power] = total(lambda rows: design.block(rows).gram(self._squares(rows, power)), design.blocks)[
                0
            ]
        return self.whitener @ self._meats[power] @ self.whitener.T

    def df(self, directions: Array) -> Array:
        """Bell-McCaffrey degrees of freedom for each whitened direction of unit length.

        ``1/df = Σ dᵢ²(1 - 2hᵢ) + ‖Σ mᵢmᵢ'‖²``. The last term costs O(np²) a direction, but it lies between
        ``Σ dᵢ²hᵢ²`` and ``Σ dᵢ²hᵢ``, and for most large fits that settles it.
        """
        design, h = self.units.design, self.leverage
        slopes = directions @ self.whitener
        share = self.units.stiffness / self._gap(slice(None))  # times c², this is d for all of a row's copies
        small = design.n * design.p**2 * len(slopes) <= _EXACT_WORK
        heavy = np.ones(design.n, bool) if small else h > _HEAVY

        def weights(rows: slice) -> Array:
            return (
                share[rows] ** 2
                / self.copies[rows]
                * np.array([1 - 2 * h[rows], h[rows] ** 2, h[rows], h[rows] * ~heavy[rows]])
            )

        base, least, most, light = power_sums(design, slopes, lambda rows: (None, weights(rows)))[1].T
        if len(unsure := np.flatnonzero(small | (most - least > _CLOSE))):
            rows = np.flatnonzero(heavy)
            part = design if small else design.subset(rows)
            exact = self._frobenius(part, slopes[unsure], (share * self.units.stiffness / self.copies)[rows])
            most[unsure] = np.minimum(most[unsure], (np.sqrt(exact) + np.sqrt(light[unsure])) ** 2)
        return 1 / (base + most)

    def _frobenius(self, design: Design, slopes: Array, weights: Array) -> Array:
        def chunk(some: Array) -> Array:
            def grams(rows: slice) -> list[Array]:
                block = design.block(rows)
                return [block.gram(block.times(some) ** 2 * weights[rows])]

            whitened = self.whitener @ total(grams, design.blocks)[0] @ self.whitener.T
            return (whitened * whitened).sum((1, 2))

        if not design.n:
            return np.zeros(len(slopes))
        size = 4 * _TILE_CELLS // (design.p**2 + design.blocks[0].stop)
        return np.concatenate([chunk(slopes[some]) for some in blocks(len(slopes), size)])


def power_sums(design: Design, slopes: Array, weights: Callable[[slice], tuple[Array | None, Array]]) -> list[Array]:
    """``Σ uᵢ cᵢ³`` as (m,) and ``Σ vᵢ cᵢ⁴`` as (m, k), for ``c = X slope`` and ``u, v = weights(rows)``."""

    def sums(rows: slice) -> list[Array]:
        block, (third, fourth) = design.block(rows), weights(rows)
        cubes, quartics = np.zeros(len(slopes)), np.empty((len(slopes), len(fourth)))
        for some in blocks(len(slopes), _TILE_CELLS // (rows.stop - rows.start)):
            c = block.times(slopes[some])
            squares = c * c
            if third is not None:
                cubes[some] = np.multiply(c, squares, out=c) @ third
            quartics[some] = np.square(squares, out=squares) @ fourth.T
        return [cubes, quartics]

    return total(sums, design.blocks)

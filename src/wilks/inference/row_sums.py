"""Sandwich sums for independent rows of rank one, in O(np²) with no eigendecomposition.

With ``hᵢ = kᵢ xᵢ'H⁻¹xᵢ`` and ``cᵢ = a'H⁻¹xᵢ``, leaving out row i moves a target by ``cᵢ rᵢ / (1 - hᵢ)``.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from wilks.core.arrays import GOLDEN, Array, Rows, blocks, outer_rows, stacked, total
from wilks.core.design import Block, Design
from wilks.core.units import IndexUnits

#: A unit with leverage above this determines some combination of the parameters alone.
LONE = 1 - 1e-8
# Degrees of freedom are exact up to this many operations, and wherever the bound below is too loose.
_EXACT_WORK = 3e8
# Bounds on 1/df this close give t quantiles within 0.1% of each other, up to the 99% level.
_CLOSE = 5e-4
_HEAVY, _FEW = 1e-3, 120
_MANY = 100_000
_DRAWN = 20_000
_TILE_CELLS = 500_000


class Drawn(NamedTuple):
    """Rows for sums of cubes and fourth powers, with the weight that makes such a sum unbiased."""

    design: Design
    stiffness: Array
    leverage: Array
    copies: Array
    inflation: Array
    #: (2, rows): the first two derivatives of the stiffness along the index; (0, rows) if it is constant.
    drift: Array


class RowSums:
    """Sums over rows, in the coordinates that ``whitener`` makes."""

    def __init__(self, units: IndexUnits, whitener: Array, copies: Array, *, meat: bool = True) -> None:
        """The pass that finds the leverages also makes the jackknife's ``meat``, unless that is not wanted."""
        self.units, self.whitener, self.copies = units, whitener, copies
        self.n, self.p, self._samples = units.design.n, units.design.p, dict[bool, Drawn]()
        self.leverage = np.empty(units.design.n)
        inverse = whitener.T @ whitener

        ordinary = (np.abs(np.log10(np.abs(whitener).max(0) + 1e-99)) < 15).all()
        single = (
            whitener.astype(np.float32) if units.design.n > _MANY and units.design.sparse is None and ordinary else None
        )

        def first_pass(rows: slice) -> list[Array]:
            block, k = units.design.block(rows), units.stiffness[rows] / copies[rows]
            self.leverage[rows] = (
                k * block.quadratic(inverse) if single is None else _leverage(block, k, single, inverse)
            )
            return [block.gram(self._squares(rows, 1.0))[0]] if meat else []

        sums = total(first_pass, units.design.blocks)
        self._meats = {1.0: sums[0]} if meat else {}
        self.lone_units = np.flatnonzero(self.leverage > LONE)
        lone = units.design.block(self.lone_units).times(whitener).T
        self.lone_directions = lone / np.linalg.norm(lone, axis=1, keepdims=True)

    def gap(self, rows: Rows) -> Array:
        """``1 - h``; infinite for a lone row, which then adds nothing to any sum."""
        return _gap(self.leverage[rows])

    def _squares(self, rows: slice, power: float) -> Array:
        return (self.units.residual[rows] ** 2 / self.copies[rows] / self.gap(rows) ** (2 * power))[None]

    def meat(self, power: float) -> Array:
        """``Σ uᵢuᵢ'`` with ``uᵢ = (I - Pᵢ)^-power W sᵢ``."""
        return self.whitener @ self.raw_meat(power) @ self.whitener.T

    def raw_meat(self, power: float) -> Array:
        """The same before whitening."""
        if power not in self._meats:
            self._meats[power] = self.units.design.gram(self._squares(slice(None), power)[0])
        return self._meats[power]

    def cubes(self, directions: Array) -> Array:
        """``Σ (b'uᵢ)³`` over the delete-one changes, for each whitened direction b."""
        moves = self.units.residual / self.copies / self.gap(slice(None))
        return power_sums(
            self.units.design, directions @ self.whitener, self.copies * moves * moves * moves, moves[None][:0]
        )[0]

    def df(self, directions: Array) -> Array:
        """Bell-McCaffrey degrees of freedom for each whitened direction of unit length.

        ``1/df = Σ dᵢ²(1 - 2hᵢ) + ‖Σ mᵢmᵢ'‖²``. The last term costs O(np²) a direction, but it lies between
        ``Σ dᵢ²hᵢ²`` and ``Σ dᵢ²hᵢ``, and for most large fits that settles it.
        """
        slopes = directions @ self.whitener
        design, k, h, copies, inflation, _ = self.sample(len(slopes))
        share = k / _gap(h)  # times c², this is d for all of a row's copies
        small = self.n * self.p**2 * len(slopes) <= _EXACT_WORK and design.n == self.n
        heavy = np.ones(design.n, bool) if small else h > _HEAVY
        weights = inflation * share**2 / copies * np.array([1 - 2 * h, h * h, h, h * ~heavy])
        base, least, most, light = power_sums(design, slopes, None, weights)[1].T
        if len(unsure := np.flatnonzero(small | (most - least > _CLOSE))):
            part = design if small else design.subset(np.flatnonzero(heavy))
            sizes, exact = (share * k / copies)[heavy], np.full(len(unsure), np.nan)
            if not small and min(self.p, part.n) > _FEW:
                exact = self._by_few_rows(part, slopes[unsure], sizes, weights[2, heavy])
            if (left := np.isnan(exact)).any():
                exact[left] = self._frobenius(part, slopes[unsure[left]], sizes)
            most[unsure] = np.minimum(most[unsure], (np.sqrt(exact) + np.sqrt(light[unsure])) ** 2)
        return 1 / (base + most)

    def sample(self, targets: int) -> Drawn:
        """All the rows, or in a large job each with a chance in proportion to its leverage.

        The standard error that this adds is under 3e-5 in 1/df, and under 0.03% of the width at either end.
        """
        for thin in (True, False) if self.n * max(targets, self.p) > 20 * _MANY else (False,):
            if thin not in self._samples:
                self._samples[thin] = self.draw(thin=thin)
            if self._samples[thin].design.n < self.n / 2:
                break
        return self._samples[thin]

    def draw(self, first: int = 0, *, thin: bool) -> Drawn:
        """That sample, or all. These rows come after ``first`` others."""
        units, chance = self.units, np.ones(self.n)
        rows: Rows = slice(None)
        if thin:
            chance = np.minimum(self.leverage * self.copies / min(_HEAVY, self.p / _DRAWN), 1.0)
            rows = np.flatnonzero(np.arange(first, first + self.n) * GOLDEN % 1 < chance)
        design, k = units.design if isinstance(rows, slice) else units.design.subset(rows), units.stiffness[rows]
        drift = np.array(units.drift(rows)) if units.drift else np.zeros((0, len(k)))
        return Drawn(design, k, self.leverage[rows], self.copies[rows], 1 / chance[rows], drift)

    def _by_few_rows(self, design: Design, slopes: Array, weights: Array, bounds: Array) -> Array:
        """``_frobenius`` where a few rows settle it, as they do for one level of many; otherwise NaN."""
        whitener, found = np.asfortranarray(self.whitener), []  # which a sparse product need not copy
        for slope in slopes:
            squares = design.times(slope) ** 2
            few, rest = np.split(np.argpartition(-(each := bounds * squares * squares), _FEW), [_FEW])
            whitened = design.block(few).times(whitener) * np.sqrt(squares[few] * weights[few])
            least = np.sum((whitened.T @ whitened) ** 2)
            most = (np.sqrt(least) + np.sqrt(each[rest].sum())) ** 2
            found.append(most if most - least < _CLOSE / 10 else np.nan)
        return np.array(found)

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


class ShrunkSums(RowSums):
    """The sums of a penalised fit, whose hat matrix is no projection. ``spare`` rows are left to tell the noise."""

    def __init__(self, units: IndexUnits, whitener: Array, copies: Array, spare: int) -> None:
        super().__init__(units, whitener, copies)
        self.spare = max(spare, 1)

    def df(self, directions: Array) -> Array:
        """Satterthwaite's, for the rows' shares of the variance and the penalty's, which rests on the dispersion."""
        design, k, _, copies, inflation, _ = self.sample(len(directions))
        weights = inflation * k**2 / copies
        return 1 / (power_sums(design, directions @ self.whitener, None, weights[None])[1][:, 0] + 1 / self.spare)


def _gap(leverage: Array) -> Array:
    return np.where(leverage > LONE, np.inf, 1 - leverage)


def _leverage(block: Block, k: Array, whitener: Array, inverse: Array) -> Array:
    """Single precision halves the work. It only enters through ``1 - h``, so just the large ones need more."""
    whitened = whitener @ block.dense.astype(np.float32)
    leverage = k * np.einsum("jm,jm->m", whitened, whitened)
    large = ~((leverage < _HEAVY) & (leverage > 0))
    leverage[large] = k[large] * Block(block.dense[:, large]).quadratic(inverse)
    return leverage


def power_sums(design: Design, slopes: Array, third: Array | None, fourth: Array) -> list[Array]:
    """``Σ thirdᵢ cᵢ³`` as (m,) and ``Σ fourthᵢ cᵢ⁴`` as (m, k), for ``c = X slope`` and ``fourth`` of shape (k, n)."""
    m, p = slopes.shape
    if max(len(fourth), 1) * p**4 * (design.n + m) < design.n * m * (p + 10):
        return _by_moments(design, slopes, third, fourth)

    def sums(rows: slice) -> list[Array]:
        block = design.block(rows)
        cubes, quartics = np.zeros(len(slopes)), np.empty((len(slopes), len(fourth)))
        for some in blocks(len(slopes), _TILE_CELLS // (rows.stop - rows.start)):
            c = block.times(slopes[some])
            squares = c * c
            if third is not None:
                cubes[some] = np.multiply(c, squares, out=c) @ third[rows]
            quartics[some] = np.square(squares, out=squares) @ fourth[:, rows].T
        return [cubes, quartics]

    return total(sums, design.blocks)


def _by_moments(design: Design, slopes: Array, third: Array | None, fourth: Array) -> list[Array]:
    """The same sums through the design's third and fourth moments, which pays for many targets and few columns."""

    def moments(rows: slice) -> list[Array]:
        x = design.block(rows).full()
        pairs = (x[:, None] * x).reshape(-1, x.shape[1])
        return [pairs @ (x * (0 if third is None else third[rows])).T, (pairs * fourth[:, None, rows]) @ pairs.T]

    cubic, quartic = total(moments, blocks(design.n, _TILE_CELLS // design.p**2))

    def contracted(some: Array) -> list[Array]:
        pairs = outer_rows(some)
        return [np.vecdot(pairs @ cubic, some), np.vecdot(pairs @ quartic, pairs).T]

    return stacked([contracted(slopes[some]) for some in blocks(len(slopes), _TILE_CELLS // design.p**2)])

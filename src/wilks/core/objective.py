"""The interface between models and methods: a weighted sum over rows, to be maximised."""

from __future__ import annotations

import abc
import copy
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from wilks.core.arrays import Array, Rows
from wilks.core.units import Units


class Expansion(NamedTuple):
    """The objective to second order, at each of a batch of B points."""

    value: Array  # (B,)
    gradient: Array  # (B, p)
    curvature: Array  # (B, p, p): minus the Hessian H, or R with H = R'R from a factored objective
    rounding: Array  # (B,): the size of the rounding error in value
    unit: Array  # (B,): twice the fall in value one standard error from the optimum
    steps: Array  # (B, p): difference steps that suit the next point nearby; (B, 0) if none are used

    def take(self, problems: Array | slice) -> Expansion:
        """The expansions of some of the problems."""
        return Expansion(*[field[problems] for field in self])

    def finite(self) -> Array:
        """Which problems have usable numbers throughout."""
        return np.isfinite(self.value + self.gradient.sum(1) + self.curvature.sum((1, 2)))


class Objective(abc.ABC):
    """``L(θ) = Σ wᵢ ℓᵢ(θ)`` over ``n`` rows, for ``p`` parameters between ``lower`` and ``upper``.

    Every method takes a batch: ``theta`` is (B, p) and ``weights``, a method's own, is (B, n) or None.
    They multiply the user's weights, which belong to the objective. A row of weight zero is absent, even
    where its ℓ is not finite. Points outside the model give values that are not finite, never an exception.
    """

    n: int
    p: int
    lower: Array
    upper: Array

    #: ``Expansion.curvature`` holds a factor of the Gauss-Newton curvature.
    factored = False
    #: Every local maximum is global.
    concave = False
    #: Its profiles are known to have several branches, so their ends need a search from many starts.
    multimodal = False
    #: It has no kinks, but so many local maxima that a profile jumps between them. Refits then get less patience.
    rugged = False
    #: The second-order expansion is exact everywhere.
    quadratic = False
    #: There are no kinks, so that derivatives can lead the solver.
    smooth = True
    #: It is a quantile's loss: no likelihood to profile, but slopes that are rank scores.
    rank_scores = False
    #: If there are kinks, a natural step for each coordinate.
    spread: Array
    #: If there are kinks, perhaps a closed form: the best θ, given the coordinates that are not NaN.
    shortcut: Callable[[Array], Array] | None = None

    @abc.abstractmethod
    def value(self, theta: Array, weights: Array | None = None) -> Array:
        """L at each point."""

    @abc.abstractmethod
    def expand(
        self, theta: Array, weights: Array | None = None, steps: Array | None = None, *, curvature: bool = True
    ) -> Expansion:
        """L and its derivatives. Without ``curvature``, that field may have the shape (B, 0, 0)."""

    @abc.abstractmethod
    def units(self, theta: Array, at: Expansion, *, expected: bool = False) -> Units:
        """Each row's score and curvature at one point: observed, or as the model expects it if it can say."""

    def information(self, theta: Array, at: Expansion, *, expected: bool = False) -> Array:
        """The summed curvature of ``units``. In both, ``at`` is the expansion at ``theta``."""
        return self.hessian(at)[0]

    def unit(self, value: Array) -> Array:
        """Twice the fall from ``value`` over one standard error: 1, unless a dispersion was left out of ℓ."""
        return np.ones(len(value))

    def hessian(self, at: Expansion) -> Array:
        """The curvature as a square matrix, whether or not the objective is factored."""
        return at.curvature.mT @ at.curvature if self.factored else at.curvature

    def of(self, problems: Array | slice) -> Objective:
        """Where each problem of a batch has data of its own, the objective of some of them."""
        return self

    def head(self, count: int) -> Objective:
        """The same on just its first ``count`` rows, if they can be evaluated alone; otherwise on all."""
        return self

    def within(self, lower: Array, upper: Array) -> Self:
        """The same objective with other bounds."""
        other = copy.copy(self)
        other.lower, other.upper = lower, upper
        return other


def combined(own: Array | None, method: Array | None, rows: Rows) -> Array | None:
    """The user's weights times a method's, for one block of rows; None when all are 1."""
    if method is None:
        return None if own is None else own[None, rows]
    return method[:, rows] if own is None else method[:, rows] * own[rows]


def weighted(values: Array, weights: Array | None) -> Array:
    """``values * weights``, with zero, not NaN, where the weight is zero."""
    if weights is None:
        return values
    product = values * weights
    return product if np.isfinite(product.sum()) else np.where(weights == 0, 0.0, product)

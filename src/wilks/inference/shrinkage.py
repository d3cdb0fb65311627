"""What a quadratic penalty did to a fit."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wilks.core.arrays import Array


class Term(NamedTuple):
    """A penalty with a strength of its own."""

    name: str
    #: The coordinates that it is on, and its matrix there at a strength of one.
    columns: Array
    matrix: Array
    rank: int
    #: A number that the user gave.
    strength: float | None = None
    #: It is a curve in some input.
    smooth: bool = False
    #: That input has a long tail, and such curves tend to bend sharply where the rows begin.
    skewed: bool = False

    @property
    def diagonal(self) -> bool:
        """Whether it penalises each coordinate alone."""
        return np.count_nonzero(self.matrix) == np.count_nonzero(self.matrix.diagonal())

    def reference(self, stiffness: Array) -> float:
        """The strength at which it is about as stiff as data that have this curvature in each of its coordinates."""
        own = self.matrix.diagonal()
        both = (stiffness > 0) & (own > 0)
        return float(np.exp(np.log(stiffness[both] / own[both]).mean())) if both.any() else 1.0


def summed(terms: Sequence[Term], strengths: Array, p: int) -> Array:
    """The whole penalty's matrix."""
    matrix = np.zeros((p, p))
    for term, strength in zip(terms, strengths):
        matrix[np.ix_(term.columns, term.columns)] += strength * term.matrix
    return matrix


class Shrinkage(NamedTuple):
    """The penalty that was used."""

    terms: Sequence[Term]
    strengths: Array
    #: S, and the plain objective's curvature H.
    matrix: Array
    curvature: Array
    #: The diagonal of ``(H + S)⁻¹ H``, which adds up to the effective dimension.
    edf: Array
    #: How the strengths were chosen, or "" if the user gave them.
    rule: str
    #: ``S Σ S`` over the dispersion, for the spread Σ of true values that the fit allows for. That is its bias.
    pull: Array

    @property
    def unpenalised(self) -> int:
        """How many directions the penalty leaves alone."""
        return len(self.matrix) - sum(term.rank for term, strength in zip(self.terms, self.strengths) if strength)


def solved(matrix: Array, right: Array) -> Array:
    """``matrix⁻¹ right`` for a positive definite matrix whose diagonal may span many orders of magnitude."""
    from scipy.linalg import cho_factor, cho_solve

    return cho_solve(cho_factor(matrix, check_finite=False), right, check_finite=False)

"""What a main fit found, and how far the usual theory applies there."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from wilks.core.arrays import Array
from wilks.core.objective import Expansion, Objective
from wilks.core.parameters import Parameters
from wilks.errors import Note


@dataclass(frozen=True)
class Optimum:
    """The end of a main fit."""

    objective: Objective
    parameters: Parameters
    theta: Array  # (p,)
    at: Expansion  # a batch of one
    #: The value is the supremum, so that likelihood ratios mean something.
    found: bool
    #: (k, p): directions in which the value does not change.
    null: Array
    #: Coordinates on a bound.
    at_bound: Array
    #: Coordinates on the edge of the support, beyond which some row is impossible.
    at_edge: Array
    #: A natural step for each coordinate: about its standard error with the others held, if it has one.
    spread: Array
    #: The curvature describes the objective near ``theta``, in all directions but ``null`` and the bounds.
    regular: bool = True
    #: Named parameters with no finite estimate: the infinity they tend to, or NaN if either will do.
    limits: Mapping[int, float] = field(default_factory=dict)
    #: Where the search began, if it ended somewhere that makes a poor start for refits.
    start: Array | None = None
    #: If the estimates come from exact arithmetic, the size of the coordinates' rounding errors.
    fuzz: Array | None = None
    #: If the objective is summed over condensed rows, what the rows themselves add to ``value``.
    correction: float = 0.0
    notes: tuple[Note, ...] = ()
    #: If a penalty held it back, the effective number of parameters.
    edf: float | None = None

    @property
    def value(self) -> float:
        """The objective at ``theta``."""
        return float(self.at.value[0])

    @property
    def rank(self) -> int:
        """How many combinations of the coordinates the data determine."""
        return self.objective.p - len(self.null)

    @property
    def exact(self) -> bool:
        """For a sum of squares, whether nothing but rounding is left of it."""
        return bool(-self.value <= 10 * np.sqrt(self.objective.n) * self.at.rounding[0])

    def snapped(self, values: Array, gradients: Array) -> Array:
        """Linear functions of θ. One within rounding of a short decimal, as a tie at 0 or 1 is, becomes that."""
        if self.fuzz is None:
            return values
        errors = np.abs(gradients) @ self.fuzz
        places = np.clip(-np.ceil(np.log10(1e3 * errors + 1e-300)), -290, 290).astype(int)
        rounded = np.array([np.round(value, digits) + 0.0 for value, digits in zip(values, places)])
        return np.where(np.abs(rounded - values) <= errors, rounded, values)

    @property
    def estimates(self) -> Array:
        """The named parameters."""
        values = self.parameters(self.theta)
        values = self.snapped(values, self.parameters.basis)
        values[list(self.limits)] = list(self.limits.values())
        return values

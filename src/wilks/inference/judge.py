"""Methods that judge each value of some targets by refits, and whose sets are the values that they do not reject."""

from __future__ import annotations

import abc
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from wilks.core.arrays import Array
from wilks.errors import Note, WilksError
from wilks.inference.analysis import Analysis
from wilks.inference.constrained import Refits, constrained, yardstick
from wilks.inference.sets import End
from wilks.inference.targets import Targets
from wilks.inference.trials import Trials

if TYPE_CHECKING:
    from wilks.inference.intervals import Method

Side = tuple[float, End]


class Inquiry:
    """Some targets of a fit, and refits that hold them."""

    def __init__(self, analysis: Analysis, targets: Targets, method: Method) -> None:
        self.analysis, self.targets, self.method = analysis, targets, method
        self.estimate, gradients = targets.at(analysis.optimum.theta)
        self.step = yardstick(analysis, gradients)
        self.notes: dict[str, Note] = {}

    def held(self, values: Array, start: Array, trials: Trials | None = None) -> Refits:
        """Refits from each start with the targets at these values."""
        which = np.tile(np.arange(len(self.targets)), (len(start), 1))
        return constrained(self.analysis, self.targets, which, values + 0.0 * which, start, trials)


class Judge(Inquiry, abc.ABC):
    """One for q targets together. Only that of a single target has ends."""

    @property
    @abc.abstractmethod
    def guarantee(self) -> str:
        """What it promises, for which target, and on what condition."""

    @abc.abstractmethod
    def p_value(self, values: Array) -> float:
        """For the targets having these values."""

    @abc.abstractmethod
    def ends(self, alpha: float) -> tuple[Side, Side]:
        """The lower and upper end."""

    def require_many(self, units: int) -> None:
        """Raise if the data are too few for a method that takes its errors from their own spread."""
        if self.analysis.few_counts or self.analysis.sampling.copies().sum() < units:
            raise WilksError(
                f"method={self.method.name!r} needs {units:,} independent units and 10 counts or more, and there are "
                "too few. Use the default."
            )

    def searched(self, excess: Callable[[float], float], inside: float, precision: float) -> tuple[Side, Side]:
        """Where ``excess`` turns positive on each side of a value at which it is not."""
        step, ends = float(self.step[0]) or 1e-3 * abs(inside) or 1.0, (self.targets.lower[0], self.targets.upper[0])
        lower, upper = (crossing(excess, inside, side * 2 * step, end, precision) for side, end in zip((-1, 1), ends))
        return lower, upper


def crossing(excess: Callable[[float], float], inner: float, stride: float, bound: float, precision: float) -> Side:
    """Step outwards, doubling, and then close in to ``precision`` first strides. ``excess`` may be a step function."""
    from scipy.optimize import brentq

    width, known = abs(stride), dict[float, float]()

    def finite(x: float) -> float:
        # Zero counts as inside, and the search must not stop on it.
        return known[x] if x in known else known.setdefault(x, float(np.clip(excess(x), -1e3, 1e3)) or -1e-300)

    for _ in range(30):
        if inner == bound:
            return bound, End.AT_BOUND
        outer = inner + stride if abs(stride) < abs(bound - inner) else bound
        if np.isnan(finite(outer)) and outer == bound:
            # The bound itself is singular, as a scale of zero is.
            outer = bound - 1e-9 * (bound - inner)
            if finite(outer) <= 0:
                return bound, End.AT_BOUND
        if np.isnan(finite(outer)):
            return np.nan, End.FAILED
        if finite(outer) > 0:
            if finite(inner) > 0:
                return inner, End.FOUND
            try:
                return brentq(finite, inner, outer, xtol=precision * width), End.FOUND
            except ValueError:
                return np.nan, End.FAILED
        inner, stride = outer, 2 * stride
    return float(np.copysign(np.inf, stride)), End.OPEN

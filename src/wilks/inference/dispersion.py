"""How far the objective must fall to reject a value, given what is known of the noise."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy import special

from wilks.core.arrays import Array


class Dispersion(Protocol):
    """The objective divided by ``value`` is a log-likelihood; ``df`` says how well ``value`` is known."""

    @property
    def value(self) -> float: ...

    @property
    def df(self) -> float: ...

    def fall(self, alpha: float, q: int) -> float:
        """The fall in the objective at which a test of q constraints has the p-value ``alpha``."""

    def p_value(self, fall: Array, q: int | Array) -> Array:
        """The inverse of ``fall``."""


@dataclass(frozen=True)
class Known:
    """The likelihood ratio has a chi-square distribution."""

    value: float = 1.0
    df: float = np.inf

    def fall(self, alpha: float, q: int) -> float:
        return self.value * special.chdtri(q, alpha) / 2

    def p_value(self, fall: Array, q: int | Array) -> Array:
        return special.chdtrc(q, 2 * np.maximum(fall, 0) / self.value)


@dataclass(frozen=True)
class Estimated:
    """Least squares with the variance estimated from the residuals: an F distribution."""

    value: float
    df: float

    def fall(self, alpha: float, q: int) -> float:
        return self.value * self.df * (1 / special.betaincinv(self.df / 2, q / 2, alpha) - 1) / 2

    def p_value(self, fall: Array, q: int | Array) -> Array:
        return f_tail(2 * np.maximum(fall, 0) / self.value / q, q, self.df)


def f_tail(statistic: Array, q: int | Array, df: float) -> Array:
    """``P(F(q, df) > statistic)``, for infinite ``df`` too."""
    return special.fdtrc(q, df, statistic) if df < 1e10 else special.chdtrc(q, q * statistic)

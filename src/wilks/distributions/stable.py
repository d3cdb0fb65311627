"""Pieces of densities, in forms that keep their digits for huge shapes and far into the tails."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import special

from wilks.core.arrays import Array
from wilks.core.tape import applied

HALF_LOG_TWO_PI = 0.9189385332046727
LOG_HALF = -0.6931471805599453
Tails = tuple[Array, Array]
_MOST_DISTINCT = 250


def stirling(a: Any) -> Array:
    """``log Γ(a)`` less Stirling's formula for it."""
    r = 1 / (a * a)
    series = (1 / 12 - r * (1 / 360 - r * (1 / 1260 - r * (1 / 1680 - r / 1188)))) / a
    return np.where(a > 15, series, special.gammaln(a) - (a - 0.5) * np.log(a) + a - HALF_LOG_TWO_PI)


def _log_peak(k: Any) -> Array:
    return np.where(k > 0, -stirling(k) - 0.5 * np.log(k) - HALF_LOG_TWO_PI, 0.0)


def log_peak(k: Any) -> Any:
    """``log(kᵏ e⁻ᵏ / k!)``: the Poisson probability of k at the mean k."""
    return applied(_log_peak, k)


def _shortfall(k: Any, mean: Any) -> Array:
    ratio = mean / k
    return np.where(k > 0, k * (ratio - 1 - np.log(ratio)), mean)


def shortfall(k: Any, mean: Any) -> Any:
    """``k log(k / mean) + mean - k``, in which nothing large cancels (Loader 2000)."""
    return applied(_shortfall, k, mean)


def log_complement(log_p: Any) -> Array:
    """``log(1 - p)``."""
    return np.where(log_p > LOG_HALF, np.log(-np.expm1(log_p)), np.log1p(-np.exp(log_p)))


def from_log_survival(log_q: Array) -> Tails:
    """Both log tails from the upper one."""
    return log_complement(log_q), log_q


def from_probabilities(p: Array, q: Array) -> Tails:
    """Both log tails, each from the smaller probability."""
    return from_smaller(np.log(np.minimum(p, q)), p < q)


def from_smaller(log_smaller: Array, below: Array) -> Tails:
    """Both log tails from the smaller, which is the lower one where ``below``."""
    larger = np.log1p(-np.exp(log_smaller))
    return np.where(below, log_smaller, larger), np.where(below, larger, log_smaller)


def by_smaller_tail(lower: Any, upper: Any, log_p: Array, log_q: Array, *shapes: Any) -> Array:
    """A quantile from whichever of two slow inverses has the smaller probability to work on."""
    p, below, *each = np.broadcast_arrays(np.exp(np.minimum(log_p, log_q)), log_p < log_q, *shapes)
    found = np.empty(p.shape)
    for inverse, side in ((lower, below), (upper, ~below)):
        found[side] = inverse(*(shape[side] for shape in each), p[side])
    return found


def between(first: Tails, second: Tails) -> Array:
    """The log of the probability between two points, from the tails at each."""
    upper = first[1] < second[0]
    large, small = np.where(upper, first[1], second[0]), np.where(upper, second[1], first[0])
    return np.where(large == -np.inf, large, large + np.log(-np.expm1(np.minimum(small - large, 0.0))))


def inside(possible: Array, log_density: Any) -> Any:
    """Minus infinity where the data alone rule a row out."""
    return log_density if np.all(possible) else np.where(possible, log_density, -np.inf)


class _LogSum:
    """``log Σ cₖ exp(lₖ)``, given every c and then every l."""

    def __call__(self, *terms: Any) -> Array:
        pairs = list(zip(terms, terms[len(terms) // 2 :]))
        top = np.max(np.broadcast_arrays(*[np.where(c != 0, value, -np.inf) for c, value in pairs]), axis=0)
        top = np.where(np.isfinite(top), top, 0.0)
        return top + np.log(sum(np.where(c != 0, c * np.exp(value - top), 0.0) for c, value in pairs))

    def on_distinct(self, terms: list[Array], gathers: list[Array | None]) -> Array | None:
        """On a stencil each l takes few values, so the sums are one matrix product. None if that would not serve."""
        k, points = len(terms) // 2, max(len(v) if g is None else len(g) for v, g in zip(terms, gathers) if v.ndim == 3)
        batch, rows = max(v.shape[1] for v in terms if v.ndim == 3), max(v.shape[-1] for v in terms if v.ndim)
        firsts = np.cumsum([0, *(len(v) if v.ndim == 3 else 1 for v in terms[k:])])
        if firsts[-1] > _MOST_DISTINCT:
            return None
        heights, choice = np.empty((firsts[-1], batch, rows)), np.zeros((points, firsts[-1], batch))
        for value, first, last in zip(terms[k:], firsts, firsts[1:]):
            np.maximum(value, -600.0, out=heights[first:last])
        # A height that is not finite must spoil only the points that use it.
        spoilt, every = 0 * np.exp(heights, out=heights).sum(2), np.arange(points)
        heights[np.isnan(spoilt)] = 0.0
        for c, from_c, from_value, first, last in zip(terms, gathers, gathers[k:], firsts, firsts[1:]):
            places = first + (from_value if from_value is not None else every if last - first > 1 else 0)
            choice[every, places] = ((c if from_c is None else c[from_c])[..., 0] if c.ndim else c) + spoilt[places]
        found = np.empty((points, batch, rows))
        np.matmul(choice.transpose(2, 0, 1), heights.transpose(1, 0, 2), out=found.transpose(1, 0, 2))
        return None if np.fmin.reduce(np.log(found, out=found), None) < -530 else found


log_sum = _LogSum()

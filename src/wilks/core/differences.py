"""Derivatives by differences, with steps that tune themselves and never cross a bound."""

from __future__ import annotations

import functools
from typing import NamedTuple

import numpy as np

from wilks.core.arrays import EPS, Array


@functools.cache
def pattern(p: int, order: int) -> Array:
    """Where a stencil's points lie: per coordinate, 0 for the centre, or 1 or 2 for one of its two steps.

    The centre comes first, then each first step, then each second. Order 2 adds both for every pair.
    """
    single = np.eye(p, dtype=int)
    parts = [np.zeros((1, p), int), single, 2 * single][: 3 if order else 1]
    if order == 2:
        i, j = pairs(p)
        parts += [single[i] + single[j], 2 * (single[i] + single[j])]
    return np.vstack(parts)


@functools.cache
def pairs(p: int) -> tuple[Array, ...]:
    """The indices above the diagonal."""
    return np.triu_indices(p, 1)


class Stencil(NamedTuple):
    """Three values of each coordinate, for each of B problems: centred, or one-sided near a bound."""

    levels: Array  # (3, B, p)
    a: Array  # (B, p): the first step, exactly as rounded
    b: Array  # (B, p): the second

    @classmethod
    def around(cls, theta: Array, steps: Array, lower: Array, upper: Array) -> Stencil:
        """Steps of about ``steps`` from ``theta``."""
        steps = np.maximum(steps, 4 * EPS * np.abs(theta))
        first, second = theta + steps, theta - steps
        if ((first > upper) | (second < lower)).any():
            above, below = upper - theta, theta - lower
            inward = np.minimum(steps, np.maximum(above, below) / 2.001) * np.where(above > below, 1.0, -1.0)
            cramped = (first > upper) | (second < lower)
            first, second = (np.where(cramped, theta + inward, first), np.where(cramped, theta + 2 * inward, second))
        return cls(np.array([theta, first, second]), first - theta, second - theta)

    def take(self, problems: slice | Array) -> Stencil:
        """The stencils of some of the problems."""
        return Stencil(self.levels[:, problems], self.a[problems], self.b[problems])

    def along(self, coordinates: Array) -> Stencil:
        """The stencils in some of the coordinates."""
        return Stencil(*(field[..., coordinates] for field in self))

    def points(self, order: int) -> Array:
        """Every point, as (S, B, p)."""
        p = self.a.shape[1]
        return self.levels[pattern(p, order), :, np.arange(p)].transpose(0, 2, 1)

    def slopes(self, changes: Array) -> tuple[Array, Array]:
        """First and pure second derivatives, each (p, B, m), from the (S - 1, B, m) changes from the centre."""
        a, b = self.a.T[..., None], self.b.T[..., None]
        p = len(a)
        by_a, by_b = changes[:p] / a, changes[p : 2 * p] / b
        half_bend = (by_a - by_b) / (a - b)
        return by_a - a * half_bend, 2 * half_bend

    def derivatives(self, changes: Array) -> tuple[Array, Array]:
        """The gradient (p, B, m) and the Hessian (p, p, B, m) from a stencil of order 2."""
        gradient, pure = self.slopes(changes)
        p = len(gradient)
        i, j = pairs(p)
        steps = np.array([self.a.T, self.b.T])[..., None]
        single = changes[: 2 * p].reshape(2, p, *changes.shape[1:])
        double = changes[2 * p :].reshape(2, len(i), *changes.shape[1:])
        mixed = (double - single[:, i] - single[:, j]) / (steps[:, i] * steps[:, j])
        hessian = np.empty((p, *gradient.shape))
        hessian[i, j] = hessian[j, i] = 0.5 * (mixed[0] + mixed[1])
        hessian[np.arange(p), np.arange(p)] = pure
        return gradient, hessian


def first_steps(theta: Array) -> Array:
    """Steps to try when nothing is known of the function."""
    return 3e-5 * np.where(theta, np.abs(theta), 1.0)


def retuned(steps: Array, slope: Array, bend: Array, rounding: Array, wanted: Array) -> Array:
    """Steps at which the second difference has the ``wanted`` size, which balances truncation and rounding.

    ``slope`` and ``bend`` are root mean squares over rows. A coordinate that enters linearly has no bend;
    its step stops growing once it moves the function by 1e12 times one row's ``rounding``.
    One that changes nothing gets the step 0.
    """
    best = np.minimum(np.sqrt(wanted[:, None] / bend), 1e12 * rounding[:, None] / slope)
    return np.minimum(np.maximum(best, 1e-4 * steps), 1e4 * steps, where=slope + bend > 0, out=np.zeros_like(best))

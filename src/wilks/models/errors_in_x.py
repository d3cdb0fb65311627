"""Curves whose x values have errors too: orthogonal distance regression."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from wilks.core.arrays import Array, Rows
from wilks.errors import WilksError
from wilks.models.user_call import Call

_ITERATIONS = 60


class OrthogonalDistance:
    """How far the curve lies above each point, in standard deviations, at the point's most likely true x."""

    def __init__(self, call: Call, x: Array, y: Array, sigma_x: Array, sigma_y: Array) -> None:
        self.call, self.columns = call, (x, y, sigma_x, sigma_y)
        # In standard deviations, and long enough to register on an x far from zero.
        self.step = float(np.clip(1e-12 * np.max(np.abs(x) / np.where(sigma_x > 0, sigma_x, np.inf)), 1e-4, 0.5))

    def check(self, values: Array) -> None:
        """Refuse a function whose value at one x depends on the others."""
        (x, _, sigma_x, _), named = self.columns, self.call.named(values)
        odd = np.arange(len(x)) % 2
        with np.errstate(all="ignore"):
            none, some, every = (self.call.function(x + share * sigma_x, **named) for share in (0, odd, 1))
            separate = np.allclose(some, np.where(odd, every, none), rtol=1e-12, atol=0, equal_nan=True)
        if not separate:
            raise WilksError(
                f"With sigma_x=, {self.call.name} must treat each x by itself, since each is moved to its likely true "
                "value. Compute anything like x.mean() or x[0] outside the function."
            )

    def __call__(self, parameters: Sequence[Any] | Array, rows: Rows) -> Array:
        x, y, sigma_x, sigma_y = (column[rows] for column in self.columns)
        named = self.call.named(map(np.asarray, parameters))

        def miss(shift: Array) -> Array:
            return (self.call.function(x + shift * sigma_x, **named) - y) / sigma_y

        # Newton on miss² + shift² for every point at once, halving the steps that do not help.
        here = miss(np.zeros(len(x)))
        shift, share, side = np.zeros(here.shape), np.ones(here.shape), np.sign(here)
        for _ in range(_ITERATIONS):
            above, below = miss(shift + self.step), miss(shift - self.step)
            slope = np.nan_to_num(
                np.where(np.isnan(below), above - here, np.where(np.isnan(above), here - below, (above - below) / 2))
                / self.step
            )
            plain, bend = slope * slope + 1, np.nan_to_num(here * (above + below - 2 * here) / self.step**2)
            step = -share * (here * slope + shift) / np.maximum(plain + bend, plain / 4)
            if not (step * step * plain > 1e-15 * (here * here + shift * shift) + 1e-16).any():
                break
            there = miss(shift + step)
            better = there * there + (shift + step) ** 2 <= here * here + shift * shift
            shift, here, share = (
                np.where(better, shift + step, shift),
                np.where(better, there, here),
                np.where(better, share, share / 4),
            )
        return side * np.hypot(here, shift)

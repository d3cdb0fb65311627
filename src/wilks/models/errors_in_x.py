"""Curves whose x values have errors too: orthogonal distance regression."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from wilks.core.arrays import Array, Rows
from wilks.models.user_function import Call

_ITERATIONS = 60


class OrthogonalDistance:
    """How far the curve lies above each point, in standard deviations, at the point's most likely true x."""

    def __init__(self, call: Call, x: Array, y: Array, sigma_x: Array, sigma_y: Array) -> None:
        self.call, self.columns = call, (x, y, sigma_x, sigma_y)

    def __call__(self, parameters: Sequence[Any] | Array, rows: Rows) -> Array:
        x, y, sigma_x, sigma_y = (column[rows] for column in self.columns)
        named = dict(zip(self.call.names, map(np.asarray, parameters)))

        def miss(shift: Array) -> Array:
            return (self.call.function(x + shift * sigma_x, **named) - y) / sigma_y

        # Gauss-Newton on miss² + shift² for every point at once, halving the steps that do not help.
        here = miss(np.zeros(len(x)))
        shift, share, side = np.zeros(here.shape), np.ones(here.shape), np.sign(here)
        for _ in range(_ITERATIONS):
            above, below = miss(shift + 1e-4), miss(shift - 1e-4)
            slope = np.nan_to_num(
                np.where(np.isnan(below), above - here, np.where(np.isnan(above), here - below, (above - below) / 2))
                / 1e-4
            )
            step = -share * (here * slope + shift) / (slope * slope + 1)
            if not (np.abs(step) * np.hypot(slope, 1) > 1e-8).any():
                break
            there = miss(shift + step)
            better = np.hypot(there, shift + step) <= np.hypot(here, shift)
            shift, here, share = (
                np.where(better, shift + step, shift),
                np.where(better, there, here),
                np.where(better, share, share / 4),
            )
        return side * np.hypot(here, shift)

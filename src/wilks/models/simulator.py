"""A user's simulator, with what it returns checked, and the rows that a classifier is shown."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from wilks.core.arrays import Array
from wilks.errors import WilksError, counted
from wilks.inference.trials import generators

Simulate = Callable[[Any, int, np.random.Generator], Any]
# Streams of random numbers that share nothing, with each other or with a generator of a small seed.
TRAINING, CALIBRATION, _PROBE = 7_130_001, 7_130_002, 7_130_003


class Simulator:
    """``simulate(value, n, rng)`` gives n independent rows."""

    def __init__(self, simulate: Simulate, value: Any) -> None:
        try:
            inspect.signature(simulate).bind(value, 1, None)
        except TypeError:
            raise WilksError(
                "The simulator must be a function simulate(value, n, rng) that returns n rows, such as "
                "lambda value, n, rng: rng.normal(value, 1, n)."
            ) from None
        self.simulate = simulate
        self.columns: int | None = None
        self.labels: list[Any] | None = None
        first, *others = (self.draw(value, 100, rng) for rng in generators(0, slice(0, 4), _PROBE))
        if np.ptp(first, axis=0).any() and all(np.array_equal(first, other) for other in others):
            raise WilksError(
                "The simulator returns the same rows every time, so a test would be calibrated on its training "
                "draws. Take every random number from its third argument, rng."
            )

    def draw(self, value: Any, n: int, rng: np.random.Generator) -> Array:
        """(n, columns) simulated rows."""
        drawn = self.simulate(value, n, rng)
        x = self.rows(drawn, f"The simulator's rows at {value!r}")
        if len(x) != n:
            raise WilksError(f"The simulator was asked for {counted(n, 'row')} and gave {len(x):,}. Return n rows.")
        if self.columns is None:
            self.columns, self.labels = x.shape[1], list(drawn.columns) if hasattr(drawn, "columns") else None
        return x

    def rows(self, data: Any, what: str = "The data") -> Array:
        """Data as (n, columns). If the simulator gives tables, a table's columns are matched by name."""
        try:
            x = np.array(data[self.labels] if self.labels and hasattr(data, "columns") else data, float, ndmin=1)
        except KeyError:
            raise WilksError(f"{what} need the simulator's columns, {self.labels}.") from None
        except (TypeError, ValueError):
            raise WilksError(f"{what} must be numbers, in an array or a table. Code any categories.") from None
        if x.ndim > 2 or not x.size:
            raise WilksError(f"{what} have the shape {x.shape}. Give one or more rows, as (n,) or (n, columns).")
        x = x.reshape(len(x), -1)
        if self.columns not in (None, x.shape[1]):
            raise WilksError(
                f"{what} have {counted(x.shape[1], 'column')}, but the simulator gives {self.columns}. Use the shape "
                f"(n, {self.columns})."
            )
        if not np.isfinite(x).all():
            row = np.isfinite(x).all(1).argmin() + 1
            raise WilksError(f"{what} have a missing or infinite value in row {row}. Correct or remove it.")
        return x

"""Whether a row holds a rounded statistic of other rows, and how easily a row of data would."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from wilks.core.arrays import Array

STATISTICS: dict[str, Callable[[Array], Any]] = {
    "total": np.sum, "sum": np.sum, "mean": np.mean, "median": np.median,
    "sd": lambda values: np.std(values, ddof=1), "count": len, "min": np.min, "max": np.max,
}  # fmt: skip


def chances(kinds: list[str], row: int, base: Array, numbers: list[Array]) -> Iterator[float | None]:
    """For each number of the row: None if it is no such statistic of its column, or else the chance of such a match."""
    for values in numbers:
        if np.isnan(claimed := values[row]) or len(data := values[base & ~np.isnan(values)]) < 2:
            continue
        miss = min(abs(claimed - STATISTICS[kind](data)) for kind in kinds) - 1e-12 * abs(claimed)
        places = decimals(values[row : row + 1])
        # 3 may stand for 3.0, if the data have a decimal.
        slacks = [rounding(k) for k in range(places, max(places, decimals(data[:50])) + 1) if miss <= rounding(k)]
        if not slacks:
            yield None
        else:
            # A bell curve is 1 / (2.5 sd) high, but data may also heap up on the very value.
            smooth = slacks[-1] / max(1.25 * data.std(), slacks[-1])
            yield max(smooth, float(np.mean(np.abs(data - claimed) <= slacks[-1])))


def decimals(values: Array) -> int:
    """How many decimals it takes to write the values, up to 30."""
    values = values[~np.isnan(values)]
    return next((k for k in range(30) if (np.abs(values.round(k) - values) <= 1e-13 * np.abs(values)).all()), 30)


def rounding(places: int) -> float:
    """The most that rounding to so many decimals changes."""
    return 0.500001 * 10.0**-places

"""Start values for a density whose parameters mean nothing to us: try many, made from the sizes in the data."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from wilks.core.arrays import Array
from wilks.distributions.sample import Sample
from wilks.distributions.slots import Slot

NUMBERS = (1.0, 0.5, 2.0, 0.1, 5.0, 30.0, 0.9, -0.3, -2.0)


def scattered(slots: Sequence[Slot], known: Sequence[Any], pool: Sequence[float], count: int) -> Array:
    """Up to ``count`` distinct rows of values from the pool, each within its slot's bounds."""
    rng, columns = np.random.default_rng(0), []
    for slot, value in zip(slots, known):
        low, high = slot.lower, slot.upper
        if np.isfinite(high - low):
            choices = list(low + (high - low) * np.array([0.5, 0.02, 0.1, 0.3, 0.7, 0.9, 0.98]))
        else:
            shift, sign = (low, 1) if np.isfinite(low) else (high, -1) if np.isfinite(high) else (0.0, 1)
            choices = [v for v in (*pool, shift + sign) if low < v < high]
        columns.append(np.r_[choices[0], rng.choice(choices, count - 1)] if value is None else np.full(count, value))
    return np.unique(np.column_stack(columns), axis=0) if columns else np.zeros((1, 0))


def sizes_in(sample: Sample) -> list[float]:
    """Numbers that a place, a width or a rate might be near."""
    places, half = sample.quantiles(0.1, 0.3, 0.5, 0.7, 0.9).mean(1).ravel(), float(sample.quartiles()[1].mean())
    beyond = sample.x[-1] + 0.05 * half
    found = np.r_[NUMBERS, places, beyond, half * np.array([0.3, 1.5, 5]), np.array([0.5, -0.5, 0.05]) / half]
    return found[np.isfinite(found)].tolist()


def scores(sample: Sample, logs: Array) -> Array:
    """Each weighting's mean log density, (B, C), from the (C, n) logs. An impossible row costs a great deal."""
    return sample.weights @ np.where(np.isfinite(logs), logs, -1e30).T

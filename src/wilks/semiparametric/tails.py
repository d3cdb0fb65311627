"""Columns with a long tail, such as incomes, on a scale where their bulk can be seen."""

from __future__ import annotations

import itertools

import numpy as np
from scipy import special

from wilks.core.arrays import Array

# A column is left alone if it correlates this well with normal quantiles, or if no scale is much better.
_NORMAL_ENOUGH, _MUCH, _LEAST_DISTINCT, _MOST_ROWS = 0.95, 0.03, 15, 5000


class Tails:
    """Such a column becomes ``asinh((x - origin) / width)``, standardised, which is like a logarithm far out."""

    def __init__(self, x: Array) -> None:
        ordered = np.sort(x[:_MOST_ROWS], axis=0).T
        normal = special.ndtri((np.arange(ordered.shape[1]) + 0.5) / ordered.shape[1])
        scales = {j: found for j, values in enumerate(ordered) if (found := _best(values, normal))}
        self.columns = list(scales)
        self.origin, self.width, self.mean, self.sd = np.reshape(list(scales.values()), (-1, 4)).T

    def shortened(self, x: Array) -> Array:
        """All the columns, with these on their new scale."""
        x = x.copy()
        x[:, self.columns] = (np.arcsinh((x[:, self.columns] - self.origin) / self.width) - self.mean) / self.sd
        return x

    def restored(self, x: Array) -> Array:
        """These columns alone, as they were."""
        return self.origin + self.width * np.sinh(x[:, self.columns] * self.sd + self.mean)


def _best(values: Array, normal: Array) -> tuple[float, float, float, float] | None:
    def likeness(column: Array) -> float:
        return float(column @ normal / (column.std() * normal.std() * len(normal)))

    distinct = values[np.r_[True, np.diff(values) > 0]]
    if len(distinct) < _LEAST_DISTINCT or (plain := likeness(values)) > _NORMAL_ENOUGH:
        return None
    low, middle, high = np.quantile(distinct, [0.25, 0.5, 0.75])
    choices = itertools.product((values[0], middle, values[-1]), (high - low) * np.array([2, 0.5, 0.1, 0.02]))
    origin, width = max(choices, key=lambda choice: likeness(np.arcsinh((values - choice[0]) / choice[1])))
    scaled = np.arcsinh((values - origin) / width)
    return (origin, width, scaled.mean(), scaled.std()) if likeness(scaled) > plain + _MUCH else None

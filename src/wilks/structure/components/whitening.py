"""Preparing rows for the search: copies left out, and the covariance made the identity."""

from __future__ import annotations

import numpy as np

from wilks.core.arrays import Array
from wilks.errors import Note, counted
from wilks.structure.coordinates import distinct_rows


def without_copies(x: Array) -> tuple[Array, list[Note]]:
    """Copies of rows would pass for clusters. Equal rows that coarse values explain are kept."""
    if len(np.unique(x[:, -1])) == len(x):
        return x, []
    distinct, _, counts = distinct_rows(x)
    shares = [np.unique(column, return_counts=True)[1] / len(distinct) for column in distinct.T]
    # The chance that two rows match if the columns are independent, or at least that of the finest column alone.
    chance = np.prod(np.sort([share @ share for share in shares])[:2])
    if (counts * (counts - 1.0)).sum() <= 20 * chance * len(x) ** 2 or len(distinct) == len(x):
        return x, []
    said = (
        f"{counted(len(x) - len(distinct), 'row')} left out as exact copies of others, which would pass for clusters."
    )
    return distinct, [Note("copies", said)]


def _resolution(column: Array) -> float:
    """The step to which values were rounded, in decimals or in storage."""
    largest, some = float(np.abs(column).max()), np.unique(column[:: len(column) // 500 + 1])
    steps = 10.0 ** (np.floor(np.log10(np.ptp(column))) + 1 - np.arange(12))
    # Values that crowd round one multiple of a step were not rounded to it.
    steps = steps[steps <= 1.01 * (np.median(np.diff(some)) if len(some) > 1 else np.ptp(column))]
    with np.errstate(all="ignore"):
        whole = (np.abs((multiples := (some - some[0]) / steps[:, None]) - np.rint(multiples)) < 1e-4).all(1)
        single = (some.astype(np.float32) == some).all()
    return max(steps[whole].max(initial=0), largest * (1e-7 if single else 1e-14))


def whitening_map(x: Array, varies: Array) -> Array:
    """The (columns, rank) map that gives centred rows the identity as their covariance."""
    centred = x[:, varies] - x[:, varies].mean(0)
    units = np.ptp(centred, axis=0)
    units *= (centred / units).std(0)
    _, sizes, axes = np.linalg.svd(np.linalg.qr(centred / units, mode="r") / np.sqrt(len(x)))
    # A sum of other columns that was rounded must not leave its rounding error as a component.
    rounding = np.hypot.reduce(axes * [_resolution(column) for column in x[:, varies].T] / units, 1)
    kept = sizes > np.minimum(0.5 * rounding, 0.02 * sizes[0]) + 1e-11 * sizes[0]
    kept[0], whitening = True, np.zeros((x.shape[1], max(kept.sum(), 1)))
    whitening[varies] = axes[kept].T / sizes[kept] / units[:, None]
    return whitening

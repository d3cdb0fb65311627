"""Taming stray values without blunting steps. Running medians follow a step and ignore a shorter excursion."""

from __future__ import annotations

from itertools import pairwise

import numpy as np
from scipy.ndimage import median_filter

from wilks.core.arrays import Array, nonzero
from wilks.structure.changes.costs import fitted

#: In local standard deviations: a value is pulled in to the first, and set aside beyond the second.
_CLIP, _GROSS = 2.4, 6.0
#: The fewest rows that give a local sd. There are more if an excursion could fill an eighth of them.
_STRETCH = 40


def running_median(y: Array, half: int) -> Array:
    """Of each value and ``half`` on either side. The ends take the nearest whole window, so none counts twice."""
    half = min(half, (len(y) - 1) // 2)
    return np.pad(median_filter(y, 2 * half + 1)[half : len(y) - half], half, "edge")


def local_level(y: Array) -> Array:
    """A wide running median. Each end is continued upside down, so that it does not lag behind a trend."""
    half = min(25, len(y) // 2)
    padded = np.concatenate([2 * np.median(y[:5]) - y[:half][::-1], y, 2 * np.median(y[-5:]) - y[-half:][::-1]])
    return running_median(padded, half)[half:-half]


def _medians(centred: Array, half: int, rows: Array) -> Array:
    """For these rows, the medians of the windows that are centred on them, end at them and start at them."""
    return centred[np.clip(rows[None] + np.array([[0], [-half], [half]]), 0, len(centred) - 1)]


def _local_sd(size: Array, least: int) -> Array:
    """From upper quartiles of absolute residuals: the greatest of the whole series' and of the nearby stretches'."""
    n, width = len(size), min(max(_STRETCH, 8 * least), len(size))
    stretches = np.concatenate([size[: (n - 1) // width * width], size[-width:]]).reshape(-1, width)
    local = np.sort(stretches, 1)[:, 3 * width // 4]
    whole = np.median(local)
    # Where most values tie, the others are the noise, unless they are very few.
    if whole == 0 and np.count_nonzero(size) > 3:
        whole = np.median(size[size > 0])
    padded = np.concatenate([[whole], local, [whole]])
    return np.asarray(np.max([padded[:-2], local, padded[2:]], 0).clip(whole).repeat(width)[:n] / 1.15)


def tamed(y: Array, least: int, floor: float = 0.0) -> tuple[Array, Array]:
    """The values, pulled in towards the nearest local level, and which to keep. The sd is at least ``floor``."""
    centre = running_median(y, least - 1)
    size = np.abs(y - centre)
    sd = np.maximum(_local_sd(size, least), floor)
    rows = np.flatnonzero(size > _CLIP * sd)
    levels = _medians(centre, least - 1, rows)
    nearest = levels[np.abs(levels - y[None, rows]).argmin(0), np.arange(len(rows))]
    clean, kept = y.copy(), np.ones(len(y), bool)
    clean[rows] = np.clip(y[rows], nearest - _CLIP * sd[rows], nearest + _CLIP * sd[rows])
    # A few rows say too little of their spread to call any of them gross.
    kept[rows] = (np.abs(y[rows] - nearest) <= _GROSS * sd[rows]) | (len(y) < 3 * least)
    return clean, kept


def tamed_about_lines(x: Array, y: Array, edges: Array, least: int) -> tuple[Array, Array]:
    """The same for the residuals of each segment's regression. A row with a far predictor may not steer that fit."""
    distance = np.abs(x - np.median(x, 0)[None])
    usual = np.quantile(distance, 0.75, 0)[None]
    weights = np.maximum(1, (distance * (usual > 0) / nonzero(3 * usual)).max(1)) ** -2.0
    x = x / nonzero(np.abs(x).max(0))[None]
    kept = np.ones(len(y), bool)
    for _ in range(3):
        fit = fitted(x, y, edges, weights * kept)
        residuals, kept = tamed(y - fit, least, 1e-10 * float(np.median(np.abs(y))))
    return fit + residuals, kept


def sizes(y: Array, correlated: bool) -> tuple[Array, float]:
    """The absolute innovations about a running median, and the autocorrelation."""
    residuals, rho = y - local_level(y), 0.0
    if correlated:
        # The signs of a normal series give its correlation, whatever its variance does.
        signs = np.sign(residuals)
        rho = float(np.sin(np.pi / 2 * np.mean(signs[1:] * signs[:-1])))
        residuals = np.concatenate([residuals[:1] * np.sqrt(1 - rho**2), residuals[1:] - rho * residuals[:-1]])
    size = np.abs(residuals)
    # Equal values are not free of noise: they hide what is smaller than the step to which they were rounded.
    steps = np.diff(np.unique(y))
    return np.maximum(size, max(steps.min() / 4 if len(steps) else 1.0, 1e-9 * float(np.median(size)))), rho


def tamed_sizes(size: Array, edges: Array) -> Array:
    """With lone large ones pulled in, and the least ones raised, as far as suits each segment."""
    limits, parts = 4 * _medians(running_median(size, 7), 7, np.arange(len(size))).max(0), []
    for a, b in pairwise(edges):
        # Where large ones are common, a limit that followed only their neighbours would gather them into stretches.
        part = np.minimum(size[a:b], np.maximum(limits[a:b], np.quantile(size[a:b], 0.95, method="lower")))
        # Where most are all but zero, so are long runs of them, whose logarithm would pass for strong evidence.
        parts.append(np.maximum(part, part.mean() * np.mean(part < part.mean() / 20)))
    return np.concatenate(parts)

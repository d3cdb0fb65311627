"""The kinds of noise that adaptive smoothing knows, and the level of the noise from differences of neighbours."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from wilks.core.arrays import Array

_CLIP = 3.0
#: The variance of a standard normal that is cut off at ``_CLIP``.
_KEPT = 1 - 2 * _CLIP * math.exp(-(_CLIP**2) / 2) / math.sqrt(2 * math.pi) / math.erf(_CLIP / math.sqrt(2))


class Noise(NamedTuple):
    """The variance at a mean; the map under which it is 1 at every mean; and that map's inverse."""

    variance: Callable[[Array], Array]
    steady: Callable[[Array], Array]
    back: Callable[[Array], Array]


FAMILIES = {
    "gaussian": Noise(np.ones_like, lambda mean: mean, lambda t: t),
    "poisson": Noise(lambda mean: mean, lambda mean: 2 * np.sqrt(mean.clip(0)), lambda t: t.clip(0) ** 2 / 4),
    "binomial": Noise(
        lambda mean: mean * (1 - mean),
        lambda mean: 2 * np.arcsin(np.sqrt(mean.clip(0, 1))),
        lambda t: np.sin(t.clip(0, np.pi) / 2) ** 2,
    ),
}


def noise_level(y: Array) -> float:
    """The standard deviation of independent noise on a signal with few jumps. ``y`` is NaN in its gaps."""
    y = _without_flats(y)
    lines = [line[~np.isnan(line)] for line in (y.ravel(), y.ravel("F"))[: y.ndim]]
    changes = [np.diff(line) for line in lines]
    finer = np.diff(np.diff(y, axis=0), axis=1) if y.ndim == 2 else np.diff(changes[0])
    floor, finer = 1e-14 * float(np.median(np.abs(lines[0]))), finer[~np.isnan(finer)]
    if spread := _spread(np.concatenate([change - np.median(change) for change in changes]), floor) / math.sqrt(2):
        # Differences of differences are noisier, but leave out more of a steep or busy signal.
        other = _spread(finer, floor) / math.sqrt(6 if y.ndim == 1 else 4) if len(finer) >= 10 else spread
        return other if other < spread * (1 - 1 / math.sqrt(len(finer) + 1)) and other else spread
    # Most neighbours are equal. Noise then shows as a change that is undone at once, which a step is not.
    undone = [np.maximum(-change[1:] * change[:-1], 0).mean() for change in changes]
    return math.sqrt(min(undone))


def correlation(y: Array) -> float:
    """The correlation of neighbours in a series' noise, taken as AR(1); 0 unless it is clear.

    The variance of a change over k rows is then 2σ²(1 - ρᵏ), which levels off. A signal's rises as k or faster.
    """
    y = _without_flats(y)
    changes = [change[~np.isnan(change)] for change in (y[k:] - y[:-k] for k in (1, 2, 4, 8))]
    if (n := min(map(len, changes))) < 50:
        return 0.0
    one, two, four, eight = (_spread(change - np.median(change), 0) ** 2 for change in changes)
    rise = two - one
    clear = 3.5 / math.sqrt(n) * one < rise < 0.9 * one and four - two < 2 * rise and -rise < eight - four < 2.6 * rise
    return rise / one if clear else 0.0


def _without_flats(y: Array) -> Array:
    """Where neighbours are otherwise seldom equal, a run of equal values is padding or saturation, and has no noise."""
    same = np.diff(y.ravel()) == 0
    if same.any() and 4 * (same[1:] & ~same[:-1]).sum() < (~same).sum():
        flat = ndimage.binary_opening(same, np.ones(5, bool))
        rest = np.where((np.r_[flat, False] | np.r_[False, flat]).reshape(y.shape), np.nan, y)
        if np.isfinite(rest).sum() >= max(0.1 * np.isfinite(y).sum(), 10):
            return rest
    return y


def _spread(values: Array, floor: float) -> float:
    """The sd of the values that are not jumps; 0 if most are below ``floor``."""
    sizes = np.abs(values)
    if (spread := float(np.median(sizes)) / 0.6745) <= floor:
        return 0.0
    # The median resists jumps, but is wasteful, and coarse for rounded values. So it only says what to leave out.
    for _ in range(3):
        spread *= math.sqrt(np.mean((sizes[sizes < _CLIP * spread] / spread) ** 2) / _KEPT)
    return spread


def dispersion(counts: Array) -> float:
    """How many times as large the variance of counts is as their mean; 1 unless that is clearly too small."""
    ratio = noise_level(2 * np.sqrt(counts + 3 / 8)) ** 2
    return ratio if ratio > 1.1 + 5 / math.sqrt(np.isfinite(counts).sum()) else 1.0

"""Rows that are copies of each other. Each would predict its twin, so they count as one row with their joint weight."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from wilks.core.arrays import GOLDEN, Array, blocks, spaced_rows
from wilks.errors import Note, counted
from wilks.smoothing.local.cells import Rows, ranks, spread_of
from wilks.smoothing.local.inputs import Data

_EXAMINED, _STRIPS = 8000, 8 + GOLDEN


def without_copies(data: Data) -> Data:
    """The data with equal rows merged, if there are more of them than ties in x and in y would make by chance."""
    rows = data.rows
    if not _has_copies(rows if len(rows.y) <= 2 * _EXAMINED else rows.take(_in_strips(rows.x[:, 0]))):
        return data
    codes = ranks(*rows.x.T, rows.y, *([] if rows.trials is None else [rows.trials]))
    one = np.empty(codes.max() + 1, np.intp)
    one[codes] = np.arange(len(codes))
    weights = np.bincount(codes, rows.weights).astype(float)
    text = (
        f"Exact copies of another row: {counted(len(codes) - len(one), 'row')}, more than chance explains. A copy adds "
        "to its row's weight, and is not taken as a new observation."
    )
    return replace(
        data, rows=rows.take(one)._replace(weights=weights), notes=(*data.notes, Note("copies", text, False))
    )


def _in_strips(x: Array) -> Array:
    """The rows in a few narrow strips of x. Unlike a random sample, that keeps copies together."""
    some, found = x[spaced_rows(len(x), 1000)], []
    origin, rate = np.median(some), _STRIPS / spread_of(some)
    for part in blocks(len(x), 1 << 15):
        place = (x[part] - origin) * rate
        place -= np.floor(place)
        found.append(part.start + np.flatnonzero(place < _EXAMINED / len(x)))
    return np.concatenate(found)[: 4 * _EXAMINED]


def _has_copies(rows: Rows) -> bool:
    """Whether rows at the same x agree in y plainly more often than independent ones would.

    Those would agree about as often as rows at neighbouring x do, or as often as they differ by one step of rounding.
    """
    if np.diff(np.sort(rows.x[:, 0])).all():
        return False
    sites, (levels, level) = ranks(*rows.x.T), np.unique(rows.y, return_inverse=True)
    if len(levels) < 2:
        return False
    size, stride = np.bincount(sites).astype(float), len(levels) + 1
    keys, counts = np.unique(sites * stride + level, return_counts=True)

    def pairs(shift: int, used: Array | bool = True) -> Array:
        """For each site, the pairs of one of its rows and a row whose key is greater by ``shift``."""
        other = np.minimum(np.searchsorted(keys, keys + shift), len(keys) - 1)
        return np.bincount(keys // stride, counts * counts[other] * ((keys[other] == keys + shift) & used))

    gaps, several, within = np.diff(levels, append=np.inf), size > 1, np.maximum(size * (size - 1), 1)
    near = (pairs(stride) + pairs(-stride)) / size / np.maximum(np.r_[size[1:], 0] + np.r_[0, size[:-1]], 1)
    stepped = pairs(1, gaps[keys % stride] < 1.5 * gaps.min()) / within
    chance = max(near[several], stepped[several], key=np.sum)
    excess = ((pairs(0) - size) / within)[several] - chance
    return bool(excess.sum() > max(3 * np.linalg.norm(excess), 0.2 * min(chance.sum(), (1 - chance).sum())))

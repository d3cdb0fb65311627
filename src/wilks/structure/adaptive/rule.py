"""A learnt distance and the votes that are taken under it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from wilks.core.arrays import Array, blocks
from wilks.structure.adaptive.metric import learnt
from wilks.structure.adaptive.votes import Voters, blend, trained


class Rule(NamedTuple):
    """Distances are measured between values of ``((x - origin) / units) @ stretch``, in the columns that vary."""

    varies: Array
    origin: Array
    units: Array
    stretch: Array
    voters: list[Voters]
    shares: Array

    @classmethod
    def of(cls, x: Array, y: Array, classes: int) -> Rule:
        """Learnt from rows in random order, and their classes from 0."""
        x = x[:, (varies := np.ptp(x, axis=0) > 0)]
        shares, origin = np.bincount(y, minlength=classes) / len(y), np.median(x, axis=0)
        if not varies.any():
            return cls(varies, origin, origin, np.eye(0), [], shares)
        units = _units(x := x - origin)
        stretch = learnt(x := _tamed(x / units), y, classes)
        return cls(varies, origin, units, stretch, trained(x @ stretch, y, classes), shares)

    def placed(self, x: Array) -> Array:
        """Rows in the coordinates in which neighbours are found."""
        return _tamed((x[:, self.varies] - self.origin) / self.units) @ self.stretch

    def __call__(self, x: Array) -> Array:
        """Each class's probability at each row."""
        if not self.voters:
            return np.tile(self.shares, (len(x), 1))
        parts = (self.placed(x[part]) for part in blocks(len(x), 2**15 // len(self.shares)))
        p = np.concatenate([blend(self.voters, part) for part in parts])
        return p / p.sum(1, keepdims=True)


def _units(x: Array) -> Array:
    """About each sd. A few wild values do not inflate it, and a column that is mostly zero is not magnified."""
    inner = x.clip(*np.quantile(x, [0.02, 0.98], axis=0, method="nearest"))
    inner = np.where(np.ptp(inner, axis=0) > 0, inner, x)
    span = np.ptp(inner, axis=0)
    return np.maximum(span * (inner / span).std(0), np.minimum(np.ptp(x, axis=0) / 6, span))


def _tamed(z: Array) -> Array:
    """Standard scores, on a logarithmic scale beyond 10, so that a wild one cannot swamp a sum of squares."""
    return z.clip(-10, 10) + np.sign(z) * np.log1p(np.maximum(np.abs(z) - 10, 0))

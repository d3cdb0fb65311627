"""A sample's events, sorted once and then condensed to as few rows as a purpose needs."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from wilks.core.arrays import Array
from wilks.core.condense import condensed, tallied
from wilks.distributions.sample import Sample
from wilks.models.samples.events import Events

FINEST = 4096
_EXACT, _AT_LEAST, _AT_MOST = range(3)


class Digest:
    """Rows of each kind of censoring, and each sign of weight, are condensed apart. Equal ranges are added up."""

    def __init__(self, events: Events, steps: Sequence[float], *, discrete: bool) -> None:
        low, high, weights = events
        self.steps, self.discrete = np.array(steps, float), discrete
        #: If any row is censored, the ends and weights of the two-sided ones.
        self.ranges: Array | None = None
        kinds = {_EXACT: (low, weights)}
        if high is not None:
            weights = events.counts
            masks = low == high, np.isfinite(low) & (high == np.inf), np.isfinite(high) & (low == -np.inf)
            kinds = {kind: (x[rows], weights[rows]) for kind, (x, rows) in enumerate(zip((low, low, high), masks))}
            rest = ~np.any(masks, 0)
            self.ranges = _distinct(low[rest], high[rest], weights[rest])
        self.pieces: list[tuple[int, int, Array, Array]] = []
        for kind, (x, w) in kinds.items():
            if w is None:
                self._add(kind, 1, np.sort(x), None)
                continue
            for sign in (1, -1):
                if len(rows := np.flatnonzero(sign * w > 0)):
                    rows = rows[np.argsort(x[rows])]
                    self._add(kind, sign, x[rows], np.abs(w[rows]))

    def _add(self, kind: int, sign: int, x: Array, weights: Array | None) -> None:
        kept = tallied(x, weights) if self.discrete else condensed(x, weights, FINEST, self.steps)
        self.pieces.append((kind, sign, *kept))

    def events(self, groups: int, cuts: Array) -> Events:
        """Rows with nearly the same sums. A density that is narrow round some places needs those as ``cuts``."""
        parts = [] if self.ranges is None else [tuple(self.ranges)]
        for kind, sign, x, weights in self.pieces:
            if groups < FINEST and not self.discrete:
                x, weights = condensed(x, weights, groups, np.concatenate([self.steps, cuts]))
            ends = (x - np.inf if kind == _AT_MOST else x, x + np.inf if kind == _AT_LEAST else x)
            parts.append((*ends, sign * weights))
        low, high, weights = map(np.concatenate, zip(*parts))
        return Events(low, None if self.ranges is None else high, weights)

    def sample(self, window: tuple[float, float], scale: float) -> Sample:
        """The events of positive weight, with a censored one at its limit and a range as two points inside it."""
        parts = [(x, weights) for _, sign, x, weights in self.pieces if sign > 0]
        if self.ranges is not None:
            low, high, weights = self.ranges[:, (self.ranges[2] > 0) & np.isfinite(self.ranges).all(0)]
            low, high = np.maximum(low, window[0]), np.minimum(high, window[1])
            inner = (low + (high - low) * share for share in (0.211, 0.789))
            parts += [(np.round(x) if self.discrete else x, weights / 2) for x in inner]
        if not sum(len(x) for x, _ in parts):
            parts = [(np.array([np.clip(np.nan_to_num(sum(window) / 2, posinf=1, neginf=-1), *window)]), np.ones(1))]
        x, weights = parts[0]
        if len(parts) > 1:
            x, weights = map(np.concatenate, zip(*parts))
            x, weights = x[order := np.argsort(x, kind="stable")], weights[order]
        count = float(weights.sum())
        return Sample(x, weights[None] / count, count * scale, count, *least_gap(x), window)


def _distinct(low: Array, high: Array, weights: Array) -> Array:
    """Rows of lower ends, upper ends and total weights."""
    rows = np.array([low, high, weights])[:, np.lexsort([high, low])]
    if len(low) < 2:
        return rows
    firsts = np.flatnonzero(np.r_[True, (rows[:2, 1:] != rows[:2, :-1]).any(0)])
    return np.vstack([rows[:2, firsts], np.add.reduceat(rows[2], firsts)])


def least_gap(x: Array) -> tuple[float, float]:
    """The least distance between sorted values that differ by more than rounding, and the same beside their size."""
    gaps, sizes = np.diff(x), np.maximum(-x[:-1], x[1:])
    if not (apart := gaps > 1e-13 * sizes).any():
        return 1e-8 * (abs(x[0]) or 1.0), 1e-8
    return float(gaps[apart].min()), float((gaps[apart] / sizes[apart]).min())

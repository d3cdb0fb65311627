"""The search for the bandwidths with the least score, along a ladder on which each rung is 1.5 times narrower."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from wilks.core.arrays import Array

RATIO = 1.5


class Search:
    """Rungs count from 0 down to ``lowest``, one for each column. Of two that score alike, the wider wins."""

    def __init__(self, score: Callable[[Array], float], lowest: float, tolerance: float) -> None:
        self._score, self._lowest, self._tolerance = score, lowest, tolerance
        self._known: dict[tuple[float, ...], float] = {}

    def score(self, rungs: Array) -> float:
        """The criterion, which is computed once."""
        if (key := tuple(rungs)) not in self._known:
            value = self._score(rungs)
            self._known[key] = math.inf if math.isnan(value) else value
        return self._known[key]

    def _best(self, candidates: list[Array]) -> Array:
        least = min(map(self.score, candidates))
        return max((c for c in candidates if self.score(c) <= least + 1e-9 * abs(least) + self._tolerance), key=np.sum)

    def descend(self, columns: int, enough: float) -> Array:
        """The best rung for all columns alike. It stops three rungs past one whose score is under ``enough``."""
        best = np.zeros(columns)
        # The widest windows differ little, so the first rungs are far apart.
        for rung in (-3, *range(-5, math.floor(self._lowest) - 1, -1)):
            if self.score(best) < enough and rung < min(best[0], -5) - 3:
                break
            best = self._best([best, np.full(columns, float(max(rung, self._lowest)))])
        return best

    def refine(self, rungs: Array) -> Array:
        """The best within a rung, to an eighth of one."""
        for step in (0.5, 0.25, 0.125):
            rungs = self._best([near for near in (rungs, rungs + step, rungs - step) if self._lowest <= near[0] <= 0])
        return rungs

    def balance(self, rungs: Array) -> Array:
        """The least of a + b/h + c h⁴ through the five nearest rungs, which is steadier than the least score itself."""
        steps = np.arange(-2.0, 3.0)
        if not self._lowest + 2 <= rungs[0] <= -7:
            return self.refine(rungs)
        h, scores = RATIO**steps, np.array([self.score(rungs + step) for step in steps])
        weights = (1 / h + h**4 / 4) ** -0.25
        _, variance, bias = np.linalg.pinv(np.c_[h**0, 1 / h, h**4] * weights[:, None]) @ (scores * weights)
        if not (variance > 0 and bias > 0):
            return self.refine(rungs)
        return rungs + np.clip(np.round(math.log(variance / (4 * bias), RATIO) / 5, 3), -1, 1)

    def by_axis(self, rungs: Array) -> Array:
        """Move one column's bandwidth at a time, and then all of them, for as long as that helps.

        Widening comes first, since all windows that are too narrow for their rows score alike.
        """
        axes = [*np.eye(len(rungs)), np.ones(len(rungs))]
        for axis in axes[:-1]:
            rungs = self._best([rungs, np.minimum(rungs + 3 * axis, 0), rungs * (1 - axis)])
        for step in (2.0, 1.0, 0.5) if len(rungs) <= 3 else (2.0, 1.0):
            for axis in axes:
                wider = self._walk(rungs, step * axis)
                rungs = self._walk(rungs, -step * axis) if wider is rungs else wider
        return rungs

    def _walk(self, rungs: Array, move: Array) -> Array:
        while (better := self._best([rungs, np.clip(rungs + move, self._lowest - 6, 0)])) is not rungs:
            rungs = better
        return rungs

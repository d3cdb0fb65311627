"""Choosing the bandwidth by cross-validation, and binning no more coarsely than that bandwidth allows."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from wilks.core.arrays import Array, spaced_rows
from wilks.smoothing.kernels import Kernel
from wilks.smoothing.local import cells as merging
from wilks.smoothing.local.cells import EXACT_ROWS, Cells, Rows
from wilks.smoothing.local.likelihood import Likelihood
from wilks.smoothing.local.local_fit import MOST_LEVERAGE, LeastSquares, LocalFit
from wilks.smoothing.local.quantile import Quantile
from wilks.smoothing.local.windows import Windows

Score = Callable[[LocalFit], float]

#: With one column, a window's half-width holds at least this many bins.
BINS_PER_WINDOW = 24
_MOST_BINS = 1 << 17
_RATIO = 1.5
#: In several dimensions, one trial bandwidth looks at about this many pairs of cells.
_PAIRS = 1_000_000


@dataclass(frozen=True)
class Plan:
    """Everything about a fit but its bandwidth."""

    rows: Rows
    loss: LeastSquares | Likelihood | Quantile
    kernel: Kernel
    degree: int
    isotropic: bool

    @property
    def half_width(self) -> float:
        """That of the Epanechnikov window which matches a bandwidth of 1."""
        return math.sqrt(5 * self.kernel.variance)

    def fitted(self, bandwidth: Array | None) -> LocalFit:
        """The fit at this bandwidth, or at the best."""
        n, d = self.rows.x.shape
        layered = isinstance(self.loss, Quantile)
        if d > 1:
            if bandwidth is None:
                bandwidth = self._chosen(self._fit(None if n <= 2000 else 200 if layered else 2000))
            return self._fit(None if n <= EXACT_ROWS else 800 if layered else 8000, bandwidth).at(bandwidth)
        target = None if n <= EXACT_ROWS else 256 if layered else 2048
        while True:
            fit = self._fit(target)
            found = self._chosen(fit) if bandwidth is None else bandwidth
            lack = BINS_PER_WINDOW * fit.cells.width[0] / (found[0] * self.half_width)
            if target is None or lack <= 1 or target >= _MOST_BINS:
                return replace(fit.at(found), lattice=64 * bool(fit.cells.width[0]))
            target = min(target * 2 ** math.ceil(math.log2(lack) + 0.5), _MOST_BINS)

    def _fit(self, target: int | None, bandwidth: Array | None = None) -> LocalFit:
        cells = self._cells(self.rows, target, bandwidth)
        return LocalFit(Windows(cells, self.kernel, self.degree, cells.spread), self.loss)

    def _cells(self, rows: Rows, target: int | None, shape: Array | None = None) -> Cells:
        if isinstance(self.loss, Quantile):
            return merging.by_rank(rows, self.loss.quantile, target, shape)
        return merging.exact(rows) if target is None else merging.binned(rows, target, shape)

    def score(self, fit: LocalFit) -> Score:
        """The criterion to minimise, for fits to the same cells as this one."""
        if isinstance(self.loss, Quantile):
            return self._two_fold(self.loss, fit.cells)
        return functools.partial(_left_out, self.loss)

    def _two_fold(self, loss: Quantile, cells: Cells) -> Score:
        """Alternate rows predict each other. A quantile has no leverage from which to leave one out."""
        codes = merging.ranks(*self.rows.x.T, self.rows.y)
        order = np.lexsort((self.rows.weights, codes)) if self.rows.weights is not None else np.argsort(codes)
        d, n = len(cells.width), len(order)
        target = max(int(np.mean(cells.spread / cells.width) / 2), 100) if cells.width.any() and d == 1 else 100
        halves = [self._cells(self.rows.take(order[k::2]), None if n <= 2000 else target) for k in (0, 1)]
        # Half the rows call for a wider window than all of them do.
        wider, rough = 2 ** (1 / (4 * (self.degree // 2 + 1) + d)), replace(loss, tolerance=1e-3)

        def score(fit: LocalFit) -> float:
            total = 0.0
            for train, test in (halves, halves[::-1]):
                half = replace(fit.windows, cells=train, bandwidth=fit.windows.bandwidth * wider)
                some = _scored(test, _PAIRS // 20)
                fitted = replace(fit, windows=half, loss=rough).roughly(test.x[some], 3)[:, 0]
                central = _central(test, some)
                total += float((test.weight[some] * loss.loss(test.y[some] - fitted)) @ central)
            return total

        return score

    def _chosen(self, fit: LocalFit) -> Array:
        cells, score = fit.cells, self.score(fit)
        unit, top = cells.spread / self.half_width, 8.0
        sites = cells.sites[0]
        needed = fit.at(unit).windows.needed(sites[:: max(len(sites) // 200, 1)])
        least = min(max(np.median(needed), 4 * (cells.width / cells.spread).max() / len(unit) ** 2, 1e-9), top)
        search = _Search(lambda logs: score(fit.at(unit * top * _RATIO**logs)), 1e-13 * cells.weight.sum())
        lowest = math.log(least / top, _RATIO)
        best = search.descend(len(unit), lowest)
        if len(unit) > 1 and not self.isotropic:
            best = search.by_axis(best, lowest - 3)
        else:
            best = search.refine(best, lowest)
        return unit * top * _RATIO**best


def _left_out(loss: LeastSquares | Likelihood, fit: LocalFit) -> float:
    cells = fit.cells
    if len(cells.width) == 1:
        fitted, leverage = fit.at_cells(8)
    else:
        some = _scored(cells, _PAIRS if isinstance(loss, LeastSquares) else _PAIRS // 4)
        cells, values = cells.take(some), fit.solved(cells.x[some])
        fitted, leverage = values[:, 0], values[:, -1] * cells.squares / cells.weight
    return float(loss.left_out(cells, fitted, np.minimum(leverage, MOST_LEVERAGE)).sum())


def _scored(cells: Cells, pairs: int) -> Array:
    """The cells at which a bandwidth is judged."""
    count = len(cells.y)
    return np.arange(count) if len(cells.width) == 1 else spaced_rows(count, min(max(pairs // count, 150), count))


def _central(cells: Cells, some: Array) -> Array:
    """Which of these cells are near enough to the rest to be predicted."""
    return (np.abs(cells.x[some] - np.median(cells.x, 0)) <= 3 * cells.spread).all(1)


class _Search:
    """A search over logarithms of bandwidths, from 0 down. Of two that score alike, the wider wins."""

    def __init__(self, score: Callable[[Array], float], tolerance: float) -> None:
        self._score, self._tolerance, self._known = score, tolerance, dict[tuple[float, ...], float]()

    def score(self, logs: Array) -> float:
        if (key := tuple(logs)) not in self._known:
            self._known[key] = float(np.nan_to_num(self._score(logs), nan=np.inf))
        return self._known[key]

    def best(self, candidates: list[Array]) -> Array:
        scores = np.array([self.score(logs) for logs in candidates])
        good = scores <= scores.min() + 1e-9 * abs(scores.min()) + self._tolerance
        return max((logs for logs, kept in zip(candidates, good) if kept), key=np.sum)

    def descend(self, columns: int, lowest: float) -> Array:
        """The best of a ladder. The widest windows differ little, so its first rungs are far apart."""
        rungs = [0.0, -3.0, *range(-5, math.floor(lowest), -1)]
        return self.best([np.full(columns, float(rung)) for rung in rungs if rung >= lowest])

    def refine(self, logs: Array, lowest: float) -> Array:
        for step in (0.5, 0.25, 0.125):
            logs = self.best([near for near in (logs, logs + step, logs - step) if lowest <= near[0] <= 0])
        return logs

    def by_axis(self, logs: Array, lowest: float) -> Array:
        """Move one column's bandwidth at a time for as long as that helps."""
        for step in (2.0, 1.0, 0.5) if len(logs) <= 3 else (2.0, 1.0):
            for axis in np.eye(len(logs)):
                for move in (-step * axis, step * axis):
                    start = logs
                    while (better := self.best([logs, np.clip(logs + move, lowest, 0)])) is not logs:
                        logs = better
                    if logs is not start:
                        break
        return logs

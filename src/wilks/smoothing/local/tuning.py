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
from wilks.smoothing.local.search import RATIO, Search
from wilks.smoothing.local.windows import Windows

Score = Callable[[LocalFit], float]

#: With one column, a window's half-width holds at least this many bins.
_BINS_PER_WINDOW = 24
_MOST_BINS = 1 << 16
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

    def fitted(self, bandwidth: Array | None) -> LocalFit:
        """The fit at this bandwidth, or at the best."""
        n, d = self.rows.x.shape
        layered = isinstance(self.loss, Quantile)
        if bandwidth is None and isinstance(self.loss, Quantile) and self.loss.judged(n) != self.loss:
            bandwidth = replace(self, loss=self.loss.judged(n)).fitted(None).windows.bandwidth
        if d == 1:
            return self._along_one(bandwidth, None if n <= EXACT_ROWS else 256 if layered else 2048)
        if bandwidth is None:
            target = None if n <= 2000 else 200 if layered else 2000
            bandwidth = self._chosen(self._fit(target))[0]
            if n > EXACT_ROWS and not (self.isotropic or layered):
                bandwidth = self._chosen(self._fit(target, self._shape(bandwidth)), bandwidth)[0]
        return self._fit(None if n <= EXACT_ROWS else 800 if layered else 8000, self._shape(bandwidth)).at(bandwidth)

    def _shape(self, bandwidth: Array) -> Array:
        """That of the windows; but a column whose window is wide still needs a few bins to show its slope."""
        return np.minimum(
            bandwidth * self.kernel.half_width, [merging.spread_of(column) / 2 for column in self.rows.x.T]
        )

    def _along_one(self, bandwidth: Array | None, target: int | None) -> LocalFit:
        """Bin more finely until a window holds enough bins, and choose again if they were too coarse to judge by."""
        fit = self._fit(target)
        found, misfit = self._chosen(fit) if bandwidth is None else (bandwidth, False)
        lack = _BINS_PER_WINDOW * fit.cells.width[0] / (found[0] * self.kernel.half_width)
        if target is None or target >= _MOST_BINS or (lack <= 1 and not misfit):
            return replace(fit.at(found), lattice=64 * bool(fit.cells.width[0] or len(fit.cells.y) > EXACT_ROWS))
        finer = min(target * 2 ** math.ceil(math.log2(max(lack, 5 * misfit)) + 0.25), _MOST_BINS)
        return self._along_one(bandwidth if misfit or lack > 3 else found, finer)

    def _fit(self, target: int | None, shape: Array | None = None) -> LocalFit:
        """A fit to about ``target`` bins of this shape, or to the rows, whose bandwidth is yet to be set."""
        if isinstance(self.loss, Quantile):
            fineness = 7 if self.rows.x.shape[1] == 1 else 2.5
            cells = merging.by_rank(self.rows, self.loss.quantile, target, shape, fineness)
        else:
            cells = merging.exact(self.rows) if target is None else merging.binned(self.rows, target, shape)
        return LocalFit(Windows(cells, self.kernel, self.degree, cells.spread), self.loss)

    def score(self, fit: LocalFit) -> Score:
        """The criterion to minimise, for fits to the same cells as this one."""
        if isinstance(self.loss, Quantile):
            return self._two_fold(self.loss, fit.cells)
        return functools.partial(_left_out, self.loss)

    def _two_fold(self, loss: Quantile, cells: Cells) -> Score:
        """Alternate rows predict each other. A quantile has no leverage from which to leave one out."""
        # Values that differ only in their last digits are ties, or a change of units would deal other halves.
        places = np.round((self.rows.x - np.median(self.rows.x, 0)) / cells.spread, 9)
        codes = merging.ranks(*places.T, self.rows.y)
        order = np.lexsort((self.rows.weights, codes)) if self.rows.weights is not None else np.argsort(codes)
        d, n = len(cells.width), len(order)
        target = max(int(np.mean(cells.spread / cells.width) / 2), 100) if cells.width.any() and d == 1 else 100
        rows = [self.rows.take(order[k::2]) for k in (0, 1)]
        halves = [merging.by_rank(half, loss.quantile, None if n <= 2000 else target, None, 2.5) for half in rows]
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

    def _chosen(self, fit: LocalFit, start: Array | None = None) -> tuple[Array, bool]:
        """The best bandwidth, and whether the bins' means stray from its fit by more than their noise explains."""
        cells, score = fit.cells, self.score(fit)
        top, sites = 8 * cells.spread / self.kernel.half_width, cells.sites[0]
        needed = np.median(fit.at(top).windows.needed(sites[spaced_rows(len(sites), min(len(sites), 200))]))
        least = np.clip(max(needed, (cells.width / cells.spread).max() / 2 / len(top) ** 2), 1e-10, 1)
        search = Search(lambda at: score(fit.at(top * RATIO**at)), math.log(least, RATIO), 1e-13 * cells.weight.sum())
        binned = len(top) == 1 and cells.width[0] > 0
        floor, error = _noise_floor(cells) if binned and isinstance(self.loss, LeastSquares) else (np.nan, np.nan)
        if start is None:
            best = search.descend(len(top), floor + 3 * error)
        else:
            best = np.minimum(np.log(start / top) / math.log(RATIO), 0)
        misfit = search.score(best) > floor + 8 * error + 1e-13 * cells.weight.sum()
        if len(top) > 1 and not self.isotropic:
            best = search.by_axis(best)
        else:
            best = search.balance(best) if binned and self.degree < 2 else search.refine(best)
        return top * RATIO**best, misfit


def _noise_floor(cells: Cells) -> tuple[float, float]:
    """The score that the true curve would have, judged by the scatter within bins, and its standard error."""
    if (several := cells.count > 1).mean() < 0.7 or not np.allclose(cells.weight, cells.count):
        return np.nan, np.nan
    parts = (cells.scatter * cells.count / cells.weight)[several] / (cells.count[several] - 1)
    variance = 2 * parts**2 @ (cells.count / (cells.count + 1))[several]
    return parts.sum() / several.mean(), math.sqrt(variance) / several.mean()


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

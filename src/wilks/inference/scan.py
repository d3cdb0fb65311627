"""The chance of such an excess anywhere in a scan: from toys, or their upcrossings (Gross and Vitells 2010)."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from wilks.core.arrays import Array
from wilks.core.solver import Solution
from wilks.inference.analysis import Analysis
from wilks.inference.progress import batches
from wilks.inference.trials import TOLERANCE, Trials, generators

TOYS = 1000
_LEVEL = 1.0
# A place is refitted only if its score is within this many standard deviations of the toy's best.
_RIVAL = 0.7


class Scanned(NamedTuple):
    """The real data's statistic at each place, and what toys with no signal give."""

    observed: Array
    maxima: Array
    upcrossings: float

    def direct(self, statistic: float) -> tuple[float, int]:
        """The p-value from the toys' maxima, and how many are as large."""
        beyond = int((self.maxima >= statistic * (1 - 1e-9)).sum())
        return (1 + beyond) / (1 + len(self.maxima)), beyond

    def extrapolated(self, statistic: float, local_p: float) -> float:
        """The p-value from the number of upcrossings of a low level."""
        return float(min(local_p + self.upcrossings * np.exp(-(statistic - _LEVEL**2) / 2), 1.0))


class Scan:
    """``analysis`` has no signal. ``signal`` and ``place`` are coordinates, and ``grid`` values of the latter."""

    def __init__(self, analysis: Analysis, signal: int, place: int, grid: Array) -> None:
        self.analysis, self.signal, self.place, self.grid = analysis, signal, place, grid

    def _fits(self, trials: Trials, start: Array, held: list[int], iterations: int = 60) -> Solution:
        lower, upper = trials.bounds(len(start))
        lower[:, self.signal] = np.maximum(lower[:, self.signal], 0.0)
        lower[:, held] = upper[:, held] = start[:, held]
        steps = self.analysis.optimum.at.steps
        return trials.solve(start, (lower, upper), steps=steps, tolerance=10 * TOLERANCE, iterations=iterations)

    def _statistics(self, trials: Trials, count: int, *, everywhere: bool) -> tuple[Array, Array]:
        """For each trial and place: the standardised score, and the statistic where it could be the largest."""
        optimum, m, df = self.analysis.optimum, len(self.grid), self.analysis.dispersion.df
        null = self._fits(trials, np.tile(optimum.theta, (count, 1)), [self.signal, self.place])
        which, start = np.arange(count).repeat(m), null.theta.repeat(m, 0)
        start[:, self.place] = np.tile(self.grid, count)
        at = self._fits(trials.take(which), start, list(range(optimum.objective.p)), 0).at
        hessian = trials.objective.hessian(at)
        # Nuisance parameters on a bound, or without effect, take nothing from the signal's information.
        inner = (start > optimum.objective.lower) & (start < optimum.objective.upper) & (hessian.diagonal(0, 1, 2) > 0)
        inner[:, [self.signal, self.place]] = False
        others = np.nan_to_num(np.where(inner[:, None] & inner[..., None], hessian, np.eye(len(inner[0]))))
        shared = np.nan_to_num(hessian[:, self.signal] * inner)
        information = hessian[:, self.signal, self.signal] - np.vecdot(
            shared, np.linalg.solve(others, shared[..., None])[..., 0]
        )
        z = np.nan_to_num(at.gradient[:, self.signal] / np.sqrt(information * at.unit), nan=np.inf).reshape(count, m)
        z = np.where(at.gradient[:, self.signal].reshape(count, m) > 0, z, np.minimum(z, 0.0))
        chosen = np.flatnonzero(
            (z > 0) & (everywhere | (z > np.where(np.isinf(z), 0, z).max(1, keepdims=True) - _RIVAL))
        )
        statistics = np.zeros(count * m)
        if len(chosen):
            values = self._fits(trials.take(which[chosen]), start[chosen], [self.place]).at.value
            gains = np.nan_to_num(values - null.at.value[which[chosen]])
            statistics[chosen] = 2 * gains if np.isinf(df) else gains * df / -values
        return z, np.maximum(statistics, 0).reshape(count, m)

    def run(self, toys: int, seed: int) -> Scanned:
        """Scan the real data and each toy."""
        analysis, source = self.analysis, self.analysis.origin()
        observed = self._statistics(Trials(analysis.optimum.objective), 1, everywhere=True)[1][0]
        maxima, upcrossings = [], 0
        for some in batches(toys, source.size * len(self.grid), "Toys"):
            trials = source.simulated(analysis, analysis.optimum.theta, generators(seed, some))
            z, statistics = self._statistics(trials, some.stop - some.start, everywhere=False)
            maxima.append(statistics.max(1))
            upcrossings += int(((z[:, :-1] < _LEVEL) & (z[:, 1:] >= _LEVEL)).sum())
        return Scanned(observed, np.concatenate(maxima), upcrossings / toys)

"""The chance of such an excess anywhere in a scan: from toys, or their upcrossings (Gross and Vitells 2010)."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np

from wilks.core.arrays import Array
from wilks.core.solver import Solution
from wilks.inference.analysis import Analysis
from wilks.inference.runs import gathered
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

    def extrapolated(self, statistic: float, local_p: float, df: float) -> float:
        """The p-value from the number of upcrossings of a low level. With estimated noise the process is a t."""
        levels = np.array([statistic, _LEVEL**2])
        high, low = levels if np.isinf(df) else (df - 1) * np.log1p(levels / df)
        return float(min(local_p + self.upcrossings * np.exp((low - high) / 2), 1.0))


class Scan:
    """``analysis`` has no signal. ``signal`` and ``place`` are coordinates, and ``grid`` values of the latter."""

    def __init__(self, analysis: Analysis, signal: int, place: int, grid: Array) -> None:
        self.analysis, self.signal, self.place, self.grid = analysis, signal, place, grid

    def _fits(
        self,
        trials: Trials,
        start: Array,
        held: list[int],
        iterations: int = 60,
        *,
        least: float = 0.0,
        fine: bool = False,
    ) -> Solution:
        lower, upper = trials.bounds(len(start))
        lower[:, self.signal] = np.maximum(lower[:, self.signal], least)
        lower[:, held] = upper[:, held] = start[:, held]
        steps, tolerance = self.analysis.optimum.at.steps, TOLERANCE if fine else 10 * TOLERANCE
        return trials.solve(start, (lower, upper), steps=steps, tolerance=tolerance, iterations=iterations)

    def _nulls(self, trials: Trials, count: int) -> tuple[Solution, Array]:
        """Each trial's fit with no signal, and that point with the peak at each place."""
        null = self._fits(trials, np.tile(self.analysis.optimum.theta, (count, 1)), [self.signal, self.place])
        start = null.theta.repeat(len(self.grid), 0)
        start[:, self.place] = np.tile(self.grid, count)
        return null, start

    @cached_property
    def _gauge(self) -> tuple[float, Array]:
        """From the real data: a step in the signal, and the share of its information left to it at each place."""
        objective = self.analysis.optimum.objective
        start = self._nulls(Trials(objective), 1)[1]
        at = self._fits(Trials(objective), start, list(range(objective.p)), 0).at
        hessian = objective.hessian(at)
        # Nuisance parameters on a bound, or without effect, take nothing.
        inner = (start > objective.lower) & (start < objective.upper) & (hessian.diagonal(0, 1, 2) > 0)
        inner[:, [self.signal, self.place]] = False
        others = np.nan_to_num(np.where(inner[:, None] & inner[..., None], hessian, np.eye(objective.p)))
        shared, own = np.nan_to_num(hessian[:, self.signal] * inner), hessian[:, self.signal, self.signal]
        taken = np.vecdot(shared, np.linalg.solve(others, shared[..., None])[..., 0])
        errors = np.sqrt(at.unit / own)[own > 0]
        step = 1e-2 * np.quantile(errors, 0.25) if len(errors) else 1e-2
        return float(step), np.clip(np.nan_to_num(1 - taken / own, nan=1.0), 1e-3, 1.0)

    def _statistics(self, trials: Trials, count: int, *, everywhere: bool) -> tuple[Array, Array]:
        """For each trial and place: the standardised score, and the statistic where it could be the largest."""
        m, df, (step, share) = len(self.grid), self.analysis.dispersion.df, self._gauge
        (null, start), which = self._nulls(trials, count), np.arange(count).repeat(m)
        each, along = trials.take(which), np.eye(start.shape[1])[self.signal]
        once, twice = ((each.value(start + k * step * along) - null.at.value[which]).reshape(count, m) for k in (1, 2))
        slope, bend = 2 * once - twice / 2, np.maximum(2 * once - twice, 0.0) * share
        z = slope / np.sqrt(bend * null.at.unit[:, None])
        z = np.where(np.isnan(z), np.where(slope > 0, np.inf, 0.0), z)
        best = np.where(np.isinf(z), 0, z).max(1, keepdims=True)
        chosen = np.flatnonzero((z > 0) & (everywhere | (z > best - _RIVAL)))
        guess = np.where(np.isfinite(z), step * slope / bend, 0.0).ravel()
        start[:, self.signal] = np.clip(np.nan_to_num(guess), 0, self.analysis.optimum.objective.upper[self.signal] / 2)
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

        def batch(some: slice) -> list[Array]:
            trials = source.simulated(analysis, analysis.optimum.theta, generators(seed, some))
            z, statistics = self._statistics(trials, some.stop - some.start, everywhere=False)
            return [statistics.max(1), ((z[:, :-1] < _LEVEL) & (z[:, 1:] >= _LEVEL)).sum(1)]

        maxima, upcrossings = gathered(batch, toys, source.size * len(self.grid) // 4, "Toys")
        return Scanned(observed, maxima, float(upcrossings.mean()))

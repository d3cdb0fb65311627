"""The split test of relative fit, which needs no true model (Park, Balakrishnan and Wasserman 2023)."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from wilks.core.arrays import Array
from wilks.errors import WilksError
from wilks.inference.judge import Judge, Side
from wilks.inference.resampling import dealt
from wilks.inference.trials import Trials, generators

_GROUPS, _STRETCHES = 30, 10


class _Halves(NamedTuple):
    """The estimate from one half; the other, whole and in groups; and each group's objective at that estimate."""

    pilot: Array
    whole: Trials
    groups: Trials
    values: Array


class Relative(Judge):
    """A value is kept unless, on one half, its best fit is significantly worse than the other half's estimate."""

    guarantee = "asymptotic, for the best-fitting value whether or not the model is right, if the units are independent"

    @cached_property
    def _halves(self) -> _Halves:
        analysis, source, sampling = self.analysis, self.analysis.origin(), self.analysis.sampling
        count = min(_GROUPS if sampling.serial is None else _STRETCHES, int(sampling.copies().sum()) // 2)
        self.require_many(10)
        if analysis.outside is not None or analysis.optimum.at_edge.any():
            raise WilksError("method='relative' needs a fixed support and no outside measurement. Use method='neyman'.")
        shares = np.r_[0.5, np.full(count, 0.5 / count)]
        parts = dealt(analysis, shares, generators(self.method.seed, slice(0, 1))[0])
        if np.isnan(pilot := source.estimate(analysis, parts[0], 0.5)).any():
            raise WilksError("method='relative' needs half of the data to have a finite fit, and they have none.")
        groups = source.reweighted(analysis, parts[1:] / shares[1])
        whole = source.reweighted(analysis, 2 * (1 - parts[:1]))
        return _Halves(pilot, whole, groups, groups.value(np.tile(pilot, (count, 1))))

    def _statistic(self, values: Array) -> float:
        halves = self._halves
        fit = self.held(values, halves.pilot[None], halves.whole)
        if np.isinf(fit.fall[0]) or not fit.met[0]:
            return np.inf if fit.met[0] else np.nan
        gains = halves.values - halves.groups.value(fit.theta.repeat(len(halves.values), 0))
        # Equal gains show no spread to judge them by.
        telling = gains.mean() > 0 and np.ptp(gains) > 1e-9 * gains.mean()
        return float(gains.mean() / gains.std(ddof=1) * np.sqrt(len(gains))) if telling else 0.0

    def p_value(self, values: Array) -> float:
        statistic = self._statistic(values)
        return float(special.stdtr(len(self._halves.values) - 1, -statistic)) if statistic else 1.0

    def ends(self, alpha: float) -> tuple[Side, Side]:
        cutoff = max(-special.stdtrit(len(self._halves.values) - 1, alpha), 0.0)
        inside = self.targets.at(self._halves.pilot)[0][0]
        return self.searched(lambda value: self._statistic(np.array([value])) - cutoff, inside, 1e-6)

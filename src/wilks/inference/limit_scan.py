"""Upper limits at each place of a scan. The asymptotic ones are all found together, in batches of refits."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from wilks.core.arrays import Array
from wilks.errors import Note
from wilks.inference import exclusion
from wilks.inference.analysis import Analysis
from wilks.inference.constrained import Refits
from wilks.inference.exclusion import Limits, Signal
from wilks.inference.intervals import Method
from wilks.inference.runs import batches
from wilks.inference.scan import Scan
from wilks.inference.targets import Linear
from wilks.inference.trials import Trials

_PRECISION, _ROUNDS = 1e-6, 60
# A sample larger than this is condensed once, and not summed over in every refit.
_MANY_ROWS = 5000
# Toys are run at this many places, and at those between only if they move some limit by more than this share.
_ANCHORS, _SMALL_CHANGE = 3, 0.2


class LimitScan(Scan):
    """The fits with a signal at each place, and the limits that follow."""

    def __init__(self, analysis: Analysis, signal: int, place: int, grid: Array) -> None:
        super().__init__(analysis, signal, place, grid)
        optimum, source, df = analysis.optimum, analysis.origin(), analysis.dispersion.df
        objective, first = optimum.objective, np.zeros(len(grid), int)
        self.real, self.asimov = Trials(objective), source.expected(analysis, optimum.theta)
        if analysis.sampling.n > _MANY_ROWS and source.strata is not None:
            self.real = source.reweighted(analysis, np.ones((1, analysis.sampling.n)))
        null, self.nothing = self._nulls(self.real, 1)
        # Estimated noise is that of the best fit of all, which may have a negative signal.
        least = 0.0 if np.isinf(df) else -np.inf
        self.best = self._fits(self.real.take(first), self.nothing, [place], least=least)
        self.estimate, value = self.best.theta[:, signal], self.best.at.value
        self.top = np.where(self.estimate < 0, null.at.value[0], value)
        self.noise = np.ones(len(grid)) if np.isinf(df) else -2 * value / df
        self.errors = self._errors()
        self.notes: dict[str, Note] = {}

    def _errors(self) -> Array:
        """The signal's standard error at each place, or if it has none the error with all else held."""
        objective, theta = self.real.objective, self.best.theta
        hessian = np.nan_to_num(objective.hessian(self.best.at))
        free = (theta > objective.lower) & (theta < objective.upper) & (hessian.diagonal(0, 1, 2) > 0)
        free[:, self.place], free[:, self.signal] = False, True
        own = hessian[:, self.signal, self.signal]
        size = np.sqrt(np.where(free & (hessian.diagonal(0, 1, 2) > 0), hessian.diagonal(0, 1, 2), 1.0))
        scaled = np.where(
            free[:, None] & free[..., None], hessian / size[:, None] / size[..., None], np.eye(objective.p)
        )
        inflation = np.maximum(np.linalg.pinv(scaled, hermitian=True)[:, self.signal, self.signal], 1.0)
        return np.where(own > 0, np.sqrt(self.noise * inflation / own), np.inf)

    def _held(self, trials: Trials, start: Array, values: Array) -> tuple[Array, Array]:
        start = start.copy()
        start[:, self.signal] = values
        fits = self._fits(trials.take(np.zeros(len(start), int)), start, [self.signal, self.place], fine=True)
        return np.where(fits.converged | np.isinf(fits.at.value), fits.at.value, np.nan), fits.theta

    def expected(self, which: Array, values: Array) -> Array:
        """The statistic against each value at its place, for data that equal their expectation with no signal."""
        if self.asimov is None:
            return (values / self.errors[which]) ** 2
        top = self.asimov.value(self.analysis.optimum.theta[None])[0]
        return 2 * np.maximum(top - self._held(self.asimov, self.nothing[which], values)[0], 0) / self.noise[which]

    def _observed(self, which: Array, values: Array) -> Array:
        fall = np.maximum(self.top[which] - self._held(self.real, self.best.theta[which], values)[0], 0)
        return np.where(values < self.estimate[which], 0.0, 2 * fall / self.noise[which])

    def asymptotic(self, alpha: float) -> tuple[Array, Array, Array]:
        """At each place the observed limit, the expected ones, and whether the formulas are accurate there."""
        m, most = len(self.grid), self.analysis.optimum.objective.upper[self.signal]
        goals = np.tile(np.r_[exclusion.band_distances(alpha), 2.0], m)
        places = np.arange(m).repeat(len(goals) // m)
        known = self.errors[np.isfinite(self.errors)]
        steps = np.minimum(self.errors, 100 * np.median(known) if len(known) else 1.0)
        reached = _roots(lambda k, x: np.sqrt(self.expected(places[k], x)), goals, goals * steps[places], most)
        expected, double = reached.reshape(m, -1)[:, :-1], 2 * reached.reshape(m, -1)[:, -1]
        checked = np.flatnonzero(double <= min(most, np.finfo(float).max))
        accurate = np.ones(m, bool)
        if len(checked):
            accurate[checked] = exclusion.nearly_normal(self.expected(checked, double[checked]))

        def distance(which: Array, values: Array) -> Array:
            return np.sqrt(-exclusion.log_cls(self._observed(which, values), self.expected(which, values)))

        guess = np.where(np.isfinite(expected[:, 2]), expected[:, 2], steps) + np.maximum(self.estimate, 0)
        observed = _roots(distance, np.full(m, np.sqrt(-np.log(alpha))), guess, most)
        return observed, expected, accurate & (not (self.asimov is None and self.analysis.few_counts))

    def limits(self, alpha: float, asked: str, method: Method) -> list[Limits]:
        """By the formulas where they are accurate or asked for, and elsewhere by toys."""
        observed, expected, accurate = self.asymptotic(alpha)
        formulas = [Limits(float(one), bands, "asymptotic") for one, bands in zip(observed, expected)]
        if asked == "asymptotic":
            self.notes |= {} if accurate.all() else {"few": exclusion.TOO_FEW}
            return formulas

        @functools.cache
        def toys(k: int) -> Limits:
            signal = _Placed(self, k, method)
            found = signal.simulated(alpha, observed[k], expected[k])
            self.notes |= signal.notes
            return found

        if asked == "toys":
            return list(map(toys, range(len(formulas))))
        found, rough = formulas.copy(), np.flatnonzero(~accurate)
        anchors = rough[np.linspace(0, len(rough) - 1, min(len(rough), _ANCHORS)).astype(int)].tolist()
        for k in rough.tolist():
            pair = max(j for j in anchors if j <= k), min(j for j in anchors if j >= k)
            if k in anchors:
                found[k] = toys(k)
                continue
            share = (self.grid[k] - self.grid[pair[0]]) / (self.grid[pair[1]] - self.grid[pair[0]])
            found[k] = _corrected(formulas[k], [(formulas[j], toys(j)) for j in pair], share) or toys(k)
        return found


def _corrected(formula: Limits, neighbours: list[tuple[Limits, Limits]], share: float) -> Limits | None:
    """The formula's limits, changed as toys change them at a place on each side. None unless that change is small."""
    factors = np.array([toys.expected / theirs.expected for theirs, toys in neighbours])
    above_least = formula.expected[0] <= formula.observed
    sparser = formula.expected[2] < 0.9 * min(theirs.expected[2] for theirs, _ in neighbours)
    if sparser or not (above_least and (np.abs(factors - 1) < _SMALL_CHANGE).all()):
        return None
    factor = (1 - share) * factors[0] + share * factors[1]
    # Toys lower the upper bands because such data are rarer than the formula says, not because its limit errs there.
    observed = formula.observed * max(float(np.interp(formula.observed, formula.expected, factor)), 1.0)
    return Limits(observed, formula.expected * factor, "interpolated toys")


def limits(
    analysis: Analysis, signal: int, place: int, grid: Array, alpha: float, asked: str, method: Method
) -> tuple[list[Limits], list[Note]]:
    """Those at every place, a bounded batch at a time. The first arguments are those of `Scan`."""
    found, notes = [], dict[str, Note]()
    for some in batches(len(grid), 6 * min(analysis.origin().size, _MANY_ROWS), "Limits"):
        scan = LimitScan(analysis, signal, place, grid[some])
        found += scan.limits(alpha, asked, method)
        notes |= scan.notes
    return found, list(notes.values())


class _Placed(Signal):
    """The signal at one place, which every refit holds."""

    def __init__(self, scan: LimitScan, k: int, method: Method) -> None:
        null, self.place, self.value = scan.analysis.optimum, scan.place, scan.grid[k]
        theta = scan.best.theta[k]
        at = null.objective.expand(theta[None], None, null.at.steps)
        analysis = replace(scan.analysis, optimum=replace(null, theta=theta, at=at), local=True)
        analysis = analysis.sourced(analysis.origin().near(self.value))
        index = np.flatnonzero(null.parameters.own)[[scan.signal]]
        super().__init__(analysis, Linear.named(analysis.optimum, index), method)

    def _pinned(self, trials: Trials, count: int) -> Trials:
        box = np.stack(trials.bounds(count), 1)
        box[:, :, self.place] = self.value
        return replace(trials, box=box)

    def held(self, values: Array, start: Array, trials: Trials | None = None) -> Refits:
        return super().held(values, start, self._pinned(trials or Trials(self.analysis.optimum.objective), len(start)))

    def measured(self, trials: Trials, count: int, values: Array, truth: Array) -> tuple[Array, Array]:
        return super().measured(self._pinned(trials, count), count, values, truth)


def _roots(rising: Callable[[Array, Array], Array], goals: Array, guesses: Array, most: float) -> Array:
    """Where each of some nearly straight functions, which are zero at zero, reaches its goal. Secants, in a bracket."""
    found: Any = np.full(len(goals), np.nan)
    going, x = np.arange(len(goals)), np.minimum(guesses, most)
    low, high, before, was = 0 * goals, np.inf + goals, 0 * goals, -goals
    for _ in range(_ROUNDS):
        miss = rising(going, x) - goals[going]
        low, high = np.where(miss < 0, x, low), np.where(miss > 0, x, high)
        secant = x - miss * (x - before) / (miss - was)
        inside = (secant > low) & (secant < np.minimum(high, 10 * x))
        onward = np.minimum(np.where(inside, secant, np.minimum((low + high) / 2, 10 * x)), most)
        done = (np.abs(miss) < _PRECISION) | (np.abs(onward - x) < _PRECISION * x)
        found[going[done]] = np.where(inside, onward, x)[done]
        left = ~done & ~np.isnan(miss)
        going, x, before, was, low, high = (v[left] for v in (going, onward, x, miss, low, high))
        if not len(going):
            break
    found[going[np.isinf(high)]] = np.inf
    return found

"""Upper limits by CLs (Read 2002), and the significance of a signal (Cowan, Cranmer, Gross and Vitells 2011)."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from wilks.core.arrays import Array
from wilks.errors import Note, WilksError
from wilks.inference.judge import crossing
from wilks.inference.neyman import TIE, Calibrated, Reference
from wilks.inference.runs import ALONE, gathered
from wilks.inference.trials import Trials

WAYS = ("auto", "asymptotic", "toys")
BANDS = np.array([-2.0, -1.0, 0.0, 1.0, 2.0])
_LIMIT_TOYS, _DISCOVERY_TOYS = 1999, 9999
# Formulas serve if doubling the signal at the limit multiplies the expected ratio by this share of four, or more. A
# counting experiment then has about 50 events of background.
_NEARLY_NORMAL = 0.86
TOO_FEW = Note(
    "few_counts", "There are too few counts for the asymptotic formulas, so this is inaccurate. Use method='auto'."
)


class Limits(NamedTuple):
    """The observed limit, and those expected with no signal at each of ``BANDS`` standard deviations."""

    observed: float
    expected: Array
    way: str
    #: Rows of a signal, and there the CLs of the real data and of each band.
    curve: Array = np.zeros((0, 2 + len(BANDS)))


def band_distances(alpha: float) -> Array:
    """The root of the expected statistic at each band's limit."""
    return BANDS - special.ndtri(alpha * special.ndtr(BANDS))


def nearly_normal(doubled: Any) -> Any:
    """Whether the formulas serve, from the expected statistic at twice the signal where it is four."""
    return ~np.less(doubled, _NEARLY_NORMAL * 16)


def log_cls(observed: Any, expected: Any) -> Any:
    """The asymptotic formula, from the statistics of the real data and of those expected with no signal."""
    z = np.where(observed <= expected, np.sqrt(observed), (observed + expected) / (2 * np.sqrt(expected)))
    return special.log_ndtr(-z) - special.log_ndtr(np.sqrt(expected) - z)


def one_sided(statistic: float, df: float) -> tuple[float, float]:
    """The p-value of a squared t, and the same in normal standard deviations."""
    p = float(special.stdtr(df, -np.sqrt(statistic)))
    return p, float(np.sqrt(statistic) if np.isinf(df) else 0.0 - special.ndtri(p))


class Signal(Calibrated):
    """One target, which is zero when there is no signal and positive otherwise."""

    @functools.cached_property
    def background(self) -> tuple[float, Array]:
        """The real data's ratio at zero, and their fit with no signal."""
        return self.null(np.zeros(1))

    def _upper(self, ratio: Array, estimate: Array, value: Any, at_zero: Any) -> Array:
        """The statistic against a signal this large. A negative estimate counts as zero."""
        return np.where(estimate > value, 0.0, np.maximum(ratio - np.where(estimate < 0, at_zero, 0.0), 0.0))

    def _observed(self, value: float) -> tuple[float, Array]:
        ratio, theta = self.null(np.array([value]))
        return float(self._upper(np.array(ratio), self.estimate[0], value, np.array(self.background[0]))), theta

    def _against(self, trials: Trials, count: int, value: float, start: Array) -> Array:
        ratio, estimate = self.measured(trials, count, np.array([value]), start)
        negative = (estimate < 0).any()
        return self._upper(
            ratio, estimate, value, self.measured(trials, count, np.zeros(1), start)[0] if negative else 0 * ratio
        )

    @functools.cached_property
    def _asimov(self) -> Trials | None:
        return self.analysis.origin().expected(self.analysis, self.background[1])

    def _expected(self, value: Any) -> Any:
        """The statistic against one value or each, for data that equal their expectation with no signal."""
        if self._asimov is None:
            return (value / self.step[0]) ** 2
        values, nothing = np.reshape(value, (-1, 1)), self.background[1][None]
        fall = self.held(values, nothing.repeat(len(values), 0), self._asimov.take(np.zeros(len(values), int))).fall
        fall += self._asimov.value(nothing)[0] - self.analysis.optimum.value
        return 2 * np.maximum(fall, 0.0).reshape(np.shape(value)) / self.analysis.dispersion.value

    def _solved(self, excess: Callable[[float], float], stride: float | None = None) -> float:
        stride = stride or 2 * float(self.step[0]) or 1.0
        return crossing(excess, 0.0, stride, self.targets.upper[0], 1e-7)[0]

    def _reach(self, z: float) -> float:
        """The signal whose expected statistic is z²."""
        return self._solved(lambda value: np.sqrt(self._expected(value)) - z)

    def way(self, asked: str) -> str:
        """Enumeration where that is possible, formulas where they are accurate, and otherwise toys."""
        counted = self.analysis.origin().enumerated(self.analysis, self.background[1]) is not None
        if counted and asked != "asymptotic":
            return "enumeration"
        limit = self._reach(2.0)
        accurate = 2 * limit > self.targets.upper[0] or nearly_normal(self._expected(2 * limit))
        if self._asimov is None:
            accurate = not (self.analysis.few_counts or self.analysis.optimum.at_bound.any())
        if asked == "toys" or (asked == "auto" and not accurate):
            return "toys"
        if not accurate:
            self.notes["few"] = TOO_FEW
        return "asymptotic"

    def limits(self, alpha: float, asked: str) -> Limits:
        """Where CLs falls to ``alpha``."""
        way = self.way(asked)
        expected = np.array([self._reach(z) for z in band_distances(alpha)])
        stride = float(np.nan_to_num(expected[2], posinf=0))
        observed = self._solved(lambda value: np.log(alpha) - self._log_cls(value), stride)
        if way == "asymptotic":
            return Limits(observed, expected, way, self._asymptotic_curve(self._signals(observed, expected)))
        if way == "enumeration":
            cls = functools.cache(self._simulated_cls)

            def root(k: int) -> float:
                return self._solved(lambda value: alpha - cls(value)[k], stride)

            found = list(map(root, range(1 + len(BANDS))))
            curve = [[value, *cls(value)] for value in self._signals(found[0], np.array(found[1:]))]
            return Limits(found[0], np.array(found[1:]), way, np.array(curve))
        return self.simulated(alpha, observed, expected)

    def simulated(self, alpha: float, observed: float, expected: Array) -> Limits:
        """The limits by toys, at signals round the asymptotic ones."""
        grid = list(np.geomspace(0.7 * min(expected[0], observed), 1.5 * max(expected[-1], observed), 11))
        first = np.unique(np.minimum(grid, self.targets.upper[0]))
        rows, unfitted = gathered(
            lambda one: [self._simulated_cls(first[one.start])[None], np.array([self.unfitted])],
            len(first),
            ALONE,
            "Toys",
        )
        self.count_unfitted(unfitted.max())
        known = dict(zip(first, rows))

        def cls(value: float) -> Array:
            return known[value] if value in known else known.setdefault(value, self._simulated_cls(value))

        while cls(grid[0]).min() < alpha and len(grid) < 20:
            grid.insert(0, grid[0] / 1.4)
        while cls(min(grid[-1], self.targets.upper[0])).max() > alpha and len(grid) < 20:
            grid.append(grid[-1] * 1.4)
        places = np.unique(np.minimum(grid, self.targets.upper[0]))
        logs = -np.log(np.minimum.accumulate([cls(value) for value in places]) + 1e-300)
        found = [np.interp(-np.log(alpha), column, places, np.nan, self.targets.upper[0]) for column in logs.T]
        return Limits(
            found[0], np.array(found[1:]), "toys", np.c_[np.r_[0, places], np.exp(-np.r_[0 * logs[:1], logs])]
        )

    def _signals(self, observed: float, expected: Array) -> Array:
        """Those at which to keep CLs: each limit, and even steps to somewhat past them all."""
        limits = np.r_[0.0, observed, expected]
        limits = limits[np.isfinite(limits)]
        return np.union1d(np.linspace(0, min(1.2 * limits.max(), self.targets.upper[0]), 25), limits)

    def _asymptotic_curve(self, values: Array) -> Array:
        optimum = self.analysis.optimum
        fits = self.held(values[:, None], np.tile(optimum.theta, (len(values), 1)))
        ratios = self.ratios(np.array(optimum.value), optimum.value - np.where(fits.converged, fits.fall, np.nan))
        observed, expected = self._upper(ratios, self.estimate, values, self.background[0]), self._expected(values)
        bands = special.ndtr(BANDS - np.sqrt(expected)[:, None]) / special.ndtr(BANDS)
        return np.c_[values, np.where(values > 0, np.exp(log_cls(observed, expected)), 1.0), bands]

    def _log_cls(self, value: float) -> float:
        return float(log_cls(self._observed(value)[0], self._expected(value))) if value else 0.0

    def _simulated_cls(self, value: float) -> Array:
        """CLs of the real data, and of data with no signal at each band."""
        if not value:
            return np.ones(1 + len(BANDS))
        observed, truth = self._observed(value)
        nothing = self.background[1]

        def statistic(trials: Trials, count: int) -> Array:
            with_signal, without = (trials.value(np.tile(theta, (count, 1))) for theta in (truth, nothing))
            odds = (with_signal - without) / self.analysis.dispersion.value
            return np.c_[self._against(trials, count, value, truth), odds]

        drawn = [self.reference(theta, statistic, _LIMIT_TOYS, k) for k, theta in enumerate((truth, nothing))]
        if drawn[0].chances is None:
            # Each toy serves both hypotheses, weighted by their likelihoods, which resolves the far tails of each.
            q, odds = np.vstack([one.values for one in drawn]).T
            shares = special.expit([np.nan_to_num(odds), -np.nan_to_num(odds)])
            signal, background = (Reference(q, share / share.sum()) for share in shares)
        else:
            signal, background = (one._replace(values=one.values[:, 0]) for one in drawn)
        statistics = [min(observed, background.cutoff(0.0)), *(background.cutoff(special.ndtr(z)) for z in BANDS)]
        return np.array([min(signal.tail(q) / background.tail(q), 1.0) for q in statistics])

    def excess(self) -> float:
        """The real data's statistic against there being no signal."""
        return self.background[0] if self.estimate[0] > 0 else 0.0

    def discovery(self, asked: str) -> tuple[float, float, str]:
        """The one-sided p-value, the same in standard deviations, and how they were found."""
        way, observed, truth = self.way(asked), self.excess(), self.background[1]
        if np.isnan(observed):
            raise WilksError("The fit with no signal failed, so there is nothing to compare with.")

        def statistic(trials: Trials, count: int) -> Array:
            ratio, estimate = self.measured(trials, count, np.zeros(1), truth)
            return ratio * (estimate > 0)

        if way != "asymptotic" and TIE < observed < np.inf:
            reference = self._far_enough(self.reference(truth, statistic, _DISCOVERY_TOYS), observed)
            if reference is not None:
                return reference.tail(observed), float(-special.ndtri(reference.tail(observed))), way
            way = "asymptotic"
        return *one_sided(observed, self.analysis.dispersion.df), way

    def _far_enough(self, reference: Reference, observed: float) -> Reference | None:
        if reference.values.max() >= observed * (1 - TIE):
            return reference
        if reference.chances is None:
            text = (
                f"None of {len(reference.values):,} toys is as extreme as the data, so this comes from the asymptotic "
                "formula, which is rough for so few counts. Raise draws= to check it."
            )
            self.notes["few"] = Note("few_counts", text)
        return None

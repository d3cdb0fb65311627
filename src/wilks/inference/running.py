"""The running likelihood ratio, which holds at all times at once (Wasserman, Ramdas and Balakrishnan 2020).

Each row is predicted from earlier rows alone. E is the likelihood of those predictions over the greatest under the
null. It is at most a martingale of mean one, so by Ville's inequality it ever reaches 1/α with a chance of at most α.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from wilks.core.arrays import Array, blocks
from wilks.inference.analysis import Analysis
from wilks.inference.judge import Inquiry
from wilks.inference.runs import batches
from wilks.inference.trials import Trials

#: The estimate is renewed whenever the rows have grown by this factor.
_GROWTH = 1.15
_EVERY_ROW, _LOOK_GROWTH = 1000, 1.01
_LOOKS_AT_ONCE = 64


def usual_looks(n: int) -> Array:
    """Every row at first, and then whenever the rows have grown by 1%. None depends on how many rows follow."""
    later = _EVERY_ROW * _LOOK_GROWTH ** np.arange(1 + np.log(n / _EVERY_ROW) / np.log(_LOOK_GROWTH))
    looks = np.r_[1:_EVERY_ROW, later.astype(int)]
    return looks[looks <= n]


def _between(n: int, first: Array | int, stops: Array) -> Array:
    """For n rows, weights of one from ``first`` up to each stop."""
    rows = np.arange(n)
    return ((rows >= np.reshape(first, (-1, 1))) & (rows < stops[:, None])) * 1.0


def forecasts(analysis: Analysis, warmup: int) -> tuple[Array, Array]:
    """Numbers of rows, and the estimate from just so many. The numbers do not depend on how many rows follow."""
    objective, times, estimates, time = analysis.optimum.objective, [], [], warmup
    while time < analysis.sampling.n:
        past = _between(analysis.sampling.n, 0, np.array([time]))
        theta = analysis.origin().estimate(analysis, past[0])
        # An estimate on a bound, such as a rate of zero, may call a later row impossible, and E would stay at 0.
        if np.all((theta > objective.lower) & (theta < objective.upper)):
            times.append(time)
            estimates.append(theta)
        time = math.ceil(time * _GROWTH)
    return np.array(times, int), np.reshape(estimates, (-1, objective.p))


class Running:
    """E for some targets after each number of rows in ``looks``. It is 1 until there is an estimate."""

    def __init__(self, inquiry: Inquiry, looks: Array, warmup: int) -> None:
        self.inquiry, self.analysis, self.looks = inquiry, inquiry.analysis, looks
        self.times, self.estimates = forecasts(self.analysis, warmup)
        #: Rows before this one only give the first estimate.
        self.first = int(self.times[0]) if len(self.times) else self.analysis.sampling.n
        self.live = np.flatnonzero(looks > self.first)
        self.latest = np.searchsorted(self.times, looks) - 1
        self.numerator = np.zeros(len(looks))
        if len(self.live):
            whole = self._predicted(np.arange(len(self.times) - 1), self.times[1:])
            latest = self.latest[self.live]
            self.numerator[self.live] = np.r_[0, whole.cumsum()][latest] + self._predicted(latest, looks[self.live])

    def _predicted(self, which: Array, stops: Array) -> Array:
        """The log-likelihood under each of these estimates of the rows from its own time up to a stop."""
        analysis, values = self.analysis, np.zeros(len(which))
        for some in batches(len(which), analysis.sampling.n, "Predictions"):
            objective = analysis.optimum.objective.head(stops[some].max())
            theta, times = self.estimates[which[some]], self.times[which[some]]
            values[some] = objective.value(theta, _between(objective.n, times, stops[some]))
            if np.isfinite(analysis.dispersion.df):
                squares = -2 * objective.value(theta, _between(objective.n, 0, times))
                variance = squares / np.maximum(times - objective.p, 1)
                values[some] = values[some] / variance - (stops[some] - times) / 2 * np.log(variance)
        return np.where(np.isfinite(values), values, -np.inf)

    def _trials(self, which: Array) -> Trials:
        # The real rows, since a condensed sample would carry traces of later ones.
        objective = self.analysis.optimum.objective.head(self.looks[which].max())
        return Trials(objective, _between(objective.n, self.first, self.looks[which]))

    def _denominator(self, which: Array, values: Array) -> Array:
        """The null's greatest log-likelihood at these looks. One that is not found counts as infinite."""
        optimum, trials = self.analysis.optimum, self._trials(which)
        starts = [self.estimates[self.latest[which]]]
        if not optimum.objective.concave and optimum.objective.p > values.shape[1]:
            # A later row can only help to find the maximum, which is the safe direction.
            starts.append(np.tile(optimum.theta, (len(which), 1)))
        fits = [self.inquiry.held(values, start, trials) for start in starts]
        settled = np.any([fit.met & fit.converged for fit in fits], 0) | np.all([np.isinf(f.fall) for f in fits], 0)
        best = optimum.value - np.min([fit.fall for fit in fits], 0)
        if np.isfinite(self.analysis.dispersion.df):
            rows = self.looks[which] - self.first
            # Squares are known only to the rounding of the whole fit's, so an exact fit is seen as such.
            squares = np.where(best < 1e-12 * optimum.value, -2 * best, 0.0)
            best = -rows / 2 * (np.log(squares / rows) + 1)
        return np.where(settled, best, np.inf)

    def _log_e(self, which: Array, values: Array) -> Array:
        found = np.empty(len(which))
        for some in batches(len(which), self.looks[which].max(initial=1), "Looks"):
            found[some] = self.numerator[which[some]] - self._denominator(which[some], values[some])
        return np.where(np.isnan(found), -np.inf, found)

    def log_e(self, values: Array) -> Array:
        """At every look, for the targets having these values."""
        found = np.zeros(len(self.looks))
        found[self.live] = self._log_e(self.live, np.tile(values, (len(self.live), 1)))
        return found

    def sequence(self, alpha: float) -> Array:
        """(2, looks): the ends of one target's sets, each cut down to those before it. They cross once it is empty."""
        inquiry = self.inquiry
        # The lower end is negated, so that both only fall.
        ends = np.repeat([-inquiry.targets.lower, inquiry.targets.upper], len(self.looks), axis=1)

        def excess(which: Array, values: Array) -> Array:
            return np.arcsinh(np.clip(self._log_e(which, values[:, None]) + np.log(alpha), -1e9, 1e9))

        for some in blocks(len(self.live), _LOOKS_AT_ONCE):
            which = self.live[some]
            inside = np.full(len(which), inquiry.estimate[0])
            if len(out := np.flatnonzero((at := excess(which, inside)) > 0)):
                fits = self._trials(which[out]).solve(self.estimates[self.latest[which[out]]])
                inside[out] = inquiry.targets.value(fits.theta, np.zeros(len(out), int))
                at[out] = excess(which[out], inside[out])
                ends[:, which[out[(at[out] > 0) & fits.converged]]] = -np.inf
            which, inside, at = which[at <= 0], inside[at <= 0], at[at <= 0]
            for end, side in zip(ends, (-1, 1)):

                def outward(k: Array, x: Array, which: Array = which, side: int = side) -> Array:
                    return excess(which[k], side * x)

                stride = 3 * (inquiry.step[0] or 1.0) * np.sqrt(self.looks[-1] / (self.looks[which] - self.first))
                end[which] = np.minimum(end[which], _crossings(outward, side * inside, at, stride, end[which]))
            ends = np.minimum.accumulate(ends, axis=1)
        return ends * [[-1], [1]]


def _crossings(
    excess: Callable[[Array, Array], Array], inner: Array, at_inner: Array, stride: Array, bound: Array
) -> Array:
    """For each k, where ``excess(k, x)`` turns positive above ``inner``; infinite if not by ``bound``.

    All step outwards together, and then close in by the Illinois form of regula falsi.
    """
    inner, at_inner, outer, at_outer = inner.copy(), at_inner.copy(), np.full(len(inner), np.inf), 0 * inner
    moved, closed = np.zeros(len(inner)), np.zeros(len(inner))
    for count in range(80):
        searching = np.isinf(outer)
        wide = outer - inner > 1e-7 * stride
        if not len(k := np.flatnonzero(np.where(searching, (inner < bound) & (count < 12), wide))):
            break
        share = np.where(closed[k] % 5 == 4, 0.5, np.clip(at_inner[k] / (at_inner[k] - at_outer[k]), 1e-3, 1 - 1e-3))
        further = np.minimum(inner[k] + stride[k] * 4.0**count, bound[k])
        x = np.where(searching[k], further, inner[k] + share * (outer[k] - inner[k]))
        at = excess(k, x)
        side, closed[k] = np.where(at > 0, 1, -1), closed[k] + ~searching[k]
        stale, moved[k] = np.where(side == moved[k], 0.5, 1.0), side
        inner[k], at_inner[k] = np.where(at > 0, [inner[k], at_inner[k] * stale], [x, at])
        outer[k], at_outer[k] = np.where(at > 0, [x, at], [outer[k], at_outer[k] * stale])
    return outer

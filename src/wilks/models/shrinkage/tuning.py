"""Choosing the strengths of quadratic penalties, one at a time, each over its whole range."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from wilks.core.arrays import Array
from wilks.core.objective import Expansion, Objective
from wilks.core.penalised import Penalised
from wilks.core.solver import Solution, solve
from wilks.errors import WilksError
from wilks.inference.sampling import Sampling
from wilks.inference.shrinkage import Shrinkage, Term, solved, summed
from wilks.models.shrinkage.criteria import Working

_ROUNDS, _SWEEPS = 40, 30
# The change in an effective dimension at which a strength has settled.
_SETTLED = 3e-4
# Beyond this many rows, the change of the curvature with a strength is too small to matter.
_EXACT_ROWS = 20_000


class Spectrum(NamedTuple):
    """One term's strength as ``reference * t``: each direction's curvature is then ``1 - share + t share``."""

    reference: float
    shares: Array
    #: The fit at t = 1, in those directions; and its deviance plus penalty.
    place: Array
    cost: float

    def sizes(self, logs: Array) -> Array:
        """Those curvatures, for each log t."""
        return 1 - self.shares + np.exp(logs)[:, None] * self.shares

    def lost(self, log: float) -> float:
        """The effective dimension that the penalty takes away."""
        return float((np.exp(log) * self.shares / self.sizes(np.array([log]))).sum())

    def range(self) -> tuple[float, float]:
        """The log t between which the fit goes from unpenalised to fully shrunk."""
        known = self.shares[self.shares < 1]
        turns = np.log((1 - known) / known) if len(known) else np.zeros(1)
        return turns.min() - 8, turns.max() + 12


@dataclass
class Tuner:
    """A plain objective and its penalties. ``keys`` gives what puts the rows in an order of their own."""

    plain: Objective
    terms: Sequence[Term]
    sampling: Sampling
    dispersed: bool
    keys: Callable[[], Sequence[Array]]
    centre: Array
    #: How many times more the data vary than the objective allows.
    scale: float = 1.0

    def at(self, theta: Array, at: Expansion | None = None) -> Working:
        """The expansion at a point."""
        at = at or self.plain.expand(theta[None])
        return Working(self.plain, theta, at, self.centre, self.sampling, self.dispersed, self.keys, self.scale)

    def tuned(self, start: Array, rule: str) -> tuple[Working, Array, Array]:
        """The last expansion, the strengths and the whole penalty."""
        try:
            return self._tuned(start, rule)
        except np.linalg.LinAlgError:
            raise WilksError(
                "Neither the data nor the penalty determine every parameter. Penalise more of them, or use fewer."
            ) from None

    def _tuned(self, start: Array, rule: str) -> tuple[Working, Array, Array]:
        working = self.at(start)
        strengths = np.array([working.reference(t) if t.strength is None else t.strength for t in self.terms])
        free = [k for k, term in enumerate(self.terms) if term.strength is None and term.rank]
        if not free:
            return working, strengths, self._penalty(strengths)
        for _ in range(_ROUNDS):
            working, gain = self._advanced(working, self._penalty(strengths))
            if self.plain.quadratic or gain < 1e-2 * self.plain.n:
                break
        for each in dict.fromkeys(("marginal", "marginal" if rule == "average" else rule)):
            for count in range(_ROUNDS):
                slopes = self._drift(working, strengths) if each == "marginal" and count else 0 * strengths
                # Far from its own point an expansion can mislead, so later rounds move less.
                reach = np.inf if count < 4 else 4.0 / count
                for _ in range(_SWEEPS if self.plain.quadratic else 1):
                    moved = max(self._improve(working, strengths, k, each, slopes[k], reach) for k in free)
                    if moved < _SETTLED or len(free) == 1:
                        break
                working, gain = self._advanced(working, self._penalty(strengths))
                if self.plain.quadratic or (
                    count and moved < _SETTLED * (1 + self.plain.n / 1000) and gain < 1e-4 + 1e-7 * self.plain.n
                ):
                    break
        penalty = self._averaged(working, strengths) if rule == "average" else self._penalty(strengths)
        return working, strengths, penalty

    def _penalty(self, strengths: Array) -> Array:
        return summed(self.terms, strengths, self.plain.p)

    def solution(self, start: Array, penalty: Array, tolerance: float | None = None) -> Solution:
        """The fit under one penalty."""
        return solve(Penalised(self.plain, penalty, self.centre), start[None], tolerance=tolerance)

    def shrinkage(self, working: Working, strengths: Array, penalty: Array, rule: str) -> Shrinkage:
        """The record of a fit."""
        edf, pull = working.edf(penalty), penalty * self.scale
        for term in self.terms[:1]:
            if not term.smooth and (own := penalty[block := np.ix_(term.columns, term.columns)]).any():
                variance = working.deviance(0 * edf) / (self.sampling.rows - edf.sum()) if self.dispersed else 1.0
                unit = term.matrix
                shape = own / unit.diagonal() if term.diagonal else own @ np.linalg.pinv(unit, 1e-13, hermitian=True)
                pull[block] = shape @ own * self._spread(working, strengths) / variance
        return Shrinkage(self.terms, strengths, penalty, working.curvature, edf, rule, pull)

    def _spread(self, working: Working, strengths: Array) -> float:
        """How widely the first term's true values may spread, whatever strength was used.

        It is the marginal likelihood's estimate plus one standard error, since the estimate alone is often zero.
        """
        spectrum = self._spectrum(working, strengths, 0)
        logs = np.arange(*spectrum.range(), 0.05)
        scores, costs = self._marginal(working, spectrum, logs)
        weakest = np.flatnonzero(scores <= np.nanmin(scores) + 1)[0]
        variance = costs[weakest] / self._df if self.dispersed else self.scale
        return variance / (spectrum.reference * np.exp(logs[weakest]))

    @property
    def _df(self) -> float:
        return self.sampling.rows - self.plain.p + sum(term.rank for term in self.terms)

    def _marginal(self, working: Working, spectrum: Spectrum, logs: Array) -> tuple[Array, Array]:
        """Minus twice the log marginal likelihood, and the deviance plus penalty."""
        sizes = spectrum.sizes(logs)
        costs = spectrum.cost + np.expm1(logs) * (spectrum.place**2 * spectrum.shares / sizes).sum(1)
        return working.misfit(costs, self._df) + np.log(sizes).sum(1) - len(spectrum.shares) * logs, costs

    def _advanced(self, working: Working, penalty: Array) -> tuple[Working, float]:
        """One Newton step if that gains, else a whole fit; and the step's squared length in standard errors."""
        objective, step = Penalised(self.plain, penalty, self.centre), working.step(penalty)
        theta = np.clip(working.theta + step, self.plain.lower, self.plain.upper)
        at, before = self.plain.expand(theta[None]), objective.added(working.at, working.theta[None])
        gain = objective.added(at, theta[None]).value[0] - before.value[0]
        if at.finite()[0] and gain > -10 * before.rounding[0] and (theta == working.theta + step).all():
            return self.at(theta, at), 2 * gain / at.unit[0]
        fits = self.solution(working.theta, penalty, 1e-3)
        return self.at(fits.theta[0]), 2 * (fits.at.value[0] - before.value[0]) / fits.at.unit[0]

    def _spectrum(self, working: Working, strengths: Array, k: int) -> Spectrum:
        term, reference = self.terms[k], working.reference(self.terms[k])
        penalty = self._penalty(np.where(np.arange(len(strengths)) == k, reference, strengths))
        step = working.step(penalty)
        offset = working.theta + step - self.centre
        block = solved(working.curvature + penalty, np.eye(len(step))[:, term.columns])[term.columns]
        root = np.linalg.cholesky(block)
        shares, axes = np.linalg.eigh(reference * root.T @ term.matrix @ root)
        shares = np.where(shares > 1 - 1e-11, 1.0, np.maximum(shares, 1e-15))[-term.rank :]
        place = axes[:, -term.rank :].T @ np.linalg.solve(root, offset[term.columns])
        return Spectrum(reference, shares, place, working.deviance(step) + offset @ penalty @ offset)

    def _improve(self, working: Working, strengths: Array, k: int, rule: str, slope: float, reach: float) -> float:
        """Set one strength to its best, and return by how much that moved the effective dimension."""
        spectrum = self._spectrum(working, strengths, k)
        now, (low, high) = np.log(strengths[k] / spectrum.reference), spectrum.range()

        def marginal(logs: Array) -> Array:
            return self._marginal(working, spectrum, logs)[0] + slope * np.tanh(logs - now)

        @functools.cache  # each finer grid has three points of the one before
        def judged(log: float) -> float:
            trial = np.where(np.arange(len(strengths)) == k, spectrum.reference * np.exp(log), strengths)
            return working.criterion(rule, self._penalty(trial))

        def other(logs: Array) -> Array:
            return np.array([judged(log) for log in logs.round(10)])

        low, high = np.clip([now - reach, now + reach], low, high)
        best = _least(marginal, low, high, 0.4, 21, 4) if rule == "marginal" else _least(other, low, high, 1.0, 5, 5)
        strengths[k] = spectrum.reference * np.exp(best)
        return abs(spectrum.lost(best) - spectrum.lost(now))

    def _drift(self, working: Working, strengths: Array) -> Array:
        """The slope of ``log det (H + S)`` in each log strength that comes from H moving with the fit."""
        if self.plain.n > _EXACT_ROWS or not self.plain.concave:
            return 0 * strengths
        inverse = solved(working.curvature + self._penalty(strengths), np.eye(self.plain.p))
        offset = working.theta - self.centre
        moves = (
            np.array([inverse[:, t.columns] @ (t.matrix @ offset[t.columns]) for t in self.terms]) * strengths[:, None]
        )
        changes = working.curvature - self.plain.expand(working.theta + 1e-4 * moves).curvature
        return np.nan_to_num((changes * inverse).sum((1, 2)) / 1e-4)

    def _averaged(self, working: Working, strengths: Array) -> Array:
        """The one penalty whose fit is the average over strengths, by ``exp(-AIC / 4)`` (Leung and Barron 2006)."""
        from scipy.linalg import eigh

        if len(self.terms) > 1:
            raise WilksError("Averaging is over one strength, and smooth terms have their own. Use another rule.")
        spectrum, unit = self._spectrum(working, strengths, 0), self._penalty(np.ones(1))
        logs = np.arange(*spectrum.range(), 0.5)
        scores = np.array([working.criterion("aic", spectrum.reference * np.exp(log) * unit) for log in logs])
        kept = (1 - spectrum.shares) / spectrum.sizes(logs)
        # Every effective dimension is equally likely beforehand.
        weights = np.exp((scores.min() - scores) / 4) * (kept * (1 - kept)).sum(1)
        weights /= weights.sum()
        strengths[0] = spectrum.reference * np.exp(weights @ logs)
        whole = working.curvature + spectrum.reference * unit
        shares, axes = eigh(spectrum.reference * unit, whole)
        shares = np.clip(shares, 0, 1)
        sizes = 1 / (weights @ (1 / spectrum._replace(shares=shares).sizes(logs))) - (1 - shares)
        return (whole @ axes * np.where(shares > 1e-13, sizes, 0.0)) @ (whole @ axes).T


def _least(function: Callable[[Array], Array], low: float, high: float, step: float, points: int, zooms: int) -> float:
    """The least of a grid, refined on finer ones. Of equal values the strongest penalty wins."""
    grid = np.linspace(high, low, int((high - low) / step) + 3)
    for _ in range(zooms):
        best, width = grid[np.nan_to_num(function(grid), nan=np.inf).argmin()], abs(grid[0] - grid[1])
        grid = np.linspace(min(best + width, high), max(best - width, low), points)
    return float(grid[np.nan_to_num(function(grid), nan=np.inf).argmin()])

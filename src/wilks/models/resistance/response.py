"""Regressions and curves fitted by density power divergence."""

from __future__ import annotations

import abc
import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from wilks.core.arrays import GOLDEN, Array, Rows, spaced_rows
from wilks.core.climb import climb
from wilks.core.diagnosis import diagnose, failed, settled
from wilks.core.dispersed_index import DispersedIndex
from wilks.core.least_squares import LeastSquares
from wilks.core.linear_index import LinearIndex
from wilks.core.loglikelihood import LogLikelihood
from wilks.core.objective import Objective
from wilks.core.optimum import Optimum
from wilks.core.parameters import Parameters
from wilks.core.solver import solve
from wilks.errors import Note, WilksError
from wilks.inference.analysis import Analysis
from wilks.inference.dispersion import Estimated, Known
from wilks.models.curve import CurveProblem
from wilks.models.families import Poisson
from wilks.models.laws import Law
from wilks.models.problem import Fitted, ResponseProblem
from wilks.models.regression import Regression
from wilks.models.resistance.loss import DivergenceLoss
from wilks.models.resistance.power import LOGGED, terms
from wilks.models.resistance.reweighting import reweighted
from wilks.models.scoring import first_guess
from wilks.models.user_call import wrapped

_SCOUTING_ROWS = 2000
_REMEDY = "Lower the power, or use fewer terms."


def _telling(plain: LinearIndex | LeastSquares, order: Array) -> Array:
    """Rows drawn by their leverage, about ten a coefficient. A small group that had none could get no start."""
    if not isinstance(plain, LinearIndex):
        return order[:0]
    running = np.cumsum(np.minimum(10 * plain.design.leverage()[order], 1.0))
    return order[np.diff(np.floor(running + GOLDEN), prepend=0) > 0]


class ResponseDivergence(abc.ABC):
    """The dispersion α, if it is estimated, is a hidden last parameter."""

    def __init__(
        self, problem: ResponseProblem, plain: LinearIndex | LeastSquares, shown: Parameters, first: Array
    ) -> None:
        """``plain`` is the ordinary objective, and ``first`` a point to fit it from."""
        self.problem, self.law, self.shown = problem, Law(problem, "resistant="), shown
        law, n, most = self.law, len(problem.y), max(_SCOUTING_ROWS, 40 * plain.p)
        spread = np.abs(law.y - np.median(law.y)) * np.sqrt(law.size) if problem.noise else np.ones(1)
        self.floor = (1e-8 * (np.median(spread) or spread.max() or 1.0)) ** 2 * law.scaled
        self.parameters = shown.extended("dispersion", self.floor, np.inf) if law.dispersed else shown
        divisible = isinstance(plain, LinearIndex) or plain.function.divisible
        rows = np.arange(n)
        if n > 2 * most and divisible:
            order = np.argsort(problem.y, kind="stable")
            rows = np.union1d(order[spaced_rows(n, most)], _telling(plain, order))
        with np.errstate(all="ignore"):
            self.starts = self._starts(plain.subset(rows) if len(rows) < n else plain, rows, first)
            alpha = self.starts[0, -1] if law.dispersed else 1.0
            logs = law.logs(law.y, self._index(plain, self.starts[0, : plain.p]), alpha, law.size)[0]
        self.shift = -float(np.nan_to_num(np.median(logs), posinf=0, neginf=0))

    @abc.abstractmethod
    def _index(self, plain: Any, theta: Array) -> Array:
        """η in the rows of an ordinary objective."""

    @abc.abstractmethod
    def _columns(self, plain: Any, rows: Array) -> list[Array]:
        """Inputs by which a group of outliers may stand apart."""

    @abc.abstractmethod
    def _objective(self, law: Law, power: float) -> Objective:
        """The divergence."""

    @abc.abstractmethod
    def _finished(self, objective: Any, theta: Array, start: Array) -> Optimum:
        """The optimum near ``theta``, which was reached from ``start``."""

    def _starts(self, plain: LinearIndex | LeastSquares, rows: Array, first: Array) -> Array:
        law, y = self.law, self.problem.y[rows]

        def residuals(theta: Array) -> Array:
            return law.distances(y, np.array([self._index(plain, point) for point in theta]), law.size[rows])

        columns = [y, self._index(plain, first), *self._columns(plain, rows)]
        copies = np.ones(len(y)) if law.weights is None else law.weights[rows]
        theta, scale = reweighted(plain, first, residuals, columns, copies, np.sqrt(self.floor) if law.scaled else 1.0)
        alpha = scale**2 if law.scaled else np.maximum(scale**2 - 1, 0.1) / max(np.median(y), 1.0)
        return np.column_stack([theta, np.maximum(alpha, self.floor)]) if law.dispersed else theta

    def fit(self, power: float) -> Fitted:
        law, optimum = self.law, self._optimum(self.law, power)
        if law.family.name == "gamma" and not optimum.parameters(optimum.theta)[-1] <= 1:
            optimum = self._optimum(law := law.of_logarithms(), power)
        fitted = self._described(optimum)
        notes = (*fitted.notes, *(LOGGED,) * law.logged)
        return fitted._replace(row_weights=self._row_weights(law, optimum, power), notes=notes)

    def _optimum(self, law: Law, power: float) -> Optimum:
        objective = self._objective(law, power)
        if self.law.dispersed:
            objective.lower = np.r_[objective.lower[:-1], self.floor]
        fits = solve(objective, self.starts, iterations=40, tolerance=1e-3)
        proper = fits.converged & np.isfinite(fits.at.value)
        if self.law.scaled:
            # A fit through a few rows alone is higher than any other, and counts only if a start saw most rows so.
            proper &= fits.theta[:, -1] > 1e-2 * self.starts[:, -1].min()
        best = np.argmax(np.where(proper, fits.at.value, -np.inf))
        return self._finished(objective, fits.theta[best], self.starts[best])

    def _described(self, optimum: Optimum) -> Fitted:
        law, problem = self.law, self.problem
        alpha = float(optimum.parameters(optimum.theta)[-1]) if law.dispersed else 1.0
        if law.scaled and alpha <= self.floor * (1 + 1e-6):
            text = (
                "The noise is at its floor: the model passes exactly through so many rows that the divergence has no "
                "maximum, and there are no intervals. If those rows are ties, or are few, lower the power."
            )
            optimum = replace(optimum, regular=False, notes=(Note("variance_floor", text),))
        logs = law.logs(law.y, problem.index(optimum), alpha, law.size)[0]
        known = Estimated(alpha, problem.rows.sampling.rows - self.shown.basis.shape[1]) if law.scaled else Known()
        analysis = Analysis(optimum, known, problem.rows.sampling, likelihood=False)
        fitted = Fitted(analysis, float(logs.sum() if law.weights is None else logs @ law.weights), notes=problem.notes)
        if not law.dispersed:
            return fitted
        if not problem.noise:
            return fitted._replace(dispersion=alpha, noise=f"estimated resistantly; dispersion = {alpha:.4g}")
        sigma = np.sqrt(alpha * problem.rows.scale)
        words = f"estimated resistantly; sigma = {sigma:.4g}"
        return fitted._replace(dispersion=sigma**2, statistics={"sigma": sigma}, noise=words)

    def _row_weights(self, law: Law, optimum: Optimum, power: float) -> Array:
        """Each row's density beside that of a typical response there, to the power."""
        eta = self.problem.index(optimum)
        alpha, mean = optimum.parameters(optimum.theta)[-1] if law.dispersed else 1.0, law.family.link.mean(eta)
        typical = np.round(mean * law.size) if law.distribution.discrete else mean
        seen, usual = (law.logs(y, eta, alpha, law.size)[0] for y in (law.y, typical))
        return np.exp(power * np.minimum(seen - usual, 0.0))


class RegressionDivergence(ResponseDivergence):
    """Of a formula."""

    def __init__(self, problem: Regression) -> None:
        if problem.penalty:
            raise WilksError("resistant= cannot be combined with penalty=. Use one of them.")
        family = Poisson(problem.family.link.name) if problem.family.name == "negative_binomial" else problem.family
        self.design, self.offset = problem.design, problem.offset
        low, high = np.quantile(problem.y, [0.25, 0.75]) if family.name != "binomial" else (0, 1)
        plain, tame = (
            LinearIndex(self.design, family, y, self.offset, problem.weights)
            for y in (problem.y, np.clip(problem.y, low, max(high, low + family.counts)))
        )
        with np.errstate(all="ignore"):
            first = solve(tame, first_guess(tame, family), iterations=2).theta[0]
        super().__init__(problem, plain, problem.parameters, first)

    def _index(self, plain: LinearIndex, theta: Array) -> Array:
        return plain.index(theta)

    def _columns(self, plain: LinearIndex, rows: Array) -> list[Array]:
        leverage = plain.design.leverage(None if self.law.weights is None else self.law.weights[rows])
        return [np.round(leverage / leverage.max(), 9)]

    def _objective(self, law: Law, power: float) -> Objective:
        loss = DivergenceLoss(law, power, 0.0 if law.logged else self.shift)
        index = LinearIndex(self.design, loss, np.column_stack([law.y, law.size]), self.offset, law.weights)
        return DispersedIndex(index, loss) if law.dispersed else index

    def _finished(self, objective: Objective, theta: Array, start: Array) -> Optimum:
        optimum = settled(objective, self.parameters, solve(objective, theta[None], iterations=30), _REMEDY)
        family, further = self.law.family, np.maximum(2 * optimum.theta - start, objective.lower)
        if not (family.counts and (escaped := family.escaped(self.problem.y, self.problem.index(optimum)) != 0).any()):
            return optimum
        size = np.sqrt(self.design.gram().diagonal())
        alone = np.linalg.eigvalsh(self.design.gram(1.0 - escaped) / size / size[:, None])[0] < 1e-12
        if not (alone or (objective.value(further[None])[0] > optimum.value - 1e-6 and (further != theta).any())):
            return optimum
        text = (
            "The fit did not converge: once some rows are ignored, the rest are separated, and a coefficient has no "
            f"finite estimate. {_REMEDY}"
        )
        return failed(optimum, "not_converged", text)


class CurveDivergence(ResponseDivergence):
    """Of the user's curve."""

    problem: CurveProblem

    def __init__(self, problem: CurveProblem) -> None:
        super().__init__(problem, problem.objective, problem.objective.parameters, problem.start)

    def _index(self, plain: LeastSquares, theta: Array) -> Array:
        return plain.function.at(self.shown(theta))

    def _columns(self, plain: LeastSquares, rows: Array) -> list[Array]:
        return [] if (x := self.problem.x()) is None else [x[rows]]

    def _rows(self, power: float, values: Sequence[Any] | Array, rows: Rows) -> Any:
        law, k = self.law, len(self.shown.names)
        v = self.problem.call(values[:k], rows), np.sqrt((values[k] if law.dispersed else 1.0) / law.size[rows])
        normal = law.distribution
        return terms(power, normal.log_density(law.y[rows], *v), normal.log_power(power, *v), self.shift)

    def _objective(self, law: Law, power: float) -> Objective:
        function = wrapped(functools.partial(self._rows, power), self.parameters, self.starts[0], len(self.law.y))
        return LogLikelihood(function, self.parameters, self.law.weights)

    def _finished(self, objective: LogLikelihood, theta: Array, start: Array) -> Optimum:
        return diagnose(climb(objective, theta), objective, start)

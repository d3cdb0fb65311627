"""Generalised linear models from a formula."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import special

from wilks.core.arrays import BLOCK, Array, spaced_rows, total
from wilks.core.diagnosis import settled
from wilks.core.linear_index import LinearIndex
from wilks.core.objective import weighted
from wilks.core.optimum import Optimum
from wilks.core.solver import Solution, solve
from wilks.errors import Note, WilksError, counted
from wilks.inference.analysis import Analysis
from wilks.inference.dispersion import Known
from wilks.models.families import Binomial, Family, Gaussian
from wilks.models.gaussian_noise import GaussianNoise, stated_sigma
from wilks.models.predictors import Predictors
from wilks.models.problem import Fitted, Problem
from wilks.models.response import response
from wilks.models.rows import product
from wilks.models.separation import with_separation

_FEW_COUNTS = 10


class Regression(Problem):
    """A formula, a family and a table."""

    def __init__(self, formula: str, data: Any, family: Family, options: Mapping[str, Any]) -> None:
        for option, needed in (("trials", Binomial), ("sigma", Gaussian)):
            if options.get(option) is not None and not isinstance(family, needed):
                raise WilksError(f"{option}= goes with family={needed.name!r}, not {family.name!r}.")
        self.family, self.x = family, Predictors(formula, data, options)
        self.rows = rows = self.x.rows
        self.y, self.trials, notes = response(self.x, family)
        self.notes, self.dropped, self.terms = (*self.x.notes, *notes), rows.dropped, self.x.encoder.terms
        self.noise = GaussianNoise(rows, stated_sigma(rows))
        if family.dispersed and not self.noise.stated and rows.sampling.rows <= self.x.design.p:
            raise WilksError(
                f"{counted(rows.sampling.rows, 'row')} cannot determine {counted(self.x.design.p, 'column')} and the "
                "noise as well. Use fewer terms or more data."
            )
        weights = product(rows.weights, self.trials, self.noise.precision)
        self.objective = LinearIndex(self.x.design, family, self.y, self.x.offset, weights)
        link = "" if family.quadratic else f", {family.link.name} link"
        self.title = f"{family.name.replace('_', ' ').capitalize()} regression{link}: {' '.join(formula.split())}"

    def fit(self, resume: Array | None = None) -> Fitted:
        with np.errstate(all="ignore"):
            optimum = self._optimum(self.objective, self.family, resume)
            if isinstance(self.family, Gaussian):
                return self._least_squares(optimum)
            return self._counts(optimum)

    def standardised(self, analysis: Analysis) -> Array | None:
        if not isinstance(self.family, Gaussian):
            return None
        optimum = analysis.optimum
        return self.noise.standardised(self.y - self.family.link.mean(self.objective.index(optimum.theta)), optimum)

    def _optimum(self, objective: LinearIndex, family: Family, resume: Array | None) -> Optimum:
        parameters = self.x.parameters
        solution = _solved(objective, family, None if resume is None else parameters.locate(resume))
        optimum = settled(objective, parameters, solution)
        # Newton's method needs some twenty steps to follow a coefficient towards infinity.
        if solution.iterations[0] > 10 or not optimum.found or resume is not None:
            optimum = with_separation(optimum, objective, family.escapes(self.y))
        return optimum

    def _least_squares(self, optimum: Optimum) -> Fitted:
        noise, rank, weights = self.noise, self.objective.p, self.objective.weights
        analysis = Analysis(
            optimum,
            noise.dispersion(optimum, rank),
            self.rows.sampling,
            stated=noise.stated,
            exact=self.family.quadratic,
        )
        fitted = noise.fitted(analysis, rank)
        y = self.y if self.x.offset is None or not self.family.quadratic else self.y - self.x.offset
        centred = y - np.average(y, weights=weights) * (() in self.x.formula.terms)
        statistics = {
            **(fitted.statistics or {}),
            "r_squared": 1 + 2 * optimum.value / weighted(centred**2, weights).sum(),
        }
        return fitted._replace(
            statistics=statistics, notes=(*self.notes, *noise.exact_fit(optimum), *noise.rejection(optimum, rank))
        )

    def _counts(self, optimum: Optimum) -> Fitted:
        rows, y, weights = self.rows, self.y, self.objective.weights
        if self.trials is None and isinstance(self.family, Binomial):
            counts, constant = min(rows.total(y), rows.total(1 - y)), 0.0
            deviance, pearson = -2 * optimum.value, None
        else:
            eta = self.objective.index(optimum.theta)
            mean = self.family.link.mean(eta)
            deviance = weighted(self.family.deviance(y, eta), weights).sum()
            pearson = weighted(np.nan_to_num((y - mean) ** 2 / self.family.variance(mean)), weights).sum()
            if self.trials is None:
                counts, terms = rows.total(y), -special.gammaln(y + 1)
            else:
                hits, misses = self.trials * y, self.trials * (1 - y)
                counts, terms = (
                    min(rows.total(hits), rows.total(misses)),
                    -np.log1p(self.trials) - special.betaln(hits + 1, misses + 1),
                )
            constant = weighted(terms, rows.weights).sum()
        df = rows.sampling.rows - self.objective.p
        few = counts < _FEW_COUNTS and bool(self.trials is not None or (y == np.round(y)).all())
        analysis = Analysis(optimum, Known(), rows.sampling, few_counts=few)
        notes = self.notes
        if pearson and df and pearson > 1.3 * df and special.chdtrc(df, pearson) < 1e-3:
            text = (
                f"Overdispersion: the counts vary {pearson / df:.3g} times as much as the {self.family.name} "
                "model allows. "
                "The default intervals allow for that; 'wald' and 'profile' ones, and AIC, do not."
            )
            notes += (Note("overdispersion", text, not rows.sampling.dependent),)
        return Fitted(analysis, optimum.value + constant, statistics={"deviance": deviance, "df": df}, notes=notes)


def _solved(objective: LinearIndex, family: Family, start: Array | None) -> Solution:
    """On many rows, a fit of a sixteenth of them leaves about three passes to make over all."""
    if start is None and objective.n > 4 * BLOCK and objective.n > 1000 * objective.p and not family.quadratic:
        pilot = _solved(objective.subset(spaced_rows(objective.n, objective.n // 16)), family, None)
        if pilot.converged[0] and pilot.iterations[0] <= 10:
            # The pilot's curvature serves for the first step, and saves most of that pass.
            slope = objective.expand(pilot.theta, curvature=False).gradient[0]
            step = np.linalg.lstsq(16 * pilot.at.curvature[0], slope)[0] * (slope @ slope < np.inf)
            if (full := solve(objective, pilot.theta + step, iterations=10)).converged[0]:
                return full
    return solve(objective, _start(objective, family) if start is None else start[None])


def _start(objective: LinearIndex, family: Family) -> Array:
    """Weighted least squares of the linked response; or of a constant, if that leaves the model's domain."""
    if family.quadratic:
        return np.zeros((1, objective.p))
    design, means = objective.design, family.first_means(objective.y)
    eta = family.link.linked(means)
    weights = weighted(family.expected(eta), objective.weights)[None]
    goals = np.array([eta, np.full(len(eta), family.link.linked(means.mean()))]) - (
        0 if objective.offset is None else objective.offset
    )

    def sums(rows: slice) -> list[Array]:
        block = design.block(rows)
        return [block.gram(weights[:, rows])[0], block.back(weights[:, rows] * goals[:, rows])]

    gram, right = total(sums, design.blocks)
    size = np.sqrt(gram.diagonal() + 1e-300)
    starts = np.linalg.solve(gram / size / size[:, None] + 1e-12 * np.eye(len(size)), (right / size).T).T / size
    if family.canonical and not family.dispersed:
        return starts[:1]
    return starts[None, np.nan_to_num(objective.value(starts), nan=-np.inf).argmax()]

"""A multivariate normal, or a mixture of them, and its data."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, cast

import numpy as np
from scipy import special

from wilks.core.arrays import Array, spaced_rows
from wilks.core.diagnosis import settled
from wilks.core.normal_mixture import NormalMixture, Pull
from wilks.core.objective import Objective
from wilks.core.optimum import Optimum
from wilks.core.solver import solve
from wilks.data.table import is_table, require_finite
from wilks.dist import Distribution, MultivariateNormal
from wilks.distributions import em
from wilks.distributions.layout import Layout
from wilks.distributions.multivariate import cholesky
from wilks.distributions.parameter import Formula
from wilks.distributions.sample import Sample
from wilks.errors import Note, WilksError, counted, listing
from wilks.inference.analysis import Analysis
from wilks.inference.goodness import TERMS, Discrepancy, from_rows, smooth_features
from wilks.models.problem import Divergence, Fitted, Problem, SampleProblem
from wilks.models.rows import Draw, Selection
from wilks.models.samples.digest import least_gap
from wilks.models.samples.events import selected, value_columns

MOST_PARAMETERS = 600
_SCOUTING_ROWS = 2000
_REFERENCE_ROWS = 2**14


class MultivariateProblem(SampleProblem):
    """Its objective has exact derivatives, and so takes no arithmetic on parameters."""

    rows: Selection

    def __init__(self, model: Distribution, data: Any, options: Mapping[str, Any]) -> None:
        if options.get("censored") is not None:
            raise WilksError("censored= is for distributions of one dimension.")
        table, given = value_columns(np.column_stack(data) if isinstance(data, tuple) else data, options)
        self.model = model = model.for_columns(list(given))
        self.data = selected(table, given, options)
        self.rows, self.title, self.layout = self.data.rows, model.title(), Layout({"": model})
        normals = all(type(part) is MultivariateNormal for part in model.parts.values() or [model])
        if not normals or any(type(value) is Formula for value in self.layout.inputs[""]):
            raise WilksError("In several dimensions, use one Mixture of MultivariateNormals, with plain Parameters.")
        if len(self.layout.names) > MOST_PARAMETERS:
            raise WilksError(
                f"The model has {len(self.layout.names):,} parameters, and the limit is {MOST_PARAMETERS}. Use fewer "
                "columns or components, or cov='diagonal'."
            )
        self.x = np.column_stack([np.asarray(self.rows.columns[name]) for name in given])
        require_finite(self.x, "The data", self.rows.sampling.row_names)
        self.sample, self.columns = self._sample(), list(given)
        self._require_spread(list(given))

    def _sample(self) -> Sample:
        """The rows in an order of their own, so that no start depends on the order given."""
        weights, order = self.data.events.weights, np.lexsort(self.x.T[::-1])
        weights = np.ones(len(order)) if weights is None else np.maximum(weights, 0)
        count = float(weights.sum())
        gaps = np.array([least_gap(np.sort(column))[0] for column in self.x.T])
        if self.model.compound and len(order) > 2 * _SCOUTING_ROWS:
            order = order[spaced_rows(len(order), _SCOUTING_ROWS)]
            count *= _SCOUTING_ROWS / len(self.x)
        return Sample(self.x[order], weights[None, order] / weights[order].sum(), count, count, gaps, 0.0)

    def _require_spread(self, names: list[str]) -> None:
        if any(isinstance(slot.value, float) for name, slot in self.model.slots.items() if "cov" in name):
            return
        offsets = self.x - self.x.mean(0)
        size = np.linalg.norm(offsets, axis=0)
        alive = size > 1e-13 * np.linalg.norm(self.x, axis=0)
        singular, axes = np.linalg.svd(np.linalg.qr(offsets * alive / np.where(alive, size, 1), mode="r"))[1:]
        if len(singular) < len(names) or singular[-1] < 1e-6:
            tied = [name for name, weight in zip(names, axes[-1]) if abs(weight) > 1e-4]
            cause = f"{listing(tied)} {'is constant' if len(tied) == 1 else 'determine each other'}"
            if len(self.x) <= len(names):
                cause = f"there are only {counted(len(self.x), 'row')} for {len(names)} columns"
            raise WilksError(f"The likelihood is unbounded, because {cause}. Leave out a column.")

    def _starts(self, sample: Sample) -> Array:
        layout = self.layout
        wanted = self.model.starts(sample, layout.known("", layout.given))
        return layout.feasible(layout.filled("", np.tile(layout.given, (len(wanted), 1)), wanted))

    def objective(self, near: Array, x: Array | None = None, weights: Array | None = None) -> NormalMixture:
        """On all the rows, unless others are given."""
        layout, parameters = self.layout, self.layout.parameters(near)
        fixed = np.array(layout.values("", 0 * near))
        choice = np.array([layout.values("", unit) - fixed for unit in np.eye(len(near))]).T
        origin, basis = fixed + choice @ parameters.origin, choice @ parameters.basis
        if not self.model.compound:
            origin, basis = np.r_[1.0, origin], np.pad(basis, ((1, 0), (0, 0)))
        pull = Pull(parameters.basis * layout.outside[:, None], (layout.measured - parameters.origin) * layout.outside)
        bounds = parameters.lower[parameters.own], parameters.upper[parameters.own]
        rows = (self.x, self.data.events.weights) if x is None else (x, weights)
        return NormalMixture(*rows, origin, basis, bounds, pull)

    def best(self, starts: Array, power: float = 0.0, shift: float = 0.0) -> Optimum:
        """Newton's method from each start, and then on all rows from the best that converged."""
        sample, layout = self.sample, self.layout
        if len(starts) > 1:
            scout = self.objective(starts[0], sample.x, sample.weights[0] * sample.count)
            scout.power, scout.shift, parameters = power, shift, layout.parameters(starts[0])
            fits = solve(scout, starts[:, parameters.own], tolerance=1e-2, iterations=50)
            ended = parameters(fits.theta)
            merit = fits.at.value - em.doubts(self.model, sample, np.array([layout.values("", row) for row in ended]))
            starts = ended[[np.argmax(np.where(fits.converged, merit, -np.inf))]] if fits.converged.any() else starts
        start = layout.relabelled("", starts[0], lambda values: em.ordered(self.model, sample, values))
        objective, parameters = self.objective(start), layout.parameters(start)
        objective.power, objective.shift = power, shift
        solution = solve(objective, start[None, parameters.own], iterations=100)
        if solution.converged[0] and np.linalg.eigvalsh(self._correlations(parameters(solution.theta[0]))).min() > 1e-9:
            return settled(objective, parameters, solution)
        text = (
            "The objective is unbounded: from every start, a covariance collapses onto a few rows or onto ties. Use "
            "fewer components, or share one covariance. The values shown, which EM held at a floor, are not estimates."
        )
        floored = settled(objective, parameters, solve(objective, start[None, parameters.own], iterations=0))
        return replace(floored, found=False, regular=False, notes=(Note("unbounded", text),))

    def _correlations(self, named: Array) -> Array:
        covariances = np.array([cov for _, cov in self._components(named)])
        size = np.sqrt(covariances.diagonal(0, 1, 2))[..., None]
        return covariances / size / size.mT

    def _components(self, named: Array) -> list[tuple[Array, Array]]:
        v = self.layout.values("", named)
        return [part.unpacked(*values) for part, values in list(self.model.split(v)) or [(self.model, v)]]  # type: ignore[attr-defined]

    def fit(self, resume: Array | None = None) -> Fitted:
        with np.errstate(all="ignore"):
            optimum = self.best(self._starts(self.sample) if resume is None else resume[None])
        analysis = replace(self.analysis(optimum), event_weights=self.data.weighted, local=self.model.compound)
        outside = self.layout.outside[self.layout.outside > 0]
        return Fitted(analysis, optimum.value + np.log(outside / np.sqrt(2 * np.pi)).sum(), notes=self.rows.notes)

    def divergence(self) -> Divergence:
        if self.model.compound:
            raise WilksError(
                "resistant= takes a single MultivariateNormal. In a mixture, add a wide component instead."
            )
        return _Divergence(self)

    def discrepancy(self, fitted: Fitted) -> Discrepancy:
        """Features of each margin, and of the distance from the centre, within the components that a row belongs to."""
        optimum, sampling, weights = fitted.analysis.optimum, self.rows.sampling, self.data.events.weights
        named = optimum.parameters(optimum.theta)
        objective, v, components = self.objective(named), self.layout.values("", named), self._components(named)
        theta, count = named[self.layout.parameters(named).own], len(self.x) if weights is None else weights.sum()

        def terms(x: Array) -> Array:
            shares = em.expectation(self.model, x, v)[0] if self.model.compound else np.ones((1, len(x)))
            features: Any = 0.0
            for share, (mean, cov) in zip(shares, components):
                z = (x - mean) @ np.linalg.inv(cholesky(cov)).T
                places = np.c_[
                    special.ndtr((x - mean) / np.sqrt(cov.diagonal())), special.chdtr(len(mean), np.vecdot(z, z))
                ]
                features += share[:, None] * smooth_features(places).reshape(len(x), -1)
            return np.hstack([features / np.sqrt(count), objective.scores(theta, x)[:, ~fitted.analysis.held]])

        seen, j = terms(self.x), TERMS * (self.x.shape[1] + 1)
        observed = seen.sum(0) if weights is None else weights @ seen
        observed[j:] = objective.expand(theta[None], curvature=False).gradient[0, ~fitted.analysis.held]
        if self.data.weighted or sampling.dependent:
            products = np.array(from_rows(seen, j, weights, sampling))
        else:
            drawn = terms(self.model.draw(np.random.default_rng(0), _REFERENCE_ROWS, *v))
            products = np.array([drawn.T @ drawn * count / _REFERENCE_ROWS] * 2)
        outside = objective.pull.matrix[:, ~fitted.analysis.held]
        products[:, j:, j:] += outside.T @ outside
        return Discrepancy("Anderson-Darling", j, observed, *products)

    def with_rows(self, draw: Draw, share: float = 1.0, rng: np.random.Generator | None = None) -> Problem:
        rows = self.rows
        weights = None if rows.relative is None else (rows.relative * rows.columns["sign"])[draw.rows]
        labels = {"cluster" if rows.sampling.serial is None else "serial": draw.labels}
        options = {"weights": weights, "frequency": draw.frequency} | labels
        return MultivariateProblem(self.remeasured(rng)[""], self._table(self.x[draw.rows]), options)

    def _table(self, x: Any) -> Any:
        return x if is_table(x) else dict(zip(self.columns, np.transpose(x)))

    def with_data(self, data: Any) -> Problem:
        return MultivariateProblem(self.model, self._table(data), {})

    def drawn(self, named: Array, analysis: Analysis, rng: np.random.Generator) -> Any:
        if self.layout.outside.any():
            raise WilksError("A multivariate model with outside measurements cannot be simulated. Use bootstrap().")
        return self.model.draw(rng, self.rows.sampling.rows, *self.layout.values("", named))

    def like(self, objective: Objective) -> Objective:
        other = copy.copy(cast(NormalMixture, objective))
        other.x, other.n, other.weights = self.x, len(self.x), None
        return other

    def values(self) -> Array:
        return self.x

    def observed(self) -> list[Array]:
        return [self.x]


class _Divergence:
    """It starts from the half of the rows nearest the medians, concentrated as for the least determinant."""

    def __init__(self, problem: MultivariateProblem) -> None:
        self.problem, sample = problem, problem.sample
        offsets = np.abs(sample.x - np.median(sample.x, 0))
        scale = np.median(offsets, 0)
        depth, starts = -((offsets / np.where(scale > 0, scale, offsets.mean(0))) ** 2).sum(1), []
        for share in (0.55, 0.55, 0.55, 0.55, 0.75, 0.9):
            kept = depth >= np.quantile(depth, 1 - max(share, min(3 * sample.x.shape[1] / len(depth), 1)))
            starts.append(problem._starts(sample.weighted(kept))[0])
            depth = self._logs(starts[-1], sample.x)
        self.starts = np.array([*starts[-3:], problem._starts(sample)[0]])
        self.shift = -float(np.median(self._logs(starts[-3], sample.x)))

    def _logs(self, named: Array, x: Array) -> Array:
        return self.problem.model.log_density(x, *self.problem.layout.values("", named))

    def fit(self, power: float) -> Fitted:
        problem = self.problem
        optimum = problem.best(self.starts, power, self.shift)
        logs, weights = self._logs(optimum.parameters(optimum.theta), problem.x), problem.data.events.weights
        analysis = replace(problem.analysis(optimum), likelihood=False)
        loglik = float(logs.sum() if weights is None else logs @ weights)
        return Fitted(analysis, loglik, notes=problem.rows.notes, row_weights=np.exp(power * (logs - logs.max())))

"""A fit's log-likelihood with every constant, as a function of the parameters that the user knows."""

from __future__ import annotations

import numpy as np

from wilks.core.arrays import Array, blocks
from wilks.errors import WilksError
from wilks.inference.analysis import Analysis
from wilks.models.problem import Fitted, Problem, ResponseProblem

_CELLS = 1_000_000


class FullLikelihood:
    """Its points have a column for each name: the fit's parameters, and then any estimated noise or dispersion."""

    def __init__(self, problem: Problem, fitted: Fitted) -> None:
        self.analysis = analysis = _suited(fitted.analysis)
        self.optimum = optimum = analysis.optimum
        self.named = named = optimum.parameters
        self.names, self.free, self.own = list(named.names), named.free, named.own
        self.inverted = np.isin(np.arange(len(self.names)), named.inverted)
        ends = np.array([named.lower, named.upper])
        self.lower, self.upper = np.where(self.inverted, named.shown(ends)[::-1], ends)
        self.constant = fitted.loglik - optimum.value
        #: The place of the noise's standard deviation, if least squares estimated it.
        self.noise: int | None = None
        #: Row weights of 1, once condensed rows are found not to serve.
        self._weights: Array | None = None
        if isinstance(problem, ResponseProblem) and problem.noise and not problem.noise.stated:
            if optimum.exact:
                raise WilksError("The model fits exactly, so the noise has no posterior. State it with sigma=.")
            self.noise, self._scale, n = len(self.names), problem.rows.scale, analysis.sampling.rows
            self.names.append("sigma")
            self.free, self.own = np.r_[self.free, True], np.r_[self.own, True]
            self.lower, self.upper = np.r_[self.lower, 0.0], np.r_[self.upper, np.inf]
            self.constant = fitted.loglik + n * (np.log(-2 * optimum.value * self._scale / n) + 1) / 2
        while self.names[-1] in self.names[:-1]:
            self.names[-1] = f"noise_{self.names[-1]}"

    def point(self, theta: Array) -> Array:
        """The point at the solver's coordinates, with the noise at its estimate."""
        values = self.named.shown(self.named(theta))
        return values if self.noise is None else np.r_[values, np.sqrt(self.analysis.dispersion.value * self._scale)]

    def error_root(self) -> Array | None:
        """R, with ``R R'`` the model-based covariance of a point; None unless the optimum is an ordinary peak."""
        analysis, named = self.analysis, self.named
        if self.optimum.limits or analysis.held.any() or (whitener := analysis.whitener()) is None:
            return None
        root = named.stretch(named(self.optimum.theta))[:, None] * named.basis @ whitener.T
        root = root * np.sqrt(analysis.dispersion.value)
        if self.noise is not None:
            root = np.pad(root, ((0, 1), (0, 1)))
            root[-1, -1] = self.point(self.optimum.theta)[-1] / np.sqrt(2 * analysis.sampling.rows)
        return root

    def completed(self, points: Array) -> Array:
        """The points, with the parameters that follow from the others filled in."""
        if dependent := list(self.named.dependent):
            points[:, dependent] = self.named(self._theta(points))[:, dependent]
        return points

    def leaves_condensed_rows(self, point: Array) -> bool:
        """Condensed rows stand for the data only near the estimate. If they fail at ``point``, use the real ones."""
        objective = self.optimum.objective
        if self._weights is not None or getattr(objective, "digest", None) is None:
            return False
        theta, ones = self._theta(point[None]), np.ones((1, objective.n))
        error = objective.value(theta, ones)[0] - objective.value(theta)[0] - self.optimum.correction
        if abs(error) < 0.02:
            return False
        self._weights, self.constant = ones, self.constant - self.optimum.correction
        return True

    def _theta(self, points: Array) -> Array:
        return self.named.locate(self.named.shown(points[:, : len(self.named.names)]))

    def __call__(self, points: Array) -> Array:
        objective, theta = self.optimum.objective, self._theta(points)
        values = np.empty(len(points))
        for some in blocks(len(points), _CELLS // max(objective.n, 1) if self._weights is not None else 256):
            weights = None if self._weights is None else self._weights.repeat(some.stop - some.start, 0)
            values[some] = objective.value(theta[some], weights)
        if self.noise is not None:
            sigma = points[:, self.noise]
            values = values * self._scale / sigma**2 - self.analysis.sampling.rows * np.log(sigma)
        return values + self.constant


def _suited(analysis: Analysis) -> Analysis:
    if not analysis.likelihood or analysis.optimum.objective.rank_scores:
        kind = "A quantile" if analysis.optimum.objective.rank_scores else "A resistant"
        raise WilksError(
            f"posterior() needs a likelihood. {kind} fit minimises a loss that is not one. "
            "Fit a model of the whole distribution by likelihood, or use bootstrap()."
        )
    if analysis.penalised:
        raise WilksError("A penalty is a prior already. Fit without penalty=, and give posterior() the prior.")
    return analysis.whole

"""Other data for the same model: simulated, resampled or split. This is the ``Source`` that inference asks."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from wilks.core.arrays import Array
from wilks.core.dispersed_index import DispersedIndex
from wilks.core.functions import side_by_side
from wilks.core.least_squares import LeastSquares
from wilks.core.linear_index import LinearIndex
from wilks.core.loglikelihood import LogLikelihood
from wilks.core.objective import Objective
from wilks.core.separate import Separate
from wilks.errors import WilksError
from wilks.inference.analysis import Analysis
from wilks.inference.trials import Trials
from wilks.models.firth import FirthIndex
from wilks.models.problem import Fitted, Problem, ResponseProblem

Estimator = Callable[[Problem], Fitted]


class Experiments:
    """What every problem can do. It has no way to simulate."""

    strata: Array | None = None
    separable = True

    def __init__(self, problem: Problem, estimator: Estimator) -> None:
        self.problem, self.estimator, self.size = problem, estimator, problem.rows.sampling.n
        self.normalised = problem.rows.relative is None or not np.ptp(problem.rows.relative)

    def reweighted(self, analysis: Analysis, weights: Array) -> Trials:
        """See ``Source``."""
        return Trials(analysis.optimum.objective, weights)

    def simulated(self, analysis: Analysis, theta: Array, rngs: Sequence[np.random.Generator]) -> Trials:
        """See ``Source``."""
        main = analysis.optimum.objective
        each = [self.problem.with_data(self.data(analysis, theta, rng)).like(main) for rng in rngs]
        plain = [one for one in each if isinstance(one, LogLikelihood) and one.smooth]
        if len(plain) == len(each) and (together := side_by_side([one.function for one in plain])):
            return Trials(plain[0].on(together[0], None), together[1])
        return Trials(Separate(each))

    def enumerated(self, analysis: Analysis, theta: Array) -> Trials | None:
        """See ``Source``."""
        return None

    def expected(self, analysis: Analysis, theta: Array) -> Trials | None:
        """See ``Source``."""
        return None

    def data(self, analysis: Analysis, theta: Array, rng: np.random.Generator) -> Any:
        """One data set from the model, as ``Problem.with_data`` takes it."""
        self.require_independent()
        return self.problem.drawn(analysis.optimum.parameters(theta), analysis, rng)

    def require_independent(self) -> None:
        """Raise if toys would be less variable than the data."""
        if self.problem.rows.sampling.dependent or not self.normalised:
            raise WilksError(
                "The model does not say how clusters, times or weights arise, so it cannot be simulated. Use "
                "bootstrap() for refits, and the default or method='multiplier' for intervals."
            )

    def require_separable(self) -> None:
        """Raise if some rows cannot be fitted without the others."""
        if not self.separable:
            raise WilksError("Rows with correlated noise cannot be split or drawn again. Use toys, or method='neyman'.")

    def fitted(self, problem: Callable[[], Problem]) -> tuple[Problem, Fitted] | None:
        """Another problem and its fit by the same estimator; None if its data cannot be fitted."""
        try:
            other = problem()
            fitted = self.estimator(other)
        except WilksError:
            return None
        return (other, fitted) if fitted.analysis.optimum.found else None

    def located(self, analysis: Analysis, problem: Callable[[], Problem]) -> Array:
        """The estimate of another problem in this one's coordinates; NaN if it has none that is finite."""
        named = analysis.optimum.parameters
        if (found := self.fitted(problem)) is not None:
            other = found[1].analysis
            optimum = other.whole.optimum
            if not (other.optimum.limits or (len(optimum.null) and not optimum.at_bound.any())):
                return named.locate(optimum.parameters(optimum.theta)[: len(named.names)])
        return np.full(analysis.optimum.objective.p, np.nan)

    def estimate(self, analysis: Analysis, weights: Array, share: float = 1.0) -> Array:
        """See ``Source``."""
        self.require_separable()
        draw = self.problem.rows.reweighted(weights)
        return self.located(analysis, lambda: self.problem.with_rows(draw, share))

    def reweights(self, analysis: Analysis) -> bool:
        """Whether ``reweighted`` serves this fit better than whole fits one at a time."""
        return analysis.optimum.objective.smooth and not analysis.shrinkage

    def resolve(self, places: Array, width: float | None) -> None:
        """Make toys fine enough for a peak of this width at any of these places."""

    def near(self, place: float) -> Experiments:
        """See ``Source``."""
        return self


class ResponseExperiments(Experiments):
    """New responses at the same inputs. Where they can be stacked, one pass fits them all."""

    problem: ResponseProblem

    def __init__(self, problem: ResponseProblem, estimator: Estimator) -> None:
        super().__init__(problem, estimator)
        self.normalised |= problem.noise is not None
        self.separable = not (problem.noise and problem.noise.root is not None)

    def _stacked(self, objective: Objective, responses: Array) -> Trials:
        problem = self.problem
        if problem.noise and problem.noise.root is not None:
            offset = getattr(problem, "offset", None)
            responses = problem.noise.whiten(responses if offset is None else responses - offset)
        if isinstance(objective, LinearIndex | LeastSquares):
            return Trials(objective.responding(responses))
        assert isinstance(objective, DispersedIndex | FirthIndex)
        each, inner = (
            [copy.copy(objective) for _ in responses],
            "index" if isinstance(objective, DispersedIndex) else "plain",
        )
        for one, y in zip(each, responses):
            setattr(one, inner, copy.copy(getattr(one, inner)))
            getattr(one, inner).y = y
        return Trials(Separate(each))

    def simulated(self, analysis: Analysis, theta: Array, rngs: Sequence[np.random.Generator]) -> Trials:
        self.require_independent()
        draw = self.problem.sampler(analysis.optimum.parameters(theta), analysis)
        return self._stacked(analysis.optimum.objective, np.array([draw(rng) for rng in rngs]))

    def expected(self, analysis: Analysis, theta: Array) -> Trials | None:
        objective = analysis.optimum.objective
        stackable = isinstance(objective, LinearIndex | LeastSquares) and not self.problem.rows.sampling.dependent
        if not stackable or "sigma_x=" in self.problem.rows.columns:
            return None
        return self._stacked(
            objective, self.problem.mean(self.problem.index_at(analysis.optimum.parameters(theta)))[None]
        )

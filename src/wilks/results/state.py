"""The one thing about a fit that can change: where it is, if a profile finds a better optimum."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import numpy as np

from wilks.core.arrays import Array
from wilks.errors import Note, WilksError, warn
from wilks.inference.analysis import Analysis
from wilks.inference.constrained import BetterOptimum
from wilks.inference.intervals import Method
from wilks.models.experiments import Estimator
from wilks.models.problem import Fitted, Problem, ResponseProblem, SampleProblem
from wilks.results.quantities import Quantity, What, quantity

Result = TypeVar("Result")
_RESTARTS = 5


class State:
    """A problem and its current fit."""

    def __init__(self, problem: Problem, fitted: Fitted, estimator: Estimator) -> None:
        self.problem, self.experiments = problem, problem.experiments(estimator)
        self.fitted = self._sourced(fitted)
        self._restarts: tuple[Note, ...] = ()
        warn(self.notes)

    def _sourced(self, fitted: Fitted) -> Fitted:
        return fitted._replace(analysis=fitted.analysis.sourced(self.experiments))

    @property
    def analysis(self) -> Analysis:
        """The current analysis."""
        return self.fitted.analysis

    @property
    def notes(self) -> tuple[Note, ...]:
        """The findings that need no intervals."""
        return (*self.analysis.optimum.notes, *self.fitted.notes, *self._restarts)

    def warn_of_new(self, notes: Iterable[str]) -> None:
        """Warn of the serious notes among these that the fit has not warned of itself."""
        warn(note for note in notes if note not in self.notes)

    def response(self, call: str) -> ResponseProblem:
        """The problem, for a ``call`` that needs a response."""
        if not isinstance(self.problem, ResponseProblem):
            raise WilksError(
                f"{call}() needs a response and inputs, as a formula or a Curve has. This model has neither."
            )
        return self.problem

    def sample(self, call: str) -> SampleProblem:
        """The problem, for a ``call`` that needs a distribution."""
        if not isinstance(self.problem, SampleProblem):
            raise WilksError(f"{call} is for a model from wilks.distributions.")
        self.require_found(call)
        return self.problem

    def distribution(self) -> Any:
        """The distribution with its fitted values; for a simultaneous fit, a dict of them."""
        found = self.sample("distribution").distributions(self.analysis.optimum)
        return found.get("", found)

    def require_found(self, call: str) -> None:
        """Raise if the fit failed."""
        if not self.analysis.optimum.found:
            raise WilksError(f"The fit failed, so it has no {call}. {' '.join(self.analysis.optimum.notes)}")

    def by_row(self, work: Callable[[Analysis], Result]) -> Result:
        """Compute something for each row."""
        if isinstance(self.problem, ResponseProblem) and self.problem.noise and self.problem.noise.root is not None:
            raise WilksError(
                "With correlated noise a row has no share of its own. Only residuals('response') is defined."
            )
        with np.errstate(all="ignore"):
            return work(self.analysis)

    def run(self, how: Method, asked: Sequence[What], work: Callable[[Analysis, list[Quantity]], Result]) -> Result:
        """Do some inference, moving the fit and starting again whenever that turns up a better optimum."""
        while True:
            analysis = how.suited(self.analysis)
            try:
                with np.errstate(all="ignore"):
                    return work(analysis, [quantity(what, analysis.optimum) for what in asked])
            except BetterOptimum as better:
                self._restart(analysis.optimum.parameters(better.theta))

    def _restart(self, values: Array) -> None:
        before, earlier, fitted = self.fitted, self.notes, self._sourced(self.problem.fit(values))
        if fitted.analysis.optimum.found and fitted.loglik > before.loglik + 1e-6 and len(self._restarts) < _RESTARTS:
            note = Note(
                "restarted",
                f"A profile found a better optimum, and the fit moved there: the log-likelihood rose from "
                f"{before.loglik:.6g} to {fitted.loglik:.6g}. Estimates read before that are out of date.",
            )
        else:
            fitted = before._replace(analysis=before.analysis.as_local())
            note = Note(
                "local_optimum",
                "A profile found higher values that lead to no proper optimum, as at the poles of a mixture. The fit "
                "stays at its local optimum. Bounds, such as a least width, can rule the others out.",
            )
        self.fitted, self._restarts = fitted, (*self._restarts, note)
        warn(note for note in self.notes if note not in earlier)

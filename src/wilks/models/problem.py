"""What a result needs from a model that has been joined to its data."""

from __future__ import annotations

import abc
from collections.abc import Callable, Mapping
from dataclasses import replace
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from wilks.core.arrays import Array
from wilks.core.objective import Objective, weighted
from wilks.core.optimum import Optimum
from wilks.core.rowwise import RowObjective
from wilks.data.table import Column, Table
from wilks.errors import Note, WilksError
from wilks.inference.analysis import Analysis
from wilks.inference.dispersion import Known
from wilks.inference.goodness import Discrepancy
from wilks.inference.targets import Targets
from wilks.models.families import Family
from wilks.models.gaussian_noise import GaussianNoise
from wilks.models.predictors import DensityPredictor, Predictor
from wilks.models.rows import Draw, Selection

if TYPE_CHECKING:
    from wilks.dist import Distribution
    from wilks.distributions.layout import Layout
    from wilks.models.experiments import Estimator, Experiments

_NO_DISTRIBUTION = (
    "needs the whole distribution, and a Likelihood gives only its values at the data. Write the model with "
    "wilks.dist, "
    "as a formula or as a Curve."
)


class Fitted(NamedTuple):
    """A model's main fit."""

    analysis: Analysis
    loglik: float
    #: The estimated variance or dispersion, if the model has one.
    dispersion: float | None = None
    #: Measures of fit that suit the model, by name.
    statistics: Mapping[str, float] = {}
    #: How the size of the noise is known, in words.
    noise: str = ""
    notes: tuple[Note, ...] = ()
    #: How it was estimated, in words, if not by likelihood; and the power of a resistant fit.
    estimator: str = ""
    power: float | None = None
    row_weights: Array = np.zeros(0)


class Divergence(Protocol):
    """A problem made ready for resistant fits."""

    def fit(self, power: float) -> Fitted:
        """The fit at a power above zero, with the weight of each row."""


class Problem(abc.ABC):
    """A model and its checked data."""

    #: What is being fitted, in a line.
    title: str
    rows: Selection
    #: What a row is called.
    noun = "row"
    #: For each term of a formula, the places of its coefficients.
    terms: Mapping[str, list[int]] = MappingProxyType({})

    @abc.abstractmethod
    def fit(self, resume: Array | None = None) -> Fitted:
        """The main fit, from the start or from the named parameters ``resume``."""

    @abc.abstractmethod
    def observed(self) -> list[Array]:
        """The values whose likelihood this is. Two fits can be compared only if theirs are the same."""

    def experiments(self, estimator: Estimator) -> Experiments:
        """Its ways to make other data."""
        from wilks.models.experiments import Experiments

        return Experiments(self, estimator)

    @abc.abstractmethod
    def with_rows(self, draw: Draw, share: float = 1.0, rng: np.random.Generator | None = None) -> Problem:
        """The same model on some rows, which are ``share`` of the events. ``rng`` draws outside measurements again."""

    @abc.abstractmethod
    def with_data(self, data: Any) -> Problem:
        """The same model on other data; for a formula or a curve, on other responses."""

    @abc.abstractmethod
    def drawn(self, named: Array, analysis: Analysis, rng: np.random.Generator) -> Any:
        """Data from the model at these parameters, as ``with_data`` takes them."""

    def predictor(self, optimum: Optimum) -> Predictor | None:
        """What predicts without the data, if anything does."""
        return None

    def described(self, optimum: Optimum, like: Fitted) -> Fitted:
        """The fit at another point of the objective that gave ``like``."""
        loglik = like.loglik + optimum.value - like.analysis.optimum.value
        return Fitted(replace(like.analysis, optimum=optimum, _cache={}), loglik, notes=self.rows.notes)

    def like(self, objective: Objective) -> Objective:
        """Its own objective, in the coordinates of one of the same model."""
        raise WilksError("This model cannot be simulated in batches.")

    def freeing(self, name: str, values: Mapping[str, float]) -> tuple[Problem, float | None]:
        """The problem with a fixed value made a free parameter, and if that is a peak's place, the peak's width."""
        raise WilksError("A scan needs a distribution, a Likelihood or a Curve.")

    def plain_objective(self, values: Mapping[str, float]) -> tuple[RowObjective, Array]:
        """Its objective with a coordinate for each free parameter, and the point with these values."""
        raise WilksError("A scan needs a distribution, a Likelihood or a Curve.")

    def adopt(self, fitted: Fitted) -> None:  # noqa: B027 (most problems keep nothing)
        """Take a resistant fit as the main one."""

    def divergence(self) -> Divergence:
        """What resistant fits need."""
        raise WilksError(f"A resistant fit {_NO_DISTRIBUTION}")

    def discrepancy(self, fitted: Fitted) -> Discrepancy:
        """What a test of fit needs."""
        raise WilksError(f"goodness() {_NO_DISTRIBUTION}")


class SampleProblem(Problem):
    """Distributions and their samples."""

    layout: Layout

    @property
    def variable(self) -> str:
        """The name that the sample came with, if any."""
        name = next(iter(self.rows.columns), "")
        return "" if name in ("x", "lower") else name

    def predictor(self, optimum: Optimum) -> Predictor | None:
        return DensityPredictor(self.distributions(optimum), self.variable)

    def remeasured(self, rng: np.random.Generator | None) -> Mapping[str, Any]:
        """The models; with a generator, their outside measurements are drawn again."""
        layout = self.layout
        return layout.models if rng is None else layout.remeasured(layout.measuring(layout.measured, rng))

    @abc.abstractmethod
    def values(self) -> Array:
        """Each row's value."""

    def analysis(self, optimum: Optimum) -> Analysis:
        """What holds whatever was maximised."""
        outside = self.layout.outside if self.layout.outside.any() else None
        return Analysis(
            optimum,
            Known(),
            self.rows.sampling,
            outside=outside,
            never_zero=self.layout.never_zero(),
            orphans=self.layout.orphans,
        )

    def distributions(self, optimum: Optimum) -> dict[str, Distribution]:
        """Each with its fitted values."""
        named, layout = optimum.parameters(optimum.theta), self.layout
        return {key: model.at(list(map(float, layout.values(key, named)))) for key, model in layout.models.items()}


class NewRows(NamedTuple):
    """Rows to predict."""

    table: Table
    #: The rows that can be predicted, and their index η as targets.
    usable: Array
    targets: Targets
    notes: tuple[Note, ...] = ()


class ResponseProblem(Problem):
    """A model of a response given inputs: a regression or a curve."""

    y: Array
    response_name: str = "y"
    #: The response's distribution. A model of a quantile has none.
    family: Family | None
    #: How precise each row is beside the others: its weight, trials and stated ``1 / sigma²``.
    precision: Array | None
    noise: GaussianNoise | None = None
    notes: tuple[Note, ...]
    #: The option that gave the binomial totals.
    trials_option: Any = None

    @abc.abstractmethod
    def index_at(self, named: Array) -> Array:
        """η in each row that was fitted, at these named parameters."""

    def index(self, optimum: Optimum) -> Array:
        """The same at the estimate."""
        return self.index_at(optimum.parameters(optimum.theta))

    def experiments(self, estimator: Estimator) -> Experiments:
        from wilks.models.experiments import ResponseExperiments

        return ResponseExperiments(self, estimator)

    def sampler(self, named: Array, analysis: Analysis) -> Callable[[np.random.Generator], Array]:
        """A function that draws ``y`` at these parameters, with the fit's dispersion unless they include one."""
        from wilks.models.laws import Law

        if self.rows.sampling.frequency is not None:
            raise WilksError("Rows with frequency= cannot each be given a new response. Repeat the rows instead.")
        eta, noise = self.index_at(named), self.noise
        alpha = named[-1] if analysis.optimum.parameters.has_dispersion else analysis.dispersion.value
        if noise and (root := noise.root) is not None:
            return lambda rng: self.mean(eta) + np.sqrt(alpha) * root @ rng.normal(size=len(eta))
        law = Law(self, "Simulation")
        values, size = law.values(eta, alpha, law.size), law.size if law.distribution.discrete else 1.0
        return lambda rng: law.distribution.draw(rng, len(eta), *values) / size

    def drawn(self, named: Array, analysis: Analysis, rng: np.random.Generator) -> Array:
        return self.sampler(named, analysis)(rng) * np.asarray(self.rows.columns.get("trials=", 1.0))

    def responses(self, data: Any) -> Array:
        """New responses for the rows that were fitted, checked."""
        y = np.asarray(data, float) if np.ndim(data) == 1 and np.asarray(data).dtype.kind in "biuf" else np.zeros(0)
        y = y[self.rows.kept] if self.rows.kept is not None and len(y) == self.rows.given else y
        if y.shape != self.y.shape or not np.isfinite(y).all():
            raise WilksError(
                f"A simulator for this model must return {len(self.y):,} finite responses, one for each row."
            )
        y = y / np.asarray(self.rows.columns.get("trials=", 1.0))
        if self.family is not None and not self.family.possible(y).all():
            raise WilksError(f"A simulated {self.family.name} response must be {self.family.support}.")
        return y

    @abc.abstractmethod
    def new_rows(self, optimum: Optimum, new: Any, *, offset: bool = True) -> NewRows:
        """New rows, or with None those that were fitted."""

    @abc.abstractmethod
    def inputs(self) -> Mapping[str, Column]:
        """Each input on the rows that were fitted, by name; none if they are not plain columns."""

    def only_input(self) -> tuple[str, Array] | None:
        """The name and distinct values of the one numeric input, if there is just that."""
        (name, x), *others = self.inputs().items() or [("", None)]
        return (name, np.unique(x)) if not others and isinstance(x, np.ndarray) and x.dtype.kind in "iuf" else None

    def rows_at(self, columns: Mapping[str, Any]) -> Any:
        """New rows with these inputs, as ``new_rows`` takes them."""
        return columns

    def observed(self) -> list[Array]:
        return [self.y, *([] if self.precision is None else [self.precision])]

    def discrepancy(self, fitted: Fitted) -> Discrepancy:
        from wilks.models.response_goodness import response_discrepancy

        return response_discrepancy(self, fitted)

    def divergence(self) -> Divergence:
        raise WilksError("A quantile is resistant already. Leave out resistant=.")

    def mean(self, eta: Array) -> Array:
        """The response's scale from the index's."""
        return eta if self.family is None else self.family.link.mean(eta)

    def pearson(self, optimum: Optimum) -> Array:
        """Residuals that would be uncorrelated, with the dispersion as their variance, if the model were right."""
        mean = self.mean(self.index(optimum))
        residuals = self.y - mean
        if self.family is not None:
            residuals = np.nan_to_num(residuals / np.sqrt(self.family.variance(mean)))
        if self.noise is not None and self.noise.root is not None:
            return self.noise.whiten(residuals)
        return weighted(residuals, None if self.precision is None else np.sqrt(self.precision))


def least_squares_fit(noise: GaussianNoise, optimum: Optimum, *, exact: bool = False) -> Fitted:
    """The fit of a model whose objective is minus half a sum of squares."""
    dispersion = noise.dispersion(optimum)
    analysis = Analysis(
        optimum, dispersion, noise.rows.sampling, stated="the noise was stated" * noise.shape_stated, exact=exact
    )
    statistics, words = noise.describe(optimum)
    variance = None if noise.stated else dispersion.value * noise.rows.scale
    return Fitted(analysis, noise.loglik(optimum), variance, statistics, words, noise.findings(optimum))

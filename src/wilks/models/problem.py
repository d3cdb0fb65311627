"""What a result needs from a model that has been joined to its data."""

from __future__ import annotations

import abc
from collections.abc import Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from wilks.core.arrays import Array
from wilks.core.objective import weighted
from wilks.core.optimum import Optimum
from wilks.data.table import Table
from wilks.errors import Note, WilksError
from wilks.inference.analysis import Analysis
from wilks.inference.dispersion import Known
from wilks.inference.goodness import Discrepancy
from wilks.inference.targets import Targets
from wilks.models.families import Family
from wilks.models.gaussian_noise import GaussianNoise
from wilks.models.rows import Selection

if TYPE_CHECKING:
    from wilks.dist import Distribution
    from wilks.distributions.layout import Layout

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

    @abc.abstractmethod
    def values(self) -> Array:
        """Each row's value."""

    def analysis(self, optimum: Optimum) -> Analysis:
        """What holds whatever was maximised."""
        outside = self.layout.outside if self.layout.outside.any() else None
        return Analysis(optimum, Known(), self.rows.sampling, outside=outside, never_zero=self.layout.never_zero())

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
    #: The response's distribution. A model of a quantile has none.
    family: Family | None
    #: How precise each row is beside the others: its weight, trials and stated ``1 / sigma²``.
    precision: Array | None
    noise: GaussianNoise | None = None
    notes: tuple[Note, ...]
    #: The option that gave the binomial totals.
    trials_option: Any = None

    @abc.abstractmethod
    def index(self, optimum: Optimum) -> Array:
        """η in each row that was fitted."""

    @abc.abstractmethod
    def new_rows(self, optimum: Optimum, new: Any, *, offset: bool = True) -> NewRows:
        """New rows, or with None those that were fitted."""

    @abc.abstractmethod
    def only_input(self) -> tuple[str | None, Array] | None:
        """The values of the one numeric input, with its column's name if it has one; None if there is no such."""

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

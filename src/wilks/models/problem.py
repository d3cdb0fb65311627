"""What a result needs from a model that has been joined to its data."""

from __future__ import annotations

import abc
from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

from wilks.core.arrays import Array
from wilks.errors import Note
from wilks.inference.analysis import Analysis


class Fitted(NamedTuple):
    """A model's main fit."""

    analysis: Analysis
    loglik: float
    #: The estimated variance or dispersion, if the model has one.
    dispersion: float | None = None
    #: Measures of fit that suit the model, by name.
    statistics: dict[str, float] | None = None
    #: How the size of the noise is known, in words.
    noise: str = ""
    notes: tuple[Note, ...] = ()


class Problem(abc.ABC):
    """A model and its checked data."""

    #: What is being fitted, in a line.
    title: str
    #: Rows left out for a missing value.
    dropped = 0
    #: For each term of a formula, the places of its coefficients.
    terms: Mapping[str, list[int]] = MappingProxyType({})

    @abc.abstractmethod
    def fit(self, resume: Array | None = None) -> Fitted:
        """The main fit, from the start or from the named parameters ``resume``."""

    @abc.abstractmethod
    def standardised(self, analysis: Analysis) -> Array | None:
        """If a Gaussian variance was estimated, each residual over its maximum-likelihood sd."""

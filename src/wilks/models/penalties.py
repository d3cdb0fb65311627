"""Penalties that users can ask for."""

from __future__ import annotations

import abc
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np

from wilks.core.arrays import Array
from wilks.errors import WilksError, is_whole, listing, unknown

RULES = ("marginal", "cv", "loo", "aic", "bic", "tic", "average")


@dataclass(frozen=True)
class Firth:
    """Firth's (1993) penalty for logistic and Poisson regression.

    It removes the leading bias of the coefficients and keeps them finite under separation. The default
    interval is the profile of the penalised likelihood.

    Examples
    --------
    >>> import wilks
    >>> table = {"g": [0, 0, 0, 0, 1, 1, 1], "y": [0, 0, 0, 1, 1, 1, 1]}
    >>> print(wilks.fit("y ~ g", table, family="binomial", penalty=wilks.Firth()).params.round(3).to_dict())
    {'Intercept': -0.847, 'g': 2.793}
    """


@dataclass(frozen=True, eq=False)
class QuadraticPenalty(abc.ABC):
    """``strength * ‖Gθ‖² / 2`` is added to the mean loss: minus the log-likelihood, or half the squared residual."""

    strength: float | str | None = None
    on: str | Sequence[str] | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        strength = self.strength
        if isinstance(strength, str) and strength not in RULES:
            raise unknown("rule for the strength named", strength, RULES)
        if not isinstance(strength, str | None) and not (isinstance(strength, Real) and 0 <= strength < np.inf):
            raise WilksError(f"A penalty's strength is a number from 0, or the name of a rule; got {strength!r}.")

    @abc.abstractmethod
    def root(self, names: Sequence[str], sizes: Array) -> Array:
        """G, for the parameters of these names, whose columns have these standard deviations."""


@dataclass(frozen=True, eq=False)
class Ridge(QuadraticPenalty):
    """Shrink coefficients towards zero, each in proportion to its column's standard deviation.

    Parameters
    ----------
    strength
        A number, or the rule that chooses it: "marginal" (likelihood; the default for independent rows), "cv" (the
        default for dependent ones), "loo", "aic", "bic" or "tic". "average" averages the fits over all strengths.
    on
        The parameters or terms to penalise; by default all but the intercept and smooth terms.

    Examples
    --------
    >>> import wilks
    >>> table = {"x": [-1, -1, 1, 1], "y": [0, 1, 4, 5]}
    >>> print(wilks.fit("y ~ x", table, penalty=wilks.Ridge(1.0)).params.round(3).to_dict())
    {'Intercept': 2.5, 'x': 1.0}
    """

    def root(self, names: Sequence[str], sizes: Array) -> Array:
        return np.diag(sizes)


@dataclass(frozen=True, eq=False)
class Roughness(QuadraticPenalty):
    """Penalise the differences of this ``order`` between neighbouring coefficients. The rest is as for `Ridge`."""

    order: int = field(default=2, kw_only=True)

    def root(self, names: Sequence[str], sizes: Array) -> Array:
        if not (isinstance(self.order, int) and 0 < self.order < len(names)):
            raise WilksError(f"Differences of {len(names)} coefficients have an order from 1 to {len(names) - 1}.")
        return np.diff(np.eye(len(names)), self.order, axis=0)


@dataclass(frozen=True, eq=False, init=False)
class Quadratic(QuadraticPenalty):
    """Penalise ``‖Gθ‖²`` for your own ``matrix`` G.

    G has a column for each parameter in ``on``, or else for each but the intercept, or for all. A DataFrame or a
    dict of columns names them itself. ``strength`` is as for `Ridge`.
    """

    matrix: Any = field(default=None, kw_only=True)

    def __init__(self, matrix: Any, strength: float | str | None = None, *, on: Sequence[str] | None = None) -> None:
        if hasattr(matrix, "keys"):
            matrix, on = np.transpose([matrix[name] for name in matrix]), list(matrix)
        try:
            values = np.atleast_2d(np.array(matrix.toarray() if hasattr(matrix, "toarray") else matrix, float))
        except (TypeError, ValueError):
            values = np.array(np.nan)
        if values.ndim != 2 or not np.isfinite(values).all():
            raise WilksError("Quadratic takes a matrix of finite numbers, with a column for each parameter.")
        vars(self).update(matrix=values, strength=strength, on=on)
        self.__post_init__()

    def root(self, names: Sequence[str], sizes: Array) -> Array:
        if self.matrix.shape[1] != len(names):
            raise WilksError(
                f"The penalty's matrix has {self.matrix.shape[1]} columns, for the {len(names)} parameters "
                f"{listing(names)}. Give it one for each, or name its parameters with on=."
            )
        return self.matrix


@dataclass(frozen=True, eq=False)
class Spectral(QuadraticPenalty):
    """Keep the first principal components of the standardised columns, or shrink each by its own weight.

    Parameters
    ----------
    strength
        With neither of the others, the rule that chooses how many to keep: "cv" unless told, "loo", "aic", "bic" or
        "tic".
    keep
        How many components to keep.
    weights
        For each component from the largest, the share of its least-squares coefficient to keep. The rest get 0.
    """

    keep: int | None = field(default=None, kw_only=True)
    weights: Sequence[float] | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        given = [value for value in (self.strength, self.keep, self.weights) if value is not None]
        if len(given) > 1 or self.strength not in (None, "cv", "loo", "aic", "bic", "tic"):
            raise WilksError("Spectral takes one of keep=, weights= or a rule: 'cv', 'loo', 'aic', 'bic' or 'tic'.")
        if self.keep is not None and not is_whole(self.keep, 0):
            raise WilksError(f"keep= takes a whole number of components; got {self.keep!r}.")
        if self.weights is not None and not all(
            isinstance(w, Real) and 0 <= float(w) <= 1 for w in np.ravel(self.weights)
        ):
            raise WilksError("The weights of Spectral lie from 0 to 1.")

    def root(self, names: Sequence[str], sizes: Array) -> Array:
        raise WilksError("Spectral needs the columns of a formula. For this model use Ridge or Quadratic.")


def penalised_names(
    penalty: QuadraticPenalty, names: Sequence[str], terms: Mapping[str, Sequence[int]], usual: Sequence[int]
) -> list[int]:
    """The places of the parameters that a penalty is on. ``usual`` are those that it is on unless it says."""
    if (on := penalty.on) is None:
        every = isinstance(penalty, Quadratic) and penalty.matrix.shape[1] == len(names)
        places = list(range(len(names)) if every else usual)
    else:
        known = {**terms, **{name: [k] for k, name in enumerate(names)}}
        for name in (on := [on] if isinstance(on, str) else on):
            if name not in known:
                raise unknown("parameter to penalise named", name, known)
        places = list(dict.fromkeys(k for name in on for k in known[name]))
    return places

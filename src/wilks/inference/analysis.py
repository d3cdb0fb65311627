"""A fit as every method of inference sees it, with the pieces that they share computed once."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from wilks.core.arrays import Array, diagonal, nonzero
from wilks.core.optimum import Optimum
from wilks.core.units import Units
from wilks.inference.dispersion import Dispersion
from wilks.inference.sampling import Sampling
from wilks.inference.shrinkage import Shrinkage
from wilks.inference.trials import Source

Result = TypeVar("Result")


@dataclass(frozen=True)
class Analysis:
    """An optimum, and what the model says of the data behind it."""

    optimum: Optimum
    dispersion: Dispersion
    sampling: Sampling
    #: If the size of the noise is known, as the user stated it or as that of counts is, how it is known.
    stated: str = ""
    #: The data amount to under about ten counts.
    few_counts: bool = False
    #: Those are successes or failures.
    binary: bool = False
    #: The model is linear with Gaussian noise, so model-based intervals are exact if it is right.
    exact: bool = False
    #: The objective is a log-likelihood. If not, it has no profile and no model-based covariance.
    likelihood: bool = True
    #: Rows are events with weights, which say nothing of their precision.
    event_weights: bool = False
    #: For each named parameter, one over the error of its outside measurement, or 0.
    outside: Array | None = None
    #: Named parameters that cannot be tested against zero, and why not.
    never_zero: Mapping[str, str] = field(default_factory=dict)
    #: For each of those that scales a component, the parameters that then mean nothing.
    orphans: Mapping[str, list[str]] = field(default_factory=dict)
    #: The model's ways to make other data, once it is part of a result.
    source: Source | None = None
    #: The objective includes a penalty.
    penalised: bool = False
    #: If that is quadratic, what it did.
    shrinkage: Shrinkage | None = None
    #: Higher values are known to exist, and to lead nowhere.
    local: bool = False
    #: The same fit with the dispersion as a last, free parameter, for families that profile over it.
    joint: Analysis | None = None
    #: The model's own search for the profile's ends of named parameters: (indices, sides, cutoff) to values and kinds.
    walker: Callable[[Analysis, Array, Array, float], tuple[Array, Array]] | None = None
    _cache: dict[Any, Any] = field(default_factory=dict, repr=False)

    def cached(self, key: Any, compute: Callable[[Analysis], Result]) -> Result:
        """The result of ``compute(self)``, kept under ``key``."""
        if key not in self._cache:
            self._cache[key] = compute(weakref.proxy(self))  # no cycle, so a large fit is freed at once
        return self._cache[key]

    @property
    def whole(self) -> Analysis:
        """The fit with every parameter free: ``joint``, if there is one."""
        return self.joint or self

    def origin(self) -> Source:
        """``source``, which every result has."""
        assert self.source is not None
        return self.source

    def sourced(self, source: Source) -> Analysis:
        """The same analysis, able to make other data."""
        return replace(self, source=source, joint=self.joint and self.joint.sourced(source), _cache={})

    def failed(self) -> Analysis:
        """The same analysis, with no claim to have found the optimum."""
        return replace(self, optimum=replace(self.optimum, found=False, regular=False), joint=None, _cache={})

    def as_local(self) -> Analysis:
        """The same analysis, which no longer claims that nothing is higher."""
        return replace(self, local=True, joint=self.joint and self.joint.as_local(), _cache={})

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_cache": {}}

    @cached_property
    def held(self) -> Array:
        """Coordinates to leave out of every inverse: those on a bound, and one for each flat direction."""
        held, null = self.optimum.at_bound.copy(), self.optimum.null / self.optimum.spread
        for _ in range(len(null)):
            row, column = np.unravel_index(np.abs(null).argmax(), null.shape)
            held[column] = True
            null = null - np.outer(null[:, column] / null[row, column], null[row])
        return held

    def undetermined(self, gradients: Array) -> Array:
        """Which targets move along a direction in which the objective is flat."""
        optimum = self.optimum
        if not len(optimum.null):
            return np.zeros(len(gradients), bool)
        scaled, flat = gradients * optimum.spread, np.linalg.qr((optimum.null / optimum.spread).T)[0]
        return np.linalg.norm(scaled @ flat, axis=1) > 1e-5 * np.linalg.norm(scaled, axis=1)

    def unidentified(self, gradients: Array) -> Array:
        """Which targets can take any value: they move along a flat ridge that no bound or infinite limit ends."""
        optimum, objective = self.optimum, self.optimum.objective
        boxed = np.isfinite(objective.upper - objective.lower) & optimum.null.any(0)
        return self.undetermined(gradients) & (not (optimum.limits or optimum.at_bound.any() or boxed.any()))

    def on_bound(self, gradients: Array) -> Array:
        """Which targets move with a parameter that is on its bound."""
        optimum, named = self.optimum, self.optimum.parameters
        if not optimum.at_bound.any():
            return np.zeros(len(gradients), bool)
        # Coordinates other than the bounded one may mix it in, so look at the named parameters instead.
        natural = np.abs(np.linalg.solve(named.basis[named.own].T, gradients.T).T * optimum.spread)
        return natural[:, optimum.at_bound].max(1) > 1e-9 * natural.max(1)

    def whitener(self, *, expected: bool = False) -> Array | None:
        """W, as (r, p), with ``W H W' = I`` on the r coordinates not held. None if there is no such H."""
        return self.cached(("whitener", expected), lambda _: self._whitener(expected))

    def _whitener(self, expected: bool) -> Array | None:
        optimum, free = self.optimum, ~self.held
        if not optimum.regular:
            return None
        hessian = optimum.objective.information(optimum.theta, optimum.at, expected=expected)
        if not free.all():
            hessian = hessian[free][:, free]
        size = np.sqrt(nonzero(diagonal(hessian)))
        whitener = np.zeros((len(hessian), len(free)))
        try:
            whitener[:, free] = np.linalg.inv(np.linalg.cholesky(hessian / size / size[:, None])) / size
        except np.linalg.LinAlgError:
            return None
        return whitener

    def units(self, *, expected: bool = False) -> Units:
        """The rows' scores and curvatures at the optimum."""
        optimum = self.optimum
        return self.cached(
            ("units", expected), lambda _: optimum.objective.units(optimum.theta, optimum.at, expected=expected)
        )

"""The whole distribution of a response, for the methods that need more of it than a mean and a variance."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np
from scipy import special

from wilks import dist
from wilks.core.arrays import Array
from wilks.core.differences import Stencil
from wilks.distributions.stable import log_peak
from wilks.errors import WilksError
from wilks.inference.goodness import LEVELS
from wilks.models.problem import Fitted, ResponseProblem
from wilks.models.rows import product

_DISTRIBUTIONS = {
    "gaussian": dist.Normal(),
    "binomial": dist.Binomial(1),
    "poisson": dist.Poisson(),
    "negative_binomial": dist.NegativeBinomial(),
    "gamma": dist.Gamma(),
}


class Law:
    """A distribution for each row, given its index η, the dispersion α, and its size: a precision, or trials."""

    #: For a gamma, the density is that of log y, which is bounded whatever the shape.
    logged = False

    def __init__(self, problem: ResponseProblem, call: str) -> None:
        if problem.family is None:
            raise WilksError(f"{call} needs a distribution for the response, and a fit of a quantile has none.")
        if (problem.noise and problem.noise.root is not None) or "sigma_x=" in problem.rows.columns:
            raise WilksError(f"{call} needs a distribution for each row alone, without correlated noise or sigma_x=.")
        rows, self.family = problem.rows, problem.family
        self.distribution = _DISTRIBUTIONS[self.family.name]
        size = problem.precision if problem.noise else rows.columns.get("trials=")
        self.size = np.ones(len(problem.y)) if size is None else np.asarray(size)
        self.y = problem.y if problem.noise else problem.y * self.size
        if self.distribution.discrete:
            if (np.abs(self.y - np.round(self.y)) > 1e-6).any():
                raise WilksError(f"{call} needs counts that are whole numbers. Use family='gamma' for amounts.")
            self.y = np.round(self.y)
        self.weights = product(None if problem.noise else rows.relative, rows.sampling.frequency)
        #: Whether α is to be estimated.
        self.dispersed = (
            not problem.noise.stated if problem.noise else self.family.name in ("gamma", "negative_binomial")
        )

    def of_logarithms(self) -> Law:
        """The same law with ``logged`` set."""
        other = copy.copy(self)
        other.logged = True
        return other

    @property
    def scaled(self) -> bool:
        """Whether α is estimated and is a factor of the variance, so that it cannot be zero."""
        return self.dispersed and self.family.dispersed

    def distances(self, y: Array, eta: Array, size: Array) -> Array:
        """The sizes of the residuals of shares or amounts, on a scale where their variance is about α, or 1."""
        mean = self.family.link.mean(eta)
        match self.family.name:
            case "gaussian":
                return np.abs(y - mean) * np.sqrt(size)
            case "gamma":
                return np.maximum(np.log(mean / y), y / mean - 1)
            case "binomial":
                return 2 * np.abs(np.arcsin(np.sqrt(y)) - np.arcsin(np.sqrt(mean))) * np.sqrt(size)
        return 2 * np.abs(np.sqrt(y) - np.sqrt(mean))

    def values(self, eta: Any, alpha: Any, size: Any) -> tuple[Any, ...]:
        """Those of the distribution's slots."""
        mean = self.family.link.mean(eta)
        match self.family.name:
            case "gaussian":
                return mean, np.sqrt(alpha / size)
            case "binomial":
                return size, mean
            case "gamma":
                return 1 / alpha, mean * alpha
            case "negative_binomial":
                return mean, 1 / np.maximum(alpha, 1e-30)
        return (mean,)

    def logs(self, y: Array, eta: Any, alpha: Any, size: Any, power: float | None = None) -> tuple[Any, Any]:
        """The log density, and given a power the log of the integral that goes with it."""
        v, complement = self.values(eta, alpha, size), self.family.link.log_complement
        if self.family.name == "binomial" and complement:
            # Near one, a probability has lost the digits of its complement.
            y, v = np.where(v[1] > 0.5, size - y, y), (size, np.where(v[1] > 0.5, np.exp(complement(eta)[0]), v[1]))
        found = self.distribution.log_density(y, *v)
        if self.logged:
            first, second = (log_peak(shape) + np.log(shape) for shape in (v[0], (1 + (power or 0)) * v[0]))
            return found + np.log(y), (1 + (power or 0)) * first - second
        if self.family.link.name == "identity" and self.family.counts:
            found = np.where((eta >= 0) & (eta <= self.family.limits[1]), found, np.nan)
        return found, None if power is None else self.distribution.log_power(power, *v)

    def stencil(self, eta: Array, alpha: Any, size: Array) -> Stencil:
        """Steps in η, and in α if it is estimated, for each entry of ``eta`` in turn."""
        family, alpha = self.family, alpha + 0 * eta
        spread = np.sqrt((alpha if family.dispersed else 1.0) / (size * family.expected(eta)))
        reach = (
            np.inf if family.quadratic else np.abs(eta) if family.link.name in ("identity", "inverse", "sqrt") else 1.0
        )
        steps = [np.fmin(spread, reach), alpha + (0 if family.dispersed else 1 / (1 + family.link.mean(eta)))]
        k = 1 + self.dispersed
        centre, sizes = (np.stack(pair[:k], -1).reshape(-1, k) for pair in ([eta, alpha], steps))
        return Stencil.around(centre, 2e-4 * sizes, np.array([-np.inf, 0.0])[:k], np.full(k, np.inf))

    def dispersion(self, fitted: Fitted, problem: ResponseProblem) -> float:
        """α in a fit."""
        optimum = fitted.analysis.whole.optimum
        if optimum.parameters.has_dispersion:
            return float(optimum.parameters(optimum.theta)[-1])
        if self.dispersed and problem.noise:
            return (
                fitted.analysis.dispersion.value
                if fitted.analysis.shrinkage
                else -2 * optimum.value / problem.rows.sampling.rows
            )
        return fitted.dispersion or 1.0 * bool(problem.noise)

    def cell_edges(self, eta: Array, alpha: float, size: Array) -> Array:
        """For each row, values that cut its distribution finely, from minus to plus infinity."""
        mean, z = self.family.link.mean(eta), special.ndtri(LEVELS)
        if not self.distribution.discrete:
            edges = self.distribution.inverse(np.log(LEVELS), np.log1p(-LEVELS), *self.values(eta, alpha, size))
        else:
            # Wilson and Hilferty's approximation is near enough, and many of its whole numbers are the same.
            variance = mean + alpha * mean**2 if self.family.name == "negative_binomial" else self.family.variance(mean)
            third = np.sqrt(variance / size) / (3 * mean)
            edges = np.floor(mean * size * np.maximum(1 + third * (z - third), 0) ** 3)
            edges = np.minimum(np.column_stack([0 * size, np.nan_to_num(edges)]), self.distribution.support(size)[1])
            edges = np.sort(np.where(np.diff(edges, prepend=-1) > 0, edges, np.inf), 1)
            edges = edges[:, np.isfinite(edges).any(0)]
        return np.pad(edges, ((0, 0), (1, 1)), constant_values=(-np.inf, np.inf))

"""Regression families: one row's log-likelihood as a function of its index."""

from __future__ import annotations

import abc
from typing import ClassVar

import numpy as np
from scipy import special

from wilks.core.arrays import Array
from wilks.errors import unknown
from wilks.models.links import LINKS, Link, Triple


class Family(abc.ABC):
    """A distribution for the response, and a link. It serves as the ``Loss`` of a linear index."""

    name: ClassVar[str]
    #: The usual link first.
    links: ClassVar[tuple[str, ...]]
    concave_links: ClassVar[tuple[str, ...]]
    canonical_link: ClassVar[str]
    #: What the response may be, for messages.
    support: ClassVar[str]
    dispersed = False
    #: Whether the response must be a whole number.
    whole = False
    #: Whether it is a count, and its least and greatest values.
    counts = True
    limits = (0.0, np.inf)

    def __init__(self, link: str | None = None) -> None:
        if link is not None and str(link).lower() not in self.links:
            raise unknown(f"{self.name} link", link, self.links)
        self.link: Link = LINKS[(link or self.links[0]).lower()]
        self.concave, self.canonical = (self.link.name in self.concave_links, self.link.name == self.canonical_link)
        self.quadratic = self.name == "gaussian" and self.canonical

    @abc.abstractmethod
    def possible(self, y: Array) -> Array:
        """Which responses can occur."""

    @abc.abstractmethod
    def derivatives(self, y: Array, eta: Array) -> Triple:
        """ℓ less terms without η, its slope, and minus its second derivative."""

    @abc.abstractmethod
    def variance(self, mean: Array) -> Array:
        """The response's variance, less any dispersion factor."""

    @abc.abstractmethod
    def deviance(self, y: Array, eta: Array) -> Array:
        """Twice each row's shortfall from a perfect fit."""

    @abc.abstractmethod
    def quantile(self, tail: float, mean: Array, dispersion: Array) -> Array:
        """The response's quantile under the model. ``dispersion`` is divided by each row's precision."""

    def expected(self, eta: Array) -> Array:
        """The mean of minus the second derivative."""
        mean = self.link.mean(eta)
        return np.nan_to_num((mean * self.link.log_mean(eta)[1]) ** 2 / self.variance(mean))

    def first_means(self, y: Array) -> Array:
        """Means near the data at which the link is finite."""
        return (y + y.mean()) / 2 + 0.1 * (y.max() == 0)

    def escaped(self, y: Array, eta: Array) -> Array:
        """For each row, the sign of the infinite η that its fit has all but reached, or 0."""
        return -1.0 * ((y == 0) & (eta < -16) & (self.link.name == "log"))

    def _chain(self, terms: Triple, of_log_mean: Triple) -> Triple:
        """Derivatives in η from those in log μ."""
        if self.link.name == "log":
            return terms
        (value, r, k), (_, slope, bend) = terms, of_log_mean
        return value, r * slope, k * slope * slope - r * bend

    def _log_mean(self, eta: Array) -> Triple:
        return (eta, eta, eta) if self.link.name == "log" else self.link.log_mean(eta)


class Gaussian(Family):
    """Least squares."""

    name, links, concave_links, canonical_link = ("gaussian", ("identity", "log", "inverse"), ("identity",), "identity")
    support, dispersed = "any number", True
    counts, limits = False, (-np.inf, np.inf)

    def possible(self, y: Array) -> Array:
        return np.ones(len(y), bool)

    def derivatives(self, y: Array, eta: Array) -> Triple:
        if self.quadratic:
            residual = y - eta
            return -0.5 * residual * residual, residual, np.ones_like(residual)
        mean = self.link.mean(eta)
        slope, bend = (mean, mean) if self.link.name == "log" else (-mean * mean, 2 * mean**3)
        return -0.5 * (y - mean) ** 2, (y - mean) * slope, slope * slope - (y - mean) * bend

    def variance(self, mean: Array) -> Array:
        return np.ones_like(mean)

    def expected(self, eta: Array) -> Array:
        return np.ones_like(eta) if self.quadratic else super().expected(eta)

    def deviance(self, y: Array, eta: Array) -> Array:
        return (y - self.link.mean(eta)) ** 2

    def quantile(self, tail: float, mean: Array, dispersion: Array) -> Array:
        return mean + special.ndtri(tail) * np.sqrt(dispersion)

    def first_means(self, y: Array) -> Array:
        sign = -1 if self.link.name == "inverse" and y.sum() < 0 else 1
        return y if self.quadratic else sign * super().first_means(np.abs(y))

    def escaped(self, y: Array, eta: Array) -> Array:
        vanished = (np.abs(self.link.mean(eta)) < 1e-5 * np.abs(y).mean()) & (not self.quadratic)
        return vanished * (-1.0 if self.link.name == "log" else np.sign(eta))


class Binomial(Family):
    """Successes in one trial or more. ``y`` is the share of successes, and the trials are in the weights."""

    name, links, canonical_link = "binomial", ("logit", "probit", "cloglog", "log", "identity"), "logit"
    concave_links, support, whole = links, "0 or 1, or a count from 0 to trials=", True
    limits = (0.0, 1.0)

    def possible(self, y: Array) -> Array:
        return (y >= 0) & (y <= 1)

    def derivatives(self, y: Array, eta: Array) -> Triple:
        if self.canonical:
            # One exponential gives all three, and each keeps its precision in both tails.
            size = np.abs(eta)
            odds = np.exp(-size)
            larger = 1 / (1 + odds)
            smaller, excess = odds * larger, y - (eta > 0)
            return (excess * eta - np.log1p(odds), excess + np.where(eta > 0, smaller, -smaller), smaller * larger)
        assert self.link.log_complement
        value, r, bend = (
            y * hit + (1 - y) * miss for hit, miss in zip(self.link.log_mean(eta), self.link.log_complement(eta))
        )
        return value, r, -bend

    def variance(self, mean: Array) -> Array:
        return mean * (1 - mean)

    def expected(self, eta: Array) -> Array:
        assert self.link.log_complement
        return -self.link.log_mean(eta)[1] * self.link.log_complement(eta)[1]

    def deviance(self, y: Array, eta: Array) -> Array:
        return -2 * (special.entr(y) + special.entr(1 - y) + self.derivatives(y, eta)[0])

    def quantile(self, tail: float, mean: Array, dispersion: Array) -> Array:
        from scipy.stats import binom

        return binom.ppf(tail, np.round(1 / dispersion), mean) * dispersion

    def first_means(self, y: Array) -> Array:
        return (y + np.clip(y.mean(), 0.01, 0.99)) / 2

    def escaped(self, y: Array, eta: Array) -> Array:
        perfect = np.abs(y - self.link.mean(eta)) < 1e-7
        ones, zeros = self.link.name not in ("log", "identity"), self.link.name != "identity"
        return perfect * ((y == 1) * float(ones) - (y == 0) * float(zeros))


class Poisson(Family):
    """Counts."""

    name, links, canonical_link = "poisson", ("log", "identity", "sqrt"), "log"
    concave_links, support = links, "a count, never negative"

    def possible(self, y: Array) -> Array:
        return y >= 0

    def derivatives(self, y: Array, eta: Array) -> Triple:
        logs = self._log_mean(eta)
        mean = np.exp(logs[0])
        return self._chain((y * logs[0] - mean, y - mean, mean), logs)

    def variance(self, mean: Array) -> Array:
        return mean

    def deviance(self, y: Array, eta: Array) -> Array:
        return 2 * special.kl_div(y, self.link.mean(eta))

    def quantile(self, tail: float, mean: Array, dispersion: Array) -> Array:
        return count_quantile(tail, mean, 0.0)


def count_quantile(tail: float, mean: Array, alpha: float) -> Array:
    """The quantile of a count with variance ``μ + αμ²``. For a huge μ, where SciPy's search never ends, a gamma's."""
    from scipy.stats import nbinom, poisson

    small, scale = np.minimum(mean, 1e6), 1 + alpha * mean
    exact = nbinom.ppf(tail, 1 / alpha, 1 / (1 + alpha * small)) if alpha > 1e-9 else poisson.ppf(tail, small)
    return np.where(mean > 1e6, special.gammaincinv(mean / scale, tail) * scale, exact)

"""Families whose dispersion α is fitted by maximum likelihood beside the coefficients."""

from __future__ import annotations

import copy
from typing import Self

import numpy as np
from scipy import special

from wilks.core.arrays import Array
from wilks.models.families import Family, count_quantile
from wilks.models.links import Triple

# Sums over 0 ≤ j < y are exact up to here. Beyond it, Euler-Maclaurin's formula is right to 1e-10.
_TABULATED = 256
_SERIES = (-1.0) ** np.arange(9) / np.arange(1, 10)


class Gamma(Family):
    """Positive amounts whose variance is α times the squared mean."""

    name, links, concave_links, canonical_link = "gamma", ("log", "inverse", "identity"), ("log", "inverse"), "inverse"
    support, dispersed, counts = "above zero", True, False

    def possible(self, y: Array) -> Array:
        return y > 0

    def derivatives(self, y: Array, eta: Array) -> Triple:
        logs = self._log_mean(eta)
        log_ratio = np.log(y) - logs[0]
        excess = np.expm1(log_ratio)
        return self._chain((log_ratio - excess, excess, np.exp(log_ratio)), logs)

    def variance(self, mean: Array) -> Array:
        return mean * mean

    def deviance(self, y: Array, eta: Array) -> Array:
        return -2 * self.derivatives(y, eta)[0]

    def quantile(self, tail: float, mean: Array, dispersion: Array) -> Array:
        return special.gammaincinv(1 / dispersion, tail) * dispersion * mean

    def joint(self, y: Array, eta: Array, alpha: Array) -> tuple[Array, ...]:
        """See ``DispersedLoss``."""
        (kernel, r, k), a = self.derivatives(y, eta), 1 / alpha
        # For a large shape a these differences cancel, and Stirling's series takes over.
        large = a > 1e3
        constant = np.where(large, np.log(a / (2 * np.pi)) / 2 - alpha / 12, a * np.log(a) - a - special.gammaln(a))
        slope = kernel + np.where(large, alpha / 2 + alpha**2 / 12, np.log(a) - special.digamma(a))
        bend = np.where(large, alpha**2 / 2 + alpha**3 / 6, special.polygamma(1, a) - alpha)
        return (
            a * kernel + constant - np.log(y),
            a * r,
            -a * a * slope,
            a * k,
            a * a * r,
            a**4 * bend - 2 * a**3 * slope,
        )


class NegativeBinomial(Family):
    """Counts whose variance is ``μ + αμ²``. At α = 0 it is the Poisson family."""

    name, links, concave_links, canonical_link = "negative_binomial", ("log", "identity", "sqrt"), ("log",), ""
    support, whole, counts = "a whole number, never negative", True, True
    alpha = 0.0

    def at(self, alpha: float) -> Self:
        """The family with its dispersion held."""
        other = copy.copy(self)
        other.alpha = alpha
        return other

    def possible(self, y: Array) -> Array:
        return y >= 0

    def derivatives(self, y: Array, eta: Array) -> Triple:
        logs, alpha = self._log_mean(eta), self.alpha
        mean = np.exp(logs[0])
        shrink = 1 / (1 + alpha * mean)
        value = y * logs[0] - ((y + 1 / alpha) * np.log1p(alpha * mean) if alpha else mean)
        return self._chain((value, (y - mean) * shrink, mean * (1 + alpha * y) * shrink * shrink), logs)

    def variance(self, mean: Array) -> Array:
        return mean + self.alpha * mean * mean

    def deviance(self, y: Array, eta: Array) -> Array:
        mean, alpha = self.link.mean(eta), self.alpha
        gap = (y + 1 / alpha) * np.log1p(alpha * (y - mean) / (1 + alpha * mean)) if alpha else y - mean
        return 2 * (special.rel_entr(y, mean) - gap)

    def quantile(self, tail: float, mean: Array, dispersion: Array) -> Array:
        return count_quantile(tail, mean, self.alpha)

    def joint(self, y: Array, eta: Array, alpha: Array) -> tuple[Array, ...]:
        """See ``DispersedLoss``. Each term is written so that it holds at α = 0."""
        logs = self._log_mean(eta)
        mean = np.exp(logs[0])
        u = alpha * mean
        (ratio, ratio_slope, ratio_bend), shrink = _log1p_ratio(u), 1 / (1 + u)
        rising, rising_slope, rising_bend = _rising(y, alpha)
        share = mean * shrink
        value = rising + y * (logs[0] - u * ratio) - mean * ratio
        _, r, k = self._chain((value, (y - mean) * shrink, share * (1 + alpha * y) * shrink), logs)
        mixed = (y - mean) * share * shrink * (1 if self.link.name == "log" else logs[1])
        slope = rising_slope - y * share - mean * mean * ratio_slope
        return value, r, slope, k, mixed, mean * mean * mean * ratio_bend - y * share * share - rising_bend


def _log1p_ratio(u: Array) -> Triple:
    """``log(1 + u) / u`` and its first two derivatives."""
    inverse, shrink = 1 / u, 1 / (1 + u)
    value = np.log1p(u) * inverse
    slope = (shrink - value) * inverse
    bend = -(shrink * shrink + 2 * slope) * inverse
    if (small := u < 0.01).any():
        for order, term in enumerate((value, slope, bend)):
            term[small] = np.polynomial.polynomial.polyval(u[small], np.polynomial.polynomial.polyder(_SERIES, order))
    return value, slope, bend


def _rising(y: Array, alpha: Array) -> Triple:
    """``Σ log(1 + jα) - log y!`` over ``0 ≤ j < y``, and its first two derivatives in α."""
    place = np.minimum(y, _TABULATED).astype(int)
    j = np.arange(place.max())
    share = j / (1 + j * alpha)
    table = np.zeros((3, len(alpha), len(j) + 1))
    np.cumsum([np.log1p(j * alpha) - np.log1p(j), share, -share * share], axis=2, out=table[:, :, 1:])
    sums = table.take(place, axis=2)
    if (large := y > _TABULATED).any():
        x = np.r_[_TABULATED, y[large]] - 0.5
        grown, (h, slope, bend) = 1 + x * alpha, _log1p_ratio(x * alpha)
        integrals = np.array(
            [
                x * (grown * h - 1) - alpha / (24 * grown) - special.gammaln(x + 1.5),
                x * x * (h + grown * slope) - 1 / (24 * grown**2),
                x**3 * (2 * slope + grown * bend) + x / (12 * grown**3),
            ]
        )
        sums[:, :, large] += integrals[:, :, 1:] - integrals[:, :, :1]
    return sums[0], sums[1], sums[2]

"""Link functions: how a regression's index η sets the mean."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from wilks.core.arrays import Array

Triple = tuple[Array, Array, Array]


class Link(NamedTuple):
    """A link, with derivatives in η up to the second."""

    name: str
    linked: Callable[[Array], Array]
    mean: Callable[[Array], Array]
    #: log μ and its derivatives, in forms that hold in the tails.
    log_mean: Callable[[Array], Triple]
    #: The same for log(1 - μ), where μ can be a probability.
    log_complement: Callable[[Array], Triple] | None = None

    def __reduce__(self) -> tuple[Callable[[str], Link], tuple[str]]:
        return _named, (self.name,)


def _named(name: str) -> Link:
    return LINKS[name]


def _power(exponent: float) -> Callable[[Array], Triple]:
    return lambda eta: (exponent * np.log(eta), exponent / eta, -exponent / eta**2)


def _mirrored(log_mean: Callable[[Array], Triple], centre: float = 0.0) -> Callable[[Array], Triple]:
    def log_complement(eta: Array) -> Triple:
        value, slope, bend = log_mean(2 * centre - eta)
        return value, -slope, bend

    return log_complement


def _log_logistic(eta: Array) -> Triple:
    miss = special.expit(-eta)
    return special.log_expit(eta), miss, -miss * special.expit(eta)


def _log_normal_cdf(eta: Array) -> Triple:
    slope = np.sqrt(2 / np.pi) / special.erfcx(-eta / np.sqrt(2))
    return special.log_ndtr(eta), slope, -slope * (slope + eta)


def _log_gumbel_cdf(eta: Array) -> Triple:
    rate = np.exp(np.minimum(eta, 600))
    slope = 1 / special.exprel(rate)
    return np.where(eta < -30, eta, np.log(-np.expm1(-rate))), slope, slope * (1 - rate - slope)


def _log_one_less_exp(eta: Array) -> Triple:
    odds = 1 / np.expm1(-eta)
    return np.log(-np.expm1(eta)), -odds, -odds * (1 + odds)


LINKS = {
    link.name: link
    for link in (
        Link("identity", np.positive, np.positive, _power(1), _mirrored(_power(1), 0.5)),
        Link("log", np.log, np.exp, lambda eta: (eta, np.ones_like(eta), np.zeros_like(eta)), _log_one_less_exp),
        Link("inverse", np.reciprocal, np.reciprocal, _power(-1)),
        Link("sqrt", np.sqrt, np.square, _power(2)),
        Link("logit", special.logit, special.expit, _log_logistic, _mirrored(_log_logistic)),
        Link("probit", special.ndtri, special.ndtr, _log_normal_cdf, _mirrored(_log_normal_cdf)),
        Link(
            "cloglog",
            lambda mean: np.log(-np.log1p(-mean)),
            lambda eta: -np.expm1(-np.exp(eta)),
            _log_gumbel_cdf,
            lambda eta: (-np.exp(np.minimum(eta, 600)),) * 3,
        ),
    )
}

"""Distributions to fit, and ways to put them together. A number fixes a parameter, and one left out is free."""

from wilks.distributions.base import Distribution
from wilks.distributions.censored import Censored
from wilks.distributions.counts import Binomial, Counting, NegativeBinomial, Poisson
from wilks.distributions.extremes import GEV, GeneralizedPareto
from wilks.distributions.log_spline import LogSpline
from wilks.distributions.multivariate import MultivariateNormal
from wilks.distributions.peaks import CrystalBall, Voigt
from wilks.distributions.positive import Beta, Exponential, Gamma, LogNormal, Weibull
from wilks.distributions.scipy_stats import Scipy
from wilks.distributions.shape import Shape
from wilks.distributions.sums import Extended, Mixture
from wilks.distributions.symmetric import Cauchy, Laplace, Logistic, Normal, StudentT, Uniform
from wilks.distributions.tabulated import Polynomial, Template
from wilks.distributions.unknown import Unknown
from wilks.distributions.windows import Shifted, Truncated

__all__ = [
    "GEV",
    "Beta",
    "Binomial",
    "Cauchy",
    "Censored",
    "Counting",
    "CrystalBall",
    "Distribution",
    "Exponential",
    "Extended",
    "Gamma",
    "GeneralizedPareto",
    "Laplace",
    "LogNormal",
    "LogSpline",
    "Logistic",
    "Mixture",
    "MultivariateNormal",
    "NegativeBinomial",
    "Normal",
    "Poisson",
    "Polynomial",
    "Scipy",
    "Shape",
    "Shifted",
    "StudentT",
    "Template",
    "Truncated",
    "Uniform",
    "Unknown",
    "Voigt",
    "Weibull",
]

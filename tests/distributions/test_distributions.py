"""Each distribution against SciPy's, or against numerical integration where SciPy has none."""

import pickle
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

import wilks
from wilks import dist

WITH_SCIPY = [
    (dist.Normal(3, 2), stats.norm(3, 2)),
    (dist.LogNormal(1, 0.7), stats.lognorm(0.7, 0, np.e)),
    (dist.Exponential(2), stats.expon(0, 2)),
    (dist.Gamma(0.6, 2), stats.gamma(0.6, 0, 2)),
    (dist.Gamma(300, 2), stats.gamma(300, 0, 2)),
    (dist.Weibull(1.7, 3), stats.weibull_min(1.7, 0, 3)),
    (dist.StudentT(3, 1, 2), stats.t(3, 1, 2)),
    (dist.StudentT(200, 1, 2), stats.t(200, 1, 2)),
    (dist.Cauchy(1, 2), stats.cauchy(1, 2)),
    (dist.Laplace(1, 2), stats.laplace(1, 2)),
    (dist.Logistic(1, 2), stats.logistic(1, 2)),
    (dist.Beta(2, 40), stats.beta(2, 40)),
    (dist.Uniform(1, 4), stats.uniform(1, 3)),
    (dist.GEV(0.3, 1, 2), stats.genextreme(-0.3, 1, 2)),
    (dist.GEV(-0.3, 1, 2), stats.genextreme(0.3, 1, 2)),
    (dist.GEV(0, 1, 2), stats.gumbel_r(1, 2)),
    (dist.GeneralizedPareto(0.3, 1, 2), stats.genpareto(0.3, 1, 2)),
    (dist.GeneralizedPareto(-0.3, 1, 2), stats.genpareto(-0.3, 1, 2)),
    (dist.Poisson(3), stats.poisson(3)),
    (dist.Poisson(45), stats.poisson(45)),
    (dist.Binomial(300, 0.9), stats.binom(300, 0.9)),
    (dist.NegativeBinomial(60, 1.5), stats.nbinom(1.5, 1.5 / 61.5)),
    (dist.NegativeBinomial(2, 30), stats.nbinom(30, 30 / 32)),
    (dist.CrystalBall(1, 2, 1.2, 4), stats.crystalball(1.2, 4, 1, 2)),
    (dist.Polynomial(2, [1, 0, 0], window=(0, 2)), stats.beta(1, 3, 0, 2)),
    (dist.Template([1, 0, 3], [0, 1, 2, 4]), stats.rv_histogram(([1, 0, 3], [0, 1, 2, 4]), density=False)),
    (dist.Truncated(dist.Normal(0, 1), (40, 41)), stats.truncnorm(40, 41)),
    (dist.Truncated(dist.Exponential(2), (0, 3)), stats.truncexpon(1.5, 0, 2)),
    (dist.Shifted(dist.Gamma(3, 2), -5), stats.gamma(3, -5, 2)),
    (dist.Shape(lambda x, a: np.sqrt(x) * (1 - x) ** a, window=(0, 1), a=2), stats.beta(1.5, 3)),
    (dist.Scipy(stats.skewnorm, a=3, loc=1, scale=2), stats.skewnorm(3, 1, 2)),
]
WITHOUT = [
    dist.Voigt(1, 2, 0.5),
    dist.Voigt(1, 0.1, 3),
    dist.CrystalBall(1, 2, 0.7, 3, tail="right"),
    dist.Polynomial(3, [0.1, 0.5, 0.1, 0.3], window=(-1, 2)),
    dist.Mixture(dist.Normal(0, 1), dist.Laplace(4, 0.5), weights=[0.3, 0.7]),
    dist.Extended(a=dist.Normal(3, 1), b=dist.Exponential(4), window=(1, 9), yields={"a": 30, "b": 90}),
]
ALL = [ours for ours, _ in WITH_SCIPY] + WITHOUT
LEVELS = np.array([1e-6, 0.013, 0.21, 0.52, 0.83, 0.987, 1 - 1e-6])


@pytest.mark.parametrize(("ours", "theirs"), WITH_SCIPY, ids=[repr(ours) for ours, _ in WITH_SCIPY])
def test_against_scipy(ours, theirs):
    x = theirs.ppf(LEVELS)
    assert_allclose(ours.quantile(LEVELS), x, rtol=1e-7)
    x = np.r_[x, x[0] - 3.5, x[-1] + 3.5]
    with np.errstate(divide="ignore"):
        assert_allclose(ours.logpdf(x), theirs.logpmf(x) if ours.discrete else theirs.logpdf(x), rtol=1e-9)
    assert_allclose(ours.cdf(x), theirs.cdf(x), rtol=1e-7, atol=1e-15)
    assert_allclose(ours.sf(x), theirs.sf(x), rtol=1e-7, atol=1e-15)
    assert_allclose(ours.cdf([-np.inf, np.inf, np.nan]), [0, 1, np.nan])


@pytest.mark.parametrize("model", WITHOUT, ids=repr)
def test_the_cdf_is_the_integral_of_the_density(model):
    x = model.quantile(LEVELS[1:-1])
    assert_allclose(model.cdf(x), LEVELS[1:-1], rtol=1e-9)
    areas = [integrate.quad(model.pdf, low, high, epsabs=0, epsrel=1e-10)[0] for low, high in pairwise(x)]
    assert_allclose(areas, np.diff(LEVELS[1:-1]), rtol=1e-8)


def test_voigt_is_a_convolution():
    x = np.array([-300.0, -20, -3, 0, 2])
    assert_allclose(dist.Voigt(0, 2, 0.5).pdf(x), special.voigt_profile(x, 2, 0.5))
    blurred = [stats.norm(0, 2).expect(lambda z, at=at: stats.cauchy.cdf(at - z, 0, 0.5)) for at in x]
    assert_allclose(dist.Voigt(0, 2, 0.5).cdf(x), blurred, rtol=1e-7)
    assert_allclose(dist.Voigt(0, 2, 0).cdf(x), stats.norm.cdf(x, 0, 2), rtol=1e-9, atol=1e-15)
    assert_allclose(dist.Voigt(0, 0, 0.5).cdf(x), stats.cauchy.cdf(x, 0, 0.5))


@pytest.mark.parametrize("model", ALL, ids=repr)
def test_samples_follow_the_cdf(model):
    x, places = model.sample(20_000, seed=1), model.quantile(LEVELS[1:-1])
    assert_allclose((x[:, None] <= places).mean(0), model.cdf(places), atol=4 * 0.5 / np.sqrt(20_000))
    assert (model.sample(5) == model.sample(5)).all()


@pytest.mark.parametrize("model", ALL[:-1], ids=repr)
def test_the_integral_of_a_power(model):
    low, high = model.quantile([1e-15, 1 - 1e-15])
    if model.discrete:
        expected = (model.pdf(np.arange(low, high + 1)) ** 1.5).sum()
    else:
        edges = np.r_[low, model.quantile(special.expit(np.arange(-32.0, 33))), high]
        expected = sum(integrate.fixed_quad(lambda x: model.pdf(x) ** 1.5, a, b, n=200)[0] for a, b in pairwise(edges))
    with np.errstate(all="ignore"):
        found = np.exp(model.log_power(0.5, *(np.float64(slot.value) for slot in model.slots.values())))
    # Sums of counts end in an integral, and a kink inside a tanh-sinh rule costs digits.
    assert found == pytest.approx(
        expected, rel=2e-4 if "Crystal" in repr(model) or model.compound or model.steps() else 1e-5
    )


@given(st.floats(8, 14))
def test_huge_shapes_keep_their_digits(exponent):
    huge, x = 10**exponent, np.arange(6.0)
    assert_allclose(dist.StudentT(huge, 0, 1).logpdf(x), stats.norm.logpdf(x), atol=200 / huge + 1e-14)
    assert_allclose(dist.NegativeBinomial(2, huge).logpdf(x), stats.poisson.logpmf(x, 2), atol=10 / huge + 1e-13)
    assert dist.Gamma(huge, 1).logpdf(huge) == pytest.approx(stats.norm.logpdf(0, 0, huge**0.5), abs=1e-8)


def test_multivariate_normal():
    mean, cov = [1, 2], [[2, 0.6], [0.6, 1]]
    ours, theirs = dist.MultivariateNormal(mean, cov), stats.multivariate_normal(mean, cov)
    x = ours.sample(20_000)
    assert_allclose(ours.logpdf(x[:5]), theirs.logpdf(x[:5]))
    assert ours.pdf(x[0]) == pytest.approx(theirs.pdf(x[0]))
    assert ours.cdf(mean) == pytest.approx(0.25 + np.arcsin(0.6 / 2**0.5) / (2 * np.pi), abs=1e-4)
    assert_allclose(np.cov(x.T), cov, atol=0.06)


def test_an_experiment_has_a_poisson_number_of_events():
    sizes = [len(WITHOUT[-1].sample(seed=seed)) for seed in range(400)]
    assert (np.mean(sizes), np.var(sizes)) == (pytest.approx(120, abs=2), pytest.approx(120, abs=30))


def test_a_shape_that_looks_at_one_value_at_a_time():
    def falling(x, rate):
        return np.exp(-float(rate) * x)

    x = dist.Truncated(dist.Exponential(2), (0, 5)).sample(300)
    found = wilks.fit(dist.Shape(falling, window=(0, 5)), x)
    assert 1 / found.params["rate"] == pytest.approx(wilks.fit(dist.Exponential(), x, window=(0, 5)).params["scale"])


def test_a_narrow_shape_is_still_normalised():
    narrow = dist.Shape(lambda x, sd: np.exp(-0.5 * ((x - 0.377) / sd) ** 2), window=(0, 1), sd=2e-4)
    assert narrow.pdf(0.377) == pytest.approx(stats.norm.pdf(0, 0, 2e-4), rel=1e-8)


def test_distributions_pickle():
    assert pickle.loads(pickle.dumps(WITHOUT[-1])).pdf(3) == WITHOUT[-1].pdf(3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: dist.Normal(0, -1), "Normal's sd must be above 0, but it is -1"),
        (lambda: dist.Normal([0, 1]), "takes one number"),
        (lambda: dist.Normal(np.nan), "one finite number"),
        (lambda: dist.Normal().pdf(0), "needs a value for 'mean' and 'sd'"),
        (lambda: dist.Binomial(), "number of trials"),
        (lambda: dist.Uniform(2, 1), "must be below"),
        (lambda: dist.Mixture(dist.Normal(), 0), "from 1 to 20 components"),
        (lambda: dist.Mixture(dist.Normal(), 10**9), "from 1 to 20 components"),
        (lambda: dist.Mixture(dist.Normal, 2), "with its parentheses"),
        (lambda: dist.Mixture(dist.Normal(), dist.Poisson()), "all continuous, all counts"),
        (lambda: dist.Mixture(dist.Normal(), 2, weights=[0.5, 0.6]), "add up to 1.1"),
        (lambda: dist.Mixture(WITHOUT[-1], 2), "outermost"),
        (lambda: dist.Extended(dist.Normal()), "without a name"),
        (lambda: dist.Extended(signal=dist.Normal(), yields={"singal": 3}), "Did you mean 'signal'"),
        (lambda: dist.Extended(signal=dist.Normal(), window=(2, 1)), "lower end first"),
        (lambda: dist.Polynomial(2, [0.2, 0.3, 0.5]).pdf(1), "needs a finite window"),
        (lambda: dist.Polynomial(10**6), "from 0 to 20"),
        (lambda: dist.Template([1, -1], [0, 1, 2]), "cannot be negative"),
        (lambda: dist.Shape(lambda x, a: x, window=(0, 1), b=1), "no parameter of the shape named 'b'"),
        (lambda: dist.Scipy(stats.binom), "whole number, so fix it"),
        (lambda: dist.MultivariateNormal([0, 0], [[1, 2], [2, 1]]), "positive definite"),
        (lambda: wilks.Parameter(3), "first argument is its name"),
        (lambda: wilks.Parameter(measured=(3, 0)), "positive error"),
        (lambda: dist.Normal(0, 1).sample(-1), "whole number of draws"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(wilks.WilksError, match=message):
        call()


def test_a_window_with_no_values_is_refused():
    with pytest.raises(wilks.WilksError, match="no values in the window"):
        dist.Truncated(dist.Exponential(1), (-3, -1))
    assert dist.Truncated(dist.Poisson(2), (-3, 0)).pdf(0) == pytest.approx(1)


def test_seeds_and_points_are_checked():
    normal = dist.Normal(0, 1)
    assert normal.sample(1, seed=None) == normal.sample(1)
    for call in (lambda: normal.sample(1, seed=-1), lambda: normal.pdf("one")):
        with pytest.raises(wilks.WilksError):
            call()
    assert dist.Mixture(dist.MultivariateNormal([0, 0], np.eye(2))).sample(0).shape == (0, 2)


@pytest.mark.parametrize(
    "counts",
    [dist.NegativeBinomial(7, 2), dist.Binomial(9, 0.3), dist.Poisson(0), dist.Truncated(dist.Poisson(3), (1, 8))],
    ids=repr,
)
def test_many_quantiles_of_counts_are_those_found_one_by_one(counts):
    p = np.r_[np.linspace(0.01, 0.99, 11), 1e-12, 1 - 1e-12, counts.cdf([1, 2, 3, 8])]
    assert counts.quantile(p).tolist() == [counts.quantile(one) for one in p]

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import wilks
from tests.support import POSITIVE, assert_rate, note, quiet, table


@pytest.mark.parametrize(("mean", "alpha"), [(0.3, 2.0), (20, 0.3), (5000, 0.05), (1e6, 1e-3)])
@pytest.mark.parametrize("link", ["log", "sqrt"])
def test_the_negative_binomial_matches_scipys_density(mean, alpha, link):
    rng = np.random.default_rng(0)
    x = np.resize([0.0, 1.0], 300)
    y = rng.poisson(mean * (1 + x) * rng.gamma(1 / alpha, alpha, 300))
    fit = wilks.fit("y ~ x", {"x": x, "y": y}, family="negative_binomial", link=link)
    means = np.array([y[x == 0].mean(), y[x == 1].mean()])[x.astype(int)]

    def loglik(a):
        return stats.nbinom.logpmf(y, 1 / a, 1 / (1 + a * means)).sum()

    assert_allclose(fit.predict()["estimate"], means, rtol=1e-7)
    assert fit.loglik == pytest.approx(loglik(fit.dispersion), abs=1e-5)
    assert_allclose([2 * (fit.loglik - loglik(end)) for end in fit.interval("dispersion")], 3.841459, rtol=1e-4)


def test_underdispersed_counts_end_at_the_poisson_fit():
    data = {"x": np.arange(30.0), "y": np.resize([4, 5, 6], 30)}
    fit, poisson = quiet("y ~ x", data, family="negative_binomial"), wilks.fit("y ~ x", data, family="poisson")
    assert (fit.dispersion, fit.interval("dispersion").lower) == (0, 0)
    assert "Poisson" in note(fit, "at_bound")
    assert_allclose([*fit.interval("x"), fit.loglik], [*poisson.interval("x"), poisson.loglik])


@pytest.mark.parametrize("shape", [0.2, 5, 1e5])
def test_the_gamma_family_matches_a_hand_written_likelihood(shape):
    x = np.linspace(0, 1, 50)
    y = np.exp(x) * np.random.default_rng(0).gamma(shape, 1 / shape, 50)
    fit = wilks.fit("y ~ x", {"x": x, "y": y}, family="gamma")
    by_hand = wilks.Likelihood(
        lambda x, y, a, b, k: stats.gamma.logpdf(y, k, scale=np.exp(a + b * x) / k),
        {"a": 0, "b": 1, "k": shape},
        bounds={"k": POSITIVE},
    )
    other = wilks.fit(by_hand, (x, y))
    assert fit.loglik == pytest.approx(other.loglik, abs=1e-5)
    assert_allclose(list(fit.interval("x", method="profile")), list(other.interval("b", method="profile")), rtol=1e-5)


def test_firth_adds_a_half_to_each_cell():
    data = {"g": [0, 0, 1, 1, 1], "y": [0, 0, 2, 1, 4]}
    counts = wilks.fit("y ~ g", data, family="poisson", penalty=wilks.Firth())
    shares = wilks.fit("y ~ g", data, family="binomial", trials=4, penalty=wilks.Firth())
    assert_allclose(counts.params.cumsum(), np.log([0.5 / 2, 7.5 / 3]))
    assert_allclose(shares.params.cumsum(), special.logit([0.5 / 9, 7.5 / 13]))


def test_ratios_are_the_exponentiated_table():
    fit = quiet("count ~ x", table(), family="poisson")
    ends = ["estimate", "lower", "upper"]
    assert_allclose(fit.ratios(0.9)[ends], np.exp(fit.table(0.9)[ends]))


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("count ~ x", {"family": "gamma"}, "above zero, but 'count' is 0 in row"),
        ("amount ~ x", {"family": "negative_binomial"}, "whole number.*'amount'.*row 1"),
        ("amount ~ x", {"penalty": wilks.Firth()}, "Firth's penalty goes with"),
        ("flag ~ x", {"family": "binomial", "penalty": "firth"}, r"wilks.Firth\(\)"),
    ],
)
def test_bad_input(formula, options, message):
    with pytest.raises(wilks.WilksError, match=message):
        wilks.fit(formula, table(), **options)


@pytest.mark.slow
def test_the_dispersion_and_firths_profile_cover():
    dispersions, slopes = [], []
    for r in map(np.random.default_rng, range(200)):
        x = r.normal(size=60)
        data = {"x": x, "count": r.poisson(np.exp(1 + x / 2) * r.gamma(2, 0.5, 60)), "flag": r.logistic(size=60) < x}
        dispersions.append(0.5 in quiet("count ~ x", data, family="negative_binomial").interval("dispersion"))
        slopes.append(1 in wilks.fit("flag ~ x", data, family="binomial", penalty=wilks.Firth()).interval("x"))
    assert_rate(dispersions, 0.94, 0.96)
    assert_rate(slopes, 0.94, 0.96)


def test_the_poisson_fit_can_be_a_local_maximum():
    data = {
        "x": [-1.2, 0.2, -4.2, -2.8, -1.5, -0.4, 1.5, 0.2, -0.9, -0.6, -0.4, -0.6],
        "y": [1, 1, 0, 0, 0, 0, 56, 1, 0, 6, 0, 0],
    }
    fit = wilks.fit("y ~ x", data, family="negative_binomial")
    assert_allclose([fit.loglik, fit.dispersion, fit.params["x"]], [-18.10, 1.88, 1.67], atol=6e-3)  # MASS::glm.nb


def test_gaussian_links_with_means_that_are_not_positive():
    data = table()
    up, down = (wilks.fit("y ~ x", data | {"y": sign * data["amount"]}, link="inverse") for sign in (1, -1))
    assert_allclose(down.predict(data, "mean"), -up.predict(data, "mean").iloc[:, [0, 2, 1]], rtol=1e-6)
    fit = quiet("y ~ g", {"g": list("aaabbbccc"), "y": [2, 3, 4, 3, 5, 4, 0, 0, 0]}, link="log")
    assert (fit.converged, fit.params["g[T.c]"]) == (False, -np.inf)


def test_a_contrast_under_separation():
    data = {"g": list("aaabbbccc"), "y": [2, 3, 4, 3, 5, 4, 0, 0, 0]}
    contrast = quiet("y ~ g", data, family="poisson").interval("g[T.c] - g[T.b]")
    assert_allclose(list(contrast), [-np.inf, np.log(np.expm1(3.841459 / 24))], rtol=1e-5)


@pytest.mark.parametrize("link", ["log", "sqrt", "identity"])
def test_counts_that_are_all_zero_do_not_look_like_a_clean_fit(link):
    fit = quiet("y ~ 1", {"y": np.zeros(3)}, family="negative_binomial", link=link)
    assert not np.isfinite(fit.table()["lower"]).any()
    assert not fit.converged

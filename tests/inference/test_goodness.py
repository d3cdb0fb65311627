"""Tests of fit: their size and power by simulation, and their values against tables."""

import numpy as np
import pytest
from scipy import stats

import wilks
from tests.support import CASES, LINE, NORMAL, assert_rate, quiet, rows_of, table
from wilks import dist

WINDOW = (0, 10)
PEAK = dist.Extended(signal=dist.Normal(5, 0.5), background=dist.Exponential(), window=WINDOW)
TRUTH = dist.Extended(
    signal=dist.Normal(5, 0.5), background=dist.Exponential(3), window=WINDOW, yields={"signal": 40, "background": 200}
)


def censored(r):
    t, limit = r.weibull(1.5, 80), r.uniform(0, 2.5, 80)
    return quiet(dist.Weibull(), np.minimum(t, limit), censored=t > limit)


def weighted(r):
    x = r.normal(size=100)
    return quiet(dist.Normal(), x, weights=np.exp(x / 2))


def regression(family, draw):
    def fit(r):
        x = r.uniform(0, 2, 50)
        return quiet("y ~ x", {"x": x, "y": draw(r, x)}, family=family)

    return fit


RIGHT = {
    "normal": lambda r: quiet(dist.Normal(), r.normal(size=20)),
    "gamma": lambda r: quiet(dist.Gamma(), r.gamma(2, size=40)),
    "rounded": lambda r: quiet(dist.Normal(), np.round(r.normal(50, 2, 1000))),
    "uniform": lambda r: quiet(dist.Uniform(), r.random(30)),
    "poisson": lambda r: quiet(dist.Poisson(), r.poisson(2, 50)),
    "censored": censored,
    "weighted": weighted,
    "extended": lambda r: quiet(PEAK, TRUTH.sample(seed=r)),
    "sparse bins": lambda r: quiet(PEAK, np.histogram(TRUTH.sample(seed=r), 100, WINDOW)),
    "two samples": lambda r: quiet(
        dict.fromkeys("ab", dist.Normal(wilks.Parameter("m"))), dict(zip("ab", r.normal(size=(2, 30))))
    ),
    "two dimensions": lambda r: quiet(dist.MultivariateNormal(), r.normal(size=(60, 2))),
    "least squares": regression("gaussian", lambda r, x: x + r.normal(size=50)),
    "counts": regression("poisson", lambda r, x: r.poisson(np.exp(x))),
    "logistic": regression("binomial", lambda r, x: r.logistic(size=50) < x - 1),
}
WRONG = {
    "skewed": lambda r: quiet(dist.Normal(), r.gamma(2, size=200)),
    "overdispersed": lambda r: quiet(dist.Poisson(), r.negative_binomial(2, 0.3, 200)),
    "no peak": lambda r: quiet(dist.Exponential(), np.histogram(TRUTH.sample(1000, r), 40, WINDOW)),
    "too few events": lambda r: quiet(dist.Extended(all=dist.Normal(), yields={"all": 200}), r.normal(size=100)),
    "two dimensions": lambda r: quiet(dist.MultivariateNormal(), r.standard_t(3, (300, 2))),
    "least squares": regression("gaussian", lambda r, x: x + r.lognormal(0, 1.5, 50)),
    "counts": regression("poisson", lambda r, x: r.poisson(np.exp(2 + x) * r.gamma(2, 0.5, 50))),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", RIGHT)
def test_size(name):
    p = np.array([RIGHT[name](np.random.default_rng([1, k])).goodness().p_value for k in range(300)])
    assert_rate(p < 0.05, 0.05, 0.05)
    assert_rate(p < 0.5, 0.5, 0.5)


@pytest.mark.parametrize("name", WRONG)
def test_power(name):
    assert max(WRONG[name](np.random.default_rng([2, k])).goodness().p_value for k in range(3)) < 0.01


def test_against_the_anderson_darling_table():
    """For a fitted normal, Stephens (1974) gives 0.752 as the 5% point."""
    z = stats.norm.ppf((np.arange(2000) + 0.5) / 2000)
    found = [wilks.fit(dist.Normal(), z + bend * z * z).goodness() for bend in np.linspace(0.01, 0.035, 12)]
    statistics, p = np.array([(test.statistic, test.p_value) for test in found]).T
    # The terms past the twentieth add a nearly constant 1 / 21.
    assert np.interp(0.752 - 1 / 21, statistics, p) == pytest.approx(0.05, abs=0.004)


def test_full_bins_give_pearsons_chi_square():
    counts = np.array([31, 45, 38, 52, 29, 41])
    found, theirs = (
        wilks.fit(dist.Extended(flat=dist.Uniform()), (counts, np.arange(7))).goodness(),
        stats.chisquare(counts),
    )
    assert (found.statistic, found.df[0], found.p_value) == pytest.approx((theirs.statistic, 5, theirs.pvalue))


def test_stated_noise_gives_its_chi_square():
    fit = wilks.fit(LINE, (np.arange(5.0), [0.1, 0.9, 2.2, 2.8, 4.1]), sigma=0.2)
    assert fit.goodness().p_value == pytest.approx(stats.chi2.sf(fit.statistics["chi2"], 3))


@pytest.mark.parametrize("case", CASES[:-1], ids=str)
def test_row_order_does_not_matter(case):
    p = [case.fit(rows_of(table(), rows)).goodness().p_value for rows in (slice(None), slice(None, None, -1))]
    assert p[0] == pytest.approx(p[1], rel=1e-5)
    assert 0 < p[0] < 1


def test_fits_without_a_test():
    for fit, message in (
        (wilks.fit(NORMAL, [1.0, 2, 4]), "needs the whole distribution"),
        (wilks.fit("y ~ 1", {"y": [1.0, 2, 4]}, quantile=0.5), "quantile has none"),
        (wilks.fit(dist.Counting(background=3), 12), "any data would fit"),
    ):
        with pytest.raises(wilks.WilksError, match=message):
            fit.goodness()


def test_ranking():
    x = dist.Weibull(4, 3).sample(1500)
    found = wilks.rank(x)
    assert (found.index[0], found["delta_aic"].iloc[0]) == ("Weibull", 0)
    assert found["aic"].is_monotonic_increasing
    assert found.loc["Gamma", "loglik"] == wilks.fit(dist.Gamma(), x).loglik
    assert found.loc["Gamma", "p_value"] < 1e-6 < 0.01 < found.loc["Weibull", "p_value"]
    assert "Gamma" not in wilks.rank(x - 3).index
    assert wilks.rank(dist.NegativeBinomial(3, 1).sample(300)).index.tolist() == ["NegativeBinomial", "Poisson"]
    with pytest.warns(wilks.WilksWarning, match="Gamma could not be fitted"):
        assert wilks.rank(x - 3, [dist.Gamma(), stats.norm])["notes"].tolist() == ["", "refused"]
    with pytest.raises(wilks.WilksError, match="not on one scale"):
        wilks.rank([1, 2, 3], [dist.Poisson(), dist.Normal()])

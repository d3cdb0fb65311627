import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import wilks
from tests.support import DECAY, LINE, assert_rate, decay, quiet

X = np.array([0.0, 1, 2, 4, 7, 8])
COV = 0.7 ** np.abs(X - X[:, None]) * np.outer(1 + X / 4, 1 + X / 4)


def draw(seed, n=6):
    return 1 + 2 * X[:n] + np.linalg.cholesky(COV[:n, :n]) @ np.random.default_rng(seed).normal(size=n)


@pytest.mark.parametrize("noise", [{"noise_cov": COV}, {"noise_precision": np.linalg.inv(COV)}])
def test_generalised_least_squares(noise):
    y, x = draw(0), np.column_stack([np.ones(6), X])
    covariance = np.linalg.inv(x.T @ np.linalg.solve(COV, x))
    estimate = covariance @ x.T @ np.linalg.solve(COV, y)
    for fit in (wilks.fit("y ~ x", {"x": X, "y": y}, **noise), wilks.fit(LINE, (X, y), **noise)):
        assert_allclose(fit.params, estimate)
        assert_allclose(fit.cov(), covariance)
        assert_allclose(fit.residuals(), y - x @ estimate)
        assert fit.loglik == pytest.approx(stats.multivariate_normal.logpdf(y, x @ estimate, COV))
        offsets = fit.region().boundary(6) - estimate
        assert_allclose(np.vecdot(offsets @ np.linalg.inv(covariance), offsets), stats.chi2.ppf(0.95, 2), rtol=1e-5)


def test_a_dropped_row_leaves_the_covariance_of_the_rest():
    y = draw(0)
    fit = quiet("y ~ x", {"x": X, "y": np.r_[y[:5], np.nan]}, noise_precision=np.linalg.inv(COV))
    assert_allclose(fit.se(), wilks.fit("y ~ x", {"x": X[:5], "y": y[:5]}, noise_cov=COV[:5, :5]).se())


@pytest.mark.slow
@pytest.mark.parametrize("rescale", [False, True])
def test_the_ellipsoid_is_exact_with_two_spare_rows(rescale):
    stated = COV[:4, :4] * (9 if rescale else 1)
    fits = [quiet("y ~ x", {"x": X[:4], "y": draw(seed, 4)}, noise_cov=stated, rescale=rescale) for seed in range(600)]
    assert fits[0].region().guarantee.startswith("exact")
    assert stats.kstest([fit.test({"Intercept": 1, "x": 2}).p_value for fit in fits], "uniform").pvalue > 1e-3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"noise_cov": COV[:5, :5]}, "6 by 6"),
        ({"noise_cov": np.tril(COV)}, "symmetric"),
        ({"noise_cov": np.ones((6, 6))}, "positive definite"),
        ({"noise_cov": COV, "noise_precision": COV}, "not both"),
        ({"noise_cov": COV, "cluster": [0, 0, 1, 1, 2, 2]}, "Leave out cluster="),
        ({"rescale": True}, "goes with sigma="),
        ({"sigma_x": 0.1}, "and sigma="),
    ],
)
def test_bad_noise(options, message):
    with pytest.raises(wilks.WilksError, match=message):
        wilks.fit(LINE, (X, draw(0)), **options)


def test_errors_in_x_need_a_function_of_each_x_alone():
    with pytest.raises(wilks.WilksError, match="each x by itself"):
        wilks.fit(
            wilks.Curve(lambda x, a, b: a + b * (x - x.mean()), {"a": 0, "b": 1}), (X, draw(0)), sigma=1, sigma_x=0.5
        )


def noisy_points(seed):
    rng, t = np.random.default_rng(seed), np.linspace(0.5, 5, 20)
    return t + 0.2 * rng.normal(size=20), decay(t, 5, 2) + 0.1 * rng.normal(size=20)


def test_errors_in_x_match_a_fit_of_every_true_x():
    x, y = noisy_points(0)
    full = optimize.least_squares(
        lambda v: np.r_[(decay(v[2:], *v[:2]) - y) / 0.1, (v[2:] - x) / 0.2], np.r_[5, 2, x], xtol=1e-14, ftol=1e-14
    )
    fit = wilks.fit(DECAY, (x, y), sigma=0.1, sigma_x=0.2)
    assert_allclose([*fit.params, fit.statistics["chi2"]], [*full.x[:2], 2 * full.cost], rtol=1e-6)
    assert_allclose(fit.se(), np.sqrt(np.linalg.inv(full.jac.T @ full.jac).diagonal()[:2]), rtol=1e-4)
    moved = wilks.fit(wilks.Curve(decay, {"a": 1, "tau": 1e-9}), (1e-9 * x[::-1], y[::-1]), sigma=0.1, sigma_x=2e-10)
    assert_allclose(moved.params * [1, 1e9], fit.params, rtol=1e-6)


@pytest.mark.slow
def test_errors_in_x_cover():
    assert_rate(
        [2 in quiet(DECAY, noisy_points(seed), sigma=0.1, sigma_x=0.2).interval("tau") for seed in range(120)],
        0.94,
        0.96,
    )

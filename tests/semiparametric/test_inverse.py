import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, stats

import wilks
from wilks.semiparametric.inverse import inverse_problem

THETA, GRID = np.array([1.0, -2.0, 0.5]), np.linspace(0, 1, 30)
TALL, BLUR = np.random.default_rng(3).normal(size=(300, 3)), np.exp(-(((GRID[:, None] - GRID) / 0.09) ** 2)) / 4


def drawn(matrix=TALL, theta=THETA, sigma=0.3, tau=0.6, seed=0):
    rng = np.random.default_rng([4, seed])
    return matrix + tau * rng.normal(size=matrix.shape), matrix @ theta + sigma * rng.normal(size=len(matrix))


def test_an_exact_operator_gives_least_squares():
    a, y = drawn(tau=0)
    fit = inverse_problem(a, y, sigma=0.3, operator_sigma=0)
    best, arm = np.linalg.lstsq(a, y)[0], stats.norm.ppf(0.975) * 0.3 * np.linalg.inv(a.T @ a).diagonal() ** 0.5
    assert_allclose(fit.table()[["estimate", "lower", "upper"]].T, [best, best - arm, best + arm])
    assert_allclose(inverse_problem(a * [1e-9, 1, 1e9], y, sigma=0.3, operator_sigma=0).params, best * [1e9, 1, 1e-9])


def test_equal_noise_gives_the_last_singular_vector():
    a, y = drawn()
    last = np.linalg.svd(np.c_[a / 0.6, y / 0.3])[2][-1]
    assert_allclose(inverse_problem(a, y, sigma=0.3, operator_sigma=0.6).params, -last[:3] / last[3] / 2)


def test_unequal_noise_minimises_the_chi_square():
    rng = np.random.default_rng(5)
    sigma, tau = rng.uniform(0.1, 1, 300), rng.uniform(0, 0.8, (300, 3)) * [0, 1, 1]
    a, y = drawn(sigma=sigma, tau=tau)
    best = optimize.least_squares(lambda t: (y - a @ t) / np.sqrt(sigma**2 + tau**2 @ t**2), THETA, ftol=1e-15)
    fit = inverse_problem(a, y, sigma=sigma, operator_sigma=tau)
    assert_allclose([*fit.params, fit.statistics["chi2"]], [*best.x, 2 * best.cost], rtol=1e-6)


@pytest.mark.filterwarnings("ignore::wilks.WilksWarning")
@pytest.mark.parametrize(("matrix", "theta", "sigma", "tau"), [(TALL, THETA, 0.3, 0.6), (BLUR, 1 + GRID, 0.01, 0.004)])
def test_coverage_and_error(matrix, theta, sigma, tau):
    found = []
    for seed in range(200):
        a, y = drawn(matrix, theta, sigma, tau, seed)
        fit = inverse_problem(a, y, sigma=sigma, operator_sigma=tau)
        covers = [(fit.resolution() @ theta)[1] in fit.interval("theta[1]"), theta in fit.region()]
        found.append([*covers, np.linalg.norm(fit.params - theta) / np.linalg.norm(np.linalg.lstsq(a, y)[0] - theta)])
    assert (np.abs(np.mean(found, 0)[:2] - 0.95) < 0.045).all()  # three standard errors
    assert np.median(found, 0)[2] < 0.5


@given(st.integers(-8, 8), st.integers(-8, 8))
def test_units_and_order_change_nothing(up, across):
    (a, y), scale = drawn(), np.array([1, 10.0**across, 1])
    first = inverse_problem(a, y, sigma=0.3, operator_sigma=0.6).interval("theta[1]")
    second = inverse_problem(a[::-1] * scale, y[::-1] * 10.0**up, sigma=0.3 * 10.0**up, operator_sigma=0.6 * scale)
    assert_allclose(np.array([*second.interval("theta[1]")]) * 10.0 ** (across - up), [*first], rtol=1e-7)


def test_tests_agree_with_the_ends_of_sets():
    a, y = drawn()
    fit = inverse_problem(pd.DataFrame(a, columns=list("abc")), y, sigma=0.3, operator_sigma=0.6)
    assert_allclose([fit.test({"b": end}).p_value for end in fit.interval("b", 0.9)], 0.1, rtol=1e-6)
    assert_allclose(fit.region().p_value(fit.params[::-1]), stats.chi2.sf(fit.statistics["chi2"], 300))


def test_truncation_is_labelled_and_can_be_refused():
    a, y = drawn(BLUR, 1 + GRID, 0.01, 0.004)
    with pytest.warns(wilks.WilksWarning, match="not for θ itself"):
        fit = inverse_problem(a, y, sigma=0.01, operator_sigma=0.004)
    assert fit.rank == (np.linalg.svd(a)[1] > 0.004 * 2 * 30**0.5).sum()
    assert "directions kept" in fit.interval("theta[0]").guarantee
    assert "wilks.inverse_problem(operator, y, sigma=0.01" in fit.report()
    assert repr(pickle.loads(pickle.dumps(fit))) == repr(fit)
    with pytest.warns(wilks.WilksWarning, match="too noisy to bound"):
        assert inverse_problem(a, y, sigma=0.01, operator_sigma=0.004, rank=30).interval("theta[0]").upper == np.inf


def test_understated_noise_is_found():
    with pytest.warns(wilks.WilksWarning, match="too large for the stated noise"):
        inverse_problem(*drawn(), sigma=0.3, operator_sigma=0.1)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"operator_sigma": 9}, "not identified. Supply"),
        ({"operator_sigma": -1}, "cannot be negative"),
        ({"operator_sigma": [1, 2]}, "has shape"),
        ({"sigma": 0}, "must be positive"),
        ({"sigma": None}, "real numbers"),
        ({"y": np.full(300, np.nan)}, "not finite"),
        ({"y": [1, 2]}, "shapes are"),
        ({"rank": 4}, "own rank, 3"),
        ({"names": "aab"}, "3 different names"),
    ],
)
def test_bad_input_is_explained(options, words):
    with pytest.raises(wilks.WilksError, match=words):
        inverse_problem(**{"operator": TALL, "y": TALL @ THETA, "sigma": 1, "operator_sigma": 0.1} | options)


def test_many_rows_agree_with_the_last_singular_vector():
    rng = np.random.default_rng(2)
    operator = rng.normal(size=(10_000, 3))
    both = np.c_[operator, operator.sum(1)] + rng.normal(0, 0.3, (10_000, 4))
    last = np.linalg.svd(both, full_matrices=False)[2][-1]
    fit = wilks.inverse_problem(both[:, :3], both[:, 3], sigma=0.3, operator_sigma=0.3)
    assert_allclose(fit.params, -last[:3] / last[3], rtol=1e-9)
    with pytest.raises(wilks.WilksError, match="sigma= has values beyond"):
        wilks.inverse_problem(operator, both[:, 3], sigma=1e200, operator_sigma=0.3)

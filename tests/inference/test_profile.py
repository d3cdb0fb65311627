import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import wilks
from tests.support import CASES, NORMAL, normal, quiet, table
from wilks.inference import profile


def test_closed_form_for_a_normal_mean():
    x = np.random.default_rng(0).normal(size=12)
    half = x.std() * np.sqrt(np.expm1(stats.chi2.ppf(0.99, 1) / 12))
    assert_allclose(
        list(wilks.fit(NORMAL, x).interval("mu", 0.99, "profile")), x.mean() + np.array([-half, half]), rtol=1e-6
    )


def test_least_squares_gives_the_exact_t_interval():
    data = table(9)
    line = stats.linregress(data["x"], data["amount"])
    curve = quiet(wilks.Curve(lambda t, a, x: a + x * t, {"a": 0, "x": 0}), (data["x"], data["amount"]))
    for fit in (wilks.fit("amount ~ x", data), curve):
        for method in ("profile", "wald"):
            assert_allclose(list(fit.interval("x", method=method)), stats.t.interval(0.95, 7, line.slope, line.stderr))
            assert fit.test("x", method).p_value == pytest.approx(line.pvalue, rel=1e-6)


def test_reparametrising_changes_nothing():
    x = np.random.default_rng(1).normal(2, 1, 10)
    other = wilks.fit(
        wilks.Likelihood(
            lambda x, ratio, log_sd: normal(x, ratio * np.exp(log_sd), np.exp(log_sd)), {"ratio": 0, "log_sd": 0}
        ),
        x,
    )
    fit = wilks.fit(NORMAL, x)
    assert_allclose(
        list(fit.interval(lambda mu, sd: mu / sd, method="profile")),
        list(other.interval("ratio", method="profile")),
        rtol=1e-6,
    )
    assert_allclose(
        list(fit.interval("log(sd)", method="profile")), list(other.interval("log_sd", method="profile")), rtol=1e-6
    )


@pytest.mark.parametrize("case", CASES, ids=str)
def test_the_walk_finds_the_same_ends_as_newton(case, monkeypatch):
    quick = case.fit(table()).table(method="profile")
    monkeypatch.setattr(profile, "shoot", lambda analysis, targets, which, *rest: np.full(len(which), np.nan))
    careful = case.fit(table()).table(method="profile")
    assert_allclose(quick[["lower", "upper"]], careful[["lower", "upper"]], atol=1e-5 * quick["se"].max())


@pytest.mark.parametrize("seed", range(12))
def test_a_ratio_gets_fiellers_set(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=20)
    fit = wilks.fit("y ~ x", {"x": x, "y": (0.3, 2)[seed % 2] + 0.3 * x + rng.normal(size=20)})
    (a, b), v = fit.params, fit.cov("model").to_numpy() * stats.t.ppf(0.975, 18) ** 2
    roots = np.sort(np.roots([b * b - v[1, 1], -2 * (a * b - v[0, 1]), a * a - v[0, 0]]))
    rays = [(-np.inf, roots[0]), (roots[1], np.inf)]
    expected = [(-np.inf, np.inf)] if np.iscomplex(roots).any() else [roots] if b * b > v[1, 1] else rays
    assert_allclose(fit.interval("Intercept / x", method="profile").pieces, expected, rtol=1e-5)


def test_a_plateau_leaves_one_side_open():
    x = np.linspace(0.1, 1, 8)
    y = x / (1 + x / 6) + np.random.default_rng(2).normal(0, 0.04, 8)
    fit = wilks.fit(
        wilks.Curve(lambda x, slope, k: slope * x / (1 + x / k), {"slope": 1, "k": 3}, bounds={"k": (0, None)}), (x, y)
    )
    found = fit.interval("k", method="profile")
    assert (found.upper, found.ends) == (np.inf, (wilks.End.FOUND, wilks.End.OPEN))
    assert "no upper limit on 'k'" in found.notes[0]


def test_an_interval_stops_at_a_bound_that_the_estimate_does_not_touch():
    fit = wilks.fit(
        wilks.Likelihood(lambda x, mu: normal(x, mu, 1), {"mu": 1}, bounds={"mu": (0, None)}), [-0.6, 0.2, 1.0, 0.6]
    )
    for method in ("profile", "jackknife"):
        assert (fit.interval("mu", method=method).lower, fit.interval("mu", method=method).ends[0]) == (
            0,
            wilks.End.AT_BOUND,
        )
    # Under a null on the bound, the statistic is zero half of the time.
    assert fit.test("mu", "profile").p_value == pytest.approx(special.ndtr(-0.6))


def test_a_table_resolves_p_values_down_to_its_limit():
    x = np.random.default_rng(0).normal(size=400)
    fits = [wilks.fit(NORMAL, x - x.mean() + shift) for shift in (0.38, 3.0)]
    assert fits[0].table(method="profile")["p_value"]["mu"] == pytest.approx(
        stats.chi2.sf(400 * np.log1p(0.38**2 / x.var()), 1), rel=1e-5, abs=0
    )
    assert fits[1].table(method="profile")["p_value"]["mu"] == 0
    assert fits[1].test("mu", "profile").p_value == pytest.approx(
        stats.chi2.sf(400 * np.log1p(9 / x.var()), 1), rel=1e-4, abs=0
    )


def test_an_amplitude_can_reach_zero():
    x = np.linspace(0, 10, 30)
    y = -0.03 * np.sin(x) + 0.1 * np.random.default_rng(0).normal(size=30)
    fit = wilks.fit(wilks.Curve(lambda x, a, b: a * np.sin(x) + b * np.cos(x), {"a": 1, "b": 1}), (x, y), sigma=0.1)
    assert fit.interval(lambda a, b: np.hypot(a, b)).lower == 0


def test_a_tiny_tail_probability_is_held_exactly():
    x = np.random.default_rng(0).normal(3, 2, 10)
    fit = wilks.fit(NORMAL, x)
    tail = fit.test({lambda mu, sd: special.ndtr((mu - 9) / sd): 1e-12}, "profile")
    assert tail.p_value == pytest.approx(fit.test({"(mu - 9) / sd": special.ndtri(1e-12)}, "profile").p_value, rel=1e-4)


def test_an_interval_ends_where_the_function_does():
    x = np.linspace(1, 10, 30)
    y = 2 * np.sqrt(x - 0.95) + 0.3 * np.random.default_rng(2).normal(size=30)
    fit = wilks.fit(wilks.Curve(lambda x, a, edge: a * np.sqrt(x - edge), {"a": 1, "edge": 0}), (x, y))
    assert fit.interval("edge", method="profile").upper == pytest.approx(1)

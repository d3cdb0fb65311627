import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

import wilks
from tests.support import CASES, LINE, NORMAL, assert_rate, quiet, rows_of, table


@pytest.mark.parametrize("case", CASES, ids=str)
def test_no_lags_is_hc0_and_time_not_row_order_counts(case):
    data, order = table(), np.random.default_rng(0).permutation(40)
    fit, shuffled = case.fit(data, serial=np.arange(40)), case.fit(rows_of(data, order), serial=order)
    assert_allclose(fit.se("HAC", lags=0), fit.se("HC0"), rtol=1e-6)
    assert_allclose([shuffled.se(), shuffled.se("HAC", lags=3)], [fit.se(), fit.se("HAC", lags=3)], rtol=1e-5)


def test_the_cosine_estimator():
    y, t = table(64)["amount"], np.arange(64) + 0.5
    waves = [np.cos(np.pi * j * t / 64) @ (y - y.mean()) / 64 for j in range(1, 7)]
    found = wilks.fit("y ~ 1", {"y": y}, serial=t).interval("Intercept")
    assert_allclose([found.se, found.df], [np.sqrt(2 * np.mean(np.square(waves))), 6])


def test_cluster_errors_of_a_user_function_match_the_formulas():
    data, site = table(), np.arange(40) % 6
    curve = quiet(LINE, (data["x"], data["amount"]), cluster=site)
    formula = wilks.fit("amount ~ x", data, cluster=site)
    for kind in ("jackknife", "refit", "CR0", "CR1", "CR2", "CR3", "HC1", "HC3"):
        assert_allclose(curve.se(kind), formula.se(kind), rtol=1e-6)


@pytest.mark.slow
def test_the_mean_of_an_autoregression_is_covered():
    series = [lfilter([1], [1, -0.5], np.random.default_rng(seed).normal(size=250))[50:] for seed in range(600)]
    assert_rate(
        [0 in wilks.fit("y ~ 1", {"y": y}, serial=np.arange(200)).interval("Intercept") for y in series], 0.94, 0.96
    )


@pytest.mark.slow
@pytest.mark.parametrize(("model", "name", "options"), [(NORMAL, "mu", {}), ("x ~ 1", "Intercept", {"quantile": 0.5})])
def test_few_unequal_clusters_are_covered_in_any_model(model, name, options):
    site = np.repeat(np.arange(12), np.arange(3, 15))
    draws = [r.normal(size=12)[site] + r.normal(size=len(site)) for r in map(np.random.default_rng, range(300))]
    assert_rate([0 in quiet(model, {"x": x}, cluster=site, **options).interval(name) for x in draws], 0.94)


@pytest.mark.slow
def test_a_skewed_mean_gets_a_longer_arm_that_covers():
    fits = [wilks.fit("y ~ 1", {"y": np.random.default_rng(seed).lognormal(size=30)}) for seed in range(1500)]
    found = [fit.interval("Intercept") for fit in fits]
    assert np.mean([np.exp(0.5) in interval for interval in found]) >= 0.92
    assert np.median([interval.upper - interval.lower for interval in found]) <= 1.7
    assert fits[0].test({"Intercept": found[0].upper}).p_value == pytest.approx(0.05)


@pytest.mark.slow
def test_rare_events_are_covered():
    def covers(r):
        x = r.normal(size=(2, 60))
        return 1 in quiet(
            "y ~ a + b", {"a": x[0], "b": x[1], "y": r.logistic(size=60) < x[0] - 3}, family="binomial"
        ).interval("a")

    assert_rate([covers(r) for r in map(np.random.default_rng, range(300))], 0.94)


@pytest.mark.slow
@pytest.mark.parametrize("after", [1, 5, 50])
def test_a_late_intervention_is_covered(after):
    t = np.arange(100)
    fits = [
        quiet("y ~ s", {"s": t >= 100 - after, "y": np.random.default_rng(seed).normal(size=100)}, serial=t)
        for seed in range(400)
    ]
    assert_rate([0 in fit.summary().sets[1] for fit in fits], 0.94)


def test_no_cluster_errors_for_the_clusters_own_effects():
    fit = wilks.fit("amount ~ x + g", table(), cluster="g")
    assert all(np.isinf(fit.se(kind)["g[T.b]"]) for kind in ("CR0", "CR1", "CR2", "CR3"))

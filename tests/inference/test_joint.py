import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import wilks
from tests.support import NORMAL, normal, rows_of, table


def test_a_term_gets_the_analysis_of_variance():
    data = table()
    expected = stats.f_oneway(*(data["amount"][data["g"] == level] for level in "abc"))
    for method in ("profile", "wald"):
        test = wilks.fit("amount ~ g", data).test("g", method)
        assert_allclose([test.statistic, test.p_value, *test.df], [*expected, 2, 37])


def test_the_default_joint_test_ignores_the_coding():
    tests = [
        wilks.fit(f"amount ~ x + {term}", table()).test(term)
        for term in ("g", "C(g, contr.sum)", "C(g, Treatment('c'))")
    ]
    assert_allclose([test.p_value for test in tests], tests[0].p_value)


def test_a_joint_likelihood_ratio_is_that_of_the_nested_fit():
    full, null = (wilks.fit(formula, table(), family="binomial") for formula in ("flag ~ x + g", "flag ~ x"))
    assert full.test("g", "profile").statistic == pytest.approx(2 * (full.loglik - null.loglik), rel=1e-6)


def test_a_profile_region_is_a_contour_of_the_likelihood():
    x = np.random.default_rng(0).normal(size=8)
    fit = wilks.fit(NORMAL, x)
    region = fit.region(method="profile")
    falls = [2 * (fit.loglik - normal(x, mu, sd).sum()) for mu, sd in region.boundary(12)]
    assert_allclose(falls, stats.chi2.ppf(0.95, 2), rtol=1e-5)
    assert fit.params in region
    assert {"mu": 0, "sd": -1} not in region


def test_the_default_region_holds_what_its_test_accepts():
    fit = wilks.fit("amount ~ x + g", table())
    region = fit.region(["Intercept", "x"], 0.9)
    for a, b in region.boundary(5):
        assert fit.test({"Intercept": a, "x": b}).p_value == pytest.approx(0.1)


def test_constraints_that_repeat_are_refused():
    with pytest.raises(wilks.WilksError, match="not 2 separate constraints"):
        wilks.fit("amount ~ x", table()).test(["x", "2 * x"])


def test_too_few_clusters_for_a_joint_test():
    with pytest.raises(wilks.WilksError, match="too few independent units"):
        wilks.fit("amount ~ x + g", table(), cluster=np.arange(40) % 2).test(["x", "g"])


def test_a_level_of_one_row_is_left_out_of_a_joint_test():
    data = table()
    data["g"][7] = "d"
    test, rest = (wilks.fit("amount ~ g", d).test("g") for d in (data, rows_of(data, np.arange(40) != 7)))
    assert test.p_value == pytest.approx(rest.p_value)
    assert "row 8" in test.reason
    with pytest.raises(wilks.WilksError, match="rest on single units"):
        wilks.fit("amount ~ x + g", table(), cluster="g").test("g")

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import wilks
from tests.support import note, quiet, rows_of, table


@pytest.mark.parametrize(
    "coded",
    [
        lambda y: y == 1,
        lambda y: np.where(y, "yes", "no"),
        lambda y: np.where(y, "Yes", "no"),
        lambda y: y.astype(str),
        lambda y: pd.Categorical.from_codes(y, ["well", "ill"]),
    ],
)
def test_a_binary_response_in_any_coding(coded):
    data = table()
    expected = wilks.fit("flag ~ x", data, family="binomial").params
    assert_allclose(wilks.fit("flag ~ x", data | {"flag": coded(data["flag"])}, family="binomial").params, expected)


def test_trials_match_single_rows_under_the_model():
    grouped = wilks.fit("k ~ x", {"k": [1, 4, 8], "n": [10, 10, 10], "x": [0, 1, 2]}, family="binomial", trials="n")
    single = wilks.fit(
        "y ~ x", {"y": np.arange(30) % 10 < np.repeat([1, 4, 8], 10), "x": np.repeat([0, 1, 2], 10)}, family="binomial"
    )
    assert_allclose(grouped.table(method="profile").iloc[:, :6], single.table(method="profile").iloc[:, :6], rtol=1e-6)


@pytest.mark.parametrize(
    ("response", "family", "link"),
    [("flag", "binomial", link) for link in ("logit", "probit", "cloglog", "log", "identity")]
    + [("count", "poisson", link) for link in ("log", "identity", "sqrt")]
    + [("amount", "gaussian", link) for link in ("log", "inverse")],
)
def test_every_link_reproduces_group_means(response, family, link):
    data = table(90)
    fit = quiet(f"{response} ~ 0 + g", data, family=family, link=link)
    means = np.array([data[response][data["g"] == level].mean() for level in "abc"])
    links = {
        "logit": stats.logistic.ppf,
        "probit": stats.norm.ppf,
        "cloglog": stats.gumbel_l.ppf,
        "inverse": np.reciprocal,
    }
    assert_allclose(
        fit.params, (links | {"log": np.log, "identity": np.array, "sqrt": np.sqrt})[link](means), atol=1e-8
    )
    assert_allclose(fit.se("model"), fit.se("observed"), rtol=1e-6)


def test_complete_separation():
    x = np.arange(12.0) - 3
    fit = quiet("y ~ x", {"x": x, "y": x > 2}, family="binomial")
    assert fit.params.tolist() == [-np.inf, np.inf]
    assert "12 of 12 rows" in note(fit, "separated")
    lower = fit.interval("x").lower
    held = wilks.fit("y ~ offset(b * x)", {"x": x, "y": x > 2, "b": np.full(12, lower)}, family="binomial")
    assert -2 * held.loglik == pytest.approx(3.841459, rel=1e-5)


def test_a_coefficient_that_separation_leaves_without_a_sign():
    x = np.array([-3, -2, -1, 1, 2, 3.0] * 2)
    fit = quiet("y ~ x", {"x": x, "y": x > 0}, family="binomial")
    assert_allclose(fit.params, [np.nan, np.inf])
    assert list(fit.interval("Intercept")) == [-np.inf, np.inf]


def test_a_level_with_no_counts_leaves_the_other_coefficients_robust():
    data = table(60)
    data["count"] = data["count"] * (data["g"] != "c")
    fit, rest = (quiet("count ~ x + g", d, family="poisson") for d in (data, rows_of(data, data["g"] != "c")))
    assert fit.params["g[T.c]"] == -np.inf
    assert_allclose(list(fit.interval("x")), list(rest.interval("x")), rtol=1e-5)


def test_a_steep_fit_is_not_mistaken_for_separation():
    x = np.r_[np.linspace(-500, 500, 50), -0.1, 0.1]
    assert wilks.fit("y ~ x", {"x": x, "y": np.r_[x[:50] > 0, 1, 0]}, family="binomial").converged


def test_a_large_fit_reads_the_table_in_place_and_notices_a_change():
    x = np.random.default_rng(0).normal(size=(30, 300_000))
    data = {f"x{j}": column for j, column in enumerate(x)} | {
        "y": x[0] + np.random.default_rng(1).logistic(size=300_000) > 0
    }
    tracemalloc.start()
    fit = wilks.fit("y ~ .", data, family="binomial")
    found, peak = fit.table(), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes
    assert (np.abs(found["estimate"] - np.eye(31)[1]) < 4 * found["se"]).all()
    x[3, 77] += 1
    with pytest.raises(wilks.WilksError, match="changed since it was fitted"):
        fit.se("HC0")


def changed(name, row, value):
    data = table()
    data[name] = data[name].astype(object if isinstance(value, str) else float)
    data[name][row] = value
    return data


@pytest.mark.parametrize(
    ("formula", "data", "options", "message"),
    [
        ("count ~ x", changed("count", 4, -1), {"family": "poisson"}, "negative, but 'count' is -1 in row 5"),
        ("flag ~ x", changed("flag", 4, 2), {"family": "binomial"}, "'flag' is 2 in row 5"),
        ("flag ~ x", changed("flag", 4, 0.5), {"family": "binomial"}, "'flag' is 0.5 in row 5"),
        ("count ~ x", table(), {"family": "binomial", "trials": 3}, "of 3 trials in row"),
        ("g ~ x", table(), {"family": "binomial"}, "two levels, but 'g' has 'a', 'b' and 'c'"),
        ("g ~ x", table(), {}, "must hold numbers"),
        ("amount ~ x", changed("x", 4, np.inf), {}, "'x' is not finite.*row 5"),
        ("amount ~ x", changed("amount", 4, -np.inf), {}, "'amount' is not finite.*row 5"),
        ("amount ~ x", changed("x", 4, "oops"), {}, "'x' must hold numbers, but it is 'oops' in row 5"),
        ("amount ~ flag", changed("flag", 4, "?"), {}, r"'flag' must hold numbers, but it is '\?' in row 5"),
        ("amount ~ x", changed("count", 4, -1), {"weights": "count"}, "negative, but it is -1 in row 5"),
        ("amount ~ x", table(), {"frequency": "x"}, "whole numbers"),
        ("amount ~ x", table(), {"cluster": ["k"] * 40}, "only one cluster, 'k'"),
        ("amount ~ x", table(), {"cluster": "gg"}, "Did you mean 'g'"),
        ("amount ~ x", table(), {"cluster": "g", "serial": "x"}, "cannot be combined"),
        ("amount ~ x", table(), {"trials": "count"}, "goes with family='binomial'"),
        ("amount ~ x", table(), {"family": "poison"}, "Did you mean 'poisson'"),
        ("amount ~ x", table(), {"link": "logit"}, "no gaussian link 'logit'"),
        ("amount ~ x * g", table(5), {}, "6 columns.*only 5 rows"),
        ("amount ~ x", table(2), {}, "noise"),
        ("amount ~ x", table(0), {}, "empty"),
        ("amount ~ X", table(), {}, "no column 'X'. Did you mean 'x'"),
        ("amount ~ x", table() | {"x": [1, 2]}, {}, "lengths differ"),
        ("amount ~ x", table() | {"x": np.full(40, np.nan)}, {}, "No row is complete"),
        ("amount ~ x", np.ones((4, 2)), {}, "Expected a table"),
    ],
)
def test_bad_input(formula, data, options, message):
    with pytest.raises(wilks.WilksError, match=message):
        wilks.fit(formula, data, **options)


@pytest.mark.slow
def test_a_factor_of_many_levels_stays_sparse():
    rng, n = np.random.default_rng(0), 200_000
    data = {"g": rng.integers(500, size=n), "x": rng.normal(size=n), "y": rng.normal(size=n)}
    tracemalloc.start()
    found = wilks.fit("y ~ x + C(g)", data, cluster="g").interval("x")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    within = {
        name: data[name] - (np.bincount(data["g"], data[name]) / np.bincount(data["g"]))[data["g"]] for name in "xy"
    }
    assert_allclose(
        list(found),
        list(wilks.fit("y ~ 0 + x", within, cluster=data["g"]).interval("x", method="jackknife")),
        rtol=1e-6,
    )
    assert peak < 200e6

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, sparse

import wilks
from tests.support import assert_rate, note, rows_of, table

ENDS = ["estimate", "lower", "upper", "p_value"]


def least_loss(x, y, tau, weights):
    """The primal programme on every row."""
    n, p = x.shape
    constraints = sparse.hstack([x, sparse.eye(n), -sparse.eye(n)])
    bounds = [(None, None)] * p + [(0, None)] * 2 * n
    return optimize.linprog(
        np.r_[np.zeros(p), tau * weights, (1 - tau) * weights], A_eq=constraints, b_eq=y, bounds=bounds
    ).fun


@given(st.integers(0, 999), st.sampled_from([12, 150, 1500]), st.sampled_from([0.02, 0.3, 0.5, 0.9]), st.booleans())
def test_the_loss_is_the_least_possible(seed, n, tau, tied):
    rng = np.random.default_rng(seed)
    a, b, weights = rng.lognormal(size=n), rng.integers(3, size=n), rng.uniform(0.1, 3, n)
    y = np.round(b + rng.normal(size=n)) if tied else a * rng.standard_cauchy(n)
    fit = wilks.fit("y ~ a + b", {"y": y, "a": a, "b": b}, quantile=tau, weights=weights)
    assert fit.statistics["loss"] == pytest.approx(
        least_loss(np.column_stack([np.ones(n), a, b]), y, tau, weights), rel=1e-9
    )


def test_a_tied_median_lies_midway():
    fit = wilks.fit("y ~ 1", {"y": [9, 1, 2, 4]}, quantile=0.5)
    assert fit.params["Intercept"] == pytest.approx(3)
    assert note(fit, "not_unique")


def test_a_medians_interval_is_a_pair_of_order_statistics():
    y = np.sort(table(101)["amount"])
    assert_allclose(list(wilks.fit("y ~ 1", {"y": y}, quantile=0.5).interval("Intercept")), y[[40, 60]])


def test_too_few_rows_leave_an_end_open():
    found = wilks.fit("amount ~ 1", table(20), quantile=0.95).interval("Intercept")
    assert (found.upper, found.ends[1]) == (np.inf, wilks.End.OPEN)


@given(st.integers(-9, 9), st.sampled_from([0, 2000, 1e6]), st.sampled_from([0.5, 0.8]))
def test_units_origin_and_row_order(power, origin, tau):
    data, scale = table(80), 10.0**power
    moved = rows_of(
        data | {"x": (data["x"] + origin) / scale, "amount": (data["amount"] + origin) * scale}, slice(None, None, -1)
    )
    plain, other = (
        wilks.fit("amount ~ x + g", d, quantile=tau).table().loc["x", ENDS].astype(float) for d in (data, moved)
    )
    assert_allclose(other / [scale**2, scale**2, scale**2, 1], plain, rtol=1e-6)


def test_frequency_acts_as_repeated_rows():
    data, counts = table(), np.arange(40) % 3 + 1
    weighted = wilks.fit("amount ~ x", data, quantile=0.3, frequency=counts)
    repeated = wilks.fit("amount ~ x", rows_of(data, np.arange(40).repeat(counts)), quantile=0.3)
    assert_allclose(weighted.table().iloc[:, :5], repeated.table().iloc[:, :5])


def test_the_test_agrees_with_the_interval():
    fit = wilks.fit("amount ~ x + g", table(80), quantile=0.6)
    for end, outward in zip(fit.interval("x", 0.9), (-1e-5, 1e-5)):
        assert fit.test({"x": end + outward}).p_value < 0.1 < fit.test({"x": end - outward}).p_value


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"quantile": 50}, "between 0 and 1"),
        ({"quantile": [0.1, 0.9]}, "one number"),
        ({"quantile": 0.5, "family": "gamma"}, "family= does not apply"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(wilks.WilksError, match=message):
        wilks.fit("amount ~ x", table(), **options)


@pytest.mark.slow
@pytest.mark.parametrize(("n", "tau", "method"), [(20, 0.5, "rank"), (60, 0.85, "rank"), (3000, 0.7, "jackknife")])
def test_coverage_under_unequal_skewed_noise(n, tau, method):
    def covers(r):
        x = r.uniform(size=n)
        fit = wilks.fit("y ~ x", {"x": x, "y": (1 + 2 * x) * r.exponential(size=n)}, quantile=tau)
        return -2 * np.log1p(-tau) in fit.interval("x", method=method)

    assert_rate([covers(r) for r in map(np.random.default_rng, range(300))], 0.94, 0.99)


@pytest.mark.parametrize("mean", [0.3, 2.2])
def test_tied_responses_give_exact_ties(mean):
    for rng in map(np.random.default_rng, range(10)):
        row = (
            wilks.fit("y ~ x", {"x": rng.integers(2, size=300), "y": rng.poisson(mean, 300)}, quantile=0.5)
            .table()
            .loc["x"]
        )
        assert (row["estimate"], row["p_value"]) == (0, 1)
        assert row["lower"] <= 0 <= row["upper"]


def small_group(seed, n, size, tau):
    rng, group = np.random.default_rng(seed), np.arange(n) < size
    x, noise = rng.normal(size=n), rng.exponential(size=n) + np.log1p(-tau)
    return wilks.fit("y ~ x + group", {"x": x, "group": 1.0 * group, "y": noise * (1 + 2 * group)}, quantile=tau)


@pytest.mark.slow
def test_a_small_group_among_many_rows_covers():
    assert small_group(0, 4000, 100, 0.5).table()["method"].tolist() == ["jackknife", "jackknife", "rank"]
    assert_rate([0 in small_group(seed, 4000, 100, 0.5).interval("group") for seed in range(150)], 0.95)


def test_a_small_group_is_fitted_exactly():
    fit = small_group(210, 16_000, 150, 0.1)
    below = np.cumsum(fit.residuals() < -1e-9)
    assert 14 <= below.iloc[149] <= 15
    assert 1597 <= below.iloc[-1] <= 1600

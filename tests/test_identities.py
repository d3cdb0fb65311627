"""Identities that every model must satisfy."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import wilks
from tests.support import CASES, NORMAL, decay, quiet, rows_of, table

pytestmark = pytest.mark.filterwarnings("ignore:The profile intervals:wilks.WilksWarning")
every_case = pytest.mark.parametrize("case", CASES, ids=str)
COLUMNS = ["estimate", "se", "df", "lower", "upper", "p_value"]
powers = st.integers(-12, 12).map(lambda k: 10.0**k)


def assert_same(first, second, methods=("auto", "profile")):
    for method in methods:
        # Per-row curvature from differences has about six digits.
        assert_allclose(first.table(method=method)[COLUMNS], second.table(method=method)[COLUMNS], rtol=2e-5, atol=1e-9)
    assert_allclose([first.loglik, first.n, first.tic], [second.loglik, second.n, second.tic], rtol=1e-6)


@every_case
def test_row_order_does_not_matter(case):
    data = table()
    assert_same(case.fit(data), case.fit(rows_of(data, np.random.default_rng(1).permutation(40))))


@every_case
@pytest.mark.parametrize("clustered", [False, True])
def test_frequency_acts_as_repeated_rows(case, clustered):
    data, counts = table(), np.arange(40) // 2 % 4
    site, rows = np.arange(40) % 7, np.arange(40).repeat(counts)
    weighted = case.fit(data, frequency=counts, cluster=site if clustered else None)
    assert_same(weighted, case.fit(rows_of(data, rows), cluster=site[rows] if clustered else None))


@every_case
def test_scale_of_weights_does_not_matter(case):
    data, weights = table(), np.linspace(0.5, 3, 40)
    assert_same(case.fit(data, weights=weights), case.fit(data, weights=1e6 * weights))
    assert_same(case.fit(data, weights=np.full(40, 7.0)), case.fit(data))


@every_case
def test_zero_weight_deletes_a_row(case):
    data = table()
    assert_same(case.fit(data, weights=np.arange(40) > 2), case.fit(rows_of(data, slice(3, None))))


@every_case
def test_clusters_of_one_are_rows(case):
    assert_same(case.fit(table(), cluster=np.arange(40)), case.fit(table()))


@every_case
def test_tests_agree_with_intervals(case):
    fit = case.fit(table())
    name = fit.params.index[1]
    for method in ("jackknife", "profile", "wald"):
        for end in fit.interval(name, 0.9, method):
            assert fit.test({name: end}, method).p_value == pytest.approx(0.1, rel=1e-4)


@pytest.mark.parametrize("case", CASES[:-1], ids=str)
def test_fits_pickle(case):
    fit = case.fit(table())
    fit.table()
    assert_same(pickle.loads(pickle.dumps(fit)), fit)


@pytest.mark.parametrize("case", [case for case in CASES if isinstance(case.model, str)], ids=str)
@given(scale=powers, origin=st.sampled_from([0, -3, 2000, 1e6]))
def test_a_slope_follows_the_units_and_ignores_the_origin(case, scale, origin):
    data = table()
    plain, moved = case.fit(data).interval("x"), case.fit(data | {"x": (data["x"] + origin) * scale}).interval("x")
    assert_allclose(np.array([moved.estimate, *moved]) * scale, [plain.estimate, *plain], rtol=1e-6)


@given(scale=powers, origin=st.sampled_from([0, 100, -1e5]))
def test_a_likelihood_finds_any_units_from_one_start(scale, origin):
    z = np.random.default_rng(2).normal(size=30)
    plain, moved = wilks.fit(NORMAL, z).table(), wilks.fit(NORMAL, (z + origin) * scale).table()
    ends = ["estimate", "lower", "upper"]
    assert_allclose(moved[ends].to_numpy() / scale - [[origin], [0]], plain[ends], atol=1e-5)


@given(seconds=powers, volts=powers)
def test_a_curve_follows_its_units(seconds, volts):
    data, ends = table(), ["estimate", "se", "lower", "upper"]
    plain = quiet(wilks.Curve(decay, {"a": 1, "tau": 2}), (data["x"], data["amount"])).table()
    moved = quiet(
        wilks.Curve(decay, {"a": volts, "tau": 2 * seconds}), (data["x"] * seconds, data["amount"] * volts)
    ).table()
    assert_allclose(moved[ends].to_numpy() / [[volts], [seconds]], plain[ends], rtol=1e-6)

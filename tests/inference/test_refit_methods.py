import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import wilks
from tests.support import CASES, assert_rate, quiet, table
from wilks import dist
from wilks.inference import hulc, universal
from wilks.inference.resampling import Scheme
from wilks.inference.trials import generators

UNIT = dist.Normal(sd=1)
X = np.random.default_rng(0).normal(size=100)
METHODS = ["multiplier", "universal", "relative", "hulc", "neyman"]


def rows(fit):
    return fit._state.problem.channels[""].events.low


def test_the_multiplier_statistic_of_a_normal_mean():
    fit = wilks.fit(UNIT, X)
    e = np.array([Scheme(fit._analysis, "multiplier").weights(rng) for rng in generators(0, slice(0, 999))])
    cutoff = np.sort((e @ (rows(fit) - X.mean())) ** 2 / e.sum(1))[949]
    assert fit.interval("mean", method="multiplier").upper == pytest.approx(X.mean() + np.sqrt(cutoff / 100), rel=1e-4)


def test_simultaneous_intervals_of_independent_means_follow_sidak():
    data = {"y": np.random.default_rng(0).normal(size=2000), "g": np.arange(2000) % 5}
    fit = wilks.fit("y ~ 0 + C(g)", data)
    found = fit.table(method="multiplier", simultaneous=True, draws=3999)
    z = (found["upper"] - found["lower"]) / 2 / fit.se("model")
    assert_allclose(z, stats.norm.isf((1 - 0.95**0.2) / 2), rtol=0.03)


def test_one_split_of_a_normal_mean():
    fit = wilks.fit(UNIT, X)
    (part,) = universal.splits(fit._analysis, 1, 0).weights > 0
    held, rest = rows(fit)[part], rows(fit)[~part]
    half = np.sqrt((held.mean() - rest.mean()) ** 2 + 2 * np.log(20) / len(held))
    assert len(held) == 73
    assert_allclose(
        tuple(fit.interval("mean", method="universal", draws=1)), held.mean() + np.array([-half, half]), 1e-4
    )
    e = np.exp(len(held) / 2 * ((held.mean() - 1) ** 2 - (held.mean() - rest.mean()) ** 2))
    test = fit.test({"mean": 1}, "universal", draws=1)
    assert (test.e_value, test.p_value) == pytest.approx((e, 1 / e), rel=1e-4)


def test_the_evaluation_share():
    assert_allclose([universal.evaluation_share(d) for d in (1, 2, 10, 100)], [0.726, 0.667, 0.558, 0.507], atol=1e-3)


@pytest.mark.parametrize("case", [CASES[0], CASES[7], CASES[-2], CASES[-1]], ids=str)
def test_the_evaluation_part_does_not_reach_the_estimate(case):
    data = table(60)

    def estimate(data):
        analysis = (fit := case.fit(data))._analysis.joint or fit._analysis
        found = universal.splits(analysis, 1, 0)
        return found.weights[0], analysis.optimum.parameters(found.theta[0])

    part, first = estimate(data)
    assert_allclose(estimate(data | {"amount": data["amount"] * (1 + part * data["x"])})[1], first, rtol=1e-4)


def test_a_universal_set_says_if_its_maximum_was_searched_for():
    assert "search" not in CASES[2].fit(table()).interval("x", method="universal", draws=2).guarantee
    assert "search" in CASES[-2].fit(table()).interval("tau", method="universal", draws=2).guarantee


def test_hulc_takes_six_batches():
    assert [hulc.batch_count(alpha) for alpha in (0.05, 0.0625, 0.01)] == [6, 5, 8]
    x = np.array([3.0, 1, 4, 1.5, 9, 2.6])
    assert_allclose(
        tuple(
            wilks.fit("x ~ 1", {"x": x.repeat(2), "g": np.arange(12) // 2}, cluster="g").interval(
                "Intercept", method="hulc"
            )
        ),
        [1, 9],
    )


@pytest.mark.parametrize(
    ("count", "background", "ends"), [(0, 0, (0, 2.44)), (6, 3, (0.15, 8.47)), (0, 3, (0, 0.95)), (3, 0, (1.10, 7.42))]
)
def test_feldman_and_cousins_table(count, background, ends):
    found = quiet(dist.Counting(background=background), count).interval("signal", 0.9)
    assert found.method == "neyman"
    assert_allclose(tuple(found), ends, atol=0.006)


def test_neyman_sets_match_exact_ones():
    fit = wilks.fit("amount ~ x", table(8))
    exact, found = (np.array(tuple(fit.interval("x", method=m, draws=9999))) for m in ("profile", "neyman"))
    assert_allclose(found, exact, atol=0.02 * np.ptp(exact))
    x = np.random.default_rng(0).random(20)
    p = quiet(dist.Uniform(0), x).test({"upper": x.max() * 10 ** (1 / 20)}, "neyman").p_value
    assert p == pytest.approx(0.1, abs=0.02)


@pytest.mark.parametrize("method", METHODS)
@settings(max_examples=4)
@given(scale=st.floats(1e-6, 1e6), shift=st.floats(-100, 100))
def test_units_and_origin(method, scale, shift):
    data, draws = table(), 10 if method == "universal" else 99
    first, second = (
        np.array(tuple(quiet("amount ~ x", d).interval("x", method=method, draws=draws)))
        for d in (data, data | {"amount": scale * (data["amount"] + shift)})
    )
    assert_allclose(second / scale, first, atol=3e-3 * np.ptp(first))


@pytest.mark.parametrize("method", METHODS)
def test_tests_reject_what_intervals_leave_out(method):
    fit, options = CASES[1].fit(table(80)), {"method": method, "draws": 10 if method == "universal" else 199}
    lower, upper = fit.interval("x", **options)
    for end, out in ((lower, 0.02 * (lower - upper)), (upper, 0.02 * (upper - lower))):
        assert fit.test({"x": end + out}, **options).p_value <= 0.05 < fit.test({"x": end - out}, **options).p_value


@pytest.mark.parametrize(
    ("options", "method", "message"),
    [
        ({"quantile": 0.5}, "universal", "true likelihood"),
        ({"cluster": "g"}, "universal", "independent"),
        ({"cluster": "g"}, "neyman", "cannot be simulated"),
        ({"cluster": "g"}, "multiplier", "too few"),
        ({"noise_cov": 0.1 + np.eye(40)}, "hulc", "correlated noise"),
        ({"cluster": "g"}, "hulc", "too few"),
        ({"cluster": "g"}, "relative", "too few"),
    ],
)
def test_a_method_says_what_it_lacks(options, method, message):
    with pytest.raises(wilks.WilksError, match=message):
        quiet("amount ~ x", table(), **options).interval("x", method=method)


@pytest.mark.parametrize("method", ["multiplier", "hulc", "relative"])
def test_data_with_no_spread_get_no_made_up_limit(method):
    separated = quiet("y ~ x", {"x": np.arange(40.0), "y": 1 * (np.arange(40) > 19)}, family="binomial")
    for fit in (quiet(dist.Poisson(), np.zeros(20)), *[separated] * (method != "hulc")):
        with pytest.raises(wilks.WilksError):
            fit.table(method=method)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "n", "wrong", "draws", "most"),
    [
        ("universal", 4, False, 2, 1),
        ("neyman", 4, False, 99, 0.95),
        ("multiplier", 300, True, 99, 0.95),
        ("hulc", 60, True, None, 0.97),
        ("relative", 100, True, None, 1),
    ],
)
def test_size_and_so_coverage(method, n, wrong, draws, most):
    kept = []
    for seed in range(400):
        rng = np.random.default_rng(seed)
        x = rng.uniform(-1, 1, n)
        fit = quiet("y ~ 0 + x", {"x": x, "y": x + rng.normal(size=n) * (x**2 if wrong else 1)})
        kept.append(fit.test({"x": 1}, method, seed=seed, draws=draws).p_value > 0.05)
    assert_rate(kept, 0.95, most)


def test_few_counts_are_covered_at_every_mean():
    ends = np.array([tuple(quiet(dist.Counting(background=1), k).interval("signal")) for k in range(9)])
    for signal in np.linspace(0, 2, 41):
        assert stats.poisson.pmf(np.arange(9), 1 + signal) @ ((ends[:, 0] <= signal) & (signal <= ends[:, 1])) >= 0.95

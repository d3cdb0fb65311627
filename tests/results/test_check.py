"""fit.check() against closed forms, and how often it objects to good and bad designs."""

import json

import numpy as np
import pytest
from scipy import special, stats

import wilks
from tests.support import CASES, DECAY, NORMAL, POSITIVE, assert_rate, decay, normal, quiet, rows_of, table
from wilks import dist

MANY_SLOPES = np.r_[1, [0.5, -0.5] * 4, np.zeros(10)]


def regression(y, x, **options):
    return quiet("y ~ .", {"y": y, **{f"x{j}": column for j, column in enumerate(x)}}, **options)


def logistic(rng, n, slopes=(1, 0.5, -0.5), **options):
    x = rng.normal(size=(len(slopes), n))
    return regression(1.0 * (rng.logistic(size=n) < np.array(slopes) @ x), x, family="binomial", **options)


def counts(rng, n, *, overdispersed, family="poisson"):
    x = rng.normal(size=n)
    mean = np.exp(1 + x / 2) * (rng.gamma(2, 0.5, n) if overdispersed else 1)
    return regression(rng.poisson(mean), [x], family=family)


def linear(rng, n, p=3, **options):
    x = rng.normal(size=(p, n))
    return regression(x[0] + rng.normal(size=n), x, **options)


def pairs(rng, count=50):
    pair = np.arange(2 * count) // 2
    return quiet("y ~ C(pair)", {"pair": pair, "y": 3 * rng.normal(size=count)[pair] + rng.normal(size=2 * count)})


def curve(rng, n):
    t = rng.uniform(0, 3, n)
    return quiet(DECAY, (t, decay(t, 2, 1) + 0.2 * rng.normal(size=n)))


def heteroscedastic(rng, n):
    x = rng.normal(size=n)
    return regression(x + x * rng.normal(size=n), [x])


BAD = {
    "pairs": pairs,
    "logistic": lambda rng: logistic(rng, 200, MANY_SLOPES),
    "overdispersed": lambda rng: counts(rng, 50, overdispersed=True),
    "heteroscedastic": lambda rng: heteroscedastic(rng, 500),
}
GOOD = {
    "linear": lambda rng: linear(rng, 1000),
    "stated": lambda rng: linear(rng, 1000, sigma=1),
    "logistic": lambda rng: logistic(rng, 1000),
    "poisson": lambda rng: counts(rng, 1000, overdispersed=False),
    "curve": lambda rng: curve(rng, 1000),
    "gamma": lambda rng: quiet(dist.Gamma(), rng.gamma(2, 1, 1000)),
    "likelihood": lambda rng: quiet(NORMAL, rng.normal(size=1000)),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", BAD)
def test_bad_designs_are_flagged(name):
    rng = np.random.default_rng(1)
    assert_rate([not BAD[name](rng).check(draws=40).ok for _ in range(30)], 0.9)


@pytest.mark.slow
@pytest.mark.parametrize("name", GOOD)
def test_correct_models_pass(name):
    rng = np.random.default_rng(2)
    assert_rate([GOOD[name](rng).check(draws=60).ok for _ in range(25)], 0.9)


def test_everything_vanishes_for_a_linear_model_with_known_noise():
    check = linear(np.random.default_rng(3), 30, sigma=1).check(draws=2000)
    numbers = check.numbers
    assert max(numbers[name] for name in ("bracket", "fisher_error_90", "wilks_error_90")) < 1e-9
    assert np.abs(check.bias["bias"]).max() < 1e-9
    assert numbers["nominal_radius"] == pytest.approx(np.sqrt(stats.chi2(4).ppf(0.95)))
    assert numbers["radius"] == pytest.approx(numbers["nominal_radius"], rel=0.04)
    assert numbers["coverage"] == pytest.approx(0.95, abs=0.015)


@pytest.mark.slow
def test_errors_fall_like_one_over_root_n():
    rng, names = np.random.default_rng(4), ["bracket", "fisher_error", "wilks_error"]
    small, large = (
        np.median([logistic(rng, n).check().table()["value"][names] for _ in range(5)], axis=0) for n in (250, 4000)
    )
    assert small / large == pytest.approx(4, rel=0.25)


def test_the_bracket_of_a_poisson_mean_has_a_closed_form_that_attains_the_bound():
    y = np.random.default_rng(5).poisson(2, 20)
    k = stats.norm.ppf(0.975) / np.sqrt(y.sum())
    numbers = quiet("y ~ 1", {"y": y}, family="poisson").check().numbers
    assert [numbers["bracket"], numbers["bracket_bound"]] == pytest.approx([2 * (np.exp(k) - k - 1) / k**2 - 1] * 2)


def test_the_bracket_stays_under_its_bound():
    numbers = logistic(np.random.default_rng(6), 100).check().numbers
    assert 0 < numbers["bracket"] < numbers["bracket_bound"]


def test_the_bias_of_an_exponential_rate():
    model = wilks.Likelihood(
        lambda x, rate: np.log(rate) - rate * x,
        {"rate": 1},
        bounds={"rate": POSITIVE},
        simulate=lambda rng, rate: rng.exponential(1 / rate, 20),
    )
    row = quiet(model, np.random.default_rng(7).exponential(size=20)).check(draws=500).bias.loc["rate"]
    assert abs(row["bias"] - row["estimate"] / 19) < 3 * row["error"] < row["estimate"] / 50
    assert row["corrected"] == pytest.approx(row["estimate"] - row["bias"])


def test_the_correction_agrees_with_firth():
    plain, firth = (CASES[2].fit(table(1000), penalty=penalty) for penalty in (None, wilks.Firth()))
    bias = plain.check(draws=2000).bias["bias"]
    assert bias.to_numpy() == pytest.approx((plain.params - firth.params).to_numpy(), rel=0.1)


def test_the_variance_of_pairs_is_half_what_it_should_be():
    fit = pairs(np.random.default_rng(8))
    check = fit.check()
    assert check.bias.loc["dispersion", "estimate"] == pytest.approx((fit.residuals() ** 2).mean())
    assert check.corrected["dispersion"] == pytest.approx(2 * (fit.residuals() ** 2).mean())
    assert {"bias", "dimension"} <= set(check.problems)


def test_the_variance_ratios_are_those_of_the_sandwich():
    data = table(200)
    fit = quiet("count ~ x", data, family="poisson")
    x = np.column_stack([np.ones(200), data["x"]])
    mean = np.exp(x @ fit.params.to_numpy())
    inverse = np.linalg.inv(x.T * mean @ x)
    squares = (data["count"] - mean) ** 2 / (1 - mean * np.vecdot(x @ inverse, x))
    check = fit.check()
    expected = np.sort(np.linalg.eigvals(inverse @ (x.T * squares @ x)))
    assert [check.numbers["least_ratio"], check.numbers["most_ratio"]] == pytest.approx(expected, rel=1e-6)
    assert check.next_call == 'fit.table(method="jackknife")'
    assert len(eval(check.next_call, {"fit": fit})) == 2


def test_a_wild_row_is_named():
    rng = np.random.default_rng(9)
    x, y = rng.normal(size=(2, 100))
    x[6], y[6] = 15, 20
    assert "row 7" in regression(y, [x]).check().problems["influence"]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_row_order_and_units_do_not_matter(case):
    data = table(120)
    first = case.fit(data).check(draws=20).numbers
    shuffled = case.fit(rows_of(data, np.random.default_rng(0).permutation(120))).check(draws=20).numbers
    for name in ("bracket", "least_ratio", "most_ratio", "leverage", "cooks_distance", "df"):
        assert shuffled[name] == pytest.approx(first[name], rel=1e-3, abs=1e-8), name
    scaled = case.fit(data | {"x": data["x"] * 8, "amount": data["amount"] * 4}).check(draws=20).numbers
    # Under a log link, other units shift the intercept, and with it one of the bracket's directions.
    assert scaled.pop("bracket") == pytest.approx(first.pop("bracket"), rel=0.25, abs=1e-8)
    assert scaled == pytest.approx(first, rel=5e-3, abs=1e-4)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"cluster": np.arange(400) // 8}, "clusters"),
        ({"serial": np.arange(400)}, "times"),
        ({"quantile": 0.5}, "smooth likelihood"),
        ({"resistant": True}, "smooth likelihood"),
    ],
)
def test_the_rest_runs_where_nothing_can_be_simulated(options, reason):
    check = linear(np.random.default_rng(10), 400, 1, **options).check()
    assert reason in check.unavailable["bias"]
    assert {"dimension", "influence"} <= set(check.parts)
    assert "Not available" in repr(check)
    assert json.loads(json.dumps(check.to_dict(), allow_nan=False))["bias"] is None


def test_a_likelihood_with_no_simulator_says_what_it_needs():
    check = quiet(NORMAL, np.random.default_rng(11).normal(size=500)).check()
    assert set(check.unavailable) == {"bias", "expansions"}
    assert "Not checked" in check.verdict
    with pytest.raises(wilks.WilksError, match="simulate="):
        _ = check.corrected


def test_irregular_optima():
    x = np.random.default_rng(12).normal(size=200)
    bounded = wilks.Likelihood(normal, {"mu": 1, "sd": 1}, bounds={"mu": POSITIVE, "sd": POSITIVE})
    assert "on its bound" in quiet(bounded, x - 1).check().verdict
    assert "Firth" in regression(1.0 * (x > 0), [x], family="binomial").check().next_call
    assert "support" in quiet(dist.Uniform(), special.ndtr(x)).check().verdict
    assert "exactly" in regression(2 * x, [x]).check().verdict


def test_failed_refits_are_counted():
    x = np.linspace(-2, 2, 12)
    check = regression(np.array([0, 0, 0, 0, 1, 0, 1, 0, 1, 1, 1, 1]), [x], family="binomial").check()
    assert check.numbers["failed"] > 10
    assert f"{check.numbers['failed']:.0f} of 200" in check.problems["expansions"]


def test_seeds_and_bad_options():
    fit = logistic(np.random.default_rng(13), 200)
    assert fit.check().to_dict() == fit.check().to_dict() != fit.check(seed=1).to_dict()
    for options, words in (({"draws": 5}, "at least 20"), ({"draws": 2.5}, "whole number"), ({"seed": -1}, "seed=")):
        with pytest.raises(wilks.WilksError, match=words):
            fit.check(**options)

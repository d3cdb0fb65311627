"""Fits that are not a regular peak get the right answer or a named reason."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import wilks
from tests.support import NORMAL, POSITIVE, normal, note, poisson, quiet

RNG = np.random.default_rng


def test_tied_data_make_the_likelihood_unbounded():
    fit = quiet(NORMAL, [3.0] * 5)
    assert "'sd'" in note(fit, "unbounded")
    assert not fit.converged
    assert "NOT CONVERGED" in repr(fit)
    assert fit.interval("mu").ends == (wilks.End.FAILED,) * 2
    assert np.isnan(fit.test({"mu": 0}).p_value)


@pytest.mark.parametrize(
    "function", [lambda x, a: a * x, lambda x, a: np.log(a) + 0 * x, lambda x, a: normal(0 * x, 0, np.exp(-a))]
)
def test_a_likelihood_that_rises_for_ever_is_no_success(function):
    fit = quiet(wilks.Likelihood(function, {"a": 1}), [1.0, 2.0, 3.0])
    assert not fit.converged
    assert "'a'" in note(fit, "unbounded")


def test_an_iteration_limit_is_not_convergence(monkeypatch):
    monkeypatch.setattr("wilks.core.climb._ITERATIONS", 2)
    monkeypatch.setattr("wilks.core.search.look_elsewhere", lambda objective, start, optimum: optimum)
    with pytest.warns(wilks.WilksWarning, match="did not converge"):
        fit = wilks.fit(NORMAL, [10.0, 12.0, 17.0])
    assert not fit.converged
    assert fit.se().isna().all()


def test_degrees_of_freedom_that_run_to_infinity():
    x = RNG(0).uniform(size=60)
    model = wilks.Likelihood(
        lambda x, df, m, s: stats.t.logpdf(x, df, m, s),
        {"df": 5, "m": 0, "s": 1},
        bounds={"df": POSITIVE, "s": POSITIVE},
    )
    fit = quiet(model, x)
    assert "'df' goes to +inf" in note(fit, "no_optimum")
    assert_allclose(fit.params, [np.inf, x.mean(), x.std()], rtol=1e-5)
    lower, upper = fit.interval("df")
    at_lower = stats.t.logpdf(x, *stats.t.fit(x, f0=lower)).sum()
    assert_allclose([2 * (fit.loglik - at_lower), upper], [3.841459, np.inf], rtol=1e-4)


def test_an_unused_parameter_is_named():
    fit = quiet(wilks.Likelihood(lambda x, mu, spare: normal(x, mu, 1), {"mu": 0, "spare": 1}), [1.0, 2.0, 6.0])
    assert "'spare'" in note(fit, "not_identified")
    assert_allclose(fit.se("model"), [1 / np.sqrt(3), np.inf], rtol=1e-6)


@pytest.mark.parametrize("mean", [lambda a, b: a + b, lambda a, b: a * b, lambda a, b: a / b])
def test_a_ridge_in_a_likelihood_is_named(mean):
    x = RNG(0).normal(3, 2, 50)
    model = wilks.Likelihood(
        lambda x, a, b, sd: normal(x, mean(a, b), sd), {"a": 1, "b": 2, "sd": 1}, bounds={"sd": POSITIVE}
    )
    fit = quiet(model, x)
    assert "'a' and 'b'" in note(fit, "not_identified")
    assert_allclose(
        list(fit.interval(mean, method="profile")),
        list(wilks.fit(NORMAL, x).interval("mu", method="profile")),
        rtol=1e-5,
    )


@pytest.mark.parametrize("n", [100, 101])
def test_a_kinked_likelihood_gives_the_median(n):
    x = RNG(n).laplace(3, 2, n)
    model = wilks.Likelihood(
        lambda x, m, b: -np.log(2 * b) - np.abs(x - m) / b, {"m": 0, "b": 1}, bounds={"b": POSITIVE}
    )
    fit = wilks.fit(model, x)
    b = np.abs(x - np.median(x)).mean()
    assert fit.loglik == pytest.approx(-n * (np.log(2 * b) + 1), abs=1e-6)
    assert_allclose(fit.se(), b / np.sqrt(n), rtol=0.4)
    assert note(fit, "kink")


def test_the_edge_of_a_support():
    x = RNG(0).uniform(0, 2, 30)
    fit = quiet(wilks.Likelihood(lambda x, top: np.where(x <= top, -np.log(top), -np.inf), {"top": 5}), x)
    assert "'top'" in note(fit, "support")
    assert_allclose(list(fit.interval("top")), [x.max(), x.max() / 0.05 ** (1 / 30)], rtol=1e-6)
    with pytest.warns(wilks.WilksWarning, match="no Wald interval"):
        assert np.isnan(fit.interval("top", method="wald").lower)


def test_the_other_parameters_are_still_fitted_at_an_edge():
    x = 3 + RNG(0).exponential(2, 30)
    fit = quiet(
        wilks.Likelihood(lambda x, loc, s: np.where(x >= loc, (loc - x) / s - np.log(s), -np.inf), {"loc": 0, "s": 1}),
        x,
    )
    scale = x.mean() - x.min()
    assert_allclose(fit.params, [x.min(), scale], rtol=1e-4)
    ends = [
        optimize.brentq(lambda s: 60 * (np.log(s / scale) + scale / s - 1) - 3.841459, *span)
        for span in ((0.1, scale), (scale, 50))
    ]
    assert_allclose(list(fit.interval("s")), ends, rtol=1e-4)


@pytest.mark.parametrize("mean", [1e3, 1e6, 1e9])
def test_heavy_cancellation_costs_little_accuracy(mean):
    k = RNG(0).poisson(mean, 20)
    fit = wilks.fit(wilks.Likelihood(poisson, {"mu": 1}, bounds={"mu": POSITIVE}), k)
    se = np.sqrt(k.mean() / 20)
    assert fit.params["mu"] == pytest.approx(k.mean(), abs=1e-2 * se)
    assert fit.se("observed")["mu"] == pytest.approx(se, rel=1e-2)


def test_a_curve_computed_in_single_precision():
    t = np.linspace(0, 5, 40)
    y = 3 * np.exp(-t / 2) + RNG(0).normal(0, 0.1, 40)
    exact, rounded = (
        wilks.fit(
            wilks.Curve(lambda t, a, tau, kind=kind: (a * np.exp(-t / tau)).astype(kind), {"a": 1, "tau": 1}), (t, y)
        )
        for kind in (float, np.float32)
    )
    assert_allclose(rounded.params, exact.params, atol=1e-2 * exact.se().min())
    assert_allclose(rounded.se(), exact.se(), rtol=2e-2)


def test_a_profile_that_finds_a_better_optimum_restarts_the_fit():
    def two_hills(x, a):
        return np.logaddexp(-2 * a**2, 3 - 2 * (a - 2.2) ** 2) + 0 * x

    fit = wilks.fit(wilks.Likelihood(two_hills, {"a": -0.1}), [0.0])
    assert abs(fit.params["a"]) < 0.1
    with pytest.warns(wilks.WilksWarning, match="better optimum"):
        found = fit.interval("a", 0.99)
    assert fit.params["a"] == found.estimate == pytest.approx(2.2, abs=1e-3)
    assert note(fit, "restarted")


def test_a_fraction_can_end_on_its_upper_bound():
    model = wilks.Likelihood(
        lambda y, p: special.xlogy(y, p) + special.xlog1py(1 - y, -p), {"p": 0.5}, bounds={"p": (0, 1)}
    )
    fit = quiet(model, np.ones(10))
    assert fit.params["p"] == 1
    assert "upper bound" in note(fit, "at_bound")
    assert_allclose(list(fit.interval("p")), [np.exp(-3.841459 / 20), 1], rtol=1e-6)


@pytest.mark.parametrize("shape", [3e3, 1e4, 1e5])
@pytest.mark.parametrize("seed", range(3))
def test_strong_correlation_gives_right_errors_or_none(shape, seed):
    def gamma(x, k, s):
        return (k - 1) * np.log(x) - x / s - k * np.log(s) - special.gammaln(k)

    x = RNG(seed).gamma(shape, 0.01, 40)
    fit = quiet(wilks.Likelihood(gamma, {"k": shape, "s": 0.01}, bounds={"k": POSITIVE, "s": POSITIVE}), x)
    k, se = stats.gamma.fit(x, floc=0)[0], fit.se("observed")["k"]
    assert fit.params["k"] == pytest.approx(k, rel=5e-3)
    assert se == pytest.approx((40 * (special.polygamma(1, k) - 1 / k)) ** -0.5, rel=2e-2) or note(
        fit, "ill_conditioned"
    )
    falls = [2 * (fit.loglik - gamma(x, end, x.mean() / end).sum()) for end in fit.interval("k", method="profile")]
    assert_allclose(falls, 3.841459, rtol=1e-3)


@pytest.mark.parametrize(("origin", "scale", "start"), [(5e-21, 1e-21, 0), (1e13, 1, 1e13)])
def test_extreme_units_are_no_singularity(origin, scale, start):
    x = origin + scale * RNG(0).normal(size=30)
    fit = wilks.fit(wilks.Likelihood(normal, {"mu": start, "sd": 1}, bounds={"sd": POSITIVE}), x)
    assert fit.params["sd"] == pytest.approx((x - origin).std(), rel=1e-4, abs=0)


def test_a_line_far_from_zero_keeps_its_intervals():
    def lorentzian(x, height, centre, width):
        return height / (1 + ((x - centre) / width) ** 2)

    f = np.linspace(-5e3, 5e3, 80)
    y = lorentzian(f, 1, 300, 500) + 0.03 * RNG(0).normal(size=80)
    near, far = (
        wilks.fit(wilks.Curve(lorentzian, {"height": 1, "centre": o, "width": 1e3}), (o + f, y), sigma=0.03)
        for o in (0, 4.29e14)
    )
    assert_allclose(list(far.interval("height")), list(near.interval("height")), rtol=1e-3)


@pytest.mark.parametrize("start", [{"a": 1, "b": 1}, {"a": 1.5, "b": 0.5}])
def test_bounds_end_a_ridge(start):
    x = np.linspace(0, 10, 30)
    data = (x, 0.5 * x + 0.1 * RNG(0).normal(size=30))
    fit = quiet(wilks.Curve(lambda x, a, b: a * b * x, start, bounds={"a": (1, 2), "b": (0, 1)}), data, sigma=0.1)
    low, high = wilks.fit(wilks.Curve(lambda x, b: b * x, {"b": 1}), data, sigma=0.1).interval("b")
    assert note(fit, "not_identified")
    assert_allclose(list(fit.interval("b")), [low / 2, high], rtol=1e-5)


@pytest.mark.parametrize("seed", [0, 1, 6, 11, 19, 20])
def test_a_mixture_from_equal_starts(seed):
    def mixture(x, w, m1, s1, m2, s2):
        return np.log(w * np.exp(normal(x, m1, s1)) + (1 - w) * np.exp(normal(x, m2, s2)))

    rng = RNG(seed)
    x, bounds = np.r_[rng.normal(0, 1, 70), rng.normal(4, 0.7, 40)], {"w": (0, 1), "s1": POSITIVE, "s2": POSITIVE}
    fit = quiet(wilks.Likelihood(mixture, {"w": 0.5, "m1": 1, "s1": 1, "m2": 1, "s2": 1}, bounds=bounds), x)
    assert fit.converged
    assert fit.loglik >= mixture(x, 70 / 110, 0, 1, 4, 0.7).sum()


def test_the_place_of_a_step():
    x = np.arange(30.0)
    model = wilks.Curve(lambda x, a, b, k: np.where(x < k, a, b), {"a": 0, "b": 1, "k": 15})
    fit = quiet(model, (x, 2.0 * (x > 18) + 0.1 * RNG(0).normal(size=30)))
    assert_allclose(list(fit.interval("k")), [18, 19], atol=1e-6)


@pytest.mark.parametrize("seed", range(4))
def test_a_broken_line(seed):
    t = np.linspace(0, 10, 40)
    y = 1 + 0.5 * t - np.maximum(t - 6, 0) + 0.3 * RNG(seed).normal(size=40)
    fit = quiet(
        wilks.Curve(lambda x, a, b, c, k: a + b * x + c * np.maximum(x - k, 0), {"a": 0, "b": 1, "c": 1, "k": 5}),
        (t, y),
    )
    assert np.isfinite([list(found) for found in fit.summary().sets]).all()
    knots, upper = np.r_[np.linspace(4, 8, 2000), t[16:32]], fit.interval("a", method="profile").upper
    rss = min(np.linalg.lstsq(np.column_stack([t, np.maximum(t - k, 0)]), y - upper)[1][0] for k in knots)
    assert (rss - fit.statistics["rss"]) / fit.dispersion == pytest.approx(stats.f.ppf(0.95, 1, 36), rel=2e-2)


def test_a_delete_one_fit_that_runs_away_is_not_used():
    s = np.linspace(0.1, 1, 8)
    model = wilks.Curve(lambda s, v, k: v * s / (k + s), {"v": 5, "k": 5}, bounds={"v": POSITIVE, "k": POSITIVE})
    fits = [quiet(model, (s, 10 * s / (8 + s) + 0.05 * RNG(seed).normal(size=8))) for seed in range(6)]
    assert any("without one of the rows" in fit.interval("v").reason for fit in fits)
    assert not any(1e5 < fit.se()["v"] < np.inf for fit in fits)


def test_a_profile_that_finds_a_pole_leaves_the_fit_where_it_is():
    fit = wilks.fit(
        wilks.Likelihood(lambda x, a: -2 * a**2 + np.maximum(a - 0.9, 0) ** 3 * 1e3 + 0 * x, {"a": -0.1}), [0.0]
    )
    with pytest.warns(wilks.WilksWarning, match="stays at its local optimum"):
        found = fit.interval("a", 0.99)
    assert (fit.converged, found.estimate) == (True, pytest.approx(0, abs=1e-6))


@pytest.mark.parametrize(("n", "seed"), [(61, 0), (301, 1), (301, 2), (3001, 3), (3001, 4), (6001, 5)])
def test_a_kink_gives_the_same_errors_at_any_origin(n, seed):
    x = np.round(np.random.default_rng(seed).laplace(size=n), 1 if n < 100 else 9)
    own = wilks.Likelihood(
        lambda x, loc, scale: -np.log(scale) - np.abs(x - loc) / scale,
        {"loc": 1, "scale": 1},
        bounds={"scale": (0, None)},
    )
    for model in (wilks.dist.Laplace(), own):
        usual = wilks.fit(model, x).se()
        assert usual["loc"] == pytest.approx(n**-0.5, rel=0.5)
        for unit, origin in ((1, 5), (1370, 9)):
            assert (wilks.fit(model, unit * (x + origin)).se() / unit).tolist() == pytest.approx(
                usual.tolist(), rel=5e-3
            )


def test_a_width_that_collapses_onto_ties_is_no_estimate():
    fit = quiet(wilks.dist.StudentT(), [0.0, 3, -1, 0, -2, 1, 0, -1])
    with pytest.warns(wilks.WilksWarning):
        assert "local_optimum" in [note.kind for note in fit.notes]
    assert 0.5 < fit.params["scale"] < 2


def test_a_curve_far_along_a_run_to_infinity_does_not_seem_exact():
    x = [
        9781.968678565772,
        11066.081197837446,
        12693.505438033308,
        8136.300188975064,
        10924.974485687304,
        8461.738761950526,
        9625.10270274959,
        9374.308239415956,
    ]
    y = [
        -0.013234493270373755,
        0.326786667120338,
        0.18661845699415763,
        0.26964304225554137,
        0.2583784430600995,
        0.198939353900982,
        0.26224843102247636,
        0.1945021993391237,
    ]
    found = quiet("y = a * exp(-x / tau) + c", {"x": x, "y": y})
    with warnings.catch_warnings(action="ignore", category=wilks.WilksWarning):
        assert not found.interval("c").upper - found.interval("c").lower < 1e-3

"""Fits of distributions, against closed forms and against the same likelihoods written by hand."""

import pickle

import boost_histogram as bh
import hist
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, stats

import wilks
from benchmarks import optima
from tests.support import POSITIVE, note, quiet
from wilks import Parameter, dist

RNG = np.random.default_rng(0)
X = RNG.gamma(6, 0.7, 150)
WINDOW = (0, 12)
PEAK = dist.Extended(signal=dist.Normal(), background=dist.Exponential(), window=WINDOW)
TRUTH = dist.Extended(
    signal=dist.Normal(5, 0.4), background=dist.Exponential(4), window=WINDOW, yields={"signal": 150, "background": 600}
)
EVENTS = TRUTH.sample()
COLUMNS = ["estimate", "se", "lower", "upper"]


def assert_same(first, second, methods=("auto", "profile"), rtol=1e-4):
    for method in methods:
        assert_allclose(first.table(method=method)[COLUMNS], second.table(method=method)[COLUMNS], rtol=rtol)


@pytest.mark.slow
@pytest.mark.parametrize("name", optima.FAMILIES)
def test_no_fit_is_below_the_truth_or_scipy(name):
    for k in range(5 if name in ("CrystalBall", "NegativeBinomial") else 10):
        assert min(optima.trial(name, k)[1:]) > -1, k


LOCATED = [
    dist.Normal(),
    dist.StudentT(4),
    dist.Cauchy(),
    dist.Laplace(),
    dist.Logistic(),
    dist.GEV(0.1),
    dist.Uniform(),
]


@given(st.sampled_from(LOCATED), st.integers(-12, 12), st.sampled_from([0, -30, 1e5]))
def test_units_origin_and_row_order(model, exponent, origin):
    plain, moved = quiet(model, X).table(), quiet(model, (X[::-1] + origin) * 10.0**exponent).table()
    shift = origin * ~plain.index.isin(["sd", "scale"])[:, None]
    ends = ["estimate", "lower", "upper"]
    assert_allclose(moved[ends].to_numpy() / 10.0**exponent - shift, plain[ends], atol=2e-4)


@pytest.mark.parametrize("unit", [1e-12, 1e12])
@pytest.mark.parametrize("origin", [0, -30, 1e5])
def test_a_peak_follows_units_and_origin(unit, origin):
    ends = ["estimate", "lower", "upper"]
    model = dist.Extended(signal=dist.Normal(), background=dist.Exponential(), window=np.add(WINDOW, origin) * unit)
    moved = wilks.fit(model, (EVENTS[::-1] + origin) * unit).table()[ends].to_numpy()
    back = moved / np.c_[[1, 1, unit, unit, unit]] - np.c_[[0, 0, origin, 0, 0]]
    assert_allclose(back, wilks.fit(PEAK, EVENTS).table()[ends], rtol=1e-5)


@pytest.mark.parametrize("model", [dist.Gamma(), dist.Weibull(), dist.LogNormal(), PEAK], ids=repr)
def test_frequency_acts_as_repeated_rows(model):
    x = EVENTS if model is PEAK else X
    counts = np.arange(len(x)) % 3
    assert_same(wilks.fit(model, x, frequency=counts), wilks.fit(model, x.repeat(counts)))


def test_only_yields_follow_the_scale_of_weights():
    weights = np.random.default_rng(1).uniform(0.5, 2, len(EVENTS))
    plain, scaled = (wilks.fit(PEAK, EVENTS, weights=factor * weights) for factor in (1, 1e4))
    assert plain.params[:2].sum() == pytest.approx(weights.sum())
    assert_allclose(scaled.table()[COLUMNS] / np.c_[[1e4, 1e4, 1, 1, 1]], plain.table()[COLUMNS], rtol=1e-5)
    assert plain.interval("signal").reason == "the events have weights"
    total = wilks.fit(dist.Extended(all=dist.Uniform(), window=WINDOW), EVENTS, weights=weights)
    assert total.se("HC0")["all"] == pytest.approx(np.sqrt(weights @ weights), rel=1e-6)


def test_negative_weights_subtract():
    weights = np.where(np.arange(150) % 5, 1.0, -1.0)
    fit = wilks.fit(dist.Exponential(), X, weights=weights)
    assert fit.params["scale"] == pytest.approx(np.average(X, weights=weights))
    assert "30 rows" in note(fit, "negative_weights")


def test_a_window_against_scipy():
    def by_hand(x, mean, sd):
        return stats.truncnorm.logpdf(x, (2 - mean) / sd, (7 - mean) / sd, mean, sd)

    x = X[(X > 2) & (X < 7)]
    theirs = wilks.fit(wilks.Likelihood(by_hand, {"mean": 4, "sd": 2}, bounds={"sd": POSITIVE}), x)
    assert_same(wilks.fit(dist.Normal(), x, window=(2, 7)), theirs)
    assert_same(wilks.fit(dist.Truncated(dist.Normal(), (2, 7)), x), theirs)


def test_a_window_on_counts_includes_its_ends():
    k = np.array([1, 1, 1, 2, 2, 3, 1, 4, 1, 2])
    mu = optimize.brentq(lambda mu: mu / -np.expm1(-mu) - k.mean(), 0.1, 5)
    assert wilks.fit(dist.Poisson(), k, window=(1, None)).params["mu"] == pytest.approx(mu)


def test_every_kind_of_censoring_against_scipy():
    kind = np.arange(150) % 4
    low = np.choose(kind, [X, X, -np.inf, np.floor(X)])
    high = np.choose(kind, [X, np.inf, X, np.floor(X) + 1])
    a, _, scale = stats.gamma.fit(stats.CensoredData.interval_censored(low, high), floc=0)
    assert_allclose(wilks.fit(dist.Gamma(), dist.Censored(low, high)).params, [a, scale], rtol=1e-4)
    sides, kept = np.array(["", "Right", " left", ""])[kind], kind < 3
    assert_same(
        wilks.fit(dist.Gamma(), pd.DataFrame({"t": X, "side": sides})[kept], censored="side"),
        wilks.fit(dist.Gamma(), dist.Censored(low[kept], np.where(np.isinf(high), np.nan, high)[kept])),
    )


def test_equal_ranges_act_as_one_with_a_frequency():
    low = np.floor(dist.Weibull(1.5, 4).sample(5000))
    ends, counts = np.unique(low, return_counts=True)
    tallied = wilks.fit(dist.Weibull(), dist.Censored(ends, ends + 1), frequency=counts)
    assert_same(wilks.fit(dist.Weibull(), dist.Censored(low, low + 1)), tallied, ["profile", "wald"])


def test_a_censored_count_includes_its_limit():
    fit = wilks.fit(dist.Poisson(), [0] * 30 + [1] * 70, censored=[False] * 30 + [True] * 70)
    assert fit.params["mu"] == pytest.approx(-np.log(0.3))


def test_bins_are_integrated_over():
    counts, edges = np.histogram(EVENTS, 24, WINDOW)

    def by_hand(counts, low, high, signal, background, mean, sd, scale):
        peak = (stats.norm.cdf(high, mean, sd) - stats.norm.cdf(low, mean, sd)) / np.diff(
            stats.norm.cdf(WINDOW, mean, sd)
        )
        ground = (np.exp(-low / scale) - np.exp(-high / scale)) / -np.expm1(-12 / scale)
        return stats.poisson.logpmf(counts, signal * peak + background * ground)

    start = dict(signal=150, background=600, mean=5, sd=0.4, scale=4)
    theirs, ours = (
        wilks.fit(wilks.Likelihood(by_hand, start), (counts, edges[:-1], edges[1:])),
        wilks.fit(PEAK, (counts, edges)),
    )
    assert_same(ours, theirs, ["profile"])
    assert (ours.loglik, ours.n) == (pytest.approx(theirs.loglik), len(EVENTS))
    assert ours.interval("signal").method == "profile"


def test_histogram_objects():
    plain = wilks.fit(PEAK, np.histogram(EVENTS, 30, WINDOW))
    assert_same(wilks.fit(PEAK, bh.Histogram(bh.axis.Regular(30, *WINDOW)).fill(EVENTS)), plain)
    assert_same(wilks.fit(PEAK, hist.Hist.new.Reg(30, *WINDOW).Weight().fill(EVENTS)), plain)
    weights = np.random.default_rng(1).uniform(0.5, 2, len(EVENTS))
    weighted = hist.Hist.new.Reg(600, *WINDOW).Weight().fill(EVENTS, weight=weights)
    assert_same(wilks.fit(PEAK, weighted), wilks.fit(PEAK, EVENTS, weights=weights), ["auto"], rtol=0.02)
    k = np.random.default_rng(1).poisson(3, 200)
    for counts in (bh.Histogram(bh.axis.Integer(0, 40)).fill(k), np.histogram(k, np.arange(40))):
        assert wilks.fit(dist.Poisson(), counts).params["mu"] == pytest.approx(k.mean())


def test_yields_count_the_window_when_the_histogram_is_narrower():
    model = dist.Extended(flat=dist.Uniform(), window=(0, 10))
    assert wilks.fit(model, ([30, 20], [0, 2, 4])).params["flat"] == pytest.approx(125)


def test_no_events_still_give_a_limit():
    model = dist.Extended(signal=dist.Normal(5, 1), background=dist.Uniform(), window=WINDOW, yields={"background": 3})
    for nothing in ([], np.histogram([], 6, WINDOW)):
        assert tuple(quiet(model, nothing).interval("signal")) == (0, pytest.approx(stats.chi2.ppf(0.95, 1) / 2))


def test_a_measurement_adds_its_variance_to_every_sandwich():
    fit = wilks.fit(dist.Normal(Parameter(measured=(3, 0.1)), sd=1), X)
    mean = (X.sum() + 300) / 250
    assert fit.params["mean"] == pytest.approx(mean)
    assert fit.se("model")["mean"] == pytest.approx(250**-0.5, rel=1e-6)
    assert fit.se("HC0")["mean"] == pytest.approx(np.sqrt(((X - mean) ** 2).sum() + 100) / 250, rel=1e-6)
    assert fit.loglik == pytest.approx(stats.norm.logpdf(X, mean).sum() + stats.norm.logpdf(3, mean, 0.1))


def test_counting():
    fit = wilks.fit(dist.Counting(background=Parameter(measured=(10, 2))), 25)
    assert fit.se()["signal"] == pytest.approx(np.sqrt(25 + 4), rel=1e-6)
    strength = Parameter("strength")
    models = {k: dist.Counting(signal=signal * strength, background=0) for k, signal in (("a", 5), ("b", 15))}
    fit = wilks.fit(models, {"a": 9, "b": 21})
    assert (fit.params["strength"], fit.se()["strength"]) == (pytest.approx(1.5), pytest.approx(30**0.5 / 20, rel=1e-6))


def test_shared_parameters():
    a, b, sd = X[:50], X[50:] + 3, Parameter("sd")
    pooled = wilks.fit({"a": dist.Normal(sd=sd), "b": dist.Normal(sd=sd)}, {"a": a, "b": b})
    assert pooled.params.to_dict() == pytest.approx(
        {"a.mean": a.mean(), "sd": np.sqrt((50 * a.var() + 100 * b.var()) / 150), "b.mean": b.mean()}
    )
    assert pooled.interval(lambda a_mean, b_mean: b_mean - a_mean).estimate == pytest.approx(b.mean() - a.mean())
    apart = wilks.fit({"a": dist.Normal(), "b": dist.Normal()}, {"a": a, "b": b})
    test = wilks.compare(pooled, apart, method="profile")
    assert test.statistic == pytest.approx(2 * (apart.loglik - pooled.loglik), rel=1e-5)
    assert pooled.distribution["b"].cdf(b.mean()) == pytest.approx(0.5)


@pytest.mark.parametrize(("count", "size"), [(3, 40), (6, 900), (45, 30)])
def test_many_samples_act_as_one_likelihood_of_all_rows(count, size):
    rng, shape = np.random.default_rng(count), Parameter("shape")
    data = {f"lot{k}": (1 + k / count) * rng.weibull(1.7, size) for k in range(count)}
    models = {key: dist.Weibull(shape=shape) for key in data} | {"lot1": dist.Exponential()}
    fit, x, lot = wilks.fit(models, data), np.concatenate(list(data.values())), np.arange(count).repeat(size)
    assert fit.se("HC3")["lot1.scale"] == pytest.approx(
        wilks.fit(dist.Exponential(), data["lot1"]).se("HC3")["scale"], rel=1e-3
    )

    # The sandwich of the other lots, from the scores and curvature of shape k and scales s written out.
    k, s = fit.params["shape"], fit.params[[f"lot{j}.scale" for j in range(count)]].to_numpy()[lot]
    logs, mine = np.log(x / s), np.delete(lot[:, None] == np.arange(count), 1, 1)
    z, kept = np.exp(k * logs), lot != 1
    scores = np.c_[(1 / k + logs * (1 - z)) * kept, mine * (k * (z - 1) / s)[:, None]]
    information = np.diag(np.r_[(1 / k**2 + z * logs**2) @ kept, (k * (z * (k + 1) - 1) / s**2) @ mine])
    information[0, 1:] = information[1:, 0] = (1 - z - k * z * logs) / s @ mine
    moves = np.linalg.solve(information, scores.T)
    assert_allclose(moves.sum(1), 0, atol=1e-6)
    assert_allclose(fit.se("HC0").drop("lot1.scale"), np.linalg.norm(moves, axis=1), rtol=1e-4)
    if size * count < 200:
        assert_allclose(fit.se(), fit.se("refit") * np.sqrt(len(x) / (len(x) - 1)), rtol=1e-4)


def test_comparisons():
    small, large = wilks.fit(dist.Gamma(shape=5), X), wilks.fit(dist.Gamma(), X)
    assert wilks.compare(small, large).p_value == pytest.approx(large.test({"shape": 5}).p_value)
    with pytest.raises(wilks.WilksError, match="not a special case"):
        wilks.compare(large, small)
    with pytest.raises(wilks.WilksError, match="No chi-square"):
        wilks.compare(wilks.fit(dist.Normal(), X), quiet(dist.Mixture(dist.Normal(), 2), X), "profile")
    with pytest.raises(wilks.WilksError, match=r"'signal\.mean' and 'signal\.sd' cannot be identified"):
        wilks.fit(PEAK, EVENTS).test({"signal": 0})


def test_a_moving_end_has_no_wald_interval():
    with pytest.warns(wilks.WilksWarning, match="support of the data depends on 'upper'"):
        fit = wilks.fit(dist.Uniform(0), X)
    assert tuple(fit.interval("upper")) == (pytest.approx(X.max()), pytest.approx(X.max() * 20 ** (1 / 150)))
    with pytest.warns(wilks.WilksWarning, match="no Wald interval"):
        assert np.isnan(fit.interval("upper", method="wald").upper)
    steep = quiet(dist.GEV(), dist.GEV(-0.7, 0, 1).sample(300))
    assert note(steep, "support")
    assert steep.se().isna().all()


def test_a_bound_that_keeps_the_pole_away_leaves_a_fit():
    x = 10 + dist.Gamma(0.3, 5).sample(100)
    assert note(quiet(dist.Shifted(dist.Gamma()), x), "unbounded")
    assert quiet(dist.Shifted(dist.Gamma(), Parameter(bounds=(None, 9.999))), x).converged


def test_shapes_that_go_to_infinity():
    flat, even = np.linspace(0, 1, 100), np.resize([2, 3, 4], 90)
    for fit, limit in (
        (quiet(dist.StudentT(), flat), dist.Normal()),
        (quiet(dist.NegativeBinomial(), even), dist.Poisson()),
    ):
        assert np.isinf(fit.params).sum() == 1
        assert fit.loglik == pytest.approx(wilks.fit(limit, even if limit.discrete else flat).loglik, abs=1e-6)


def test_a_flat_background_keeps_its_intervals():
    x = np.r_[dist.Normal(5, 0.3).sample(150), np.linspace(0, 1, 1500) ** 0.95 * 12]
    fit = quiet(PEAK, x)
    found = fit.interval("background.scale")
    assert (fit.converged, found.estimate, found.upper) == (False, np.inf, np.inf)
    held = dist.Extended(signal=dist.Normal(), background=dist.Exponential(found.lower), window=WINDOW)
    assert 2 * (fit.loglik - quiet(held, x).loglik) == pytest.approx(3.841459, rel=1e-4)
    assert fit.test({"background.scale": found.lower}).p_value == pytest.approx(0.05, rel=1e-4)
    assert np.isfinite(fit.se()["signal"])


def test_a_reciprocal_parameter_is_shown_as_itself():
    x = dist.StudentT(4, 0, 1).sample(500)
    ours, plain = wilks.fit(dist.StudentT(), x), wilks.fit(dist.StudentT(Parameter(start=4)), x)
    assert_same(ours, plain, ["profile", "wald"])
    assert_allclose(ours.cov("HC0"), plain.cov("HC0"), rtol=1e-4)
    assert_allclose(ours.influence(), plain.influence(), rtol=0.1, atol=1e-4)
    for what in ("df * scale", lambda df: np.log(df)):
        assert_allclose(*(tuple(fit.interval(what, method="profile")) for fit in (ours, plain)), rtol=1e-5)
    null, small = {"df": 3, "loc": 0}, wilks.fit(dist.StudentT(3, 0), x)
    p = plain.test(null, "profile").p_value
    assert (ours.test(null, "profile").p_value, wilks.compare(small, ours, "profile").p_value) == pytest.approx(
        (p, p), rel=1e-4
    )


def test_a_free_crystal_ball_on_a_background_always_has_a_yield():
    shapes, window = {"signal": dist.CrystalBall(125, 1.5, 1.5, 3), "background": dist.Exponential(30)}, (100, 160)
    truth = dist.Extended(**shapes, window=window, yields={"signal": 500, "background": 2000})
    model = dist.Extended(signal=dist.CrystalBall(), background=dist.Exponential(), window=window)
    for seed in (0, 7):
        assert 500 in quiet(model, truth.sample(seed=seed)).interval("signal", level=0.999)


def test_a_censored_uniform():
    fit = wilks.fit(dist.Uniform(lower=0), [1, 2, 3, 4, 5, 5, 5], censored=[0, 0, 0, 0, 1, 1, 1])
    assert fit.params["upper"] == pytest.approx(8.75)
    k = np.repeat([2.0, 3, 4, 5], [5, 20, 20, 10])
    assert_allclose(wilks.fit(dist.Uniform(), dist.Censored(k, k + 1)).params, [2.75, 5.5], rtol=1e-6)


def test_a_large_gamma_shape_has_standard_errors():
    fit = wilks.fit(dist.Gamma(), dist.Gamma(3e4, 2).sample(200))
    assert fit.se("observed")["shape"] == pytest.approx(fit.params["shape"] * np.sqrt(2 / 200), rel=2e-3)


@pytest.mark.parametrize(
    ("truth", "model"),
    [
        (dist.Cauchy(1, 2), dist.Cauchy()),
        (dist.LogNormal(0, 3), dist.LogNormal()),
        (dist.Gamma(0.5, 2), dist.Gamma()),
        (dist.NegativeBinomial(20, 2), dist.NegativeBinomial()),
        (dist.Mixture(dist.Normal(0, 1), dist.Normal(0.5, 1e-3), weights=[0.99, 0.01]), dist.Mixture(dist.Normal(), 2)),
        (dist.Mixture(dist.Normal(0.3, 1e-6), dist.Uniform(0, 1), weights=[2e-4, 1 - 2e-4]), None),
    ],
    ids=lambda model: repr(model)[:20],
)
def test_condensed_rows_give_the_answer_of_all_rows(truth, model):
    x = truth.sample(60_000)
    fit = wilks.fit(model or dist.Mixture(*truth.parts.values()), x)
    assert fit.loglik == pytest.approx(fit.distribution.logpdf(x).sum(), abs=1e-6)
    optimum = fit._analysis.optimum
    at = optimum.objective.expand(optimum.theta[None], np.ones((1, len(x))), optimum.at.steps)
    assert at.gradient[0] @ np.linalg.solve(at.curvature[0], at.gradient[0]) < 3e-4**2
    assert_allclose(at.curvature[0].diagonal(), optimum.at.curvature[0].diagonal(), rtol=1e-4)
    assert fit.loglik > truth.logpdf(x).sum()


def test_peaks_are_found_without_start_values():
    peaks = {"a": dist.Normal(2.5, 0.2), "b": dist.Normal(5, 0.03), "c": dist.Normal(7.5, 0.25)}
    yields = {"a": 5000, "b": 300, "c": 1500, "ground": 40_000}
    x = dist.Extended(**peaks, ground=dist.Exponential(3), window=(0, 10), yields=yields).sample()
    model = dist.Extended(a=dist.Normal(), b=dist.Normal(), c=dist.Normal(), ground=dist.Exponential(), window=(0, 10))
    for data in (x, np.histogram(x, 400, (0, 10))):
        assert_allclose(wilks.fit(model, data).params[["a.mean", "b.mean", "c.mean"]], [2.5, 5, 7.5], atol=0.04)


def test_a_missed_peak_is_a_finding():
    for data in (EVENTS, np.histogram(EVENTS, 40, WINDOW)):
        with pytest.warns(wilks.WilksWarning, match="Lack of fit"):
            wilks.fit(dist.Extended(background=dist.Exponential(), window=WINDOW), data)


def test_the_method_of_moments():
    fit = wilks.fit(dist.Gamma(), X, estimator="moments")
    assert_allclose(fit.params, [X.mean() ** 2 / X.var(), X.var() / X.mean()], rtol=1e-7)
    influence = X.var() / X.mean() * (((X - X.mean()) ** 2 - X.var()) / X.var() - (X - X.mean()) / X.mean())
    assert fit.se("HC0")["scale"] == pytest.approx(influence.std() / np.sqrt(150), rel=1e-4)
    assert np.isnan(fit.aic)
    # Rounding ends this search at about 1e-5 of a standard error.
    t = dist.StudentT(12, 0, 1).sample(3000)
    assert quiet(dist.StudentT(), t, estimator="moments").params["df"] == pytest.approx(
        4 + 6 / stats.kurtosis(t), rel=1e-5
    )
    assert wilks.fit(dist.Normal(mean=0), X, estimator="moments").params["sd"] == pytest.approx(np.sqrt(X @ X / 150))
    with pytest.raises(wilks.WilksError, match="finite moments"):
        wilks.fit(dist.Cauchy(), X, estimator="moments")


def test_scipy_distributions():
    assert_allclose(wilks.fit(stats.gumbel_r, X).params, stats.gumbel_r.fit(X), rtol=1e-7)
    assert_same(wilks.fit(dist.Scipy(stats.weibull_min, loc=0), X), wilks.fit(dist.Weibull(), X))
    assert wilks.fit(stats.geom, [1, 1, 2, 5, 3, 1, 2, 1]).params["p"] == pytest.approx(0.5)


def test_missing_values_are_dropped_and_counted():
    with pytest.warns(wilks.WilksWarning, match="2 of 152 rows dropped"):
        fit = wilks.fit(dist.Gamma(), pd.Series([*X, None, np.nan]))
    assert (fit.n, fit.dropped) == (150, 2)


def test_fits_pickle():
    for fit in (
        wilks.fit(PEAK, EVENTS),
        wilks.fit(dist.Gamma(), X**3, resistant=True),
        wilks.fit(dist.Gamma(), X, estimator="moments"),
        wilks.fit(dist.MultivariateNormal(), X.reshape(-1, 2)),
        wilks.fit("y ~ 1", {"y": np.round(X)}, family="poisson", resistant=True),
    ):
        assert_same(pickle.loads(pickle.dumps(fit)), fit, ["auto"])


@pytest.mark.parametrize(
    ("model", "data", "options", "message"),
    [
        (dist.Gamma(), [1, 2, 0, -3], {}, r"2 values lie outside the support .* The first is 0 in row 3 \(index 2\)"),
        (dist.Poisson(), [1, 2.5], {}, "1 value lies outside .* whole numbers .* 2.5 in row 2"),
        (dist.Binomial(3), [1, 4], {}, "up to 3. The first is 4"),
        (dist.Beta(), [0.5, 1], {}, "above 0 and below 1"),
        (dist.Uniform(0), [1, -1], {}, "The first is -1"),
        (dist.Scipy(stats.gamma, loc=0), [1, -1, 2], {}, "1 value lies outside"),
        (dist.Weibull(), [1, -1, 2], {"censored": [0, 1, 0]}, "The first is -1 in row 2"),
        (PEAK, [1, 13, 5, 14], {}, r"2 values lie outside the window \(0, 12\). The first is 13 in row 2"),
        (PEAK, ([3, 4, 5], [0, 6, 12, 18]), {}, r"1 bin outside the window .* bin 3 \(12 to 18\)"),
        (dist.Mixture(dist.Uniform(0, 1), dist.Uniform(2, 3)), [0.5, 1.5, 2.5], {}, "The first is 1.5"),
        (dist.Normal(), [1, np.inf], {}, "not finite in 1 row"),
        (dist.Normal(), [], {}, "empty"),
        (dist.Normal(), [3, 3, 3], {}, "unbounded"),
        (dist.Normal(), ["1", "b"], {}, "must hold numbers"),
        (dist.Normal(), np.ones((4, 2)), {}, "one column of values"),
        (dist.Normal(), ([1, 2], [0, 1]), {}, "one more edge than counts"),
        (dist.Normal(), ([0.2, 0.8], [0, 1, 2]), {}, "density=True"),
        (dist.Normal(), ([1, 2], [0, 2, 1]), {}, "edges must rise"),
        (dist.Normal(), ([0, 0], [0, 1, 2]), {}, "histogram is empty"),
        (dist.Normal(), ([1, 2], [0, 1, 2]), {"weights": [1, 2]}, "does not apply to a histogram"),
        (dist.Normal(), dist.Censored([1, 3], [2, 2]), {}, "lower end is above the upper end in 1 row"),
        (dist.Weibull(), [1, 2], {"censored": [1, 2]}, "censored= is 2 in row 2"),
        (dist.Normal(), X, {"family": "poisson"}, "family= does not apply"),
        (dist.Normal(0, 1), X, {}, "nothing to fit"),
        (dist.Normal(sd=Parameter(start=-1)), X, {}, "Check its start and bounds"),
        (dist.Normal(Parameter("sd")), X, {}, "Two parameters would be named 'sd'"),
        (dist.Normal(Parameter("a", start=1), Parameter("a", start=2)), X, {}, "different values of start="),
        (dist.Normal(2 * Parameter()), X, {}, "needs a name"),
        ({"a": dist.Normal()}, {"b": X}, {}, "dict of data"),
        ({"a": dist.Gamma()}, {"a": [1, -1]}, {}, "In 'a': 1 value lies"),
        ("y ~ 1", {"y": X}, {"censored": X > 3}, "only to a distribution"),
    ],
)
def test_bad_input(model, data, options, message):
    with pytest.raises(wilks.WilksError, match=message):
        wilks.fit(model, data, **options)

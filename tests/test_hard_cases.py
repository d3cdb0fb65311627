"""The answers and tolerances are those in the docstrings of hard_cases.py."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import wilks
from tests import hard_cases as hard
from tests.support import LINE, POSITIVE, decay, normal, note, poisson, quiet
from wilks import dist


def test_yield_at_limit():
    d = hard.yield_at_limit()
    model = wilks.Likelihood(lambda n, s, b: poisson(n, s + b), {"s": 1}, bounds={"s": POSITIVE}, fixed={"b": d["b"]})
    with pytest.warns(wilks.WilksWarning, match="'s' is at its lower bound"):
        fit = wilks.fit(model, d["n"])
    assert fit.params["s"] == 0
    assert np.isnan(fit.se()["s"])
    assert fit.interval("s").ends == (wilks.End.AT_BOUND, wilks.End.FOUND)
    assert_allclose(list(fit.interval("s")), [0, 5.347854], rtol=1e-5)
    assert_allclose(list(fit.interval("s", stats.chi2.cdf(1, 1))), [0, 1.874393], rtol=1e-5)


@pytest.mark.parametrize("bounds", [None, {"a": POSITIVE, "tau": POSITIVE}])
def test_nanosecond_decay(bounds):
    d = hard.nanosecond_decay()
    fit = wilks.fit(wilks.Curve(decay, {"a": 1e-12, "tau": 1e-8}, bounds=bounds), (d["t"], d["y"]), sigma=d["sigma"])
    assert_allclose(fit.params, [2.984562e-12, 5.028033e-9], rtol=1e-4)
    assert_allclose(fit.se(), [2.904e-14, 7.32e-11], rtol=2e-2)
    assert fit.statistics["chi2"] == pytest.approx(42.0621, abs=1e-4)


def test_stated_error_bars():
    d = hard.stated_error_bars()
    curve = wilks.fit(LINE, (d["x"], d["y"]), sigma=d["sigma"])
    for fit in (curve, wilks.fit("y ~ x", d, sigma="sigma")):
        assert_allclose([fit.params.iloc[1], fit.se().iloc[1]], [0.487091, 0.0717137], rtol=1e-5)
        assert (round(fit.statistics["chi2"], 4), fit.statistics["df"]) == (0.0714, 4)
        assert "Noise: stated" in repr(fit)
    assert "Noise: estimated" in repr(wilks.fit("y ~ x", d))


def test_redundant_parameters():
    d = hard.redundant_parameters()
    model = wilks.Curve(lambda x, a, b, k: a * np.exp(b - k * x), {"a": 1, "b": 0, "k": 1})
    with pytest.warns(wilks.WilksWarning, match="'a' and 'b' are not separately identified"):
        fit = wilks.fit(model, (d["x"], d["y"]), sigma=d["sigma"])
    assert fit.params["k"] == pytest.approx(0.790708, rel=1e-5)
    assert fit.se()["k"] == pytest.approx(0.0186, rel=3e-2)
    assert list(fit.interval("a")) == [-np.inf, np.inf]
    product = fit.interval(lambda a, b: a * np.exp(b))
    plain = wilks.fit(
        wilks.Curve(lambda x, a, k: a * np.exp(-k * x), {"a": 1, "k": 1}), (d["x"], d["y"]), sigma=d["sigma"]
    )
    assert_allclose([product.estimate, *product], [1.995905, *plain.interval("a")], rtol=1e-5)


@pytest.mark.parametrize("stated", [True, False])
def test_wrong_local_optimum(stated):
    d = hard.wrong_local_optimum()
    model = wilks.Curve(lambda x, a, w: a * np.sin(w * x), dict(zip("aw", d["start"])))
    fit = wilks.fit(model, (d["x"], d["y"]), sigma=d["sigma"] if stated else None)
    assert_allclose(fit.params, [1.021260, 2.992338], rtol=1e-5)


def test_small_logit():
    fit = wilks.fit("y ~ g", hard.small_logit(), family="binomial")
    assert fit.params["g"] == pytest.approx(np.log(28))
    assert_allclose(list(fit.interval("g", method="profile")), [1.371836, 6.374320], atol=1e-4)


@pytest.mark.parametrize("by_hand", [False, True])
def test_quasi_separation(by_hand):
    model = wilks.Likelihood(
        lambda data, a, g: data.y * (a + g * data.g) - np.logaddexp(0, a + g * data.g), {"a": 0, "g": 0}
    )
    with pytest.warns(wilks.WilksWarning, match="'g'"):
        fit = (
            wilks.fit(model, hard.quasi_separation())
            if by_hand
            else wilks.fit("y ~ g", hard.quasi_separation(), family="binomial")
        )
    assert not fit.converged
    assert_allclose(fit.params, [np.log(8 / 12), np.inf])
    assert_allclose(list(fit.interval("g")), [1.790053, np.inf], rtol=1e-4)
    assert "no upper limit on 'g'" in note(fit, "no_limit")
    test = fit.test({"g": 0})
    assert_allclose([test.statistic, test.p_value], [13.46023, 2.4367e-4], rtol=1e-4)


def test_collinear_columns():
    with pytest.warns(wilks.WilksWarning, match="'fahrenheit' is collinear with 'Intercept' and 'celsius'"):
        fit = wilks.fit("y ~ celsius + fahrenheit + z", hard.collinear_columns())
    assert_allclose(fit.params[1:], [0.3214053, np.nan, 0.8530606], rtol=1e-5)
    assert fit.se("model")["z"] == pytest.approx(0.163172, rel=1e-5)


def test_timestamp_covariate():
    d = hard.timestamp_covariate()
    curve = wilks.fit(wilks.Curve(lambda x, a, t: a + t * x, {"a": 0, "t": 0}), (d["t"], d["y"]))
    for fit in (wilks.fit("y ~ t", d), curve):
        assert_allclose([fit.params["t"], fit.se("model")["t"]], [0.0969842, 0.0077136], rtol=1e-5)
    model = wilks.Likelihood(
        lambda t, y, a, b, sd: normal(y, a + b * t, sd), {"a": 0, "b": 0, "sd": 1}, bounds={"sd": POSITIVE}
    )
    assert wilks.fit(model, (d["t"], d["y"])).params["b"] == pytest.approx(0.0969842, rel=1e-5)


def test_dose_response():
    d = hard.dose_response()
    start = {"lo": 0, "hi": 100, "ic50": 1e-6, "h": 1}
    fit = wilks.fit(
        wilks.Curve(lambda c, lo, hi, ic50, h: lo + (hi - lo) / (1 + (c / ic50) ** h), start), (d["conc"], d["y"])
    )
    half, ninety = (fit.interval(what, method="profile") for what in ("ic50", lambda ic50, h: ic50 * 9 ** (1 / h)))
    assert_allclose([half.estimate, *half], [2.35956e-7, 1.901225e-7, 2.953138e-7], rtol=1e-4)
    assert_allclose([ninety.estimate, *ninety], [2.16734e-6, 1.318946e-6, 4.111944e-6], rtol=1e-4)


def test_misspecified_variance():
    fit = wilks.fit(wilks.Likelihood(lambda x, mu: normal(x, mu, 1), {"mu": 0}), hard.misspecified_variance()["x"])
    assert_allclose([fit.params["mu"], fit.se("HC0")["mu"]], [-0.0913550, 0.2114623], rtol=1e-5)
    assert "'mu' is 3 times the model-based" in note(fit, "misspecified")


def test_unbounded_likelihood():
    def weibull(x, shape, loc, scale):
        z = (x - loc) / scale
        return np.log(shape / scale) + (shape - 1) * np.log(z) - z**shape

    model = wilks.Likelihood(weibull, {"shape": 1, "loc": 9, "scale": 5}, bounds={"shape": POSITIVE, "scale": POSITIVE})
    fit = quiet(model, hard.unbounded_likelihood()["x"])
    assert "'loc' approaches 10.000831" in note(fit, "unbounded")
    assert not fit.converged
    assert fit.table()[["se", "lower", "upper", "p_value"]].isna().all(axis=None)


def test_glm_hc3():
    fit = quiet("y ~ x", hard.glm_hc3(), family="poisson")
    assert_allclose([fit.se(kind)["x"] for kind in ("HC0", "HC1", "HC3")], [0.0696932, 0.0734631, 0.1706536], rtol=1e-5)


def test_clusters_with_missing_rows():
    with pytest.warns(wilks.WilksWarning, match="3 of 60 rows dropped"):
        fit = wilks.fit("y ~ x", hard.clusters_with_missing_rows(), cluster="site")
    assert (fit.n, fit.dropped) == (57, 3)
    assert_allclose([fit.params["x"], fit.se("CR1")["x"]], [0.5815373, 0.2463029], rtol=1e-5)


def test_quasi_separation_with_firth():
    fit = wilks.fit("y ~ g", hard.quasi_separation(), family="binomial", penalty=wilks.Firth())
    assert fit.params["g"] == pytest.approx(3.430185, rel=1e-6)


def test_few_clusters():
    found = wilks.fit("y ~ d", hard.few_clusters(), cluster="g").interval("d")
    assert found.estimate == pytest.approx(0.9136699, rel=1e-6)
    assert found.lower < -0.94169 < 2.76903 < found.upper


@pytest.mark.slow
def test_few_clusters_hold_their_size():
    fits = [wilks.fit("y ~ d", hard.few_clusters(seed), cluster="g") for seed in range(1000, 3000)]
    assert np.mean([fit.test("d").p_value < 0.05 for fit in fits]) <= 0.065
    assert 0.035 <= np.mean([fit.test("d", cov="CR2").p_value < 0.05 for fit in fits]) <= 0.065


def test_exposure_in_prediction():
    d = hard.exposure_in_prediction()
    fit = wilks.fit("y ~ g + offset(log(exposure))", d, family="poisson")
    assert_allclose([fit.predict().iloc[0, 0], fit.predict(d).iloc[0, 0]], 13.004939, rtol=1e-6)
    assert fit.predict({"g": [0]}, offset=False).iloc[0, 0] == pytest.approx(0.01019238, rel=1e-6)
    with pytest.raises(wilks.WilksError, match="'exposure', which the offset needs"):
        fit.predict({"g": [0]})


@pytest.mark.parametrize("x", ["x", "center(x)", "scale(x)", "I(x - np.mean(x))"])
def test_formula_new_data(x):
    fit = wilks.fit(f"y ~ {x} + g", hard.formula_new_data())
    assert fit.predict({"x": [9], "g": ["a"]}).iloc[0, 0] == pytest.approx(6.5378024, rel=1e-6)
    with pytest.raises(wilks.WilksError, match=r"'g' is 'd' in row 1 .*'a', 'b' and 'c'"):
        fit.predict({"x": [9], "g": ["d"]})


def test_clinic_counts():
    formula = "visits ~ treated + age + offset(log(years))"
    fit = wilks.fit(formula, hard.clinic_counts(), family="poisson", cluster="clinic")
    row = fit.table(cov="refit").loc["treated", ["estimate", "se", "df", "p_value"]]
    assert_allclose(row.astype(float), [-0.2423948, 0.2393085, 11, 0.33287], rtol=1e-4)
    assert fit.test("treated").p_value > 0.3
    with pytest.warns(wilks.WilksWarning, match="overdispersion"):
        wilks.fit(formula, hard.clinic_counts(), family="poisson")


def test_errors_in_x():
    d = hard.errors_in_x()
    line = wilks.Curve(lambda x, a, b: a + b * x, {"a": 0, "b": 1})
    assert wilks.fit(line, (d["x"], d["y"]), sigma=d["sy"], sigma_x=d["sx"]).params["b"] == pytest.approx(
        2.12583, rel=1e-4
    )


def test_a_scale_that_collapses_with_its_coefficients_is_unbounded():
    start = {"a": 0, "b": 0.5, "s": 1}
    model = wilks.Likelihood(lambda x, y, a, b, s: normal(y, a + b * x, s), start, bounds={"s": POSITIVE})
    fit = quiet(model, {"x": np.linspace(-1, 2, 5), "y": np.zeros(5)})
    assert "as 's' approaches" in note(fit, "unbounded")
    assert not fit.converged


def test_counting_at_its_limit():
    d = hard.yield_at_limit()
    fit = quiet(dist.Counting(background=d["b"]), d["n"])
    assert note(fit, "at_bound")
    assert_allclose(tuple(fit.interval("signal", method="profile")), [0, 5.347854], rtol=1e-5)


def test_a_limit_from_no_events():
    d = hard.zero_count_limit()
    fit = quiet(dist.Counting(background=d["b"]), d["n"])
    assert fit.limit("signal").upper == pytest.approx(np.log(20), abs=1e-5)
    with pytest.warns(wilks.WilksWarning, match="too few counts"):
        fit.limit("signal", method="asymptotic")


def test_a_free_width_fits_the_bump_no_worse():
    d = hard.bump_hunt()
    held, free = (
        quiet(dist.Extended(signal=dist.Normal(sd=sd), background=dist.Exponential(), window=d["window"]), d["x"])
        for sd in (1.5, None)
    )
    assert free.loglik >= held.loglik


def test_the_limit_and_significance_of_a_bump():
    d = hard.bump_hunt()
    model = dist.Extended(signal=dist.Normal(125, 1.5), background=dist.Exponential(), window=d["window"])
    fit = wilks.fit(model, d["x"])
    limit, found = fit.limit("signal"), fit.significance("signal", scan={"signal.mean": (105, 155)}, draws=400)
    assert_allclose([limit.upper, limit.expected], [85.84, 29.56], rtol=1e-2)
    assert_allclose([found.statistic, found.local_z], [14.837, 3.852], atol=0.01)
    assert found.global_p == pytest.approx(0.0025, rel=0.3)


@pytest.mark.parametrize("seed", [1065, 1229, 1262])
def test_components_that_coincide_are_an_optimum(seed):
    x, unit = hard.mixture_null(seed)["x"], dist.Normal(sd=1)
    assert wilks.compare(wilks.fit(unit, x), quiet(dist.Mixture(unit, 2), x)).p_value == 1


def test_one_component_against_two():
    x, unit = hard.mixture_null()["x"], dist.Normal(sd=1)
    test = wilks.compare(wilks.fit(unit, x), quiet(dist.Mixture(unit, 2), x), draws=19)
    assert (test.method, test.p_value > 0.05) == ("neyman", True)


def test_weighted_events():
    d = hard.weighted_unbinned()
    for scale in (1, 1e-3):
        fit = wilks.fit(dist.Exponential(), d["x"], weights=scale * d["w"])
        assert_allclose([fit.params["scale"], fit.se("HC0")["scale"]], [1.874603, 0.0960170], rtol=1e-4)


@pytest.mark.parametrize("model", [stats.weibull_min, dist.Shifted(dist.Weibull())], ids=["scipy", "shifted"])
def test_a_weibull_with_a_free_threshold(model):
    with pytest.warns(wilks.WilksWarning, match=r"unbounded.*'loc', approaches the value 10\.000831"):
        fit = wilks.fit(model, hard.unbounded_likelihood()["x"])
    assert not fit.converged
    assert fit.table(method="wald")[["se", "lower", "upper"]].isna().all(axis=None)


def test_a_histogram_with_empty_bins():
    d = hard.low_count_histogram()
    fit = wilks.fit(dist.Extended(events=dist.Uniform()), (d["counts"], d["edges"]))
    assert_allclose(np.r_[fit.params, fit.se()] / 40, [2.55, 0.252488], rtol=1e-5)


def test_a_censored_weibull():
    d = hard.censored_lifetimes()
    fit = wilks.fit(dist.Weibull(), d["t"], censored=~d["observed"])
    assert_allclose(fit.params, [1.625320, 95.4266], rtol=1e-5)
    assert_allclose(fit.se("observed") / fit.params, [0.164026, 0.121528], rtol=1e-3)


def test_the_fit_of_a_bump_hunt():
    d = hard.bump_hunt()
    fit = wilks.fit(
        dist.Extended(signal=dist.Normal(125, 1.5), background=dist.Exponential(), window=d["window"]), d["x"]
    )
    assert fit.params.index.tolist() == ["signal", "background", "background.scale"]
    found = fit.interval("signal", level=stats.chi2.cdf(1, 1))
    assert_allclose([found.estimate, *np.subtract(tuple(found), found.estimate)], [57.95, -16.02, 16.73], atol=0.05)
    assert fit.params["background.scale"] == pytest.approx(29.978, abs=0.01)
    test = fit.test({"signal": 0})
    assert (test.statistic, stats.norm.isf(test.p_value)) == pytest.approx((14.837, 3.852), abs=0.01)

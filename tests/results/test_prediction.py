import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import wilks
from tests.support import CASES, DECAY, LINE, NORMAL, assert_rate, decay, quiet, table

AT = np.array([0.2, 1.0, 2.5])


@pytest.mark.parametrize("case", [case for case in CASES if isinstance(case.model, str)], ids=str)
@pytest.mark.parametrize("method", ["auto", "profile", "wald"])
def test_a_prediction_is_the_intercept_of_a_shifted_fit(case, method):
    data = table()
    found = case.fit(data).predict({"x": [0.7], "g": ["a"]}, "mean", method=method)
    shifted = case.fit(data | {"x": data["x"] - 0.7})
    intercept = shifted.interval("Intercept", method=method)
    expected = shifted._state.problem.mean(np.array([intercept.estimate, *intercept]))
    assert_allclose(found.iloc[0], [expected[0], *sorted(expected[1:])], rtol=1e-6)


@pytest.mark.parametrize("function", [decay, lambda t, a, tau: a * stats.expon.sf(t, scale=tau)])
def test_a_curves_band_is_the_interval_of_its_value(function):
    data = table()
    fit = quiet(wilks.Curve(function, DECAY.start), (data["x"], data["amount"]))
    expected = [list(fit.interval(lambda a, tau, t=t: decay(t, a, tau))) for t in AT]
    assert_allclose(fit.predict(AT, "mean")[["lower", "upper"]], expected, rtol=1e-6)


def test_a_straight_curve_predicts_as_a_formula_does():
    data = table()
    curve, formula = quiet(LINE, (data["x"], data["amount"])), wilks.fit("amount ~ x", data)
    for interval in ("mean", "new"):
        for method in ("jackknife", "profile"):
            assert_allclose(
                curve.predict(AT, interval, method=method),
                formula.predict({"x": AT}, interval, method=method),
                rtol=1e-6,
            )


def test_stated_noise_sets_the_interval_for_a_new_point():
    data = table()
    fit = quiet(LINE, (data["x"], data["amount"]), sigma=0.5)
    mean, new = (fit.predict(AT, kind).diff(axis=1)["lower"] for kind in ("mean", "new"))
    assert_allclose(new**2, mean**2 + (stats.norm.ppf(0.975) * 0.5) ** 2)
    with pytest.raises(wilks.WilksError, match="sigma="):
        quiet(LINE, (data["x"], data["amount"]), sigma=data["x"] + 1).predict(AT, "new")


def test_rows_keep_their_place_and_label():
    fit = wilks.fit("amount ~ x + g", table())
    found = fit.predict(pd.DataFrame({"x": [1, np.nan, 1], "g": ["b", "a", None]}, index=list("uvw")), "new")
    assert found.isna().all(axis=1).to_dict() == {"u": False, "v": True, "w": True}
    assert quiet(DECAY, (AT, [3, 2, 0.5])).predict([np.nan, 1])["estimate"].isna().tolist() == [True, False]


@pytest.mark.parametrize("right", ["bs(x, df=5)", "cr(x, df=4)", "poly(x, 3) * g", "C(flag):scale(x)"])
def test_transforms_remember_the_fitted_rows(right):
    data = pd.DataFrame(table())
    fit = wilks.fit(f"amount ~ {right}", data)
    assert_allclose(fit.predict(data.iloc[3:6], "mean"), fit.predict(None, "mean").iloc[3:6])
    assert np.isfinite(fit.predict(data.assign(x=3.0))).all(axis=None)


def test_collinear_columns_must_stay_collinear():
    data = table()
    fit = quiet("amount ~ x + twice", data | {"twice": 2 * data["x"] + 1})
    with pytest.warns(wilks.WilksWarning, match="1 new row, first row 2"):
        found = fit.predict({"x": [1, 1], "twice": [3, 4]})
    assert_allclose(found["estimate"], [wilks.fit("amount ~ x", data).predict({"x": [1]}).iloc[0, 0], np.nan])


def test_many_rows_get_the_same_intervals_as_few():
    fit, x = wilks.fit("amount ~ x", table(400)), np.linspace(0, 2, 3000)
    assert_allclose(fit.predict({"x": x}, "mean")[::1000], fit.predict({"x": x[::1000]}, "mean"))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: fit.predict({"x": [1], "g": [1]}), "'g' is 1 in row 1"),
        (lambda fit: fit.predict({"x": ["high"], "g": ["a"]}), "must hold numbers"),
        (lambda fit: fit.predict({"x": [1]}), "no column 'g'"),
        (lambda fit: fit.predict(interval="prediction"), "'mean' or 'new'"),
        (lambda fit: fit.predict(interval="new", trials=3), "takes weights="),
        (lambda fit: fit.invert(1.0), "one numeric input"),
        (lambda fit: fit.ratios(), "logit, log or cloglog"),
        (lambda fit: wilks.fit(NORMAL, AT).predict(AT), "needs a response and inputs"),
    ],
)
def test_bad_requests(call, message):
    with pytest.raises(wilks.WilksError, match=message):
        call(wilks.fit("amount ~ x + g", table()))


@pytest.mark.parametrize("interval", ["mean", "new"])
def test_inverting_a_line_gives_fiellers_limits(interval):
    data = table()
    fit = wilks.fit("amount ~ x", data)
    (a, b), t2 = fit.params, stats.t.ppf(0.975, 38) ** 2
    v, noise, gap = t2 * fit.cov("model").to_numpy(), t2 * fit.dispersion * (interval == "new"), a - 2
    roots = sorted(np.roots([b * b - v[1, 1], 2 * (gap * b - v[0, 1]), gap * gap - v[0, 0] - noise]))
    for model in (fit, quiet(LINE, (data["x"], data["amount"]))):
        found = model.invert(2, interval, method="wald")
        assert_allclose([found.estimate, *found], [-gap / b, *roots], rtol=1e-6)


def test_inverting_gives_several_pieces_or_none():
    x = np.linspace(-2, 2, 41)
    fit = wilks.fit("y ~ I(x**2)", {"x": x, "y": x**2 + np.random.default_rng(0).normal(0, 0.1, 41)})
    found = fit.invert(1.0, "mean", 0.999)
    assert (len(found.pieces), -1 in found, 0 in found, 1 in found) == (2, True, False, True)
    assert fit.invert(-5.0).pieces == ()


def test_inverting_keeps_to_the_domain_of_a_logarithm():
    x = np.geomspace(1, 100, 30)
    fit = wilks.fit("y ~ log(x)", {"x": x, "y": np.log(x) + np.random.default_rng(0).normal(0, 0.1, 30)})
    a, b = fit.params
    assert fit.invert(-0.5).estimate == pytest.approx(np.exp((-0.5 - a) / b))


def test_inverting_stays_clear_of_a_pole():
    dose = np.repeat(np.logspace(-10, -4, 7), 3)
    y = 100 * dose / (dose + 3e-8) + np.random.default_rng(0).normal(size=21)
    fit = wilks.fit(wilks.Curve(lambda x, top, half: top * x / (x + half), {"top": 1, "half": 1e-6}), (dose, y))
    assert_allclose(
        list(fit.invert(50, "mean", method="profile")),
        list(fit.interval("50 * half / (top - 50)", method="profile")),
        rtol=1e-5,
    )


NEW = {
    "gaussian": lambda r, x: x + r.lognormal(size=len(x)),
    "gamma": lambda r, x: np.exp(x / 2) * r.lognormal(0, 0.6, len(x)),
    "poisson": lambda r, x: r.poisson(np.exp(2 + x / 3) * r.gamma(2, 0.5, len(x))),
    "negative_binomial": lambda r, x: r.poisson(np.exp(x / 2) * r.gamma(2, 0.5, len(x))),
}


@pytest.mark.slow
@pytest.mark.parametrize("family", NEW)
@pytest.mark.parametrize("n", [20, 100])
def test_each_tail_of_a_new_observation_is_covered(family, n):
    below, above = [], []
    for r in map(np.random.default_rng, range(200)):
        x = r.normal(size=n + 10)
        y = NEW[family](r, x)
        found = quiet("y ~ x", {"x": x[:n], "y": y[:n]}, family=family).predict({"x": x[n:]}, "new", 0.9)
        below.append(np.mean(y[n:] < found["lower"]))
        above.append(np.mean(y[n:] > found["upper"]))
    for misses in (below, above):
        assert np.mean(misses) <= 0.05 + 3 * stats.sem(misses)


@pytest.mark.slow
def test_a_curves_band_and_its_inverse_cover():
    t, bands, inverses = np.linspace(0, 4, 30), [], []
    for r in map(np.random.default_rng, range(100)):
        fit = quiet(DECAY, (t, decay(t, 3, 2) + r.normal(0, 0.1, 30)))
        _, lower, upper = fit.predict([1.5], "mean").iloc[0]
        bands.append(lower <= decay(1.5, 3, 2) <= upper)
        inverses.append(1.5 in fit.invert(decay(1.5, 3, 2) + r.normal(0, 0.1)))
    assert_rate(bands, 0.95)
    assert_rate(inverses, 0.95)


@pytest.mark.parametrize("options", [{"cluster": np.arange(400) % 97}, {"serial": np.arange(400) // 2}])
def test_many_predictions_equal_each_alone(options):
    rng = np.random.default_rng(0)
    x, late = rng.lognormal(size=400), np.arange(400) > 350
    data = {"x": x, "late": late * 1.0, "y": x + rng.normal(size=400)}
    fit = wilks.fit("y ~ x + late", data, **options)
    alone = [fit.predict({name: values[[k]] for name, values in data.items()}, "mean").iloc[0] for k in (0, 7, 399)]
    assert_allclose(fit.predict(data, "mean").iloc[[0, 7, 399]], alone, 1e-9)


@pytest.mark.parametrize("sigma", [None, 0.1])
def test_very_many_predictions_of_a_curve_agree_with_their_profiles(sigma):
    rng = np.random.default_rng(0)
    t = rng.gamma(2, 1, 2500)
    fit = wilks.fit(
        "y = a * exp(-t / tau)", {"t": t, "y": 3 * np.exp(-t / 2) + 0.1 * rng.normal(size=2500)}, sigma=sigma
    )
    new = np.r_[t[:1500], 30.0, 300.0]
    together, alone = fit.predict({"t": new}, "mean").iloc[-40:], fit.predict({"t": new[-40:]}, "mean")
    errors = np.abs(together.to_numpy() - alone.to_numpy()).max(1) / (alone["upper"] - alone["lower"])
    assert 1e-7 < errors.max() < 1e-3

"""Curves and distributions written as text."""

import pickle
import time

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, stats

import wilks
from wilks import dist
from wilks.data.equation import Equation
from wilks.distributions.spelling import parsed, written

CURVES = {
    "a * exp(-x / tau) + c": ((0, 4e-6), dict(a=3e4, tau=1e-6, c=500)),
    "top * x / (km + x)": ((0.5, 900), dict(top=2e-3, km=120)),
    "a * exp(-(x - mu)^2 / (2 * s^2)) + b + c * x": ((480, 560), dict(a=40, mu=531, s=2.5, b=100, c=-0.1)),
    "low + (high - low) / (1 + (ec50 / x)^hill)": ((1e-9, 1e-6), dict(low=5, high=95, ec50=1.5e-7, hill=2.5)),
    "a * exp(-x / t1) + b * exp(-x / t2)": ((0, 60), dict(a=5, t1=2, b=3, t2=25)),
    "a * exp(-g * x) * cos(w * x + phi)": ((0, 0.05), dict(a=2, g=40, w=600, phi=0.7)),
    "A * exp(-E / (8.314 * x))": ((290, 360), dict(A=1e9, E=6e4)),
    "K / (1 + exp(-r * (x - x0)))": ((1990, 2025), dict(K=7e6, r=0.3, x0=2008)),
    "a * x^lambda": ((1, 300), {"a": 0.2, "lambda": 1.7}),
}


def curve_data(text, seed=0):
    span, truth = CURVES[text]
    x = np.linspace(*span, 120)
    y = Equation(text, ["x"])(x, **truth)
    return {"x": x, "y": y + np.random.default_rng(seed).normal(0, 0.01 * np.ptp(y), len(x))}, truth


@pytest.mark.parametrize("text", CURVES)
def test_a_curve_with_no_starts_reaches_what_scipy_does_from_the_truth(text):
    data, truth = curve_data(text)
    fit, equation = wilks.fit(f"y = {text}", data), Equation(text, ["x"])
    sizes = np.array(list(truth.values()))
    best = optimize.least_squares(
        lambda v: equation(data["x"], **dict(zip(truth, v * sizes))) / data["y"].max() - data["y"] / data["y"].max(),
        np.ones(len(sizes)),
    )
    assert ((fit.residuals() / data["y"].max()) ** 2).sum() <= 2 * best.cost * (1 + 1e-6)


@settings(max_examples=8, deadline=None, derandomize=True)
@given(st.integers(-9, 9), st.integers(-9, 9), st.randoms(use_true_random=False))
def test_units_and_row_order_change_only_the_units(of_x, of_y, random):
    text = "a * exp(-(x - mu)^2 / (2 * s^2)) + b + c * x"
    data, u, v = pd.DataFrame(curve_data(text)[0]), 10.0**of_x, 10.0**of_y
    other = (data * [u, v]).iloc[random.sample(range(len(data)), len(data))]
    assert_allclose(
        wilks.fit(f"y = {text}", other).params / [v, u, u, v, v / u], wilks.fit(f"y = {text}", data).params, 1e-5
    )


def test_text_and_function_give_one_table():
    data = curve_data("top * x / (km + x)")[0]
    start, pair = {"top": 1e-3, "km": 50}, (data["x"], data["y"])
    expected = wilks.fit(wilks.Curve(lambda x, top, km: top * x / (km + x), start), pair)
    for fit in (wilks.fit(wilks.Curve("top*t/(km+t)", start), pair), wilks.fit("y = top*x/(km+x)", data)):
        assert_allclose(fit.table().iloc[:, :5], expected.table().iloc[:, :5], rtol=1e-4)
        assert_allclose(
            pickle.loads(pickle.dumps(fit)).predict([3.0, 70.0], "mean"), expected.predict([3.0, 70.0], "mean"), 1e-4
        )


def test_e_and_superscripts_mean_what_they_do_on_paper():
    assert Equation("a * e^(-x) + x² − e^2", ["x"])(2.0, a=3.0, e=5.0) == pytest.approx(3 * np.exp(-2) + 4 - 25)


def test_columns_may_have_any_name_and_missing_rows_are_counted():
    table = pd.DataFrame({"time (s)": [0, 1, 2, np.nan, 4, 5], "in": [1, 3.1, 4.9, 7, 9.1, 11], "b": 0})
    with pytest.warns(wilks.WilksWarning, match="1 of 6 rows dropped"):
        fit = wilks.fit(wilks.Curve("in = a + b * `time (s)`", {"b": 1}), table)
    assert_allclose(fit.params[["b", "a"]], np.polyfit(*table.dropna().to_numpy().T[:2], 1))
    assert fit.predict(table)["estimate"].isna().tolist() == [False] * 3 + [True] + [False] * 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("y = __import__('os').system(a * x)", "cannot be used|no function|lacks an operator"),
        ("y = a * x.__class__", "uses no column"),
        ("y = a * [v for v in x]", "not a valid expression"),
        ("y = a * eval(x)", "no function 'eval'"),
        ("y = a * x^1,5", "decimal mark"),
        ("y = a * [x + b]", "round brackets"),
        ("y = 2x + a", "lacks an operator"),
        ("y = a * t", "uses no column"),
        ("y = 2 * x", "nothing to fit|no parameter"),
        ("y = a * x + y", "both sides"),
        ("z = a * x", "no column 'z'"),
        ("y = a * " + "sin(" * 150 + "x" + ")" * 150, "nest 100 deep"),
        ("y = a" + " + x" * 5000, "10,000 characters"),
        ("y = a * x * 9**9**9**9", "not finite"),
        ("y ~ Normall()", "Did you mean 'Normal'"),
        ("y ~ Normal(mu=1)", "unexpected keyword argument 'mu'"),
        ("y ~ Normal(open('f', 'w'))", "no distribution 'open'"),
        ("y ~ Normal(np.load('f'))", "no distribution"),
        ("y ~ Normal(np.add(1, 2, out=3))", "could not be read"),
        ("y ~ Template([1] * 999999999999, 2)", "arithmetic takes numbers"),
        ("y ~ " + "Mixture(" * 8 + "Normal" + ", 20)" * 8, "500 parts"),
        ("Histogram(y, x) ~ Normal()", "evenly spaced"),
    ],
    ids=lambda value: value[:30],
)
def test_bad_text_is_refused_quickly(text, message):
    began = time.process_time()
    with pytest.raises(wilks.WilksError, match=message):
        wilks.fit(text, {"x": [1, 2, 3, 4], "y": [1.0, 2.5, 2.9, 4.4]})
    assert time.process_time() - began < 3


def test_a_distribution_as_text_is_the_same_fit():
    hours = dist.Weibull(2, 10).sample(80)
    table = {"hours": hours, "running": hours > 12, "other": "x" * 80}
    table["other"] = list(table["other"])
    expected = wilks.fit(dist.Weibull(), hours, censored=table["running"]).params
    assert_allclose(wilks.fit("hours ~ Weibull()", table, censored="running").params, expected)
    table["upper"] = np.where(table["running"], np.nan, hours)
    assert_allclose(wilks.fit("Censored(hours, upper) ~ Weibull()", table).params, expected)
    counts, edges = np.histogram(hours, 8)
    binned = {"centre": (edges[:-1] + edges[1:])[::-1] / 2, "n": counts[::-1]}
    assert_allclose(
        wilks.fit("Histogram(centre, n) ~ Weibull()", binned).params,
        wilks.fit(dist.Weibull(), (counts, edges)).params,
        1e-6,
    )


SHARED = wilks.Parameter(start=1.0)


@pytest.mark.parametrize(
    "model",
    [
        dist.Normal(sd=1 / 3),
        dist.Mixture(dist.Normal(sd=SHARED), dist.Normal(sd=SHARED), weights=[0.3, None]),
        dist.Extended(
            s=dist.CrystalBall(1, 1, 1, 3, tail="right"),
            b=dist.Polynomial(1),
            window=(0, 9),
            yields={"s": 2 * wilks.Parameter("mu")},
        ),
        dist.Truncated(dist.Shifted(dist.Exponential(), -1), (0, None)),
        dist.Scipy(stats.gumbel_r, scale=wilks.Parameter(bounds=(0.1, None), measured=(2, 1))),
    ],
    ids=repr,
)
@pytest.mark.filterwarnings("ignore::wilks.WilksWarning")
def test_a_written_model_is_python_and_reads_back(model):
    x, text = dist.Gamma(3, 0.7).sample(60), written(model)
    expected = wilks.fit(model, x).params
    for copy in (parsed(text), eval(text, {"np": np, "dist": dist, "wilks": wilks, "stats": stats})):
        pd.testing.assert_series_equal(wilks.fit(copy, x).params, expected)


def test_a_distribution_predicts_its_density():
    x = dist.Exponential(2).sample(200)
    fit = wilks.fit(dist.Exponential(), x)
    found = fit.predict([0.0, 1.0, -1.0, np.nan], "mean")
    assert_allclose(found["estimate"], stats.expon(scale=x.mean()).pdf([0, 1, -1, np.nan]), 1e-6)
    # At zero the density is one over the scale, whose profile interval maps exactly.
    ends = fit.predict([0.0], "mean", method="profile").iloc[0, 1:]
    assert_allclose(ends, 1 / np.array([*fit.interval("scale", method="profile")])[::-1], 1e-5)


@pytest.mark.slow
def test_the_interval_for_a_density_covers():
    model, places = dist.Normal(1, 2), [1.5, 4.0]
    ends = np.array([wilks.fit(dist.Normal(), model.sample(60, seed)).predict(places, "mean") for seed in range(150)])
    covered = (ends[..., 1] <= model.pdf(places)) & (model.pdf(places) <= ends[..., 2])
    assert (covered.mean(0) > 0.95 - 3 * np.sqrt(0.95 * 0.05 / 150)).all()

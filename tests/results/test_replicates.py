import io

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import wilks
from tests.support import CASES, NORMAL, assert_rate, normal, quiet, table
from wilks import dist
from wilks.inference import runs
from wilks.inference.resampling import Scheme
from wilks.inference.trials import generators

PEAK = dist.Extended(signal=dist.Normal(5, 0.3), background=dist.Exponential(), window=(0, 10))
TRUTH = dist.Extended(
    signal=dist.Normal(5, 0.3),
    background=dist.Exponential(3),
    window=(0, 10),
    yields={"signal": 100, "background": 900},
)
EVENTS = TRUTH.sample()
X = np.random.default_rng(0).gamma(3, 1, 300)
FITS = {
    "peak": lambda: wilks.fit(PEAK, EVENTS),
    "binned": lambda: wilks.fit(PEAK, np.histogram(EVENTS, 40, (0, 10))),
    "gamma": lambda: wilks.fit(dist.Gamma(), X),
    "small": lambda: wilks.fit(dist.Gamma(), X[:100]),
    "laplace": lambda: quiet(dist.Laplace(), np.random.default_rng(0).laplace(size=400)),
    "poisson": lambda: wilks.fit(dist.Poisson(), np.random.default_rng(0).poisson(3, 200)),
    "measured": lambda: wilks.fit(dist.Counting(background=wilks.Parameter(measured=(100, 8))), 160),
    "logit": lambda: wilks.fit("flag ~ x", table(300), family="binomial"),
}


@pytest.mark.parametrize("case", [case for case in CASES if case.name != "firth"], ids=str)
def test_a_resample_is_the_fit_of_its_rows(case):
    data = table(60)
    fit = case.fit(data)
    scheme = Scheme(fit._analysis.joint or fit._analysis)
    for refit, rng in zip(fit.bootstrap(3, seed=5).values, generators(5, slice(0, 3))):
        again = case.fit(data, frequency=scheme.weights(rng))
        assert_allclose(refit / fit.se(), again.params / fit.se(), atol=2e-3)


def test_a_condensed_resample_is_the_fit_of_its_rows():
    fit = FITS["peak"]()
    (x,) = (channel.events.low for channel in fit._state.problem.channels.values())
    for refit, rng in zip(fit.bootstrap(3).values, generators(0, slice(0, 3))):
        again = quiet(PEAK, x.repeat(Scheme(fit._analysis).weights(rng).astype(int)))
        assert_allclose(refit / fit.se(), again.params / fit.se(), atol=0.03)


@pytest.mark.parametrize("name", FITS)
def test_toys_spread_as_the_information_says(name):
    fit = FITS[name]()
    toys = fit.toys(200 if name == "laplace" else 500)
    expected = fit.params.iloc[-1] / 20 if name == "laplace" else fit.se("model")
    assert toys.failed == 0
    assert_allclose(toys.se(), expected, rtol=0.15)


@pytest.mark.parametrize("name", FITS)
@pytest.mark.parametrize("call", ["toys", "bootstrap"])
def test_batches_change_nothing(name, call, monkeypatch):
    fit = FITS[name]()
    if (name, call) == ("measured", "bootstrap"):
        with pytest.raises(wilks.WilksError, match="Use toys"):
            fit.bootstrap()
        return
    whole = getattr(fit, call)(12, seed=3)
    assert not np.array_equal(whole.values, getattr(fit, call)(12, seed=4).values)
    monkeypatch.setattr(runs, "ALONE", 1)
    parts = getattr(FITS[name](), call)(8, seed=3)
    assert_allclose(parts.values / whole.values.std(0), whole.values[:8] / whole.values.std(0), atol=1e-5)


@pytest.mark.parametrize("kind", ["auto", "multiplier"])
def test_bootstraps_match_their_sandwiches(kind):
    rng = np.random.default_rng(0)
    g = np.arange(2000) // 20
    data = {"y": rng.normal(size=2000) + rng.normal(size=100)[g], "g": g, "t": np.arange(2000)}
    for options, cov in (({}, "HC0"), ({"cluster": "g"}, "CR0")):
        fit = wilks.fit("y ~ 1", data, **options)
        assert_allclose(fit.bootstrap(kind=kind).se(), fit.se(cov), rtol=0.08)
    fit = wilks.fit("y ~ 1", data, serial="t")
    assert_allclose(fit.bootstrap(kind=kind, block=50).se(), fit.cov("HAC", lags=49).iloc[0, 0] ** 0.5, rtol=0.08)


def test_toys_at_other_values_and_from_a_simulator():
    assert_allclose(FITS["peak"]().toys(300, at={"signal": 300}).params["signal"].mean(), 300, atol=4)
    with pytest.raises(wilks.WilksError, match="simulate="):
        wilks.fit(NORMAL, X).toys()
    model = wilks.Likelihood(normal, {"mu": 0}, fixed={"sd": 2}, simulate=lambda rng, mu, sd: rng.normal(mu, sd, 300))
    assert quiet(model, X).toys(400).se()["mu"] == pytest.approx(2 / 300**0.5, rel=0.11)


def test_failed_refits_are_counted():
    fit = wilks.fit("y ~ x", {"x": np.arange(8.0), "y": [0, 0, 1, 0, 1, 0, 1, 1]}, family="binomial")
    with pytest.warns(wilks.WilksWarning, match="no finite optimum"):
        found = fit.bootstrap(200)
    separated = []
    for rng in generators(0, slice(0, 200)):
        y = np.array([0, 0, 1, 0, 1, 0, 1, 1])[Scheme(fit._analysis).weights(rng) > 0]
        separated.append(np.count_nonzero(np.diff(y)) < 2)
    assert_array_equal(np.isnan(found.values[:, 0]), separated)
    assert found.failed == sum(separated) == found.to_dict()["failed"]


def test_degenerate_fits():
    empty = quiet(dist.Extended(signal=dist.Normal(5, 1), background=dist.Exponential(3), window=(0, 10)), [])
    assert (empty.coverage(3, methods=["profile"])["coverage"] == 1).all()
    assert empty.check().verdict
    with pytest.raises(wilks.WilksError, match="too large"):
        quiet("count ~ x", table(), family="poisson").toys(5, at={"x": 100})
    with pytest.raises(wilks.WilksError, match="no finite estimate"):
        quiet(dist.StudentT(), np.random.default_rng(0).random(60)).region()
    correlated = quiet("amount ~ x", table(), noise_cov=0.1 + np.eye(40)).coverage(5)
    assert (set(correlated["source"]), correlated["failed"].sum()) == ({"model"}, 0)


def test_an_interrupt_keeps_what_is_done(monkeypatch):
    def interrupted(parts, _):
        yield parts[0]
        raise KeyboardInterrupt

    fit = FITS["logit"]()
    expected = fit.toys(10).values
    monkeypatch.setattr(runs, "_MOST_DRAWS", 10)
    monkeypatch.setattr(runs, "_watched", interrupted)
    with pytest.warns(wilks.WilksWarning, match="Stopped after 10 of 1,000"):
        assert_array_equal(fit.toys().values, expected)


def test_a_terminal_gets_a_bar(monkeypatch):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr("sys.stderr", terminal)
    monkeypatch.setattr(runs, "_PATIENCE", -1)
    FITS["logit"]().toys(10)
    assert "Toys" in terminal.getvalue()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: fit.toys(0), "whole number from 1"),
        (lambda fit: fit.toys(10**9), "10,000,000"),
        (lambda fit: fit.toys(seed="a"), "seed="),
        (lambda fit: fit.toys(at={"z": 1}), "'z'"),
        (lambda fit: fit.bootstrap(kind="clusters"), "cluster="),
        (lambda fit: fit.bootstrap(block=0), "block="),
        (lambda fit: fit.coverage(source="moon"), "source="),
        (lambda fit: fit.coverage(source=lambda rng: [1]), "truth="),
        (lambda fit: fit.coverage(source=lambda rng: [1], truth={"x": 1}), "300 finite responses"),
    ],
)
def test_bad_requests(call, message):
    with pytest.raises(wilks.WilksError, match=message):
        call(FITS["logit"]())


@pytest.mark.slow
def test_coverage_exposes_the_model_based_interval():
    rng = np.random.default_rng(0)
    x = rng.lognormal(0, 0.7, 300)
    fit = quiet("y ~ x", {"x": x, "y": x + x * rng.normal(size=300)})
    own = {"source": lambda rng: x + x * rng.normal(size=300), "truth": {"x": 1}}
    for options in ({}, own):
        found = fit.coverage(300, **options).loc["x", "coverage"]
        assert found["wald"] < 0.75 < 0.9 < found["auto"]
    exact = fit.coverage(300, methods=["wald"], source="model").loc["x"]
    assert_rate(np.full(300, exact["coverage"].item()), 0.95, 0.95)


def test_toys_of_an_exact_line_are_that_line():
    assert_allclose(quiet("y ~ x", {"x": [0.0, 1, 2, 3], "y": [0.0, 1, 2, 3]}).toys(3).params["x"], 1)

"""Sequential tests against closed forms, and their size under optional stopping."""

import json
import math

import numpy as np
import pytest
from scipy import special, stats

import wilks
from wilks import WilksError, dist


def last_update(n, time=10):
    """For each row from the eleventh, how many rows its estimate may use."""
    times = []
    for row in range(time, n):
        time = row if row == math.ceil(1.15 * time) else time
        times.append(time)
    return times


def test_a_normal_mean_has_its_closed_form_in_the_order_given():
    x = np.random.default_rng(0).normal(0.5, 1, 400)
    found = wilks.sequential(wilks.fit(dist.Normal(sd=1), x), {"mean": 0})
    y, t = x[10:], np.arange(1, 391)
    predicted = np.cumsum((y - [x[:m].mean() for m in last_update(400)]) ** 2)
    log_e, mean = (np.cumsum(y**2) - predicted) / 2, y.cumsum() / t
    radius = np.sqrt((2 * np.log(20) + predicted - np.cumsum(y**2)) / t + mean**2)
    assert found.log_e_values == pytest.approx(np.r_[np.zeros(10), log_e], abs=1e-6)
    assert found.rejected_at == 11 + np.argmax(log_e >= np.log(20))
    assert found.p_value == pytest.approx(np.exp(-log_e.max()), rel=1e-5)
    assert found.lower[10:] == pytest.approx(np.maximum.accumulate(mean - radius), abs=1e-5)
    assert found.upper[10:] == pytest.approx(np.minimum.accumulate(mean + radius), abs=1e-5)
    assert list(found.interval()) == found.table().loc[400, ["lower", "upper"]].tolist()
    assert json.loads(json.dumps(found.to_dict(), allow_nan=False))["looks"]["lower"][0] is None


def test_a_regression_estimates_its_variance_from_the_past():
    rng = np.random.default_rng(1)
    x = rng.normal(size=60)
    y = 1 + x + 3 * rng.normal(size=60)
    terms = []
    for row, m in enumerate(last_update(60), 10):
        line, (squares,), *_ = np.polyfit(x[:m], y[:m], 1, full=True)
        terms.append(stats.norm.logpdf(y[row], np.polyval(line, x[row]), np.sqrt(squares / (m - 2))))
    null = [stats.norm.logpdf(y[10:t], y[10:t].mean(), y[10:t].std()).sum() for t in range(12, 61)]
    found = wilks.sequential(wilks.fit("y ~ x", {"x": x, "y": y}), {"x": 0}, warmup=10)
    assert found.log_e_values[10:] == pytest.approx(np.r_[-np.inf, np.cumsum(terms)[1:] - null], abs=1e-6)


def line(x, a, b):
    return a + b * x


def waits(y, rate):
    return np.log(rate) - rate * y


def cases():
    rng = np.random.default_rng(2)
    x, e = rng.normal(size=(2, 90))
    positive, binary = rng.gamma(3, np.exp(x / 2)), 1.0 * (rng.random(90) < special.expit(x))
    return {
        "normal": (lambda n: wilks.fit(dist.Normal(), x[:n]), {"mean": 0.5}),
        "width": (lambda n: wilks.fit(dist.Normal(), x[:n]), {"sd": 2}),
        "counts": (lambda n: wilks.fit(dist.Poisson(), np.round(positive[:n])), {"mu": 2}),
        "linear": (lambda n: wilks.fit("y ~ x", {"x": x[:n], "y": (x + e)[:n]}), {"x": 0}),
        "logistic": (lambda n: wilks.fit("y ~ x", {"x": x[:n], "y": binary[:n]}, family="binomial"), {"x": 0}),
        "gamma": (lambda n: wilks.fit("y ~ x", {"x": x[:n], "y": positive[:n]}, family="gamma"), {"x": 0}),
        "curve": (lambda n: wilks.fit(wilks.Curve(line, start={"a": 0, "b": 1}), (x[:n], (x + e)[:n])), {"b": 0}),
        "likelihood": (
            lambda n: wilks.fit(wilks.Likelihood(waits, start={"rate": 1}), {"y": positive[:n]}),
            {"rate": 1},
        ),
    }


@pytest.mark.parametrize("case", cases())
def test_more_rows_change_nothing_already_reported(case):
    fit, null = cases()[case]
    early, late = (wilks.sequential(fit(n), null, every=5) for n in (52, 90))
    assert early.log_e_values == pytest.approx(late.log_e_values[:10], abs=1e-4)
    assert np.array([early.lower, early.upper]) == pytest.approx(np.array([late.lower, late.upper])[:, :10], rel=1e-3)
    assert np.isfinite(list(late.interval())).all()
    assert wilks.sequential(fit(90), dict.fromkeys(null, late.upper[-1]), every=5).p_value == pytest.approx(0.05, 1e-3)


@pytest.mark.parametrize("unit", [1e-8, 1e8])
def test_units_change_nothing(unit):
    x = np.random.default_rng(3).normal(1, 1, 50)
    plain, scaled = (wilks.sequential(wilks.fit(dist.Normal(), x * u), {"mean": 0}, every=5) for u in (1, unit))
    assert scaled.log_e_values == pytest.approx(plain.log_e_values, abs=1e-5)
    assert scaled.lower / unit == pytest.approx(plain.lower, abs=1e-4)


@pytest.mark.slow
def test_size_under_optional_stopping():
    samples = np.random.default_rng(4).normal(size=(150, 60))
    fits = [wilks.fit(dist.Normal(sd=1), x) for x in samples]
    size = np.mean([wilks.sequential(fit, {"mean": 0}, 0.8).rejected_at is not None for fit in fits])
    peeking = (np.abs(samples.cumsum(1)) / np.sqrt(np.arange(1, 61)) > stats.norm.isf(0.1))[:, 10:].any(1).mean()
    print("size", size, peeking)
    assert 0 < size <= 0.2 < peeking / 2


def test_a_run_of_zeros_delays_the_start_and_a_shift_empties_the_set():
    rng = np.random.default_rng(5)
    late = wilks.sequential(wilks.fit(dist.Poisson(), np.r_[np.zeros(13), rng.poisson(1, 100)]), {"mu": 3})
    assert not late.log_e_values[:14].any()
    assert late.rejected_at > 14
    shifted = wilks.fit(dist.Normal(sd=1), np.r_[rng.normal(0, 1, 60), rng.normal(3, 1, 60)])
    assert wilks.sequential(shifted, {"mean": 0}, every=5).interval().pieces == ()
    assert "no evidence yet" in repr(wilks.sequential(wilks.fit(dist.Normal(), [1, 2, 4]), {"mean": 0}))


def test_rows_are_counted_as_given():
    y = np.random.default_rng(6).normal(size=20)
    y[3] = np.nan
    with pytest.warns(wilks.WilksWarning, match="dropped"):
        fit = wilks.fit("y ~ 1", {"y": y})
    assert wilks.sequential(fit, {"Intercept": 0}).rows.tolist() == [1, 2, 3, *range(5, 21)]


def test_bad_input():
    x = np.random.default_rng(7).normal(size=40)
    plain = wilks.fit(dist.Normal(), x)
    with pytest.warns(wilks.WilksWarning, match="edge"):
        edged = wilks.fit(dist.Uniform(), x)
    for words, call in {
        "wilks.fit": lambda: wilks.sequential(x, {"mean": 0}),
        "one number": lambda: wilks.sequential(plain, "mean"),
        "cannot be -1": lambda: wilks.sequential(plain, {"sd": -1}),
        "whole number": lambda: wilks.sequential(plain, {"mean": 0}, every=0),
        "no look": lambda: wilks.sequential(plain, {"mean": 0}, every=41),
        "one quantity": lambda: wilks.sequential(plain, {"mean": 0, "sd": 1}).interval(),
        "histogram": lambda: wilks.sequential(wilks.fit(dist.Normal(), np.histogram(x)), {"mean": 0}),
        "frequency": lambda: wilks.sequential(wilks.fit(dist.Normal(), x, frequency=np.full(40, 2)), {"mean": 0}),
        "independent": lambda: wilks.sequential(wilks.fit(dist.Normal(), x, cluster=np.arange(40) // 2), {"mean": 0}),
        "support": lambda: wilks.sequential(edged, {"upper": 5}),
    }.items():
        with pytest.raises(WilksError, match=words):
            call()


@pytest.mark.parametrize("model", ["y ~ 1", "y ~ Normal()", "y = mean + 0 * t"])
def test_many_rows_are_looked_at_as_they_grow(model):
    table = {"y": np.random.default_rng(2).normal(0.05, 1, 3000), "t": np.arange(3000.0)}
    fit = wilks.fit(model, table)
    null = {fit.params.index[0]: 0}
    found = wilks.sequential(fit, null)
    assert found.rows[:1000].tolist() == list(range(1, 1001))
    assert np.r_[found.rows[1000:], 3000] / found.rows[999:] == pytest.approx(1.006, abs=0.006)
    once = wilks.sequential(fit, null, every=int(found.rows[-20]))
    assert found.log_e_values[-20] == pytest.approx(once.log_e_values[0], abs=1e-6)
    earlier = wilks.sequential(wilks.fit(model, {name: column[:2000] for name, column in table.items()}), null)
    assert earlier.log_e_values == pytest.approx(found.log_e_values[: len(earlier.rows)], abs=1e-4)

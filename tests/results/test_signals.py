import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import wilks
from tests.support import POSITIVE, assert_rate, quiet
from wilks import dist
from wilks.inference import limit_scan
from wilks.inference.exclusion import Limits, Signal

T = np.linspace(0, 10, 60)
BUMP = wilks.Curve(lambda t, c, a: c + a * np.exp(-2 * (t - 5) ** 2), {"c": 0, "a": 1}, bounds={"a": POSITIVE})


def peak(x, mean=5.0):
    return quiet(dist.Extended(signal=dist.Normal(mean, 0.3), background=dist.Uniform(0, 10), window=(0, 10)), x)


def cls_limit(count, background):
    return optimize.brentq(
        lambda s: stats.poisson.cdf(count, s + background) / stats.poisson.cdf(count, background) - 0.05, 0, 99
    )


@pytest.mark.parametrize(("count", "background"), [(0, 0.5), (2, 3), (9, 3), (20, 25)])
def test_a_count_has_poisson_limits(count, background):
    fit = quiet(dist.Counting(background=background), count)
    limit = fit.limit("signal")
    assert limit.upper == pytest.approx(cls_limit(count, background), rel=1e-5)
    assert limit.expected == pytest.approx(cls_limit(stats.poisson.median(background), background), rel=1e-5)
    if count > background:
        assert fit.significance("signal").local_p == pytest.approx(stats.poisson.sf(count - 1, background))
    assert json.loads(json.dumps(limit.to_dict(), allow_nan=False))["method"] == "enumeration"


@pytest.mark.parametrize(("method", "rtol"), [("auto", 1e-4), ("toys", 0.06)])
def test_gaussian_limits_have_a_closed_form(method, rtol):
    line = wilks.Curve(lambda t, c, a: c + a * t, {"c": 0, "a": 1})
    fit = wilks.fit(line, (T, 0.05 * T + np.random.default_rng(0).normal(size=60)), sigma=1.0)
    se, limit = fit.se("model")["a"], fit.limit("a", method=method)
    z = np.array([fit.params["a"] / se, 0, 1, 2])
    assert z[0] > 0
    expected = se * (z + stats.norm.isf(0.05 * stats.norm.cdf(z)))
    assert_allclose([limit.upper, *(limit.bands[k] for k in range(3))], expected, rtol=rtol)
    assert (np.diff(list(limit.bands.values())) > 0).all()


def test_few_events_get_toys():
    fit = quiet(dist.Counting(background=wilks.Parameter(measured=(3, 1e-3))), 5)
    limit, found = fit.limit("signal"), fit.significance("signal")
    assert (limit.method, found.method) == ("toys", "toys")
    assert cls_limit(4, 3) < limit.upper < 1.03 * cls_limit(5, 3)
    assert stats.poisson.sf(5, 3) < found.local_p < stats.poisson.sf(4, 3) + 0.012


def test_a_signal_must_be_identified():
    x = np.r_[np.random.default_rng(0).uniform(0, 10, 300), np.random.default_rng(1).normal(5, 0.3, 40)]
    with pytest.raises(wilks.WilksError, match="cannot be identified"):
        peak(x, None).limit("signal")
    with pytest.raises(wilks.WilksError, match="A scan takes a range"):
        peak(x).significance("signal", scan={"signal.mean": 3})
    found = peak(x, None).significance("signal", scan={"signal.mean": (1, 9)}, draws=100)
    assert found.local_p < found.global_p < 100 * found.local_p
    assert max(found.scan, key=found.scan.get) == pytest.approx(5, abs=0.3)


def bump(t, c, a, m):
    return c + a * np.exp(-0.5 * ((t - m) / 0.4) ** 2)


def test_what_the_likelihood_cannot_judge_is_refused():
    y = bump(T, 0, 3, 4) + np.random.default_rng(0).normal(size=60)
    free = wilks.fit(wilks.Curve(bump, {"c": 0, "a": 1, "m": 4}), (T, y))
    with pytest.raises(wilks.WilksError, match="'m' cannot be identified"):
        free.significance("a")
    with pytest.raises(wilks.WilksError, match="cluster="):
        quiet("y ~ t", {"t": T, "y": y, "g": np.arange(60) // 6}, cluster="g").limit("t")
    with pytest.raises(wilks.WilksError, match="moving end"):
        quiet(dist.Uniform(0), T).limit("upper")
    held = wilks.fit(wilks.Curve(bump, {"c": 0, "a": 1}, fixed={"m": 4}), (T, y))
    for scan, message in (({"m": (7, 9)}, "misses"), ({"c": (0, 1)}, "signal alone"), ({"a": (0, 1)}, "signal alone")):
        with pytest.raises(wilks.WilksError, match=message):
            held.significance("a", scan=scan, draws=10)


def test_a_global_p_value_with_estimated_noise():
    t, grid, rng = T[::2], np.linspace(1, 9, 33), np.random.default_rng(0)
    fit = wilks.fit(wilks.Curve(bump, {"c": 0, "a": 1}, fixed={"m": 4}), (t, bump(t, 0, 4.5, 4) + rng.normal(size=30)))
    found = fit.significance("a", scan={"m": grid})
    shapes, noise = stats.zscore(bump(t, 0, 1, grid[:, None]), 1), stats.zscore(rng.normal(size=(300_000, 30)), 1)
    r = (noise @ shapes.T).max(1) / 30
    assert "upcrossings" in found.global_method
    assert found.global_p == pytest.approx(np.mean(28 * r**2 / (1 - r**2) >= found.statistic), rel=0.25)
    assert found.scan[4.0] == pytest.approx(found.local_z, abs=1e-3)


def _peak_at(place, binned=False):
    rng = np.random.default_rng(0)
    x = np.r_[rng.exponential(6, 3000), rng.normal(5, 0.3, 60)]
    model = dist.Extended(signal=dist.Normal(place, 0.3), background=dist.Exponential(), window=(0, 10))
    return quiet(model, np.histogram(x, 50, (0, 10)) if binned else x[x < 10])


def _bump_at(place, **options):
    y = bump(T, 0, 2, 4) + np.random.default_rng(0).normal(size=60)
    return quiet(wilks.Curve(bump, {"c": 0, "a": 1}, fixed={"m": place}), (T, y), **options)


@pytest.mark.parametrize(
    ("fit_at", "signal", "name"),
    [
        (_peak_at, "signal", "signal.mean"),
        (lambda place: _peak_at(place, binned=True), "signal", "signal.mean"),
        (_bump_at, "a", "m"),
        (lambda place: _bump_at(place, sigma=1.0), "a", "m"),
    ],
)
def test_a_scan_of_limits_is_that_of_separate_fits(fit_at, signal, name):
    limit = fit_at(4.0).limit(signal, scan={name: [2.0, 4.0, 5.0, 8.0]})
    for place, found in limit.scan.items():
        alone = fit_at(place).limit(signal)
        assert found.method == alone.method == "asymptotic"
        assert_allclose([found.upper, *found.bands.values()], [alone.upper, *alone.bands.values()], rtol=1e-3)
    assert limit.table().loc[4.0, "upper"] == pytest.approx(limit.upper, rel=1e-3)
    rows = json.loads(json.dumps(limit.to_dict(), allow_nan=False))["scan"]
    assert [row["upper"] for row in rows] == limit.table()["upper"].tolist()


def test_a_scan_of_limits_on_few_events_uses_toys():
    x = np.random.default_rng(0).uniform(0, 10, 20)
    found = peak(x).limit("signal", scan={"signal.mean": [2, 5, 8]}, draws=100).scan[8.0]
    alone = peak(x, 8.0).limit("signal", draws=100)
    assert found.method == "toys"
    assert_allclose([found.upper, found.expected], [alone.upper, alone.expected], rtol=0.02)


@pytest.mark.parametrize(("slope", "between"), [(0.01, "interpolated toys"), (0.1, "toys")])
def test_only_a_small_correction_by_toys_is_interpolated(monkeypatch, slope, between):
    def simulated(self, alpha, observed, expected):
        factor = 1 + slope * getattr(self, "value", 5.0)
        return Limits(observed * factor, expected * factor, "toys")

    monkeypatch.setattr(Signal, "simulated", simulated)
    fit, scan = peak((np.full(20, 7), np.linspace(0, 10, 21))), {"signal.mean": [2, 3, 5, 7, 8]}
    found = fit.limit("signal", scan=scan).table()
    with pytest.warns(wilks.WilksWarning, match="too few counts"):
        formula = fit.limit("signal", method="asymptotic", scan=scan).table()
    assert found.pop("method").tolist() == ["toys", between] * 2 + ["toys"]
    assert_allclose(found, formula.drop(columns="method").mul(1 + slope * found.index, axis=0))


def test_a_scan_of_limits_may_have_a_free_place():
    fit = _peak_at(None)
    limit = fit.limit("signal", scan={"signal.mean": (3, 7)})
    assert limit.upper == pytest.approx(_peak_at(fit.params["signal.mean"]).limit("signal").upper, rel=1e-3)
    assert max(limit.scan) == 7


def test_a_discrete_parameter():
    k = np.random.default_rng(0).binomial(8, 0.8, 100)
    found = wilks.plausible({size: quiet(dist.Binomial(size), k) for size in (8, 12, 30)}, draws=10)
    assert found["kept"].to_dict() == {8: True, 12: False, 30: False}
    with pytest.raises(wilks.WilksError, match="different data"):
        wilks.plausible({8: quiet(dist.Binomial(8), k), 9: quiet(dist.Binomial(9), k + 1)})


@pytest.mark.slow
def test_limits_cover_and_significances_have_their_size():
    """With Gaussian noise each sample's answer is known, so a few of them show what their rates would."""
    shape, covered, silent = np.exp(-2 * (T - 5) ** 2), [], []
    se = 1 / np.linalg.norm(centred := shape - shape.mean())
    for seed in range(50):
        noise = np.random.default_rng(seed).normal(size=60)
        upper = quiet(BUMP, (T, noise + 2 * shape), sigma=1.0).limit("a").upper
        p, z = quiet(BUMP, (T, noise), sigma=1.0).significance("a").local_p, se * centred @ noise
        assert upper == pytest.approx(2 + se * (z + stats.norm.isf(0.05 * stats.norm.cdf(z + 2 / se))), rel=1e-4)
        assert p == pytest.approx(stats.norm.sf(max(z, 0)), rel=1e-4)
        covered.append(upper > 2)
        silent.append(p > 0.05)
    assert_rate(covered, 0.95, 0.96)
    assert_rate(silent, 0.95, 0.95)


@pytest.mark.slow
def test_a_global_p_value_is_the_chance_of_such_a_maximum():
    grid, rng = np.linspace(1, 9, 9), np.random.default_rng(0)

    def largest(x):
        # The best share of signal at each place, from a grid.
        shares = np.linspace(0, 0.2, 101)[:, None, None]
        return 2 * np.log1p(shares * (10 * stats.norm.pdf(x, grid[:, None], 0.3) - 1)).sum(2).max()

    fit = peak(np.r_[rng.uniform(0, 10, 200), rng.normal(5, 0.3, 15)])
    found = fit.significance("signal", scan={"signal.mean": grid}, draws=2000)
    direct = [largest(rng.uniform(0, 10, rng.poisson(215))) >= found.statistic for _ in range(1000)]
    assert_rate(direct, 0.85 * found.global_p, min(1.15 * found.global_p, 1))


@pytest.mark.slow
@pytest.mark.parametrize(("method", "draws", "most", "count"), [("auto", 9, 0.9, 120), ("universal", 2, 1, 40)])
def test_the_size_of_a_comparison_on_two_bounds(method, draws, most, count):
    def curve(t, c, a, b):
        return c + a * t + b * np.sin(t)

    small = wilks.Curve(curve, {"c": 0}, fixed={"a": 0, "b": 0})
    large = wilks.Curve(curve, {"c": 0, "a": 1, "b": 1}, bounds={"a": POSITIVE, "b": POSITIVE})
    kept = []
    for seed in range(count):
        data = (T, np.random.default_rng(seed).normal(size=60))
        kept.append(wilks.compare(quiet(small, data), quiet(large, data), method, seed=seed, draws=draws).p_value > 0.1)
    assert_rate(kept, 0.9, most)


def test_an_excess_keeps_the_formulas_limit_where_toys_lower_the_bands():
    bands = np.array([5.0, 7, 10, 14, 19])
    formula, toys = Limits(10.0, bands, "asymptotic"), Limits(10.0, bands * [1.1, 1.06, 1.02, 0.93, 0.88], "toys")
    found = [limit_scan._corrected(formula._replace(observed=x), [(formula, toys)] * 2, 0.5) for x in (7, 18, 60)]
    assert_allclose([one.observed for one in found], [7 * 1.06, 18, 60])
    assert_allclose(found[0].expected, toys.expected)

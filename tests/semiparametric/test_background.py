import json
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import integrate, interpolate, optimize, stats

import wilks
from wilks import Parameter, WilksError, WilksWarning, dist
from wilks.cli import main
from wilks.core.loglikelihood import LogLikelihood

WINDOW, PEAK, EDGES = (100, 160), dist.Normal(125, 1.5), np.linspace(100, 160, 61)
GRID = np.linspace(*WINDOW, 6001)


def falling(x):
    return np.sqrt(x - 97) * np.exp(-x / 18)


def peaking(x):
    return np.exp(-(x - 100) / 40) + 0.3 / (1 + ((x - 125) / 2) ** 2)


def cdf(shape):
    area = integrate.cumulative_trapezoid(shape(GRID), GRID, initial=0)
    return area / area[-1]


def drawn(shape, count, rng, signal=0):
    return np.r_[np.interp(rng.random(count), cdf(shape), GRID), rng.normal(125, 1.5, signal)]


def shares(shape, fraction=0.0):
    return np.diff((1 - fraction) * np.interp(EDGES, GRID, cdf(shape)) + fraction * stats.norm.cdf(EDGES, 125, 1.5))


def model(kind=dist.Extended, signal=PEAK, **options):
    return kind(signal=signal, background=dist.Unknown(**options), window=WINDOW)


X, CONTROL = drawn(falling, 1900, np.random.default_rng(0), 100), drawn(falling, 2000, np.random.default_rng(1))


@pytest.fixture(scope="module")
def smooth():
    return wilks.fit(model(smooth=True), X)


@pytest.fixture(scope="module")
def controlled():
    return wilks.fit(model(control=CONTROL), X)


@settings(max_examples=8)
@given(st.integers(0, 1000))
def test_a_log_spline_is_scipys_spline_normalised(seed):
    rng = np.random.default_rng(seed)
    knots = np.cumsum(rng.uniform(0.3, 2, rng.integers(2, 9)))
    c, x = rng.normal(size=len(knots) + 2), np.linspace(knots[0], knots[-1], 4001)
    heights = np.exp(interpolate.BSpline(np.pad(knots, 3, "edge"), c, 3)(x))
    area, ours = integrate.cumulative_simpson(heights, x=x, initial=0), dist.LogSpline(knots, c)
    assert_allclose(ours.pdf(x), heights / area[-1], rtol=1e-6)
    assert_allclose(ours.cdf(x), area / area[-1], atol=1e-6)
    assert_allclose(ours.quantile(ours.cdf(x[1:-1:50])), x[1:-1:50], rtol=1e-6)


def test_the_fit_is_the_maximum_that_scipy_finds():
    fit, knots = wilks.fit(model(dist.Mixture, smooth=4), X), np.pad(np.linspace(*WINDOW, 4), 3, "edge")
    rows, nodes = (interpolate.BSpline.design_matrix(x, knots, 3).toarray()[:, 1:] for x in (X, GRID[::5]))

    def loss(v):
        b = np.exp(rows @ v[1:]) / integrate.simpson(np.exp(nodes @ v[1:]), x=GRID[::5])
        return -np.log(v[0] * signal + (1 - v[0]) * b).sum()

    signal = stats.norm.pdf(X, 125, 1.5)
    best = optimize.minimize(loss, np.r_[0.05, np.zeros(5)], bounds=[(0, 0.5), *[(-9, 9)] * 5], tol=1e-13)
    assert_allclose([fit.params["signal"], fit.loglik], [best.x[0], -best.fun], atol=2e-4)


@pytest.mark.parametrize("data", [X, np.histogram(X, EDGES)], ids=["values", "bins"])
def test_the_chain_rule_agrees_with_plain_differences(data):
    optimum = wilks.fit(model(signal=dist.Normal(Parameter(start=125), 1.5), smooth=5, control=CONTROL), data)
    optimum = optimum._analysis.optimum
    plain = LogLikelihood.__new__(LogLikelihood)
    vars(plain).update(vars(optimum.objective))
    theta = optimum.theta + optimum.spread * np.random.default_rng(0).normal(size=(2, len(optimum.theta)))
    ours, theirs = optimum.objective.expand(theta), plain.expand(theta)
    assert_allclose(ours.gradient * optimum.spread, theirs.gradient * optimum.spread, atol=1e-5)
    scale = np.outer(optimum.spread, optimum.spread)
    assert_allclose(ours.curvature * scale, theirs.curvature * scale, atol=1e-4)


@pytest.mark.parametrize("fraction", [0, 0.05])
def test_the_expected_data_give_back_the_fraction(fraction):
    def expected(shape, fraction=0.0):
        return np.round(20_000 * shares(shape, fraction)), EDGES

    free = {"yields": {"signal": Parameter(bounds=(None, None))}, "window": WINDOW}
    for shape, background in ((falling, dist.Unknown(smooth=True)), (peaking, dist.Unknown(control=expected(peaking)))):
        fit = wilks.fit(dist.Extended(signal=PEAK, background=background, **free), expected(shape, fraction))
        assert abs(fit.params["signal"] - 20_000 * fraction) < 0.15 * fit.se()["signal"]


@pytest.mark.parametrize("m", [5000, 50_000])
def test_a_control_sample_gives_the_least_variance_of_any_weighted_difference(m):
    n, fraction = 10_000, 0.05
    b, p, s = shares(peaking), shares(peaking, fraction), shares(peaking, 1.0)
    g = s / (p / n + (1 - fraction) ** 2 * b / m)
    variance = (p @ g**2 - (p @ g) ** 2) / n + (1 - fraction) ** 2 * (b @ g**2 - (b @ g) ** 2) / m
    fit = wilks.fit(model(dist.Mixture, control=(np.round(m * b), EDGES)), (np.round(n * p), EDGES))
    assert_allclose(fit.se()["signal"], np.sqrt(variance) / (g @ (s - b)), rtol=0.02)


def test_toys_draw_the_control_sample_again(controlled):
    exact = dist.Extended(signal=PEAK, background=controlled.distribution.parts["background"], window=WINDOW)
    spread = controlled.toys(300).se()["signal"]
    assert_allclose(spread, controlled.se()["signal"], rtol=0.13)
    assert spread > 1.12 * wilks.fit(exact, X).se()["signal"]


@pytest.mark.parametrize("by_control", [False, True])
def test_intervals_cover(by_control):
    rng, shape, pulls = np.random.default_rng(2), peaking if by_control else falling, []
    for _ in range(16):
        options = {"control": drawn(shape, 600, rng)} if by_control else {"smooth": True}
        signal = rng.binomial(600, 0.2)
        fit = wilks.fit(model(dist.Mixture, **options), drawn(shape, 600 - signal, rng, signal))
        pulls.append(stats.norm.isf(fit.test({"signal": 0.2}).p_value / 2))
    assert stats.chi2.ppf(0.002, 16) < np.sum(np.square(pulls)) < stats.chi2.isf(0.002, 16)


@pytest.mark.parametrize("by_control", [False, True])
def test_units_origin_and_order_change_nothing(smooth, controlled, by_control):
    background = dist.Unknown(control=1e3 + CONTROL[::-1] / 1e3) if by_control else dist.Unknown(smooth=True)
    moved = dist.Extended(signal=dist.Normal(1000.125, 0.0015), background=background, window=(1000.1, 1000.16))
    fit = controlled if by_control else smooth
    assert_allclose([*wilks.fit(moved, 1e3 + X[::-1] / 1e3).interval("signal")], [*fit.interval("signal")], rtol=1e-4)


def test_a_histogram_agrees_with_its_values(controlled):
    wider = np.histogram(CONTROL, np.linspace(90, 170, 161))
    binned = wilks.fit(model(control=wider), np.histogram(X, 120, WINDOW))
    assert_allclose([*binned.interval("signal")], [*controlled.interval("signal")], atol=3)


def test_a_free_peak_is_found():
    fit = wilks.fit(model(signal=dist.Normal(), smooth=True), drawn(falling, 2000, np.random.default_rng(3), 400))
    assert list(fit.params.index) == ["signal", "background", "signal.mean", "signal.sd"]
    assert (abs(fit.params - [400, 2000, 125, 1.5]) < 3 * fit.se()).all()


def test_a_peak_beyond_the_last_of_the_background_is_counted():
    rng = np.random.default_rng(4)
    x = np.r_[100 + rng.exponential(3, 3000), rng.normal(150, 1.5, 60)]
    for data in (x, np.histogram(x, EDGES)):
        assert_allclose(wilks.fit(model(signal=dist.Normal(150, 1.5), smooth=True), data).params["signal"], 60, atol=1)


def test_sizes_of_background(smooth):
    for asked, knots in ((4, [100, 120, 140, 160]), (25.0, [100, 130, 160])):
        assert_allclose(wilks.fit(model(smooth=asked), X).distribution.parts["background"].knots, knots)
    found = smooth.flexibility(knots=[2, 4, 13])
    table = found.table()
    assert_allclose(table.loc[4, ["lower", "upper"]], [*wilks.fit(model(smooth=4), X).interval("signal")], rtol=1e-5)
    known = dist.Extended(signal=PEAK, background=smooth.distribution.parts["background"], window=WINDOW)
    ratio = wilks.fit(known, X).se()["signal"] / smooth.se()["signal"]
    assert_allclose(table.loc[found.knots, "information"], ratio**2, rtol=1e-3)
    assert table["information"].is_monotonic_decreasing
    assert found.plot(ax=Figure().add_subplot()).get_ylabel() == "signal"
    assert json.loads(json.dumps(found.to_dict()))["sizes"][0]["knots"] == 2


def test_a_background_that_is_too_stiff_is_noted_and_the_default_grows():
    def lumpy(x):
        return 1 + np.exp(-(((x - 128) / 6) ** 2) / 2) + np.exp(-(((x - 108) / 3) ** 2) / 2)

    data = np.round(30_000 * shares(lumpy, 0.02)), EDGES
    with pytest.warns(WilksWarning, match="more than its error"):
        assert 600 not in wilks.fit(model(smooth=4), data).interval("signal")
    assert 600 in wilks.fit(model(smooth=True), data).interval("signal")


def with_peak(seed, count):
    rng = np.random.default_rng(seed)
    x = np.r_[100 + rng.exponential(30, 3000), rng.normal(125, 1.5, count)]
    return x[x < 160]


@pytest.mark.parametrize("data", [with_peak(4, 150), np.histogram(with_peak(0, 200), EDGES)], ids=["values", "bins"])
def test_a_scan_finds_the_same_peak_wherever_the_model_has_it(data):
    with pytest.warns(WilksWarning, match="lower bound"):
        fits = [wilks.fit(model(signal=dist.Normal(mean, 1.5), smooth=True), data) for mean in (125, 130)]
    right, wrong = (fit.significance("signal", scan={"signal.mean": [110, 118, 125, 130]}, draws=20) for fit in fits)
    assert max(wrong.scan, key=wrong.scan.get) == 125
    assert len(fits[1].distribution.parts["background"].knots) == 9
    assert "as at the fitted place" in str(wrong)
    assert "inf" not in str(wrong)
    assert "fitted place" not in str(right)


def test_knots_are_not_added_for_two_tall_peaks():
    peaks = 3000 * np.diff(stats.norm.cdf(EDGES, [[112.3], [127.6]], 1.5)).sum(0)
    with pytest.warns(WilksWarning):
        fit = wilks.fit(
            model(signal=dist.Normal(145, 1.5), smooth=True), (np.round(5e4 * shares(falling) + peaks), EDGES)
        )
    assert len(fit.distribution.parts["background"].knots) == 9


def test_a_smooth_shoulder_still_gets_more_knots_and_is_not_taken_for_a_peak():
    data = np.round(3e5 * shares(lambda x: 0.25 + 1 / (1 + np.exp((x - 131) / 4)), 0.02)), EDGES
    assert wilks.fit(model(dist.Mixture, smooth=True), data).goodness().statistic < 5


@pytest.mark.parametrize("seed", [9, 15])
def test_a_free_peak_is_not_left_to_the_background(seed):
    fit = wilks.fit(model(signal=dist.Normal(Parameter(start=125), 1.5), smooth=True), with_peak(seed, 100))
    assert abs(fit.params["signal.mean"] - 125) < 1


def test_searches(smooth, controlled):
    for fit in (smooth, controlled):
        assert_allclose(fit.significance("signal").local_p, fit.test("signal").p_value, rtol=1e-3)
        assert_allclose(fit.limit("signal").upper, fit.interval("signal", 0.9).upper, rtol=0.01)
    scan = {"signal.mean": [115, 120, 125]}
    assert_allclose(smooth.limit("signal", scan=scan).scan[125].upper, smooth.limit("signal").upper, rtol=1e-3)
    found = controlled.significance("signal", scan=scan, draws=30)
    assert_allclose(found.scan[125], found.local_z, rtol=1e-3)


def test_files_hold_the_curve_and_no_control_value(controlled, tmp_path):
    controlled.save(path := tmp_path / "fit.json")
    assert f"{CONTROL[0]:.12f}"[:9] not in path.read_text()
    assert_allclose(wilks.load(path).predict([110, 125])["estimate"], controlled.distribution.pdf([110, 125]))
    assert_allclose([*pickle.loads(pickle.dumps(controlled)).interval("signal")], [*controlled.interval("signal")])


def test_the_command(tmp_path, capsys, smooth, controlled):
    for name, values in (("data", X), ("control", np.r_[CONTROL, 99.0])):
        np.savetxt(tmp_path / f"{name}.csv", values, header="mass", comments="")
    words = ["peak", str(tmp_path / "data.csv"), "mass", "--window", "100", "160"]
    words += ["--width", "1.5", "--mean", "125", "--json"]
    report, control = ["--report", str(tmp_path / "page.html")], ["--control", str(tmp_path / "control.csv")]
    for more, fit in ((["--background", "smooth", *report], smooth), (control, controlled)):
        assert main([*words, *more]) == 0
        found = json.loads(capsys.readouterr().out)
        own = next(size for size in found["flexibility"]["sizes"] if size["knots"] == found["flexibility"]["knots"])
        assert_allclose(own["estimate"], fit.params["signal"], rtol=1e-6)
    assert any("control.csv" in note and "left out" in note for note in found["notes"])
    assert "from stiff to flexible" in (tmp_path / "page.html").read_text()


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (dist.Unknown, r"smooth=True.*control=values"),
        (lambda: dist.Unknown(smooth=-1.0), "smooth= takes"),
        (lambda: dist.Unknown(smooth=1), "smooth= takes"),
        (lambda: wilks.fit(model(smooth=0.01), X), "more than 100 knots"),
        (lambda: wilks.fit(dist.Unknown(smooth=True), X, window=WINDOW), "beside a signal"),
        (lambda: wilks.fit(dist.Mixture(PEAK, dist.Unknown(smooth=True)), X), "finite window"),
        (lambda: wilks.fit(model(signal=dist.Normal(125, 20), smooth=True), X), "too wide"),
        (lambda: wilks.fit(model(smooth=True), X[:12]), "too few"),
        (lambda: wilks.fit(model(control=CONTROL / 1000), X), "No value lies in the window"),
        (lambda: wilks.fit(model(control=np.histogram(CONTROL, 20, (110, 150))), X), "must cover"),
        (lambda: wilks.fit(model(smooth=True), np.histogram(X, 20, (110, 150))), "covers only"),
        (lambda: wilks.fit(model(control=CONTROL), X, cluster=np.arange(len(X)) // 2), "cluster="),
        (lambda: wilks.fit(dict.fromkeys("ab", model(control=CONTROL)), dict.fromkeys("ab", X)), "count twice"),
        (lambda: wilks.fit(dist.Normal(), X).flexibility(), "dist.Unknown"),
    ],
)
def test_refusals_say_what_to_supply(call, words):
    with pytest.raises(WilksError, match=words):
        call()

import html
import io
import subprocess
import sys

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import wilks
from tests.support import CASES, assert_rate, quiet, table
from wilks import dist
from wilks.display.plots.canvas import plain
from wilks.results.plots import means
from wilks.results.plots.bands import delta_band
from wilks.results.plots.survival import estimate

RNG = np.random.default_rng(0)
T = np.linspace(0, 10, 25)
Y = 8 * np.exp(-T / 3) + 0.3 * RNG.normal(size=25)
DECAY = wilks.Curve(lambda t, a, tau: a * np.exp(-t / tau), {"a": 1, "tau": 2})
TABLE = pd.DataFrame({"x": RNG.uniform(1, 9, 90), "z": RNG.normal(size=90), "g": list("abc") * 30})
TABLE = TABLE.assign(y=TABLE.x + TABLE.z + RNG.normal(size=90), years=RNG.uniform(1, 3, 90))
TABLE = TABLE.assign(k=RNG.poisson(TABLE.years * TABLE.x), ill=RNG.random(90) < TABLE.x / 10)
PEAK = dist.Extended(signal=dist.Normal(5, 0.3), background=dist.Exponential(), window=(0, 10))
EVENTS = np.r_[RNG.normal(5, 0.3, 60), stats.truncexpon.rvs(2, scale=5, size=900, random_state=RNG)]
SEPARATED = {"g": list("aaaabbbb"), "k": [0, 1, 0, 1, 1, 1, 1, 1]}


@pytest.fixture
def ax():
    return Figure(figsize=(6.4, 4.8), layout="constrained").add_subplot()


def lines(ax, label):
    return [line.get_xydata().T for line in ax.lines if line.get_label() == label]


def collections(ax, label):
    return [found for found in ax.collections if found.get_label() == label]


def dots(ax, label="data"):
    return np.vstack([found.get_offsets() for found in collections(ax, label)]).T


def bars(ax, label="data"):
    """x, y, and the lower and upper ends in y."""
    (found,) = [found for found in ax.containers if found.get_label() == label]
    return *found[0].get_xydata().T, *np.array(found[2][-1].get_segments())[:, :, 1].T


def band(ax, label="band", k=0):
    corners = pd.DataFrame(collections(ax, label)[k].get_paths()[0].vertices).groupby(0)[1]
    return np.array([corners.min(), corners.max()])


def svg(ax):
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(text := io.StringIO(), format="svg")
    return text.getvalue()


def test_a_curve_is_its_prediction_with_its_band_errors_and_pulls(ax):
    fit = quiet(DECAY, (T, Y), sigma=0.3)
    assert fit.plot(ax=ax, level=0.9, ylabel="volts") is ax
    ((x, y),), panel = lines(ax, "fit"), ax.figure.axes[1]
    assert_allclose(y, fit.params["a"] * np.exp(-x / fit.params["tau"]))
    assert_allclose(band(ax).T, fit.predict(x, "mean", 0.9)[["lower", "upper"]])
    assert_allclose(bars(ax), [T, Y, Y - 0.3, Y + 0.3])
    assert_allclose(dots(panel, "residuals")[1], fit.residuals() / 0.3)
    assert (ax.get_ylabel(), panel.get_xlabel(), panel.get_ylabel()) == ("volts", "t", "pull")


def test_a_curve_that_looks_across_rows_is_drawn_at_its_own_rows(ax):
    fit = quiet(wilks.Curve(lambda t, a, b: a + b * t.cumsum(), {"a": 1, "b": 1}), (T, Y))
    assert_allclose(lines(fit.plot(ax=ax), "fit")[0], [T, fit.predict()["estimate"]])


def test_a_narrow_peak_is_resolved(ax):
    x = np.r_[T, np.linspace(4.9, 5.1, 20)]
    curve = wilks.Curve(lambda x, a: a / (1 + ((x - 5.03) / 0.02) ** 2), {"a": 1})
    fit = quiet(curve, (x, curve.function(x, 5) + 0.01 * np.cos(7 * x)))
    assert lines(fit.plot(ax=ax), "fit")[0][1].max() == pytest.approx(5, rel=0.02)


def test_each_level_has_a_line_and_a_band(ax):
    fit = quiet("y ~ x * g", TABLE)
    fit.plot(ax=ax)
    assert len(lines(ax, "fit")) == 3
    for k, (x, y) in enumerate(lines(ax, "fit")):
        assert_allclose(np.array([y, *band(ax, k=k)]).T, fit.predict({"x": x, "g": ["abc"[k]] * len(x)}, "mean"))


def test_groups_are_their_means(ax):
    _, y, lower, upper = bars(quiet("y ~ g", TABLE).plot(ax=ax), "fit")
    assert_allclose(y, TABLE.groupby("g").y.mean())
    assert_allclose(np.c_[lower, upper], quiet("y ~ 0 + g", TABLE).table()[["lower", "upper"]])


def test_several_inputs(ax):
    fit = quiet("y ~ x + z + g", TABLE)
    assert_allclose(dots(fit.plot(ax=ax)), [fit.predict()["estimate"], TABLE.y])
    effect = fit.plot("x", ax=Figure().add_subplot(), residuals=False)
    ((x, y),), (places, heights) = lines(effect, "fit"), dots(effect)
    assert_allclose(y, fit.predict({"x": x, "z": 0 * x + np.sort(TABLE.z)[44], "g": ["a"] * len(x)})["estimate"])
    assert_allclose(heights - np.interp(places, x, y), fit.residuals(), atol=1e-9)
    assert len(effect.figure.axes) == 1


def test_an_offset_makes_rates(ax):
    fit = quiet("k ~ log(x) + offset(log(years))", TABLE, family="poisson")
    ((x, y),) = lines(fit.plot(ax=ax), "fit")
    assert_allclose(dots(ax)[1], TABLE.k / TABLE.years)
    assert_allclose(y, np.exp(fit.params.iloc[0]) * x ** fit.params.iloc[1])
    assert ax.get_ylabel() == "k / years"


def test_shares_have_exact_intervals_and_binary_rows_are_pooled(ax):
    k, dose = np.array([0, 3, 9, 16, 20]), np.geomspace(0.01, 100, 5)
    quiet("k ~ log(dose)", {"k": k, "dose": dose}, family="binomial", trials=20).plot(ax=ax)
    exact = [stats.binomtest(int(one), 20).proportion_ci(0.682689492) for one in k]
    assert_allclose(np.array(bars(ax)).T, np.c_[dose, k / 20, exact], atol=1e-7)
    assert ax.get_xscale() == "log"
    shares = bars(quiet("ill ~ x", TABLE, family="binomial").plot(ax=Figure().add_subplot()))[1]
    assert_allclose(shares, [part.mean() for part in np.split(TABLE.sort_values("x").ill.to_numpy(), [22, 45, 67])])


def test_dates_and_quantiles(ax):
    when = pd.Timestamp("2020-01-01") + pd.to_timedelta(100 * TABLE.x, "D")
    fit = quiet("y ~ when", TABLE.assign(when=when), quantile=0.8)
    ((x, y),) = lines(fit.plot(ax=ax), "fit")
    assert_allclose(y, fit.params.iloc[0] + fit.params.iloc[1] * x, atol=1e-6)
    assert "2021" in (text := svg(ax))
    assert "fitted 0.8 quantile" in text


def test_ignored_rows_are_marked_and_do_not_set_the_scale(ax):
    y = np.r_[12, 1e6, T[2:] + 0.1 * np.cos(9 * T[2:])]
    quiet("y ~ t", {"t": T, "y": y}, resistant=0.5).plot(ax=ax)
    assert_allclose(lines(ax, "ignored by the fit"), [[[0], [12]]])
    assert lines(ax, "ignored, off the scale")[0][0] == T[1]
    assert ax.get_ylim()[1] < 50


def test_components_add_up_and_pulls_are_deviances(ax):
    counts, edges = np.histogram(EVENTS, 40, (0, 10))
    fit = quiet(PEAK, (counts, edges))
    fit.plot(ax=ax)
    ((x, total),), (signal,), (background,) = (lines(ax, name) for name in ("fit", "signal", "background"))
    assert_allclose(signal[1] + background[1], total)
    assert_allclose(signal[1], 0.25 * fit.params["signal"] * stats.norm.pdf(x, 5, 0.3), atol=1e-9)
    _, y, lower, upper = bars(ax)
    assert_allclose(
        [y, lower, upper], [counts, *stats.chi2.ppf([[0.158655], [0.841345]], [2 * y, 2 * y + 2]) / 2], 1e-5
    )
    expected = len(EVENTS) * np.diff(fit.distribution.cdf(edges))
    deviance = 2 * (stats.poisson.logpmf(counts, counts) - stats.poisson.logpmf(counts, expected))
    corners = collections(ax.figure.axes[1], "pulls")[0].get_paths()[0].vertices
    assert_allclose(corners[2:161:4, 1], np.sign(counts - expected) * np.sqrt(deviance), atol=1e-4)


@pytest.mark.parametrize(
    ("model", "x", "options"),
    [
        (PEAK, EVENTS, {}),
        (PEAK, EVENTS, {"weights": RNG.uniform(0, 3, 960)}),
        (dist.Normal(), RNG.normal(size=300).round(1), {"frequency": RNG.integers(1, 4, 300)}),
        (dist.Mixture(dist.Normal(), 2), np.r_[RNG.normal(size=200), RNG.normal(30, 1, 20)], {}),
        (dist.LogNormal(), RNG.lognormal(0, 3, 500), {}),
        (dist.Poisson(), RNG.poisson(3, 200), {}),
    ],
)
def test_a_histogram_holds_the_events_and_the_curve_has_their_area(ax, model, x, options):
    quiet(model, x, **options).plot(ax=ax)
    total, scale = sum(next(iter(options.values()), np.ones(len(x)))), ax.xaxis.get_transform().transform
    (centres, counts, *_), ((places, heights),) = bars(ax), lines(ax, "fit")
    assert counts.sum() == pytest.approx(total)
    area = np.trapezoid(heights, scale(places)) / np.diff(scale(centres))[0]
    assert area == pytest.approx(total, rel=0.02)
    assert (ax.get_xscale() == "log") == isinstance(model, dist.LogNormal)
    assert_allclose(ax.figure.axes[1].transLimits.get_matrix()[0], ax.transLimits.get_matrix()[0])


def test_a_negative_yield_is_in_view(ax):
    free = {"signal": wilks.Parameter(bounds=(None, None))}
    model = dist.Extended(signal=dist.Normal(5, 0.3), background=dist.Uniform(0, 10), yields=free)
    x = np.linspace(0.01, 9.99, 600)
    x = x[(abs(x - 5) > 0.3) | (np.arange(600) % 2 == 0)]
    fit, excess = quiet(model, x), stats.norm.pdf(x, 5, 0.3) - 0.1
    share = optimize.brentq(lambda f: (excess / (0.1 + f * excess)).sum(), -0.08, 0)
    assert fit.params["signal"] == pytest.approx(share * len(x), rel=1e-4)
    assert fit.plot(ax=ax).get_ylim()[0] < lines(ax, "signal")[0][1].min() < 0


def test_a_heavy_tail_is_cut_and_counted(ax):
    quiet(dist.Cauchy(), x := np.random.default_rng(1).standard_cauchy(1000)).plot(ax=ax)
    low, high = ax.get_xlim()
    assert high - low < 40
    assert f": {((x < low) | (x > high)).sum()} of" in ax.get_legend().get_title().get_text()


def test_survival_curves(ax):
    life, stop = 10 * RNG.weibull(2, 60), RNG.uniform(3, 20, 60)
    fit = quiet(dist.Weibull(), times := np.minimum(life, stop), censored=life > stop)
    ((x, y),), ((places, steps),) = lines(fit.plot(ax=ax), "fit"), lines(ax, "data")
    assert_allclose(y, fit.distribution.sf(x))
    reference = stats.ecdf(stats.CensoredData.right_censored(times, life > stop)).sf
    assert_allclose(steps, reference.evaluate(places), atol=1e-12)
    mirrored = estimate(np.where(life > stop, -np.inf, -times), -times, np.ones(60))
    assert_allclose(mirrored.at(-x - 1e-9), 1 - reference.evaluate(x), atol=1e-12)
    # Seen once each, the estimate is the isotonic regression of the outcomes.
    seen, failed = np.arange(1.0, 7), np.array([0, 1, 0, 0, 1, 1], bool)
    once = estimate(np.where(failed, -np.inf, seen), np.where(failed, seen, np.inf), np.ones(6))
    assert_allclose(once.at(seen), [1, 2 / 3, 2 / 3, 2 / 3, 0, 0], atol=1e-3)


def test_counts_and_simultaneous_fits(ax):
    b = wilks.Parameter("b")
    models = {"on": dist.Counting(background=b), "off": dist.Counting(signal=0, background=5 * b)}
    quiet(models, {"on": 12, "off": 20}).plot(ax=ax)
    assert_allclose([patch.get_height() for patch in ax.patches], [4, 20, 8, 0], atol=1e-5)
    both = quiet({"a": dist.Normal(b), "c": dist.Normal(b)}, {"a": TABLE.z[:50], "c": TABLE.z[50:]})
    assert len(both.plot(ax=Figure().add_subplot()).figure.axes) == 4
    assert bars(both.plot("c", ax=Figure().add_subplot()))[1].sum() == 40


def test_multivariate_ellipses_and_margins(ax):
    fit = quiet(dist.MultivariateNormal(), TABLE[["x", "y"]])
    mean, cov = fit.distribution.mean, fit.distribution.cov
    offsets = lines(fit.plot(ax=ax), "fit")[0].T - mean
    assert_allclose(np.vecdot(offsets, np.linalg.solve(cov, offsets.T).T), stats.chi2.ppf(0.95, 2))
    ((x, y),) = lines(margin := fit.plot("y", ax=Figure().add_subplot()), "fit")
    assert_allclose(y, 90 * np.diff(bars(margin)[0])[0] * stats.norm.pdf(x, mean[1], np.sqrt(cov[1, 1])))


def test_a_likelihood_shows_its_profiles(ax):
    model = wilks.Likelihood(
        lambda x, mu, sd: stats.norm.logpdf(x, mu, sd), {"mu": 0, "sd": 1}, bounds={"sd": (0, None)}
    )
    data = TABLE.z.to_numpy()[:12]
    quiet(model, data).plot(ax=ax)
    ((x, y),), ((_, quadratic),) = lines(ax, "profile"), lines(ax, "quadratic")
    assert_allclose(y, 12 * np.log1p((x - data.mean()) ** 2 / data.var()), atol=1e-6)
    assert_allclose(quadratic, 12 * (x - data.mean()) ** 2 / data.var(), atol=1e-4)
    assert [panel.get_xlabel() for panel in ax.figure.axes] == ["mu", "sd"]


@pytest.mark.parametrize(
    ("arguments", "options", "name"),
    [
        ((DECAY, (T, Y)), {}, "tau"),
        ((DECAY, (T, Y)), {}, "a * tau"),
        ((PEAK, EVENTS), {}, "background.scale"),
        (("k ~ g", SEPARATED), {"family": "binomial"}, "g[T.b]"),
    ],
)
def test_a_profile_crosses_the_cutoff_at_the_ends(ax, arguments, options, name):
    fit = quiet(*arguments, **options)
    ((x, y),) = lines(fit.plot_profile(name, level=0.9, ax=ax), "profile")
    ends = [end for end in fit.interval(name, 0.9, "profile") if np.isfinite(end)]
    assert ends
    assert_allclose(np.interp(ends, x, y), lines(ax, "cutoff")[0][1, 0], rtol=1e-3)


def test_contours_have_their_p_values(ax):
    fit = quiet(DECAY, (T, Y), sigma=0.3)
    fit.plot_contour("a", "tau", ax=ax)
    for level in (0.68, 0.95):
        a, tau = lines(ax, f"{level:.0%}")[0][..., None]
        chi2 = (((Y - a * np.exp(-T / tau)) / 0.3) ** 2).sum(1)
        assert_allclose(chi2 - fit.statistics["chi2"], stats.chi2.ppf(level, 2), rtol=1e-4)


def test_intervals_of_any_scale_are_readable(ax):
    fit = quiet("y ~ x + z", TABLE.assign(x=1e6 * TABLE.x))
    fit.plot_intervals(methods=["jackknife", "wald"], ax=ax)
    for method in ("jackknife", "wald"):
        drawn = [(x, np.ptp(panel.get_xlim())) for panel in ax.figure.axes for x, _ in lines(panel, method)]
        assert_allclose([x for x, _ in drawn], fit.table(method=method)[["lower", "upper"]])
        assert min(np.ptp(x) / width for x, width in drawn) > 0.05


def test_open_ends_are_arrows(ax):
    quiet("k ~ g", SEPARATED, family="binomial").plot_intervals("g", methods="profile", ax=ax)
    assert [line.get_marker() for line in ax.lines if line.get_label() == "open end"] == [">"]


def test_coverage(ax):
    fit = quiet("y ~ x", TABLE)
    rates = fit.coverage(20, 0.8, ["wald"])
    fit.plot_coverage(rates, ax=ax)
    assert_allclose([x[0] for x, _ in lines(ax, "estimate")], rates["coverage"])
    assert lines(ax, "nominal")[0][0, 0] == 0.8


def test_scans(ax):
    fit, scan = quiet(PEAK, EVENTS), {"signal.mean": np.linspace(3, 7, 5)}
    found = fit.significance("signal", scan=scan, draws=20)
    assert_allclose(lines(found.plot(ax=ax), "observed")[0].T, list(found.scan.items()))
    assert_allclose(found.table()["local_p"], stats.norm.sf(list(found.scan.values())))
    limit = fit.limit("signal", 0.95, "asymptotic", scan=scan)
    other, rows = limit.plot(ax=Figure().add_subplot()), limit.table()
    assert_allclose(lines(other, "observed")[0], [rows.index, rows["upper"]])
    assert_allclose(band(other, "68% expected").T, rows[["-1 sd", "+1 sd"]])
    assert other.get_xlabel() == ax.get_xlabel() == "signal.mean"


def test_a_sequential_test_and_a_posterior(ax):
    fit = quiet(dist.Normal(), np.random.default_rng(0).normal(1, 1, 80))
    watch = wilks.sequential(fit, {"mean": 0}, every=20)
    assert_allclose(band(watch.plot(ax=ax), "confidence sequence"), [watch.lower, watch.upper])
    assert lines(ax, "rejected")[0][0, 0] == watch.rejected_at
    both = wilks.sequential(fit, {"mean": 0, "sd": 1}, every=20)
    assert_allclose(10 ** lines(both.plot(ax=Figure().add_subplot()), "e-value")[0][1], both.e_values)
    posterior = fit.posterior()
    first = posterior.plot(level=0.8, ax=Figure().add_subplot())
    assert_allclose([line.get_xdata()[0] for line in first.lines], list(posterior.interval("mean", 0.8)))


@pytest.mark.parametrize(("model", "data"), [(PEAK, EVENTS), (dist.Counting(background=3), 4)])
def test_cls_falls_to_its_level_at_each_limit(ax, model, data):
    limit = quiet(model, data).limit("signal")
    ((x, observed),), ((_, expected),) = lines(limit.plot(ax=ax), "observed"), lines(ax, "expected")
    curves = [observed, expected, *band(ax, "95% expected")]
    limits = [limit.upper, limit.expected, limit.bands[-2], limit.bands[2]]
    assert_allclose([np.interp(value, x, curve) for value, curve in zip(limits, curves)], 0.05, rtol=1e-3)


@pytest.mark.parametrize("name", ["_<script>$a^$", r"=$\frac$ in US$"])
def test_names_stay_text(name):
    fit = quiet(f"y ~ `{name}`", {"y": Y, name: T})
    groups = quiet(f"`{name}` ~ g", {name: Y[1:], "g": [name, "b"] * 12})
    parts = quiet(dist.Extended(**{name: dist.Normal(5, 0.3), "b": dist.Uniform(0, 10)}), pd.Series(EVENTS, name=name))
    coefficient = fit.params.index[1]
    for draw, times in (
        (fit.plot, 1),
        (groups.plot, 2),
        (parts.plot, 2),
        (fit.plot_profile, 1),
        (fit.plot_intervals, 1),
        (lambda ax: fit.plot_contour("Intercept", coefficient, ax=ax), 1),
    ):
        text = svg(draw(ax=Figure().add_subplot()))
        assert text.count(html.escape(name)) >= times
        assert "<script" not in text


def test_a_long_or_broken_name_is_tamed():
    assert plain("a\nb") == "a b"
    assert len(plain("x" * 10_000)) <= 70


def test_a_failed_fit_says_so(ax):
    fit = quiet(DECAY, (T, Y))
    fit._state.fitted = fit._state.fitted._replace(analysis=fit._state.analysis.failed())
    assert "failed" in fit.plot(ax=ax).get_title("left")
    assert len(lines(ax, "fit")) == 1
    assert not collections(ax, "band")
    assert "failed" in fit.plot_profile(ax=Figure().add_subplot()).get_title("left")


def test_bad_requests(ax):
    fit = quiet("y ~ x + z", TABLE)
    for call, message in (
        (lambda: fit.plot("w", ax=ax), "no input 'w'"),
        (lambda: quiet("y ~ x + z", TABLE.assign(z=TABLE.x)).plot("x", ax=Figure().add_subplot()), "collinear"),
        (lambda: fit.plot(ax), "write ax="),
        (lambda: fit.plot(ax=ax.figure), "one matplotlib Axes"),
        (lambda: fit.plot(level=95, ax=ax), "between 0 and 1"),
        (lambda: fit.plot_contour("x", "z", levels=(), ax=ax), "between 0 and 1"),
        (lambda: fit.plot_coverage(fit.table(), ax=ax), "coverage"),
        (lambda: fit.significance("x").plot(ax=ax), "no scan"),
        (lambda: quiet("y ~ x", TABLE, quantile=0.5).plot_profile(ax=ax), "no profile"),
    ):
        with pytest.raises(wilks.WilksError, match=message):
            call()
    assert not ax.has_data()


def test_panels_legend_and_title_keep_to_their_own_space():
    figure = Figure(figsize=(9, 4), layout="constrained")
    left, right = figure.subplots(1, 2)
    quiet(PEAK, EVENTS).plot(ax=left).set_title("A title")
    figure.draw_without_rendering()
    panel, legend = figure.axes[2], left.get_legend().get_window_extent()
    assert panel.bbox.y1 < left.bbox.y0 < left.bbox.y1 <= legend.y0 + 1e-6
    assert legend.y1 < left.title.get_window_extent().y0 + 1
    assert_allclose(panel.bbox.intervalx, left.bbox.intervalx)
    assert max(legend.x1, panel.bbox.x1) < right.bbox.x0
    assert figure.gca() is right


def test_many_rows_make_a_small_picture_that_leaves_none_out(ax):
    x = np.linspace(0, 1, 200_000)
    quiet("y ~ x", {"x": x, "y": x + np.random.default_rng(0).normal(size=len(x))}).plot(ax=ax)
    assert collections(ax, "data")[0].get_array().sum() == len(x)
    assert len(svg(ax)) < 200_000


def test_nothing_global_changes():
    script = """
import sys, matplotlib, wilks
from matplotlib.figure import Figure
def refuse(*_): raise AssertionError("an rcParam was set")
fit = wilks.fit("y ~ x", {"x": [1, 2, 3, 4, 5], "y": [1, 3, 2, 5, 4]})
counts = wilks.fit(wilks.dist.Poisson(), [1, 3, 2, 5, 4])
figures = [Figure() for _ in range(5)]
axes = [figure.add_subplot() for figure in figures]
before, setter = list(dict.items(matplotlib.rcParams)), matplotlib.RcParams.__setitem__
matplotlib.RcParams.__setitem__ = refuse
for draw, ax in zip((fit.plot, fit.plot_profile, fit.plot_intervals, counts.plot, fit.limit("x").plot), axes):
    draw(ax=ax)
assert "matplotlib.pyplot" not in sys.modules and list(dict.items(matplotlib.rcParams)) == before
matplotlib.RcParams.__setitem__ = setter
matplotlib.use("agg")
assert fit.plot().figure.number == 1
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=100)


@pytest.mark.parametrize("case", CASES, ids=str)
def test_every_kind_of_model_can_be_drawn(case, monkeypatch):
    monkeypatch.setattr(means, "_WORK", 0)  # bands through their fewest points
    fit = case.fit(table())
    for draw in (fit.plot, fit.plot_intervals):
        assert draw(ax=Figure().add_subplot()).has_data()


@pytest.mark.slow
def test_the_bands_of_a_density_and_a_survival_curve_cover():
    x, covered = np.array([0.0, 1.0, 2.0]), []

    def density(named):
        return np.exp(-(((x - named[0]) / named[1]) ** 2) / 2) / named[1]

    def survival(named):
        return special.ndtr((named[0] - x) / named[1])

    for seed in range(300):
        analysis = quiet(dist.Normal(), np.random.default_rng(seed).normal(size=100))._state.analysis
        ends = np.hstack([delta_band(analysis, density, 0.95), delta_band(analysis, survival, 0.95, chance=True)])
        truth = np.r_[density([0, 1]), survival([0, 1])]
        covered.append((ends[0] < truth) & (truth < ends[1]))
    # The delta method is asymptotic. At this size it covers 94.3% to 95.1% in a far longer run.
    for column in np.transpose(covered):
        assert_rate(column, 0.943, 0.951)

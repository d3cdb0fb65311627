import pickle
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import optimize, special
from scipy.interpolate import BSpline

import wilks
from tests.support import assert_rate, note
from wilks.semiparametric.alternation import alternate
from wilks.semiparametric.dependence import detect

POSITIVE = {"sd": (0, None)}


def gaussian(y, x, group, slope, sd, means):
    return -np.log(sd) - 0.5 * ((y - slope * x - means[group]) / sd) ** 2


def poisson(y, x, group, slope, means):
    return y * (slope * x + means[group]) - np.exp(slope * x + means[group])


def logistic(y, x, group, slope, means):
    return y * (slope * x + means[group]) - np.logaddexp(0, slope * x + means[group])


def panel(groups=100, size=4, seed=0, within=1.0):
    rng, group = np.random.default_rng(seed), np.arange(groups).repeat(size)
    level = rng.normal(size=groups)[group]
    x = level + within * rng.normal(size=len(group))
    return 2 * x + 3 * level + rng.normal(size=len(group)), x, group


def quiet(function, data, **options):
    usual = {"start": {"slope": 0}, "nuisance": {"means": np.zeros(1 if "nuisance" in options else data[-1].max() + 1)}}
    if function is gaussian:
        usual |= {"start": {"slope": 0, "sd": 1}, "bounds": POSITIVE}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", wilks.WilksWarning)
        return alternate(function, data, **usual | options)


def centred(values, group):
    return values - (np.bincount(group, values) / np.bincount(group))[group]


@pytest.mark.parametrize("basis", ["groups", "spline", "cosines"])
def test_it_reaches_the_joint_fit_and_its_intervals(basis):
    rng = np.random.default_rng(1)
    t, size = rng.random(600), 10
    columns = {
        "groups": np.eye(size)[(t * size).astype(int)],
        "spline": BSpline.design_matrix(t, np.r_[0, 0, 0, np.linspace(0, 1, size - 2), 1, 1, 1], 3).toarray(),
        "cosines": np.cos(np.pi * np.outer(t, np.arange(size))),
    }[basis]
    x = np.sin(5 * t) + 0.3 * rng.normal(size=600)
    data = (rng.poisson(np.exp(0.7 * x + np.cos(4 * t))), x, columns)

    def curve(y, x, columns, slope, c):
        return y * (slope * x + columns @ c) - np.exp(slope * x + columns @ c)

    def named(y, x, columns, slope, **c):
        index = slope * x + sum(columns[:, k] * c[f"c{k}"] for k in range(size))
        return y * index - np.exp(index)

    fit = alternate(curve, data, start={"slope": 0}, nuisance={"c": np.zeros(size)})
    joint = wilks.fit(wilks.Likelihood(named, {"slope": 0} | {f"c{k}": 0 for k in range(size)}), data)
    assert fit.converged
    assert fit.loglik == pytest.approx(joint.loglik, abs=1e-8)
    assert_allclose(np.r_[fit.params, fit.nuisance], joint.params, atol=1e-5)
    for method, tolerance in (("profile", 1e-5), ("wald", 1e-5), ("jackknife", 0.03 * joint.se()["slope"] * 2)):
        assert_allclose(*(list(one.interval("slope", method=method)) for one in (fit, joint)), atol=tolerance)
    assert fit.test({"slope": 0.6}, "profile").p_value == pytest.approx(
        joint.test({"slope": 0.6}, "profile").p_value, 1e-4
    )
    assert fit.test({"slope": fit.interval("slope").upper}).p_value == pytest.approx(0.05)


@pytest.mark.parametrize("within", [1.0, 1e-2, 1e-4])
def test_strongly_correlated_blocks_take_a_few_rounds(within):
    y, x, group = data = panel(1000, within=within)
    fit, (y, x) = quiet(gaussian, data), (centred(y, group), centred(x, group))
    slope = x @ y / (x @ x)
    sd = np.sqrt(np.mean((y - slope * x) ** 2))
    assert fit.converged
    assert len(fit.trace) < 12
    assert (np.diff(fit.trace["loglik"]) > -1e-9).all()
    assert_allclose(fit.params, [slope, sd], rtol=1e-6, atol=1e-6 * fit.se()["slope"])
    assert fit.se("model")["slope"] == pytest.approx(sd / np.sqrt(x @ x), rel=1e-4)
    assert_allclose(fit.trace.iloc[-1], [*fit.params, fit.loglik])


def test_the_default_is_the_jackknife_of_whole_groups():
    y, x, group = data = panel(60)
    fit = quiet(gaussian, data, fixed={"sd": 3})
    xx, xy = (np.bincount(group, centred(x, group) * centred(v, group)) for v in (x, y))
    changes = (xy.sum() - xy) / (xx.sum() - xx) - xy.sum() / xx.sum()
    assert fit.se()["slope"] == pytest.approx(np.linalg.norm(changes), rel=1e-4)


def test_the_users_update_is_used_and_checked():
    def exact(y, x, group, slope):
        calls.append(slope)
        return np.bincount(group, y - slope * x) / 4

    calls, plain = [], quiet(gaussian, panel())
    good, poor = (quiet(gaussian, panel(), update=update) for update in (exact, lambda y, x, group, means: 0 * means))
    assert calls
    assert note(poor, "inexact_update")
    assert "inexact_update" not in [one.kind for one in good.notes]
    assert_allclose([good.params, poor.params], [plain.params] * 2, rtol=1e-7)


def test_a_cap_is_not_convergence():
    fit = quiet(gaussian, panel(), start={"slope": -50, "sd": 0.1}, iterations=2)
    assert not fit.converged
    assert "iteration limit" in note(fit, "not_converged")
    assert np.isnan([*fit.interval("slope"), *fit.interval("slope", method="profile")]).all()
    assert "did not converge" in fit.plot(ax=Figure().add_subplot()).get_title("left")


def test_separation_is_not_convergence():
    _, x, group = panel(10)
    assert not quiet(logistic, (1.0 * (centred(x, group) > 0), x, group)).converged


def test_neyman_and_scott():
    with pytest.warns(wilks.WilksWarning, match="'sd' is biased") as caught:
        fit = alternate(
            gaussian, panel(500, 2), start={"slope": 0, "sd": 1}, nuisance={"means": np.zeros(500)}, bounds=POSITIVE
        )
    assert "'slope'" not in str(caught[0].message)
    assert fit.interval("sd").guarantee.startswith("heuristic")
    assert fit.bias["sd"] == pytest.approx(-fit.params["sd"] / 4, rel=0.01)


def test_groups_of_zeros_and_the_bias_of_a_logit_but_not_of_a_poisson():
    rng, (_, x, group) = np.random.default_rng(3), panel(500)
    fit = quiet(logistic, (rng.random(2000) < special.expit(x), x, group))
    assert fit.converged
    assert note(fit, "flat_nuisance")
    assert "'slope'" in note(fit, "incidental_parameters")
    assert fit.params["slope"] - fit.bias["slope"] == pytest.approx(1, abs=3 * fit.se()["slope"])
    y = rng.poisson(np.exp(0.3 * x - 1))
    fit, kept = quiet(poisson, (y, x, group)), np.bincount(group, y)[group] > 0
    rest = quiet(poisson, (y[kept], x[kept], np.unique(group[kept], return_inverse=True)[1]))
    assert not any(one.serious for one in fit.notes)
    assert fit.params["slope"] == pytest.approx(rest.params["slope"], 1e-5)


def test_crossed_effects_need_not_be_identified():
    y, x, group = panel(40)
    year = np.arange(160) % 4

    def crossed(y, x, year, group, slope, means):
        return -0.5 * (y - slope * x - means[group] - means[40 + year]) ** 2

    fit = quiet(crossed, (y, x, year, group), nuisance={"means": np.zeros(44)})
    y, x = (centred(centred(v, group), year) for v in (y, x))
    assert_allclose([fit.params["slope"], fit.se("model")["slope"]], [x @ y / (x @ x), (x @ x) ** -0.5], rtol=1e-5)


def test_bounds_and_a_table_and_a_nuisance_of_two_axes():
    y, x, group = panel(40, 12)

    def lines(rows, slope, each):
        level, trend = each[rows["group"]].T
        return -0.5 * (rows["y"] - slope * rows["x"] - level - trend * rows["t"]) ** 2

    t, own = np.arange(480) % 12 / 12, np.eye(40)[group]
    options = {"start": {"slope": 0}, "nuisance": {"each": np.ones((40, 2))}, "bounds": {"each": (0, None)}}
    fit = quiet(lines, {"y": y, "x": x, "t": t, "group": group}, **options)
    best = optimize.nnls(np.c_[x, own, own * t[:, None]], y)[0]
    assert fit.converged
    assert (best == 0).sum() > 20
    assert_allclose(np.r_[fit.params, fit.nuisance.T.ravel()], best, atol=1e-5)
    fit = quiet(gaussian, (y, x, group), bounds={"slope": (None, 1)} | POSITIVE)
    found = fit.interval("slope")
    assert (found.estimate, found.upper, found.method, found.ends[1]) == (1, 1, "profile", wilks.End.AT_BOUND)
    assert 0.9 < found.lower < 1


@settings(max_examples=5, deadline=None, derandomize=True)
@given(st.sampled_from([1e-6, 1.0, 1e6]), st.sampled_from([1e-6, 1.0, 1e6]), st.floats(-1e3, 1e3))
def test_units_origin_and_row_order_change_nothing(up, across, shift):
    (y, x, group), order = panel(50), np.random.default_rng(0).permutation(200)
    moved = ((y[order] + shift) * up, (x[order] - shift) * across, group[order])
    first, second = quiet(gaussian, (y, x, group)), quiet(gaussian, moved, start={"slope": 0, "sd": up})
    for name, scale in (("slope", up / across), ("sd", up)):
        assert_allclose(list(second.interval(name)), scale * np.array(list(first.interval(name))), rtol=1e-4)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.integers(1, 40))
def test_dependence_is_found_exactly(seed, size):
    rng = np.random.default_rng(seed)
    matrix = rng.normal(size=(30, size)) * (rng.random((30, size)) < 0.1)
    found = detect(lambda eta: np.tanh(matrix @ eta), *rng.normal(size=(2, size)))
    assert (found.pattern.toarray() == (matrix != 0)).all()
    assert found.owned.sum() == (matrix != 0).sum()


@pytest.mark.slow
@pytest.mark.parametrize(("groups", "size"), [(60, 4), (12, 8)])
def test_the_default_covers_when_the_model_is_wrong(groups, size):
    hits = []
    for seed in range(40):
        rng, (_, x, group) = np.random.default_rng([2, seed]), panel(groups, size, seed)
        y = rng.poisson(np.exp(2 + 0.3 * x) * rng.gamma(2, 0.5, len(x)))
        fit = quiet(poisson, (y, x, group))
        hits.append([0.3 in fit.interval("slope", method=method) for method in ("auto", "wald")])
    assert_rate(np.array(hits)[:, 0], 0.95)
    assert np.mean(hits, 0)[1] < 0.8


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"nuisance": np.zeros(100)}, "names one array"),
        ({"nuisance": {"mean": np.zeros(100)}}, "Did you mean 'means'"),
        ({"nuisance": {"means": np.zeros(5)}}, "IndexError"),
        ({"nuisance": {"means": 0}}, "must be an array"),
        ({"start": {"slope": 0}, "bounds": None}, "no start value"),
        ({"bounds": {"means": (1, 2)}}, "within its bounds"),
        ({"update": lambda y, x, group: np.zeros(3)}, "shape"),
        ({"update": lambda y, x, group, beta: 0}, "same data arguments"),
        ({"iterations": 0}, "iterations="),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(wilks.WilksError, match=message):
        quiet(gaussian, panel(), **options)


def test_models_that_it_cannot_fit_are_refused():
    with pytest.raises(wilks.WilksError, match="'slope' is not identified"):
        quiet(gaussian, panel(within=0.0))
    with pytest.raises(wilks.WilksError, match="'slope' is not identified"):
        quiet(lambda y, x, group, slope, means: -((y - slope * means[group]) ** 2), panel(), start={"slope": 1})
    with pytest.raises(wilks.WilksError, match="meet in the same rows"):
        quiet(lambda y, x, group, slope, means: -((y - slope * x - means[group]) ** 2) - means @ means, panel(300))


def test_every_output(tmp_path):
    fit = quiet(gaussian, panel(), cluster=np.arange(400) // 8)
    assert pickle.loads(pickle.dumps(fit)).table(method="profile").equals(fit.table(method="profile"))
    assert "wilks.alternate(" in str(fit.report())
    assert "50 clusters" in str(fit)
    fit.save(tmp_path / "fit.json")
    assert wilks.load(tmp_path / "fit.json").params.equals(fit.params)


def test_a_column_far_from_zero_keeps_the_errors_of_least_squares_within_groups():
    def loglik(y, x, group, slope, means):
        return -0.5 * (y - slope * x - means[group]) ** 2

    (x, noise), group = np.random.default_rng(3).normal(size=(2, 150)), np.arange(150) // 3
    near, far = (
        quiet(loglik, (x + noise, x + shift, group), start={"slope": 0}, nuisance={"means": np.zeros(50)})
        for shift in (0, 1e6)
    )
    assert_allclose(far.se("model"), 1 / np.linalg.norm(centred(x, group)), rtol=1e-5)
    assert_allclose(far.interval("slope").pieces, near.interval("slope").pieces, rtol=1e-5)

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import wilks
from wilks.inference.sets import End
from wilks.semiparametric.moment_weights import sign_flips
from wilks.semiparametric.moments import moments

START, TRUTH = {"a": 0, "b": 0}, {"a": 1, "b": 0.5}


def drawn(n=400, strength=1.0, seed=0):
    z, z2, u, v = np.random.default_rng([7, seed]).normal(size=(4, n))
    x = strength * (z + z2 / 2) + 0.8 * u + 0.6 * v
    return {"z": z, "z2": z2, "x": x, "y": 1 + x / 2 + u * (0.5 + np.abs(z)) / 1.3, "site": np.arange(n) % 20}


def line(d, a, b):
    return d.y - a - b * d.x


def instrumented(d, a, b):
    return line(d, a, b), line(d, a, b) * d.z, line(d, a, b) * d.z2


@pytest.mark.parametrize("clustered", [False, True])
def test_gmm_and_its_test_match_linearmodels(clustered):
    iv, d = pytest.importorskip("linearmodels.iv"), pd.DataFrame(drawn()).assign(one=1.0)
    weights = {"weight_type": "clustered", "clusters": d["site"]} if clustered else {}
    theirs = iv.IVGMM(d["y"], d[["one"]], d[["x"]], d[["z", "z2"]], **weights).fit(iter_limit=200, tol=1e-22)
    fit = moments(instrumented, d, START, cluster="site" if clustered else None)
    assert_allclose(fit.params, theirs.params, rtol=1e-6)
    assert_allclose(fit.overidentification().p_value, theirs.j_stat.pval, rtol=1e-5)


def test_a_mean_has_its_usual_error():
    y = drawn()["y"]
    fit = moments(lambda y, mean: y - mean, y, {"mean": 50})
    assert_allclose([fit.params["mean"], fit.se()["mean"]], [y.mean(), y.std(ddof=1) / 20], rtol=1e-4)
    with pytest.raises(wilks.WilksError, match="any data would agree"):
        fit.specification()


@pytest.mark.parametrize(("function", "options"), [(instrumented, {}), (line, {"given": "z"})])
def test_the_jackknife_matches_refits_without_each_cluster(function, options):
    d = pd.DataFrame(drawn(1200))
    refits = [moments(function, d[d["site"] != k], TRUTH, cluster="site", **options).params for k in range(20)]
    assert_allclose(moments(function, d, START, cluster="site", **options).se(), np.std(refits, 0) * 19**0.5, rtol=0.03)


@pytest.mark.parametrize("clustered", [False, True])
def test_conditional_moments_match_the_dense_formula(clustered):
    d = drawn()
    z, x, unit = d["z"] / d["z"].std(), np.c_[np.ones(400), d["x"]], d["site"] if clustered else np.arange(400)
    w = np.exp(-((z[:, None] - z) ** 2) / 2) * (unit[:, None] != unit)
    fit = moments(line, d, START, given="z", cluster=unit if clustered else None)
    assert_allclose(fit.params, np.linalg.solve(x.T @ w @ x, x.T @ w @ d["y"]), rtol=1e-5)


def test_many_rows_need_little_memory_and_remove_the_bias_of_least_squares():
    d = drawn(100_000)
    tracemalloc.start()
    fit = moments(line, d, START, given=["z", "z2"])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4e8
    assert abs(fit.params["b"] - 0.5) < 0.015 < 0.3 < np.polyfit(d["x"], d["y"], 1)[0] - 0.5


@pytest.mark.filterwarnings("ignore::wilks.WilksWarning")
@pytest.mark.parametrize(("function", "options"), [(instrumented, {}), (line, {"given": "z"})])
@pytest.mark.parametrize("strength", [0, 1])
def test_coverage_and_size(function, options, strength):
    fits = [moments(function, drawn(120, strength, seed), START, **options) for seed in range(32)]
    p = np.array([[fit.test({"b": 0.5}), fit.specification(), fit.specification(TRUTH)] for fit in fits])
    assert (np.vectorize(lambda test: test.p_value < 0.05)(p).sum(0) <= 5).all()  # 0.5% of Binomial(32, 0.05) is above


def test_sign_flips_match_simulated_ones():
    rng = np.random.default_rng(1)
    terms = rng.standard_t(5, (60, 4)) * [1, 0.6, 0.3, 0.1] + [0.3, 0, 0, 0]
    flipped = ((rng.choice([-1, 1], (40_000, 60)) @ terms) ** 2).sum(1)
    assert abs(sign_flips(terms)[1] - np.mean(flipped >= (terms.sum(0) ** 2).sum())) < 0.01


@settings(max_examples=6)
@given(st.integers(-9, 9), st.integers(-9, 9), st.floats(-100, 100), st.booleans())
def test_units_origin_and_order_change_nothing(up, across, shift, conditional):
    d, order = drawn(), np.random.default_rng(0).permutation(400)
    moved = d | {"y": (d["y"] + shift) * 10.0**up, "x": d["x"] * 10.0**across, "z": shift - 30 * d["z"]}
    function, options = (line, {"given": ["z", "z2"]}) if conditional else (instrumented, {})
    first, second = (moments(function, t, START, **options) for t in (d, pd.DataFrame(moved).iloc[order]))
    assert_allclose(np.array([*second.interval("b")]) * 10.0 ** (across - up), [*first.interval("b")], rtol=1e-4)
    assert_allclose(second.specification().p_value, first.specification().p_value, rtol=1e-4)


@pytest.mark.parametrize("method", ["jackknife", "anderson_rubin"])
def test_tests_agree_with_the_ends_of_sets(method):
    fit = moments(line, drawn(), START, given="z")
    assert_allclose([fit.test({"b": end}, method).p_value for end in fit.interval("b", 0.9, method)], 0.1, rtol=1e-6)


def test_weak_wrong_bounded_and_unsolvable_moments_are_named():
    d = drawn()
    with pytest.warns(wilks.WilksWarning, match="weakly"):
        assert moments(instrumented, drawn(strength=0), START).interval("b").upper == np.inf
    with pytest.warns(wilks.WilksWarning, match="meet all the restrictions"):
        moments(line, d | {"y": d["y"] + d["z"] ** 2}, START, given="z")
    with pytest.warns(wilks.WilksWarning, match="at its bound"):
        assert moments(line, d, START, given="z", bounds={"b": (0, 0.4)}).interval("b").ends[1] is End.AT_BOUND
    with pytest.warns(wilks.WilksWarning, match="no point at which"):
        assert np.isnan(moments(lambda y, a: y * y + a * a, d["y"], {"a": 1}).interval("a").lower)
    with pytest.warns(wilks.WilksWarning, match="only repeats"):
        assert_allclose(moments(lambda y, a: (y - a, 2 * (y - a)), d["y"], {"a": 1}).params, d["y"].mean())


@pytest.mark.parametrize(
    ("function", "options", "words"),
    [
        (line, {}, "1 moment cannot determine 2 parameters. Supply"),
        (lambda d, a, b: (d.y - a, (d.y - a) * d.z), {}, "do not determine 'b'.*Supply a moment"),
        (lambda d, a, b: d.y - a * b * d.x, {"given": "z"}, "do not determine 'a' and 'b'"),
        (lambda d, a, b: ((d.y < a) - 0.5, d.y - b), {}, "jumps with 'a'"),
        (lambda d, a, b: ((d.y < a) - 0.5 + (d.y - a) / 20, d.y - b), {}, "jumps with 'a'"),
        (lambda d, a, b: (d.y - a, a - b + 1 + 0 * d.y), {}, "same in every row"),
        (lambda d, a, b: (d.y - a - b).mean(), {}, "not their mean"),
        (lambda d, a, b: np.log(a) + b * d.y, {"given": "z"}, "not finite"),
        (line, {"given": "nothing"}, "no column 'nothing'"),
        (line, {"given": np.ones(400)}, "that vary"),
        (line, {"given": "z", "bandwidth": 0}, "positive"),
        (instrumented, {"cluster": np.arange(400) % 4}, "at least 5 clusters"),
    ],
)
def test_bad_input_is_explained(function, options, words):
    with pytest.raises(wilks.WilksError, match=words):
        moments(function, drawn(), START, **options)


def test_labels_plots_reports_and_copies(tmp_path):
    d = drawn()
    fit = moments(line, d | {"<b>": np.where(d["z2"] > 0, "hi", "lo")}, START, given=["z", "<b>"])
    assert fit.plot(ax=Figure().add_subplot()).get_xlabel() == "z"
    assert "given z, &lt;b&gt;" in fit.report()
    fit.save(tmp_path / "fit.json")
    assert repr(pickle.loads(pickle.dumps(fit))) == repr(fit) == repr(wilks.load(tmp_path / "fit.json").summary())


def test_far_origins_change_nothing_or_are_named():
    def both(d, a, b):
        return line(d, a, b), line(d, a, b) * d.z, line(d, a, b) * d.z2

    d = drawn()
    usual = moments(both, d, START)
    for x, z in [(1e6, 0), (0, 1e6), (1e6, 1e6)]:
        fit = moments(both, d | {"x": d["x"] + x, "z": d["z"] + z}, START)
        assert fit.params["b"] == pytest.approx(usual.params["b"], rel=1e-6)
        assert fit.se()["b"] == pytest.approx(usual.se()["b"], rel=2e-3)
    with pytest.warns(wilks.WilksWarning, match="Centre the columns"):
        moments(both, d | {"z": d["z"] + 2e9}, START)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.filterwarnings("ignore::wilks.WilksWarning")
def test_the_errors_of_a_few_rows_do_not_depend_on_their_order(seed):
    z, u, v = np.random.default_rng(seed).normal(size=(3, 7))
    table = pd.DataFrame({"z": z, "x": z + v / 4, "y": z + u})
    errors = [
        moments(lambda d, a, b: d["y"] - a - b * d["x"], rows, START, given=["z"]).se()
        for rows in (table, table[::-1], table.sort_values("y"), table.sort_values("z"))
    ]
    assert_allclose(errors[1:], [errors[0]] * 3, rtol=1e-6)

import json
import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression, LogisticRegression

import wilks
from tests import hard_cases
from tests.support import assert_rate, note
from wilks.cli.effect import effect
from wilks.cli.options import Output
from wilks.semiparametric.partially_linear import partially_linear

FORMULA, QUICK = "y ~ d | z1 + z2", {"folds": 3, "repeats": 1}


def drawn(n=200, seed=0):
    rng = np.random.default_rng(seed)
    z1, z2, u, v = rng.normal(size=(4, n))
    shared = 2 * np.cos(1.5 * z1) + z1 * z2
    return pd.DataFrame({"z1": z1, "z2": z2, "d": shared + u, "y": 0.5 * (shared + u) + 2 * shared + v})


def quiet(*arguments, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", wilks.WilksWarning)
        return partially_linear(*arguments, **options)


def test_the_hard_case():
    case = hard_cases.partially_linear()
    table = {"y": case["y"], "d": case["d"], "z1": case["z"][:, 0], "z2": case["z"][:, 1]}
    fit, again = (partially_linear(FORMULA, table, seed=1) for _ in range(2))
    assert fit.params["d"] == pytest.approx(0.2381, abs=0.11)
    assert fit.se()["d"] == pytest.approx(0.074, rel=0.2)
    assert fit.table().equals(again.table())
    assert fit.splits()["d"].nunique() == 5
    assert 0 < fit.statistics["split_spread"] < 1
    assert "Splits differ" in str(fit)


@pytest.mark.parametrize("options", [{}, {"weights": "w"}, {"cluster": "site"}])
def test_one_fold_with_a_linear_learner_is_least_squares(options):
    table = drawn().assign(arm=np.resize(list("abc"), 200), w=np.resize([1, 2, 5, 1], 200), site=np.arange(200) // 8)
    fit = quiet("y ~ d + arm | z1 + z2", table, learner=LinearRegression(), folds=1, **options)
    plain, kind = wilks.fit("y ~ d + arm + z1 + z2", table, **options), "CR0" if "cluster" in options else "HC0"
    names = ["d", "arm[T.b]", "arm[T.c]"]
    assert_allclose(fit.params[names], plain.params[names], rtol=1e-9)
    assert_allclose(fit.cov(kind).loc[names, names], plain.cov(kind).loc[names, names], rtol=1e-7)
    assert note(fit, "not_cross_fitted").serious


@pytest.mark.slow
def test_coverage_and_size_when_both_share_a_nonlinear_function():
    fits = [quiet(FORMULA, drawn(300, seed), **QUICK) for seed in range(30)]
    assert_rate([0.5 in fit.interval("d") for fit in fits], 0.93)
    assert all((0.5 in fit.interval("d")) == (fit.test({"d": 0.5}).p_value > 0.05) for fit in fits)
    assert np.mean([fit.params["d"] for fit in fits]) == pytest.approx(0.5, abs=0.05)
    assert wilks.fit("y ~ d + z1 + z2", drawn(300)).params["d"] > 1.5


@pytest.mark.slow
def test_coverage_with_clusters():
    hits, site = [], np.arange(200) // 10
    for seed in range(40):
        table, shocks = drawn(200, seed), np.random.default_rng([1, seed]).normal(size=(2, 20))[:, site]
        table = table.assign(d=table.z1 + shocks[0], y=0.5 * shocks[0] + table.z1 + shocks[1])
        hits.append(0.5 in quiet(FORMULA, table, learner=LinearRegression(), cluster=site, **QUICK).interval("d"))
    assert_rate(hits, 0.95)


@settings(max_examples=5, deadline=None, derandomize=True)
@given(st.integers(0, 99), st.sampled_from([1e-9, 3.0, 1e9]), st.floats(-1e3, 1e3))
def test_units_origin_and_row_order_change_nothing(seed, scale, shift):
    table = drawn(seed=seed)
    other = table.assign(z1=(table.z1 + shift) * scale, d=(table.d - shift) / scale, y=7 * table.y + shift)
    first, second = quiet(FORMULA, table, **QUICK), quiet(FORMULA, other.sample(frac=1, random_state=0), **QUICK)
    assert_allclose(list(second.interval("d")), 7 * scale * np.array(list(first.interval("d"))), rtol=1e-5)
    assert_allclose(second.residuals()["y"].sort_index(), 7 * first.residuals()["y"], atol=1e-3)


def test_labels_as_treatment_and_control_and_an_effect_that_varies():
    rng, table = np.random.default_rng(1), drawn(600)
    region = rng.integers(3, size=600)
    arm = np.digitize(np.abs(table.z1) + region / 2 + rng.normal(size=600), [0.7, 1.8])
    y = table.y + 2 * (arm == 1) - (arm == 2) + 0.3 * table.d * table.z2 + region**2
    table = table.assign(y=y, arm=np.array(list("abc"))[arm], region=np.array(list("nse"))[region])
    fit = partially_linear("y ~ d + arm + d:z2 | z1 + z2 + region", table, repeats=2)
    truth = {"d": 0.5, "arm[T.b]": 2, "arm[T.c]": -1, "d:z2": 0.3}
    assert set(fit.params.index) == set(truth)
    assert fit.test(truth).p_value > 0.001
    assert np.linalg.eigvalsh(fit.cov()).min() > 0


@pytest.mark.parametrize("tail", [np.asarray, np.exp])
def test_rows_far_out_do_not_decide_the_estimate(tail):
    for seed in range(2):
        z, u, v = np.random.default_rng(seed).normal(size=(3, 400))
        table = {"z": tail(z), "d": z**2 + u, "y": 2 * (z**2 + u) + 3 * np.abs(z) + v}
        fit = partially_linear("y ~ d | z", table, repeats=2)
        assert fit.params["d"] - 2 == pytest.approx(u @ v / (u @ u), abs=0.05)
        assert fit.se()["d"] < 0.07


def test_many_weak_controls_are_all_allowed_for():
    *z, u, v = np.random.default_rng(4).normal(size=(102, 400))
    table = {f"z{j}": column for j, column in enumerate(z)} | {"d": 0.15 * sum(z) + u, "y": 0.3 * sum(z) + u + v}
    assert 1 in partially_linear("y ~ d | .", table, repeats=1).interval("d", 0.99)
    assert note(quiet("y ~ d | .", pd.DataFrame(table)[:100], **QUICK), "many_controls").serious


def test_other_learners():
    table = drawn(400)
    assert quiet(FORMULA, table, learner="kernel", **QUICK).params["d"] == pytest.approx(0.5, abs=0.4)
    took = np.random.default_rng(2).logistic(size=400) < table.z1
    table = table.assign(d=np.where(took, 5, 3), y=2.0 * took + table.z1 + 0.1 * table.d)
    fit = partially_linear(FORMULA, table, learner=(LinearRegression(), LogisticRegression()), **QUICK)
    assert 1 in fit.interval("d", 0.999)
    assert "LinearRegression and LogisticRegression" in str(fit)


@pytest.mark.parametrize(
    "rule",
    [lambda t: 2 * t.z1 - t.z2, lambda t: np.sin(2 * t.z1) + t.z2**2, lambda t: t.z1 * t.z2, lambda t: t.z1 > 0.3],
)
@pytest.mark.parametrize("learner", [None, "linear"])
def test_a_function_of_the_controls_is_refused(rule, learner):
    with pytest.raises(wilks.WilksError, match=r"function of the controls.*Supply"):
        partially_linear(FORMULA, drawn(400).assign(d=rule), learner=learner)


def test_little_variation_is_warned_of_but_not_refused():
    table = drawn(400)
    noise = np.random.default_rng(5).normal(size=400)
    for d in (table.z1 + 0.02 * noise, table.z1 + table.z2 + 0.15 * noise > 0, table.index < 2):
        assert note(quiet(FORMULA, table.assign(d=d), **QUICK), "little_variation").serious
    assert "most of what the learner leaves" in note(
        quiet(FORMULA, table, learner=LinearRegression(), **QUICK), "little_variation"
    )


@pytest.mark.parametrize(
    "rule",
    [
        lambda z, e: (z > 0).sum(1) + e > 3.5,
        lambda z, e: z[:, 0] + z[:, 1] + e > 0,
        lambda z, e: z[:, :2].max(1) + e,
        lambda z, e: np.exp(z[:, 0]) / np.exp(z[:, 1] + e),
    ],
)
def test_a_rule_that_the_learner_only_approaches_is_refused_unless_there_is_noise(rule):
    rng = np.random.default_rng(0)
    z, (e, v) = rng.normal(size=(500, 6)), rng.normal(size=(2, 500))
    table = pd.DataFrame(z).add_prefix("z").assign(y=((z > 0).sum(1) - 3.0) ** 3 / 3 + v)
    with pytest.raises(wilks.WilksError, match=r"function of the controls.*Supply"):
        partially_linear("y ~ d | .", table.assign(d=rule(z, 0)))
    assert quiet("y ~ d | .", table.assign(d=rule(z, e / 2)), folds=2, repeats=1).se()["d"] > 0


@pytest.mark.parametrize(("treated", "cluster"), [(1, None), (10, np.arange(200) // 10)])
def test_one_treated_unit_is_refused(treated, cluster):
    with pytest.raises(wilks.WilksError, match=r"only one (row|cluster).*Supply"):
        partially_linear(FORMULA, drawn().assign(d=np.arange(200) < treated), cluster=cluster)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ d + z1", {}, "outcome ~ treatments"),
        ("y ~ d | z1 | z2", {}, "outcome ~ treatments"),
        (3, {}, "outcome ~ treatments"),
        ("y ~ d | 1", {}, "Name a treatment"),
        ("y ~ d | d + z1", {}, "made of controls"),
        ("y ~ I(z1**2) | z1", {}, "made of controls"),
        ("y ~ d + I(d + z1) | z1", {}, "follows from"),
        ("y ~ d | z3", {}, "no column"),
        ("y ~ d | s(z1)", {}, "column itself"),
        ("y ~ d | y + z1", {}, "both sides"),
        (FORMULA, {"repeats": 0}, "repeats="),
        (FORMULA, {"folds": 2.5}, "folds="),
        (FORMULA, {"learner": "frost"}, "forest"),
        (FORMULA, {"learner": LogisticRegression()}, "classifier"),
        (FORMULA, {"cluster": np.arange(200) % 3}, "finer grouping"),
    ],
)
def test_bad_input(formula, options, message):
    with pytest.raises(wilks.WilksError, match=message):
        partially_linear(formula, drawn(), **options)


def test_missing_rows_odd_names_and_every_output(tmp_path):
    table = drawn().rename(columns={"z2": "a|b $x$"})
    table.loc[3, "z1"] = np.nan
    fit = quiet("y ~ d | z1 + `a|b $x$`", table, **QUICK)
    assert (fit.n, fit.dropped) == (199, 1)
    assert 3 not in fit.residuals().index
    assert quiet("y ~ d | .", table, **QUICK).params.equals(fit.params)
    assert pickle.loads(pickle.dumps(fit)).table().equals(fit.table())
    assert "given the controls" in fit.plot(ax=Figure().add_subplot()).get_xlabel()
    assert "wilks.partially_linear(" in str(fit.report())
    fit.save(tmp_path / "fit.json")
    assert wilks.load(tmp_path / "fit.json").params.equals(fit.params)


def test_the_command_matches_the_library(tmp_path, capsys):
    drawn().to_csv(path := tmp_path / "rows.csv", index=False)
    assert effect(str(path), FORMULA, level=0.9, output=Output(json=True, seed=2), **QUICK) == 0
    expected = partially_linear(FORMULA, drawn(), seed=2, **QUICK).interval("d", 0.9)
    assert json.loads(capsys.readouterr().out)["table"]["d"]["upper"] == pytest.approx(expected.upper, rel=1e-5)

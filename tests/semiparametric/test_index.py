"""Index models, projection pursuit and local directions, against known truths."""

import json
import pickle
import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest
from cyclopts import App
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import wilks
from wilks import WilksError, WilksWarning
from wilks.cli.index import index
from wilks.cli.options import COMMAND
from wilks.semiparametric.index.entries import Entry
from wilks.semiparametric.index.fit import index_model
from wilks.semiparametric.index.local import local_directions
from wilks.semiparametric.index.pursuit import projection_pursuit

FORMULA = "y ~ a + b + c + d"
TRUTH = np.array([0.8, -0.4, 0.4, 0.2])


def sample(mean, n=300, sd=0.2, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, 4))
    return pd.DataFrame(x, columns=list("abcd")).assign(y=mean(x) + sd * (0.5 + abs(x[:, 0])) * rng.normal(size=n))


def wave(x):
    return np.sin(1.5 * x @ TRUTH)


def saddle(x):
    return (x[:, 0] + 0.5 * x[:, 2]) * (x[:, 1] - 0.25 * x[:, 2])


SADDLE = np.array([1, 0, 0.5, 0, 0, 1, -0.25, 0])


@pytest.fixture(scope="module")
def results():
    table = sample(saddle)
    return {
        "single": index_model(FORMULA, sample(wave)),
        "several": index_model(FORMULA, table, None),
        "pursuit": projection_pursuit(FORMULA, table),
        "local": local_directions(FORMULA, table),
    }


@pytest.mark.parametrize(
    ("link", "error"), [(np.square, 1e-6), (np.negative, 1e-6), (lambda t: t**3, 1e-6), (np.cos, 1e-4), (np.abs, 3e-3)]
)
def test_noiseless_recovery(link, error):
    fit = index_model(FORMULA, sample(lambda x: link(x @ TRUTH), sd=0))
    assert fit.converged
    assert_allclose(fit.params, TRUTH, atol=error)
    assert_allclose(fit.projection, np.outer(TRUTH, TRUTH), atol=2 * error)


def test_noiseless_dimension_and_span():
    assert index_model(FORMULA, sample(lambda x: np.cos(x @ TRUTH), sd=0), None).dimension == 1
    fit, span = index_model(FORMULA, sample(saddle, sd=0), None), SADDLE.reshape(2, 4)
    assert (fit.dimension, fit.anchors) == (2, ("a", "b"))
    assert_allclose(fit.params, SADDLE, atol=1e-5)
    assert_allclose(fit.projection, np.linalg.pinv(span) @ span, atol=1e-5)
    assert_allclose(fit.directions.T @ fit.directions, np.eye(2), atol=1e-12)


def test_a_link_that_oscillates_is_found():
    assert_allclose(index_model(FORMULA, sample(lambda x: np.sin(4 * x @ TRUTH), 500)).params, TRUTH, atol=0.03)


def test_a_straight_link_has_the_errors_of_least_squares():
    table = sample(lambda x: x @ TRUTH, 3000)
    line, tangent = wilks.fit(FORMULA, table), np.eye(4) - np.outer(TRUTH, TRUTH)
    expected = np.sqrt((tangent @ line.cov().to_numpy()[1:, 1:] @ tangent).diagonal())
    assert_allclose(index_model(FORMULA, table).se(), expected, rtol=0.1)


@pytest.mark.parametrize(("mean", "truth", "k", "runs"), [(wave, TRUTH, 1, 80), (saddle, SADDLE, 2, 50)])
def test_intervals_cover(mean, truth, k, runs):
    inside, band = [], []
    for seed in range(runs):
        table = sample(mean, 200, seed=seed)
        fit = index_model(FORMULA, table, k, anchors=["a", "b"] if k > 1 else None)
        found, means, true = fit.table(), fit.predict(interval="mean"), mean(table.to_numpy()[:, :4])
        inside += [*((found.lower <= truth) & (truth <= found.upper))[found.method == "jackknife"]]
        band.append(((means.lower <= true) & (true <= means.upper)).mean())
    assert len(inside) == 4 * runs
    assert 0.91 < np.mean(inside) < 0.995
    assert np.mean(band) > 0.91


@pytest.mark.parametrize(
    ("truth", "sd"), [(np.eye(12)[0], np.full(12, 0.05)), (np.array([0.8, 0.6, 0]), np.array([0.02, 0.02, 3]))]
)
def test_an_entry_is_covered_near_one_and_beside_a_noisy_column(truth, sd):
    draws = truth + sd * np.random.default_rng(0).normal(size=(400, len(truth)))
    ends = np.array([Entry(draw, np.diag(sd**2), 0).ends(1.96) for draw in draws])
    assert ((ends[:, 0] <= truth[0]) & (truth[0] <= ends[:, 1])).mean() > 0.92


def test_tests_agree_with_intervals(results):
    fit = results["single"]
    for end in fit.interval("b", 0.9):
        assert fit.test({"b": end}).p_value == pytest.approx(0.1, rel=1e-6)
    assert fit.test(["b", "c"]).p_value < 1e-10


def test_repeated_rows_in_clusters_add_no_precision():
    table = sample(wave).assign(g=range(300))
    ratio = index_model(FORMULA, pd.concat([table] * 4), cluster="g").se() / index_model(FORMULA, table).se()
    assert_allclose(ratio, 1, atol=0.2)


def moved(table, units, seed):
    shifted = table * [*units, 7.0] + np.array([*units, 7.0]) * [100, -30, 0, 5, 1000]
    return shifted.sample(frac=1, random_state=seed)


@settings(max_examples=5)
@given(st.lists(st.floats(-6, 6), min_size=4, max_size=4), st.integers(0, 99))
def test_a_direction_follows_units_and_ignores_origin_and_order(powers, seed):
    table, units = sample(wave, seed=seed), 10.0 ** np.array(powers)
    first, second = index_model(FORMULA, table), index_model(FORMULA, moved(table, units, seed))
    ratios = second.params * units / first.params
    assert_allclose(ratios, ratios.iloc[0], rtol=1e-6)
    assert_allclose(second.table().p_value, first.table().p_value, rtol=1e-3, atol=1e-12)


def test_the_others_follow_units_and_ignore_origin_and_order(results):
    units = np.array([1e3, 1e-4, 1, 20])
    other = moved(sample(saddle), units, 1)
    fit, factors = index_model(FORMULA, other, None), np.outer(units[:2], 1 / units).ravel()
    assert_allclose(fit.table().lower, results["several"].table().lower * factors, rtol=1e-4)
    found = projection_pursuit(FORMULA, other).predict().sort_index()
    assert_allclose(found, 7 * results["pursuit"].predict() + 7000, atol=1e-4)
    local, usual = local_directions(FORMULA, other), results["local"]
    assert_allclose(local.gradient().sort_index() * units / 7, usual.gradient(), atol=1e-5)
    angles = local.uncertainty(standardised=True).sort_index()
    assert_allclose(angles, usual.uncertainty(standardised=True), rtol=1e-3)


def test_pursuit_writes_a_product_as_two_curves(results):
    new = sample(saddle, 200, sd=0, seed=1).clip(-2, 2)
    errors = results["pursuit"].predict(new)["estimate"] - saddle(new.to_numpy())
    assert results["pursuit"].terms == 2
    # R's ppr has 0.244 at best on these rows, from 1 to 7 terms. Nearly all of either's error is extrapolation.
    assert np.sqrt(np.mean(errors**2)) < 0.244
    assert errors.abs().median() < 0.05


def test_local_directions_turn_with_the_slope(results):
    local, x = results["local"], sample(saddle).to_numpy()[:, :4]
    first, second = SADDLE.reshape(2, 4)
    slopes = np.outer(x @ second, first) + np.outer(x @ first, second)
    angles = np.degrees(np.arccos((local() * slopes).sum(axis=1) / np.linalg.norm(slopes, axis=1)))
    assert np.median(angles) < 4
    assert (angles <= local.uncertainty()).mean() > 0.85
    assert local.uncertainty().median() < 10
    assert local.uncertainty(dict.fromkeys("abcd", np.zeros(1))).iloc[0] > 45


def test_noise_has_no_direction():
    table = sample(lambda x: 0 * x[:, 0], 150)
    with pytest.warns(WilksWarning, match="do not show"):
        fixed, chosen, pursuit = (
            index_model(FORMULA, table),
            index_model(FORMULA, table, None),
            projection_pursuit(FORMULA, table),
        )
    assert tuple(fixed.interval("a")) == (-1, 1)
    assert (chosen.dimension, pursuit.terms, chosen.projection.abs().max(axis=None)) == (0, 0, 0)
    assert_allclose([chosen.predict(), pursuit.predict()], table.y.mean())
    with pytest.raises(WilksError, match="no direction"):
        local_directions(FORMULA, table)


def test_a_spare_direction_is_not_identified():
    with pytest.warns(WilksWarning, match="do not show 2 directions"):
        found = index_model(FORMULA, sample(wave), 2).table()
    assert np.isinf(found.upper[found.method != "fixed"]).all()


@pytest.mark.parametrize(("slope", "why"), [(0, "No continuous column"), (0.3, "hardly overlap")])
def test_discrete_columns_can_undo_identification(slope, why):
    table = sample(lambda x: slope * x[:, 0] + 4 * (x[:, 1] > 0), sd=0.1).assign(b=lambda t: 1.0 * (t.b > 0))
    with pytest.warns(WilksWarning, match=why):
        assert tuple(index_model(FORMULA, table).interval("b")) == (-1, 1)


def test_groups_laid_side_by_side_are_never_given_narrow_intervals():
    wrong = 0
    for seed in range(25):
        table = sample(lambda x: 0 * x[:, 0], 400, seed=seed)
        table[["b", "c"]] = 1.0 * (table[["b", "c"]].add(table.a, axis=0) > 0.5)
        table["y"] += 2 * np.exp(-((table[list("abcd")] @ TRUTH) ** 2))
        with warnings.catch_warnings(action="ignore", category=WilksWarning):
            fit = index_model(FORMULA, table)
        wrong += abs(fit.params @ TRUTH) < 0.9 and not fit.notes
    assert not wrong


def test_redundant_columns_and_missing_rows_are_dropped_and_named(results):
    table = sample(wave).assign(k=2.0, s=lambda t: t.a + t.b)
    with pytest.warns(WilksWarning, match="(?s)1 of 301 rows dropped.*Dropped 'k' and 's'"):
        fit = index_model(FORMULA + " + k + s", table.reindex(range(301)))
    assert_allclose(fit.params, results["single"].params, rtol=1e-8)
    with pytest.warns(WilksWarning, match="cannot be predicted"):
        found = fit.predict(table[:3].assign(s=[table.s[0], 9, np.nan]))["estimate"]
    assert_allclose(found, [fit.predict()["estimate"][0], np.nan, np.nan])


@pytest.mark.parametrize(
    ("formula", "options", "why"),
    [
        ("y ~ u + v", {}, "Every column is discrete"),
        ("y ~ a + u + v", {"dimension": 2}, "as many continuous"),
        ("y ~ a + I(a**2)", {}, "two or more columns"),
        ("k ~ a + b", {}, "is constant"),
        ("y ~ k", {}, "no column that varies"),
        ("y ~ a + poly(b, 14)", {}, "too few"),
        (FORMULA, {"dimension": 1.5}, "whole number"),
        (FORMULA, {"dimension": 2, "anchors": ["a", "a"]}, "different column"),
        (FORMULA, {"dimension": 2, "anchors": ["a", "e"]}, "no column"),
    ],
)
def test_bad_input_is_named(formula, options, why):
    table = sample(wave, 60).assign(k=1.0, u=np.arange(60) % 2, v=np.arange(60) % 5)
    with pytest.raises(WilksError, match=why):
        index_model(formula, table, **options)


@pytest.mark.parametrize("kind", ["single", "several", "pursuit", "local"])
def test_results_print_plot_and_pickle(results, kind):
    result, ax = results[kind], Figure().add_subplot()
    assert result.plot(ax=ax) is ax
    assert ax.has_data()
    assert FORMULA in repr(result)
    assert_allclose(pickle.loads(pickle.dumps(result)).predict(sample(wave)[:5]), result.predict()[:5])
    if kind in ("pursuit", "local"):
        assert json.loads(json.dumps(result.to_dict()))["n"] == 300
        assert "image/svg" in result.report()


def test_the_reported_call_keeps_a_dimension_of_none(results):
    assert "dimension=None" in results["several"]._arguments.recipe().call()


def test_many_rows_take_little_memory():
    table = sample(wave, 100_000)
    tracemalloc.start()
    found = index_model(FORMULA, table).table()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 80e6
    assert (abs(found.estimate - TRUTH) < 4 * found.se).all()


def test_the_command(results, tmp_path, capsys):
    sample(saddle).to_csv(file := tmp_path / "rows.csv", index=False)
    arguments = [str(file), FORMULA, "--dimension", "auto", "--json", "--save", str(tmp_path / "fit.json")]
    COMMAND.set(("index", *arguments))
    assert App(default_command=index, result_action="return_value")(arguments) == 0
    found = json.loads(capsys.readouterr().out)
    assert found["dimension"] == 2
    assert found["table"]["index1.c"]["lower"] == pytest.approx(results["several"].interval("index1.c").lower)
    assert_allclose(wilks.load(tmp_path / "fit.json").params, results["several"].params, atol=1e-9)


def test_a_second_direction_is_pointed_out():
    with pytest.warns(WilksWarning, match="second direction.*dimension=2"):
        index_model(FORMULA, sample(lambda x: x[:, 0] ** 2 + x[:, 1] ** 2, 400))
    assert not any(index_model(FORMULA, sample(wave, seed=seed)).notes for seed in range(10))


def test_the_command_gives_every_output_when_nothing_is_found(tmp_path, capsys):
    sample(lambda x: 0, 100).to_csv(file := tmp_path / "rows.csv", index=False)
    plot, report = tmp_path / "p.png", tmp_path / "r.html"
    arguments = [str(file), FORMULA, "--dimension", "auto", "--json", "--plot", str(plot), "--report", str(report)]
    COMMAND.set(("index", *arguments))
    assert App(default_command=index, result_action="return_value")(arguments) == 0
    assert json.loads(capsys.readouterr().out)["dimension"] == 0
    assert plot.exists()
    assert "do not show" in report.read_text()

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import wilks
from tests.support import DECAY, NORMAL, POSITIVE, note, poisson, quiet, rows_of, table
from wilks.inference import jackknife, row_sums, spectral_sums


def test_worked_line():
    fit = wilks.fit("y ~ x", {"x": [0, 1, 2, 3, 4, 5, 6, 15], "y": [0.3, 1.1, 1.7, 3.6, 3.5, 5.9, 5.2, 17]})
    found = fit.interval("x")
    got = [found.estimate, fit.se("HC2")["x"], found.se, found.df, *found]
    assert_allclose(got, [1.121104, 0.079460, 0.191081, 1.625610, 0.087963, 2.154245], atol=1e-6)
    assert "1.6 degrees of freedom" in note(fit, "few_df")


def test_worked_exponential():
    model = wilks.Likelihood(lambda y, log_rate: log_rate - np.exp(log_rate) * y, {"log_rate": 0})
    found = wilks.fit(model, [0.1, 0.4, 0.5, 0.9, 1.1, 1.6, 2.3, 4.1]).interval("log_rate")
    assert_allclose(
        [found.estimate, found.se, found.df, *found], [-0.318454, 0.447120, 3.626641, -1.780205, 0.975013], atol=1e-6
    )


@pytest.mark.parametrize("groups", [np.arange(40), np.arange(40) % 9, np.arange(40) ** 2 // 200])
def test_linear_errors_and_df_match_the_n_by_n_formulas(groups):
    data = table()
    x, y = np.column_stack([np.ones(40), data["x"], data["flag"]]), data["amount"]
    inverse, members = np.linalg.pinv(x), [groups == g for g in np.unique(groups)]
    changes = [inverse @ y - np.linalg.lstsq(x[~m], y[~m])[0] for m in members]
    residual_maker, columns = np.eye(40) - x @ inverse, []
    for m in members:
        sizes, axes = np.linalg.eigh(residual_maker[np.ix_(m, m)])
        columns.append(residual_maker[:, m] @ (axes / np.sqrt(sizes) @ axes.T) @ inverse[1, m])
    gram = np.array(columns) @ np.array(columns).T
    found = wilks.fit("amount ~ x + flag", data, cluster=groups if len(members) < 40 else None).table()
    assert_allclose(found["se"], np.linalg.norm(changes, axis=0))
    assert found["df"]["x"] == pytest.approx(np.trace(gram) ** 2 / (gram**2).sum())


def test_a_mean_has_n_less_one_df():
    assert wilks.fit("y ~ 1", {"y": np.arange(9.0) ** 2}).interval("Intercept").df == pytest.approx(8)


def test_indefinite_curvature_is_met_by_refits():
    x = np.random.default_rng(0).standard_t(4, 25)
    changes = [x.std() - np.delete(x, i).std() for i in range(25)]
    assert wilks.fit(NORMAL, x).se()["sd"] == pytest.approx(np.linalg.norm(changes), rel=1e-6)


def test_a_function_of_a_curve_uses_the_refits_themselves():
    data = table(15)
    areas = [
        quiet(DECAY, (d["x"], d["amount"])).params.prod()
        for d in (data, *(rows_of(data, np.arange(15) != i) for i in range(15)))
    ]
    found = quiet(DECAY, (data["x"], data["amount"])).interval(lambda a, tau: a * tau)
    assert found.se == pytest.approx(np.linalg.norm(np.array(areas) - areas[0]), rel=1e-5)


def test_a_row_that_alone_sets_a_coefficient_is_named():
    data = table(20) | {"rare": np.arange(20) == 6}
    fit = quiet("amount ~ x + rare", data)
    assert list(fit.interval("x")) == pytest.approx(
        list(wilks.fit("amount ~ x", rows_of(data, ~data["rare"])).interval("x"))
    )
    with pytest.warns(wilks.WilksWarning, match="'rare' rests on row 7"):
        assert list(fit.interval("rare")) == [-np.inf, np.inf]


def test_cluster_fixed_effects_equal_demeaning():
    data = table(60) | {"site": np.arange(60) % 10}
    demeaned = {name: data[name] - np.bincount(data["site"], data[name])[data["site"]] / 6 for name in ("x", "amount")}
    fixed = wilks.fit("amount ~ x + C(site)", data, cluster="site")
    within = wilks.fit("amount ~ 0 + x", demeaned, cluster=data["site"])
    assert_allclose([*fixed.interval("x"), fixed.se("CR2")["x"]], [*within.interval("x"), within.se("CR2")["x"]])
    assert np.isinf(fixed.se()["C(site)[T.1]"])


@pytest.mark.parametrize(
    ("counts", "reason"), [([3] * 5, "no spread"), ([40], "no spread"), ([0, 0, 1, 0, 2], "under 10")]
)
def test_auto_falls_back_on_the_profile(counts, reason):
    fit = wilks.fit(wilks.Likelihood(poisson, {"mu": 1}, bounds={"mu": POSITIVE}), counts)
    found = fit.interval("mu")
    assert (found.method, reason in found.reason) == ("profile", True)
    assert_allclose([2 * (fit.loglik - stats.poisson.logpmf(counts, end).sum()) for end in found], 3.841459, rtol=1e-6)


def test_auto_uses_the_profile_for_few_counts():
    assert (
        "under 10 counts"
        in wilks.fit("y ~ 1", {"y": [0, 1, 0, 3, 0, 2]}, family="poisson").interval("Intercept").reason
    )


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_large_sample_shortcuts_move_no_end_by_a_thousandth_of_the_width(family, monkeypatch):
    rng, n = np.random.default_rng(0), 250_000
    data = {f"x{j}": rng.normal(size=n) for j in range(6)} | {
        "skewed": rng.lognormal(size=n),
        "rare": np.arange(n) % 5000 == 0,
    }
    data["y"] = rng.random(n) < 0.2 + 0.05 * np.tanh(data["x0"])
    quick = wilks.fit("y ~ .", data, family=family).table()
    monkeypatch.setattr(jackknife, "_SMALL", np.inf)
    monkeypatch.setattr(row_sums, "_MANY", np.inf)
    monkeypatch.setattr(row_sums, "_EXACT_WORK", np.inf)
    exact = wilks.fit("y ~ .", data, family=family).table()
    assert not quick.equals(exact)
    moved = (quick[["lower", "upper"]] - exact[["lower", "upper"]]).abs().max(axis=1)
    assert (moved < 1e-3 * (exact["upper"] - exact["lower"])).all()


def test_skipping_light_units_moves_no_end_by_a_thousandth_of_the_width(monkeypatch):
    x = np.random.default_rng(0).standard_t(6, 6000)
    quick = wilks.fit(NORMAL, x).table()
    monkeypatch.setattr(spectral_sums, "_MANY", np.inf)
    exact = wilks.fit(NORMAL, x).table()
    moved = (quick[["lower", "upper"]] - exact[["lower", "upper"]]).abs().max(axis=1)
    assert (moved < 1e-3 * (exact["upper"] - exact["lower"])).all()


def test_few_rows_settle_the_df_of_one_level_among_many(monkeypatch):
    rng = np.random.default_rng(0)
    data = {"x": rng.normal(size=1500), "site": np.arange(1500) % 130, "y": rng.normal(size=1500)}
    quick = quiet("y ~ x + C(site)", data).table()
    monkeypatch.setattr(row_sums, "_EXACT_WORK", np.inf)
    assert_allclose(quick["df"].drop("x"), quiet("y ~ x + C(site)", data).table()["df"].drop("x"), rtol=2e-3)


@pytest.mark.parametrize("options", [{"resistant": True}, {"family": "gaussian", "link": "log"}], ids=str)
def test_rows_of_low_rank_give_the_answer_of_whole_matrices(options, monkeypatch):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(14, 400))
    data = {f"x{k}": column for k, column in enumerate(x)} | {"y": np.exp(x[0] / 2) + rng.normal(0, 0.7, 400)}
    narrow = quiet("y ~ .", data, **options).table().drop(columns="method")
    monkeypatch.setattr(spectral_sums, "_SMALL", 99)
    assert_allclose(narrow, quiet("y ~ .", data, **options).table().drop(columns="method"), rtol=1e-6)


@pytest.mark.parametrize(
    "settings", [{"_WIDEST": 1, "_DRAWN_CELLS": 8000}, {"_MANY": np.inf, "_EXACT_WORK": 0}], ids=["drawn", "bounded"]
)
def test_the_df_of_many_parameters_move_no_end_by_a_thousandth_of_the_width(settings, monkeypatch):
    x = np.random.default_rng(0).standard_t(8, 6000)
    usual = wilks.fit(NORMAL, x).table()
    for name, value in settings.items():
        monkeypatch.setattr(spectral_sums, name, value)
    found = wilks.fit(NORMAL, x).table()
    assert (found["df"] != usual["df"]).all()
    assert_allclose((found - usual[["lower", "upper"]])[["lower", "upper"]].div(4 * usual["se"], axis=0), 0, atol=1e-3)

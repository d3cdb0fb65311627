"""Intervals, tests and predictions after selection."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import wilks
from benchmarks.sparse import Setting, coverage
from tests.sparse.support import FAMILIES, sample
from tests.support import quiet


@pytest.mark.parametrize("family", FAMILIES)
def test_with_few_columns_debiasing_gives_the_ordinary_fit(family):
    table = sample(120, 5, family).assign(g=np.arange(120) // 3, t=np.linspace(0, 1, 120))
    table.loc[3, "x1"] = np.nan
    formula, options = "y ~ . - t + offset(t)", dict(family=family, cluster="g")
    fit, plain = quiet(formula, table, penalty=wilks.Lasso(0.1), **options), quiet(formula, table, **options)
    columns = ["se", "lower", "upper", "p_value"]
    assert_allclose(fit.table()[["unshrunk", *columns]], plain.table()[["estimate", *columns]], rtol=1e-5)
    assert_allclose(tuple(fit.interval("x0 - x1")), tuple(plain.interval("x0 - x1")), rtol=1e-5)
    assert_allclose(fit.test(["x3", "x4"]).p_value, plain.test(["x3", "x4"]).p_value, rtol=1e-5)


def test_with_more_columns_it_is_least_squares_with_jackknife_errors():
    table = sample(260, 110) + 3
    found = wilks.fit("y ~ .", table, penalty=wilks.Lasso(0.1)).table()
    x, y = np.c_[np.ones(260), table.iloc[:, :-1]], table["y"].to_numpy()
    inverse = np.linalg.pinv(x)
    residuals = (y - x @ inverse @ y) / (1 - (x * inverse.T).sum(1))
    assert_allclose(found["unshrunk"], inverse @ y, atol=1e-8)
    assert_allclose(found["se"], np.linalg.norm(inverse * residuals, axis=1), rtol=1e-7)


def test_calls_agree_and_do_not_depend_on_the_strength():
    table = sample(80, 150)
    fit = wilks.fit("y ~ .", table, penalty=wilks.Lasso(0.2))
    alone, row = fit.interval("x7", 0.9), wilks.fit("y ~ .", table, penalty=wilks.MCP(9)).table(0.9).loc["x7"]
    assert_allclose([alone.estimate, *alone, fit.se()["x7"]], row[["unshrunk", "lower", "upper", "se"]].tolist())
    assert_allclose(fit.test({"x7": alone.upper}).p_value, 0.1)
    assert_allclose(fit.test("x7").p_value, row["p_value"])


def test_clusters_of_one_row_change_nothing():
    table = sample(80, 150)
    first, second = (wilks.fit("y ~ .", table, penalty=wilks.Lasso(1), cluster=c) for c in (None, np.arange(80)))
    assert_allclose(first.se(), second.se())


@pytest.mark.slow
@pytest.mark.parametrize(
    "setting",
    [
        Setting((1.0,) * 8, neighbours=0.9, p=250),
        Setting((1.0,) * 8, noise="clustered", p=120),
        Setting((1.0, -1.0, 0.7, 0.7), family="binomial", p=100),
        Setting((0.4, -0.4, 0.3, 0.3), family="poisson", p=120),
        Setting((1.0,) * 8, method="split", n=100, p=20),
    ],
    ids=["correlated", "clusters", "binomial", "poisson", "split"],
)
def test_coverage(setting):
    # A split has intervals for only a few zeros in each sample.
    samples = 40 if setting.method == "split" else 12
    signal, _, zeros, _ = coverage(setting, samples, folds=3)
    assert signal > 0.95 - 3 * np.sqrt(0.95 * 0.05 / (samples * len(setting.signal)))
    assert 0.92 < zeros < 0.995


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The residuals suggest")  # by chance, in about one sample in a hundred
def test_size_of_a_joint_test_and_coverage_of_the_intercept():
    rejected, covered = [], []
    for seed in range(20):
        table = sample(100, 120, seed=seed)
        table.iloc[:, :-1] += 0.5
        fit = wilks.fit("y ~ .", table, penalty=wilks.Lasso(9))
        rejected += [fit.test([f"x{j + k}" for k in range(3)]).p_value < 0.05 for j in range(3, 63, 3)]
        covered.append(-0.35 in fit.interval("Intercept"))
    assert 0.005 < np.mean(rejected) < 0.05 + 3 * np.sqrt(0.05 * 0.95 / 400)
    assert sum(covered) >= 16


@pytest.mark.slow
@pytest.mark.parametrize("p", [8, 100])
def test_predictions_cover(p):
    new, hits, means = sample(300, p, seed=99), [], []
    for seed in range(10):
        fit = wilks.fit("y ~ .", sample(100, p, seed=seed), penalty=wilks.Lasso(0.2))
        found = fit.predict(new, "new", 0.9)
        hits.append(new["y"].between(found["lower"], found["upper"]).mean())
        if p == 8:
            found = fit.predict(new, "mean", 0.9)
            means.append((new.x0 - new.x1 + 0.7 * new.x2).between(found["lower"], found["upper"]).mean())
    assert 0.87 < np.mean(hits) < 0.98
    assert p > 8 or np.mean(means) > 0.85


def test_a_split_says_what_it_left_out_and_can_add_a_named_column():
    fit = wilks.fit("y ~ .", sample(120, 150), penalty=wilks.Lasso(0.3))
    table = fit.table(method="split")
    name = table.index[table["method"] == "not chosen"][0]
    assert table.loc[name, ["lower", "upper"]].isna().all()
    found = fit.interval(name, method="split")
    assert found.lower < found.estimate < found.upper
    assert name in found.guarantee
    assert fit.interval("x0", method="split", seed=1).lower != fit.interval("x0", method="split").lower
    with pytest.raises(wilks.WilksError, match="method='split'"):
        fit.predict(interval="mean")
    assert (fit.predict(interval="mean", method="split").eval("lower <= estimate <= upper")).all()


def test_a_rare_column_is_not_significant_for_want_of_spread():
    table = sample(150, 200, "binomial")
    table["rare"] = 1.0 * (table["y"].eq(0).cumsum().le(3) & table["y"].eq(0))
    assert 0 in wilks.fit("y ~ .", table, family="binomial", penalty=wilks.Lasso(0.1)).interval("rare")


def test_what_the_data_cannot_tell_has_no_limit():
    table = sample(80, 100).assign(lone=np.arange(80) == 5, total=lambda t: t.x0 - t.x1)
    fit = wilks.fit("y ~ .", table, penalty=wilks.Lasso(0.2))
    assert tuple(fit.interval("lone")) == tuple(fit.interval("x0")) == (-np.inf, np.inf)
    assert np.isfinite(tuple(fit.interval("x2"))).all()


@pytest.mark.slow
@pytest.mark.parametrize("setting", [Setting((0.7,) * 10, family="binomial"), Setting((0.3,) * 10, shared=0.5)])
def test_weak_effects_are_covered(setting):
    assert coverage(setting._replace(p=300), 12)[0] >= 0.88


@pytest.mark.parametrize("weak", [0.0, 0.15])
def test_many_weak_effects_are_measured_and_reported(weak):
    table = Setting((1.0,) + (weak,) * 59, n=300, p=200).draw(np.random.default_rng(0))
    fit = quiet("y ~ .", table, penalty=wilks.Lasso(0.2))
    assert ("weak_effects" in [note.kind for note in fit.notes]) == bool(weak)
    debiaser = fit._routes()._debiaser
    missed = np.setdiff1d(np.arange(2, 61), debiaser.columns)
    assert debiaser.leftover.variance * table["y"].var() == pytest.approx(len(missed) * weak**2, abs=0.5)


def test_a_shared_factor_leaves_intervals_free_of_units_and_order():
    table = Setting(shared=0.5, n=80, p=120).draw(np.random.default_rng(0))
    moved = table.assign(x7=3 - 1e4 * table["x7"]).iloc[::-1, ::-1]
    first, second = (quiet("y ~ .", one, penalty=wilks.Lasso(0.2)).interval("x0") for one in (table, moved))
    assert_allclose(tuple(first), tuple(second), rtol=1e-6)

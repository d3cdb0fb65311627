"""Printing, files, plots and bad input."""

import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal

import wilks
from tests.sparse.support import PENALTIES, sample
from tests.support import note, quiet
from wilks import Lasso, WilksError, WilksWarning
from wilks.cli import main


@pytest.fixture(scope="module")
def fit():
    table = sample(80, 60, "poisson").assign(g=list("abcd") * 20, t=np.linspace(1, 2, 80))
    return wilks.fit("y ~ . - t + offset(log(t))", table, family="poisson", penalty=Lasso(folds=3))


def test_a_saved_fit_predicts_the_same(fit, tmp_path):
    new = sample(5, 60, seed=3).assign(g="b", t=2.0)
    new.loc[1, "x0"] = np.nan
    fit.save(tmp_path / "fit.json")
    for other in (wilks.load(tmp_path / "fit.json"), pickle.loads(pickle.dumps(fit))):
        assert_array_equal(other.predict(new), fit.predict(new))
        assert_array_equal(other.params, fit.params)
    assert_allclose(fit.predict(new, offset=False) * 2, fit.predict(new))
    assert fit.predict(new, "new").isna().all(axis=1).tolist() == [False, True, False, False, False]


def test_new_rows_in_other_units_are_refused():
    table, new = sample(30, 5), sample(3, 5)
    table.attrs["units"], new.attrs["units"] = {"x0": "m"}, {"x0": "cm"}
    with pytest.raises(WilksError, match="'x0' is in 'cm'"):
        wilks.fit("y ~ .", table, penalty=Lasso(0.1)).predict(new)


def test_plots_and_report(fit):
    assert fit.plot_path().get_xscale() == "log"
    assert "x0" in [label.get_text() for label in fit.plot().get_yticklabels()]
    pyplot.close("all")
    assert "The effects below are unshrunk" in fit.report()


def test_a_wide_fit_prints_briefly():
    fit = wilks.fit("y ~ .", sample(60, 3000), penalty=Lasso(0.05))
    assert len(fit.selected) > 20
    assert len(repr(fit).splitlines()) < 45
    assert "penalised  unshrunk" in repr(fit)


def test_calls_that_do_not_apply_say_so(fit):
    for call in (lambda: fit.bootstrap(10), fit.cov, lambda: fit.summary(cov="HC3")):
        with pytest.raises(WilksError, match="does not apply"):
            call()
    with pytest.raises(WilksError, match="'debiased' or 'split'"):
        fit.interval("x0", method="wald")
    with pytest.raises(WilksError, match="no coefficient 'z'"):
        fit.interval("z")
    assert not hasattr(fit, "nonsense")
    assert not hasattr(fit, "tic")


@pytest.mark.parametrize("kind", PENALTIES)
def test_constant_and_repeated_columns_change_nothing(kind):
    table = sample(40, 5)
    with pytest.warns(WilksWarning, match="constant: 'c'(.|\n)*again .as x0"):
        fit = wilks.fit("y ~ .", table.assign(c=0.1, again=3 - 2 * table["x0"]), penalty=kind(folds=3))
    assert_allclose(fit.params, [*wilks.fit("y ~ .", table, penalty=kind(folds=3)).params, 0, 0], atol=1e-9)
    assert fit.table()["method"].tolist()[-2:] == ["dropped", "dropped"]


@pytest.mark.parametrize("p", [3, 60])
def test_separation(p):
    table = sample(40, p).assign(y=lambda t: t.x0 > 0)
    tuned = wilks.SCAD(folds=3) if p == 3 else wilks.L0(folds=3)
    for penalty in (wilks.MCP(0.05), wilks.L0(size=1), Lasso(0.1, keep="x0"), tuned):
        fit = quiet("y ~ .", table, family="binomial", penalty=penalty)
        assert fit.params["x0"] > 0
        assert note(fit, "path_end" if fit.converged else "separated")
    fit = quiet("y ~ .", table, family="binomial", penalty=Lasso(0.01))
    assert fit.converged
    assert fit.summary().columns()["upper"][1] == np.inf


def test_an_exact_fit():
    table = sample(40, 80).assign(y=lambda t: 2 * t.x0 - t.x5)
    for kind in PENALTIES[2:]:
        fit = wilks.fit("y ~ .", table, penalty=kind(folds=3))
        assert fit.selected == ["x0", "x5"]
        assert_allclose(fit.table()["unshrunk"], fit.params, atol=1e-7)


@pytest.mark.parametrize("kind", [wilks.ElasticNet, wilks.L0])
def test_counts_of_very_different_sizes(kind):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.standard_cauchy((30, 14))).add_prefix("x")
    table["y"] = rng.poisson(np.exp(6 + np.clip(5 * table["x0"], -8, 8)))
    fit = quiet("y ~ .", table, family="poisson", penalty=kind(folds=3))
    assert fit.converged
    assert_allclose(fit.predict()["estimate"].sum(), table["y"].sum())


def test_a_criterion_that_keeps_falling_is_named():
    with pytest.warns(WilksWarning, match="AIC keeps falling"):
        wilks.fit("y ~ .", sample(30, 100), penalty=wilks.L0("aic"))


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("I(0 * y + 3) ~ x0", {}, "is constant"),
        ("I(0 * y) ~ x0", dict(family="poisson"), "is constant"),
        ("(y >= max(y)) ~ x0", dict(family="binomial"), "too few events"),
        ("y ~ 1", {}, "no column"),
        ("y ~ s(x0)", {}, "smooth term"),
        ("y ~ .", dict(penalty=Lasso(folds=20)), "12 rows are too few"),
        ("y ~ .", dict(cluster=[0, 1] * 6), "2 clusters are too few"),
        ("y ~ .", dict(serial=np.arange(12)), "serial="),
        ("y ~ .", dict(trials=3), "trials="),
        ("y ~ .", dict(family="gamma"), "gaussian, binomial or poisson"),
        ("y ~ .", dict(link="log"), "usual link"),
        ("y ~ .", dict(penalty=Lasso(0)), "no single answer"),
        ("y ~ .", dict(penalty=Lasso(keep="z")), "no term to keep"),
        ("y ~ .", dict(penalty=wilks.L0(size=15)), "size=15"),
    ],
)
def test_refusals(formula, options, message):
    with pytest.raises(WilksError, match=message):
        wilks.fit(formula, sample(12, 20), **{"penalty": Lasso()} | options)


@pytest.mark.parametrize(
    "make",
    [
        lambda: Lasso(-1),
        lambda: Lasso(np.nan),
        lambda: Lasso("best"),
        lambda: Lasso(folds=1),
        lambda: Lasso(keep=3),
        lambda: wilks.ElasticNet(mix=0),
        lambda: wilks.SCAD(reach=2),
        lambda: wilks.L0(0.1, size=2),
    ],
)
def test_bad_penalties(make):
    with pytest.raises(WilksError):
        make()


def test_three_rows_still_print():
    table = pd.DataFrame({"a": [1, 2, 4], "b": [0, 1, 0], "c": [5, 1, 2], "y": [1.0, 2.0, 5.0]})
    fit = wilks.fit("y ~ .", table, penalty=Lasso(0.1))
    assert "too few for an interval" in repr(fit)


@pytest.mark.parametrize(
    ("words", "code", "shown"),
    [
        ("fit FILE y~x0+x1 --also 2*x0", 0, "2*x0 = "),
        ("fit FILE y~x0+x1 --ratios", 2, "sparse penalty"),
        ("check FILE y~x0+x1", 2, "sparse penalty"),
        ("coverage FILE y~x0+x1", 2, "sparse penalty"),
        ("predict FILE y~x0+x1 --new FILE", 0, "Predictions"),
    ],
)
def test_commands_work_or_say_why_not(words, code, shown, tmp_path, capsys):
    sample(30, 5).to_csv(path := tmp_path / "rows.csv", index=False)
    given = [str(path) if word == "FILE" else word for word in words.split()]
    assert main([*given, "--penalty", "lasso", "--strength", "0.1"]) == code
    assert shown in "".join(capsys.readouterr())

"""Awkward data, messages, pictures and the command."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import special

import wilks
from benchmarks.smooth import sine
from tests.smoothing.test_smooth import GRID, error, sample
from wilks.cli import main

X, Y, _ = sample(150)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((np.ones(150), Y), {}, "same value in every row"),
        ((X > 0.5, Y, 2), {}, "3 distinct values"),
        ((X[:3], Y[:3]), {}, "needs 4 rows"),
        (([], []), {}, "empty"),
        ((X, Y[1:]), {}, "lengths differ"),
        ((np.r_[np.inf, X[1:]], Y), {}, "not finite"),
        ((["a", "b"] * 75, Y), {}, "must hold numbers"),
        (("y ~ x", Y), {}, "not a formula"),
        ((np.zeros((150, 31)), Y), {}, "1 to 30"),
        ((X, Y, 1.5), {}, "degree="),
        ((X, Y), {"bandwidth": -1}, "above zero"),
        ((X, Y), {"bandwidth": [1, 2]}, "above zero"),
        ((X, Y), {"bandwidth": "adaptiv"}, "Did you mean 'adaptive'"),
        ((X, Y), {"kernel": "gauss"}, "Did you mean 'gaussian'"),
        ((X, Y), {"quantile": 50}, "between 0 and 1"),
        ((X, Y), {"quantile": 0.5, "family": "gamma"}, "not both"),
        ((X, Y), {"family": "poisson"}, "never negative"),
        ((X, 0 * Y), {"family": "binomial"}, "no finite optimum"),
        ((X, Y), {"trials": 3}, "needs family='binomial'"),
        ((X, Y), {"weights": -X}, "never negative"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_named(arguments, options, message):
    with pytest.raises(wilks.WilksError, match=message):
        wilks.smooth(*arguments, **options)


def test_bad_questions_are_named():
    fit = wilks.smooth(X, Y)
    for ask, message in [
        (lambda: fit(0.5, derivative=2), "degree=2"),
        (lambda: fit(np.inf), "infinite"),
        (lambda: fit.band(level=95), "level"),
        (lambda: fit.band([np.nan]), "missing"),
        (lambda: wilks.smooth(np.c_[X, Y], Y, bandwidth=1)(np.ones((4, 3))), "2 columns"),
    ]:
        with pytest.raises(wilks.WilksError, match=message):
            ask()


def test_missing_values_are_dropped_and_counted():
    with pytest.warns(wilks.WilksWarning, match="2 of 152 rows dropped"):
        fit = wilks.smooth([*X, None, 0.5], [*Y, 1.0, np.nan])
    assert fit.n == 150
    assert_allclose(fit([0.5, np.nan]), [wilks.smooth(X, Y)(0.5), np.nan])
    assert fit([]).shape == (0,)


def test_constant_binary_and_repeated_columns_are_harmless():
    flag = np.arange(150) % 2
    with pytest.warns(wilks.WilksWarning, match="same value in every row: 'x2'"):
        fit = wilks.smooth(np.c_[X, 0 * X, flag, 2 * X], Y + flag)
    assert fit.bandwidth[1] == np.inf
    assert error(fit, lambda x: sine(x[:, 0]) + 1, np.c_[GRID, GRID, GRID**0, 2 * GRID]) < 0.15


@pytest.mark.parametrize("n", [300, 30_000])
@pytest.mark.parametrize("far", [1e3, -1e12])
def test_one_far_x_changes_little(n, far):
    x, y, _ = sample(n)
    fit = wilks.smooth(np.r_[x, far], np.r_[y, 0])
    assert error(fit, sine) < 1.3 * error(wilks.smooth(x, y), sine)
    assert fit.bin_width < fit.bandwidth / 24
    assert np.isfinite(fit.band()).all(axis=None)
    assert fit.band()["x"].between(0, 1).sum() > 190


def test_gaps_and_points_outside_give_finite_values_and_no_made_up_band():
    x, y, _ = sample(600)
    fit = wilks.smooth(x[abs(x - 0.5) > 0.2], y[abs(x - 0.5) > 0.2])
    assert [note.kind for note in fit.notes] == ["gap"]
    assert np.abs(fit(np.linspace(-0.05, 1.05, 500))).max() < 1.5
    with pytest.warns(wilks.WilksWarning, match="1 point far outside"):
        assert np.isfinite(fit(3.0))
    with pytest.warns(wilks.WilksWarning, match="2 points far from any row"):
        assert list(np.isinf(fit.band([0.1, 0.5, 3])["upper"])) == [False, True, True]
    with pytest.warns(wilks.WilksWarning, match="widened"):
        assert np.isfinite(wilks.smooth(x, y, bandwidth=1e-9)(GRID)).all()


def test_few_levels_with_many_rows_give_their_means():
    x, rng = np.arange(20_000) % 5, np.random.default_rng(0)
    means = np.array([0, 3, 1, 4, 0.0])
    band = wilks.smooth(x, means[x] + rng.normal(size=len(x))).band(np.arange(5))
    assert_allclose(band["estimate"], means, atol=0.06)
    assert pd.Series(means).between(band["lower"], band["upper"]).all()
    assert (band["upper"] - band["lower"]).max() < 0.15


def test_separation_and_runs_of_zeros_stay_finite():
    x, _, rng = sample(300)
    assert_allclose(wilks.smooth(x, x > 0.5, family="binomial")([0.2, 0.8]), [0, 1], atol=0.05)
    band = wilks.smooth(x, rng.poisson(50 * (x > 0.5)), bandwidth=0.1, family="poisson").band([0.2, 0.8])
    assert band["lower"][0] == 0 < band["upper"][0] < 1
    assert band["lower"][1] < 50 < band["upper"][1]


def test_dates_are_days():
    days = np.arange(150.0)
    dates, y = pd.Series(pd.date_range("2024-01-01", periods=150), name="day"), Y[X.argsort()]
    fit, plain = wilks.smooth(dates, y, bandwidth=pd.Timedelta(weeks=2)), wilks.smooth(days, y, bandwidth=14)
    assert_allclose(fit(dates, derivative=1), plain(days, derivative=1), atol=1e-10)
    assert_allclose([fit("2024-01-11"), fit(dates[10]), fit(dates[10].date())], plain(10))
    assert list(fit.band()["x"].iloc[[0, -1]]) == list(dates.iloc[[0, -1]])


def test_a_result_prints_pickles_and_keeps_no_tie_to_its_input():
    x, y = X.copy(), Y.copy()
    fit = wilks.smooth(x, y, bandwidth="adaptive")
    before, x[:], y[:] = fit.band(), 0, 0
    assert pickle.loads(pickle.dumps(fit)).band().equals(before)
    assert "Local linear regression: y ~ x" in repr(fit)
    assert json.loads(json.dumps(fit.to_dict()))["bandwidth"] == fit.bandwidth
    assert_allclose(before["estimate"], fit(before["x"]))
    assert_allclose(fit.band(before["x"][::50]), before[::50])


@pytest.mark.parametrize("columns", [1, 2, 3])
def test_plots_and_reports_keep_names_as_text(columns):
    table = pd.DataFrame(np.random.default_rng(0).random((150, columns))).add_prefix("$<b>")
    fit = wilks.smooth(table, pd.Series(Y, name="<script>"), bandwidth=0.7)
    assert fit.plot(ax=Figure().add_subplot()).get_xlabel() == r"\$<b>0"
    page = fit.report()
    assert "<script>" not in page
    assert "data:image/svg" in page


def test_the_command(tmp_path, capsys):
    pd.DataFrame({"dose": np.exp(X), "y": Y, "w": 1 + X}).to_csv(path := tmp_path / "a.csv", index=False)
    assert main(["smooth", str(path), "y ~ log(dose)", "--weights", "w", "--at", "0.2", "0.7", "--json"]) == 0
    found = pd.DataFrame(json.loads(capsys.readouterr().out)["table"])
    assert_allclose(found, wilks.smooth(X, Y, weights=1 + X).band([0.2, 0.7]), rtol=1e-6)
    assert main(["smooth", str(path), "y ~ dose", "--derivative", "1", "--export", str(tmp_path / "b.csv")]) == 0
    assert "derivative of the true mean" in capsys.readouterr().out
    assert len(pd.read_csv(tmp_path / "b.csv")) == 201
    assert main(["smooth", str(path), "y ~ dose * w"]) == 2
    assert "joined by +" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("n", "options"), [(150, {}), (20_000, {}), (150, {"family": "binomial"}), (100, {"quantile": 0.5})], ids=str
)
def test_copies_of_every_row_change_nothing(n, options):
    x, y, rng = sample(n)
    y, order = 1.0 * (y > 0) if "family" in options else y, rng.permutation(3 * n) // 3
    once, thrice = wilks.smooth(x, y, **options), wilks.smooth(x[order], y[order], **options)
    assert thrice.n == 3 * n
    assert "copies" in [note.kind for note in thrice.notes]
    if n < 5000:
        assert_allclose(thrice.band(GRID), once.band(GRID), atol=1e-4)
    assert thrice.bandwidth == pytest.approx(once.bandwidth, rel=0.15)


def test_copies_of_some_rows_are_left_out_together():
    rows = np.random.default_rng(0).integers(150, size=150)
    assert 0.5 < wilks.smooth(X[rows], Y[rows]).bandwidth / wilks.smooth(X, Y).bandwidth < 2


@pytest.mark.parametrize(("sites", "each"), [(5, 100), (30, 30), (200, 3)])
def test_rows_that_agree_by_chance_are_not_copies(sites, each):
    rng, x = np.random.default_rng(0), np.linspace(0, 1, sites).repeat(each)
    for y in (rng.random(len(x)) < x, rng.poisson(1 + 3 * x), rng.poisson(1e4 * x), rng.normal(5 * x).round(1)):
        assert "copies" not in [note.kind for note in wilks.smooth(x, 1.0 * y, bandwidth=0.5).notes]


@pytest.mark.parametrize(("quantile", "n"), [(0.99, 100), (0.001, 400)])
def test_a_quantile_with_no_rows_beyond_it_has_an_open_band(quantile, n):
    x, y, _ = sample(n)
    with pytest.warns(wilks.WilksWarning, match=r"no outer limit. Use a less extreme quantile, or about [\d,]+ rows"):
        fit = wilks.smooth(x, y, quantile=quantile)
    band = fit.band(GRID)
    assert (sine(band["x"]) + 0.3 * special.ndtri(quantile)).between(band["lower"], band["upper"]).all()
    assert np.isinf(band["upper" if quantile > 0.5 else "lower"]).all()
    assert np.median(np.abs(band["lower" if quantile > 0.5 else "upper"] - band["estimate"])) < 1.5
    assert np.isinf(fit.band(GRID, derivative=1)[["lower", "upper"]]).all(axis=None)
    assert np.ptp(fit.plot(ax=Figure().subplots()).get_ylim()) < 10

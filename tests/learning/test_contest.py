import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsRegressor

import wilks
from wilks.cli import main
from wilks.inference.folds import assign
from wilks.learning.learners import Sample
from wilks.learning.losses import LOSSES, Means

EXAMPLES = Path(__file__).parents[2] / "examples"


def waves(n=150):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 6, n)
    return pd.DataFrame({"x": x, "y": np.sin(2 * x) + 0.3 * rng.normal(size=n), "g": np.arange(n) // 3})


def test_the_usual_six():
    contest = wilks.compare_learners("y ~ x", waves(), folds=2)
    table = contest.table()
    assert sorted(table.index) == ["additive", "forest", "kernel", "linear", "net", "tree"]
    assert table["loss"].is_monotonic_increasing
    assert_allclose(table["difference"], table["loss"] - table["loss"].min(), atol=1e-12)
    assert table["verdict"][[contest.best, "linear"]].tolist() == ["best", "worse"]
    assert "linear" not in contest.contenders


def test_the_folds_are_those_of_learn_in_any_row_order():
    rows, options = waves(), {"cluster": "g", "seed": 3}
    contest = wilks.compare_learners("y ~ x", rows[::-1], ["tree", "linear"], loss="absolute", **options)
    alone = wilks.learn("y ~ x", rows, "tree", **options).table().loc["absolute"]
    assert_allclose([*contest.table().loc["tree", ["loss", "loss_lower", "loss_upper"]], contest.baseline], alone)


def test_a_learner_that_cannot_run_is_shown():
    entrants = {"<line>": "linear", "twin": "linear", "far": KNeighborsRegressor(999)}
    with pytest.warns(wilks.WilksWarning, match="'far' is left out.*n_neighbors"):
        contest = wilks.compare_learners("y ~ x", waves(), entrants)
    assert contest.table()["verdict"].tolist() == ["best", "may be as good", "could not run"]
    assert "n_neighbors" in repr(pickle.loads(pickle.dumps(contest)))
    assert json.loads(json.dumps(contest.to_dict(), allow_nan=False))["table"]["far"]["loss"] is None
    page = contest.report()
    assert "<img" in page
    assert "<line>" not in page


@pytest.mark.parametrize(
    ("learners", "options", "words"),
    [
        ([KNeighborsRegressor(999)], {}, "No learner could run"),
        ("forest", {}, "takes a list"),
        (["linear", "tre"], {}, "Did you mean 'tree'"),
        ([LinearRegression()], {"loss": "brier"}, "'squared' or 'absolute'"),
    ],
)
def test_refusals(learners, options, words):
    with pytest.raises(wilks.WilksError, match=words):
        wilks.compare_learners("y ~ x", waves(), learners, **options)


def test_two_learners_in_one_fold_give_the_paired_t_interval():
    y, first, second = np.random.default_rng(1).normal(size=(3, 30))
    means = Means(LOSSES["squared"], [first, second], Sample(y[:, None], y), np.zeros(30, int))
    expected = stats.ttest_rel((y - second) ** 2, (y - first) ** 2).confidence_interval(0.9)
    assert_allclose(means.differences(0, 0.1)[1, 1:], expected)


def test_no_mistakes_so_far_do_not_promise_none():
    y = np.arange(200) % 2
    means = Means(LOSSES["error"], [np.eye(2)[y]] * 2, Sample(y[:, None], y), np.arange(200) % 5)
    assert_allclose(means.intervals(0.05)[0], [0, 0, stats.binomtest(0, 200).proportion_ci().high], rtol=0.02)
    assert means.differences(0, 0.05)[1, 2] > 1 / 200


@pytest.mark.parametrize("size", [1, 5])
def test_differences_cover_when_the_best_is_a_matter_of_luck(size):
    """Five lines, each on a column of noise. A fitted line's true loss is 1 + intercept² + slope²."""
    rng, hits, own = np.random.default_rng(2), [], []
    g = np.arange(40).repeat(size)
    for seed in range(200):
        x, y, fold = rng.normal(size=(40, 5))[g], rng.normal(size=40)[g], assign(len(g), g, 5, seed)
        predicted, truth = np.zeros((5, len(g))), np.ones(5)
        for k in range(5):
            a, b = x[fold != k], y[fold != k]
            slope = (b - b.mean()) @ a / (a.var(0) * len(a))
            intercept = b.mean() - slope * a.mean(0)
            predicted[:, fold == k] = (intercept + slope * x[fold == k]).T
            truth += (intercept**2 + slope**2) / 5
        means = Means(LOSSES["squared"], predicted, Sample(x, y, None, g), fold)
        best = means.mean.argmin()
        (_, low, high), gaps = means.differences(best, 0.1).T, truth - truth[best]
        hits.append(np.delete((low <= gaps) & (gaps <= high), best).mean())
        own.append(means.intervals(0.1)[0, 1] <= truth[0] <= means.intervals(0.1)[0, 2])
    assert 0.9 <= np.mean(hits) < 0.995
    assert np.mean(own) >= 0.9


class TestCommands:
    @pytest.fixture(autouse=True)
    def in_a_copy_of_the_examples(self, tmp_path, monkeypatch):
        monkeypatch.chdir(shutil.copytree(EXAMPLES, tmp_path / "examples"))

    def test_learn(self, capsys):
        formula, files = "visits ~ age + region", ["--report", "r.html", "--plot", "p.png", "--export", "e.csv"]
        arguments = ["--learner", "tree", "--new", "patients.csv", "--cluster", "clinic", "--level", "0.8", "--json"]
        assert main(["learn", "visits.csv", formula, *arguments, *files]) == 0
        learned = wilks.learn(formula, wilks.read("visits.csv"), "tree", cluster="clinic")
        expected, printed = (
            learned.predict(pd.read_csv("patients.csv"), "new", 0.8),
            json.loads(capsys.readouterr().out),
        )
        assert printed["table"] == learned.table(0.8).to_dict("index")
        assert_allclose(pd.DataFrame(printed["rows"])[expected.columns], expected)
        assert_allclose(pd.read_csv("e.csv")[expected.columns], expected)
        assert "Predictions, with 80% intervals" in Path("r.html").read_text()

    def test_sets(self, capsys):
        assert main(["learn", "visits.csv", "region ~ age", "--learner", "tree", "--new", "patients.csv"]) == 0
        assert " | " in capsys.readouterr().out.splitlines()[-1]

    def test_contest(self, capsys):
        assert main(["contest", "visits.csv", "visits ~ age", "--learners", "linear,tree", "--json"]) == 0
        expected = wilks.compare_learners("visits ~ age", wilks.read("visits.csv"), ["linear", "tree"])
        assert json.loads(capsys.readouterr().out)["table"] == expected.to_dict()["table"]

    def test_files_are_safe(self, capsys):
        assert main(["learn", "visits.csv", "visits ~ age", "--save", "f.json"]) == 2
        assert main(["learn", "visits.csv", "visits ~ age", "--new", "patients.csv", "--export", "patients.csv"]) == 2
        assert "would overwrite" in capsys.readouterr().err

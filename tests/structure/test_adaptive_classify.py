import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import special

import wilks
from benchmarks.adaptive import CLASSES, classification, tilted
from wilks.cli import main
from wilks.structure.adaptive import votes

X, Y = tilted(np.random.default_rng(1), 120, 5)


@pytest.mark.parametrize("name", ["three spirals", "a wavy boundary, noisy labels", "two directions of 8"])
def test_it_errs_no_more_than_cross_validated_neighbours(name):
    ours, theirs, _ = classification(*CLASSES[name], 2)
    assert ours.mean() <= theirs.mean()


def test_leaving_a_vote_out_equals_deleting_its_row():
    cells = votes.Cells(X, np.eye(2)[Y])
    found, rest = votes.near(cells, X, own=(np.arange(120), Y)), votes.Cells(X[1:], cells.counts[1:])
    for k in (1, 9, 64):
        first, second = (votes.vote(one, k, np.ones(2) / 2, None, None)[0][0] for one in (found, votes.near(rest, X)))
        assert_allclose(first, second, rtol=1e-5)


def test_units_origin_and_row_order_change_nothing():
    units, order = np.array([1e-9, 1, 3, 1e12, 0.1]), np.random.default_rng(2).permutation(120)
    moved = wilks.adaptive_classify((X[order] + 100) * units, Y[order]).predict((X + 100.1) * units)
    assert_allclose(moved, wilks.adaptive_classify(X, Y).predict(X + 0.1), atol=1e-4)


def test_probabilities_are_near_the_truth_and_noise_columns_count_less():
    rng = np.random.default_rng(1)
    x = rng.normal(size=(1500, 4))
    classifier = wilks.adaptive_classify(x, rng.random(1500) < special.expit(2 * x[:, 0]))
    assert np.abs(classifier.predict(x)["p[True]"] - special.expit(2 * x[:, 0])).mean() < 0.05
    assert classifier.table()["weight"].idxmax() == "x1"


def test_many_rows_are_pooled_and_reach_the_least_possible_error():
    rng = np.random.default_rng(1)
    x = rng.random(12_000)
    classifier = wilks.adaptive_classify(x, rng.random(12_000) < np.where(x > 0.3, 0.7, 0.3))
    assert classifier.neighbours > 64
    assert np.mean(classifier(x) != (x > 0.3)) < 0.01


def test_repeated_points_give_their_shares():
    x, y = np.repeat([0, 1, 2], 100), np.arange(300) % 100 < np.repeat([10, 80, 30], 100)
    assert_allclose(wilks.adaptive_classify(x, y).predict([0, 1, 2])["p[True]"], [0.1, 0.8, 0.3], atol=0.03)


def test_the_interval_holds_the_error_of_guessing():
    rng = np.random.default_rng(1)
    held = [0.5 in wilks.adaptive_classify(rng.random(30), rng.integers(2, size=30)).error() for _ in range(25)]
    assert sum(held) >= 21


def test_gaps_and_constant_columns_are_reported():
    table = pd.DataFrame({"a": X[:, 0], "same": 1.0, "y": np.where(X[:, 0] > 0, "up", "down")})
    table.loc[0, "a"], table.loc[1, "y"] = np.nan, None
    with pytest.warns(wilks.WilksWarning):
        classifier = wilks.adaptive_classify(table, "y")
    with pytest.warns(wilks.WilksWarning, match="1 of 3"):
        guesses = classifier({"a": [-1, None, 1e99], "same": [5, 5, 5]})
    assert (classifier.n, [note.kind for note in classifier.notes]) == (118, ["dropped_rows", "constant"])
    assert (guesses[0], pd.isna(guesses[1]), guesses[2]) == ("down", True, "up")


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        (X, Y * 0, "two classes"),
        (X, X[:, 0], "120 classes"),
        (X, Y[:9], "lengths differ"),
        (X * 0, Y, "nothing tells"),
        (X[:3], [0, 1, 0], "at least 4"),
        (pl.DataFrame({"y": Y}), pl.Series("y", Y), "both the class"),
    ],
)
def test_bad_input_is_named(x, y, message):
    with pytest.raises(wilks.WilksError, match=message):
        wilks.adaptive_classify(x, y)


@pytest.mark.parametrize("d", [1, 2, 3])
def test_a_plot_names_each_class(d):
    ax = wilks.adaptive_classify(X[:30, :d], np.array(["$a", "b"])[Y[:30]]).plot(ax=Figure().add_subplot())
    assert [text.get_text() for text in ax.get_legend().get_texts()] == [r"\$a", "b"]


def test_the_command_predicts_new_rows(tmp_path, capsys):
    pd.DataFrame({"a": X[:, 0], "y": np.where(X[:, 0] > 0, "up", "down")}).to_csv(tmp_path / "old.csv", index=False)
    (tmp_path / "new.csv").write_text("a\n-1\n1\n")
    assert main(["classify", str(tmp_path / "old.csv"), "y", "--new", str(tmp_path / "new.csv"), "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert [row["estimate"] for row in found["predictions"]] == ["down", "up"]
    assert found["error"]["upper"] < 0.1

"""What the methods for hidden structure do alike: options, dates, gaps in files, and neighbours."""

import html
import json
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy.spatial.distance import cdist

import wilks
from wilks.cli import main
from wilks.structure.neighbours import Surroundings

Y = np.repeat([0, 9], 30) + np.random.default_rng(0).normal(size=60)
X = np.random.default_rng(1).normal(size=(60, 3))


@pytest.mark.parametrize("value", [True, 2.5, -1, "2"])
@pytest.mark.parametrize(
    ("option", "call"),
    [
        ("min_size", lambda **given: wilks.changepoints(Y, **given)),
        ("max_changes", lambda **given: wilks.changepoints(Y, penalty="bic", **given)),
        ("starts", lambda **given: wilks.hidden_markov(Y, **given)),
        ("n", lambda **given: wilks.hidden_markov(Y, starts=1).simulate(**given)),
        ("fewer", lambda **given: wilks.hidden_markov(Y, starts=1).test_states(**given)),
        ("dimension", lambda **given: wilks.non_gaussian(X, **given)),
        ("neighbours", lambda **given: wilks.manifold_smooth(X, **given)),
    ],
)
def test_a_count_must_be_a_whole_number(option, call, value):
    with pytest.raises(wilks.WilksError, match=f"{option}= takes a whole number"):
        call(**{option: value})


@pytest.mark.parametrize("value", [True, np.complex128(3), np.inf, 0])
@pytest.mark.parametrize(
    ("option", "call"),
    [("penalty", wilks.changepoints), ("threshold", wilks.cluster), ("sigma", wilks.adaptive_smooth)],
)
def test_a_size_must_be_a_positive_number(option, call, value):
    with pytest.raises(wilks.WilksError, match=f"{option}= takes"):
        call(Y, **{option: value})


@pytest.mark.parametrize("plain", [False, True])
@pytest.mark.parametrize("call", [wilks.changepoints, wilks.adaptive_smooth, wilks.hidden_markov])
def test_dates_out_of_step_are_noted(call, plain):
    days = pd.date_range("2024-01-01", periods=60)
    y = pd.Series(Y, days.date if plain else days)
    with pytest.warns(wilks.WilksWarning, match="backwards at 59 rows"):
        call(y[::-1])
    assert not any("dates" in note for note in call(y).notes)
    skipped = [note.kind for note in call(y.drop(y.index[10:15])).notes].count("skipped_dates")
    assert skipped == (call is not wilks.changepoints)


@pytest.mark.parametrize(
    "call",
    [
        "changepoints('y', data, min_size=7)",
        "adaptive_smooth(y, sigma=1.5)",
        "adaptive_classify(x, y, seed=2)",
        "cluster(x, scale=False)",
        "manifold_smooth(x, dimension=1)",
        "non_gaussian(x, dimension=2)",
    ],
)
@pytest.mark.filterwarnings("ignore::wilks.WilksWarning")
def test_a_report_holds_the_printout_and_a_call_that_repeats_it(call, tmp_path):
    given = {"wilks": wilks, "x": np.c_[X, Y], "y": Y > 4 if "classify" in call else Y, "data": {"y": Y}}
    found = eval(f"wilks.{call}", given)
    page = html.unescape(found.report(tmp_path / "page.html", title="My rows"))
    assert page == html.unescape((tmp_path / "page.html").read_text(encoding="utf-8"))
    assert all(part in page for part in ("My rows", repr(found).splitlines()[1], "<img"))
    exec(re.search("<code>(import wilks.*?)</code>", page, re.DOTALL)[1], given)
    assert repr(given["found"]) == repr(found)


def test_a_blank_line_in_a_lone_column_keeps_its_place(tmp_path, capsys):
    file, page = tmp_path / "y.csv", tmp_path / "changes.html"
    file.write_text("y\n" + "".join("\n" if k in (5, 6) else f"{value}\n" for k, value in enumerate(Y)))
    assert main(["changepoints", str(file), "y", "--json", "--report", str(page)]) == 0
    found = json.loads(capsys.readouterr().out)
    assert (found["locations"], found["dropped"]) == ([30], 2)
    assert "1 change in the mean" in page.read_text(encoding="utf-8")
    assert main(["denoise", str(file), "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert (found["dropped"], np.searchsorted(np.array(found["estimate"]) > 4.5, True)) == (2, 30)


@pytest.mark.parametrize("k", [5, 400, 1000])
def test_surroundings_are_the_nearest_in_order(k):
    x = np.random.default_rng(2).normal(size=(1000, 3))
    assert_array_equal(Surroundings(x)(X[0], k), cdist(X[:1], x)[0].argsort()[:k])

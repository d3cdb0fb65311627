import json
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsRegressor
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

import wilks
from wilks.learning.learners import Sample, as_learner
from wilks.learning.named import DESCRIPTIONS


def table(n=80, seed=0):
    rng = np.random.default_rng(seed)
    x, z, g = rng.uniform(-2, 2, n), rng.integers(12, size=n), rng.choice(list("abc"), n)
    y = x**2 + x + (g == "b") + 0.3 * rng.normal(size=n)
    return pd.DataFrame(
        {"x": x, "z": z, "g": g, "y": y, "kind": np.array(["low", "mid", "top"])[np.digitize(y, [0.5, 2])]}
    )


DATA, NEW = table(), table(20, 1)


@pytest.mark.parametrize("name", DESCRIPTIONS)
def test_units_origins_and_row_order_change_nothing(name):
    def moved(rows):
        return rows.assign(x=rows["x"] * 1e-9, z=rows["z"] * 0.1 + 1e4, y=rows["y"] * 1e7 - 3e7)

    first = wilks.learn("y ~ x + z + g", data=DATA, learner=name, folds=2, split=True)
    second = wilks.learn("y ~ x + z + g", moved(DATA).sample(frac=1, random_state=0), name, folds=2, split=True)
    assert_allclose((second.predict(moved(NEW), "new") + 3e7) / 1e7, first.predict(NEW, "new"), atol=1e-5)
    assert_allclose(second.table().div([1e14, 1e7], axis=0), first.table(), rtol=1e-5)


@pytest.mark.parametrize("name", DESCRIPTIONS)
def test_each_learner_finds_a_signal_with_weights(name):
    rng = np.random.default_rng(0)
    x, new = rng.normal(size=(150, 2)), rng.normal(size=(500, 2))
    # Rows of almost no weight say the opposite.
    weights = np.where(np.arange(150) % 3, 1.5, 1e-4)
    y = np.where(weights > 1, 1, -1) * x[:, 0] + 0.1 * rng.normal(size=150)
    assert np.mean((as_learner(name).fit(Sample(x, y, weights)).predict(new) - new[:, 0]) ** 2) < 0.25
    chances = as_learner(name, classes=4).fit(Sample(x, np.digitize(y, [-0.5, 0.5]), weights)).predict(new)
    assert_allclose(chances.sum(1), 1)
    assert not chances[:, 3].any()
    assert np.mean(chances.argmax(1) == np.digitize(new[:, 0], [-0.5, 0.5])) > 0.8


@pytest.mark.parametrize("name", ["linear", "additive", "kernel", "tree", "forest"])
def test_awkward_columns_and_a_class_of_one_row(name):
    rows = DATA[:30].assign(one=7.0, twin=DATA["x"] * 2, spike=np.arange(30) == 3, kind=["odd", *DATA["kind"][1:30]])
    with pytest.warns(wilks.WilksWarning, match="(?s)'one'.*'odd' in fewer than 5"):
        learned = wilks.learn("kind ~ x + one + twin + spike", rows, name, folds=2, split=True)
    found = learned.predict(rows, "new", 0.9)
    assert_allclose(found.filter(like="p[").sum(axis=1), 1)
    assert found["set"].str[0].tolist() == found["estimate"].tolist()
    assert np.isfinite(learned.table()).all(axis=None)


@pytest.mark.parametrize("name", ["boosting", "net"])
def test_a_class_of_one_row_cannot_be_set_aside_to_stop_on(name):
    x = np.linspace(0, 1, 41)[:, None]
    y = np.r_[2, x[1:, 0] > 0.5].astype(int)
    assert as_learner(name, classes=3).fit(Sample(x, y)).predict(x[[10, 35]]).argmax(1).tolist() == [0, 1]


def test_an_estimator_gets_the_columns_and_weights_as_they_are():
    weights = DATA["z"] + 1.0
    pipeline = make_pipeline(StandardScaler(), LinearRegression())
    learned = wilks.learn("y ~ poly(x, 2) + g", DATA, pipeline, weights=weights)
    assert_allclose(learned.predict(NEW), wilks.fit("y ~ poly(x, 2) + g", DATA, weights=weights).predict(NEW))
    held = learned.held_out()
    expected = np.average((held["observed"] - held["estimate"]) ** 2, weights=weights)
    assert learned.table().loc["squared", "estimate"] == pytest.approx(expected)
    assert not hasattr(pipeline[-1], "coef_")


def test_seeds():
    first, again, other = (wilks.learn("y ~ x", DATA, ExtraTreesRegressor(3), seed=seed) for seed in (None, None, 1))
    assert first.predict(NEW, "new").equals(again.predict(NEW, "new"))
    assert not first.predict(NEW).equals(other.predict(NEW))


@pytest.mark.parametrize(
    ("y", "learner", "classify", "classes"),
    [
        ([True, False], "tree", None, (False, True)),
        ([1, 0], "tree", None, (0, 1)),
        ([1, 0], "tree", False, ()),
        ([1, 0], LinearRegression(), None, ()),
        ([5, 2], "tree", None, ()),
        ([5, 2], "tree", True, (2, 5)),
        ([5, 2], LogisticRegression(), None, (2, 5)),
        (["b", "a"], LinearSVC(), None, ("a", "b")),
        (pd.Categorical([5, 2]), "tree", None, (2, 5)),
        (pd.Categorical([5, 2]), "tree", False, ()),
    ],
)
def test_what_counts_as_classes(y, learner, classify, classes):
    rows = pd.DataFrame({"x": np.arange(40), "y": pd.Series(y).repeat(20).array})
    learned = wilks.learn("y ~ x", rows, learner, classify=classify, folds=3)
    assert learned.classes == classes
    if classes:
        assert learned.predict({"x": [2, 38]})["estimate"].tolist() == list(y)


def test_missing_values_are_counted_and_give_empty_rows():
    rows = DATA.assign(x=DATA["x"].mask(DATA.index < 3)).set_axis(DATA.index + 100)
    with pytest.warns(wilks.WilksWarning, match="3 of 80 rows dropped"):
        learned = wilks.learn("kind ~ x", rows, "tree")
    assert learned.held_out()["observed"].equals(rows["kind"][3:])
    found = learned.predict(rows[:5], "new")
    assert found.index.equals(rows.index[:5])
    assert found.isna().all(axis=1).tolist() == [True] * 3 + [False] * 2
    assert learned.predict(rows[:2], "new").isna().all(axis=None)
    assert learned.predict(rows[:0], "new").columns.equals(found.columns)


def test_new_rows_that_are_unlike_the_old():
    learned = wilks.learn("y ~ x + g", pl.DataFrame(DATA.to_dict("list")), "tree")
    with pytest.raises(wilks.WilksError, match=r"'d' in row 1.*has not seen"):
        learned.predict({"x": [0], "g": ["d"]})
    with pytest.warns(wilks.WilksWarning, match=r"1 new row, first row 2.*'x'"):
        learned.predict({"x": [0, 9], "g": ["a", "a"]})
    with pytest.raises(wilks.WilksError, match="no interval for the mean"):
        learned.predict(NEW, "mean")


def test_an_outlier_does_not_blind_a_tree():
    x = np.r_[np.linspace(0, 1, 99), 1e15]
    assert_allclose(
        wilks.learn("y ~ x", {"x": x, "y": 3.0 * (x > 0.5)}, "tree").predict({"x": [0.2, 0.8]}), [[0], [3]], atol=1e-6
    )


def test_a_learner_that_does_not_converge_is_named():
    with pytest.warns(wilks.WilksWarning, match="MLPRegressor did not converge in 6 of 6 fits") as caught:
        wilks.learn("y ~ x", DATA, MLPRegressor(max_iter=2))
    assert len(caught) == 1


@pytest.mark.parametrize(
    ("formula", "rows", "options", "words"),
    [
        ("y ~ x", DATA[:9], {}, "needs 10"),
        ("y ~ 1", DATA, {}, "No predictor"),
        ("y ~ x", DATA.assign(y=2), {}, "same in every row"),
        ("y ~ x + offset(z)", DATA, {}, "no offset"),
        ("y ~ s(x)", DATA, {}, "name the column itself"),
        ("y ~ x", DATA.assign(y=["?", *DATA["y"][1:]]), {}, "must hold numbers"),
        ("y ~ x", DATA, {"classify": True}, "too many to be classes"),
        ("kind ~ x", DATA, {"classify": False}, "must hold numbers"),
        ("kind ~ x", DATA, {"learner": LinearRegression()}, "is a regressor"),
        ("y ~ x", DATA, {"learner": "forrest"}, "Did you mean 'forest'"),
        ("y ~ x", DATA, {"learner": LinearRegression}, "an instance"),
        ("y ~ x", DATA, {"learner": KNeighborsRegressor(), "weights": DATA["z"] + 1}, "takes no weights="),
        ("y ~ x", DATA, {"learner": KNeighborsRegressor(500)}, "KNeighborsRegressor failed"),
        ("y ~ x", DATA, {"cluster": DATA["x"] > 0}, "needs 3"),
        ("y ~ x", DATA, {"cluster": "g", "folds": 5}, "number of clusters, 3"),
    ],
)
def test_refusals(formula, rows, options, words):
    with pytest.raises(wilks.WilksError, match=words):
        wilks.learn(formula, rows, **options)


@pytest.mark.parametrize("formula", ["`<y>$` ~ x", "kind ~ x", "kind ~ x + g"])
def test_sharing(formula, tmp_path):
    learned = wilks.learn(formula, DATA.rename(columns={"y": "<y>$"}), "tree", folds=2)
    assert pickle.loads(pickle.dumps(learned)).predict(NEW, "new").equals(learned.predict(NEW, "new"))
    assert json.loads(json.dumps(learned.to_dict(), allow_nan=False))["table"] == learned.table().to_dict("index")
    ax = Figure().add_subplot()
    assert learned.plot(ax=ax) is ax
    page = learned.report()
    assert page.count("<img") == 1 + ("g" not in formula)
    assert "<y>" not in page + learned._repr_html_()
    with pytest.raises(wilks.WilksError, match="cannot be saved as JSON"):
        learned.save(tmp_path / "tree.json")
    assert not list(tmp_path.iterdir())


def test_scikit_learn_loads_only_when_it_is_used():
    code = "import sys, wilks; wilks.learn, wilks.compare_learners; print('sklearn' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "False\n"


def test_new_rows_in_other_units_are_refused():
    rows, new = DATA.copy(), NEW.copy()
    rows.attrs["units"], new.attrs["units"] = {"x": "m"}, {"x": "cm"}
    with pytest.raises(wilks.WilksError, match="'x' is in 'cm'"):
        wilks.learn("y ~ x", rows, LinearRegression(), folds=2).predict(new)

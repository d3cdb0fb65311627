import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LinearRegression
from sklearn.naive_bayes import GaussianNB

import wilks
from wilks.inference.folds import assign, shuffled


def line(rng, n, noise=lambda x: 1.0):
    x = rng.uniform(size=n)
    return {"x": x, "y": 2 * x + noise(x) * rng.normal(size=n)}


def covered(learned, new, level):
    ends = learned.predict(new, "new", level)
    return ((ends["lower"] <= new["y"]) & (new["y"] <= ends["upper"])).to_numpy()


def assert_near(shares, level, slack=0.0):
    error = 3 * np.std(shares) / np.sqrt(len(shares))
    assert level - error <= np.mean(shares) <= level + slack + error


@settings(max_examples=10)
@given(st.integers(0, 1000), st.integers(2, 7), st.sampled_from([0.8, 0.9, 0.95]))
def test_the_ends_are_the_order_statistics_of_cv_plus(seed, folds, level):
    rng = np.random.default_rng(seed)
    learned = wilks.learn("y ~ x", line(rng, 83, lambda x: x), LinearRegression(), folds=folds)
    x, lows, highs = np.array([[0.1], [0.8]]), [], []
    for fold in learned._calibration.folds:
        mean = fold.model.predict(x)
        half = np.outer(fold.scores, fold.spread(x, mean))
        lows, highs = [*lows, *(mean - half)], [*highs, *(mean + half)]
    rank, found = int(np.ceil(level * 84)), learned.predict({"x": x[:, 0]}, "new", level)
    assert_allclose(found["upper"], np.sort(highs, axis=0)[rank - 1], atol=1e-8)
    assert_allclose(found["lower"], np.sort(lows, axis=0)[-rank], atol=1e-8)


def test_held_out_predictions_are_least_squares_without_the_fold():
    data = line(np.random.default_rng(0), 40)
    held = wilks.learn("y ~ x", data, LinearRegression()).held_out()
    assert_array_equal(held["observed"], data["y"])
    for k in range(5):
        out = (held["fold"] == k).to_numpy()
        expected = np.polyval(np.polyfit(data["x"][~out], data["y"][~out], 1), data["x"][out])
        assert_allclose(held["estimate"][out], expected)


@pytest.mark.parametrize(("split", "n", "slack"), [(True, 45, 0.0), (False, 29, 0.03)])
def test_intervals_cover(split, n, slack):
    rng = np.random.default_rng(1)
    fits = (wilks.learn("y ~ x", line(rng, n), LinearRegression(), split=split) for _ in range(60))
    assert_near([covered(one, line(rng, 200), 0.8).mean() for one in fits], 0.8, slack)


def test_widths_follow_the_noise():
    rng = np.random.default_rng(2)
    data, new = (line(rng, n, lambda x: 0.1 + 2 * x) for n in (2000, 20_000))
    inside = covered(wilks.learn("y ~ x", data, "linear"), new, 0.9)
    # One width for all would hold 100% in the first quarter and 74% in the last.
    assert_allclose([inside[(4 * new["x"]).astype(int) == k].mean() for k in range(4)], 0.9, atol=0.04)


def test_a_row_of_a_new_cluster_is_covered():
    rng = np.random.default_rng(3)

    def clusters(count):
        # Large clusters are the quiet ones, so counting rows alike would give intervals that are far too narrow.
        size = rng.choice([1, 20], count)
        g = np.arange(count).repeat(size)
        return {"g": g, "x": rng.normal(size=len(g)), "y": (rng.normal(size=count) * 20 / size)[g]}

    shares = []
    for _ in range(30):
        new = clusters(200)
        inside = covered(wilks.learn("y ~ x", clusters(39), LinearRegression(), cluster="g"), new, 0.8)
        shares.append(np.mean(np.bincount(new["g"], inside) / np.bincount(new["g"])))
    assert_near(shares, 0.8, 0.03)


def test_sets_cover():
    rng = np.random.default_rng(4)

    def draw(n):
        y = np.r_[rng.integers(4, size=n)]
        return {"x": y + 1.5 * rng.normal(size=n), "y": np.array(list("abcd"))[y]}

    shares = []
    for _ in range(50):
        new = draw(300)
        sets = wilks.learn("y ~ x", draw(99), GaussianNB()).predict(new, "new", 0.9)["set"]
        shares.append(np.mean([label in one for label, one in zip(new["y"], sets)]))
    assert_near(shares, 0.9, 0.02)


def test_too_few_rows_for_the_level():
    rng = np.random.default_rng(5)
    assert np.isfinite(wilks.learn("y ~ x", line(rng, 19), "linear").predict({"x": [0.5]}, "new")).all(axis=None)
    learned = wilks.learn("y ~ x", line(rng, 18), "linear")
    with pytest.warns(wilks.WilksWarning, match=r"needs 19 held-out rows, but there are 18.*0\.947"):
        assert learned.predict({"x": [0.5]}, "new")[["lower", "upper"]].values.tolist() == [[-np.inf, np.inf]]
    assert np.isfinite(learned.predict({"x": [0.5]}, "new", 0.947)).all(axis=None)
    labels = {"x": np.arange(60.0), "y": np.arange(60) >= 30, "g": np.arange(60) % 6}
    with pytest.warns(wilks.WilksWarning, match="held-out clusters, but there are 6"):
        assert wilks.learn("y ~ x", labels, "tree", cluster="g").predict({"x": [1]}, "new")["set"][0] == (False, True)


def test_a_response_without_noise_lies_in_its_interval():
    x = np.arange(90) % 3
    data = {"x": x, "y": np.array([0.1, 0.7, 1e3 / 3])[x]}
    assert covered(wilks.learn("y ~ x", data, "tree"), data, 0.9).all()


def test_many_rows_are_split_once():
    learned = wilks.learn("y ~ x", line(np.random.default_rng(6), 10_000), "linear")
    assert len(learned.held_out()) == 2000
    assert "at least 95% of the time" in learned.guarantee()


@given(st.integers(0, 1000), st.integers(2, 6))
def test_folds_keep_clusters_whole_and_ignore_row_order(seed, folds):
    rng = np.random.default_rng(seed)
    g, x, moved = np.r_[np.arange(9), rng.integers(9, size=40)], rng.integers(3, size=49), rng.permutation(49)
    fold = assign(49, g, folds, seed)
    assert len(set(zip(g, fold))) == 9
    assert np.ptp(np.bincount(fold[:9], minlength=folds)) <= 1
    first, second = shuffled([x, g], seed), moved[shuffled([5.0 * x[moved] - 1, g[moved]], seed)]
    assert_array_equal(np.c_[x, g][first], np.c_[x, g][second])


def test_strata_are_spread_evenly():
    rare = np.arange(100) < 10
    fold = assign(100, None, 5, strata=rare)
    assert np.bincount(fold[rare]).tolist() == [2] * 5
    assert np.bincount(fold).tolist() == [20] * 5

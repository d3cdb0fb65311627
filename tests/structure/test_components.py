import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import wilks
from benchmarks.components import DESIGNS, false_components, hidden, pca, subspace_error, triangle
from wilks.cli import main
from wilks.structure.components import pursuit

X, TRUTH = hidden(triangle, 200, 4, np.random.default_rng(1))
NOISE = np.random.default_rng(1).normal(size=(200, 4))


@given(st.integers(0, 10**6))
def test_a_bimodal_direction_is_recovered_from_ten_after_any_mixing(seed):
    rng = np.random.default_rng(seed)
    parts = rng.normal(size=(500, 10))
    parts[:, 0] += rng.choice([-3, 3], 500)
    x = (parts * 10 ** rng.uniform(-3, 3, 10)) @ rng.normal(size=(10, 10)) + 50
    assert abs(np.corrcoef(wilks.non_gaussian(x, dimension=1).projection[:, 0], parts[:, 0])[0, 1]) > 0.99


@pytest.mark.parametrize("name", DESIGNS)
def test_the_error_is_under_half_that_of_principal_components(name):
    x, truth = hidden(*DESIGNS[name], np.random.default_rng(1))
    found = wilks.non_gaussian(x, dimension=len(truth))
    assert subspace_error(found.directions, truth) < 0.5 * subspace_error(pca(x, len(truth)), truth)


def test_many_rows_start_from_a_sample_and_end_at_their_own_accuracy():
    x, truth = hidden(triangle, 20_000, 5, np.random.default_rng(1))
    assert subspace_error(wilks.non_gaussian(x, dimension=2).directions, truth) < 1e-3


def test_the_scores_of_a_fixed_gaussian_direction_have_variance_one():
    samples = np.random.default_rng(1).normal(size=(400, 500, 1))
    scores = [pursuit._climbed((x - x.mean()) / x.std(), np.ones((1, 1)), 1)[0] for x in samples]
    assert_allclose(np.mean(np.square(scores), 0), 1, atol=0.25)


def test_gaussian_data_seldom_get_a_component():
    # Three standard errors above the level.
    assert 0 < false_components(30, 2, 100) < 0.115


def test_the_dimension_is_found_and_components_are_standard():
    found = wilks.non_gaussian(X)
    assert [test.p_value <= 0.05 for test in found.tests] == [True, True, False]
    assert_allclose(np.cov(found.projection.T, ddof=0), np.eye(2), atol=1e-9)
    assert_allclose(found.transform(X[:3]), found.projection[:3])


def test_mixing_origin_and_row_order_change_nothing():
    rng = np.random.default_rng(2)
    mixing, order = rng.normal(size=(4, 4)) * [1e-30, 1, 5, 1e30], rng.permutation(200)
    first, second = (wilks.non_gaussian(x, dimension=2).projection for x in (X[order], (X + 7) @ mixing))
    assert_allclose(np.abs(first), np.abs(second[order]), atol=1e-3)


@pytest.mark.parametrize("stored", [np.asarray, np.float32, lambda x: x.round(2)])
def test_a_sum_of_columns_is_no_component_however_it_is_stored(stored):
    with pytest.warns(wilks.WilksWarning, match="leaves 4 dimensions"):
        assert wilks.non_gaussian(stored(np.c_[X, X.sum(1), np.ones(200)])).dimension == 2


def test_copies_and_gaps_are_left_out_and_counted():
    with pytest.warns(wilks.WilksWarning, match="400 rows left out as exact copies"):
        found = wilks.non_gaussian(np.r_[X, X, X, X[:1] * np.nan])
    assert (found.n, found.dropped, found.dimension, found.projection.shape) == (200, 1, 2, (601, 2))
    assert np.isnan(found.projection[-1]).all()
    assert wilks.non_gaussian(NOISE > 0, dimension=1).n == 200


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        (X[:5], {}, "at least 10"),
        (X.reshape(20, 40), {}, "at least 82"),
        (X * 0, {}, "the same"),
        (X, {"dimension": 5}, "from 1 to 4"),
        (X, {"level": 0.99999}, "at most"),
    ],
)
def test_bad_input_is_named(x, options, message):
    with pytest.raises(wilks.WilksError, match=message):
        wilks.non_gaussian(x, **options)


def test_without_a_component_the_plot_says_so():
    found = wilks.non_gaussian(NOISE)
    assert found.transform(NOISE).shape == (200, 0)
    assert "Chance" in found.plot(ax=Figure().add_subplot()).get_legend().get_title().get_text()


@pytest.mark.parametrize("origin", [1e5, 1e9])
def test_a_round_origin_is_not_taken_for_rounding(origin):
    x = X @ (np.ones((4, 4)) + 0.05 * np.eye(4))
    moved, found = (wilks.non_gaussian(values, dimension=1) for values in (x / 10 + origin, x))
    assert_allclose(moved.projection, found.projection, atol=1e-2)


def test_the_command_exports_the_projection(tmp_path, capsys):
    pd.DataFrame(X, columns=list("abcd")).to_csv(file := tmp_path / "x.csv", index=False)
    files = ["--export", str(tmp_path / "z.csv"), "--plot", str(tmp_path / "z.png")]
    assert main(["components", str(file), "--json", *files]) == 0
    assert subspace_error(np.array(json.loads(capsys.readouterr().out)["directions"]), TRUTH) < 0.05
    assert_allclose(pd.read_csv(tmp_path / "z.csv").iloc[:, 1:], wilks.non_gaussian(X).projection, atol=1e-4)

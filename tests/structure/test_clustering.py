import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from scipy.spatial import KDTree
from sklearn.metrics import adjusted_rand_score

import wilks
from benchmarks.clustering import DESIGNS, ball, blobs, hdbscan, labelled, rings
from tests.support import assert_rate, note
from wilks.cli import main
from wilks.structure.clustering import gaps, links
from wilks.structure.neighbours import nearest


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def three(rng):
    return labelled(*(rng.normal(at, 1, (n, 2)) for at, n in (([0, 0], 90), ([10, 0], 60), ([0, 10], 40))))


def test_two_rings_are_two_clusters(rng):
    x, truth = rings(rng, 400)
    assert adjusted_rand_score(truth, wilks.cluster(x).labels) == 1


@pytest.mark.slow
@pytest.mark.parametrize("d", [1, 2, 5, 30])
def test_one_cloud_stays_whole(rng, d):
    clouds = [*(ball(rng, n, d) for n in [30] * 20 + [150] * 4 + [600]), rng.normal(size=(300, d))]
    assert_rate([not wilks.cluster(x).labels.any() for x in clouds], 0.98)


@pytest.mark.slow
@pytest.mark.parametrize("name", list(DESIGNS)[2:5])
def test_agrees_with_the_truth_as_well_as_hdbscan(rng, name):
    samples = [DESIGNS[name](rng) for _ in range(2)]
    ours = [adjusted_rand_score(truth, wilks.cluster(x).labels) for x, truth in samples]
    assert np.mean(ours) >= np.mean([adjusted_rand_score(truth, hdbscan(x)) for x, truth in samples])


def test_interwoven_groups_are_not_tested(rng, monkeypatch):
    tests = []
    monkeypatch.setattr(links, "strongest_gap", lambda *given: tests.append(given) or -np.inf)
    wilks.cluster(ball(rng, 1000, 3))
    assert len(tests) < 15


def test_links_across_a_gap_in_many_dimensions_do_not_hide_it(rng):
    x, truth = labelled(*(rng.normal(size=(200, 30)) + at * np.eye(30)[0] for at in (0, 6)))
    assert adjusted_rand_score(truth, wilks.cluster(x * np.r_[1, np.linspace(0.5, 1.5, 29)]).labels) > 0.85


def test_evidence_of_an_empty_gap_is_the_binomial_likelihood_ratio():
    counts = np.zeros((3, 36))
    counts[1, 12], counts[2, 23] = 20, 30
    # The window of 10 bins is empty, and the one of 2 beside it holds all 20 points of the smaller group.
    assert gaps._evidence(counts, 1.0) == pytest.approx(-20 * np.log(2 / 12))


@settings(max_examples=8, deadline=None, derandomize=True)
@given(st.integers(0, 99), st.integers(-100, 100), st.floats(-1e4, 1e4), st.booleans())
def test_units_origin_and_order_change_nothing(seed, power, origin, rounded):
    rng = np.random.default_rng(seed)
    x, order = blobs(rng, 120, 2, 3)[0].round(0 if rounded else 9), rng.permutation(120)
    first, second = wilks.cluster(x), wilks.cluster((x[order] + origin) * 10.0**power)
    assert_array_equal(second.labels, first.labels[order])
    assert_allclose(second.evidence, first.evidence, rtol=1e-6)


def test_columns_in_different_units_are_scaled(three):
    x, truth = three
    assert_array_equal(wilks.cluster(x * [1e4, 1]).labels, truth)
    assert wilks.cluster(x * [1e4, 1], scale=False).count == 2


def test_small_columns_of_noise_are_not_scaled_up(rng):
    x, truth = rings(rng, 400)
    found = wilks.cluster(np.c_[x, rng.normal(0, 0.05, (400, 8))])
    assert (found.scaled, adjusted_rand_score(truth, found.labels)) == (False, 1)


def test_ties_make_no_gaps(rng):
    x = ball(rng, 200, 2)
    for tied in (np.round(3 * x), x.repeat(4, axis=0), np.c_[x[:, 0], np.round(3 * x[:, 1]) / 3], np.arange(100)):
        assert wilks.cluster(tied).count == 1


def test_ties_hide_no_gaps(three):
    x, truth = three
    assert_array_equal(wilks.cluster(x.round()).labels, truth)
    assert_array_equal(wilks.cluster(x.repeat(3, axis=0)).labels, truth.repeat(3))
    assert_array_equal(wilks.cluster(np.array([[0, 0], [5, 5], [9, 0]])[truth]).labels, truth)
    assert wilks.cluster(np.r_[x, np.full((50, 2), 30)]).count == 4


def test_strays_gaps_and_constant_columns(three):
    x, truth = three
    table = pd.DataFrame(np.r_[x, [[1e9, 0], [np.nan, 0]]], columns=["a", "b"], index=np.arange(192) + 7).assign(c=1)
    with pytest.warns(wilks.WilksWarning, match="1 of 192 rows dropped"):
        found = wilks.cluster(table)
    assert_array_equal(found.labels, [*truth, -1, -1])
    assert (found.n, found.dropped, found.strays) == (191, 1, 1)
    assert "'c'" in note(found, "constant")
    assert_allclose(found.table()["mean a"], table.a[:190].groupby(truth).mean())
    assert list(found.rows().index) == list(table.index[:191])


def test_a_wild_value_joins_no_clusters_and_does_not_overflow(three):
    assert wilks.cluster(np.r_[three[0], [[5, -300], [-300, 5]]]).count == 3
    assert_array_equal(wilks.cluster(np.r_[three[0] * 1e-30, [[1e149, 0]]]).labels, [*three[1], -1])


def test_what_cannot_be_split_says_why(rng):
    for x, kind in ((np.ones((30, 2)), "constant"), ([1, 2, 4], "few_points")):
        with pytest.warns(wilks.WilksWarning):
            found = wilks.cluster(x)
        assert note(found, kind)
        assert not found.labels.any()
    with pytest.warns(wilks.WilksWarning, match="under 4 values of 'x2'"):
        wilks.cluster(np.c_[rng.normal(size=60), np.arange(60) % 2])


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        ([1, 2], {}, "at least 3 points"),
        ([1, 2, np.inf], {}, "not finite"),
        ({"a": ["1", "2", "red"]}, {}, "'red' in row 3"),
        (np.zeros((3, 1001)), {}, "1 to 1,000 columns"),
        (csr_array(np.eye(9)), {}, "sparse"),
        ([1, 2, 3], {"threshold": 0}, "threshold="),
        ([1, 2, 3], {"scale": "yes"}, "scale="),
    ],
)
def test_bad_input(x, options, message):
    with pytest.raises(wilks.WilksError, match=message):
        wilks.cluster(x, **options)


def test_neighbours_in_many_dimensions(rng):
    x = rng.normal(size=(4200, 3)) @ rng.normal(size=(3, 8))
    assert_array_equal(nearest(x[:300], 5)[1], KDTree(x[:300]).query(x[:300], 5)[1])
    assert np.mean(nearest(x, 5)[1] == KDTree(x).query(x, 5)[1]) > 0.98


def test_shown_as_text_and_drawn(three):
    found = wilks.cluster(pl.DataFrame({"$a<": three[0][:, 0], "b": three[0][:, 1]}))
    assert str(found).startswith("3 clusters in '$a<' and 'b'")
    assert "$a&lt;" in found._repr_html_()
    ax = found.plot(ax=Figure().add_subplot())
    assert [len(points.get_offsets()) for points in ax.collections] == [90, 60, 40]


def test_command(three, tmp_path, capsys):
    source, out = tmp_path / "in.csv", tmp_path / "out.csv"
    pd.DataFrame(np.r_[[[np.nan, 1]], three[0]], columns=["a", "cluster"]).to_csv(source, index=False)
    assert main(["cluster", str(source), "a", "cluster", "--json", "--export", str(out)]) == 0
    assert json.loads(capsys.readouterr().out)["labels"] == [-1, *three[1]]
    assert_array_equal(pd.read_csv(out)["cluster"], [np.nan, *three[1]])
    assert main(["cluster", str(source), "z"]) == 2
    assert main(["cluster", str(source), "--report", str(page := tmp_path / "out.html")]) == 0
    assert all(part in page.read_text() for part in ("<h1>3 clusters", "1 of 191 rows dropped", "<img"))
    source.write_text("a,b\nx,y\nz,w\n")
    assert main(["cluster", str(source)]) == 2
    assert "finds none among 'a' and 'b'" in capsys.readouterr().err

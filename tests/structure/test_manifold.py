import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

import wilks
from benchmarks.clustering import ball, circle, rings
from benchmarks.manifold import DESIGNS, distances, draw
from tests.support import note
from wilks.cli import main


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def ring(rng):
    return draw(rng, circle, 200, 0.06)


def off_sphere(x):
    return np.mean((np.linalg.norm(x, axis=1) - 1) ** 2)


@pytest.mark.parametrize("name", list(DESIGNS)[1:4])
def test_halves_the_squared_distance_to_a_curve(rng, name):
    curve, n, noise = DESIGNS[name]
    found = wilks.manifold_smooth(x := draw(rng, curve, n, noise))
    assert found.dimension == 1
    assert np.mean(distances(curve, found.points) ** 2) < np.mean(distances(curve, x) ** 2) / 2
    assert found.noise == pytest.approx(noise, rel=0.25)


def test_a_surface_among_many_columns(rng):
    z = rng.normal(size=(400, 3))
    x = np.c_[z / np.linalg.norm(z, axis=1)[:, None], np.zeros((400, 12))] + rng.normal(0, 0.04, (400, 15))
    found = wilks.manifold_smooth(x)
    assert (found.dimension, found.scaled) == (2, False)
    assert off_sphere(found.points[:, :3]) < off_sphere(x[:, :3]) / 2
    assert found.points[:, 3:].var() < 0.04**2 / 2


def test_neighbouring_rings_stay_apart(rng):
    x, truth = rings(rng, 400)
    radius = np.array([1, 2.2])[truth, None]
    assert off_sphere(wilks.manifold_smooth(x).points / radius) < off_sphere(x / radius) / 2


def test_points_without_noise_stay(rng):
    line = rng.random((50, 1)) * [1, 2, -1]
    assert_allclose(wilks.manifold_smooth(line).points, line, atol=1e-6)
    x = draw(rng, circle, 150, 0)
    assert_allclose(wilks.manifold_smooth(x).points, x, atol=2e-3)


@pytest.mark.slow
def test_se_is_the_size_of_the_error_where_there_is_no_bias(rng):
    fits = [wilks.manifold_smooth(rng.normal(0, 0.03, (60, 2)) + rng.random((60, 1)), neighbours=60) for _ in range(40)]
    scores = np.array([(found.points @ [1, -1]) / np.sqrt(2) / found.se for found in fits])
    assert 0.7 < np.sqrt(np.nanmean(scores**2)) < 1.3


@settings(max_examples=4, deadline=None, derandomize=True)
@given(st.integers(0, 99), st.integers(-100, 100), st.floats(-1e3, 1e3), st.booleans())
def test_units_origin_and_order_change_nothing(seed, power, origin, rounded):
    rng = np.random.default_rng(seed)
    x, order, unit = draw(rng, circle, 100, 0.06).round(1 if rounded else 9), rng.permutation(100), 10.0**power
    first, second = wilks.manifold_smooth(x), wilks.manifold_smooth((x[order] + origin) * unit)
    assert_allclose(second.points / unit - origin, first.points[order], atol=1e-8)
    assert_allclose([second.noise, second.bandwidth], [first.noise * unit, first.bandwidth * unit], rtol=1e-6)


def test_columns_in_different_units_are_scaled(ring):
    found = wilks.manifold_smooth(ring * [1000, 1])
    assert found.scaled
    assert off_sphere(found.points / [1000, 1]) < off_sphere(ring) / 2


def test_rounded_and_repeated_rows(ring):
    for x in (ring.round(1), ring.repeat(3, axis=0)):
        assert off_sphere(wilks.manifold_smooth(x).points) < off_sphere(x) / 2


def test_strays_gaps_and_constant_columns(ring):
    table = pd.DataFrame(np.r_[ring, [[1e9, 0], [0, 0], [np.nan, 0]]], columns=["a", "se"]).assign(c=3)
    with pytest.warns(wilks.WilksWarning, match="1 of 203 rows dropped"):
        found = wilks.manifold_smooth(table)
    assert off_sphere(found.points[:200, :2]) < off_sphere(ring) / 2
    assert_array_equal(found.points[200:], [[1e9, 0, 3], [0, 0, 3], [np.nan] * 3])
    assert list(np.flatnonzero(found.stray)) == [200, 201]
    assert note(found, "outliers").startswith("2 points")
    assert list(found.table()) == ["a", "se", "c", "distance", "_se", "stray"]


@pytest.mark.parametrize("d", [2, 3, 20])
def test_a_solid_cloud_is_not_moved(rng, d):
    with pytest.warns(wilks.WilksWarning, match="near no curve or surface"):
        found = wilks.manifold_smooth(x := ball(rng, 100, d))
    assert_array_equal(found.points, x)
    assert str(found).startswith("No manifold")


def test_unrelated_columns_in_different_units_are_no_curve(rng):
    with pytest.warns(wilks.WilksWarning, match="scale=False"):
        found = wilks.manifold_smooth(x := rng.normal(size=(100, 2)) * [1e4, 10])
    assert_array_equal(found.points, x)


def test_given_dimension_and_neighbours(ring, rng):
    assert wilks.manifold_smooth(ring, dimension=1, neighbours=30).neighbours == 30
    with pytest.warns(wilks.WilksWarning, match="removing structure"):
        assert wilks.manifold_smooth(ball(rng, 60, 3), dimension=2).dimension == 2


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        (np.eye(5), {}, "at least 10 points"),
        (np.arange(20), {}, "two columns that vary"),
        (np.eye(3).repeat(9, axis=0), {}, "10 distinct points"),
        (np.eye(12), {"dimension": 12}, "from 1 to 11"),
        (np.eye(12), {"neighbours": 3}, "from 8 to 12"),
    ],
)
def test_bad_input(x, options, message):
    with pytest.raises(wilks.WilksError, match=message):
        wilks.manifold_smooth(x, **options)


def test_command_and_plot(ring, tmp_path, capsys):
    source, out, found = tmp_path / "in.csv", tmp_path / "out.csv", wilks.manifold_smooth(ring)
    pd.DataFrame(ring, columns=["a", "b"]).to_csv(source, index=False)
    assert main(["manifold", str(source), "a", "b", "--json", "--export", str(out)]) == 0
    assert json.loads(capsys.readouterr().out)["dimension"] == 1
    assert_allclose(pd.read_csv(out)[["a", "b"]], found.points, atol=1e-9)
    assert_allclose(found.plot(ax=Figure().add_subplot()).collections[1].get_offsets(), found.points)

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal, sparse

import wilks
from benchmarks.adaptive import SIGNALS, smoothing
from wilks.cli import main
from wilks.structure.adaptive.grid import LAMBDA, Field, steps
from wilks.structure.adaptive.noise import correlation, noise_level

STEP = np.repeat([0.0, 8.0], 100)
NOISY = STEP + np.random.default_rng(1).normal(size=200)


def field(y):
    return Field(y, np.ones(y.shape, bool), lambda mean: mean)


@pytest.mark.parametrize("shape", [(40,), (7, 9)])
def test_steps_equal_the_formula_over_all_pairs(shape):
    y = np.random.default_rng(1).normal(0, 2, shape)
    places = np.indices(shape).reshape(len(shape), -1).T
    squares, estimate, size = ((places[:, None] - places) ** 2).sum(2), y.ravel(), np.ones(y.size)
    for step in steps(field(y), 4, patches=False):
        penalty = size[:, None] * (estimate[:, None] - estimate) ** 2 / 2 / LAMBDA
        weights = (1 - squares / step.bandwidth**2).clip(0) * (1 - penalty).clip(0)
        estimate = weights @ y.ravel() / (size := weights.sum(1))
        assert_allclose(step.estimate.ravel(), estimate)
    assert step.bandwidth == 4


def test_a_step_stays_sharp():
    assert np.abs(wilks.adaptive_smooth(NOISY).estimate - STEP).max() < 0.6


@pytest.mark.parametrize(("shape", "radius"), [((5000,), 200), ((100, 100), 10)])
def test_homogeneous_data_give_nearly_the_plain_fit(shape, radius):
    y = field(np.random.default_rng(1).normal(size=shape))
    adaptive, plain = (list(steps(y, radius, adapt=adapt))[-1].estimate for adapt in (True, False))
    assert np.mean((adaptive - plain) ** 2) < 0.2 * np.mean(plain**2)


@pytest.mark.parametrize(
    ("name", "samples", "ratio"),
    [
        ("steps of 1.8 to 4.2 sd", 8, 0.5),
        ("steps in counts", 8, 0.5),
        ("steps in 0 and 1", 8, 1),
        ("image, edges of 2 sd", 1, 0.5),
        ("a smooth bump", 8, 2),
    ],
)
def test_error_against_the_best_fixed_bandwidth_and_coverage(name, samples, ratio):
    error, fixed, covered = smoothing(*SIGNALS[name], samples)
    assert error < ratio * fixed
    assert covered > 0.9


@given(st.integers(-100, 100), st.floats(-1e4, 1e4))
def test_units_and_origin_change_nothing(power, origin):
    unit = 10.0**power
    moved = wilks.adaptive_smooth((NOISY[80:120] + origin) * unit)
    assert_allclose(moved.estimate / unit - origin, wilks.adaptive_smooth(NOISY[80:120]).estimate, atol=1e-3)


def test_a_transposed_image_gives_the_transposed_estimate():
    y = NOISY[90:110] + np.random.default_rng(2).normal(size=(30, 20))
    first, second = (wilks.adaptive_smooth(one, sigma=1, bandwidth=9).estimate for one in (y, y.T))
    assert_allclose(first, second.T, atol=1e-3)


def test_the_noise_level_ignores_jumps_slopes_padding_and_rounding():
    noise = np.random.default_rng(1).normal(size=4000)
    t = np.arange(4000)
    for y in (noise + 50 * (t // 80), noise + 99 * np.sin(t / 30), np.r_[noise, np.zeros(9000)], np.r_[noise, 1e30]):
        assert noise_level(y) == pytest.approx(1, abs=0.06)
    assert noise_level(rounded := np.round(0.3 * noise)) == pytest.approx(rounded.std(), rel=0.1)


def test_correlated_noise_does_not_pass_for_signal():
    truth = np.repeat([0.0, 5, 1], 400)
    noise = signal.lfilter([0.75**0.5], [1, -0.5], np.random.default_rng(1).normal(size=1200))
    smooth = wilks.adaptive_smooth(truth + noise)
    assert_allclose([smooth.correlation, smooth.sigma], [0.5, 1], atol=0.12)
    assert np.mean((smooth.estimate - truth) ** 2) < 0.1
    assert np.mean((smooth.band()[0] < truth) & (truth < smooth.band()[1])) > 0.92


def test_a_busy_signal_does_not_pass_for_correlated_noise():
    rng = np.random.default_rng(1)
    for truth in (rng.normal(0, 2, 100).repeat(10), 2 * np.sin(np.arange(1000) / 3), np.zeros(1000)):
        assert correlation(truth + rng.normal(size=1000)) == 0


def test_gaps_keep_their_place():
    y = NOISY.copy()
    y[[0, *range(60, 90), 101]] = np.nan
    smooth = wilks.adaptive_smooth(y)
    assert (smooth.n, smooth.dropped, smooth.notes[0].kind) == (168, 32, "gaps")
    assert np.abs(smooth.estimate - STEP).max() < 1
    assert_array_equal(np.isnan(smooth.band()[0]), np.isnan(y))


@pytest.mark.parametrize("y", [np.ones(9), STEP, np.arange(20) / 10, np.kron(np.eye(2), np.ones((5, 5)))])
def test_data_without_noise_are_returned(y):
    with pytest.warns(wilks.WilksWarning, match="no noise"):
        assert_array_equal(wilks.adaptive_smooth(y).estimate, y)


def test_counts_of_zero_leave_room_above_and_overdispersion_is_allowed_for():
    assert wilks.adaptive_smooth(np.zeros(50), family="poisson").band()[1].min() > 3 / 50
    smooth = wilks.adaptive_smooth(np.random.default_rng(1).negative_binomial(5, 0.2, 2000), family="poisson")
    assert smooth.notes[0].kind == "overdispersion"
    assert np.mean((smooth.estimate - 20) ** 2) < 1


def test_every_kind_of_column_gives_the_same():
    for y in (NOISY.tolist(), pd.Series(NOISY), pl.Series(NOISY), {"v": NOISY}, NOISY[None]):
        assert_array_equal(wilks.adaptive_smooth(y).estimate.ravel(), wilks.adaptive_smooth(NOISY).estimate)


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        ([1, 2, None, 3], {}, "at least 5"),
        ([1, 2, 3, 4, np.inf], {}, "row 5"),
        ([[1, 2], [3]], {}, "as many"),
        (sparse.csr_array(np.eye(9)), {}, "sparse"),
        (pd.DataFrame(index=range(9)), {}, "at least 5"),
        (np.ones((3, 3, 3)), {}, "each colour"),
        (np.broadcast_to(0.0, (6000, 6000)), {}, "limit"),
        (NOISY, {"family": "poisson"}, "whole number"),
        (STEP, {"family": "binomial"}, "0 or 1"),
        (STEP, {"family": "poisson", "sigma": 1}, "Leave out"),
        (NOISY, {"bandwidth": -1}, "above zero"),
    ],
)
def test_bad_input_is_named(y, options, message):
    with pytest.raises(wilks.WilksError, match=message):
        wilks.adaptive_smooth(y, **options)


def test_a_series_is_drawn_against_its_dates():
    y = pd.Series(NOISY, pd.date_range("1970-01-11", periods=200), name="$v")
    ax = wilks.adaptive_smooth(y).plot(ax=Figure().add_subplot())
    assert (ax.lines[0].get_xdata()[0], ax.get_ylabel()) == (10, r"\$v")


def test_the_command_smooths_an_image(tmp_path, capsys):
    pd.DataFrame(y := NOISY.reshape(20, 10)).add_prefix("c").to_csv(file := tmp_path / "image.csv", index=False)
    assert main(["denoise", str(file), "--json", "--plot", str(tmp_path / "image.png")]) == 0
    assert_allclose(json.loads(capsys.readouterr().out)["estimate"], wilks.adaptive_smooth(y).estimate, atol=1e-4)
    assert (tmp_path / "image.png").stat().st_size

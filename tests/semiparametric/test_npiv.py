import json
import pickle

import numpy as np
import pandas as pd
import pytest
from cyclopts import App
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.interpolate import CubicSpline

import wilks
from wilks.cli.options import COMMAND
from wilks.cli.structural import structural
from wilks.semiparametric.npiv import nonparametric_iv

MODEL, AT = "y ~ w + [x ~ z]", np.linspace(-1.5, 1.5, 7)


def drawn(n=1000, seed=0):
    z, w, v, e, other = np.random.default_rng([6, seed]).normal(size=(5, n))
    x = 0.85 * z + 0.5 * v
    return {"z": z, "w": w, "x": x, "y": np.sin(x) + w / 2 + 0.7 * v + 0.3 * e, "other": other}


@pytest.mark.parametrize("skewed", [False, True])
def test_x_as_its_own_instrument_gives_series_regression(skewed):
    d = drawn()
    x = np.exp(d["x"]) if skewed else d["x"]
    curve = nonparametric_iv("y ~ [x ~ z]", d | {"x": x, "z": x}, size=5)
    knots = x.min() + np.ptp(x) * curve._fit.spline.state["knots"]
    basis = CubicSpline(knots, np.eye(5), bc_type="natural")
    best = np.linalg.lstsq(basis(x), d["y"])[0]
    assert_allclose([curve(x), curve(x, derivative=1)], [basis(x) @ best, basis(x, 1) @ best], atol=1e-4)
    assert curve.ill_posedness == pytest.approx(1)


def test_coverage_and_error():
    found = []
    for seed in range(16):
        d = drawn(seed=seed)
        curve = nonparametric_iv(MODEL, d)
        x, _, lower, upper = curve.band().to_numpy().T
        plain = np.polyval(np.polyfit(d["x"], d["y"], 5), AT)
        errors = [np.linalg.norm(values - np.sin(AT)) for values in (curve(AT), plain)]
        found.append([((lower < np.sin(x)) & (np.sin(x) < upper)).all(), *errors])
    covered, ours, theirs = np.sum(found, 0)
    assert covered >= 13  # 0.7% of Binomial(16, 0.95) is below
    assert ours < theirs / 2


def test_the_size_follows_the_curve():
    d = drawn(8000)
    line, wave = (
        nonparametric_iv(MODEL, d | {"y": d["y"] - np.sin(d["x"]) + f(2 * d["x"])}) for f in (np.positive, np.sin)
    )
    assert line.size <= 3 < wave.size
    assert 1 < line.ill_posedness < wave.ill_posedness


def test_a_long_tailed_instrument_loses_little():
    d = drawn()
    usual, skewed = (nonparametric_iv(MODEL, d | {"z": z}, size=4).band(AT) for z in (d["z"], np.exp(3 * d["z"])))
    assert (skewed["upper"] - skewed["lower"]).mean() < 1.5 * (usual["upper"] - usual["lower"]).mean()


def test_copies_within_clusters_add_nothing():
    d = pd.DataFrame(drawn())
    once, twice = nonparametric_iv(MODEL, d), nonparametric_iv(MODEL, pd.concat([d, d]), cluster=np.tile(d.index, 2))
    assert_allclose(twice.band(AT), once.band(AT), atol=0.02)


@settings(max_examples=5)
@given(st.integers(-9, 9), st.integers(-9, 9), st.floats(-1e3, 1e3), st.sampled_from(["z", "z + other"]))
def test_units_origin_and_order_change_nothing(up, across, shift, instruments):
    d, model = pd.DataFrame(drawn()), f"y ~ w + [x ~ {instruments}]"
    moved = d.assign(y=(d.y + shift) * 10.0**up, x=(d.x + shift) * 10.0**across, z=shift - 9 * d.z, w=d.w + shift)
    first, second = (
        nonparametric_iv(model, d).band(AT),
        nonparametric_iv(model, moved[::-1]).band((AT + shift) * 10.0**across),
    )
    assert_allclose(second.to_numpy()[:, 1:] / 10.0**up - shift, first.to_numpy()[:, 1:], atol=1e-4)


@pytest.mark.parametrize(
    ("model", "words"),
    [
        ("y ~ [x ~ other]", "'other' looks irrelevant to 'x'"),
        ("y ~ [x ~ I(z > 0)]", "too few distinct values"),
        ("y ~ [x + w ~ z + other]", "one numeric column"),
        ("y ~ [np.sign(x) ~ z]", "takes two values"),
        ("y ~ I(2 * x) + [x ~ z]", "made from the endogenous"),
        ("y ~ 0 + [x ~ z]", "own constant"),
        ("y ~ x", "brackets"),
    ],
)
def test_bad_input_is_explained(model, words):
    with pytest.raises(wilks.WilksError, match=words):
        nonparametric_iv(model, drawn())


def test_limits_are_named():
    d = drawn()
    with pytest.warns(wilks.WilksWarning, match="more than a spline of 3 knots"):
        curve = nonparametric_iv(MODEL, d | {"z": np.digitize(d["z"], [-0.5, 0.5])})
    with pytest.warns(wilks.WilksWarning, match="no limits"):
        assert curve.band([99])["upper"][0] == np.inf
    with pytest.warns(wilks.WilksWarning, match="extrapolated"):
        assert np.isnan(curve([99, np.nan])).tolist() == [False, True]
    with pytest.warns(wilks.WilksWarning, match="1 of 1,000 rows dropped"):
        curve = nonparametric_iv(MODEL, d | {"w": np.r_[np.nan, d["w"][1:]]})
    assert repr(pickle.loads(pickle.dumps(curve))) == repr(curve)


def test_the_command_gives_the_library_s_answer(tmp_path, capsys):
    pd.DataFrame(d := drawn()).to_csv(file := tmp_path / "d.csv", index=False)
    COMMAND.set(("structural",))
    app = App(default_command=structural, result_action="return_value")
    assert app([str(file), MODEL, "--at", "0.5", "--json", "--report", str(tmp_path / "r.html")]) == 0
    assert_allclose(
        [*json.loads(capsys.readouterr().out)["table"][0].values()], nonparametric_iv(MODEL, d).band(0.5).loc[0]
    )
    assert "no constant fits" in (tmp_path / "r.html").read_text()


def test_the_report_follows_the_command_s_options(tmp_path, capsys):
    pd.DataFrame(drawn()).to_csv(file := tmp_path / "d.csv", index=False)
    COMMAND.set(("structural",))
    options = ["--derivative", "1", "--at", "0", "1.2345", "--pointwise", "--report", str(tmp_path / "r.html")]
    assert App(default_command=structural, result_action="return_value")([str(file), MODEL, *options]) == 0
    page, row = (tmp_path / "r.html").read_text(), next(x for x in capsys.readouterr().out.split("\n") if "1.23" in x)
    assert "true slope at each point alone" in page
    assert all(cell in page.replace("−", "-") for cell in row.split())


def test_a_control_made_from_the_endogenous_column_is_refused():
    with pytest.raises(wilks.WilksError, match="endogenous"):
        nonparametric_iv("y ~ w + x:w + [x ~ z]", drawn())


def test_bad_seeds_and_other_units_are_refused_and_notebooks_get_both_tables():
    table = pd.DataFrame(drawn())
    table.attrs["units"], new = {"x": "m"}, table[:2].copy()
    curve, new.attrs["units"] = nonparametric_iv(MODEL, table, size=3), {"x": "cm"}
    for call, why in ((lambda: curve(new), "is in 'cm'"), (lambda: curve.band(seed=-1), "seed=")):
        with pytest.raises(wilks.WilksError, match=why):
            call()
    assert curve._repr_html_().count("<table") == 2


def test_values_that_differ_only_by_rounding_place_the_same_knots():
    z, v, e = np.random.default_rng(4).normal(size=(3, 400)).round(1)
    x = 2 * z + v / 2
    assert len(np.unique(x)) > len(np.unique(x.round(6)))
    raw, clean = (nonparametric_iv("y ~ [x ~ z]", {"y": np.sin(x) + e, "x": one, "z": z}) for one in (x, x.round(6)))
    assert_allclose(raw.table(), clean.table(), rtol=1e-7, atol=1e-9)

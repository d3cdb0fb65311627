"""The density command."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import wilks
from wilks.cli import main


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"a": rng.uniform(-1, 1, 80), "b (kg)": rng.normal(size=80), "w": rng.uniform(1, 2, 80)})
    table.to_csv("data.csv", index=False)
    return table


def test_json_matches_the_library(table, capsys):
    line = "density data.csv a --weights w --bounds=-1:1 --at -0.5 0.5 --level 0.9 --json"
    assert main(line.split()) == 0
    found, expected = json.loads(capsys.readouterr().out), wilks.density(table["a"], None, (-1, 1), weights=table["w"])
    assert_allclose(found["bandwidth"], expected.bandwidth)
    assert_allclose(pd.DataFrame(found["table"]), expected.band([-0.5, 0.5], 0.9))


def test_files_of_two_columns(table, tmp_path):
    options = "--bandwidth 0.3 0.5 --export grid.csv --report page.html --plot plot.png"
    assert main(["density", "data.csv", "a", "b (kg)", *options.split()]) == 0
    grid = pd.read_csv("grid.csv")
    assert_allclose(grid["estimate"], wilks.density(table[["a", "b (kg)"]], [0.3, 0.5])(grid), atol=1e-12)
    assert "b (kg)" in (tmp_path / "page.html").read_text(encoding="utf-8")
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("words", "message"),
    [("", "Name one"), ("c", "no column 'c'"), ("a --bounds 0", "such as 0:"), ("a --bounds 0:", "outside the bounds")],
)
def test_mistakes(table, capsys, words, message):
    assert main(["density", "data.csv", *words.split()]) == 2
    assert message in capsys.readouterr().err

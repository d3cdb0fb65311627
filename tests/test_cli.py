import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import wilks
from wilks.cli import main

VISITS = str(Path(__file__).parents[1] / "examples/visits.csv")
FORMULA = "visits ~ treated + age + offset(log(years))"


def test_json_matches_the_library(capsys):
    assert main(["fit", VISITS, FORMULA, "--family", "poisson", "--cluster", "clinic", "--level", "0.9", "--json"]) == 0
    printed = json.loads(capsys.readouterr().out)
    expected = wilks.fit(FORMULA, pd.read_csv(VISITS), family="poisson", cluster="clinic").table(0.9)
    for name, row in expected.iterrows():
        assert {column: printed["table"][name][column] for column in row.index} == pytest.approx(row.to_dict())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([VISITS, "visits ~ aeg"], "Did you mean 'age'"),
        ([VISITS, "visits ~ log(treated)"], "(line 2)"),
        ([VISITS, FORMULA, "--level", "95"], "between 0 and 1"),
        ([VISITS, FORMULA, "--famly", "poisson"], "--family"),
        (["absent.csv", FORMULA], "Cannot read absent.csv"),
    ],
)
def test_bad_input_is_a_message_and_an_exit_code(arguments, message):
    done = subprocess.run([sys.executable, "-m", "wilks", "fit", *arguments], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr
    assert "Traceback" not in done.stderr


def test_the_header_may_differ_in_letter_case(capsys):
    assert main(["fit", VISITS, "Visits ~ AGE", "--cluster", "Clinic", "--json"]) == 0
    assert list(json.loads(capsys.readouterr().out)["table"]) == ["Intercept", "AGE"]


def test_no_finite_optimum_has_its_own_exit_code(capsys):
    assert main(["fit", VISITS, "(age > 50) ~ age", "--family", "binomial"]) == 3
    assert "separated" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("code", "heavy"),
    [
        ("import wilks.cli; wilks.cli.main(['fit', '--help'])", ("numpy", "jax", "pandas", "scipy", "matplotlib")),
        (
            "import wilks; print(wilks.fit(wilks.Likelihood(lambda x, m: -(x - m)**2, {'m': 0}), [1, 2, 4]))",
            ("jax", "formulaic"),
        ),
    ],
)
def test_nothing_heavy_loads_before_it_is_needed(code, heavy):
    subprocess.run(
        [sys.executable, "-c", f"{code}; import sys; assert not set({heavy}) & set(sys.modules)"],
        check=True,
        capture_output=True,
    )

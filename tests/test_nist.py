"""NIST's certified problems, read from ../shared/reference/nist if it is there."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import wilks
from tests.support import quiet

SOURCE = Path(__file__).parents[2] / "shared/reference/nist/problems.json"
PROBLEMS = json.loads(SOURCE.read_text())["problems"] if SOURCE.exists() else []
NAMES = {name: getattr(np, name) for name in ("exp", "log", "sin", "cos", "arctan", "pi")}


def of_kind(kind):
    return pytest.mark.parametrize("problem", [p for p in PROBLEMS if p["kind"] == kind], ids=lambda p: p["name"])


@of_kind("nonlinear")
@pytest.mark.parametrize("start", ["start1", "start2"])
def test_nonlinear_to_six_digits(problem, start):
    data = {name: np.array(values) for name, values in problem["data"].items()}
    inputs = [name for name in data if name != "y"]
    curve = eval(f"lambda {', '.join(inputs + problem['parameters'])}: {problem['model']}", NAMES)
    x = tuple(data[name] for name in inputs) if len(inputs) > 1 else data["x"]
    fit = quiet(
        wilks.Curve(curve, dict(zip(problem["parameters"], problem[start]))),
        (x, eval(problem["response"], NAMES, data)),
    )
    assert fit.converged
    assert_allclose(fit.params, problem["certified"], rtol=1e-6)
    # The residuals of Lanczos1 are rounding errors, of which double precision keeps three digits.
    assert_allclose(fit.se("model"), problem["certified_sd"], rtol=1e-2 if problem["name"] == "Lanczos1" else 1e-5)


@of_kind("linear")
def test_linear_to_six_digits_in_any_row_order(problem):
    formula = "y ~ 0 + " + " + ".join(term if term == "1" else f"I({term})" for term in problem["terms"])
    for seed in range(10):
        order = np.random.default_rng(seed).permutation(problem["n"]) if seed else slice(None)
        fit = quiet(formula, {name: np.array(values)[order] for name, values in problem["data"].items()})
        assert_allclose(fit.params, problem["certified"], rtol=1e-6)
        assert_allclose(fit.se("model"), problem["certified_sd"], rtol=1e-6, atol=0 if problem["rss"] else 1e-8)

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import optimize

import wilks
from wilks import dist
from wilks.cli import COMMANDS, main

EXAMPLES = Path(__file__).parents[1] / "examples"
FORMULA = "visits ~ treated + age + offset(log(years))"
VISITS = pd.read_csv(EXAMPLES / "visits.csv")
DECAY = "signal = a * exp(-t / tau) + c"


@pytest.fixture(autouse=True)
def in_a_copy_of_the_examples(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(EXAMPLES, tmp_path / "examples"))


@pytest.fixture
def run(capsys):
    def values(*arguments, code=0):
        assert main([*arguments, "--json", "--seed", "1"]) == code
        return json.loads(capsys.readouterr().out)

    return values


def assert_same_table(printed, expected):
    for name, row in expected.iterrows():
        wanted = row.dropna().drop(["df", "method"]).to_dict()
        assert {column: printed["table"][name][column] for column in wanted} == pytest.approx(wanted, rel=1e-5)


def test_fit_matches_the_library(run):
    printed = run(
        "fit",
        "visits.csv",
        FORMULA,
        "--family",
        "poisson",
        "--cluster",
        "clinic",
        "--level",
        "0.9",
        "--also",
        "exp(treated)",
    )
    fit = wilks.fit(FORMULA, VISITS, family="poisson", cluster="clinic")
    assert_same_table(printed, fit.table(0.9))
    assert printed["also"]["exp(treated)"]["upper"] == pytest.approx(fit.interval("exp(treated)", 0.9).upper)


def test_curve_matches_scipy(run):
    t, y, sigma = np.loadtxt("decay.dat").T
    best, cov = optimize.curve_fit(lambda t, a, tau, c: a * np.exp(-t / tau) + c, t, y, [800, 90, 30], sigma, True)
    table = run("curve", "decay.dat", DECAY.replace("=", "~"), "--sigma", "error")["table"]
    assert [row["estimate"] for row in table.values()] == pytest.approx(best, rel=1e-5)
    assert [row["se"] for row in table.values()] == pytest.approx(np.sqrt(cov.diagonal()), rel=1e-3)
    table = run(
        "curve", "decay.dat", DECAY, "--sigma", "9", "--start", "a=-5,tau=50", "--bounds", "tau=0:80", "--fixed", "c=30"
    )["table"]
    assert (table["tau"]["estimate"], table["c"]["estimate"]) == (80, 30)


def test_a_curve_names_columns_with_units_as_the_file_does(run):
    Path("v.csv").write_text("Time (s),V (mV)\n0,1.1\n1,2.9\n2,5.1\n3,6.9\n")
    table = run("curve", "v.csv", "v (mV) = a + b * time (s)", "--fixed", "a=1")["table"]
    assert table["b"]["estimate"] == pytest.approx(27.8 / 14)


def test_distribution_matches_the_library(run):
    data = pd.read_csv("lifetimes.csv")
    expected = wilks.fit(dist.Weibull(), data.hours, censored=data.running).table()
    assert_same_table(run("distribution", "lifetimes.csv", "Hours", "weibull", "--censored", "running"), expected)
    printed = run("distribution", "lifetimes.csv", "hours", "--censored", "running")
    assert [row["name"] for row in printed["ranking"]] == list(wilks.rank(data.hours, censored=data.running).index)


def test_a_peak_at_a_given_place_matches_the_library(run):
    masses = pd.read_csv("masses.csv").mass
    model = dist.Extended(signal=dist.Normal(125, 1.5), background=dist.Exponential(), window=(100, 160))
    fit = wilks.fit(model, masses[masses.between(100, 160)])
    printed = run("peak", "masses.csv", "mass", "--window", "100", "160", "--width", "1.5", "--mean", "125")
    assert printed["limit"]["upper"] == pytest.approx(fit.limit("signal").upper)
    assert printed["significance"]["local_z"] == pytest.approx(fit.significance("signal").local_z)
    assert f"{(~masses.between(100, 160)).sum():,} of {len(masses):,} rows left out" in " ".join(printed["notes"])


def test_a_search_of_a_histogram_finds_the_peak(run):
    counts, edges = np.histogram(pd.read_csv("masses.csv").mass, 60, (100, 160))
    pd.DataFrame({"centre": edges[1:] - 0.5, "events": counts}).to_csv("bins.csv", index=False)
    printed = run(
        "peak", "bins.csv", "centre", "--counts", "events", "--width", "1.5", "--scan", "115", "135", "--draws", "200"
    )
    assert abs(printed["mean"] - 125) < 1.5
    assert printed["significance"]["global_p"] > printed["significance"]["local_p"]


def test_a_window_keeps_whole_bins_only(run):
    edges = np.arange(11.0)
    counts = np.round(-1e6 * np.diff(np.exp(-edges / 5)))
    pd.DataFrame({"c": edges[1:] - 0.5, "n": counts}).to_csv("bins.csv", index=False)
    printed = run("distribution", "bins.csv", "c", "exponential", "--counts", "n", "--window", "2.4", "7.6")
    assert printed["table"]["scale"]["estimate"] == pytest.approx(5, rel=1e-4)
    with pytest.raises(wilks.WilksError, match=r"2.4, cuts bin 1"):
        wilks.fit(dist.Exponential(), (counts[2:], edges[2:]), window=(2.4, None))


def test_new_rows_are_read_as_the_fitted_ones_were(run, capsys):
    Path("d.csv").write_text(
        "site,mass,y\n" + "".join(f"{site},{k} kg,{k * k}\n" for k, site in enumerate(["01", "02", "X3"] * 4))
    )
    Path("new.csv").write_text("site,mass\n01,2 kg\n02,3 kg\n")
    assert len(run("predict", "d.csv", "y ~ C(site) + mass", "--new", "new.csv", "--save", "fit.json")["rows"]) == 2
    Path("new.csv").write_text("site,mass\n01,2000 g\n02,3000 g\n")
    for source in (["d.csv", "y ~ mass"], ["fit.json"]):
        assert main(["predict", *source, "--new", "new.csv"]) == 2
        assert "was in 'kg'" in capsys.readouterr().err


def test_a_failed_fit_is_not_exported_as_predictions(run):
    run(
        "predict",
        "visits.csv",
        "(age > 50) ~ age",
        "--family",
        "binomial",
        "--new",
        "patients.csv",
        "--export",
        "p.csv",
        code=3,
    )
    assert not Path("p.csv").exists()


def test_penalties_and_smooth_terms(run):
    printed = run("fit", "visits.csv", "visits ~ s(age) + region", "--penalty", "ridge", "--strength", "0.5")
    fit = wilks.fit("visits ~ s(age) + region", VISITS, penalty=wilks.Ridge(0.5))
    assert_same_table(printed, fit.table())
    assert printed["smooths"]["s(age)"] == pytest.approx(fit.smooths().iloc[0].to_dict())


def test_compare_uses_the_rows_that_both_models_can(run):
    (table := VISITS.assign(region=VISITS.region.where(VISITS.index > 9))).to_csv("gaps.csv", index=False)
    printed = run("compare", "gaps.csv", "visits ~ age", "visits ~ age + region", "--family", "poisson")
    null, full = (
        wilks.fit(text, table.dropna(), family="poisson", cluster="clinic")
        for text in ("visits ~ age", "visits ~ age + region")
    )
    assert [row["n"] for row in printed["models"]] == [len(VISITS) - 10] * 2
    printed = run(
        "compare", "gaps.csv", "visits ~ age", "visits ~ age + region", "--family", "poisson", "--cluster", "clinic"
    )
    assert printed["p_value"] == pytest.approx(wilks.compare(null, full).p_value)


def test_a_problem_has_its_own_exit_code(run):
    assert not run("check", "visits.csv", "visits ~ age", "--family", "poisson", code=4)["ok"]
    assert run("check", "decay.dat", DECAY, "--sigma", "error")["ok"]
    assert not run(
        "coverage", "visits.csv", "visits ~ 1", "--family", "poisson", "--methods", "wald", "--samples", "100", code=4
    )["ok"]
    assert run("coverage", "visits.csv", "visits ~ 1", "--samples", "50")["ok"]
    assert "separated" in " ".join(
        run("fit", "visits.csv", "(age > 50) ~ age", "--family", "binomial", code=3)["notes"]
    )


def test_a_long_table_is_exported_whole_and_printed_in_part(capsys):
    pd.DataFrame({"age": np.arange(9000) / 100}).to_csv("many.csv", index=False)
    assert main(["predict", "visits.csv", "visits ~ age", "--new", "many.csv", "--export", "out.csv"]) == 0
    printed, exported = capsys.readouterr().out, pd.read_csv("out.csv")
    assert "The first 50 of 9,000 rows. All are in out.csv." in printed
    assert len(printed.splitlines()) < 60
    line = np.polyfit(VISITS["age"], VISITS["visits"], 1)
    assert exported["estimate"].to_numpy() == pytest.approx(np.polyval(line, np.arange(9000) / 100))


def test_predictions_from_the_data_and_from_a_saved_fit(run):
    text = "visits ~ age + region"
    expected = wilks.fit(text, VISITS).predict(pd.read_csv("patients.csv"), "mean")
    Path("new.csv").write_text(Path("patients.csv").read_text().upper())
    rows = pd.DataFrame(run("predict", "visits.csv", text, "--new", "new.csv", "--save", "fit.json")["rows"])
    np.testing.assert_allclose(rows[list(expected)], expected)
    assert pd.DataFrame(run("predict", "fit.json", "--new", "new.csv")["rows"]).estimate.equals(rows.estimate)
    assert run("show", "fit.json") == run("fit", "visits.csv", text)


def test_notes_go_to_standard_error_and_input_may_be_piped():
    text = "Visits in May\n\n" + VISITS.to_csv(sep=";", decimal=",", index=False)
    done = subprocess.run(
        [sys.executable, "-m", "wilks", "fit", "-", "Visits ~ YEARS"], input=text.encode("utf-16"), capture_output=True
    )
    assert done.returncode == 0
    assert b"YEARS" in done.stdout
    assert b"note" not in done.stdout
    assert b"decimal" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["fit", "visits.csv", "visits ~ aeg"], "Did you mean 'age'.*--sep"),
        (["fit", "visits.csv", "visits ~ log(treated)"], r"\(line 2\)"),
        (["fit", "visits.csv", FORMULA, "--level", "95"], "between 0 and 1"),
        (["fit", "visits.csv", FORMULA, "--famly", "poisson"], "--family"),
        (["fit", "absent.csv", FORMULA], "Cannot read absent.csv"),
        (["fit", "visits.csv", FORMULA, "--export", "./visits.csv"], "would overwrite"),
        (["fit", "visits.csv", FORMULA, "--report", "masses.csv"], "ends in .html"),
        (["fit", "visits.csv", FORMULA, "--save", "a.json", "--plot", "absent/a.png"], "no such folder"),
        (["fit", "visits.csv", FORMULA, "--start", "a=1"], "need a curve"),
        (["fit", "~$absent.csv", FORMULA], "Cannot read"),
        (["fit", "visits.csv", FORMULA, "--export", "x" * 300 + ".csv"], "Cannot write"),
        (["fit", "visits.csv", FORMULA, "--trials", "age"], "--trials goes with --family binomial"),
        (["compare", "decay.dat", "signal = a * t", DECAY, "--fixed", "taux=2"], "no parameter"),
        (["curve", "decay.dat", "a * t"], "which column is the response"),
        (["curve", "decay.dat", DECAY, "--start", "a"], "takes pairs"),
        (["curve", "decay.dat", DECAY, "--start", "tua=1"], "Did you mean 'tau'"),
        (["distribution", "visits.csv", "region", "normal"], "must hold numbers"),
        (["peak", "masses.csv", "mass", "--window", "100", "160", "--width", "1", "--mean", "9"], "within the window"),
        (["peak", "masses.csv", "mass", "--width", "1"], "--window 100 160"),
        (["smooth", "visits.csv", "visits ~ log(aeg)"], "Did you mean 'age'.*--sep"),
        (["predict", "visits.csv", "--new", "patients.csv"], "not a saved fit"),
        (
            ["predict", "visits.csv", "visits ~ clinic", "--new", "patients.csv", "--save", "a.json"],
            "no column 'clinic'",
        ),
        (["read", "visits.csv", "--report", "a.html"], "nothing for --report"),
    ],
)
def test_bad_input_is_one_line_and_writes_nothing(arguments, message, capsys):
    before = {name: os.stat(name).st_mtime_ns for name in os.listdir()}
    assert main(arguments) == 2
    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 1)
    assert re.search(message, err)
    assert {name: os.stat(name).st_mtime_ns for name in os.listdir()} == before


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command.__name__)
def test_every_command_has_help_with_an_example(command, capsys):
    assert main([command.__name__, "--help"]) == 0
    printed = capsys.readouterr().out
    assert all(words in printed for words in (f"Example: wilks {command.__name__} ", "--json", "--seed"))


@pytest.mark.parametrize(
    ("code", "heavy"),
    [
        ("import wilks.cli; wilks.cli.main(['fit', '--help'])", ("numpy", "jax", "pandas", "scipy", "matplotlib")),
        (
            "import wilks; print(wilks.fit(wilks.Likelihood(lambda x, m: -(x - m)**2, {'m': 0}), [1, 2, 4]))",
            ("jax", "formulaic", "matplotlib"),
        ),
        (
            f"from wilks.cli import main; assert not main(['curve', 'decay.dat', '{DECAY}']);"
            f"assert not main(['fit', 'visits.csv', '{FORMULA} + region'])",
            ("jax", "formulaic", "matplotlib"),
        ),
    ],
)
def test_nothing_heavy_loads_before_it_is_needed(code, heavy):
    check = f"{code}; import sys; assert not set({heavy}) & set(sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True, capture_output=True)


@pytest.mark.parametrize(
    "line",
    [
        "smooth y~x",
        "density x",
        "structural y~[x~z]",
        "learn y~x --learner linear",
        "contest y~x --learners linear kernel",
    ],
)
def test_methods_that_are_not_fits_count_rows_and_keep_the_notes_of_the_file(run, line):
    z, u, e = np.random.default_rng(0).normal(size=(3, 60))
    table = pd.DataFrame({"z": z, "x": np.where(np.arange(60) == 5, np.nan, z + u / 3), "y": z + e})
    Path("titled.csv").write_text("A title\n\n" + table.to_csv(index=False))
    command, *rest = line.split()
    printed = run(command, "titled.csv", *rest, "--report", "page.html")
    assert (printed["n"], printed["dropped"], bool(printed["table"])) == (59, 1, True)
    assert "The table starts in line 3" in Path("page.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("line", "message"),
    [("smooth visits~age --degree 9", "--degree takes"), ("learn visits~age --folds 1", "--folds takes")],
)
def test_errors_name_the_commands_own_options(capsys, line, message):
    command, *rest = line.split()
    assert main([command, "visits.csv", *rest]) == 2
    assert message in capsys.readouterr().err


def test_a_pointwise_band_of_a_density(run):
    printed = run("density", "masses.csv", "mass", "--bounds", "90:170", "--pointwise", "--plot", "band.svg")
    estimate = wilks.density(pd.read_csv("masses.csv")["mass"], bounds=(90, 170))
    assert printed["uniform"] is False
    assert pd.DataFrame(printed["table"]).to_numpy() == pytest.approx(estimate.table(uniform=False).to_numpy())
    assert max(row["upper"] for row in printed["table"]) < estimate.table()["upper"].max()

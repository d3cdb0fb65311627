"""A table that is fitted a part at a time gives what it gives in memory."""

import json
import pickle
import re
import tracemalloc

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import wilks
from tests.support import note, quiet
from wilks.cli import main
from wilks.data import partitions
from wilks.inference import row_sums
from wilks.models.partitioned import choice, survey
from wilks.models.partitioned.regression import PartitionedRegression

NUMBERS = ["estimate", "se", "lower", "upper"]


def rows(n=3000):
    """Sorted, so that no part has every level, both outcomes or the whole range of x."""
    rng = np.random.default_rng(0)
    x, z = np.sort(rng.normal(size=n)), rng.normal(size=n)
    table = {
        "x": x,
        "z": np.where(rng.random(n) < 0.02, np.nan, z),
        "year": 1e6 + z,
        "g": np.array(list("dbca"))[np.arange(n) * 4 // n],
        "many": rng.integers(30, size=n),
        "shop": [f"s{k}" for k in rng.integers(25, size=n)],
        "w": rng.uniform(0, 3, n) * (x > -2) * (3 + x),
        "times": rng.integers(4, size=n),
        "amount": rng.gamma(3, np.exp(x / 3)),
        "count": rng.poisson(np.exp(x / 2) * rng.gamma(3, 1 / 3, n)),
        "flag": (rng.logistic(size=n) < x + z) * 1,
        "hits": rng.binomial(5, 1 / (1 + np.exp(-x))),
        "rare": (np.arange(n) % 1000 == 777) * 1,
    }
    table["answer"] = np.where(table["flag"] * (np.arange(n) > 700), "yes", "no")
    return pd.DataFrame(table)


TABLE = rows()


def written(table, folder, size=700):
    folder.mkdir(exist_ok=True)
    for first in range(0, len(table), size):
        table[first : first + size].to_parquet(folder / f"part{first:09}.parquet")
    return folder


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return written(TABLE, tmp_path_factory.mktemp("parts"))


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    monkeypatch.setattr(choice, "IN_MEMORY", 0)
    monkeypatch.setattr(survey, "_SAMPLE_ROWS", 300)
    monkeypatch.setattr("wilks.data.matrix._SPARSE_CELLS", 0)


def assert_same(parted, whole, **options):
    assert isinstance(parted._state.problem, PartitionedRegression)
    first, second = parted.summary(**options), whole.summary(**options)
    assert_allclose(pd.DataFrame(first.columns())[NUMBERS], pd.DataFrame(second.columns())[NUMBERS], 1e-8, 1e-8)
    assert (list(parted.params.index), first.n, first.dropped) == (list(whole.params.index), second.n, second.dropped)
    assert_allclose(first.columns()["df"], second.columns()["df"], 1e-6)
    assert_allclose(*(np.array(list(one.measures.values()), float) for one in (first, second)), 1e-8)
    assert set(first.notes) == set(second.notes)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("flag ~ x + z + g", {"family": "binomial"}),
        ("flag ~ x + z", {"family": "binomial", "link": "probit", "cluster": "shop"}),
        ("answer ~ z", {"family": "binomial", "frequency": "times"}),
        ("hits ~ x", {"family": "binomial", "trials": 5, "weights": "w"}),
        ("amount ~ bs(x, df=5) + scale(z) + poly(w, 2)", {"weights": "w"}),
        ("scale(amount) ~ x + C(many) + I(many == 3)", {"cluster": "shop"}),
        ("amount ~ year + I(year**2) + z + I(2 * z) + x:rare", {}),
        ("amount ~ 0 + C(many) + offset(x)", {}),
        ("amount ~ x + z", {"constraints": "x + z = 1"}),
        ("amount ~ x", {"family": "gamma"}),
        ("count ~ x + offset(z / 9)", {"family": "poisson"}),
        ("count ~ x", {"family": "negative_binomial", "cluster": "many"}),
    ],
    ids=str,
)
def test_it_equals_the_fit_in_memory(folder, formula, options):
    assert_same(quiet(formula, folder, **options), quiet(formula, TABLE, **options))


@pytest.mark.filterwarnings("ignore::wilks.WilksWarning")
def test_other_intervals_tests_and_predictions(folder, tmp_path):
    parted, whole = (quiet("flag ~ x", data, family="binomial", cluster="g") for data in (str(folder), TABLE))
    for options in ({"method": "profile"}, {"cov": "HC1"}, {"cov": "CR2"}):
        assert_same(parted, whole, **options)
    assert_allclose(*(fit.predict({"x": [0, 3]}, "mean") for fit in (parted, whole)), 1e-8)
    assert_allclose(*(fit.test({"x": 1, "Intercept": 0}).p_value for fit in (parted, whole)), 1e-6)
    parted.save(tmp_path / "fit.json")
    assert_allclose(wilks.load(tmp_path / "fit.json").predict({"x": [1]}), whole.predict({"x": [1]}))
    assert_allclose(pickle.loads(pickle.dumps(parted)).se("HC0"), whole.se("HC0"))
    assert "jackknife" in parted.report()


def test_a_large_fit_draws_the_same_rows(folder, monkeypatch):
    monkeypatch.setattr(row_sums, "_MANY", 10)
    monkeypatch.setattr(row_sums, "_DRAWN", 400)
    monkeypatch.setattr(row_sums, "_HEAVY", 0.1)
    monkeypatch.setattr("wilks.inference.jackknife._SMALL", 10)
    assert_same(*(quiet("flag ~ x + z", data, family="binomial") for data in (folder, TABLE)))


def test_separation_is_found(tmp_path):
    table = TABLE.assign(flag=TABLE.flag * (1 - TABLE.rare))
    parted, whole = (quiet("flag ~ x + rare", d, family="binomial") for d in (written(table, tmp_path, 1500), table))
    assert parted.params["rare"] == -np.inf
    assert note(parted, "separated") == note(whole, "separated")
    assert_allclose(parted.interval("rare").upper, whole.interval("rare").upper, 1e-5)


def test_a_dask_frame_with_an_empty_partition():
    frame = dd.from_pandas(TABLE, npartitions=4)
    options = {"family": "binomial", "cluster": "shop"}
    assert_same(*(quiet("flag ~ z + g", data[data.g != "b"], **options) for data in (frame, TABLE)))


def test_folders_named_after_a_factor_and_the_command(tmp_path, capsys):
    TABLE.to_parquet(tmp_path, partition_cols=["g"])
    (tmp_path / "_SUCCESS").touch()
    (tmp_path / "more.csv").write_text("x\n1\n")
    expected = wilks.fit("amount ~ x + g", TABLE).params
    assert main(["fit", str(tmp_path), "amount ~ x + g", "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert {name: row["estimate"] for name, row in found["table"].items()} == pytest.approx(expected.to_dict())
    assert "Left out 'more.csv'" in found["notes"][0]
    assert len(wilks.read(tmp_path, quiet=True)) == len(TABLE)


def test_every_row_of_a_folder_is_read_in_order(tmp_path):
    (folder := tmp_path / "data").mkdir()
    for k in range(11):
        pd.DataFrame({"_position": [k], "y": [k * k]}).to_parquet(folder / f"part.{k}.parquet")
    pd.DataFrame().to_parquet(folder / "empty.parquet")
    (folder / "year2").symlink_to(written(pd.DataFrame({"_position": [11], "y": [121]}), tmp_path / "elsewhere"))
    assert wilks.read(folder, quiet=True)["_position"].tolist() == list(range(12))
    assert_allclose(quiet("y ~ _position", folder).params["_position"], 11)


def test_neither_a_large_row_group_nor_unused_columns_are_held(tmp_path, monkeypatch):
    monkeypatch.setattr(partitions, "_CHUNK_ROWS", 1000)
    source, seen = partitions.ParquetFiles(written(TABLE, tmp_path, 3000)), []
    assert [len(seen) for _ in source.map(lambda _, first: seen.append(first), ["x"])] == [1, 2, 3]
    assert choice.collected("amount ~ x", source, {})["hits"].to_numpy().strides == (0,)


def test_what_cannot_be_read_as_one_table_is_named(tmp_path):
    frame = dd.from_pandas(TABLE, npartitions=2)
    with pytest.raises(wilks.WilksError, match=r"\.compute\(\)"):
        wilks.fit(wilks.dist.Normal(), frame.x)
    with pytest.raises(wilks.WilksError, match="give its name"):
        wilks.fit("amount ~ x", frame, weights=frame.w)
    TABLE.astype({"many": str}).to_parquet(written(TABLE, tmp_path, 3000) / "text.parquet")
    with pytest.raises(wilks.WilksError, match=r"'many' holds numbers in .*, but text in .*text.parquet"):
        wilks.fit("amount ~ x", tmp_path, cluster="many")
    (tmp_path / "_delta_log").mkdir()
    with pytest.raises(wilks.WilksError, match="Delta table"):
        wilks.fit("amount ~ x", tmp_path)


def test_other_models_read_the_columns_that_they_need(folder, monkeypatch):
    for model, options in (
        ("amount ~ x", {"quantile": 0.5}),
        ("amount ~ Gamma()", {}),
        ("amount = a * exp(x / b)", {}),
    ):
        assert_allclose(quiet(model, folder, **options).params, quiet(model, TABLE, **options).params)
    monkeypatch.setattr(partitions, "MOST_HELD", 5000)
    with pytest.raises(wilks.WilksError, match="3,000 rows of 2 columns pass the limit"):
        wilks.fit("amount ~ x", folder, quantile=0.5)


def test_knots_of_very_many_rows_come_from_a_sample(folder, monkeypatch):
    monkeypatch.setattr(survey, "LEARNING_ROWS", 1000)
    parted, whole = (quiet("amount ~ bs(x, df=5)", data) for data in (folder, TABLE))
    assert "spread evenly" in note(parted, "learnt_from_sample")
    assert_allclose(parted.predict(TABLE), whole.predict(TABLE), 1e-2)


def test_memory_does_not_grow_with_the_rows(tmp_path):
    rng, peaks = np.random.default_rng(0), []
    for n in (20_000, 20_000, 200_000):
        folder = written(pd.DataFrame({"x": rng.normal(size=n), "y": rng.integers(2, size=n)}), tmp_path, 10_000)
        tracemalloc.start()
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(row_sums, "_MANY", 10)
            patch.setattr(row_sums, "_DRAWN", 2000)
            wilks.fit("y ~ x", folder, family="binomial").se()
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.3 * peaks[1]


@pytest.mark.parametrize("cluster", [None, "shop"])
def test_calls_that_need_every_row_say_so(folder, cluster):
    fit = quiet("amount ~ x", folder, cluster=cluster)
    names = "bootstrap toys coverage residuals leverage influence cooks_distance predict goodness path plot"
    calls = [getattr(fit, name) for name in names.split()]
    calls += [lambda m=m: fit.interval("x", method=m) for m in ("multiplier", "hulc", "relative")]
    for call in [
        *calls,
        lambda: fit.se("HAC"),
        lambda: wilks.compare(fit, fit),
        lambda: fit.predict({"x": [1]}, "new"),
    ]:
        with pytest.raises(wilks.WilksError, match="a part at a time"):
            call()


def test_bad_files(tmp_path):
    with pytest.raises(wilks.WilksError, match="not a Parquet file or a folder"):
        wilks.fit("y ~ x", tmp_path)
    table = TABLE.assign(count=np.where(np.arange(3000) == 1501, -1, 2))
    fit = wilks.fit("amount ~ x", written(table, tmp_path))
    with pytest.raises(wilks.WilksError, match=r"-1 in row 1502"):
        wilks.fit("count ~ x", tmp_path, family="poisson")
    with pytest.raises(wilks.WilksError, match="Did you mean 'shop'"):
        wilks.fit("amount ~ x", tmp_path, cluster="shops")
    written(table.assign(amount=table.amount + 1), tmp_path)
    with pytest.raises(wilks.WilksError, match="have changed"):
        fit.table()
    table[["x"]].to_parquet(tmp_path / "short.parquet")
    with pytest.raises(wilks.WilksError, match=r"'amount' is in some files.*short.parquet"):
        wilks.fit("amount ~ x", tmp_path)
    (tmp_path / "short.parquet").write_bytes(b"PAR1")
    with pytest.raises(wilks.WilksError, match=r"short.parquet as Parquet"):
        wilks.fit("amount ~ x", tmp_path)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("amount ~ log(x)", {}),
        ("log(x) ~ amount", {}),
        ("amount ~ I(1 / gap)", {}),
        ("amount ~ x", {"weights": "vast"}),
    ],
    ids=str,
)
def test_a_count_of_bad_rows_does_not_pass_for_the_whole_count(tmp_path, formula, options):
    table = TABLE.assign(gap=np.arange(3000) % 1000 - 501, vast=np.where(TABLE.rare, np.inf, 1))
    counts = []
    for data, words in ((written(table, tmp_path), "at least "), (table, "")):
        with pytest.raises(wilks.WilksError, match=(pattern := rf"not finite in {words}([\d,]+) row")) as caught:
            wilks.fit(formula, data, **options)
        counts.append(int(re.search(pattern, str(caught.value))[1].replace(",", "")))
    assert 0 < counts[0] < counts[1]


def test_a_row_that_spoils_the_knots_is_named_by_its_place_in_the_table(tmp_path):
    table = TABLE.assign(text=np.where(np.arange(3000) == 2500, "n/a", TABLE.many.astype(str)))
    with pytest.raises(wilks.WilksError, match="'n/a' in row 2501 "):
        wilks.fit("amount ~ z + scale(text)", written(table, tmp_path))


def test_other_methods_compute_what_dask_holds():
    frame = dd.from_pandas(TABLE[:300], npartitions=2)
    assert wilks.density(frame["amount"]).bandwidth == wilks.density(TABLE["amount"][:300]).bandwidth
    assert_allclose(*(wilks.learn("amount ~ x", data, "linear").predict(data) for data in (frame, TABLE[:300])))

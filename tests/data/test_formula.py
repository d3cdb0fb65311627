import time

import formulaic
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import wilks
from tests.support import note, quiet, rows_of, table
from wilks.data import matrix

RNG = np.random.default_rng(0)
WIDE = pd.DataFrame(
    table(300) | {"h": RNG.choice(["u", "v"], 300), "k": RNG.integers(3, size=300), "z": RNG.normal(size=300)}
)
FACTORS = ["x", "z", "g", "h", "C(k)", "np.log(count + 1)"]
terms = st.lists(st.sampled_from(FACTORS), min_size=1, max_size=3, unique=True).map(":".join)


def assert_matches_formulaic(formula):
    y, x = formulaic.model_matrix(formula, WIDE)
    fit = wilks.fit(formula, WIDE)
    assert list(fit.params.index) == list(x.columns)
    assert_allclose(fit.params, np.linalg.lstsq(x, y.iloc[:, 0])[0], rtol=1e-7, atol=1e-9)


@given(st.lists(terms, min_size=1, max_size=4), st.sampled_from(["", "0 + "]))
def test_names_and_coding_are_formulaics(chosen, intercept):
    assert_matches_formulaic(f"amount ~ {intercept}{' + '.join(chosen)}")


@pytest.mark.parametrize(
    "right",
    [
        "(x + g + h)**2", "g / x", "x * g - 1", ".", "z + 1 + . + x", "1", "poly(x, 3)",
        "bs(x, df=5) * h", "scale(x) + center(z)", "I(x**2) + {z * x}",
        "cr(x, df=4, constraints='center')", "C(g, contr.sum) * x", "C(g, contr.treatment('b'))", "C(k, contr.poly)",
        "C(g, levels=['c', 'a', 'b'])", "C(g, contr.helmert):h + h",
    ],
)  # fmt: skip
def test_operators_and_transforms(right):
    assert_matches_formulaic(f"amount ~ {right}")


@pytest.mark.parametrize("right", ["g * h + x", "g:poly(x, 2) + h", "0 + g:h + C(k)", "I(g == 'b') + g + C(g):h"])
@pytest.mark.parametrize("cluster", [None, np.arange(300) % 20])
def test_sparse_columns_change_nothing(right, cluster, monkeypatch):
    dense = quiet(f"count ~ {right}", WIDE, family="poisson", cluster=cluster)
    monkeypatch.setattr(matrix, "_SPARSE_COLUMNS", 2)
    monkeypatch.setattr(matrix, "_SPARSE_CELLS", 0)
    sparse = quiet(f"count ~ {right}", WIDE, family="poisson", cluster=cluster)
    assert sparse._analysis.optimum.objective.design.sparse is not None
    assert_allclose(sparse.table().iloc[:, :6], dense.table().iloc[:, :6], rtol=1e-6)


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame, pa.table, lambda d: pd.DataFrame(d).convert_dtypes()])
def test_every_kind_of_table_drops_the_same_rows(kind):
    data = {name: values.tolist() for name, values in table().items()}
    data["x"][3] = data["g"][8] = data["count"][9] = None
    fit = quiet("amount ~ scale(x) + g + count", kind(data))
    complete = wilks.fit("amount ~ scale(x) + g + count", rows_of(table(), np.delete(np.arange(40), [3, 8, 9])))
    assert_allclose(fit.params, complete.params)
    assert "3 of 40 rows dropped" in note(fit, "dropped_rows")


def test_a_repeated_index_does_no_harm():
    data = pd.DataFrame(table(), index=[0, 1] * 20).assign(x=lambda d: d["x"].mask(d["x"] > 1.8))
    assert_allclose(quiet("amount ~ x", data).params, wilks.fit("amount ~ x", data.dropna()).params)


@pytest.mark.parametrize(
    "name", ["dose mg", "cost ($)", "2020", "a:b", "it's", "Größe", "年齢", "class", "log", "µg", "a~b", "C"]
)
def test_awkward_names(name):
    data = table()
    fit = wilks.fit(f"amount ~ `{name}` + log(`{name}`)", {"amount": data["amount"], name: data["x"]})
    assert list(fit.params.index) == ["Intercept", name, f"log(`{name}`)"]
    assert_allclose(fit.params, wilks.fit("amount ~ x + log(x)", data).params)


@pytest.mark.parametrize("name", ["dose mg", "Time (s)", "[S] (µM)", "Treated?", "Yield %", "Mother's age"])
def test_a_name_that_can_be_nothing_else_needs_no_backticks(name):
    data = {"amount paid": table()["amount"], name: table()["x"], "dose": table()["count"]}
    for right in ("~ {0}", "~ {0} * log({0}) + dose", "= a + b * {0}"):
        fit = wilks.fit("amount paid " + right.format(name), data)
        assert fit.params.equals(wilks.fit("`amount paid` " + right.format(f"`{name}`"), data).params)


def test_a_name_that_reads_as_a_formula_is_one():
    assert list(wilks.fit("amount ~ x + count", table() | {"x + count": table()["x"]}).params.index)[1:] == [
        "x",
        "count",
    ]


def test_parameters_take_backticks_anywhere_or_nowhere():
    fit = wilks.fit("amount ~ `In arm` + log(`a b`)", table() | {"In arm": table()["g"], "a b": table()["x"]})
    expected = fit.params["In arm[T.b]"] + fit.params["log(`a b`)"]
    for text in ("`In arm`[T.b] + log(`a b`)", "`In arm[T.b]` + log(a b)", "In arm[T.b] + log(`a b`)"):
        assert fit.interval(text).estimate == pytest.approx(expected)
    with pytest.raises(wilks.WilksError, match=r"parameters 'Intercept', 'In arm\[T.b\]'"):
        fit.interval("exp(In arm)")


def test_a_caret_is_a_power_inside_a_function():
    assert_allclose(wilks.fit("amount ~ I(x^2 + 1)", table()).params, wilks.fit("amount ~ I(x**2 + 1)", table()).params)


def test_whole_numbers_do_not_overflow():
    data = {"x": np.arange(1, 9) * 1000, "y": np.arange(1, 9) ** 7 * 2.0}
    assert quiet("y ~ 0 + I(x**7)", data).params.iloc[0] == pytest.approx(2e-21, rel=1e-12, abs=0)


def test_dates_count_days():
    data = {"day": pd.date_range("2024-01-01", periods=40, freq="12h"), "y": table()["amount"]}
    assert wilks.fit("y ~ day", data).params["day"] == pytest.approx(np.polyfit(np.arange(40) / 2, data["y"], 1)[0])


def test_a_cubic_spline_has_full_rank_beside_the_intercept():
    for basis in ("cr", "cc"):
        assert wilks.fit(f"amount ~ {basis}(x, df=5)", table()).params.notna().sum() == 6


def test_unused_categories_make_no_columns():
    data = table() | {"g": pd.Categorical(table()["g"], ["z", "c", "b", "a"])}
    assert list(wilks.fit("amount ~ g", data).params.index) == ["Intercept", "g[T.b]", "g[T.a]"]


def test_a_dot_leaves_out_the_columns_of_options():
    assert "count" not in quiet("amount ~ .", table(), weights="count").params


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("amount ~ x + x**2", r"I\(x\*\*2\)"),
        ("amount ~ x^3", r"I\(x\*\*3\)"),
        ("amount ~ log(x - 1)", r"'log\(x - 1\)' is not finite in \d+ rows"),
        ("amount ~ log(flag)", "infinite"),
        ("amount ~ text", "numbers stored as text"),
        ("amount ~ name", "40 different values"),
        ("amount ~ x - offset(x)", "Subtracting an offset"),
        ("amount ~ amount + x", "both sides"),
        ("amount ~ I(g == 'd')", "no level"),
        ("amount ~ C(g, Treatment('d'))", "levels are 'a', 'b' and 'c'"),
        ("amount ~ x +", "could not be read"),
        ("amount ~ x | g", "could not be read"),
        ("amount x", "response ~ predictors"),
        ("amount ~ . - Flag", "Did you mean 'flag'"),
        ("amount ~ 0", "no coefficient"),
        ("amount ~ __import__('os')", "no function"),
        ("amount ~ np.load('file')", "no function"),
        ("amount ~ I(x.__class__)", "no column"),
        ("amount ~ I([v for v in x])", "cannot be used"),
        ("__import__('os').getcwd() ~ x", "cannot be used"),
        ("amount ~ I(9**9**9 * x)", "not finite"),
        ("amount ~ poly(x, 100000)", "200 columns at most"),
        ("amount ~ " + " * ".join(f"I(x + {k})" for k in range(30)), "more than 10,000 terms"),
        ("amount ~ (" + " + ".join(f"I(x + {k})" for k in range(30)) + ")**9", "more than 10,000 terms"),
        ("amount ~ I(" + "-" * 500 + "x)", "deep|could not be read"),
        ("amount ~ x" + " + x" * 30_000, "characters at most"),
    ],
    ids=lambda text: text[:30],
)
def test_refusals_are_quick_and_clear(formula, message):
    data = table() | {"text": table()["x"].astype(str), "name": [f"person {k}" for k in range(40)]}
    begin = time.process_time()
    with pytest.raises(wilks.WilksError, match=message):
        wilks.fit(formula, data)
    assert time.process_time() - begin < 5


def test_a_dot_reaches_the_limit_on_columns():
    from wilks.data.formula import parse

    names = [f"X{k}" for k in range(9999)]
    assert len(parse("y ~ .", ["y", *names]).terms) == 10_000
    assert len(parse("y ~ (.)**2", ["y", *names[:110]]).terms) == 1 + 110 * 111 // 2

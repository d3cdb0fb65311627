import pandas as pd
import pytest

import wilks
from wilks.data.read import Layout, read_csv

CLEAN = "größe,group,n\n1.5,left,1\n2.25,right,20\n-0.5,left,3\n1234.5,right,4\n"
EXPECTED = {"größe": [1.5, 2.25, -0.5, 1234.5], "group": ["left", "right"] * 2, "n": [1, 20, 3, 4]}
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


def read(tmp_path, content, **options):
    (path := tmp_path / "table.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_csv(path, Layout(**options))


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", "\n\n,,\n  \n"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("1234.5", '"1,234.5"'),
        CLEAN.replace("-0.5,left", "-0.5,LEFT"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("cp1252"),
        GERMAN,
        GERMAN.replace("1234", "1.234"),
        "Trial results, May\n\n" + CLEAN,
        "Trial results;;\n;;\n" + GERMAN,
        "sep=;\n" + GERMAN,
        CLEAN.replace("n\n", "n\ncm,,count\n", 1),
        CLEAN + "1237.75,Total,28\n",
        CLEAN + "309.4,Mean,7\n616.7,SD,8.8\n4,N,4\n",
        CLEAN + "1237.75,,28\n",
        CLEAN.replace("n\n", "n\n1237.75,Total of all,28\n", 1),
        "größe\tgroup\tn\n"
        + "".join(f"r{k}\t" + row.replace(",", "\t") + "\n" for k, row in enumerate(CLEAN.split()[1:])),
        CLEAN + "\nSource: our survey\n",
    ],
)
def test_a_file_as_people_save_it(tmp_path, content):
    found = read(tmp_path, content)[0]
    assert {name: found[name].tolist() for name in EXPECTED} == EXPECTED


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("y,film\n1,Up\n2,Jaws\n3,Total Recall\n", ["Up", "Jaws", "Total Recall"]),
        ("y,knee\n1,total\n2,partial\n3,partial\n4,total\n", ["total", "partial", "partial", "total"]),
        ("y,gene\n1,AABB\n2,AaBb\n3,aabb\n", ["AABB", "AaBb", "aabb"]),
        ("g,y\na,<LOD\na,2\nb,3\nb,4\n", ["<LOD", "2", "3", "4"]),
        ("y,id\n1,123456789012345601\n2,123456789012345602\n\n", ["123456789012345601", "123456789012345602"]),
        ("y,share\n1,5%\n2,12.5%\n", [5, 12.5]),
        ("y,day\n1,1/2/2020\n2,13/2/2020\n", [pd.Timestamp(2020, 2, day, tz="UTC") for day in (1, 13)]),
        ("y,day\n1,1/2/2020\n2,3/2/2020\n", ["1/2/2020", "3/2/2020"]),
        ("a,,y\nu,1,2\nv,3,4\nw,5,6\n", [2, 4, 6]),
    ],
)
def test_real_values_are_kept(tmp_path, content, expected):
    assert read(tmp_path, content).table.iloc[:, -1].tolist() == expected


@pytest.mark.parametrize("names", [["Größe", "y"], ["temp °C", "µg"], ["âge", "durée"]])
def test_a_few_accents_in_windows_1252(tmp_path, names):
    content = ";".join(names) + "".join(f"\n{k};{k * k}" for k in range(30))
    assert list(read(tmp_path, content.encode("cp1252")).table) == names


def test_an_exported_index_is_no_column(tmp_path):
    assert list(read(tmp_path, ",x,y\n0,1,2\n1,3,5\n").table) == ["x", "y"]


def test_one_column_with_decimal_commas(tmp_path):
    assert read(tmp_path, "value\n1733,22\n12,5\n7\n")[0]["value"].tolist() == [1733.22, 12.5, 7]


def test_missing_values_and_a_level_called_none(tmp_path):
    found = read(tmp_path, "y,dose\n1,None\nn/a,high\n-,NA\n4,None\n")[0]
    assert found["y"].isna().tolist() == [False, True, True, False]
    assert found["dose"].fillna("missing").tolist() == ["None", "high", "missing", "None"]


def test_what_was_assumed_is_said(tmp_path):
    notes = " ".join(read(tmp_path, "Title\n" + GERMAN + "1;Total;2\n")[1])
    assert all(words in notes for words in ("header is on line 2", "Line 7 is a summary", "decimal marks in 'größe'"))


def test_an_ambiguous_mark_is_settled_by_an_option(tmp_path):
    content = "x;y\n1,234;1\n2,500;2\n"
    with pytest.raises(wilks.WilksError, match=r"'1,234'.*--decimal"):
        read(tmp_path, content)
    assert read(tmp_path, content, decimal=",")[0]["x"].tolist() == [1.234, 2.5]
    assert read(tmp_path, content, decimal=".")[0]["x"].tolist() == [1234, 2500]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("x,y\n", "no data rows"),
        ("1,2\n3,4\n", "no header"),
        ("x,x\n1,2\n", "more than one column named 'x'"),
        ("x,y\n1,2\n3,4\n5,6\n1,2,3\n5,6\n", "line 5 has more"),
        ("x,y\n1,2\n3,4\n5,6\n1,2,3,4,5\n5,6\n", "line 5"),
        ('x,y\n1,2\n"3,4\n5,6\n', "quotes"),
        (bytes(range(256)) * 4, "not a text file"),
    ],
)
def test_a_broken_file_names_the_cause(tmp_path, content, message):
    with pytest.raises(wilks.WilksError, match=message):
        read(tmp_path, content)

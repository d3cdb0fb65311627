"""Text files: every way of saving a table gives that table, and nothing else is taken for data."""

import bz2
import gzip
import io
import lzma
import sys
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import wilks
from wilks.data.files import bulk, source
from wilks.data.files.reader import Layout, read, reading

CLEAN = "größe,group,n\n1.5,left,1\n2.25,right,20\n-0.5,left,3\n1234.5,right,4\n"
EXPECTED = {"größe": [1.5, 2.25, -0.5, 1234.5], "group": ["left", "right"] * 2, "n": [1, 20, 3, 4]}
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


def table(content, **options):
    return read(io.BytesIO(content if isinstance(content, bytes) else content.encode()), quiet=True, **options)


def zipped(*contents):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for k, content in enumerate(contents):
            archive.writestr(f"{k}.csv", content)
    return packed.getvalue()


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
        CLEAN + "Source: our survey",
        CLEAN + "\nExported:,2024-01-05\n",
        CLEAN + "Total,28\n",
        CLEAN.rstrip(),
        CLEAN.replace("\n", "\r\r\n"),
        CLEAN.replace(",", "|"),
        CLEAN.replace(",", "   "),
        CLEAN.replace("left,3", "left\0,3"),
        CLEAN.replace("left,3", "left.,3"),
        CLEAN.replace("left,3", "ｌｅｆｔ,3"),
        CLEAN.replace("left,3", "left\u00a0,３"),
        CLEAN.replace("-0.5", "−0.5"),
        CLEAN.replace("-0.5", "(0.5)"),
        CLEAN.replace("-0.5", "0.5-"),
        CLEAN.replace("-0.5", "-5e-1").replace("20", "20.0"),
        CLEAN.replace("-0.5", "-$0.50").replace("1234.5", '"$1,234.50"'),
        CLEAN.replace("5,", "5 kg,"),
        CLEAN.replace("-0.5", "größe,group,n\n-0.5"),
        CLEAN.replace("-0.5", "# the balance was moved\n-0.5"),
        CLEAN.replace("-0.5", "\nSecond day\n-0.5"),
        CLEAN.replace("n\n", "n\n-,,-\n", 1),
        CLEAN.replace("n\n", "n\n[cm],,1\n", 1),
        CLEAN.replace("n\n", "n\nSize of the leaf,Side,Number of spots\ncm,,\n", 1),
        GERMAN.replace("1234", "1\u00a0234"),
        GERMAN.replace("5;", "5 €;"),
        GERMAN.replace(";", " "),
        GERMAN.encode("utf-16-le"),
        "```csv\n" + CLEAN + "```\n",
        "| größe | group | n |\n|---|---|---|\n" + "".join(f"|{r.replace(',', '|')}|\n" for r in CLEAN.split()[1:]),
        "Values,,Counts\n" + CLEAN,
        "Leaf,Leaf,Spots\n" + CLEAN,
        "Exported,2024-01-05\nOperator,Ann\nGain,5\nRate,10\nRuns,3\n\n" + CLEAN,
        "Report; final, signed\nBy Ann\n" + CLEAN,
        '# a 5" disc\n# ' + CLEAN,
        "# Run 7\n# gain = 5\n#" + CLEAN.replace(",", "  ").replace("20", "20  # noisy") + "# end\n",
        gzip.compress(CLEAN.encode()),
        bz2.compress(CLEAN.encode()),
        lzma.compress(CLEAN.encode()),
        zipped(CLEAN),
    ],
    ids=lambda content: ascii(content)[-24:],
)
def test_a_file_as_people_save_it(content):
    found = table(content)
    assert {name: found[name].tolist() for name in EXPECTED} == EXPECTED


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("y,film\n1,Up\n2,Jaws\n7,Total Recall\n", ["Up", "Jaws", "Total Recall"]),
        ("y,knee\n1,total\n2,partial\n3,partial\n4,total\n", ["total", "partial", "partial", "total"]),
        ("y,gene\n1,AABB\n2,AaBb\n3,aabb\n", ["AABB", "AaBb", "aabb"]),
        ("g,y\na,<LOD\na,2\nb,3\nb,4\n", ["<LOD", "2", "3", "4"]),
        ("y,id\n1,123456789012345601\n2,123456789012345602\n\n", ["123456789012345601", "123456789012345602"]),
        ("y,share\n1,5%\n2,12.5%\n", [5, 12.5]),
        ("y,day\n1,1/2/2020\n2,13/2/2020\n", [pd.Timestamp(2020, 2, day) for day in (1, 13)]),
        ("y,name\n3,Ann\n9,Bob\n4,Cy\n7,Di\n8,Max\n", ["Ann", "Bob", "Cy", "Di", "Max"]),
        ("y,state\n3,TX\n9,NY\n4,CA\n7,OR\n2,SD\n", ["TX", "NY", "CA", "OR", "SD"]),
        ("y,ill\n3,Y\n9,Y\n4,Y\n7,Y\n2,N\n", ["Y", "Y", "Y", "Y", "N"]),
        ("x,y\n1,1\n2,1\n3,2\n4,4\n5,8\n6,16\n", [1, 1, 2, 4, 8, 16]),
        ("y,name\n1,Ann\n2,Bob\n,Cy\n", ["Ann", "Bob", "Cy"]),
        ("colour,y\n#ff0000,1\n#00ff00,2\n", [1, 2]),
        ("#,y\n1,5\n2,6\n", [5, 6]),
        ("y,well\n1,1A\n2,2A\n", ["1A", "2A"]),
        ("y,mass\n1,5 g\n2,2 kg\n", ["5 g", "2 kg"]),
        ("y,x\n1,10²\n2,10³\n", ["10²", "10³"]),
        ("y,x\n1,about 3\n2,4\n3,5\n", ["about 3", "4", "5"]),
        ("y,version\n1,1.2.10\n2,1.3.11\n", ["1.2.10", "1.3.11"]),
        ("y,ok\n1,TRUE\n2,false\n", [True, False]),
        ("y,x\n1,inf\n2,1.5D+02\n", [np.inf, 150]),
        ("city\nNew York\nLos Angeles\nRome\n", ["New York", "Los Angeles", "Rome"]),
        ("name,city\nAnn,Rome\nBob,Oslo\n", ["Rome", "Oslo"]),
        ("y,name\n1,Patient 1\n2,Patient 2\n", ["Patient 1", "Patient 2"]),
        ('y,size\n1,5" disc\n2,3\n3,big\n', ['5" disc', "3", "big"]),
        ("name,y\nAnn,ND\nBob,2\nCy,3\n", ["ND", "2", "3"]),
        ("g,x,y\nv,1,2\nu,ND,ND\nw,3,4\nz,5,6\n", ["2", "ND", "4", "6"]),
        ("y\n1.5\n\n2.5\n\nSource: our survey\n", [1.5, 2.5]),
        ("x y\n100 200\n300 400\n", [200, 400]),
        ("y\n1 234\n2 500\n", [1234, 2500]),
        ('"","y"\n"Mazda",2\n"Fiat",3\n', [2, 3]),
        ("z,x,y\n1,2,3\n3,4,5\n5,6,7\n\nslope,,0.9\n", [3, 5, 7]),
        ("Heights\nvalue\n1\n2\n3\n", [1, 2, 3]),
        ("a,,y\nu,1,2\nv,3,4\nw,5,6\n", [2, 4, 6]),
    ],
)
def test_real_values_are_kept(content, expected):
    assert table(content).iloc[:, -1].tolist() == expected


@pytest.mark.parametrize("word", ["Größe", "°C", "µg", "durée", "año", "niños", "Tromsø", "m²", "crème", "£", "cœur"])
@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-16", "utf-16-be"])
def test_a_few_accents(word, encoding):
    found = table((f"{word},y" + "".join(f"\n{k},{k * k}" for k in range(60))).encode(encoding))
    assert list(found) == [word, "y"]
    said = [all(part in note for part in ("Windows-1252", repr(word), "--encoding")) for note in found.attrs["notes"]]
    assert said == [True] * (encoding == "cp1252")


def test_another_code_page_is_named_by_the_user():
    content = "город,y\nОмск,1\nТула,2\n".encode("cp1251")
    assert "--encoding" in table(content).attrs["notes"][0]
    found = table(content, encoding="cp1251")
    assert (found["город"].tolist(), found.attrs["notes"]) == (["Омск", "Тула"], [])


@pytest.mark.parametrize(
    "top",
    ["Operator,Ann\nDate,2024-01-02\n", "Gain,10\nRate,100\n", "Operator,Ann\nGain,10\n", "Results, May\n",
     "Operator,Ann\nSite,Oslo\n", "Gain,10\n", "Operator,Ann\nGain,10\nRate,5\nRuns,3\nDate,2024-01-02\n"],
)  # fmt: skip
def test_details_as_wide_as_the_table(top):
    found = table(top + "t,V\n" + "".join(f"{k},{k * k}\n" for k in range(12)))
    assert found.to_dict("list") == {"t": list(range(12)), "V": [k * k for k in range(12)]}


@pytest.mark.parametrize("top", ["Operator,Ann\nDate,2024-01-02\n", "Operator,Ann\nGain,10\n", "Results, May\n"])
def test_details_above_labels_and_numbers(top):
    assert table(top + "g,y\n" + "a,1\nb,2\n" * 6).to_dict("list") == {"g": ["a", "b"] * 6, "y": [1, 2] * 6}


def test_a_title_or_the_names():
    content = "Operator,Ann\nx,y\n1,2\n3,5\n4,4\n"
    with pytest.raises(wilks.WilksError, match=r"--header 1 .*--header 2"):
        table(content)
    assert table(content, header=2).to_dict("list") == {"x": [1, 3, 4], "y": [2, 5, 4]}
    assert table(content, header=1).to_dict("list") == {"Operator": [1, 3, 4], "Ann": [2, 5, 4]}


@pytest.mark.parametrize(
    ("content", "units"),
    [
        ("x,y\n3.548 kg,5%\n2 kg,7%\n", {"x": "kg", "y": "%"}),
        ("x,y\n$3,5\n2,7\n", {"x": "$"}),
        ("x,y\n3 kg,5\n2 g,7\n", {}),
        ("x,y\ns,V\n3,5\n2,7\n", {"x": "s", "y": "V"}),
        ("x, y\ns,V\n3,5\n2,7\n4,4\n", {"x": "s", "y": "V"}),
        ("x,y\n[µg],(mg / l)\n3,5\n2,7\n", {"x": "μg", "y": "mg / l"}),
        ("x,y\n3 µg,5\n2 μg,7\n", {"x": "μg"}),
        ("x,y\nMass of leaf,Its length\n3,5\n2,7\n4,4\n", {}),
        ("x,y\nMass of leaf,Its length\nkg,cm\n3,5\n2,7\n4,4\n5,1\n", {"x": "kg", "y": "cm"}),
        ("# x y\n# s mV\n3 5\n2 7\n", {"x": "s", "y": "mV"}),
    ],
)
def test_units(content, units):
    assert reading(io.StringIO(content), Layout()).table.attrs["units"] == units
    assert table(content, columns=["y", "x"]).attrs["units"] == units
    assert table(content, columns=["y"]).attrs["units"] == {name: units[name] for name in units if name == "y"}


def test_a_thousands_separator_that_could_be_decimal_is_noted():
    assert "'1.234' was read as 1234" in table("x;y\n1.234;1\n3,5;2\n").attrs["notes"][0]


def test_an_exported_index_is_no_column():
    assert list(table(",x,y\n0,1,2\n1,3,5\n")) == ["x", "y"]


def test_one_column_with_decimal_commas():
    assert table("value\n1733,22\n12,5\n7\n")["value"].tolist() == [1733.22, 12.5, 7]


def test_missing_values_and_a_level_called_none():
    found = table("y,dose\n1,None\nn/a,high\n-,NA\n4,None\n")
    assert found["y"].isna().tolist() == [False, True, True, False]
    assert found["dose"].fillna("missing").tolist() == ["None", "high", "missing", "None"]


def test_what_was_assumed_is_said():
    notes = " ".join(table("Title\n" + GERMAN + "1237,75;Total;28\n").attrs["notes"])
    assert all(words in notes for words in ("starts in line 2", "line 7: totals", "decimal marks in 'größe'"))


def test_an_ambiguous_mark_is_settled_by_an_option():
    content = "x;y\n1,234;1\n2,500;2\n"
    with pytest.raises(wilks.WilksError, match=r"'1,234'.*--decimal"):
        table(content)
    assert table(content, decimal=",")["x"].tolist() == [1.234, 2.5]
    assert table(content, decimal=".")["x"].tolist() == [1234, 2500]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("x,y\n", "no data rows"),
        (" \n\n", "empty"),
        ("a,1,2\nb,3,4\n", "--header 0"),
        ("x,y,z\n1,2,3\n4,5\n6,7,8\n", "line 3 has 2 cells"),
        ("x,y,z\n1,2,3\n4,5,6\n7,8", "cut off"),
        ("g,y\na,2\nb,5\nc", "cut off"),
        ("x y z\n1 2 3\n4 5\n6 7 8\n", "Write NA"),
        ("x,y,\n1,2,\n3,4,\n5,6,7,\n8,9,\n", "line 4 has 4 cells"),
        ('g,y\na,1\n",2\n",3\nb,4\n', "quotes"),
        ("x,y\n1,2\n3,4\n5,6\n\nu,v\n7,8\n9,1\n", "second table in line 6"),
        ("y,day\n1,1/2/2020\n2,3/2/2020\n", "--dates"),
        ("y,day\n1,13/2/2020\n2,2/13/2020\n", "--dates"),
        ('{"x": [1, 2]}', "JSON"),
        ("<html>\n<table></table></html>", "HTML"),
        (gzip.compress(CLEAN.encode())[:-12], "cut off"),
        (zipped(CLEAN, CLEAN), "archive of '0.csv' and '1.csv'"),
        (CLEAN.encode("utf-16")[:-1], "cut off"),
        ("x,x\n1,2\n", "more than one column named 'x'"),
        ("x,y\n1,2\n3,4\n5,6\n1,2,3\n5,6\n", "line 5 has 3 cells"),
        ("x,y\n1,2\n3,4\n5,6\n1,2,3,4,5\n5,6\n", "line 5"),
        ('x,y\n1,2\n"3,4\n5,6\n', "quotes"),
        (bytes(range(256)) * 4, "not a text file"),
    ],
    ids=lambda value: ascii(value)[:24],
)
def test_a_broken_file_names_the_cause(content, message):
    with pytest.raises(wilks.WilksError, match=message) as caught:
        table(content)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(
    "spelled",
    ["2024-01-31", "31/01/2024", "1/31/2024", "31.01.2024", "2024/01/31", "31 Jan 2024", "31-Jan-24",
     '"January 31, 2024"', "2024-01-31T01:00+01:00", "1/31/24 12:00 AM"],
)  # fmt: skip
def test_dates(spelled):
    days = table(f"y,day\n1,{spelled}\n2,-\n3,{spelled}\n")["day"]
    assert days.dropna().tolist() == [pd.Timestamp(2024, 1, 31)] * 2


def test_the_order_of_a_date_is_settled_by_an_option():
    content = "y,day\n1,1/2/2020\n2,3/2/2020 4:30 pm\n"
    assert table(content, dates="dmy")["day"].tolist() == [pd.Timestamp(2020, 2, 1), pd.Timestamp(2020, 2, 3, 16, 30)]
    assert table(content, dates="mdy")["day"].iloc[0] == pd.Timestamp(2020, 1, 2)


@pytest.mark.parametrize("form", ["%d/%m/%Y %H:%M", "%m/%d/%y, %I:%M %p", "%d.%m.%Y %H:%M:%S", "%Y/%m/%dT%H:%MZ"])
def test_many_times(form):
    times = pd.date_range("2023-12-25", periods=500, freq="97min")
    content = pd.DataFrame({"t": times.strftime(form).str.replace(" 0", " "), "y": 1}).to_csv(index=False)
    assert table(content)["t"].tolist() == times.tolist()


GROUPS = {"a": [(3.1, 7), (4.7, 2), (1.2, 5)], "b": [(8.3, 1), (2.6, 9)], "c": [(5.9, 4), (7.4, 8), (0.8, 3)]}


@pytest.mark.parametrize(
    "summaries",
    [[("Subtotal", np.sum)], [("{} Total", np.sum)], [("", np.sum)], [("Mean", np.mean)],
     [("Mean", np.mean), ("SD", np.std), ("n", np.size)]],
)  # fmt: skip
@pytest.mark.parametrize("grand", ["", "Grand Total,34.0,39\n"])
def test_summaries_of_each_group(summaries, grand):
    content = "g,x,y\n"
    for name, rows in GROUPS.items():
        content += "".join(f"{name},{x},{y}\n" for x, y in rows)
        for label, statistic in summaries:
            content += ",".join([label.format(name), *(f"{statistic(values):.3f}" for values in zip(*rows))]) + "\n"
    assert table(content + grand, columns=["y"])["y"].tolist() == [y for rows in GROUPS.values() for _, y in rows]


@pytest.mark.parametrize(
    ("content", "names"),
    [
        ("0.1 2 0.5\n0.2 3 0.5\n", ["c1", "c2", "c3"]),
        ("0.1,2,0.5\n0.2,3,0.5\n", ["c1", "c2", "c3"]),
        ("# gain = 5\n0.1 2 0.5\n0.2 3 0.5\n", ["c1", "c2", "c3"]),
        ("# t  V  err\n  0.1\t2  0.5\n\n  0.2\t3  0.5\n", ["t", "V", "err"]),
        ("# t  V  err\n0.1\t2\t0.5\n0.2\t3\t0.5\n", ["t", "V", "err"]),
        ("% Columns: t (s)  V (mV)  err\n% ------\n0.1 2 0.5\n0.2 3 0.5\n", ["t", "V", "err"]),
        ("# t V err\n# s mV mV\n0.1 2 0.5\n0.2 3 0.5\n", ["t", "V", "err"]),
        ("# Sample run 7\n# t m s\n0.1 2 0.5\n0.2 3 0.5\n", ["t", "m", "s"]),
        ("# comment\n" * 500 + "t V err\n0.1 2 0.5\n0.2 3 0.5\n", ["t", "V", "err"]),
        ("Scope 4, channel A\nGain: 5\n\nt V err\n0.1 2 0.5\n0.2 3 0.5\n", ["t", "V", "err"]),
        ("x,2019,2020\n0.1,2,0.5\n0.2,3,0.5\n", ["x", "2019", "2020"]),
        ("id,A,,B,\n,x,y,x,y\n0.1,2,0.5,1,1\n0.2,3,0.5,1,1\n", ["id", "A_x", "A_y", "B_x", "B_y"]),
        ("Run,7,\nm,s,g\n0.1,2,0.5\n0.2,3,0.5\n", ["m", "s", "g"]),
    ],
    ids=lambda value: ascii(value)[:24],
)  # fmt: skip
def test_names(content, names):
    found = table(content)
    assert list(found) == names
    assert found.iloc[:, :3].to_numpy().tolist() == [[0.1, 2, 0.5], [0.2, 3, 0.5]]


def test_totals_that_stand_together():
    content = "sex,year,n\nF,1,31\nF,2,7\nF,3,45\nTotal,1,60\nTotal,2,59\nTotal,3,83\nM,1,29\nM,2,52\nM,3,38\n"
    assert table(content)["n"].tolist() == [31, 7, 45, 29, 52, 38]


def test_levels_that_sound_like_summaries_stay():
    """Small counts often add up by chance."""
    rng = np.random.default_rng(0)
    for _ in range(100):
        knee, rated = rng.choice(["total", "partial"], 20), rng.choice(["Poor", "Average", "Good"], 20)
        frame = pd.DataFrame({"knee": knee, "rated": rated, "ill": rng.integers(2, size=20), "n": rng.poisson(2, 20)})
        assert len(table(frame.to_csv(index=False))) == 20


def test_the_header_option():
    assert table("a,1\nb,3\n", header=0).to_dict("list") == {"c1": ["a", "b"], "c2": [1, 3]}
    assert table("400,500\n1,3\n", header=1).to_dict("list") == {"400": [1], "500": [3]}
    assert table("# t V\n# run 7\n1 3\n2 5\n", header=1).to_dict("list") == {"t": [1, 2], "V": [3, 5]}
    two = "x,y\n1,2\n3,4\n5,6\n\nu,v\n7,8\n9,1\n"
    assert table(two, header=1)["y"].tolist() == [2, 4, 6]
    assert table(two, header=6)["v"].tolist() == [8, 1]


def test_the_index_is_the_line():
    assert table('Title\n\ny,note\n1,"two\nlines"\n\n2,one\n').index.tolist() == [4, 7]


def test_unused_columns_cause_no_error_or_note():
    content = "y;day;x;g\n1;1/2/2020;1,234;Left\n2;3/2/2020;2,500;left\n"
    found = reading(io.StringIO(content), Layout(), {"y"}.__contains__)
    assert (found.table.to_dict("list"), found.notes, found.names) == ({"y": [1, 2]}, [], ["y", "day", "x", "g"])


def test_text_columns_keep_their_spelling():
    assert table("id,y\n01,1\n1,2\n", text=["ID"])["id"].tolist() == ["01", "1"]


def test_a_last_number_that_may_be_cut_off_is_noted():
    content = "x,y\n" + "".join(f"{k},{k}.125\n" for k in range(9))
    assert "may be cut off" in table(content[:-3]).attrs["notes"][0]
    assert table(content[:-1]).attrs["notes"] == []


def test_a_code_for_missing_is_pointed_out():
    assert "-999 in 'y' was read as a number" in table("x,y\n1,5\n2,-999\n").attrs["notes"][0]


def test_sources(tmp_path, monkeypatch, capsys):
    (path := tmp_path / "table").write_bytes(GERMAN.encode())
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(path.read_bytes())))
    with path.open(encoding="utf-8") as opened:
        for place in (path, str(path), "-", opened):
            assert read(place).to_dict("list") == EXPECTED
    assert capsys.readouterr() == ("", "Commas were read as decimal marks in 'größe'.\n" * 4)
    for place, message in [(tmp_path / "no", "No such file"), (tmp_path, "or a folder"), (path.as_uri(), "address")]:
        with pytest.raises(wilks.WilksError, match=message):
            read(place)


@pytest.mark.parametrize(
    "options",
    [dict(sep=";;"), dict(decimal="x"), dict(dates="ymd"), dict(header=-1), dict(header=9), dict(encoding="no"),
     dict(sheet="a"), dict(footer=-1), dict(footer=5)],
)  # fmt: skip
def test_a_bad_option_is_named(options):
    with pytest.raises(wilks.WilksError, match=f"--{next(iter(options))}"):
        table(CLEAN, **options)


@pytest.mark.parametrize("pack", [bytes, gzip.compress, zipped])
def test_the_size_limit(monkeypatch, pack):
    monkeypatch.setattr(source, "MOST_BYTES", 5000)
    with pytest.raises(wilks.WilksError, match="limit"):
        table(pack(b"1,2\n" * 2000))


@pytest.fixture
def long(monkeypatch):
    """A table of many blocks."""
    monkeypatch.setattr(bulk, "BLOCK_BYTES", 4000)
    rng, n = np.random.default_rng(0), 1200
    y = np.where(rng.random(n) < 0.05, np.nan, rng.normal(size=n))
    frame = {"id": [f"p{k}" for k in range(n)], "g": rng.choice(["left", "right"], n), "y": y, "n": rng.poisson(3, n)}
    return pd.DataFrame(frame)


@pytest.mark.parametrize(
    "options",
    [{}, dict(sep=";", decimal=","), dict(sep=" ", na_rep="NA"), dict(quoting=1), dict(lineterminator="\r\n\r\n"),
     dict(na_rep="Missing"), dict(index=True), dict(lineterminator=",\n")],
)  # fmt: skip
def test_a_long_file(long, options):
    found = table(long.to_csv(**dict(index=False) | options))
    pd.testing.assert_frame_equal(found.reset_index(drop=True), long, rtol=1e-12)


def test_a_second_table_ends_a_long_one(long):
    content = long.to_csv(index=False) + "\n" + long.add_prefix("other ").to_csv(index=False)
    assert table(content, header=1)["n"].tolist() == long["n"].tolist()


def test_quoted_line_ends_in_a_long_file(long):
    found = table(long.assign(id='a, "b"\nc').to_csv(index=False))
    assert found.index.tolist() == list(range(2, 2402, 2))
    assert found["n"].tolist() == long["n"].tolist()


@pytest.mark.parametrize("intruder", ["id,g,y,n", "# paused", ",,,", "", "Total,,{y},{n}"])
def test_a_row_that_is_not_data_deep_in_a_long_file(long, intruder):
    lines = long.to_csv(index=False).splitlines()
    lines.insert(701, intruder.format(**long[["y", "n"]][:700].sum()))
    found = table("\n".join([*lines, "Mean,,0.1,3"]), columns=["n"])
    assert found["n"].tolist() == long["n"].tolist()
    assert found.index.tolist() == [*range(2, 702), *range(703, 1203)]


@pytest.mark.parametrize("rows", [["p,left,1"], ["p,left,1,2,3"], ["p,left,1", "p,left,1,2,3"]])
def test_a_ragged_row_deep_in_a_long_file(long, rows):
    lines = long.to_csv(index=False).splitlines()
    with pytest.raises(wilks.WilksError, match="line 701 has"):
        table("\n".join(lines[:700] + rows + lines[700:]), columns=["g"])


@settings(max_examples=250, deadline=None, derandomize=True, database=None)
@given(
    st.lists(st.sampled_from([*',,,;\t \n\n\n"#-x12', "1,5", "Total", "NA", "1/2/2020", "Mean", "%"]), max_size=40),
    st.sampled_from([None, None, 0, 1, 2]),
)  # fmt: skip
def test_any_text_gives_a_table_or_a_cause(pieces, header):
    try:
        found = table("".join(pieces), header=header)
    except wilks.WilksError:
        return
    assert found.index.is_monotonic_increasing
    assert len(found) > 0


@pytest.mark.parametrize("labels", [["01", "1", "2.50"], ["True", "False"]])
def test_a_long_file_keeps_the_spelling_of_labels_that_look_like_values(tmp_path, labels):
    (path := tmp_path / "long.csv").write_text("site,y\n" + "".join(f"{label},0.5\n" for label in labels * 2000))
    assert wilks.read(path, text=["site"])["site"].tolist() == labels * 2000

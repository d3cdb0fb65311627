"""Workbooks, Parquet files and ROOT trees."""

import datetime
import io
import sys
import zipfile

import awkward
import numpy as np
import openpyxl
import pandas as pd
import pytest
import uproot

import wilks
from wilks.data.files.reader import read

NAMES = ["group", "day", "dose", "n"]
ROWS = [
    [group, datetime.datetime(2024, 1, day), dose, n]
    for group, day, dose, n in [("a", 5, 1.234, 3), ("a", 6, 2.5, 8), ("b", 7, 0.125, 1), ("b", 20, 4.75, 6)]
]
TABLE = [NAMES, *ROWS]
EXPECTED = dict(zip(NAMES, map(list, zip(*ROWS))))


def workbook(merged=(), hidden=(), **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name in hidden else "visible"
        for row in rows:
            sheet.append(row)
        for cells in merged:
            sheet.merge_cells(cells)
    book.save(saved := io.BytesIO())
    return io.BytesIO(saved.getvalue())


@pytest.mark.parametrize(
    ("rows", "merged"),
    [
        (TABLE, []),
        ([["Trial 7"], [], *TABLE], ["A1:D1"]),
        ([[]] * 4 + [[None, None, *row] for row in TABLE], []),
        ([["Trial 7"], [], *([None, None, *row] for row in TABLE)], []),
        ([["Who", None, "What"], *TABLE], ["A1:B1", "C1:D1"]),
        ([["group", "day", "Measured"], [None, None, "dose", "n"], *ROWS], ["A1:A2", "B1:B2", "C1:D1"]),
        ([NAMES, [None, None, "mg", "count"], *ROWS], []),
        ([NAMES, [None, None, "mg", "count"], *ROWS], ["A1:A2", "B1:B2"]),
        (TABLE, ["A2:A3", "A4:A5"]),
        ([[*NAMES, None, "Note"], [*ROWS[0], None, "ask Ann"], *ROWS[1:]], []),
        ([*TABLE, [], ["Source: our trial"], ["Checked by Ann"]], []),
        ([*TABLE, [], ["Total", None, 8.609, 18]], []),
        ([*TABLE, [None, None, 8.609, 18]], []),
        ([*TABLE, [None, None, None, 18]], []),
        ([*TABLE, [None, None, 2.15225, 4.5]], []),
        ([*TABLE[:3], ["a Total", None, 3.734, 11], *TABLE[3:], ["b Total", None, 4.875, 7],
          ["Grand Total", None, 8.609, 18]], []),
        ([NAMES, *([str(cell) for cell in row] for row in ROWS)], []),
        ([*TABLE[:2], ["a ", "6 Jan 2024", "2,5", " 8"], *TABLE[3:]], []),
    ],
)  # fmt: skip
def test_a_sheet_as_people_lay_it_out(rows, merged):
    assert read(workbook(merged, data=rows), quiet=True).to_dict("list") == EXPECTED


def test_the_index_is_the_row_of_the_sheet():
    assert read(workbook(data=[[]] * 4 + TABLE)).index.tolist() == [6, 7, 8, 9]


def test_error_cells_are_missing_and_counted():
    found = read(workbook(data=[["x", "y"], [1, 2], [2, "#DIV/0!"], [3, 7]]), quiet=True)
    np.testing.assert_array_equal(found["y"], [2, np.nan, 7])
    assert "'#DIV/0!' in row 3" in found.attrs["notes"][0]


@pytest.mark.parametrize(("first", "last"), [("1.234", "3,5"), ("1,234", "3.5")])
def test_texts_among_numbers_do_not_settle_each_other(first, last):
    rows = [["x", "y"], [1, first], [2, 2.5], [3, last]]
    with pytest.raises(wilks.WilksError, match=rf"'{first}' in row 2.*--decimal"):
        read(workbook(data=rows))
    assert read(workbook(data=rows), decimal=first[1], quiet=True)["y"].tolist() == [1.234, 2.5, 3.5]
    assert read(workbook(data=rows), decimal=last[1], quiet=True)["y"].tolist() == [1234, 2.5, 3.5]


def test_a_text_that_shows_its_thousands_separator_settles_the_others():
    book = workbook(data=[["x", "y"], [1, "2,204"], [2, 2.5], [3, "1,234.5"]])
    assert read(book, quiet=True)["y"].tolist() == [2204, 2.5, 1234.5]


def test_the_footer_of_a_sheet():
    rows = [["g", "y"], *[["a", 1], ["b", 2]] * 3, [], ["Temperature", 21.5]]
    with pytest.raises(wilks.WilksError, match=r"row 9.*--footer 1.*--footer 0"):
        read(workbook(data=rows))
    assert [len(read(workbook(data=rows), footer=footer, quiet=True)) for footer in (0, 1, 2, 3)] == [7, 6, 6, 5]


def test_labels_that_are_partly_numbers():
    book = workbook(data=[["id", "y"], [1, 2], ["01", 3], [2.5, 7]])
    assert read(book, text=["id"])["id"].tolist() == ["1", "01", "2.5"]


def test_choosing_a_sheet():
    sheets = dict(about=[["Notes"], ["Typed by Ann"]], first=TABLE, second=TABLE[:4])
    with pytest.raises(wilks.WilksError, match=r"'first' and 'second'.*--sheet"):
        read(workbook(**sheets))
    for choice in ("second", "Second", 3, "3"):
        assert len(read(workbook(**sheets), sheet=choice)) == 3
    with pytest.raises(wilks.WilksError, match="Did you mean 'first'"):
        read(workbook(**sheets), sheet="frist")
    found = read(workbook(hidden=["second"], **sheets), quiet=True)
    assert len(found) == 4
    assert "'first'" in found.attrs["notes"][0]


def test_an_open_document_sheet():
    cell = '<table:table-cell office:value-type="{}" office:value="{}"><text:p>{}</text:p></table:table-cell>'
    rows = [['<table:table-cell office:value-type="string"><text:p>y</text:p></table:table-cell>']]
    rows += [[cell.format("float", value, value)] for value in (1.5, 2.5)]
    body = "".join(f"<table:table-row>{''.join(row)}</table:table-row>" for row in rows)
    with zipfile.ZipFile(saved := io.BytesIO(), "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr("content.xml", f'<office:body><table:table table:name="a">{body}</table:table></office:body>')
    assert read(io.BytesIO(saved.getvalue()))["y"].tolist() == [1.5, 2.5]


@pytest.fixture
def parquet():
    return pd.DataFrame(EXPECTED).set_index("group").to_parquet()


@pytest.fixture
def root(tmp_path):
    with uproot.recreate(path := tmp_path / "events") as file:
        file.mktree("muons", {"mass": np.array([91.0, 90.5]), "hits": awkward.Array([[1], [2, 3]])})
        file.mktree("jets", {"pt": np.array([20, 30, 40], np.int32)})
    return path.read_bytes()


def test_parquet(parquet):
    assert read(io.BytesIO(parquet)).attrs["units"] == {}
    assert read(io.BytesIO(parquet)).to_dict("list") == EXPECTED
    assert read(io.BytesIO(parquet), columns=["n"], text=["n"]).to_dict("list") == {"n": ["3", "8", "1", "6"]}


def test_root(root):
    with pytest.raises(wilks.WilksError, match=r"'muons' and 'jets'.*--sheet"):
        read(io.BytesIO(root))
    assert read(io.BytesIO(root), sheet="jets")["pt"].tolist() == [20, 30, 40]
    found = read(io.BytesIO(root), sheet="muons", quiet=True)
    assert found["mass"].tolist() == [91, 90.5]
    assert "'hits'" in found.attrs["notes"][0]


def test_a_missing_package_is_named(monkeypatch, parquet, root):
    for content, module in ((parquet, "pyarrow.parquet"), (root, "uproot")):
        monkeypatch.setitem(sys.modules, module, None)
        with pytest.raises(wilks.WilksError, match=f"needs the package {module.partition('.')[0]}"):
            read(io.BytesIO(content))


def test_a_truncated_file_names_the_cause(parquet, root):
    for content in (parquet[:-50], root[:300], workbook(data=TABLE).read()[:-50], b"\xd0\xcf\x11\xe0" + bytes(600)):
        with pytest.raises(wilks.WilksError, match=r"cut off|Save it again"):
            read(io.BytesIO(content))

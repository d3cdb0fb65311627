"""Workbooks (xlsx, xlsm, xlsb, xls and ods): choosing the sheet, and its cells."""

from __future__ import annotations

import datetime
import io
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from wilks.data.files.grid import HEAD, Cell, Grid, Row, value_columns
from wilks.data.files.layout import chosen
from wilks.data.files.source import File
from wilks.errors import WilksError, listing


def read_sheet(file: File, sheet: str | int | None, notes: list[str]) -> tuple[Grid, str]:
    """The cells and the name of the chosen sheet, or of the only one with a table."""
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(file.content))
        name = _only_table(book, file.name, notes) if sheet is None else chosen(sheet, book.sheet_names, "sheet")
        place = f"sheet {name!r} of {file.name}" if len(book.sheet_names) > 1 else file.name
        # The library cannot list the merged cells of ods files.
        merges = b"META-INF/manifest.xml" not in file.content
        rows = _rows(book, name, merges, notes)
    except (CalamineError, OSError) as error:
        raise WilksError(
            f"Cannot read {file.name} as a workbook ({error}). Save it again, with no password or far stray cells."
        ) from None
    if not rows:
        raise WilksError(f"{place} is empty.")
    return Grid(place, rows), name


def _only_table(book: CalamineWorkbook, file: str, notes: list[str]) -> str:
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    names = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible] or book.sheet_names
    if not names:
        raise WilksError(f"{file} has no sheets.")
    if len(names) > 1:
        ranks = {name: _rank(_rows(book, name, False, [], HEAD)) for name in names}
        best = max(ranks.values())
        names = [name for name in names if ranks[name] == best][: None if best else 1]
    if len(names) > 1:
        raise WilksError(f"{file} has tables on the sheets {listing(names)}. Choose one with --sheet.")
    if len(book.sheet_names) > 1:
        notes.append(f"Read the sheet {names[0]!r}, the only visible one with a table; see --sheet.")
    return names[0]


def _rank(rows: list[Row]) -> int:
    """2 for a table with values, 1 for any other content, 0 for an empty sheet."""
    return 2 if len(rows) > 2 and value_columns(rows[len(rows) // 2 :]) else int(bool(rows))


def _rows(book: CalamineWorkbook, name: str, merges: bool, notes: list[str], most: int | None = None) -> list[Row]:
    sheet = book.get_sheet_by_name(name, load_merged_cells=merges)
    top, left = sheet.start or (0, 0)
    cells = [[_cell(value) for value in row] for row in sheet.to_python(nrows=most, preserve_errors=True)]
    merged = 0
    for (first, column), (last, _) in sheet.merged_cell_ranges if merges else []:
        if 0 <= first - top < len(cells) and 0 <= column - left < sheet.width:
            for row in cells[first - top + 1 : last - top + 1]:
                row[column - left] = cells[first - top][column - left]
                merged += row[column - left] != ""
    if merged:
        notes.append("A cell that is merged over several rows counts for each of them.")
    used = [row.count("") < len(row) for row in cells]
    return [Row(top + k + 1, row, k > 0 and not used[k - 1]) for k, row in enumerate(cells) if used[k]]


def _cell(value: Any) -> Cell:
    if type(value) is float:
        return value
    if type(value) is int:
        return float(value)
    if isinstance(value, datetime.timedelta):
        return f"{value.total_seconds()!r} s"
    return str(getattr(value, "value", value)).strip()

"""Rows of cells, as a text file or a sheet gives them, and what one cell can be taken for."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from wilks.data.files.dates import is_date
from wilks.data.files.numbers import is_number
from wilks.errors import listing

#: The header and the kinds of the columns are found from this many rows.
HEAD = 300
#: As a separator, any run of spaces and tabs.
SPACES = " "
SHEET_ERRORS = {"#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!", "#WERT!", "#BEZUG!"}
MISSING = {"", "NA", "N/A", "n/a", "NaN", "nan", "<NA>", "NaT", "#N/A", "#NV", "NULL", "\\N"}
DASHES = {"-", "--", "---", "–", "—"}
#: These can be real levels, such as a dose of none. In any letter case, they are missing among numbers and dates.
NO_VALUE = {"na", "n/a", "n.a.", "n.a", "nan", "-nan", "null", "none", "missing", "?", ".", "..", *DASHES}

#: Text without its surrounding spaces, or a number that a sheet stored as one.
Cell = str | float


class Row(NamedTuple):
    """A row that is not empty, and the line on which it starts."""

    line: int
    cells: Sequence[Cell]
    after_gap: bool = False

    def at(self, column: int) -> Cell:
        """A cell, which is empty past the row's end."""
        return self.cells[column] if column < len(self.cells) else ""

    def filled(self) -> list[Cell]:
        """The cells that hold something."""
        return [cell for cell in self.cells if cell != ""]


class Grid(NamedTuple):
    """Cells among which there is a table."""

    name: str
    rows: list[Row]
    #: None for a sheet.
    sep: str | None = None
    #: The ways to read the comment above the first row as names.
    commented: Sequence[Row] = ()
    #: The lines that, unlike the others, have a space after each separator, as a sentence does.
    prose: Collection[int] = ()

    def place(self, *lines: int) -> str:
        """Write 'line 3' or, of a sheet, 'rows 3 and 7'."""
        return f"{'line' if self.sep else 'row'}{'s' * (len(lines) > 1)} {listing(lines)}"


def spelling(cell: Cell) -> str:
    """A cell as text."""
    return cell if isinstance(cell, str) else repr(float(cell)).removesuffix(".0")


def is_absent(cell: Cell) -> bool:
    """Whether the cell says that there is no number or date."""
    return isinstance(cell, str) and (cell in MISSING or cell in SHEET_ERRORS or cell.lower() in NO_VALUE)


def is_value(cell: Cell) -> bool:
    """Whether the cell is a number or a date."""
    return not isinstance(cell, str) or is_number(cell) or is_date(cell)


def is_word(cell: Cell) -> bool:
    """Whether the cell could be a name or a remark: it is no value, no bound such as <LOD, and not missing."""
    return not (is_value(cell) or is_absent(cell) or re.match("[<>≤≥]", str(cell)))


def value_columns(rows: Sequence[Row]) -> set[int]:
    """The columns that hold mostly numbers or dates, judged by up to 30 of the rows."""
    rows, found = rows[:: len(rows) // 30 + 1], set()
    for column in range(max((len(row.cells) for row in rows), default=0)):
        cells = [cell for row in rows if not is_absent(cell := row.at(column))]
        if cells and sum(map(is_value, cells)) >= len(cells) / 2:
            found.add(column)
    return found

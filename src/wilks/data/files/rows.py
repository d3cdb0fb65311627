"""Rows under the header that are no part of the table: comments, remarks, repeated headers and ragged lines."""

from __future__ import annotations

import math
import re
from collections import defaultdict

from wilks.data.files.grid import SPACES, Grid, Row, is_absent, is_value, is_word, spelling
from wilks.data.files.header import Header, is_wordy
from wilks.data.files.layout import Layout
from wilks.data.files.summaries import summary_kind
from wilks.errors import WilksError, counted


def data_rows(grid: Grid, rows: list[Row], header: Header, layout: Layout, notes: list[str]) -> tuple[list[Row], float]:
    """The rows that belong to the table, and the line of a second table, which needs a stated header."""
    rows = [row for row in rows if any(row.at(k) != "" for k in header.names) or _is_long(grid, row, header)]
    end = len(rows)
    while layout.footer is None and end > 1 and _is_footnote(rows[end - 1], header):
        end -= 1
    while end < len(rows) and not _starts_footnotes(grid, rows[end], header):
        end += 1
    kept, left_out, stop = [], defaultdict(list), math.inf
    for k, row in enumerate(rows[:end]):
        if what := _intruder(grid, row, header):
            left_out[what].append(row.line)
        elif row.after_gap and k and _starts_table(row, header):
            if layout.header is None:
                raise WilksError(
                    f"{grid.name} seems to have a second table in {grid.place(row.line)}. Choose one with --header "
                    f"{header.row.line if header.row else 0} or --header {row.line}."
                )
            left_out["a second table and all below"].append(stop := row.line)
            break
        else:
            _require_regular(grid, row, header, row is rows[-1])
            kept.append(row)
    left_out["remarks under the table"] += [row.line for row in rows[end:]]
    notes += [f"Left out {grid.place(*lines)}: {what}." for what, lines in left_out.items() if lines]
    return kept, stop


def cut_off_note(grid: Grid, rows: list[Row], column: int) -> list[str]:
    """For a file without a final line end: whether its last cell has fewer decimals than all those above it."""
    decimals = [len(match[1]) if (match := re.search(r"[.,](\d+)$", str(row.at(column)))) else 0 for row in rows[-30:]]
    if len(decimals) > 5 and len(set(decimals[:-1])) == 1 and decimals[-1] < decimals[0]:
        return [f"The file may be cut off: {grid.place(rows[-1].line)} ends in {rows[-1].at(column)!r}."]
    return []


def _is_footnote(row: Row, header: Header) -> bool:
    """Whether the row has words and no values, or is a caption such as 'Exported:' with what follows it."""
    cells = row.filled()
    if is_word(cells[0]) and str(cells[0]).endswith(":") and len(cells) <= 2 and not summary_kind(str(cells[0])):
        return True
    if _is_captioned(row, header):
        return True
    if header.valued:
        return any(map(is_word, cells)) and not any(is_value(row.at(k)) for k in header.valued)
    return len(cells) == 1 < len(header.names)


def _is_captioned(row: Row, header: Header) -> bool:
    """Whether the row is a word and one more cell, such as a slope that was worked out under the table."""
    cells = [(k, row.at(k)) for k in header.names if row.at(k) != ""]
    if len(cells) != 2 or not is_word(cells[0][1]):
        return False
    return cells[0][0] in header.valued or len(header.names) > 3


def _starts_footnotes(grid: Grid, row: Row, header: Header) -> bool:
    """Whether such a row is a remark, and not a subject whose values are all missing."""
    cells = row.filled()
    sentence = bool(re.search(r":|^[*†`(]|\S+ \S+ \S+ \S", str(cells[0])))
    if row.after_gap:
        return sentence or len(cells) == 1 or is_wordy(row, header.valued) or _is_captioned(row, header)
    # Temperature,21.5 under wider rows that start with a number.
    misfit = bool(grid.sep) and len(row.cells) == 2 and 0 in header.valued and _is_captioned(row, header)
    return len(cells) < max(len(header.names), 2) and len(cells) <= 2 and (sentence or misfit)


def _intruder(grid: Grid, row: Row, header: Header) -> str | None:
    """What a row is, if it is not data."""
    first = row.at(min(header.names))
    if not isinstance(first, str):
        return None
    regular = not grid.sep or len(row.cells) > max(header.names)
    if first.startswith(("#", "//")) and not is_absent(first) and (0 in header.valued or not regular):
        return "comments"
    if header.row and all(
        spelling(row.at(k)).casefold() == str(header.row.at(k)).casefold() for k in header.names
    ):  # fmt: skip
        return "the header again" if header.valued or len(header.names) > 1 else None
    if not regular and summary_kind(first) in ("total", "mean"):
        return "summaries"
    if len(header.names) > 1 and not any(cell != "" for cell in row.cells[min(header.names) + 1 :]) and is_word(first):
        heading = row.after_gap or " " in first or first.endswith(":")
        if (heading and not regular) or min(header.names) in header.valued:
            return "headings inside the table"
    return None


def _starts_table(row: Row, header: Header) -> bool:
    words = sum(is_word(row.at(k)) for k in header.valued)
    return words >= min(2, len(header.valued)) and len(row.filled()) > 1 and is_wordy(row, header.valued)


def _is_long(grid: Grid, row: Row, header: Header) -> bool:
    width = len(header.row.cells) if header.row else max(header.names) + 1
    return bool(grid.sep) and len(row.cells) > width and any(cell != "" for cell in row.cells[max(header.names) + 1 :])


def _require_regular(grid: Grid, row: Row, header: Header, last: bool) -> None:
    width = max(header.names) + 1
    if _is_long(grid, row, header):
        remedy = f"Name every column, and quote any text that contains {grid.sep!r}, or give --sep."
    elif grid.sep and len(row.cells) < width:
        empty = "NA" if grid.sep == SPACES else "an empty cell"
        remedy = f"Write {empty} for each missing value, or give --sep."
        remedy = "The file seems to be cut off. If that line is a remark, give --footer 1." if last else remedy
    else:
        return
    raise WilksError(
        f"The table in {grid.name} has {counted(width, 'column')}, but line {row.line} has "
        f"{counted(len(row.cells), 'cell')}. {remedy}"
    )

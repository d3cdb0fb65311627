"""The end of a table: leaving out a stated footer, and asking about last rows that may or may not be data."""

from __future__ import annotations

import re
from collections import Counter

from wilks.data.files.grid import Grid, Row, is_value, is_word, spelling
from wilks.data.files.summaries import sounds_like_summary, summary_kind
from wilks.errors import WilksError

_BLANK = b' \t\n,;|"\x1a'
_LONGEST = 30
_RECURS = 4


def last_line(content: Grid | bytes) -> int:
    """The last line of a text, or row of a sheet, that holds something."""
    return content.rows[-1].line if isinstance(content, Grid) else content.rstrip(_BLANK).count(b"\n") + 1


def text_above(content: bytes, footer: int, name: str, notes: list[str]) -> bytes:
    """A text without its last lines."""
    _leave_out(last_line(content), footer, "line", name, notes)
    return content.rstrip(_BLANK).rsplit(b"\n", footer)[0] + b"\n"


def sheet_above(grid: Grid, footer: int, notes: list[str]) -> Grid:
    """A sheet without its last rows."""
    _leave_out(last := last_line(grid), footer, "row", grid.name, notes)
    return grid._replace(rows=[row for row in grid.rows if row.line <= last - footer])


def _leave_out(last: int, footer: int, word: str, name: str, notes: list[str]) -> None:
    if footer >= last:
        raise WilksError(f"{name} ends in {word} {last}, so --footer {footer} leaves nothing.")
    place = f"{word} {last}" if footer == 1 else f"{word}s {last - footer + 1} to {last}"
    notes.append(f"Left out {place}, as --footer says.")


def set_apart(rows: list[Row], summaries: set[int]) -> list[Row]:
    """The last rows, if they have labels all their own, and start at an empty line or a summary."""
    spaced = sum(row.after_gap for row in rows) > len(rows) / 2
    start, column = len(rows), next((k for k, cell in enumerate(rows[-1].cells) if is_word(cell)), 0)
    # Sample 7 is a label like Sample 6.
    labels = [re.sub(r"\d+", "0", spelling(row.at(column))).casefold() for row in rows]
    counts = Counter(labels)
    kinds = [summary_kind(label) for row, label in zip(rows, labels) if row.line in summaries]
    by_group = len(set(kinds)) < len(kinds)
    for k in range(len(rows) - 1, max(len(rows) - _LONGEST, len(rows) // 2, 1) - 1, -1):
        row = rows[k]
        if row.line not in summaries and not (is_word(row.at(column)) and counts[labels[k]] == 1):
            break
        # Where every row has a name of its own, an empty line may well be a stray one.
        short = len(counts) < 0.8 * len(rows) or len(rows) - k <= 3
        apart = row.after_gap and not spaced and short and is_word(row.filled()[0])
        if apart or (not by_group and (row.line in summaries or sounds_like_summary(labels[k]))):
            start = k
    return [row for row in rows[start:] if row.line not in summaries]


def captions(rows: list[Row], summaries: set[int]) -> list[Row]:
    """The last rows, if each is a word and a value, as in Temperature,21.5, and the data have no such word.

    That is so where all the other rows start with a value, or with one of a few levels that each recur.
    """
    rows = [row for row in rows if row.line not in summaries]
    counts, start = Counter(spelling(row.at(0)).casefold() for row in rows), len(rows)
    for row in rows[: -min(_LONGEST, len(rows) // 4) - 1 : -1]:
        cells = row.filled()
        if len(cells) != 2 or not is_word(row.at(0)) or counts[str(cells[0]).casefold()] > 1 or not is_value(cells[1]):
            break
        start -= 1
    firsts = [row.at(0) for row in rows[:start]] if start < len(rows) else []
    levels = {spelling(cell).casefold() for cell in firsts}
    # Sample 7 is a label like Sample 6, and D one like A, B and C.
    shapes = {_shape(level) for level in levels}
    if any(_shape(str(row.at(0)).casefold()) in shapes for row in rows[start:]):
        return []
    regular = not any(map(is_word, firsts)) or all(counts[level] >= _RECURS for level in levels)
    return rows[start:] if regular else []


def _shape(label: str) -> str:
    return re.sub(r"\b[^\W\d]{1,2}\b", "a", re.sub(r"\d+", "0", label))


def unclear_end(grid: Grid, rows: list[Row], last: int) -> WilksError:
    """The question about these rows, in a file that ends in line ``last``."""
    lines, cells = [row.line for row in rows], ", ".join(map(spelling, rows[0].filled()))[:40]
    more, them = (") holds", "it") if len(rows) == 1 else (" and so on) hold", "them")
    return WilksError(
        f"It is unclear whether {grid.place(*lines)} of {grid.name} ({cells!r}{more} data, or a summary or remark. "
        f"Use --footer {last - lines[0] + 1} to leave {them} out, or --footer {last - lines[-1]} to keep {them}."
    )

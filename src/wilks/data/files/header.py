"""Finding a table's names under titles, beside notes, on two lines or in a comment."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from wilks.data.files.dates import is_date
from wilks.data.files.grid import DASHES, HEAD, SPACES, Grid, Row, is_absent, is_value, is_word, spelling, value_columns
from wilks.data.files.numbers import UNIT, is_number, is_unit
from wilks.errors import WilksError, listing


class Header(NamedTuple):
    """Where a table is."""

    #: By the position of the column's cells in a row.
    names: dict[int, str]
    #: The row of the names; None if they were made up.
    row: Row | None
    #: The first line that can be data.
    start: int
    #: The columns of numbers or dates.
    valued: set[int]
    #: The columns that the file leaves without a name.
    unnamed: set[int]
    #: What a row of units says of each column.
    units: dict[int, str]


def find_header(grid: Grid, stated: int | None, notes: list[str]) -> Header:
    """Find the header, or take the one in line ``stated``; 0 says that there is none."""
    rows = [row for row in grid.rows if row.line >= (stated or 0)][:HEAD]
    if stated and (not rows or rows[0].line != stated):
        raise WilksError(f"There are no names in {grid.place(stated)} of {grid.name}. Correct --header.")
    if not rows:
        raise WilksError(f"{grid.name} has no data rows.")
    beside = set() if stated else _beside(rows)
    rows = [row for row in (_without(row, beside) for row in rows) if row.filled()]
    valued = value_columns(rows[max(len(rows) // 2, 1) :] or rows)
    k = 0 if stated else _first_row(grid, rows, valued, stated is None)
    above = rows[k - 1] if k and not rows[k].after_gap else None
    if k:
        notes.append(f"The table starts in {grid.place(rows[k].line)}; what is above was skipped. See --header.")
    if beside:
        notes.append(f"Cells beside the table were skipped; --header {rows[k].line} keeps them.")
    row: Row | None = rows[k]
    units: dict[int, str] = {}
    if stated == 0 or not (stated or _are_names(grid, rows[k], rows[k + 1 :], valued)):
        below, start = rows[k:], rows[k].line
        row = _from_comment(grid, rows[k]) if stated is None else None
        if row and (last := grid.commented[0]).line > row.line and len(last.cells) == len(row.cells):
            units = _units(last, valued)
        if stated is None:
            origin = f"the comment in {grid.place(row.line)}" if row else "their positions: c1, c2 and so on"
            notes.append(f"The columns are named after {origin}. See --header.")
    else:
        below, start = rows[k + 1 :], rows[k].line + 1
        while len(below) > 1 and _describes(below[0], below[1:], valued):
            if stated is None and start == rows[k].line + 1:
                _require_one_header(grid, rows[k], below[0], valued)
            units |= _units(below[0], valued)
            notes.append(f"Left out {grid.place(below[0].line)}, which holds units or descriptions. See --header.")
            below, start = below[1:], below[0].line + 1
    cells = _names(row, above, below, grid.sep) if row else [""] * len(rows[k].cells)
    filled = {k for line in below if len(line.cells) <= len(cells) for k, c in enumerate(line.cells) if c != ""}
    unnamed = {k for k in filled if not cells[k]}
    names = {k: name or f"c{k + 1}" for k, name in enumerate(cells) if name or k in unnamed}
    if repeated := [name for name, count in Counter(names.values()).items() if count > 1]:
        raise WilksError(f"{grid.name} has more than one column named {listing(repeated)}. Rename all but one.")
    return Header(names, row and row._replace(cells=cells), start, valued & set(names), unnamed, units)


def is_wordy(row: Row, valued: set[int]) -> bool:
    """Whether a row has words, and no values, where the table has values."""
    cells = [row.at(k) for k in valued]
    return any(map(is_word, cells)) and not any(map(is_value, cells))


def _beside(rows: list[Row]) -> set[int]:
    """Columns that an empty one parts from the table, and that are much shorter than it."""
    heights = Counter(k for row in rows for k, cell in enumerate(row.cells) if cell != "")
    runs = [list(run) for used, run in groupby(range(max(heights) + 1), heights.__contains__) if used]
    return {k for run in runs if max(heights[k] for k in run) <= max(heights.values()) / 2 for k in run}


def _without(row: Row, columns: set[int]) -> Row:
    return row._replace(cells=["" if k in columns else cell for k, cell in enumerate(row.cells)]) if columns else row


def _first_row(grid: Grid, rows: list[Row], valued: set[int], named: bool) -> int:
    """The first row about as full as the data, unless a better row of names follows before the data begin."""
    sizes = [len(row.filled()) for row in rows]
    typical = sorted(sizes)[len(sizes) * 3 // 4]
    enough = max(typical / 2, min(typical, 2))
    # The header may leave the first column without a name.
    full = [k for k, row in enumerate(rows) if sizes[k] + (len(row.cells) == typical and row.at(0) == "") >= enough]
    if not named:
        return next((k for k in full if not is_wordy(rows[k], valued)), full[0])
    best, data = full[0], 0
    for k in full[1:]:
        row = rows[k]
        if not valued or is_wordy(row, valued):
            better = _outranks(row, rows[best], k == best + 1, data > 0, valued)
            better |= not data and _is_title(grid, rows[best], row, valued)
            better |= k > best + 1 and _heads_levels(rows[best : k + 1], rows[k + 1 :], valued)
            if better and k + 1 < len(rows):
                best, data = k, 0
            elif not valued:
                data += 1
        elif sizes[k] >= typical:
            if data == 0 and sizes[best] < typical and not is_wordy(rows[best], valued):
                best = k
            data += not _is_detail(row, rows[len(rows) * 3 // 4], valued)
        if data >= 3:
            break
    return best


def _is_title(grid: Grid, row: Row, names: Row, valued: set[int]) -> bool:
    """Whether a row is a sentence that happens to have commas, above a row that can be the names."""
    sentence = bool(valued) and row.line in grid.prose and names.line not in grid.prose
    return sentence and len(set(names.filled())) >= len(row.filled()) and not _has_units(names, valued)


def _has_units(row: Row, valued: set[int]) -> bool:
    cells = [str(row.at(k)) for k in valued]
    return sum(map(is_unit, cells)) > len(cells) / 2 or any(cell.startswith(("(", "[")) for cell in cells)


def _is_detail(row: Row, usual: Row, valued: set[int]) -> bool:
    """Whether a row is a caption and a value, such as Gain and 10, where the data have something else."""
    cells = row.filled()
    if len(cells) != 2 or not is_word(cells[0]):
        return False
    return 0 in valued or (1 in valued and is_date(str(cells[1])) and is_number(str(usual.at(1))))


def _heads_levels(top: list[Row], below: list[Row], valued: set[int]) -> bool:
    """Whether the first column has a few levels that recur below, and only other words in the top rows."""
    levels = {row.at(0) for row in below}
    pairs = all(len(row.filled()) == 2 and row.at(0) not in levels and is_word(row.at(0)) for row in top)
    return pairs and valued == {1} and len({row.at(0) for row in top}) == len(top) and len(levels) <= len(below) / 2


def _require_one_header(grid: Grid, upper: Row, lower: Row, valued: set[int]) -> None:
    """In a narrow table, a title can be as wide as the names. Names over units or descriptions look much the same."""
    names, cells = [[spelling(cell) for cell in row.cells if is_word(cell)] for row in (upper, lower)]
    described = any(" " in cell for cell in cells) and len("".join(cells)) > len("".join(names))
    if len(names) == len(set(cells)) <= 3 and not (described or _has_units(lower, valued)):
        raise WilksError(
            f"It is unclear whether the names are in {grid.place(upper.line)} or {lower.line} of {grid.name}. Use "
            f"--header {upper.line} if units or descriptions follow them, or --header {lower.line} if a title is above."
        )


def _units(row: Row, valued: set[int]) -> dict[int, str]:
    """The units in a row under the names, without their brackets. A row of descriptions has few or none."""
    cells = {k: str(row.at(k)) for k in sorted(valued) if is_word(row.at(k))}
    terse = any(map(is_unit, cells.values())) or not any(" " in cell for cell in cells.values())
    units = {k: cell for k, cell in cells.items() if is_unit(cell) or (terse and " " not in cell)}
    # The micro sign and the letter mu become one, as they do in cells.
    return {k: re.sub(r"^[(\[]\s*(.*?)\s*[)\]]$", r"\1", unit).replace("µ", "μ") for k, unit in units.items()}


def _outranks(row: Row, earlier: Row, adjacent: bool, after_data: bool, valued: set[int]) -> bool:
    """Whether a row of words is more likely the header than an earlier one."""
    cells, before = row.filled(), earlier.filled()
    fuller = len(cells) > len(before)
    if cells == before:
        return False
    if not valued:
        return fuller and (row.after_gap or len(before) <= len(cells) / 2)
    if not adjacent:
        units = is_wordy(earlier, valued) and _are_units([row.at(k) for k in valued])
        return row.after_gap or fuller or not (after_data or units or len(set(filter(is_word, cells))) < 2)
    if not is_wordy(earlier, valued):
        return len(set(cells)) >= len(before)
    if any(earlier.at(k) == "" != row.at(k) for k in valued):
        return not _are_units(cells) or len(cells) > len(before) + 1
    title = len(before) == 1 or row.after_gap or str(before[0]).endswith(":") or len(set(before)) < len(before)
    return (title or fuller) and not _are_units(cells)


def _are_units(cells: Sequence[object]) -> bool:
    return sum(bool(re.fullmatch(rf"[(\[].*[)\]]|{UNIT}", str(cell))) for cell in cells) > len(cells) / 2


def _are_names(grid: Grid, row: Row, below: list[Row], valued: set[int]) -> bool:
    """Whether the table's first row is its header. Names can be numbers, such as years."""
    cells = [cell for k in sorted(valued) if (cell := row.at(k)) != ""]
    if not any(map(is_value, cells)):
        return not cells or not all(map(is_absent, cells)) or any(map(is_word, row.cells))
    if any(map(is_word, cells)):
        return True
    if not any(map(is_word, row.cells)) or grid.sep == SPACES or _from_comment(grid, row):
        return False
    years = [sum(bool(re.fullmatch(r"(19|20)\d\d", spelling(r.at(k)))) for k in valued) for r in (row, *below[:1])]
    if years[0] == len(cells) > sum(years[1:]):
        return True
    raise WilksError(
        f"It is unclear whether {grid.place(row.line)} of {grid.name} holds names or data. Use --header {row.line} "
        "for names, or --header 0 if the table has no header."
    )


def _from_comment(grid: Grid, first: Row) -> Row | None:
    fitting = [
        row
        for row in grid.commented
        if len(row.cells) == len(first.cells) == len(set(row.cells))
        and all(cell and not is_value(cell) and not re.search(r"[=]|:$", str(cell)) for cell in row.cells)
    ]
    # A comment of units may stand between the names and the data.
    last = grid.commented[0] if grid.commented else None
    if (
        last
        and (_are_units(last.cells) or not last.filled())
        and (higher := [r for r in fitting if r.line < last.line])
    ):
        return higher[0]
    return next((row for row in fitting if last and row.line == last.line), None)


def _describes(row: Row, below: list[Row], valued: set[int]) -> bool:
    """Whether a row under the header holds units. A word that recurs below is a label or a stray value instead."""
    if set(row.filled()) <= DASHES:
        return True
    # A unit of 1 stands for none.
    cells = [cell for k in valued if not is_absent(cell := row.at(k)) and cell not in ("1", 1)]
    units = _are_units(cells) and not any(map(is_value, cells))
    labels = [cell for k, cell in enumerate(row.cells) if k not in valued and below[0].at(k) != ""]
    if not units and labels and all(map(is_word, labels)) and len(set(cells)) == 1 and " " not in str(cells[0]):
        return False  # a subject whose values are all ND, say
    words = [(k, cell) for k, cell in enumerate(row.cells) if is_word(cell) and not (units and k in valued)]
    return (units or is_wordy(row, valued)) and not any(other.at(k) == cell for k, cell in words for other in below)


def _names(row: Row, above: Row | None, below: list[Row], sep: str | None) -> list[str]:
    names = [" ".join(spelling(cell).split()) for cell in row.cells]
    # R writes no name above the row names.
    longer = below and all(len(other.cells) == len(names) + 1 and other.cells[-1] != "" for other in below)
    if longer and sep != "," and len({other.cells[0] for other in below}) == len(below):
        return ["", *names]
    if above is None or len(above.filled()) < 2:
        return names
    # Names that repeat or are missing are completed by the groups above them, which span to the right.
    counts, group = Counter(names), ""
    for k, name in enumerate(names):
        own = " ".join(spelling(above.at(k)).split())
        group = own or group
        names[k] = own if not name else f"{group}_{name}" if counts[name] > 1 and group else name
    return names

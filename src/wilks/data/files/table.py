"""From the cells of a text file or a sheet to a typed table."""

from __future__ import annotations

from bisect import bisect
from collections import Counter
from collections.abc import Callable, Collection
from itertools import groupby

import numpy as np
import pandas as pd

from wilks.data.files.bulk import Block, Plan, read_rest
from wilks.data.files.cells import Cells
from wilks.data.files.columns import Typist, is_long_identifier
from wilks.data.files.footer import captions, last_line, set_apart, unclear_end
from wilks.data.files.grid import HEAD, Grid, Row, is_absent
from wilks.data.files.header import Header, find_header
from wilks.data.files.layout import Layout
from wilks.data.files.numbers import marks_of, shown_mark
from wilks.data.files.rows import cut_off_note, data_rows
from wilks.data.files.summaries import summary_kind, summary_rows
from wilks.data.files.text import Text, last_lines, split
from wilks.errors import WilksError


def find_table(
    cells: Grid | Text, layout: Layout, wanted: Callable[[str], bool], text: Collection[str], notes: list[str]
) -> tuple[pd.DataFrame, Header]:
    """The wanted columns, and the header of all."""
    grid = cells.grid if isinstance(cells, Text) else cells
    header = find_header(grid, layout.header, notes)
    rows = [row for row in grid.rows if row.line >= header.start]
    header = _without_row_names(header, rows)
    used = {k: name for k, name in header.names.items() if wanted(name)}
    as_text = {name for name in used.values() if name.casefold() in map(str.casefold, text)}
    mark = layout.decimal or _decimal_mark(rows[:HEAD], header.valued, used)

    blocks: list[Block] = []
    if isinstance(cells, Text):
        plan = _plan(cells, rows, header, used, as_text, mark)
        blocks, more = read_rest(cells, plan)
        rows += more
    rows, stop = data_rows(grid, rows, header, layout, notes)
    blocks = [block for block in blocks if block.lines[0] < stop]
    if not rows:
        raise WilksError(f"{grid.name} has a header but no data rows.")
    if isinstance(cells, Text) and not cells.content.endswith(b"\n") and max(header.names) in used:
        notes += cut_off_note(grid, rows, max(header.names))

    lines, columns = _gathered(rows, blocks, blocks[0].columns if blocks else header.names)
    summaries, doubtful = summary_rows(grid, lines, columns, mark, layout.footer is not None, notes)
    if layout.footer is None:
        _require_clear_end(cells, rows, set(lines[summaries].tolist()), set(lines[doubtful].tolist()))
    named = {name: columns[k] for k, name in used.items()}
    if summaries.any():
        lines, named = lines[~summaries], {name: column.take(~summaries) for name, column in named.items()}
    units = {used[k]: unit for k, unit in header.units.items() if k in used}
    return Typist(grid, lines, layout, mark, notes, units).table(named, as_text), header


def _require_clear_end(cells: Grid | Text, rows: list[Row], summaries: set[int], doubtful: set[int]) -> None:
    """Ask about last rows that are set apart or have ``doubtful`` numbers, unless they are known summaries."""
    grid, content = (cells.grid, cells.content) if isinstance(cells, Text) else (cells, cells)
    rows = rows[-HEAD:]
    doubtful = (doubtful | {row.line for row in set_apart(rows, summaries) + captions(rows, summaries)}) - summaries
    if asked := [row for row in rows if row.line in doubtful]:
        raise unclear_end(grid, asked, last_line(content))


def _without_row_names(header: Header, rows: list[Row]) -> Header:
    """Leave out the row numbers that pandas and R write in a first column with no name."""
    numbers = [str(row.at(0)).removesuffix(".0") for row in rows[:HEAD]]
    if header.row and 0 in header.unnamed and all(map(str.isdecimal, numbers)) and len(set(numbers)) == len(numbers):
        return header._replace(names={k: name for k, name in header.names.items() if k}, valued=header.valued - {0})
    return header


def _decimal_mark(rows: list[Row], valued: set[int], used: Collection[int]) -> str | None:
    """The mark that the used columns show, or else the one that all columns show."""
    rows = rows[:: len(rows) // 50 + 1]
    for columns in (valued.intersection(used), valued):
        if mark := shown_mark({cell for row in rows for k in columns if isinstance(cell := row.at(k), str)}):
            return mark
    return None


def _plan(
    text: Text, top: list[Row], header: Header, used: dict[int, str], as_text: set[str], mark: str | None
) -> Plan:
    """Read only the used columns, unless the first or last rows show that the others may mark summaries."""
    sep = text.grid.sep or ""
    width = Counter(len(row.cells) for row in top).most_common(1)[0][0] if top else 0
    regular = header.row is None or max(header.names) < width <= len(header.row.cells) or _ends_empty(top, header)
    if text.middle[0] == text.middle[1] or not regular:
        return Plan(max(header.names) + 1, used, set(), set(), mark)
    ends = top + split(last_lines(text), 0, sep, text.grid.name)
    names = header.names if _have_summaries(ends) else used
    mark = mark or ("." if sep == "," else None)
    numeric = {k for k in header.valued.intersection(names) if names[k] not in as_text and _plain(top[::5], k, mark)}
    repetitive = {k for k in names if len({row.at(k) for row in top}) < len(top) / 4}
    return Plan(width, names, numeric, repetitive, mark)


def _have_summaries(rows: list[Row]) -> bool:
    counts = Counter(str(cell) for row in rows for cell in row.cells if str(cell)[:1] > "9")
    kinds = [(summary_kind(label), count) for label, count in counts.items()]
    return any(kind in ("total", "sum", "mean") or (kind and count == 1) for kind, count in kinds)


def _ends_empty(rows: list[Row], header: Header) -> bool:
    return all(len(row.cells) > max(header.names) and not any(row.cells[max(header.names) + 1 :]) for row in rows)


def _plain(rows: list[Row], column: int, mark: str | None) -> bool:
    """Whether the column's cells are numbers that pandas reads as we would."""
    cells = [str(cell) for row in rows if not is_absent(cell := row.at(column))]
    return all((mark or ".") in marks_of(cell) and not is_long_identifier(cell) for cell in cells)


def _gathered(rows: list[Row], blocks: list[Block], columns: Collection[int]) -> tuple[np.ndarray, dict[int, Cells]]:
    """Rows and blocks together, in the order of their lines."""
    starts, parts = [block.lines[0] for block in blocks], list(blocks)
    for _, group in groupby(rows, lambda row: bisect(starts, row.line)):
        run = list(group)
        parts.append(Block(np.array([row.line for row in run]), {k: Cells.of([r.at(k) for r in run]) for k in columns}))
    parts.sort(key=lambda part: part.lines[0])
    lines = np.concatenate([part.lines for part in parts])
    return lines, {k: Cells.joined([part.columns[k] for part in parts]) for k in columns}

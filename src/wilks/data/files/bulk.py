"""The middle of a long text file, read by pandas in blocks on all cores, and only for the columns that are needed."""

from __future__ import annotations

import io
import os
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from wilks.core.arrays import Array
from wilks.data.files.cells import Cells
from wilks.data.files.grid import MISSING, NO_VALUE, SPACES, Row
from wilks.data.files.text import Text, last_lines, outside_quotes, split

BLOCK_BYTES = 2**21
_NO_MARK = "\x1e"


class Plan(NamedTuple):
    """What to read from each block."""

    #: The cells of a regular row.
    width: int
    names: dict[int, str]
    #: The columns whose numbers pandas may read. The others come back as text.
    numeric: set[int]
    #: The columns of few distinct texts, which are quicker to read as categories.
    repetitive: set[int]
    #: Without one, pandas reads only whole numbers.
    mark: str | None


class Block(NamedTuple):
    """Rows of data, column by column."""

    lines: Array
    columns: dict[int, Cells]


def read_rest(text: Text, plan: Plan) -> tuple[list[Block], list[Row]]:
    """The regular blocks, and the other rows under the grid's, which need a closer look."""
    content, sep, (start, stop, line) = text.content, text.grid.sep or "", text.middle
    # pandas spends time on each column of each block, so wide files get longer blocks.
    cuts, size = [start], BLOCK_BYTES * min(1 + plan.width // 250, 8)
    while cuts[-1] < stop:
        end = content.find(b"\n", cuts[-1] + size, stop) + 1 or stop
        cuts.append(min(outside_quotes(content, cuts[-1], end), stop))
    blocks, rows = [], []
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
        spans = list(pairwise(cuts))
        for (begin, end), (count, block) in zip(
            spans, pool.map(lambda s: _read(content[s[0] : s[1]], sep, plan), spans)
        ):
            if block is None:
                rows += split(content[begin:end].decode(), line, sep, text.grid.name)
            else:
                blocks.append(Block(block.lines + line, block.columns))
            line += count
    return blocks, rows + split(last_lines(text), line, sep, text.grid.name)


def _read(content: bytes, sep: str, plan: Plan) -> tuple[int, Block | None]:
    """The number of lines, and the block unless some row is irregular."""
    count, lines = _row_lines(content, sep, plan.width)
    if lines is None or not len(lines):
        return count, None
    try:
        table = pd.read_csv(
            io.BytesIO(content),
            sep=r"\s+" if sep == SPACES else sep,
            header=None,
            names=range(plan.width),
            usecols=list(plan.names) or [0],
            dtype={k: "category" if k in plan.repetitive else object for k in plan.names if k not in plan.numeric},
            decimal=plan.mark if plan.mark and plan.mark != sep else _NO_MARK,
            # Skipping spaces slows pandas down by half, and only matters before a quote.
            skipinitialspace=b'"' in content and b' "' in content,
            keep_default_na=False,
            na_values=dict.fromkeys(plan.numeric, MISSING | NO_VALUE),
            low_memory=False,
        )
    except pd.errors.ParserError:
        return count, None
    found = dict(table.items())
    # Categories that all spell numbers or booleans come back as those, and have lost their spelling.
    if any(c.dtype == "category" and c.array.categories.inferred_type != "string" for c in found.values()):
        return _read(content, sep, plan._replace(repetitive=set()))
    if len(table) != len(lines) or not all(_as_planned(found[k]) for k in plan.numeric):
        return count, None
    if len(lines) < count and any(found[k].dtype.kind == "O" for k in plan.numeric):  # perhaps a second table
        return count, None
    columns = {k: Cells.of_series(found[k]) for k in plan.names}
    if any(name in columns[k].texts for k, name in plan.names.items()):  # the header again
        return count, None
    return count, Block(lines, columns)


def _as_planned(column: pd.Series) -> bool:
    """Whether a column of numbers came back as floats, as whole numbers that fit one, or untouched."""
    if column.dtype.kind in "iu":
        return bool(np.abs(column.to_numpy()).max() < 10**15)
    return column.dtype.kind == "f" or pd.api.types.infer_dtype(column) == "string"


def _row_lines(content: bytes, sep: str, width: int) -> tuple[int, Array | None]:
    """The number of lines, and the one on which each row starts, if every row has ``width`` cells and some content."""
    codes = np.frombuffer(content, np.uint8)
    ends = np.flatnonzero(codes == ord("\n"))
    count, lines = len(ends), np.arange(len(ends))
    if sep == SPACES:
        blank = codes <= ord(" ")
        marks, expected = np.r_[~blank[:-1] & blank[1:], False], width
    else:
        marks, expected = codes == ord(sep), width - 1
    if b'"' in content:
        quoted = np.logical_xor.accumulate(codes == ord('"'))
        if quoted[-1] or (quoted[ends].any() and (_per_row(marks, ends) == expected % 256).all()):
            return count, None
        closing = np.flatnonzero(~quoted[ends])
        marks, ends, lines = marks & ~quoted, ends[closing], np.r_[0, closing[:-1] + 1]
    lengths = np.diff(ends, prepend=-1) - 1
    regular = (_per_row(marks, ends) == expected % 256) & (lengths > expected)
    firsts = codes[ends - lengths].tobytes()
    commented = any(sign in firsts for sign in b"#%/!") or (sep == SPACES and b"#" in content)
    return count, lines[lengths > 0] if regular[lengths > 0].all() and not commented else None


def _per_row(marks: Array, ends: Array) -> Array:
    """Counts modulo 256, which are several times quicker than wider ones."""
    return np.add.reduceat(marks.view(np.uint8), np.r_[0, ends[:-1] + 1], dtype=np.uint8)

"""One reader for every format, which is told by the file's first bytes."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Collection
from typing import NamedTuple

import pandas as pd

from wilks.data.files.columnar import read_parquet, read_root
from wilks.data.files.footer import sheet_above
from wilks.data.files.grid import SPACES
from wilks.data.files.header import Header
from wilks.data.files.layout import Layout
from wilks.data.files.source import Source, load
from wilks.data.files.table import find_table
from wilks.data.files.text import ONE_COLUMN, read_text
from wilks.data.files.workbook import read_sheet
from wilks.data.partitions import ParquetFiles
from wilks.errors import Note, WilksError, unknown

__all__ = ["Layout", "Reading", "read", "reading"]


class Reading(NamedTuple):
    """A file's table, and how it came about."""

    #: Indexed by the line or the sheet's row. ``attrs["units"]`` has the units that the file gives, by column.
    table: pd.DataFrame
    #: All that was assumed, left out or changed.
    notes: list[Note]
    #: How the file was read, for when the table is not what the user expects.
    layout: str
    #: Every column of the file, wanted or not.
    names: list[str]


def read(
    source: Source,
    *,
    sheet: str | int | None = None,
    sep: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    header: int | None = None,
    footer: int | None = None,
    dates: str | None = None,
    keep_case: bool = False,
    columns: Collection[str] | None = None,
    text: Collection[str] = (),
    quiet: bool = False,
) -> pd.DataFrame:
    r"""Read the table in a text file, a workbook, a Parquet file or a ROOT file.

    Titles, units, totals and remarks are left out. What was assumed is printed to standard error and kept in
    ``table.attrs["notes"]``. What is ambiguous raises a ``WilksError`` that names the option to settle it.

    Parameters
    ----------
    source
        A path, "-" for standard input, or an open file. It may be compressed, and may hold up to 2 GiB.
    sheet
        A sheet's name or its number from 1, or a ROOT tree's name.
    sep
        The character between cells, or "tab", or "space" for any run of spaces and tabs.
    decimal
        The decimal mark, "." or ",".
    encoding
        The encoding of a text file.
    header
        The line or row of the names, from 1, or 0 if there are none. The columns are then c1, c2 and so on.
    footer
        How many lines or rows to leave out, up from the last that holds something. The table ends right above them,
        so 0 keeps a last row that looks like a total.
    dates
        "dmy" or "mdy": the order in dates such as 01/02/2024.
    keep_case
        Take labels that differ only in letter case as different.
    columns
        Return only these columns. The others cost little time, and their values cause no errors.
    text
        Columns that stay text, such as the labels 01 and 1.
    quiet
        Do not print the notes.

    Returns
    -------
    pandas.DataFrame
        Indexed by the file's line or the sheet's row. ``attrs["units"]`` has the unit of each column whose cells or
        row of units give one, such as ``{"mass": "kg", "share": "%"}``.

    Examples
    --------
    >>> import io
    >>> read(io.StringIO("Trial 7\ndose;y\n0,5;3\n1,5;4\n"), quiet=True)["dose"].tolist()
    [0.5, 1.5]
    """
    chosen = [columns] if isinstance(columns, str) else None if columns is None else list(columns)
    text = [text] if isinstance(text, str) else text
    layout = Layout(sheet, sep, decimal, encoding, header, dates, keep_case, footer)
    table, notes, _, names = reading(source, layout, None if chosen is None else chosen.__contains__, text)
    folded = {name.casefold() for name in names}
    for name in [
        *(name for name in chosen or () if name not in names),
        *(n for n in text if n.casefold() not in folded),
    ]:
        raise unknown("column", name, names)
    table = table if chosen is None else table[list(dict.fromkeys(chosen))]
    table.attrs["notes"] = notes
    if notes and not quiet:
        print(*notes, sep="\n", file=sys.stderr)
    return table


def reading(
    source: Source, layout: Layout, wanted: Callable[[str], bool] | None = None, text: Collection[str] = ()
) -> Reading:
    """Read the columns whose names are ``wanted``. Those in ``text``, in any letter case, stay text."""
    wanted, notes = wanted or (lambda name: True), list[str]()
    if isinstance(source, str | os.PathLike) and os.path.isdir(os.path.expanduser(source)):
        files = ParquetFiles(source)
        table = _numbered(files.collected(wanted), text, layout)
        return Reading(table, list(files.notes), "The folder was read as Parquet.", files.names)
    file = load(source)
    if file.content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        grid, sheet = read_sheet(file, layout.sheet, notes)
        grid = sheet_above(grid, layout.footer, notes) if layout.footer else grid
        table, header = find_table(grid, layout, wanted, text, notes)
        names, how = (
            list(header.names.values()),
            f"from sheet {sheet!r}, {_with(header, 'row')}; see --sheet and --header",
        )
    elif file.content.startswith(b"root\0"):
        table, names = read_root(file, layout.sheet, wanted, notes)
        table, how = _numbered(table, text, layout), "as a ROOT tree; see --sheet"
    elif layout.sheet not in (None, 1, "1"):
        raise WilksError(f"{file.name} is no workbook or ROOT file, so it has no sheets. Leave out --sheet.")
    elif file.content.startswith(b"PAR1") and (file.content[4:5] < b"\x20" or file.content.endswith(b"PAR1")):
        table, names = read_parquet(file, wanted)
        table, how = _numbered(table, text, layout), "as Parquet"
    else:
        lines = read_text(file, layout, notes)
        table, header = find_table(lines, layout, wanted, text, notes)
        split = {ONE_COLUMN: "as one column", SPACES: "split at spaces"}.get(lines.grid.sep or "")
        how = f"as {lines.encoding}, {split or f'split at {lines.grid.sep!r}'}, {_with(header, 'line')}"
        names, how = list(header.names.values()), f"{how}; see --encoding, --sep and --header"
    return Reading(table, [Note("file", note, False) for note in notes], f"The file was read {how}.", names)


def _with(header: Header, word: str) -> str:
    return f"with its header in {word} {header.row.line}" if header.row else "with no header"


def _numbered(table: pd.DataFrame, text: Collection[str], layout: Layout) -> pd.DataFrame:
    """A table that came with types, with its rows counted from 1."""
    if layout.footer:
        raise WilksError("Parquet and ROOT files have no footer. Leave out --footer.")
    table.index = pd.RangeIndex(1, len(table) + 1, name="line")
    table.attrs["units"] = {}
    for name in table:
        if name.casefold() in map(str.casefold, text):
            table[name] = table[name].astype(str).where(table[name].notna())
    return table

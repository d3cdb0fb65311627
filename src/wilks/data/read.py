"""Reading a CSV file as people save them: finding its separator, its header and the rows that are data."""

from __future__ import annotations

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import chardet
import numpy as np
import pandas as pd

from wilks.data.cells import MISSING, NO_NUMBER, NUMBER, is_number, text_columns, typed_columns
from wilks.errors import Note, WilksError, listing

_SEPARATORS = (",", ";", "\t", "|")
_ONE_COLUMN = "\x1f"
_HEAD_LINES = 200
# A few accented letters fit these as well as any other encoding, and far fewer files use them.
_UNLIKELY = ("big5", "big5hkscs", "cp874", "tis-620", "gb18030", "euc-kr", "cp949", "euc-jp", "shift_jis", "cp932")
_SUMMARY = re.compile(
    r"((grand |sub)?totals?|sum|summe|gesamt|all|overall"
    r"|mean|average|median|sd|std|stdev|std\. dev|sem|n|count|min|max)\W*",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Layout:
    """What the user says of a file. Whatever is None is worked out."""

    sep: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header: int | None = None
    #: Take labels that differ only in letter case as different.
    keep_case: bool = False


class Reading(NamedTuple):
    """A file's table, indexed by line number."""

    table: pd.DataFrame
    #: All that was left out or changed.
    notes: list[Note]
    #: How the file was split, for when the table is not what the user expects.
    layout: str


def read_csv(path: Path, layout: Layout, labels: Collection[str] = ()) -> Reading:
    """Read a file. The columns named in ``labels``, in any letter case, stay text even if they hold numbers."""
    sep = "\t" if layout.sep == r"\t" else layout.sep
    if layout.decimal not in (None, ".", ",") or (sep is not None and (len(sep) != 1 or sep in '\r\n"')):
        raise WilksError("The decimal mark must be '.' or ',', and the separator one character such as ';'.")
    text, encoding = _decoded(path, layout.encoding)
    head = list(itertools.islice(io.StringIO(text[:2_000_000]), _HEAD_LINES + (layout.header or 0)))
    try:
        sep = sep or _separator(head)
        line, names, first_rows = _header(head, sep, path, layout.header)
        # Identifiers too long for a float stay text.
        long = {k for row in first_rows for k, cell in enumerate(row) if re.fullmatch(r"\d{16,}", cell)}
        verbatim = long | {k for k, name in enumerate(names) if name.casefold() in map(str.casefold, labels)}
        pointed = layout.decimal == "." or (layout.decimal is None and sep == ",")
        table = pd.read_csv(
            # Blank lines stand in for the title and header, so that line numbers in errors are the file's.
            io.StringIO("\n" * line + text[len("".join(head[:line])) :]),
            sep=sep,
            skiprows=line,
            header=None,
            names=range(len(names) + 1),
            index_col=False,
            skipinitialspace=True,
            skip_blank_lines=False,
            keep_default_na=False,
            na_values=MISSING,
            low_memory=False,
            dtype=dict.fromkeys(verbatim, str) if pointed else str,
        )
    except pd.errors.EmptyDataError:
        raise WilksError(f"{path} has a header but no data rows.") from None
    except (csv.Error, pd.errors.ParserError) as error:
        reason = str(error).split(": ")[-1].strip()
        raise WilksError(
            f"{path} is not a regular table: {reason}. Check its quotes, or name the separator with --sep."
        ) from None

    table.index = pd.RangeIndex(line + 1, line + 1 + len(table), name="line")
    if (overflow := table.pop(len(names)).notna()).any():
        raise WilksError(
            f"Line {overflow.idxmax()} of {path} has more cells than the header. Quote any text that contains {sep!r}."
        )
    table.columns = [name or f"column {k + 1}" for k, name in enumerate(names)]
    if repeated := [name for name, count in Counter(table.columns).items() if count > 1]:
        raise WilksError(f"{path} has more than one column named {listing(repeated)}. Rename all but one.")
    if (table := _stripped(table)).empty:
        raise WilksError(f"{path} has a header but no data rows.")

    notes = [f"The header is on line {line}; the lines above it were skipped."] * any(
        above.strip(sep + " \n") for above in head[: line - 1]
    )
    as_text = [table.columns[k] for k in verbatim if k < len(names)]
    table = _without_sums(
        typed_columns(_data_rows(table, notes), sep, layout.decimal, as_text, layout.keep_case, notes), notes
    )
    unnamed = [
        table.columns[k]
        for k, name in enumerate(names)
        if not name and (table.iloc[:, k].isna().all() or (k == 0 and table.iloc[:, 0].is_unique))
    ]
    split = "as one column" if sep == _ONE_COLUMN else f"split at {sep!r}"
    words = (
        f"The file was read as {encoding}, {split}, with its header on line {line}; see --encoding, --sep and --header."
    )
    return Reading(table.drop(columns=unnamed), [Note("file", note, False) for note in notes], words)


def spelled_as_in(table: pd.DataFrame, text: str) -> pd.DataFrame:
    """Rename each column that ``text`` mentions in another letter case, unless that spelling is a column too."""
    alike, renamed = Counter(name.casefold() for name in table), {}
    for name in table:
        found = re.findall(rf"(?<![\w.]){re.escape(name)}(?![\w.(])", text, re.IGNORECASE)
        if found and name not in found and alike[name.casefold()] == 1:
            renamed[name] = found[0]
    return table.rename(columns=renamed)


def _decoded(path: Path, encoding: str | None) -> tuple[str, str]:
    try:
        raw = path.read_bytes()
        era = chardet.EncodingEra.MODERN_WEB
        encoding = (
            encoding
            or chardet.detect(raw, encoding_era=era, max_bytes=len(raw) + 1, exclude_encodings=_UNLIKELY)["encoding"]
        )
        if encoding is None:
            raise WilksError(f"{path} is not a text file. Save the table as CSV.")
        return io.TextIOWrapper(io.BytesIO(raw), encoding).read().removeprefix("\ufeff"), encoding
    except OSError as error:
        raise WilksError(f"Cannot read {path}: {error.strerror}.") from None
    except (UnicodeError, LookupError) as error:
        raise WilksError(f"{path} is not valid text ({error}). Name its encoding with --encoding.") from None


def _separator(head: list[str]) -> str:
    """The one that splits the most lines into the same number of cells. Commas lose ties, being also decimal marks."""

    def regularity(sep: str) -> tuple[int, bool]:
        widths = Counter(len(row) for row in csv.reader(head, delimiter=sep) if len(row) > 1)
        return max(widths.values(), default=0), sep != ","

    best, lines = max(_SEPARATORS, key=regularity), [line.strip() for line in head if line.strip()]
    if lines and "," not in lines[0] and all(re.fullmatch(NUMBER[","], line) for line in lines[1:]):
        return best if best in lines[0] else _ONE_COLUMN
    return best if regularity(best)[0] > len(lines) / 2 else _ONE_COLUMN


def _header(head: list[str], sep: str, path: Path, stated: int | None) -> tuple[int, list[str], list[list[str]]]:
    """The header's line and names, and the first rows under it."""
    reader = csv.reader(head, delimiter=sep, skipinitialspace=True)
    rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
    rows = [(line, row) for line, row in rows if any(row) and line >= (stated or 0)]
    if not rows:
        raise WilksError(f"{path} is empty{f' from line {stated} on' if stated else ''}.")
    filled = [sum(map(bool, row)) for _, row in rows]
    typical = sorted(filled)[len(filled) * 3 // 4]
    # The header is the first row as full as most. It may lack a name or two, if the full row is then one of data.
    first = (
        0
        if stated
        else next(
            k
            for k, (_, row) in enumerate(rows)
            if (filled[k] >= typical and not row[0].startswith("# ")) or k == len(rows) - 1
        )
    )
    if (
        first
        and any(map(is_number, rows[first][1]))
        and filled[first - 1] >= typical / 2
        and not any(map(is_number, rows[first - 1][1]))
    ):
        first -= 1
    (line, names), below = rows[first], rows[first + 1 :]
    if all(is_number(name) for name in names if name):
        raise WilksError(f"{path} has no header: line {line} holds only numbers. Add a line of column names.")
    # R writes no name above the row names.
    if (
        below
        and all(len(row) == len(names) + 1 and row[-1] for _, row in below)
        and len({row[0] for _, row in below}) == len(below)
        and sep != ","
    ):
        names = ["", *names]
    if wide := [number for number, row in below if any(row[len(names) :])]:
        raise WilksError(
            f"The header of {path} has {len(names)} cells, but line {wide[0]} has more. Name every column, and quote "
            f"any text that contains {sep!r}."
        )
    return line, names, [row for _, row in below]


def _stripped(table: pd.DataFrame) -> pd.DataFrame:
    for name in text_columns(table):
        cells = table[name].astype("string").str.strip()
        table[name] = cells.mask(cells.isin(MISSING))
    return table.dropna(how="all")


def _data_rows(table: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """Leave out a row of units under the header, and summaries and remarks at the end."""
    sample, first = table.iloc[1:_HEAD_LINES], table.iloc[0].dropna()
    numeric = [
        name for name in first.index if sample[name].dropna().astype(str).map(is_number).astype(float).mean() > 0.8
    ]
    wordy = all(
        isinstance(first[name], str)
        and not re.match(r"[<>+-]?[\d.,]|[<>]", first[name])
        and first[name].lower() not in NO_NUMBER
        for name in numeric
    )
    # One word among labels that recur is a stray value, which must be reported and not skipped.
    recurs = any((sample[name] == first[name]).any() for name in first.index if name not in numeric)
    if len(table) > 2 and numeric and wordy and not recurs:
        notes.append(f"Line {table.index[0]} holds units or descriptions, and was left out.")
        table = table.iloc[1:]
    while len(table) > 2:
        last = table.iloc[-1].dropna()
        words = [
            cell
            for name, cell in last.items()
            if isinstance(cell, str) and not is_number(cell) and (table[name] == cell).sum() == 1
        ]
        if label := next((word for word in words if _SUMMARY.fullmatch(word)), None):
            if len(label) == 1 and not table.iloc[-2].astype(str).str.fullmatch(_SUMMARY).any():
                break
            notes.append(f"Line {table.index[-1]} is a summary ({label!r}), and was left out.")
        elif len(last) == 1 < table.shape[1] and words:
            notes.append(f"Line {table.index[-1]} is a remark ({words[0][:40]!r}), and was left out.")
        else:
            break
        table = table.iloc[:-1]
    return table


def _without_sums(table: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """Leave out totals: rows that add up to the rest, and are labelled so or stand at either end."""
    values = table.select_dtypes("number").astype(float)
    labelled = np.zeros(len(table), bool)
    for name in text_columns(table):
        labelled |= table[name].isin(
            [
                label
                for label in table[name].dropna().unique()
                if re.search(r"(?i)\b(sub)?totals?\b|^(sum|all)$", str(label))
            ]
        )
    for rows, needed in ((labelled, 1), (table.index == table.index[-1], 2), (table.index == table.index[0], 2)):
        if rows.any() and (~rows).sum() > max(3, rows.sum()):
            part, rest = values[rows].sum(min_count=1), values[~rows].sum()
            adds_up = (np.isclose(part, rest, rtol=1e-4) | (rows.sum() > 1) & np.isclose(part, 2 * rest, rtol=1e-4)) & (
                rest.abs() > values[~rows].abs().max()
            )
            if adds_up.sum() >= min(needed, values.shape[1]) > 0:
                notes.append(f"Line {listing(table.index[rows].tolist())} adds up the other rows, and was left out.")
                return table[~rows]
    return table

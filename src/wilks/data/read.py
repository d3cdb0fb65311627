"""Reading a table from a CSV file as people save them."""

from __future__ import annotations

import csv
import io
import itertools
import re
from collections import Counter
from pathlib import Path
from typing import Any

import chardet
import numpy as np
import pandas as pd

from wilks.errors import Note, WilksError, counted, listing

_SEPARATORS = (",", ";", "\t", "|")
_HEAD_LINES = 200
# "None" and "null" are left out: they are real levels, such as a dose of none. In a numeric column they are missing.
_MISSING = ["", "NA", "N/A", "n/a", "NaN", "nan", "#N/A"]
_NO_NUMBER = {"na", "n/a", "n.a.", "nan", "null", "none", "missing", "-", "--", "–", "—", ".", "?"}
_TOTAL = re.compile(r"(grand |sub)?totals?\b|(sum|summe|mean|average|gesamt)\W*$", re.IGNORECASE)
_SPACES = " '\u00a0\u202f"
_NUMBER = {
    mark: rf"[+-]?((\d+|[1-9]\d{{0,2}}([{group}{_SPACES}]\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)([eE][+-]?\d+)?"
    for mark, group in (".,", ",.")
}


def read_csv(
    path: Path, *, sep: str | None = None, decimal: str | None = None, encoding: str | None = None
) -> tuple[pd.DataFrame, list[Note]]:
    """The table in a file, indexed by line number, and notes on all that had to be assumed."""
    if decimal not in (None, ".", ","):
        raise WilksError(f"The decimal mark must be '.' or ',', not {decimal!r}.")
    try:
        raw = path.read_bytes()
        encoding = (
            encoding
            or chardet.detect(raw, encoding_era=chardet.EncodingEra.MODERN_WEB, max_bytes=len(raw) + 1)["encoding"]
        )
        if encoding is None:
            raise WilksError(f"{path} is not a text file. Save the table as CSV.")
        text = raw.decode(encoding).removeprefix("\ufeff")
    except OSError as error:
        raise WilksError(f"Cannot read {path}: {error.strerror}.") from None
    except (UnicodeError, LookupError) as error:
        raise WilksError(f"{path} is not valid text ({error}). Name its encoding with --encoding.") from None

    head = list(itertools.islice(io.StringIO(text[:2_000_000], newline=None), _HEAD_LINES))
    try:
        sep = "\t" if sep == r"\t" else sep or _separator(head)
        skipped, names = _header(head, sep, path)
        options = {
            "header": None,
            "skip_blank_lines": False,
            "keep_default_na": False,
            "na_values": _MISSING,
            "low_memory": False,
        }
        # Blank lines stand in for the title and header, so that line numbers in errors are the file's.
        body = io.StringIO("\n" * skipped + io.StringIO(text, newline=None).read()[len("".join(head[:skipped])) :])
        table = pd.read_csv(
            body,
            sep=sep,
            skiprows=skipped,
            names=range(len(names) + 1),
            index_col=False,
            skipinitialspace=True,
            dtype=None if decimal == "." or (decimal is None and sep == ",") else str,
            **options,
        )
    except pd.errors.EmptyDataError:
        raise WilksError(f"{path} has a header but no data rows.") from None
    except (csv.Error, pd.errors.ParserError, TypeError) as error:
        raise WilksError(
            f"{path} is not a regular table: {str(error).split(': ')[-1].strip()}. Check its quotes, or name the "
            "separator with --sep."
        ) from None

    table.index = pd.RangeIndex(skipped + 1, skipped + 1 + len(table), name="line")
    if (overflow := table.pop(len(names)).notna()).any():
        raise WilksError(
            f"Line {overflow.idxmax()} of {path} has more cells than the header. Quote any text that contains {sep!r}."
        )
    table.columns = [name or f"column {k + 1}" for k, name in enumerate(names)]
    if repeated := [name for name, count in Counter(table.columns).items() if count > 1]:
        raise WilksError(f"{path} has more than one column named {listing(repeated)}. Rename all but one.")
    notes = (
        [f"The header is on line {skipped}; the lines above it were skipped."]
        if any(line.strip(sep + " \n") for line in head[: skipped - 1])
        else []
    )
    if (table := _stripped(table)).empty:
        raise WilksError(f"{path} has a header but no data rows.")
    return _typed(_data_rows(table, notes), sep, decimal, notes), [Note("file", note, False) for note in notes]


def spelled_as_in(table: pd.DataFrame, text: str) -> pd.DataFrame:
    """Rename each column that ``text`` mentions in another letter case, unless that spelling is a column too."""
    mentions = {name: re.findall(rf"(?<![\w.]){re.escape(name)}(?![\w.(])", text, re.IGNORECASE) for name in table}
    alike = Counter(name.casefold() for name in table)
    return table.rename(
        columns={
            name: found[0]
            for name, found in mentions.items()
            if found and name not in found and alike[name.casefold()] == 1
        }
    )


def _separator(head: list[str]) -> str:
    """The one that splits the most lines into the same number of cells. Commas lose ties, being also decimal marks."""

    def regularity(sep: str) -> tuple[int, bool]:
        widths = Counter(len(row) for row in csv.reader(head, delimiter=sep) if len(row) > 1)
        return max(widths.values(), default=0), sep != ","

    best = max(_SEPARATORS, key=regularity)
    lines = [line for line in head if line.strip()]
    alone = regularity(best)[0] <= len(lines) / 2 or (
        all(re.fullmatch(_NUMBER[","], line.strip()) for line in lines[1:]) and "," not in lines[0]
    )
    return "\x1f" if alone else best


def _header(head: list[str], sep: str, path: Path) -> tuple[int, list[str]]:
    """The header's line and names: the first row about as full as the fullest."""
    reader = csv.reader(head, delimiter=sep, skipinitialspace=True)
    rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
    rows = [
        (line, row)
        for line, row in rows
        if any(row) and not (row[0].startswith("#") and len(row[0]) > 1 and sum(map(bool, row)) == 1)
    ]
    if not rows:
        raise WilksError(f"{path} is empty.")
    filled = [sum(map(bool, row)) for _, row in rows]
    typical = sorted(filled)[len(filled) * 3 // 4]
    # An exported index leaves the header's first cell empty.
    line, names = next(entry for entry, count in zip(rows, filled) if count + (not entry[1][0]) >= typical)
    if all(re.fullmatch(_NUMBER["."], name) or re.fullmatch(_NUMBER[","], name) for name in names if name):
        raise WilksError(f"{path} has no header: line {line} holds only numbers. Add a line of column names.")
    if wide := [number for number, row in rows if number > line and any(row[len(names) + 1 :])]:
        raise WilksError(
            f"The header of {path} has {len(names)} cells, but line {wide[0]} has more. Quote any text that "
            f"contains {sep!r}."
        )
    return line, names


def _text_columns(table: pd.DataFrame) -> list[str]:
    return [name for name in table if table[name].dtype.kind == "O"]


def _stripped(table: pd.DataFrame) -> pd.DataFrame:
    for name in _text_columns(table):
        cells = table[name].astype("string").str.strip()
        table[name] = cells.mask(cells.isin(_MISSING))
    return table.dropna(how="all")


def _data_rows(table: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """Leave out a row of units under the header, and rows of totals at the end."""
    sample = table.iloc[1:_HEAD_LINES]
    numeric = [
        name
        for name in table
        if name not in _text_columns(table)
        or sample[name].dropna().str.contains(r"^[+-]?[\d.,]+$").astype(float).mean() > 0.8
    ]
    if len(table) > 2 and (first := table.iloc[0][numeric].dropna()).size:
        wordy = [
            isinstance(cell, str) and not re.match(r"[+-]?[\d.,]", cell) and cell.lower() not in _NO_NUMBER
            for cell in first
        ]
        if all(wordy):
            notes.append(f"Line {table.index[0]} holds units or descriptions, and was left out.")
            table = table.iloc[1:]
    while len(table) > 2:
        last = table.iloc[-1].dropna()
        label = next((name for name, cell in last.items() if isinstance(cell, str) and _TOTAL.match(cell)), None)
        if label is not None and (table[label] == last[label]).sum() == 1:
            notes.append(f"Line {table.index[-1]} is a summary ({last[label]!r}), and was left out.")
        elif (
            len(last) == 1
            and table.shape[1] > 1
            and isinstance(last.iloc[0], str)
            and not re.fullmatch(r"[+-]?[\d.,]+", last.iloc[0])
        ):
            notes.append(f"Line {table.index[-1]} is a remark ({last.iloc[0][:40]!r}), and was left out.")
        else:
            break
        table = table.iloc[:-1]
    return table


def _typed(table: pd.DataFrame, sep: str, decimal: str | None, notes: list[str]) -> pd.DataFrame:
    """Turn text into numbers where every cell spells one, and make the spellings of each level agree."""
    distinct = {name: pd.factorize(table[name]) for name in _text_columns(table)}
    spelled = {name: pd.Series(values).str.replace("−", "-") for name, (_, values) in distinct.items()}
    spelled = {name: values.mask(values.str.lower().isin(_NO_NUMBER)) for name, values in spelled.items()}
    fits = {
        name: {mark for mark, pattern in _NUMBER.items() if values.dropna().str.fullmatch(pattern).all()}
        for name, values in spelled.items()
    }
    evidence = {next(iter(marks)) for marks in fits.values() if len(marks) == 1}
    if sep == "," and any(table[name].dtype.kind == "f" and (table[name].dropna() % 1).any() for name in table):
        evidence.add(".")
    commas = []
    for name, (codes, values) in distinct.items():
        marks = fits[name] & {decimal} if decimal else fits[name]
        if not marks or spelled[name].isna().all():
            table[name] = _labels(name, codes, values, notes)
            continue
        if len(marks) == 2 and (marked := spelled[name][spelled[name].str.contains("[.,]", na=False)]).size:
            marks = evidence if len(evidence) == 1 else {"."} if sep != ";" and "." in marked.iloc[0] else set()
            if not marks:
                raise WilksError(
                    f"In column {name!r}, {marked.iloc[0]!r} could have a decimal mark or a thousands separator. Say "
                    "which mark is decimal with --decimal."
                )
        mark = max(marks)
        commas += [name] * (mark == "," and bool(spelled[name].str.contains("[.,]").any()))
        plain = spelled[name].str.replace(rf"[^\d{mark}eE+-]", "", regex=True).str.replace(",", ".")
        table[name] = np.r_[plain.to_numpy(object, na_value="nan").astype(float), np.nan][codes]
    if commas:
        notes.append(f"Commas were read as decimal marks in {listing(commas)}.")
    return pd.DataFrame({name: _whole(table[name]) for name in table})


def _whole(column: pd.Series) -> pd.Series:
    """Whole numbers as integers, so that a level is named 2 and not 2.0 whatever else the file holds."""
    values = column.dropna()
    return (
        column.astype("Int64")
        if column.dtype.kind == "f" and ((values % 1 == 0) & (values.abs() < 2**53)).all()
        else column
    )


def _labels(name: str, codes: Any, values: Any, notes: list[str]) -> Any:
    """Labels that differ in case, spacing or a full stop take their usual spelling. ISO dates become dates."""
    cells = pd.Series(values)
    if cells.str.fullmatch(r"\d{4}-\d\d-\d\d([T ]\d\d:.*)?").all():
        return pd.to_datetime(cells, format="ISO8601", utc=True, errors="coerce").array.take(codes, allow_fill=True)
    folded = cells.str.normalize("NFKC").str.casefold().str.replace(r"\s+", " ", regex=True).str.rstrip(".\0")
    if folded.isin(["true", "false"]).all():
        return (folded == "true").array.take(codes, allow_fill=True)
    # Short codes, such as the genotypes AA, Aa and aa, may differ by case alone.
    folded = folded.where((cells.str.len() > 2) | (folded == "no"), cells)
    if folded.duplicated().any():
        counts = pd.Series(np.bincount(codes[codes >= 0], minlength=len(cells)))
        usual = cells[counts.groupby(folded).transform("idxmax")].reset_index(drop=True)
        changed = cells[usual != cells]
        notes.append(
            f"In {name!r}, {counted(len(changed), 'spelling')} such as {changed.iloc[0]!r} joined the level "
            f"{usual[changed.index[0]]!r}."
        )
        cells = usual
    return cells.array.take(codes, allow_fill=True)

"""Giving a file's columns their types: numbers in any notation, dates, and labels whose spelling varies."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from wilks.errors import WilksError, counted, listing

# "None" and "null" can be real levels, such as a dose of none. They are missing only among numbers.
MISSING = ["", "NA", "N/A", "n/a", "NaN", "nan", "#N/A"]
NO_NUMBER = {"na", "n/a", "n.a.", "nan", "null", "none", "missing", "-", "--", "–", "—", ".", "?"}
_SPACES = " '\u00a0\u202f"
#: For each decimal mark, the pattern of a number.
NUMBER = {
    mark: rf"[+-]?((\d+|[1-9]\d{{0,2}}([{group}{_SPACES}]\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)([eE][+-]?\d+)?"
    for mark, group in (".,", ",.")
}
_DATES = ("%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%Y/%m/%d")


def is_number(cell: str) -> bool:
    """Whether the text is a number with either decimal mark."""
    return any(re.fullmatch(pattern, cell) for pattern in NUMBER.values())


def text_columns(table: pd.DataFrame) -> list[str]:
    """The names of the columns that are not yet numbers."""
    return [name for name in table if table[name].dtype.kind == "O"]


def typed_columns(
    table: pd.DataFrame, sep: str, decimal: str | None, as_text: Collection[str], keep_case: bool, notes: list[str]
) -> pd.DataFrame:
    """Turn text into numbers where every cell spells one. What is assumed is added to ``notes``."""
    distinct = {name: pd.factorize(table[name]) for name in text_columns(table)}
    spelled = {
        name: _numerals(name, pd.Series(values), notes) for name, (_, values) in distinct.items() if name not in as_text
    }
    fits = {
        name: {
            mark
            for mark, pattern in NUMBER.items()
            if decimal in (None, mark) and cells.dropna().str.fullmatch(pattern).all()
        }
        for name, cells in spelled.items()
        if cells.notna().any()
    }
    evidence = {max(marks) for marks in fits.values() if len(marks) == 1}
    if any(table[name].dtype.kind == "f" and (table[name].dropna() % 1).any() for name in table):
        evidence.add(".")
    columns, commas = {name: table[name].array for name in table}, []
    for name, (codes, values) in distinct.items():
        if not (marks := fits.get(name)):
            columns[name] = _labels(name, codes, pd.Series(values), keep_case, notes).array.take(codes, allow_fill=True)
            continue
        marked = spelled[name][spelled[name].str.contains("[.,]", na=False)]
        if len(marks) == 2 and marked.size:
            marks = evidence if len(evidence) == 1 else {"."} if sep != ";" and "." in marked.iloc[0] else set()
        if not marks:
            raise WilksError(
                f"In column {name!r}, {marked.iloc[0]!r} could have a decimal mark or a thousands separator. Say "
                "which mark is decimal with --decimal."
            )
        commas += [name] * (marks == {","} and marked.size > 0)
        plain = spelled[name].str.replace(rf"[^\d{max(marks)}eE+-]", "", regex=True).str.replace(",", ".")
        columns[name] = np.r_[plain.to_numpy(object, na_value="nan").astype(float), np.nan][codes]
    if commas:
        notes.append(f"Commas were read as decimal marks in {listing(commas)}.")
    return pd.DataFrame({name: _whole(pd.Series(column, table.index)) for name, column in columns.items()})


def _numerals(name: str, cells: pd.Series, notes: list[str]) -> pd.Series:
    cells = cells.str.replace("−", "-").mask(cells.str.lower().isin(NO_NUMBER))
    if cells.notna().any() and cells.dropna().str.fullmatch(r"[+-]?[\d.,]+\s?%").all():
        notes.append(f"{name!r} is in percent: 5% was read as 5.")
        return cells.str.rstrip("%").str.strip()
    return cells


def _whole(column: pd.Series) -> pd.Series:
    """Whole numbers as integers, so that a level is named 2 and not 2.0 whatever else the file holds."""
    values = column.dropna()
    whole = column.dtype.kind == "f" and ((values % 1 == 0) & (values.abs() < 2**53)).all()
    return column.astype("Int64") if whole else column


def _labels(name: str, codes: Any, cells: pd.Series, keep_case: bool, notes: list[str]) -> pd.Series:
    """Dates if they can be read in one way only; booleans; or labels, each in its most common spelling."""
    if len(cells) and cells.str.match(r"\d{1,4}[-/.]\d\d?[-/.]\d").all():
        formats = ("ISO8601",) if cells.str.match(r"\d{4}-").all() else _DATES
        readings = [pd.to_datetime(cells, format=spelling, utc=True, errors="coerce") for spelling in formats]
        if len(readings := [dates for dates in readings if dates.notna().all()]) == 1:
            return readings[0]
    folded = cells.str.normalize("NFKC").str.casefold().str.replace(r"\s+", " ", regex=True).str.rstrip(".\0")
    if folded.isin(["true", "false"]).all():
        return (folded == "true").astype("boolean")
    # Short codes and mixed spellings, such as the genotypes aa and AaBb, may differ by case alone.
    mixed = cells.str.contains(r"[a-z][A-Z]").groupby(folded).transform("any")
    folded = folded.where(((cells.str.len() > 2) | (folded == "no")) & ~mixed, cells)
    if keep_case or not folded.duplicated().any():
        return cells
    counts = pd.Series(np.bincount(codes[codes >= 0], minlength=len(cells)))
    usual = cells[counts.groupby(folded).transform("idxmax")].reset_index(drop=True)
    changed = cells[usual != cells]
    notes.append(
        f"In {name!r}, {counted(len(changed), 'spelling')} such as {changed.iloc[0]!r} joined the level "
        f"{usual[changed.index[0]]!r}; --keep-case keeps them apart."
    )
    return usual

"""Giving a column its type: numbers if every cell spells one, or else dates, booleans or labels."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from wilks.core.arrays import Array
from wilks.data.files.cells import Cells
from wilks.data.files.dates import as_dates, is_date
from wilks.data.files.grid import SHEET_ERRORS, Grid, is_absent, spelling
from wilks.data.files.labels import usual_spellings
from wilks.data.files.layout import Layout
from wilks.data.files.numbers import is_currency, shown_mark
from wilks.errors import WilksError, counted, listing

_TRUTHS = {"true": True, "false": False}


@dataclass
class Typist:
    """Types the columns of one table, and adds what it assumes to ``notes``."""

    grid: Grid
    lines: Array
    layout: Layout
    #: The decimal mark that the table as a whole shows, if it does.
    mark: str | None
    notes: list[str]
    #: By column, as the header gives them. A unit in the cells replaces it.
    units: dict[str, str]
    _with_commas: list[str] = field(default_factory=list)

    def table(self, columns: dict[str, Cells], as_text: set[str]) -> pd.DataFrame:
        """All the columns, indexed by line."""
        typed = {name: self._column(name, cells, name in as_text) for name, cells in columns.items()}
        if self._with_commas:
            self.notes.append(f"Commas were read as decimal marks in {listing(self._with_commas)}.")
        table = pd.DataFrame(typed, pd.Index(self.lines, name="line"), copy=False)
        table.attrs["units"] = {name: self.units[name] for name in typed if name in self.units}
        return table

    def _column(self, name: str, cells: Cells, as_text: bool) -> Any:
        if errors := [k for k, text in enumerate(cells.texts) if text in SHEET_ERRORS]:
            count = counted(cells.counts[errors].sum(), "spreadsheet error")
            self.notes.append(f"{name!r} has {count}, taken as missing: {self._example(cells, errors[0])}.")
        if not as_text:
            for attempt in (self._numbers, self._dates, self._booleans):
                if (values := attempt(name, cells)) is not None:
                    return values
        return self._labels(name, cells)

    def _numbers(self, name: str, cells: Cells) -> Array | None:
        if cells.texts and (not cells.numeric or any(map(is_long_identifier, cells.texts))):
            return None
        present = np.array([not is_absent(text) for text in cells.texts], bool)
        readings = cells.readings
        if self._by_hand(cells):
            readings = {a: np.where(np.isnan(readings[a]), readings[b], readings[a]) for a, b in (".,", ",.")}
        failures = {
            mark: np.isnan(values) & present for mark, values in readings.items() if self.layout.decimal in (None, mark)
        }
        if not (marks := [mark for mark, failed in failures.items() if not failed.any()]):
            self._stays_text(name, cells, int(min(failures.values(), key=np.sum).argmax()), "number")
            return None
        if not self._one_unit(name, cells, present):
            return None
        mark = self.layout.decimal or self._settled(name, cells, marks)
        if any("," in cells.texts[k] for k in np.flatnonzero(readings[mark] == cells.readings[","])):
            self._with_commas.append(name)
        if any(found.bracketed for found in cells.numerals):
            self.notes.append(f"Numbers in brackets in {name!r} were read as negative.")
        values = cells.spread(readings[mark])
        self._doubt(name, values)
        return values.astype(np.int64) if _whole(values[:100]) and _whole(values) else values

    def _doubt(self, name: str, values: Array) -> None:
        """Point out numbers that may stand for something else."""
        least = np.fmin.reduce(values)
        if least in (-99, -999, -9999, -99999) and not ((values > least) & (values < least / 2)).any():
            self.notes.append(f"{least:.0f} in {name!r} was read as a number. If it means missing, write NA instead.")
        if re.search(r"(?i)(\b|_)(date|day|datum|time)(\b|_)", name) and ((values > 20_000) & (values < 60_000)).all():
            self.notes.append(f"{name!r} was read as numbers. If they are a spreadsheet's dates, day 0 is 1899-12-30.")

    def _by_hand(self, cells: Cells) -> bool:
        """Whether a sheet has texts among its numbers. Each was typed by itself, and says little about the others."""
        return self.grid.sep is None and cells.stored > 0

    def _settled(self, name: str, cells: Cells, marks: list[str]) -> str:
        """The decimal mark, of those that fit the column. It matters for texts such as 1.234."""
        point, comma = np.abs(cells.readings["."]), np.abs(cells.readings[","])
        differ = (point < comma) | (point > comma)
        if not differ.any():
            return marks[0]
        pointed = all("," not in text for text in cells.texts)
        if pointed and self.grid.sep == "," and self.mark != "," and "." in marks:
            return "."
        mark = marks[0] if len(marks) == 1 else self.mark or ("." if pointed and self.grid.sep != ";" else None)
        thousands = point > comma if mark == "." else point < comma
        k = int((thousands if thousands.any() else differ).argmax())
        if len(marks) == 1 and not thousands.any():
            return marks[0]
        grouped = (text for text in cells.texts if text.count(",") + text.count(".") > 1)
        if not mark or (self._by_hand(cells) and thousands.any() and shown_mark(grouped) != mark):
            raise WilksError(
                f"In column {name!r}, {self._example(cells, k)} could have a decimal mark or a thousands separator. "
                "Say which mark is decimal with --decimal."
            )
        self.notes.append(
            f"In {name!r}, {cells.texts[k]!r} was read as {spelling(cells.readings[mark][k])}; see --decimal."
        )
        return mark

    def _one_unit(self, name: str, cells: Cells, present: Array) -> bool:
        """Whether the numbers are on one scale. Only a currency may be left off some of them."""
        units = {found.unit for found, there in zip(cells.numerals, present) if there}
        named = sorted(units - {""})
        bare = "" in units or cells.stored > 0
        if len(named) > 1 or (named and bare and not is_currency(named[0])):
            self.notes.append(f"{name!r} stays text, because its units differ: {listing(named + ['none'] * bare)}.")
            return False
        if named:
            self.units[name] = named[0]
            self.notes.append(f"{name!r} is in {named[0]}: 5 {named[0]} is read as 5.")
        return True

    def _dates(self, name: str, cells: Cells) -> Array | None:
        sample = [text for text in cells.texts[:50] if not is_absent(text)]
        if cells.stored or sum(map(is_date, sample)) <= len(sample) / 2:
            return None
        present = np.flatnonzero([not is_absent(text) for text in cells.texts])
        assumed: list[str] = []
        dates = as_dates([cells.texts[k] for k in present], name, self.layout.dates, assumed)
        if (failed := np.isnat(dates)).any():
            self._stays_text(name, cells, present[failed.argmax()], "date")
            return None
        self.notes += assumed
        by_text = np.full(len(cells.texts) + 1, "NaT", dates.dtype)
        by_text[present] = dates
        return by_text[cells.codes]

    def _booleans(self, name: str, cells: Cells) -> Any:
        if cells.stored or not all(text.lower() in _TRUTHS or text in SHEET_ERRORS for text in cells.texts):
            return None
        truths = pd.array([_TRUTHS.get(text.lower()) for text in cells.texts], "boolean")
        truths = truths.take(cells.codes, allow_fill=True)
        return truths if truths.isna().any() else truths.to_numpy(bool)

    def _labels(self, name: str, cells: Cells) -> Any:
        if cells.stored:
            codes, numbers = pd.factorize(cells.numbers)
            codes = np.where(codes < 0, cells.codes, codes + len(cells.texts))
            cells = Cells(cells.numbers, codes, cells.texts + [spelling(number) for number in numbers])
        labels = usual_spellings(cells.texts, cells.counts, name, self.layout.keep_case, self.notes)
        levels = pd.Series([None if label in SHEET_ERRORS else label for label in labels] + [None, ""])
        return levels.array.take(np.where(cells.codes < 0, len(labels), cells.codes))

    def _stays_text(self, name: str, cells: Cells, culprit: int, kind: str) -> None:
        self.notes.append(f"{name!r} stays text, because {self._example(cells, culprit)} is no {kind} like the rest.")

    def _example(self, cells: Cells, text: int) -> str:
        return f"{cells.texts[text][:40]!r} in {self.grid.place(int(self.lines[np.argmax(cells.codes == text)]))}"


def is_long_identifier(text: str) -> bool:
    """Whether the text has more digits than a float can keep apart."""
    return len(text) > 15 and text.isdigit()


def _whole(values: Array) -> bool:
    return bool((np.abs(values) < 2**53).all() and (values == np.rint(values)).all())

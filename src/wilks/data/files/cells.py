"""A column before it has a type: the numbers that a library has read, and the distinct texts of the other cells."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from wilks.core.arrays import Array
from wilks.data.files.grid import MISSING, Cell, is_absent
from wilks.data.files.numbers import Numeral, is_number, numeral


@dataclass(frozen=True)
class Cells:
    """One entry a row in ``numbers`` and in ``codes``. An empty cell has neither a number nor a text."""

    numbers: Array  # NaN where there is none
    codes: Array  # into texts; -1 where there is none
    texts: list[str]

    @classmethod
    def of(cls, cells: Sequence[Cell]) -> Cells:
        """From the cells of one column."""
        place: dict[str, int] = {}
        codes = [place.setdefault(c, len(place)) if isinstance(c, str) and c not in MISSING else -1 for c in cells]
        numbers = [np.nan if isinstance(cell, str) else cell for cell in cells]
        return cls(np.array(numbers, float), np.array(codes, np.int32), list(place))

    @classmethod
    def of_series(cls, column: pd.Series) -> Cells:
        """From a column that pandas has read, as numbers or as text."""
        if column.dtype.kind in "iuf":
            return cls(column.to_numpy(float), np.broadcast_to(np.int32(-1), len(column)), [])
        codes, found = (
            (column.array.codes, column.array.categories) if column.dtype == "category" else column.factorize()
        )
        distinct = cls.of([text.strip() for text in found.tolist()])
        return cls(np.broadcast_to(np.nan, len(column)), np.append(distinct.codes, np.int32(-1))[codes], distinct.texts)

    @classmethod
    def joined(cls, parts: Sequence[Cells]) -> Cells:
        """One part under the other."""
        place: dict[str, int] = {}
        codes = [
            np.array([*(place.setdefault(text, len(place)) for text in part.texts), -1], np.int32)[part.codes]
            if part.texts
            else part.codes
            for part in parts
        ]
        return cls(np.concatenate([part.numbers for part in parts]), np.concatenate(codes), list(place))

    def take(self, rows: Array) -> Cells:
        """Some of the rows, with only the texts that occur in them."""
        some = replace(self, numbers=self.numbers[rows], codes=self.codes[rows])
        occurs = some.counts > 0
        renumbered = np.r_[np.cumsum(occurs) - 1, -1][some.codes]
        return Cells(some.numbers, renumbered, [text for text, kept in zip(self.texts, occurs) if kept])

    def spread(self, by_text: Array) -> Array:
        """Each row's number: the one that it holds, or the one given for its text."""
        values = self.numbers.copy()
        values[self._written] = by_text[self.codes[self._written]]
        return values

    @cached_property
    def _written(self) -> Array:
        return np.flatnonzero(self.codes >= 0)

    @cached_property
    def counts(self) -> Array:
        """How many rows have each text."""
        return np.bincount(self.codes[self._written], minlength=len(self.texts))

    @cached_property
    def stored(self) -> int:
        """How many rows hold a number that needs no reading."""
        return len(self.numbers) - int(np.count_nonzero(np.isnan(self.numbers)))

    @cached_property
    def numeric(self) -> bool:
        """Whether at least half of the cells that say something are numbers, judged by a sample of the texts."""
        if self.stored > len(self.numbers) / 2:
            return True
        step = len(self.texts) // 50 + 1
        votes = [0 if is_absent(text) else 1 if is_number(text) else -1 for text in self.texts[::step]]
        return bool(self.stored or 1 in votes) and self.stored + step * np.dot(votes, self.counts[::step]) >= 0

    @cached_property
    def numerals(self) -> list[Numeral]:
        """Each text, read as a number."""
        return [numeral(text) for text in self.texts]

    @cached_property
    def readings(self) -> dict[str, Array]:
        """For each decimal mark, what each text is worth."""
        return {mark: np.array([found[k] for found in self.numerals], float) for k, mark in enumerate(".,")}

    def rough_numbers(self, mark: str | None) -> Array:
        """Each row's number or NaN, under the decimal mark that fits most texts; ``mark`` wins a tie."""
        best = max(self.readings, key=lambda way: (np.isfinite(self.readings[way]).sum(), way == mark))
        return self.spread(self.readings[best])

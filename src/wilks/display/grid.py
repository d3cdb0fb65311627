"""Any table of results, ready to be shown or exported as a fit's summary is."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from wilks.core.arrays import blocks
from wilks.core.plain import plain
from wilks.display import export, text
from wilks.errors import listing

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False)
class Grid:
    """A data frame. If it is ``indexed``, the index is shown as its first columns."""

    frame: pd.DataFrame
    title: str = ""
    indexed: bool = True

    def rows(self) -> list[list[Any]]:
        """The values, header first."""
        names = [name or "" for name in self.frame.index.names]
        flat = self.frame.reset_index(names=names, drop=not self.indexed, allow_duplicates=True)
        columns = [column.astype(object).where(column.notna(), None).tolist() for _, column in flat.items()]
        return [list(map(str, flat.columns)), *map(list, zip(*columns))]

    def cells(self) -> list[list[str]]:
        """The values as text, header first."""
        return [[_cell(value) for value in row] for row in self.rows()]

    def to_csv(self) -> str:
        """With every digit."""
        parts = (replace(self, frame=self.frame.iloc[some]).rows()[1:] for some in blocks(len(self.frame)))
        return "".join([export.as_csv(replace(self, frame=self.frame.head(0)).rows()), *map(export.as_csv, parts)])

    def to_markdown(self) -> str:
        """As it is printed."""
        return export.as_markdown(self.cells())

    def to_latex(self) -> str:
        """As it is printed."""
        return export.as_latex(self.cells())

    def to_dict(self) -> dict[str, Any]:
        """Plain values for JSON: an object for each row."""
        header, *rows = self.rows()
        return {"rows": plain([dict(zip([name or "name" for name in header], row)) for row in rows])}

    def __repr__(self) -> str:
        return text.render([self.title] * bool(self.title), self.cells(), [], [])


def described(table: pd.DataFrame) -> pd.DataFrame:
    """A row for each column: its kind, how many values are missing, and its range or its commonest labels."""
    import pandas as pd

    def row(column: pd.Series) -> tuple[str, int, str]:
        kind = {"M": "dates", "m": "durations", "b": "yes or no", "O": "labels"}.get(column.dtype.kind, "numbers")
        present, missing = column.dropna(), int(column.isna().sum())
        if kind in ("labels", "yes or no") or present.empty:
            return kind, missing, listing([str(label)[:30] for label in present.value_counts().index], most=5)
        return kind, missing, f"{_cell(present.min())} to {_cell(present.max())}"

    rows = [row(column) for _, column in table.items()]
    return pd.DataFrame(rows, pd.Index(table.columns, name="column"), ["kind", "missing", "values"])


def _cell(value: Any) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    return f"{value:.6g}" if isinstance(value, float) else str(value).removesuffix("+00:00").removesuffix(" 00:00:00")

"""The table of a sparse fit, which has two estimates and prints only the rows that matter."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from wilks.display import html, text
from wilks.display.summary import Summary, rounded


@dataclass(frozen=True, repr=False)
class Abridged(Summary):
    """A summary that exports every row, and prints those that are named in ``shown``."""

    #: The estimates to which the intervals belong. Those of the sets are penalised.
    unshrunk: tuple[float, ...] = ()
    shown: frozenset[str] = frozenset()
    #: Says what is not printed.
    omitted: str = ""

    def columns(self) -> dict[str, list[Any]]:
        found = super().columns()
        return {"estimate": found["estimate"], "unshrunk": list(self.unshrunk)} | found

    def cells(self) -> list[list[str]]:
        header, *rows = super().cells()
        return [[header[0], "penalised", *header[2:]], *rows]

    def _parts(self) -> tuple[Any, Any, Any, Any]:
        rows = [k for k, found in enumerate(self.sets) if found.name in self.shown]
        sets, unshrunk = tuple(self.sets[k] for k in rows), tuple(self.unshrunk[k] for k in rows)
        some = replace(self, sets=sets, p_values=tuple(self.p_values[k] for k in rows), unshrunk=unshrunk)
        column = ["unshrunk", *(rounded(value, found.se) for value, found in zip(unshrunk, sets))]
        cells = [[*row[:2], cell, *row[2:]] for row, cell in zip(some.cells(), column)]
        return self.heading(), cells, [*some.footing(), *filter(None, [self.omitted])], self.notes

    def __repr__(self) -> str:
        return text.render(*self._parts())

    def _repr_html_(self) -> str:
        return html.render(*self._parts())

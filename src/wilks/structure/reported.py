"""The report of a hidden structure: its printout and its picture, under a sentence on the method."""

from __future__ import annotations

import abc
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from wilks.data.writing import PathLike
from wilks.display.report import Page, Report, Table
from wilks.errors import Note
from wilks.inference.intervals import checked_level
from wilks.results.recipe import Arguments
from wilks.results.shown import Shown, noted_page

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def call_of(function: str, data: str, options: Mapping[str, Any]) -> str:
    """Python that repeats a call, without the options that were left at None."""
    given = Arguments.of(None, None, {name: value for name, value in options.items() if value is not None})
    parts = [data, *(f"{name}={value}" for name, value in given.recipe().options.items())]
    return f"import wilks\n\nfound = wilks.{function}({', '.join(parts)})"


class Reported(Shown):
    """A result with one table and one plot."""

    _METHOD: ClassVar[str]
    _CAPTION: ClassVar[str]
    _call: str

    @abc.abstractmethod
    def plot(self, *, ax: Axes | None = None) -> Axes:
        """Draw it."""

    def report(self, path: PathLike | None = None, *, title: str | None = None) -> Report:
        """One self-contained HTML page, which is written if there is a ``path``."""
        return self._page(title).write(path)

    def _findings(self, level: float) -> list[str]:
        return []

    def _draw(self, ax: Axes, level: float) -> Axes:
        return self.plot(ax=ax)

    def _page(self, title: str | None, level: float = 0.95, earlier: Sequence[Note] = ()) -> Page:
        """``earlier`` holds the notes on reading a file."""
        heading, cells, footing = self._parts()
        findings, notes = [*self._findings(level), *footing], [*earlier, *self.notes]
        tables, plots = [Table("The result", cells)], {self._CAPTION: lambda ax: self._draw(ax, level)}
        return noted_page(heading, title, findings, notes, tables, plots, [self._METHOD], self._call)


class ReportedAtLevel(Reported):
    """The same, for one whose intervals are made on demand."""

    def report(self, path: PathLike | None = None, *, level: float = 0.95, title: str | None = None) -> Report:
        """One self-contained HTML page, which is written if there is a ``path``."""
        checked_level(level)
        return self._page(title, level).write(path)

"""Printing and reports for results that are no table of parameters, such as a curve or a learner."""

from __future__ import annotations

import abc
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from wilks.display import html, text
from wilks.display.report import Page, Table, pictures
from wilks.errors import Note

#: A heading, cells with the header first, and a footing.
Parts = tuple[list[str], list[list[str]], list[str]]


class Shown(abc.ABC):
    """A result that prints as a table, in a terminal or a notebook."""

    notes: tuple[Note, ...]

    @abc.abstractmethod
    def _parts(self) -> Parts: ...

    def __repr__(self) -> str:
        return text.render(*self._parts(), self.notes)

    def _repr_html_(self) -> str:
        return html.render(*self._parts(), self.notes)


def noted_page(
    heading: Sequence[str],
    title: str | None,
    findings: Sequence[str],
    notes: Sequence[Note],
    tables: Sequence[Table],
    plots: Mapping[str, Callable[[Any], Any]],
    methods: Sequence[str],
    call: str,
) -> Page:
    """A report under the heading's first two lines. Serious notes are its cautions, and the rest join the findings."""
    findings = [*findings, *(note for note in notes if not note.serious)]
    cautions, calls = [note for note in notes if note.serious], [("In Python, with the same data:", call)]
    return Page(title or heading[0], heading[1], findings, cautions, tables, pictures(plots), None, methods, calls)


def number(value: float) -> str:
    """Four digits, or nothing for NaN."""
    return "" if value != value else f"{value:,.0f}" if 1e4 <= abs(value) < 1e9 else f"{value:#.4g}".removesuffix(".")


def percent(share: float) -> str:
    """As in '95%'."""
    return f"{100 * share:.6g}%"

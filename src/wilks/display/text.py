"""A summary for the terminal."""

from __future__ import annotations

import re
import textwrap
import unicodedata
from collections.abc import Sequence

from wilks.display.export import numeric_columns

_WIDTH = 100
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def printable(words: str) -> str:
    """``words`` with control characters escaped, so that a column's name cannot steer the terminal."""
    return words if words.isprintable() else _CONTROL.sub(lambda found: repr(found[0])[1:-1], words)


def _width(cell: str) -> int:
    if cell.isascii():
        return len(cell)
    return sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF") for c in cell)


def render(heading: Sequence[str], cells: Sequence[Sequence[str]], footing: Sequence[str], notes: Sequence[str]) -> str:
    """Aligned columns between a heading and wrapped paragraphs."""
    rows = [[printable(cell) for cell in row] for row in cells]
    widths, numeric = [max(map(_width, column)) for column in zip(*rows)], numeric_columns(rows)

    def line(row: Sequence[str]) -> str:
        gaps = [" " * (width - _width(cell)) for cell, width in zip(row, widths)]
        return "  ".join(gap + cell if right else cell + gap for cell, gap, right in zip(row, gaps, numeric)).rstrip()

    def wrapped(words: str, first: str = "") -> str:
        return textwrap.fill(
            printable(words), _WIDTH, initial_indent=first, subsequent_indent="  ", break_on_hyphens=False
        )

    parts = [map(wrapped, heading), map(line, rows), map(wrapped, footing), (wrapped(note, "* ") for note in notes)]
    return "\n\n".join(block for part in parts if (block := "\n".join(part)))

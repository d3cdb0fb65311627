"""Tables as CSV, Markdown and LaTeX, in which the user's text stays text."""

from __future__ import annotations

import csv
import io
import math
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Protocol

from wilks.data.writing import PathLike, write
from wilks.errors import WilksError

_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "|": r"\textbar{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "`": r"\textasciigrave{}",
}
_FORMULA = re.compile(r"(^|[;\t\r\n])(?=\s*[-=+@＝＋－＠])")
_NUMBER = re.compile(r"(?P<below><)?(?P<digits>-?[\d.]+|-?inf)(e(?P<power>[-+]\d+))?")


class Exportable(Protocol):
    """A table with the three forms."""

    def to_csv(self) -> str: ...
    def to_markdown(self) -> str: ...
    def to_latex(self) -> str: ...


def form_of(path: PathLike) -> str:
    """The name of the method that gives what a file's suffix asks for."""
    forms = {".csv": "to_csv", ".md": "to_markdown", ".tex": "to_latex"}
    if (suffix := Path(path).suffix.lower()) not in forms:
        raise WilksError(f"A table is exported to a file that ends in .csv, .md or .tex, not to {str(path)!r}.")
    return forms[suffix]


def export(table: Exportable, path: PathLike) -> None:
    """Write a table. A CSV file with letters beyond ASCII gets the mark by which Excel knows UTF-8."""
    text = getattr(table, form := form_of(path))()
    write(path, "\ufeff" * (form == "to_csv" and not text.isascii()) + text)


def as_csv(rows: Iterable[Sequence[Any]]) -> str:
    """Numbers keep every digit. Text that a spreadsheet would take for a formula gets an apostrophe in front."""

    def cell(value: Any) -> Any:
        if isinstance(value, str):
            return _FORMULA.sub(lambda found: found[1] + "'", value)
        return "" if value is None or (isinstance(value, float) and math.isnan(value)) else value

    csv.writer(text := io.StringIO(), lineterminator="\n").writerows([map(cell, row) for row in rows])
    return text.getvalue()


def numeric_columns(cells: Sequence[Sequence[str]]) -> list[bool]:
    """Which columns hold nothing but numbers, and so are aligned to the right. The first holds names."""
    columns = list(zip(*cells))
    return [bool(k) and all(c in ("", "-") or _NUMBER.fullmatch(c) for c in v[1:]) for k, v in enumerate(columns)]


def as_markdown(cells: Sequence[Sequence[str]]) -> str:
    """A pipe table, header first."""

    def escaped(cell: str) -> str:
        return re.sub(r"[\\`*_\[\]<>|$&~]", r"\\\g<0>", " ".join(cell.split()))

    rule = ["---:" if right else "---" for right in numeric_columns(cells)]
    header, *body = ([escaped(cell) for cell in row] for row in cells)
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, rule, *body))


def as_latex(cells: Sequence[Sequence[str]]) -> str:
    """A tabular that needs no package, header first."""
    numeric = numeric_columns(cells)

    def escaped(cell: str, number: bool) -> str:
        if not (number and (found := _NUMBER.fullmatch(cell))):
            return "".join(_LATEX.get(character, character) for character in " ".join(cell.split()))
        power = rf" \times 10^{{{int(found['power'])}}}" if found["power"] else ""
        return "$" + (found["below"] or "") + found["digits"].replace("inf", r"\infty") + power + "$"

    header, *body = (" & ".join(map(escaped, row, numeric)) + r" \\" for row in cells)
    sides = "".join("r" if right else "l" for right in numeric)
    return "\n".join(
        [rf"\begin{{tabular}}{{{sides}}}", r"\hline", header, r"\hline", *body, r"\hline", "\\end{tabular}\n"]
    )

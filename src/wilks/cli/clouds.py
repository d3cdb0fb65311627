"""What the commands for hidden structure share. It is imported only when one of them runs."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from wilks.cli.answer import Answer
from wilks.cli.models import named_columns
from wilks.cli.options import File
from wilks.display.grid import Grid
from wilks.errors import Note, WilksError, listing


def with_gaps(table: Any) -> Any:
    """In a file of one column, a missing step is a blank line, which the reader passes over."""
    if len(table.columns) == 1 and table.index.name == "line" and (table.index.diff() == 1).any():
        return table.reindex(range(table.index[0], table.index[-1] + 1))
    return table


def read(
    file: str, layout: File, names: Sequence[str], label: str | None = None, *, steps: bool = False
) -> tuple[Any, list[Note]]:
    """The label's column and the named ones, or else all that hold numbers; and the notes on reading them.

    With ``steps``, the rows are those of a series, so a gap keeps its place.
    """
    wanted = [*filter(None, [label]), *names]
    table = named_columns(file, layout, wanted, others=not names)
    table, notes = with_gaps(table) if steps else table, list(table.attrs["notes"])
    if names:
        return table[wanted], notes
    if text := [name for name in table if name != label and table[name].dtype.kind not in "biuf"]:
        if len(text) + len(wanted) == table.shape[1]:
            raise WilksError(f"This command needs columns of numbers, but finds none among {listing(text)}.")
        notes.append(Note("columns", f"Left out, since not numbers: {listing(text)}.", False))
    return table.drop(columns=text), notes


def answer(found: Any, notes: Sequence[Note], values: dict[str, Any], table: Grid, level: float = 0.95) -> Answer:
    """A result's printout, table, plot and report, after the ``notes`` on reading its file."""
    draw, page = partial(found._draw, level=level), partial(found._page, None, level, notes)
    return Answer([replace(found, notes=())], values, table, [*notes, *found.notes], draw=draw, page=page)

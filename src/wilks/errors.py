"""How wilks tells users that something is wrong: errors, warnings and notes."""

from __future__ import annotations

import contextlib
import difflib
import math
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from numbers import Integral
from typing import Any, NamedTuple, Self, TypeGuard

_QUIET = ContextVar("quiet", default=False)


class WilksError(ValueError):
    """Input that must change before wilks can go on. The message names the cause and the remedy."""


class UnknownName(WilksError):
    """A name that is not among those that there are."""

    #: What kind of thing it should have named.
    what = ""


class NotInMemory(WilksError):
    """A call that needs every row, on a fit that read its rows a part at a time."""

    def __str__(self) -> str:
        return (
            "This needs every row in memory, and the table was fitted a part at a time. Use table(), interval(), "
            "test() or predict(new), or fit a sample of the rows."
        )


class WilksWarning(UserWarning):
    """A result that needs attention. The same text stays in the fit's ``notes``."""


class Note(str):
    """A finding in plain words. ``kind`` names it for programs; a ``serious`` one is also warned of."""

    kind: str
    serious: bool

    def __new__(cls, kind: str, text: str, serious: bool = True) -> Self:
        note = super().__new__(cls, text)
        note.kind, note.serious = kind, serious
        return note

    def __reduce__(self) -> tuple[type[Note], tuple[str, str, bool]]:
        return Note, (self.kind, str(self), self.serious)


def warn(notes: Iterable[str]) -> None:
    """One warning for all the serious notes, pointing at the user's own line."""
    if not _QUIET.get() and (serious := [note for note in notes if getattr(note, "serious", False)]):
        frame, level = sys._getframe(), 1
        while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] == "wilks":
            frame, level = frame.f_back, level + 1
        warnings.warn("\n".join(serious), WilksWarning, stacklevel=level)


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """Give no `WilksWarning` from this thread. The filters of ``warnings`` belong to all threads."""
    token = _QUIET.set(True)
    try:
        yield
    finally:
        _QUIET.reset(token)


class RowNames(NamedTuple):
    """How messages refer to a row: by its count from 1, and by the label that the user's data give it."""

    #: Each row's position in the user's data, if some were left out.
    positions: Any = None
    labels: Any = None
    word: str = "index"

    def __call__(self, row: Any) -> str:
        position = int(row if self.positions is None else self.positions[row])
        return f"row {position + 1} ({self.word} {position if self.labels is None else self.labels[position]})"

    def how_many(self, count: int) -> str:
        """Write how many of the user's rows have a fault that was found in ``count`` of these."""
        return counted(count, "row")


def is_whole(value: Any, least: float, most: float = math.inf) -> TypeGuard[int]:
    """Whether an option is an integer in this range. True and False are not."""
    return isinstance(value, Integral) and not isinstance(value, bool) and bool(least <= int(value) <= most)


def listing(items: Iterable[object], *, most: int = 8, last: str = "and") -> str:
    """Quote items and join them as in a sentence, cutting a long list short."""
    words = [repr(str(item)) if isinstance(item, str) else str(item) for item in items]
    if len(words) > most:
        words[most - 1 :] = [f"{len(words) - most + 1} more"]
    return f"{', '.join(words[:-1])} {last} {words[-1]}" if len(words) > 1 else "".join(words)


def counted(count: float, noun: str) -> str:
    """Write '1 row' or '1,200 rows'."""
    return f"{count:,.0f} {noun}{'' if count == 1 else 's'}"


def unknown(what: str, name: object, known: Iterable[str]) -> WilksError:
    """The error for a name that is not among ``known``, with the nearest one suggested."""
    by_lower_case = {str(option).lower(): option for option in known}
    nearest = difflib.get_close_matches(str(name).lower(), by_lower_case, n=1)
    hint = f" Did you mean {by_lower_case[nearest[0]]!r}?" if nearest else ""
    choices = listing(by_lower_case.values(), most=16, last="or")
    error = UnknownName(f"There is no {what} {name!r}.{hint} Choose from {choices}.")
    error.what = what
    return error

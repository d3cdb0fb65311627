"""Long runs of refits: in batches of bounded size, on any executor, with a checkpoint and a progress bar.

Batches depend on the size of the job alone, and every draw has its own generator. So where a batch runs, and
whether it was read back from a file, changes no result.
"""

from __future__ import annotations

import contextlib
import functools
import sys
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple, Protocol

import numpy as np

from wilks.core.arrays import Array, blocks, stacked
from wilks.core.settings import IN_POOL, setting
from wilks.core.workers import Item, Result, checked_executor, mapped
from wilks.errors import Note

#: A batch holds about this many numbers, so that a draw of this size gets one to itself.
ALONE = 2_000_000
_MOST_DRAWS = 1000
_PATIENCE = 1.0
Work = Callable[[slice], Sequence[Array]]


class Record(Protocol):
    """The batches of one call that are done. The call makes the same steps each time, numbered from 0."""

    def next_step(self, work: Work, parts: Sequence[slice]) -> dict[int, list[Array]]:
        """Begin a step, and give the results of those parts that are done, by their first draws."""

    def add(self, part: slice, result: Sequence[Array]) -> None:
        """Keep a result of the current step."""


class _Place(NamedTuple):
    executor: Any = None
    record: Record | None = None


_PLACE = ContextVar("place", default=_Place())  # noqa: B039 (immutable)


def running(given: Any, record: Record | None = None) -> contextlib.AbstractContextManager[Any]:
    """Within this, refits go to the given executor, or without one to that of an enclosing call."""
    return setting(_PLACE, _Place(executor() if given is None else checked_executor(given), record))


def executor() -> Any:
    """The one that the running call was given, if any."""
    return _PLACE.get().executor


def spread(work: Work, count: int, rows: int, label: str) -> Generator[tuple[slice, Sequence[Array]], None, None]:
    """Each batch of ``count`` draws of about ``rows`` numbers, in order, with its arrays. ``work`` changes nothing."""
    record, parts = _PLACE.get().record, _cut(count, rows)
    known = {} if record is None else record.next_step(functools.partial(_unshared, work), parts)
    with contextlib.closing(_placed(work, [part for part in parts if part.start not in known])) as fresh:
        for part in _watched(parts, label):
            if (result := known.get(part.start)) is None:
                result = list(next(fresh))
                if record is not None:
                    record.add(part, result)
            yield part, result


def gathered(work: Work, count: int, rows: int, label: str) -> list[Array]:
    """The arrays of all those batches, joined."""
    return stacked([result for _, result in spread(work, count, rows, label)])


def until_interrupted(work: Work, count: int, rows: int, label: str, noun: str) -> tuple[Array, list[Note]]:
    """The same for one array. After Ctrl-C it holds the batches so far, and comes with a note."""
    found = []
    try:
        for _, (values,) in spread(work, count, rows, label):
            found.append(values)
    except KeyboardInterrupt:
        if not found:
            raise
    done = sum(map(len, found))
    text = f"Stopped after {done:,} of {count:,} {noun}, which are kept."
    return np.concatenate(found), [Note("interrupted", text)] * (done < count)


def each(work: Callable[[Item], Result], items: Sequence[Item], label: str) -> list[Result]:
    """Any results, for items that take long. They are not recorded."""
    return [result for _, result in zip(_watched(blocks(len(items), 1), label), _placed(work, items))]


def batches(count: int, rows: int, label: str) -> Iterator[slice]:
    """The same batches, for work that stays here."""
    return _watched(_cut(count, rows), label)


def _cut(count: int, rows: int) -> list[slice]:
    return blocks(count, min(ALONE // max(rows, 1), _MOST_DRAWS))


def _placed(work: Callable[[Item], Result], items: Sequence[Item]) -> Generator[Result, None, None]:
    return mapped(functools.partial(_unshared, work), items, executor())


def _unshared(work: Callable[[Item], Result], item: Item) -> Result:
    """Any run within a batch is part of that batch."""
    with setting(_PLACE, _Place()):
        return work(item)


def _watched(parts: Sequence[slice], label: str) -> Iterator[slice]:
    """A terminal gets a bar once they have taken a second."""
    began, bar = time.monotonic(), None
    with contextlib.ExitStack() as stack:
        for part in parts:
            if bar is None and time.monotonic() - began > _PATIENCE and not IN_POOL.get() and sys.stderr.isatty():
                bar = stack.enter_context(_bar())
                task = bar.add_task(label, total=parts[-1].stop)
            if bar is not None:
                bar.update(task, completed=part.start)
            yield part


def _bar() -> Any:
    from rich.console import Console
    from rich.progress import Progress

    return Progress(console=Console(stderr=True), transient=True)

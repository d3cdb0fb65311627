"""Long runs, in batches of bounded size and with a progress bar."""

from __future__ import annotations

import contextlib
import sys
import time
from collections.abc import Iterator
from typing import Any

from wilks.core.arrays import blocks

_CELLS = 2_000_000
_PATIENCE = 1.0


def batches(count: int, rows: int, label: str) -> Iterator[slice]:
    """Slices of ``count`` draws of about ``rows`` numbers each. A terminal gets a bar once they have taken a second."""
    began, bar = time.monotonic(), None
    with contextlib.ExitStack() as stack:
        for some in blocks(count, min(_CELLS // max(rows, 1), 2000)):
            if bar is None and time.monotonic() - began > _PATIENCE and sys.stderr.isatty():
                bar = stack.enter_context(_bar())
                task = bar.add_task(label, total=count)
            if bar is not None:
                bar.update(task, completed=some.start)
            yield some


def _bar() -> Any:
    from rich.console import Console
    from rich.progress import Progress

    return Progress(console=Console(stderr=True), transient=True)

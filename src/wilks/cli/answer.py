"""Giving a command's result back: as text or JSON, and in the files that were asked for."""

from __future__ import annotations

import contextlib
import functools
import json
import os
import shlex
import sys
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from wilks.cli.options import COMMAND, NOT_CONVERGED, Intervals, Output, as_options
from wilks.data.writing import write
from wilks.display import export, report
from wilks.display.grid import Grid
from wilks.display.text import printable
from wilks.errors import WilksError, WilksWarning
from wilks.inference.runs import running

_MOST_PRINTED = 50
_CONNECTING = 10


@dataclass(frozen=True)
class Answer:
    """What a command found."""

    #: Printed one after another.
    shown: Sequence[Any]
    values: dict[str, Any]
    table: export.Exportable | None
    notes: Sequence[str] = ()
    code: int = 0
    #: What --plot draws on an axes.
    draw: Callable[[Any], Any] | None = None
    #: The page for --report, of a result that is not a fit.
    page: Callable[[], report.Page] | None = None
    #: A fit and its table, for --report and --save; and the report's title and further results.
    fit: Any = None
    summary: Any = None
    method: str = "auto"
    title: str | None = None
    include: Sequence[Any] = ()

    @classmethod
    def of(cls, fit: Any, intervals: Intervals, output: Output) -> Answer:
        """A fit's table."""
        summary = fit.summary(intervals.level, intervals.method, cov=intervals.cov, seed=output.seed)
        method, draw = "wald" if intervals.cov else intervals.method, functools.partial(fit.plot, level=intervals.level)
        return replace(cls.saved(fit, summary), method=method, draw=lambda ax: draw(ax=ax))

    @classmethod
    def saved(cls, fit: Any, summary: Any = None) -> Answer:
        """A table that is already made, as a saved fit's is."""
        summary = summary or fit.summary()
        shown, code = [replace(summary, notes=())], NOT_CONVERGED * (not summary.converged)
        return cls(shown, summary.to_dict(), summary, summary.notes, code, fit=fit, summary=summary)

    def instead(self) -> Answer:
        """A failed fit's table, shown in place of what was asked. It must not be exported as if it were that."""
        return replace(self, table=None, notes=[*self.notes, "Without a finite optimum, only the fit itself is shown."])


def give(work: Callable[[], Answer], output: Output, *sources: str) -> int:
    """Do the work. Nothing is written or printed unless all of it succeeds."""
    _check_paths(output, sources)
    # A command has the process to itself, so it may hear every thread and overrule PYTHONWARNINGS for its own notes.
    with _cluster(output.scheduler) as client, running(client), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", WilksWarning)
        answer = work()
        writers = _writers(answer, output)
    for writer in writers:
        writer()
    warned = [line for one in caught if one.category is WilksWarning for line in str(one.message).splitlines()]
    notes = list(dict.fromkeys(map(str, (*answer.notes, *warned))))
    if output.json:
        print(json.dumps(answer.values | {"notes": notes}, indent=2, allow_nan=False), flush=True)
    else:
        _print("\n\n".join(_shown(one, output.export if one is answer.table else None) for one in answer.shown))
    _tell(notes)
    return answer.code


def _cluster(address: str | None) -> contextlib.AbstractContextManager[Any]:
    if address is None:
        return contextlib.nullcontext()
    try:
        from distributed import Client
    except ImportError:
        raise WilksError("--scheduler needs Dask. Install wilks with its extra, as in pip install '.[dask]'.") from None
    try:
        client = Client(address, timeout=_CONNECTING)
    except (OSError, ValueError) as error:
        raise WilksError(f"No Dask scheduler answers at {address}: {error}. Start one with 'dask scheduler'.") from None
    if not client.nthreads():
        _tell([f"The cluster has no workers yet. Refits will wait for one: dask worker {address}"])
    return client


def _shown(result: Any, exported: Path | None) -> str:
    """Of a long table that has gone to a file, just the first rows."""
    if not (exported and isinstance(result, Grid) and len(result.frame) > _MOST_PRINTED):
        return str(result)
    first = replace(result, frame=result.frame.head(_MOST_PRINTED))
    return f"{first}\n\nThe first {_MOST_PRINTED} of {len(result.frame):,} rows. All are in {exported}."


def _print(text: str) -> None:
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding), flush=True)


def _tell(notes: Iterable[str]) -> None:
    for note in notes:
        print(f"note: {printable(as_options(note))}", file=sys.stderr)


def _identity(source: str) -> Any:
    """What two names of one file share, even if one of them is standard input."""
    try:
        found = os.fstat(0) if source == "-" else os.stat(os.path.expanduser(source))
    except (OSError, ValueError):
        return os.path.abspath(source)
    return found.st_dev, found.st_ino


def _check_paths(output: Output, sources: Sequence[str]) -> None:
    """Refuse at once what would fail after the work, or would overwrite its input."""
    used = {_identity(source) for source in sources}
    for option in ("export", "report", "plot", "save"):
        if (given := getattr(output, option)) is None:
            continue
        path = os.path.realpath(os.path.expanduser(given))
        if _identity(path) in used:
            raise WilksError(f"--{option} would overwrite {given}, which this command also uses. Choose another name.")
        if (folder := os.path.isdir(path)) or not os.path.isdir(os.path.dirname(path)):
            raise WilksError(f"Cannot write {given}: {'it is a folder' if folder else 'there is no such folder'}.")
        used.add(_identity(path))
    if output.export:
        export.form_of(output.export)
    for option, suffixes in (("plot", (".png", ".svg", ".pdf")), ("report", (".html", ".htm")), ("save", (".json",))):
        if (
            (given := getattr(output, option))
            and given.suffix.lower() not in suffixes
            and (os.path.isfile(given) or not os.path.exists(given))
        ):
            raise WilksError(f"--{option} writes a file that ends in {' or '.join(suffixes)}, not {str(given)!r}.")


def _writers(answer: Answer, output: Output) -> list[Callable[[], None]]:
    for option, needed in (("report", answer.fit or answer.page), ("save", answer.fit), ("plot", answer.draw)):
        if getattr(output, option) and needed is None:
            raise WilksError(f"This command has nothing for --{option}. Leave it out.")
    writers: list[Callable[[], None]] = []
    if answer.fit and (output.report or output.save):
        saved = answer.fit._saved(answer.summary, answer.method)
    if path := output.report:
        page = (
            answer.page() if answer.page else answer.fit._page(saved, answer.title, answer.include, True, output.seed)
        )
        html = replace(page, calls=[("On the command line:", shlex.join(["wilks", *COMMAND.get()]))]).html()
        writers.append(lambda: write(path, html))
    if (image := output.plot) and answer.draw:
        picture = report.drawn(answer.draw, image.suffix[1:].lower() or "png")
        writers.append(lambda: write(image, picture))
    if output.save:
        writers.append(lambda: saved.save(output.save))
    if (file := output.export) and (table := answer.table):
        writers.append(lambda: export.export(table, file))
    return writers

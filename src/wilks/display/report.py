"""One HTML page that needs nothing else: no script, no font and no request."""

from __future__ import annotations

import base64
import contextlib
import functools
import html
import importlib.metadata
import importlib.resources
import io
import re
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from wilks.data.writing import PathLike, write
from wilks.display.export import numeric_columns
from wilks.errors import WilksError


class Table(NamedTuple):
    """Cells as text, header first, between lines of explanation."""

    title: str
    cells: Sequence[Sequence[str]]
    above: Sequence[str] = ()
    below: Sequence[str] = ()


class Picture(NamedTuple):
    """A plot as SVG."""

    caption: str
    svg: bytes


# matplotlib's parser of labels is shared by all threads.
_DRAWING = threading.RLock()
_RANDOM_NAME = re.compile(rb'(?:(?<=id=")|(?<=href="#)|(?<=url\(#))(?:[mph]|image|C\w+_)[0-9a-f]{10}\b')


def drawn(draw: Callable[[Any], Any], suffix: str = "svg") -> bytes:
    """The file of what ``draw`` puts on an axes. No window opens, and the same plot gives the same bytes."""
    from matplotlib.figure import Figure

    figure, file = Figure(figsize=(6.0, 4.2), layout="constrained"), io.BytesIO()
    undated = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}.get(suffix)
    with _DRAWING:
        draw(figure.add_subplot())
        figure.savefig(file, format=suffix, dpi=200, facecolor="white", metadata=undated)
    # matplotlib gives the markers and clip paths of an SVG random names.
    names: dict[bytes, bytes] = {}
    renamed = functools.partial(_RANDOM_NAME.sub, lambda found: names.setdefault(found[0], b"n%d" % len(names)))
    return renamed(file.getvalue()) if suffix == "svg" else file.getvalue()


def pictures(plots: Mapping[str, Callable[[Any], Any]]) -> list[Picture]:
    """Each plot under its caption, but for those that the result cannot give, as a failed fit has no intervals."""
    found = []
    for caption, draw in plots.items():
        with contextlib.suppress(WilksError):
            found.append(Picture(caption, drawn(draw)))
    return found


class Checks(NamedTuple):
    """A verdict, and for each check its name, whether it passed (None if it was not run) and what it found."""

    verdict: str
    rows: Sequence[tuple[str, bool | None, str]] = ()


class Report(str):
    """The page's HTML. A notebook shows it."""

    def __repr__(self) -> str:
        return f"<a report: {len(self):,} characters of HTML>"

    def _repr_html_(self) -> str:
        return f'<iframe sandbox srcdoc="{html.escape(self)}" style="width:100%;height:50em;border:0"></iframe>'


@dataclass(frozen=True)
class Page:
    """What a report says, in the order in which it says it."""

    title: str
    subtitle: str
    findings: Sequence[str]
    cautions: Sequence[str]
    tables: Sequence[Table]
    pictures: Sequence[Picture]
    checks: Checks | None
    methods: Sequence[str]
    #: Code that reproduces it, each with a word on where it runs.
    calls: Sequence[tuple[str, str]]

    def write(self, path: PathLike | None) -> Report:
        """The page, written if there is a path."""
        report = self.html()
        if path is not None:
            write(path, report)
        return report

    def html(self) -> Report:
        """The page, with all text escaped."""
        import jinja2

        source = importlib.resources.files(__package__).joinpath("report.html").read_text(encoding="utf-8")
        environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
        environment.filters.update(numeric=numeric_columns, base64=lambda data: base64.b64encode(data).decode())
        return Report(environment.from_string(source).render(page=self, version=importlib.metadata.version("wilks")))

"""What goes into a fit's report."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from wilks.display.grid import Grid
from wilks.display.report import Page, Table, pictures
from wilks.display.summary import Summary
from wilks.errors import WilksError, quietly
from wilks.inference.joint import Test
from wilks.inference.sets import ConfidenceSet
from wilks.results import wording
from wilks.results.check import Check
from wilks.results.saved import SavedFit
from wilks.results.signals import Limit, Significance

if TYPE_CHECKING:
    from wilks.results.estimates import Estimates, Plots
    from wilks.results.fit import Fit

_MOST_DRAWN, _MOST_ROWS = 12, 500
_LEGEND = "se is the standard error, df the degrees of freedom behind the interval, and p the p-value against zero."


def page(fit: SavedFit, title: str | None, include: Sequence[Any]) -> Page:
    """The parts that need no data."""
    summary = fit.summary()
    cautions: list[str] = [note for note in summary.notes if note.serious]
    if not summary.converged:
        cautions.insert(0, "The fit found no finite optimum. Do not rely on its estimates.")
    asked = f'{summary.level:g}, "{fit._method}"' * ((summary.level, fit._method) != (0.95, "auto"))
    found = Page(
        title=title or summary.title,
        subtitle=f"{summary.title}. " * bool(title) + summary.size(),
        findings=wording.findings(fit),
        cautions=cautions,
        tables=[Table("Estimates", _reordered(summary.cells()), summary.heading()[1:], [_LEGEND])],
        pictures=[],
        checks=None,
        methods=[*wording.methods(summary), *(note for note in summary.notes if not note.serious)],
        calls=[("In Python, with the same data:", f"{fit.recipe.program()}\nprint(fit.summary({asked}))")],
    )
    return functools.reduce(_with_result, include[::-1], found)


def full_page(
    fit: Estimates, saved: SavedFit, title: str | None, include: Sequence[Any], checks: bool, seed: Any
) -> Page:
    """The whole report."""
    summary, given = saved.summary(), next((result for result in include if isinstance(result, Check)), None)
    with quietly():  # the page shows every note
        found = page(saved, title, [*(result for result in include if result is not given), *fit._further(summary)])
        checked = given._for_report() if given else fit._checks(seed) if checks else None
        return replace(found, pictures=[*pictures(fit._plots(summary, saved._method)), *found.pictures], checks=checked)


def usual_plots(fit: Fit, summary: Summary, method: str) -> Plots:
    """The fit, and its intervals."""
    level, free = summary.level, [s.name for s in summary.sets if s.method not in ("fixed", "dropped")]
    names, methods = free[:_MOST_DRAWN], None if method == "auto" else [method, "auto"]
    first = f" for the first {len(names)} parameters" * (len(names) < len(free))
    return {
        "The data and the fit.": lambda ax: fit.plot(level=level, ax=ax),
        f"{100 * level:g}% intervals{first}, by several methods. Where they disagree, assumptions matter.": (
            lambda ax: fit.plot_intervals(names, methods=methods, level=level, ax=ax)
        ),
    }


def _reordered(cells: list[list[str]]) -> list[list[str]]:
    """The interval comes before se and df, where a phone shows it without scrolling."""
    return [[*row[:-6], *row[-4:-1], *row[-6:-4], row[-1]] for row in cells]


def _table(grid: Grid) -> Table:
    rows, shown = len(grid.frame), replace(grid, frame=grid.frame.head(_MOST_ROWS))
    return Table(grid.title, shown.cells(), [f"The first {_MOST_ROWS:,} of {rows:,} rows."] * (rows > _MOST_ROWS))


def _with_result(page: Page, result: Any) -> Page:
    """A further result: its findings come first, and its table and plot after the fit's own."""
    first, *rest = page.tables
    if hasattr(result, "columns") or isinstance(result, Grid):
        grid = result if isinstance(result, Grid) else Grid(result, "Further results")
        return replace(page, tables=[first, _table(grid), *rest])
    if not isinstance(result, Limit | Significance | Test | ConfidenceSet):
        raise WilksError(
            f"include= takes limits, significances, tests, intervals and tables, not {type(result).__name__}."
        )
    sentence, method, caption = wording.of_result(result)
    drawn = pictures({caption: lambda ax: result.plot(ax=ax)} if caption else {})  # type: ignore[union-attr]
    return replace(
        page,
        findings=[sentence, *page.findings],
        cautions=[*page.cautions, *(n for n in getattr(result, "notes", ()) if n.serious and n not in page.cautions)],
        pictures=[*drawn, *page.pictures],
        methods=[*page.methods, method],
    )

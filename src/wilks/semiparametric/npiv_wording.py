"""A structural curve in words and pictures."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from wilks.core.plain import plain
from wilks.display import report, text
from wilks.display.grid import Grid
from wilks.errors import counted
from wilks.results.shown import noted_page

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

    from wilks.semiparametric.npiv import StructuralCurve


def _heading(curve: StructuralCurve) -> list[str]:
    rule = "as given" if "size" in curve._arguments.options else "chosen by Lepski's rule"
    shape = "A line" if curve.size == 2 else f"A spline of {curve.size} knots"
    return [
        f"Nonparametric IV: {' '.join(curve._arguments.model.split())}",
        f"{counted(curve.n, 'row')}. {shape}, {rule}; {curve.band_size} knots for the band.",
        f"First-stage F = {curve.first_stage_f:.4g}; ill-posedness {curve.ill_posedness:.3g}.",
    ]


def _promise(level: float, uniform: bool, derivative: int = 0) -> str:
    where = "along the middle 98% of x at once" if uniform else "at each point alone"
    what = "slope" if derivative else "curve"
    return f"The band holds the true {what} {where}, with {100 * level:g}% confidence, if the instruments are valid."


def printed(
    curve: StructuralCurve,
    band: pd.DataFrame,
    level: float,
    *,
    uniform: bool,
    derivative: int = 0,
    notes: Sequence[str] = (),
    render: Callable[..., str] = text.render,
) -> str:
    """The heading, a band, the controls and the notes."""
    cells, footing = Grid(band, indexed=False).cells(), [_promise(level, uniform, derivative)]
    if not curve._controls:
        return render(_heading(curve), cells, footing, notes)
    controls = render(["Controls:"], Grid(curve.controls(level)).cells(), [], notes)
    return f"{render(_heading(curve), cells, footing, [])}\n\n{controls}"


def values(curve: StructuralCurve, band: pd.DataFrame, asked: dict[str, Any]) -> dict[str, Any]:
    """The settings, the controls, and an object for each point of a band that was ``asked`` for with these options."""
    named = ("n", "dropped", "response", "column", "size", "band_size", "ill_posedness", "first_stage_f", "notes")
    tables = {
        "table": Grid(band, indexed=False).to_dict()["rows"],
        "controls": curve.controls(asked["level"]).to_dict("index"),
    }
    return plain({name: getattr(curve, name) for name in named} | asked | tables)


def plot(curve: StructuralCurve, level: float, uniform: bool, derivative: int, ax: Axes | None) -> Axes:
    """The curve and its band, over the data."""
    from wilks.display.plots import canvas, marks

    band = curve.band(level=level, uniform=uniform, derivative=derivative)
    (x, estimate, lower, upper), ax, entries = band.to_numpy().T, canvas.axes(ax), []
    if derivative:
        ax.axhline(0, color=canvas.GREY, linewidth=0.8, zorder=1)
    else:
        entries.append(
            (marks.scatter(ax, *curve._rows, faint=True), "data" + ", less the controls" * bool(curve._controls))
        )
    words = f"{canvas.percent(level)} {'uniform' if uniform else 'pointwise'} band"
    entries.append((marks.line(ax, x, estimate, "fit"), "slope" if derivative else "structural curve"))
    entries.append((marks.band(ax, x, lower, upper, words), words))
    ax.set(xlabel=canvas.plain(curve.column), ylabel="slope of " * derivative + canvas.plain(curve.response))
    canvas.legend(ax, entries)
    return ax


def _findings(curve: StructuralCurve, level: float) -> list[str]:
    """These are about the whole curve, so they use its uniform band."""
    x, estimate, lower, upper = curve.band(level=level).to_numpy().T
    effect, band = f"{curve.column!r} changes {curve.response!r}", f"the {100 * level:g}% uniform band"
    first = (
        f"If the instruments are valid, {effect}: no constant fits inside {band}."
        if lower.max() > upper.min()
        else f"A constant fits inside {band}, so it does not show that {effect}."
    )
    low, high = (
        f"{estimate[k]:.4g} at {curve.column} = {x[k]:.4g}" for k in (np.argmin(estimate), np.argmax(estimate))
    )
    return [first, f"The estimate is lowest, {low}, and highest, {high}."]


def page(
    curve: StructuralCurve,
    band: pd.DataFrame,
    title: str | None,
    *,
    level: float,
    uniform: bool = True,
    derivative: int = 0,
) -> report.Page:
    """The report, with a band that was made with these options."""
    lines, cells = _heading(curve), Grid(band, indexed=False).cells()
    caption = f"The {'slope' if derivative else 'curve'} at some points"
    tables = [report.Table(caption, cells, lines[2:], [_promise(level, uniform, derivative)])]
    tables += [report.Table("Controls", Grid(curve.controls(level)).cells())] if curve._controls else []
    draw = functools.partial(curve.plot, level=level, uniform=uniform)
    plots = {
        "The structural curve. It need not follow the data.": lambda ax: draw(ax=ax),
        "Its slope.": lambda ax: draw(derivative=1, ax=ax),
    }
    methods = [
        "A natural cubic spline was fitted by two-stage least squares, with splines of the instruments.",
        "To allow for bias, the band spans the jackknife bands of two larger splines.",
    ]
    call = curve._arguments.recipe().program()
    return noted_page(lines, title, _findings(curve, level), curve.notes, tables, plots, methods, call)

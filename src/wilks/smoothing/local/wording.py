"""A smooth in words: its printout, its settings for JSON, and its report."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from wilks.core.plain import plain
from wilks.display import report
from wilks.display.grid import Grid
from wilks.errors import WilksError, counted, listing
from wilks.results.shown import Parts, noted_page

if TYPE_CHECKING:
    import pandas as pd

    from wilks.smoothing.local.smooth import Smooth

_DEGREES = {0: "constant", 1: "linear", 2: "quadratic", 3: "cubic"}
_RULES = {"cv": "chosen by cross-validation", "given": "as given", "adaptive": "overall, and adapted to each point"}


def target(smooth: Smooth) -> str:
    """What the curve is of."""
    if (quantile := smooth._options.quantile) is not None:
        return "median" if quantile == 0.5 else f"{quantile:g} quantile"
    return "probability" if smooth._options.family and smooth._options.family.name == "binomial" else "mean"


def _title(smooth: Smooth) -> str:
    options, shape = smooth._options, _DEGREES.get(smooth.degree, f"degree {smooth.degree}")
    kind = (
        f"{options.family.name} likelihood" if options.family else target(smooth) if options.quantile else "regression"
    )
    return f"Local {shape} {kind}: {smooth.response} ~ {' + '.join(smooth._axes.used_names)}"


def _bandwidth(smooth: Smooth) -> str:
    axes = smooth._axes
    sizes = [f"{h:.4g}{' days' * bool(axes.kinds[k])}" for k, h in zip(axes.used, smooth._fit.windows.bandwidth)]
    named = sizes if len(sizes) == 1 else [f"{size} for {name}" for size, name in zip(sizes, axes.used_names)]
    return f"{smooth.kernel.capitalize()} kernel, bandwidth {', '.join(named)}, {_RULES[smooth.rule]}."


def _size(smooth: Smooth) -> str:
    return f"{counted(smooth.n, 'row')}, {smooth.df:.1f} effective parameters."


def settings(smooth: Smooth) -> dict[str, Any]:
    """What was fitted."""
    family = smooth._options.family
    named = ("n", "dropped", "response", "degree", "kernel", "bandwidth", "rule", "bin_width", "df", "cv_error")
    return {name: getattr(smooth, name) for name in named} | {
        "columns": smooth._axes.names,
        "family": family.name if family else None,
        "link": family.link.name if family else None,
        "quantile": smooth._options.quantile,
    }


def plain_values(smooth: Smooth, band: pd.DataFrame, asked: dict[str, Any]) -> dict[str, Any]:
    """The settings, and an object for each point of a band that was ``asked`` for with these options."""
    rows = Grid(band, indexed=False).to_dict()["rows"]
    return plain(settings(smooth) | asked | {"table": rows, "notes": smooth.notes})


def band_words(smooth: Smooth, level: float, uniform: bool = True, of: str = "") -> str:
    """What a band promises."""
    whole = "along the whole curve" if len(smooth._axes.used) == 1 else "at all these points"
    where = f"{whole} at once" if uniform else "at each point alone"
    return f"The band holds the {of}true {target(smooth)} {where}, with {100 * level:g}% confidence."


def heading(smooth: Smooth) -> list[str]:
    """The lines above a table."""
    return [_title(smooth), _size(smooth), _bandwidth(smooth)]


def parts(smooth: Smooth, level: float = 0.95) -> Parts:
    """A printout's heading, cells and footing."""
    try:
        cells, footing = Grid(smooth.table(level), indexed=False).cells(), band_words(smooth, level)
    except WilksError as error:
        cells, footing = [["no band"]], str(error)
    return heading(smooth), cells, [footing]


def _findings(smooth: Smooth, level: float) -> list[str]:
    try:
        band = smooth.band(level=level)
    except WilksError as error:
        return [str(error)]
    subject, names = f"{target(smooth)} of {smooth.response!r}", listing(smooth._axes.used_names)
    if band["lower"].max() > band["upper"].min():
        first = f"The {subject} changes with {names}: no constant fits inside the {100 * level:g}% band."
    else:
        first = f"A constant fits inside the {100 * level:g}% band, so it does not show that the {subject} changes."
    ends = band.iloc[[band["estimate"].argmin(), band["estimate"].argmax()]]
    low, high = (
        f"{float(row[-3]):.4g} at " + ", ".join(f"{n} = {v}" for n, v in zip(smooth._axes.used_names, row))
        for row in Grid(ends, indexed=False).cells()[1:]
    )
    return [first, f"Its estimate is lowest, {low}, and highest, {high}."]


def page(smooth: Smooth, level: float, title: str | None) -> report.Page:
    """The report."""
    lines, cells, footing = parts(smooth, level)
    plots = {"The data and the fit": lambda ax: smooth.plot(level=level, ax=ax)}
    if len(smooth._axes.used) == 1 and smooth.degree:
        plots["Its slope"] = lambda ax: smooth.plot(level=level, derivative=1, ax=ax)
    methods = [
        f"A polynomial of degree {smooth.degree} was fitted round each point. {_bandwidth(smooth)}",
        f"The band is centred on a fit of degree {smooth.degree // 2 * 2 + 2} in the same windows, which removes the "
        "leading bias. It allows for unequal noise, and takes the rows as independent.",
    ]
    table = report.Table("The fit at some points", cells, lines[2:], footing)
    return noted_page(lines, title, _findings(smooth, level), smooth.notes, [table], plots, methods, _call(smooth))


def _call(smooth: Smooth) -> str:
    given = settings(smooth) | {"bandwidth": np.asarray(smooth.bandwidth).tolist()}
    given |= {"bandwidth": "adaptive"} if smooth.rule == "adaptive" else {}
    names = ("degree", "bandwidth", "kernel", "family", "link", "quantile")
    options = [f"{name}={given[name]!r}" for name in names if given[name] is not None]
    options += [f"{name}={name}" for name in smooth._options.by_row]
    return f"wilks.smooth(x, y, {', '.join(options)})"

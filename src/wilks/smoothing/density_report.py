"""A density in words: its printed summary and its report."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from wilks.core.arrays import Array
from wilks.display.report import Page, Table
from wilks.errors import counted, listing
from wilks.results.shown import Parts, noted_page
from wilks.smoothing.bandwidths import RULES

if TYPE_CHECKING:
    from wilks.smoothing.density import Density

_PLACES = 2048


def parts(density: Density) -> Parts:
    """A printout, with a row for each column."""
    cells = [["column", "bandwidth", "highest at", "5%", "median", "95%", "bounds"]]
    for axis, (name, h, (low, high)) in enumerate(zip(density.names, density._widths, density._bounds)):
        margin = density._margin(axis)
        x = margin._grid(0, _PLACES)
        found = [x[margin(x).argmax()], *np.interp([0.05, 0.5, 0.95], margin.cdf(x), x)]
        ends = f"{low:g} to {high:g}" if np.isfinite([low, high]).any() else "none"
        cells.append([name, f"{h:.4g}", *(_place(value, h) for value in found), ends])
    return [f"Density of {listing(density.names)}", _subtitle(density)], cells, []


def _place(value: float, h: float) -> str:
    """To about a twentieth of the bandwidth or better."""
    decimals = int(np.ceil(-np.log10(h / 20)))
    return f"{round(float(value), decimals) + 0.0:.{f'{max(decimals, 0)}f' if abs(decimals) < 9 else '12g'}}"


def _subtitle(density: Density) -> str:
    source = f"by {RULES[density.rule]}" if density.rule in RULES else "as given"
    return f"{counted(density.n, 'row')}, {density.kernel} kernel, bandwidth {source}"


def page(density: Density, level: float, title: str | None = None) -> Page:
    """The report."""
    (heading, cells, _), percent = parts(density), f"{100 * level:.6g}%"
    findings = [
        f"The density of {name!r} is highest near {mode}. Half of it lies below {middle}, and 90% between {low} and "
        f"{high}."
        for name, _, mode, low, middle, high, _ in cells[1:]
    ]
    methods = [f"A kernel density estimate: {_subtitle(density)}."]
    caption = "Contours that hold the stated shares of the estimate, for each pair of columns."
    if len(density.names) == 1:
        findings.append(_peaks(density, level, percent))
        caption = f"The estimate, and a band that holds the whole true density with {percent} confidence."
        methods.append(
            "The band is built round a bias-corrected estimate and holds at all places at once. It is asymptotic, "
            "and assumes independent rows and a density that is smooth at the scale of the bandwidth."
        )
    if np.isfinite(density._bounds).any():
        methods.append("The part of each kernel that would cross a bound is reflected back.")
    methods.append("The rows were binned on a fine grid." if density.binned else "The sums over rows are exact.")
    bounds = [[end if np.isfinite(end) else None for end in pair] for pair in density._bounds.tolist()]
    stated = f", bounds={bounds if len(bounds) > 1 else bounds[0]}" * bool(np.isfinite(density._bounds).any())
    call = f"wilks.density(x, {np.asarray(density.bandwidth).tolist()}{stated}, kernel={density.kernel!r})"
    tables, plots = [Table("The estimate", cells)], {caption: lambda ax: density.plot(level=level, ax=ax)}
    return noted_page(heading, title, findings, density.notes, tables, plots, methods, call)


def _peaks(density: Density, level: float, percent: str) -> str:
    x, estimate, lower, upper = density.band(density._grid(0, _PLACES), level).to_numpy().T
    peaks = [_place(x[k], density.bandwidth) for k in certain_peaks(estimate, lower, upper)]
    if len(peaks) < 2:
        return f"The {percent} band gives no evidence of more than one peak."
    shown = ", ".join(peaks[:8]) + ", ..." * (len(peaks) > 8)
    return (
        f"With {percent} confidence the true density has at least {len(peaks)} peaks. The estimate's are near {shown}."
    )


def certain_peaks(estimate: Array, lower: Array, upper: Array) -> list[int]:
    """The highest place between each two dips that every curve inside the band must have."""
    cuts, floor, ceiling, dip, falling = [0], 0.0, np.inf, 0, False
    for k, (low, high) in enumerate(zip(lower, upper)):
        if not falling:
            floor = max(floor, low)
            falling, ceiling, dip = high < floor, high, k
        elif high < ceiling:
            ceiling, dip = high, k
        elif low > ceiling:
            cuts.append(dip)
            falling, floor = False, low
    return [first + int(estimate[first:last].argmax()) for first, last in zip(cuts, [*cuts[1:], len(estimate)])]

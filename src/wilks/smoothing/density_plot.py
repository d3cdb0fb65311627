"""Pictures of a density: a curve with its band, or contours."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from wilks.core.arrays import Array
from wilks.display.plots import canvas, marks
from wilks.errors import WilksError

if TYPE_CHECKING:
    from wilks.smoothing.density import Density

_SHARES = (0.95, 0.8, 0.5)
_DASHES: tuple[Any, ...] = (":", "--", "-")
_MOST_COLUMNS = 6


def draw(density: Density, level: float, uniform: bool, ax: Axes | None) -> Axes:
    """One panel, or one for each pair of three or more columns."""
    d = len(density.names)
    if d == 1:
        return _curve(density, level, uniform, canvas.axes(ax))
    if d > _MOST_COLUMNS:
        raise WilksError(f"A plot shows at most {_MOST_COLUMNS} columns. Estimate the density of fewer.")
    ax = canvas.axes(ax, 4.4 if d == 2 else 6.0)
    width, cells = canvas.inches(ax), [(row, column) for row in range(d - 1) for column in range(row + 1)]
    hidden = False
    for panel, (row, column) in zip(canvas.split(ax, cells, [1] * (d - 1)), cells):
        entries, cut = _contours(density._margin(column, row + 1), panel)
        panel.set(xlabel=panel.get_xlabel() * (row == d - 2), ylabel=panel.get_ylabel() * (column == 0))
        hidden |= cut
    canvas.legend(ax, entries, "Some far values are off the scale." * hidden, width=width, beside=d > 2)
    return ax


def _view(density: Density) -> tuple[float, float, float]:
    """The ends of an axis, and the share of the data that lies so far out that it would squash the rest."""
    atoms, sd = density._atoms, density.bandwidth * math.sqrt(density._kernel.variance)
    x, (low, high) = atoms.x[:, 0], atoms.x[np.searchsorted(np.cumsum(atoms.weight), [0.05, 0.95]), 0]
    room = 1.5 * (high - low) + 4 * sd
    shown = (x >= low - room) & (x <= high + room)
    first, last = np.clip([x[shown][0] - 3 * sd, x[shown][-1] + 3 * sd], *density.bounds)
    return first, last, float(atoms.weight[(x < first) | (x > last)].sum())


def _curve(density: Density, level: float, uniform: bool, ax: Axes) -> Axes:
    first, last, hidden = _view(density)
    places, rows = density._grid(0, 512), density._atoms.x[:, 0]
    places = np.union1d(np.linspace(first, last, 400), places[(places > first) & (places < last)])
    x, estimate, lower, upper = density.band(places, level, uniform=uniform).to_numpy().T
    label = f"{canvas.percent(level)} {'uniform' if uniform else 'pointwise'} band"
    rows = rows[(rows >= first) & (rows <= last)]
    entries = [
        (marks.line(ax, x, estimate, "estimate"), "estimate"),
        (marks.band(ax, x, lower, upper, label), label),
        (marks.rug(ax, rows, np.zeros(len(rows))), "data"),
    ]
    ax.set(xlabel=canvas.plain(density.names[0]), ylabel="density")
    canvas.legend(ax, entries, f"{100 * hidden:.2g}% of the data lie off the scale." * (hidden > 0))
    return ax


def _contours(density: Density, ax: Axes) -> tuple[list[tuple[Any, str]], bool]:
    views, atoms = np.array([_view(density._margin(axis)) for axis in (0, 1)]), density._atoms
    x, y = (np.linspace(first, last, 120) for first, last, _ in views)
    heights = density(x[None, :], y[:, None])
    shown = ((atoms.x >= views[:, 0]) & (atoms.x <= views[:, 1])).all(1)
    points = marks.scatter(ax, *atoms.x[shown].T, colour=canvas.GREY, copies=atoms.weight[shown] / atoms.weight.min())
    entries = [(points, "data")]
    for share, dashes in zip(_SHARES, _DASHES):
        height = _height_holding(heights, share / atoms.weight[shown].sum())
        if heights.min() < height < heights.max():
            ax.contour(x, y, heights, [height], colors=canvas.colour(0), linestyles=dashes, linewidths=1.5, zorder=3)
            entries.insert(1, (Line2D([], [], color=canvas.colour(0), linestyle=dashes), f"holds {share:.0%}"))
    ax.set(xlabel=canvas.plain(density.names[0]), ylabel=canvas.plain(density.names[1]))
    return entries, not shown.all()


def _height_holding(heights: Array, share: float) -> float:
    ranked = np.sort(heights, axis=None)[::-1]
    return float(np.interp(share * ranked.sum(), np.cumsum(ranked), ranked))

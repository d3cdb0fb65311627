"""Points, lines and bands. Each function returns what stands for its marks in a legend."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, LogNorm, to_rgba
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from wilks.core.arrays import Array
from wilks.display.plots.canvas import ALERT, GREY, INK, PALETTE

#: More points than this are shown by their density.
MOST_POINTS = 2000
_CELLS = (180, 120)


def scatter(
    ax: Axes,
    x: Array,
    y: Array,
    *,
    colour: str = INK,
    marker: str = "o",
    copies: Array | None = None,
    among: int | None = None,
    faint: bool = False,
    label: str = "data",
) -> Any:
    """A marker for each point, or for many points the shade of their density, in which a lone one still shows.

    ``copies`` says how many rows each point stands for, and ``among`` how many points the whole picture has.
    """
    shown = np.isfinite(x) & np.isfinite(y)
    x, y, copies, among = x[shown], y[shown], None if copies is None else copies[shown], among or len(x)
    if among > MOST_POINTS and len(x) > MOST_POINTS / 8:
        return _density(ax, x, y, colour, copies, label, len(x) / among)
    area, alpha = np.interp(np.log10(max(among, 1)), [1.3, 3.3], [20, 4]), np.interp(among, [30, 1000], [0.85, 0.45])
    areas = area if copies is None or not len(x) else area * np.clip(copies / copies.mean(), 0.25, 10)
    ax.scatter(x, y, areas, color=colour, marker=marker, alpha=alpha / (1 + faint), linewidths=0, label=label, zorder=2)
    return Line2D([], [], color=colour, marker=marker, markersize=4.5, markeredgewidth=0, linestyle="none")


def _density(ax: Axes, x: Array, y: Array, colour: str, copies: Array | None, label: str, share: float) -> Any:
    edges, cells = [], []
    for values, axis, count in zip((x, y), (ax.xaxis, ax.yaxis), _CELLS):
        scale = axis.get_transform()
        places = scale.transform(values)
        low, span = places.min(), np.ptp(places) or 1e-2 * abs(places[0]) or 1e-2
        cells.append(np.rint((places - low) * ((count - 1) / span)).astype(np.intp))
        edges.append(scale.inverted().transform(low + (np.arange(count + 1) - 0.5) * span / (count - 1)))
    counts = np.bincount(cells[1] * _CELLS[0] + cells[0], copies, _CELLS[0] * _CELLS[1]).reshape(_CELLS[::-1])
    shades = LinearSegmentedColormap.from_list(
        "density", [to_rgba(colour, 0.2 * share**0.3), to_rgba(colour, 0.55 * share**0.7)]
    )
    mesh = ax.pcolormesh(
        *edges, np.ma.masked_equal(counts, 0), cmap=shades, norm=LogNorm(1, max(counts.max(), 2)), rasterized=True
    )
    mesh.set(label=label, zorder=1.2)
    mesh.sticky_edges.x.clear()
    mesh.sticky_edges.y.clear()
    return Patch(color=colour, alpha=0.4, linewidth=0)


def error_bars(
    ax: Axes,
    x: Array,
    y: Array,
    below: Array | None,
    above: Array | None,
    across: Array | None = None,
    *,
    colour: str = INK,
    marker: str = "o",
    label: str = "data",
) -> Any:
    """Points with bars of these lengths, which are left out if there are too many to see."""
    if len(x) > MOST_POINTS:
        return scatter(ax, x, y, colour=colour, marker=marker, label=label)
    size, width, alpha = (
        np.interp(len(x), [40, 120, 1000], ends) for ends in ([4, 2.6, 2], [1, 0.7, 0.4], [1, 1, 0.4])
    )
    arms = None if below is None or above is None else np.maximum([below, above], 0)
    return ax.errorbar(
        x, y, arms, across, color=colour, marker=marker, markersize=size, linestyle="none", elinewidth=width,
        alpha=alpha, label=label, zorder=3.5 if len(x) <= 200 else 2,
    )  # fmt: skip


def line(
    ax: Axes, x: Array, y: Array, label: str, *, colour: str = PALETTE[0], dashes: Any = "-", width: float = 1.7
) -> Line2D:
    """A curve, broken where it is not finite."""
    y = np.where(np.isfinite(y), y, np.nan)
    return ax.plot(x, y, color=colour, linestyle=dashes, linewidth=width, label=label, zorder=3)[0]


def band(
    ax: Axes, x: Array, lower: Array, upper: Array, label: str, *, colour: str = PALETTE[0], alpha: float = 0.22
) -> Any:
    """A shaded band. An infinite end runs off the picture, and an unknown one leaves a gap."""
    known = np.r_[lower[np.isfinite(lower)], upper[np.isfinite(upper)], ax.dataLim.intervaly]
    known = known[np.isfinite(known)]
    reach = 1e3 * (np.ptp(known) or 1.0) if len(known) else 1.0
    ends = np.clip([lower, upper], known.min(initial=0) - reach, known.max(initial=0) + reach)
    before = ax.dataLim.frozen()
    made = ax.fill_between(x, *ends, color=colour, alpha=alpha, linewidth=0, label=label, zorder=1.5)
    if np.isinf([lower, upper]).any():
        ax.dataLim.set(before)
        ax.update_datalim(np.c_[np.r_[x, x], np.r_[lower, upper]])
    return made


def rug(ax: Axes, x: Array, y: Array, *, colour: str = GREY, label: str = "data") -> Line2D:
    """A tick for each point, or of many, one for each place that the eye can tell apart."""
    if len(x) > MOST_POINTS / 4:
        places = ax.xaxis.get_transform().transform(x)
        cells = np.rint(250 * (places - places.min()) / (np.ptp(places) or 1.0)).astype(np.intp)
        last = np.full(502, -1)
        last[2 * cells + (y > (y.min() + y.max()) / 2)] = np.arange(len(x))
        x, y = x[last[last >= 0]], y[last[last >= 0]]
    return ax.plot(x, y, "|", color=colour, markersize=6, markeredgewidth=0.7, alpha=0.6, label=label, zorder=2)[0]


def set_aside(ax: Axes, x: Array, y: Array, others: Array) -> dict[str, Line2D]:
    """Crosses for rows that a fit ignored. One so far from the ``others`` that it would squash them is an arrowhead."""
    low, high = np.array([others.min(), others.max()]) + 2 * np.ptp(others) * np.array([-1, 1])
    few = np.argsort(y)[np.unique(np.linspace(0, len(y) - 1, MOST_POINTS // 4).astype(int))]
    x, y = x[few], y[few]
    drawn, label = {}, "ignored by the fit"
    style: dict[str, Any] = {"color": ALERT, "linestyle": "none", "markersize": 5, "zorder": 2.5}
    if (near := ((y >= low) & (y <= high)) | (high == low)).any():
        drawn[label] = ax.plot(x[near], y[near], marker="x", label=label, **style)[0]
    label = "ignored, off the scale"
    for far, place, shape in ((y < low, low, "v"), (y > high, high, "^")):
        if far.any() and high > low:
            heights = np.full(far.sum(), place)
            drawn[label] = ax.plot(x[far], heights, marker=shape, fillstyle="none", label=label, **style)[0]
    return drawn


def pull_scale(panel: Axes, pulls: Array) -> None:
    """Centre a panel of pulls on zero, and shade two standard deviations."""
    top = max(3.2, 1.15 * np.abs(pulls[np.isfinite(pulls)]).max(initial=0.0))
    panel.axhspan(-2, 2, color=GREY, alpha=0.15, linewidth=0, zorder=0)
    panel.set_ylim(-top, top)
    panel.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 4, 5, 10], symmetric=True))

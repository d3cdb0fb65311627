"""The picture of a sparse fit, and that of its path."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from wilks.core.arrays import Array
from wilks.display.plots import canvas
from wilks.display.plots.forest import Span, forest
from wilks.inference.sets import ConfidenceSet
from wilks.sparse.tuning import Tuning

_MOST_NAMED = 8


def coefficients(
    ax: Axes | None, sets: Sequence[ConfidenceSet], penalised: Sequence[float], method: str, remark: str
) -> Axes:
    """Each penalised estimate, under the unshrunk one and its interval."""
    series = {
        f"{method}, with its {canvas.percent(sets[0].level)} interval": [Span(s.estimate, s.pieces) for s in sets],
        "penalised": [Span(value, ((value, value),)) for value in penalised],
    }
    panels, entries = forest(ax, [found.name for found in sets], series)
    for panel in panels:
        panel.axvline(0, color=canvas.GREY, linewidth=0.8, zorder=1)
    panels[-1].set_xlabel("coefficient")
    canvas.legend(panels[0], entries, remark)
    return panels[0]


def path(ax: Axes | None, tuning: Tuning, values: Array, names: Sequence[str], chosen: float, score: str) -> Axes:
    """Coefficients per standard deviation, (stops, names), against the strength or size; and the score below."""
    ax, by_size = canvas.axes(ax, 5.2), np.isnan(tuning.stops[0].strength)
    places = np.array([stop.size if by_size else stop.strength for stop in tuning.stops])
    if not by_size:
        ax.set_xscale("log")
    there = np.abs(values[np.abs(places - chosen).argmin()])
    order = [j for j in np.lexsort((-np.abs(values).max(0), -there)) if values[:, j].any()]
    rest = [np.column_stack([places, values[:, j]]) for j in order[_MOST_NAMED:]]
    ax.add_collection(LineCollection(rest, colors=canvas.GREY, linewidths=0.6, alpha=0.45))
    entries = [
        (ax.plot(places, values[:, j], color=canvas.colour(k), linewidth=1.5)[0], canvas.plain(names[j], 24))
        for k, j in enumerate(order[:_MOST_NAMED])
    ]
    entries += [(Line2D([], [], color=canvas.GREY, linewidth=0.6), f"{len(rest):,} more")] * bool(rest)
    ax.axhline(0, color=canvas.GREY, linewidth=0.8, zorder=1)
    ax.set_ylabel("coefficient × sd of its column")

    below = canvas.lower_panel(ax, score)
    below.lines[0].remove()
    below.fill_between(
        places, tuning.scores - tuning.errors, tuning.scores + tuning.errors, color=canvas.GREY, alpha=0.25, linewidth=0
    )
    below.plot(places, tuning.scores, color=canvas.INK, linewidth=1.2)
    below.relim()
    below.set_xlabel("columns in the model" if by_size else "strength")
    for panel in (ax, below) if chosen or by_size else ():
        mark = panel.axvline(chosen, color=canvas.INK, linestyle="--", linewidth=0.9)
        entries += [(mark, "this fit")] * (panel is ax)
    below.autoscale_view()
    if by_size:
        below.xaxis.set_major_locator(MaxNLocator(integer=True))
    else:
        ax.invert_xaxis()
    canvas.legend(ax, entries)
    return ax

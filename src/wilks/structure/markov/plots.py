"""A series coloured by its likeliest states, over the chance of each."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from wilks.core.arrays import Array
from wilks.display.plots import canvas, marks
from wilks.structure.markov.inputs import Observed

_MOST_COLUMNS, _MOST_BINS, _MOST_BREAKS = 3, 1000, 50


def draw(data: Observed, path: Array, smoothed: Array, ax: Axes | None) -> Axes:
    """``path`` counts states from 0, and ``smoothed`` is (K, n). Sequences follow each other."""
    series, names, states = data.series, data.names[:_MOST_COLUMNS], range(len(smoothed))
    n, labels = len(series), data.row_names.labels
    dated = getattr(getattr(labels, "dtype", None), "kind", "") == "M" and len(series.lengths) == 1
    if dated := dated and labels.is_monotonic_increasing:
        from matplotlib.dates import date2num
    time = date2num(labels) if dated else np.arange(1.0, n + 1)
    cells = [(row, 0) for row in range(len(names) + 1)]
    *panels, lower = canvas.split(canvas.axes(ax, 3.2 + 1.2 * len(names)), cells, [3] * len(names) + [1.3], gap=0.02)
    for panel, name, values in zip(panels, names, series.values.reshape(n, -1).T):
        for k in states:
            x, y = time[path == k], values[path == k]
            marks.scatter(
                panel, x, y, colour=canvas.colour(k), marker=canvas.marker(k), among=n, label=f"state {k + 1}"
            )
        panel.set_ylabel(canvas.plain(name, 24))
        panel.sharex(lower)
        panel.tick_params(axis="x", labelbottom=False)
    firsts = np.unique(np.linspace(0, n, _MOST_BINS, endpoint=False).astype(int))
    means = np.add.reduceat(smoothed, firsts, axis=1) / np.diff(firsts, append=n)
    edges = np.r_[time[firsts], 2 * time[-1] - time[-2]] - (time[1] - time[0]) / 2
    colours = [canvas.colour(k) for k in states]
    lower.stackplot(edges, np.c_[means, means[:, -1]], colors=colours, step="post", linewidth=0, alpha=0.8)
    lower.set(ylim=(0, 1), ylabel="chance", xlabel="" if dated else "step", xlim=edges[[0, -1]])
    if dated:
        canvas.date_ticks(lower)
    for first in series.firsts[1:] if len(series.firsts) <= _MOST_BREAKS else ():
        for panel in (*panels, lower):
            panel.axvline(first + 0.5, color=canvas.INK, linewidth=0.7)
    canvas.legend(panels[0], [(Patch(color=colour), f"state {k + 1}") for k, colour in enumerate(colours)])
    return panels[0]

"""Histograms of refits, or of draws from a posterior."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from wilks.core.arrays import Array
from wilks.display.plots import canvas

_MOST_DRAWN = 12


def draws(names: Sequence[str], values: Array, lines: Array, noun: str, ax: Axes | None) -> Axes:
    """A panel for each of the first columns of ``values``, with a line at each entry in that column of ``lines``."""
    names = names[:_MOST_DRAWN]
    panels = canvas.tiles(ax, len(names), 1 + (len(names) > 1) + (len(names) > 4), 2.0)
    for panel, name, column, places in zip(panels, names, values.T, lines.T):
        shown = column[np.isfinite(column)]
        low, high = (shown.min(), shown.max()) if len(shown) else (0.0, 0.0)
        edges = np.unique(np.linspace(low, high, 2 + min(int(len(shown) ** 0.5), 50)))
        panel.hist(shown, edges.tolist() if len(edges) > 1 else [low, high], color=canvas.colour(0))
        for place in places:
            panel.axvline(place, color=canvas.INK, linestyle="--")
        panel.set(xlabel=canvas.plain(name, 30), ylabel=noun)
    return panels[0]

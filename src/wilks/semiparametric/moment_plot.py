"""The picture of conditional moments."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from scipy import special

from wilks.core.arrays import Array, nonzero
from wilks.data.table import Categories, Column
from wilks.display.plots import canvas, marks
from wilks.inference.intervals import checked_level
from wilks.semiparametric.moment_rows import MomentRows

_MOST_PANELS, _MOST_MOMENTS = 6, 4


def local_means(rows: MomentRows, theta: Array, given: Mapping[str, Column], level: float, ax: Axes | None) -> Axes:
    """A panel for each column, with each moment's mean in groups of rows, in units of its spread."""
    z, shown = -special.ndtri(checked_level(level) / 2), list(given.items())[:_MOST_PANELS]
    values = rows(theta)[:, :_MOST_MOMENTS]
    values = values / nonzero(values.std(0))
    panels = [canvas.axes(ax)] if len(shown) == 1 else canvas.tiles(ax, len(shown), 3, 2.8)
    for panel, (name, column) in zip(panels, shown):
        group, x = _groups(column)
        member, entries = group[:, None] == np.arange(len(x)), []
        for k, moment in enumerate(values.T):
            mean = moment @ member / member.sum(0)
            arm = z * np.linalg.norm(rows.by_unit(member * (moment[:, None] - mean)), axis=0) / member.sum(0)
            bars = marks.error_bars(
                panel, x + 0.012 * k * np.ptp(x), mean, arm, arm, colour=canvas.colour(k), marker=canvas.marker(k)
            )
            entries.append((bars, f"moment {rows.kept[k] + 1}"))
        panel.axhline(0, color=canvas.GREY, linewidth=0.8, zorder=1)
        panel.set_xlabel(canvas.plain(name))
        if isinstance(column, Categories):
            canvas.name_ticks(panel, column.levels)
        if panel is not panels[0]:
            panel.sharey(panels[0])
    panels[0].set_ylabel(f"mean / sd, with {canvas.percent(level)} interval")
    if len(entries) > 1:
        canvas.legend(panels[0], entries)
    return panels[0]


def _groups(column: Column) -> tuple[Array, Array]:
    """Each row's group, and each group's place."""
    if isinstance(column, Categories):
        return column.codes, np.arange(len(column.levels), dtype=float)
    count = int(np.clip(len(column) // 25, 3, 15))
    edges = np.unique(column)
    edges = edges if len(edges) <= count else np.quantile(column, np.arange(1, count) / count)
    group = np.unique(np.searchsorted(edges, column), return_inverse=True)[1]
    return group, np.bincount(group, column) / np.bincount(group)

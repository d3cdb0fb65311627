"""A series with its changes."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes

from wilks.core.arrays import Array
from wilks.display.plots import canvas, marks
from wilks.structure.changes.outliers import local_level

if TYPE_CHECKING:
    from wilks.structure.changes.found import ChangePoints


def draw(found: ChangePoints, ax: Axes | None) -> Axes:
    """A change is drawn between the rows that it parts."""
    ax, series, kept = canvas.axes(ax, 3.8), found._series, found._kept
    along = _axis(found, ax)
    x, y = along[series.positions], series.y
    entries = [(marks.scatter(ax, x[kept], y[kept], colour=canvas.GREY), "data")]
    if not kept.all():
        entries += [(mark, label) for label, mark in marks.set_aside(ax, x[~kept], y[~kept], y[kept]).items()]
    fits, label = _fits(found)
    across = np.concatenate([np.r_[x[rows], np.nan] for rows in found._rows])
    for heights in np.concatenate([np.c_[fit, np.full(len(fit), np.nan)] for fit in fits], 1):
        line = marks.line(ax, across, heights, label)
    entries.append((line, label))
    if len(found._places):
        places, label = found._places, f"{canvas.percent(found.level)} interval"
        at, low, high = (
            (along[places[:, 0] - 1] + along[places[:, 0]]) / 2,
            along[places[:, 1] - 1],
            along[places[:, 2]],
        )
        style: dict[str, Any] = {"color": canvas.ALERT, "transform": ax.get_xaxis_transform()}
        entries.append((ax.vlines(at, 0, 1, linewidth=1.2, label="change", **style), "change"))
        shade = ax.broken_barh(list(zip(low, high - low)), (0, 1), alpha=0.18, linewidth=0, label=label, **style)
        entries.append((shade, label))
    ax.set_ylabel(canvas.plain(series.name))
    canvas.legend(ax, entries, "" if len(found._places) else "No change was found.")
    return ax


def _axis(found: ChangePoints, ax: Axes) -> Array:
    """Each given row's place on the x axis: its label, if those are rising dates or numbers."""
    index = found._index
    index = index.to_timestamp() if hasattr(index, "to_timestamp") else index
    if index is None or index.dtype.kind not in "Mfiu" or not index.is_monotonic_increasing:
        ax.set_xlabel("row")
        return np.arange(1.0, found._series.given + 1)
    ax.set_xlabel(canvas.plain(index.name or ""))
    if index.dtype.kind != "M":
        return np.asarray(index, float)
    canvas.date_ticks(ax)
    return np.asarray(dates.date2num(index.tz_localize(None).to_numpy()))


def _fits(found: ChangePoints) -> tuple[list[Array], str]:
    """For each segment, the heights of its lines at its rows; and what they are."""
    x, y = found._series.x, found._series.y
    if x is not None:
        return [(x[k] @ np.linalg.lstsq(x[k], y[k])[0])[None] for k in found._rows], "fit"
    if found.kind == "variance":
        level, sides = local_level(y), np.array([[-2], [2]])
        return [level[None, k] + sides * sd for k, sd in zip(found._rows, found._estimates["sd"])], "level ± 2 sd"
    if found.kind == "distribution":
        return [np.outer(np.quantile(y[k], [0.1, 0.5, 0.9]), np.ones(len(k))) for k in found._rows], "10%, 50%, 90%"
    return [np.full((1, len(k)), y[k].mean()) for k in found._rows], found.kind

"""Pictures of a smooth: a curve, a map of two columns, or a cut along each of more."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes

from wilks.core.arrays import Array
from wilks.display.plots import canvas, marks
from wilks.errors import WilksError
from wilks.smoothing.local import domain
from wilks.smoothing.local.wording import target

if TYPE_CHECKING:
    from wilks.smoothing.local.smooth import Smooth


def plot(smooth: Smooth, level: float, uniform: bool, derivative: Any, ax: Axes | None) -> Axes:
    """The picture that suits the number of columns."""
    columns, order = len(smooth._axes.used), len(smooth._term(derivative))
    label = canvas.plain(smooth.response)
    label = label if not order else f"slope of {label}" if order == 1 else f"derivative {order} of {label}"
    if columns == 2:
        return _map(smooth, derivative, label, canvas.axes(ax))
    panels = [canvas.axes(ax)] if columns == 1 else canvas.tiles(ax, columns, 3, 2.4)
    for axis, panel in enumerate(panels):
        entries = _curve(smooth, axis, level, uniform, derivative, panel)
        panel.set(xlabel=_name(smooth, axis), ylabel=label if axis % 3 == 0 else "")
        if axis:
            panel.sharey(panels[0])
    if columns > 1:
        panels[0].autoscale_view()
        canvas.legend(panels[0], entries, "The other columns are at their medians.", width=6, beside=True)
    else:
        canvas.legend(panels[0], entries)
    return panels[0]


def _name(smooth: Smooth, axis: int) -> str:
    days = smooth._axes.kinds[smooth._axes.used[axis]] == "m"
    return canvas.plain(smooth._axes.used_names[axis]) + " (days)" * days


def _curve(smooth: Smooth, axis: int, level: float, uniform: bool, derivative: Any, ax: Axes) -> list[tuple[Any, str]]:
    (x, y), fit, entries = smooth._rows, smooth._fit, []
    alone = x.shape[1] == 1
    along = domain.grid(fit, smooth._limits)[:, 0] if alone else domain.along(fit, smooth._limits, 41, axis)
    points = np.tile(np.quantile(x, 0.5, 0, method="lower"), (len(along), 1))
    points[:, axis] = along
    at = smooth._axes.given(points)
    breaks = np.searchsorted(along, domain.stretches(fit, smooth._limits, axis)[0][1:])

    def broken(values: Any) -> Array:
        return np.insert(np.asarray(values, float), breaks, np.nan)

    name = f"derivative of the {target(smooth)}" if smooth._term(derivative) else target(smooth)
    if smooth._term(derivative):
        ax.axhline(0, color=canvas.GREY, linewidth=0.8, zorder=1)
    elif alone:
        entries.append((marks.scatter(ax, x[:, 0], y, faint=True), "data"))
    entries.append((marks.line(ax, broken(along), broken(smooth(at, derivative=derivative)), "fit"), name))
    try:
        band = smooth.band(at, level, uniform=uniform, derivative=derivative)
    except WilksError:
        canvas.alert(ax, "No band: too few rows, or too many terms")
    else:
        words = f"{canvas.percent(level)} {'uniform' if uniform else 'pointwise'} band"
        _shade(ax, broken(along), broken(band["lower"]), broken(band["upper"]), words, entries)
    if smooth._axes.kinds[smooth._axes.used[axis]] == "M":
        canvas.date_ticks(ax)
    return entries


def _shade(ax: Axes, x: Array, lower: Array, upper: Array, words: str, entries: list[tuple[Any, str]]) -> None:
    """The band, whose flare where rows are few runs off the picture instead of setting its scale."""
    seen = ax.dataLim.frozen()
    entries.append((marks.band(ax, x, lower, upper, words), words))
    ax.dataLim.set(seen)
    if len(widths := (upper - lower)[np.isfinite(upper - lower)]):
        usual = upper - lower <= 3 * np.median(widths)
        ax.update_datalim(np.c_[np.r_[x[usual], x[usual]], np.r_[lower[usual], upper[usual]]])
    ax.autoscale_view()


def _map(smooth: Smooth, derivative: Any, label: str, ax: Axes) -> Axes:
    fit, x = smooth._fit, smooth._rows[0]
    across, up = np.meshgrid(*(domain.along(fit, smooth._limits, 50, axis) for axis in (0, 1)))
    points = np.c_[across.ravel(), up.ravel()]
    values = smooth(smooth._axes.given(points), derivative=derivative)
    thin = fit.windows.widening(points) > 1.5 * np.median(fit.windows.widening(fit.cells.x))
    shown = np.ma.masked_array(values, thin & (not thin.all())).reshape(across.shape)
    ax.figure.colorbar(ax.contourf(across, up, shown, 14), ax=ax, label=f"{target(smooth)} {label}")
    if len(x) <= marks.MOST_POINTS:
        marks.scatter(ax, x[:, 0], x[:, 1], faint=True)
    ax.set(xlabel=_name(smooth, 0), ylabel=_name(smooth, 1))
    first, second = (smooth._axes.kinds[k] == "M" for k in smooth._axes.used)
    if first:
        canvas.date_ticks(ax)
    if second:
        ax.yaxis_date()
    return ax

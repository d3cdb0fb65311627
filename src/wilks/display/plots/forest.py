"""Rows of intervals, with a series for each method."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from wilks.display.plots import canvas

# On a shared scale, the shortest row takes at least this share of the width.
_LEAST_SHARE = 0.08


class Span(NamedTuple):
    """A value and the set round it. An infinite end is open, and a NaN one unknown."""

    value: float
    pieces: Sequence[tuple[float, float]]


def forest(
    ax: Axes | None, names: Sequence[str], series: Mapping[str, Sequence[Span]], *, shared: bool = False
) -> tuple[list[Axes], list[tuple[Line2D, str]]]:
    """The panels and the legend's entries. Unless ``shared``, neighbours share a scale only if each stays readable."""
    hulls = [_hull([spans[row] for spans in series.values()]) for row in range(len(names))]
    runs = [list(range(len(names)))] if shared else _runs(hulls)
    pitch = 0.12 + 0.1 * len(series)
    ax = canvas.axes(ax, max(0.7 + pitch * len(names) + 0.36 * len(runs), 2.2))
    panels = canvas.split(ax, [(k, 0) for k in range(len(runs))], [len(run) for run in runs])
    handles, marks = [], set[str]()
    for panel, run in zip(panels, runs):
        low, high = min(hulls[row][0] for row in run), max(hulls[row][1] for row in run)
        low, high = (low, high) if low <= high else (-1.0, 1.0)
        opened = any(not np.isfinite(spans[row].pieces).all() for spans in series.values() for row in run)
        margin = (0.25 if opened else 0.06) * (high - low or abs(low) or 1.0)
        panel.set(xlim=(low - margin, high + margin), ylim=(len(run) - 0.5, -0.5))
        panel.set_yticks(range(len(run)), [canvas.plain(names[row], 32) for row in run])
        panel.tick_params(axis="y", length=0)
        panel.ticklabel_format(axis="x", useOffset=False)
        panel.locator_params(axis="x", nbins=6)
        for row in range(1, len(run), 2):
            panel.axhspan(row - 0.5, row + 0.5, color=canvas.GREY, alpha=0.1, linewidth=0, zorder=0)
        for k, (label, spans) in enumerate(series.items()):
            shift = (k - (len(series) - 1) / 2) * 0.8 / max(len(series), 2)
            for place, row in enumerate(run):
                marks |= _draw(panel, spans[row], place + shift, k, label)
    for k, label in enumerate(series):
        handles.append((Line2D([], [], color=canvas.colour(k), marker=canvas.marker(k), markersize=4.5), label))
    for shape, label in ((">", "open end"), ("$?$", "unknown end")):
        if label in marks:
            handles.append((Line2D([], [], color=canvas.INK, marker=shape, linestyle="none", fillstyle="none"), label))
    return panels, handles


def _hull(spans: Sequence[Span]) -> tuple[float, float]:
    values = np.concatenate([[span.value, *np.ravel(span.pieces)] for span in spans])
    values = values[np.isfinite(values)]
    return values.min(initial=np.inf), values.max(initial=-np.inf)


def _runs(hulls: Sequence[tuple[float, float]]) -> list[list[int]]:
    runs: list[list[int]] = [[0]]
    for row in range(1, len(hulls)):
        ends = np.array([hulls[k] for k in (*runs[-1], row)])
        ends = ends[np.isfinite(ends).all(1)]
        widths = ends[:, 1] - ends[:, 0]
        if not widths.any() or widths[widths > 0].min() >= _LEAST_SHARE * np.ptp(ends):
            runs[-1].append(row)
        else:
            runs.append([row])
    return runs


def _draw(ax: Axes, span: Span, y: float, k: int, label: str) -> set[str]:
    colour, marks, (left, right) = canvas.colour(k), set(), ax.get_xlim()
    edges = np.array([left, right]) + 0.015 * (right - left) * np.array([1, -1])
    for piece in span.pieces:
        # An unknown end has no place, so the line stops at the estimate.
        ends = np.clip(np.where(np.isnan(piece), span.value, piece), *edges)
        ax.plot(ends, [y, y], color=colour, linewidth=1.6, solid_capstyle="butt", label=label)
        for end, edge, arrow in zip(piece, edges, "<>"):
            if not np.isfinite(end):
                shape, kind = ("$?$", "unknown end") if np.isnan(end) else (arrow, "open end")
                ax.plot(edge, y, color=colour, marker=shape, markersize=5.5, markerfacecolor="white", label=kind)
                marks.add(kind)
    if np.isfinite(span.value):
        ax.plot(span.value, y, color=colour, marker=canvas.marker(k), markersize=4.5, label="estimate")
    return marks

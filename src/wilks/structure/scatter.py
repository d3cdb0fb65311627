"""A scatter plot of points, by group."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from wilks.core.arrays import Array, nonzero, spaced_rows
from wilks.display.plots import canvas, marks

MOST_DRAWN = 6000
_MOST_NAMED = 12


def flattened(x: Array, names: Sequence[str], units: Array | None = None) -> tuple[Array, Array, list[str]]:
    """An origin, a (d, 1 or 2) map and axis names that put points on a page, as ``(x - origin) @ map``.

    More than two columns give way to their principal components, in these ``units`` or in standard deviations.
    """
    if (d := x.shape[1]) <= 2:
        return np.zeros(d), np.eye(d), list(names)
    units = nonzero(x.std(0) if units is None else units)
    directions = np.linalg.eigh(np.cov(x / units, rowvar=False))[1][:, :-3:-1]
    directions = directions * np.sign(directions[np.abs(directions).argmax(0), [0, 1]])
    return x.mean(0), directions / units[:, None], ["first principal component", "second principal component"]


def scatter(
    ax: Axes, x: Array, names: Sequence[str], groups: Array | None = None, labels: Sequence[str] = ()
) -> tuple[list[tuple[Any, str]], str]:
    """Draw one or two columns, and return the entries and the remark for ``canvas.legend``.

    ``groups`` holds places in ``labels``; -1 is grey and takes the last label. One column is drawn against each
    point's rank. Of very many points, an even sample of each group is drawn.
    """
    if x.shape[1] == 1:
        x, names = np.c_[x, np.argsort(np.argsort(x[:, 0], kind="stable")) + 1], [names[0], "rank"]
    groups, stride = np.zeros(len(x), int) if groups is None else groups, len(x) / MOST_DRAWN
    entries, drawn = [], 0
    for k in sorted(np.unique(groups), key=lambda k: k < 0):
        rows = np.flatnonzero(groups == k)
        # A small group keeps enough points to be seen.
        if len(rows) >= 2 * (count := max(int(len(rows) / stride), 30)):
            rows = rows[spaced_rows(len(rows), count)]
        label, drawn = canvas.plain(labels[k] if labels else "data", 30), drawn + len(rows)
        shade, shape = (canvas.GREY, "X") if k < 0 else (canvas.colour(k), canvas.marker(k + k // len(canvas.PALETTE)))
        among = min(len(x), marks.MOST_POINTS)
        entries.append((marks.scatter(ax, *x[rows].T, colour=shade, marker=shape, among=among, label=label), label))
    ax.set(xlabel=canvas.plain(names[0]), ylabel=canvas.plain(names[1]))
    remarks = [f"{drawn:,} of {len(x):,} points are drawn."] * (drawn < len(x))
    if len(entries) > _MOST_NAMED:
        remarks.append(f"{len(entries) - _MOST_NAMED} more groups are not named.")
        entries = [*entries[: _MOST_NAMED - 1], entries[-1]]
    return entries, " ".join(remarks)

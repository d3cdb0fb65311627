"""Multivariate normals: one column's histogram, or each pair of columns with the ellipses of each component."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from scipy import special

from wilks.core.arrays import Array
from wilks.display.plots import canvas, marks
from wilks.dist import Mixture, Normal
from wilks.errors import unknown
from wilks.inference.analysis import Analysis
from wilks.results.plots import binning, histograms
from wilks.results.plots.bands import delta_band
from wilks.results.plots.request import Request
from wilks.results.plots.samples import event_weights

_MOST_COLUMNS = 5
_Component = tuple[str, float, Array, Array]


def _components(problem: Any, v: Any) -> list[_Component]:
    """Each one's name, weight, mean and covariance."""
    parts: Any = binning.components(problem.model, v)
    return [(key, weight, *part.unpacked(*values)) for key, weight, part, values in parts]


def _label(column: str, most: int) -> str:
    return canvas.plain(f"column {column}" if column.isdigit() else column, most)


def pairs(analysis: Analysis, problem: Any, x: str | None, request: Request, ax: Axes | None) -> Axes:
    """See `Fit.plot`."""
    columns, optimum = problem.columns, analysis.optimum
    if x is not None and x not in columns:
        raise unknown("column", x, columns)
    if x is not None or len(columns) == 1:
        return _marginal(canvas.axes(ax, 4.8), analysis, problem, columns.index(x or columns[0]), request)
    parts = _components(problem, problem.layout.values("", optimum.parameters(optimum.theta)))
    d = min(len(columns), _MOST_COLUMNS)
    cells = [(row, column) for row in range(d - 1) for column in range(row + 1)]
    panels = canvas.split(canvas.axes(ax, 4.8 if d == 2 else 6.0), cells, [1] * (d - 1))
    names = [_label(name, 60 // (d - 1)) for name in columns]
    for panel, (row, column) in zip(panels, cells):
        entries = _pair(panel, problem, parts, [column, row + 1], request.level)
        request.label(panel, None, names[column], names[row + 1])
        if d > 2:
            panel.locator_params(nbins=3)
            panel.tick_params(labelsize="small", labelbottom=row == d - 2, labelleft=not column)
            panel.set(xlabel=names[column] * (row == d - 2), ylabel=names[row + 1] * (not column))
        if not row:
            remark = f"The fitted ellipses hold 50% (solid) and {canvas.percent(request.level)} (dashed)"
            remark += f". The first {d} of {len(columns)} columns" * (len(columns) > d)
            canvas.legend(panel, entries, remark, width=(d - 1) * canvas.inches(panel), beside=d > 2)
    return panels[0]


def _pair(ax: Axes, problem: Any, parts: list[_Component], which: list[int], level: float) -> list[tuple[Any, str]]:
    x, y = (problem.x[:, k] for k in which)
    entries = [(marks.scatter(ax, x, y, colour="#555555", copies=problem.rows.sampling.frequency), "data")]
    angles = np.linspace(0, 2 * np.pi, 101)
    for k, (key, _, mean, cov) in enumerate(parts):
        sd = np.sqrt(cov.diagonal()[which])
        phase = np.arccos(np.clip(cov[which[0], which[1]] / sd.prod(), -1, 1))
        label = f"component {key}" if key.isdigit() else canvas.plain(key or "fit", 30)
        for share, dashes in ((level, "--"), (0.5, "-")):
            edge = mean[which] + np.sqrt(special.chdtri(2, 1 - share)) * sd * np.cos(np.c_[angles, angles + phase])
            handle = marks.line(ax, edge[:, 0], edge[:, 1], label, colour=canvas.colour(k), dashes=dashes, width=1.4)
        entries.append((handle, label))
    return entries


def _marginal(ax: Axes, analysis: Analysis, problem: Any, k: int, request: Request) -> Axes:
    def values(named: Array) -> list[float]:
        parts = _components(problem, problem.layout.values("", named))
        shapes = [value for *_, mean, cov in parts for value in (mean[k], np.sqrt(cov[k, k]))]
        return [*(weight for _, weight, *_ in parts), *shapes]

    v = values(analysis.optimum.parameters(analysis.optimum.theta))
    model = Mixture(Normal(), len(v) // 3)
    model = model.changed(parts=dict(zip(problem.model.parts or model.parts, model.parts.values())))
    weights, squares = event_weights(problem.data)
    histograms.histogram(
        ax,
        binning.binned(problem.x[:, k], weights, squares, model, v, 0.0),
        histograms.Shape(model, v, weights.sum()),
        lambda curve: delta_band(analysis, lambda named: curve(values(named)), request.level),
        _label(problem.columns[k], 60),
        "observations",
        request,
    )
    return ax

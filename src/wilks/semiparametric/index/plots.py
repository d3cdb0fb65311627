"""Pictures of a link, of a sum of curves, and of directions that turn."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from wilks.core.arrays import Array, nonzero
from wilks.display.plots import canvas, marks
from wilks.errors import WilksError, unknown
from wilks.inference.intervals import checked_level
from wilks.semiparametric.index.bases import spread_out
from wilks.semiparametric.index.entries import unit
from wilks.semiparametric.index.ridge import Ridge
from wilks.semiparametric.index.sample import Sample

if TYPE_CHECKING:
    from wilks.semiparametric.index.fit import IndexFit
    from wilks.semiparametric.index.local import LocalDirections

_ARROWS, _MAPPED = 120, 1500
#: An arrow is clear if its angle is under this many degrees.
_CLEAR = 30


def _spelled(names: Sequence[str], entries: Array, sd: Array) -> str:
    """An index by its three most important terms."""
    kept = [j for j in np.argsort(-np.abs(entries * sd))[:3] if entries[j]]
    terms = [f"{'+−'[int(entries[j] < 0)]} {abs(entries[j]):.2g} {canvas.plain(names[j], 12)}" for j in kept]
    return " ".join(terms).removeprefix("+ ").removeprefix("1 ") + " + …" * int(np.count_nonzero(entries) > len(kept))


def link(fit: IndexFit, level: float, ax: Axes | None) -> Axes:
    """For one index a curve, for two a map, and for more a slice along each with the others at their means."""
    sample, ridge, k = fit._sample, fit._fit.ridge, fit.dimension
    if not k:
        return _flat(sample, canvas.axes(ax))
    labels = [_spelled(sample.names, entries, sample.sd) for entries in fit._entries]
    panels = [_map(fit, labels, canvas.axes(ax))] if k == 2 else canvas.tiles(ax, k, min(k, 2), 2.4)
    paths = ridge.directions.T @ np.linalg.inv(fit._mix)
    for a, (panel, t) in enumerate(zip(panels, fit._indices(sample.z)) if k != 2 else ()):
        grid = np.linspace(t.min(), t.max(), 200)
        z = np.outer(paths[:, a], grid - t.mean())
        mean, arm = sample.level + sample.scale * ridge(z), fit._arm(z, 1 - level)
        seen = sample.level + sample.scale * (ridge(np.outer(paths[:, a], t - t.mean())) + fit._fit.residuals)
        entries = [
            (marks.scatter(panel, t, seen), "data" if k == 1 else "residuals"),
            (marks.line(panel, grid, mean, "link"), "link" if k == 1 else "link, other indices at their means"),
            (marks.band(panel, grid, mean - arm, mean + arm, "band"), f"{canvas.percent(level)} pointwise band"),
        ]
        panel.set_xlabel(labels[a], fontsize="medium" if k == 1 else "small")
        panel.set_ylabel(canvas.plain(sample.response_name))
        if not a:
            canvas.legend(panel, entries, width=min(k, 2) * canvas.inches(panel), beside=k > 1)
    if not fit._identified:
        canvas.alert(panels[0], "The direction is not identified")
    return panels[0]


def _flat(sample: Sample, ax: Axes) -> Axes:
    """With no direction there is no index, so the response is drawn by row."""
    rows, y = np.arange(1, sample.n + 1), sample.level + sample.scale * sample.restored(sample.y)
    data, mean = marks.scatter(ax, rows, y), marks.line(ax, rows[[0, -1]], np.full(2, sample.level), "link")
    ax.set(xlabel="row", ylabel=canvas.plain(sample.response_name))
    canvas.legend(ax, [(data, "data"), (mean, "mean")])
    canvas.alert(ax, "No dependence was found")
    return ax


def _map(fit: IndexFit, labels: list[str], ax: Axes) -> Axes:
    """Contours of the link among the rows, each of which has the colour of its response."""
    from matplotlib.tri import Triangulation

    sample, ridge = fit._sample, fit._fit.ridge
    z, y = sample.z[:, :_MAPPED], sample.level + sample.scale * sample.y[:_MAPPED]
    t, mean = fit._indices(z), sample.level + sample.scale * ridge(z)
    low, high = np.quantile(y, [0.02, 0.98])
    dots = ax.scatter(t[0], t[1], 11, y, cmap="viridis", vmin=low, vmax=high, linewidths=0)
    mesh = Triangulation(t[0], t[1], Triangulation(*ridge.directions @ z).triangles)
    levels = np.unique(np.quantile(mean, np.linspace(0.08, 0.92, 6)))
    lines = ax.tricontour(mesh, mean, levels, colors=canvas.INK, linewidths=0.8, linestyles="-")
    ax.clabel(lines, fmt="%.3g", fontsize="x-small")
    ax.figure.colorbar(dots, ax=ax, label=canvas.plain(sample.response_name), extend="both")
    ax.set(xlabel=labels[0], ylabel=labels[1])
    canvas.legend(ax, [(Line2D([], [], color=canvas.INK, linewidth=0.8), "contours of the link")])
    return ax


def curves(sample: Sample, terms: Sequence[Ridge], residuals: Array, ax: Axes | None) -> Axes:
    """A panel for each term."""
    if not terms:
        raise WilksError("No dependence was found, so there is no curve to draw.")
    panels = canvas.tiles(ax, len(terms), min(len(terms), 2), 2.3)
    for k, (panel, term) in enumerate(zip(panels, terms)):
        raw = term.directions @ sample.whitener
        entries, part = unit(raw)[0], term(sample.z)
        t = (term.directions @ sample.z)[0]
        grid, stretch, middle = np.linspace(t.min(), t.max(), 200), 1 / (raw[0] @ entries), entries @ sample.centre
        marks.scatter(panel, middle + stretch * t, sample.scale * (part - part.mean() + residuals), faint=True)
        marks.line(panel, middle + stretch * grid, sample.scale * (term.link(grid[None])[0] - part.mean()), "curve")
        panel.set_xlabel(_spelled(sample.names, entries, sample.sd), fontsize="small")
        panel.set_ylabel(f"term {k + 1}")
    return panels[0]


def arrows(found: LocalDirections, x: str | None, y: str | None, level: float, ax: Axes | None) -> Axes:
    """The standardised direction at rows that are spread over the plane. What points out of it shortens an arrow."""
    sample, alpha = found._sample, checked_level(level)
    for name in (x, y):
        if name is not None and name not in sample.names:
            raise unknown("column", name, sample.names)
    if x is not None and x == y:
        raise WilksError("Name two different columns to draw.")
    others = iter(name for name in found.table().sort_values("share", ascending=False).index if name not in (x, y))
    places = [sample.names.index(name or next(others)) for name in (x, y)]
    plane = np.linalg.inv(sample.whitener * sample.sd)[places] @ sample.z[:, :_MAPPED]
    rows = spread_out(plane, _ARROWS)
    across, up = found._directions(sample.z[:, rows], True)[places]
    clear = found._angles(sample.z[:, rows], alpha, True) < _CLEAR
    sd, ax = sample.sd[places, None], canvas.axes(ax)
    at, length = sample.centre[places, None] + sd * plane[:, rows], 0.06 * nonzero(np.ptp(plane, axis=1)).min()
    entries: list[tuple[Any, str]] = []
    sure = f"uphill, to within {_CLEAR}° at {canvas.percent(level)}"
    for some, colour, label in ((clear, canvas.colour(0), sure), (~clear, canvas.GREY, "less certain")):
        if some.any():
            steps = length * sd * np.array([across[some], up[some]])
            ax.quiver(
                *at[:, some], *steps, color=colour, angles="xy", scale_units="xy", scale=1, pivot="mid", width=0.004
            )
            entries.append((Line2D([], [], color=colour, marker=">", markersize=5), label))
    ax.set(xlabel=canvas.plain(sample.names[places[0]]), ylabel=canvas.plain(sample.names[places[1]]))
    canvas.legend(ax, entries)
    return ax

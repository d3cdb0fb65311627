"""Pictures of an adaptive smooth and of a classifier."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array

from wilks.data.table import is_date, numbers, typed
from wilks.display.plots import canvas, marks
from wilks.errors import RowNames
from wilks.structure.scatter import flattened, scatter

if TYPE_CHECKING:
    from wilks.structure.adaptive.classify import AdaptiveClassifier
    from wilks.structure.adaptive.smooth import AdaptiveSmooth

_PIXELS = 160


def series(smooth: AdaptiveSmooth, level: float, ax: Axes | None) -> Axes:
    """The data, the estimate and its band, against a rising index of numbers or dates if there is one."""
    ax, index = canvas.axes(ax), smooth._index
    x, name = np.arange(smooth.y.size, dtype=float), "row"
    if index is not None and index.dtype.kind in "iufM" and index.is_monotonic_increasing:
        x, name = numbers(places := typed(index), "The index", RowNames()), index.name or ""
        if is_date(places):
            canvas.date_ticks(ax)
    (lower, upper), label = smooth.band(level), f"{canvas.percent(level)} at each place, heuristic"
    entries = [
        (marks.scatter(ax, x, smooth.y.ravel(), colour=canvas.GREY), "data"),
        (marks.line(ax, x, smooth.estimate.ravel(), "estimate"), "estimate"),
        (marks.band(ax, x, lower.ravel(), upper.ravel(), label), label),
    ]
    ax.set(xlabel=canvas.plain(name), ylabel=canvas.plain(smooth.name))
    canvas.legend(ax, entries)
    return ax


def image(smooth: AdaptiveSmooth, ax: Axes | None) -> Axes:
    """The data beside the estimate, on one scale of colours. Gaps in the data are blank."""
    ax, (rows, columns) = canvas.axes(ax, 3.2), smooth.y.shape
    panels = canvas.split(ax, [(0, 0), (0, 1)], [1])
    low, high = np.nanquantile(smooth.y, [0.01, 0.99])
    low, high = min(low, smooth.estimate.min()), max(high, smooth.estimate.max())
    for panel, values, title in zip(panels, (smooth.y, smooth.estimate), ("data", "estimate")):
        shown = panel.imshow(values, vmin=low, vmax=high, aspect="equal" if 0.25 < rows / columns < 4 else "auto")
        panel.set(title=title, xlabel="column", ylabel="row" * (panel is ax))
    ax.figure.colorbar(shown, cax=panels[1].inset_axes((1.04, 0, 0.05, 1)), label=canvas.plain(smooth.name))
    return ax


def regions(classifier: AdaptiveClassifier, ax: Axes | None) -> Axes:
    """The rows by class. One column adds the probabilities, and two the region that each class wins."""
    ax, x, y, rule = canvas.axes(ax), classifier._x, classifier._y, classifier._rule
    labels, names = [canvas.plain(label, 30) for label in classifier.classes], classifier.names
    if len(names) == 1:
        at, entries = np.linspace(x.min(), x.max(), 400), []
        for k, (p, label) in enumerate(zip(rule(at[:, None]).T, labels)):
            dashes = canvas.dashes(k - 1) if k else "-"
            entries.append((marks.line(ax, at, p, label, colour=canvas.colour(k), dashes=dashes), label))
            marks.rug(ax, x[y == k, 0], np.full((y == k).sum(), -0.04 * (k % 8 + 1)), colour=canvas.colour(k))
        ax.set(xlabel=canvas.plain(names[0]), ylabel=f"probability of {canvas.plain(classifier.name)}")
        canvas.legend(ax, entries[:12])
        return ax
    if len(names) > 2:
        z = rule.placed(x)
        origin, onto, _ = flattened(z, names, np.ones(z.shape[1]))
        entries, remark = scatter(
            ax, (z - origin) @ onto, ["first direction", "second direction"], y, [*map(str, classifier.classes)]
        )
        canvas.legend(ax, entries, f"The widest directions under the learnt distance. {remark}")
        return ax
    entries, remark = scatter(ax, x, names, y, [*map(str, classifier.classes)])
    across, up = np.linspace(*ax.get_xlim(), _PIXELS), np.linspace(*ax.get_ylim(), _PIXELS)
    p = rule(np.stack(np.meshgrid(across, up), -1).reshape(-1, 2))
    shades = to_rgba_array([canvas.colour(k) for k in range(len(labels))])[p.argmax(1)]
    shades[:, 3] = 0.04 + 0.2 * (p.max(1) * len(labels) - 1) / (len(labels) - 1)
    extent = across[0], across[-1], up[0], up[-1]
    ax.imshow(shades.reshape(_PIXELS, _PIXELS, 4), origin="lower", extent=extent, aspect="auto", zorder=0)
    canvas.legend(ax, entries, f"Shading: the likeliest class, paler where it is in doubt. {remark}")
    return ax

"""Joint confidence regions of two quantities."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes

from wilks.display.plots import canvas, marks
from wilks.errors import WilksError
from wilks.inference.intervals import JUDGES, checked_level
from wilks.results.quantities import What

if TYPE_CHECKING:
    from wilks.results.fit import Fit


def contours(fit: Fit, first: What, second: What, levels: Sequence[float], method: str, ax: Axes | None) -> Axes:
    """See `Fit.plot_contour`."""
    wanted = np.ravel(np.array(levels, object)).tolist()
    for level in wanted or [None]:
        checked_level(level)
    fit._state.require_found("confidence region")
    regions = [fit.region([first, second], level, method) for level in sorted(wanted)]
    costly = regions[0].method in JUDGES or fit._state.analysis.optimum.objective.n > 20_000
    points = 120 if regions[0].method in ("wald", "jackknife") else 32 if costly else 64
    edges = [region.boundary(points) for region in regions]
    if np.isnan(edges).all():
        raise WilksError(
            f"{regions[0].names[0]!r} and {regions[0].names[1]!r} have no bounded region by this method. "
            "See plot_profile() for each."
        )
    ax, entries = canvas.axes(ax, 4.8), list[tuple[Any, str]]()
    for k, (region, edge) in enumerate(zip(regions, edges)):
        label, closed = canvas.percent(region.level), np.isfinite(edge).all()
        x, y = np.vstack([edge, edge[:1]]).T
        handle: Any = marks.line(ax, x, y, label, dashes=canvas.dashes(k - 1) if k else "-", width=1.4)
        if closed:
            handle = (ax.fill(x, y, color=canvas.colour(0), alpha=0.15, linewidth=0)[0], handle)
        entries.append((handle, label if closed else f"{label}, no edge found in the gaps"))
    (estimate,) = ax.plot(*regions[0]._joint.estimate, "+", color=canvas.INK, markersize=9, label="estimate", zorder=4)
    ax.set(xlabel=canvas.plain(regions[0].names[0]), ylabel=canvas.plain(regions[0].names[1], 45))
    ax.ticklabel_format(useOffset=False)
    ax.locator_params(axis="x", nbins=6)
    canvas.legend(ax, [(estimate, "estimate"), *entries], f"Joint confidence regions ({regions[0].method})")
    return ax

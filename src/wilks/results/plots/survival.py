"""A censored sample's survival curve, beside an estimate that assumes no distribution."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from wilks.core.arrays import Array
from wilks.display.plots import canvas, marks
from wilks.results.plots.histograms import Band, Shape
from wilks.results.plots.request import Request

_MOST_STEPS, _MOST_ENDS, _ROUNDS = 1000, 150, 3000


class Steps(NamedTuple):
    """The chance of a greater value, before the first place and from each place on."""

    places: Array
    survival: Array
    name: str

    def at(self, x: Array) -> Array:
        """The curve's heights."""
        return self.survival[np.searchsorted(self.places, x, "right")]


def estimate(low: Array, high: Array, weights: Array) -> Steps:
    """Kaplan and Meier's for values censored on one side, and otherwise Turnbull's."""
    exact = low == high
    if (exact | (high == np.inf)).all():
        return Steps(*_product_limit(low, exact, weights), "Kaplan-Meier")
    if (exact | (low == -np.inf)).all():
        places, below = _product_limit(-high, exact, weights)
        return Steps(-places[::-1], 1 - below[::-1], "Kaplan-Meier")
    return Steps(*_turnbull(low, high, weights), "Turnbull")


def _product_limit(times: Array, exact: Array, weights: Array) -> tuple[Array, Array]:
    places, codes = np.unique(times, return_inverse=True)
    events, at_risk = np.bincount(codes, weights * exact), np.cumsum(np.bincount(codes, weights)[::-1])[::-1]
    return places[events != 0], np.r_[1.0, np.cumprod(1 - events / at_risk)[events != 0]]


def _turnbull(low: Array, high: Array, weights: Array) -> tuple[Array, Array]:
    """EM for the chance of each cell between neighbouring ends. Ends too many to see are first moved outwards."""
    ends = np.unique(np.r_[low, high])
    ends = ends[np.isfinite(ends)]
    ends = ends[np.unique(np.linspace(0, len(ends) - 1, min(len(ends), 4 * _MOST_ENDS)).astype(int))]
    ends = ends if len(low) <= 2 * _MOST_ENDS else np.unique(np.r_[ends[:: -(-len(ends) // _MOST_ENDS)], ends[-1]])
    # Cell k runs from just past ends[k - 1] up to ends[k], and a range leaves out its lower end.
    cells, last = len(ends) + 1, np.searchsorted(ends, high)
    first = np.where(low == high, last, np.searchsorted(ends, low, "right"))
    totals = np.bincount(first * cells + last, weights)
    (first, last), shares = np.divmod(kinds := np.flatnonzero(totals), cells), totals[kinds] / totals.sum()
    chances = np.full(cells, 1 / cells)
    for _ in range(_ROUNDS):
        below = np.r_[0.0, np.cumsum(chances)]
        claims = shares / (below[last + 1] - below[first])
        growth = np.cumsum(np.bincount(first, claims, cells + 1) - np.bincount(last + 1, claims, cells + 1))[:-1]
        chances *= growth
        if growth.max() < 1 + 1e-5:
            break
    return ends, np.r_[1.0, 1 - np.cumsum(chances)[:-1]].clip(0, 1)


def survival(
    ax: Axes, low: Array, high: Array, weights: Array, shape: Shape, band: Band, name: str, request: Request
) -> None:
    """The panel shows the estimate less the fit."""
    model, v, _ = shape
    if model.discrete:
        # A censored count may equal its limit.
        low, high = np.where(low < high, low - 0.5, low), np.where(low == -np.inf, high + 0.5, high)
    steps, seen = estimate(low, high, weights), np.r_[low[np.isfinite(low)], high[np.isfinite(high)]]
    first, last, start = seen.min(), seen.max(), model.support(*v)[0]
    logarithmic = bool(first > 0 and np.mean(seen < 0.05 * last) > 0.6 and not model.discrete)
    first = first / 1.2 if logarithmic else start if first - start <= last - first else first - 0.05 * (last - first)
    first, last = (first, last) if first < last else (first - 1, last + 1)
    if logarithmic:
        ax.set_xscale("log")

    def fitted(values: Sequence[Any]) -> Array:
        return np.exp(model.tails(x, *values)[1])

    x = (np.geomspace if logarithmic else np.linspace)(first, last, 1000 if model.discrete else 300)
    # Nothing is known of the shape below the least of some upper limits.
    known = seen.min() if (high[low == -np.inf] == seen.min()).any() else first
    places = np.r_[known, steps.places[:: -(-len(steps.places) // _MOST_STEPS) or 1], last]
    observed = marks.line(ax, places, steps.at(places), "data", colour=canvas.INK, width=1.1)
    # Turnbull's estimate says nothing between its places.
    joined = steps.name == "Turnbull"
    observed.set(
        drawstyle="default" if joined else "steps-post", marker="o" * (joined and len(places) < 60), markersize=3
    )
    entries: list[tuple[Any, str]] = [(observed, steps.name)]
    limits = np.r_[low[(high == np.inf) & np.isfinite(low)], high[(low == -np.inf) & np.isfinite(high)]]
    if len(limits) and not joined:
        entries.append((marks.rug(ax, limits, steps.at(limits), colour=canvas.INK, label="censored"), "censored"))
    entries.append((marks.line(ax, x, fitted(v), "fit"), "fit"))
    if (ends := band(fitted)) is not None:
        entries.append((marks.band(ax, x, ends[0], ends[1], "band"), f"{canvas.percent(request.level)} band"))
    ax.set(xlim=(first, last * 1.1 if logarithmic else last + 0.02 * (last - first)), ylim=(0, 1.03))
    panel = canvas.lower_panel(ax, "difference") if request.residuals else None
    if panel:
        x = steps.places if joined else np.unique(np.r_[x[x > known], places, np.nextafter(places[1:], -np.inf)])
        marks.line(panel, x, steps.at(x) - fitted(v), "residuals", colour=canvas.INK, width=1)
        panel.set_ylim(np.array([-1.15, 1.15]) * np.nan_to_num(np.abs(panel.dataLim.intervaly).max(), posinf=1))
    request.label(ax, panel, name, "survival probability")
    canvas.legend(ax, entries)

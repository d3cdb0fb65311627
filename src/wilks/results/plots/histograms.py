"""A sample in bins, under its fitted distribution and the components of that."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from scipy import special

from wilks.core.arrays import Array
from wilks.display.plots import canvas, marks
from wilks.dist import Distribution
from wilks.results.plots.binning import Binned, components, quantiles
from wilks.results.plots.request import Request

_TAIL = special.ndtr(-1)
#: From a curve, as a function of the distribution's values, to the two ends of its band if it has one.
Band = Callable[[Callable[[Sequence[Any]], Array]], Array | None]


class Shape(NamedTuple):
    """A distribution, its values, and what turns its density into events."""

    model: Distribution
    values: Sequence[Any]
    events: float


def poisson_arms(counts: Array, variances: Array | None) -> Array:
    """Garwood's 68% intervals, as lengths below and above; for weighted events, the root of the variance."""
    if variances is not None:
        return np.sqrt([variances, variances])
    lower = np.where(counts > 0, special.gammaincinv(counts, _TAIL), 0.0)
    return np.array([counts - lower, special.gammaincinv(counts + 1, 1 - _TAIL) - counts])


def pulls(counts: Array, variances: Array | None, expected: Array) -> Array:
    """The signed root of each bin's Poisson deviance. Weighted events count as the equal ones that are as precise."""
    unit: Any = 1.0
    if variances is not None:
        usual = variances.sum() / (np.abs(counts).sum() or 1.0) or 1.0
        if (counts < 0).any():
            return (counts - expected) / np.sqrt(np.where(variances > 0, variances, usual * expected))
        unit = np.where(counts > 0, variances / counts, usual)
    return np.sign(counts - expected) * np.sqrt(2 * np.maximum(special.kl_div(counts, expected), 0) / unit)


def draw_pulls(ax: Axes, x: Array, values: Array, widths: Any = 0.5) -> Axes:
    """A bar for each pull, in a panel under ``ax``. One that is infinite runs off it."""
    panel = canvas.lower_panel(ax, "pull")
    marks.pull_scale(panel, values)
    values = np.clip(np.nan_to_num(values), *panel.get_ylim())
    corners = np.c_[x, x, x + widths, x + widths].ravel()
    panel.fill_between(corners, np.outer(values, [0, 1, 1, 0]).ravel(), color="#555555", linewidth=0, label="pulls")
    return panel


def histogram(ax: Axes, data: Binned, shape: Shape, band: Band, name: str, noun: str, request: Request) -> None:
    """Bins of unequal width are scaled to a width of one."""
    (edges, counts, variances, beyond, logarithmic), (model, v, events) = data, shape
    widths = data.widths()
    unit = widths[0] if data.even else 1.0
    centres = np.sqrt(edges[1:] * edges[:-1]) if logarithmic else (edges[1:] + edges[:-1]) / 2
    inward = 0.5 * model.discrete

    def masses(part: Distribution, values: Sequence[Any]) -> Array:
        return events * np.exp(part.log_mass(edges[:-1] + inward, edges[1:] - inward, *values))

    def heights(part: Distribution, values: Sequence[Any]) -> Array:
        if model.discrete:
            return np.repeat(masses(part, values) * unit / widths, 2)
        density = np.where(part.possible(x, *values), np.exp(part.log_density(x, *values)), 0.0)
        return events * unit * density * (np.log(10) * x if logarithmic else 1.0)

    x = np.repeat(edges, 2)[1:-1] if model.discrete else _grid(data, shape)
    if logarithmic:
        ax.set_xscale("log")
    shown, (below, above) = counts * unit / widths, poisson_arms(counts, variances) * unit / widths
    total = heights(model, v)
    entries = [(marks.error_bars(ax, centres, shown, below, above), "data"), (marks.line(ax, x, total, "fit"), "fit")]
    entries[1][0].set_zorder(3.2)
    if (ends := band(lambda values: heights(model, values))) is not None:
        entries.append((marks.band(ax, x, ends[0], ends[1], "band"), f"{canvas.percent(request.level)} band"))
    parts, lowest = components(model, v), min((shown - below).min(), 0)
    for k, (key, coefficient, part, values) in enumerate(parts if len(parts) > 1 else ()):
        label, colour = f"component {key}" if key.isdigit() else canvas.plain(key, 30), canvas.colour(1 + k % 7)
        curve = coefficient * heights(part, values)
        lowest = np.fmin.reduce(curve[np.isfinite(curve)], initial=lowest)
        entries.append((marks.line(ax, x, curve, label, colour=colour, dashes=canvas.dashes(k), width=1.4), label))

    expected = masses(model, v)
    tallest = np.fmax.reduce(np.r_[shown + above, expected * unit / widths])
    top = max(tallest, min(np.fmax.reduce((total if ends is None else ends[1])[3:-3], initial=0.0), 1.5 * tallest))
    ax.set(xlim=edges[[0, -1]], ylim=(1.06 * lowest, 1.06 * top if 0 < top < np.inf else 1))
    panel = None
    if request.residuals:
        gaps = np.diff(edges)
        panel = draw_pulls(ax, edges[:-1] + 0.08 * gaps, pulls(counts, variances, expected), 0.84 * gaps)
    if model.discrete:
        ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
    noun = f"weighted {noun}" if variances is not None else noun
    request.label(ax, panel, name, noun + _per(data, model.discrete))
    left_out = f"{beyond:,.0f}" if variances is None else f"{beyond:.3g}"
    canvas.legend(
        ax, entries, f"Beyond the range shown: {left_out} of the {noun}" * bool(abs(beyond) > 1e-9 * abs(counts.sum()))
    )


def _per(data: Binned, discrete: bool) -> str:
    if not data.even:
        return " per decade" if data.logarithmic else " per unit"
    width = data.widths()[0]
    return "" if discrete and width == 1 else " per bin" if data.logarithmic else f" per bin of {width:.3g}"


def _grid(data: Binned, shape: Shape) -> Array:
    """Even steps, with more under each component and on both sides of each jump."""
    (low, high), (model, v, _) = data.edges[[0, -1]], shape
    even = (np.geomspace if data.logarithmic else np.linspace)(low, high, 301)
    inner = quantiles(model, v, special.ndtr(np.linspace(-3.5, 3.5, 61))).ravel()
    jumps = np.array([*model.steps(), *(end for _, _, part, u in components(model, v) for end in part.support(*u))])
    hair = 1e-9 * (low if data.logarithmic else high - low)
    x = np.r_[even, inner, jumps - hair, jumps + hair]
    return np.unique(np.clip(x[(x >= low) & (x <= high)], low + hair, high - hair))

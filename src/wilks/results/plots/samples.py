"""A distribution and its sample, or those of a simultaneous fit."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes

from wilks.core.arrays import Array
from wilks.display.plots import canvas, marks
from wilks.dist import Counting
from wilks.errors import WilksError, unknown
from wilks.inference.analysis import Analysis
from wilks.models.problem import SampleProblem
from wilks.models.samples.channel import Channel
from wilks.models.samples.events import Data
from wilks.models.samples.goodness import rounding_step
from wilks.models.samples.problem import DistributionProblem
from wilks.results.plots import binning, histograms, survival
from wilks.results.plots.bands import delta_band
from wilks.results.plots.histograms import Shape
from wilks.results.plots.request import Request

if TYPE_CHECKING:
    from wilks.results.flexibility import Flexibility

_MOST_PANELS = 8
_HATCHES = ("", "//", "..", "\\\\", "xx")


def samples(analysis: Analysis, problem: SampleProblem, x: str | None, request: Request, ax: Axes | None) -> Axes:
    """See `Fit.plot`."""
    if not isinstance(problem, DistributionProblem):
        from wilks.results.plots.pairs import pairs

        return pairs(analysis, problem, x, request, ax)
    if x is not None and "" in problem.channels and x not in (problem.variable or "x", *problem.channels):
        raise WilksError("This fit has one sample and no inputs. Leave out x=; xlabel= names the axis.")
    if x is not None and "" not in problem.channels and x not in problem.channels:
        raise unknown("sample", x, problem.channels)
    keys = [x] if x in problem.channels and x is not None else list(problem.channels)
    height = 4.8 if request.residuals else 4.0
    if all(_one_count(problem.channels[key]) for key in keys):
        _counts(ax := canvas.axes(ax, height), analysis, problem, keys, request)
        return ax
    shown = keys[:_MOST_PANELS]
    panels = [canvas.axes(ax, height)] if len(keys) == 1 else canvas.tiles(ax, len(shown), 1 + (len(keys) > 2), 3.4)
    for key, panel in zip(keys, panels):
        _channel(panel, analysis, problem, key, request)
        if key:
            more = f" (the first {len(shown)} of {len(keys)})" * (key == keys[0] and len(keys) > len(shown))
            panel.set_title(canvas.plain(key, 30) + more, fontsize="medium")
    return panels[0]


def flexibility(found: Flexibility, ax: Axes | None) -> Axes:
    """See `Flexibility.plot`."""
    ax, table, places = canvas.axes(ax, 4.8), found.table(), np.arange(len(found.sizes))
    estimate, lower, upper = table[["estimate", "lower", "upper"]].to_numpy().T
    own, percent = table.index == found.knots, canvas.percent(found.level)
    ends = np.array([-0.6, len(places) - 0.4])
    band = marks.band(ax, ends, lower[own].repeat(2), upper[own].repeat(2), "this fit", alpha=0.15)
    bars = marks.error_bars(ax, places, estimate, estimate - lower, upper - estimate, label="refits")
    ax.set_ylabel(canvas.plain(found.name))
    panel = canvas.lower_panel(ax, "information\nleft (%)")
    panel.bar(places, 100 * table["information"], 0.4, color=[canvas.colour(0) if k else canvas.GREY for k in own])
    panel.set(ylim=(0, 105), xlabel="knots in the background")
    canvas.name_ticks(panel, list(table.index))
    canvas.legend(ax, [(bars, f"estimate and {percent} interval"), (band, f"this fit, with {found.knots} knots")])
    return ax


def event_weights(data: Data) -> tuple[Array, Array | None]:
    """Each row's weight in the user's units, and if events have weights, the sum of their squares."""
    copies = np.ones(data.rows.sampling.n) if data.rows.sampling.frequency is None else data.rows.sampling.frequency
    if data.rows.relative is None or data.events.weights is None:
        return copies, None
    weights = data.events.weights * data.scale
    return weights, weights**2 / copies


def _one_count(channel: Channel) -> bool:
    return isinstance(channel.model, Counting) and channel.rows.sampling.rows == 1 and channel.events.high is None


def _channel(ax: Axes, analysis: Analysis, problem: DistributionProblem, key: str, request: Request) -> None:
    channel, optimum = problem.channels[key], analysis.optimum
    model, v = channel.model, problem.layout.values(key, optimum.parameters(optimum.theta))
    (low, high, _), (weights, squares) = channel.events, event_weights(channel.data)
    censored = channel.histogram is None and high is not None
    # A pair of censoring limits has no one name, and the samples of a simultaneous fit each have their own.
    column = "" if {"lower", "upper"} <= set(channel.rows.columns) else next(iter(channel.rows.columns), "")
    name = canvas.plain(column if column not in ("", "x", "0") else ("count" if model.discrete else "value"))

    def band(curve: Callable[[Sequence[Any]], Array]) -> Array | None:
        return delta_band(
            analysis, lambda named: curve(problem.layout.values(key, named)), request.level, chance=censored
        )

    shape = Shape(model, v, 1.0 if channel.extended else weights.sum())
    if _one_count(channel):
        _counts(ax, analysis, problem, [key], request)
    elif censored and high is not None:
        survival.survival(ax, low, high, weights, shape, band, name, request)
    else:
        if channel.histogram is None:
            data = binning.binned(low, weights, squares, model, v, rounding_step(channel))
        else:
            data = binning.given(channel.histogram, discrete=model.discrete)
        noun = "events" if channel.extended or channel.histogram else "observations"
        histograms.histogram(ax, data, shape, band, name, noun, request)


def _counts(ax: Axes, analysis: Analysis, problem: DistributionProblem, keys: list[str], request: Request) -> None:
    """Each count beside a stack of what each kind of event adds to it, with the signal on top."""
    named, places = analysis.optimum.parameters(analysis.optimum.theta), np.arange(len(keys))
    yields = [dict(zip(problem.channels[key].model.slots, problem.layout.values(key, named))) for key in keys]
    kinds = sorted(dict.fromkeys(kind for each in yields for kind in each), key=lambda kind: kind == "signal")
    counts, expected = np.array([problem.channels[key].events.low[0] for key in keys]), np.zeros(len(keys))
    arms = histograms.poisson_arms(counts, None)
    entries = [(marks.error_bars(ax, places, counts, arms[0], arms[1]), "data")]
    for k, kind in enumerate(kinds):
        heights, label = np.array([each.get(kind, 0.0) for each in yields], float), canvas.plain(kind, 30)
        colour = canvas.colour(1 if kind == "signal" else (0, 2, 3, 4, 5, 6, 7)[k % 7])
        look = {"color": colour, "alpha": 0.55, "edgecolor": "white", "linewidth": 0, "hatch": _HATCHES[k % 5]}
        entries.append((ax.bar(places, heights, 0.5, expected, label=label, **look), label))  # type: ignore[arg-type]
        expected = expected + heights
    ax.set_ylim(0, 1.08 * np.fmax.reduce(np.r_[counts + arms[1], expected]))
    panel = None
    if request.residuals:
        panel = histograms.draw_pulls(ax, places - 0.25, histograms.pulls(counts, None, expected))
    canvas.name_ticks(panel or ax, [key or "all events" for key in keys])
    request.label(ax, panel, "sample", "events")
    canvas.legend(ax, entries)

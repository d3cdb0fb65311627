"""Intervals by several methods side by side, and how often each covers."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from wilks.display.plots import canvas
from wilks.display.plots.forest import Span, forest
from wilks.errors import WilksError
from wilks.inference.analysis import Analysis
from wilks.inference.intervals import Method
from wilks.inference.sets import ConfidenceSet
from wilks.results import answers
from wilks.results.quantities import What

if TYPE_CHECKING:
    import pandas as pd

    from wilks.results.fit import Fit

_MOST_ROWS = 30
# Profiles are quick up to about this many rows times parameters squared.
_PROFILE_WORK = 5e6


def intervals(
    fit: Fit, names: Sequence[What] | None, methods: Sequence[str] | None, level: float, ax: Axes | None
) -> Axes:
    """See `Fit.plot_intervals`."""
    state = fit._state
    state.require_found("intervals")
    free = [name for name, moves in zip(fit._names, state.analysis.optimum.parameters.free) if moves]
    asked = free[:_MOST_ROWS] if names is None else [one for key in _listed(names) for one in fit._expanded(key)]
    wanted = _quick(state.analysis) if methods is None else _listed(methods)
    if not (asked and wanted):
        raise WilksError("Name at least one parameter and one method, or leave names= and methods= out.")
    found: dict[str, list[ConfidenceSet]] = {}
    for method in wanted:
        # Of the default methods, one that "auto" has used already, or that does not suit the fit, is left out.
        optional, used = methods is None and method != "auto", [one.method for one in found.get("auto", ())]
        if optional and set(used) == {method}:
            continue
        with contextlib.suppress(*[WilksError] * optional):
            sets = _sets(fit, asked, Method.of(method), 1 - level)
            if not (optional and used == [one.method for one in sets]):
                found[method] = sets
    series = {_label(method, sets): [Span(one.estimate, one.pieces) for one in sets] for method, sets in found.items()}
    panels, entries = forest(ax, [one.name for one in found[wanted[0]]], series)
    for panel in panels:
        if panel.get_xlim()[0] < 0 < panel.get_xlim()[1]:
            panel.axvline(0, color=canvas.GREY, linewidth=0.8, zorder=1)
    panels[-1].set_xlabel(f"estimate and {canvas.percent(level)} interval")
    remark = f"The first {len(asked)} of {len(free)} parameters" * (names is None and len(free) > len(asked))
    canvas.legend(panels[0], entries, remark, width=0.85 * canvas.inches(panels[0]))
    return panels[0]


def _listed(given: Any) -> list[Any]:
    return [given] if isinstance(given, str) or callable(given) else list(given)


def _quick(analysis: Analysis) -> list[str]:
    objective = analysis.optimum.objective
    if objective.rank_scores or not analysis.likelihood:
        return ["auto", "jackknife", "wald"]
    profile = objective.quadratic or objective.n * objective.p**2 <= _PROFILE_WORK
    return ["auto", *["jackknife"] * (analysis.sampling.units >= 10), *["profile"] * profile, "wald"]


def _sets(fit: Fit, asked: Sequence[What], how: Method, alpha: float) -> list[ConfidenceSet]:
    def work(analysis: Analysis, quantities: list[Any]) -> list[ConfidenceSet]:
        plain = sorted({q.indices[0] for q in quantities if q.function is None})
        together = dict(zip(plain, answers.parameter_sets(analysis, plain, alpha, how)[0]))
        return [
            answers.confidence_set(analysis, q, alpha, how) if q.function else together[q.indices[0]]
            for q in quantities
        ]

    return fit._state.run(how, asked, work)


def _label(method: str, sets: Sequence[ConfidenceSet]) -> str:
    used = list(dict.fromkeys(one.method for one in sets if one.method not in ("fixed", "dropped")))
    return method if used in ([], [method]) else f"{method} ({', '.join(used)})"


def coverage(table: pd.DataFrame, ax: Axes | None) -> Axes:
    """See `Fit.plot_coverage`."""
    index = getattr(getattr(table, "index", None), "names", None)
    if index != ["parameter", "method"] or not ({"coverage", "error"} <= set(table.columns) and len(table)):
        raise WilksError("plot_coverage() takes the table that coverage() gives, or some of its rows.")
    every, methods = (list(table.index.unique(name)) for name in index)
    names = every[:_MOST_ROWS]
    spans = {
        key: Span(rate, [(max(rate - 2 * error, 0), min(rate + 2 * error, 1))])
        for key, rate, error in zip(table.index, table["coverage"], table["error"])
    }
    series = {canvas.plain(m): [spans.get((name, m), Span(np.nan, [])) for name in names] for m in methods}
    (ax,), entries = forest(ax, names, series, shared=True)
    low = ax.get_xlim()[0]
    if (level := table.attrs.get("level")) is not None:
        nominal = ax.axvline(level, color=canvas.INK, linestyle="--", linewidth=1, zorder=1, label="nominal")
        entries.append((nominal, f"nominal {canvas.percent(level)}"))
        low = min(low, level - 0.03)
    ax.set(xlim=(low, 1 + 0.02 * (1 - low)), xlabel="coverage, with two Monte Carlo errors")
    ax.xaxis.set_major_locator(MaxNLocator(7, steps=[1, 2, 5, 10]))
    ax.xaxis.set_major_formatter(PercentFormatter(1, 0 if low < 0.96 else 1))
    remark = f"The first {len(names)} of {len(every)} parameters" * (len(every) > len(names))
    canvas.legend(ax, entries, remark, width=0.85 * canvas.inches(ax))
    return ax

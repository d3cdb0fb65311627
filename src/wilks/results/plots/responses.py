"""A regression or a curve: against an input, by groups, or against its fitted values."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes

from wilks.core.arrays import Array
from wilks.display.plots import canvas, marks
from wilks.models.formula_problem import FormulaProblem
from wilks.models.problem import ResponseProblem
from wilks.results.plots import points
from wilks.results.plots.inputs import View, view
from wilks.results.plots.means import Mean, Means
from wilks.results.plots.points import Points
from wilks.results.plots.request import Request

if TYPE_CHECKING:
    from wilks.results.fit import Fit

_MOST_HELD = 5


def responses(fit: Fit, problem: ResponseProblem, x: str | None, request: Request, ax: Axes | None) -> Axes:
    """See `Fit.plot`."""
    roles, (rows, kind) = view(problem, x), points.points(problem, fit._state.fitted)
    name = canvas.plain(_response_name(problem, rows, roles), 45)
    ax = canvas.axes(ax, 4.8 if request.residuals else 4.0)
    panel = canvas.lower_panel(ax, kind) if request.residuals else None
    if roles is None:
        _against_fitted(ax, panel, problem, rows)
        request.label(ax, panel, f"fitted {name}", f"observed {name}")
    else:
        _along(ax, panel, Means(fit, problem, roles, request.level), rows)
        request.label(ax, panel, canvas.plain(roles.along.name) + " (days)" * (roles.along.kind == "m"), name)
    if rows.trials is not None:
        ax.set_ylim(max(ax.get_ylim()[0], -0.05), min(ax.get_ylim()[1], 1.05))
    if panel and kind != "residual":
        marks.pull_scale(panel, panel.dataLim.intervaly)
    return ax


def _response_name(problem: ResponseProblem, rows: Points, roles: View | None) -> str:
    name = problem.response_name
    if rows.trials is not None:
        chosen = [re.search(r"probability that .* is (.*), not ", note) for note in problem.notes]
        success = next((f" = {match[1].strip(chr(39))}" for match in chosen if match), "")
        return f"share of {name}" if problem.trials_option is not None else f"P({name}{success})"
    if roles and roles.rate and isinstance(problem, FormulaProblem):
        terms = " + ".join(offset.label.removeprefix("offset(")[:-1] for offset in problem.formula.offsets)
        exposure = re.fullmatch(r"(?:np\.)?log\((\w+|`[^`]+`)\)", terms)
        return f"{name} / {exposure[1].strip('`')}" if exposure else f"{name} / exp({terms})"
    return name


def _fit_name(problem: ResponseProblem) -> str:
    quantile = getattr(problem, "quantile", None)
    return "fit" if quantile is None else "fitted median" if quantile == 0.5 else f"fitted {quantile:g} quantile"


def _wide(values: Array) -> bool:
    """Whether they span so many powers of ten that a linear axis would crowd most of them into its corner."""
    low, high = values.min(), values.max()
    return bool(0 < 300 * low <= high < np.inf and np.mean(values < 0.05 * high) > 0.5)


def _against_fitted(ax: Axes, panel: Axes | None, problem: ResponseProblem, rows: Points) -> None:
    draw = points.draw if rows.trials is None else points.draw_shares
    if rows.trials is None and _wide(rows.fitted) and rows.y.min() > 0:
        ax.set(xscale="log", yscale="log")
    entries = draw(ax, panel, rows.fitted, rows.y, rows._replace(sigma_x=None), points.style(None, len(rows.y)))
    ends = np.array([np.fmin.reduce(rows.fitted), np.fmax.reduce(rows.fitted)])
    entries[_fit_name(problem)] = marks.line(ax, ends, ends, "fit")
    canvas.legend(ax, [(handle, label) for label, handle in entries.items()])


def _along(ax: Axes, panel: Axes | None, means: Means, rows: Points) -> None:
    (along, by, held, rate), problem, n = means.view, means.problem, len(rows.y)
    logarithmic = along.levels is None and along.kind in "iuf" and _wide(along.places)
    if logarithmic:
        ax.set_xscale("log")
        if rows.trials is None and not (held or rate) and _wide(rows.y):
            ax.set_yscale("log")
    exposure = np.exp(getattr(problem, "offset", 0.0)) if rate else 1.0
    rows = rows._replace(sigma=None if rows.sigma is None else rows.sigma / exposure)
    y, fitted = rows.y / exposure, rows.fitted / exposure
    levels: list[Any] = by.levels if by and by.levels else [None]
    # A second fit on the same axes takes the next colours.
    before = sum(line.get_label() == "fit" for line in ax.lines)
    groups, shared, seen = [], dict[str, Any](), list[Array]()
    for k, level in enumerate(levels):
        own = np.flatnonzero(by.places == k) if by else np.arange(n)
        mean, x = means.of(own, k, fitted[own], logarithmic), along.places[own]
        shown = _adjusted(problem, y[own], fitted[own], np.interp(x, mean.places, mean.estimate)) if held else y[own]
        style, width = points.style(before + k if by else None, n), 0.8 / len(levels)
        colour = canvas.colour(before + k)
        shift = (k - (len(levels) - 1) / 2) * width * (along.levels is not None)
        if rows.trials is not None:
            by_value = along.levels is not None
            x = x + shift - 0.12 * width * by_value
            drawn = points.draw_shares(ax, panel, x, shown, rows.take(own), style, by_value=by_value)
        else:
            x = x if along.levels is None else x + shift + width * _jitter(len(x))
            style = style._replace(faint=along.levels is not None)
            drawn = points.draw(ax, panel, x, shown, rows.take(own), style)
        band, name = f"{canvas.percent(means.level)} confidence band", _fit_name(problem)
        if along.levels is None:
            drawn[name] = marks.line(ax, mean.places, mean.estimate, "fit", colour=colour)
            seen.append(mean.estimate)
            if not np.isnan(mean.lower).all():
                drawn[band] = marks.band(ax, mean.places, mean.lower, mean.upper, "band", colour=colour)
        else:
            name = f"{name}, with its {canvas.percent(means.level)} interval"
            shift += 0.12 * width * (rows.trials is not None)
            drawn[name] = _estimates(ax, mean._replace(places=mean.places + shift), colour)
        if by:
            data = next(iter(drawn))
            groups.append(
                (
                    (drawn[data], drawn[name]) if along.levels is None else drawn[data],
                    canvas.plain(f"{by.name} = {level}", 40),
                )
            )
            drawn = {label: handle for label, handle in drawn.items() if label not in ("fit", "data")}
        shared = shared | drawn | shared
        seen.append(shown if rows.ignored is None else shown[~rows.ignored[own]])
    if along.levels is not None:
        canvas.name_ticks(panel or ax, along.levels)
    elif along.kind == "M":
        canvas.date_ticks(panel or ax)
    _frame(ax, np.concatenate(seen))
    canvas.legend(ax, [*groups, *((handle, label) for label, handle in shared.items())], _held_at(means.view))


def _adjusted(problem: ResponseProblem, y: Array, fitted: Array, typical: Array) -> Array:
    """Each row moved to where it would be if its other inputs were typical."""
    proportional = problem.family is not None and problem.family.link.name == "log"
    return y * typical / fitted if proportional else y - fitted + typical


def _jitter(count: int) -> Array:
    """Steps of the golden ratio, which spread any number of points evenly."""
    return 0.66 * ((0.5 + 0.618034 * np.arange(count)) % 1 - 0.5)


def _estimates(ax: Axes, mean: Mean, colour: str) -> Any:
    arms = np.abs([mean.lower - mean.estimate, mean.upper - mean.estimate])
    arms = np.where(np.isinf(arms), 1e3 * np.ptp(ax.dataLim.intervaly), arms)
    return ax.errorbar(
        mean.places, mean.estimate, arms, color=colour, marker="D", markersize=5 if len(arms.T) < 20 else 3,
        markerfacecolor="white", linestyle="none", elinewidth=1.8, capsize=3, zorder=4, label="fit",
    )  # fmt: skip


def _frame(ax: Axes, heights: Array) -> None:
    """Keep a band that blows up from squashing the data."""
    heights = heights[np.isfinite(heights)]
    if len(heights) and np.ptp(heights) and ax.get_yscale() == "linear":
        (bottom, top), reach = ax.get_ylim(), 2.3 * np.ptp(heights)
        if bottom < heights.min() - reach or top > heights.max() + reach:
            ax.set_ylim(max(bottom, heights.min() - reach), min(top, heights.max() + reach))


def _held_at(roles: View) -> str:
    values = [canvas.plain(f"{one.name} = {one.spelled(place)}", 40) for one, place in roles.held[:_MOST_HELD]]
    more = f" and {len(roles.held) - _MOST_HELD} more at typical values" * (len(roles.held) > _MOST_HELD)
    return f"Data and fit adjusted to {', '.join(values)}{more}" * bool(values)

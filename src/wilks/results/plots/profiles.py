"""Profile likelihoods, beside their quadratic approximations."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from wilks.core.arrays import Array, nonzero
from wilks.display.plots import canvas, marks
from wilks.errors import WilksError
from wilks.inference.analysis import Analysis
from wilks.inference.constrained import yardstick
from wilks.inference.intervals import Method, infer
from wilks.inference.profile import profile_fall
from wilks.inference.sets import End
from wilks.inference.targets import Linear, Targets
from wilks.results.answers import free_targets
from wilks.results.plots.request import Request
from wilks.results.quantities import Quantity, What

if TYPE_CHECKING:
    from wilks.results.fit import Fit

_MOST_PANELS = 12
# With more rows than this a few refits do, since the root of the profile is then all but straight between them.
_MANY_ROWS = 20_000


class Profile(NamedTuple):
    """Twice the fall in the log-likelihood at each value."""

    name: str
    values: Array
    rise: Array
    quadratic: Array
    cutoff: float
    crossings: Array


def profiles(fit: Fit, name: What | None, request: Request, ax: Axes | None) -> Axes:
    """See `Fit.plot_profile`."""
    state, how = fit._state, Method("profile")
    if not state.analysis.likelihood or state.analysis.optimum.objective.rank_scores:
        raise WilksError("This fit is not by likelihood, so it has no profile. Use plot_intervals().")
    named = state.analysis.optimum.parameters
    names: list[Any] = [key for key, free in zip(fit._names, named.free) if free] if name is None else [name]
    found = state.analysis.optimum.found
    curves = state.run(
        how,
        names[:_MOST_PANELS],
        lambda analysis, asked: [_profile(analysis, q, request.level) if found else _slice(analysis, q) for q in asked],
    )
    across = 2 if len(curves) == 4 else min(len(curves), 3)
    panels = canvas.tiles(ax, len(curves), across, 2.1)
    entries: dict[str, Any] = {}
    for k, (panel, curve) in enumerate(zip(panels, curves)):
        entries |= _draw(panel, curve, request.level, len(curves) > 1)
        request.label(panel, None, canvas.plain(curve.name, 70 // across), r"$-2\,\Delta\log L$")
        if k % across:
            panel.set_ylabel("")
    remark = f"The first {len(curves)} of {len(names)} parameters" * (len(names) > len(curves))
    shown = [(handle, label) for label, handle in entries.items()]
    canvas.legend(panels[0], shown, remark, width=across * canvas.inches(panels[0]), beside=across > 1)
    if not found:
        canvas.alert(panels[0], "The fit failed")
    return panels[0]


def _target(analysis: Analysis, what: Quantity) -> tuple[str, Targets]:
    """A parameter that may be infinite is shown as the fit holds it, by its reciprocal."""
    named = analysis.optimum.parameters
    targets = free_targets(analysis, [what])
    if what.indices[0] in named.inverted and what.name == named.names[what.indices[0]]:
        return f"1 / {what.name}", Linear.named(analysis.optimum, np.array(what.indices))
    return what.name, targets


def _profile(analysis: Analysis, what: Quantity, level: float) -> Profile:
    optimum, dispersion = analysis.optimum, analysis.dispersion
    name, target = _target(analysis, what)
    inverted = name != what.name
    inference = infer(analysis, target, Method("profile"))
    (ends,), (kinds,), _ = inference.ends(1 - level)
    centre, se = inference.estimate[0], inference.se[0]
    step = yardstick(analysis, target.at(optimum.theta)[1])[0]
    runaway = what.function is None and what.indices[0] in optimum.limits
    first, centre, last = _range(centre, ends, step, runaway)
    first, last = max(first, target.lower[0]), min(last, target.upper[0])
    large = optimum.objective.n > _MANY_ROWS and not optimum.objective.quadratic and optimum.regular
    knots = np.unique(np.r_[first, centre, last, ends[np.isfinite(ends)]].clip(first, last))
    values = np.unique(np.r_[np.linspace(first, centre, 25), np.linspace(centre, last, 25), knots])
    tried = knots if large and (kinds == End.FOUND).all() else values
    rise = 2 * np.maximum(profile_fall(analysis, target, np.zeros((len(tried), 1), int), tried[:, None]), 0)
    rise /= dispersion.value
    if tried is knots:
        rise = np.interp(values, knots, np.sign(knots - centre) * np.sqrt(rise)) ** 2
    crossings = ends[kinds == End.FOUND]
    if inverted and 10 * first > last:
        # It is nowhere near infinite, so it can go on its own scale.
        name, values, rise, crossings = what.name, 1 / values[::-1], rise[::-1], 1 / crossings[::-1]
        centre, se = 1 / centre, se / centre**2
    quadratic = ((values - centre) / (se if 0 < se < np.inf and not runaway else np.nan)) ** 2
    cutoff = 2 * dispersion.fall(1 - level, 1) / dispersion.value
    return Profile(name, values, rise, quadratic, cutoff, crossings)


def _range(centre: float, ends: Array, step: float, runaway: bool) -> tuple[float, float, float]:
    """Somewhat past each end, and further on a side that has none; and the point between at which to split it."""
    arms = np.abs(ends - centre)
    known = np.isfinite(arms)
    if runaway:
        # The estimate is wherever the search gave up, so only the end says anything of scale.
        end = ends[known][0] if known.any() else 0.0
        reach = max(abs(end), 1.0) * np.sign(centre - end or 1.0)
        first, last = sorted([end - 0.5 * reach, end + 3 * reach])
        return first, (first + last) / 2, last
    usual = arms[known].max(initial=0.0) or (2 * step if 0 < step < np.inf else abs(centre)) or 1.0
    arms = np.where(known, 1.4 * np.maximum(arms, 0.1 * usual), 4 * usual)
    return centre - arms[0], centre, centre + arms[1]


def _slice(analysis: Analysis, what: Quantity) -> Profile:
    """After a failure: the likelihood through the point where the search stopped, with nothing refitted."""
    optimum, objective = analysis.optimum, analysis.optimum.objective
    name, target = _target(analysis, what)
    (centre,), (gradient,) = target.at(optimum.theta)
    spread = nonzero(np.maximum(np.nan_to_num(optimum.spread, posinf=0), 0.05 * np.abs(optimum.theta)))
    move = gradient * spread / np.abs(gradient * spread).max() * spread
    points = np.clip(optimum.theta + np.linspace(-4, 4, 41)[:, None] * move, objective.lower, objective.upper)
    values = target.value(points, np.zeros(len(points), int)) if np.isfinite(centre) else points[:, 0]
    rise = 2 * (optimum.value - objective.value(points)) / analysis.dispersion.value
    return Profile(name, values, rise, np.full(len(values), np.nan), np.nan, np.zeros(0))


def _draw(ax: Axes, curve: Profile, level: float, small: bool) -> dict[str, Any]:
    if small:
        ax.locator_params(axis="x", nbins=3 if canvas.inches(ax) < 2 else 5)
        ax.tick_params(labelsize="small")
    ax.ticklabel_format(axis="x", useOffset=False)
    if np.isnan(curve.cutoff):
        if not np.isfinite(curve.rise).any():
            ax.text(0.5, 0.5, "not finite here", ha="center", transform=ax.transAxes)
        return {"slice through the last point": marks.line(ax, curve.values, curve.rise, "slice")}
    entries = {"profile": marks.line(ax, curve.values, curve.rise, "profile")}
    if np.isfinite(curve.quadratic).any():
        entries["quadratic"] = marks.line(
            ax, curve.values, curve.quadratic, "quadratic", colour=canvas.colour(1), dashes="--", width=1.2
        )
    cutoff = ax.axhline(curve.cutoff, color=canvas.INK, linestyle=":", linewidth=1, label="cutoff")
    entries[f"{canvas.percent(level)} cutoff"] = cutoff
    ax.vlines(curve.crossings, 0, curve.cutoff, color=canvas.GREY, linewidth=0.8, label="ends")
    ax.set_ylim(-0.03 * curve.cutoff, 1.9 * curve.cutoff)
    if curve.values[0] < curve.values[-1]:
        ax.set_xlim(curve.values[0], curve.values[-1])
    return entries

"""The curves of an additive model, each among its partial residuals."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from wilks.core.units import IndexUnits
from wilks.data.table import is_date, numbers
from wilks.display.plots import canvas, marks
from wilks.errors import RowNames, WilksError
from wilks.inference.intervals import checked_level
from wilks.results.effects import additive, effect, label_of
from wilks.results.state import State

_MOST_PANELS = 12


def effects(state: State, terms: Sequence[str] | None, level: float, ax: Axes | None) -> Axes:
    """See `Fit.plot_effects`."""
    problem, alpha = additive(state), checked_level(level)
    labels = [label_of(problem, term) for term in terms] if terms else list(problem.encoder.curves)[:_MOST_PANELS]
    if not labels:
        raise WilksError("The formula has no smooth term to draw. Add one, such as s(x).")
    panels = canvas.tiles(ax, len(labels), 1 if len(labels) == 1 else 2 if len(labels) < 7 else 3, 2.4)
    scale = "" if problem.family.link.name == "identity" else f" ({problem.family.link.name} scale)"
    for label, panel in zip(labels, panels):
        found, entries = effect(state, label, None, alpha, True, 0), list[Any]()
        for k, (name, curve) in enumerate(found.groupby("by", sort=False) if "by" in found else [(None, found)]):
            x, colour = curve["x"].to_numpy(), canvas.colour(k)
            line = marks.line(
                panel,
                x,
                curve["estimate"].to_numpy(),
                "effect",
                colour=colour,
                dashes=canvas.dashes(k - 1) if k else "-",
            )
            band = marks.band(panel, x, curve["lower"].to_numpy(), curve["upper"].to_numpy(), "band", colour=colour)
            entries += (
                [(band, f"{canvas.percent(level)} uniform band")] if name is None else [(line, canvas.plain(name))]
            )
        name = _with_residuals(state, label, panel)
        panel.set(xlabel=canvas.plain(name), ylabel=f"effect{scale}")
        if panel is panels[0] or "by" in found:
            canvas.legend(panel, entries)
    return panels[0]


def _with_residuals(state: State, label: str, panel: Axes) -> str:
    """Draw the partial residuals where the term is a plain curve in a column; and return what its x is called."""
    problem, analysis = additive(state), state.analysis
    factor = next(factor for term in problem.formula.terms for factor in term if factor.label == label)
    name = factor.argument
    if name not in problem.inputs():
        return name
    if is_date(column := problem.inputs()[name]):
        canvas.date_ticks(panel)
    units, places = analysis.units(expected=True), problem.terms[label]
    if len(factor.columns) == 1 and isinstance(units, IndexUnits) and not problem.binary:
        mine = problem.parameters.basis[places].any(0)
        with np.errstate(all="ignore"):
            partial = problem.design.times(analysis.optimum.theta * mine) + units.residual / units.stiffness
        marks.scatter(panel, numbers(column, name, RowNames()), partial, faint=True, label="partial residuals")
    return name

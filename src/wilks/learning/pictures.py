"""Plots of a learner and of a contest."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes

from wilks.core.arrays import Array
from wilks.data.table import numbers
from wilks.display.plots import canvas, marks
from wilks.display.plots.forest import Span, forest
from wilks.errors import RowNames, WilksError
from wilks.inference.intervals import checked_level
from wilks.learning.losses import LOSSES

if TYPE_CHECKING:
    from wilks.learning.contest import Contest
    from wilks.learning.learned import Learned

_POINTS = 300


def curve(learned: Learned, ax: Axes | None, level: float) -> Axes:
    """The prediction against the one predictor, with its intervals or the classes' probabilities."""
    task, alpha = learned._task, checked_level(level)
    if task.lone is None:
        raise WilksError("A curve needs one predictor that holds numbers.")
    (name, values), ax = task.lone, canvas.axes(ax)
    places = numbers(values, name, RowNames())
    # The curve is drawn through rows of the data, whose columns are known to be valid.
    order = np.argsort(places)
    even = np.searchsorted(places[order], np.linspace(places.min(), places.max(), _POINTS)).clip(max=len(order) - 1)
    rows = order[np.union1d(even, np.linspace(0, len(order) - 1, _POINTS).astype(int))]
    columns, at = learned._columns(task.sample.x[rows], None if task.classes else alpha), places[rows]
    entries: list[tuple[Any, str]] = []
    if task.classes:
        for place, k in enumerate(_commonest(learned)):
            label, colour = canvas.plain(task.classes[k], 24), canvas.colour(place)
            chance, dashes = list(columns.values())[1 + k], canvas.dashes(place - 1) if place else "-"
            entries.append((marks.line(ax, at, chance, label, colour=colour, dashes=dashes), label))
            own = places[task.sample.y == k]
            marks.rug(ax, own, np.full(len(own), -0.04 * (place + 1)), colour=colour)
        ax.set(ylabel=f"probability of {canvas.plain(task.response, 40)}", yticks=np.linspace(0, 1, 6))
    else:
        label = f"{canvas.percent(level)} for a new row" + " (unbounded)" * bool(np.isinf(columns["upper"]).any())
        entries.append((marks.scatter(ax, places, task.sample.y), "data"))
        entries.append((marks.line(ax, at, columns["estimate"], "estimate"), canvas.plain(learned.learner)))
        entries.append((marks.band(ax, at, columns["lower"], columns["upper"], label), label))
        ax.set_ylabel(canvas.plain(task.response))
    ax.set_xlabel(canvas.plain(name))
    if values.dtype.kind == "M":
        canvas.date_ticks(ax)
    canvas.legend(ax, entries)
    return ax


def _commonest(learned: Learned) -> Array:
    """As many classes as there are colours."""
    return np.sort(np.argsort(-np.bincount(learned._task.sample.y), kind="stable")[: len(canvas.PALETTE)])


def agreement(learned: Learned, ax: Axes | None) -> Axes:
    """What was observed against held-out predictions. For classes, rows of like probability are pooled."""
    task, kept, ax = learned._task, learned._fold >= 0, canvas.axes(ax)
    y, predicted, name = task.sample.y[kept], learned._predicted[kept], canvas.plain(task.response, 40)
    entries: list[tuple[Any, str]] = []
    if task.classes:
        for place, k in enumerate(_commonest(learned)[len(task.classes) == 2 :]):
            label = canvas.plain(task.classes[k], 24)
            stated, seen, below, above = _pooled(predicted[:, k], y == k)
            style = {"colour": canvas.colour(place), "marker": canvas.marker(place), "label": label}
            entries.append((marks.error_bars(ax, stated, seen, below, above, **style), label))  # type: ignore[arg-type]
        ax.set(
            xlabel="held-out probability", ylabel=f"share observed of {name}", xlim=(-0.03, 1.03), ylim=(-0.03, 1.03)
        )
    else:
        entries.append((marks.scatter(ax, predicted, y), "held-out rows"))
        ax.set(xlabel=f"held-out prediction by {canvas.plain(learned.learner)}", ylabel=name)
    middle = float(np.mean(ax.get_xlim()))
    entries.append((ax.axline((middle, middle), slope=1, color=canvas.GREY, linewidth=1, zorder=1), "agreement"))
    canvas.legend(ax, entries, "Bars are 68% intervals, as if rows were independent." if task.classes else "")
    return ax


def _pooled(chance: Array, happened: Array) -> tuple[Array, Array, Array, Array]:
    """In bins of probability: its mean, the share observed, and the arms of Wilson's interval of one standard error."""
    bins = int(np.clip(np.sqrt(len(chance)) / 3, 3, 10))
    group = np.unique(np.minimum((chance * bins).astype(int), bins - 1), return_inverse=True)[1]
    n = np.bincount(group)
    share = np.bincount(group, happened) / n
    centre, half = (n * share + 0.5) / (n + 1), np.sqrt(n * share * (1 - share) + 0.25) / (n + 1)
    return np.bincount(group, chance) / n, share, share - centre + half, centre + half - share


def differences(contest: Contest, ax: Axes | None) -> Axes:
    """A row for each learner."""
    table = contest.table()
    names = [f"{name} (failed)" if name in contest.failed else name for name in table.index]
    spans = [
        Span(row["difference"], [(row["lower"], row["upper"])] if row["lower"] < row["upper"] else [])
        for _, row in table.iterrows()
    ]
    label = f"difference, with its {canvas.percent(contest.level)} interval"
    (panel,), entries = forest(ax, names, {label: spans}, shared=True)
    panel.axvline(0, color=canvas.GREY, linewidth=0.8, zorder=1)
    panel.set_xlabel(f"{LOSSES[contest.loss].title} above that of {canvas.plain(contest.best, 32)}")
    canvas.legend(panel, entries)
    return panel

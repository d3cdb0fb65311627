"""A response's rows as they are drawn: with error bars, pooled if they are binary, and crossed out if ignored."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from scipy import special

from wilks.core.arrays import Array
from wilks.display.plots import canvas, marks
from wilks.models.families import Binomial
from wilks.models.problem import Fitted, ResponseProblem

#: A resistant fit has as good as ignored a row with less weight than this.
IGNORED = 0.1
_TAIL = special.ndtr(-1)
_MOST_BARS = 100


class Points(NamedTuple):
    """Rows of a response. Each field but the first three may be None."""

    y: Array
    fitted: Array
    residuals: Array
    sigma: Array | None
    sigma_x: Array | None
    #: For a binomial, each row's trials.
    trials: Array | None
    copies: Array | None
    ignored: Array | None

    def take(self, rows: Array) -> Points:
        """Some of them."""
        fields: list[Any] = [None if field is None else field[rows] for field in self]
        return Points(*fields)


def points(problem: ResponseProblem, fitted: Fitted) -> tuple[Points, str]:
    """Every row, and what its residuals are called."""
    optimum, noise, columns = fitted.analysis.optimum, problem.noise, problem.rows.columns
    mean = problem.mean(problem.index(optimum))
    sigma, copies = noise.sigma if noise else None, problem.rows.sampling.frequency
    # With rescale=, only the ratios of the stated errors mean anything.
    size = np.sqrt(fitted.analysis.dispersion.value)
    if sigma is not None:
        correlated = noise is not None and noise.root is not None
        residuals, kind = ((problem.y - mean) / sigma if correlated else problem.pearson(optimum)) / size, "pull"
    elif problem.family is None or (problem.family.name == "gaussian" and problem.precision is None):
        residuals, kind = problem.y - mean, "residual"
    else:
        residuals, kind = problem.pearson(optimum) / size, "Pearson\nresidual"
    trials = None
    if isinstance(problem.family, Binomial):
        # Weights count as the number of equal rows that would be as precise.
        weights = np.ones(len(mean)) if problem.rows.relative is None else problem.rows.relative
        trials = np.asarray(columns.get("trials=", 1.0)) * weights / np.average(weights**2, weights=copies)
        trials = trials if copies is None else trials * copies
    errors = [None if v is None else size * np.asarray(v) for v in (sigma, columns.get("sigma_x="))]
    ignored = fitted.row_weights < IGNORED if fitted.power else None
    return Points(problem.y, mean, residuals, errors[0], errors[1], trials, copies, ignored), kind


class Style(NamedTuple):
    """How one group's rows look, among so many in all."""

    colour: str
    marker: str
    among: int
    faint: bool = False


def draw(ax: Axes, panel: Axes | None, x: Array, shown: Array, rows: Points, style: Style) -> dict[str, Any]:
    """The rows at the heights ``shown``, and their residuals. It returns the legend's entries by label."""
    look: dict[str, Any] = {"colour": style.colour, "marker": style.marker}
    aside = {}
    if rows.ignored is not None and rows.ignored.any() and not rows.ignored.all():
        out = rows.ignored
        aside = marks.set_aside(ax, x[out], shown[out], shown[~out])
        if panel:
            marks.set_aside(panel, x[out], rows.residuals[out], rows.residuals[~out])
        x, shown, rows = x[~out], shown[~out], rows.take(~out)
    if rows.sigma is None:
        handle = marks.scatter(ax, x, shown, copies=rows.copies, among=style.among, faint=style.faint, **look)
    else:
        handle = marks.error_bars(ax, x, shown, rows.sigma, rows.sigma, rows.sigma_x, **look)
    if panel:
        marks.scatter(panel, x, rows.residuals, copies=rows.copies, among=style.among, label="residuals", **look)
    return {"data": handle, **aside}


def draw_shares(
    ax: Axes, panel: Axes | None, x: Array, shown: Array, rows: Points, style: Style, *, by_value: bool = False
) -> dict[str, Any]:
    """Shares of successes with Clopper and Pearson's 68% intervals. Rows with few trials are pooled with neighbours."""
    assert rows.trials is not None
    trials, entries, binary = rows.trials, {}, bool(np.isin(rows.y, (0, 1)).all())
    alone = not (binary or by_value) and len(x) <= _MOST_BARS
    groups = np.arange(len(x)) if alone else _pooled(x, trials, by_value)
    if binary and not by_value:
        entries["rows"] = marks.rug(ax, x, rows.y, colour=style.colour, label="rows")
    if rows.ignored is not None and (out := rows.ignored).any():
        entries |= marks.set_aside(ax, x[out], rows.y[out], np.arange(2.0))

    def total(values: Array | float) -> Array:
        return np.bincount(groups, trials * values)

    n = total(1.0)
    place, k = total(x) / n, total(shown).clip(0, n)
    lower = np.where(k > 0, special.betaincinv(k, n - k + 1, _TAIL), 0.0)
    upper = np.where(k < n, special.betaincinv(k + 1, n - k, 1 - _TAIL), 1.0)
    look: dict[str, Any] = {"colour": style.colour, "marker": style.marker}
    label = "data" if len(n) == len(x) else "data, pooled"
    entries = {label: marks.error_bars(ax, place, k / n, k / n - lower, upper - k / n, **look), **entries}
    if panel:
        pulls = total(rows.y - rows.fitted) / np.sqrt(total(rows.fitted * (1 - rows.fitted)))
        marks.scatter(panel, place, pulls, label="residuals", **look)
    return entries


def _pooled(x: Array, trials: Array, by_value: bool) -> Array:
    """Groups of neighbours with about equal trials, numbered from 0. Ties stay together."""
    count = int(np.clip(np.sqrt(trials.sum()) / 2, 3, 25))
    distinct, codes = np.unique(x, return_inverse=True)
    if by_value or len(distinct) <= max(count, min(trials.sum() / 5, 15)):
        return codes
    weights = np.bincount(codes, trials)
    middles = (np.cumsum(weights) - weights / 2) / weights.sum()
    groups = (count * middles).astype(int).clip(0, count - 1)
    return (np.cumsum(np.bincount(groups) > 0) - 1)[groups][codes]


def style(k: int | None, among: int) -> Style:
    """That of the k-th group, or of the only one."""
    return Style(canvas.INK, "o", among) if k is None else Style(canvas.colour(k), canvas.marker(k), among)

"""The door to change points: it checks the options, runs the search and says what was found."""

from __future__ import annotations

import json
import math
from dataclasses import replace
from typing import Any

import numpy as np

from wilks.core.arrays import Array, frozen, nonzero
from wilks.errors import Note, WilksError, counted, listing, unknown, warn
from wilks.inference.intervals import checked_level
from wilks.structure.changes import kinds
from wilks.structure.changes.choice import Rule
from wilks.structure.changes.costs import Levels
from wilks.structure.changes.found import ChangePoints
from wilks.structure.changes.inputs import Series, series_of
from wilks.structure.changes.partition import best_of_each_size, pelt
from wilks.structure.dates import disorder, spacings
from wilks.structure.options import check_whole, is_positive
from wilks.structure.reported import call_of

_SEARCHES = {"mean": kinds.mean, "variance": kinds.variance, "rate": kinds.rate, "distribution": kinds.distribution}
_NOISES = ("ar1", "independent")
#: For the exact searches whose time grows as the square of the rows.
MOST_EXACT_ROWS = 10_000
MOST_CHANGES = 100
Path = list[tuple[Array, float, float]]


def changepoints(
    y: Any,
    data: Any = None,
    *,
    kind: str = "mean",
    level: float = 0.95,
    noise: str | None = None,
    min_size: int | None = None,
    penalty: str | float | None = None,
    max_changes: int | None = None,
) -> ChangePoints:
    """Find where a series changes, with an interval for each location.

    Parameters
    ----------
    y, data
        Values in the order of time; or a column's name or a formula, and its table. With a formula, all the
        coefficients may change. Rows with a missing value are skipped, and locations still count them.
    kind
        What changes: "mean", "variance", "rate" (of counts) or "distribution" (by ranks).
    level
        That of the intervals. Noise alone gives a change with a chance of about ``1 - level`` or less.
    noise
        "ar1", the default, allows for AR(1) correlation, also when it is blurred by independent error. "independent"
        has more power if there is none.
    min_size
        The fewest rows in a segment: by default 5, fewer in a very short series, and more for a regression. A shorter
        excursion counts as outliers.
    penalty
        For plain least squares with independent noise, solved exactly, in place of the default's control of false
        alarms and outliers: "bic", or what a change must save of the residual sum of squares.
    max_changes
        The most that "bic" tries; by default 20.

    Examples
    --------
    >>> y = np.random.default_rng(1).normal(size=100) + 3 * (np.arange(100) >= 40)
    >>> changepoints(y).locations
    [40]

    References
    ----------
    Killick, Fearnhead and Eckley (2012), Optimal detection of changepoints with a linear computational cost.
    """
    alpha = checked_level(level)
    _check_options(kind, noise, penalty, max_changes)
    series = series_of(y, data)
    if series.x is not None and kind != "mean":
        raise WilksError(f"kind={kind!r} takes a series alone. Leave it out to find changes in the coefficients.")
    rule = Rule(alpha, _least(series, min_size), noise != "independent" and penalty is None)
    # A power of two changes no digit, and keeps squares from overflowing.
    unit = 1.0 if kind == "rate" else math.ldexp(1.0, math.frexp(float(np.abs(series.y).max()))[1] - 1)
    values, x, path = series.y / unit, _standardised(series.x), None
    if kind == "rate" and (bad := (values < 0) | (values != np.round(values)) | (values > 2**53)).any():
        raise WilksError(
            f"kind='rate' takes counts, but {series.name!r} is {values[bad][0]:g} in {series.row_names(bad.argmax())}. "
            "Use kind='mean' for other numbers."
        )
    if penalty is not None:
        found, path = _exact(values, x, rule, penalty, max_changes, unit)
    else:
        found = _SEARCHES[kind](values, rule) if x is None else kinds.regression(values, x, rule)

    used = series.positions[found.kept]
    lower, upper = rule.intervals(found.cost, found.noise).T
    warn(notes := (*series.notes, *_notes(series, found, path, rule)))
    options = {"level": level, "noise": noise, "min_size": min_size, "penalty": penalty, "max_changes": max_changes}
    given = f"{json.dumps(y, ensure_ascii=False)}, data" if isinstance(y, str) else "y"
    return ChangePoints(
        kind if x is None else "regression",
        float(level),
        rule.least,
        penalty,
        found.rho if rule.correlated else None,
        notes,
        series._replace(y=frozen(series.y)),
        frozen(found.kept),
        # A change beside rows that were not used could be anywhere among them.
        frozen(np.c_[used[found.noise.edges[1:-1]], used[lower - 1] + 1, used[upper]]),
        path and [(used[edges[1:-1]].tolist(), rss, bic) for edges, rss, bic in path],
        call_of("changepoints", given, {"kind": kind} | options),
    )


def _check_options(kind: str, noise: str | None, penalty: Any, max_changes: Any) -> None:
    if not isinstance(kind, str) or kind not in _SEARCHES:
        raise unknown("kind of change", kind, _SEARCHES)
    if noise is not None and not (isinstance(noise, str) and noise in _NOISES):
        raise unknown("kind of noise", noise, _NOISES)
    if not (penalty is None or is_positive(penalty) or (isinstance(penalty, str) and penalty == "bic")):
        raise WilksError(f"penalty= takes 'bic' or a positive number; got {penalty!r:.60}.")
    if penalty is not None and (kind != "mean" or noise == "ar1"):
        raise WilksError("penalty= is for a mean or a regression with independent noise. Leave it out.")
    if max_changes is not None and penalty != "bic":
        raise WilksError("max_changes= goes with penalty='bic'. For fewer changes, raise level= or min_size=.")
    check_whole("max_changes", max_changes, 0, MOST_CHANGES)


def _least(series: Series, min_size: Any) -> int:
    n, p = len(series.y), 0 if series.x is None else series.x.shape[1]
    check_whole("min_size", min_size, p + 1)
    min_size = min_size or max(p + 2, min(5 + 2 * p, n // 4))
    if n < max(2 * min_size, 4):
        raise WilksError(
            f"The series is too short: it has {counted(n, 'complete row')}, and finding a change takes "
            f"{max(2 * min_size, 4):,}. Give more rows{', or lower min_size=' * (min_size > p + 2)}."
        )
    return int(min_size)


def _standardised(x: Array | None) -> Array | None:
    """Columns with the same span, free of their units and, beside an intercept, of their origins."""
    if x is None:
        return None
    if (constant := (np.ptp(x, 0) == 0) & (x[0] != 0)).any():
        x = x - (np.median(x, 0) * ~constant)[None]
    if not x.any():
        raise WilksError("Every predictor is 0 in every row. Keep the intercept.")
    return np.asarray(x / nonzero(np.abs(x).max(0))[None])


def _exact(
    y: Array, x: Array | None, rule: Rule, penalty: str | float, most: int | None, unit: float
) -> tuple[kinds.Outcome, Path | None]:
    """Plain least squares. The BIC counts the coefficients, the locations and one variance."""
    if (n := len(y)) > MOST_EXACT_ROWS and (penalty == "bic" or x is not None):
        raise WilksError(f"This exact search takes {MOST_EXACT_ROWS:,} rows at most. Leave out penalty=.")
    (cost, floor), path = kinds.squared_error(y, x), None
    rule = replace(rule, floor=floor)
    if isinstance(penalty, str):
        path = []
        for edges in best_of_each_size(cost, n, rule.least, min(20 if most is None else most, n // rule.least - 1)):
            rss = float((cost.residuals(edges) ** 2).sum())
            misfit = n * (math.log(2 * math.pi * max(rss / n, floor)) + 2 * math.log(unit) + 1)
            path.append((edges, rss * unit * unit, misfit + (cost.shape[0] + 1) * (len(edges) - 1) * math.log(n)))
        edges = min(path, key=lambda step: step[2])[0]
    else:
        sums, each = cost.sums[0] if isinstance(cost, Levels) else None, float(penalty) / unit / unit
        edges = pelt(cost, np.arange(n + 1), min(max(each, floor), 100.0 * n), rule.least, slack=floor, sums=sums)
    noise = rule.noise(cost, edges)
    return kinds.Outcome(cost, noise, np.ones(n, bool), 0.0, noise.variance <= floor), path


def _notes(series: Series, found: kinds.Outcome, path: Path | None, rule: Rule) -> list[Note]:
    notes = disorder(spacings(series.row_names.labels))
    count, strays = len(found.noise.edges) - 2, np.flatnonzero(~found.kept)
    if len(strays):
        rows = listing((series.positions[strays[:9]] + 1).tolist()) if len(strays) < 9 else "see .outliers"
        notes.append(Note("outliers", f"{counted(len(strays), 'outlier')} set aside (rows from 1: {rows}).", False))
    if series.y.min() == series.y.max():
        notes.append(Note("constant", f"{series.name!r} has one value, so nothing changes.", False))
    elif found.exact:
        notes.append(Note("exact_fit", "There is no noise: the segments fit exactly.", False))
    elif found.rho > 0.85:
        text = (
            f"Neighbouring rows have a correlation of {found.rho:.2f}, so the series drifts or wanders. Only large "
            "changes can be told from that, and false alarms are more common. For a trend, use a formula: 'y ~ time'."
        )
        notes.append(Note("persistent", text))
    elif len(series.y) < 30 and not count:
        notes.append(Note("short_series", f"In {len(series.y)} rows, only a large change can be found.", False))
    if path and 0 < count == len(path) - 1 < len(series.y) // rule.least - 1:
        notes.append(Note("most_changes", f"The BIC is least at the most changes tried, {count}. Raise max_changes=."))
    return notes

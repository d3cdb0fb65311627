"""Upper limits and significances."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from wilks.core.arrays import Array
from wilks.core.diagnosis import settled
from wilks.core.objective import Objective
from wilks.core.plain import plain
from wilks.core.solver import solve
from wilks.errors import Note, WilksError, listing, unknown, warn
from wilks.inference import limit_scan, scan
from wilks.inference.analysis import Analysis
from wilks.inference.exclusion import BANDS, WAYS, Limits, Signal, one_sided
from wilks.inference.intervals import Method
from wilks.inference.targets import Linear
from wilks.models.experiments import Experiments
from wilks.results import frames
from wilks.results.quantities import Quantity

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

_MOST_PLACES = 2000
# With this many toys beyond the data, their count is more accurate than the formula.
_ENOUGH = 20
# An excess that is larger than the fitted one by this many standard deviations is at another place.
_ELSEWHERE = 0.05


@dataclass(frozen=True)
class Limit:
    """An upper limit by CLs. It covers at its level or more, and never excludes a signal too small to be seen."""

    name: str
    upper: float
    #: The median limit if there is no signal, and those from -2 to 2 standard deviations round it.
    expected: float
    bands: Mapping[int, float]
    level: float
    method: str
    notes: tuple[Note, ...] = ()
    #: For each place along a scan, the limit there; and the parameter that was scanned.
    scan: Mapping[float, Limit] | None = None
    scanned: str = ""
    #: Rows of a signal, and there the CLs of the real data and of each band.
    curve: tuple[tuple[float, ...], ...] = field(default=(), compare=False)

    def table(self) -> pd.DataFrame:
        """A row for each place of the scan, or else one: upper, expected, the bands from -2 to 2 sd, and method."""
        limits: Mapping[Any, Limit] = self.scan or {self.name: self}
        rows = [one._row() for one in limits.values()]
        table = frames.frame({key: [row[key] for row in rows] for key in rows[0]}, list(limits))
        return table.rename_axis(self.scanned or None)

    def to_dict(self) -> dict[str, Any]:
        """Plain values for JSON. The scan is a list of the table's rows, each with its ``place``."""
        rows = self.scan and [{"place": place, **one._row()} for place, one in self.scan.items()]
        return plain({key: value for key, value in vars(self).items() if key != "curve"} | {"scan": rows})

    def plot(self, *, ax: Axes | None = None) -> Axes:
        """The observed and expected limits along the scan, or without one, CLs against the signal."""
        from wilks.results.plots import searches

        return searches.limit(self, ax)

    def _row(self) -> dict[str, Any]:
        bands = {f"{k:+d} sd": value for k, value in self.bands.items() if k}
        return {"upper": self.upper, "expected": self.expected, **bands, "method": self.method}

    def __repr__(self) -> str:
        one, two = (f"{self.bands[-k]:.4g} to {self.bands[k]:.4g}" for k in (1, 2))
        lines = [
            f"{self.name} < {self.upper:.4g} at the {100 * self.level:g}% level (CLs, {self.method})",
            f"  expected with no signal: {self.expected:.4g}; 68% band {one}; 95% band {two}",
        ]
        if self.scan:
            places, limits = list(self.scan), [one.upper for one in self.scan.values()]
            lines.append(
                f"  at {len(places)} values of {self.scanned} from {places[0]:.6g} to {places[-1]:.6g}: limits from "
                f"{np.fmin.reduce(limits):.4g} to {np.fmax.reduce(limits):.4g}"
            )
        return "\n".join([*lines, *(f"  note: {note}" for note in self.notes)])


@dataclass(frozen=True)
class Significance:
    """How seldom data with no signal would show this much: here (local), and anywhere along a scan (global)."""

    name: str
    statistic: float
    local_p: float
    local_z: float
    method: str
    global_p: float = math.nan
    global_method: str = ""
    #: For each place along the scan, the root of the real data's statistic.
    scan: Mapping[float, float] | None = None
    scanned: str = ""
    notes: tuple[Note, ...] = ()

    @property
    def global_z(self) -> float:
        """``global_p`` in standard deviations."""
        return float(-special.ndtri(self.global_p))

    def table(self) -> pd.DataFrame:
        """A row for each place of the scan, or else one: local_z and local_p. A scan's are asymptotic."""
        z = np.array(list(self.scan.values()) if self.scan else [self.local_z])
        columns = {"local_z": z, "local_p": special.ndtr(-z) if self.scan else [self.local_p]}
        return frames.frame(columns, list(self.scan or [self.name])).rename_axis(self.scanned or None)

    def to_dict(self) -> dict[str, Any]:
        """Plain values for JSON."""
        return plain(asdict(self) | {"global_z": self.global_z})

    def plot(self, *, ax: Axes | None = None) -> Axes:
        """The local significance along the scan."""
        from wilks.results.plots import searches

        return searches.significance(self, ax)

    def __repr__(self) -> str:
        lines = [f"Significance of {self.name}: local z = {self.local_z:.4g}, p = {self.local_p:.3g} ({self.method})"]
        if self.scan:
            best = max(self.scan, key=self.scan.__getitem__)
            z = f"z = {self.global_z:.3g}, " * (self.global_p < 1)
            chance = f"anywhere in the scan: {z}p = {self.global_p:.2g} ({self.global_method})"
            largest = f"the scan's largest excess: {self.scan[best]:.3g} at {best:.6g}"
            if self.global_p == 1 or self.scan[best] > max(self.local_z, 0) + _ELSEWHERE:
                chance = f"as much excess as at the fitted place, {chance}"
                largest += "; fit the signal there for its global p" * (self.scan[best] > 0)
            lines += [f"  {chance}", f"  {largest}"]
        return "\n".join([*lines, *(f"  note: {note}" for note in self.notes)])


def _signal(analysis: Analysis, what: Quantity, method: Method, scanned: str | None = None) -> Signal:
    named = analysis.optimum.parameters
    k = what.indices[0]
    if what.function is not None or not (named.free[k] and named.lower[k] <= 0 < named.upper[k]):
        raise WilksError(f"A signal is a free parameter that is zero when there is none; {what.name!r} is not.")
    if analysis.penalised:
        raise WilksError("Limits and significances need a plain likelihood. Fit again without the penalty.")
    if analysis.sampling.dependent or analysis.event_weights or analysis.optimum.at_edge.any():
        raise WilksError(
            "Limits and significances rest on the likelihood, which cannot allow for cluster=, serial=, event weights "
            "or a moving end of the support. Use interval() and test()."
        )
    if what.name in analysis.never_zero and what.name not in analysis.orphans:
        raise WilksError(f"{what.name!r} cannot be a signal: {analysis.never_zero[what.name]}.")
    signal = Signal(analysis, Linear.named(analysis.optimum, np.array([k])), method)
    if left := [name for name in _orphans(signal, what.name) if name != scanned]:
        raise WilksError(
            f"With no signal, {listing(left)} cannot be identified. Fix them in the model; significance() can then "
            "scan over one of them."
        )
    return signal


def _orphans(signal: Signal, name: str) -> list[str]:
    """The parameters that have no effect when there is no signal."""
    analysis = signal.analysis
    optimum, named = analysis.optimum, analysis.optimum.parameters
    if name in analysis.orphans or optimum.objective.concave:
        return analysis.orphans.get(name, [])
    others = [k for k in np.flatnonzero(named.own).tolist() if named.names[k] != name]
    centre, moves = named(signal.background[1]), np.diag(np.abs(named.basis) @ optimum.spread)

    def idle(k: int) -> bool:
        points = np.clip(centre + np.outer([0, -0.7, 0.7], moves[k]), named.lower, named.upper)
        return _level(optimum.objective, np.array([named.locate(point) for point in points]))

    return [named.names[k] for k in others if idle(k)]


def _level(objective: Objective, points: Array) -> bool:
    values = objective.value(points)
    return bool(np.ptp(values) <= 1e-9 * objective.unit(values)[0] + 1e-13 * abs(values[0]))


def _scan_option(over: Mapping[str, Any] | None, way: str) -> tuple[Any, Any]:
    """The parameter to scan and its places, or None for both."""
    if way not in WAYS:
        raise unknown("method", way, WAYS)
    if over is not None and not (isinstance(over, Mapping) and len(over) == 1):
        raise WilksError("scan= takes one parameter and its range, as in {'signal.mean': (105, 155)}.")
    return next(iter(over.items())) if over else (None, None)


def limit(
    analysis: Analysis,
    source: Experiments,
    what: Quantity,
    level: float,
    over: Mapping[str, Any] | None,
    way: str,
    method: Method,
) -> Limit:
    """See `Fit.limit`."""
    name, places = _scan_option(over, way)
    signal, along, notes = _signal(analysis, what, method, name), list[Limits](), list[Note]()
    # If the place was free, the main limit is for the one that the fit found, as if that had been given.
    free = name in _orphans(signal, what.name)
    if name is not None:
        background, coordinate, place, grid = _background(analysis, source, what.name, name, places, 2)
        limits_at = functools.partial(limit_scan.limits, background, coordinate, place)
        along, notes = limits_at(grid, 1 - level, way, method)
    if free:
        own = analysis.optimum.parameters(analysis.optimum.theta)[[analysis.optimum.parameters.names.index(name)]]
        (main,), more = limits_at(own, 1 - level, way, method)
    else:
        main, more = signal.limits(1 - level, way), list(signal.notes.values())
    notes += more
    if any(np.isnan([one.observed, *one.expected]).any() for one in (main, *along)):
        notes.append(Note("failed_end", "A limit is unknown, because refits failed before reaching it."))
    warn(notes := list(dict.fromkeys(notes)))

    def shown(one: Limits) -> Limit:
        bands = dict(zip(BANDS.astype(int).tolist(), one.expected.tolist()))
        curve = tuple(map(tuple, one.curve.tolist()))
        return Limit(what.name, float(one.observed), bands[0], bands, level, one.way, curve=curve)

    scanned = dict(zip(grid.tolist(), map(shown, along))) if along else None
    return replace(shown(main), notes=tuple(notes), scan=scanned, scanned=name or "")


def significance(
    analysis: Analysis, source: Experiments, what: Quantity, over: Mapping[str, Any] | None, way: str, method: Method
) -> Significance:
    """See `Fit.significance`."""
    name, places = _scan_option(over, way)
    signal = _signal(analysis, what, method, name)
    if name in _orphans(signal, what.name):
        # The local value is for the place that the fit found, as if that had been given.
        (p, z), used = one_sided(signal.excess(), analysis.dispersion.df), "asymptotic"
    else:
        p, z, used = signal.discovery(way)
    found = Significance(what.name, float(signal.excess()), p, z, used, notes=tuple(signal.notes.values()))
    if name is not None:
        found = _scanned(found, analysis, source, name, places, method)
    warn(found.notes)
    return found


def _background(
    analysis: Analysis, source: Experiments, signal: str, name: str, places: Any, fineness: int = 1
) -> tuple[Analysis, int, int, Array]:
    """What a scan takes: the fit with no signal and ``name`` made free, those two coordinates, and the places."""
    optimum = analysis.optimum
    values = dict(zip(optimum.parameters.names, optimum.parameters(optimum.theta)))
    problem, width = source.problem.freeing(name, values)
    grid = _grid(places, width)
    other = problem.experiments(source.estimator)
    margin = 4 * (width or 0.0) * (1 - 1 / fineness)
    other.resolve(np.array([grid[0] - margin, grid[-1] + margin]), width and width / fineness)
    objective, start = problem.plain_objective(values | {name: grid[len(grid) // 2], signal: 0.0})
    own = objective.parameters.named(np.ones(objective.p, bool))
    held, ends = np.isin(own, [signal, name]), np.where(np.equal(own, name), grid[[0, -1], None], start)
    if (
        name == signal
        or (ends < objective.lower).any()
        or (ends > objective.upper).any()
        or not _level(objective, ends)
    ):
        raise WilksError(
            f"Scan a parameter that shapes the signal alone, within its bounds; not {name!r} over {places!r}."
        )
    bounds = np.where(held, start, objective.lower), np.where(held, start, objective.upper)
    null = settled(objective, objective.parameters, solve(objective, start[None], bounds=bounds))
    if not null.found:
        raise WilksError("The fit with no signal failed, so there is nothing to compare with.")
    null = replace(null, regular=False, spread=np.where(held, 0.0, null.spread))
    background = replace(analysis, optimum=null, source=other, joint=None, _cache={})
    return background, own.index(signal), own.index(name), grid


def _scanned(
    local: Significance, analysis: Analysis, source: Experiments, name: str, places: Any, method: Method
) -> Significance:
    search = scan.Scan(*_background(analysis, source, local.name, name, places))
    found, grid, df = search.run(method.draws or scan.TOYS, method.seed), search.grid, analysis.dispersion.df
    if np.sqrt(found.observed.max()) < 0.85 * np.sqrt(local.statistic) - 0.3:
        raise WilksError(f"The scan misses the fitted signal. Give a range of {name!r} that holds it, in finer steps.")
    (p, beyond), way, notes = found.direct(local.statistic), f"{len(found.maxima):,} toys", local.notes
    if beyond < _ENOUGH and local.method == "asymptotic":
        p, way = found.extrapolated(local.statistic, local.local_p, df), f"upcrossings in {way}"
    elif not beyond:
        notes += (Note("few_counts", "No toy is as extreme as the data, so the global p is only an upper bound."),)
    along = {place: one_sided(q, df)[1] for place, q in zip(grid.tolist(), found.observed)}
    return replace(local, global_p=max(p, local.local_p), global_method=way, scan=along, scanned=name, notes=notes)


def _grid(places: Any, width: float | None) -> Any:
    """A range is cut at two thirds of the peak's width, or into 100 if that is unknown."""
    try:
        grid = np.sort(np.array(places, float))
        good = grid.ndim == 1 and np.isfinite(grid).all() and grid[0] < grid[-1]
    except (IndexError, TypeError, ValueError):
        good = False
    if not good:
        raise WilksError(f"A scan takes a range such as (105, 155), or more than two values; got {places!r}.")
    count = len(grid) if len(grid) > 2 else int(np.ceil(1.5 * np.ptp(grid) / width)) + 1 if width else 100
    if count > _MOST_PLACES:
        raise WilksError(f"The scan has {count:,} places, and the limit is {_MOST_PLACES:,}. Narrow its range.")
    return grid if len(grid) > 2 else np.linspace(grid[0], grid[1], max(count, 5))

"""Upper limits and significances."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from wilks.core.arrays import Array
from wilks.core.diagnosis import settled
from wilks.core.objective import Objective
from wilks.core.solver import solve
from wilks.display.plain import plain
from wilks.errors import Note, WilksError, listing, warn
from wilks.inference import scan
from wilks.inference.analysis import Analysis
from wilks.inference.exclusion import BANDS, Signal, one_sided
from wilks.inference.intervals import Method
from wilks.inference.targets import Linear
from wilks.models.experiments import Experiments
from wilks.results.quantities import Quantity

_MOST_PLACES = 2000
# With this many toys beyond the data, their count is more accurate than the formula.
_ENOUGH = 20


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

    def to_dict(self) -> dict[str, Any]:
        """Plain values for JSON."""
        return plain(asdict(self))

    def __repr__(self) -> str:
        one, two = (f"{self.bands[-k]:.4g} to {self.bands[k]:.4g}" for k in (1, 2))
        lines = [
            f"{self.name} < {self.upper:.4g} at the {100 * self.level:g}% level (CLs, {self.method})",
            f"  expected with no signal: {self.expected:.4g}; 68% band {one}; 95% band {two}",
        ]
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
    notes: tuple[Note, ...] = ()

    @property
    def global_z(self) -> float:
        """``global_p`` in standard deviations."""
        return float(-special.ndtri(self.global_p))

    def to_dict(self) -> dict[str, Any]:
        """Plain values for JSON."""
        return plain(asdict(self) | {"global_z": self.global_z})

    def __repr__(self) -> str:
        lines = [f"Significance of {self.name}: local z = {self.local_z:.4g}, p = {self.local_p:.3g} ({self.method})"]
        if self.scan:
            best = max(self.scan, key=self.scan.__getitem__)
            lines.append(
                f"  anywhere in the scan: z = {self.global_z:.3g}, p = {self.global_p:.2g} ({self.global_method})"
            )
            lines.append(f"  the scan's largest excess: {self.scan[best]:.3g} at {best:.6g}")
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


def limit(analysis: Analysis, what: Quantity, level: float, way: str, method: Method) -> Limit:
    """See `Fit.limit`."""
    signal = _signal(analysis, what, method)
    found = signal.limits(1 - level, way)
    notes = list(signal.notes.values())
    if np.isnan([found.observed, *found.expected]).any():
        notes.append(Note("failed_end", "A limit is unknown, because refits failed before reaching it."))
    warn(notes)
    bands = dict(zip(BANDS.astype(int).tolist(), found.expected.tolist()))
    return Limit(what.name, float(found.observed), bands[0], bands, level, found.way, tuple(notes))


def significance(
    analysis: Analysis, source: Experiments, what: Quantity, over: Mapping[str, Any] | None, way: str, method: Method
) -> Significance:
    """See `Fit.significance`."""
    if over is not None and not (isinstance(over, Mapping) and len(over) == 1):
        raise WilksError("scan= takes one parameter and its range, as in {'signal.mean': (105, 155)}.")
    ((name, places),) = over.items() if over else [(None, None)]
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


def _scanned(
    local: Significance, analysis: Analysis, source: Experiments, name: str, places: Any, method: Method
) -> Significance:
    optimum, df = analysis.optimum, analysis.dispersion.df
    values = dict(zip(optimum.parameters.names, optimum.parameters(optimum.theta)))
    problem, width = source.problem.freeing(name, values)
    grid = _grid(places, width)
    other = problem.experiments(source.estimator)
    other.resolve(grid, width)
    objective, start = problem.plain_objective(values | {name: grid[len(grid) // 2], local.name: 0.0})
    own = objective.parameters.named(np.ones(objective.p, bool))
    held, ends = np.isin(own, [local.name, name]), np.where(np.equal(own, name), grid[[0, -1], None], start)
    if (
        name == local.name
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
    found = scan.Scan(background, own.index(local.name), own.index(name), grid).run(
        method.draws or scan.TOYS, method.seed
    )
    if np.sqrt(found.observed.max()) < 0.85 * np.sqrt(local.statistic) - 0.3:
        raise WilksError(f"The scan misses the fitted signal. Give a range of {name!r} that holds it, in finer steps.")
    (p, beyond), way, notes = found.direct(local.statistic), f"{len(found.maxima):,} toys", local.notes
    if beyond < _ENOUGH and local.method == "asymptotic":
        p, way = found.extrapolated(local.statistic, local.local_p, df), f"upcrossings in {way}"
    elif not beyond:
        notes += (Note("few_counts", "No toy is as extreme as the data, so the global p is only an upper bound."),)
    along = {place: one_sided(q, df)[1] for place, q in zip(grid.tolist(), found.observed)}
    return replace(local, global_p=max(p, local.local_p), global_method=way, scan=along, notes=notes)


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

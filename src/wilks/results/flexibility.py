"""How a signal's estimate moves with the number of knots in its `Unknown` background."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from wilks.core.plain import plain
from wilks.data.writing import PathLike
from wilks.display import text
from wilks.display.report import Page, Report, Table, pictures
from wilks.distributions.log_spline import MOST_KNOTS
from wilks.errors import Note, WilksError, listing, unknown
from wilks.inference.constrained import BetterOptimum
from wilks.inference.intervals import Method, checked_level
from wilks.models.samples import sizing
from wilks.models.samples.problem import DistributionProblem
from wilks.results import answers, frames
from wilks.results.quantities import quantity
from wilks.results.state import State

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

# Multiples of the fit's own number of pieces. With a control sample alone, that is already about the most of any use.
_SMOOTH, _CONTROLLED = (1 / 3, 1 / 2, 2 / 3, sizing.GROWTH, 2), (1 / 8, 1 / 4, 1 / 2, sizing.GROWTH)
_MOST_SIZES = 30
_LEGEND = "information: the share that is left of what a background of known shape would give."


class Size(NamedTuple):
    """The fit with one number of knots."""

    knots: int
    #: The median distance between them.
    spacing: float
    estimate: float
    lower: float
    upper: float
    information: float
    #: Its AIC less that of the fit itself.
    delta_aic: float


@dataclass(frozen=True, repr=False)
class Flexibility:
    """A parameter's estimate and interval for several sizes of background. ``knots`` is the fit's own size."""

    name: str
    level: float
    knots: int
    sizes: tuple[Size, ...]
    notes: tuple[Note, ...]
    caption: ClassVar[str] = "The estimate and its interval, for backgrounds from stiff to flexible."

    def table(self) -> pd.DataFrame:
        """A row for each number of knots: spacing, estimate, lower, upper, information and delta_aic."""
        counts, *columns = map(list, zip(*self.sizes))
        return frames.frame(dict(zip(Size._fields[1:], columns)), counts).rename_axis("knots")

    def to_dict(self) -> dict[str, Any]:
        """Plain values for JSON."""
        return plain(vars(self) | {"sizes": [size._asdict() for size in self.sizes]})

    def plot(self, *, ax: Axes | None = None) -> Axes:
        """The intervals against the number of knots, and below them the share of information left."""
        from wilks.results.plots.samples import flexibility

        return flexibility(self, ax)

    def report(self, path: PathLike | None = None, *, title: str | None = None) -> Report:
        """One self-contained HTML page. The fit's own report has the same table and plot."""
        own, estimates = next(s for s in self.sizes if s.knots == self.knots), [s.estimate for s in self.sizes]
        finding = (
            f"With the fit's {self.knots} knots, {self.name!r} is {own.estimate:.4g}. With {self.sizes[0].knots} to "
            f"{self.sizes[-1].knots} knots it lies between {min(estimates):.4g} and {max(estimates):.4g}."
        )
        return Page(
            title or self.title,
            "",
            [finding, *(note for note in self.notes if not note.serious)],
            [note for note in self.notes if note.serious],
            [Table("Each size of background", self._cells(), below=[_LEGEND])],
            pictures({self.caption: lambda ax: self.plot(ax=ax)}),
            None,
            ["The log of the background's density is a cubic spline. The model was fitted again for each size."],
            [("In Python, with the same fit:", f"print(fit.flexibility({self.name!r}, {self.level:g}))")],
        ).write(path)

    @property
    def title(self) -> str:
        """What the table shows."""
        return f"How {self.name} moves with the background's flexibility"

    def _cells(self) -> list[list[str]]:
        percent, width = f"{100 * self.level:.6g}%", min(size.upper - size.lower for size in self.sizes)
        decimals = max(2 - math.floor(math.log10(width)), 0) if 0 < width < math.inf else 4
        rows = [
            [
                f"{s.knots}{' (this fit)' * (s.knots == self.knots)}",
                f"{s.spacing:.3g}",
                *(f"{value:.{decimals}f}" for value in (s.estimate, s.lower, s.upper)),
                f"{s.information:.0%}",
                f"{s.delta_aic:+.1f}",
            ]
            for s in self.sizes
        ]
        return [["knots", "spacing", "estimate", f"{percent} lower", f"{percent} upper", "information", "AIC"], *rows]

    def __repr__(self) -> str:
        return text.render([self.title], self._cells(), [f"{_LEGEND} AIC: beside this fit's."], list(self.notes))


def flexibility(state: State, name: str | None, level: float, knots: Sequence[int] | None) -> Flexibility:
    """See `Fit.flexibility`."""
    problem, alpha = state.problem, checked_level(level)
    if not (isinstance(problem, DistributionProblem) and problem.backgrounds):
        raise WilksError("flexibility() is for a model with a dist.Unknown background, which this one has not.")
    state.require_found("flexibility")
    if state.analysis.penalised or not state.analysis.likelihood:
        raise WilksError("flexibility() needs a plain likelihood. Fit again without penalty= or resistant=.")
    named = state.analysis.optimum.parameters
    signals = [sizing.signal_names(problem, one) for one in problem.backgrounds]
    name = name or next((names[0] for names in signals if names), named.names[0])
    if name not in named.names[: named.shown_count]:
        raise unknown("parameter", name, named.names[: named.shown_count])
    own, fits, notes = sizing.Sized(problem, state.fitted), dict[int, sizing.Sized](), list[Note]()
    k = next((k for k, names in enumerate(signals) if name in names), 0)
    background = problem.backgrounds[k]
    usual = [max(round(factor * background.pieces), 1) for factor in (_SMOOTH if background.smooth else _CONTROLLED)]
    fits[count := len(background.knots())] = own
    for pieces in usual if knots is None else [number - 1 for number in _checked(knots)]:
        if (number := len(background.sized(pieces).knots())) not in fits:
            fits[number] = sizing.resized(own, k, pieces)
    sizes = {number: _size(fits[number], own, k, name, alpha) for number in sorted(fits)}
    if failed := [number for number, size in sizes.items() if size is None]:
        notes.append(Note("failed_refits", f"The fit failed with {listing(failed)} knots, and those are left out."))
    if sizes[count] is None:
        raise WilksError("The fit has no finite optimum to compare others with. See its notes.")
    here = sizing.reading(state.analysis.optimum, name)
    for side in ([n for n in sizes if n > count], [n for n in sizes if n < count]):
        there = {n: sizing.reading(fits[n].fitted.analysis.optimum, name) for n in side if n not in failed}
        moved = [(n > count and here.beyond_chance(r), abs(here.shift(r)), n) for n, r in there.items()]
        if moved and max(moved)[1] > here.error:
            notes.append(sizing.moves(name, own, fits[max(moved)[2]], k))
    return Flexibility(name, level, count, tuple(filter(None, sizes.values())), tuple(notes))


def _checked(knots: Any) -> list[int]:
    counts = np.ravel(knots)
    if not (counts.dtype.kind in "iu" and len(counts) <= _MOST_SIZES and ((counts > 1) & (counts <= MOST_KNOTS)).all()):
        raise WilksError(f"knots= takes up to {_MOST_SIZES} whole numbers from 2 to {MOST_KNOTS}; got {knots!r}.")
    return list(map(int, counts))


def _size(one: sizing.Sized, own: sizing.Sized, k: int, name: str, alpha: float) -> Size | None:
    problem, fitted = one
    analysis = fitted.analysis.sourced(problem.experiments(lambda other: other.fit()))
    if not analysis.optimum.found or analysis.optimum.limits:
        return None
    try:
        found = answers.confidence_set(analysis, quantity(name, analysis.optimum), alpha, Method())
    except BetterOptimum:
        found = answers.confidence_set(analysis.as_local(), quantity(name, analysis.optimum), alpha, Method())
    knots = problem.backgrounds[k].knots()
    change = len(problem.layout.names) - len(own.problem.layout.names) - (fitted.loglik - own.fitted.loglik)
    share, spacing = sizing.reading(analysis.optimum, name).share, float(np.median(np.diff(knots)))
    return Size(len(knots), spacing, float(found.estimate), float(found.lower), float(found.upper), share, 2 * change)

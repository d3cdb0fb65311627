"""Projection pursuit: a sum of curves, each along a direction of its own."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from wilks.core.arrays import Array
from wilks.core.plain import plain
from wilks.display.report import Report, Table
from wilks.errors import Note, counted, warn
from wilks.results import frames
from wilks.results.shown import Parts, Shown, noted_page, number
from wilks.semiparametric.index.choice import Validation
from wilks.semiparametric.index.entries import unit
from wilks.semiparametric.index.ridge import Ridge, refined, spare, trust, tuned
from wilks.semiparametric.index.sample import Sample, whole
from wilks.semiparametric.index.search import searched

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

    from wilks.data.writing import PathLike

MOST_TERMS = 12
_SWEEPS = 12
#: Backfitting converges slowly, so it does not chase noise below this share of the variance.
_EXACT = 1e-9
_CAVEAT = "Other directions may predict just as well, so these have no intervals. For those, see wilks.index_model."


@dataclass(frozen=True)
class _Sum:
    terms: tuple[Ridge, ...]

    def __call__(self, z: Array) -> Array:
        return sum((term(z) for term in self.terms), np.zeros(z.shape[1]))

    def by_size(self, z: Array) -> tuple[Ridge, ...]:
        return tuple(sorted(self.terms, key=lambda term: -term(z).std()))


def _backfitted(z: Array, y: Array, given: Sequence[Ridge], tolerance: float) -> tuple[_Sum, float]:
    """Refit each term in turn, until a sweep gains under ``tolerance`` rows' noise a term. With the fit's score."""
    terms, parts, edf = list(given), [term(z) for term in given], np.zeros(len(given))
    left, weights = y - sum(parts), trust(z)
    for _ in range(round(_SWEEPS / tolerance)):
        before = weights @ left**2
        for k, term in enumerate(terms):
            target = left + parts[k]
            fit = refined(z, target, tuned(z, target, term.directions, True), steps=1, tolerance=0.01, fine=True)
            terms[k], parts[k], left, edf[k] = fit.ridge, target - fit.residuals, fit.residuals, fit.edf
        if abs(before - weights @ left**2) < tolerance * len(terms) * (before / len(y) + _EXACT):
            break
    return _Sum(tuple(terms)), float(weights @ left**2 / spare(edf.sum(), len(y)) ** 2)


def _sums(z: Array, y: Array, tolerance: float = 1.0) -> Iterator[_Sum]:
    """Sums of 1, 2 and more terms. Each is the one before with a term added, or the next without its smallest.

    The second way undoes a first term that was a compromise between two.
    """

    def grown(old: _Sum) -> tuple[_Sum, float]:
        return _backfitted(z, y, [*old.terms, searched(z, y - old(z)).ridge], tolerance)

    current = grown(_Sum(()))
    while True:
        larger = grown(current[0])
        pruned = _backfitted(z, y, larger[0].by_size(z)[:-1], tolerance)
        yield min(current, pruned, key=lambda pair: pair[1])[0]
        current = larger


def projection_pursuit(
    formula: str, data: Any, terms: int | None = None, *, cluster: Any = None, seed: int | None = None
) -> Pursuit:
    """Predict y by a sum of smooth curves, each of its own linear combination of the columns.

    Parameters
    ----------
    terms
        The number of curves, up to 12. None chooses it by cross-validation.
    cluster
        Groups of rows that cross-validation must keep together.

    Examples
    --------
    >>> a, b = np.random.default_rng(0).normal(size=(2, 200))
    >>> fit = projection_pursuit("y ~ a + b", {"a": a, "b": b, "y": a * b}, terms=2)
    >>> fit.predict({"a": [1.0], "b": [0.5]})["estimate"].round(2).tolist()
    [0.5]

    References
    ----------
    Friedman and Stuetzle (1981), Journal of the American Statistical Association 76, 817-823.
    """
    terms = whole("terms", terms, MOST_TERMS)
    options: dict[str, Any] = {"terms": terms} if terms else {}
    return Pursuit(Sample("projection_pursuit", formula, data, cluster, seed, **options), terms)


class Pursuit(Shown):
    """A sum of curves, for prediction. The terms are in order of size."""

    def __init__(self, sample: Sample, terms: int | None) -> None:
        self._sample, self._errors, notes = sample, dict[int, float](), [*sample.arguments.notes, *sample.notes]
        if terms is None:
            validation = Validation(sample, _sums)
            terms, self._errors = validation.chosen(MOST_TERMS, 0.25, 2), validation.errors(sample.scale)
            flat = (
                f"The data do not show that {sample.response_name!r} depends on these columns. Its mean is predicted."
            )
            notes += [Note("no_signal", flat)] * (not terms)
        found = next(itertools.islice(_sums(sample.z, sample.y, 0.3), terms - 1, None)) if terms else _Sum(())
        self._sum = _Sum(found.by_size(sample.z))
        self._directions = np.array([term.directions[0] for term in self._sum.terms]).reshape(terms, len(sample.z))
        self._residuals, self.notes = sample.y - self._sum(sample.z), tuple(notes)
        warn(self.notes)

    @property
    def terms(self) -> int:
        """The number of curves."""
        return len(self._directions)

    @property
    def n(self) -> int:
        """The number of rows used."""
        return self._sample.n

    @property
    def dropped(self) -> int:
        """The number of rows dropped for a missing value."""
        return self._sample.rows.dropped

    @property
    def directions(self) -> pd.DataFrame:
        """A column for each term, of length 1 in the units of the data."""
        entries = unit(self._directions @ self._sample.whitener)
        return frames.frame({f"term{k + 1}": row for k, row in enumerate(entries)}, frames.by_name(self._sample.names))

    @property
    def cv_errors(self) -> pd.Series:
        """The held-out root mean squared error of each number of terms that was tried. It is empty if one was given."""
        return frames.series(np.array([*self._errors.values()]), [*self._errors], "cv_error").rename_axis("terms")

    def predict(self, new: Any = None) -> pd.DataFrame:
        """The mean response, in the column estimate."""
        sample, points = self._sample, self._sample.at(new)
        warn(sample.beyond(points, self._directions))
        return points.frame(["estimate"], [sample.level + sample.scale * self._sum(points.z) + points.offset])

    def table(self) -> pd.DataFrame:
        """The directions, over a last row with the standard deviation of each term."""
        table = self.directions
        sizes = {name: [self._sample.scale * term(self._sample.z).std()] for name, term in zip(table, self._sum.terms)}
        return frames.frame({name: [*table[name], *sizes[name]] for name in table}, [*table.index, "(sd of the term)"])

    def to_dict(self) -> dict[str, Any]:
        """Plain values for JSON."""
        found = {"model": self._title, "n": self.n, "dropped": self.dropped, "terms": self.terms}
        errors = {str(size): error for size, error in self._errors.items()}
        return plain(found | {"table": self.table().to_dict(), "cv_errors": errors, "notes": [*map(str, self.notes)]})

    def plot(self, *, ax: Axes | None = None) -> Axes:
        """Each curve, through the residuals of the others."""
        from wilks.semiparametric.index.plots import curves

        return curves(self._sample, self._sum.terms, self._residuals, ax)

    def report(self, path: PathLike | None = None, *, title: str | None = None) -> Report:
        """One self-contained HTML page."""
        (heading, cells, footing), call = self._parts(), self._sample.arguments.recipe().program()
        findings = [f"{self._sample.response_name} is predicted by a sum of {counted(self.terms, 'curve')}.", *footing]
        method = "Each curve is a penalised spline. Terms were added one at a time, and then refitted in turn."
        tables, plots = (
            [Table("Directions", cells)],
            {"Each curve, through the residuals of the others.": lambda ax: self.plot(ax=ax)},
        )
        return noted_page(heading, title, findings, self.notes, tables, plots, [method], call).write(path)

    @property
    def _title(self) -> str:
        return f"Projection pursuit: {self._sample.text}"

    def _parts(self) -> Parts:
        table, size = self.table(), f"{counted(self.n, 'row')}, {counted(self.terms, 'term')}"
        cells = [["", *table.columns], *([str(name), *map(number, row)] for name, row in table.iterrows())]
        footing = [_CAVEAT]
        if errors := self._errors:
            held = f"The held-out root mean squared error is {number(errors[self.terms])}"
            footing.insert(0, f"{held}, against {number(errors[0])} for the mean alone.")
        return [self._title, f"{size}, R-squared {1 - np.mean(self._residuals**2):.4g}"], cells, footing

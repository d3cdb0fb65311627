"""The direction in which the mean response rises fastest, as it varies with x."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from wilks.core.arrays import Array, blocks, nonzero
from wilks.core.plain import plain
from wilks.display.report import Report, Table
from wilks.errors import Note, WilksError, counted, listing, warn
from wilks.inference.intervals import checked_level
from wilks.results import frames
from wilks.results.shown import Parts, Shown, noted_page, number
from wilks.semiparametric.index.choice import CLEAR, MOST_DIMENSION, Function, Validation, for_clusters, indices
from wilks.semiparametric.index.ridge import tuned
from wilks.semiparametric.index.sample import Points, Sample
from wilks.semiparametric.index.search import ladder
from wilks.semiparametric.index.uncertainty import Surface

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

    from wilks.data.writing import PathLike

#: Summaries use this many of the shuffled rows.
_SUMMARISED = 1000


def _unreduced(z: Array, y: Array) -> Iterator[Function]:
    yield tuned(z, y, np.eye(len(z)), True).ridge


def local_directions(formula: str, data: Any, *, cluster: Any = None, seed: int | None = None) -> LocalDirections:
    """Estimate at any x the direction in which the mean of y rises fastest.

    The directions are the slopes of a smooth surface over as few indices as cross-validation allows.

    Examples
    --------
    >>> a, b = np.random.default_rng(0).normal(size=(2, 200))
    >>> found = local_directions("y ~ a + b", {"a": a, "b": b, "y": a * b})
    >>> found({"a": [0.8], "b": [0.6]}).round(2).to_numpy().tolist()
    [[0.6, 0.8]]
    """
    return LocalDirections(Sample("local_directions", formula, data, cluster, seed))


class LocalDirections(Shown):
    """Call it with new rows for their directions, or with none for those of the fitted rows.

    A direction and an angle depend on the columns' units. With ``standardised=True`` each column is measured in its
    standard deviations, and they do not.
    """

    def __init__(self, sample: Sample) -> None:
        self._sample, d, most = sample, len(sample.z), min(sample.identified(), MOST_DIMENSION)
        validation = Validation(sample, indices)
        # A direction too many only widens the angles, and one too few biases them, so any gain counts.
        k = validation.chosen(most, 0.0, 1)
        if k < d and validation.beats(validation.loss_of(_unreduced), validation.loss(k), 0.0 if k else CLEAR):
            k = d
        if not k:
            raise WilksError(
                f"The data do not show that {sample.response_name!r} depends on these columns, so it has no direction. "
                + " ".join(["Add rows, or other columns.", *(note for note in sample.notes if note.serious)])
            )
        fits = itertools.islice(ladder(sample.z, sample.y), k - 1, None)
        self._fit = for_clusters(sample, tuned(sample.z, sample.y, np.eye(d), True) if k == d else next(fits))
        discrete = sample.discrete
        steps = f"{listing(discrete)} takes few values, so its entry is the slope of a curve that bridges them."
        self.notes = (*sample.arguments.notes, *sample.notes, *[Note("discrete_slope", steps, False)] * bool(discrete))
        warn(self.notes)

    @property
    def dimension(self) -> int:
        """That of the space in which the direction turns. At 1 it can only reverse."""
        return len(self._fit.slopes)

    @property
    def n(self) -> int:
        """The number of rows used."""
        return self._sample.n

    @property
    def dropped(self) -> int:
        """The number of rows dropped for a missing value."""
        return self._sample.rows.dropped

    def __call__(self, new: Any = None, *, standardised: bool = False) -> pd.DataFrame:
        """For each row a vector of length 1 that points uphill."""
        points = self._at(new)
        return points.frame(self._sample.names, self._directions(points.z, standardised))

    def gradient(self, new: Any = None) -> pd.DataFrame:
        """The slope of the mean response along each column."""
        points = self._at(new)
        return points.frame(self._sample.names, self._sample.scale * self._slopes(points.z, self._sample.whitener))

    def uncertainty(self, new: Any = None, level: float = 0.95, *, standardised: bool = False) -> pd.Series:
        """The angle in degrees within which each true direction lies, or 180 where the surface may be flat.

        The level holds on average over the rows, and not at each one.
        """
        points, alpha = self._at(new), checked_level(level)
        return points.frame(["angle"], [self._angles(points.z, alpha, standardised)])["angle"]

    def predict(self, new: Any = None) -> pd.DataFrame:
        """The mean response, in the column estimate."""
        sample, points = self._sample, self._at(new)
        return points.frame(["estimate"], [sample.level + sample.scale * self._fit.ridge(points.z) + points.offset])

    def table(self) -> pd.DataFrame:
        """For each column, how its entry of the standardised direction ranges over the rows, and its mean square."""
        entries = self._directions(self._sample.z[:, :_SUMMARISED], True)
        columns = dict(zip(("10%", "median", "90%"), np.quantile(entries, [0.1, 0.5, 0.9], axis=1)))
        return frames.frame(columns | {"share": (entries**2).mean(1)}, frames.by_name(self._sample.names))

    def to_dict(self) -> dict[str, Any]:
        """Plain values for JSON."""
        found = {"model": self._title, "n": self.n, "dropped": self.dropped, "dimension": self.dimension}
        return plain(found | {"table": self.table().to_dict("index"), "notes": [*map(str, self.notes)]})

    def plot(self, x: str | None = None, y: str | None = None, *, level: float = 0.95, ax: Axes | None = None) -> Axes:
        """Arrows at some rows, in the plane of two columns: by default those with the largest shares."""
        from wilks.semiparametric.index.plots import arrows

        return arrows(self, x, y, level, ax)

    def report(self, path: PathLike | None = None, *, title: str | None = None) -> Report:
        """One self-contained HTML page."""
        (heading, cells, footing), call = self._parts(), self._sample.arguments.recipe().program()
        method = "The directions are the slopes of a penalised spline surface, whose indices cross-validation chose."
        tables, plots = [Table("Entries", cells)], {"The direction at some of the rows.": lambda ax: self.plot(ax=ax)}
        return noted_page(heading, title, footing, self.notes, tables, plots, [method], call).write(path)

    def _at(self, new: Any) -> Points:
        points = self._sample.at(new)
        warn(self._sample.beyond(points, self._fit.ridge.directions))
        return points

    def _units(self, standardised: bool) -> Array:
        """From slopes in z to slopes in the columns, up to a common factor."""
        return self._sample.whitener * (self._sample.sd if standardised else self._sample.sd.min())

    def _slopes(self, z: Array, units: Array) -> Array:
        ridge = self._fit.ridge
        return (ridge.directions @ units).T @ ridge.link(ridge.directions @ z)[1]

    def _directions(self, z: Array, standardised: bool) -> Array:
        slopes = self._slopes(z, self._units(standardised))
        return slopes / nonzero(np.linalg.norm(slopes, axis=0))

    @functools.cached_property
    def _surface(self) -> Surface:
        return Surface(self._sample, self._fit)

    def _angles(self, z: Array, alpha: float, standardised: bool) -> Array:
        """The error across the slope is a sum of squares, taken as a scaled χ² with the same two moments."""
        units, found, df = self._units(standardised), np.empty(z.shape[1]), self._surface.df
        for rows in blocks(len(found), 4096 // len(z)):
            slopes = self._slopes(z[:, rows], units).T[..., None]
            length = np.linalg.norm(slopes, axis=(1, 2))
            along = slopes / nonzero(length)[:, None, None]
            whole, flat = units.T @ self._surface.gradient_covariance(z[:, rows]) @ units, along @ along.mT
            across = (np.eye(len(z)) - flat) @ whole @ (np.eye(len(z)) - flat)
            total = np.abs(across.trace(axis1=1, axis2=2))
            count = np.maximum(total**2 / nonzero((across**2).sum((1, 2))), 1)
            radius = np.sqrt(total * special.fdtri(count, df, 1 - alpha))
            signed = length > -special.stdtrit(df, alpha / 2) * np.sqrt(np.abs((whole * flat).sum((1, 2))))
            angles = np.degrees(np.arcsin(np.minimum(radius / nonzero(length), 1)))
            found[rows] = np.where(signed & (radius < length), angles, 180.0)
        return found

    @property
    def _title(self) -> str:
        return f"Local directions: {self._sample.text}"

    def _parts(self) -> Parts:
        table, angles = self.table(), self._angles(self._sample.z[:, :_SUMMARISED], 0.05, True)
        cells = [["", *table.columns], *([str(name), *(f"{v:.3f}" for v in row)] for name, row in table.iterrows())]
        explained = 1 - np.mean(self._fit.residuals**2)
        turning = f"turns in {self.dimension} dimensions" if self.dimension > 1 else "was not found to turn"
        footing = [
            f"The direction {turning}. Its entries are per standard deviation of each column.",
            f"At the median row it is known to within {np.median(angles):.3g} degrees, at the 95% level.",
        ]
        return [self._title, f"{counted(self.n, 'row')}, R-squared {number(explained)}"], cells, footing

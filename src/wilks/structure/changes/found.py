"""The changes that were found: as numbers, tables, text and a picture."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from wilks.core.arrays import Array, nonzero
from wilks.core.plain import plain
from wilks.display.grid import Grid
from wilks.errors import Note, WilksError, counted
from wilks.inference.sets import ConfidenceSet, End
from wilks.results.frames import frame
from wilks.results.shown import Parts, percent
from wilks.structure.changes.inputs import Series
from wilks.structure.changes.outliers import local_level
from wilks.structure.reported import Reported

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

_MOST_SHOWN = 30


@dataclass(frozen=True, repr=False, eq=False)
class ChangePoints(Reported):
    """Where a series changes. A location is the number of rows before the change, in the data as they were given."""

    #: "mean", "variance", "rate", "distribution" or "regression".
    kind: str
    level: float
    min_size: int
    penalty: str | float | None
    #: The noise's correlation between neighbouring rows, or None if it was taken to be independent.
    autocorrelation: float | None
    notes: tuple[Note, ...]
    _series: Series
    _kept: Array
    #: For each change: its location, and the ends of its interval.
    _places: Array
    _path: Any
    _call: str

    _METHOD = "The series is cut where that gains more likelihood than a penalty. Intervals are from the profile."
    _CAPTION = "The series, each segment's fit, and each change with its interval."

    @property
    def locations(self) -> list[int]:
        """The number of rows before each change."""
        return list(self._places[:, 0].tolist())

    @property
    def labels(self) -> list[Any]:
        """The index label, such as the date, of the first row after each change. Without an index, its position."""
        index = self._series.row_names.labels
        return self.locations if index is None else list(index[self._places[:, 0]])

    @property
    def n(self) -> int:
        """The number of complete rows."""
        return len(self._series.y)

    @property
    def dropped(self) -> int:
        """The number of rows with a missing value."""
        return self._series.given - self.n

    @property
    def outliers(self) -> list[int]:
        """The positions, from 0, of the rows that were set aside."""
        return list(self._series.positions[~self._kept].tolist())

    @functools.cached_property
    def intervals(self) -> tuple[ConfidenceSet, ...]:
        """A confidence set for each location."""
        holds = "asymptotic, for this location if the number of changes is right"
        return tuple(
            ConfidenceSet(f"change {k + 1}", at, ((low, high),), (End.FOUND, End.FOUND), self.level, "profile", holds)
            for k, (at, low, high) in enumerate(self._places.tolist())
        )

    @property
    def path(self) -> pd.DataFrame:
        """With ``penalty="bic"``: the best locations, their rss and their bic, for each number of changes."""
        if self._path is None:
            raise WilksError("Only penalty='bic' tries each number of changes. Ask for that.")
        return frame(dict(zip(("locations", "rss", "bic"), zip(*self._path))), None).rename_axis("changes")

    @functools.cached_property
    def _rows(self) -> list[Array]:
        """Which of the complete rows each segment uses."""
        rows = np.flatnonzero(self._kept)
        return np.split(rows, np.searchsorted(self._series.positions[rows], self._places[:, 0]))

    @functools.cached_property
    def _estimates(self) -> dict[str, Array]:
        x, y = self._series.x, self._series.y
        if x is not None:
            return dict(zip(self._series.columns, np.array([_coefficients(x[k], y[k]) for k in self._rows]).T))
        if self.kind == "distribution":
            quartiles = np.array([np.quantile(y[k], [0.5, 0.25, 0.75]) for k in self._rows]).T
            return {"median": quartiles[0], "iqr": quartiles[2] - quartiles[1]}
        if self.kind == "variance":
            unit = np.abs(y).max() or 1.0
            squares = (y / unit - local_level(y / unit)) ** 2
            return {"sd": unit * np.sqrt([squares[k].mean() for k in self._rows])}
        return {self.kind: np.array([y[k].mean() for k in self._rows])}

    @property
    def segments(self) -> pd.DataFrame:
        """A row for each segment, which is ``y[start:stop]``, with its estimates. Outliers are left out of those."""
        starts, stops = zip(*pairwise([0, *self.locations, self._series.given]))
        table = frame({"start": starts, "stop": stops}, None)
        for name, values in self._estimates.items():
            table.insert(table.shape[1], name, values, allow_duplicates=True)
        return table

    def table(self) -> pd.DataFrame:
        """A row for each change: its location and interval, the same as labels if there are any, and the estimates."""
        columns: dict[str, Any] = dict(zip(("location", "lower", "upper"), self._places.T))
        if (index := self._index) is not None:
            index = index.to_flat_index()
            columns |= {name: index[at] for name, at in zip(("label", "earliest", "latest"), self._places.T)}
        if self.kind != "regression":
            for name, values in self._estimates.items():
                columns |= {f"{name}_before": values[:-1], f"{name}_after": values[1:]}
        return frame(columns, None)

    @property
    def _index(self) -> Any:
        """The user's labels, if they say more than positions do."""
        index, word = self._series.row_names[1:]
        return None if index is None or word == "line" or np.array_equal(index, np.arange(len(index))) else index

    def to_dict(self) -> dict[str, Any]:
        """Plain values for JSON. The tables are lists of rows."""
        names = "kind n dropped level min_size penalty autocorrelation locations outliers notes"
        tables = {"table": self.table(), "segments": self.segments} | ({"path": self.path} if self._path else {})
        rows = {name: Grid(table, indexed=name == "path").to_dict()["rows"] for name, table in tables.items()}
        return dict(plain({name: getattr(self, name) for name in names.split()} | rows))

    def plot(self, *, ax: Axes | None = None) -> Axes:
        """Draw the series, each segment's fit, and each change with its interval."""
        from wilks.structure.changes.picture import draw

        return draw(self, ax)

    def _parts(self) -> Parts:
        count, what = len(self._places), "coefficients" if self.kind == "regression" else self.kind
        rho = self.autocorrelation
        noise = "independent noise" if rho is None else f"AR(1) noise with correlation {rho:.2f}"
        rule = f"penalty {self.penalty}" if self.penalty else f"false alarms held to {percent(1 - self.level)}"
        heading = [
            f"{counted(count, 'change') if count else 'No change'} in the {what} of {self._series.name!r}",
            f"{counted(self.n, 'row')}, {noise}, {rule}",
        ]
        footing = [f"A location counts the rows before the change. Intervals are at {percent(self.level)}."]
        footing += [f"The first {_MOST_SHOWN} are shown; table() has all."] * (count > _MOST_SHOWN)
        cells = Grid((self.table() if count else self.segments)[:_MOST_SHOWN], indexed=False).cells()
        return heading, cells, footing * bool(count)


def _coefficients(x: Array, y: Array) -> Array:
    """Least squares, with NaN for those that these rows do not determine."""
    scale = nonzero(np.abs(x).max(0))
    inverse = np.linalg.pinv(x := x / scale[None], 1e-13)
    return np.where(np.einsum("ij,ji->i", inverse, x) > 1 - 1e-3, inverse @ y / scale, np.nan)

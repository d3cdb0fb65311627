"""The clusters that were found."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from wilks.core.arrays import Array
from wilks.core.plain import plain
from wilks.display.grid import Grid
from wilks.errors import Note, counted, listing
from wilks.results.frames import frame
from wilks.results.shown import Parts
from wilks.structure.points import Points
from wilks.structure.reported import Reported

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

_MOST_ROWS, _MOST_COLUMNS = 30, 5


@dataclass(frozen=True, repr=False, eq=False)
class Clusters(Reported):
    """Groups of points, numbered from 0 by falling size. The measures of how sure they are, are heuristic."""

    #: The cluster of each row that was given; -1 for a stray point, or a row with a missing value.
    labels: Array
    #: For each row, the share of its nearest neighbours that are in its cluster.
    agreement: Array
    #: For each cluster, the evidence for its weakest gap. It is infinite if no point has a neighbour across one.
    evidence: Array
    #: The evidence for the strongest gap that was not cut, and what a cut needed among this many clusters.
    uncut: float
    threshold: float
    #: Whether each column was divided by its spread.
    scaled: bool
    notes: tuple[Note, ...]
    _points: Points
    _units: Array
    _call: str

    _METHOD = "Neighbours are linked, and a link is cut where a likelihood-ratio test finds a gap in the density."
    _CAPTION = "The rows by cluster."

    @property
    def count(self) -> int:
        """The number of clusters."""
        return len(self.evidence)

    @property
    def n(self) -> int:
        """The number of rows used."""
        return len(self._points.x)

    @property
    def dropped(self) -> int:
        """The number of rows left out for a missing value."""
        return self._points.rows.dropped

    @property
    def strays(self) -> int:
        """The number of points that lie too far out to belong to any cluster."""
        return int((self.labels < 0).sum()) - self.dropped

    def table(self) -> pd.DataFrame:
        """A row for each cluster: its size, the evidence for its weakest gap, and the mean of each column."""
        labels, member = self._points.used(self.labels) + 1, slice(1, None)
        sizes = np.bincount(labels)[member]
        table = frame({"size": sizes, "evidence": self.evidence if self.count > 1 else np.nan}, None)
        means = {name: np.bincount(labels, x)[member] / sizes for name, x in zip(self._points.names, self._points.x.T)}
        return table.join(frame(means, None).add_prefix("mean ")).rename_axis("cluster")

    def rows(self) -> pd.DataFrame:
        """A row for each point that was used: its cluster, and its neighbours' agreement."""
        columns = {"cluster": self.labels, "agreement": self.agreement}
        return frame({name: self._points.used(values) for name, values in columns.items()}, self._points.index)

    def to_dict(self) -> dict[str, Any]:
        """Plain values for JSON, in which infinite evidence is null."""
        names = "count", "n", "dropped", "strays", "scaled", "threshold", "uncut", "labels", "agreement", "notes"
        return dict(
            plain({name: getattr(self, name) for name in names} | {"table": Grid(self.table()).to_dict()["rows"]})
        )

    def plot(self, *, ax: Axes | None = None) -> Axes:
        """Draw the points by cluster; in more than two dimensions, on their first two principal components."""
        from wilks.display.plots import canvas
        from wilks.structure.scatter import flattened, scatter

        ax, points = canvas.axes(ax), self._points
        origin, page, names = flattened(points.x, points.names, self._units)
        labels = [*(f"cluster {k}" for k in range(self.count)), "stray"]
        canvas.legend(ax, *scatter(ax, (points.x - origin) @ page, names, points.used(self.labels), labels))
        return ax

    def _parts(self) -> Parts:
        names, table = self._points.names, self.table().iloc[:_MOST_ROWS, : 2 + _MOST_COLUMNS].round({"evidence": 1})
        units = f", columns {'scaled by their spreads' if self.scaled else 'in their own units'}" * (len(names) > 1)
        heading = [
            f"{counted(self.count, 'cluster')} in {listing(names)}",
            f"{counted(self.n, 'row')}, {counted(self.strays, 'stray')}{units}",
        ]
        footing = [f"The {_MOST_ROWS} largest are shown."] * (self.count > _MOST_ROWS)
        closest = f"the strongest left uncut had {self.uncut:.1f}" if self.uncut > 0 else "no other had any"
        footing.append(f"Heuristic: a gap was cut if its evidence passed {self.threshold:.1f}, and {closest}.")
        return heading, Grid(table).cells(), footing

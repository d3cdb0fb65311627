"""Points that were moved onto a curve or a surface."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from wilks.core.arrays import Array
from wilks.core.plain import plain
from wilks.errors import Note, counted, listing
from wilks.results.frames import frame
from wilks.results.shown import Parts
from wilks.structure.points import Points
from wilks.structure.reported import Reported

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes


@dataclass(frozen=True, repr=False, eq=False)
class Manifold(Reported):
    """Smoothed points. Lengths are in the columns' own unit, or in their spreads if they were ``scaled``."""

    #: For each row that was given: its new place, in the columns' own units, and its distance from the manifold.
    points: Array
    distance: Array
    #: The standard error of the new place across the manifold. It is heuristic, and leaves out the smoothing's bias.
    se: Array
    #: Whether it lay too far out to be moved.
    stray: Array
    dimension: int
    #: How many points each local fit took, and the median half-width that they spanned.
    neighbours: int
    bandwidth: float
    #: The standard deviation of the noise, in each direction across the manifold.
    noise: float
    #: A neighbourhood's variance across the manifold over that along it. Below 0.1, the dimension is clear.
    thickness: float
    #: Whether each column was divided by its spread.
    scaled: bool
    notes: tuple[Note, ...]
    _given: Points
    _call: str

    _METHOD = "Each row is moved onto a blend of local quadratics, whose size is cross-validated unless given."
    _CAPTION = "The rows before and after."

    @property
    def n(self) -> int:
        """The number of rows used."""
        return len(self._given.x)

    @property
    def dropped(self) -> int:
        """The number of rows left out for a missing value. Their results are NaN."""
        return self._given.rows.dropped

    def table(self) -> pd.DataFrame:
        """A row for each point that was used: its smoothed columns, then distance, se and stray."""
        given = self._given
        table = frame(dict(zip(given.names, given.used(self.points).T)), given.index)
        for name in ("distance", "se", "stray"):
            table.insert(table.shape[1], "_" * (name in table) + name, given.used(getattr(self, name)), True)
        return table

    def to_dict(self) -> dict[str, Any]:
        """Plain values for JSON."""
        names = "n dropped dimension neighbours bandwidth noise thickness scaled points distance se stray notes"
        return dict(plain({"names": self._given.names} | {name: getattr(self, name) for name in names.split()}))

    def plot(self, *, ax: Axes | None = None) -> Axes:
        """Draw the points before and after; in more than two dimensions, on their first two principal components."""
        from wilks.display.plots import canvas
        from wilks.structure.scatter import flattened, scatter

        ax, given, stray = canvas.axes(ax), self._given, self._given.used(self.stray)
        smoothed = given.used(self.points)
        units = given.x.std(0) if self.scaled else np.ones(len(given.names))
        origin, page, names = flattened(smoothed[~stray], given.names, units)
        before, _ = scatter(ax, (given.x - origin) @ page, names, np.full(self.n, -1), ["data"])
        after, remark = scatter(ax, (smoothed - origin) @ page, names, stray.astype(int), ["smoothed", "stray"])
        canvas.legend(ax, [*before, *after], remark)
        return ax

    def _parts(self) -> Parts:
        shape = {1: "A curve", 2: "A surface"}.get(self.dimension, f"A manifold of {self.dimension} dimensions")
        units = "scaled by their spreads" if self.scaled else "in their own units"
        heading = [
            f"{shape if self.neighbours else 'No manifold'} in {listing(self._given.names)}",
            f"{counted(self.n, 'row')}, columns {units}",
        ]
        if not self.neighbours:
            return heading, [["thickness"], [f"{self.thickness:.3g}"]], []
        values = {name: getattr(self, name) for name in ("bandwidth", "noise", "thickness")}
        values["median se"] = np.nanmedian(self.se)
        cells = [["neighbours", *values], [f"{self.neighbours:,}", *(f"{value:.3g}" for value in values.values())]]
        footing = ["Heuristic: the dimension is clear at a thickness under 0.1, and the se leaves out bias."]
        return heading, cells, footing

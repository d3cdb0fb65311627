"""The components that were found."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from wilks.core.arrays import Array
from wilks.core.plain import plain
from wilks.errors import Note, counted, warn
from wilks.results.frames import frame
from wilks.results.shown import Parts, percent
from wilks.structure.points import new_points
from wilks.structure.reported import Reported

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes


class Trial(NamedTuple):
    """The test of one more component: its z score, its p-value, and the number of Gaussian samples behind that."""

    score: float
    p_value: float
    draws: int


@dataclass(frozen=True, repr=False, eq=False)
class Components(Reported):
    """Non-Gaussian components: ``(x - mean) @ directions.T``. They are uncorrelated, with variance 1."""

    #: The columns, the number of rows used, and the number dropped for a missing value.
    names: tuple[str, ...]
    n: int
    dropped: int
    level: float
    #: A test for each component, and for the first that was refused. With a given dimension, they have no p-values.
    tests: tuple[Trial, ...]
    notes: tuple[Note, ...]
    _call: str
    mean: Array
    #: A row for each component. Only the space that the rows span is identified.
    directions: Array
    _shown: Array
    _spread: Array

    _METHOD = "Non-Gaussian component analysis of the whitened rows, which must be independent."
    _CAPTION = "The rows, projected on the least Gaussian directions."

    @property
    def dimension(self) -> int:
        """The number of components."""
        return len(self.directions)

    @property
    def projection(self) -> Array:
        """The components of each of the original rows, as (rows, dimension); NaN where a row was incomplete."""
        return self._shown[:, : self.dimension]

    def transform(self, new: Any) -> Array:
        """The same for new rows."""
        points = new_points(new, self.names)
        warn(points.rows.notes)
        return points.spread((points.x - self.mean) @ self.directions.T)

    def table(self) -> pd.DataFrame:
        """A row for each column: what one standard deviation of it adds to each component."""
        loadings = {f"component {k}": row * self._spread for k, row in enumerate(self.directions, 1)}
        return frame(loadings, list(self.names)).rename_axis("column")

    def to_dict(self) -> dict[str, Any]:
        """Plain values for JSON."""
        names = ("names", "n", "dropped", "dimension", "level", "mean", "directions", "notes")
        found = {name: getattr(self, name) for name in names}
        tests = [test._asdict() for test in self.tests]
        return dict(plain(found | {"tests": tests, "table": self.table().to_dict("index")}))

    def plot(self, *, ax: Axes | None = None) -> Axes:
        """Draw the first two components; or the histogram of a lone one, against the Gaussian density."""
        from wilks.display.plots import canvas, marks
        from wilks.structure.scatter import scatter

        ax, z = canvas.axes(ax), self._shown[~np.isnan(self._shown[:, 0])]
        if self.dimension > 1:
            entries, remark = scatter(ax, z[:, :2], ["component 1", "component 2"])
            canvas.legend(ax, entries, f"The first 2 of {self.dimension} components. " * (self.dimension > 2) + remark)
            return ax
        heights, edges = np.histogram(z, int(np.clip(1.5 * np.sqrt(len(z)), 8, 120)), density=True)
        bars = ax.stairs(heights, edges, fill=True, color=canvas.colour(0), alpha=0.5)
        u = np.linspace(min(edges[0], -3), max(edges[-1], 3), 600)
        bell = marks.line(ax, u, np.exp(-(u**2) / 2) / np.sqrt(2 * np.pi), "Gaussian", colour=canvas.INK, dashes="--")
        ax.set(xlabel="component 1" if self.dimension else "the least Gaussian direction", ylabel="density")
        canvas.legend(ax, [(bars, "data"), (bell, "Gaussian")], "Chance explains this shape." * (not self.dimension))
        return ax

    def _findings(self, level: float) -> list[str]:
        return [f"The number of components is {self.dimension}."]

    def _parts(self) -> Parts:
        cells, chosen = [["component", "score", "p-value", "mostly"]], self.tests[0].draws > 0
        for k, (score, p, draws) in enumerate(self.tests):
            said = f"{'≤ ' * (p * (draws + 1) < 1.5)}{p:.2g}" if draws else ""
            cells.append([str(k + 1), f"{score:.1f}", said, self._spelled(k) if k < self.dimension else "(not kept)"])
        how = f"chosen at the {percent(1 - self.level)} level against Gaussian samples" if chosen else "as given"
        size = f"{counted(self.n, 'row')}, {counted(len(self.names), 'column')}"
        return ["Non-Gaussian components", f"{size}, dimension {self.dimension}, {how}"], cells, []

    def _spelled(self, k: int) -> str:
        loadings = self.directions[k] * self._spread
        largest = [j for j in np.argsort(-np.abs(loadings))[:4] if abs(loadings[j]) >= 0.15 * np.abs(loadings).max()]
        return " ".join(f"{loadings[j]:+.2f} {self.names[j]}" for j in largest)

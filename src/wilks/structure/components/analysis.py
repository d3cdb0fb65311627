"""The directions in which data are not Gaussian, and how many there are."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from wilks.core.arrays import Array, frozen
from wilks.core.plain import plain
from wilks.errors import Note, WilksError, counted, warn
from wilks.inference.intervals import checked_level
from wilks.inference.trials import checked_seed
from wilks.results.frames import frame
from wilks.results.shown import Parts, Shown
from wilks.structure.components.pursuit import p_value, refined, strongest
from wilks.structure.coordinates import distinct_rows
from wilks.structure.points import new_points, points_of

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

MOST_COLUMNS, HIGHEST_LEVEL = 200, 0.999
_LEAST_ROWS = 10


class Trial(NamedTuple):
    """The test of one more component: its z score, its p-value, and the number of Gaussian samples behind that."""

    score: float
    p_value: float
    draws: int


def non_gaussian(x: Any, *, dimension: int | None = None, level: float = 0.95, seed: int | None = None) -> Components:
    """Find the few linear combinations of the columns that hold everything but Gaussian noise.

    Clusters, rings, skewness and heavy tails show in them, however small their variance. The components need not be
    independent of each other. The rows must be, and the noise must be Gaussian and independent of the components.

    Parameters
    ----------
    x
        A table, a tuple of columns or an array of (rows, columns), of numbers. Incomplete rows are dropped and counted.
    dimension
        The number of components. Without it, one is added while it beats Gaussian data put through the same search.
    level
        One less the chance of adding a component that is only noise.
    seed
        The seed of those Gaussian data. The directions do not depend on it.

    Examples
    --------
    >>> x = np.random.default_rng(1).normal(size=(400, 3))
    >>> x[::2, 0] += 6
    >>> found = non_gaussian(x)
    >>> found.dimension, int(np.abs(found.directions[0]).argmax())
    (1, 0)

    References
    ----------
    Blanchard, Kawanabe, Sugiyama, Spokoiny and Müller (2006), In search of non-Gaussian components of a
    high-dimensional distribution.
    """
    alpha, seed = checked_level(level), checked_seed(seed)
    if level > HIGHEST_LEVEL:
        raise WilksError(f"level= can be at most {HIGHEST_LEVEL}, since the test is simulated; got {level!r}.")
    points = points_of(x, "The search for components", least=_LEAST_ROWS, most_columns=MOST_COLUMNS)
    (varies, constant), (rows, copies) = points.varying(), _without_copies(points.x)
    if not varies.any():
        raise WilksError("Every row is the same, so there is no direction to find. Check the columns.")
    if len(rows) < (least := max(2 * varies.sum() + 2, _LEAST_ROWS)):
        raise WilksError(
            f"{counted(varies.sum(), 'column')} need at least {least} different rows, but there are {len(rows)}. Use "
            "fewer columns, such as the first principal components."
        )
    mean, whitening = rows.mean(0), _whitening(rows, varies)
    y, d, notes = (rows - mean) @ whitening, whitening.shape[1], [*points.rows.notes, *constant, *copies]
    if d < varies.sum():
        said = f"Some columns follow from others, which leaves {counted(d, 'dimension')}. Other directions fit as well."
        notes.append(Note("collinear", said))
    if dimension is not None and (
        dimension is True or not isinstance(dimension, int | np.integer) or not 1 <= dimension <= d
    ):
        raise WilksError(f"dimension= must be a whole number from 1 to {d}, or None to choose it; got {dimension!r}.")

    axes, trials, m = np.eye(d), [], 0
    while m < (dimension or d):
        score, direction = strongest(y @ axes[:, m:])
        axes[:, m:] = axes[:, m:] @ np.linalg.qr(direction[:, None], "complete")[0]
        trials.append(Trial(score, np.nan, 0) if dimension else Trial(score, *p_value(score, len(y), d, alpha, seed)))
        if trials[-1].p_value > alpha:
            break
        axes = refined(y, axes, m := m + 1)
    if not m:
        notes.append(Note("gaussian", "No direction differs from Gaussian by more than chance allows.", False))
    elif m == d > 1 and not dimension:
        notes.append(Note("no_reduction", "No direction is Gaussian, so the components only turn the columns.", False))
    # The best of the rest is kept for the plot. Signs make the largest standardised loading positive.
    shown, spread = (whitening @ axes[:, : max(m, 1)]).T, rows.std(0)
    shown = shown * np.sign(shown[np.arange(len(shown)), np.abs(shown * spread).argmax(1)])[:, None]
    warn(notes)
    arrays = map(frozen, (mean, shown[:m], points.spread((points.x - mean) @ shown.T), spread))
    return Components(points.names, len(rows), points.rows.dropped, level, tuple(trials), tuple(notes), *arrays)


def _without_copies(x: Array) -> tuple[Array, list[Note]]:
    """Copies of rows would pass for clusters. Equal rows that coarse values explain are kept."""
    if len(np.unique(x[:, -1])) == len(x):
        return x, []
    distinct, _, counts = distinct_rows(x)
    shares = [np.unique(column, return_counts=True)[1] / len(distinct) for column in distinct.T]
    # The chance that two rows match if the columns are independent, or at least that of the finest column alone.
    chance = np.prod(np.sort([share @ share for share in shares])[:2])
    if (counts * (counts - 1.0)).sum() <= 20 * chance * len(x) ** 2 or len(distinct) == len(x):
        return x, []
    said = (
        f"{counted(len(x) - len(distinct), 'row')} left out as exact copies of others, which would pass for clusters."
    )
    return distinct, [Note("copies", said)]


def _resolution(column: Array) -> float:
    """The step to which values were rounded, in decimals or in storage."""
    largest, some = float(np.abs(column).max()), np.unique(column[:: len(column) // 500 + 1])
    steps = 10.0 ** (np.floor(np.log10(np.ptp(column))) + 1 - np.arange(12))
    # Values that crowd round one multiple of a step were not rounded to it.
    steps = steps[steps <= 1.01 * (np.median(np.diff(some)) if len(some) > 1 else np.ptp(column))]
    with np.errstate(all="ignore"):
        whole = (np.abs((multiples := (some - some[0]) / steps[:, None]) - np.rint(multiples)) < 1e-4).all(1)
        single = (some.astype(np.float32) == some).all()
    return max(steps[whole].max(initial=0), largest * (1e-7 if single else 1e-14))


def _whitening(x: Array, varies: Array) -> Array:
    """The (columns, rank) map that gives centred rows the identity as their covariance."""
    centred = x[:, varies] - x[:, varies].mean(0)
    units = np.ptp(centred, axis=0)
    units *= (centred / units).std(0)
    _, sizes, axes = np.linalg.svd(np.linalg.qr(centred / units, mode="r") / np.sqrt(len(x)))
    # A sum of other columns that was rounded must not leave its rounding error as a component.
    rounding = np.hypot.reduce(axes * [_resolution(column) for column in x[:, varies].T] / units, 1)
    kept = sizes > np.minimum(0.5 * rounding, 0.02 * sizes[0]) + 1e-11 * sizes[0]
    kept[0], whitening = True, np.zeros((x.shape[1], max(kept.sum(), 1)))
    whitening[varies] = axes[kept].T / sizes[kept] / units[:, None]
    return whitening


@dataclass(frozen=True, repr=False, eq=False)
class Components(Shown):
    """Non-Gaussian components: ``(x - mean) @ directions.T``. They are uncorrelated, with variance 1."""

    #: The columns, the number of rows used, and the number dropped for a missing value.
    names: tuple[str, ...]
    n: int
    dropped: int
    level: float
    #: A test for each component, and for the first that was refused. With a given dimension, they have no p-values.
    tests: tuple[Trial, ...]
    notes: tuple[Note, ...]
    mean: Array
    #: A row for each component. Only the space that the rows span is identified.
    directions: Array
    _shown: Array
    _spread: Array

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

    def _parts(self) -> Parts:
        cells, chosen = [["component", "score", "p-value", "mostly"]], self.tests[0].draws > 0
        for k, (score, p, draws) in enumerate(self.tests):
            said = f"{'≤ ' * (p * (draws + 1) < 1.5)}{p:.2g}" if draws else ""
            cells.append([str(k + 1), f"{score:.1f}", said, self._spelled(k) if k < self.dimension else "(not kept)"])
        how = f"chosen at the {100 * (1 - self.level):.6g}% level against Gaussian samples" if chosen else "as given"
        size = f"{counted(self.n, 'row')}, {counted(len(self.names), 'column')}"
        return ["Non-Gaussian components", f"{size}, dimension {self.dimension}, {how}"], cells, []

    def _spelled(self, k: int) -> str:
        loadings = self.directions[k] * self._spread
        largest = [j for j in np.argsort(-np.abs(loadings))[:4] if abs(loadings[j]) >= 0.15 * np.abs(loadings).max()]
        return " ".join(f"{loadings[j]:+.2f} {self.names[j]}" for j in largest)

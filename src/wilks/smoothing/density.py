"""Kernel density estimates."""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from wilks.core.arrays import Array, frozen
from wilks.core.plain import plain
from wilks.data.writing import PathLike
from wilks.errors import Note, WilksError, is_whole, listing, unknown, warn
from wilks.inference.intervals import checked_level
from wilks.inference.trials import checked_seed
from wilks.results.frames import frame
from wilks.results.shown import Parts, Shown
from wilks.smoothing import density_report
from wilks.smoothing.atoms import Atoms, closed, condensed, distinct
from wilks.smoothing.bandwidths import RESOLUTION, RULES, Choice, chosen
from wilks.smoothing.density_band import edge_notes, limits
from wilks.smoothing.density_input import given_bandwidth, places, sample_of
from wilks.smoothing.kernel_sums import KernelSum
from wilks.smoothing.kernels import Kernel, kernel_named
from wilks.smoothing.reflection import folded

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

    from wilks.display.report import Report

MOST_DRAWS = 10**8
_FAINT = 7


def density(
    x: Any,
    bandwidth: Any = None,
    bounds: Any = None,
    *,
    kernel: str = "gaussian",
    weights: Any = None,
    frequency: Any = None,
) -> Density:
    """Estimate the density that independent rows were drawn from, without assuming its shape.

    Parameters
    ----------
    x
        A column of values, or for several dimensions a table, a tuple of columns or an array of (rows, dimensions).
        Rows with a missing value are dropped and counted.
    bandwidth
        A number, one for each dimension, or a rule: "lscv" (the default), "plugin" or "normal". It is the sd of the
        gaussian kernel, and the half-width of the others.
    bounds
        The (lower, upper) that no value can pass, with None for an open end; or one such pair for each dimension.
    kernel
        gaussian, epanechnikov, biweight, triweight, tricube, triangular or uniform.
    weights, frequency
        Relative weights, and how many identical rows each stands for: values, or the name of a column of ``x``.

    Examples
    --------
    >>> estimate = density([1.2, 1.9, 2.1, 2.4, 3.8], bandwidth=0.5)
    >>> round(estimate(2.0), 3)
    0.473

    References
    ----------
    Wand and Jones (1995), Kernel Smoothing.
    """
    shape, rule = kernel_named(kernel), "lscv" if bandwidth is None else bandwidth
    if isinstance(rule, str) and rule not in RULES:
        raise unknown("bandwidth rule", rule, RULES)
    rows = sample_of(x, bounds, weights, frequency)
    least, most = rows.extremes[0]

    def choice(atoms: Atoms) -> Choice:
        if not isinstance(rule, str):
            return Choice(given_bandwidth(rule, rows.bounds), "given", [])
        found = chosen(rule, atoms, rows.bounds, rows.names)
        return found._replace(bandwidth=found.bandwidth * shape.gaussian_width)

    h, used, notes = choice(atoms := condensed(rows.x, rows.weight, rows.square, least, most))
    # Cells that are too wide for the bandwidth are made finer, or given up. So are any that may hide ties.
    if 1 < (zoom := RESOLUTION * atoms.cell * shape.gaussian_width / h[0]) < 10 and not notes:
        h, used, notes = choice(atoms := condensed(rows.x, rows.weight, rows.square, least, most, 2 * math.ceil(zoom)))
    if atoms.cell and (RESOLUTION * atoms.cell * shape.gaussian_width > h[0] or notes):
        h, used, notes = choice(atoms := distinct(rows.x, rows.weight, rows.square))
    if used != "given" and len(h) == 1:
        notes = [*notes, *edge_notes(atoms, h[0] / shape.gaussian_width, rows.bounds[0], rows.names[0])]
    warn(found := (*rows.notes, *notes))
    return Density(
        rows.names, rows.n, rows.dropped, used, found, shape, frozen(h), frozen(rows.bounds), atoms, rows.heaviest
    )


@dataclass(frozen=True, repr=False, eq=False)
class Density(Shown):
    """A kernel density estimate. Call it to get its height at any points."""

    #: The columns, the number of rows used, and the number dropped for a missing value.
    names: tuple[str, ...]
    n: int
    dropped: int
    #: What gave the bandwidth: "lscv", "plugin", "normal" or "given".
    rule: str
    notes: tuple[Note, ...]
    _kernel: Kernel
    _widths: Array
    _bounds: Array
    _atoms: Atoms
    _heaviest: float

    @property
    def bandwidth(self) -> Any:
        """A number, or in several dimensions an array with one for each."""
        return float(self._widths[0]) if len(self.names) == 1 else self._widths

    @property
    def kernel(self) -> str:
        """The kernel's name."""
        return self._kernel.name

    @property
    def bounds(self) -> Any:
        """(lower, upper), infinite at an open end; in several dimensions, one such pair for each."""
        pairs = tuple(map(tuple, self._bounds.tolist()))
        return pairs[0] if len(pairs) == 1 else pairs

    @property
    def binned(self) -> bool:
        """Whether the sample was large enough to be binned. If not, every value is the exact sum."""
        return bool(self._sum.tables)

    @functools.cached_property
    def _sum(self) -> KernelSum:
        return KernelSum.of(self._atoms, self._kernel, self._widths, self._bounds)

    def __call__(self, *at: Any) -> Any:
        """The density at a table of points, an array of them, or one array for each coordinate."""
        return self._evaluated(at, cumulative=False)

    def logpdf(self, *at: Any) -> Any:
        """The logarithm of the density. With the gaussian kernel it is finite however far from the data, in bounds."""
        points, shape = places(at, self.names)
        with np.errstate(divide="ignore", over="ignore"):
            values = np.log(np.ravel(self(*at)))
            if self._kernel.powers is None:
                # A table cuts each kernel off, so it is no guide to heights that are far below one kernel's own.
                least = np.log(self._heaviest) - np.log(self._widths).sum() - _FAINT
                inside = (np.isfinite(points) & (points >= self._bounds[:, 0]) & (points <= self._bounds[:, 1])).all(1)
                far = inside & (values < least)
                values[far] = self._sum.log_tail(self._atoms, points[far])
        return values.reshape(shape) if shape else float(values[0])

    def cdf(self, *at: Any) -> Any:
        """The estimated chance of a value at or below each point, in every coordinate."""
        return self._evaluated(at, cumulative=True)

    def _evaluated(self, at: tuple[Any, ...], cumulative: bool) -> Any:
        points, shape = places(at, self.names)
        low, high = self._bounds.T
        values = np.where(np.isnan(points).any(1), np.nan, 0.0)
        rows = np.flatnonzero(((points >= low) & (cumulative | (points <= high))).all(1))
        with np.errstate(over="ignore"):
            total = self._sum(np.clip(np.minimum(points[rows], high), -1e307, 1e307), cumulative=cumulative)
        values[rows] = np.clip(total, 0, 1) if cumulative else total
        return values.reshape(shape) if shape else float(values[0])

    def sample(self, n: int, seed: int | None = None) -> Array:
        """Draw ``n`` new values from the estimate; in several dimensions, ``n`` rows."""
        if not is_whole(n, 0, MOST_DRAWS):
            raise WilksError(f"n must be a whole number from 0 to {MOST_DRAWS:,}; got {n!r}.")
        rng, atoms = np.random.default_rng(checked_seed(seed)), self._atoms
        centres = atoms.x[rng.choice(len(atoms), n, p=atoms.weight)]
        drawn = folded(centres + self._widths * self._kernel.draw(rng, centres.shape), self._bounds)
        return drawn[:, 0] if len(self.names) == 1 else drawn

    def band(self, at: Any = None, level: float = 0.95, *, uniform: bool = True) -> pd.DataFrame:
        """A confidence band for the true density, with the columns x, estimate, lower and upper.

        A uniform band holds at all x at once, in the tails and gaps too, so it does not depend on ``at``. Otherwise
        it holds at each x alone. It is asymptotic, and needs a density that is smooth at the scale of the bandwidth.
        """
        alpha = checked_level(level)
        if len(self.names) > 1:
            raise WilksError(
                f"A band needs one dimension, but this is a density of {listing(self.names)}. Estimate each alone."
            )
        x = self._grid(0, 512) if at is None else places([at], self.names)[0][:, 0]
        (low, high), h, estimate = self._bounds[0], self._widths[0] / self._kernel.gaussian_width, self(x)
        ends, inside = np.array([estimate, estimate]), np.isfinite(x) & (x >= low) & (x <= high)
        with np.errstate(over="ignore"):
            ends[:, inside] = limits(self._atoms, x[inside], h, self._bounds[0], self._heaviest, alpha, uniform=uniform)
        lower, upper = np.minimum(ends[0], estimate), np.maximum(ends[1], estimate)
        return frame({"x": x, "estimate": estimate, "lower": lower, "upper": upper}, None)

    def _grid(self, axis: int, count: int) -> Array:
        """Places that cover the data in one coordinate, evenly but for gaps. A lone one gets more if it must."""
        x, sd = self._atoms.margin(axis).x[:, 0], self._widths[axis] * math.sqrt(self._kernel.variance)
        first, last = np.clip([x[0] - 3.5 * sd, x[-1] + 3.5 * sd], *self._bounds[axis])
        along = closed(x, 8 * sd)
        start, stop = first - x[0], along[-1] + (last - x[-1])
        if len(self.names) == 1:
            count = int(np.clip(3 * (stop - start) / sd, count, 40 * count))
        even = np.linspace(start, stop, count)
        nearest = np.searchsorted((along[1:] + along[:-1]) / 2, even)
        return np.asarray(np.r_[first, (x[nearest] + (even - along[nearest]))[1:-1], last])

    def table(self, level: float = 0.95, *, uniform: bool = True) -> pd.DataFrame:
        """The estimate on a grid that covers the data: with its band, or in several dimensions with each coordinate."""
        if (d := len(self.names)) == 1:
            return self.band(level=level, uniform=uniform)
        if d > 4:
            raise WilksError(f"A grid of {d} dimensions is too large. Call the density at the points that you need.")
        axes = np.meshgrid(*(self._grid(axis, {2: 64, 3: 20, 4: 10}[d]) for axis in range(d)), indexing="ij")
        table = frame({name: values.ravel() for name, values in zip(self.names, axes)}, None)
        table.insert(d, "estimate", self(*axes).ravel(), allow_duplicates=True)
        return table

    def _margin(self, *axes: int) -> Density:
        """The same estimate with the other coordinates integrated out."""
        if axes == tuple(range(len(self.names))):
            return self
        which, names = list(axes), tuple(self.names[axis] for axis in axes)
        atoms = distinct(self._atoms.x[:, which], self._atoms.weight, self._atoms.square)
        return replace(self, names=names, _widths=self._widths[which], _bounds=self._bounds[which], _atoms=atoms)

    def to_dict(self, level: float = 0.95) -> dict[str, Any]:
        """Plain values for JSON. The table is a list of rows, and is left out beyond four dimensions."""
        found = {
            name: getattr(self, name) for name in ("names", "n", "dropped", "kernel", "bandwidth", "rule", "bounds")
        }
        table = self.table(level).to_dict("records") if len(self.names) <= 4 else None
        band = {"level": level, "uniform": True} if len(self.names) == 1 else {}
        return dict(plain(found | {"binned": self.binned} | band | {"table": table, "notes": self.notes}))

    def plot(self, *, level: float = 0.95, uniform: bool = True, ax: Axes | None = None) -> Axes:
        """Draw the estimate with its band; in more dimensions, the contours of each pair of columns."""
        from wilks.smoothing.density_plot import draw

        checked_level(level)
        return draw(self, level, uniform, ax)

    def report(self, path: PathLike | None = None, *, level: float = 0.95, title: str | None = None) -> Report:
        """One HTML page with the findings in plain words, the plot and the method. Written if there is a path."""
        checked_level(level)
        return density_report.page(self, level, title).write(path)

    def _parts(self) -> Parts:
        return density_report.parts(self)

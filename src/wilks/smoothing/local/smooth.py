"""`wilks.smooth` and its result."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from wilks.core.arrays import Array
from wilks.data.writing import PathLike
from wilks.errors import Note, WilksError, counted, unknown, warn
from wilks.inference.intervals import checked_level
from wilks.inference.trials import checked_seed
from wilks.results.frames import frame
from wilks.results.shown import Parts, Shown
from wilks.smoothing.local import domain, wording
from wilks.smoothing.local.bands import Bands
from wilks.smoothing.local.cells import EXACT_ROWS
from wilks.smoothing.local.copies import without_copies
from wilks.smoothing.local.inputs import Axes, given_bandwidth, read
from wilks.smoothing.local.likelihood import Likelihood
from wilks.smoothing.local.local_fit import LeastSquares, LocalFit
from wilks.smoothing.local.options import Options, derivative_term

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes as PlotAxes

    from wilks.display.report import Report


def smooth(
    x: Any,
    y: Any,
    degree: int = 1,
    bandwidth: Any = None,
    kernel: str = "epanechnikov",
    *,
    family: str | None = None,
    link: str | None = None,
    trials: Any = None,
    quantile: float | None = None,
    weights: Any = None,
    isotropic: bool = False,
    seed: int | None = None,
) -> Smooth:
    """The curve or surface of y against x, from a polynomial fitted round each point.

    Parameters
    ----------
    x
        Numbers or dates. For several dimensions, a table, an (n, d) array or a tuple of columns.
    y
        The response, or the name of a column of ``x``.
    degree
        0 is a weighted mean and 1 a line. A derivative needs at least its own order.
    bandwidth
        The gaussian kernel's standard deviation, or another's half-width: a number, or one for each column. None or
        "cv" chooses it by cross-validation, and "adaptive" also lets it vary with x.
    family, link, trials
        As in `wilks.fit`, for a local likelihood.
    quantile
        Follow this quantile of y instead of its mean.
    weights
        Each row's relative weight.
    isotropic
        Choose one bandwidth for all columns, in units of their spreads, instead of one for each.

    Examples
    --------
    >>> x = np.linspace(0, 1, 50)
    >>> curve = smooth(x, 3 * x**2, degree=2, bandwidth=0.2)
    >>> round(curve(0.5), 6), round(curve(0.5, derivative=1), 6)
    (0.75, 3.0)

    References
    ----------
    Fan and Gijbels (1996), Local Polynomial Modelling and Its Applications.
    """
    by_row = {name: values for name, values in (("weights", weights), ("trials", trials)) if values is not None}
    options = Options.checked(degree, kernel, family, link, quantile, tuple(by_row))
    data = read(x, y, options.family, by_row)
    rule = "cv" if bandwidth is None else bandwidth if isinstance(bandwidth, str) else "given"
    if isinstance(bandwidth, str) and rule not in ("cv", "adaptive"):
        raise unknown("bandwidth rule", rule, ("cv", "adaptive"))
    given = given_bandwidth(bandwidth, data.axes) if rule == "given" else None
    distinct = without_copies(data)
    fit = options.fitted(distinct, given, rule == "adaptive", isotropic, checked_seed(seed))
    notes = (*distinct.notes, *domain.notes(fit, distinct, given is not None))
    warn(notes)
    return Smooth(
        len(data.rows.y), data.dropped, data.response, rule, notes, options, data.axes, fit, (data.centre, data.scale),
        domain.limits(data.rows.x), domain.shown_rows(data),
    )  # fmt: skip


@dataclass(frozen=True, repr=False, eq=False)
class Smooth(Shown):
    """A local polynomial fit. Call it for its values."""

    #: The number of rows used, and the number dropped for a missing value.
    n: int
    dropped: int
    response: str
    #: How the bandwidth came about: "cv", "adaptive" or "given".
    rule: str
    notes: tuple[Note, ...]
    _options: Options
    _axes: Axes
    _fit: LocalFit
    #: The origin and unit of the fit's y; each column's least and greatest value; and the rows that a plot shows.
    _units: tuple[float, float]
    _limits: Array
    _rows: tuple[Array, Array]

    @property
    def degree(self) -> int:
        """That of the polynomial."""
        return self._options.degree

    @property
    def kernel(self) -> str:
        """The kernel's name."""
        return self._options.kernel.name

    @property
    def bandwidth(self) -> Any:
        """The global bandwidth in the units of x: a number, or an array with one for each column."""
        return self._by_column(self._fit.windows.bandwidth, np.inf)

    @property
    def bin_width(self) -> Any:
        """The width of the bins that stand for the rows, or 0 if the fit is exact."""
        return self._by_column(self._fit.cells.width, 0.0)

    def _by_column(self, values: Array, unused: float) -> Any:
        full = np.full((*values.shape[:-1], len(self._axes.names)), unused)
        full[..., list(self._axes.used)] = values
        return full if len(self._axes.names) > 1 else _scalar(full[..., 0])

    def bandwidth_at(self, x: Any) -> Any:
        """The bandwidth that is used at each point, after adapting it and widening it where rows are few."""
        points, shape = self._complete(x)
        windows = self._fit.windows
        multiples = windows.widening(points, self._fit.stretches(points)).reshape(*shape, 1)
        return self._by_column(multiples * windows.bandwidth, np.inf)

    @cached_property
    def _at_cells(self) -> tuple[Array, Array]:
        fit = replace(self._fit, loss=LeastSquares()) if self._options.quantile else self._fit
        return fit.at_cells(16 if self.n > EXACT_ROWS or self._options.family else 0)

    @property
    def df(self) -> float:
        """The effective number of parameters: the sum of the rows' leverages."""
        cells = self._fit.cells
        return float(self._at_cells[1] @ (cells.weight**2 / cells.squares))

    @property
    def cv_error(self) -> float:
        """The mean squared error with which a least-squares fit predicts each row from the others; else NaN."""
        if not isinstance(self._fit.loss, LeastSquares):
            return math.nan
        cells, (fitted, leverage) = self._fit.cells, self._at_cells
        if leverage.max() > 1 - 1e-9:
            return math.inf
        errors = cells.noise(fitted) * cells.weight / cells.squares / (1 - leverage) ** 2
        return float(errors.sum() / cells.weight.sum()) * self._units[1] * self._units[1]

    def __call__(self, x: Any, *, derivative: Any = 0) -> Any:
        """The mean or quantile of y at each point, or its derivative. A missing x gives NaN.

        With several columns, ``derivative`` is a column's name, or an order for each column.
        """
        (points, shape), term = self._axes.points(x), self._term(derivative)
        values, known = np.full(len(points), np.nan), ~np.isnan(points).any(1)
        points = points if known.all() else points[known]
        if far := domain.beyond(self._fit, self._limits, points).sum():
            text = f"{counted(far, 'point')} far outside the range of x: the values there are extrapolated."
            warn([Note("extrapolation", text)])
        values[known] = self._values(points, term)
        return _scalar(values.reshape(shape))

    def _term(self, derivative: Any) -> tuple[int, ...]:
        return derivative_term(derivative, self._axes, self.degree, self._fit.loss.link.name)

    def _complete(self, x: Any) -> tuple[Array, tuple[int, ...]]:
        points, shape = self._axes.points(x)
        if not len(points) or np.isnan(points).any():
            raise WilksError("Give at least one point, and none with a missing x.")
        return points, shape

    def _values(self, points: Array, term: tuple[int, ...]) -> Array:
        coefficients, loss = self._fit.solved(points)[:, :-1], self._fit.loss
        mean, slope, _ = loss.mean(coefficients[:, 0]) if isinstance(loss, Likelihood) else (coefficients[:, 0], 1, 0)
        return self._in_units(slope * (coefficients @ self._fit.windows.contrast(term)) if term else mean, term)

    def _in_units(self, values: Array, term: tuple[int, ...]) -> Array:
        return self._units[1] * values + (0.0 if term else self._units[0])

    @cached_property
    def _bands(self) -> Bands:
        return Bands.of(self._fit)

    def band(
        self, at: Any = None, level: float = 0.95, *, uniform: bool = True, derivative: Any = 0, seed: int | None = None
    ) -> pd.DataFrame:
        """A confidence band for the true curve or its derivative, as columns x, estimate, lower and upper.

        A ``uniform`` band holds along the whole curve at once, or with several columns at all the points ``at``.
        Otherwise it holds at each point alone. It allows for bias and unequal noise, and takes rows as independent.
        """
        alpha, term = checked_level(level), self._term(derivative)
        points = domain.grid(self._fit, self._limits) if at is None else self._complete(at)[0]
        z = self._bands.critical(points, term, alpha, checked_seed(seed)) if uniform else -special.ndtri(alpha / 2)
        (lower, upper), estimate = self._in_units(self._bands.ends(points, term, z), term), self._values(points, term)
        if (far := domain.unsupported(self._fit, points)).any():
            warn([Note("no_data", f"{counted(far.sum(), 'point')} far from any row: the band there has no limits.")])
            lower[far], upper[far] = -np.inf, np.inf
        ends = {"lower": np.minimum(lower, estimate), "upper": np.maximum(upper, estimate)}
        return frame(self._axes.shown(points) | {"estimate": estimate} | ends, None)

    def table(self, level: float = 0.95, *, uniform: bool = True, derivative: Any = 0) -> pd.DataFrame:
        """The band at a few points."""
        at = self._axes.given(domain.grid(self._fit, self._limits, 11))
        return self.band(at, level, uniform=uniform, derivative=derivative)

    def plot(
        self, *, level: float = 0.95, uniform: bool = True, derivative: Any = 0, ax: PlotAxes | None = None
    ) -> PlotAxes:
        """The data, the curve and its band. Two columns give a map, and more give a panel along each."""
        from wilks.smoothing.local.plots import plot

        return plot(self, level, uniform, derivative, ax)

    def report(self, path: PathLike | None = None, *, level: float = 0.95, title: str | None = None) -> Report:
        """One self-contained HTML page, which is written if there is a ``path``."""
        return wording.page(self, level, title).write(path)

    def to_dict(self, level: float = 0.95) -> dict[str, Any]:
        """Plain values for JSON: the settings, and the uniform band along the curve."""
        return wording.plain_values(self, self.band(level=level), {"level": level, "uniform": True, "derivative": 0})

    def _parts(self) -> Parts:
        return wording.parts(self)


def _scalar(values: Array) -> Any:
    return values if values.ndim else float(values)

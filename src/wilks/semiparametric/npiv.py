"""`wilks.nonparametric_iv` and its result."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from wilks.core.arrays import Array, spaced_rows
from wilks.core.conditioning import condition
from wilks.core.plain import plain
from wilks.data.table import Table, is_table, numbers, typed
from wilks.data.writing import PathLike
from wilks.display import html
from wilks.errors import Note, RowNames, WilksError, counted, is_whole, listing, warn
from wilks.inference.bands import uniform_multiplier
from wilks.inference.intervals import checked_level
from wilks.inference.trials import checked_seed
from wilks.instrumented.two_stage import split
from wilks.models.formula_data import FormulaData
from wilks.models.response import numeric_response
from wilks.results import frames
from wilks.results.recipe import Arguments, require_units
from wilks.semiparametric import npiv_wording
from wilks.semiparametric.npiv_sieve import SIZES, Candidate, Final, Sieve, distinct_values, lepski

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

    from wilks.display.report import Report

MOST_SIZE, MOST_INSTRUMENTS, FEWEST_ROWS = 50, 50, 30
_POINTS, _SHOWN, _TAIL = 101, 20_000, 0.01
# A size may be chosen while its worst direction is this many times as clear as chance would make it.
_USABLE, _WEAK, _LEAST_BAND = 1.0, 10.0, 6


def nonparametric_iv(
    formula: str, data: Any, *, size: int | None = None, cluster: Any = None, seed: int | None = None
) -> StructuralCurve:
    """The curve f of ``y = f(x) + controls + noise``, when the noise depends on x but not on some instruments.

    Parameters
    ----------
    formula
        As in ``"y ~ w + [x ~ z1 + z2]"``, with one endogenous x. The controls outside the brackets enter linearly.
    size
        The number of knots of the natural cubic spline, so 2 is a line. By default Lepski's rule chooses it.
    cluster
        Labels of the groups within which rows may depend on each other.

    Examples
    --------
    >>> z, u, v = np.random.default_rng(0).normal(size=(3, 20_000))
    >>> x = z + (u + v) / 4
    >>> curve = nonparametric_iv("y ~ [x ~ z]", {"y": np.tanh(x) + u / 4, "x": x, "z": z})
    >>> round(curve(1.0), 1)
    0.8

    References
    ----------
    Newey and Powell (2003), Econometrica 71, 1565-1578.
    """
    if size is not None and not is_whole(size, 2, MOST_SIZE):
        raise WilksError(f"size= must be a whole number from 2, for a line, to {MOST_SIZE}; got {size!r}.")
    read = _Read(formula, data, cluster)
    sieve = Sieve(read.y, read.x, read.controls, read.instruments, read.rows)
    strength = _require_relevant(sieve, read)
    points = _grid(read.x)
    chosen, wider, notes = _fits(sieve, read, size and int(size), points, checked_seed(seed))
    if strength < _WEAK:
        text = f"The instruments are weak (first-stage F = {strength:.3g}). The curve leans towards the plain "
        notes.append(Note("weak_instruments", text + "regression, and its band may miss."))
    options = {
        name: value for name, value in (("size", size), ("cluster", cluster), ("seed", seed)) if value is not None
    }
    arguments = Arguments.of(formula, data, options, function="nonparametric_iv")
    warn([*read.notes, *notes])
    fit, some = sieve.final(chosen, points), spaced_rows(len(read.x), min(len(read.x), _SHOWN))
    adjusted = read.y - fit.values[len(chosen.coefficients) + 1 :] @ read.controls
    return StructuralCurve(
        len(read.x), read.rows.dropped, read.response_name, read.name, len(chosen.coefficients) + 1,
        len(wider[-1].coefficients) + 1, 1 / float(chosen.correlation), strength,
        (*arguments.notes, *read.notes, *notes), arguments, read.control_names, float(read.y.mean()), fit,
        tuple(sieve.final(one, points) for one in wider), points, (read.x[some], adjusted[some]),
    )  # fmt: skip


class _Read(FormulaData):
    """The response, x, the centred controls and the instruments' columns."""

    def __init__(self, text: str, data: Any, cluster: Any) -> None:
        if not isinstance(text, str):
            raise WilksError("The first argument is a formula, such as 'y ~ w + [x ~ z1 + z2]'.")
        together, endogenous, instruments = split(text, Table(data).names)
        matrix = self.read(together, data, {"cluster": cluster})
        columns, names, n = matrix.columns(), self.encoder.names, self.rows.sampling.n
        x, z = (
            [k for label, own in self.encoder.terms.items() if label in part for k in own]
            for part in (endogenous, instruments)
        )
        w = [k for k, name in enumerate(names) if k not in x + z and name != "Intercept"]
        if len(x) != 1:
            raise WilksError(
                f"The curve is in one numeric column, but there are {len(x)}: {listing(names[k] for k in x)}."
            )
        if "Intercept" not in names:
            raise WilksError("The curve has its own constant. Leave '0 +' or '- 1' out of the formula.")
        if len(z) > MOST_INSTRUMENTS:
            raise WilksError(f"There may be {MOST_INSTRUMENTS} instruments at most, counting each level of a factor.")
        if n < (needed := max(FEWEST_ROWS, 2 * len(w) + 10 * len(z))):
            raise WilksError(f"{counted(n, 'row')} are too few for a curve with these columns. It needs {needed}.")
        if collinear := condition(n, [np.ones(n), *(columns[k] for k in w + x)]).collinear:
            raise WilksError(
                f"{listing(names[[*w, *x][j - 1]] for j in collinear)} is constant or collinear with the controls, so "
                "its effect is not identified. Remove a control."
            )
        self.x, self.name, self.instruments = columns[x[0]], names[x[0]], [columns[k] for k in z]
        if len(distinct_values(self.x)) < 3:
            raise WilksError(f"{self.name!r} takes two values, so its effect is one number. Use wilks.fit for it.")
        self.y = numeric_response(self) - (0 if matrix.offset is None else matrix.offset)
        self.controls = np.reshape([columns[k] - columns[k].mean() for k in w], (len(w), n))
        self.control_names, self.instrument_names = tuple(names[k] for k in w), sorted(instruments)


def _grid(x: Array) -> Array:
    low, high = np.quantile(x, _TAIL, method="lower"), np.quantile(x, 1 - _TAIL, method="higher")
    return np.linspace(low, high, _POINTS) if low < high else np.linspace(x.min(), x.max(), _POINTS)


def _require_relevant(sieve: Sieve, read: _Read) -> float:
    """The first-stage F."""
    named, units = listing(read.instrument_names), read.rows.sampling.units
    if len(sieve.base) < 2:
        raise WilksError(
            f"{named} has too few distinct values, beyond the controls, to identify a curve in {read.name!r}. Supply "
            "an instrument with more values, or fit a line with wilks.fit."
        )
    if units < len(sieve.base) + 5:
        raise WilksError(f"{units} clusters are too few for these instruments. They need {len(sieve.base) + 5}.")
    strength, p = sieve.relevance()
    if not p < 1e-3:
        raise WilksError(
            f"{named} looks irrelevant to {read.name!r} (first-stage F = {strength:.3g}, p = {p:.2g}), so no curve is "
            "identified. Supply an instrument that moves it, or fit a line with wilks.fit, whose set allows for this."
        )
    return strength


def _fits(
    sieve: Sieve, read: _Read, size: int | None, points: Array, seed: int
) -> tuple[Candidate, list[Candidate], list[Note]]:
    """The fit for the estimate, and the larger ones for its band."""
    usable: list[Candidate] = []
    for one in SIZES if size is None else [size]:
        if (found := sieve.candidate(one)) is None or (len(usable) > 1 and found.strength < _USABLE):
            break
        usable.append(found)
    if not usable:
        raise WilksError(
            f"{read.name!r} and its instruments have too few rows or distinct values for {size or 2} knots. Supply "
            "more, or lower size=."
        )
    chosen = usable[lepski(usable, points[::4], seed)]
    size = len(chosen.coefficients) + 1
    wanted = min(max(size + 2, round(1.4 * size), _LEAST_BAND), len(distinct_values(read.x)))
    wider = list(itertools.islice(filter(None, map(sieve.candidate, range(wanted, size, -1))), 2))[::-1] or [chosen]
    if (reached := len(wider[-1].coefficients) + 1) == wanted:
        return chosen, wider, []
    text = (
        f"The instruments have too few distinct values to identify more than a spline of {reached} knots. The band "
        "holds only if the curve is one."
    )
    return chosen, wider, [Note("few_values", text)]


@dataclass(frozen=True, repr=False, eq=False)
class StructuralCurve:
    """What y would be on average if x were set to each value, with the controls as they are. Call it for its values."""

    #: The number of rows used, and the number dropped for a missing value.
    n: int
    dropped: int
    response: str
    column: str
    #: The number of knots of the estimate, and of the largest fit behind the band.
    size: int
    band_size: int
    #: About how many times noisier the worst direction is than if x were exogenous: 1 / least canonical correlation.
    ill_posedness: float
    first_stage_f: float
    notes: tuple[Note, ...]
    _arguments: Arguments
    _controls: tuple[str, ...]
    _mean: float
    _fit: Final
    _wider: tuple[Final, ...]
    #: The points of the default band, and the rows that a plot shows.
    _points: Array
    _rows: tuple[Array, Array]

    def __call__(self, x: Any, *, derivative: int = 0) -> Any:
        """The curve at each point, or with ``derivative=1`` its slope. A missing x gives NaN."""
        points, shape = self._given(x)
        values, known = np.full(len(points), np.nan), ~np.isnan(points)
        if far := self._beyond(points).sum():
            text = f"{counted(far, 'point')} outside the range of {self.column!r}: the values there are extrapolated."
            warn([Note("extrapolation", text)])
        if known.any():
            values[known] = self._values(self._fit, points[known], derivative)
        return values.reshape(shape) if shape else float(values[0])

    def band(
        self, at: Any = None, level: float = 0.95, *, uniform: bool = True, derivative: int = 0, seed: int | None = None
    ) -> pd.DataFrame:
        """A confidence band for the true curve or its slope, as columns x, estimate, lower and upper.

        A ``uniform`` band holds at once from the 1st to the 99th percentile of x, and otherwise at each point alone.
        To allow for bias, it spans the estimate and the bands of two larger fits.
        """
        alpha, points = checked_level(level), self._points if at is None else self._given(at)[0]
        if not len(points) or np.isnan(points).any():
            raise WilksError("Give at least one point, and none with a missing x.")
        lower = upper = estimate = self._values(self._fit, points, derivative)
        for fit in self._wider:
            rows, along = _columns(fit, points, derivative), _columns(fit, self._points, derivative)
            matrix, z = fit.covariance[: rows.shape[1], : rows.shape[1]], -special.ndtri(alpha / 2)
            z = uniform_multiplier(along @ matrix @ along.T, alpha, seed=checked_seed(seed))[0] if uniform else z
            t = -special.stdtrit(np.interp(points, self._points, fit.df), special.ndtr(-z))
            centre, arm = self._values(fit, points, derivative), t * np.sqrt(np.abs(np.vecdot(rows @ matrix, rows)))
            lower, upper = np.minimum(lower, centre - arm), np.maximum(upper, centre + arm)
        if (far := self._beyond(points)).any():
            warn([Note("no_data", f"{counted(far.sum(), 'point')} beyond the rows: the band there has no limits.")])
            lower[far], upper[far] = -np.inf, np.inf
        return frames.frame({"x": points, "estimate": estimate, "lower": lower, "upper": upper}, None)

    def table(self, level: float = 0.95, *, uniform: bool = True, derivative: int = 0) -> pd.DataFrame:
        """The band at a few points."""
        return self.band(self._points[::10], level, uniform=uniform, derivative=derivative)

    def controls(self, level: float = 0.95) -> pd.DataFrame:
        """A row for each control's coefficient, from the band's fit: estimate, se, df, lower, upper and p_value."""
        fit, size = self._wider[-1], self.band_size
        estimate, se, df = fit.values[size:], np.sqrt(fit.covariance.diagonal()[size:]), fit.control_df
        arm = -special.stdtrit(df, checked_level(level) / 2) * se
        with np.errstate(all="ignore"):
            p = 2 * special.stdtr(df, -np.abs(estimate / se))
        ends = {"lower": estimate - arm, "upper": estimate + arm, "p_value": p}
        return frames.frame({"estimate": estimate, "se": se, "df": df} | ends, frames.by_name(self._controls))

    def plot(self, *, level: float = 0.95, uniform: bool = True, derivative: int = 0, ax: Axes | None = None) -> Axes:
        """The data less the controls' part, the curve and its band."""
        return npiv_wording.plot(self, level, uniform, derivative, ax)

    def report(self, path: PathLike | None = None, *, level: float = 0.95, title: str | None = None) -> Report:
        """One self-contained HTML page, which is written if there is a ``path``."""
        return npiv_wording.page(self, self.table(level), title, level=level).write(path)

    def to_dict(self, level: float = 0.95) -> dict[str, Any]:
        """Plain values for JSON: the settings, the controls, and the uniform band along the curve."""
        asked = {"level": level, "uniform": True, "derivative": 0}
        return plain(npiv_wording.values(self, self.band(level=level), asked))

    def __repr__(self) -> str:
        return npiv_wording.printed(self, self.table(), 0.95, uniform=True, notes=self.notes)

    def _repr_html_(self) -> str:
        return npiv_wording.printed(self, self.table(), 0.95, uniform=True, notes=self.notes, render=html.render)

    def _given(self, x: Any) -> tuple[Array, tuple[int, ...]]:
        if is_table(x):
            require_units(self._arguments.units, x)
            x = Table(x).raw(self.column)
        points = numbers(typed(np.ravel(x)), "x", RowNames())
        if np.isinf(points).any():
            raise WilksError("The points must be finite.")
        return points, np.shape(x)

    def _beyond(self, points: Array) -> Array:
        low, high = self._fit.spline.state["range"]
        return (points < low) | (points > high)

    def _values(self, fit: Final, points: Array, derivative: int) -> Array:
        rows = _columns(fit, points, derivative)
        return rows @ fit.values[: rows.shape[1]] + self._mean * (not derivative)


def _columns(fit: Final, points: Array, derivative: int) -> Array:
    if derivative not in (0, 1):
        raise WilksError(f"derivative= is 0 for the curve or 1 for its slope; got {derivative!r}.")
    return np.c_[np.full(len(points), 1.0 - derivative), fit.spline(points, derivative)]

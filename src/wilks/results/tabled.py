"""The calls of a fit whose intervals are its own method's, and not those of one likelihood."""

from __future__ import annotations

import abc
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, NoReturn

import numpy as np
from scipy import special

from wilks.core.arrays import Array
from wilks.display.summary import Summary
from wilks.errors import Note, WilksError, unknown, warn
from wilks.inference.dispersion import f_tail
from wilks.inference.intervals import checked_level
from wilks.inference.joint import Test
from wilks.inference.sets import ConfidenceSet, End
from wilks.models.predictors import Predictor
from wilks.results import frames
from wilks.results.estimates import Estimates, Plots
from wilks.results.recipe import Arguments

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

_MOST_DRAWN = 30


class Heading(NamedTuple):
    """What was fitted, and what the user must know of it."""

    title: str
    n: int
    dropped: int = 0
    clusters: int | None = None
    converged: bool = True
    #: Measures of fit by name, and a line on them.
    statistics: Mapping[str, float] = {}
    remark: str = ""
    notes: tuple[Note, ...] = ()


class Spread(NamedTuple):
    """The estimates' covariance, each one's degrees of freedom, and what intervals from them are called and promise."""

    covariance: Array
    df: Array
    method: str
    guarantee: str


def ends_of(pieces: Sequence[tuple[float, float]], bounds: Sequence[float] = ()) -> tuple[End, End]:
    """Why a set stops where it does, given the parameter's own bounds."""
    if not pieces:
        return End.FOUND, End.FOUND
    lower, upper = (
        End.FAILED if np.isnan(end) else End.OPEN if np.isinf(end) else End.AT_BOUND if end in bounds else End.FOUND
        for end in (pieces[0][0], pieces[-1][1])
    )
    return lower, upper


class Tabled(Estimates):
    """By default an interval is the estimate plus or minus a t quantile of its error.

    ``_set`` and ``_test`` can differ.
    """

    #: The methods that may be asked for.
    METHODS: ClassVar[tuple[str, ...]] = ("auto",)
    _REFUSAL: ClassVar[str] = "this method. See table(), interval() and test()."

    def __init__(self, estimates: Mapping[str, float], heading: Heading, arguments: Arguments) -> None:
        self._names, self._values = tuple(estimates), np.array(list(estimates.values()), float)
        self._heading, self._arguments, self._summaries = heading, arguments, dict[Any, Summary]()
        warn(heading.notes)

    @abc.abstractmethod
    def _spread(self, method: str, cov: str | None) -> Spread:
        """The covariance that goes with a method, or the one of this name."""

    def _set(self, k: int, alpha: float, method: str, cov: str | None) -> ConfidenceSet:
        spread, estimate = self._spread(method, cov), float(self._values[k])
        se, df = float(np.sqrt(spread.covariance[k, k])), float(spread.df[k])
        arm = -special.stdtrit(df, alpha / 2) * se
        end = End.FOUND if np.isfinite(arm) else End.OPEN if np.isinf(arm) else End.FAILED
        pieces = ((float(estimate - arm), float(estimate + arm)),)
        return ConfidenceSet(
            self._names[k], estimate, pieces, (end, end), 1 - alpha, spread.method, spread.guarantee, se=se, df=df
        )

    def _test(self, places: list[int], values: Array, method: str, cov: str | None) -> Test:
        spread, gaps, q = self._spread(method, cov), self._values[places] - values, len(places)
        matrix, df = spread.covariance[np.ix_(places, places)], float(spread.df[places].min())
        size = np.sqrt(matrix.diagonal())
        usable = np.isfinite(matrix).all() and size.all() and np.linalg.matrix_rank(matrix / size / size[:, None]) == q
        statistic = float(gaps @ np.linalg.solve(matrix, gaps)) / q if usable else np.nan
        p = float(f_tail(np.array(statistic), q, df))
        return Test("", statistic * (q if np.isinf(df) else 1), (q, df), p, spread.method, spread.guarantee)

    @property
    def params(self) -> pd.Series:
        """The estimates by name."""
        return frames.series(self._values.copy(), frames.by_name(self._names), "estimate")

    @property
    def n(self) -> int:
        """The number of rows used."""
        return self._heading.n

    @property
    def dropped(self) -> int:
        """The number of rows left out for a missing value."""
        return self._heading.dropped

    @property
    def converged(self) -> bool:
        """Whether the search ended at an estimate. If not, ``notes`` says why."""
        return self._heading.converged

    @property
    def statistics(self) -> dict[str, float]:
        """Measures that suit the method."""
        return dict(self._heading.statistics)

    @property
    def notes(self) -> tuple[Note, ...]:
        """What the user must know about the fit and its default intervals."""
        return self.summary().notes

    def cov(self, kind: str | None = None) -> pd.DataFrame:
        """The covariance of the estimates."""
        return frames.frame(dict(zip(self._names, self._spread("auto", kind).covariance)), frames.by_name(self._names))

    def se(self, kind: str | None = None) -> pd.Series:
        """Standard errors."""
        return frames.series(np.sqrt(self.cov(kind).to_numpy().diagonal()), frames.by_name(self._names), "se")

    def interval(
        self, what: str, level: float = 0.95, method: str = "auto", *, cov: str | None = None, seed: int | None = None
    ) -> ConfidenceSet:
        """A confidence set for a parameter."""
        with np.errstate(all="ignore"):
            found = self._set(self._place(what), checked_level(level), self._method(method), cov)
        warn(found.notes)
        return replace(found, level=level)

    def test(
        self, null: Mapping[str, float] | str | list[str], method: str = "auto", *, cov: str | None = None
    ) -> Test:
        """Test that parameters have given values. A name or a list of names is tested against zero."""
        given = self._null(null)
        with np.errstate(all="ignore"):
            found = self._test(
                list(map(self._place, given)), np.array(list(given.values()), float), self._method(method), cov
            )
        return replace(found, hypothesis=", ".join(f"{name} = {value:g}" for name, value in given.items()))

    def table(self, level: float = 0.95, method: str = "auto", *, cov: str | None = None) -> pd.DataFrame:
        """A row for each parameter: estimate, se, df, lower, upper, p_value (against 0) and method."""
        return frames.frame(self.summary(level, method, cov=cov).columns(), frames.by_name(self._names))

    def summary(
        self, level: float = 0.95, method: str = "auto", *, cov: str | None = None, seed: int | None = None
    ) -> Summary:
        """The table with its heading and notes."""
        alpha, method, heading = checked_level(level), self._method(method), self._heading
        if (key := (level, method, cov)) not in self._summaries:
            with np.errstate(all="ignore"):
                sets = tuple(replace(self._set(k, alpha, method, cov), level=level) for k in range(len(self._names)))
                p = tuple(self._test([k], np.zeros(1), method, cov).p_value for k in range(len(self._names)))
            notes: Any = (*self._arguments.notes, *heading.notes, *(note for found in sets for note in found.notes))
            measures = {"loglik": np.nan, "aic": np.nan, "bic": np.nan, "dispersion": None, **heading.statistics}
            first = heading.title, heading.converged, heading.n, heading.dropped, heading.clusters
            notes = tuple(dict.fromkeys(notes))
            self._summaries[key] = Summary(*first, "", measures, level, sets, p, notes, remark=heading.remark)
        return self._summaries[key]

    def plot_intervals(self, *, level: float = 0.95, ax: Axes | None = None) -> Axes:
        """Each parameter's interval, by each method."""
        from wilks.display.plots import canvas
        from wilks.display.plots.forest import Span, forest

        tables = {method: self.summary(level, method).sets[:_MOST_DRAWN] for method in self.METHODS}
        distinct = {tuple(found.method for found in sets): sets for sets in tables.values()}
        series = {
            ", ".join(dict.fromkeys(methods)): [Span(found.estimate, found.pieces) for found in sets]
            for methods, sets in distinct.items()
        }
        panels, entries = forest(ax, self._names[:_MOST_DRAWN], series)
        panels[-1].set_xlabel(f"estimate and {canvas.percent(level)} interval")
        canvas.legend(panels[0], entries, width=0.85 * canvas.inches(panels[0]))
        return panels[0]

    def plot(self, *, level: float = 0.95, ax: Axes | None = None) -> Axes:
        """The picture that suits the method."""
        return self.plot_intervals(level=level, ax=ax)

    def __getattr__(self, name: str) -> Any:
        from wilks.results.fit import Fit

        if name.startswith("_") or not callable(getattr(Fit, name, None)):
            raise AttributeError(name)

        def refuse(*_: Any, **__: Any) -> NoReturn:
            raise WilksError(f"{name}() does not apply to {self._REFUSAL}")

        return refuse

    def _kept(self) -> tuple[Array | None, Predictor | str]:
        return self._spread("auto", None).covariance, "A saved fit of this method cannot predict."

    def _plots(self, summary: Summary, method: str) -> Plots:
        return {f"{100 * summary.level:g}% intervals.": lambda ax: self.plot_intervals(level=summary.level, ax=ax)}

    def _null(self, null: Mapping[str, float] | str | list[str]) -> Mapping[str, float]:
        given = null if isinstance(null, Mapping) else dict.fromkeys([null] if isinstance(null, str) else null, 0.0)
        if not given or not all(isinstance(v, int | float | np.number) and np.isfinite(v) for v in given.values()):
            raise WilksError(f"Give a finite value for each parameter to test, as in {{'x': 0}}; got {null!r}.")
        return given

    def _place(self, name: Any) -> int:
        if not isinstance(name, str) or name not in self._names:
            raise unknown("parameter", name, self._names)
        return self._names.index(name)

    def _method(self, name: str) -> str:
        if (key := str(name).lower().replace("-", "_")) not in self.METHODS:
            raise unknown("method for this fit named", name, self.METHODS)
        return key

"""A regression with a sparse penalty."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from wilks.core.settings import serial_blas
from wilks.display.report import Page
from wilks.display.summary import Summary
from wilks.errors import Note, WilksError, counted, unknown, warn
from wilks.inference.intervals import checked_level
from wilks.inference.joint import Test
from wilks.inference.sets import ConfidenceSet
from wilks.inference.trials import checked_seed
from wilks.models.families import Family
from wilks.models.predictors import FormulaPredictor
from wilks.results import frames
from wilks.results.estimates import Estimates, Plots
from wilks.results.fit import Fit
from wilks.results.recipe import Arguments
from wilks.results.saved import SavedFit
from wilks.sparse import prediction, refits, wording
from wilks.sparse.design import Design
from wilks.sparse.penalties import L0, Sparse
from wilks.sparse.routes import Absent, Debiased, Route
from wilks.sparse.tuning import Tuning, chosen_fit, criterion, tuned

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

METHODS = ("auto", "debiased", "split")
_MOST_SHOWN = 20
# With more columns than this, the jackknife of the fit of them all is slow even where the rows can bear it.
_MOST_NARROW = 100


def sparse_fit(
    text: str, data: Any, family: Family, options: Mapping[str, Any], penalty: Sparse, arguments: Arguments
) -> SparseFit:
    """Fit a formula with a sparse penalty."""
    return SparseFit(Design(text, data, family, options, penalty.keep), penalty, arguments)


class SparseFit(Estimates):
    """A fit with a sparse penalty. Intervals are computed when they are first asked for.

    They never come from refitting the selected columns on the same rows. With ``method="debiased"``, the default, the
    target is a coefficient of the model with every column. With "split", half of the data choose the columns and the
    other half fit them, and the target is a coefficient of that smaller model.
    """

    def __init__(self, design: Design, penalty: Sparse, arguments: Arguments) -> None:
        self._design, self.penalty, self._arguments = design, penalty, arguments
        with serial_blas():
            self._stop, self._tuned = chosen_fit(design, penalty)
        self._params = design.original(self._stop.coefficients)
        self._notes = (*design.notes, *wording.notes(design, penalty, self._stop, self._tuned))
        self._routes: dict[Any, Route] = {}
        self._warned = set(self._notes)
        warn(self._notes)

    @property
    def params(self) -> pd.Series:
        """The penalised coefficients, in the columns' own units. Those that were not selected are 0."""
        return frames.series(self._params.copy(), frames.by_name(self._design.names), "estimate")

    @property
    def selected(self) -> list[str]:
        """The names of the coefficients that are not zero, apart from the intercept."""
        return [self._design.names[j] for j in np.flatnonzero(self._params) if j or not self._design.intercept]

    @property
    def strength(self) -> float:
        """The penalty's strength. For a subset chosen by size, one that would give that size, or NaN if none would."""
        if not isinstance(self.penalty.strength, str):
            return float(self.penalty.strength)
        return float(self._stop.strength * self._design.unit ** (1 + isinstance(self.penalty, L0)))

    @property
    def edf(self) -> float:
        """The number of coefficients that are not zero, with the intercept; for an elastic net, somewhat fewer."""
        return float(self._stop.edf)

    @property
    def loglik(self) -> float:
        """The log-likelihood at the penalised estimate, with every constant and without the penalty."""
        return self._design.loglik(self._stop.deviance)

    @property
    def aic(self) -> float:
        """Akaike's criterion, with `edf` for the number of coefficients."""
        return criterion(self._design, self._stop, "aic")

    @property
    def bic(self) -> float:
        """Schwarz's Bayesian criterion, likewise."""
        return criterion(self._design, self._stop, "bic")

    @property
    def n(self) -> int:
        """The number of rows used, counting repeats."""
        return self._design.rows.sampling.rows

    @property
    def dropped(self) -> int:
        """The number of rows left out for a missing value."""
        return self._design.rows.dropped

    @property
    def converged(self) -> bool:
        """Whether a finite optimum was found. If not, ``notes`` says why."""
        return self._stop.converged

    @property
    def dispersion(self) -> float | None:
        """For a gaussian response, the residual sum of squares over ``n - edf``."""
        if not self._design.sample.family.dispersed:
            return None
        return self.statistics["deviance"] / (self.n - self.edf) if self.n > self.edf else np.nan

    @property
    def statistics(self) -> dict[str, float]:
        """The ``deviance`` (for a gaussian response, the residual sum of squares), ``strength`` and ``edf``."""
        deviance = self._stop.deviance * self._design.sample.weights.sum() * self._design.unit**2
        return {"deviance": float(deviance), "strength": self.strength, "edf": self.edf}

    @property
    def notes(self) -> tuple[Note, ...]:
        """What the user must know about the fit and its default intervals. Each is a string with a ``kind``."""
        return self._brief().notes

    def interval(
        self, what: Any, level: float = 0.95, method: str = "auto", *, cov: str | None = None, seed: int | None = None
    ) -> ConfidenceSet:
        """A confidence set for a coefficient, selected or not. Its ``estimate`` is the method's own, not shrunk.

        A function of coefficients, as in `Fit.interval`, needs "split" unless there are few columns.
        """
        _refuse_cov(cov)
        checked_level(level)
        route = self._route(method, seed)
        found = route.interval(self._estimable(what), level)
        self._warn([*route.notes, *found.notes])
        return found

    def test(
        self,
        null: Mapping[Any, float] | str | Sequence[str],
        method: str = "auto",
        *,
        cov: str | None = None,
        seed: int | None = None,
    ) -> Test:
        """Test that coefficients have given values, as `Fit.test` does."""
        _refuse_cov(cov)
        pairs = null.items() if hasattr(null, "items") else [(key, 0.0) for key in np.atleast_1d(null).tolist()]
        try:
            values = {name: float(value) for key, value in pairs for name in self._expanded(key)}
        except (TypeError, ValueError):
            values = {}
        if not values or not np.isfinite(list(values.values())).all():
            raise WilksError(f"Give one finite number for each coefficient to test, as in {{'age': 0}}; got {null!r}.")
        route = self._route(method, seed)
        found = route.test({self._estimable(name): value for name, value in values.items()})
        self._warn(route.notes)
        return found

    def table(
        self, level: float = 0.95, method: str = "auto", *, cov: str | None = None, seed: int | None = None
    ) -> pd.DataFrame:
        """A row for each coefficient. ``estimate`` is penalised; the interval, se and p-value go with ``unshrunk``."""
        summary = self.summary(level, method, cov=cov, seed=seed)
        self._warn(summary.notes)
        return frames.frame(summary.columns(), frames.by_name(self._design.names))

    def se(self, method: str = "auto", *, seed: int | None = None) -> pd.Series:
        """The standard errors of the unshrunk estimates. A penalised estimate has no useful one."""
        return self.table(method=method, seed=seed)["se"]

    def summary(
        self, level: float = 0.95, method: str = "auto", *, cov: str | None = None, seed: int | None = None
    ) -> Summary:
        """The table with its heading and notes. It exports every row, and prints the largest selected ones."""
        _refuse_cov(cov)
        checked_level(level)
        return self._summary(self._route(method, seed), level, self._design.names)

    def predict(
        self,
        new: Any = None,
        interval: str | None = None,
        level: float = 0.95,
        method: str = "auto",
        *,
        cov: str | None = None,
        offset: bool = True,
        weights: Any = None,
        trials: Any = None,
    ) -> pd.DataFrame:
        """The penalised fit's mean response in new rows. The arguments are those of `Fit.predict`.

        An interval is that of the unpenalised fit, widened if need be to hold the estimate. Where there are too many
        columns for that fit, "new" comes from a split, and "mean" needs ``method="split"``, whose target it then has.
        """
        _refuse_cov(cov)
        checked_level(level)
        if interval not in (None, "mean", "new"):
            raise unknown("interval", interval, ("mean", "new"))
        route = None
        if interval:
            wide = _checked(method) != "split" and not self._is_narrow
            if wide and (interval == "mean" or method == "debiased"):
                raise WilksError(
                    "With this many columns the shrinkage of a fitted mean cannot be removed, so it has no debiased "
                    "interval. Use interval='new', or method='split' for the mean under a smaller model."
                )
            route = self._route("split" if wide else method, None)
            self._warn(route.notes)
        request = prediction.Request(interval, level, offset, {"weights": weights, "trials": trials})
        return prediction.predict(self._design, self._params, route, new, request)

    def path(self) -> pd.DataFrame:
        """The coefficients at each strength that was tried, or for `L0` each size. `scores` has the same rows."""
        import pandas as pd

        values = np.array([self._design.original(stop.coefficients) for stop in self._tuning.stops])
        return pd.DataFrame(values, self.scores().index, frames.by_name(self._design.names))

    def scores(self) -> pd.DataFrame:
        """Along the path: the columns selected, edf, and the rule's score, which is BIC if the strength was fixed.

        The score of cross-validation is the mean held-out deviance, and comes with its standard error.
        """
        stops, by_size = self._tuning.stops, isinstance(self.penalty, L0)
        columns = {"selected": [stop.size for stop in stops], "edf": [float(stop.edf) for stop in stops]}
        columns |= {"score": self._tuning.scores, "se": self._tuning.errors}
        index = [stop.size if by_size else stop.strength for stop in stops]
        return frames.frame(columns, index).rename_axis("size" if by_size else "strength")

    def plot(self, *, level: float = 0.95, method: str = "auto", ax: Axes | None = None) -> Axes:
        """The largest selected coefficients: each penalised estimate, beside the unshrunk one and its interval."""
        from wilks.sparse import plots

        checked_level(level)
        route = self._route(method, None)
        names = [name for name in self._shown(route) if name != "Intercept"] or [self._design.names[0]]
        sets = [found for found, _ in route.sets(names, level)]
        remark = (
            f"{len(self.selected):,} of {counted(len(self._design.names) - self._design.intercept, 'column')} selected"
        )
        remark += f"; the {_MOST_SHOWN} largest are shown" * (len(self.selected) > len(names))
        return plots.coefficients(ax, sets, self.params[names].tolist(), route.method, remark)

    def plot_path(self, *, ax: Axes | None = None) -> Axes:
        """How each coefficient grows as the penalty weakens, with the rule's score below."""
        from wilks.sparse import plots

        design, tuning, first = self._design, self._tuning, int(self._design.intercept)
        values = np.array([stop.coefficients[first:] for stop in tuning.stops]) * design.unit
        chosen = self._stop.size if isinstance(self.penalty, L0) else self.strength
        score = "held-out\ndeviance" if tuning.folds else "AIC" if self.penalty.strength == "aic" else "BIC"
        return plots.path(ax, tuning, values, [design.names[j] for j in design.used[first:]], chosen, score)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or hasattr(type(self), name) or not hasattr(Fit, name):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

        def refuse(*_: Any, **__: Any) -> NoReturn:
            raise WilksError(
                f"{name} does not apply to a fit with a sparse penalty, whose estimates are selected and shrunk. It "
                "has table, interval, test, predict, path and plot_path. For the rest, fit without penalty=."
            )

        return refuse if callable(getattr(Fit, name)) else refuse()

    def __repr__(self) -> str:
        return repr(self._brief())

    def _repr_html_(self) -> str:
        return self._brief()._repr_html_()

    def _kept(self) -> tuple[None, FormulaPredictor]:
        return None, prediction.predictor(self._design, self._params)

    def _page(self, saved: SavedFit, title: str | None, include: Sequence[Any], checks: bool, seed: Any) -> Page:
        page = super()._page(saved, title, include, checks, seed)
        first = wording.choice(self._design, self.penalty, self.strength, self.selected, self._tuned)
        return replace(page, findings=[first, *page.findings])

    def _plots(self, summary: Summary, method: str) -> Plots:
        return {
            "The largest selected coefficients.": lambda ax: self.plot(level=summary.level, method=method, ax=ax),
            "The coefficients as the penalty weakens, and the score of each fit.": lambda ax: self.plot_path(ax=ax),
        }

    @functools.cached_property
    def _tuning(self) -> Tuning:
        """The path in the user's units."""
        with serial_blas():
            found, unit = self._tuned or tuned(self._design, self.penalty, "bic"), self._design.unit
        stops, square = (
            [stop._replace(strength=stop.strength * unit) for stop in found.stops],
            unit**2 if found.folds else 1,
        )
        return found._replace(stops=stops, scores=found.scores * square, errors=found.errors * square)

    @property
    def _is_narrow(self) -> bool:
        columns = len(self._design.used)
        return columns <= min(self._design.capacity, _MOST_NARROW) or columns <= min(10, self.n - 2)

    def _route(self, method: str, seed: int | None) -> Route:
        key = checked_seed(self.penalty.seed if seed is None else seed) if _checked(method) == "split" else None
        if key not in self._routes:
            with serial_blas():
                if key is not None:
                    self._routes[key] = refits.split(self._design, self.penalty, key)
                else:
                    self._routes[key] = refits.whole(self._design) if self._is_narrow else Debiased(self._design)
        return self._routes[key]

    def _shown(self, route: Route | None) -> list[str]:
        """The intercept and the largest selected coefficients, in order; for a split, the ones that it chose."""
        design, sizes = self._design, np.abs(self._stop.coefficients)
        if isinstance(route, refits.Refitted) and route.method == "split":
            sizes[route.places] += sizes.max() + 1
        sizes[: design.intercept] = np.inf
        largest = np.argsort(-sizes, kind="stable")[: min(_MOST_SHOWN + design.intercept, np.count_nonzero(sizes))]
        return [design.names[j] for j in design.used[np.sort(largest)]]

    def _brief(self) -> Summary:
        """The summary of the rows that are printed. A fit prints even if it can have no intervals."""
        try:
            route = self._route("auto", None)
        except WilksError as error:
            route = Absent(Note("no_interval", str(error)))
        return self._summary(route, 0.95, self._shown(route))

    def _summary(self, route: Route, level: float, names: Sequence[str]) -> Summary:
        design, rows, shown = self._design, route.sets(names, level), self._shown(route)
        penalised, sampling = dict(zip(design.names, self._params.tolist())), design.rows.sampling
        measures = {"loglik": self.loglik, "aic": self.aic, "bic": self.bic, "dispersion": self.dispersion}
        notes = (*self._arguments.notes, *self._notes, *route.notes, wording.reading(route.method))
        return Summary(
            title=wording.title(design, self.penalty),
            converged=self.converged,
            n=self.n,
            dropped=self.dropped,
            clusters=None if sampling.cluster is None else sampling.units,
            noise="",
            measures=measures | self.statistics,
            level=level,
            sets=tuple(replace(found, estimate=penalised[found.name]) for found, _ in rows),
            p_values=tuple(p for _, p in rows),
            notes=(wording.choice(design, self.penalty, self.strength, self.selected, self._tuned), *notes),
            unshrunk=tuple(found.estimate for found, _ in rows),
            shown=tuple(shown),
            omitted=wording.omitted(len(design.names) - len(shown), len(set(self.selected) - set(shown))),
        )

    def _expanded(self, key: Any) -> list[Any]:
        design = self._design
        places = design.encoder.terms.get(key) if isinstance(key, str) and key not in design.names else None
        return [design.names[j] for j in places if j in design.used] if places else [key]

    def _estimable(self, what: Any) -> Any:
        if (
            isinstance(what, str)
            and what in self._design.names
            and self._design.names.index(what) not in self._design.used
        ):
            raise WilksError(f"{what!r} is constant or repeats another column, so it has no interval or test.")
        return what

    def _warn(self, notes: Sequence[Any]) -> None:
        new = [note for note in dict.fromkeys(notes) if note not in self._warned and note not in self._arguments.notes]
        self._warned.update(new)
        warn(new)


def _checked(method: str) -> str:
    if method not in METHODS:
        raise unknown("method for a sparse penalty named", method, METHODS)
    return method


def _refuse_cov(cov: str | None) -> None:
    if cov is not None:
        raise WilksError("cov= does not apply to a sparse penalty. Its intervals are 'debiased' or 'split'.")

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
from wilks.errors import Note, WilksError, warn
from wilks.inference.intervals import checked_level
from wilks.inference.joint import Test
from wilks.inference.sets import ConfidenceSet
from wilks.models.families import Family
from wilks.models.predictors import FormulaPredictor
from wilks.results import frames
from wilks.results.estimates import Plots
from wilks.results.recipe import Arguments, require_units
from wilks.results.saved import SavedFit
from wilks.results.tabled import Heading, Tabled
from wilks.sparse import prediction, refits, wording
from wilks.sparse.design import Design
from wilks.sparse.penalties import L0, Sparse
from wilks.sparse.requests import METHODS, Routes, estimable, hypothesis
from wilks.sparse.routes import Route, no_set
from wilks.sparse.tuning import Tuning, chosen_fit, criterion, tuned

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

_MOST_SHOWN = 20


def sparse_fit(
    text: str, data: Any, family: Family, options: Mapping[str, Any], penalty: Sparse, arguments: Arguments
) -> SparseFit:
    """Fit a formula with a sparse penalty."""
    return SparseFit(Design(text, data, family, options, penalty.keep), penalty, arguments)


class SparseFit(Tabled):
    """A fit with a sparse penalty. Intervals are computed when they are first asked for.

    They never come from refitting the selected columns on the same rows. With ``method="debiased"``, the default, the
    target is a coefficient of the model with every column. With "split", half of the data choose the columns and the
    other half fit them, and the target is a coefficient of that smaller model.

    ``params`` are the penalised coefficients in the columns' own units, and 0 where not selected. ``statistics`` has
    the ``deviance`` (for a gaussian response, the residual sum of squares), ``strength`` and ``edf``.
    """

    METHODS = METHODS
    _REFUSAL = (
        "a fit with a sparse penalty, whose estimates are selected and shrunk. It has table, se, interval, test, "
        "predict, path and plot_path. For the rest, fit without penalty=."
    )

    def __init__(self, design: Design, penalty: Sparse, arguments: Arguments) -> None:
        self._design, self.penalty, self._routes = design, penalty, Routes(design, penalty)
        with serial_blas():
            self._stop, self._tuned = stop, tuning = chosen_fit(design, penalty)
        notes, sampling = (*design.notes, *wording.notes(design, penalty, stop, tuning)), design.rows.sampling
        deviance = float(stop.deviance * design.sample.weights.sum() * design.unit**2)
        statistics = {"deviance": deviance, "strength": self.strength, "edf": self.edf}
        about = sampling.rows, design.rows.dropped, None if sampling.cluster is None else sampling.units
        heading = Heading(wording.title(design, penalty), *about, stop.converged, statistics, "", notes)
        self._warned = {*arguments.notes, *notes}
        super().__init__(dict(zip(design.names, design.original(stop.coefficients))), heading, arguments)

    @property
    def selected(self) -> list[str]:
        """The names of the coefficients that are not zero, apart from the intercept."""
        return [self._design.names[j] for j in np.flatnonzero(self._values) if j or not self._design.intercept]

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
    def dispersion(self) -> float | None:
        """For a gaussian response, the residual sum of squares over ``n - edf``."""
        if not self._design.sample.family.dispersed:
            return None
        return self.statistics["deviance"] / (self.n - self.edf) if self.n > self.edf else np.nan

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
        checked_level(level)
        route = self._routes(method, cov, seed)
        found = route.interval(estimable(self._design, what), level)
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
        values, route = hypothesis(self._design, null), self._routes(method, cov, seed)
        found = route.test(values)
        self._warn(route.notes)
        return found

    def table(
        self, level: float = 0.95, method: str = "auto", *, cov: str | None = None, seed: int | None = None
    ) -> pd.DataFrame:
        """A row for each coefficient. ``estimate`` is penalised; the interval, se and p-value go with ``unshrunk``."""
        summary = self.summary(level, method, cov=cov, seed=seed)
        self._warn(summary.notes)
        return frames.frame(summary.columns(), frames.by_name(self._design.names))

    def se(self, kind: str | None = None, *, seed: int | None = None) -> pd.Series:
        """The standard errors of the "debiased" or "split" estimates. A penalised estimate has no useful one."""
        return self.table(method=kind or "auto", seed=seed)["se"]

    def summary(
        self, level: float = 0.95, method: str = "auto", *, cov: str | None = None, seed: int | None = None
    ) -> Summary:
        """The table with its heading and notes. It exports every row, and prints the largest selected ones."""
        checked_level(level)
        return self._summary(self._routes(method, cov, seed), level, self._design.names)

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
        checked_level(level)
        require_units(self._arguments.units, new)
        if route := self._routes.predicting(interval, method, cov):
            self._warn(route.notes)
        request = prediction.Request(interval, level, offset, {"weights": weights, "trials": trials})
        return prediction.predict(self._design, self._values, route, new, request)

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
        route = self._routes(method)
        names = [name for name in self._shown(route) if name != "Intercept"] or [self._design.names[0]]
        sets = [found for found, _ in route.sets(names, level)]
        remark = wording.count(self._design, self.selected)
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

    def plot_intervals(self, *, level: float = 0.95, ax: Axes | None = None) -> Axes:
        """The same as `plot`."""
        return self.plot(level=level, ax=ax)

    def __repr__(self) -> str:
        return repr(self._brief())

    def _repr_html_(self) -> str:
        return self._brief()._repr_html_()

    def _spread(self, method: str, cov: str | None) -> NoReturn:
        raise WilksError(f"cov() does not apply to {self._REFUSAL}")

    def _kept(self) -> tuple[None, FormulaPredictor]:
        return None, prediction.predictor(self._design, self._values)

    def _page(self, saved: SavedFit, title: str | None, include: Sequence[Any], checks: bool, seed: Any) -> Page:
        page = super()._page(saved, title, include, checks, seed)
        return replace(page, findings=[self._choice(), *page.findings])

    def _choice(self) -> Note:
        return wording.choice(self._design, self.penalty, self.strength, self.selected, self._tuned)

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
        stops = [stop._replace(strength=stop.strength * unit) for stop in found.stops]
        square = unit**2 if found.folds else 1
        return found._replace(stops=stops, scores=found.scores * square, errors=found.errors * square)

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
            route = self._routes()
        except WilksError as error:
            found = self._summary(None, 0.95, self._shown(None))
            return replace(found, notes=(*found.notes, Note("no_interval", str(error))))
        return self._summary(route, 0.95, self._shown(route))

    def _summary(self, route: Route | None, level: float, names: Sequence[str]) -> Summary:
        rows = route.sets(names, level) if route else [no_set(name, level, "none") for name in names]
        heading, shown, penalised = self._heading, self._shown(route), dict(zip(self._names, self._values.tolist()))
        measures = {"loglik": self.loglik, "aic": self.aic, "bic": self.bic, "dispersion": self.dispersion}
        notes = (*self._arguments.notes, *heading.notes, *(route.notes if route else ()))
        return Summary(
            heading.title, heading.converged, heading.n, heading.dropped, heading.clusters, "",
            measures | self.statistics, level,
            sets=tuple(replace(found, estimate=penalised[found.name]) for found, _ in rows),
            p_values=tuple(p for _, p in rows),
            notes=(self._choice(), *notes, wording.reading(route.method if route else "none")),
            unshrunk=tuple(found.estimate for found, _ in rows),
            shown=tuple(shown),
            omitted=wording.omitted(len(self._names) - len(shown), len(set(self.selected) - set(shown))),
        )  # fmt: skip

    def _warn(self, notes: Sequence[Any]) -> None:
        """Warn of each note once."""
        new = [note for note in dict.fromkeys(notes) if note not in self._warned]
        self._warned.update(new)
        warn(new)

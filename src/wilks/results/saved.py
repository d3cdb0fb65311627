"""A fit without its data: what `Fit.save` keeps and `wilks.load` returns."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from wilks.core.arrays import Array
from wilks.data.writing import PathLike
from wilks.display.report import Page, Report
from wilks.display.summary import Summary
from wilks.errors import Note, WilksError, unknown, warn
from wilks.inference.sets import ConfidenceSet
from wilks.models.predictors import DensityPredictor, Predictor
from wilks.results import frames
from wilks.results.recipe import Recipe, require_units

if TYPE_CHECKING:
    import pandas as pd

_CRITERIA = ("loglik", "aic", "bic", "dispersion")


@dataclass(frozen=True, repr=False, eq=False)
class SavedFit:
    """The numbers of a fit, and what it needs to predict. It holds no rows, so nothing new can be inferred from it.

    Its calls are those of `Fit`. One that needs the data raises an error that shows how to fit again.
    """

    recipe: Recipe
    _summary: Summary
    #: The method that the table was asked for.
    _method: str
    _covariance: Array | None
    #: What predicts, or why nothing can.
    _predictor: Predictor | str

    @property
    def params(self) -> pd.Series:
        """The estimates by name."""
        return self.table()["estimate"]

    @property
    def statistics(self) -> dict[str, Any]:
        """Measures of fit that suit the model."""
        return {name: value for name, value in self._summary.measures.items() if name not in _CRITERIA}

    @property
    def notes(self) -> tuple[Note, ...]:
        """What the user must know about the fit."""
        return self._summary.notes

    @property
    def distribution(self) -> Any:
        """The distribution with its fitted values; for a simultaneous fit, a dict of them."""
        if not isinstance(predictor := self._predictor, DensityPredictor):
            raise WilksError(predictor if isinstance(predictor, str) else "This fit is not of a distribution.")
        return predictor.distributions.get("", predictor.distributions)

    def summary(self, level: float | None = None, method: str | None = None) -> Summary:
        """The table that was saved, with its heading and notes."""
        if level not in (None, self._summary.level) or method not in (None, self._method):
            self._needs_data(f"The table was saved at level {self._summary.level:g} by {self._method!r}. Another")
        return self._summary

    def table(self, level: float | None = None, method: str | None = None) -> pd.DataFrame:
        """The table that was saved."""
        return frames.frame(self.summary(level, method).columns(), self._index)

    def interval(self, what: str, level: float | None = None, method: str | None = None) -> ConfidenceSet:
        """A parameter's saved interval."""
        sets = {found.name: found for found in self.summary(level, method).sets}
        if isinstance(what, str) and what.isidentifier() and what not in sets:
            raise unknown("parameter", what, sets)
        return sets[what] if what in sets else self._needs_data("An interval for a function of parameters")

    def cov(self, kind: str | None = None) -> pd.DataFrame:
        """The default covariance."""
        if kind is not None or self._covariance is None:
            self._needs_data("That covariance")
        return frames.frame(dict(zip(self._index, self._covariance)), self._index)

    def se(self, kind: str | None = None) -> pd.Series:
        """The default standard errors."""
        if kind is None and self._covariance is None:
            return self.table()["se"]
        return frames.series(np.sqrt(self.cov(kind).to_numpy().diagonal()), self._index, "se")

    def predict(
        self, new: Any = None, interval: str | None = None, level: float = 0.95, *, offset: bool = True
    ) -> pd.DataFrame:
        """The same estimates as `Fit.predict` gives for new rows."""
        if isinstance(self._predictor, str):
            raise WilksError(self._predictor)
        if new is None or interval is not None:
            self._needs_data("An interval for a prediction" if interval else "Predicting the rows that were fitted")
        require_units(self.recipe.units, new)
        with np.errstate(all="ignore"):
            found = self._predictor(new, offset=offset)
        warn(found.notes)
        return frames.frame({"estimate": found.values}, found.table.row_names.labels)

    def save(self, path: PathLike) -> None:
        """Write it again, in today's format."""
        from wilks.results.storage import save

        save(self, path)

    def export(self, path: PathLike) -> None:
        """Write the table as CSV, Markdown or LaTeX, by the file's suffix."""
        self._summary.export(path)

    def report(self, path: PathLike | None = None, *, title: str | None = None, include: Sequence[Any] = ()) -> Report:
        """The report, without the plots and checks that need the data."""
        return self._page(self, title, include).write(path)

    def __getattr__(self, name: str) -> Any:
        from wilks.results.fit import Fit

        if name in ("n", "dropped", "converged"):
            return getattr(self._summary, name)
        if name in _CRITERIA:
            return self._summary.measures[name]
        if name.startswith("_") or not hasattr(Fit, name):
            raise AttributeError(name)
        return self._refusal(name) if callable(getattr(Fit, name)) else self._needs_data(name)

    def __repr__(self) -> str:
        return repr(self._summary)

    def _repr_html_(self) -> str:
        return self._summary._repr_html_()

    @property
    def _index(self) -> pd.Index:
        return frames.by_name(tuple(found.name for found in self._summary.sets))

    def _saved(self, summary: Summary, method: str) -> SavedFit:
        return self

    def _page(self, saved: SavedFit, title: str | None, include: Sequence[Any], *_: Any) -> Page:
        from wilks.results.reporting import page

        return page(saved, title, include)

    def _refusal(self, name: str) -> Callable[..., NoReturn]:
        def refuse(*_: Any, **__: Mapping[str, Any]) -> NoReturn:
            self._needs_data(f"{name}()")

        return refuse

    def _needs_data(self, what: str) -> NoReturn:
        call = " ".join(self.recipe.call().split())
        raise WilksError(f"{what} needs the data, which a saved fit does not hold. Fit again: {call[:400]}")

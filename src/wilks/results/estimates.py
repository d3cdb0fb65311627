"""The calls that every fit has, whatever made it."""

from __future__ import annotations

import abc
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from wilks.core.arrays import Array
from wilks.data.writing import PathLike
from wilks.display.report import Checks, Page, Report
from wilks.display.summary import Summary
from wilks.models.predictors import Predictor
from wilks.results.recipe import Arguments
from wilks.results.saved import SavedFit

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: For each caption, what draws its plot.
Plots = Mapping[str, Callable[["Axes"], Any]]


class Estimates(abc.ABC):
    """Named estimates with intervals. Each file is written whole or not at all."""

    _arguments: Arguments

    @abc.abstractmethod
    def summary(
        self, level: float = 0.95, method: str = "auto", *, cov: str | None = None, seed: int | None = None
    ) -> Summary:
        """The table with its heading and notes."""

    @abc.abstractmethod
    def _kept(self) -> tuple[Array | None, Predictor | str]:
        """What a saved fit keeps beside its table: the covariance if there is one, and what predicts or why not."""

    @abc.abstractmethod
    def _plots(self, summary: Summary, method: str) -> Plots:
        """The plots of a report. One that raises `WilksError` is left out."""

    def _checks(self, seed: int | None) -> Checks | None:
        """The checks of a report, if it has any."""
        return None

    def _further(self, summary: Summary) -> Sequence[Any]:
        """Results that a report always includes."""
        return ()

    def report(
        self,
        path: PathLike | None = None,
        *,
        level: float = 0.95,
        method: str = "auto",
        title: str | None = None,
        include: Sequence[Any] = (),
        checks: bool = True,
    ) -> Report:
        """One self-contained HTML page: findings in plain words, the table, plots, checks, methods and the call.

        Parameters
        ----------
        path
            Where to write it. The HTML is returned either way.
        include
            Further results to show: those of `limit`, `significance`, `test`, `interval` and `check`, or any table.
        checks
            False leaves out `check`, which refits simulated data.
        """
        include = include if isinstance(include, list | tuple) else [include]
        return self._page(self._saved(self.summary(level, method), method), title, include, checks, None).write(path)

    def save(self, path: PathLike, *, level: float = 0.95, method: str = "auto") -> None:
        """Write the table, the covariance and what predictions need, as JSON for `wilks.load`. No row is written."""
        self._saved(self.summary(level, method), method).save(path)

    def export(self, path: PathLike, *, level: float = 0.95, method: str = "auto") -> None:
        """Write the table as CSV, Markdown or LaTeX, by the file's suffix: .csv, .md or .tex."""
        self.summary(level, method).export(path)

    def to_dict(self, level: float = 0.95, method: str = "auto") -> dict[str, Any]:
        """The summary as plain values for JSON."""
        return self.summary(level, method).to_dict()

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    def _page(self, saved: SavedFit, title: str | None, include: Sequence[Any], checks: bool, seed: Any) -> Page:
        from wilks.results.reporting import full_page

        return full_page(self, saved, title, include, checks, seed)

    def _saved(self, summary: Summary, method: str) -> SavedFit:
        return SavedFit(self._arguments.recipe(), summary, method, *self._kept())

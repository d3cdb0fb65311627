"""The calls of a `Fit` that write files."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, cast

from wilks.data.writing import PathLike
from wilks.display.report import Page, Report
from wilks.results.recipe import Arguments
from wilks.results.saved import SavedFit
from wilks.results.state import State

if TYPE_CHECKING:
    from wilks.display.summary import Summary
    from wilks.results.fit import Fit


class OutputCalls:
    """Part of `Fit`. Each file is written whole or not at all."""

    _state: State
    _arguments: Arguments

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
        saved = self._saved(cast("Fit", self).summary(level, method), method)
        include = include if isinstance(include, list | tuple) else [include]
        return self._page(saved, title, include, checks=checks, seed=None).write(path)

    def save(self, path: PathLike, *, level: float = 0.95, method: str = "auto") -> None:
        """Write the table, the covariance and what predictions need, as JSON for `wilks.load`. No row is written."""
        self._saved(cast("Fit", self).summary(level, method), method).save(path)

    def export(self, path: PathLike, *, level: float = 0.95, method: str = "auto") -> None:
        """Write the table as CSV, Markdown or LaTeX, by the file's suffix: .csv, .md or .tex."""
        cast("Fit", self).summary(level, method).export(path)

    def _page(self, saved: SavedFit, title: str | None, include: Sequence[Any], *, checks: bool, seed: Any) -> Page:
        from wilks.results.reporting import full_page

        return full_page(cast("Fit", self), saved, title, include, checks, seed)

    def _saved(self, summary: Summary, method: str) -> SavedFit:
        optimum, covariance = self._state.analysis.optimum, cast("Fit", self)._covariance(None, None)
        predictor = self._state.problem.predictor(optimum) if optimum.found else "The fit failed, so it cannot predict."
        own = "A Likelihood has nothing to predict. Its estimates are in fit.params."
        return SavedFit(self._arguments.recipe(), summary, method, covariance, predictor or own)

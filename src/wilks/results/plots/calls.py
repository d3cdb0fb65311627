"""The calls of a `Fit` that draw. Each takes ``ax``, makes a figure only without one, and returns the main axes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, cast

from wilks.inference.intervals import checked_level
from wilks.results.plots.request import Request

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

    from wilks.results.fit import Fit
    from wilks.results.quantities import What


class PlotCalls:
    """Part of `Fit`."""

    def plot(
        self,
        x: str | None = None,
        *,
        level: float = 0.95,
        residuals: bool = True,
        xlabel: str | None = None,
        ylabel: str | None = None,
        ax: Axes | None = None,
    ) -> Axes:
        """The data and the fit, in the picture that suits the model.

        Parameters
        ----------
        x
            For a model of several inputs, the one whose effect to show; otherwise the response is drawn against its
            fitted values. For a simultaneous fit, one sample's key; otherwise each has a panel. For a multivariate
            sample, one column.
        level
            That of the confidence band.
        residuals
            Whether to add a panel of residuals or pulls.
        xlabel, ylabel
            Labels as matplotlib takes them, so they can hold mathematics. Names from the data never do.
        """
        from wilks.results.plots.overview import overview

        checked_level(level)
        return overview(cast("Fit", self), x, Request(level, residuals, xlabel, ylabel), ax)

    def plot_profile(self, name: What | None = None, *, level: float = 0.95, ax: Axes | None = None) -> Axes:
        """A profile likelihood, with its quadratic approximation and the cutoff of its interval.

        ``name`` is a parameter or a function of them, as for `interval`. By default each free parameter has a panel.
        """
        from wilks.results.plots.profiles import profiles

        checked_level(level)
        return profiles(cast("Fit", self), name, Request(level), ax)

    def plot_contour(
        self,
        first: What,
        second: What,
        *,
        levels: Sequence[float] = (0.68, 0.95),
        method: str = "auto",
        ax: Axes | None = None,
    ) -> Axes:
        """The joint confidence regions of two parameters, as `region` defines them."""
        from wilks.results.plots.contours import contours

        return contours(cast("Fit", self), first, second, levels, method, ax)

    def plot_intervals(
        self,
        names: Sequence[What] | None = None,
        *,
        methods: Sequence[str] | None = None,
        level: float = 0.95,
        ax: Axes | None = None,
    ) -> Axes:
        """Estimates with their intervals by several methods; by default "auto" and the quick ones that suit the fit."""
        from wilks.results.plots.intervals import intervals

        checked_level(level)
        return intervals(cast("Fit", self), names, methods, level, ax)

    def plot_coverage(self, table: pd.DataFrame | None = None, *, ax: Axes | None = None) -> Axes:
        """The table that `coverage` gives, which is run if there is none."""
        from wilks.results.plots.intervals import coverage

        return coverage(cast("Fit", self).coverage() if table is None else table, ax)

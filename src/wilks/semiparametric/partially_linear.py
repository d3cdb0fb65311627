"""The effect of a treatment, beside an unknown function of the controls."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from wilks.core.arrays import Array, nonzero
from wilks.core.conditioning import condition
from wilks.display.summary import Summary
from wilks.errors import Note, WilksError, counted, listing
from wilks.inference.analysis import Analysis
from wilks.inference.runs import running
from wilks.inference.trials import checked_seed
from wilks.results import frames
from wilks.results.estimates import Plots
from wilks.results.least_squares import least_squares, spread
from wilks.results.recipe import Arguments
from wilks.results.tabled import Heading, Spread, Tabled
from wilks.semiparametric.cross_fitting import CrossFit
from wilks.semiparametric.effect_data import EffectData

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

_GUARANTEE = "asymptotic, if the controls hold every confounder and the learner finds what they do"
_MOST_DRAWN, _BINS = 6, 12


def partially_linear(
    formula: str,
    data: Any,
    *,
    learner: Any = None,
    cluster: Any = None,
    weights: Any = None,
    folds: int | None = None,
    repeats: int | None = None,
    seed: int | None = None,
    executor: Any = None,
) -> PartiallyLinearFit:
    """Estimate β in ``y = β d + f(z) + noise``, where f is unknown and d may depend on z in any way.

    The outcome and the treatments are predicted from the controls, each row by a learner that did not see it. Then
    what is left of the outcome is regressed on what is left of the treatments (Chernozhukov et al. 2018).

    Parameters
    ----------
    formula
        ``"y ~ d | z1 + z2"``. Treatments are coded as in `wilks.fit`. A dot after the bar is every other column.
    learner
        A name of `wilks.learn`, a scikit-learn estimator, or a pair: the outcome's and the treatments'. The default
        finds curves, steps and interactions, and needs no tuning.
    cluster
        Groups of rows that depend on each other. They are held out whole.
    folds
        How many parts are held out in turn; by default 5, or 3 above 8,000 rows.
    repeats
        How many random splits to make; by default 5, or 3 above 3,000 rows and 2 above 8,000.

    Examples
    --------
    >>> import numpy as np
    >>> z, u, v = np.random.default_rng(0).normal(size=(3, 400))
    >>> table = {"z": z, "d": z**2 + u, "y": 2 * (z**2 + u) + 3 * np.abs(z) + v}
    >>> 2 in partially_linear("y ~ d | z", table).interval("d")
    True
    """
    options = {"learner": learner, "cluster": cluster, "weights": weights, "folds": folds, "repeats": repeats}
    read = EffectData(formula, data, {"cluster": cluster, "weights": weights})
    _require_distinct(read)
    with running(executor):
        crossed = CrossFit(read, learner, folds, repeats, checked_seed(seed))
    given = {name: value for name, value in (options | {"seed": seed}).items() if value is not None}
    return PartiallyLinearFit(formula, crossed, Arguments.of(formula, data, given, "partially_linear"))


class PartiallyLinearFit(Tabled):
    """The treatments' coefficients, from residuals that are averaged over the splits.

    Each variance is the median, over the splits, of that split's jackknife variance plus its squared distance from
    the estimate; and then an allowance for the bias that the splits reveal. ``cov=`` names another sandwich.
    """

    def __init__(self, formula: str, crossed: CrossFit, arguments: Arguments) -> None:
        data, self._spreads = crossed.data, dict[Any, Spread]()
        self._rows, self._response, self._left = data.rows, data.response_name, crossed.residuals.mean(0)
        self._splits = [self._regression(left, data.names) for left in crossed.residuals]
        self._each = np.array([split.optimum.estimates for split in self._splits])
        estimates = self._regression(self._left, data.names).optimum.estimates
        explained = 1 - np.square(self._left / data.responses.std(0)).mean(0)
        statistics = {"outcome_r_squared": float(explained[0]), "treatment_r_squared": float(explained[1:].max())}
        remark = (
            f"Learner: {crossed.name}; {counted(crossed.folds, 'fold')}, {counted(len(self._each), 'split')}. "
            f"Held-out R²: {explained[0]:.2f} for the outcome, {'up to ' * (len(explained) > 2)}"
            f"{explained[1:].max():.2f} for the treatment"
        )
        notes = [*data.notes, *dict.fromkeys(crossed.notes)]
        if len(self._each) > 1:
            moves = self._each.std(0, ddof=1)
            errors = np.median([spread(split, None).covariance.diagonal() for split in self._splits], 0) ** 0.5
            ratios = moves / nonzero(errors)
            statistics["split_spread"] = float(ratios.max())
            remark += f". Splits differ by {ratios.max():.2f} se"
            if ratios.max() > 1:
                text = (
                    f"The estimate of {data.names[ratios.argmax()]!r} moves more between splits than its standard "
                    "error. The interval is wider for it. Try more repeats=, or another learner."
                )
                notes.append(Note("unstable_splits", text))
        sampling = data.rows.sampling
        clusters = None if sampling.cluster is None else sampling.units
        title = f"Partially linear model: {' '.join(formula.split())}"
        heading = Heading(title, sampling.rows, data.rows.dropped, clusters, True, statistics, remark, tuple(notes))
        super().__init__(dict(zip(data.names, estimates)), heading, arguments)

    def splits(self) -> pd.DataFrame:
        """The estimates that each split gives alone: a row for each split, a column for each treatment."""
        return frames.frame(dict(zip(self._names, self._each.T)), range(1, len(self._each) + 1)).rename_axis("split")

    def residuals(self) -> pd.DataFrame:
        """What the controls leave of the outcome and of each treatment."""
        return frames.frame(dict(zip([self._response, *self._names], self._left.T)), frames.by_row(self._rows.sampling))

    def plot(self, *, level: float = 0.95, ax: Axes | None = None) -> Axes:
        """What is left of the outcome against what is left of each treatment, given the others, with the slope."""
        from wilks.display.plots import canvas, marks

        count = min(len(self._names), _MOST_DRAWN)
        panels, weights = canvas.tiles(ax, count, min(count, 2), 2.8), self._rows.relative
        noise = self._left[:, 0] - self._left[:, 1:] @ self._values
        weights, entries = np.ones(len(noise)) if weights is None else weights, []
        for k, (panel, found) in enumerate(zip(panels, self.summary(level).sets)):
            x, others = self._left[:, 1 + k], np.delete(self._left[:, 1:], k, 1)
            x = x - others @ np.linalg.lstsq(others * weights[:, None] ** 0.5, x * weights**0.5)[0]
            y, ends = found.estimate * x + noise, np.array([x.min(), 0, x.max()])
            groups = np.array_split(np.argsort(x), min(_BINS, len(x) // 10))
            means = np.array([np.average([x[rows], y[rows]], 1, weights[rows]) for rows in groups]).T
            low, high = np.sort([found.lower * ends, found.upper * ends], axis=0)
            entries = [
                (marks.scatter(panel, x, y, colour=canvas.GREY), "rows"),
                (panel.plot(*means, "s", color=canvas.INK, markersize=4, zorder=4)[0], "means of groups"),
                (marks.line(panel, ends, found.estimate * ends, "effect"), "effect"),
                (marks.band(panel, ends, low, high, "interval"), f"{canvas.percent(level)} interval"),
            ]
            panel.set_xlabel(f"{canvas.plain(found.name, 30)}, given the controls")
            panel.set_ylabel(f"{canvas.plain(self._response, 20)}, given the controls")
        canvas.legend(panels[0], entries, width=canvas.inches(panels[0]) * min(count, 2), beside=count > 1)
        return panels[0]

    def _regression(self, left: Array, names: list[str]) -> Analysis:
        design, basis, collinear, _ = condition(len(left), list(np.ascontiguousarray(left.T[1:])))
        if collinear:
            raise _inseparable([names[k] for k in collinear])
        return least_squares(design, np.ascontiguousarray(left[:, 0]), self._rows, basis, names)

    def _spread(self, method: str, cov: str | None) -> Spread:
        if cov not in self._spreads:
            each = [spread(split, cov) for split in self._splits]
            gaps = self._each - self._values
            matrices = np.array([one.covariance for one in each]) + gaps[:, :, None] * gaps[:, None, :]
            # Medians entry by entry need not make a covariance, so the correlations are those of the mean.
            mean, median = matrices.mean(0), np.median(matrices, 0).diagonal()
            with np.errstate(all="ignore"):
                scale = np.nan_to_num(np.sqrt(median / mean.diagonal()), nan=1.0)
            # Errors that the predictions share bias each split. Averaging takes away the part that differs between
            # splits, and in simulations about twice as much again is common to them all.
            bias = gaps.mean(0) * (1 + 2 * len(gaps)) / max(len(gaps) - 1, 1)
            matrix, df = mean * scale * scale[:, None] + np.outer(bias, bias), np.median([one.df for one in each], 0)
            self._spreads[cov] = Spread(matrix, df, each[0].method, _GUARANTEE)
        return self._spreads[cov]

    def _plots(self, summary: Summary, method: str) -> Plots:
        caption = "What the controls leave of the outcome and of the treatment. The group means should follow the line."
        return {caption: lambda ax: self.plot(level=summary.level, ax=ax), **super()._plots(summary, method)}

    def _further(self, summary: Summary) -> list[Any]:
        from wilks.display.grid import Grid

        return [Grid(self.splits(), "The estimate from each split")]


def _require_distinct(data: EffectData) -> None:
    """Raise if a mix of the treatments is linear in the controls. A learner's errors would hide that."""
    n, p = data.controls.shape
    known = [np.ones(n), *(data.controls.T if 2 * p < n and len(data.names) > 1 else ())]
    collinear = condition(n, [np.ascontiguousarray(column) for column in (*known, *data.responses.T[1:])]).collinear
    if names := [data.names[k - len(known)] for k in collinear if k >= len(known)]:
        raise _inseparable(names)


def _inseparable(names: list[str]) -> WilksError:
    return WilksError(
        f"The treatment {listing(names)} follows from the other treatments and the controls, so the effects are not "
        "identified. Remove it, or supply rows in which it varies by itself."
    )

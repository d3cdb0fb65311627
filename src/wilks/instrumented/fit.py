"""The result of a fit with instruments."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from scipy import special

from wilks.core.arrays import Array, triangular
from wilks.display.summary import Summary
from wilks.errors import Note, WilksError, listing, warn
from wilks.inference.dispersion import f_tail
from wilks.inference.joint import Test
from wilks.inference.sets import ConfidenceSet, End
from wilks.instrumented.anderson_rubin import AR, Reduced, accepted
from wilks.instrumented.two_stage import TwoStage
from wilks.models.predictors import FormulaPredictor
from wilks.results import frames
from wilks.results.estimates import Plots
from wilks.results.least_squares import least_squares, spread
from wilks.results.recipe import Arguments, require_units
from wilks.results.tabled import Heading, Spread, Tabled, ends_of

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

# Above this first-stage F, the usual t interval keeps its level (Lee, McCrary, Moreira and Porter 2022).
_STRONG, _WEAK = 104.7, 10.0

_EMPTY = (
    "No coefficient agrees with every instrument, so the set is empty. Some instrument is not valid, or this is the "
    "rare sample that misses."
)


class InstrumentedFit(Tabled):
    """Two-stage least squares, with sets that hold however weak the instruments are.

    The methods are "anderson_rubin", "jackknife" and "wald". By default a control gets the second if the instruments
    are strong, and everything else the first. ``cov="model"`` gives the classical forms, for equal noise.
    """

    METHODS = ("auto", AR, "jackknife", "wald")

    def __init__(self, text: str, data: Any, options: Mapping[str, Any], arguments: Arguments) -> None:
        self._fit = fit = TwoStage(text, data, options)
        optimum, rows = fit.analysis.optimum, fit.rows
        with np.errstate(all="ignore"):
            self._strength = min(self._first_stage_f("jackknife"))
            statistics = {"first_stage_f": min(self._first_stage_f("model")), "robust_f": self._strength}
            statistics |= self._sargan()
        notes = list(fit.notes)
        if fit.redundant:
            notes.append(Note("collinear", f"The instrument {listing(fit.redundant)} adds nothing, and was dropped."))
        if self._strength < _WEAK:
            text = (
                f"The instruments are weak (first-stage F = {self._strength:.3g}). The estimate is biased and its "
                "standard error misleads; rely on the Anderson-Rubin set."
            )
            notes.append(Note("weak_instruments", text))
        remark = f"First-stage F = {self._strength:.4g} ({statistics['first_stage_f']:.4g} if the noise is equal)"
        remark += f"; Sargan's p = {statistics['sargan_p']:.2g}" if "sargan_p" in statistics else ""
        clusters = None if rows.sampling.cluster is None else rows.sampling.units
        heading = Heading(fit.title, rows.sampling.rows, rows.dropped, clusters, True, statistics, remark, tuple(notes))
        super().__init__(dict(zip(fit.names, optimum.estimates)), heading, arguments)

    def first_stage(self) -> pd.DataFrame:
        """How strongly the instruments move each endogenous column, given the others.

        The columns are f, which assumes equal noise; robust_f, which does not, and its p_value; and partial_r_squared.
        """
        fit = self._fit
        with np.errstate(all="ignore"):
            plain, robust = (np.array(self._first_stage_f(kind)) for kind in ("model", "jackknife"))
        q, df = len(fit.instruments) - len(fit.x) + 1, fit.stages[0].dispersion.df
        p = f_tail(robust, q, self._moments(fit.instruments, "jackknife")[1])
        columns = {"f": plain, "robust_f": robust, "p_value": p, "partial_r_squared": 1 - df / (q * plain + df)}
        return frames.frame(columns, [fit.names[k] for k in fit.endogenous])

    def overidentification(self, *, cov: str | None = None) -> Test:
        """Test that the instruments agree with each other. It needs more of them than endogenous columns."""
        fit = self._fit
        if not (q := len(fit.instruments) - len(fit.x)):
            raise WilksError("There are no more instruments than endogenous columns, so any data would agree.")
        reduced, df = self._moments(fit.instruments, cov or "jackknife")
        with np.errstate(all="ignore"):
            statistic = float(reduced.statistics(np.eye(1 + len(fit.x))[None])[0]) / q
        p = float(f_tail(np.array(statistic), q, df))
        promise = "asymptotic, and conservative for weak instruments"
        return Test("every instrument being valid", statistic, (q, df), p, AR, promise)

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
    ) -> pd.DataFrame:
        """The structural mean: what the response would be on average if the columns were set to these values.

        The arguments are those of `Fit.predict`, but there is no interval.
        """
        if interval is not None:
            raise WilksError("Predictions with instruments have no interval. See interval() for each coefficient.")
        require_units(self._arguments.units, new)
        if new is None:
            response = self._fit.y if self._fit.offset is None or not offset else self._fit.y + self._fit.offset
            return frames.frame({"estimate": response - self._fit.residuals}, frames.by_row(self._fit.rows.sampling))
        found = self._kept()[1](new, offset=offset)
        warn(found.notes)
        return frames.frame({"estimate": found.values}, found.table.row_names.labels)

    def residuals(self) -> pd.Series:
        """The response less its structural mean."""
        return frames.series(self._fit.residuals.copy(), frames.by_row(self._fit.rows.sampling), "response")

    def plot(self, name: str | None = None, *, level: float = 0.95, ax: Axes | None = None) -> Axes:
        """The p-value of each value of a coefficient, by default the first endogenous one.

        The set is where it is high.
        """
        from wilks.display.plots import canvas, marks

        k = self._fit.endogenous[0] if name is None else self._place(name)
        found, ax = self.interval(self._names[k], level, AR), canvas.axes(ax)
        marked = [end for piece in found.pieces for end in piece if abs(end - found.estimate) < 30 * found.se]
        low, high = min([found.estimate - 3 * found.se, *marked]), max([found.estimate + 3 * found.se, *marked])
        x = np.linspace(1.2 * low - 0.2 * high, 1.2 * high - 0.2 * low, 400)
        with np.errstate(all="ignore"):
            statistic, q, df = self._statistic([k], "jackknife")
            p = f_tail(statistic(x[:, None], np.ones(len(x))), q, df)
        usual = 2 * special.stdtr(self._spread("jackknife", None).df[k], -np.abs(x - found.estimate) / found.se)
        entries: list[tuple[Any, str]] = [
            (marks.line(ax, x, p, "Anderson-Rubin"), "Anderson-Rubin"),
            (marks.line(ax, x, usual, "usual", colour=canvas.GREY, dashes="--"), "from the standard error"),
        ]
        spans = [
            ax.axvspan(*np.clip(piece, x[0], x[-1]), color=canvas.colour(0), alpha=0.15, linewidth=0)
            for piece in found.pieces
        ]
        ax.axhline(1 - level, color=canvas.INK, linewidth=0.8)
        ax.set(
            xlabel=f"coefficient of {canvas.plain(found.name)}", ylabel="p-value", xlim=(x[0], x[-1]), ylim=(0, 1.03)
        )
        canvas.legend(ax, entries + [(span, f"{canvas.percent(level)} set") for span in spans[:1]])
        return ax

    def _spread(self, method: str, cov: str | None) -> Spread:
        kind = cov or ("model" if method == "wald" else None)
        # Every row of a table asks for it, and it costs a pass over the data.
        found = self._fit.analysis.cached(("spread", repr(kind)), lambda analysis: spread(analysis, kind))
        equal = ", with equal noise" * (str(cov or method).lower() in ("wald", "model", "observed"))
        return found._replace(
            guarantee=f"asymptotic, for the structural value, if the instruments are valid and strong{equal}"
        )

    def _is_exact(self, places: list[int], method: str) -> bool:
        """Whether to use Anderson and Rubin's test."""
        return method == AR or (
            method == "auto" and (not self._strength > _STRONG or bool({*places} & {*self._fit.endogenous}))
        )

    def _promise(self, places: list[int], cov: str | None) -> str:
        equal, every = str(cov).lower() in ("model", "observed"), {*self._fit.endogenous} <= {*places}
        noise = ", with equal Gaussian noise" * equal
        kind = "exact" if equal and every else "asymptotic"
        return f"{kind}, for the structural value, if the instruments are valid, however weak{noise}"

    def _set(self, k: int, alpha: float, method: str, cov: str | None) -> ConfidenceSet:
        usual = super()._set(k, alpha, method, cov)
        if not self._is_exact([k], method) or not usual.se:
            return usual
        statistic, q, df = self._statistic([k], cov or "jackknife")
        cutoff, scale = special.fdtri(q, min(df, 1e12), 1 - alpha), self._spread("wald", None).covariance[k, k] ** 0.5
        pieces = accepted(lambda above, below: statistic(above[:, None], below, cutoff) - cutoff, usual.estimate, scale)
        found = replace(usual, pieces=pieces, ends=ends_of(pieces), method=AR, guarantee=self._promise([k], cov), df=df)
        if End.OPEN in found.ends:
            text = f"The instruments are too weak to bound {found.name!r}: its set is {found.spelled(4)}."
            return replace(found, notes=(Note("no_limit", text, False),))
        return found if pieces else replace(found, notes=(Note("invalid_instruments", _EMPTY),))

    def _test(self, places: list[int], values: Array, method: str, cov: str | None) -> Test:
        if not self._is_exact(places, method):
            return super()._test(places, values, method, cov)
        statistic, q, df = self._statistic(places, cov or "jackknife")
        found = statistic(values[None], np.ones(1))
        return Test("", float(found[0]), (q, df), float(f_tail(found, q, df)[0]), AR, self._promise(places, cov))

    def _moments(self, columns: list[int], kind: str) -> tuple[Reduced, float]:
        """The reduced forms in some of the first stage's columns, and the degrees of freedom of their test."""
        fit = self._fit
        reduced, source = fit.reduced(kind)
        if len(columns) >= fit.rows.sampling.units and kind.lower() not in ("model", "observed"):
            raise WilksError(
                f"{fit.rows.sampling.units} clusters are too few to judge {len(columns)} instruments. Use fewer."
            )
        if (unit := source.lone_unit(fit.basis[columns]).max()) >= 0:
            raise WilksError(
                f"An instrument rests on {fit.rows.sampling.describe(unit)} alone. Remove it, or merge its level."
            )
        part = Reduced(reduced.slopes[:, columns], reduced.covariance[:, :, columns][..., columns])
        return part, float(source.df(fit.basis[columns]).min())

    def _statistic(self, places: list[int], kind: str) -> tuple[Any, int, float]:
        """From (B, len(places)) values over (B,) denominators to the F statistic; and its degrees of freedom."""
        fit = self._fit
        controls, m = [fit.controls.index(k) for k in places if k in fit.controls], len(fit.x)
        reduced, df = self._moments([*controls, *fit.instruments], kind)
        # A control is one more variable, whose reduced form is known exactly.
        known, extra = np.eye(len(reduced.slopes[0]))[: len(controls)], (0, len(controls))
        reduced = Reduced(
            np.vstack([reduced.slopes, known]), np.pad(reduced.covariance, (extra, extra, (0, 0), (0, 0)))
        )
        where = [
            1 + (fit.endogenous.index(k) if k in fit.endogenous else m + controls.index(fit.controls.index(k)))
            for k in places
        ]
        free = [j for j in range(1, 1 + m) if j not in where]
        q = len(reduced.slopes[0]) - len(free)

        def statistic(above: Array, below: Array, enough: float | None = None) -> Array:
            mixes = np.tile(np.eye(len(reduced.slopes))[[0, *free]], (len(below), 1, 1))
            mixes[:, 0, 0], mixes[:, 0, where] = below, -above
            return reduced.statistics(mixes, enough and enough * q) / q

        return statistic, q, df

    def _first_stage_f(self, kind: str) -> list[float]:
        """Sanderson and Windmeijer's: each column's, less the mix of the others that hides it best."""
        fit = self._fit
        reduced, axes = self._moments(fit.instruments, kind)[0], np.eye(1 + len(fit.x))[1:]
        rows = fit.basis[fit.instruments] @ cast(Array, fit.stages[0].whitener()).T
        slopes, found = np.linalg.solve(triangular(rows.T).T, reduced.slopes[1:].T), []
        size = np.linalg.norm(slopes, axis=0)
        for j in range(len(size)):
            others = np.arange(len(size)) != j
            mix = (
                axes[j]
                - np.linalg.lstsq(slopes[:, others] / size[others], slopes[:, j])[0] / size[others] @ axes[others]
            )
            found.append(float(reduced.statistics(mix[None, None])[0]) / (len(fit.instruments) - others.sum()))
        return found

    def _sargan(self) -> dict[str, float]:
        fit = self._fit
        if not (q := len(fit.instruments) - len(fit.x)):
            return {}
        left = least_squares(fit.design, fit.residuals, fit.rows).optimum.value
        statistic = fit.rows.sampling.rows * (1 - left / (fit.analysis.optimum.value or np.nan))
        return {"sargan": statistic, "sargan_p": float(special.chdtrc(q, statistic))}

    def _kept(self) -> tuple[Array, FormulaPredictor]:
        return self._spread("auto", None).covariance, FormulaPredictor(self._fit.coder, self._values, "identity")

    def _plots(self, summary: Summary, method: str) -> Plots:
        caption = "The p-value of each value of the coefficient. The set is where it lies above the line."
        return {caption: lambda ax: self.plot(level=summary.level, ax=ax), **super()._plots(summary, method)}

    def _further(self, summary: Summary) -> list[Any]:
        from wilks.display.grid import Grid

        return [Grid(self.first_stage(), "First stage")]

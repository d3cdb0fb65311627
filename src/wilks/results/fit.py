"""The result of ``wilks.fit``."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from wilks.core.arrays import Array
from wilks.display.report import Checks
from wilks.display.summary import Summary
from wilks.errors import Note, WilksError, listing, warn
from wilks.inference.analysis import Analysis
from wilks.inference.criteria import takeuchi_trace
from wilks.inference.goodness import goodness_test
from wilks.inference.intervals import Method, checked_level, parameter_covariance
from wilks.inference.joint import Joint, Region, Test
from wilks.inference.runs import running
from wilks.inference.sets import ConfidenceSet
from wilks.models.experiments import Estimator
from wilks.models.predictors import Predictor
from wilks.models.problem import Fitted, Problem, ResponseProblem
from wilks.models.resistance import power as resistant
from wilks.results import answers, frames, shrunk
from wilks.results.check import CheckCalls
from wilks.results.estimates import Estimates, Plots
from wilks.results.findings import table_findings
from wilks.results.plots.calls import PlotCalls
from wilks.results.posterior import PosteriorCalls
from wilks.results.quantities import Quantity, What
from wilks.results.recipe import Arguments
from wilks.results.refits import RefitCalls
from wilks.results.row_calls import RowCalls
from wilks.results.shrunk import ShrunkCalls
from wilks.results.state import State

if TYPE_CHECKING:
    import pandas as pd


class Fit(RowCalls, RefitCalls, CheckCalls, PosteriorCalls, PlotCalls, ShrunkCalls, Estimates):
    """A fitted model. Errors and intervals are computed when they are first asked for.

    A fit changes in one case only: if a profile finds a better optimum, the fit moves there, warns, and
    says so in ``notes``.
    """

    def __init__(
        self, problem: Problem, estimator: Estimator, arguments: Arguments, fitted: Fitted | None = None
    ) -> None:
        self._state, self._arguments = State(problem, fitted or estimator(problem), estimator), arguments

    @property
    def params(self) -> pd.Series:
        """The estimates by name: infinite where there is no finite one, NaN for a dropped column."""
        return frames.series(self._estimates[: len(self._names)], frames.by_name(self._names), "estimate")

    @property
    def loglik(self) -> float:
        """The log-likelihood at the estimate, with every constant."""
        return float(self._state.fitted.loglik)

    @property
    def n(self) -> int:
        """The number of rows used, counting repeats."""
        return self._analysis.sampling.rows

    @property
    def dropped(self) -> int:
        """The number of rows left out for a missing value."""
        return self._state.problem.rows.dropped

    @property
    def converged(self) -> bool:
        """Whether a finite optimum was found. If not, ``notes`` says why."""
        optimum = self._analysis.optimum
        return optimum.found and not (optimum.limits or np.isinf(self._estimates).any())

    @property
    def dispersion(self) -> float | None:
        """The estimated noise variance, or the family's dispersion; None if the model has none to estimate."""
        return None if self._state.fitted.dispersion is None else float(self._state.fitted.dispersion)

    @property
    def statistics(self) -> dict[str, float]:
        """Measures of fit that suit the model, such as ``chi2``, ``deviance``, ``df``, ``sigma`` and ``r_squared``."""
        return {name: np.asarray(value).item() for name, value in self._state.fitted.statistics.items()}

    @property
    def aic(self) -> float:
        """Akaike's criterion. An estimated dispersion counts as a parameter. NaN unless fitted by likelihood."""
        return self._misfit + 2 * self._dimension

    @property
    def bic(self) -> float:
        """Schwarz's Bayesian criterion."""
        return self._misfit + float(np.log(max(self.n, 1))) * self._dimension

    @property
    def tic(self) -> float:
        """Takeuchi's criterion: AIC with the count of parameters replaced by one that suits a wrong model."""
        with np.errstate(all="ignore"):
            problem = self._state.problem
            pearson = None
            if isinstance(problem, ResponseProblem) and problem.noise and not problem.noise.stated:
                pearson = problem.pearson(self._analysis.optimum)
            return -2 * self.loglik + 2 * takeuchi_trace(self._analysis, pearson)

    @property
    def notes(self) -> tuple[Note, ...]:
        """What the user must know about the fit and its default intervals. Each is a string with a ``kind``."""
        return self._summary(0.95, Method()).notes

    def cov(self, kind: str | None = None, *, lags: int | None = None) -> pd.DataFrame:
        """The covariance of the estimates. The arguments are those of `se`."""
        return frames.frame(dict(zip(self._names, self._covariance(kind, lags))), frames.by_name(self._names))

    def se(self, kind: str | None = None, *, lags: int | None = None) -> pd.Series:
        """Standard errors: NaN at a bound or after a failed fit, infinite where the data set no limit.

        Parameters
        ----------
        kind
            By default, those that go with the default interval. Otherwise "jackknife"; "model" (expected
            information where the model has one) or "observed"; "HC0" to "HC3"; "CR0" to "CR3"; "HAC"; or "refit".
        lags
            For "HAC", the Newey-West lag. Without it, the cosine estimator is used.
        """
        return frames.series(np.sqrt(self._covariance(kind, lags).diagonal()), frames.by_name(self._names), "se")

    def interval(
        self,
        what: What,
        level: float = 0.95,
        method: str = "auto",
        *,
        cov: str | None = None,
        lags: int | None = None,
        seed: int | None = None,
        draws: int | None = None,
        executor: Any = None,
    ) -> ConfidenceSet:
        """A confidence set for a parameter, or for any function of the parameters.

        Parameters
        ----------
        what
            A parameter's name; a function whose arguments are named after parameters; or an expression
            such as ``"exp(age)"`` or ``"region[T.north] - region[T.south]"``.
        method
            "auto", "jackknife", "profile", "wald", "multiplier", "universal", "hulc", "neyman" or, for a quantile,
            "rank". The result names what was used and why.
        cov, lags
            The covariance for a Wald interval, as in `se`; "model" unless told.
        seed, draws, executor
            For the methods that refit other data: the seed; how many multipliers, splits or toys to make; and where.
        """
        alpha, how = checked_level(level), Method.of(method, cov, lags, seed, draws)
        if what == "dispersion" and self._analysis.joint and what not in self._names:
            how = how if how.name == "profile" or how.cov == "observed" else Method("profile")
        with running(executor):
            found = self._state.run(how, [what], lambda analysis, q: answers.confidence_set(analysis, q[0], alpha, how))
        self._state.warn_of_new(found.notes)
        return replace(found, level=level)

    def table(
        self,
        level: float = 0.95,
        method: str = "auto",
        *,
        cov: str | None = None,
        lags: int | None = None,
        seed: int | None = None,
        draws: int | None = None,
        simultaneous: bool = False,
        executor: Any = None,
    ) -> pd.DataFrame:
        """A row for each parameter: estimate, se, df, lower, upper, p_value (against 0) and method."""
        with running(executor):
            summary = self._summary(level, Method.of(method, cov, lags, seed, draws, simultaneous=simultaneous))
        self._state.warn_of_new(summary.notes)
        return frames.frame(summary.columns(), frames.by_name(self._names))

    def summary(
        self,
        level: float = 0.95,
        method: str = "auto",
        *,
        cov: str | None = None,
        lags: int | None = None,
        seed: int | None = None,
        draws: int | None = None,
        simultaneous: bool = False,
        executor: Any = None,
    ) -> Summary:
        """The table with its heading and notes. It prints as text, shows as HTML, and has ``to_dict()`` for JSON."""
        with running(executor):
            return self._summary(level, Method.of(method, cov, lags, seed, draws, simultaneous=simultaneous))

    def test(
        self,
        null: Mapping[Any, float] | str | Sequence[str],
        method: str = "auto",
        *,
        cov: str | None = None,
        lags: int | None = None,
        seed: int | None = None,
        draws: int | None = None,
        executor: Any = None,
    ) -> Test:
        """Test that quantities have given values, as in ``{"age": 0}``. Several are tested jointly.

        Keys are as for `interval`. A name or a list of names is tested against zero, and the name of a
        formula's term stands for all of its coefficients.
        """
        how, null = Method.of(method, cov, lags, seed, draws), {} if null is None else null
        if how.name == "auto" and (found := shrunk.term_test(self._state, null)):
            return found
        pairs = (
            null.items()
            if hasattr(null, "items")
            else [(name, 0.0) for name in ([null] if isinstance(null, str) or callable(null) else null)]
        )
        values = {name: value for key, value in pairs for name in self._expanded(key)}
        if not values:
            raise WilksError("Give at least one value to test, as in {'age': 0}.")
        try:
            numbers = np.array([float(value) for value in values.values()])
        except (TypeError, ValueError):
            raise WilksError(f"Each value to test must be one number, as in {{'age': 0}}; got {null!r}.") from None
        with running(executor):
            return self._state.run(how, list(values), lambda analysis, q: answers.test(analysis, q, numbers, how))

    def region(
        self,
        quantities: Sequence[What] | None = None,
        level: float = 0.95,
        method: str = "auto",
        *,
        cov: str | None = None,
        lags: int | None = None,
        seed: int | None = None,
        draws: int | None = None,
    ) -> Any:
        """A joint confidence `Region`: the points that `test` does not reject. By default, for all free parameters.

        With a quadratic penalty that default is a `PenalisedRegion`, the finite-sample set for the penalised target.
        """
        how, named = Method.of(method, cov, lags, seed, draws), self._analysis.optimum.parameters
        checked_level(level)
        if self._analysis.shrinkage and quantities is None and how.name == "auto":
            return shrunk.region(self._analysis, level)

        def build(analysis: Analysis, asked: list[Quantity]) -> Region:
            joint = Joint(analysis, answers.free_targets(analysis, asked), how)
            return Region(tuple(q.name for q in asked), level, joint.method, joint.guarantee, joint)

        everything = [name for name, free in zip(self._names, named.own) if free]
        wanted = (
            everything
            if quantities is None
            else [quantities]
            if isinstance(quantities, str) or callable(quantities)
            else quantities
        )
        if not len(wanted):
            raise WilksError("A region needs at least one quantity.")
        return self._state.run(how, [name for key in wanted for name in self._expanded(key)], build)

    def ratios(
        self, level: float = 0.95, method: str = "auto", *, cov: str | None = None, seed: int | None = None
    ) -> pd.DataFrame:
        """Odds ratios for a logit link, and rate or mean ratios for a log link: the table, exponentiated."""
        family = self._state.response("ratios").family
        if family is None or family.link.name not in ("logit", "log", "cloglog"):
            raise WilksError(
                "Ratios need a logit, log or cloglog link. Otherwise the coefficients are differences; see table()."
            )
        found = self.table(level, method, cov=cov, seed=seed).drop(columns=["se", "df"])
        with np.errstate(over="ignore"):
            return found.assign(**{name: np.exp(found[name]) for name in ("estimate", "lower", "upper")})

    def goodness(self) -> Test:
        """Test that the data follow the fitted distribution, allowing for the fitted parameters.

        Histograms and stated noise get Pearson's chi-square. Other data get the statistic of Anderson and Darling.
        """
        problem, fitted = self._state.problem, self._state.fitted
        self._state.require_found("goodness of fit")
        if isinstance(problem, ResponseProblem) and "p_value" in (stated := fitted.statistics):
            if not stated["df"]:
                raise WilksError("The model has as many parameters as there are rows, so any data would fit it.")
            promise = "exact for a linear model, else asymptotic"
            return Test(
                "the stated noise", stated["chi2"], (int(stated["df"]), np.inf), stated["p_value"], "Pearson", promise
            )
        with np.errstate(all="ignore"):
            return goodness_test(problem.discrepancy(fitted))

    @property
    def distribution(self) -> Any:
        """The distribution with its fitted values; for a simultaneous fit, a dict of them."""
        return self._state.distribution()

    @property
    def power(self) -> float | None:
        """The power of a resistant fit."""
        return self._state.fitted.power

    def path(self, powers: Sequence[float] = resistant.POWERS) -> pd.DataFrame:
        """The estimates at each power, from 0 (maximum likelihood) to 1 (least squared distance between densities)."""
        powers = [resistant.checked_power(power, "path()") for power in powers]
        estimates, failed = resistant.path(self._state.problem, powers)
        warn([Note("failed_refits", f"The fit failed at power {listing(failed)}, which has NaN.")] * bool(failed))
        return frames.frame(dict(zip(self._names, estimates.T)), powers).rename_axis("power")

    def _kept(self) -> tuple[Array, Predictor | str]:
        optimum = self._analysis.optimum
        predictor = self._state.problem.predictor(optimum) if optimum.found else "The fit failed, so it cannot predict."
        return self._covariance(None, None), predictor or "A Likelihood has nothing to predict. See fit.params."

    def _plots(self, summary: Summary, method: str) -> Plots:
        from wilks.results.reporting import usual_plots

        curves = {
            "Each smooth term, with a band that covers its whole curve.": lambda ax: self.plot_effects(
                level=summary.level, ax=ax
            )
        }
        knots = {one.caption: lambda ax, one=one: one.plot(ax=ax) for one in self._sensitivity(summary.level)}
        return {**(curves if summary.smooths else {}), **usual_plots(self, summary, method), **knots}

    def _checks(self, seed: int | None) -> Checks:
        try:
            return self.check(seed=seed)._for_report()
        except WilksError as error:
            return Checks(str(error))

    @property
    def _analysis(self) -> Analysis:
        return self._state.analysis

    @property
    def _estimates(self) -> Array:
        return self._analysis.optimum.parameters.shown(self._analysis.optimum.estimates)

    @property
    def _misfit(self) -> float:
        return -2 * self.loglik if self._analysis.likelihood else np.nan

    @property
    def _dimension(self) -> float:
        optimum = self._analysis.optimum
        if self._analysis.shrinkage:
            return self.edf + (self.dispersion is not None)
        return optimum.objective.p - len(optimum.null) * (not optimum.limits) + (self.dispersion is not None)

    @property
    def _names(self) -> tuple[str, ...]:
        named = self._analysis.optimum.parameters
        return named.names[: named.shown_count]

    def _expanded(self, key: What) -> list[What]:
        named = self._analysis.optimum.parameters
        places = self._state.problem.terms.get(key) if isinstance(key, str) and key not in named.names else None
        return [named.names[k] for k in places if named.free[k]] if places else [key]

    def _covariance(self, kind: str | None, lags: int | None) -> Array:
        how = Method() if kind is None and lags is None else Method.of("wald", kind, lags)
        with np.errstate(all="ignore"):
            optimum, k = self._analysis.optimum, len(self._names)
            slopes = optimum.parameters.stretch(optimum.estimates)[:k]
            return parameter_covariance(how.suited(self._analysis), how)[:k, :k] * np.outer(slopes, slopes)

    def _summary(self, level: float, how: Method) -> Summary:
        alpha = checked_level(level)

        def compute(analysis: Analysis) -> tuple[list[ConfidenceSet], Array, list[Note]]:
            sets, p = answers.table_sets(analysis, len(self._names), alpha, how)
            return sets, p, table_findings(analysis, sets)

        sets, p, findings = self._state.run(
            how, [], lambda analysis, _: analysis.cached(("table", alpha, how), compute)
        )
        sampling = self._analysis.sampling
        return Summary(
            title=", ".join(filter(None, (self._state.problem.title, self._state.fitted.estimator))),
            converged=self.converged,
            n=self.n,
            dropped=self.dropped,
            clusters=sampling.units if sampling.cluster is not None else None,
            noise=self._state.fitted.noise,
            measures={
                "loglik": self.loglik,
                "aic": self.aic,
                "bic": self.bic,
                "dispersion": self.dispersion,
                **self.statistics,
            },
            level=level,
            sets=tuple(sets),
            p_values=tuple(p.tolist()),
            notes=tuple(dict.fromkeys((*self._arguments.notes, *self._state.notes, *findings))),
            noun=self._state.problem.noun,
            smooths=shrunk.smooth_terms(self._state),
        )

"""The result of ``wilks.fit``."""

from __future__ import annotations

import functools
import os
import sys
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from wilks.core.arrays import Array
from wilks.display.summary import Summary
from wilks.errors import Note, WilksError, WilksWarning, unknown
from wilks.inference import influence
from wilks.inference.analysis import Analysis
from wilks.inference.constrained import BetterOptimum
from wilks.inference.criteria import takeuchi_trace
from wilks.inference.intervals import Method, checked_level, parameter_covariance
from wilks.inference.joint import Joint, Region, Test
from wilks.inference.sets import ConfidenceSet
from wilks.models.problem import Problem, ResponseProblem
from wilks.results import answers, inversion, prediction, residuals
from wilks.results.findings import table_findings
from wilks.results.quantities import Quantity, What, quantity

if TYPE_CHECKING:
    import pandas as pd

Result = TypeVar("Result")
_RESTARTS = 5


def warn(notes: Iterable[str]) -> None:
    """One warning for all the serious notes, pointing at the user's own line."""
    if serious := [note for note in notes if getattr(note, "serious", False)]:
        package, frame, level = os.path.dirname(os.path.dirname(__file__)), sys._getframe(), 1
        while frame.f_back and frame.f_code.co_filename.startswith(package):
            frame, level = frame.f_back, level + 1
        warnings.warn("\n".join(serious), WilksWarning, stacklevel=level)


@functools.lru_cache(maxsize=64)
def _shared_index(names: tuple[str, ...]) -> pd.Index:
    import pandas as pd

    return pd.Index(names)


def _frame(columns: Mapping[str, Any], index: Any) -> pd.DataFrame:
    import pandas as pd

    return pd.DataFrame(columns, index=index)


class Fit:
    """A fitted model. Errors and intervals are computed when they are first asked for.

    A fit changes in one case only: if a profile finds a better optimum, the fit moves there, warns, and
    says so in ``notes``.
    """

    def __init__(self, problem: Problem) -> None:
        self._problem, self._fitted = problem, problem.fit()
        self._restarts: tuple[Note, ...] = ()
        warn(self._own_notes())

    @property
    def params(self) -> pd.Series:
        """The estimates by name: infinite where there is no finite one, NaN for a dropped column."""
        return self._series(self._analysis.optimum.estimates, "estimate")

    @property
    def loglik(self) -> float:
        """The log-likelihood at the estimate, with every constant."""
        return float(self._fitted.loglik)

    @property
    def n(self) -> int:
        """The number of rows used, counting repeats."""
        return self._analysis.sampling.rows

    @property
    def dropped(self) -> int:
        """The number of rows left out for a missing value."""
        return self._problem.rows.dropped

    @property
    def converged(self) -> bool:
        """Whether a finite optimum was found. If not, ``notes`` says why."""
        return self._analysis.optimum.found and not self._analysis.optimum.limits

    @property
    def dispersion(self) -> float | None:
        """The estimated noise variance, or the family's dispersion; None if the model has none to estimate."""
        return None if self._fitted.dispersion is None else float(self._fitted.dispersion)

    @property
    def statistics(self) -> dict[str, float]:
        """Measures of fit that suit the model, such as ``chi2``, ``deviance``, ``df``, ``sigma`` and ``r_squared``."""
        return {name: np.asarray(value).item() for name, value in self._fitted.statistics.items()}

    @property
    def aic(self) -> float:
        """Akaike's criterion. An estimated dispersion counts as a parameter."""
        return -2 * self.loglik + 2 * self._dimension

    @property
    def bic(self) -> float:
        """Schwarz's Bayesian criterion."""
        return -2 * self.loglik + float(np.log(self.n)) * self._dimension

    @property
    def tic(self) -> float:
        """Takeuchi's criterion: AIC with the count of parameters replaced by one that suits a wrong model."""
        with np.errstate(all="ignore"):
            problem = self._problem
            scaled = isinstance(problem, ResponseProblem) and problem.noise and not problem.noise.stated
            residuals = self._response("tic").pearson(self._analysis.optimum) if scaled else None
            return -2 * self.loglik + 2 * takeuchi_trace(self._analysis, residuals)

    @property
    def notes(self) -> tuple[Note, ...]:
        """What the user must know about the fit and its default intervals. Each is a string with a ``kind``."""
        return self._summary(0.95, Method()).notes

    def cov(self, kind: str | None = None, *, lags: int | None = None) -> pd.DataFrame:
        """The covariance of the estimates. The arguments are those of `se`."""
        import pandas as pd

        return pd.DataFrame(self._covariance(kind, lags), self._index(), self._index())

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
        return self._series(np.sqrt(self._covariance(kind, lags).diagonal()), "se")

    def interval(
        self, what: What, level: float = 0.95, method: str = "auto", *, cov: str | None = None, lags: int | None = None
    ) -> ConfidenceSet:
        """A confidence set for a parameter, or for any function of the parameters.

        Parameters
        ----------
        what
            A parameter's name; a function whose arguments are named after parameters; or an expression
            such as ``"exp(age)"`` or ``"region[T.north] - region[T.south]"``.
        method
            "auto", "jackknife", "profile", "wald" or, for a quantile, "rank". The result names what was used and why.
        cov, lags
            The covariance for a Wald interval, as in `se`; "model" unless told.
        """
        alpha, how = checked_level(level), Method.of(method, cov, lags)
        if what == "dispersion" and self._analysis.joint and what not in self._analysis.optimum.parameters.names:
            how = how if how.name == "profile" or how.cov == "observed" else Method("profile")
        found = self._run(how, [what], lambda analysis, q: answers.confidence_set(analysis, q[0], alpha, how))
        self._warn_of(found.notes)
        return replace(found, level=level)

    def table(
        self, level: float = 0.95, method: str = "auto", *, cov: str | None = None, lags: int | None = None
    ) -> pd.DataFrame:
        """A row for each parameter: estimate, se, df, lower, upper, p_value (against 0) and method."""
        summary = self._summary(level, Method.of(method, cov, lags))
        self._warn_of(summary.notes)
        return _frame(summary.columns(), self._index())

    def summary(
        self, level: float = 0.95, method: str = "auto", *, cov: str | None = None, lags: int | None = None
    ) -> Summary:
        """The table with its heading and notes. It prints as text, shows as HTML, and has ``to_dict()`` for JSON."""
        return self._summary(level, Method.of(method, cov, lags))

    def test(
        self,
        null: Mapping[Any, float] | str | Sequence[str],
        method: str = "auto",
        *,
        cov: str | None = None,
        lags: int | None = None,
    ) -> Test:
        """Test that quantities have given values, as in ``{"age": 0}``. Several are tested jointly.

        Keys are as for `interval`. A name or a list of names is tested against zero, and the name of a
        formula's term stands for all of its coefficients.
        """
        how, null = Method.of(method, cov, lags), {} if null is None else null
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
        return self._run(how, list(values), lambda analysis, q: answers.test(analysis, q, numbers, how))

    def region(
        self,
        quantities: Sequence[What] | None = None,
        level: float = 0.95,
        method: str = "auto",
        *,
        cov: str | None = None,
        lags: int | None = None,
    ) -> Region:
        """A joint confidence region: the points that `test` does not reject. By default, for all free parameters."""
        how, named = Method.of(method, cov, lags), self._analysis.optimum.parameters
        checked_level(level)

        def build(analysis: Analysis, asked: list[Quantity]) -> Region:
            joint = Joint(analysis, answers.free_targets(analysis, asked), how)
            return Region(tuple(q.name for q in asked), level, joint.method, joint.guarantee, joint)

        everything = [name for name, free in zip(named.names, named.free) if free]
        wanted = (
            everything
            if quantities is None
            else [quantities]
            if isinstance(quantities, str) or callable(quantities)
            else quantities
        )
        if not len(wanted):
            raise WilksError("A region needs at least one quantity.")
        return self._run(how, [name for key in wanted for name in self._expanded(key)], build)

    def ratios(self, level: float = 0.95, method: str = "auto", *, cov: str | None = None) -> pd.DataFrame:
        """Odds ratios for a logit link, and rate or mean ratios for a log link: the table, exponentiated."""
        family = self._response("ratios").family
        if family is None or family.link.name not in ("logit", "log", "cloglog"):
            raise WilksError(
                "Ratios need a logit, log or cloglog link. Otherwise the coefficients are differences; see table()."
            )
        found = self.table(level, method, cov=cov).drop(columns=["se", "df"])
        with np.errstate(over="ignore"):
            return found.assign(**{name: np.exp(found[name]) for name in ("estimate", "lower", "upper")})

    def predict(
        self,
        new: Any = None,
        interval: str | None = None,
        level: float = 0.95,
        method: str = "auto",
        *,
        cov: str | None = None,
        offset: bool = True,
        sigma: Any = None,
        weights: Any = None,
        trials: Any = None,
    ) -> pd.DataFrame:
        """The mean response (or the fitted quantile) in new rows, as the column ``estimate``.

        Parameters
        ----------
        new
            A table, or a curve's x values; by default the rows that were fitted. A row with a missing
            value gives NaN.
        interval
            "mean" adds ``lower`` and ``upper`` for that mean, and "new" for one new observation. By default
            the latter takes the shape of the noise from the residuals, so it covers when that is skewed.
        offset
            False leaves out the formula's offset, which turns expected counts into rates.
        sigma, weights, trials
            Those of the new observations, for ``interval="new"``.
        """
        if interval not in (None, "mean", "new"):
            raise unknown("interval", interval, ("mean", "new"))
        noise, problem = {"sigma": sigma, "weights": weights, "trials": trials}, self._response("predict")
        request = prediction.Request(interval, checked_level(level), Method.of(method, cov), offset, noise)
        columns, table, notes = self._run(
            request.method, [], lambda *_: prediction.predict(problem, self._analysis, new, request)
        )
        warn(notes)
        return _frame(columns, self._row_labels() if new is None else table.row_names.labels)

    def invert(
        self,
        y: float,
        interval: str | None = None,
        level: float = 0.95,
        method: str = "auto",
        *,
        sigma: float | None = None,
    ) -> ConfidenceSet:
        """Inverse prediction, for a model of one input: the x values whose interval contains ``y``.

        With ``interval="new"``, y is a new measurement with noise of its own (calibration). With "mean" it is
        an exact level of the curve, as for a dose that gives half the response. The default is "mean" for
        a probability or a quantile, and otherwise "new".
        """
        problem = self._response("invert")
        interval = interval or ("mean" if problem.family is None or problem.family.name == "binomial" else "new")
        if (only := problem.only_input()) is None or interval not in ("mean", "new"):
            raise WilksError("invert() needs a model of one numeric input, and interval='new' or 'mean'.")
        if not (isinstance(y, int | float | np.number) and np.isfinite(y)):
            raise WilksError(f"invert() takes one finite response; got {y!r}.")
        request = prediction.Request(interval, checked_level(level), Method.of(method), noise={"sigma": sigma})
        found = self._run(
            request.method, [], lambda *_: inversion.inverse_set(problem, self._analysis, *only, float(y), request)
        )
        return replace(found, level=level)

    def residuals(self, kind: str = "response") -> pd.Series:
        """Each row's residual: "response", "pearson", "deviance" or "standardised" (Pearson's, of variance 1)."""
        with np.errstate(all="ignore"):
            return _frame(
                {
                    kind: residuals.residuals(
                        self._response("residuals"),
                        self._analysis if kind == "response" else self._separate_rows(),
                        kind,
                    )
                },
                self._row_labels(),
            )[kind]

    def leverage(self) -> pd.Series:
        """Each row's share of the information. The shares add up to the number of parameters."""
        with np.errstate(all="ignore"):
            return _frame({"leverage": influence.leverage(self._separate_rows())}, self._row_labels())["leverage"]

    def influence(self) -> pd.DataFrame:
        """How far each row, or each cluster, moves each estimate: the estimate less its value without that unit."""
        with np.errstate(all="ignore"):
            named = self._analysis.optimum.parameters
            changes = influence.influence(self._separate_rows()) @ named.basis.T + 0 * named.origin
        return _frame(dict(zip(named.names, changes.T)), self._unit_labels())

    def cooks_distance(self) -> pd.Series:
        """Each row's, or each cluster's, influence on all the estimates together."""
        with np.errstate(all="ignore"):
            return _frame({"cook": influence.cooks_distance(self._separate_rows())}, self._unit_labels())["cook"]

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    @property
    def _analysis(self) -> Analysis:
        return self._fitted.analysis

    @property
    def _dimension(self) -> int:
        optimum = self._analysis.optimum
        return optimum.objective.p - len(optimum.null) * (not optimum.limits) + (self.dispersion is not None)

    def _response(self, call: str) -> ResponseProblem:
        if not isinstance(self._problem, ResponseProblem):
            raise WilksError(
                f"{call}() needs a response and inputs, as a formula or a Curve has. A Likelihood has neither."
            )
        return self._problem

    def _separate_rows(self) -> Analysis:
        if isinstance(self._problem, ResponseProblem) and self._problem.noise and self._problem.noise.root is not None:
            raise WilksError(
                "With correlated noise a row has no share of its own. Only residuals('response') is defined."
            )
        return self._analysis

    def _row_labels(self) -> Any:
        positions, labels, _ = self._analysis.sampling.row_names
        return positions if labels is None else labels if positions is None else labels[positions]

    def _unit_labels(self) -> Any:
        sampling = self._analysis.sampling
        return self._row_labels() if sampling.cluster is None else list(sampling.cluster_names)

    def _own_notes(self) -> tuple[Note, ...]:
        return (*self._analysis.optimum.notes, *self._fitted.notes, *self._restarts)

    def _warn_of(self, notes: Iterable[str]) -> None:
        warn(note for note in notes if note not in self._own_notes())

    def _index(self) -> pd.Index:
        return _shared_index(self._analysis.optimum.parameters.names).view()

    def _series(self, values: Array, name: str) -> pd.Series:
        import pandas as pd

        return pd.Series(values, self._index(), name=name, copy=False)

    def _expanded(self, key: What) -> list[What]:
        named = self._analysis.optimum.parameters
        places = self._problem.terms.get(key) if isinstance(key, str) and key not in named.names else None
        return [named.names[k] for k in places if named.free[k]] if places else [key]

    def _covariance(self, kind: str | None, lags: int | None) -> Array:
        how, k = (
            Method() if kind is None and lags is None else Method.of("wald", kind, lags),
            len(self._analysis.optimum.parameters.names),
        )
        with np.errstate(all="ignore"):
            return parameter_covariance(how.suited(self._analysis), how)[:k, :k]

    def _summary(self, level: float, how: Method) -> Summary:
        alpha = checked_level(level)

        def build(analysis: Analysis, _: list[Quantity]) -> tuple[list[ConfidenceSet], Array, list[Note]]:
            def compute(analysis: Analysis) -> tuple[list[ConfidenceSet], Array, list[Note]]:
                indices = range(len(self._analysis.optimum.parameters.names))
                sets, p = answers.parameter_sets(analysis, indices, alpha, how, tested=True)
                return sets, p, table_findings(analysis, sets)

            return analysis.cached(("table", alpha, how), compute)

        sets, p, findings = self._run(how, [], build)
        sampling = self._analysis.sampling
        return Summary(
            title=self._problem.title,
            converged=self.converged,
            n=self.n,
            dropped=self.dropped,
            clusters=sampling.units if sampling.cluster is not None else None,
            noise=self._fitted.noise,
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
            notes=tuple(dict.fromkeys((*self._own_notes(), *findings))),
        )

    def _run(self, how: Method, asked: Sequence[What], work: Callable[[Analysis, list[Quantity]], Result]) -> Result:
        """Do some inference, moving the fit and starting again whenever that turns up a better optimum."""
        while True:
            analysis = how.suited(self._analysis)
            try:
                with np.errstate(all="ignore"):
                    return work(analysis, [quantity(what, analysis.optimum) for what in asked])
            except BetterOptimum as better:
                self._restart(analysis.optimum.parameters(better.theta))

    def _restart(self, values: Array) -> None:
        before, earlier = self.loglik, self._own_notes()
        fitted = self._problem.fit(values)
        note = Note(
            "restarted",
            f"A profile found a better optimum, and the fit moved there: the log-likelihood rose from {before:.6g} to "
            f"{fitted.loglik:.6g}. Estimates read before that are out of date.",
        )
        if len(self._restarts) == _RESTARTS or (fitted.analysis.optimum.found and not fitted.loglik > before):
            note = Note(
                "not_converged",
                "The fit did not converge: profiles keep finding better values. Try other start values, or add bounds.",
            )
            fitted = fitted._replace(analysis=fitted.analysis.failed())
        self._fitted, self._restarts = fitted, (*self._restarts, note)
        warn(note for note in self._own_notes() if note not in earlier)


def compare(null: Fit, full: Fit, method: str = "auto", *, cov: str | None = None) -> Test:
    """Test a fit against a larger one that contains it, on the same rows.

    For formulas, and for one function with and without ``fixed=``, this tests the constraints that turn the
    larger model into the smaller, so the default holds even if both are wrong. ``method="profile"`` gives the
    likelihood-ratio or F test.

    Examples
    --------
    >>> import wilks
    >>> table = {"x": [1, 2, 3, 4, 5, 6, 7, 8], "y": [1.2, 1.9, 3.2, 3.8, 5.1, 6.3, 6.8, 8.1]}
    >>> line, parabola = wilks.fit("y ~ x", table), wilks.fit("y ~ poly(x, 2)", table)
    >>> print(round(wilks.compare(line, parabola, method="profile").p_value, 1))
    0.8
    """
    if not (isinstance(null, Fit) and isinstance(full, Fit)):
        raise WilksError("compare() takes two results of wilks.fit, the smaller model first.")
    from wilks.results import comparison

    how = Method.of(method, cov)
    return full._run(
        how, [], lambda *_: comparison.compare((null._problem, null._fitted), (full._problem, full._fitted), how)
    )

"""The parts of a fit's check: what each measures, when it objects, and what it then advises.

The theory gives rates and no constants, so the limits here are rules of thumb.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from wilks.core.arrays import Array
from wilks.errors import WilksError, counted
from wilks.inference import influence, misspecification
from wilks.inference.analysis import Analysis
from wilks.inference.bracket import bracket, bracket_bound
from wilks.inference.covariance import covariance
from wilks.inference.expansions import Expansions, affordable_draws, expansions

_LEVEL = 0.95
_BRACKET = 0.5
_UNITS_EACH = 10
_BIAS = 0.3  # in standard errors
_DISPERSION_BIAS = 0.1  # as a share of the dispersion
_EXPANSION_ERROR = 0.5  # as a share of the spread of what is expanded
_FAILURES = 0.02
_LEVERAGE, _COOK, _DF = 0.5, 1.0, 5.0
_MOST_DF = 40  # each parameter's degrees of freedom can cost as much as a fit
_OVERDISPERSION, _OVERDISPERSION_CHANCE = 1.25, 0.025

TABLE, _FIRTH = "fit.table()", "wilks.fit(..., penalty=wilks.Firth())"
_COVERAGE = "fit.coverage()"
_PENALISED = "A penalised fit is biased by design. See bias_variance(), toys() and coverage()."
_NO_DISTRIBUTION = "This estimator is not maximum likelihood."


def _table(method: str) -> str:
    return f'fit.table(method="{method}")'


class Model(NamedTuple):
    """What the check needs to know that an analysis does not say."""

    #: It is a logistic or Poisson regression with no penalty.
    canonical: bool = False
    #: Where the size of the noise is fixed, Pearson's chi-square and its degrees of freedom.
    pearson: tuple[float, float] | None = None


class Part(NamedTuple):
    """One part's numbers, and those in words."""

    numbers: Mapping[str, float]
    text: str
    #: What is wrong, if anything, and the call that deals with it.
    problem: str = ""
    call: str = ""


class Bias(NamedTuple):
    """For each parameter, and last for any dispersion."""

    names: tuple[str, ...]
    estimate: Array
    bias: Array
    error: Array
    se: Array
    corrected: Array


class Diagnostics:
    """Each part is a method, which raises a ``WilksError`` with the reason if the model cannot supply it."""

    def __init__(self, analysis: Analysis, model: Model, draws: int | None, seed: int) -> None:
        self.analysis, self.model, self.draws, self.seed = analysis, model, draws, seed
        optimum, sampling, joint = analysis.optimum, analysis.sampling, analysis.joint
        self.likelihood = analysis.likelihood and not optimum.objective.rank_scores
        weighted = analysis.event_weights or not analysis.origin().normalised
        #: The model claims that the curvature is the variance of the score.
        self.claims = self.likelihood and not (sampling.dependent or weighted)
        #: The default intervals do not estimate the noise from the rows, so they need no great number of them.
        self.stated = self.claims and bool(analysis.stated)
        self.noiseless = not analysis.dispersion.value > 0 or (np.isfinite(analysis.dispersion.df) and optimum.exact)
        #: What is simulated: the dispersion is a parameter too, unless it is on its bound.
        self.full = joint if joint and joint.whitener() is not None and not joint.held.any() else analysis

    def parts(self) -> dict[str, Callable[[], Part]]:
        """By name, with the one whose advice counts most first."""
        names = "regularity", "misspecification", "bias", "dimension", "influence", "curvature", "concentration"
        return {name: getattr(self, name) for name in (*names, "expansions")}

    def _whitener(self, analysis: Analysis, *, expected: bool = False) -> Array:
        whitener = analysis.whitener(expected=expected)
        if whitener is None or not len(whitener) or analysis.optimum.limits:
            raise WilksError("The optimum is not a regular peak.")
        if self.noiseless:
            raise WilksError("No noise is left to measure.")
        return whitener

    @cached_property
    def ratios(self) -> Array:
        """The sandwich's eigenvalues."""
        self._whitener(self.analysis, expected=True)
        if self.analysis.shrinkage:
            raise WilksError(_PENALISED)
        if self.analysis.sampling.units <= self.analysis.optimum.rank and self.analysis.sampling.cluster is None:
            raise WilksError("There are no more rows than parameters.")
        return misspecification.variance_ratios(self.analysis)

    @cached_property
    def _outcome(self) -> Expansions | WilksError:
        """The refits or the reason that there are none, so that neither is worked out twice."""
        full = self.full
        try:
            if not (self.likelihood and full.optimum.objective.smooth):
                raise WilksError("It needs a smooth likelihood. fit.bootstrap() shows this estimator's bias.")
            whitener = self._whitener(full, expected=True)
            if full.shrinkage:
                raise WilksError(_PENALISED)
            if full.held.any() or full.optimum.at_edge.any():
                raise WilksError("It needs every parameter to be identified and away from its bounds.")
            return expansions(full, whitener, self.draws or affordable_draws(full), self.seed)
        except WilksError as error:
            return error

    def _toys(self) -> Expansions:
        if isinstance(self._outcome, WilksError):
            raise self._outcome
        return self._outcome

    @property
    def _calibrated(self) -> str:
        """The call for intervals that do not rest on the chi-square."""
        return _table("neyman") if isinstance(self._outcome, Expansions) else _COVERAGE

    def regularity(self) -> Part:
        """Whether the optimum is of the kind that the theory describes."""
        analysis, optimum = self.analysis, self.analysis.optimum
        firth = _FIRTH if self.model.canonical else ""
        profile = _table("profile") if self.likelihood else "fit.bootstrap()"
        cases = (
            (optimum.limits, "Some estimates are not finite.", firth or profile),
            (self.noiseless, "The model fits exactly, so the data say nothing of the noise.", "fit.residuals()"),
            (optimum.at_edge.any(), "The support of the data depends on a parameter.", _table("hulc")),
            (optimum.at_bound.any(), "A parameter is on its bound.", _COVERAGE),
            (len(optimum.null), "Some parameters are not identified.", profile),
            (analysis.whitener() is None, "The optimum is not a regular peak.", _table("hulc")),
            (analysis.local, "The optimum is only a local one.", _table("universal")),
            (analysis.few_counts, "There are under 10 counts.", firth or _COVERAGE),
        )
        for applies, problem, call in cases:
            if applies:
                return Part({}, "see below", problem, call)
        return Part({}, "a finite peak, inside any bounds")

    def misspecification(self) -> Part:
        """The sandwich against the model's own variance."""
        if not self.likelihood:
            raise WilksError(_NO_DISTRIBUTION)
        least, most = self.ratios[[0, -1]]
        numbers = {"least_ratio": least, "most_ratio": most}
        text = f"sandwich over model variance {least:.2f} to {most:.2f}"
        if not self.claims:
            return Part(numbers, f"{text}, which the default allows for")
        problem = ""
        if self.model.pearson:
            chi2, df = self.model.pearson
            numbers["pearson_ratio"] = chi2 / df
            if chi2 > _OVERDISPERSION * df and special.chdtrc(df, chi2) < _OVERDISPERSION_CHANCE:
                problem = f"The data vary {chi2 / df:.2g} times as much as the model allows."
        if not problem and (worst := misspecification.worst_ratio(self.analysis)):
            problem = f"The estimate of {worst[0]!r} has {worst[1]:.2g} times the variance that the model claims."
        advice = " Jackknife intervals allow for that; 'wald', 'profile' and 'neyman' ones do not."
        return Part(numbers, text, problem and problem + advice, _table("jackknife"))

    @cached_property
    def biases(self) -> Bias:
        """The mean error of the refits, and the estimates less that."""
        toys, full = self._toys(), self.full
        named, values, scale = full.optimum.parameters, full.optimum.estimates, full.dispersion
        se = np.linalg.norm(named.basis @ self._whitener(full, expected=True).T, axis=1) * np.sqrt(scale.value)
        stretch, corrected = named.stretch(values), named.shown(np.clip(values - toys.bias, named.lower, named.upper))
        columns = [
            named.shown(values),
            toys.bias * stretch,
            toys.bias_error * abs(stretch),
            se * abs(stretch),
            corrected,
        ]
        if not np.isfinite(scale.df):
            return Bias(named.names, *columns)
        # Least squares: the likelihood divides the sum of squares by n, where its mean is df times the variance.
        n, unbiased = full.sampling.rows, scale.value
        estimate = unbiased * scale.df / n
        variance = estimate, estimate - unbiased, 0.0, unbiased * np.sqrt(2 * scale.df) / n, unbiased
        return Bias((*named.names, "dispersion"), *np.column_stack([columns, variance]))

    def bias(self) -> Part:
        """The largest bias, in standard errors."""
        found, shown = self.biases, len(self.analysis.optimum.parameters.names)
        size, sure = (np.nan_to_num((np.abs(found.bias) - k * found.error) / found.se) for k in (0, 3))
        flagged = sure > _BIAS
        # A dispersion matters through the standard errors, which a bias of a few percent leaves as they are.
        flagged[shown:] &= np.abs(found.bias[shown:]) > _DISPERSION_BIAS * found.corrected[shown:]
        worst = int(np.where(flagged if flagged.any() else np.arange(len(size)) < shown, size, -1).argmax())
        name, call = found.names[worst], _FIRTH if self.model.canonical else "fit.check().corrected"
        problem = f"The likelihood's estimate of {name!r} is biased by {size[worst]:.2g} standard errors."
        if worst >= shown and np.isfinite(self.full.dispersion.df):
            problem += " fit.dispersion and the intervals allow for that; loglik and AIC do not."
            call = _COVERAGE
        text = f"{size[worst]:.2f} standard errors, in {name!r}"
        return Part({"largest_bias": size[worst]}, text, problem * bool(flagged.any()), call)

    def dimension(self) -> Part:
        """The number of parameters against that of independent units."""
        if self.analysis.shrinkage:
            raise WilksError(_PENALISED)
        sampling, p = self.analysis.sampling, self.analysis.optimum.rank
        n, unit = max(sampling.units, 1), "row" if sampling.cluster is None else "cluster"
        numbers = {"p": p, "n": n, "p/n": p / n, "p^2/n": p**2 / n, "p^3/n": p**3 / n}
        text = f"p = {p:,}, n = {n:,}; p/n = {p / n:.2g}, p^2/n = {p**2 / n:.3g}, p^3/n = {p**3 / n:.3g}"
        problem = f"{counted(n, unit)} for {counted(p, 'parameter')} is too few for large-sample theory."
        # A likelihood with a parameter for each row, as a single count has, takes its noise from the model.
        crowded = n <= _UNITS_EACH * p and not (self.stated or (self.claims and n <= p))
        return Part(numbers, text, problem * crowded, _FIRTH if self.model.canonical and self.claims else _COVERAGE)

    def influence(self) -> Part:
        """Whether a few units decide the fit."""
        analysis, sampling, named = self.analysis, self.analysis.sampling, self.analysis.optimum.parameters
        spread = self.ratios.mean()
        shares, distances = influence.leverage(analysis), np.nan_to_num(influence.cooks_distance(analysis))
        gradients = named.basis[named.free][:: -(-named.free.sum() // _MOST_DF)]
        df = np.nanmin(covariance(analysis, "jackknife").df(gradients[~analysis.on_bound(gradients)]), initial=np.inf)
        share, cook, problem = shares.max(), distances.max() / (1.0 if self.claims else spread), ""
        if cook > _COOK:
            problem = f"The fit leans on {sampling.describe(int(distances.argmax()))}: Cook's distance is {cook:.2g}."
        elif share > _LEVERAGE - 1e-9 and not (self.stated and sampling.rows <= 2 * analysis.optimum.rank):
            problem = f"The fit leans on {sampling.row_names(int(shares.argmax()))}: its leverage is {share:.2g}."
        elif df < _DF and not self.stated:
            problem = f"A few units decide a standard error, which has only {df:.2g} degrees of freedom."
        numbers = {"leverage": share, "cooks_distance": cook, "df": df}
        text = f"leverage up to {share:.2g}, Cook's distance up to {cook:.2g}, df from {df:,.0f}"
        return Part(numbers, text, problem, "fit.influence()")

    def curvature(self) -> Part:
        """The quadratic bracket, at the edge of the joint confidence region."""
        analysis, whitener = self.analysis, self._whitener(self.analysis)
        if not analysis.optimum.objective.smooth:
            raise WilksError("The objective has kinks.")
        values, vectors = np.linalg.eigh(covariance(analysis, "observed" if self.claims else "jackknife").meat)
        radii = np.sqrt(np.maximum(values, 0) * special.chdtri(len(whitener), 1 - _LEVEL))
        numbers = {"bracket": (delta := bracket(analysis, whitener, vectors * radii @ vectors.T, self.seed))}
        if self.model.canonical and self.claims:
            numbers["bracket_bound"] = bracket_bound(analysis, whitener, radii.max())
        if np.isinf(delta):
            text, problem = "unbounded", "The confidence region reaches a bound, or values that the model rules out."
        else:
            text = f"up to {delta:.0%} from a quadratic"
            problem = "The objective is far from quadratic, so an estimate and a standard error do not describe it."
        call = _table("profile") if self.claims else "fit.bootstrap()"
        return Part(numbers, text, problem * (delta > _BRACKET), call)

    def concentration(self) -> Part:
        """How far from the truth the estimate may be, in the model's standard errors."""
        if not self.likelihood:
            raise WilksError(_NO_DISTRIBUTION)
        p = len(self._whitener(self.full))
        if isinstance(toys := self._outcome, Expansions):
            radius, source = float(np.quantile(toys.distance, _LEVEL)), "simulation"
        else:
            # Satterthwaite's match to a weighted sum of chi-squares.
            ratios = self.ratios
            size, p = ratios @ ratios / ratios.sum(), len(ratios)
            radius, source = float(np.sqrt(size * special.chdtri(ratios.sum() / size, 1 - _LEVEL))), "the sandwich"
        nominal = float(np.sqrt(special.chdtri(p, 1 - _LEVEL)))
        numbers = {"radius": radius, "nominal_radius": nominal}
        text = f"radius {radius:.2f} by {source}, {nominal:.2f} in theory"
        problem = f"Estimates stray {radius / nominal:.2g} times as far from the truth as their curvature says."
        far = isinstance(toys, Expansions) and np.mean(toys.distance > 1.5 * nominal) > 2 * (1 - _LEVEL)
        return Part(numbers, text, problem * bool(far), self._calibrated)

    def expansions(self) -> Part:
        """Fisher's and Wilks's errors, and the coverage of the likelihood ratio's joint region."""
        toys, p = self._toys(), self.full.optimum.objective.p
        count, covered = len(toys.ratio) + toys.failed, int((toys.ratio <= special.chdtri(p, 1 - _LEVEL)).sum())
        (fisher, fisher_90), (wilks, wilks_90) = np.quantile([toys.fisher, toys.wilks], [0.5, 0.9], axis=1).T
        numbers = {"fisher_error": fisher, "fisher_error_90": fisher_90, "wilks_error": wilks}
        numbers |= {"wilks_error_90": wilks_90, "coverage": covered / count, "refits": count, "failed": toys.failed}
        problem = ""
        if toys.failed > _FAILURES * count:
            problem = f"{toys.failed:,} of {count:,} refits of simulated data found no finite optimum."
        elif special.bdtr(covered, count, _LEVEL - 0.01) < 0.002:
            problem = f"The likelihood ratio's {_LEVEL:.0%} region covers {covered / count:.0%} of the time."
        elif max(fisher / np.sqrt(p), wilks / np.sqrt(2 * p)) > _EXPANSION_ERROR:
            problem = "The estimate and the likelihood ratio are far from their large-sample forms."
        text = (
            f"Fisher {fisher:.2f}, Wilks {wilks:.2f}; covers {covered / count:.0%}; {toys.failed:,} of {count:,} failed"
        )
        return Part(numbers, text, problem, self._calibrated)

"""Generalised linear models from a formula."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy import special

from wilks.core.arrays import Array
from wilks.core.design import Design
from wilks.core.diagnosis import settled
from wilks.core.dispersed_index import DispersedIndex
from wilks.core.linear_index import LinearIndex
from wilks.core.objective import Objective, weighted
from wilks.core.optimum import Optimum
from wilks.core.solver import Solution, solve
from wilks.errors import Note, WilksError, counted, unknown
from wilks.inference.analysis import Analysis
from wilks.inference.auto import FEW_COUNTS
from wilks.inference.dispersion import Estimated, Known
from wilks.models.dispersed_families import Gamma, NegativeBinomial
from wilks.models.families import Binomial, Family, Gaussian, Poisson
from wilks.models.firth import FirthIndex
from wilks.models.formula_problem import FormulaProblem
from wilks.models.gaussian_noise import GaussianNoise, NoiseOptions
from wilks.models.penalties import Firth
from wilks.models.problem import Divergence, Fitted, least_squares_fit
from wilks.models.regression_sums import count_sums, explainable, fitted_sums, mean_sums
from wilks.models.response import coded_response
from wilks.models.rows import Draw, product
from wilks.models.scoring import USUAL_STEPS, first_guess, fit_index
from wilks.models.separation import with_separation

FAMILIES = {family.name: family for family in (Gaussian, Binomial, Poisson, NegativeBinomial, Gamma)}
_EDGE = (
    "With this link the best fit can put a mean at the edge of its range, where there is no ordinary estimate. "
    "Use the family's usual link, or fewer terms."
)
_NO_DISPERSION = Note(
    "at_bound",
    "The dispersion is at its lower bound, 0: the counts vary no more than Poisson's, and this is the Poisson fit.",
)


def family_named(name: str, link: str | None) -> Family:
    """The family that the user asked for."""
    key = str(name).lower().replace("-", "_").replace(" ", "_")
    if key not in FAMILIES:
        raise unknown("family", name, FAMILIES)
    return FAMILIES[key](link)


class Regression(FormulaProblem):
    """A formula, a family and a table."""

    family: Family

    def __init__(
        self,
        text: str,
        data: Any,
        family: Family,
        options: Mapping[str, Any],
        noise: NoiseOptions,
        penalty: Firth | None,
        constraints: Any = None,
    ) -> None:
        _check_options(family, options, noise, penalty)
        link = "" if family.quadratic else f", {family.link.name} link"
        link += ", Firth's penalty" if penalty else ""
        self.family, self.penalty, self.trials_option = family, penalty, options.get("trials")
        super().__init__(
            f"{family.name.replace('_', ' ').capitalize()} regression{link}", text, data, options, constraints
        )
        self.notes += tuple(self._observe(noise))
        self.binary = self.trials is None and isinstance(family, Binomial)
        self.df: float = self.rows.sampling.rows - self.design.p
        if family.dispersed and not (self.noise and self.noise.stated) and self.df <= 0 and not self.wide:
            raise WilksError(
                f"{counted(self.rows.sampling.rows, 'row')} cannot determine {counted(self.design.p, 'column')} and "
                "the noise as well. Use fewer terms or more data."
            )

    def _observe(self, noise: NoiseOptions) -> list[Note]:
        """Code the response of the rows that it holds, and weigh them. The notes are on that coding."""
        self.y, self.trials, notes = coded_response(self, self.family)
        self.noise = GaussianNoise(self.rows, noise) if isinstance(self.family, Gaussian) else None
        self.precision = self.noise.precision if self.noise else product(self.rows.relative, self.trials)
        self.weights = product(self.precision, self.rows.sampling.frequency)
        return notes

    def fit(self, resume: Array | None = None) -> Fitted:
        start = None if resume is None else self.parameters.locate(resume[: len(self.parameters.names)])
        with np.errstate(all="ignore"):
            if self.noise:
                fitted = self._least_squares(self.noise, start)
            elif isinstance(self.family, NegativeBinomial):
                fitted = self._negative_binomial(self.family, start)
            elif isinstance(self.family, Gamma):
                fitted = self._gamma(self.family, start)
            else:
                optimum = self._penalised(start) if self.penalty else self._optimum(self.family, start)
                fitted = self._counts(optimum)
        return fitted._replace(notes=(*self.notes, *fitted.notes))

    def with_rows(self, draw: Draw, share: float = 1.0, rng: np.random.Generator | None = None) -> Self:
        other = super().with_rows(draw)
        other.trials = None if self.trials is None else self.trials[draw.rows]
        other.noise = self.noise and self.noise.on(other.rows)
        other.df, other.weights = other.rows.sampling.rows - self.design.p, product(other.precision, draw.frequency)
        return other

    def adopt(self, fitted: Fitted) -> None:
        if isinstance(self.family, NegativeBinomial):
            self.family = self.family.at(fitted.dispersion or 0.0)

    def divergence(self) -> Divergence:
        from wilks.models.resistance.response import RegressionDivergence

        return RegressionDivergence(self)

    def summed(self, work: Callable[[Any], list[Any]]) -> list[Any]:
        """Some sums over the rows. ``work`` takes a regression that holds them, or a part of them."""
        return work(self)

    def _built(self, build: Callable[[Any], Objective]) -> Any:
        """Likewise, an objective."""
        return build(self)

    def _objective(self, family: Family) -> LinearIndex:
        if self.noise and self.noise.root is not None:
            whitened = Design.of(self.noise.whiten(self.design.block(slice(0, self.design.n)).full()))
            return LinearIndex(
                whitened, family, self.noise.whiten(self.y - (0 if self.offset is None else self.offset)), None, None
            )
        return self._built(functools.partial(index_objective, family=family))

    def _solved(self, objective: Any, family: Family, start: Array | None, *, rough: bool = False) -> Solution:
        return fit_index(objective, family, start, rough=rough)

    def _separated(self, optimum: Optimum, family: Family) -> Optimum:
        return with_separation(optimum, self.design, family.escaped(self.y, self.index(optimum)))

    def _optimum(self, family: Family, start: Array | None, *, suspect: bool = False) -> Optimum:
        objective = self._objective(family)
        solution = self._solved(objective, family, start)
        advice = "Check for extreme values." if family.link.name == family.links[0] else _EDGE
        optimum = settled(objective, self.parameters, solution, advice)
        if suspect or solution.iterations[0] > USUAL_STEPS or not optimum.found:
            return self._separated(optimum, family)
        return optimum

    def _penalised(self, start: Array | None) -> Optimum:
        objective = FirthIndex(self._objective(self.family), self.family, self.parameters)
        starts = first_guess(objective.plain, self.family) if start is None else start[None]
        return settled(objective, self.parameters, solve(objective, starts))

    def _least_squares(self, noise: GaussianNoise, start: Array | None) -> Fitted:
        optimum = self._optimum(self.family, start)
        fitted = least_squares_fit(noise, optimum, exact=self.family.quadratic)
        if noise.root is not None:
            return fitted
        centre = np.divide(*self.summed(mean_sums)) if () in self.formula.terms else 0.0
        (squares,) = self.summed(lambda part: [part.weighted_sum((explainable(part) - centre) ** 2)])
        explained = 1 + 2 * np.divide(optimum.value, squares)
        return fitted._replace(statistics={**fitted.statistics, "r_squared": explained})

    def weighted_sum(self, values: Array) -> float:
        """Over the rows that it holds."""
        return float(weighted(values, self.weights).sum())

    def _counts(self, optimum: Optimum) -> Fitted:
        rows, family, theta, plain = self.rows, self.family, optimum.theta, self.binary and not self.penalty
        work = functools.partial(count_sums, family=family, theta=None if plain else theta)
        hits, misses, fractions, constant, *fitted = self.summed(work)
        kernel = fitted[0] if self.penalty else optimum.value
        statistics = {"deviance": -2 * kernel if self.binary else fitted[1], "df": self.df}
        counts = min(hits, misses) if isinstance(family, Binomial) else np.inf if fractions else hits
        if self.penalty:
            statistics["penalised_loglik"] = optimum.value + constant
        analysis = Analysis(
            optimum,
            Known(),
            rows.sampling,
            few_counts=counts < FEW_COUNTS,
            binary=isinstance(family, Binomial),
            penalised=bool(self.penalty),
        )
        return Fitted(
            analysis, kernel + constant, None, statistics, notes=() if self.binary else self._excess_note(fitted[2])
        )

    def _excess_note(self, pearson: float) -> tuple[Note, ...]:
        if not (self.df and overdispersed(pearson, self.df)):
            return ()
        text = (
            f"The counts show overdispersion: they vary {pearson / self.df:.3g} times as much as the "
            f"{self.family.name} model allows. Jackknife intervals allow for that; model-based ones, and AIC, do not."
        )
        return (Note("overdispersion", text, not self.rows.sampling.dependent),)

    def _joint(self, family: Gamma | NegativeBinomial, theta: Array, dispersions: list[float]) -> Analysis:
        """The fit with the dispersion as one more parameter: the best from these start values."""
        objective = self._built(lambda part: DispersedIndex(index_objective(part, family), family))
        fits = solve(objective, np.array([np.r_[theta, start] for start in dispersions]))
        best = np.argmax(np.nan_to_num(fits.at.value, nan=-np.inf) + 1e-6 * fits.converged, keepdims=True)
        optimum = settled(objective, self.parameters.extended("dispersion", 0.0, np.inf), fits.take(best), _EDGE)
        return Analysis(optimum, Known(), self.rows.sampling)

    def _gamma(self, family: Gamma, start: Array | None) -> Fitted:
        optimum = self._optimum(family, start)
        pearson = self.summed(functools.partial(fitted_sums, family=family, theta=optimum.theta))[2]
        deviance, dispersion = -2 * optimum.value, pearson / self.df
        if not dispersion > 1e-24:
            raise WilksError(
                "The model fits exactly, so there is no gamma noise to describe. Check the response, or use "
                "fewer terms."
            )
        joint = self._joint(family, optimum.theta, [deviance / self.rows.sampling.rows])
        analysis = Analysis(optimum, Estimated(dispersion, self.df), self.rows.sampling, joint=joint)
        statistics = {"deviance": deviance, "df": self.df, "shape": 1 / joint.optimum.theta[-1]}
        noise = f"variance = {dispersion:.4g} x mean^2, from the Pearson residuals"
        return Fitted(analysis, joint.optimum.value, dispersion, statistics, noise)

    def _dispersion_fit(self, family: NegativeBinomial, start: Array | None) -> tuple[Analysis, bool]:
        """The joint fit, and whether the data may be separated."""
        poisson = Poisson(family.link.name)
        objective = self._objective(poisson)
        first = self._solved(objective, poisson, start, rough=True)
        theta = first.theta[0]

        def moments(part: Regression) -> list[float]:
            mean = family.link.mean(part.index_of(theta))
            return [part.weighted_sum((part.y - mean) ** 2 - mean), part.weighted_sum(mean**2)]

        excess, size = self.summed(moments)
        by_moments = excess / (size or 1.0)
        # In a small sample the Poisson fit can be a local maximum beside a better one.
        others = [0.5, 5.0] if self.rows.sampling.n < 200 * self.p else []
        joint = self._joint(family, theta, [float(np.clip(np.nan_to_num(by_moments), 1e-3, 10.0)), *others])
        return joint, bool(first.iterations[0] > USUAL_STEPS)

    def _negative_binomial(self, family: NegativeBinomial, start: Array | None) -> Fitted:
        joint, suspect = self._dispersion_fit(family, start)
        alpha = float(joint.optimum.theta[-1])
        self.family = family.at(alpha)
        optimum = self._optimum(self.family, joint.optimum.theta[:-1], suspect=suspect)
        counts = self._counts(optimum)
        if not (joint.optimum.found or optimum.limits):
            return counts._replace(analysis=counts.analysis.failed(), notes=joint.optimum.notes)
        notes = () if alpha else (_NO_DISPERSION,)
        analysis = replace(counts.analysis, joint=None if optimum.limits else joint)
        statistics = {**counts.statistics, "size": 1 / alpha if alpha else np.inf}
        return Fitted(
            analysis, joint.optimum.value, alpha, statistics, f"variance = mean + {alpha:.4g} x mean^2", notes
        )


def index_objective(part: Regression, family: Family) -> LinearIndex:
    """The family's likelihood on the rows that a regression holds."""
    return LinearIndex(part.design, family, part.y, part.offset, part.weights)


def overdispersed(pearson: float, df: float) -> bool:
    """Whether counts clearly vary more than their model allows."""
    return bool(pearson > 1.3 * df and special.chdtrc(df, pearson) < 1e-3)


def _check_options(family: Family, options: Mapping[str, Any], noise: NoiseOptions, penalty: Any) -> None:
    for option, needed in (("trials", Binomial), ("sigma", Gaussian)):
        if options.get(option) is not None and not isinstance(family, needed):
            raise WilksError(f"{option}= goes with family={needed.name!r}, not {family.name!r}.")
    if noise and not (family.quadratic or (isinstance(family, Gaussian) and noise == NoiseOptions(rescale=True))):
        raise WilksError(
            "noise_cov= and noise_precision= go with the gaussian family and its identity link. Otherwise use "
            "cluster= or serial=."
        )
    if penalty is not None and not isinstance(penalty, Firth):
        raise WilksError(
            f"penalty= takes a penalty such as wilks.Ridge(), wilks.Lasso() or wilks.Firth(), not {penalty!r}."
        )
    if penalty and not (isinstance(family, Binomial | Poisson) and family.canonical):
        raise WilksError(
            "Firth's penalty goes with family='binomial' and the logit link, or family='poisson' and the log link."
        )

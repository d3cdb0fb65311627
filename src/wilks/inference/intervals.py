"""Intervals and p-values for scalar targets, by any method. Tests and intervals always agree."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from wilks.core.arrays import Array
from wilks.errors import WilksError, unknown
from wilks.inference import ranks
from wilks.inference.analysis import Analysis
from wilks.inference.auto import choose
from wilks.inference.covariance import Covariance, covariance
from wilks.inference.hulc import Hulc
from wilks.inference.jackknife import skew_stretches, stretches
from wilks.inference.judge import Judge
from wilks.inference.multiplier import Multiplier
from wilks.inference.neyman import Neyman
from wilks.inference.profile import profile_ends, profile_fall, shoot
from wilks.inference.relative import Relative
from wilks.inference.sets import End, Ends
from wilks.inference.targets import Linear, Targets
from wilks.inference.trials import checked_draws, checked_seed
from wilks.inference.universal import Universal

JUDGES: dict[str, type[Judge]] = {
    "multiplier": Multiplier,
    "universal": Universal,
    "relative": Relative,
    "hulc": Hulc,
    "neyman": Neyman,
}
METHODS = ("auto", "jackknife", "profile", "wald", "rank", *JUDGES)
#: Where a profile is expensive to follow, a table reports p-values under this as 0.
SMALLEST_P = 1e-16


@dataclass(frozen=True)
class Method:
    """A method as the user asked for it."""

    name: str = "auto"
    cov: str | None = None
    lags: int | None = None
    seed: int = 0
    #: How many toys, multipliers or splits; None for the method's own number.
    draws: int | None = None
    #: A table's intervals are to cover all at once.
    simultaneous: bool = False

    @classmethod
    def of(
        cls,
        name: str,
        cov: str | None = None,
        lags: int | None = None,
        seed: Any = None,
        draws: int | None = None,
        *,
        simultaneous: bool = False,
    ) -> Method:
        """Check the options. Naming a covariance implies a Wald interval."""
        key = str(name).lower()
        if key not in METHODS:
            raise unknown("method", name, METHODS)
        if simultaneous and key != "multiplier":
            raise WilksError(f"simultaneous= goes with method='multiplier', not {name!r}.")
        if cov is None and lags is None:
            draws = None if draws is None else checked_draws(draws)
            return cls(key, "model" if key == "wald" else None, None, checked_seed(seed), draws, simultaneous)
        if key not in ("auto", "wald"):
            raise WilksError(f"cov= and lags= go with method='wald', not {name!r}.")
        return cls("wald", cov or "HAC", lags)

    def covariance(self, analysis: Analysis) -> Covariance:
        """The covariance behind a Wald or jackknife interval."""
        return covariance(analysis, self.cov or "jackknife", self.lags)

    def suited(self, analysis: Analysis) -> Analysis:
        """The analysis to use: these methods let a family's dispersion vary with the other parameters."""
        if not analysis.likelihood and (self.name == "profile" or str(self.cov).lower() in ("model", "observed")):
            raise WilksError(
                "This estimator is not maximum likelihood, so it has no profile and no model-based covariance. Use the "
                "default, or a sandwich such as cov='HC0'."
            )
        if analysis.shrinkage and self.name in JUDGES:
            raise WilksError(f"method={self.name!r} does not allow for a penalty's bias. Use the default, or 'wald'.")
        varies = self.name in ("profile", "universal", "neyman") or str(self.cov).lower() == "observed"
        return analysis.whole if varies else analysis


def checked_level(level: float) -> float:
    """The miscoverage that goes with a confidence level."""
    if not (isinstance(level, int | float | np.number) and 0 < level < 1):
        raise WilksError(f"level must lie between 0 and 1, such as 0.95; got {level!r}.")
    return 1 - float(level)


class Inference(NamedTuple):
    """What holds for each of m targets at every level."""

    analysis: Analysis
    targets: Targets
    estimate: Array
    se: Array
    df: Array
    method: Array
    reason: Array
    #: (m, 2): the standard error to use below and above the estimate; NaN for a profile.
    arms: Array
    #: A unit that alone determines the target, or -1.
    lone: Array
    #: The profile's degrees of freedom: 2 for the edge of a support, where the estimate errs on one side only.
    q: Array
    #: For each target whose method works by refits of other data, what does that.
    judges: dict[int, Judge]

    def ends(self, alpha: float) -> Ends:
        """The intervals that miss with probability ``alpha``."""
        targets, ends = self.targets, Ends.failed(len(self.estimate))
        ends.values[:] = self.estimate[:, None] + self.arms * [-1, 1] * -special.stdtrit(self.df, alpha / 2)[:, None]
        if len(rows := np.flatnonzero(self.method == "rank")):
            ends.values[rows] = ranks.rank_ends(
                self.analysis, targets.take(rows), (ends.values[:, 1] - self.estimate)[rows]
            )
        ends.kinds[np.isfinite(ends.values)] = End.FOUND
        limits = np.column_stack([targets.lower, targets.upper])
        beyond = ((ends.values - limits) * [-1, 1] > 0) & (self.method != "wald")[:, None]
        ends.kinds[beyond] = End.AT_BOUND
        ends.kinds[np.isinf(ends.values) & ~beyond] = End.OPEN
        ends.values[beyond] = limits[beyond]
        for q in (1, 2):
            if len(rows := np.flatnonzero((self.method == "profile") & (self.q == q))):
                ends.put(rows, profile_ends(self.analysis, targets.take(rows), self.analysis.dispersion.fall(alpha, q)))
        for row, judge in self.judges.items():
            (ends.values[row, 0], ends.kinds[row, 0]), (ends.values[row, 1], ends.kinds[row, 1]) = judge.ends(alpha)
        return ends

    def p_values(self, null: Array, known: tuple[float, Ends] | None = None) -> Array:
        """Two-sided p-values; NaN for a value outside the target's range.

        Given a level's miscoverage and ends, as a table has them, a profile is not followed past ``SMALLEST_P``.
        """
        targets, distance = self.targets, null - self.estimate
        if len(rows := np.flatnonzero(self.method == "rank")):
            distance[rows] = ranks.rank_distances(self.analysis, targets.take(rows), null[rows])
        arm = np.where(distance < 0, self.arms[:, 0], self.arms[:, 1])
        p = 2 * special.stdtr(self.df, -np.where(distance == 0, 0.0, np.abs(distance) / arm))
        inside = (null >= targets.lower) & (null <= targets.upper)
        anything = self.analysis.unidentified(targets.at(self.analysis.optimum.theta)[1])
        p[anything] = 1.0
        rows = np.flatnonzero((self.method == "profile") & inside & ~anything)
        if known and not self.analysis.optimum.objective.quadratic and len(rows):
            negligible = self._negligible(rows, null, *known)
            p[rows[negligible]], rows = 0.0, rows[~negligible]
        if len(rows):
            fall = profile_fall(self.analysis, targets.take(rows), np.arange(len(rows))[:, None], null[rows, None])
            tail = self.analysis.dispersion.p_value(fall, self.q[rows])
            # On a bound, half of all estimates are the null value itself.
            on_bound = ((null == targets.lower) | (null == targets.upper))[rows] & (distance[rows] != 0)
            p[rows] = np.where(on_bound, tail / 2, tail)
        for row, judge in self.judges.items():
            p[row] = judge.p_value(null[row, None]) if inside[row] else np.nan
        return np.where(inside, p, np.nan)

    def guarantee(self, row: int, method: Method) -> str:
        """What one target's interval promises."""
        judge = self.judges.get(row)
        return judge.guarantee if judge else guarantee(self.analysis, self.targets, self.method[row], method)

    def _negligible(self, rows: Array, null: Array, alpha: float, ends: Ends) -> Array:
        dispersion, distance = self.analysis.dispersion, (null - self.estimate)[rows]
        z, usual, smallest = (
            np.abs(distance) / self.se[rows],
            *(np.sqrt(2 * dispersion.fall(p, 1) / dispersion.value) for p in (alpha, SMALLEST_P)),
        )
        # A profile this close to a parabola at the level in use does not level off until far beyond.
        bent = np.abs(np.abs(ends.values - self.estimate[:, None]) / self.se[:, None] / usual - 1).max(1)[rows]
        negligible = (bent < 0.08 * usual / smallest) & (z > 2.5 * smallest)
        if (
            len(far := np.flatnonzero(~negligible & (z > 0.7 * smallest)))
            and not self.analysis.optimum.objective.concave
        ):
            side = np.sign(distance[far])
            reach = shoot(self.analysis, self.targets, rows[far], side, dispersion.fall(SMALLEST_P, 1), 1.0)
            negligible[far] = (null[rows[far]] - reach) * side > 0
        return negligible


def methods_for(analysis: Analysis, targets: Targets, gradients: Array, method: Method) -> tuple[Array, Array]:
    """The method to use for each target, and the reason if it is not the user's."""
    if method.name == "auto":
        return choose(analysis, targets, gradients)
    quantile = analysis.optimum.objective.rank_scores
    if method.name == "profile" and quantile:
        raise WilksError("A quantile has no likelihood to profile. Use method='rank', 'jackknife' or 'wald'.")
    if method.name == "rank" and not (quantile and isinstance(targets, Linear)):
        raise WilksError("method='rank' is for the coefficients and predictions of a fit with quantile=.")
    methods, reasons = np.full(len(targets), method.name, object), np.full(len(targets), "", object)
    if method.name == "jackknife" and analysis.likelihood:
        irregular = analysis.undetermined(gradients) | analysis.on_bound(gradients) | (analysis.whitener() is None)
        methods[irregular], reasons[irregular] = ("profile", "the jackknife needs a finite estimate inside the bounds")
    return methods, reasons


def infer(analysis: Analysis, targets: Targets, method: Method) -> Inference:
    """Standard errors, degrees of freedom and arms. Profiles wait until a level is asked for."""
    estimate, gradients = targets.at(analysis.optimum.theta)
    estimate = analysis.optimum.snapped(estimate, gradients)
    methods, reasons = methods_for(analysis, targets, gradients, method)
    m = len(targets)
    se, df, arms, lone = (
        np.full(m, np.nan),
        np.full(m, analysis.dispersion.df, float),
        np.full((m, 2), np.nan),
        np.full(m, -1),
    )
    judged = np.isin(methods, list(JUDGES))
    if len(rows := np.flatnonzero((methods == "profile") | (judged & (method.name == "auto")))):
        se[rows] = np.sqrt(covariance(analysis, "model").variance(targets.take(rows), gradients[rows]))
    if len(rows := np.flatnonzero((methods != "profile") & ~judged)):
        spread = method.covariance(analysis)
        se[rows] = np.sqrt(spread.variance(targets.take(rows), gradients[rows]))
        df[rows], lone[rows] = spread.df(gradients[rows]), spread.lone_unit(gradients[rows])
        arms[rows] = se[rows, None]
        if analysis.few_counts and method.name == "auto":
            floor = covariance(analysis, "observed").variance(targets.take(rows), gradients[rows])
            arms[rows] = np.maximum(arms[rows], np.sqrt(floor)[:, None])
        if method.name != "wald" and not analysis.shrinkage and len(rows := rows[np.isfinite(se[rows])]):
            arms[rows] *= stretches(analysis, targets.take(rows))
            if method.name == "auto":
                arms[rows] *= skew_stretches(analysis, targets.take(rows))
    if not analysis.sampling.dependent and len(rows := np.flatnonzero(methods == "rank")):
        arms[rows], df[rows] = ranks.score_errors(analysis, targets.take(rows), gradients[rows])
    edge = analysis.optimum.at_edge
    one_sided = (gradients[:, edge] != 0).any(1) & ~(gradients[:, ~edge] != 0).any(1) & (method.name == "auto")
    judges = {
        row: JUDGES[methods[row]](analysis, targets.take(np.array([row])), method)
        for row in np.flatnonzero(judged & analysis.optimum.found).tolist()
    }
    for judge in judges.values():
        if method.simultaneous and isinstance(judge, Multiplier):
            judge.together = [other for other in judges.values() if isinstance(other, Multiplier)]
    return Inference(analysis, targets, estimate, se, df, methods, reasons, arms, lone, 1 + one_sided, judges)


def guarantee(analysis: Analysis, targets: Targets, used: str, method: Method) -> str:
    """What an interval or test promises, for which target, and on what condition."""
    optimum, sampling, cov = analysis.optimum, analysis.sampling, str(method.cov).lower()
    if not optimum.found:
        return "none: the fit failed"
    if analysis.shrinkage and analysis.shrinkage.matrix.any():
        if used == "wald" and cov not in ("model", "observed"):
            return "asymptotic, for the penalised target (the fit to noiseless data), not for the true value"
        given = "" if used == "jackknife" else ", if the model is right and they are as large as the penalty expects"
        return (
            "asymptotic, for the penalised target (the fit to noiseless data); for true values only on average over "
            f"parameters or along a curve{given}"
        )
    if used in ("jackknife", "rank") or (used == "wald" and cov not in ("model", "observed")):
        serial = cov == "hac" or (used != "wald" and sampling.serial is not None)
        clustered = sampling.cluster is not None and not cov.startswith("hc")
        given = (
            "the dependence is stationary and short"
            if serial
            else f"{'clusters' if clustered else 'rows'} are independent"
        )
        return f"asymptotic, for the best-fitting value whether or not the model is right, if {given}"
    given = "the model and the stated noise are right" if "stated" in analysis.stated else "the model is right"
    given += " and rows are independent" if sampling.dependent else ""
    if analysis.exact and isinstance(targets, Linear):
        return f"exact, for the true value, if {given}, with Gaussian noise"
    irregular = analysis.few_counts or optimum.limits or optimum.at_bound.any() or not optimum.regular
    return f"{'heuristic' if irregular else 'asymptotic'}, for the true value, if {given}"


def parameter_covariance(analysis: Analysis, method: Method) -> Array:
    """The covariance of the named parameters. By default, each has the one that goes with its interval."""
    named = analysis.optimum.parameters
    targets = Linear.named(analysis.optimum, np.flatnonzero(named.free))
    model = (
        np.zeros(len(targets), bool)
        if method.cov
        else np.isin(choose(analysis, targets, targets.matrix)[0], ("profile", "neyman"))
    )
    free = covariance(analysis, "model").matrix(targets) if model.all() else method.covariance(analysis).matrix(targets)
    if model.any() and not model.all():
        free = np.where(np.outer(model, model), covariance(analysis, "model").matrix(targets), free)
    if len(free) == len(named.names):
        return free
    # Zero for a fixed parameter and NaN for a dropped one.
    matrix = 0 * np.outer(named.origin, named.origin) + 0.0
    matrix[np.ix_(named.free, named.free)] = free
    return matrix

"""Neyman's construction, ordered by the likelihood ratio as Feldman and Cousins (1998) order it."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from wilks.core.arrays import Array
from wilks.errors import Note, WilksError
from wilks.inference.judge import Inquiry, Judge, Side, crossing
from wilks.inference.runs import gathered
from wilks.inference.sets import End
from wilks.inference.targets import Linear
from wilks.inference.trials import Trials, generators, refitted

TOYS = 1999
# Statistics this close are one outcome, whatever the solver's rounding.
TIE = 1e-6


class Reference(NamedTuple):
    """A statistic's distribution, from toys or from every outcome."""

    values: Array
    chances: Array | None

    def tail(self, observed: float) -> float:
        """The chance of this much or more. Among toys the real data count as one more."""
        beyond = self.values >= observed - TIE * (1 + abs(observed))
        if self.chances is None:
            return float((1 + beyond.sum()) / (1 + len(beyond)))
        return min(float(self.chances @ beyond), 1.0)

    def cutoff(self, alpha: float) -> float:
        """The greatest value whose tail is above ``alpha``."""
        order, count = np.argsort(-self.values, kind="stable"), len(self.values)
        tails = np.arange(2, count + 2) / (count + 1) if self.chances is None else np.cumsum(self.chances[order])
        if self.chances is None and alpha < 1 / (count + 1):
            return np.inf
        return float(self.values[order[min(int(np.searchsorted(tails, alpha * (1 + 1e-12), "right")), count - 1)]])


class Calibrated(Inquiry):
    """Likelihood ratios of the real data and of data made under a hypothesis, with its best nuisance parameters."""

    #: The largest share of a batch of toys that could not be fitted.
    unfitted = 0.0

    def count_unfitted(self, share: float) -> None:
        """Take in that of a batch, which may have run elsewhere."""
        self.unfitted = max(self.unfitted, share)
        if self.unfitted > 0.01:
            text = f"Up to {self.unfitted:.0%} of the toys could not be fitted. They count as extreme, which is safe."
            self.notes["failed"] = Note("failed_refits", text)

    def ratios(self, free: Array, held: Array) -> Array:
        """Twice the fall; where the noise is estimated, as a share of the residuals' mean square."""
        df = self.analysis.dispersion.df
        falls = np.maximum(free - held, 0.0)
        return 2 * falls if np.isinf(df) else falls * df / -free

    def null(self, values: Array) -> tuple[float, Array]:
        """The real data's ratio, and their best fit with the targets at these values."""
        optimum = self.analysis.optimum
        if not self.analysis.likelihood or optimum.objective.rank_scores:
            raise WilksError("Calibration by simulation needs a fit by likelihood, not a quantile or a resistant fit.")
        fit = self.held(values, optimum.theta[None])
        fall = fit.fall[0] if fit.met[0] and (fit.converged[0] or np.isinf(fit.fall[0])) else np.nan
        return float(self.ratios(np.array(optimum.value), np.array(optimum.value - fall))), fit.theta[0]

    def measured(self, trials: Trials, count: int, values: Array, truth: Array) -> tuple[Array, Array]:
        """Each trial's ratio, and its estimate of the first target. A fit that stopped short counts where it ended."""
        start = np.tile(truth, (count, 1))
        held = self.held(values, start, trials)
        free, good = refitted(self.analysis, trials, np.where(np.isfinite(held.fall)[:, None], held.theta, start))
        ratios = self.ratios(free.at.value, self.analysis.optimum.value - held.fall)
        self.count_unfitted(float(np.mean(~(good | (ratios > 0)) | np.isnan(ratios))))
        return np.nan_to_num(ratios, nan=np.inf, posinf=np.inf), self.targets.value(free.theta, np.zeros(count, int))

    def reference(
        self, truth: Array, statistic: Callable[[Trials, int], Array], toys: int, stream: int = 0
    ) -> Reference:
        """The same seeds serve every hypothesis, so the results change smoothly from one to the next."""
        analysis, source = self.analysis, self.analysis.origin()
        if (every := source.enumerated(analysis, truth)) is not None:
            assert every.chances is not None
            return Reference(statistic(every, len(every.chances)), every.chances)

        def batch(some: slice) -> list[Array]:
            trials = source.simulated(analysis, truth, generators(self.method.seed, some, stream))
            return [statistic(trials, some.stop - some.start), np.array([self.unfitted])]

        values, unfitted = gathered(batch, self.method.draws or toys, source.size, "Toys")
        self.count_unfitted(unfitted.max())
        return Reference(values, None)


class Neyman(Calibrated, Judge):
    """A value is kept if data made under it often have as large a likelihood ratio."""

    @property
    def guarantee(self) -> str:
        analysis = self.analysis
        if analysis.optimum.objective.p == len(self.targets) or (analysis.exact and isinstance(self.targets, Linear)):
            return "exact at every sample size, for the true value, if the model is right"
        return (
            "approximate, for the true value, if the model is right; toys take the best values of the other parameters"
        )

    def _under(self, values: Array) -> tuple[float, Reference | None]:
        observed, truth = self.null(values)
        if not 0 < observed < np.inf:
            return observed, None
        return observed, self.reference(
            truth, lambda trials, count: self.measured(trials, count, values, truth)[0], TOYS
        )

    def p_value(self, values: Array) -> float:
        observed, reference = self._under(values)
        return float(np.exp(-observed)) if reference is None else reference.tail(observed)

    def ends(self, alpha: float) -> tuple[Side, Side]:
        def excess(value: float) -> float:
            observed, reference = self._under(np.array([value]))
            return np.sqrt(observed) - (
                2.0 if reference is None else np.sqrt(reference.cutoff(alpha) * (1 + TIE) + TIE)
            )

        if self.analysis.origin().enumerated(self.analysis, self.analysis.optimum.theta) is None:
            return self.searched(excess, self.estimate[0], 1e-3)
        lower, upper = self.searched(excess, self.estimate[0], 1e-6)
        return self._past_holes(excess, lower, self.targets.lower[0]), self._past_holes(
            excess, upper, self.targets.upper[0]
        )

    def _past_holes(self, excess: Callable[[float], float], end: Side, bound: float) -> Side:
        """A set for counts can go on after a gap. Its hull takes in what lies a little beyond."""
        if end[1] != End.FOUND:
            return end
        stride = np.copysign(0.03 * max(abs(end[0] - self.estimate[0]), self.step[0]), bound - end[0])
        beyond = [x for x in end[0] + stride * np.arange(10, 0, -1) if (bound - x) * stride > 0]
        inside = next((x for x in beyond if excess(x) <= 0), None)
        return end if inside is None else crossing(excess, inside, stride, bound, 1e-5)

"""The split likelihood ratio, which holds at every sample size (Wasserman, Ramdas and Balakrishnan 2020).

One part of the data gives any estimate. The other gives E, its likelihood there over its greatest under the null.
E has a mean of at most one, and so has the average over splits.
"""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from wilks.core.arrays import Array
from wilks.errors import WilksError
from wilks.inference.analysis import Analysis
from wilks.inference.judge import Judge, Side
from wilks.inference.resampling import dealt, estimates
from wilks.inference.sets import End
from wilks.inference.targets import Linear
from wilks.inference.trials import Trials, generators, refitted

SPLITS = 50
_LOG_20 = np.log(20)


class Splits(NamedTuple):
    """The evaluation parts, and the estimates from the rest."""

    #: Each row's share in the evaluation part of each split.
    weights: Array
    share: float
    theta: Array
    #: Those parts, with their weights scaled up to the whole, and their log-likelihoods at ``theta``.
    trials: Trials
    numerator: Array


def evaluation_share(dimension: int) -> float:
    """The share that makes a 95% set smallest (Dunn, Ramdas, Balakrishnan and Wasserman 2023)."""
    return float(1 - (np.sqrt(4 * dimension**2 + 8 * dimension * _LOG_20) - 2 * dimension) / (4 * _LOG_20))


def guarantee(*, certain: bool) -> str:
    """What it promises, if the null's maximum is certain or was only searched for."""
    searched = "" if certain else " and the search for the null's maximum found it"
    return f"exact at every sample size, for the true value, if the model is right{searched}"


def require_likelihood(analysis: Analysis) -> None:
    """Raise unless the objective is the log of a density of independent rows."""
    optimum, sampling, source = analysis.optimum, analysis.sampling, analysis.origin()
    if not analysis.likelihood or optimum.objective.rank_scores or analysis.penalised or not source.normalised:
        raise WilksError(
            "method='universal' needs a true likelihood: no quantile, penalty, resistant fit or weights. "
            "method='hulc' needs none."
        )
    if sampling.dependent or analysis.outside is not None or sampling.units < 2:
        raise WilksError(
            "method='universal' needs at least two rows that the model takes to be independent, and no outside "
            "measurement. Use method='relative' for dependent rows, and 'neyman' otherwise."
        )


def splits(analysis: Analysis, count: int, seed: int, dimension: int | None = None) -> Splits:
    """Two splits are the two ways round of one pair of halves. Fits given one ``dimension`` are split alike."""
    require_likelihood(analysis)
    optimum, sampling, source = analysis.optimum, analysis.sampling, analysis.origin()
    share = 0.5 if count == 2 else min(evaluation_share(dimension or optimum.objective.p), 1 - 1 / sampling.units)
    weights = np.array(
        [dealt(analysis, np.array([share, 1 - share]), rng)[0] for rng in generators(seed, slice(0, count))]
    )
    weights = np.array([weights[0], 1 - weights[0]]) if count == 2 else weights
    if not optimum.objective.p:
        theta = np.zeros((count, 0))
    elif optimum.objective.concave:
        # The optimum is unique, so the start leaves no trace in it.
        fits, good = refitted(analysis, source.reweighted(analysis, 1 - weights), np.tile(optimum.theta, (count, 1)))
        theta = np.where(good[:, None], fits.theta, np.nan)
    else:
        theta = estimates(analysis, 1 - weights, 1 - share)
    trials = source.reweighted(analysis, weights / share)
    values = trials.value(np.where(np.isnan(theta), optimum.theta, theta))
    found = Splits(weights, share, theta, trials, share * values)
    if np.isfinite(analysis.dispersion.df):
        rest = -2 * optimum.objective.value(np.nan_to_num(theta), 1 - weights)
        rows = weights @ sampling.copies()
        variance = rest / np.maximum(sampling.rows - rows - optimum.objective.p, 1)
        found = found._replace(numerator=found.numerator / variance - rows / 2 * np.log(variance))
    # Where there is no estimate, a likelihood of zero stands for one.
    return found._replace(numerator=np.where(np.isnan(found.numerator + theta.sum(1)), -np.inf, found.numerator))


def profiled(analysis: Analysis, values: Array, rows: Array) -> Array:
    """Log-likelihoods from the objective on so many rows, at the best variance if that is estimated."""
    if np.isinf(analysis.dispersion.df):
        return values
    return -rows / 2 * (np.log(np.maximum(-2 * values, 0) / rows) + 1)


def log_mean(analysis: Analysis, found: Splits, best: Array) -> float:
    """The log of the e-value, from the null's greatest objective in each of ``found.trials``."""
    denominator = profiled(analysis, found.share * best, found.weights @ analysis.sampling.copies())
    ratios = np.where(found.numerator == -np.inf, -np.inf, found.numerator - denominator)
    return float(special.logsumexp(ratios) - np.log(len(ratios)))


class Universal(Judge):
    """A null maximum that is too low would break the guarantee, so a refit that fails counts as fitting perfectly."""

    @property
    def guarantee(self) -> str:
        objective = self.analysis.optimum.objective
        certain = objective.p == len(self.targets) == 1 or (objective.concave and isinstance(self.targets, Linear))
        return guarantee(certain=certain)

    @cached_property
    def splits(self) -> Splits:
        """Shared by every target."""
        count, seed = self.method.draws or SPLITS, self.method.seed
        return self.analysis.cached(("splits", count, seed), lambda analysis: splits(analysis, count, seed))

    def log_e(self, values: Array) -> float:
        """The log of the e-value."""
        found, optimum = self.splits, self.analysis.optimum
        count = len(found.theta)
        starts = [np.tile(optimum.theta, (count, 1))]
        if not optimum.objective.concave and optimum.objective.p > len(values):
            starts += [np.where(np.isnan(found.theta), optimum.theta, found.theta)]
        fits = self.held(values, np.vstack(starts), found.trials.take(np.tile(np.arange(count), len(starts))))
        settled = (fits.met & fits.converged) | np.isinf(fits.fall)
        best = np.where(
            settled.reshape(-1, count).any(0), (optimum.value - fits.fall).reshape(-1, count).max(0), np.inf
        )
        return log_mean(self.analysis, found, best)

    def p_value(self, values: Array) -> float:
        return float(np.exp(-max(self.log_e(values), 0.0)))

    def ends(self, alpha: float) -> tuple[Side, Side]:
        def excess(value: float) -> float:
            return self.log_e(np.array([value])) + np.log(alpha)

        # With few splits the set lies round their own estimates, and may leave out that of all the data.
        theta = self.splits.theta[:2]
        inside = [self.estimate[0], *self.targets.value(np.nan_to_num(theta), np.zeros(len(theta), int))]
        if (first := next((value for value in inside if excess(value) <= 0), None)) is None:
            return (np.nan, End.FAILED), (np.nan, End.FAILED)
        return self.searched(excess, first, 1e-6)

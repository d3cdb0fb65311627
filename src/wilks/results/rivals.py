"""Tests between whole models, for where no chi-square holds: by toys, or by splitting the data."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from wilks.core.arrays import Array
from wilks.errors import Note, WilksError, warn
from wilks.inference import universal
from wilks.inference.analysis import Analysis
from wilks.inference.intervals import Method
from wilks.inference.joint import Test
from wilks.inference.neyman import TIE
from wilks.inference.runs import ALONE, spread
from wilks.inference.trials import generators, refitted
from wilks.results.state import State

TOYS = 499
_ENOUGH = 20


class Irregular(WilksError):
    """The likelihood ratio has no chi-square distribution, for the ``reason`` given."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"No chi-square holds, because {reason}. Use the default method, which needs none.")
        self.reason = reason


def irregular_test(null: State, full: State, method: Method, reason: str) -> Test:
    """By toys if the smaller model can be simulated, and otherwise by splitting."""
    q = int(full.analysis.whole.optimum.objective.p - null.analysis.whole.optimum.objective.p)
    if not (null.analysis.likelihood and full.analysis.likelihood):
        raise WilksError(f"These fits cannot be compared: {reason}, and this estimator has no likelihood ratio.")
    if q < 1:
        raise WilksError("The second fit must have more parameters than the first. Otherwise compare their aic.")
    gain, name = 2 * max(full.fitted.loglik - null.fitted.loglik, 0.0), method.name
    if name == "auto":
        try:
            null.experiments.data(null.analysis.whole, null.analysis.whole.optimum.theta, np.random.default_rng(0))
            name = "neyman"
        except WilksError:
            name, reason = "universal", f"{reason}, and the smaller model cannot be simulated"
    if name == "universal":
        p = float(np.exp(-max(log_e_values([null], [full], method)[0], 0.0)))
        promise = universal.guarantee(certain=null.analysis.whole.optimum.objective.concave)
    else:
        p, count = _by_toys(null, full, gain, method)
        promise = "approximate, if the model is right; " + (
            f"from {count:,} toys of the smaller fit" if count else "the fits are equally good"
        )
    return Test("the smaller model", gain, (q, np.inf), p, name, promise, reason)


def _by_toys(null: State, full: State, gain: float, method: Method) -> tuple[float, int]:
    """Stopping once enough toys are as extreme leaves the p-value exact (Besag and Clifford 1991)."""
    analysis, most, beyond, failed, count = null.analysis.whole, method.draws or TOYS, 0, 0, 0
    if gain < TIE:
        return 1.0, 0

    def batch(some: slice) -> list[Array]:
        drawn = (null.experiments.data(analysis, analysis.optimum.theta, rng) for rng in generators(method.seed, some))
        return [np.array([2 * (_loglik(full, data) - _loglik(null, data)) for data in drawn])]

    for toy in (toy for _, (toys,) in spread(batch, most, ALONE // 4, "Toys") for toy in toys):
        count, failed, beyond = count + 1, failed + int(np.isnan(toy)), beyond + (not toy < gain - TIE)
        if beyond == _ENOUGH:
            break
    if failed:
        text = f"{failed:,} of {count:,} toys could not be fitted. They count as extreme, which raises the p-value."
        warn([Note("failed_refits", text)])
    return beyond / count if beyond == _ENOUGH else (1 + beyond) / (1 + count), count


def _loglik(state: State, data: Any) -> float:
    """As far as the search gets, which may stop short on the ridge where two components coincide."""
    try:
        return state.experiments.estimator(state.problem.with_data(data)).loglik
    except WilksError:
        return np.nan


def log_e_values(nulls: Sequence[State], rivals: Sequence[State], method: Method) -> Array:
    """The evidence against each null. In each split, the estimate is from the rival that has the best BIC there."""
    count, dimension = (
        method.draws or universal.SPLITS,
        max(state.analysis.whole.optimum.objective.p for state in rivals),
    )
    found, scores = [universal.splits(state.analysis.whole, count, method.seed, dimension) for state in rivals], []
    for state, parts in zip(rivals, found):
        analysis, rest = state.analysis.whole, (1 - parts.weights) / (1 - parts.share)
        value = (1 - parts.share) * analysis.origin().reweighted(analysis, rest).value(np.nan_to_num(parts.theta))
        rows = (1 - parts.weights) @ analysis.sampling.copies()
        score = universal.profiled(analysis, value, rows) - parts.theta.shape[1] * np.log(np.maximum(rows, 1)) / 2
        scores.append(np.where(np.isnan(score + parts.theta.sum(1)), -np.inf, score))
    numerator = np.array([parts.numerator for parts in found])[np.argmax(scores, 0), np.arange(count)]
    parts = found[0]._replace(numerator=numerator)
    return np.array(
        [universal.log_mean(state.analysis.whole, parts, _maxima(state.analysis.whole, parts)) for state in nulls]
    )


def _maxima(analysis: Analysis, parts: universal.Splits) -> Array:
    """The greatest objective on each evaluation part; infinite where no search settles."""
    universal.require_likelihood(analysis)
    optimum, source = analysis.optimum, analysis.origin()
    trials, starts = (
        source.reweighted(analysis, parts.weights / parts.share),
        [optimum.theta + 0 * parts.weights[:, :1]],
    )
    if not optimum.objective.p:
        return trials.value(starts[0])
    if not optimum.objective.concave:
        fresh = np.array([source.estimate(analysis, weights, parts.share) for weights in parts.weights])
        starts.append(np.where(np.isnan(fresh), optimum.theta, fresh))
    fits = [refitted(analysis, trials, start)[0] for start in starts]
    return np.where(np.any([fit.converged for fit in fits], 0), np.fmax.reduce([fit.at.value for fit in fits]), np.inf)

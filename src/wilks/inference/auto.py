"""The rule that chooses a method when the user does not."""

from __future__ import annotations

import numpy as np

from wilks.core.arrays import Array
from wilks.inference import ranks
from wilks.inference.analysis import Analysis
from wilks.inference.covariance import covariance
from wilks.inference.targets import Targets

FEW_COUNTS = 10


def choose(analysis: Analysis, targets: Targets, gradients: Array) -> tuple[Array, Array]:
    """For each target, the method and the reason for it. The first line that matches wins."""
    optimum, sampling = analysis.optimum, analysis.sampling
    undetermined = analysis.undetermined(gradients)
    shrunk = analysis.shrinkage is not None and analysis.shrinkage.matrix.any()

    def no_spread() -> Array:
        robust, model = (covariance(analysis, kind).variance(targets, gradients) for kind in ("jackknife", "observed"))
        return (robust < 1e-10 * model) | (sampling.rows <= optimum.rank)

    def refit_ran_away() -> Array:
        robust, model = covariance(analysis, "jackknife"), covariance(analysis, "observed")
        largest = (robust.changes(targets) ** 2).max(0, initial=0.0)
        return (largest > 1e4 * model.variance(targets, gradients)) & (
            largest > 0.3 * robust.variance(targets, gradients)
        )

    def few_outcomes() -> bool:
        few = optimum.objective.p == 1 and bool(analysis.few_counts or optimum.at_bound.any())
        return few and analysis.source is not None and analysis.source.enumerated(analysis, optimum.theta) is not None

    rule = (
        (lambda: not analysis.likelihood, "jackknife", "the estimator has no likelihood to profile"),
        (lambda: not optimum.found, "profile", "the fit failed"),
        (
            lambda: bool(analysis.shrinkage) & ~undetermined & ~analysis.on_bound(gradients),
            "jackknife",
            "the fit is penalised, so room for its bias is added" if shrunk else "it holds even if the model is wrong",
        ),
        (lambda: analysis.penalised, "profile", "the fit is penalised"),
        (lambda: ranks.suits(analysis, targets, gradients), "rank", "it holds for a quantile of few rows"),
        (lambda: optimum.objective.rank_scores, "jackknife", "it holds even if the model is wrong"),
        (few_outcomes, "neyman", "there are few counts, and every outcome can be listed"),
        (lambda: optimum.at_edge.any(), "profile", "the support depends on a parameter"),
        (lambda: optimum.at_bound.any(), "profile", "a parameter is at its bound"),
        (lambda: undetermined & bool(optimum.limits), "profile", "the estimate is not finite"),
        (lambda: undetermined, "profile", "it is not identified"),
        (lambda: not optimum.regular, "profile", "the optimum is not a regular peak"),
        # With more coefficients than this, the profile of so few counts covers only about 90%.
        (
            lambda: analysis.few_counts and optimum.objective.p <= 2 - analysis.binary,
            "profile",
            "there are under 10 counts",
        ),
        (lambda: analysis.stated and not (sampling.dependent or analysis.event_weights), "profile", analysis.stated),
        (lambda: analysis.whitener() is None, "profile", "the optimum is not a regular peak"),
        (no_spread, "profile", "the scores have no spread"),
        (refit_ran_away, "profile", "without one of the rows there is no finite estimate"),
        (lambda: analysis.few_counts, "jackknife", "there are under 10 counts, so it is kept as wide as the profile"),
        (lambda: sampling.cluster is not None, "jackknife", "rows are clustered"),
        (lambda: sampling.serial is not None, "jackknife", "rows are dependent in time"),
        (lambda: analysis.event_weights, "jackknife", "the events have weights"),
        (lambda: True, "jackknife", "it holds even if the model is wrong"),
    )
    methods, reasons = np.full(len(gradients), "", object), np.full(len(gradients), "", object)
    undecided = np.ones(len(gradients), bool)
    for applies, method, reason in rule:
        if not undecided.any():
            break
        matched = undecided & np.asarray(applies(), bool)
        methods[matched], reasons[matched] = method, reason
        undecided &= ~matched
    return methods, reasons

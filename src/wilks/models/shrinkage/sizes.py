"""How many functions a smooth term gets, where the user does not say."""

from __future__ import annotations

import contextlib
from typing import Any, cast

import numpy as np

from wilks.core.arrays import Array
from wilks.core.penalised import Penalised
from wilks.errors import WilksError
from wilks.inference.analysis import Analysis
from wilks.models.problem import Fitted
from wilks.models.shrinkage.criteria import Working
from wilks.models.shrinkage.regression import PenalisedRegression

# A spline that uses this share of its functions is held back by their number, and not by its penalty.
_CRAMPED = 0.72
_SIEVE_SIZES = (1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 12, 14, 16, 19, 22, 26, 30, 36, 44, 54, 66, 80, 100)


def sized(problem: PenalisedRegression) -> tuple[PenalisedRegression, Fitted]:
    """Sieves get the size that predicts left-out rows best, and splines as many knots as their estimates need."""
    free = [label for label, state in sieves(problem).items() if state["free"]]
    for label in free * min(len(free), 2):
        problem = problem.resized({label: _best_size(problem, label)})
    return _grown(problem, problem.fit(), strict=False)


def for_bands(problem: PenalisedRegression, fitted: Fitted) -> tuple[PenalisedRegression, Fitted]:
    """A band must cover where the rows are sparse too. So sieves get twice their size, and splines room to spare."""
    if doubled := {label: 2 * state["size"] for label, state in sieves(problem).items()}:
        fitted = (problem := problem.resized(doubled)).fit()
    return _grown(problem, fitted, strict=True)


def sieves(problem: PenalisedRegression) -> dict[str, dict[str, Any]]:
    """What each sieve has learnt, by label."""
    return {label: state for label, state in problem.encoder.curves.items() if "basis" in state}


def _grown(problem: PenalisedRegression, fitted: Fitted, *, strict: bool) -> tuple[PenalisedRegression, Fitted]:
    while more := _cramped(problem, fitted.analysis, strict):
        fitted = (problem := problem.resized(more)).fit()
    return problem, fitted


@np.errstate(all="ignore")
def _cramped(problem: PenalisedRegression, analysis: Analysis, strict: bool) -> dict[str, int]:
    """Twice the knots for each spline whose penalty leaves most of its functions.

    Unless ``strict``, even the roughest of those must stand out from the noise.
    """
    shrinkage, more = analysis.shrinkage, {}
    assert shrinkage is not None
    signal = analysis.optimum.theta**2 * shrinkage.curvature.diagonal() / analysis.dispersion.value
    for label, state in problem.encoder.curves.items():
        mine = [t.columns for t in shrinkage.terms if label in (t.name, t.name.rpartition("[")[0]) and t.rank]
        full = [
            c
            for c in mine
            if shrinkage.edf[c].mean() > _CRAMPED and (strict or signal[c[-(len(c) // 4 + 1) :]].mean() > 1)
        ]
        most = min(state["most"], analysis.sampling.units // (3 * max(len(mine), 1)))
        if full and state["free"] and state["size"] < most and analysis.optimum.found:
            more[label] = min(2 * state["size"], most)
    return more


@np.errstate(all="ignore")
def _best_size(problem: PenalisedRegression, label: str) -> int:
    losses: dict[int, float] = {}
    usual: Any = None
    for size in _SIEVE_SIZES:
        losses[size] = np.inf
        with contextlib.suppress(WilksError):
            each, leverage = _held_out(problem.resized({label: size}).fit())
            # A row far from the others cannot be predicted by any size, and must not choose one.
            usual = leverage < max(0.3, 4 * leverage.mean()) if usual is None else usual
            losses[size] = np.nan_to_num(each[usual].sum(), nan=np.inf)
        best = min(losses, key=losses.__getitem__)
        if size >= min(problem.encoder.curves[label]["most"], max(2 * best, 16)):
            break
    return best


def _held_out(fitted: Fitted) -> tuple[Array, Array]:
    """Each row's loss and leverage; for dependent rows, the loss of all the folds as one."""
    analysis = fitted.analysis
    optimum, shrinkage = analysis.optimum, analysis.shrinkage
    assert shrinkage is not None
    if not optimum.found or optimum.limits or shrinkage.edf.sum() > analysis.sampling.rows / 2:
        raise WilksError("This size cannot be judged.")
    plain, theta = cast(Penalised, optimum.objective).plain, optimum.theta
    working = Working(plain, theta, plain.expand(theta[None]), 0 * theta, analysis.sampling, False, list)
    if analysis.sampling.dependent:
        return np.array([working.criterion("cv", shrinkage.matrix) + working.deviance(0 * theta)]), np.zeros(1)
    return working.held_out(shrinkage.matrix)

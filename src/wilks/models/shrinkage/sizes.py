"""How many functions a smooth term gets, where the user does not say."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Mapping
from typing import Any, cast

import numpy as np

from wilks.core.arrays import Array
from wilks.core.penalised import Penalised
from wilks.errors import WilksError
from wilks.inference.analysis import Analysis
from wilks.models.problem import Fitted
from wilks.models.shrinkage.criteria import Working
from wilks.models.shrinkage.regression import PenalisedRegression

#: Makes the problem with these sizes for its terms, by label.
Build = Callable[[Mapping[str, Any]], PenalisedRegression]
# A spline that uses this share of its functions is held back by their number, and not by its penalty.
_CRAMPED = 0.72
_SIEVE_SIZES = (1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 12, 14, 16, 19, 22, 26, 30, 36, 44, 54, 66, 80, 100)


def sized(build: Build) -> tuple[PenalisedRegression, Fitted]:
    """Sieves get the size that predicts left-out rows best. A cramped spline gets twice the knots."""
    sizes: dict[str, int] = {}
    problem = build(sizes)
    sieves = [label for label, state in problem.encoder.curves.items() if state["free"] and "basis" in state]
    for label in sieves * min(len(sieves), 2):
        sizes[label] = _best_size(build, sizes, label, problem.encoder.curves[label]["most"])
    problem = build(sizes) if sieves else problem
    while more := _cramped(problem, fitted := problem.fit()):
        problem = build(sizes := sizes | more)
    return problem, fitted


def _cramped(problem: PenalisedRegression, fitted: Fitted) -> dict[str, int]:
    shrinkage, more = fitted.analysis.shrinkage, {}
    assert shrinkage is not None
    for label, state in problem.encoder.curves.items():
        mine = [term for term in shrinkage.terms if term.name == label or term.name.startswith(f"{label}[")]
        used = "root" in state and any(_is_full(fitted.analysis, term.columns) for term in mine if len(term.columns))
        most = min(state["most"], problem.rows.sampling.units // (3 * len(mine)))
        if state["free"] and used and state["size"] < most and fitted.analysis.optimum.found:
            more[label] = min(2 * state["size"], most)
    return more


def _is_full(analysis: Analysis, columns: Array) -> bool:
    """Whether the penalty leaves most of a curve's functions, and even the roughest stand out from the noise."""
    shrinkage, last = analysis.shrinkage, columns[-max(len(columns) // 4, 1) :]
    assert shrinkage is not None
    strength = analysis.optimum.theta[last] ** 2 * shrinkage.curvature.diagonal()[last] / analysis.dispersion.value
    return bool(shrinkage.edf[columns].mean() > _CRAMPED and strength.mean() > 1)


@np.errstate(all="ignore")
def _best_size(build: Build, sizes: Mapping[str, int], label: str, most: int) -> int:
    losses: dict[int, float] = {}
    usual: Any = None
    for size in _SIEVE_SIZES:
        losses[size] = np.inf
        with contextlib.suppress(WilksError):
            each, leverage = _held_out(build({**sizes, label: size}).fit())
            # A row far from the others cannot be predicted by any size, and must not choose one.
            usual = leverage < max(0.3, 4 * leverage.mean()) if usual is None else usual
            losses[size] = np.nan_to_num(each[usual].sum(), nan=np.inf)
        best = min(losses, key=losses.__getitem__)
        if size >= min(most, max(2 * best, 16)):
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
        return np.array([working.criterion("cv")(shrinkage.matrix) + working.deviance(0 * theta)]), np.zeros(1)
    return working.held_out(shrinkage.matrix)

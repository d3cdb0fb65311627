"""A quadratic penalty on the parameters of any model."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from wilks.core.arrays import Array, nonzero
from wilks.core.diagnosis import settled
from wilks.core.optimum import Optimum
from wilks.core.penalised import Penalised
from wilks.errors import WilksError, listing
from wilks.inference.dispersion import Estimated
from wilks.inference.sampling import Sampling
from wilks.inference.shrinkage import Shrinkage, Term
from wilks.models.penalties import QuadraticPenalty, penalised_names
from wilks.models.problem import Fitted, Problem
from wilks.models.shrinkage.tuning import Tuner

_RULES = {"marginal": "marginal likelihood", "cv": "cross-validation", "loo": "leaving out each row"}


def rule_for(penalty: QuadraticPenalty | None, sampling: Sampling) -> str:
    """The user's rule. The marginal likelihood would take dependence between rows for signal."""
    given = penalty and penalty.strength
    return given if isinstance(given, str) else "cv" if sampling.dependent else "marginal"


def as_term(penalty: QuadraticPenalty, root: Array, rows: int) -> Term:
    """The user's penalty, given its G in the solver's coordinates."""
    columns = np.flatnonzero(root.any(0))
    root = root[root.any(1)][:, columns]
    diagonal = np.count_nonzero(root) == len(root) == len(columns)
    rank = len(root) if diagonal else np.linalg.matrix_rank(root / np.linalg.norm(root, axis=0)) if root.size else 0
    strength = None if isinstance(penalty.strength, str | None) else float(penalty.strength)
    return Term(type(penalty).__name__, columns, rows * root.T @ root, int(rank), strength)


def with_shrinkage(fitted: Fitted, optimum: Optimum, shrinkage: Shrinkage) -> Fitted:
    """A fit that was described by its plain objective, with the penalised one for inference."""
    analysis, edf, words = fitted.analysis, float(shrinkage.edf.sum()), []
    if (dispersion := analysis.dispersion).df < 1:
        dispersion = Estimated(dispersion.value, 1.0)
    if any(term.rank for term in shrinkage.terms):
        if not (first := shrinkage.terms[0]).smooth:
            amount = "components" if first.name == "Spectral" else "strength"
            words.append(f"{first.name} penalty, {amount} {shrinkage.strengths[0]:.4g}")
        if rule := shrinkage.rule:
            words.append("averaged" if rule == "average" else f"tuned by {_RULES.get(rule, rule.upper())}")
    analysis = replace(
        analysis,
        optimum=optimum,
        dispersion=dispersion,
        shrinkage=shrinkage,
        penalised=True,
        exact=False,
        joint=None,
        _cache={},
    )
    return fitted._replace(analysis=analysis, estimator=", ".join(words), statistics={**fitted.statistics, "edf": edf})


@np.errstate(all="ignore")
def penalised_fit(problem: Problem, penalty: QuadraticPenalty) -> Fitted:
    """From the plain fit, or from where its search began if it ran off."""
    first = problem.fit()
    before, sampling = first.analysis.optimum, first.analysis.sampling
    plain, named = before.objective, before.parameters
    if not plain.smooth or before.at_edge.any():
        raise WilksError("A penalty needs a likelihood with no kink or moving edge at its optimum.")
    start = before.theta if before.start is None else before.start
    own = [k for k in np.flatnonzero(named.own).tolist() if k not in named.inverted]
    places = penalised_names(penalty, named.names, {}, own)
    if held := [named.names[k] for k in places if k not in own]:
        raise WilksError(f"{listing(held)} is fixed, follows from others or may be infinite. Leave it out with on=.")
    # A parameter's size is what a column's standard deviation would be in a linear model.
    inverse = np.linalg.inv(named.basis[named.own])[:, np.cumsum(named.own)[places] - 1]
    information = np.abs(np.vecdot(inverse.T @ plain.hessian(plain.expand(start[None]))[0], inverse.T))
    root = penalty.root([named.names[k] for k in places], np.sqrt(nonzero(information) / sampling.rows))
    term, rule = as_term(penalty, root @ named.basis[places], sampling.rows), rule_for(penalty, sampling)
    centre, keys = named.locate(np.zeros(len(named.names))), [v for v in problem.observed() if v.shape == (plain.n,)]
    tuner = Tuner(
        plain, [term], sampling, np.isfinite(first.analysis.dispersion.df), lambda: keys or [np.arange(plain.n)], centre
    )
    working, strengths, matrix = tuner.tuned(start, rule)
    optimum = settled(Penalised(plain, matrix, centre), named, tuner.solution(working.theta, matrix))
    working = tuner.at(optimum.theta)
    shrinkage = tuner.shrinkage(working, strengths, matrix, rule * (term.strength is None))
    view = replace(optimum, objective=plain, at=working.at, edf=float(shrinkage.edf.sum()))
    return with_shrinkage(problem.described(view, first), optimum, shrinkage)

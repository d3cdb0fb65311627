"""The kinds of residual."""

from __future__ import annotations

import numpy as np

from wilks.core.arrays import Array
from wilks.core.objective import weighted
from wilks.errors import unknown
from wilks.inference.analysis import Analysis
from wilks.inference.influence import leverage
from wilks.inference.row_sums import LONE
from wilks.models.problem import ResponseProblem

KINDS = ("response", "pearson", "deviance", "standardised")


def residuals(problem: ResponseProblem, analysis: Analysis, kind: str) -> Array:
    """One value for each row that was fitted."""
    optimum, family = analysis.optimum, problem.family
    kinds = KINDS if family else KINDS[:1]
    if (kind := str(kind).lower().replace("ized", "ised")) not in kinds:
        raise unknown("kind of residual for this model named", kind, kinds)
    eta = problem.index(optimum)
    if kind == "response" or family is None:
        return problem.y - problem.mean(eta)
    pearson = problem.pearson(optimum)
    if kind == "standardised":
        h = leverage(analysis)
        return np.where(h < LONE, pearson / np.sqrt(analysis.dispersion.value * (1 - h)), np.nan)
    if kind == "deviance" and problem.noise is None:
        pearson = np.sign(pearson) * np.sqrt(
            np.maximum(weighted(family.deviance(problem.y, eta), problem.precision), 0)
        )
    return pearson * np.sqrt(problem.rows.scale if problem.noise else 1.0)

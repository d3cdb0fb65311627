"""Spectral cut-off and weighting, as a diagonal penalty on the principal components."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from wilks.core.arrays import Array
from wilks.errors import WilksError
from wilks.models.penalties import Spectral
from wilks.models.shrinkage.criteria import Working
from wilks.models.shrinkage.tuning import Tuner

# A penalty this many times the largest curvature removes a component to the last digit.
_CUT = 1e16


def components(gram: Array, places: list[int]) -> tuple[Array, Array]:
    """The matrix that turns the columns at these places into their principal components, largest first.

    With it come the places of those that are nothing but rounding.
    """
    if not places:
        raise WilksError("Spectral has no column to work on. Add predictors that vary.")
    block, turn = np.ix_(places, places), np.eye(len(gram))
    size = np.sqrt(gram.diagonal()[places])
    values, axes = np.linalg.eigh(gram[block] / size / size[:, None])
    turn[block] = axes[:, ::-1] / size[:, None]
    return turn, np.array(places)[values[::-1] < 1e-12 * values[-1]]


def tuned(tuner: Tuner, start: Array, asked: Spectral) -> tuple[Working, Array, Array, str]:
    """As `Tuner.tuned`, and the rule that was used. The first strength is the sum of the components' weights."""
    (term, *others), working = tuner.terms, tuner.at(start)
    sizes = working.curvature.diagonal()[term.columns]
    seen = int((sizes > 1e-12 * sizes.max()).sum())

    def fitted(given: Array) -> tuple[Working, Array, Array]:
        weights = np.pad(given[:seen], (0, len(sizes) - len(given[:seen])))
        matrix = np.diag(np.where(weights > 0, sizes * (1 / weights - 1), _CUT * sizes.max()))
        fixed = term._replace(matrix=matrix, rank=int((weights < 1).sum()), strength=1.0)
        found, strengths, penalty = replace(tuner, terms=[fixed, *others]).tuned(start, "marginal")
        return found, np.r_[weights.sum(), strengths[1:]], penalty

    if asked.keep is not None or asked.weights is not None:
        given = np.ones(asked.keep) if asked.keep is not None else np.ravel(asked.weights).astype(float)  # type: ignore[arg-type]
        if len(given) > len(sizes):
            raise WilksError(f"There are only {len(sizes)} components, and Spectral was given {len(given)}.")
        return *fitted(given), ""
    rule, most = str(asked.strength or "cv"), min(seen, int(0.8 * tuner.sampling.rows) - 1)
    counts = np.unique(np.r_[: min(most, 40) + 1, np.geomspace(1, max(most, 1), 40).round()]).astype(int)
    best = min(max(most // 4, 1), 5)
    for _ in range(1 if tuner.plain.quadratic else 3):
        near = tuner.at(tuner.solution(start, fitted(np.ones(best))[2]).theta[0])
        best = min(counts, key=lambda count: near.criterion(rule, fitted(np.ones(count))[2]))
    return *fitted(np.ones(best)), rule

"""How far a response is from its fitted distributions: the features of each row's place in its own."""

from __future__ import annotations

import numpy as np

from wilks.core.arrays import Array, Rows, blocks, total
from wilks.distributions.stable import between
from wilks.errors import WilksError
from wilks.inference.goodness import TERMS, Discrepancy, from_rows, smooth_features
from wilks.models.laws import Law
from wilks.models.problem import Fitted, ResponseProblem

_MOST_ROWS = 1000


def response_discrepancy(problem: ResponseProblem, fitted: Fitted) -> Discrepancy:
    """The scores are those of the dispersion, if it was estimated, and then of the coefficients."""
    law, analysis, sampling = Law(problem, "goodness()"), fitted.analysis, problem.rows.sampling
    eta, gradients = problem.new_rows(analysis.optimum, None).targets.at(analysis.optimum.theta)
    x, alpha = gradients[:, ~analysis.held], law.dispersion(fitted, problem)
    if problem.noise and law.dispersed and not alpha > 1e-24 * np.mean(law.y**2 * law.size):
        raise WilksError("The model fits exactly, so there is no noise whose distribution could be tested.")
    law.dispersed &= alpha > 0
    weights = np.ones(len(eta)) if law.weights is None else law.weights

    def described(rows: Rows, edges: Array | None) -> tuple[Array, Array]:
        """Features, the scores of α and η, and the log probability: of each response, or of the cells in ``edges``."""
        model, stencil = law.distribution, law.stencil(eta[rows], alpha, law.size[rows])
        points = stencil.points(1)
        v = law.values(points[..., :1], points[..., 1:] if law.dispersed else alpha, law.size[rows, None])
        if edges is None:
            y = law.y[rows, None]
            logs, centre = model.log_density(y, *v), law.values(eta[rows, None], alpha, law.size[rows, None])
            places = [np.exp(model.tails(end, *centre)[0]) for end in ([y - 1, y] if model.discrete else [y])]
        else:
            below, above = model.tails(edges, *v)
            logs = between((below[..., :-1], above[..., :-1]), (below[..., 1:], above[..., 1:]))
            places = [np.exp(below[0, :, :-1]), np.exp(below[0, :, 1:])]
        scores = np.nan_to_num(stencil.slopes(logs[1:] - logs[0])[0][::-1], posinf=0, neginf=0).transpose(1, 2, 0)
        return np.concatenate([smooth_features(*places) / np.sqrt(weights.sum()), scores], -1), logs[0]

    def terms(rows: slice) -> Array:
        found = described(rows, None)[0][:, 0]
        return np.hstack([found[:, :-1], found[:, -1:] * x[rows]])

    if sampling.dependent or (problem.rows.relative is not None and not problem.noise):
        each = np.vstack([terms(rows) for rows in blocks(len(eta))])
        return Discrepancy("Anderson-Darling", TERMS, weights @ each, *from_rows(each, TERMS, law.weights, sampling))

    (observed,) = total(lambda rows: [weights[rows] @ terms(rows)], blocks(len(eta)))
    rows, shares = np.arange(len(eta)), weights
    if len(rows) > (most := max(_MOST_ROWS, 10 * x.shape[1])):
        order = np.lexsort([law.size, eta])
        rows = order[np.searchsorted(np.cumsum(weights[order]), (np.arange(most) + 0.5) / most * weights.sum())]
        shares = np.full(most, weights.sum() / most)
    cells, logs = described(rows, law.cell_edges(eta[rows, None], alpha, law.size[rows, None]))
    each, x = (cells.mT * (np.exp(logs) * shares[:, None])[:, None]) @ cells, x[rows]
    mixed = each[:, :-1, -1].T @ x
    products = np.block([[each.sum(0)[:-1, :-1], mixed], [mixed.T, (x.T * each[:, -1, -1]) @ x]])
    return Discrepancy("Anderson-Darling", TERMS, observed, products, products)

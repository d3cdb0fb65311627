"""How far the directions and the link could be from the truth, allowing for the estimation of each other."""

from __future__ import annotations

import numpy as np

from wilks.core.arrays import Array, blocks
from wilks.core.design import Design
from wilks.inference.analysis import Analysis
from wilks.results.least_squares import least_squares
from wilks.semiparametric.index.ridge import Fitted, Ridge, complement, jacobian
from wilks.semiparametric.index.sample import Sample

#: The step of differences in an index, whose standard deviation is 1.
STEP = 1e-4
_BLOCK = 4096
_MOST_LEVERAGE = 0.95


def _left_out(fit: Fitted, rows: slice, inverse: Array, terms: Array) -> Array:
    """The residuals of some rows, had each been left out of the regression on these terms."""
    leverage = fit.weights[rows] * (inverse @ terms * terms).sum(0)
    return fit.residuals[rows] / (1 - np.minimum(leverage, _MOST_LEVERAGE))


def linearised(sample: Sample, fit: Fitted, named: Array) -> Analysis:
    """A regression with the sandwich of the directions. ``named`` maps their tilts to the parameters.

    Its columns are ``g'(t) (z - E[z | t])``. The bread is the observed curvature: the expected one counts the noise
    in g' as information, and holds only if the model is right.
    """
    ridge, e, root_weights = fit.ridge, fit.residuals, np.sqrt(fit.weights)
    t, rest = ridge.directions @ sample.z, complement(ridge.directions) @ sample.z
    moves = jacobian(fit.slopes, rest)
    weighted = moves * fit.weights
    shared, curvature = fit.columns.back(weighted), weighted @ moves.T
    for a, places in enumerate(blocks(len(moves), len(rest))):
        for step in (STEP, -STEP):
            columns = ridge.basis.at(t + step * np.eye(len(t))[:, [a]])
            weighted = rest * (fit.weights * e / (2 * step))
            shared[:, places] -= columns.back(weighted)
            curvature[places] -= weighted @ jacobian(columns.curve(ridge.coefficients)[1], rest).T
    explained, left = fit.inverse @ shared, np.empty(sample.n)
    curvature = (curvature + curvature.T) / 2 - shared.T @ explained
    for rows in blocks(sample.n, _BLOCK):
        dense = ridge.basis.at(t[:, rows]).dense()
        moves[:, rows] -= explained.T @ dense
        left[rows] = _left_out(fit, rows, fit.inverse, dense) * root_weights[rows]
    moves *= root_weights
    root = np.linalg.cholesky(moves @ moves.T)
    design = Design.of(sample.restored(np.linalg.inv(root) @ moves))
    return least_squares(design, sample.restored(left), sample.rows, named @ np.linalg.solve(curvature, root))


class Surface:
    """The joint error of the link and the directions. It includes the bias that the penalty expects (Wahba 1983)."""

    def __init__(self, sample: Sample, fit: Fitted) -> None:
        self._ridge: Ridge = fit.ridge
        self._others, parts = complement(fit.ridge.directions), blocks(sample.n, _BLOCK)
        halves = (self._terms(sample.z[:, rows]) * np.sqrt(fit.weights[rows]) for rows in parts)
        gram = sum(half @ half.T for half in halves)
        penalty = np.pad(fit.penalty, (0, fit.slopes.shape[0] * len(self._others)))
        inverse = np.linalg.inv(gram + penalty + 1e-12 * sample.n * np.eye(len(penalty)))
        meat, cluster = fit.noise * penalty, sample.rows.sampling.cluster
        sums = np.zeros((0 if cluster is None else cluster.max() + 1, len(penalty)))
        for rows in parts:
            terms = self._terms(sample.z[:, rows])
            scores = terms * (fit.weights[rows] * _left_out(fit, rows, inverse, terms))
            if cluster is None:
                meat += scores @ scores.T
            else:
                np.add.at(sums, cluster[sample.order[rows]], scores.T)
        variances, axes = np.linalg.eigh(meat + sums.T @ sums * len(sums) / (len(sums) - 1))
        self._root = (axes * np.sqrt(np.maximum(variances, 0))).T @ inverse
        self.df = sample.rows.sampling.units - 1

    def _terms(self, z: Array) -> Array:
        columns = self._ridge.basis.at(self._ridge.directions @ z)
        return np.vstack([columns.dense(), jacobian(columns.curve(self._ridge.coefficients)[1], self._others @ z)])

    def se(self, z: Array) -> Array:
        """That of the fit at each point."""
        found = np.empty(z.shape[1])
        for rows in blocks(len(found), _BLOCK):
            found[rows] = np.linalg.norm(self._root @ self._terms(z[:, rows]), axis=0)
        return found

    def gradient_covariance(self, z: Array) -> Array:
        """(points, d, d), for a modest number of points."""
        steps = STEP * np.eye(len(z))[..., None]
        slopes = np.array([self._root @ (self._terms(z + step) - self._terms(z - step)) for step in steps])
        slopes = np.ascontiguousarray(slopes.transpose(2, 0, 1)) / (2 * STEP)
        return slopes @ slopes.mT

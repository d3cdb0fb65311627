"""The default learner of `partially_linear`: one regression of the outcome and the treatments on the same features.

With the same features and penalty for all, the noise in the predictions does not bias the coefficient. Only the
product of what the features miss does. So this learner smooths less than one would to predict.
"""

from __future__ import annotations

import numpy as np

from wilks.core.arrays import Array, blocks, nonzero
from wilks.learning.learners import Sample
from wilks.learning.named import Units
from wilks.semiparametric.tails import Tails
from wilks.semiparametric.terms import search, settled

# Terms are chosen on at most this many rows and cells, and steps are placed on ten times the rows.
_SEARCH_ROWS, _SEARCH_CELLS = 20_000, 4_000_000
_SLOPE_ROWS, _MOST_TURNED = 200, 30
_PENALTIES = np.logspace(-9, 2, 45)
# The penalty is this many places below the best for prediction, a factor of 18.
_UNDERSMOOTHING = 5
_SLIGHT = 1e-4


class Sieve:
    """Searched terms, which take no penalty, beside Gaussian bumps along the directions in which those vary most.

    The sample's rows must be in random order, and its ``y`` has a column for each response.
    """

    def __init__(self, sample: Sample) -> None:
        n, self.units = len(sample.x), Units("net", sample.x, sample.y)
        x, y = self.units.columns(sample.x), self.units.response(sample.y)
        x = x if x.size else np.zeros((n, 1))
        self.tails = Tails(x)
        x = self.tails.shortened(x)
        root = np.ones(n) if sample.weights is None else np.sqrt(sample.weights / sample.weights.mean())
        p, some = x.shape[1] + len(self.tails.columns), slice(min(_SEARCH_ROWS, _SEARCH_CELLS // x.shape[1]))
        self.indices = _indices(x[some], y[some])
        wide, most = self._widened(x[: 10 * some.stop]), int(min(n / 8, 2.5 * n**0.4, 150))
        caution = len(x[some]) / n
        self.terms = search(wide[some], y[some], root[some], p * (2 * p <= len(x[some])), most, caution)
        self.terms = settled(self.terms, wide, y[: len(wide)], root[: len(wide)])
        self.metric = self._metric(x[some], y[some])
        self.centres = x[: int(min(5 * n**0.5, n / 3, 300))] @ self.metric
        self.slopes, self.whitener = self._ridge(x, y, root)

    def predict(self, x: Array) -> tuple[Array, Array]:
        """Each response's mean, as (rows, responses); and each row's variance of prediction over that of the noise."""
        x = self.units.columns(x) if self.units.varying.any() else np.zeros((len(x), 1))
        x = self.tails.shortened(x)
        means, variances = np.empty((len(x), self.slopes.shape[1])), np.empty(len(x))
        for rows in blocks(len(x)):
            features = self._features(x[rows]).T
            means[rows], variances[rows] = features @ self.slopes, np.square(features @ self.whitener).sum(1)
        return self.units.restored(means), variances

    def _widened(self, x: Array) -> Array:
        return np.c_[x, self.tails.restored(x), x @ self.indices]

    def _features(self, x: Array) -> Array:
        z = x @ self.metric
        bumps = self.centres @ z.T - 0.5 * np.vecdot(z, z) - 0.5 * np.vecdot(self.centres, self.centres)[:, None]
        bumps = np.exp(np.maximum(bumps, -30, out=bumps), out=bumps)
        return np.vstack([self.terms(self._widened(x)), bumps, x.T * (0.5 / x.shape[1] ** 0.5)])

    def _metric(self, x: Array, y: Array) -> Array:
        """A map under which distance counts most where the terms' fit departs most from a plane."""
        values, p = self.terms(self._widened(x)), x.shape[1]
        gram = values @ values.T
        slopes = np.linalg.solve(gram + 1e-10 * np.diag(nonzero(gram.diagonal())), values @ y)
        left = y - values.T @ slopes
        slopes = slopes @ np.linalg.inv(np.linalg.cholesky(left.T @ left / len(y) + 1e-4 * np.eye(y.shape[1]))).T
        uses = np.bincount(self.terms.atoms.column, minlength=p)[:p]
        turned, few = np.sort(np.argsort(-uses, kind="stable")[:_MOST_TURNED]), x[:_SLOPE_ROWS]
        # Each row takes another's value in one column, which stays within the values that the column can have.
        moved, gaps = np.tile(few, (len(turned) + 1, 1, 1)), (np.roll(few, 1, axis=0) - few).T[turned]
        gaps = np.clip(gaps, -0.5, 0.5)
        moved[1 + np.arange(len(turned)), :, turned] += gaps
        fits = (self.terms(self._widened(moved.reshape(-1, p))).T @ slopes).reshape(len(moved), len(few), -1)
        changes, gaps = (fits[1:] - fits[0]) * np.sign(gaps)[..., None], np.abs(gaps)[..., None]
        lines = gaps * (changes * gaps).sum(1, keepdims=True) / nonzero((gaps * gaps).sum(1, keepdims=True))
        changes = (changes - lines).reshape(len(turned), -1)
        sizes, axes = np.linalg.eigh(changes @ changes.T)
        metric = np.eye(p)[:, turned] @ axes * np.sqrt(np.maximum(sizes, 0) + 1e-12)
        spread = (x @ metric).var(0)
        dimension = spread.sum() ** 2 / (spread @ spread or 1.0)
        return metric * np.sqrt(1 + 10 / (dimension or 1.0) ** 2) / (np.sqrt(spread.sum()) or 1.0)

    def _ridge(self, x: Array, y: Array, root: Array) -> tuple[Array, Array]:
        """The slopes and a root of their covariance. The bumps' penalty is well under that which would predict best."""
        n, k, q = len(x), len(self.terms.factors), y.shape[1]
        parts = (np.vstack([self._features(x[rows]), y[rows].T]) * root[rows] for rows in blocks(n))
        gram: Array = sum(part @ part.T for part in parts)  # type: ignore[assignment]
        scale = nonzero(np.sqrt(gram.diagonal()[:k]))
        own = np.linalg.inv(np.linalg.cholesky(gram[:k, :k] / scale / scale[:, None] + 1e-11 * np.eye(k))) / scale
        first = own.T @ (own @ gram[:k, k:])
        rest = gram[k:, k:] - gram[k:, :k] @ first
        sizes, axes = np.linalg.eigh(rest[:-q, :-q])
        sizes, overlap = np.maximum(sizes, 0), axes.T @ rest[:-q, -q:]
        inverse = 1 / (sizes + n * _PENALTIES[:, None])
        edf = inverse @ sizes
        left = rest[-q:, -q:] - (overlap.T * (inverse * (2 - sizes * inverse))[:, None]) @ overlap
        score = np.linalg.slogdet(left + 1e-9 * n * np.eye(q))[1] - 2 * q * np.log(np.maximum(n - k - edf, 1e-3))
        # In few dimensions only a vanishing penalty would give the usual flexibility, and the fit would swing.
        usual = max((edf > min(2 * n**0.5, n / 10)).sum(), np.searchsorted(_PENALTIES, _SLIGHT / n))
        chosen = inverse[min(max(min(score.argmin() - _UNDERSMOOTHING, usual), (edf > n / 4).sum()), len(edf) - 1)]
        axes, start = np.vstack([-first[:, :-q] @ axes, axes]), ((0, len(axes)), (0, 0))
        slopes = np.pad(first[:, -q:], start) + axes @ (chosen[:, None] * overlap)
        return slopes, np.c_[np.pad(own.T, start), axes * np.sqrt(chosen)]


def _indices(x: Array, y: Array) -> Array:
    """The direction of each response's linear fit, since many functions bend along it."""
    n, p = x.shape
    if not 2 <= p <= n / 8:
        return np.zeros((p, 0))
    x = x - x.mean(0)
    slopes = np.linalg.solve(x.T @ x + 1e-6 * n * np.eye(p), x.T @ y[:, :3])
    return slopes / nonzero((x @ slopes).std(0))

"""Where to start from, and the best fit of each dimension in turn."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from wilks.core.arrays import Array, nonzero
from wilks.semiparametric.index.bases import squared_distances
from wilks.semiparametric.index.ridge import Fitted, complement, orthonormal, refined, trust, tuned

#: Starts are tried on this many rows, and then on more until the new direction stands out.
_ROWS = (1500, 6000, 24_000)
_MOST_REFINED = 3
_SLICES = 8
_BLIND = 600


def _leading(matrix: Array) -> Array:
    """The eigenvectors as rows, from the largest eigenvalue in size."""
    values, vectors = np.linalg.eigh(matrix)
    return vectors.T[np.argsort(-np.abs(values))]


def _gradients(z: Array, y: Array, centres: int) -> Array:
    """The mean outer product of local slopes, in windows that narrow along it (Xia, Tong, Li and Zhu 2002).

    Unlike the mean slope, it does not vanish for a symmetric link.
    """
    z, y = z[:, : 16 * centres], y[: 16 * centres]
    (d, n), terms = z.shape, np.vstack([np.ones(len(y)), z])
    (first, second), places = np.triu_indices(d + 1), np.empty((d + 1, d + 1), np.intp)
    places[first, second] = places[second, first] = np.arange(len(first))
    products, metric = np.vstack([*(terms[k] * terms[k:] for k in range(d + 1)), terms * y]), np.eye(d)
    for share, floor in ((0.3, 0.15), (0.2, 0.04), (0.12, 0.0)):
        seen = np.linalg.cholesky(metric).T @ z
        distances, near = squared_distances(seen[:, :centres], seen), min(max(int(share * n), 5 * d), n - 1)
        reach = np.partition(distances, near, axis=1)[:, [near]] + 1e-6
        sums = np.maximum(1 - distances / reach, 0) @ products.T
        moments = sums.take(places, 1)
        moments[:, 1:, 1:] += 0.01 * moments[:, :1, :1] * np.eye(d)
        slopes = np.linalg.solve(moments, sums[:, len(first) :, None])[:, 1:, 0]
        outer = slopes.T @ slopes
        metric = outer / (np.linalg.norm(outer) or 1.0) + floor * np.eye(d)
    return outer


def _slices(z: Array, y: Array) -> Array:
    """How the columns' mean and covariance change between slices of the response (Li and Wang 2007)."""
    member = np.searchsorted(np.sort(y)[np.arange(1, _SLICES) * len(y) // _SLICES] + 1e-9, y)
    between, within = np.zeros((2, len(z), len(z)))
    for part in (z[:, member == k] for k in range(_SLICES)):
        if count := part.shape[1]:
            mean, excess = part.mean(1), part @ part.T / count - np.eye(len(z))
            between += count / len(y) * np.outer(mean, mean)
            within += count / len(y) * excess @ excess
    return within + between @ between + between.trace() * between


def _starts(z: Array, y: Array, rows: int, before: Fitted | None) -> list[Array]:
    """Sets of directions: those found ``before`` with one more, and sets that owe nothing to them."""
    known = np.zeros((0, len(z))) if before is None else before.ridge.directions
    k, weights, centred = len(known) + 1, trust(z), y - y.mean()
    slope = z @ (weights * centred) / len(y)
    bend = (z * (weights * (centred - slope @ z))) @ z.T
    gradients = _gradients(z, y, 40 if k == 1 and len(y) > 4 * _ROWS[0] else 100)
    fresh = [_leading(matrix) for matrix in (gradients, _slices(z[:, :rows], y[:rows]), bend)]
    if before is None:
        return [orthonormal(one[None]) for one in (slope, *(axes[0] for axes in fresh), fresh[2][1]) if one.any()]
    rest = (others := complement(known)) @ z
    weighted = rest * (weights * before.residuals)
    # A missing direction leaves a bend of its own in the residuals, or one that it shares with a known direction.
    own = _leading(weighted @ rest.T)[0]
    shared = weighted @ np.vstack([known @ z, before.slopes / (before.slopes.std() or 1.0)]).T
    added = [own, _leading(shared @ shared.T)[0], _leading(others @ gradients @ others.T)[0]]
    return [*(np.vstack([known, one @ others]) for one in added), *(axes[:k] for axes in fresh)]


def alike(first: Array, second: Array) -> bool:
    """Whether two spans are within about 20 degrees."""
    return bool(len(first) - ((first @ second.T) ** 2).sum() < 0.12)


def _screened(z: Array, y: Array, starts: Array) -> tuple[Array, Array]:
    """Single directions from the best to the worst, and the error of a step function along each."""
    bins, places = 12 + len(y) // 100, np.arange(len(starts))[:, None]
    cell = (np.clip((starts @ z + 2.5) * (bins / 5), 0, bins - 1).astype(np.intp) + bins * places).ravel()
    counts, sums = (np.bincount(cell, values, bins * len(starts)) for values in (None, np.tile(y, len(starts))))
    errors = (y @ y - (sums**2 / np.maximum(counts, 1)).reshape(-1, bins).sum(1)) / (len(y) - bins)
    order = np.argsort(errors, kind="stable")
    return starts[order], errors[order]


def _best(z: Array, y: Array, starts: list[Array], baseline: float) -> Fitted:
    """Refine the most promising of the starts that differ."""
    if len(starts[0]) == 1:
        directions, errors = _screened(z, y, np.vstack(starts))
        ranked = list(zip(errors, directions[:, None]))
    else:
        ranked = sorted(((tuned(z, y, start).score, start) for start in starts), key=lambda pair: pair[0])
    found: list[Fitted] = []
    tried: list[Array] = []
    for error, start in ranked:
        best = min(found, key=lambda fit: fit.score, default=None)
        hopeless = best and _stands_out(best, baseline) and baseline - error < 0.3 * (baseline - best.score)
        if hopeless or len(found) == _MOST_REFINED:
            break
        if not any(alike(start, other) for other in tried):
            found.append(refined(z, y, tuned(z, y, start), steps=12, tolerance=1 + start.size / 4))
            tried += [start, found[-1].ridge.directions]
    return min(found, key=lambda fit: fit.score)


def _stands_out(fit: Fitted, baseline: float) -> bool:
    return len(fit.residuals) * (baseline / fit.score - 1) > 50 + 5 * fit.ridge.directions.size


def searched(z: Array, y: Array, before: Fitted | None = None) -> Fitted:
    """A fit with one more direction than ``before``, near its optimum."""
    if (1 if before is None else len(before.slopes) + 1) == len(z):
        return tuned(z, y, np.eye(len(z)), True)
    for rows in _ROWS:
        left = y[:rows] - y.mean() if before is None else before.residuals[:rows]
        baseline = float(trust(z[:, :rows]) @ left**2) / len(left)
        fit = _best(z[:, :rows], y[:rows], _starts(z, y, rows, before), baseline)
        if before is None and rows == _ROWS[0] and not _stands_out(fit, baseline):
            # A link that oscillates leaves no trace in moments. The rows themselves point every way.
            blind = z[:, :_BLIND].T / nonzero(np.linalg.norm(z[:, :_BLIND], axis=0))[:, None]
            fit = min(fit, _best(z[:, :rows], y[:rows], list(blind[:, None]), baseline), key=lambda fit: fit.score)
        if rows >= len(y) or _stands_out(fit, baseline):
            break
    return tuned(z, y, fit.ridge.directions, True)


def ladder(z: Array, y: Array, tolerance: float = 1e-3, steps: int = 60) -> Iterator[Fitted]:
    """The fits of dimension 1, 2 and so on."""
    fit = None
    for _ in z:
        yield (fit := refined(z, y, searched(z, y, fit), steps=steps, tolerance=tolerance, fine=True))

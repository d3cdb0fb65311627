"""The lasso of a quadratic: minimise ``b'Gb / 2 - c'b + Σ limits_j |b_j|``.

Once the signs are known the answer is one linear solve, and along a path they rarely change. Where many do,
scikit-learn's coordinate descent finds them first.
"""

from __future__ import annotations

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from wilks.core.arrays import Array
from wilks.core.settings import overheard
from wilks.sparse.sample import solved
from wilks.sparse.shapes import Shape

_FEW_ROUNDS = 12
_SHARES = 0.5 ** np.arange(6)
_LEAPS = 2.0 ** np.arange(-4, 7)[:, None]


def lasso(gram: Array, c: Array, limits: Array, start: Array) -> Array:
    """The minimum, for a positive definite ``gram``."""
    found, done = _by_signs(gram, c, limits, start, _FEW_ROUNDS)
    if done:
        return found
    return _by_signs(gram, c, limits, _by_coordinates(gram, c, limits, found), 20 + 2 * len(c))[0]


def _by_signs(gram: Array, c: Array, limits: Array, b: Array, rounds: int) -> tuple[Array, bool]:
    """An active-set search (Osborne, Presnell and Turlach 2000), and whether it finished. No step goes uphill."""
    signs, free, settled = np.sign(b), limits == 0, True
    for turn in range(rounds):
        if settled:
            pull = c - gram @ b
            enters = (signs == 0) & ~free & (np.abs(pull) > limits * (1 + 1e-10) + 1e-14)
            if turn and not enters.any():
                return b, True
            signs[enters] = np.sign(pull[enters])
        active = np.flatnonzero((signs != 0) | free)
        if (part := solved(gram.take(active, 0).take(active, 1), (c - limits * signs)[active])) is None:
            break
        target = np.zeros(len(b))
        target[active] = part
        crossed = np.flatnonzero((target * signs < 0) & ~free)
        if settled := not len(crossed):
            b = target
            continue
        share = b[crossed] / (b[crossed] - target[crossed])
        # Going past the first crossing, with each coefficient held at zero once it gets there, may be better still.
        sizes = np.concatenate([[share.min()], np.maximum(_SHARES, share.min())])[:, None]
        points, held = b + sizes * (target - b), share <= sizes
        points[:, crossed] *= ~held
        steps = points - b
        best = ((steps @ gram / 2 + (gram @ b - c + limits * signs)) * steps).sum(1).argmin()
        b, signs[crossed[held[best]]] = points[best], 0.0
    return b, False


def _by_coordinates(gram: Array, c: Array, limits: Array, b: Array) -> Array:
    """Nearly the minimum. scikit-learn wants rows and one limit, so the rows are those of a Cholesky factor."""
    from sklearn.linear_model import lasso_path

    free = limits <= 1e-6 * limits.max()
    order, k = np.argsort(~free, kind="stable"), int(free.sum())
    try:
        root = cholesky(gram[order][:, order], check_finite=False)
    except np.linalg.LinAlgError:
        return b
    y, rest, b = solve_triangular(root, c[order], trans="T"), order[k:], b.copy()
    if len(rest):
        # With the unpenalised columns first, the last rows of the factor are free of them.
        x, start = np.asfortranarray(root[k:, k:] / limits[rest]), b[rest] * limits[rest]
        with overheard():  # it need not converge
            path = lasso_path(x, y[k:], alphas=[1 / len(x)], coef_init=start, precompute=False, tol=1e-6, max_iter=100)
        b[rest] = path[1][:, 0] / limits[rest]
    if k:
        b[order[:k]] = solve_triangular(root[:k, :k], y[:k] - root[:k, k:] @ b[rest])
    return b


def leap(gram: Array, c: Array, shape: Shape, penalised: Array, before: Array, b: Array) -> Array:
    """A better point than ``b`` under a concave penalty, which lassos of its tangents approach only slowly.

    The direction is Newton's. Where the objective is not convex, it is that of the last step, from ``before``.
    """
    active = np.flatnonzero(b)
    gram, c, at, penalised = gram[active][:, active], c[active], b[active], penalised[active]
    pull = c - gram @ at - penalised * np.sign(at) * shape.slope(np.abs(at))
    direction = solved(gram - np.diag(penalised * shape.bend(np.abs(at))), pull)
    points = np.vstack([at + _LEAPS * (at - before[active] if direction is None else direction), at])
    points[(points * at < 0) & penalised] = 0.0
    steps = points - at
    costs = ((steps @ gram / 2 + (gram @ at - c)) * steps).sum(1)
    costs += (shape.value(np.abs(points)) - shape.value(np.abs(at))) @ penalised
    found = np.zeros(len(b))
    found[active] = points[costs.argmin()]
    return found

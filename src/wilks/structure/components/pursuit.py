"""Finding non-Gaussian directions in whitened rows y.

For any smooth h, β = E[y h(y) - ∇h(y)] lies in the non-Gaussian subspace. Every step here depends only on lengths and
angles among the rows, so a linear mixing of the columns changes nothing, and Gaussian data have one null distribution.
"""

from __future__ import annotations

import functools
import itertools

import numpy as np

from wilks.core.arrays import Array, blocks, spaced_rows

_STARTS, _FIRST_STEPS, _LAST_STEPS = 14, 10, 4
_FEW_ROWS, _BATCH, _MOST_DRAWS = 2000, 20, 400
_FREQUENCIES = (0.6, 1.2, 1.9, 2.7, 3.6)


def _functions(u: Array) -> tuple[Array, Array]:
    """Eight functions and their slopes, each at its own slice of the first axis of ``u``."""
    f, slope = np.empty_like(u), np.empty_like(u)
    for k, s in ((0, 1.0), (1, 3.0)):
        f[k] = np.tanh(s * u[k])
        slope[k] = s * (1 - f[k] * f[k])
    for k, s, phase in ((2, 0.7, np.pi / 2), (3, 1.6, np.pi / 2), (4, 1.4, 0.0), (5, 2.4, 0.0), (6, 2.8, np.pi / 2)):
        angle = s * u[k] + phase
        f[k], slope[k] = np.sin(angle), s * np.cos(angle)
    square = u[7] * u[7]
    bell = square * np.exp(np.maximum(-square / 16, -60))
    f[7], slope[7] = bell * u[7], bell * (3 - square / 8)
    return f, slope


@functools.cache
def _spreads() -> Array:
    """The sd of u f(u) - f'(u) for a standard normal u, less what centring and whitening take out."""
    u = np.linspace(-9, 9, 1801)
    root = np.exp(-(u**2) / 4) / np.sqrt(np.exp(-(u**2) / 2).sum())
    f, slope = _functions(np.tile(u, (8, 1)))
    return np.sqrt(np.linalg.lstsq(np.vander(u, 3) * root[:, None], ((u * f - slope) * root).T)[1])


def _climbed(y: Array, starts: Array, steps: int) -> tuple[Array, Array]:
    """For each function, the largest z score and its direction, among steps of ω ← β/‖β‖ from each start."""
    omega, scores, visited = np.broadcast_to(starts, (8, *starts.shape)), [], []
    for _ in range(steps):
        omega = omega / np.maximum(np.linalg.norm(omega, axis=2, keepdims=True), 1e-30)
        beta, flat = np.zeros(omega.shape), omega.reshape(-1, y.shape[1]).astype(np.float32)
        for part in blocks(len(y), 1024):
            f, slope = _functions((flat @ y[part].T).reshape(8, len(starts), -1))
            beta += (f.reshape(len(flat), -1) @ y[part]).reshape(beta.shape) - slope.sum(2, keepdims=True) * omega
        scores.append(np.abs((beta * omega).sum(2)) / (_spreads()[:, None] * np.sqrt(len(y))))
        visited.append(omega)
        omega = beta
    best = np.arange(8), np.hstack(scores).argmax(1)
    return np.hstack(scores)[best], np.concatenate(visited, 1)[best]


def strongest(y: Array) -> tuple[float, Array]:
    """The direction that is furthest from Gaussian, and its z score, which the search inflates."""
    (n, d), lengths = y.shape, np.einsum("ij,ij->i", y, y)
    order = np.argsort(-lengths, kind="stable")
    # The extremes of the fourth moments, and the directions of some rows.
    axes = np.linalg.eigh((y.T * lengths) @ y)[1].T
    starts = np.r_[axes[[0, -1, 1 % d, -2 % d]], y[order[np.linspace(0, n // 2, _STARTS - 4).astype(int)]]]
    y, scores = y.astype(np.float32), np.zeros(1)
    if n >= 8 * _FEW_ROWS:
        scores, found = _climbed(y[order[spaced_rows(n, 2 * _FEW_ROWS)]], starts, _FIRST_STEPS)
    if scores.max() > 5 + 2 * np.sqrt(d):
        scores, found = _climbed(y, found[[scores.argmax()]], _LAST_STEPS)
    else:
        scores, found = _climbed(y, _climbed(y, starts, _FIRST_STEPS)[1], _LAST_STEPS)
    return float(scores.max()), found[scores.argmax()]


def refined(y: Array, axes: Array, m: int) -> Array:
    """Turn orthonormal ``axes`` until the rest are uncorrelated with functions of the first m.

    These are Newton steps on the moments β, weighted by their inverse covariance. They use the joint shape of the
    components, which need not be independent.
    """
    single = np.eye(m)
    pairs = [
        (single[a] + sign * single[b]) / 2**0.5 for a, b in itertools.combinations(range(m), 2) for sign in (1, -1)
    ]
    # Each function costs a little noise, so few rows get few.
    room = max(len(y) // 40, 2)
    waves = np.array([s * way for ways in (single, pairs[: 12 * (m <= 4)]) for s in _FREQUENCIES for way in ways])
    waves, count = waves[: max(room, 2 * m)], 3 if m < len(axes) else 0
    for _ in range(count):
        squares, slopes, cross = 0.0, 0.0, 0.0
        for part in blocks(len(y), 2048):
            z = y[part] @ axes[:, :m]
            angle, steep = (z @ waves.T).astype(np.float32), np.tanh(3 * z)
            sine, cosine = np.sin(angle), np.cos(angle)
            h = np.c_[np.ones(len(z)), z, sine, cosine, steep]
            squares, cross = squares + h.T @ h, cross + h.T @ y[part]
            gradient = cosine.sum(0)[:, None] * waves, -sine.sum(0)[:, None] * waves, np.diag(3 * (1 - steep**2).sum(0))
            slopes = slopes + np.concatenate(gradient)
        squares, slopes, cross = (np.asarray(total) / len(y) for total in (squares, slopes, cross))
        linear = squares[1 + m :, : 1 + m]
        covariance = squares[1 + m :, 1 + m :] - linear @ linear.T
        beta = linear[:, 1:] - slopes
        weighted = np.linalg.solve(covariance + np.eye(len(covariance)) * min(1 / len(y), 1e-2), beta)
        turn = np.linalg.lstsq(weighted.T @ beta, weighted.T @ cross[1 + m :] @ axes[:, m:])[0]
        # A long step means that the moments say little, and is not to be trusted.
        turn *= np.linalg.norm(turn, axis=1, keepdims=True) < 0.5
        axes = np.linalg.qr(np.c_[axes[:, :m] + axes[:, m:] @ turn.T, axes[:, m:]])[0]
    return axes


@functools.lru_cache(maxsize=256)
def _gaussian_scores(n: int, d: int, seed: int, batch: int) -> tuple[float, ...]:
    rng = np.random.default_rng([seed, batch])
    samples = (rng.standard_normal((n, d)) for _ in range(_BATCH))
    return tuple(strongest(np.linalg.qr(x - x.mean(0))[0] * np.sqrt(n))[0] for x in samples)


def p_value(score: float, n: int, d: int, alpha: float, seed: int) -> tuple[float, int]:
    """The share of Gaussian samples whose search scores as high, and how many were drawn to settle it against alpha."""
    # The score's distribution settles once there are many rows a column.
    n, null = min(n, max(_FEW_ROWS, 60 * d)), np.empty(0)
    for batch in itertools.count():
        null = np.r_[null, _gaussian_scores(n, d, seed, batch)]
        draws, higher = len(null), int((null >= score).sum())
        p = (higher + 1) / (draws + 1)
        doubt = 3 * np.sqrt(draws * alpha * (1 - alpha))
        far = p <= alpha and score > null.max() + 4 * null.std()
        if far or abs(higher - draws * alpha) > doubt or draws >= max(_MOST_DRAWS, 4 / alpha):
            break
    return p, draws

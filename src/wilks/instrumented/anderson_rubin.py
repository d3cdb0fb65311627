"""Anderson and Rubin's test, and the set of values that it accepts (Anderson and Rubin 1949).

At the true coefficients, what they leave of the response does not depend on the instruments, however weak those are.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from wilks.core.arrays import Array, blocks, diagonal, nonzero

AR = "anderson_rubin"
_ANGLES, _HALVINGS, _ROUNDS = 300, 48, 12
#: A block of covariances holds about this many numbers.
_NUMBERS = 250_000
#: Other minima are sought below this multiple of a cutoff, and for up to this many mixes times columns.
_DOUBTED, _MOST_SCANNED = 5, 60
#: A mix with no noise, such as a control alone, is scaled as if this share of its signal were noise.
_LEAST_NOISE = 1e-6
Pieces = tuple[tuple[float, float], ...]


class Reduced(NamedTuple):
    """The coefficients of k columns in the regressions of m variables, as (m, k), and their covariance (m, m, k, k)."""

    slopes: Array
    covariance: Array

    def statistics(self, mixes: Array, enough: float | None = None) -> Array:
        """Wald's statistic for the coefficients of a mix of the variables being zero.

        ``mixes`` is (B, c, m). With c > 1 the statistic is the least over combinations of those c mixes, which is how
        the other endogenous coefficients are left free (Guggenberger, Kleibergen, Mavroeidis and Chen 2012). The search
        for that least goes only far enough to tell whether it is above ``enough``.
        """
        parts = blocks(len(mixes), _NUMBERS // self.covariance[0, 0].size)
        return np.concatenate([self._least(mixes[part], enough) for part in parts])

    def _wald(self, mixes: Array) -> Array:
        """The statistic of each mix along the last axis."""
        flat = mixes.reshape(-1, 1, mixes.shape[-1])
        slopes = flat @ self.slopes
        return (slopes @ _solved(self._spread(flat), slopes.mT)).reshape(mixes.shape[:-1])

    def _least(self, mixes: Array, enough: float | None) -> Array:
        if mixes.shape[1] == 1:
            return self._wald(mixes[:, 0])
        mixes = self._principal(mixes)
        best, weights, settled = self._descended(mixes, enough)
        # A sandwich of few rows can have several minima, and to miss the least would make a set too short.
        doubted = np.flatnonzero(best > 0 if enough is None else (best > enough) & (best < _DOUBTED * enough))
        if len(doubted) and mixes.shape[1] * self.slopes.shape[1] <= _MOST_SCANNED:
            turned = np.linalg.qr(weights[doubted, :, None], "complete")[0].mT @ mixes[doubted]
            best[doubted] = np.fmin(best[doubted], self._scanned(turned, settled))
        return best

    def _principal(self, mixes: Array) -> Array:
        """Uncorrelated combinations of equal noise, whatever the units. With equal noise, the first is the least."""
        variances = np.einsum("bca,bce,aei->bci", mixes, mixes, diagonal(self.covariance))
        variances += _LEAST_NOISE * (mixes @ self.slopes) ** 2
        mixes = mixes / np.sqrt(nonzero((variances / nonzero(variances[:, -1:])).mean(2, keepdims=True)))
        slopes, metric = mixes @ self.slopes, _solved(self._spread(mixes), np.eye(self.slopes.shape[1])[None])
        signal = slopes @ metric @ slopes.mT
        axes = _by_ratio(signal, noise := self._noise(mixes, metric) + _LEAST_NOISE * signal)
        return np.asarray(axes / np.sqrt(nonzero(np.vecdot(axes @ noise, axes)))[..., None] @ mixes)

    def _descended(self, mixes: Array, enough: float | None) -> tuple[Array, Array, bool]:
        """The least values that the condition for a minimum leads to, their weights, and whether all settled."""
        count, c, _ = mixes.shape
        slopes, rest, weights = mixes @ self.slopes, np.arange(count), np.tile(np.eye(c)[:1], (count, 1, 1))
        (best, last), found = np.full((2, count), np.inf), weights[:, 0].copy()
        for _ in range(_ROUNDS):
            pulls = _solved(self._spread(weights @ mixes), slopes.mT)
            pull = pulls @ weights.mT
            value = (weights @ slopes @ pull)[:, 0, 0]
            better = value < best[rest]
            best[rest[better]], found[rest[better]] = value[better], weights[better, 0]
            tolerance = 1e-9 * value + (0 if enough is None else 0.01 * (value - enough))
            if not (going := (np.abs(value - last) > tolerance) & (value > (enough or 0))).any():
                return best, found, True
            rest, mixes, slopes, pulls, pull, last = (one[going] for one in (rest, mixes, slopes, pulls, pull, value))
            weights = _by_ratio(slopes @ pulls, self._noise(mixes, pull * pull.mT))[:, :1]
        return best, found, False

    def _scanned(self, mixes: Array, settled: bool) -> Array:
        """The least on the circle from the first mix through each other in turn. A ``settled`` first is a minimum."""
        first, rows = mixes[:, 0], np.arange(len(mixes))
        for other in mixes.swapaxes(0, 1)[1:]:
            for width in np.pi / 2 / 8.0 ** np.arange(6):
                angles = np.linspace(-width, width, 17)[:, None]
                circle = np.cos(angles) * first[:, None] + np.sin(angles) * other[:, None]
                values = np.nan_to_num(self._wald(circle), nan=np.inf)
                turn = angles[least := values.argmin(1)]
                first, other = circle[rows, least], np.cos(turn) * other - np.sin(turn) * first
                if settled := settled and not turn.any():
                    break
        return np.asarray(values.min(1))

    def _noise(self, mixes: Array, metric: Array) -> Array:
        """(B, c, c): the mixes' covariances, summed over the columns with the weights of a metric."""
        return np.asarray(mixes @ np.tensordot(metric, self.covariance, ((1, 2), (2, 3))) @ mixes.mT)

    def _spread(self, mixes: Array) -> Array:
        """The sum of the covariances of each set's mixes."""
        return np.tensordot(mixes.mT @ mixes, self.covariance)


def _solved(spread: Array, right: Array) -> Array:
    size = np.sqrt(nonzero(np.abs(np.diagonal(spread, 0, -1, -2))))[..., None]
    return np.linalg.solve(spread / size / size.mT + 1e-14 * np.eye(spread.shape[-1]), right / size) / size


def _by_ratio(signal: Array, noise: Array) -> Array:
    """For each pair, the eigenvectors c as rows, from the least ``c' signal c / c' noise c``."""
    noise = noise / nonzero(np.trace(noise, 0, 1, 2) / nonzero(np.trace(signal, 0, 1, 2)))[:, None, None]
    size = np.sqrt(nonzero(np.diagonal(signal + noise, 0, -1, -2)))[..., None]
    values, axes = np.linalg.eigh(np.nan_to_num((signal + noise) / size / size.mT))
    whitener = axes / np.sqrt(np.maximum(values, 1e-15))[:, None] / size
    return (whitener @ np.linalg.eigh(np.nan_to_num(whitener.mT @ signal @ whitener))[1]).mT


def accepted(excess: Callable[[Array, Array], Array], centre: float, scale: float) -> Pieces:
    """The values ``above / below`` at which ``excess(above, below)`` is not positive.

    The line is searched as a circle, on which infinity is a point like any other.
    """

    def inside(angles: Array) -> Array:
        return excess(centre * np.cos(angles) + scale * np.sin(angles), np.cos(angles)) <= 0

    angles = np.linspace(-np.pi / 2, np.pi / 2, 2 * _ANGLES + 1)
    holds = inside(angles)
    changes = np.flatnonzero(holds[1:] != holds[:-1])
    low, high = angles[changes], angles[changes + 1]
    for _ in range(_HALVINGS if len(changes) else 0):
        same = inside(middle := (low + high) / 2) == holds[changes]
        low, high = np.where(same, middle, low), np.where(same, high, middle)
    ends = [*[-np.inf] * int(holds[0]), *(centre + scale * np.tan(low)).tolist(), *[np.inf] * int(holds[-1])]
    return tuple(zip(ends[::2], ends[1::2]))

"""Anderson and Rubin's test, and the set of values that it accepts (Anderson and Rubin 1949).

At the true coefficients, what they leave of the response does not depend on the instruments, however weak those are.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from wilks.core.arrays import Array, blocks, nonzero

AR = "anderson_rubin"
_ANGLES, _HALVINGS, _ROUNDS = 300, 48, 6
#: A block of covariances holds about this many numbers.
_NUMBERS = 250_000
Pieces = tuple[tuple[float, float], ...]


class Reduced(NamedTuple):
    """The coefficients of k columns in the regressions of m variables, as (m, k), and their covariance (m, m, k, k)."""

    slopes: Array
    covariance: Array

    def statistics(self, mixes: Array, enough: float = -np.inf) -> Array:
        """Wald's statistic for the coefficients of a mix of the variables being zero.

        ``mixes`` is (B, c, m). With c > 1 the statistic is the least over combinations of those c mixes, which is how
        the other endogenous coefficients are left free (Guggenberger, Kleibergen, Mavroeidis and Chen 2012). The search
        for that least stops at a value of ``enough``.
        """
        parts = blocks(len(mixes), _NUMBERS // self.covariance[0, 0].size)
        return np.concatenate([self._least(mixes[part], enough) for part in parts])

    def _least(self, mixes: Array, enough: float) -> Array:
        slopes, spread = mixes @ self.slopes, self._spread(mixes)
        if mixes.shape[1] == 1:
            return np.vecdot(slopes[:, 0], _solved(spread, slopes.mT)[..., 0])
        # With equal noise the first round is exact. The others follow the condition for a minimum with a sandwich.
        metric = _solved(spread, np.eye(spread.shape[-1])[None])
        pulls, best, rest = metric @ slopes.mT, np.full(len(mixes), np.inf), np.arange(len(mixes))
        for _ in range(_ROUNDS):
            noise = mixes @ np.tensordot(metric, self.covariance, ((1, 2), (2, 3))) @ mixes.mT
            weights = _least_ratio(slopes @ pulls, noise)[:, None]
            pulls = _solved(self._spread(weights @ mixes), slopes.mT)
            pull = pulls @ weights.mT
            best[rest] = np.fmin(best[rest], (weights @ slopes @ pull)[:, 0, 0])
            if not (above := best[rest] > enough).any():
                break
            rest, mixes, slopes, pulls, pull = (one[above] for one in (rest, mixes, slopes, pulls, pull))
            metric = pull * pull.mT
        return best

    def _spread(self, mixes: Array) -> Array:
        """The sum of the covariances of each set's mixes."""
        return np.tensordot(mixes.mT @ mixes, self.covariance)


def _solved(spread: Array, right: Array) -> Array:
    size = np.sqrt(nonzero(np.abs(np.diagonal(spread, 0, -1, -2))))[..., None]
    return np.linalg.solve(spread / size / size.mT + 1e-14 * np.eye(spread.shape[-1]), right / size) / size


def _least_ratio(signal: Array, noise: Array) -> Array:
    """For each pair, the vector c with the least ``c' signal c / c' noise c``."""
    noise = noise / nonzero(np.trace(noise, 0, 1, 2) / nonzero(np.trace(signal, 0, 1, 2)))[:, None, None]
    size = np.sqrt(nonzero(np.diagonal(signal + noise, 0, -1, -2)))[..., None]
    values, axes = np.linalg.eigh(np.nan_to_num((signal + noise) / size / size.mT))
    whitener = axes / np.sqrt(np.maximum(values, 1e-15))[:, None] / size
    return (whitener @ np.linalg.eigh(np.nan_to_num(whitener.mT @ signal @ whitener))[1][..., :1])[..., 0]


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

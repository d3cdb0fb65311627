"""A bandwidth for each point by Lepski's rule: widen the window until the estimate moves by more than its noise."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from wilks.core.arrays import Array, blocks, nonzero
from wilks.smoothing.local.cells import Rows, exact
from wilks.smoothing.local.local_fit import LeastSquares, LocalFit
from wilks.smoothing.local.tuning import Score
from wilks.smoothing.local.windows import Windows

_RATIO = 1.25
#: The ladder of bandwidths, as multiples of the global one.
_LADDER = _RATIO ** np.arange(-5.0, 12.0)
_NODES, _DRAWS = 240, 2000


@dataclass(frozen=True)
class Profile:
    """Multiples of the global bandwidth: a local mean of the logarithms that were chosen at some nodes."""

    logs: LocalFit
    factor: float = 1.0

    @property
    def least(self) -> float:
        return self.factor * math.exp(self.logs.cells.y.min())

    def __call__(self, points: Array) -> Array:
        return self.factor * np.exp(self.logs.solved(points)[:, 0])


def adapted(fit: LocalFit, score: Score, seed: int) -> LocalFit:
    """The fit with a bandwidth that varies.

    Lepski's rule stops only once the bias is several standard errors, which is past the best bandwidth. So it gives
    the shape, and cross-validation one factor by which to narrow it.
    """
    cells, stated = fit.loss.linearised(fit)
    windows = replace(fit.windows, cells=cells)
    plain = LocalFit(windows, LeastSquares())
    variances = np.maximum(plain.neighbourly(plain.variances(), 3) if stated is None else stated, 1e-20)
    sites = cells.sites[0]
    nodes = sites[np.unique(np.linspace(0, len(sites) - 1, _NODES).astype(int))]
    parts = blocks(len(nodes), 2_000_000 // (len(_LADDER) * len(cells.y)))
    ladders = [_ladder(windows, nodes[part], variances) for part in parts]
    estimates, covariances = (np.concatenate(arrays) for arrays in zip(*ladders))
    errors = _errors_of_differences(covariances)
    accepted = np.cumprod(_worst(estimates, errors) <= _threshold(covariances, errors, seed), 1).sum(1)
    chosen = exact(Rows(nodes, np.log(_LADDER[accepted - 1])))
    profile = Profile(LocalFit(replace(windows, cells=chosen, degree=0), LeastSquares()))
    return min((replace(fit, stretch=replace(profile, factor=_RATIO**-k)) for k in range(8)), key=score)


def _ladder(windows: Windows, nodes: Array, variances: Array) -> tuple[Array, Array]:
    """At each node, the estimate for each bandwidth, and their covariance."""
    cells = windows.cells
    shares = np.zeros((len(nodes), len(_LADDER), len(cells.y)))
    for rung, multiple in enumerate(_LADDER):
        for window in windows.around(nodes, multiple):
            values = window.shares(cells.weight, windows.contrast(())[None])
            shares[window.points[:, None], rung, window.held] = values
    return shares @ cells.y, (shares * variances) @ shares.mT


def _errors_of_differences(covariances: Array) -> Array:
    """For each rung, the standard error of its difference from each lower one, and infinity for the rest."""
    own = covariances.diagonal(0, 1, 2)
    variances = own[:, :, None] + own[:, None] - 2 * covariances
    differ = np.tri(len(_LADDER), k=-1, dtype=bool) & (variances > 1e-8 * own[:, None])
    return np.where(differ, np.sqrt(nonzero(variances)), np.inf)


def _worst(estimates: Array, errors: Array) -> Array:
    """Each rung's largest standardised difference from a lower one."""
    return (np.abs(estimates[:, :, None] - estimates[:, None]) / errors).max(2)


def _threshold(covariances: Array, errors: Array, seed: int) -> float:
    """The threshold at which a true polynomial reaches the top rung 95% of the time, averaged over some nodes."""
    draws, largest = np.random.default_rng(seed).standard_normal((_DRAWS, len(_LADDER))), []
    for node in np.linspace(0, len(errors) - 1, 7).astype(int)[1:-1]:
        values, axes = np.linalg.eigh(covariances[node])
        root = (axes * np.sqrt(np.maximum(values, 0))) @ axes.T
        largest.append(_worst(draws @ root, errors[[node]]).max(1))
    return float(np.quantile(largest, 0.95))

"""The small, unshrunk fit from which debiasing starts.

A fit tuned for prediction will not do: it shrinks the large coefficients, and it lets in columns of noise that soak up
the residuals. This one keeps a column only if it gains more than the best of p columns of noise would.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from wilks.core.arrays import Array, nonzero
from wilks.sparse.design import Design
from wilks.sparse.sample import Refit, Sample, gram, refit
from wilks.sparse.subsets import searched

_PATIENCE, _MOST_COLUMNS, _MOST_WHOLE = 10, 300, 1000


def is_whole(design: Design) -> bool:
    """Whether the fit can simply have every column, so that nothing need be assumed of how many matter."""
    x = design.sample.x
    return len(x) <= min(design.capacity, _MOST_WHOLE) and np.linalg.eigvalsh(x @ x.T)[0] > 1e-9 * x.shape[1]


def pilot_fit(design: Design) -> tuple[Refit, bool]:
    """The fit, and whether it stopped of its own accord, short of the most columns that the rows can bear."""
    sample, most = design.sample, min(design.capacity * (0.6 if design.sample.family.quadratic else 1), _MOST_COLUMNS)
    cost = 2 * np.log(max(len(sample.x), 10))
    fits = searched(sample)
    best = last = next(fits)
    surplus, sparse = 0.0, True
    for fit in fits:
        if len(fit.columns) >= design.rows.sampling.rows - 1:
            break
        surplus += (last.deviance - fit.deviance) / _dispersion(design, fit) - cost
        if surplus > 0 and (fit.finite or best is last):
            best, surplus = fit, 0.0
        last, full = fit, len(fit.columns) > most
        if full or not fit.finite or len(fit.columns) - len(best.columns) >= _PATIENCE:
            sparse = not (full and best is fit)
            break
    return best, sparse


def _dispersion(design: Design, fit: Refit) -> float:
    """The deviance that a column of noise gains, on average: the model's 1, or more if the residuals say so."""
    sample, sampling = design.sample, design.rows.sampling
    _, r, h = sample.terms(fit.eta)
    scores, copies = sample.weights * r, 1.0 if sampling.frequency is None else sampling.frequency
    room = 1 - len(fit.columns) / sampling.rows
    found = (scores**2 / copies).sum() / max(sample.weights @ h, 1e-300) / room
    if sampling.cluster is not None:
        sums = by_cluster(sample.x * scores, sampling.cluster)
        ratios = (sums**2).sum(1) / nonzero(sample.x**2 @ (sample.weights * h))
        found = max(found, float(np.quantile(ratios, 0.75)) / room)
    has_unit = sample.family.name == "binomial" or (sample.family.counts and not (design.y % 1).any())
    return max(found, 1.0 if has_unit else 1e-14)


def by_cluster(values: Array, cluster: Array) -> Array:
    """Sums along the last axis."""
    order = np.argsort(cluster, kind="stable")
    return np.add.reduceat(values[..., order], np.flatnonzero(np.diff(cluster[order], prepend=-1)), axis=-1)


def steadied(sample: Sample, fit: Refit) -> tuple[Refit, Sample]:
    """Firth's fit of the same columns, which is finite and nearly unbiased; and the adjusted rows whose fit it is."""
    if sample.family.quadratic:
        return fit, sample
    adjusted, eta, binomial = sample, None, sample.family.name == "binomial"
    leverage = len(fit.columns) * sample.weights / sample.weights.sum()
    x = sample.x[fit.columns]
    for _ in range(6):
        if eta is not None:
            curvatures = sample.weights * sample.terms(eta)[2]
            leverage = curvatures * np.maximum(np.einsum("ij,ij->j", np.linalg.inv(gram(x, curvatures)) @ x, x), 0)
        weights = sample.weights + binomial * leverage
        adjusted = replace(sample, y=(sample.weights * sample.y + leverage / 2) / weights, weights=weights)
        fit = refit(adjusted, fit.columns, eta)
        eta = fit.eta
    return fit, adjusted

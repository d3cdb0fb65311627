"""Random folds that do not depend on the order of the rows or columns, or on any column's sign, unit or origin."""

from __future__ import annotations

import zlib
from dataclasses import replace

import numpy as np

from wilks.core.arrays import Array
from wilks.inference.folds import assign
from wilks.inference.sampling import Sampling
from wilks.sparse.sample import Sample

_MOST_DEALT = 5_000_000


def deal(sample: Sample, sampling: Sampling, folds: int, seed: int) -> Array:
    """The share of each row's weight that falls in each fold, as (folds, n). Clusters stay whole.

    The rows are sorted by their own values and then shuffled. The shuffle is seeded by the ranks of the response as
    well, so that no fold is tied to particular ranks. Counts of zero, and the others, are each spread evenly.
    """
    counts = np.ones(sampling.n, int) if sampling.frequency is None else sampling.frequency.astype(int)
    sample, ranks, key = _keyed(sample, counts)
    if sampling.cluster is not None:
        order = np.argsort(np.bincount(sampling.cluster, counts * np.cos(key)))
        rng = _generator(seed, np.bincount(sampling.cluster, counts * ranks)[order])
        fold = assign(sampling.n, np.argsort(order)[sampling.cluster], folds, rng)
        return 1.0 * (fold == np.arange(folds)[:, None])
    order, held = np.argsort(key), np.empty((sampling.n, folds))
    if sampling.rows > _MOST_DEALT:
        held[order] = _generator(seed, ranks[order]).multinomial(counts[order], np.full(folds, 1 / folds))
        return held.T / counts
    copies = order.repeat(counts[order])
    strata = sample.y[copies] > 0 if sample.family.counts else None
    fold = assign(len(copies), None, folds, _generator(seed, ranks[copies]), strata=strata)
    return np.bincount(fold * sampling.n + copies, minlength=held.size).reshape(folds, -1) / counts


def _keyed(sample: Sample, counts: Array) -> tuple[Sample, Array, Array]:
    """The sample with its response facing a way that the data fix; that response's ranks; and a key for each row."""
    x, ranks = sample.x, np.unique(sample.y, return_inverse=True)[1]
    weights = sample.weights / counts
    key = np.sqrt(np.einsum("ij,ij->j", x, x)) + 0.414 * weights / weights.max()
    odd = np.sin(ranks - ranks.max() / 2)
    facing = counts @ (odd * np.cos(7 * key + _along(x, counts, odd) ** 2))
    if sample.family.name != "poisson" and facing < -1e-7:
        sample, ranks = replace(sample, y=1 - sample.y, offset=-sample.offset), ranks.max() - ranks
    key += np.sin(1.0 + ranks) + 0.618 * (sample.offset - sample.offset.min())
    for _ in range(2):
        key += _along(x, counts, np.cos(3 * key))
    return sample, ranks, key


def _along(x: Array, counts: Array, values: Array) -> Array:
    """Each row's place along a direction that these values fix, whose parts change sign and order with the columns."""
    return np.asarray(np.tanh(x @ (counts * values) / np.sqrt(counts.sum())) @ x / np.sqrt(len(x)))


def _generator(seed: int, ranks: Array) -> np.random.Generator:
    return np.random.default_rng([seed, zlib.crc32(ranks.astype("<i8").tobytes())])

"""Random folds that do not depend on the order of the rows, or on the units of the columns."""

from __future__ import annotations

import zlib
from dataclasses import replace

import numpy as np

from wilks.core.arrays import Array
from wilks.inference.sampling import Sampling
from wilks.sparse.sample import Sample

_MOST_DEALT = 5_000_000


def deal(sample: Sample, sampling: Sampling, folds: int, seed: int) -> Array:
    """The share of each row's weight that falls in each fold, as (folds, n). Clusters stay whole.

    The rows are sorted by their own values and then shuffled. The shuffle is seeded by the ranks of the response as
    well, so that no fold is tied to particular ranks. Counts of zero, and the others, are each spread evenly.
    """
    counts = np.ones(sampling.n, int) if sampling.frequency is None else sampling.frequency.astype(int)
    ranks = np.unique(sample.y, return_inverse=True)[1]
    key = np.random.default_rng(0).normal(size=len(sample.x)) @ sample.x + np.sin(1.0 + ranks)
    key += 0.618 * (sample.offset - sample.offset.min())
    key += 0.414 * (sample.weights / counts) / (sample.weights / counts).max()
    if sampling.cluster is not None:
        order = np.argsort(np.bincount(sampling.cluster, counts * np.cos(key)))
        rng = _generator(seed, np.bincount(sampling.cluster, counts * ranks)[order])
        fold = np.empty(len(order), int)
        fold[rng.permutation(order)] = np.arange(len(order)) % folds
        return 1.0 * (fold[sampling.cluster] == np.arange(folds)[:, None])

    order, held = np.argsort(key), np.empty((sampling.n, folds))
    if sampling.rows > _MOST_DEALT:
        held[order] = _generator(seed, ranks[order]).multinomial(counts[order], np.full(folds, 1 / folds))
        return held.T / counts
    copies = order.repeat(counts[order])
    copies = _generator(seed, ranks[copies]).permutation(copies)
    if sample.family.counts:
        copies = copies[np.argsort(sample.y[copies] > 0, kind="stable")]
    places = np.arange(len(copies)) % folds * sampling.n + copies
    return np.bincount(places, minlength=held.size).reshape(folds, -1) / counts


def _generator(seed: int, ranks: Array) -> np.random.Generator:
    return np.random.default_rng([seed, zlib.crc32(ranks.astype("<i8").tobytes())])


def condensed(sample: Sample, shares: Array) -> tuple[Sample, Array]:
    """For least squares on many rows, p + 1 rows a fold with the same sums of products; and their shares."""
    size = len(sample.x) + 1
    if not sample.family.quadratic or len(sample.y) < 2 * size * len(shares):
        return sample, shares
    parts, weights = [], shares @ sample.weights / size
    for share, weight in zip(shares, weights):
        some = sample.take(rows := np.flatnonzero(share))
        rooted = np.vstack([some.x, some.y - some.offset]) * np.sqrt(some.weights * share[rows] / (weight or 1.0))
        values, vectors = np.linalg.eigh(rooted @ rooted.T)
        parts.append(vectors * np.sqrt(np.maximum(values, 0.0)))
    joined = np.hstack(parts)
    small = replace(sample, x=joined[:-1], y=joined[-1], offset=0 * joined[-1], weights=weights.repeat(size))
    return small, np.eye(len(shares)).repeat(size, axis=1)

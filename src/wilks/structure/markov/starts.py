"""Ways to share the observations among the states, from which EM starts. Each is (K, B, n), in `Series.order`."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from wilks.core.arrays import Array
from wilks.distributions import em
from wilks.structure.markov.series import Series

#: How many states are tried as the one to dissolve.
_SPARE = 2


def partitions(series: Series, states: int, count: int, seed: int) -> Array:
    """By the values themselves, by the level and spread of their neighbours, and by time."""
    sample, order, third = series.sample, series.order, (count - 1) // 3
    x = sample.x.reshape(len(order), -1)[np.argsort(order)]
    x = x - np.median(x, 0)
    x = np.arcsinh(x / (np.abs(x).mean(0) + 1e-300))
    running, steps = np.cumsum(np.pad(np.c_[x, np.abs(x)], ((1, 0), (0, 0))), 0), np.argsort(np.argsort(order))
    groups = [_varied(em.partitions(sample, states, count + 2, seed), max(count - 2 * third - 1, 1))]
    for arm in (2, max(10, len(x) // 100)) if third else ():
        low, high = np.maximum(steps - arm, 0), np.minimum(steps + arm + 1, len(x))
        local = (running[high] - running[low]) / (high - low)[:, None]
        groups.append(_varied(em.partitions(replace(sample, x=local), states, third + 2, seed), third))
    along = (np.arange(len(series)) - np.repeat(series.firsts, series.lengths)) / series.lengths.repeat(series.lengths)
    groups.append((along[order] * states).astype(int) == np.arange(states)[:, None, None])
    return np.concatenate(groups, axis=1)[:, :count]


def _varied(shares: Array, count: int) -> Array:
    """The third and fourth only reverse the first two."""
    return np.delete(shares, [2, 3][: shares.shape[1] - 2], 1)[:, :count]


def relabelled(shares: Array, seed: int) -> Array:
    """For states that differ in kind: each partition as it is, reversed, and in a random order."""
    rng = np.random.default_rng(seed)
    shuffled = np.stack([rng.permutation(one) for one in shares.transpose(1, 0, 2)], axis=1)
    return np.concatenate([shares, shares[::-1], shuffled][: min(len(shares), 3)], axis=1)


def regrouped(series: Series, shares: Array, logs: Array) -> Array:
    """A fit's shares (K, n) with one of the states that it needs least dissolved, and another cut in two.

    That frees a fit which has spent two states on one group and one state on two, as EM cannot.
    """
    states, x, found = len(shares), series.sample.x.reshape(shares.shape[1], -1), []
    x, logs = (x - x.mean(0)) / (x.std(0) + 1e-300), np.fmax(logs, -1e30)
    others = np.where(np.eye(states, dtype=bool)[..., None], -np.inf, logs)
    for spare in np.argsort(np.vecdot(shares, logs - others.max(1)))[:_SPARE]:
        merged = shares + shares[spare] * (others[spare].argmax(0) == np.arange(states)[:, None])
        for k in np.delete(np.arange(states), spare):
            offsets = x - merged[k] @ x / (merged[k].sum() + 1e-300)
            upper = offsets @ np.linalg.eigh(offsets.T @ (offsets * merged[k, :, None]))[1][:, -1] > 0
            found.append(merged.copy())
            found[-1][spare], found[-1][k] = merged[k] * upper, merged[k] * ~upper
    return np.stack(found, axis=1)

"""EM for a batch of chains. The M step for a state is its distribution's ``guess``, as in a mixture."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from wilks.core.arrays import Array
from wilks.distributions import em
from wilks.structure.markov.chain import Chain
from wilks.structure.markov.series import Series

#: A run stops at a gain under this, or if so many more steps at its pace would not catch up with the leaders.
_SETTLED, _PATIENCE = 0.05, 50


class Runs(NamedTuple):
    """Rows of parameters, their log-likelihoods, and the states' shares of the time."""

    named: Array
    value: Array
    time: Array


def started(chain: Chain, series: Series, shares: Array, floors: Array) -> Array:
    """Rows of parameters from the states' shares (K, B, n) of the values in `Series.order`."""
    timed = shares.transpose(1, 0, 2)[..., np.argsort(series.order)] * 1.0
    counts = np.pad(timed[..., :-1] @ timed[..., 1:].mT, ((0, 0), (0, 1), (0, 0))) + 1
    return _maximised(chain, series, shares, counts, floors, chain.layout.given)


def _maximised(chain: Chain, series: Series, shares: Array, counts: Array, floors: Array, given: Array) -> Array:
    layout, batch = chain.layout, len(counts)
    known = [None] * chain.states + layout.known("", given)[chain.size :]
    values = em.maximisation(chain.mixture, series.sample, known, shares)[chain.states :]
    named = layout.filled("", np.tile(given, (batch, 1)), np.hstack([counts.reshape(batch, -1) + 1e-200, *values]))
    for places, _, total in layout.groups:
        named[:, places] *= total / named[:, places].sum(1, keepdims=True)
    # No weight is quite zero, so neither is a mean of zeros.
    return np.clip(np.where(np.abs(named) < 1e-170, 0.0, named), *floors)


def baum_welch(chain: Chain, series: Series, named: Array, floors: Array, steps: int, rival: float = -np.inf) -> Runs:
    """Up to so many steps from each row. One that would lose, as an inexact ``guess`` can, ends its run.

    ``rival`` is a log-likelihood that is known already.
    """
    named, trial, free = named.copy(), named.copy(), np.full(named.shape[1], np.nan)
    top, time, cells = np.full(len(named), -np.inf), np.ones((len(named), chain.states)), series.place[series.order]
    going = np.arange(len(named))
    for step in range(steps + 1):
        gains = np.zeros(len(named))
        for some in chain.batches(series, len(going)):
            run, these = chain.run(series, trial[going[some]]), going[some]
            gains[these] = run.value - top[these]
            better = these[gained := gains[these] > 0]
            named[better], top[better], counts = trial[better], run.value[gained], run.slopes() * run.moves
            time[better] = counts[gained].sum(1) / len(series)
            if step < steps:
                shares = run.smoothed.reshape(len(these), chain.states, -1).take(cells, 2).transpose(1, 0, 2)
                trial[these] = _maximised(chain, series, np.fmax(shares, 0.0), counts, floors, free)
        leaders = max(np.sort(top)[-1 - len(top) // 4], rival)
        if not len(going := np.flatnonzero((gains > _SETTLED) & ((step < 3) | (top + _PATIENCE * gains > leaders)))):
            break
    return Runs(named, top, time)

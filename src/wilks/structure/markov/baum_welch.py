"""EM for a batch of chains. The M step for a state is its distribution's ``guess``, as in a mixture."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from wilks.core.arrays import Array, nonzero, stacked
from wilks.distributions import em
from wilks.structure.markov.chain import Chain
from wilks.structure.markov.series import Series

#: A run stops at a gain under this, or if so many more steps at its pace would not catch up with the leaders.
_SETTLED, _PATIENCE = 0.05, 20
_HASTENED = 10


class Runs(NamedTuple):
    """Rows of parameters, their log-likelihoods, the states' shares of the time, and each cell's term."""

    named: Array
    value: Array
    time: Array
    logs: Array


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


def step(chain: Chain, series: Series, named: Array, floors: Array) -> tuple[Runs, Array]:
    """How some rows of parameters do, and the rows that one step of EM makes of them."""
    parts, free, cells = [], np.full(named.shape[1], np.nan), series.place[series.order]
    for some in chain.batches(series, len(named)):
        run = chain.run(series, named[some])
        counts, shares = run.slopes() * run.moves, run.smoothed.reshape(len(run.value), chain.states, -1).take(cells, 2)
        after = _maximised(chain, series, np.fmax(shares, 0.0, out=shares).transpose(1, 0, 2), counts, floors, free)
        parts.append((after, run.value, counts.sum(1) / len(series), run.logs.reshape(len(after), -1)))
    after, *rest = stacked(parts)
    return Runs(named, *rest), after


def baum_welch(chain: Chain, series: Series, named: Array, floors: Array, steps: int, rival: float = -np.inf) -> Runs:
    """Up to so many steps from each row. One that would lose, as an inexact ``guess`` can, ends its run.

    ``rival`` is a log-likelihood that is known already.
    """
    going, logs = np.arange(len(named)), np.zeros((len(named), len(series.grid)))
    best = Runs(named.copy(), np.full(len(named), -np.inf), np.ones((len(named), chain.states)), logs)
    for count in range(steps + 1):
        runs, named = step(chain, series, named, floors)
        gains = runs.value - best.value[going]
        for kept, new in zip(best, runs):
            kept[going[gains > 0]] = new[gains > 0]
        leaders = max(np.sort(best.value)[-1 - len(best.value) // 8], rival)
        onward = (gains > _SETTLED) & ((count < 2) | (runs.value + _PATIENCE * gains > leaders))
        if not onward.any():
            break
        going, named = going[onward], named[onward]
    return best


def hastened(chain: Chain, series: Series, named: Array, floors: Array, enough: float) -> Array:
    """One row after EM with Anderson's extrapolation, for as long as that beats Newton's dearer steps.

    It stops once a step gains less than ``enough``.
    """
    points, images, top, gain = [named], list[Array](), -np.inf, np.inf
    for count in range(_HASTENED):
        runs, (after,) = step(chain, series, points[-1][None], floors)
        if not (found := runs.value[0] - top) > 0:
            break
        slow, named, top, gain = count > 2 and found > gain / 3, points[-1], runs.value[0], found
        images.append(after)
        changes = np.array(images) - points
        changes /= nonzero(np.abs(changes).max(0))
        mix = np.linalg.lstsq(np.nan_to_num(np.diff(changes, axis=0).T), np.nan_to_num(changes[-1]))[0]
        ahead = after - mix @ np.diff(images, axis=0)
        points.append(ahead if ((ahead > floors[0]) & (ahead < floors[1])).all() else after)
        if slow or gain < enough:
            return points[-1] if chain.closed_form and not slow else named
    return named

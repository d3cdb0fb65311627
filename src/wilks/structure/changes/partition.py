"""Searches over partitions. A partition is its edges: 0, the changes, and the number of rows."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from wilks.core.arrays import Array, blocks

Price = Callable[[Array, Array], Array]
_BLOCK = 64
# Starts are tested at every mean once there are so many new ones, against one in so many of those.
_CROWD, _STRIDE = 64, 8


def pelt(
    cost: Price,
    points: Array,
    penalty: float,
    least: int,
    *,
    slack: float = 0.0,
    sums: Array | None = None,
    beam: int | None = None,
) -> Array:
    """The edges among ``points`` with the least total cost and penalty, in segments of ``least`` rows or more.

    This is PELT (Killick, Fearnhead and Eckley 2012), a block of ends at a time. It is exact if no split raises a cost
    by more than ``slack``. For the squared error of a mean, with every row as a point, the running ``sums`` let it also
    drop a start that others beat at every mean (Maidstone et al. 2017), which prunes even where nothing changes. A
    ``beam`` bounds the work for any cost, by keeping only so many of the best starts; that is no longer exact.
    """
    count, admitted, settled = len(points), 1, 0
    best, previous, alive = np.zeros(count), np.zeros(count, int), np.zeros(1, int)
    #: For each end, how many of the points are far enough back to start its segment.
    usable = points.searchsorted(points - least, "right")
    for block in blocks(count - 1, _BLOCK):
        ends = slice(block.start + 1, block.stop + 1)
        starts = np.concatenate([alive, np.arange(admitted, usable[block.stop])])
        admitted = max(usable[block.stop], 1)
        costs = cost(points[None, starts], points[ends, None])
        np.copyto(costs, np.inf, where=starts[None] >= usable[ends, None])
        previous[ends] = _cheapest(costs, starts, ends, best, penalty)
        # The last start can stand in for others, since it is far enough back from every end that is to come.
        alive = starts[best[starts] < np.inf]
        room = best[judge := alive[-1]] + slack - best[alive] - cost(points[alive], points[judge, None])
        room[alive >= usable[judge]] = np.inf
        alive = alive[room >= (max(np.partition(room, -beam)[-beam], 0) if beam and len(room) > beam else 0)]
        if sums is not None and len(alive) > 1.5 * settled + _CROWD:
            witnesses = np.concatenate([alive[: settled : settled // 32 + 1], alive[:settled:-_STRIDE]])
            settled = len(alive := alive[~_beaten(sums, best, alive, previous[alive], witnesses, slack)])
    chain, before = [count - 1], previous.tolist()
    while chain[-1]:
        chain.append(before[chain[-1]])
    return points[chain[::-1]]


def _cheapest(costs: Array, starts: Array, ends: slice, best: Array, penalty: float) -> Array:
    """Each end's best start, with its total put in ``best``. The last starts may be among these ends.

    Each turn gives every end its best start at the present totals, and then adds up the chains that this makes.
    """
    known, rows = int(starts.searchsorted(ends.start)), np.arange(len(costs))
    winners = (costs[:, :known] + best[None, starts[:known]]).argmin(1)
    best[ends] = best[starts[winners]] + costs[rows, winners] + penalty
    while known < len(starts) and ((better := (costs + best[None, starts]).argmin(1)) != winners).any():
        winners, totals = better, best[starts[:known]].tolist()
        for start, paid in zip(winners.tolist(), costs[rows, winners].tolist()):
            totals.append(totals[start] + paid + penalty)
        best[ends] = totals[known:]
    return np.asarray(starts[winners])


def _beaten(sums: Array, best: Array, starts: Array, parents: Array, witnesses: Array, slack: float) -> Array:
    """Which starts lose at every mean to a later witness, an earlier one, or the start of their own last segment."""

    def ranges(others: Array) -> tuple[Array, Array, Array]:
        """The rows to the other start; and the means at which the earlier of the two is better, NaN if none."""
        rows = others - starts[None]
        inverse = 1 / rows
        mean = (sums[others] - sums[None, starts]) * inverse
        reach = np.sqrt((best[others] + slack - best[None, starts]) * inverse + mean * mean)
        return rows, mean - reach, mean + reach

    with np.errstate(all="ignore"):
        (rows, low, high), (_, own_low, own_high) = ranges(witnesses[:, None]), ranges(parents[None])
    later, joined = rows > 0, (rows < 0) & (low < own_high) & (high > own_low)
    first, last = np.where(later, low, -np.inf).max(0), np.where(later, high, np.inf).min(0)
    lost_from, lost_to = np.where(joined, low, own_low).min(0), np.where(joined, high, own_high).max(0)
    return np.asarray(~(first <= last) | ((lost_from < first) & (last < lost_to)))


def best_of_each_size(cost: Price, n: int, least: int, most: int) -> list[Array]:
    """The cheapest partitions with 0, 1, ..., ``most`` changes, by the unpruned dynamic programme."""
    best, previous = np.full((most + 2, n + 1), np.inf), np.zeros((most + 2, n + 1), int)
    best[0, 0] = 0.0
    for block in blocks(n + 1, 16):
        a, b = np.arange(block.stop)[None], np.arange(block.start, block.stop)[:, None]
        costs = np.where(b - a >= least, cost(a, b), np.inf)
        for k in range(most + 1):
            totals = best[k, None, : block.stop] + costs
            best[k + 1, block], previous[k + 1, block] = totals.min(1), totals.argmin(1)
    chains = [[n] for _ in range(most + 1)]
    for changes, chain in enumerate(chains):
        for k in range(changes + 1, 0, -1):
            chain.append(previous[k, chain[-1]])
    return [np.array(chain[::-1]) for chain in chains]


def gains(cost: Price, a: Array, at: Array, b: Array) -> Array:
    """What is saved by splitting each segment."""
    return np.asarray(cost(a, b) - cost(a, at) - cost(at, b))


def splits(cost: Price, a: Array, b: Array, least: int) -> tuple[Array, Array, Array]:
    """Every place to split each segment, end to end; how far its cost is above the segment's best; and the counts."""
    counts = b - a - 2 * least + 1
    firsts = np.cumsum(counts) - counts
    at = np.arange(counts.sum()) + (a + least - firsts).repeat(counts)
    a, b = a.repeat(counts), b.repeat(counts)
    costs = np.concatenate([cost(a[part], at[part]) + cost(at[part], b[part]) for part in blocks(len(at))])
    return at, costs - np.minimum.reduceat(costs, firsts).repeat(counts), counts


def best_splits(cost: Price, a: Array, b: Array, least: int) -> Array:
    """The best place to split each segment. Each must be long enough."""
    if not len(a):
        return a
    at, excess, counts = splits(cost, a, b, least)
    tops = np.flatnonzero(excess == 0)
    return np.asarray(at[tops[np.searchsorted(tops, np.cumsum(counts) - counts)]])


def relocated(cost: Price, edges: Array, least: int) -> Array:
    """Each change moved to the best place between its neighbours: the odd ones, then the even."""
    edges = edges.copy()
    for first in (1, 2):
        k = np.arange(first, len(edges) - 1, 2)
        edges[k] = best_splits(cost, edges[k - 1], edges[k + 1], least)
    return edges


def screened(cost: Price, n: int, least: int, needed: Callable[[int], float]) -> Array:
    """The places worth a search: peaks in the contrast of two adjacent windows, of any width, above ``needed(width)``.

    The best split between each two of those is added, since it may be the other end of a short segment.
    """
    if n <= 2 * _BLOCK:
        return np.arange(n + 1)
    found, width = [np.array([0, n]), best_splits(cost, np.array([0]), np.array([n]), least)], least
    while width < n:
        stride = max(1, min(width // 4, n // 100))
        grid, steps = np.r_[0:n:stride, n], width // stride
        grid = np.concatenate([np.zeros(steps, int), grid, np.full(steps, n)])
        single, double = _spans(cost, grid, steps), _spans(cost, grid, 2 * steps)
        gain = double - single[:-steps] - single[steps:]
        peaks = np.flatnonzero(gain > needed(width))
        near = np.clip(peaks[:, None] + np.arange(-2, 3)[None], 0, len(gain) - 1)
        found.append(grid[steps + peaks[gain[peaks] >= gain[near].max(1)]])
        width *= 2
    points = np.unique(np.concatenate(found))
    a, b = (ends[np.diff(points) >= 2 * least] for ends in (points[:-1], points[1:]))
    at = best_splits(cost, a, b, least)
    return np.union1d(points, at[gains(cost, a, at, b) > needed(least)])


def _spans(cost: Price, grid: Array, steps: int) -> Array:
    a, b = grid[:-steps], grid[steps:]
    return np.concatenate([cost(a[part], b[part]) for part in blocks(len(a))])

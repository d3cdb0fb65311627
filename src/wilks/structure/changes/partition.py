"""Searches over partitions. A partition is its edges: 0, the changes, and the number of rows."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from wilks.core.arrays import Array, blocks

Price = Callable[[Array, Array], Array]
_BLOCK = 64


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
    by more than ``slack``. For the squared error of a mean, the running ``sums`` let it also drop a start that others
    beat at every mean (Maidstone et al. 2017), which prunes even where nothing changes. A ``beam`` bounds the work
    for any cost, by keeping only so many of the best starts; that is no longer exact.
    """
    count = len(points)
    best, previous, alive = np.zeros(count), np.zeros(count, int), np.zeros(1, int)
    # For each start: the means at which no later one beats it, and some at which an earlier one does.
    ranges = np.tile([[-np.inf], [np.inf], [np.inf], [-np.inf]], count if sums is not None else 0)
    for block in blocks(count - 1, _BLOCK):
        ends = np.arange(block.start + 1, block.stop + 1)
        starts = np.concatenate([alive, ends])
        a, b = points[starts, None], points[None, ends]
        costs = np.where(b - a >= least, cost(a, b), np.inf)
        now, inner = (best[alive, None] + costs[: len(alive)]).min(0) + penalty, costs[len(alive) :] + penalty
        # Each turn allows one more change inside the block.
        while ((further := (now[:, None] + inner).min(0)) < now).any():
            now = np.minimum(now, further)
        best[ends] = now
        totals = best[starts, None] + costs
        previous[ends] = starts[winners := totals.argmin(0)]
        room = np.subtract(now[None] + slack, totals, out=np.full(totals.shape, np.inf), where=totals < np.inf)
        # An end can only stand in for a start once it is far enough back to begin a segment itself.
        judges = np.searchsorted(b[0], points[min(block.stop + 1, count - 1)] - least, "right")
        margin = room[:, :judges].min(1, initial=np.inf)
        kept = (margin >= 0) & (best[starts] < np.inf)
        if sums is not None:
            length = np.maximum(b - a, 1.0)
            mean, reach = (sums[b] - sums[a]) / length, np.sqrt(np.maximum(room, 0) / length)
            low, high, centre = mean - reach, mean + reach, mean[winners, np.arange(len(ends))][None]
            joined = (low < centre) & (centre < high) & (room < np.inf)
            ranges[2:, ends] = low.min(0, where=joined, initial=np.inf), high.max(0, where=joined, initial=-np.inf)
            ranges[0, starts] = np.maximum(ranges[0, starts], low[:, :judges].max(1, initial=-np.inf))
            ranges[1, starts] = np.minimum(ranges[1, starts], high[:, :judges].min(1, initial=np.inf))
            first, last, lost_from, lost_to = ranges[:, starts]
            kept &= (first <= last) & ((first <= lost_from) | (last >= lost_to))
        if beam and kept.sum() > beam:
            kept &= margin >= np.partition(margin[kept], -beam)[-beam]
        alive = starts[kept]
    chain = [count - 1]
    while chain[-1]:
        chain.append(previous[chain[-1]])
    return points[chain[::-1]]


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

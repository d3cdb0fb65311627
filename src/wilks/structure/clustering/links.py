"""Growing groups along the links between neighbours, densest first, and cutting the links that cross a gap."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from wilks.core.arrays import TINY, Array
from wilks.structure.clustering.gaps import least_points, strongest_gap
from wilks.structure.neighbours import Surroundings, nearest

_LINKS, _DENSITY, _UPHILL = 15, 10, 5
_POOL, _WILD = 12, 30
#: Two groups are interwoven if each sends the other over this share of the smaller one's links, for each of 3 or more
#: dimensions. In many, noise decides more of the neighbours, and links cross a real gap.
_WOVEN = 1 / 90


class Partition(NamedTuple):
    """Each point's cluster, and the evidence for them."""

    labels: Array
    #: For each cluster its weakest gap, which is infinite if no link leaves it; and the strongest gap left uncut.
    gaps: Array
    uncut: float
    threshold: float


class Links:
    """Each point's links to its neighbours, and the local clusters that they start in."""

    def __init__(self, x: Array) -> None:
        n = len(x)
        distance, self.index = nearest(x, min(_LINKS + 1, n))
        k = min(_DENSITY, max(n // 6, 2))
        close = self.index[:, : min(_UPHILL, k) + 1]
        radius = np.sqrt((distance[:, k // 2 + 1 : k + 1] ** 2).mean(1))
        self.x, self.radius = x, (radius + radius[close[:, 1:]].mean(1)) / 2 + TINY
        self._reach, self._around = radius + TINY, Surroundings(x)
        # Levina and Bickel's estimate of one over the dimension.
        self._growth = np.log((distance[:, -1:] + 1e-12) / (distance[:, 1:-1] + 1e-12)).mean(1) + TINY
        self.local = _local_clusters(close, self.radius)
        self._linked = self.local[self.index[:, 1:]]
        # A point far from all others is about as near to one cluster as to the next, and must not join them.
        self._tame = radius <= _WILD * np.median(radius[self.index], axis=1)
        i, which = np.nonzero((self.local[self.index] != self.local[:, None]) & self._tame[:, None])
        j = self.index[i, which]
        lengths = np.array([self.radius[i], self.radius[j], distance[i, which]])
        order = np.argsort(lengths.max(0) + 0.01 * lengths.sum(0), kind="stable")
        i, j = np.minimum(i, j)[order], np.maximum(i, j)[order]
        ends = np.sort([self.local[i], self.local[j]], axis=0)
        densest = np.sort(np.unique(ends[0] * n + ends[1], return_index=True)[1])
        self._bridges = np.array([i, j, self.local[i], self.local[j]]).T[densest].tolist()
        self._tested: dict[tuple[int, ...], float] = {}

    def partition(self, threshold: float) -> Partition:
        """If k clusters have modest gaps, the threshold falls by log k, as in a step-up rule for false discoveries."""
        found, count = self._grown(threshold), 1
        while (modest := int((found.gaps < 3 * threshold).sum())) > count:
            count = modest
            found = self._grown(max(threshold - math.log(count), threshold / 3))
        return found

    def _grown(self, threshold: float) -> Partition:
        size, n, uncut = np.bincount(self.local).tolist(), len(self.x), -np.inf
        owner, members = np.arange(len(size)), [[k] for k in range(len(size))]
        cuts: list[dict[int, float]] = [{} for _ in size]
        for i, j, first, second in self._bridges:
            a, b = int(owner[first]), int(owner[second])
            if a == b or b in cuts[a]:
                continue
            a, b = (a, b) if size[a] >= size[b] else (b, a)
            if size[b] >= least_points(n):
                if (key := (i, j, size[a], size[b])) not in self._tested:
                    self._tested[key] = self._gap(i, j, owner, (a, b), size[b])
                if (evidence := self._tested[key]) > threshold:
                    cuts[a][b] = cuts[b][a] = evidence
                    continue
                uncut = max(uncut, evidence)
            owner[members[b]] = a
            members[a] += members[b]
            size[a] += size[b]
            for other, evidence in cuts[b].items():
                del cuts[other][b]
                cuts[a][other] = cuts[other][a] = min(evidence, cuts[a].get(other, np.inf))
        roots, labels = np.unique(owner, return_inverse=True)
        gaps = np.array([min(cuts[root].values(), default=np.inf) for root in roots])
        return Partition(labels[self.local], gaps, uncut, threshold)

    def _gap(self, i: int, j: int, owner: Array, pair: tuple[int, int], least: int) -> float:
        """The evidence for a gap between two groups that meet at points i and j; none if they are interwoven."""
        n, meeting = len(self.x), (self.x[i] + self.x[j]) / 2
        pool = self._around(meeting, min(n, _POOL * least + 50))
        pool = pool[self._tame[pool]]
        groups, k = owner[self.local[pool]], min(_LINKS, least // 3)
        # A group's farther links must leave it if it is small, so only the nearer ones count.
        ends = (owner[self._linked.take(pool[groups == group], 0)[:, :k]] for group in pair)
        woven = _WOVEN * max(self.x.shape[1], 3) * k * least
        if all(np.count_nonzero(end == other) > woven for end, other in zip(ends, pair[::-1])):
            return -np.inf
        return strongest_gap(self._around.columns.take(pool, 1) - meeting[:, None], groups, pair, self.radius[pool], n)

    def strays(self, labels: Array) -> Array:
        """Points that are far sparser than their cluster: alone, or in greater numbers than its tails would hold."""
        stray = np.zeros(len(labels), bool)
        for rows in np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[:-1]):
            ratio, m = np.maximum(self._reach[rows] / np.median(self._reach[rows]), 1), len(rows)
            dimension = np.clip(1 / np.median(self._growth[rows]), 1, self.x.shape[1])
            # In a normal cloud, about half this share of points is as sparse.
            share = ratio ** -max(dimension, min(2, self.x.shape[1]))
            ordered = np.sort(share)
            background = ordered[ordered <= np.minimum(0.7 * np.arange(1, m + 1) / m, 0.2)].max(initial=-1)
            stray[rows] = ((share <= background) & (ratio > 2)) | (ratio > max((m / 4) ** (1 / dimension), 4))
        return stray


def _local_clusters(close: Array, radius: Array) -> Array:
    """Each point goes with the nearest of its close neighbours that is denser."""
    rank, rows = radius.argsort(kind="stable").argsort(), np.arange(len(radius))
    denser = rank[close] < rank[:, None]
    peak = np.where(denser.any(1), close[rows, denser.argmax(1)], rows)
    while ((higher := peak[peak]) != peak).any():
        peak = higher
    return np.unique(peak, return_inverse=True)[1]

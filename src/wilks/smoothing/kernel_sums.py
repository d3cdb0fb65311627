"""A sum of kernels at any points: term by term, or where the data are crowded, from a table."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from wilks.core.arrays import Array, blocks
from wilks.smoothing.atoms import EXACT, Atoms
from wilks.smoothing.binning import linear_bins
from wilks.smoothing.kernels import Kernel
from wilks.smoothing.reflection import images, mirrors

# By dimension: a table's nodes in one sd of the kernel, and the most that it has along an axis.
_TABLES = {1: (12, 2**16), 2: (5, 1200), 3: (2.5, 170)}
_MOST_TABLES = 12


@dataclass(frozen=True)
class Table:
    """A sum of kernels on a regular grid, at whose edges it is zero."""

    low: Array
    step: Array
    values: Array

    @functools.cached_property
    def integral(self) -> Table:
        """Its integral up to each point."""
        totals = functools.reduce(np.cumsum, range(self.values.ndim), self.values * self.step.prod())
        return Table(self.low + self.step / 2, self.step, totals)

    def __call__(self, x: Array) -> Array:
        """By linear interpolation. Beyond an edge it keeps the value that it has there."""
        last = np.array(self.values.shape) - 1
        place = np.clip((x - self.low) / self.step, 0, last)
        cell = np.minimum(place.astype(np.intp), last - 1)
        shares, total = (1 - (place - cell), place - cell), np.zeros(len(x))
        for corner in itertools.product((0, 1), repeat=len(last)):
            total += self.values[tuple((cell + corner).T)] * math.prod(shares[k][:, j] for j, k in enumerate(corner))
        return total


@dataclass(frozen=True)
class KernelSum:
    """Kernels reflected at the bounds: tables of them, and the points and weights that are in no table."""

    kernel: Kernel
    bandwidth: Array
    bounds: Array
    tables: tuple[Table, ...]
    x: Array
    weight: Array

    @classmethod
    @np.errstate(over="ignore")
    def of(cls, atoms: Atoms, kernel: Kernel, bandwidth: Array, bounds: Array) -> KernelSum:
        """Each table takes the crowd round the middle of the points that are left, so gaps and tails cost no nodes."""
        x, weight, d = atoms.x, atoms.weight, len(bandwidth)
        tables: list[Table] = []
        while d in _TABLES and len(tables) < _MOST_TABLES and len(x) > (0 if atoms.cell and not tables else EXACT):
            step = bandwidth * math.sqrt(kernel.variance) / _TABLES[d][0]
            nodes = functools.reduce(np.maximum, np.abs(x - _middle(x, step)).T / (step[:, None] / 2))
            # A few stragglers are cheaper to sum one by one than to stretch the table for.
            if np.count_nonzero(~(inside := nodes <= _TABLES[d][1] / 8)) > EXACT / 10:
                inside = nodes <= _TABLES[d][1]
            if np.count_nonzero(inside) < len(x) / 20:
                break
            rows, rest = (slice(None), slice(0)) if inside.all() else (inside, ~inside)
            tables.append(_table(x[rows], weight[rows], kernel, bandwidth, step))
            x, weight = x[rest], weight[rest]
        return cls(kernel, bandwidth, bounds, tuple(tables), x, weight)

    def __call__(self, at: Array, *, cumulative: bool = False) -> Array:
        """The sum at points within the bounds, (m, d), or its integral up to them."""
        total = self._direct(at, cumulative) if len(self.x) else np.zeros(len(at))
        for rows in blocks(len(at) if self.tables else 0):
            x, source, sign = images(at[rows], self.bounds, self.kernel.reach * self.bandwidth, cumulative=cumulative)
            for table in self.tables:
                total[rows] += np.bincount(source, sign * table.integral(x) if cumulative else table(x))
        return total

    def log_tail(self, atoms: Atoms, at: Array) -> Array:
        """The logarithm of the sum of these atoms' gaussians, term by term, for points where the sum underflows."""
        from scipy.special import logsumexp

        found, h = np.empty(len(at)), self.bandwidth
        for rows in blocks(len(at), max(2**18 // len(atoms), 1)):
            terms = np.log(atoms.weight) - np.log(h * math.sqrt(2 * math.pi)).sum()
            for x, centres, width, (low, high) in zip(at[rows].T, atoms.x.T, h, self.bounds):
                places = mirrors(x, low, high, self.kernel.reach * width)
                logs = (-0.5 * ((place[:, None] - centres) / width) ** 2 for place, _ in places)
                terms = terms + functools.reduce(np.logaddexp, logs)
            found[rows] = logsumexp(terms, axis=1)
        return found

    def _direct(self, at: Array, cumulative: bool) -> Array:
        total, h = np.zeros(len(at)), self.bandwidth
        # A gaussian is followed until it underflows, so that a small sample's estimate has a logarithm in the tails.
        reach = h[0] * (1.001 if self.kernel.powers else self.kernel.reach if cumulative or self.tables else 37)
        skip_left = not cumulative or len(h) == 1
        before = np.r_[0, np.cumsum(self.weight)]
        for rows, near in windows(at[:, 0], self.x[:, 0], reach if skip_left else np.inf, reach):
            total[rows] = before[near.start] * cumulative
            for part in blocks(near.stop - near.start, 1024):
                total[rows] += self._terms(at[rows], self.x[near][part], cumulative) @ self.weight[near][part]
        return total if cumulative else functools.reduce(np.divide, h, total)

    @functools.cached_property
    def _centre(self) -> Array:
        return np.asarray(np.median(self.x, axis=0))

    def _terms(self, at: Array, x: Array, cumulative: bool) -> Array:
        """Each point's kernel at each place."""
        h = self.bandwidth
        if cumulative or len(h) == 1 or self.kernel.powers or np.isfinite(self.bounds).any():
            factors = (self._factor(j, at[:, j], column, cumulative) for j, column in enumerate(x.T))
            return functools.reduce(np.multiply, factors)
        from scipy.spatial.distance import cdist

        # A product of gaussians takes one exponential.
        squares = np.fmin(cdist((at - self._centre) / h, (x - self._centre) / h, "sqeuclidean"), 1600.0)
        return np.exp(-0.5 * squares - len(h) / 2 * math.log(2 * math.pi))

    def _factor(self, axis: int, at: Array, x: Array, cumulative: bool) -> Array:
        """One coordinate's share of each point's kernel at each place."""
        h, (low, high) = self.bandwidth[axis], self.bounds[axis]
        found = [(sign, (y[:, None] - x) / h) for y, sign in mirrors(at, low, high, self.kernel.reach * h)]
        return functools.reduce(
            np.add, (sign * self.kernel.cdf(u) if cumulative else self.kernel(u) for sign, u in found)
        )


def windows(at: Array, x: Array, left: float, right: float) -> Iterator[tuple[Array, slice]]:
    """Groups of neighbouring places ``at``, each with the part of the sorted ``x`` that is within reach of it."""
    order = np.argsort(at)
    for group in blocks(len(at), max(32, 2**14 // len(x))):
        rows = order[group]
        first = 0 if math.isinf(left) else np.searchsorted(x, at[rows[0]] - left)
        yield rows, slice(first, np.searchsorted(x, at[rows[-1]] + right, "right"))


def _middle(x: Array, step: Array) -> Array:
    """A point near the median of every coordinate."""
    if x.shape[1] == 1:
        return np.asarray(x[len(x) // 2])
    some = x[:: len(x) // 1000]
    return np.asarray(some[np.abs((some - np.median(some, axis=0)) / step).max(1).argmin()])


def _table(x: Array, weight: Array, kernel: Kernel, bandwidth: Array, step: Array) -> Table:
    # Binning, averaging over a cell and interpolating add 5/12 of a squared step to the kernel's variance.
    width = math.sqrt((bandwidth[0] / step[0]) ** 2 - 5 / 12 / kernel.variance)
    half = math.ceil(min(kernel.reach, 6) * width)
    side = np.diff(kernel.cdf((np.arange(-half, 2) - 0.5) / width))
    taps = np.r_[0, side, side[-2::-1], 0]
    low, high = (np.array([extreme(column) for column in x.T]) for extreme in (np.min, np.max))
    values = linear_bins(x, low, step, ((high - low) / step).astype(int) + 2, [weight])[0]
    for axis in range(len(step)):
        values = np.apply_along_axis(np.convolve, axis, values, taps / taps.sum() / step[axis])
    return Table(low - (half + 1) * step, step, np.maximum(values, 0))

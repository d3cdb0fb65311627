"""Sequences of observations, cut into blocks so that a recursion takes one step in every block at once."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from wilks.core.arrays import Array
from wilks.distributions.sample import Sample
from wilks.models.samples.digest import least_gap

_PIECES = 20


class Series:
    """Sequences laid end to end, with NaN for a step at which nothing was seen.

    The grid has L steps in each of C blocks. Each sequence begins a block, and is padded with unseen steps.
    """

    def __init__(self, values: Array, lengths: Array, *, cut: bool = False) -> None:
        #: The sequences are pieces of longer ones, so they may begin in any state.
        self.cut = cut
        self.values, self.lengths, n = values, lengths, len(values)
        self.firsts = np.cumsum(lengths) - lengths
        self.steps = steps = int(min(np.sqrt(n) / 4 + 2, np.ceil(lengths.mean())))
        counts = -(-lengths // steps)
        #: The first and last block of each sequence.
        self.opening, self.closing = np.cumsum(counts) - counts, np.cumsum(counts) - 1
        self.shape = steps, int(counts.sum())
        along = np.arange(n) + np.repeat(self.opening * steps - self.firsts, lengths)
        #: Where each step is in the flattened grid.
        self.place = np.arange(steps * self.shape[1]).reshape(self.shape).T.ravel()[along]
        self.seen = np.asarray(~np.isnan(values).reshape(n, -1).any(1))
        self.grid = np.empty((steps * self.shape[1], *values.shape[1:]))
        self.grid[self.place] = values
        blank = np.ones(len(self.grid), bool)
        blank[self.place] = ~self.seen
        #: The cells with no observation. They hold a real value, so that a density can be evaluated on the whole grid.
        self.blank = np.flatnonzero(blank)
        self.grid[self.blank] = values[self.seen.argmax()]
        #: One for each cell that is reached by a move from the step before.
        self.moved = np.zeros(self.shape)
        self.moved.ravel()[self.place] = 1.0
        self.moved[0, self.opening] = 0.0

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def order(self) -> Array:
        """The steps with an observation, from the least value up."""
        steps = np.flatnonzero(self.seen)
        return steps[np.argsort(self.values[steps])] if self.values.ndim == 1 else steps

    @cached_property
    def sample(self) -> Sample:
        """The observations in that order."""
        x = self.values[self.order]
        gaps = least_gap(x) if x.ndim == 1 else (np.array([least_gap(np.sort(column))[0] for column in x.T]), 0.0)
        return Sample(x, np.full((1, len(x)), 1 / len(x)), len(x), len(x), *gaps)

    def in_time(self, cells: Array) -> Array:
        """Values on the grid, (..., L, C), as (..., n)."""
        return cells.reshape(*cells.shape[:-2], -1)[..., self.place]

    def thinned(self, size: int) -> Series:
        """About ``size`` steps in pieces: evenly spread ones, and those that a rare state would make unusual."""
        if len(self) <= 2 * size:
            return self
        cuts = np.union1d(self.firsts, np.arange(0, len(self), size // _PIECES))
        lengths, counts = np.diff(cuts, append=len(self)), np.add.reduceat(self.seen * 1.0, cuts)
        x = self.values.reshape(len(self), -1)
        x = np.where(self.seen[:, None], x - x[self.seen.argmax()], 0.0)
        useful = np.flatnonzero(counts >= counts.mean() / 2)
        means, squares = (np.add.reduceat(v, cuts)[useful] / counts[useful, None] for v in (x, x * x))
        ranked = np.argsort(np.hstack([means, squares - means**2]), axis=0)
        even = np.linspace(0, len(useful) - 1, int(size / lengths[useful].mean())).astype(int)
        kept = np.zeros(len(cuts), bool)
        kept[useful[np.r_[even, ranked[[0, -1]].ravel()]]] = True
        return Series(self.values[np.repeat(kept, lengths)], lengths[kept], cut=True)

"""The observed information of a chain, by carrying each parameter's derivative through the forward recursion.

With a_t the filtered chances and T_t the step that makes them from a_(t-1), the likelihood's second derivative over
the likelihood is ``Σ (da_(t-1) dT_t + its transpose + a_(t-1) d²T_t) β_t``. Each state has w parameters: the K + 1
moves into it, and then those of its density.
"""

from __future__ import annotations

import numpy as np

from wilks.core.arrays import Array
from wilks.structure.markov.recursions import Pass


class Tangents:
    """``slopes`` is (B, K, m, L, C): the derivatives of each state's density, over the density given the past."""

    def __init__(self, run: Pass, slopes: Array) -> None:
        self.run, self.slopes = run, slopes
        batch, states, m, steps, count = slopes.shape
        self.width = states + 1 + m
        size = states * self.width
        # From nothing, a block makes derivatives of its own. From the identity, it shows what it does to the others.
        made, acts = np.zeros((batch, states, size, count)), np.tile(np.eye(states), (batch, 1, 1)).repeat(count, 2)
        for step in range(steps):
            made, acts = self._weighed(self._moved(made, step), step), run.moves[:, :-1].mT @ acts
            acts.reshape(batch, states, states, count)[:] *= run.ratios[:, :, None, step]
        made, acts = (
            np.ascontiguousarray(v.reshape(batch, states, -1, count).transpose(3, 0, 2, 1)) for v in (made, acts)
        )
        acts[run.series.opening] = 0.0
        for shift in 2 ** np.arange(int(np.ceil(np.log2(count)))):
            made[shift:] += made[:-shift] @ acts[shift:]
            acts[shift:] = acts[:-shift] @ acts[shift:]
        #: (sequences, B, K w): each sequence's score.
        self.totals = made[run.series.closing].sum(-1)
        made[run.series.closing] = 0.0
        self.entering = np.ascontiguousarray(np.roll(made, 1, 0).transpose(1, 3, 2, 0))

    def _own(self, carried: Array) -> Array:
        """A view of each state's derivatives in its own parameters, as (B, K, w, C)."""
        batch, states, _, count = carried.shape
        return carried.reshape(batch, states * states, self.width, count)[:, :: states + 1]

    def _moved(self, carried: Array, step: int) -> Array:
        batch, states, *_ = carried.shape
        carried = (self.run.moves[:, :-1].mT @ carried.reshape(batch, states, -1)).reshape(carried.shape)
        self._own(carried)[:, :, : states + 1] += self.run.before[:, None, :, step]
        return carried

    def _weighed(self, carried: Array, step: int) -> Array:
        carried *= self.run.ratios[:, :, None, step]
        fresh = self.slopes[:, :, :, step] * self.run.predicted[:, :, None, step]
        self._own(carried)[:, :, carried.shape[1] + 1 :] += fresh
        return carried

    def hessian(self, bends: Array) -> Array:
        """That of the log-likelihood. ``bends`` (B, K, m, m) is the part from the densities' second derivatives."""
        run, carried = self.run, self.entering
        batch, states, size, _ = carried.shape
        after = run.ratios * run.backward * run.series.moved
        by_move, by_density = np.zeros((batch, states, size, states)), np.zeros((*carried.shape[:3], bends.shape[2]))
        for step in range(run.series.steps):
            by_move += carried @ after[:, None, :, step].mT
            carried = self._moved(carried, step)
            by_density += carried @ (self.slopes[:, :, :, step] * run.backward[:, :, None, step]).mT
            carried = self._weighed(carried, step)
        half = np.zeros((batch, size, states, self.width))
        half[..., :states], half[..., states + 1 :] = by_move.transpose(0, 2, 3, 1), by_density.transpose(0, 2, 1, 3)
        own = np.einsum("bkvkw->bkvw", half.reshape(batch, states, self.width, states, self.width))
        own[:, :, states + 1 :, states + 1 :] += bends / 2
        half, totals = half.reshape(batch, size, size), self.totals.transpose(1, 0, 2)
        return half + half.mT - totals.mT @ totals

    def scores(self) -> Array:
        """(B, K w, n): the derivatives of each step's log density given the past."""
        carried, sums = self.entering, [self.entering.sum(1)]
        for step in range(self.run.series.steps):
            carried = self._weighed(self._moved(carried, step), step)
            sums.append(carried.sum(1))
        return self.run.series.in_time(np.diff(np.stack(sums, 2), axis=2))

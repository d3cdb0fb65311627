"""The forward, backward and Viterbi recursions, for a batch of B chains of K states.

Each is linear in its vector, so a block of steps acts as one matrix. Those matrices give the vector that enters each
block, and then all blocks are run together. ``moves`` is (B, K + 1, K): the transitions, then the initial chances.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np

from wilks.core.arrays import Array
from wilks.structure.markov.series import Series

#: A chance of zero counts as this. No path then underflows, and none that it allows matters unless it gains 230.
LEAST = 1e-100


class Pass:
    """Log densities (B, K, L, C) run through the chains. With ``best_first``, each begins in its likeliest state."""

    def __init__(self, series: Series, logs: Array, moves: Array, *, best_first: bool = False) -> None:
        self.series, self.moves = series, np.maximum(moves, LEAST)
        transitions, top = self.moves[:, :-1], logs.max(1, keepdims=True)
        heights = np.exp(logs - top)
        matrices = _transfers(heights, transitions)
        if len(ends := series.closing[:-1]):
            matrices[ends] = matrices[ends].sum(-1, keepdims=True) * self.moves[:, -1:]
        tree = _tree(matrices)
        if best_first:
            best = tree[-1][0].sum(-1).argmax(1)
            self.moves[:, -1] = np.maximum(np.eye(moves.shape[2])[best], LEAST)
        ahead, self._leaving = _passing(tree, self.moves[:, -1])
        self._leaving[..., series.closing] = 1.0
        #: The states' chances given the steps before, and given this one too.
        self.predicted, self.filtered = np.empty(logs.shape), np.empty(logs.shape)
        totals = np.empty(top.shape)
        for step in range(series.steps):
            self.predicted[:, :, step] = ahead
            joint = ahead * heights[:, :, step]
            joint /= np.add.reduce(joint, 1, out=totals[:, 0, step])[:, None]
            self.filtered[:, :, step], ahead = joint, transitions.mT @ joint
        self._ahead = ahead
        #: Each state's density over the density given the past, and the log of the latter.
        self.ratios, self.logs = np.divide(heights, totals, out=heights), np.log(totals) + top
        self.value = self.logs.sum((1, 2, 3))

    @cached_property
    def backward(self) -> Array:
        """The density of the steps after each one, given its state, over their density given the past."""
        found, later = np.empty(self.ratios.shape), self._leaving / (self._leaving * self._ahead).sum(1, keepdims=True)
        for step in reversed(range(self.series.steps)):
            found[:, :, step] = later = self.moves[:, :-1] @ later
            later *= self.ratios[:, :, step]
        return found

    @cached_property
    def smoothed(self) -> Array:
        """The states' chances given all the data."""
        return self.filtered * self.backward

    @cached_property
    def before(self) -> Array:
        """(B, K + 1, L, C): the filtered chances of the step before, with a last row for a sequence's beginning."""
        found = np.zeros((*self.moves.shape[:2], *self.series.shape))
        found[:, :-1, 1:], found[:, :-1, 0, 1:] = self.filtered[:, :, :-1], self.filtered[:, :, -1, :-1]
        found *= self.series.moved
        found[:, -1, 0, self.series.opening] = 1.0
        return found

    def slopes(self) -> Array:
        """Those of the log-likelihood in each of ``moves``. Times ``moves``, they are the expected counts."""
        before, after = self.before, self.ratios * self.backward
        return before.reshape(*before.shape[:2], -1) @ after.reshape(*after.shape[:2], -1).mT


def _transfers(heights: Array, transitions: Array) -> Array:
    """(C, B, K, K): what each block does to the predicted chances, up to a factor."""
    batch, states, steps, _ = heights.shape
    # A step shrinks the largest entry by no more than the least transition.
    stride = max(int(150 / (1 - np.log10(np.fmin.reduce(transitions, None, initial=1.0)))), 1)
    found = transitions.mT[..., None] * heights[:, None, :, 0]
    for step in range(1, steps):
        found *= heights[:, :, None, step]
        found = (transitions.mT @ found.reshape(batch, states, -1)).reshape(found.shape)
        if step % stride == 0 or step == steps - 1:
            found /= found.sum((1, 2), keepdims=True)
    return np.ascontiguousarray(found.transpose(3, 0, 2, 1))


def _tree(matrices: Array) -> list[Array]:
    """The matrices, the products of their pairs, and so on up to the product of them all."""
    tree = [matrices]
    while len(last := tree[-1]) > 1:
        pairs = _unit(last[:-1:2] @ last[1::2])
        tree.append(np.concatenate([pairs, last[-1:]]) if len(last) % 2 else pairs)
    return tree


def _passing(tree: list[Array], first: Array) -> Array:
    """(2, B, K, C): ``first`` times all the matrices before each one, and all those after it times a column of ones."""
    found = np.array([first, np.ones(first.shape)])[None, :, :, None]
    for level in tree[-2::-1]:
        pairs, found = found[: len(level) // 2], found.repeat(2, 0)[: len(level)]
        np.matmul(pairs[:, 0], level[:-1:2], out=found[1::2, 0])
        np.matmul(pairs[:, 1], level[1::2].mT, out=found[:-1:2, 1])
        _unit(found)
    return np.ascontiguousarray(found[:, :, :, 0].transpose(1, 2, 3, 0))


def _unit(matrices: Array) -> Array:
    matrices /= np.einsum("...ij->...", matrices)[..., None, None]
    return matrices


def viterbi(series: Series, logs: Array, moves: Array) -> Array:
    """The likeliest path of one chain, whose log densities are (K, L, C)."""
    states, steps, count = logs.shape
    moves, stay = np.log(np.maximum(moves, LEAST)), np.where(np.eye(states), 0.0, -np.inf)[..., None]

    def costs(step: int) -> Array:
        """(from, to, C). Padding keeps the state, and a new sequence forgets it."""
        found = np.where(series.moved[step] > 0, moves[:-1, :, None], stay)
        if not step:
            found[:, :, series.opening] = moves[-1][:, None]
        return found + logs[:, step]

    across = costs(0)
    for step in range(1, steps):
        across = (across[:, :, None] + costs(step)).max(1)
    best, pointers = np.zeros((states, count)), np.empty(logs.shape, np.int8)
    for block in range(1, count):
        reached = (best[:, block - 1, None] + across[:, :, block - 1]).max(0)
        best[:, block] = reached - reached.max()
    for step in range(steps):
        options = best[:, None] + costs(step)
        best, pointers[:, step] = options.max(0), options.argmax(0)
    last = int(best[:, -1].argmax())
    return np.r_[followed(series.in_time(pointers)[:, :0:-1], last)[::-1], last]


def followed(maps: Array, state: int) -> Array:
    """Where each of the maps (K, n) in turn takes a state."""
    rows, path = [row.astype(np.int8).tobytes() for row in maps], bytearray(maps.shape[1])
    for step in range(len(path)):
        path[step] = state = rows[state][step]
    return np.frombuffer(path, np.int8).astype(int)

"""Maximising over a large array of nuisance parameters, by sparse Newton steps from differences."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from wilks.core.arrays import EPS, Array, blocks, nonzero
from wilks.core.differences import Stencil
from wilks.semiparametric.dependence import Dependence

#: Each row's log-likelihood, as a function of the nuisance parameters alone.
Rows = Callable[[Array], Array]

_ITERATIONS, _TRIES, _PASSES = 200, 25, 10
# This share of the diagonal is added to it, so that nuisance parameters need not be identified.
_RIDGE = 1e-7
# With more colours than this, a curvature is kept for as long as it serves.
_WIDE = 8


class Slopes(NamedTuple):
    """Derivatives in the nuisance. Those by row are (colours, rows)."""

    eta: Array
    values: Array
    stencil: Stencil
    changes: Array  # (2, colours, rows)
    scores: Array
    bends: Array  # minus the pure second derivatives
    gradient: Array
    diagonal: Array
    rounding: Array  # of each row's value
    #: The parameters that no longer change any row, and those that are free to move.
    flat: Array
    free: Array


class Curvature:
    """Minus the Hessian in the free nuisance parameters, from the correlations of a full one and a new diagonal."""

    def __init__(self, correlations: Any, at: Slopes, damping: Array | float = 0.0) -> None:
        self.correlations, self.root = correlations, np.sqrt(np.abs(at.diagonal))
        self.size = nonzero(np.sqrt(self.root**2 + damping))
        self.scale, self.factor = at.free / self.size, None
        if correlations is not None:
            share = sparse.diags_array(self.root * self.scale)
            matrix = share @ correlations @ share + (1 + _RIDGE) * sparse.eye_array(len(self.size))
            self.factor = splu(matrix.tocsc(), "MMD_AT_PLUS_A", 0.01, options={"SymmetricMode": True})

    def solve(self, right: Array) -> Array:
        """The inverse times a vector or a matrix. Parameters that are not free get zero."""
        scaled = np.where(self.scale > 0, right.T * self.scale, 0.0).T
        return ((scaled if self.factor is None else self.factor.solve(scaled)).T * self.scale).T


def step_for(size: Array, slope: Array, bend: Array, rounding: Array) -> Array:
    """The difference step that balances truncation and rounding, from means over the rows."""
    size = np.maximum(size, 1.0)
    return 2.5 * np.sqrt(np.sqrt(rounding * size) / np.maximum(bend, slope * slope / size))


def next_steps(steps: Array, wanted: Array, values: Array) -> Array:
    """Steps nearer to those wanted, which are NaN where these left the model and infinite where they did nothing."""
    longer = np.minimum(1e3 * steps, np.maximum(steps, np.maximum(np.abs(values), 1.0)))
    found = np.where(np.isinf(wanted), longer, np.clip(wanted, 1e-4 * steps, 1e4 * steps))
    return np.maximum(np.where(wanted > 0, found, steps / 100), 4 * EPS * np.abs(values))


def suited(steps: Array, wanted: Array) -> bool:
    """Whether derivatives from these steps are as good as need be."""
    return bool(((wanted < 8 * steps) & (wanted > steps / 8)).all())


class Block:
    """The nuisance parameters, with their bounds. Groups that share no row are solved side by side."""

    def __init__(self, dependence: Dependence, lower: float, upper: float) -> None:
        self.dependence, self.lower, self.upper = dependence, lower, upper
        self.group, self.row_group = dependence.groups()
        self.count = max(self.group.max(), self.row_group.max()) + 1
        self.colours = [dependence.colour == c for c in range(len(dependence.owner))]

    def slopes(self, function: Rows, eta: Array, values: Array, steps: Array) -> Slopes:
        """First and pure second derivatives, by steps that start from ``steps`` and tune themselves."""
        links = self.dependence
        counts = np.maximum(links.counts, 1)
        size = links.sums(np.abs(values)) / counts
        for _ in range(_PASSES):
            stencil = Stencil.around(eta[None], steps[None], np.array(self.lower), np.array(self.upper))
            changes = np.array([[function(np.where(c, to, eta)) for c in self.colours] for to in stencil.levels[1:, 0]])
            changes = np.where(links.owned, changes - values, 0.0)
            by_row = stencil._replace(a=stencil.a[0, links.owner].T, b=stencil.b[0, links.owner].T)
            scores, second = (part[..., 0] for part in by_row.slopes(changes.reshape(-1, len(values), 1)))
            slope, diagonal = np.sqrt(links.sums(scores * scores) / counts), -links.sums(second)
            rounding = EPS * (np.maximum(np.abs(values), 1.0) + np.abs(scores * eta[links.owner]).sum(0))
            noise = links.sums(rounding)
            wanted = next_steps(steps, step_for(size, slope, np.abs(diagonal) / counts, noise / counts), eta)
            # Where the rows have become certain, as in a group of zeros, the curvature fades and no step would do.
            wanted = np.where(size < 1e-2, np.minimum(wanted, steps), wanted)
            if suited(steps, wanted := np.where(links.counts > 0, wanted, steps)):
                break
            steps = wanted
        gradient, steps = links.sums(scores), np.abs(stencil.a[0])
        flat = (np.abs(diagonal) * steps**2 <= 100 * noise) & (np.abs(gradient) * steps <= 1e7 * noise)
        blocked = ((eta <= self.lower) & (gradient <= 0)) | ((eta >= self.upper) & (gradient >= 0))
        return Slopes(
            eta, values, stencil, changes, scores, -second, gradient, diagonal, rounding, flat, ~flat & ~blocked
        )

    def correlations(self, function: Rows, at: Slopes) -> Any:
        """The rest of minus the Hessian, over the roots of its diagonal. None if each row has one parameter."""
        links, steps = self.dependence, (at.stencil.a[0], at.stencil.b[0])
        if len(self.colours) == 1:
            return None
        upper = sparse.csr_array((links.size, links.size))
        for j in range(len(self.colours) - 1):
            mixed = np.zeros(links.owner.shape)
            for k in range(j + 1, len(self.colours)):
                for level, step, single in zip(at.stencil.levels[1:, 0], steps, at.changes):
                    double = function(np.where(self.colours[j] | self.colours[k], level, at.eta)) - at.values
                    mixed[k] -= (double - single[j] - single[k]) / (2 * step[links.owner[j]] * step[links.owner[k]])
            both = links.owned & links.owned[j] & (np.arange(len(mixed)) > j)[:, None] & np.isfinite(mixed)
            places = (links.owner[j, both.nonzero()[1]], links.owner[both])
            upper = upper + sparse.csr_array((mixed[both], places), upper.shape)
        scale = sparse.diags_array(1 / nonzero(np.sqrt(np.abs(at.diagonal))))
        return scale @ (upper + upper.T) @ scale

    def maximise(self, function: Rows, eta: Array, steps: Array, kept: Any) -> tuple[Slopes, Curvature] | None:
        """The best nuisance from this start, or None if it was not reached. ``kept`` are correlations from nearby."""
        values, last, done = function(eta), np.inf, np.zeros(self.count, bool)
        damping, wide = np.zeros(self.count), len(self.colours) > _WIDE
        for _ in range(_ITERATIONS):
            at = self.slopes(function, eta, values, steps)
            if not np.isfinite(at.gradient.sum() + at.diagonal.sum() + values.sum()):
                return None
            steps, floor = np.abs(at.stencil.a[0]), 10 * np.bincount(self.row_group, at.rounding, self.count)
            if not wide or kept is None or self._left(Curvature(kept, at), at).sum() > 0.1 * last + floor.sum():
                kept = self.correlations(function, at)
            left = self._left(curvature := Curvature(kept, at), at)
            if not (active := (left > floor) & ~done).any():
                return (at, curvature) if (left <= 1e-5 + 100 * floor).all() else None
            eta, values, gain = self._climb(function, at, curvature, active, damping, floor)
            last, done = left.sum(), done | (active & (gain <= floor / 10))
        return None

    def _left(self, curvature: Curvature, at: Slopes) -> Array:
        """Twice what a Newton step would gain in each group."""
        return np.abs(np.bincount(self.group, at.gradient * curvature.solve(at.gradient), self.count))

    def _climb(
        self, function: Rows, at: Slopes, curvature: Curvature, pending: Array, damping: Array, floor: Array
    ) -> tuple[Array, Array, Array]:
        """One step for each group, damped until it helps. ``damping`` is updated for the next."""
        eta, values, gains = at.eta, at.values, np.zeros(self.count)
        scale = np.maximum(np.abs(at.diagonal), self.dependence.sums(at.scores**2))
        for _ in range(_TRIES):
            if (added := damping[self.group] * scale * pending[self.group]).any():
                curvature = Curvature(curvature.correlations, at, added)
            move = curvature.solve(at.gradient)
            trial = np.where(pending[self.group], np.clip(at.eta + move, self.lower, self.upper), eta)
            there = function(trial)
            gain = np.bincount(self.row_group, there - at.values, self.count)
            promise = np.bincount(self.group, (trial - at.eta) * at.gradient, self.count)
            good = pending & np.isfinite(gain) & (promise > 0) & (gain >= 0.05 * promise - floor)
            eta, values = np.where(good[self.group], trial, eta), np.where(good[self.row_group], there, values)
            gains[good], damping[good] = gain[good], np.where(damping[good] > 1e-8, damping[good] / 30, 0.0)
            if not (pending := pending & ~good).any():
                break
            damping[pending] = np.maximum(10 * damping[pending], 1e-3)
        return eta, values, gains

    def forms(self, curvature: Curvature, vectors: Array) -> Array:
        """``xᵢ'H⁻¹xᵢ`` for each row, from (colours, rows). One solve serves a parameter of every group."""
        order = np.argsort(self.group, kind="stable")
        rank = np.empty(len(order), int)
        rank[order] = np.arange(len(order)) - np.searchsorted(self.group[order], self.group[order])
        found, owner = np.zeros(vectors.shape[1]), self.dependence.owner
        for some in blocks(rank.max() + 1, max(2_000_000 // len(rank), 1)):
            inverse = curvature.solve(1.0 * (rank[:, None] == np.arange(some.start, some.stop)))
            for j, own in enumerate(owner):
                rows = np.flatnonzero((own >= 0) & (rank[own] >= some.start) & (rank[own] < some.stop))
                entries = inverse[owner[:, rows], rank[own[rows]] - some.start]
                found[rows] += vectors[j, rows] * (vectors[:, rows] * entries).sum(0)
        return found

"""The chain's observed-data likelihood, as the solver and the methods of inference see it."""

from __future__ import annotations

import copy
from dataclasses import replace

import numpy as np

from wilks.core.arrays import EPS, Array, blocks, stacked
from wilks.core.differences import first_steps
from wilks.core.objective import Expansion, Objective
from wilks.core.solver import Solution, Status, solve
from wilks.core.units import GeneralUnits, Units
from wilks.structure.markov.chain import Chain
from wilks.structure.markov.curvature import Tangents
from wilks.structure.markov.densities import derivatives
from wilks.structure.markov.series import Series

_TUNINGS = 12


class ChainLikelihood(Objective):
    """A row is a step, and its ℓ the log density given the past. Steps cannot be reweighted.

    ``Expansion.steps`` has a step for each named parameter.

    Of each set of shares, the largest at ``near`` follows from the others. With several rows of ``near``, each problem
    of a batch has coordinates of its own.
    """

    def __init__(self, chain: Chain, series: Series, near: Array, floors: Array) -> None:
        self.chain, self.series, self.smooth = chain, series, not chain.rough.any()
        charts = [chain.layout.parameters(row) for row in near]
        self.parameters = replace(charts[0], lower=floors[0], upper=floors[1])
        self.origin, self.basis = np.array([one.origin for one in charts]), np.array([one.basis for one in charts])
        #: For each problem, the named parameters that are its coordinates.
        self.own = np.array([np.flatnonzero(one.own) for one in charts])
        self.n, self.p = len(series), self.own.shape[1]
        self.lower, self.upper = floors[:, self.own[0]]

    def of(self, problems: Array | slice) -> ChainLikelihood:
        if len(self.own) == 1:
            return self
        other = copy.copy(self)
        other.origin, other.basis, other.own = self.origin[problems], self.basis[problems], self.own[problems]
        return other

    def named(self, theta: Array) -> Array:
        """The parameters; NaN where the share that follows from the others is out of its range."""
        named, low, high = (
            self.origin + np.vecdot(self.basis, theta[:, None]),
            self.parameters.lower,
            self.parameters.upper,
        )
        outside = ((named < low - 1e-12) | (named > high + 1e-12)).any(1, keepdims=True)
        return np.where(outside, np.nan, np.clip(named, low, high))

    def value(self, theta: Array, weights: Array | None = None) -> Array:
        assert weights is None
        return self._values(self.named(theta))

    def _values(self, named: Array) -> Array:
        return np.concatenate(
            [self.chain.run(self.series, named[some]).value for some in self.chain.batches(self.series, len(named))]
        )

    def expand(
        self, theta: Array, weights: Array | None = None, steps: Array | None = None, *, curvature: bool = True
    ) -> Expansion:
        assert weights is None
        named = self.named(theta)
        steps = first_steps(named) if steps is None else steps
        parts = [
            self.of(some)._expand(named[some], steps[some], curvature)
            for some in self.chain.batches(self.series, len(theta))
        ]
        return Expansion(*stacked(parts))

    def _expand(self, named: Array, steps: Array, curvature: bool) -> Expansion:
        run, basis = self.chain.run(self.series, named), self._by_state()
        for _ in range(_TUNINGS):
            found = derivatives(self.chain, run, named, steps, curvature)
            suited, steps = not (np.abs(np.log10(found.steps / steps)) > 1).any(), found.steps
            if suited:
                break
        gradient = np.concatenate([run.slopes().mT, found.pulls], axis=2).reshape(len(named), 1, -1) @ basis
        hessian = np.zeros((len(named), 0, 0))
        if curvature:
            hessian = -basis.mT @ Tangents(run, found.slopes).hessian(found.bends) @ basis
        rounding = 4 * EPS * (np.abs(run.logs).sum((1, 2, 3)) + self.n)
        return Expansion(run.value, gradient[:, 0], hessian, rounding, np.ones(len(named)), steps)

    def _by_state(self) -> Array:
        """The slopes in θ of the parameters as `Tangents` orders them."""
        return self.basis[:, self.chain.by_state] * (self.chain.by_state >= 0)[:, None]

    def units(self, theta: Array, at: Expansion, *, expected: bool = False) -> Units:
        """Each step has its own score, and an equal share of the curvature."""
        named = self.named(theta[None])
        run, share = self.chain.run(self.series, named), at.curvature[0] / self.n
        slopes = derivatives(self.chain, run, named, at.steps, False).slopes
        scores = Tangents(run, slopes).scores()[0].T @ self._by_state()[0]
        return GeneralUnits(
            blocks(self.n, 2_000_000 // share.size),
            lambda rows: (scores[rows], np.broadcast_to(share, (len(scores[rows]), *share.shape))),
        )

    def climbed(self, named: Array, held: Array, steps: Array, tolerance: float, iterations: int) -> Solution:
        """Maximise from rows of parameters, but for those that are ``held``. ``steps`` suit a point nearby.

        Parameters with kinks or jumps are held too, and hop between the rounds of Newton's method.
        """
        held, smooth = np.broadcast_to(held, named.shape), copy.copy(self)
        self.spread, smooth.smooth = self.chain.sizes(steps)[self.own[0]] / np.sqrt(self.n / self.chain.states), True
        named, moving = named.copy(), np.zeros(len(named), bool)
        for count in range(iterations):
            if not self.smooth and not (moving := self._hopped(named, held)).any() and count:
                break
            pinned = held | self.chain.rough
            ends = (np.where(pinned, named, end) for end in (self.parameters.lower, self.parameters.upper))
            start, lower, upper = (np.take_along_axis(values, self.own, 1) for values in (named, *ends))
            found = solve(smooth, start, bounds=(lower, upper), steps=steps, tolerance=tolerance, iterations=iterations)
            if self.smooth:
                break
            named = self.named(found.theta)
        return found._replace(status=np.where(moving, Status.ITERATIONS, found.status))

    def _hopped(self, named: Array, held: Array) -> Array:
        """Move each parameter with kinks or jumps to the best of some observed values, in place. Which rows moved?"""
        x, moved = np.unique(self.series.sample.x), np.zeros(len(named), bool)
        hops = np.unique(np.geomspace(1, len(x), 2 * len(x).bit_length()).astype(int))
        for k in np.flatnonzero(self.chain.rough):
            for row in np.flatnonzero(~held[:, k]):
                places = np.clip(np.searchsorted(x, named[row, k]) + np.r_[0, hops, -hops], 0, len(x) - 1)
                trials = np.tile(named[row], (len(places := np.unique(places)) + 1, 1))
                trials[1:, k] = np.clip(x[places], self.parameters.lower[k], self.parameters.upper[k])
                values = np.nan_to_num(self._values(trials), nan=-np.inf)
                if values.max() > values[0] + 1e-9:
                    named[row], moved[row] = trials[values.argmax()], True
        return moved

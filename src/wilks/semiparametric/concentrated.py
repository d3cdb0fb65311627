"""A likelihood with its nuisance maximised out, as an objective in the parameters of interest alone."""

from __future__ import annotations

import functools
from typing import NamedTuple

import numpy as np

from wilks.core.arrays import EPS, Array
from wilks.core.differences import Stencil, first_steps
from wilks.core.objective import Expansion, Objective
from wilks.core.units import GeneralUnits, Units
from wilks.semiparametric.nuisance import Block, Curvature, Slopes, next_steps, step_for, suited
from wilks.semiparametric.nuisance_model import NuisanceModel

_PASSES = 10


class Point(NamedTuple):
    """The best nuisance at one θ, and the profile to second order there."""

    theta: Array
    inner: Slopes
    curvature: Curvature
    #: (nuisance, p): how the best nuisance moves with θ.
    drift: Array
    steps: Array
    #: Each row's score (n, p) and curvature (n, p, p) as the nuisance drifts along.
    scores: Array
    bends: Array
    gradient: Array
    information: Array
    #: The diagonal of the information if the nuisance were known.
    known: Array
    #: How much the user's own update left to gain.
    shortfall: float

    @property
    def value(self) -> float:
        """The profile log-likelihood."""
        return float(self.inner.values.sum())


class Concentrated(Objective):
    """Plain alternation holds the nuisance while θ moves, and so crawls along a ridge. Here it drifts with θ.

    Differences are taken along that drift too, which keeps their digits however strongly the blocks are correlated.
    Every search for the nuisance starts from ``best``, which moves only while ``path`` is being recorded.
    """

    def __init__(self, model: NuisanceModel, block: Block, eta: Array) -> None:
        self.model, self.block, self.start = model, block, eta
        named = model.parameters
        self.n, self.p = model.rows.sampling.n, len(model.start)
        self.lower, self.upper = named.lower[named.own], named.upper[named.own]
        self.best: Point | None = None
        self.path: list[Array] | None = []

    def value(self, theta: Array, weights: Array | None = None) -> Array:
        found = [self.profiled(one) for one in theta]
        return np.array([np.nan if one is None else one[0].values.sum() for one in found])

    def expand(
        self, theta: Array, weights: Array | None = None, steps: Array | None = None, *, curvature: bool = True
    ) -> Expansion:
        count, p = theta.shape
        at = Expansion(*(np.full((count, *shape), np.nan) for shape in ((), (p,), (p, p), (), (), (0,))))
        at.unit[:] = 1.0
        for k, one in enumerate(theta):
            if (point := self.point(one)) is not None:
                at.value[k], at.gradient[k], at.curvature[k] = point.value, point.gradient, point.information
                at.rounding[k] = 5 * point.inner.rounding.sum() + EPS * np.abs(point.scores * one).sum()
                if self.path is not None and (self.best is None or point.value >= self.best.value - at.rounding[k]):
                    self.best = point
                    self.path.append(np.r_[point.value, one])
        return at

    def units(self, theta: Array, at: Expansion, *, expected: bool = False) -> Units:
        point = self.best
        assert point is not None
        return GeneralUnits([slice(0, self.n)], lambda rows: (point.scores[rows], point.bends[rows]))

    def profiled(self, theta: Array, *, exact: bool = False) -> tuple[Slopes, Curvature, float] | None:
        """The best nuisance at θ, its curvature, and how much the user's update fell short of it."""
        function, near = functools.partial(self.model, theta), self.best
        starts = [self.start if near is None else near.inner.eta]
        if near is not None:
            starts.append(self._clipped(near.inner.eta + near.drift @ (theta - near.theta)))
        heights = [function(eta).sum() for eta in starts]
        given = np.nan
        if self.model.update is not None and self.path is not None:
            starts.append(self._clipped(self.model.updated(theta, starts[0])))
            heights.append(given := np.nan_to_num(function(starts[-1]).sum(), nan=-1e300))
        eta = starts[np.nan_to_num(heights, nan=-np.inf).argmax()]
        steps = first_steps(eta) if near is None else np.abs(near.inner.stencil.a[0])
        if (found := self.block.maximise(function, eta, steps, near and near.curvature.correlations)) is None:
            return None
        at, curvature = found
        if exact:
            curvature = Curvature(self.block.correlations(function, at), at)
        return at, curvature, float(np.nan_to_num(at.values.sum() - given))

    def point(self, theta: Array, *, exact: bool = False) -> Point | None:
        """The profile at θ, or None where it cannot be found."""
        if (found := self.profiled(theta, exact=exact)) is None:
            return None
        at, curvature, shortfall = found
        steps = first_steps(theta) if self.best is None else self.best.steps
        drift = np.zeros((len(at.eta), self.p)) if self.best is None else self.best.drift * at.free[:, None]
        for _ in range(_PASSES):
            scores, bends, cross = self._along(theta, at, drift, steps)
            if not np.isfinite(bends.sum() + cross.sum()):
                steps = steps / 30
                continue
            correction = curvature.solve(cross)
            drift, explained, total = drift + correction, cross.T @ correction, bends.sum(0)
            information = total - (explained + explained.T) / 2
            known = np.abs(information.diagonal()) + np.abs(at.diagonal) @ drift**2
            # Short steps keep a search from chasing rounding along a flat ridge. Errors need the true curvature, which
            # is a tiny share of the known one if a column is far from zero.
            bend = np.maximum(np.abs(total.diagonal()), (1e-13 if exact else 1e-6) * known)
            slope = np.sqrt(np.square(scores).mean(0))
            rounding = at.rounding.mean() + EPS * np.abs(theta) * np.maximum(slope, np.sqrt(known / self.n))
            wanted = next_steps(steps, step_for(np.abs(at.values).mean(), slope, bend / self.n, rounding), theta)
            aligned = explained.diagonal() <= (1e-10 if exact else 1e-2) * bend
            ready, steps = suited(steps, wanted) and aligned.all(), wanted
            if ready:
                break
        if not np.isfinite(bends.sum() + cross.sum()):
            return None
        gradient = scores.sum(0) + correction.T @ at.gradient
        return Point(theta.copy(), at, curvature, drift, steps, scores, bends, gradient, information, known, shortfall)

    def _along(self, theta: Array, at: Slopes, drift: Array, steps: Array) -> tuple[Array, Array, Array]:
        """Each row's derivatives in θ as the nuisance drifts, and the sum's mixed ones in θ and the nuisance."""
        stencil, links = Stencil.around(theta[None], steps[None], self.lower, self.upper), self.block.dependence
        points = stencil.points(2)[1:, 0]
        moved = [self._clipped(at.eta + drift @ (point - theta)) for point in points]
        changes = np.array([self.model(point, eta) for point, eta in zip(points, moved)]) - at.values
        scores, second = stencil.derivatives(changes[:, None])
        cross = np.zeros(drift.shape)
        for side, (outer, inner) in enumerate(((stencil.a[0], at.stencil.a[0]), (stencil.b[0], at.stencil.b[0]))):
            for j, k in enumerate(side * self.p + np.arange(self.p)):
                both = [self.model(points[k], self._clipped(moved[k] + inner * c)) for c in self.block.colours]
                cross[:, j] += links.sums(both - at.values - changes[k] - at.changes[side]) / (2 * outer[j] * inner)
        return scores[:, 0].T, -second[:, :, 0].transpose(2, 0, 1), cross

    def _clipped(self, eta: Array) -> Array:
        return np.clip(eta, self.block.lower, self.block.upper)

"""What the objectives built on a user's function share: stencils, their steps, and changes of set-up."""

from __future__ import annotations

import abc
import copy
import functools
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np

from wilks.core.arrays import BLOCK, EPS, Array, Merge, added, blocks, tiled, total
from wilks.core.differences import Stencil, first_steps, pattern
from wilks.core.functions import RowFunction
from wilks.core.objective import Expansion, Objective, combined
from wilks.core.parameters import Parameters

_TILE_CELLS = 150_000
_CURVATURE_CELLS = 8_000_000
_RETRIES = 8


@functools.lru_cache(maxsize=256)
def _moves(p: int, order: int, depends: bytes) -> Array:
    """For each named parameter, a label for each distinct value it takes on a stencil."""
    moved = (pattern(p, order)[:, mask] for mask in np.frombuffer(depends, bool).reshape(-1, p))
    return np.array([np.unique(steps, axis=0, return_inverse=True)[1].ravel() for steps in moved])


def _mass(n: int, weights: Array | None) -> float:
    return n if weights is None else float(np.abs(weights).sum()) or 1.0


class RowObjective(Objective):
    """An objective whose derivatives come from differences of a ``RowFunction``."""

    #: How many times noisier than its size suggests the function is taken to be.
    noise = 1.0
    #: The function is known to lose no digits to cancellation.
    stable = False
    #: The share of their usual size that second differences are to have.
    brevity = 1.0
    #: Some bounds have no coordinate of their own, and points beyond them count as outside the model.
    walled: bool
    #: The coordinates in which it has kinks, if any.
    kinks: Array | None = None
    #: Fewer rows, and their weights, whose sum is the same for every θ nearby. They serve unless rows are reweighted.
    digest: tuple[RowFunction, Array] | None = None

    def __init__(self, function: RowFunction, parameters: Parameters, weights: Array | None) -> None:
        self.function, self.parameters, self.weights = function, parameters, weights
        self.n, self.p = function.n, parameters.basis.shape[1]
        self.lower, self.upper = parameters.lower[parameters.own], parameters.upper[parameters.own]
        self.walled = bool(parameters.dependent)
        self.mass = _mass(self.n, weights)
        # After a change of basis, rounding still follows the size of the named parameters.
        self.reach: Array | float = 0.0

    @abc.abstractmethod
    def _expand(self, stencil: Stencil, weights: Array | None, curvature: bool) -> Expansion:
        """The expansion from one stencil. Its ``steps`` are NaN where one left the domain, 0 where one did nothing."""

    def differenced(
        self, theta: Array, steps: Array, weights: Array | None = None, *, curvature: bool = True
    ) -> Expansion:
        """The expansion from these steps, whether or not they suit."""
        return self._expand(Stencil.around(theta, steps, self.lower, self.upper), weights, curvature)

    def expand(
        self, theta: Array, weights: Array | None = None, steps: Array | None = None, *, curvature: bool = True
    ) -> Expansion:
        guess = first_steps(theta) if steps is None else steps
        at = self.differenced(theta, guess, weights, curvature=curvature)
        slack, used = 30.0 if self.smooth else 1.3, guess
        for attempt in range(_RETRIES):
            ratio = at.steps / used
            fits = (ratio < slack) & (ratio > 1 / slack)
            if fits.all():
                return at
            # With nothing to go on, a step that changes nothing may just be too small.
            growth = 1e4 if steps is None and attempt < 3 else 1.0
            fits |= (ratio == 0) & (growth == 1)
            if not len(again := np.flatnonzero(~fits.all(1) & np.isfinite(at.value))):
                break
            proposed = (used * np.where(ratio > 0, ratio, np.where(ratio == 0, growth, 1 / 30)))[again]
            some = None if weights is None else weights[again]
            retry = self.of(again).differenced(theta[again], proposed, some, curvature=curvature)
            better, used = retry.finite() | ~at.finite()[again], used.copy()
            for field, new in zip((*at, used), (*retry, proposed)):
                field[again[better]] = new[better]
            at.steps[again[~better]] = used[again[~better]]
        return at._replace(steps=np.where(at.steps > 0, at.steps, guess))

    def jacobian(self, theta: Array, steps: Array) -> Array:
        """The slope of the function in each row at one point, as (p, n)."""
        stencil = Stencil.around(theta[None], steps, self.lower, self.upper)
        return np.hstack([stencil.slopes(self._changes(stencil, 1, rows)[1])[0][:, 0] for rows in self._blocks()])

    def _blocks(self) -> list[slice]:
        return self.function.blocks(min(BLOCK, _CURVATURE_CELLS // self.p**2))

    def _named(self, theta: Array) -> Array:
        named, values = self.parameters, self.parameters(theta)
        return np.where((values < named.lower) | (values > named.upper), np.nan, values) if self.walled else values

    def _points(self, stencil: Stencil, order: int) -> tuple[Array, Array]:
        return self._named(stencil.points(order)), _moves(self.p, order, (self.parameters.basis != 0).tobytes())

    def _changes(self, stencil: Stencil, order: int, rows: slice) -> tuple[Array, Array]:
        """The function at the centre, (B, m), and its change at each other point, (S - 1, B, m)."""
        values = self.function(*self._points(stencil, order), rows)
        return values[0], values[1:] - values[0]

    def _rows(self, weights: Array | None) -> tuple[RowFunction, Array | None]:
        """The rows to sum under a method's weights, and their own weights."""
        return self.digest if self.digest and weights is None else (self.function, self.weights)

    def _sweep(
        self,
        work: Callable[[Array, slice, Array | None, slice], Sequence[Any]],
        points: Array,
        moves: Array,
        weights: Array | None,
        merge: Merge = added,
    ) -> list[Any]:
        """Sum ``work(values, rows, weights, problems)`` over tiles; its results lead with the batch axis."""
        function, own = self._rows(weights)
        parts, recorded = function.blocks(BLOCK * (4 if points[..., 0].size == 1 else 1)), function.tape is not None

        def block(rows: slice) -> Sequence[Any]:
            def tile(some: slice) -> Sequence[Any]:
                values = function.of(some)(points[:, some], moves, rows)
                return work(values, rows, combined(own, None if weights is None else weights[some], rows), some)

            problems = blocks(points.shape[1], _TILE_CELLS // (len(points) * (rows.stop - rows.start)))
            return tiled(tile, problems, threads=recorded and len(parts) == 1)

        return total(block, parts, threads=recorded, merge=merge)

    def _centres(self, theta: Array) -> tuple[Array, Array]:
        return self._named(theta)[None], np.zeros((len(self.parameters.names), 1), int)

    def _rounding(self, size: Array, slope: Array, sizes: Array | float = 0.0) -> Array:
        """One row's rounding error: from its own size, or from terms as large as ``slope * sizes`` that cancel."""
        return self.noise * EPS * np.maximum(size, ((sizes + self.reach) * slope).max(1))

    def changed(self, **attributes: Any) -> Self:
        """A copy with some attributes replaced."""
        other = copy.copy(self)
        vars(other).update(attributes)
        return other

    def of(self, problems: Array | slice) -> Self:
        function = self.function.of(problems)
        return self if function is self.function else self.changed(function=function)

    def subset(self, rows: Array) -> Self:
        """The same objective on some of the rows."""
        weights = None if self.weights is None else self.weights[rows]
        return self.on(self.function.subset(rows), weights)

    def head(self, count: int) -> Self:
        return self.subset(np.arange(count)) if self.function.divisible else self

    def on(self, function: RowFunction, weights: Array | None) -> Self:
        """The same objective on other rows."""
        mass = _mass(function.n, weights)
        return self.changed(function=function, n=function.n, weights=weights, mass=mass, digest=None)

    def rebased(self, shift: Array, basis: Array, loose: Array) -> Self:
        """The same objective in coordinates z, where ``θ = shift + basis @ z`` changes only the ``loose`` ones."""
        return self.changed(
            parameters=self.parameters.rebased(shift, basis),
            reach=np.abs(np.linalg.inv(basis)) @ (np.abs(shift) + self.reach),
            lower=np.where(loose, -np.inf, self.lower),
            upper=np.where(loose, np.inf, self.upper),
            walled=self.walled or bool(np.isfinite([self.lower[loose], self.upper[loose]]).any()),
        )

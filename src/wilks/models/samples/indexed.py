"""A likelihood in which many coefficients reach each row through one number, the log of a spline's density.

Differences are taken in that number and in the other parameters, and the chain rule gives the rest. So the stencil
does not grow with the number of knots.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from wilks.core.arrays import Array, Merge, added, diagonal
from wilks.core.differences import Stencil
from wilks.core.functions import Joined, RowFunction
from wilks.core.loglikelihood import LogLikelihood
from wilks.core.objective import Expansion, weighted
from wilks.core.tape import Tape, replay
from wilks.distributions.log_spline import Index, Local

# A log density has no units, so one step suits every fit.
_STEP = 3e-4


def _uses(function: RowFunction | None, first: int) -> list[list[int]]:
    """For each of its records, the operations that take a parameter from ``first`` on."""
    if isinstance(function, Joined):
        return [uses for part in function.parts for uses in _uses(part, first)]
    if function is None or function.tape is None:
        return []
    program = function.tape.program
    taken = set(range(first, program.parameters))
    return [[k for k, (_, slots) in enumerate(program.operations) if not taken.isdisjoint(slots)]]


def _separable(function: RowFunction, first: int) -> bool:
    """Whether in each record the coefficients go straight into one `Index`, and nowhere else."""
    if isinstance(function, Joined):
        return all(_separable(part, first) for part in function.parts)
    assert function.tape is not None
    program, (uses,) = function.tape.program, _uses(function, first)
    if len(uses) != 1:
        return not uses
    index, slots = program.operations[uses[0]]
    if not isinstance(index, Index):
        return False
    free = [slot for slot in slots if slot < program.parameters]
    plain = min(slots[: index.ends]) >= program.parameters and max(slots) < program.parameters + len(program.by_row)
    return plain and min(free) >= first and len(set(free)) == len(free)


class _Shifted(NamedTuple):
    """Rows whose index is held at each problem's ``centres``. Every coefficient stands for a shift of that index."""

    function: RowFunction
    centres: Array
    first: int
    tape: None = None

    def blocks(self, size: int) -> list[slice]:
        return self.function.blocks(min(size, 4096))

    def of(self, problems: Array | slice) -> _Shifted:
        return self._replace(function=self.function.of(problems), centres=self.centres[problems])

    def __call__(self, points: Array, moves: Array, rows: slice) -> tuple[Array, Local | None, Array]:
        """The rows' values, the index's own derivatives, and its coefficients' places among all; -1 if fixed."""
        function = self.function
        if isinstance(function, Joined):
            k, rows = function.located(rows)
            function = function.parts[k]
        (uses,), tape = _uses(function, self.first), function.tape
        if not uses or tape is None:
            return function(points, moves, rows), None, np.zeros(0, int)
        operations, constants = list(tape.program.operations), tape.on(rows)
        index, slots = operations[uses[0]]
        assert isinstance(index, Index)
        inputs, places = [*self.centres.T, *constants], np.array(slots[index.ends :])
        c = np.stack(np.broadcast_arrays(*(inputs[slot] for slot in places)), 1)
        local = index.local([inputs[slot] for slot in slots[: index.ends]], c)
        operations[uses[0]] = functools.partial(np.add, local.value), (min(slots),)
        shifted = Tape(tape.program._replace(operations=tuple(operations)), tape.constants)
        return replay(shifted, points, moves, rows), local, np.where(places < len(moves), places - self.first, -1)


class _Outer(LogLikelihood):
    """In the other coordinates and the shift, which is the last. The coefficients' sums go in ``inner``."""

    stencil: Stencil
    curved: bool
    inner: list[Array]

    def _sweep(
        self,
        work: Callable[..., Sequence[Any]],
        points: Array,
        moves: Array,
        weights: Array | None,
        merge: Merge = added,
    ) -> list[Any]:
        def both(found: Any, rows: slice, w: Array | None, problems: slice) -> list[Any]:
            return [*self._chained(found[0], found[1], found[2], w, problems), *work(found[0], rows, w, problems)]

        sums = super()._sweep(both, points, moves, weights, merge)
        self.inner = sums[:3]
        return sums[3:]

    def _chained(self, values: Array, local: Local | None, at: Array, w: Array | None, some: slice) -> list[Array]:
        """The gradient in the coefficients, and their second derivatives with the others and with themselves."""
        batch, size, stencil = values.shape[1], self.parameters.hidden + 1, self.stencil.take(some)
        gradient, mixed = np.zeros((batch, size)), np.zeros((batch, self.p - 1, size))
        own = np.zeros((batch, size * self.curved, size * self.curved))
        if local is None:
            return [gradient, mixed, own]
        changes = values[1:] - values[0]
        first, second = stencil.derivatives(changes) if self.curved else stencil.slopes(changes)
        slope = weighted(first[-1], w)
        gradient[:, at] = (slope[:, None] @ local.slopes)[:, 0]
        if self.curved:
            bends = weighted(second[-1], w)
            mixed[..., at] = bends[:-1].transpose(1, 0, 2) @ local.slopes
            own[:, at[:, None], at] = (local.slopes.mT * bends[-1][:, None]) @ local.slopes + local.bend(slope)
        return [gradient, mixed, own]


class IndexedLikelihood(LogLikelihood):
    """Its hidden parameters are coefficients. Where they are used in any other way, it takes plain differences."""

    def rebased(self, shift: Array, basis: Array, loose: Array) -> Self:
        """The other parameters are kept from moving with the coefficients' coordinates, which start at zero."""
        basis, q = basis.copy(), self.p - self.parameters.hidden
        basis[:q, q:] *= ~loose[q:]
        return super().rebased(shift, basis, loose)

    def _suits(self, first: int) -> bool:
        named = self.parameters
        apart = not named.basis[:first, self.p - named.hidden :].any()
        return bool(apart and self.smooth and not any(_uses(self.term, first)) and _separable(self.function, first))

    def _expand(self, stencil: Stencil, weights: Array | None, curvature: bool) -> Expansion:
        named, q = self.parameters, self.p - self.parameters.hidden
        if not self._suits(first := named.shown_count):
            return super()._expand(stencil, weights, curvature)
        shift = np.zeros((3, len(stencil.a), 1)) + np.array([0, _STEP, -_STEP])[:, None, None]
        few = Stencil(*(np.concatenate([v[..., :q], s], -1) for v, s in zip(stencil, (shift, shift[1], shift[2]))))
        centres, shown = named(stencil.levels[0]), np.arange(len(named.names)) < first
        basis = np.c_[named.basis[:, :q] * shown[:, None], ~shown]
        outer = _Outer.__new__(_Outer)
        vars(outer).update(
            vars(self),
            p=q + 1,
            parameters=replace(named, origin=named.origin * shown, basis=basis),
            function=_Shifted(self.function, centres, first),
            digest=self.digest and (_Shifted(self.digest[0], centres, first), self.digest[1]),
            reach=np.max(self.reach),
            stencil=few,
            curved=curvature,
        )
        at = outer._expand(few, weights, curvature)
        # The last place gathers the fixed coefficients, which no coordinate moves.
        inner = np.pad(named.basis[first:], ((0, 1), (0, 0)))
        (slopes, mixed, own), others = outer.inner, np.eye(q, self.p)
        gradient = at.gradient[:, :q] @ others + slopes @ inner
        if not curvature:
            return at._replace(gradient=gradient, steps=np.c_[at.steps[:, :q], np.abs(stencil.a[:, q:])])
        cross = others.T @ mixed @ inner
        hessian = others.T @ at.curvature[:, :q, :q] @ others - cross - cross.mT - inner.T @ own @ inner
        # Checks and sandwiches still take differences in the coefficients, over steps that must outdo the rounding.
        visible = 100 * at.rounding[:, None] / (np.abs(diagonal(hessian)[:, q:]) + 1e-300)
        steps = np.clip(np.sqrt(visible), _STEP, 100.0)
        return at._replace(gradient=gradient, curvature=hessian, steps=np.c_[at.steps[:, :q], steps])

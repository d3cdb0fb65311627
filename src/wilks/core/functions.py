"""A user's function of rows and parameters, evaluated in the fastest way that keeps its meaning."""

from __future__ import annotations

import abc
import contextlib
import functools
import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np

from wilks.core.arrays import BLOCK, Array, Rows, blocks
from wilks.core.tape import Tape, record, replay
from wilks.errors import WilksError

#: ``call(parameters, rows)`` gives one value for each of those rows.
Call = Callable[[Sequence[Any] | Array, Rows], Any]
EVERY_ROW = slice(None)


class RowFunction(abc.ABC):
    """``n`` values for each setting of the parameters."""

    n: int
    #: Whether it can be evaluated on some of the rows alone.
    divisible: bool
    #: Its record, if it has one. Only then is it known to be safe to call from several threads.
    tape: Tape | None = None
    #: Whether each setting of the parameters takes a call of its own.
    one_at_a_time = False

    @abc.abstractmethod
    def __call__(self, points: Array, moves: Array, rows: slice) -> Array:
        """A new (S, B, rows) array of values at (S, B, k) points; ``moves`` is as in ``tape.replay``."""

    @abc.abstractmethod
    def subset(self, rows: Array) -> RowFunction:
        """The same function on some of the rows."""

    @abc.abstractmethod
    def paired(self, points: Array, rows: Array) -> Array:
        """The value in ``rows[b]`` at ``points[b]``."""

    def of(self, problems: Array | slice) -> RowFunction:
        """Where each problem of a batch has rows of its own, the function of some of them."""
        return self

    def at(self, values: Array) -> Array:
        """Every row's value at one setting of the parameters."""
        moves = np.zeros((len(values), 1), int)
        return np.concatenate([self(values[None, None], moves, rows)[0, 0] for rows in self.blocks(BLOCK * 4)])

    def blocks(self, size: int) -> list[slice]:
        """Slices of rows to evaluate together."""
        return blocks(self.n, size if self.divisible else self.n)


class _Recorded(RowFunction):
    divisible = True
    tape: Tape

    def __init__(self, tape: Tape, n: int) -> None:
        self.tape, self.n = tape, n

    def __call__(self, points: Array, moves: Array, rows: slice) -> Array:
        return replay(self.tape, points, moves, rows).astype(float, copy=False)

    def paired(self, points: Array, rows: Array) -> Array:
        return self.tape.program.run([*points.T, *self.tape.on(rows)])

    def subset(self, rows: Array) -> RowFunction:
        return _Recorded(Tape(self.tape.program, tuple(self.tape.on(rows))), len(rows))


class _Stacked(_Recorded):
    """Its constants by row have the shape (1, B, n), and those that differ between problems (1, B, 1)."""

    def of(self, problems: Array | slice) -> RowFunction:
        return _Stacked(
            replace(self.tape, constants=tuple(v[:, problems] if v.ndim else v for v in self.tape.constants)), self.n
        )


class _Opaque(RowFunction):
    def __init__(self, call: Call, n: int, *, broadcasts: bool = False, divisible: bool = False) -> None:
        self.call, self.n, self.broadcasts, self.divisible = call, n, broadcasts, divisible
        self.one_at_a_time = not broadcasts

    def __call__(self, points: Array, moves: Array, rows: slice) -> Array:
        flat = points.reshape(-1, points.shape[2])
        values = np.full((len(flat), rows.stop - rows.start), np.nan)
        rows = rows if values.shape[1] < self.n else EVERY_ROW
        # Functions from the math module raise where NumPy's return NaN.
        outside = contextlib.suppress(ValueError, ArithmeticError, AssertionError)
        if self.broadcasts and len(flat) > 1:
            with outside:
                _store(values, self.call(flat.T[..., None].copy(), rows))
                return values.reshape(*points.shape[:2], -1)
        for point, row in zip(flat, values):
            with outside:
                _store(row, self.call(point, rows))
        return values.reshape(*points.shape[:2], -1)

    def paired(self, points: Array, rows: Array) -> Array:
        distinct, which = np.unique(points, axis=0, return_inverse=True)
        values, which = np.empty(len(points)), which.ravel()
        for some in blocks(len(distinct), 16 * BLOCK // self.n):
            chosen = (which >= some.start) & (which < some.stop)
            values[chosen] = self(distinct[None, some], rows[:0], slice(0, self.n))[
                0, which[chosen] - some.start, rows[chosen]
            ]
        return values

    def subset(self, rows: Array) -> RowFunction:
        def call(parameters: Sequence[Any] | Array, part: Rows) -> Any:
            return self.call(parameters, rows[part])

        return _Opaque(call, len(rows), broadcasts=self.broadcasts, divisible=True)


class Narrow(NamedTuple):
    """Some rows, as a function of just the parameters that they depend on."""

    function: RowFunction
    used: Array
    rows: slice


class Joined(RowFunction):
    """The rows of several recorded functions, one after another. No block spans two of them."""

    divisible = True

    def __init__(self, parts: Sequence[RowFunction]) -> None:
        self.parts, self.firsts = parts, np.cumsum([0, *(part.n for part in parts)])
        self.n = int(self.firsts[-1])

    @functools.cached_property
    def narrow(self) -> list[Narrow]:
        """Each part. Its cost then does not grow with the parameters of the others."""
        found = []
        for part, first in zip(cast(Sequence[_Recorded], self.parts), self.firsts.tolist()):
            tape, used = part.tape.narrowed()
            found.append(Narrow(type(part)(tape, part.n), used, slice(first, first + part.n)))
        return found

    def _part(self, rows: Any) -> Any:
        return np.searchsorted(self.firsts, rows, "right") - 1

    def located(self, rows: slice) -> tuple[int, slice]:
        """The number of the part that a block is in, and its rows within that."""
        first = self.firsts[k := self._part(rows.start)]
        return k, slice(rows.start - first, rows.stop - first)

    def __call__(self, points: Array, moves: Array, rows: slice) -> Array:
        k, own = self.located(rows)
        function, used, _ = self.narrow[k]
        return function(points[..., used], moves[used], own)

    def of(self, problems: Array | slice) -> RowFunction:
        parts = [part.of(problems) for part in self.parts]
        return self if all(map(operator.is_, parts, self.parts)) else Joined(parts)

    def blocks(self, size: int) -> list[slice]:
        pairs = zip(self.parts, self.firsts.tolist())
        return [slice(rows.start + first, rows.stop + first) for part, first in pairs for rows in part.blocks(size)]

    def subset(self, rows: Array) -> RowFunction:
        pieces = np.split(rows, np.searchsorted(rows, self.firsts[1:-1]))
        return Joined([part.subset(some - first) for part, some, first in zip(self.parts, pieces, self.firsts)])

    def paired(self, points: Array, rows: Array) -> Array:
        values, which = np.empty(len(rows)), self._part(rows)
        for k, part in enumerate(self.parts):
            values[which == k] = part.paired(points[which == k], rows[which == k] - self.firsts[k])
        return values


def recorded(call: Callable[[Sequence[Any]], Any], parameters: int, n: int) -> RowFunction:
    """One of our own functions, which is known to work row by row."""
    tape = record(call, parameters, n)
    # It may be the same in every row, or for every θ.
    tape = tape or record(lambda values: call(values) + (0 * values[0] + np.zeros(n)), parameters, n)
    if tape is None:
        call([1.0] * parameters)  # which raises whatever stopped the record
        raise WilksError("The model is too large: its density takes over 1,000 operations. Use fewer components.")
    return _Recorded(tape, n)


def stacked_rows(call: Callable[[Sequence[Any]], Any], parameters: int, batch: int, n: int) -> RowFunction:
    """``call`` gives the rows of a batch of data sets, one set after another."""
    tape = recorded(call, parameters, batch * n).tape
    assert tape is not None
    return _Stacked(replace(tape, constants=tuple(v.reshape(1, batch, n) if v.ndim else v for v in tape.constants)), n)


def side_by_side(functions: Sequence[RowFunction]) -> tuple[RowFunction, Array | None] | None:
    """One function for a batch of data sets, if all have the same record; and weights that leave out any padding."""
    tapes = [function.tape for function in functions if function.tape is not None]
    if len(tapes) < len(functions) or any(tape.program != tapes[0].program for tape in tapes):
        return None
    sizes = np.array([function.n for function in functions])
    present, constants = np.arange(sizes.max()) < sizes[:, None], []
    for by_row, values in zip(tapes[0].program.by_row, zip(*(tape.constants for tape in tapes))):
        if by_row:
            padded = np.array([one[0] for one in values])[:, None].repeat(sizes.max(), 1)
            padded[present] = np.concatenate(values)
            constants.append(padded[None])
        else:
            constants.append(values[0] if len(set(map(float, values))) == 1 else np.array(values)[None, :, None])
    return _Stacked(
        Tape(tapes[0].program, tuple(constants)), int(sizes.max())
    ), None if present.all() else 1.0 * present


def _store(target: Array, values: Any) -> None:
    target[...] = np.where(np.isreal(values), np.real(values), np.nan) if np.iscomplexobj(values) else values


def row_function(call: Call, n: int, start: Array, nearby: Array, first: Array | None) -> RowFunction:
    """Wrap ``call``. Each shortcut is taken only if it matches plain calls at ``start`` and ``nearby``.

    ``first`` is the plain call at ``start``, if the caller has made it.
    """
    plain = _Opaque(call, n)
    if tape := record(lambda symbols: call(symbols, EVERY_ROW), len(start), n):
        # What a tape does across rows is right by construction, so on large data one block is proof enough.
        if first is None and n > BLOCK and _replays(call, slice(0, 1024), start):
            return _Recorded(tape, n)
        if _agree(lambda: _Recorded(tape, n).at(start), plain.at(start) if first is None else first):
            return _Recorded(tape, n)

    points = np.array([start, nearby, start])
    expected = np.array([plain.at(start) if first is None else first, plain.at(nearby)])
    divisible = n > BLOCK and _agree(lambda: np.hstack([call(nearby, rows) for rows in blocks(n)]), expected[1])
    rows = slice(0, BLOCK) if divisible else EVERY_ROW
    broadcasts = (divisible or n <= BLOCK) and _agree(
        lambda: call(points.T[..., None].copy(), rows), expected[[0, 1, 0], rows]
    )
    return _Opaque(call, n, broadcasts=broadcasts, divisible=divisible)


def _replays(call: Call, rows: slice, start: Array) -> bool:
    tape = record(lambda symbols: call(symbols, rows), len(start), rows.stop)
    return tape is not None and _agree(lambda: call(start, rows), _Recorded(tape, rows.stop).at(start))


def _agree(attempt: Callable[[], Any], expected: Array) -> bool:
    try:
        got = np.asarray(attempt(), float)
    except Exception:
        return False
    if got.shape != expected.shape:
        return False
    finite = np.isfinite(expected)
    close = np.abs(got - expected) <= 1e-12 * (np.abs(expected) + np.abs(expected).sum(where=finite) / expected.size)
    return bool(close.all() or (finite.any(-1).all() and (close | ~(finite | np.isfinite(got))).all()))

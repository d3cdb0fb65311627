"""Recording what a NumPy function does with its parameters.

The function is called once, with the real data and with symbols for parameters. Whatever it does to the
data alone (a cumulative sum, a mean, a look-up) happens there and then, on all rows. What it does with a
symbol is recorded, and only operations that work row by row are accepted. The record can therefore be
replayed on any block of rows, by NumPy or by JAX, and still mean what the function means.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from wilks.core.arrays import Array, Rows, frozen

_MOST_OPERATIONS = 1000
_BRANCHES = frozenset({"absolute", "fabs", "where", "maximum", "minimum", "fmax", "fmin", "sign", "heaviside"})


class Program(NamedTuple):
    """A record's structure, without its numbers. Equal programs share compiled code.

    Slots are numbered through the parameters, then the constants, then the results of the operations.
    """

    parameters: int
    by_row: tuple[bool, ...]  # for each constant, whether it has a value for each row
    operations: tuple[tuple[Callable[..., Any], tuple[int, ...]], ...]

    @property
    def branches(self) -> bool:
        """Whether some operation could put a kink in the function."""
        return any(operation.__name__ in _BRANCHES for operation, _ in self.operations)

    def run(self, inputs: Sequence[Any], translate: Callable[[Any], Any] = lambda operation: operation) -> Any:
        """The result for these parameters and constants."""
        slots = list(inputs)
        for operation, arguments in self.operations:
            slots.append(translate(operation)(*[slots[k] for k in arguments]))
        return slots[-1]


@dataclass(frozen=True)
class Tape:
    """A program and its constants."""

    program: Program
    constants: tuple[Any, ...]

    @functools.cached_property
    def wiring(self) -> tuple[int, int, tuple[tuple[int, ...], ...]]:
        """The numbers of parameters and constants, and each operation's arguments."""
        return self.program.parameters, len(self.constants), tuple(slots for _, slots in self.program.operations)

    def on(self, rows: Rows) -> list[Any]:
        """The constants for some of the rows."""
        return [value[..., rows] if by_row else value for value, by_row in zip(self.constants, self.program.by_row)]

    def narrowed(self) -> tuple[Tape, Array]:
        """The same as a function of just the parameters that it uses, and their numbers."""
        count, by_row, operations = self.program
        used = sorted({k for _, slots in operations for k in slots if k < count})
        place, fewer = {k: new for new, k in enumerate(used)}, count - len(used)
        moved = tuple((work, tuple(place.get(k, k - fewer) for k in slots)) for work, slots in operations)
        return Tape(Program(len(used), by_row, moved), self.constants), np.array(used)


class _Unrecordable(TypeError):
    pass


class _Symbol(NDArrayOperatorsMixin):
    """A parameter, or the result of an operation on one."""

    __slots__ = ("arguments", "log", "operation")
    __pandas_priority__ = 10_000

    def __init__(self, log: list[_Symbol | None], operation: Any = None, arguments: tuple[Any, ...] = ()) -> None:
        self.log, self.operation, self.arguments = log, operation, arguments
        log.append(self)
        if len(log) > _MOST_OPERATIONS:
            self._refuse()

    def _refuse(self, *_: Any, **__: Any) -> Any:
        # The mark survives even if the user's code catches the exception.
        self.log.append(None)
        raise _Unrecordable

    __array__ = __bool__ = __float__ = __int__ = __index__ = __len__ = __iter__ = _refuse

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return self._refuse()

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__" or options or ufunc.nout != 1 or ufunc.signature:
            self._refuse()
        return self._apply(ufunc, inputs)

    def __array_function__(self, function: Any, types: Any, inputs: tuple[Any, ...], options: dict[str, Any]) -> Any:
        if not options and function is np.where and len(inputs) == 3:
            return self._apply(np.where, inputs)
        if not options and function is np.clip and len(inputs) == 3:
            value, low, high = inputs
            return np.minimum(np.maximum(value, -np.inf if low is None else low), np.inf if high is None else high)
        return self._refuse()

    def _apply(self, operation: Any, inputs: tuple[Any, ...]) -> _Symbol:
        if operation is np.power and isinstance(inputs[1], int | float) and inputs[1] == 2:
            operation, inputs = np.square, inputs[:1]
        return _Symbol(self.log, operation, tuple(v if type(v) is _Symbol else _kept(v) for v in inputs))

    def _in_place(self, other: Any) -> Any:
        return NotImplemented

    __iadd__ = __isub__ = __imul__ = __itruediv__ = __ipow__ = _in_place


def applied(function: Callable[..., Any], *arguments: Any) -> Any:
    """``function(*arguments)``, recorded as one operation. It must treat each row alone, and broadcast."""
    for argument in arguments:
        if type(argument) is _Symbol:
            return argument._apply(function, arguments)
    return function(*arguments)


def _kept(value: Any) -> Any:
    """A constant that the user's code cannot write to before the record is replayed. Our own data are read-only."""
    owner = getattr(value, "base", None)
    safe = isinstance(value, np.ndarray) and not (value if owner is None else np.asarray(owner)).flags.writeable
    return value if safe else frozen(value) if np.ndim(value) else np.array(value)


def record(function: Callable[[Sequence[Any]], Any], parameters: int, n: int) -> Tape | None:
    """The tape of ``function(parameters)``, which gives ``n`` values; None if it cannot be recorded."""
    log: list[Any] = []
    symbols = [_Symbol(log) for _ in range(parameters)]
    try:
        result = function(symbols)
    except Exception:
        return None
    if type(result) is not _Symbol or result.operation is None or any(entry is None for entry in log):
        return None

    needed = {id(result)}
    for symbol in reversed(log):
        if id(symbol) in needed:
            needed.update(map(id, symbol.arguments))
    steps = [symbol for symbol in log[parameters:] if id(symbol) in needed]
    constants = list({id(v): v for step in steps for v in step.arguments if type(v) is not _Symbol}.values())
    if any(v.shape not in ((), (n,)) or v.dtype.kind not in "biuf" for v in constants):
        return None
    if not any(v.ndim for v in constants):
        return None
    slot = {id(item): k for k, item in enumerate([*symbols, *constants, *steps])}
    operations = tuple((step.operation, tuple(slot[id(v)] for v in step.arguments)) for step in steps)
    program = Program(parameters, tuple(v.ndim == 1 for v in constants), operations)
    return Tape(program, tuple(v if v.dtype == bool else v.astype(float, copy=False) for v in constants))


class _Plan(NamedTuple):
    inputs: list[Array]  # for each parameter, a point at which it takes each of its distinct values
    gathers: list[list[Array | None]]  # for each operation and argument, how to line it up with the result
    spread: Array | None  # for each point, where its result is
    spent: list[list[int]]  # for each operation, the slots that nothing later needs


@functools.lru_cache(maxsize=256)
def _plan(parameters: int, constants: int, wiring: tuple[tuple[int, ...], ...], moves: bytes, points: int) -> _Plan:

    def distinct(keys: Array) -> tuple[Array, Array]:
        """The first point with each key, and each point's place among those, in order of appearance."""
        _, first, label = np.unique(keys, return_index=True, return_inverse=True)
        return np.sort(first), np.argsort(np.argsort(first))[label]

    def gather(wanted: Array) -> Array | None:
        return None if not wanted.any() or (wanted == np.arange(len(wanted))).all() else wanted

    firsts, labels = map(list, zip(*map(distinct, np.frombuffer(moves, int).reshape(parameters, points))))
    labels += [np.zeros(points, int)] * constants
    gathers = []
    last_use: dict[int, int] = {}
    for step, arguments in enumerate(wiring):
        first, label = distinct(labels[arguments[0]])
        for k in arguments[1:]:
            first, label = distinct(label * points + labels[k])
        gathers.append([gather(labels[k][first]) for k in arguments])
        labels.append(label)
        last_use |= dict.fromkeys(arguments, step)
    spent = [[slot for slot, last in last_use.items() if last == step] for step in range(len(gathers))]
    return _Plan(firsts, gathers, None if (labels[-1] == np.arange(points)).all() else labels[-1], spent)


def replay(tape: Tape, points: Array, moves: Array, rows: Rows) -> Array:
    """The function at (S, B, k) points, as (S, B, rows).

    ``moves`` (k, S) labels the distinct values of each parameter. Most points of a stencil differ in
    parameters that most operations do not depend on, so each operation runs on its distinct inputs only.
    """
    plan = _plan(*tape.wiring, moves.tobytes(), len(points))
    slots = [points[first, :, k, None] for k, first in enumerate(plan.inputs)] + tape.on(rows)
    for (operation, arguments), gathers, spent in zip(tape.program.operations, plan.gathers, plan.spent):
        # An operation may know a quicker way from its arguments' distinct values and where each of those goes.
        found = (
            operation.on_distinct([slots[k] for k in arguments], gathers) if hasattr(operation, "on_distinct") else None
        )
        if found is None:
            found = operation(*[slots[k] if g is None else slots[k].take(g, 0) for k, g in zip(arguments, gathers)])
        slots.append(found)
        for slot in spent:
            slots[slot] = None  # so that the next result reuses memory that is still in the cache
    return slots[-1] if plan.spread is None else slots[-1].take(plan.spread, 0)

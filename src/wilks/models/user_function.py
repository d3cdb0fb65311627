"""A user's own function: its signature, its start values and its data, each checked once."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from wilks.core.arrays import BLOCK, Array, Rows, frozen
from wilks.core.functions import EVERY_ROW, RowFunction, row_function
from wilks.core.parameters import Parameters
from wilks.data.table import Categories, Table, is_table, require_finite, typed
from wilks.errors import RowNames, WilksError, counted, listing, unknown

Bounds = Mapping[str, tuple[float | None, float | None]]


@dataclass(frozen=True)
class UserFunction:
    """A function whose leading arguments take data and whose others are parameters."""

    function: Callable[..., Any]
    start: Mapping[str, float] = field(default_factory=dict)
    bounds: Bounds | None = field(default=None, kw_only=True)
    fixed: Mapping[str, float] | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        self.layout()

    @property
    def name(self) -> str:
        """The function's name, for messages."""
        return getattr(self.function, "__name__", "<lambda>").replace("<lambda>", "the function")

    def layout(self) -> tuple[list[str], Parameters, Array]:
        """The names of the data arguments, the parameters, and the start of the free ones."""
        if not callable(self.function):
            raise WilksError(f"Expected a function, not {type(self.function).__name__}.")
        fixed, bounds = self.fixed or {}, self.bounds or {}
        if not all(isinstance(option, Mapping) or hasattr(option, "to_dict") for option in (self.start, fixed, bounds)):
            raise WilksError(
                "start=, bounds= and fixed= are dicts by parameter name, such as start={'mu': 0, 'sd': 1}."
            )
        values = {**self.start, **fixed}
        arguments = inspect.signature(self.function).parameters.values()
        named = [a.name for a in arguments if a.kind not in (a.VAR_POSITIONAL, a.VAR_KEYWORD)]
        if any(a.kind == a.VAR_KEYWORD for a in arguments):
            named += [name for name in values if name not in named]
        if len(named) < 2:
            raise WilksError(f"{self.name} must take the data and then each parameter by name, as in f(x, a, b).")
        for name in (*values, *bounds):
            if name not in named[1:]:
                raise unknown(f"parameter of {self.name} named", name, named[1:])
        names = [name for name in named if name in values]
        first = named.index(names[0]) if names else 1
        required = [a.name for a in arguments if a.default is a.empty and a.name in named]
        if absent := [name for name in (*required[first:], *bounds) if name not in values]:
            raise WilksError(f"There is no start value for {listing(dict.fromkeys(absent))}. Add to start= or fixed=.")
        free = np.array([name not in fixed for name in names], bool)
        if not free.any():
            raise WilksError("There is nothing to fit: give at least one parameter in start= and not in fixed=.")

        start, lower, upper = np.array([_checked(name, values[name], bounds.get(name)) for name in names]).T
        parameters = Parameters(tuple(names), np.where(free, 0.0, start), np.eye(len(names))[:, free], lower, upper)
        return ([name for name in named[:first] if name in required or name == named[0]], parameters, start[free])


def _checked(name: str, value: Any, bounds: Any) -> tuple[float, float, float]:
    try:
        low, high = (None, None) if bounds is None else bounds
        low, high, value = (
            -np.inf if low is None else float(low),
            np.inf if high is None else float(high),
            float(value),
        )
    except (TypeError, ValueError):
        raise WilksError(
            f"{name!r} needs one number as its value, and any bounds as a pair such as (0, None); got {value!r} "
            f"and {bounds!r}."
        ) from None
    if not low < high:
        raise WilksError(f"The bounds of {name!r}, ({low:g}, {high:g}), leave no room. Order them, or use fixed=.")
    if not (low <= value <= high and np.isfinite(value)):
        raise WilksError(
            f"The start value of {name!r}, {value:g}, must be finite and within its bounds ({low:g}, {high:g})."
        )
    return value, low, high


class Columns(Mapping[str, Array]):
    """A table as the user's function sees it: ``data["x"]`` or ``data.x`` is a NumPy array."""

    def __init__(self, data: Data, rows: Rows) -> None:
        self._data, self._rows = data, rows

    def __getitem__(self, name: str) -> Array:
        return self._data.column(name)[self._rows]

    def __getattr__(self, name: str) -> Array:
        if name.startswith("_") or name not in self._data.table.names:
            raise AttributeError(name)
        return self[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._data.table.names)

    def __len__(self) -> int:
        return len(self._data.table.names)


class Data:
    """Private, read-only copies of an array, a tuple of arrays or the columns of a table."""

    def __init__(self, data: Any, arguments: Sequence[str], *, finite: bool = True) -> None:
        self.source, self.arguments, self.finite = data, arguments, finite
        self.table = Table(data if is_table(data) else {})
        self.kept: Array | None = None
        #: Integers and the table's own type are passed on unchanged, for functions that need them.
        self.native = False
        self._columns: dict[str, Array] = {}
        self._ready: dict[str, Array] = {}
        self._whole: dict[str, bool] = {}
        self.parts: list[str] = []
        #: The function takes all the arrays as one tuple.
        self.packed = False
        if is_table(data):
            self.parts = list(arguments) if len(arguments) > 1 else []
            for name in self.parts:
                self.table.raw(name)
            if len(arguments) == 1 and self.table.names == list(arguments):
                self.parts = list(arguments)
            return
        many = (
            isinstance(data, tuple | list)
            and len(data) > 0
            and (isinstance(data, tuple) or len(arguments) > 1)
            and np.ndim(data[0]) > 0
        )
        items = list(data) if many else [data]
        self.packed = many and len(arguments) == 1
        if len(arguments) > 1 and len(arguments) != len(items):
            raise WilksError(
                f"The function takes {listing(arguments)} without start values, but the data hold "
                f"{counted(len(items), 'array')}. Give each parameter a value in start=, and pass a tuple for the rest."
            )
        self.parts = (
            list(arguments) if len(arguments) == len(items) else [f"{arguments[0]}[{k}]" for k in range(len(items))]
        )
        for name, item in zip(self.parts, items):
            self._keep(name, item)

    @property
    def n(self) -> int:
        """The number of rows given."""
        return self.table.rows()

    def _keep(self, name: str, values: Any) -> None:
        try:
            array = np.atleast_1d(
                np.ma.filled(values.astype(float), np.nan) if np.ma.isMA(values) else np.asarray(values)
            )
        except ValueError:
            raise WilksError(f"The parts of {name!r} have different lengths.") from None
        if array.dtype.kind == "O" and array.ndim == 1:
            column = typed(array)
            array = column.labels() if isinstance(column, Categories) else column
        self.table.checked(np.broadcast_to(0, len(array)), repr(name))
        self._whole[name] = array.dtype.kind in "iu"
        self._columns[name] = frozen(array, float if array.dtype.kind in "iuf" else None)

    def column(self, name: str) -> Array:
        """One array, on the rows in use."""
        if name not in self._columns:
            self._keep(name, self.table.raw(name))
        if name not in self._ready:
            values = self._columns[name] if self.kept is None else frozen(self._columns[name][self.kept])
            if self.finite and values.dtype.kind == "f":
                require_finite(values, repr(name), self.row_names)
            self._ready[name] = values
        values = self._ready[name]
        return values.astype(int) if self.native and self._whole[name] else values

    @property
    def row_names(self) -> RowNames:
        """How to refer to the rows in use."""
        return self.table.row_names._replace(positions=self.kept)

    def used(self) -> list[Array]:
        """The arrays that the function has read, by the order of their names."""
        return [self._ready[name] for name in (self.parts or sorted(self._ready))]

    def on(self, rows: Rows) -> list[Any]:
        """The function's leading arguments for some rows."""
        if not self.parts:
            if self.native and rows is EVERY_ROW and self.kept is None:
                return [self.source]
            return [Columns(self, rows)]
        arrays = [self.column(name)[rows] for name in self.parts]
        return [tuple(arrays)] if self.packed else arrays


def wrapped(
    call: Callable[..., Any], parameters: Parameters, theta: Array, n: int, first: Array | None = None
) -> RowFunction:
    """``call`` in the fastest form that matches plain calls at ``theta`` and nearby."""
    values = parameters(theta)
    nudged = values + 1e-3 * np.where(values, np.abs(values), 1.0) * np.cos(np.arange(len(values)))
    with np.errstate(all="ignore"):
        return row_function(call, n, values, np.clip(nudged, parameters.lower, parameters.upper), first)


class Call:
    """The user's function joined to its data."""

    def __init__(self, model: UserFunction, names: Sequence[str], data: Data) -> None:
        self.function, self.name, self.names, self.data = model.function, model.name, names, data
        self.whole = {name: value for name, value in (model.fixed or {}).items() if isinstance(value, int)}

    def __call__(self, parameters: Sequence[Any] | Array, rows: Rows) -> Any:
        return self.function(*self.data.on(rows), **self.named(parameters))

    def named(self, parameters: Iterable[Any]) -> dict[str, Any]:
        """Parameters by name. One that is fixed at an integer stays one, since it may count or index something."""
        return dict(zip(self.names, parameters)) | self.whole

    def checked(self, values: Array, n: int) -> Array:
        """One plain call, with any failure explained."""
        try:
            try:
                result = self(values, EVERY_ROW)
            except (AttributeError, IndexError, TypeError):
                self.data.native = True
                result = self(values, EVERY_ROW)
            array = np.asarray(result)
        except WilksError:
            raise
        except Exception as error:
            hint = " It must not change its data: write x = x - a, not x -= a." if "read-only" in str(error) else ""
            raise WilksError(
                f"{self.name} raised {type(error).__name__} at {self._spelled(values)}: {error}.{hint}"
            ) from error
        if array.dtype.kind not in "biuf":
            raise WilksError(
                f"{self.name} must return real numbers, but it returned {'None' if result is None else array.dtype}."
            )
        if array.shape != (n,) and not (array.shape == () and n == 1):
            hint = " Return the terms, not their sum; for a constant, write c + 0 * x." if array.shape == () else ""
            raise WilksError(
                f"{self.name} must return one value a row, of shape ({n},), but it returned shape {array.shape}.{hint}"
            )
        return np.broadcast_to(array.astype(float), n)

    def prepared(self, parameters: Parameters, start: Array, n: int) -> RowFunction:
        """The function in its fastest form, once it is known to work at the start."""
        values = parameters(start)
        with np.errstate(all="ignore"):
            # On large data a recorded function is checked block by block as the fit begins.
            first = None if n > 4 * BLOCK and self._works_on_a_few(values) else self.checked(values, n)
            function = wrapped(self, parameters, start, n, first)
            if first is not None or function.tape is None:
                self.require_finite(self.checked(values, n) if first is None else first, values)
        return function

    def _works_on_a_few(self, values: Array) -> bool:
        try:
            return np.shape(self(values, slice(0, 8))) == (8,)
        except Exception:
            return False

    def require_finite(self, result: Array, values: Array) -> None:
        """Raise unless ``result``, the function at the start, is finite in every row."""
        remedy = "Choose start values at which every row is possible, or remove rows that cannot occur."
        require_finite(
            result, f"At the start values ({self._spelled(values)}), {self.name}", self.data.row_names, remedy
        )

    def _spelled(self, values: Array) -> str:
        return ", ".join(f"{name}={value:g}" for name, value in zip(self.names, values))

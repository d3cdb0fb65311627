"""A user's own function: its signature, start values and bounds."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from wilks.core.arrays import Array
from wilks.core.parameters import Parameters
from wilks.data.equation import Equation
from wilks.errors import WilksError, listing, unknown
from wilks.models.constraints import constrained

Bounds = Mapping[str, tuple[float | None, float | None]]


@dataclass(frozen=True)
class UserFunction:
    """A function whose leading arguments take data and whose others are parameters."""

    function: Any
    start: Mapping[str, float] = field(default_factory=dict)
    bounds: Bounds | None = field(default=None, kw_only=True)
    fixed: Mapping[str, float] | None = field(default=None, kw_only=True)

    #: What `wilks.fit` was given as ``constraints=``.
    constraints: Any = field(default=None, kw_only=True, repr=False)

    def __post_init__(self) -> None:
        if isinstance(self.function, str):
            self._check_dicts()
        else:
            self.layout()

    @property
    def name(self) -> str:
        """The function's name, for messages."""
        return getattr(self.function, "__name__", "<lambda>").replace("<lambda>", "the function")

    def freeing(self, name: str) -> Self:
        """The same function with one parameter free, whether or not it was."""
        values = {**self.start, **(self.fixed or {})}
        if name not in values:
            raise unknown("parameter", name, values)
        return replace(self, start=values, fixed={key: v for key, v in (self.fixed or {}).items() if key != name})

    def _check_dicts(self) -> None:
        options = (self.start, self.fixed or {}, self.bounds or {})
        if not all(isinstance(option, Mapping) or hasattr(option, "to_dict") for option in options):
            raise WilksError(
                "start=, bounds= and fixed= are dicts by parameter name, such as start={'mu': 0, 'sd': 1}."
            )

    def _arguments(self, values: Mapping[str, float]) -> tuple[list[str], list[str]]:
        """The function's arguments, and those of them that have no default."""
        if isinstance(self.function, Equation):
            return (named := [*self.function.inputs, *self.function.parameters]), named
        arguments = inspect.signature(self.function).parameters.values()
        named = [a.name for a in arguments if a.kind not in (a.VAR_POSITIONAL, a.VAR_KEYWORD)]
        if any(a.kind == a.VAR_KEYWORD for a in arguments):
            named += [name for name in values if name not in named]
        return named, [a.name for a in arguments if a.default is a.empty and a.name in named]

    def layout(self) -> tuple[list[str], Parameters, Array]:
        """The names of the data arguments, the parameters, and the start of the free ones."""
        if not callable(self.function):
            raise WilksError(f"Expected a function, not {type(self.function).__name__}.")
        self._check_dicts()
        fixed, bounds = self.fixed or {}, self.bounds or {}
        values = {**self.start, **fixed}
        named, required = self._arguments(values)
        if len(named) < 2:
            raise WilksError(f"{self.name} must take the data and then each parameter by name, as in f(x, a, b).")
        for name in (*values, *bounds):
            if name not in named[1:]:
                raise unknown(f"parameter of {self.name} named", name, named[1:])
        names = [name for name in named if name in values]
        first = named.index(names[0]) if names else 1
        if absent := [name for name in (*required[first:], *bounds) if name not in values]:
            raise WilksError(f"There is no start value for {listing(dict.fromkeys(absent))}. Add to start= or fixed=.")
        free = np.array([name not in fixed for name in names], bool)
        if not free.any():
            raise WilksError("There is nothing to fit: give at least one parameter in start= and not in fixed=.")

        start, lower, upper = np.array([_checked(name, values[name], bounds.get(name)) for name in names]).T
        parameters = Parameters(tuple(names), np.where(free, 0.0, start), np.eye(len(names))[:, free], lower, upper)
        if self.constraints is not None:
            parameters = constrained(parameters, self.constraints)
        return (
            [name for name in named[:first] if name in required or name == named[0]],
            parameters,
            start[parameters.own],
        )


def checked_bounds(name: str, bounds: Any) -> tuple[float, float]:
    """A parameter's bounds, infinite where it has none."""
    try:
        low, high = (None, None) if bounds is None else bounds
        low, high = -np.inf if low is None else float(low), np.inf if high is None else float(high)
    except (TypeError, ValueError):
        raise WilksError(f"The bounds of {name!r} must be a pair such as (0, None); got {bounds!r}.") from None
    if not low < high:
        raise WilksError(f"The bounds of {name!r}, ({low:g}, {high:g}), leave no room. Order them, or use fixed=.")
    return low, high


def _checked(name: str, value: Any, bounds: Any) -> tuple[float, float, float]:
    low, high = checked_bounds(name, bounds)
    try:
        value = float(value)
    except (TypeError, ValueError):
        raise WilksError(f"{name!r} needs one number as its value; got {value!r}.") from None
    if not (low <= value <= high and np.isfinite(value)):
        raise WilksError(
            f"The start value of {name!r}, {value:g}, must be finite and within its bounds ({low:g}, {high:g})."
        )
    return value, low, high

"""What can stand in place of a number in a distribution."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from wilks.errors import WilksError


class Formula(NDArrayOperatorsMixin):
    """Arithmetic on parameters, such as ``12.3 * strength``."""

    __eq__, __ne__, __hash__ = object.__eq__, object.__ne__, object.__hash__

    def __init__(self, operation: Any = None, arguments: tuple[Any, ...] = ()) -> None:
        self.operation, self.arguments = operation, arguments

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__" or options or not all(isinstance(v, Formula | int | float | np.number) for v in inputs):
            return NotImplemented
        return Formula(ufunc, inputs)

    def parameters(self) -> Iterator[Parameter]:
        """Those that it is made of."""
        for argument in self.arguments:
            yield from argument.parameters() if isinstance(argument, Formula) else ()

    def value(self, lookup: Callable[[Parameter], Any]) -> Any:
        """The result, given each parameter's value."""
        return self.operation(*[v.value(lookup) if isinstance(v, Formula) else v for v in self.arguments])

    def __repr__(self) -> str:
        return f"{self.operation.__name__}({', '.join(map(repr, self.arguments))})"


class Parameter(Formula):
    """A free parameter of a distribution, with more said of it. Arithmetic on parameters gives other values to use.

    Parameters
    ----------
    name
        Its name in the results. Parameters of one name are one parameter, wherever they appear.
    start
        Where to start, if the automatic start will not do.
    bounds
        ``(lower, upper)``, with None for no bound. A yield's bounds replace the usual lower bound of zero.
    measured
        An outside measurement of it, as ``(value, standard error)``, which joins the likelihood.

    Examples
    --------
    >>> import wilks
    >>> from wilks import dist
    >>> counting = dist.Counting(background=wilks.Parameter(measured=(10, 2)))
    >>> print(wilks.fit(counting, 25).params.round(3).to_dict())
    {'signal': 15.0, 'background': 10.0}
    """

    def __init__(
        self,
        name: str | None = None,
        *,
        start: float | None = None,
        bounds: tuple[float | None, float | None] | None = None,
        measured: tuple[float, float] | None = None,
    ) -> None:
        super().__init__()
        if not (name is None or (isinstance(name, str) and name)):
            raise WilksError(f"A Parameter's first argument is its name, not {name!r}. For a start, write start=.")
        self.name, self.start = name, None if start is None else number(start, "start=")
        self.bounds = None if bounds is None else checked_range(bounds, "bounds=")
        self.measured = None
        if measured is not None:
            if np.shape(measured) != (2,) or not number(measured[1], "The error in measured=") > 0:
                raise WilksError(f"measured= takes a value and its positive error, as in (10, 2); got {measured!r}.")
            self.measured = (number(measured[0], "The value in measured="), float(measured[1]))

    def parameters(self) -> Iterator[Parameter]:
        yield self

    def value(self, lookup: Callable[[Parameter], Any]) -> Any:
        return lookup(self)

    def __repr__(self) -> str:
        options = [f"{key}={v}" for key in ("start", "bounds", "measured") if (v := getattr(self, key)) is not None]
        return f"Parameter({', '.join([repr(self.name)] * bool(self.name) + options)})"


class Reciprocal(Parameter):
    """A free parameter whose slot may run to infinity. The fit moves one over it, for which that is a plain bound."""

    def value(self, lookup: Callable[[Parameter], Any]) -> Any:
        return 1 / (lookup(self) + 1e-30)


#: A fixed number, something said of a free parameter, or None for one that is simply free.
Value = float | Formula | None


def number(value: Any, what: str) -> float:
    """One finite number."""
    if isinstance(value, np.ndarray) and not value.ndim:
        value = value.item()
    if not (isinstance(value, int | float | np.integer | np.floating) and np.isfinite(value)):
        raise WilksError(f"{what} must be one finite number, not {value!r}.")
    return float(value)


def checked_range(ends: Any, what: str) -> tuple[float, float]:
    """A pair of ends in order, with None for an infinite one."""
    try:
        low, high = ends
        low, high = -np.inf if low is None else float(low), np.inf if high is None else float(high)
    except (TypeError, ValueError):
        raise WilksError(f"{what} takes a pair such as (0, 10) or (0, None); got {ends!r}.") from None
    if not low < high:
        raise WilksError(f"{what} is ({low:g}, {high:g}), which leaves no room. Put the lower end first.")
    return low, high

"""The user's function joined to its data, checked at the start values and made fast."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from wilks.core.arrays import BLOCK, Array, Rows
from wilks.core.functions import EVERY_ROW, RowFunction, row_function
from wilks.core.parameters import Parameters
from wilks.data.table import require_finite
from wilks.errors import WilksError
from wilks.models.user_data import Data
from wilks.models.user_function import UserFunction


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

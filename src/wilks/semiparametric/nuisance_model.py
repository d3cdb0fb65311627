"""A user's log-likelihood with one array of nuisance parameters, joined to its data."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np

from wilks.core.arrays import Array, frozen
from wilks.core.functions import EVERY_ROW
from wilks.errors import WilksError, listing, unknown
from wilks.models.likelihood import Likelihood
from wilks.models.rows import option_columns, select
from wilks.models.user_call import Call
from wilks.models.user_data import Data
from wilks.models.user_function import checked_bounds
from wilks.semiparametric.dependence import Dependence, detect

MOST_NAMED, MOST_NUISANCE = 30, 1_000_000


class NuisanceModel:
    """Call it with θ and the flat nuisance for each row's weighted log-likelihood."""

    def __init__(self, function: Any, data: Any, nuisance: Any, given: Mapping[str, Any]) -> None:
        self.name, first = _nuisance(function, nuisance)
        self.shape, self.eta, self.update = first.shape, first.ravel(), given["update"]
        bounds = given["bounds"] or {}
        self.bounds = checked_bounds(self.name, bounds.get(self.name) if isinstance(bounds, Mapping) else None)
        if ((first < self.bounds[0]) | (first > self.bounds[1])).any():
            raise WilksError(f"The start values of {self.name!r} must be within its bounds {self.bounds}.")
        if isinstance(bounds, Mapping):
            bounds = {name: ends for name, ends in bounds.items() if name != self.name}
        held: Any = functools.partial(function, **{self.name: first})
        held.__name__ = getattr(function, "__name__", "<lambda>")
        model = Likelihood(held, given["start"], bounds=bounds, fixed=given["fixed"])
        arguments, self.parameters, self.start = model.layout()
        if self.name in self.parameters.names or len(self.start) > MOST_NAMED:
            raise WilksError(f"start= takes up to {MOST_NAMED} parameters of interest. The rest go in nuisance= alone.")
        values, options = Data(data, arguments), {name: given[name] for name in ("cluster", "weights")}
        self.rows = select(option_columns(options, values.table), values.n, values.table.row_names, drop_missing=False)
        values.kept, self.title = self.rows.kept, model.name
        self.call, named = Call(model, self.parameters.names, values), self.parameters(self.start)
        with np.errstate(all="ignore"):
            self.call.require_finite(self.call.checked(named, self.rows.sampling.n), named)
        self.wanted = self._wanted(len(values.on(EVERY_ROW)))

    @functools.cached_property
    def data(self) -> list[Any]:
        """The function's leading arguments."""
        return self.call.data.on(EVERY_ROW)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "data"}

    def __call__(self, theta: Array, eta: Array) -> Array:
        values = np.array(self.call.function(*self.data, **self._named(theta, eta)), float)
        return values if self.rows.relative is None else values * self.rows.relative

    def updated(self, theta: Array, eta: Array) -> Array:
        """What the user's own function makes of the nuisance."""
        named = {name: value for name, value in self._named(theta, eta).items() if name in self.wanted}
        try:
            found = np.array(self.update(*self.data, **named), float)
        except Exception as error:
            raise WilksError(f"update= raised {type(error).__name__}: {error}. Correct it, or leave it out.") from error
        if found.shape != self.shape:
            raise WilksError(f"update= must return {self.name!r}, of shape {self.shape}; it returned {found.shape}.")
        return np.where(np.isfinite(found.ravel()), found.ravel(), eta)

    def dependence(self, theta: Array, eta: Array, reach: Array) -> Dependence:
        """Which rows depend on what, within ``reach`` of here. A value such as zero could hide that, so all move."""
        rng, named = np.random.default_rng(0), self.parameters
        turn = 0.01 * np.where(theta, np.abs(theta), 1.0) * rng.uniform(0.5, 1, len(theta))
        turn = np.where(theta + turn < named.upper[named.own], turn, -turn)
        reach = np.minimum(reach, np.diff(self.bounds) / 5)
        moves = np.where(eta + 2 * reach < self.bounds[1], reach, -reach) * rng.uniform(0.5, 1, (2, len(eta)))
        for share in 0.01 ** np.arange(10):
            function = functools.partial(self, theta + share * turn)
            here, there = eta + share * moves.cumsum(0)
            if np.isfinite(function(here) + function(there)).all():
                break
        else:
            raise WilksError(f"{self.title} is not finite just beside the start values. Give bounds=, or start inside.")
        return detect(function, here, there)

    def _named(self, theta: Array, eta: Array) -> dict[str, Any]:
        return self.call.named(self.parameters(theta)) | {self.name: eta.reshape(self.shape).copy()}

    def _wanted(self, leading: int) -> list[str]:
        """The parameters that ``update`` takes after the data."""
        known = [*self.parameters.names, self.name]
        if self.update is None:
            return []
        if not callable(self.update):
            raise WilksError(f"update= takes a function of the data and the parameters that returns {self.name!r}.")
        arguments = list(inspect.signature(self.update).parameters.values())
        if any(one.kind == one.VAR_KEYWORD for one in arguments):
            return known
        names = [one.name for one in arguments]
        if len(names) < leading or any(
            one.name not in known and one.default is one.empty for one in arguments[leading:]
        ):
            raise WilksError(
                f"update= takes the same data arguments as {self.title}, and then any of {listing(known)}; but it "
                f"takes {listing(names) or 'nothing'}."
            )
        return names[leading:]


def _nuisance(function: Any, nuisance: Any) -> tuple[str, Array]:
    if not callable(function):
        raise WilksError(f"Expected the log-likelihood's function itself, not {type(function).__name__}.")
    try:
        ((name, values),) = nuisance.items()
        values = frozen(values, float)
    except (AttributeError, TypeError, ValueError):
        raise WilksError("nuisance= names one array of start values, as in {'means': np.zeros(500)}.") from None
    arguments = inspect.signature(function).parameters
    if name not in list(arguments)[1:] and not any(one.kind == one.VAR_KEYWORD for one in arguments.values()):
        raise unknown("argument of the function named", name, list(arguments)[1:])
    if not (values.ndim and 0 < values.size <= MOST_NUISANCE and np.isfinite(values).all()):
        raise WilksError(f"The start of {name!r} must be an array of 1 to {MOST_NUISANCE:,} finite numbers.")
    return name, values

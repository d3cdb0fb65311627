"""A user's moment function joined to its data: its values and slopes in every row."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np

from wilks.core.arrays import Array, nonzero, triangular
from wilks.core.functions import EVERY_ROW
from wilks.data.table import Categories, Column, Table, is_table, numbers, require_finite, typed
from wilks.errors import WilksError, counted, listing
from wilks.models.rows import option_columns, select
from wilks.models.user_call import Call
from wilks.models.user_data import Data
from wilks.models.user_function import UserFunction

MOST_MOMENTS, MOST_PARAMETERS, MOST_GIVEN = 200, 50, 200
# A difference moves the moments by this share of their size.
CHANGE = 1e-5
# Where the parameters' effects cancel to this share, a difference is also taken along that mix of them.
_CANCELLING = 1e-3


class MomentRows:
    """The moments as (n, q), at values of the free parameters. Those that repeat others are left out."""

    def __init__(self, model: UserFunction, data: Any, cluster: Any) -> None:
        arguments, self.parameters, self.start = model.layout()
        free, self.data = self.parameters.free, Data(data, arguments)
        self.names = [name for name, moves in zip(self.parameters.names, free) if moves]
        self.lower, self.upper = self.parameters.lower[free], self.parameters.upper[free]
        table, self.n = self.data.table, self.data.n
        self.sampling = select(
            option_columns({"cluster": cluster}, table), self.n, table.row_names, drop_missing=False
        ).sampling
        self.call = Call(model, self.parameters.names, self.data)
        first = _as_columns(self._first(), self.n)
        if first.shape[1] > MOST_MOMENTS or len(self.names) > MOST_PARAMETERS:
            raise WilksError(f"There may be {MOST_MOMENTS} moments and {MOST_PARAMETERS} parameters at most.")
        self.call.require_finite(first.sum(1), self.parameters(self.start))
        self.repeated: list[int] = []
        self._steps = CHANGE * nonzero(np.abs(self.start))
        self.kept = self._distinct(first)
        self.repeated = [k + 1 for k in range(first.shape[1]) if k not in self.kept]

    def _first(self) -> Any:
        """What the function returns at the start, with any failure explained as a likelihood's is."""
        results = []

        def recorded(*data: Any, **values: Any) -> Array:
            results.append(self.call.function(*data, **values))
            return np.zeros(self.n)

        probe = copy.copy(self.call)
        probe.function = recorded
        probe.checked(self.parameters(self.start), self.n)
        return results[-1]

    def __call__(self, theta: Array) -> Array:
        """Not finite where the function is not defined."""
        try:
            found = _as_columns(self.call(self.parameters(theta), EVERY_ROW), self.n)
        except (ArithmeticError, ValueError):
            return np.full((self.n, 1), np.nan)
        return found.T[self.kept].T if self.repeated else found

    def by_unit(self, values: Array) -> Array:
        """Sums over each cluster's rows, along the first axis."""
        if (cluster := self.sampling.cluster) is None:
            return values
        from scipy.sparse import csr_array

        sums = csr_array((np.ones(self.n), (cluster, np.arange(self.n)))) @ values.reshape(self.n, -1)
        return sums.reshape(-1, *values.shape[1:])

    def expanded(self, theta: Array, here: Array | None = None) -> Array:
        """(n, 1 + p, q): the moments, and then their slope in each parameter. ``here`` is the moments, if known."""
        here = self(theta) if here is None else here
        found = np.empty((1 + len(theta), here.shape[1], self.n)).transpose(2, 0, 1)  # sums over rows run along memory
        found[:, 0], size = here, nonzero(lengths(here))
        for k in range(len(theta)):
            found[:, 1 + k] = self._slope(theta, k, here, size)
        self._sharpen(theta, found, size)
        return found

    def _sharpen(self, theta: Array, found: Array, size: Array) -> None:
        """Correct the slopes along mixes of parameters whose effects nearly cancel, as when a column is far from zero.

        Rounding swamps such a slope if it is taken as the difference of the parameters' own.
        """
        slopes = found[:, 1:].transpose(2, 1, 0)
        gram = (slopes @ slopes.mT / size[:, None, None] ** 2).sum(0)
        if not np.isfinite(gram).all():
            return
        scale = nonzero(np.sqrt(gram.diagonal()))
        squares, axes = np.linalg.eigh(gram / scale / scale[:, None])
        for square, axis in zip(squares[squares < _CANCELLING**2], axes.T):
            mix = axis / scale
            step = min(1e-2 / np.sqrt(max(square, 1e-18)), 1e-2 * max(float(np.linalg.norm(theta * scale)), 1.0))
            ends = theta + np.outer([-step, step], mix)
            if (ends < self.lower).any() or (ends > self.upper).any():
                continue
            below, above = self(ends[0]), self(ends[1])
            rise, curve = (np.linalg.norm(part / size) for part in (above - below, above + below - 2 * found[:, 0]))
            # Along a curved ridge of equal fits, a straight step shows only the curve.
            if curve < 1e-2 * rise:
                error = (above - below) / (2 * step) - mix @ found[:, 1:]
                found[:, 1:] += error[:, None] * (axis * scale)[:, None]

    def _slope(self, theta: Array, k: int, here: Array, size: Array) -> Array:
        """A central difference, one-sided at a bound, whose step is tuned to the parameter's effect."""
        least = 1e-9 * abs(theta[k])
        step = max(self._steps[k], least)
        for _ in range(20):
            ends = np.tile(theta, (2, 1))
            ends[:, k] = np.clip([theta[k] - step, theta[k] + step], self.lower[k], self.upper[k])
            rise = self(ends[1]) - self(ends[0])
            change = (lengths(rise) / size).max() / CHANGE
            if 0.03 < change < 30 or (30 <= change < np.inf and step <= least):
                self._steps[k] = step
                return rise / (ends[1, k] - ends[0, k])
            step = max(step / np.clip(np.nan_to_num(change, nan=1e3), 1e-3, 1e3), least)
        if self._jumps(theta, k, here):
            raise WilksError(
                f"The moments change in jumps with {self.names[k]!r}, and they must be smooth. Replace a step with "
                "a steep logistic curve, or for a quantile use wilks.fit(..., quantile=)."
            )
        return 0 * here

    def _jumps(self, theta: Array, k: int, here: Array) -> bool:
        """Whether some step changes a few rows by much, and the others hardly at all."""
        for step in nonzero(np.abs(theta))[k] * np.logspace(-6, 6, 25):
            other = self(np.clip(theta + step * (np.arange(len(theta)) == k), self.lower, self.upper))
            if (change := np.abs(other - here).max(1)).max() > 1e-2 * np.abs(here).mean():
                return bool(change.max() > 100 * np.median(change))
        return False

    def _distinct(self, first: Array) -> list[int]:
        """The moments that are not a mix of earlier ones, both at the start and near it."""
        nudge = 0.01 * nonzero(np.abs(self.start)) * np.cos(np.arange(len(self.start)))
        near = self(np.clip(self.start + nudge, self.lower, self.upper))
        both = np.vstack([first, near]) if np.isfinite(near).all() else first
        both = both / nonzero(np.abs(both).max(0))
        both /= nonzero(np.abs(both).max(1))[:, None]
        factor, kept = triangular(both / nonzero(np.linalg.norm(both, axis=0))), list[int]()
        for k in range(first.shape[1]):
            if len(kept) < len(factor) and abs(triangular(factor[:, [*kept, k]])[-1, -1]) > 1e-12:
                kept.append(k)
        if not kept:
            raise WilksError(f"{self.call.name} is zero in every row. Return what has mean zero at the true values.")
        if same := [
            k + 1 for k in kept if self.n > 1 and not (np.ptp(first[:, k]) or np.ptp(near[:, k % near.shape[1]]))
        ]:
            raise WilksError(
                f"Moment {listing(same)} is the same in every row, at least near the start. Start nearer the data; or "
                "if it ties parameters together, write one in terms of the others."
            )
        return kept

    def conditions(self, given: Any) -> tuple[dict[str, Column], Array]:
        """The columns to condition on that vary, and their standardised values as (n, d). Labels become indicators."""
        table, named, columns = self.data.table, dict[str, Column](), list[Array]()
        for name, values in _named(given, table).items():
            column = typed(table.checked(values, f"given={name!r}"))
            if isinstance(column, Categories):
                require_finite(np.where(column.codes < 0, np.nan, 0), f"given={name!r}", table.row_names)
                codes = range(min(len(column.levels), MOST_GIVEN + 1))
                # Two labels are as far apart as the two values of a balanced indicator.
                found = [(column.codes == code) * np.sqrt(2) for code in codes] if len(codes) > 1 else []
            else:
                column = x = numbers(column, f"given={name!r}", table.row_names).astype(float)
                require_finite(x, f"given={name!r}", table.row_names)
                found = [(x - x.mean()) / x.std()] if np.ptp(x) else []
            named, columns = named | ({name: column} if found else {}), columns + found
        if not 0 < len(columns) <= MOST_GIVEN:
            raise WilksError(
                f"given= must hold from 1 to {MOST_GIVEN} columns or labels that vary, but it has {len(columns)}. "
                "For moments that are not conditional, leave it out."
            )
        return named, np.column_stack(columns)


def lengths(values: Array) -> Array:
    """The root of the sum of squares over the rows."""
    return np.sqrt(np.vecdot(values.T, values.T)).T


def _named(given: Any, table: Table) -> Mapping[str, Any]:
    if is_table(given):
        own = Table(given)
        return {name: own.raw(name) for name in own.names}
    if isinstance(given, list | tuple) and all(
        np.ndim(one) or (isinstance(one, str) and len(given) != table.n) for one in given
    ):
        items = list(given)
    else:
        items = list(np.transpose(given)) if np.ndim(given) == 2 else [given]
    if not table.names and any(isinstance(item, str) for item in items):
        raise WilksError("given= names a column, but the data are not a table. Pass the values instead.")
    return {
        item if isinstance(item, str) else f"column {k + 1}": table.raw(item) if isinstance(item, str) else item
        for k, item in enumerate(items)
    }


def _as_columns(result: Any, n: int) -> Array:
    """One moment as (n,), or several as (n, q), (q, n) or a sequence of (n,)."""
    several = isinstance(result, list | tuple) and any(np.ndim(part) for part in result)
    parts = [np.asarray(part) for part in (result if several else [result])]
    for part in parts:
        if part.dtype.kind not in "biuf":
            raise WilksError(
                f"The moments must be real numbers, but they are {None if result is None else part.dtype}."
            )
        if part.ndim not in (1, 2) or n not in part.shape or not part.size:
            raise WilksError(
                f"Each moment needs a value for each of the {counted(n, 'row')}, but one has shape {part.shape}. "
                "Return the terms, not their mean: one array, or a tuple of arrays."
            )
    rows = [np.atleast_2d(part.T if len(part) == n else part) for part in parts]
    return np.concatenate(rows, out=np.empty((sum(map(len, rows)), n))).T

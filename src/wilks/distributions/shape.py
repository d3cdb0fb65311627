"""The user's own shape, normalised numerically."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from wilks.core.arrays import Array
from wilks.core.tape import applied
from wilks.distributions.panels import by_panel, gauss, panel_tails
from wilks.distributions.parameter import Parameter, Value
from wilks.distributions.sample import Sample
from wilks.distributions.scatter import scattered, scores, sizes_in
from wilks.distributions.slots import REAL
from wilks.distributions.stable import Tails, inside
from wilks.distributions.tabulated import ORDER, Windowed
from wilks.errors import WilksError, unknown

_FINEST = 256
# Panels shrink towards both ends, where a shape often has a root.
_GRADED = 0.25 ** np.arange(1, 16)


class Shape(Windowed):
    """A density given up to a factor, on a finite window.

    Parameters
    ----------
    function
        ``function(x, a, b, ...)`` returns the height at each x, never negative. An argument with a default keeps it.
    start, bounds
        By name, as for `Likelihood`. Without a start, many values made from the data are tried.
    window
        Its range, unless it is part of a model that has one.
    values
        By name, a number to fix a parameter, or a `Parameter`.

    Examples
    --------
    >>> from wilks import dist
    >>> print(round(dist.Shape(lambda x, power: x**power, window=(0, 2), power=1).cdf(1.0), 6))
    0.25
    """

    def __init__(
        self,
        function: Callable[..., Any],
        start: Mapping[str, float] | None = None,
        *,
        window: tuple[float, float] | None = None,
        bounds: Mapping[str, tuple[float | None, float | None]] | None = None,
        **values: Value,
    ) -> None:
        if not callable(function):
            raise WilksError(f"Shape takes a function, as in f(x, a, b); got {type(function).__name__}.")
        start, bounds = start or {}, bounds or {}
        arguments = list(inspect.signature(function).parameters.values())[1:]
        arguments = [a for a in arguments if a.kind not in (a.VAR_POSITIONAL, a.VAR_KEYWORD)]
        for name in (*start, *bounds, *values):
            if name not in (names := [a.name for a in arguments]):
                raise unknown("parameter of the shape named", name, names)
        said = {name: Parameter(start=start.get(name), bounds=bounds.get(name)) for name in (*start, *bounds)} | values
        self.own = {
            a.name: REAL.holding(said.get(a.name), f"The shape's {a.name}")
            for a in arguments
            if a.name in said or a.default is a.empty
        }
        self.function = function
        #: Whether it takes many values of its parameters at once; None until that has been tried.
        self._broadcasts: bool | None = None
        self._take(window)

    def stable(self) -> bool:
        return False

    def form(self) -> tuple[Any, ...]:
        return *super().form(), self.function

    def _arguments(self) -> list[str]:
        return [getattr(self.function, "__name__", "function"), *super()._arguments()]

    def _call(self, x: Array, *v: Any) -> Array:
        try:
            return np.asarray(self.function(x.copy(), **dict(zip(self.own, v))), float) + np.zeros(x.shape)
        except ArithmeticError:
            return np.full(x.shape, np.nan)
        except Exception as error:
            if "math domain" in str(error):
                return np.full(x.shape, np.nan)
            raise WilksError(
                f"The shape's function raised {type(error).__name__}: {error}. It must take an array of x values, "
                "and return a height for each."
            ) from error

    def _height(self, x: Any, *v: Any) -> Array:
        """NaN where the function is negative."""
        shape, x = np.broadcast(x, *v).shape, np.atleast_1d(x)
        if not any(np.ndim(value) for value in v):
            found = self._call(x.ravel(), *v)
        elif self._broadcasts:
            found = self._call(x, *v)
        else:
            xs, *vs = (np.broadcast_to(values, shape).reshape(-1, shape[-1]) for values in (x, *v))
            found = np.array([self._call(row, *(values[k, 0] for values in vs)) for k, row in enumerate(xs)])
            if self._broadcasts is None and len(xs) > 1:
                try:
                    self._broadcasts = np.allclose(self._call(x, *v), found.reshape(shape), 1e-12, 0, equal_nan=True)
                except (WilksError, ValueError):
                    self._broadcasts = False
        return np.where(found >= 0, found, np.nan).reshape(shape)

    def _panels(self, fineness: int) -> Array:
        (low, high), count = self.support(), 8 * fineness
        places = np.r_[0, _GRADED[::-1], np.arange(1, count), count - _GRADED, count]
        return low + (high - low) * places / count

    def _areas(self, fineness: int, *v: Any) -> Array:
        x, weights = gauss(self._panels(fineness), ORDER)
        return by_panel(self._height(x, *v) * weights, ORDER)

    def _settled(self, *v: Any) -> tuple[Array, Array]:
        """Panels and their areas, made finer until the whole no longer changes."""
        fineness, before = 8, self._areas(4, *v).sum(-1)
        while True:
            areas = self._areas(fineness, *v)
            if fineness >= _FINEST or not (np.abs(areas.sum(-1) - before) > 1e-8 * before).any():
                return self._panels(fineness), areas
            fineness, before = 2 * fineness, areas.sum(-1)

    def _log_area(self, *v: Any) -> Array:
        area = self._settled(*v)[1].sum(-1)
        return np.log(np.where(area > 0, area, np.nan)).reshape(np.broadcast(0, *v).shape)

    def log_density(self, x: Any, *v: Any) -> Any:
        clipped = np.clip(x, *self.support())
        return inside(clipped == x, np.log(applied(self._height, clipped, *v)) - applied(self._log_area, *v))

    def tails(self, x: Any, *v: Any) -> Tails:
        return self._tails(*self._settled(*v), x, *v)

    def _tails(self, edges: Array, areas: Array, x: Any, *v: Any) -> Tails:
        shape, x = np.broadcast(x, *v).shape, np.atleast_1d(np.clip(x, *self.support()))
        k = np.searchsorted(edges[1:-1], x, "right")
        nodes, weights = (part.reshape(*x.shape[:-1], -1) for part in gauss(np.stack([edges[k], x], -1), ORDER))
        part = np.where(x > edges[k], by_panel(self._height(nodes, *v) * weights, ORDER), 0.0)
        below, above = panel_tails(areas[..., None, :], k, part, x >= edges[-1])
        return below.reshape(shape), above.reshape(shape)

    def draw(self, rng: np.random.Generator, n: int, *v: Any) -> Array:
        """Interpolation between fine panels, and two steps of Newton's method."""
        edges, areas, u = self._panels(_FINEST), self._areas(_FINEST, *v), rng.random(n)
        if not areas.sum() > 0:
            raise WilksError("The shape must be positive somewhere in its window and negative nowhere.")
        running = np.r_[0, np.cumsum(areas)] / areas.sum()
        x, k = np.interp(u, running, edges), np.searchsorted(running[1:-1], u, "right")
        for _ in range(2 if n else 0):
            step = (u - np.exp(self._tails(edges, areas, x, *v)[0])) * areas.sum() / self._height(x, *v)
            x = np.clip(x + np.nan_to_num(step), edges[k], edges[k + 1])
        return x

    def _ranked(self, sample: Sample, known: Sequence[Any]) -> tuple[Array, Array]:
        slots = [slot.narrowed() for slot in self.own.values()]
        candidates = scattered(slots, known, sizes_in(sample), 40 * 3 ** min(len(slots), 3))
        v = candidates.T[..., None]
        heights = self._height(np.clip(sample.x, *self.support()), *v) / self._areas(2, *v).sum(-1, keepdims=True)
        return candidates, np.argsort(-scores(sample, np.atleast_2d(np.log(heights))), 1)

    def guess(self, sample: Sample, *known: Any) -> Sequence[Any]:
        candidates, order = self._ranked(sample, known)
        return list(candidates[order[:, 0]].T[..., None])

    def starts(self, sample: Sample, known: Sequence[Any]) -> Array:
        candidates, order = self._ranked(sample.thinned(), known)
        return candidates[order[0, :8]]

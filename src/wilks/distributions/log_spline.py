"""A density whose logarithm is a cubic spline."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from wilks.core.arrays import Array
from wilks.core.tape import applied
from wilks.distributions.panels import by_panel, gauss, panel_tails
from wilks.distributions.parameter import Value
from wilks.distributions.sample import Sample
from wilks.distributions.slots import Role, Slot, filled
from wilks.distributions.stable import Tails, inside
from wilks.distributions.tabulated import Windowed
from wilks.errors import WilksError

MOST_KNOTS = 100
_PANELS, _ORDER = 32, 5


class Local(NamedTuple):
    """Each row's log density or log mass, as (B, n), and what its derivatives in the coefficients need."""

    value: Array
    slopes: Array  # (B, n, p)
    #: The covariance of the B-splines under the whole density, as (B, p, p).
    spread: Array
    #: For ranges, the B-splines at each row's nodes, (n, m, p), and those nodes' shares of the row, (B, n, m).
    nodes: tuple[Array, Array] | None = None

    def bend(self, weights: Array) -> Array:
        """The weighted sum of the rows' second derivatives."""
        whole = -weights.sum(1)[:, None, None] * self.spread
        if self.nodes is None:
            return whole
        design, shares = self.nodes
        means, flat = np.einsum("bnm,nmp->bnp", shares, design, optimize=True), design.reshape(-1, design.shape[-1])
        squares = (flat.T * (shares * weights[..., None]).reshape(len(shares), 1, -1)) @ flat
        return whole + squares - (means.mT * weights[:, None]) @ means


class Basis:
    """The cubic B-splines on some knots."""

    def __init__(self, knots: Array) -> None:
        self.knots, self.size, self._padded = knots, len(knots) + 2, np.pad(knots, 3, "edge")
        step = min(np.diff(knots).min(), np.ptp(knots) / _PANELS)
        #: Edges between which one Gauss rule is enough.
        self.panels = np.concatenate([knots[:1], *(_cut(a, b, step) for a, b in itertools.pairwise(knots))])
        self.x, self.weights = gauss(self.panels, _ORDER)
        self.design = self(self.x)

    def __call__(self, x: Array) -> Array:
        """Their values along a new last axis, by the recurrence of Cox and de Boor."""
        flat, t = np.clip(np.ravel(x), self.knots[0], self.knots[-1]), self._padded
        k = np.searchsorted(self.knots[1:-1], flat, "right")
        left, right, values = [flat - t[k + 3 - j] for j in range(3)], [t[k + 4 + j] - flat for j in range(3)], [1.0]
        for degree in range(3):
            ratios = [value / (right[j] + left[degree - j]) for j, value in enumerate(values)]
            falling, rising = ([side[j] * r for j, r in enumerate(ratios)] for side in (right, left[degree::-1]))
            values = [a + b for a, b in zip([*falling, 0.0], [0.0, *rising])]
        found, rows = np.zeros((len(flat), self.size)), np.arange(len(flat))
        for j, value in enumerate(values):
            found[rows, k + j] = value
        return found.reshape(*np.shape(x), self.size)

    def rule(self, low: Array, high: Array) -> tuple[Array, Array]:
        """For each range, the B-splines at its Gauss nodes and the nodes' weights."""
        low, high = (np.clip(end, self.knots[0], self.knots[-1])[..., None] for end in np.broadcast_arrays(low, high))
        first, last = np.searchsorted(self.panels, low, "right") - 1, np.searchsorted(self.panels, high)
        edges = self.panels.take(first + np.arange((last - first).max(initial=1) + 1), mode="clip")
        x, weights = gauss(np.clip(edges, low, high), _ORDER)
        return self(x), weights

    def masses(self, c: Array) -> tuple[Array, Array]:
        """For coefficients along the last axis: each node's probability, and the log of the area under the curve."""
        logs = c @ self.design.T
        top = logs.max(-1, keepdims=True)
        heights = np.exp(logs - top) * self.weights
        area = heights.sum(-1, keepdims=True)
        return heights / area, (top + np.log(area))[..., 0]

    def moments(self, c: Array) -> tuple[Array, Array, Array]:
        """For rows of coefficients: the log area, and the mean and covariance of the B-splines."""
        masses, log_area = self.masses(c)
        mean = masses @ self.design
        return log_area, mean, (self.design.T * masses[:, None]) @ self.design - mean[..., None] * mean[:, None]

    def projected(self, logs: Array) -> Array:
        """The coefficients that come nearest to a log density, given at the nodes."""
        return np.linalg.lstsq(self.design, np.maximum(logs, logs.max() - 40))[0]


def _cut(low: float, high: float, step: float) -> Array:
    """The upper edges of panels about ``step`` wide; in a long stretch, they widen towards its middle."""
    if (count := int(np.ceil((high - low) / step - 1e-6))) <= _PANELS:
        return np.linspace(low, high, count + 1)[1:]
    half = np.geomspace(step, (high - low) / 2, _PANELS // 2)
    return np.r_[low + half, high - half[-2::-1], high]


def _stacked(c: Sequence[Any]) -> Array:
    return np.stack(np.broadcast_arrays(*c), -1)


class Index:
    """The log density at values, or the log mass of ranges, as one operation of a record that knows its derivatives.

    Its arguments are ``ends`` arrays of data, and then the coefficients.
    """

    __name__ = "index"

    def __init__(self, basis: Basis, ends: int) -> None:
        self.basis, self.ends = basis, ends

    def __call__(self, *arguments: Any) -> Array:
        data, c = arguments[: self.ends], _stacked(arguments[self.ends :])
        if self.ends == 2:
            design, weights = self.basis.rule(*data)
            logs = np.vecdot(design, c[..., None, :]) - self.basis.masses(c)[1][..., None]
            return np.log(np.vecdot(np.exp(logs), weights))
        design = self.basis(*data)
        same_in_each_row = c.ndim > 1 and c.shape[-2] == 1 and design.ndim > 1
        return ((design @ c.mT)[..., 0] if same_in_each_row else np.vecdot(design, c)) - self.basis.masses(c)[1]

    def local(self, data: Sequence[Array], c: Array) -> Local:
        """At coefficients (B, p), for rows that all share or, as (1, B, n), that each has to itself."""
        log_area, mean, spread = self.basis.moments(c)
        if self.ends == 1:
            design = self.basis(data[0][0] if data[0].ndim == 3 else data[0])
            return Local((design @ c[..., None])[..., 0] - log_area[:, None], design - mean[:, None], spread)
        design, weights = self.basis.rule(*data)
        heights = np.exp(np.tensordot(c, design, (1, 2)) - log_area[:, None, None]) * weights
        masses = heights.sum(2)
        shares = heights / (masses[..., None] + 1e-300)
        means = np.einsum("bnm,nmp->bnp", shares, design, optimize=True)
        return Local(np.log(masses), means - mean[:, None], spread, (design, shares))


class LogSpline(Windowed):
    """A density whose logarithm is a cubic spline. It is what an `Unknown` background becomes in a fit.

    ``knots`` run from one end of its window to the other. It has two more coefficients than knots, and beside other
    parameters they are left out of tables. Adding a constant to them all changes nothing, so unless some are given,
    the middle one is zero.

    Examples
    --------
    >>> from wilks import dist
    >>> print(round(dist.LogSpline([0, 1, 4], [0, 0, 0, 0, 0]).cdf(1.0), 6))
    0.25
    """

    def __init__(self, knots: Any, coefficients: Sequence[Value] | None = None) -> None:
        try:
            self.knots = np.array(knots, float)
        except (TypeError, ValueError):
            self.knots = np.zeros(0)
        if not (self.knots.ndim == 1 and 2 <= len(self.knots) <= MOST_KNOTS and np.isfinite(self.knots).all()):
            raise WilksError(f"LogSpline takes a list of 2 to {MOST_KNOTS} finite knots, with the window's two ends.")
        if not (np.diff(self.knots) > 0).all():
            raise WilksError("LogSpline's knots must rise. Sort them, and leave out repeats.")
        slots = {f"c{k}": Slot(role=Role.NUISANCE) for k in range(len(self.knots) + 2)}
        coefficients = {f"c{len(slots) // 2}": 0.0} if coefficients is None else coefficients  # type: ignore[assignment]
        self.own = filled(slots, coefficients, "LogSpline's coefficients")
        self.window, self.basis = (float(self.knots[0]), float(self.knots[-1])), Basis(self.knots)

    def _arguments(self) -> list[str]:
        return [f"{len(self.knots)} knots"]

    def form(self) -> tuple[Any, ...]:
        return *super().form(), self.knots.tobytes()

    def steps(self) -> list[float]:
        return self.knots.tolist()

    def _panels(self, fineness: int) -> Array:
        return self.basis.panels

    def log_density(self, x: Any, *v: Any) -> Any:
        return inside((x >= self.window[0]) & (x <= self.window[1]), applied(Index(self.basis, 1), x, *v))

    def log_mass(self, low: Any, high: Any, *v: Any) -> Any:
        return applied(Index(self.basis, 2), low, high, *v)

    def tails(self, x: Any, *v: Any) -> Tails:
        x, edges = np.clip(x, *self.window), self.basis.panels
        k, masses = np.searchsorted(edges[1:-1], x, "right"), self.basis.masses(_stacked(v))[0]
        return panel_tails(by_panel(masses, _ORDER), k, np.exp(self.log_mass(edges[k], x, *v)), x >= edges[-1])

    def inverse(self, log_p: Array, log_q: Array, *v: Any) -> Array:
        """Interpolation on a fine grid, and two steps of Newton's method."""
        if any(map(np.ndim, v)):
            return super().inverse(log_p, log_q, *v)
        edges = self.basis.panels
        grid = np.interp(np.arange(16 * len(edges) - 15) / 16, np.arange(len(edges)), edges)
        (below, above), lower = np.exp(self.tails(grid, *v)), log_p < log_q
        p, q = np.exp(log_p), np.exp(log_q)
        x = np.where(lower, np.interp(p, below, grid), np.interp(-q, -above, grid))
        k = np.searchsorted(grid[1:-1], x, "right")
        wanted = np.where(lower, p - below[k], above[k] - q)
        # Within so short a cell, the log density is a parabola to many digits.
        logs, middles = self.log_density(grid, *v), self.log_density((grid[1:] + grid[:-1]) / 2, *v)
        bend = 2 * (logs[1:] + logs[:-1] - 2 * middles)
        height = functools.partial(_parabola, logs[k], (np.diff(logs) - bend)[k], bend[k])
        width = np.diff(grid)[k]
        u = (x - grid[k]) / width
        for _ in range(2):
            area = width * u * (height(0.0) + 4 * height(u / 2) + height(u)) / 6
            u = np.clip(u + np.nan_to_num((wanted - area) / (width * height(u))), 0, 1)
        return np.minimum(grid[k] + width * u, grid[-1])

    def guess(self, sample: Sample, *known: Any) -> Sequence[Any]:
        """Damped steps of Newton's method. A little of a flat density is mixed in, so that no stretch is empty."""
        basis, flat = self.basis, min(0.5 / sample.count, 0.01)
        goal = (1 - flat) * sample.weights @ basis(sample.x) + flat * basis.weights @ basis.design / np.ptp(self.knots)
        c = np.zeros(goal.shape)
        for _ in range(40 if None in known else 0):
            _, mean, spread = basis.moments(c)
            step = np.linalg.solve(spread + 1e-12 * np.eye(basis.size) + 1, (goal - mean)[..., None])[..., 0]
            c = c + step / np.maximum(np.abs(step @ basis.design.T).max(1, keepdims=True) / 3, 1)
            if not np.abs(step).max() > 0.05:
                break
        return list(levelled(c, known).T[..., None])


def levelled(c: Array, known: Sequence[Any]) -> Array:
    """Coefficients of the same density that agree with the first known one."""
    return next((c + (value - c[..., k, None]) for k, value in enumerate(known) if value is not None), c)


def _parabola(start: Array, slope: Array, bend: Array, u: Any) -> Array:
    return np.exp(start + u * (slope + u * bend))

"""Local quantiles: a small linear programme in each window, all solved together."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from wilks.core.arrays import Array, nonzero
from wilks.models.links import LINKS, Link
from wilks.smoothing.local.cells import Cells
from wilks.smoothing.local.local_fit import NOISE_ROWS, Linearised, LocalFit
from wilks.smoothing.local.windows import Window, Windows, inverted

_STEPS = 60
#: The noise's density at the quantile is measured on at least this many rows either side of it.
_DENSITY_ROWS = 12
_JUDGING_ROWS, _STEADY_ROWS = 30, 5
#: With this many rows beyond it, a fit is too stiff to follow them.
_FREE_ROWS = 8


@dataclass(frozen=True)
class Quantile:
    """The check loss. Its solver stops when the loss is within ``tolerance`` of the least, relatively."""

    quantile: float
    tolerance: float = 1e-11
    link: Link = LINKS["identity"]

    @property
    def tail(self) -> float:
        """The share of the rows that lie beyond it, on its nearer side."""
        return min(self.quantile, 1 - self.quantile)

    def judged(self, n: int) -> Quantile:
        """The nearest quantile with enough of ``n`` rows beyond it to judge a bandwidth by."""
        return self._inwards(_JUDGING_ROWS / n)

    def steadier(self, fit: LocalFit) -> Quantile | None:
        """If so few rows lie beyond it in a window that one wild y can lift the fit, a quantile that has enough."""
        other = self._inwards(_STEADY_ROWS / _usually_held(fit.windows))
        return other if other.tail > 1.25 * self.tail else None

    def _inwards(self, share: float) -> Quantile:
        share = min(share, 0.25)
        return replace(self, quantile=min(max(self.quantile, share), 1 - share))

    def beyond(self, fit: LocalFit, points: Array) -> Array:
        """How many rows are expected beyond the quantile in each point's window."""
        return self.tail * _held(fit.windows, points)

    def loss(self, residuals: Array) -> Array:
        """Each residual's."""
        return residuals * (self.quantile - (residuals < 0))

    def solve(self, window: Window, cells: Cells) -> Array:
        weights, y = window.kernel * cells.weight[window.held], cells.y[window.held]
        centre = _weighted_quantiles(y, weights, np.array([[self.quantile]]))
        size = nonzero((weights * np.abs(y - centre)).sum(1, keepdims=True) / weights.sum(1, keepdims=True))
        weights = weights / weights.max(1, keepdims=True)
        beta = size * self._interior(window.basis * weights[:, None], weights * (y - centre) / size)
        beta[:, :1] += centre
        return np.c_[beta, np.zeros(len(y))]

    def _interior(self, x: Array, y: Array) -> Array:
        """Mehrotra's method on the dual: maximise y'a where x a = (1 - τ) x 1 and 0 ≤ a ≤ 1."""
        found, live = np.zeros(x.shape[:2]), np.arange(len(y))
        beta, a, s = found.copy(), np.full(y.shape, 1 - self.quantile), np.full(y.shape, self.quantile)
        below, above = np.maximum(-y, 0) + 0.1, np.maximum(y, 0) + 0.1
        # One wild y must not set the scale for the rest.
        goal = self.tolerance * np.clip(_middle(np.abs(y)), 1e-9, 1.0)
        for _ in range(_STEPS):
            gap = (a * below + s * above).mean(1, keepdims=True)
            if not (going := gap[:, 0] > goal[live]).all():
                live, x, beta, a, s, below, above, gap = (v[going] for v in (live, x, beta, a, s, below, above, gap))
            if not len(live):
                break
            low, high = below / a, above / s
            ease = 1 / (low + high)
            solver = inverted((x * ease[:, None]) @ x.mT) @ x

            def direction(push: Array, x: Array = x, ease: Array = ease, solver: Array = solver) -> tuple[Array, Array]:
                change = (solver @ (ease * push)[:, :, None])[:, :, 0]
                return change, ease * (push - (change[:, None] @ x)[:, 0])

            _, da = direction(above - below)
            d_below, d_above = -below - low * da, high * da - above
            primal, dual = _length(da / a, -da / s), _length(d_below / below, d_above / above)
            reached = (a + primal * da) * (below + dual * d_below) + (s - primal * da) * (above + dual * d_above)
            aim = gap / 2 * (reached.mean(1, keepdims=True) / gap) ** 3
            to_below, to_above = (aim - da * d_below) / a - below, (aim + da * d_above) / s - above
            change, da = direction(to_below - to_above)
            d_below, d_above = to_below - low * da, to_above + high * da
            primal, dual = _length(da / a, -da / s), _length(d_below / below, d_above / above)
            a, s, below, above = a + primal * da, s - primal * da, below + dual * d_below, above + dual * d_above
            found[live] = beta = beta + dual * change
        return found

    def linearised(self, fit: LocalFit) -> Linearised:
        cells, tau = fit.cells, self.quantile
        fitted = replace(fit, loss=replace(self, tolerance=1e-7)).at_cells(8)[0]
        residuals = cells.y - fitted
        sparsity = self._sparsity(fit, residuals)
        # Rows that the fit passes through, or all but, are on neither side.
        sign = tau - np.clip(tau - residuals / (sparsity * 1e-3), 0, 1)
        working = replace(cells, y=fitted + sign * sparsity, scatter=0 * cells.scatter)
        return Linearised(working, tau * (1 - tau) * sparsity**2 / cells.size)

    def _sparsity(self, fit: LocalFit, residuals: Array) -> Array:
        """One over the noise's density at the quantile, from the spacing of the residuals near each cell."""
        cells, tail = fit.cells, self.tail
        windows = replace(fit.windows, cells=replace(cells, y=residuals), degree=0, least_rows=NOISE_ROWS)
        held = _usually_held(windows)

        def spacing(share: float) -> Array:
            wider = max(_DENSITY_ROWS / (0.7 * share) / held, 1.0) ** (1 / cells.x.shape[1])
            loss = _Spacing(share if self.quantile < 0.5 else 1 - share)
            return LocalFit(replace(windows, bandwidth=windows.bandwidth * wider), loss).at_cells(4)[0]

        found = spacing(tail)
        # A fit hugs the few rows beyond it, which hides their spacing. So it is at least that further in, carried
        # outwards as in an exponential tail.
        if (share := min(_FREE_ROWS / held, 0.25)) > tail:
            found = np.maximum(found, spacing(share) * share / tail)
        typical = np.average(np.minimum(np.abs(residuals), 10 * _middle(np.abs(residuals)[None])), weights=cells.weight)
        return np.maximum(found, max(0.01 * typical, 1e-12))


@dataclass(frozen=True)
class _Spacing(Quantile):
    """The slope of the quantile function in each window, over Bofinger's range of probabilities."""

    def solve(self, window: Window, cells: Cells) -> Array:
        tau, z = self.quantile, special.ndtri(self.quantile)
        rows = (window.kernel * cells.size[window.held]).sum(1, keepdims=True)
        reach = (4.5 * np.exp(-2 * z * z) / (2 * np.pi) ** 2 / (2 * z * z + 1) ** 2 / rows) ** 0.2
        reach = np.minimum(reach, 0.9 * min(tau, 1 - tau))
        weights = window.kernel * cells.weight[window.held]
        ends = _weighted_quantiles(cells.y[window.held], weights, tau + reach * np.array([-1, 1]))
        return np.c_[np.diff(ends) / (2 * reach), np.zeros(len(rows))]


def _held(windows: Windows, points: Array) -> Array:
    """How many equally weighted rows each point's window is worth."""
    cells, found = windows.cells, np.empty(len(points))
    for window in windows.around(points):
        weights = window.kernel * cells.weight[window.held]
        found[window.points] = weights.sum(1) ** 2 / nonzero((weights**2 / cells.size[window.held]).sum(1))
    return found


def _usually_held(windows: Windows) -> float:
    return float(np.median(_held(windows, windows.cells.x[:: max(len(windows.cells.x) // 32, 1)])))


def _weighted_quantiles(y: Array, weights: Array, levels: Array) -> Array:
    """For each row of y, its quantiles at that row of ``levels``."""
    order = np.argsort(y, 1)
    below = np.cumsum(np.take_along_axis(weights, order, 1), 1)
    places = (below[:, None] < ((levels - 1e-9) * below[:, -1:])[:, :, None]).sum(2)
    return np.take_along_axis(y, np.take_along_axis(order, places, 1), 1)


def _middle(sizes: Array) -> Array:
    """The geometric mean of each row's values that are above zero."""
    used = sizes > 1e-12 * sizes.max(1, keepdims=True)
    return np.exp(np.log(np.where(used, sizes, 1.0)).sum(1) / np.maximum(used.sum(1), 1))


def _length(*rates: Array) -> Array:
    """The longest step up to 1 that keeps positive each value with these relative rates of change."""
    fastest = np.minimum(*(rate.min(1, keepdims=True) for rate in rates))
    return 0.9995 / np.maximum(-fastest, 0.9995)

"""Local likelihood: a small weighted regression of a family in each window, all solved together."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from wilks.core.arrays import Array, nonzero
from wilks.models.families import Family
from wilks.models.links import Link
from wilks.smoothing.local.cells import Cells
from wilks.smoothing.local.local_fit import Linearised, LocalFit, optimism
from wilks.smoothing.local.windows import Window

_STEPS, _HALVINGS = 20, 30
#: A window with fewer events than this gets up to one made-up row, which keeps its fit finite.
_FEW_EVENTS = 2.0


@dataclass(frozen=True)
class Likelihood:
    """A family's log-likelihood."""

    family: Family

    @property
    def link(self) -> Link:
        return self.family.link

    def solve(self, window: Window, cells: Cells) -> Array:
        window = window._replace(basis=window.basis * (window.kernel > 1e-14)[:, None])
        window.basis[:, 0] = 1
        weights, y = window.kernel * cells.weight[window.index], cells.y[window.index]
        if not self.family.counts:
            return self._climb(window, weights, y)[0]
        trials = window.kernel * cells.size[window.index]
        events = np.minimum(y, 1 - y if self.family.limits[1] == 1 else 1)
        prior = np.maximum(1 - (trials * events).sum(1) / _FEW_EVENTS, 0)
        values, failed = self._climb(window, weights, self._shrunk(y, cells, prior / (prior + trials.sum(1))))
        if len(failed):
            y = self._shrunk(y[failed], cells, 1 / (1 + trials[failed].sum(1)))
            values[failed] = self._climb(Window(*(part[failed] for part in window)), weights[failed], y)[0]
        return values

    def _shrunk(self, y: Array, cells: Cells, share: Array) -> Array:
        centre = 0.5 if self.family.limits[1] == 1 else min(0.5, np.average(cells.y, weights=cells.weight))
        return y + share[:, None] * (centre - y)

    def _climb(self, window: Window, weights: Array, y: Array) -> tuple[Array, Array]:
        """Newton's method with halved steps. It returns what ``solve`` does, and the points that did not settle."""
        family, total = self.family, weights.sum(1)
        values, live = np.zeros((len(y), window.basis.shape[1] + 1)), np.arange(len(y))
        with np.errstate(all="ignore"):
            start = (weights * y).sum(1) / total
            values[:, 0] = family.link.linked(start if family.counts else np.maximum(start, 1e-8))
            beta = values[:, :-1].copy()
            height, score, curvature = self._expanded(window, weights, y, beta)
            for _ in range(_STEPS):
                inverse, slope = window.inverse(curvature), window.basis @ score[:, :, None]
                step = (inverse @ slope)[:, :, 0]
                values[live, :-1], values[live, -1] = beta, inverse[:, 0, 0] * family.expected(beta[:, 0])
                done = ~((step * slope[:, :, 0]).sum(1) > 1e-13 * total[live])
                values[live[done], :-1] += np.nan_to_num(step[done])
                if done.any():
                    window = Window(*(part[~done] for part in window))
                    live, weights, y, beta, step, height = (v[~done] for v in (live, weights, y, beta, step, height))
                if not len(live):
                    break
                beta, (height, score, curvature) = self._uphill(window, weights, y, beta, step, height)
        return values, live

    def _uphill(
        self, window: Window, weights: Array, y: Array, beta: Array, step: Array, height: Array
    ) -> tuple[Array, list[Array]]:
        found = self._expanded(window, weights, y, beta + step)
        for halving in range(_HALVINGS):
            if not (worse := ~(found[0] >= height - 1e-12 * np.abs(height))).any():
                break
            step[worse] *= 0.5 * (halving < _HALVINGS - 1)
            some = Window(*(part[worse] for part in window))
            for whole, part in zip(found, self._expanded(some, weights[worse], y[worse], (beta + step)[worse])):
                whole[worse] = part
        return beta + step, found

    def _expanded(self, window: Window, weights: Array, y: Array, beta: Array) -> list[Array]:
        eta = (beta[:, None] @ window.basis)[:, 0]
        value, score, curvature = self.family.derivatives(y, eta)
        if not self.family.concave or self.link.name in ("identity", "sqrt"):
            curvature = self.family.expected(eta)
        return [(weights * value).sum(1), weights * score, weights * curvature]

    def inside(self, eta: Array) -> Array:
        """η, moved to just within the range of the mean if a polynomial has left it."""
        if self.link.name in ("logit", "probit", "cloglog"):
            return np.clip(eta, *self.link.linked(np.array([1e-12, 1 - 1e-12])))
        if self.link.name == "log":
            return np.clip(eta, -300, min(np.log(self.family.limits[1]) - 1e-12, 300))
        return np.clip(eta, 1e-12, self.family.limits[1] - 1e-12)

    def left_out(self, cells: Cells, fitted: Array, leverage: Array) -> Array:
        """Each cell's deviance, with what leaving each row out would add to first order."""
        eta = self.inside(fitted)
        mean = self.link.mean(eta)
        added = optimism(cells.noise(mean) / self.family.variance(mean), cells, leverage)
        if self.family.counts:
            # A fit that separates its rows has no residuals, and yet predicts badly.
            expected = 2 * leverage / (1 - leverage) * cells.weight**3 / (cells.squares * cells.size)
            added = max(added, expected, key=np.sum)
        return cells.weight * self.family.deviance(cells.y, eta) + added

    def linearised(self, fit: LocalFit) -> Linearised:
        cells, (eta, leverage) = fit.cells, fit.at_cells()
        eta = self.inside(eta)
        mean = self.link.mean(eta)
        slope, variance = mean * self.link.log_mean(eta)[1], self.family.variance(mean)
        information, dispersion = slope**2 / variance, 1.0
        if not self.family.counts:
            pearson = cells.noise(mean) / variance
            dispersion = pearson.sum() / nonzero(cells.squares @ (1 - leverage))
        working = replace(
            cells,
            y=eta + (cells.y - mean) / slope,
            weight=cells.weight * information,
            squares=cells.squares * information**2,
            scatter=cells.scatter * (slope / variance) ** 2,
        )
        return Linearised(working, None if self.family.name == "gaussian" else dispersion / (information * cells.size))

    def overdispersed(self, fit: LocalFit) -> float:
        """The α of a variance μ + αμ², by moments."""
        cells, (eta, leverage) = fit.cells, fit.at_cells()
        mean = self.link.mean(self.inside(eta))
        excess = cells.noise(mean) / np.maximum(1 - leverage, 0.2) - cells.squares * mean
        return float(max((excess / mean).sum() / (cells.squares @ mean), 0.0))

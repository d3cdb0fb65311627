"""Local likelihood: a small weighted regression of a family in each window, all solved together."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from wilks.core.arrays import Array, nonzero
from wilks.models.families import Family
from wilks.models.links import Link, Triple
from wilks.smoothing.local.cells import Cells
from wilks.smoothing.local.local_fit import Linearised, LocalFit, optimism
from wilks.smoothing.local.windows import Window

_STEPS, _CUTS = 20, 10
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
        weights, y = window.kernel * cells.weight[window.held], cells.y[window.held]
        if not self.family.counts:
            return self._climb(window, weights, y)[0]
        trials = window.kernel * cells.size[window.held]
        prior = np.maximum(1 - self._events(window, cells) / _FEW_EVENTS, 0)
        values, failed = self._climb(window, weights, self._shrunk(y, cells, prior / (prior + trials.sum(1))))
        if len(failed):
            y = self._shrunk(y[failed], cells, 1 / (1 + trials[failed].sum(1)))
            values[failed] = self._climb(Window(*(part[failed] for part in window)), weights[failed], y)[0]
        return values

    def _events(self, window: Window, cells: Cells) -> Array:
        """How many events, or of two outcomes how many of the rarer, each window holds."""
        trials, y = window.kernel * cells.size[window.held], cells.y[window.held]
        events = (trials * y).sum(1)
        return np.minimum(events, trials.sum(1) - events) if self.family.limits[1] == 1 else events

    def rare(self, fit: LocalFit, points: Array) -> Array:
        """Which points have too few events near them for a band on the link's scale."""
        few = np.zeros(len(points), bool)
        for window in fit.windows.around(points) if self.family.counts else ():
            few[window.points] = self._events(window, fit.cells) < 2 * _FEW_EVENTS
        return few

    def _shrunk(self, y: Array, cells: Cells, share: Array) -> Array:
        centre = 0.5 if self.family.limits[1] == 1 else min(0.5, np.average(cells.y, weights=cells.weight))
        return y + share[:, None] * (centre - y)

    def _climb(self, window: Window, weights: Array, y: Array) -> tuple[Array, Array]:
        """Newton's method with shortened steps. It returns what ``solve`` does, and the points that did not settle."""
        family, total = self.family, weights.sum(1)
        values, live = np.zeros((len(y), window.basis.shape[1] + 1)), np.arange(len(y))
        settled, stuck = np.zeros((2, len(y)), bool)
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
                settled[live[done]] = True
                if (done := done | stuck).any():
                    window = Window(*(part[~done] for part in window))
                    live, weights, y, beta, step, height = (v[~done] for v in (live, weights, y, beta, step, height))
                if not len(live):
                    break
                beta, (height, score, curvature) = self._uphill(window, weights, y, beta, step, height)
                stuck = ~step.any(1)
        return values, np.flatnonzero(~settled)

    def _uphill(
        self, window: Window, weights: Array, y: Array, beta: Array, step: Array, height: Array
    ) -> tuple[Array, list[Array]]:
        """Shorten each ``step`` in place until it gains, or else to nothing; and take it."""
        found = self._expanded(window, weights, y, beta + step)
        for cut in range(_CUTS):
            if not (worse := ~(found[0] >= height - 1e-12 * np.abs(height))).any():
                break
            step[worse] *= 0.3 * (cut < _CUTS - 1)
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

    def mean(self, eta: Array) -> Triple:
        """The mean, and its first two derivatives in η."""
        mean, (_, slope, bend) = self.link.mean(self.inside(eta)), self.link.log_mean(self.inside(eta))
        return mean, mean * slope, mean * (slope * slope + bend)

    def limit(self, eta: Array) -> Array:
        """The mean at an end of a band, which may be the end of its range."""
        mean, most = self.mean(eta)[0], self.family.limits[1]
        ceiling = 1e11 if self.link.name == "inverse" else 1e100
        mean = np.where(mean > min(ceiling, most - 1e-11), most, mean)
        return np.where(mean < 1e-11, 0.0, mean) if self.family.counts else mean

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
        mean, slope, _ = self.mean(eta)
        variance = self.family.variance(mean)
        if self.link.name == "identity":
            # A mean that touches zero would otherwise outweigh all the rest.
            variance = np.maximum(variance, 0.05 * np.average(variance, weights=cells.weight))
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

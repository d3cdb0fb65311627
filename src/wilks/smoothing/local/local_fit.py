"""A local polynomial under any loss, at a given bandwidth; and the simplest loss, least squares."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from wilks.core.arrays import Array, nonzero
from wilks.errors import WilksError
from wilks.models.links import LINKS, Link
from wilks.smoothing.local.cells import Cells
from wilks.smoothing.local.windows import Window, Windows, inverted

#: In choosing a bandwidth, no row counts as more than this share of its own fit.
#: Otherwise one isolated x, which nothing predicts, would decide.
MOST_LEVERAGE = 0.9
#: The noise near a point is measured on at least this many rows.
NOISE_ROWS = 20
#: Leaving a row out may overstate its variance by one over this at most.
_LEAST_LEFT = 0.5


class Linearised(NamedTuple):
    """Cells whose least-squares fit stands in for the loss near a fit. Bands and adaptive bandwidths work on these."""

    cells: Cells
    #: The variance of each cell's y that the model implies, if it implies one.
    variance: Array | None = None


class Loss(Protocol):
    """What is minimised in each window."""

    @property
    def link(self) -> Link:
        """From the polynomial's scale to that of y."""

    def solve(self, window: Window, cells: Cells) -> Array:
        """For each point the coefficients, and last the leverage that a row of weight 1 would have there."""

    def linearised(self, fit: LocalFit) -> Linearised:
        """The least-squares problem that is nearest to this fit."""


class Stretch(Protocol):
    """A bandwidth that varies."""

    @property
    def least(self) -> float:
        """The least multiple of the global bandwidth."""

    def __call__(self, points: Array) -> Array:
        """The multiple at each point."""


@dataclass(frozen=True)
class LocalFit:
    """Windows and a loss. With a ``lattice``, it is solved at that many nodes a bandwidth and interpolated."""

    windows: Windows
    loss: Loss
    stretch: Stretch | None = None
    lattice: int = 0

    @property
    def cells(self) -> Cells:
        """The data."""
        return self.windows.cells

    def at(self, bandwidth: Array) -> LocalFit:
        """The same with another bandwidth."""
        return replace(self, windows=replace(self.windows, bandwidth=bandwidth))

    def stretches(self, points: Array) -> Array | float:
        """The multiple of the bandwidth at each point, before any widening."""
        return self.stretch(points) if self.stretch else 1.0

    def solved(self, points: Array) -> Array:
        """What the loss's ``solve`` gives at each point."""
        if not self.lattice or points.shape[1] > 1 or not len(points):
            return self._directly(points)
        nodes, left, share = self._lattice(points[:, 0])
        values = self._directly(nodes[:, None]).T
        return (values[:, left] * (1 - share) + values[:, left + 1] * share).T

    def roughly(self, points: Array, lattice: int) -> Array:
        """The same, from a lattice only if that saves work."""
        fit = replace(self, lattice=lattice)
        if points.shape[1] > 1 or 2 * fit._step < self.cells.spread[0] / len(points):
            return self._directly(points)
        return fit.solved(points)

    @property
    def _step(self) -> float:
        least = self.windows.half_width * (self.stretch.least if self.stretch else 1.0)
        return min(least, self.cells.spread[0] / 2) / self.lattice / max(self.windows.degree, 1)

    def _lattice(self, x: Array) -> tuple[Array, Array, Array]:
        """The nodes that are next to some x; the one to the left of each; and how far it is towards the next."""
        origin, step = self.cells.x[len(self.cells.x) // 2, 0], self._step
        place = (x - origin) / step
        left = np.floor(place)
        low, high = left.min(), left.max()
        if high - low < 4 * len(x):
            index = (left - low).astype(np.intp)
            needed = np.convolve(np.bincount(index), [1, 1]) > 0
            return origin + step * (low + np.flatnonzero(needed)), (np.cumsum(needed) - 1)[index], place - left
        used = np.unique(np.r_[left, left + 1, high + max(1.0, abs(high) * 1e-15)])
        return origin + step * used, np.searchsorted(used, left), place - left

    def _directly(self, points: Array) -> Array:
        values = np.empty((len(points), len(self.windows.terms) + 1))
        for window in self.windows.around(points, self.stretches(points)):
            values[window.points] = self.loss.solve(window, self.cells)
        return values

    def at_cells(self, lattice: int = 16) -> tuple[Array, Array]:
        """The polynomial's value at each cell, and the leverage of one of its rows. Few cells need no lattice."""
        cells = self.cells
        few = len(cells.x) <= 400 and isinstance(self.loss, LeastSquares)
        values = self._directly(cells.x) if few or not lattice else self.roughly(cells.x, lattice)
        return values[:, 0], np.minimum(values[:, -1] * cells.squares / cells.weight, 1.0)

    @cached_property
    def _own(self) -> tuple[Array, Array]:
        return self.at_cells()

    def variances(self) -> Array:
        """The variance of each cell's y, from the residuals of a least-squares fit that leaves its rows out in turn."""
        cells, (fitted, leverage) = self.cells, self._own
        noise, known = cells.noise(fitted), leverage < 0.999
        noise = noise / np.where(known, 1 - leverage, 1.0) / np.maximum(1 - leverage, _LEAST_LEFT)
        # A row that is its own fit says nothing of its noise, and takes that of the others.
        if not known.any():
            raise WilksError("The fit passes through every row, so the noise is unknown. Use a larger bandwidth.")
        pooled = noise[known].sum() / cells.squares[known].sum()
        return np.where(known, noise, pooled * cells.squares) / cells.weight**2

    def neighbourly(self, variances: Array, wider: float) -> Array:
        """The same from the mean over the rows of windows that are ``wider`` times these."""
        cells = self.cells
        even = cells.squares / cells.weight**2
        # Undo what leaving a row out adds, or the rows at an edge would speak for all the rest.
        variances = variances * np.maximum(1 - self._own[1], _LEAST_LEFT)
        rows = replace(cells, y=variances / even, weight=cells.count.astype(float))
        wide = replace(
            self.windows, cells=rows, degree=0, bandwidth=wider * self.windows.bandwidth, least_rows=NOISE_ROWS
        )
        return np.maximum(LocalFit(wide, LeastSquares()).at_cells(4)[0], 0) * even


@dataclass(frozen=True)
class LeastSquares:
    """The local mean."""

    link: Link = LINKS["identity"]

    def solve(self, window: Window, cells: Cells) -> Array:
        weighted = window.basis * (window.kernel * cells.weight[window.held])[:, None]
        inverse = inverted(weighted @ window.basis.mT)
        coefficients = inverse @ (weighted @ cells.y[window.held][:, :, None])
        return np.concatenate([coefficients[:, :, 0], inverse[:, 0, :1]], 1)

    def linearised(self, fit: LocalFit) -> Linearised:
        return Linearised(fit.cells)

    def left_out(self, cells: Cells, fitted: Array, leverage: Array) -> Array:
        """Each cell's part of the leave-one-out sum of squares, less a constant."""
        return cells.weight * (cells.y - fitted) ** 2 + optimism(cells.noise(fitted), cells, leverage)


def optimism(noise: Array, cells: Cells, leverage: Array) -> Array:
    """How much a cell's weighted squared residuals grow when each row is left out of its own fit."""
    return noise * cells.weight / cells.squares * (1 / nonzero(1 - leverage) ** 2 - 1)

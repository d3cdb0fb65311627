"""The objective of a quantile regression, and its exact solution by linear programming.

Only rows near the fitted plane can change sides, so the programme is solved on those, with the others'
signs held. If none of the others then crosses, the answer is that of the whole problem (Portnoy and
Koenker 1997).
"""

from __future__ import annotations

import functools
from typing import NamedTuple

import numpy as np
from scipy import special

from wilks.core.arrays import EPS, Array, nonzero
from wilks.core.design import Design
from wilks.core.objective import Expansion, Objective, combined
from wilks.core.units import IndexUnits, Units
from wilks.errors import WilksError


class Vertex(NamedTuple):
    """An exact solution."""

    theta: Array
    #: Some other θ may do as well.
    tied: bool
    #: The slope of the objective along the held direction, if one was held.
    slope: float = 0.0


class CheckLoss(Objective):
    """``-Σ wᵢ ρ(yᵢ - xᵢ'θ)``, with ``ρ(e) = e (τ - [e < 0])``. Its curvature is a kernel estimate of the mean one."""

    concave, smooth, rank_scores = True, False, True

    def __init__(
        self, design: Design, y: Array, quantile: float, weights: Array | None, frequency: Array | None
    ) -> None:
        self.design, self.y, self.quantile, self.n, self.p = design, y, quantile, design.n, design.p
        self.lower, self.upper = np.full(self.p, -np.inf), np.full(self.p, np.inf)
        self._typical = float(np.quantile(np.abs(y[y != 0]), 0.5)) if y.any() else 0.0
        self.weights = np.ones(self.n) if weights is None else weights
        self.frequency = np.ones(self.n) if frequency is None else frequency

    def residuals(self, theta: Array) -> Array:
        """``y - Xθ``, exactly zero for the rows on the plane."""
        fitted = self.design.times(theta)
        residuals = self.y - fitted
        return residuals * (np.abs(residuals) > 1e3 * EPS * (np.abs(fitted) + np.abs(fitted).mean() + self._typical))

    @functools.cached_property
    def _leverage(self) -> Array:
        return nonzero(self.design.leverage())

    def fuzz(self, theta: Array) -> Array:
        """A generous bound on the rounding in each coordinate of a vertex."""
        sizes = np.sqrt(self.design.gram().diagonal() / self.n)
        return 1e-13 * (np.abs(theta) @ sizes + self._typical) / sizes

    def value(self, theta: Array, weights: Array | None = None) -> Array:
        residuals = np.array([self.residuals(point) for point in theta])
        return -(residuals * (self.quantile - (residuals < 0)) * combined(self.weights, weights, slice(None))).sum(1)

    def expand(
        self, theta: Array, weights: Array | None = None, steps: Array | None = None, *, curvature: bool = True
    ) -> Expansion:
        value = self.value(theta, weights)
        densities = [self.density(self.residuals(point)) for point in theta]
        hessian = np.array([self.design.gram(k * self.weights) for k in densities])
        unit = self.quantile * (1 - self.quantile) / np.average(densities, axis=1, weights=self.weights)
        return Expansion(value, 0 * theta, hessian, EPS * np.abs(value), unit, theta[:, :0])

    def density(self, residuals: Array) -> Array:
        """Each row's share of the density at the quantile, by Powell's kernel with Hall and Sheather's width."""
        tau, n, z = self.quantile, self.frequency.sum(), special.ndtri(self.quantile)
        width = min((1.96**2 * 1.5 * np.exp(-z * z) / (2 * np.pi) / (2 * z * z + 1) / n) ** (1 / 3), 0.25)
        off_plane = residuals != 0
        if not off_plane.any():
            return np.full(self.n, 1e150)
        levels = np.clip([tau - width, tau + width], 0, 1)
        if self.frequency.max() == 1:
            low, high = np.quantile(residuals[off_plane], levels, method="inverted_cdf")
        else:
            low, high = np.quantile(
                residuals[off_plane], levels, weights=self.frequency[off_plane], method="inverted_cdf"
            )
        scale = max(high, 0) - min(low, 0)
        kernel = np.exp(-0.5 * (residuals / (0.4 * scale)) ** 2)
        kernel /= np.average(kernel, weights=self.frequency)
        # Few rows lie near the plane, so the shape is drawn towards an even one by the worth of 2p rows.
        trust = n * np.ptp(levels) / (n * np.ptp(levels) + 2 * self.p)
        return np.ptp(levels) / scale * (trust * kernel + 1 - trust)

    def units(self, theta: Array, at: Expansion, *, expected: bool = False) -> Units:
        residuals, tau = self.residuals(theta), self.quantile
        # A row on the plane could fall to either side, so it gets the variance of one.
        signs = np.where(residuals == 0, np.copysign(np.sqrt(tau * (1 - tau)), tau - 0.5), tau - (residuals < 0))
        return IndexUnits(self.design, signs * self.weights, self.density(residuals) * self.weights)

    def exact(
        self, near: Array, band: int, tilt: Array | None = None, held: tuple[Array, float] | None = None
    ) -> Vertex | None:
        """The maximum of ``L(θ) + tilt·θ``, if ``held`` is (a, ψ) subject to ``a·θ = ψ``; None if it is unbounded.

        The search begins with the ``band`` rows nearest to the plane ``near``.
        """
        from scipy.optimize import linprog

        residuals, tau = self.y - self.design.times(near), self.quantile
        below, distance, free = residuals < 0, np.abs(residuals), np.zeros(self.n, bool)
        while True:
            free[np.argpartition(distance, band)[:band] if band < self.n else slice(None)] = True
            rows = np.flatnonzero(free)
            pull = self.design.back(((tau - below) * self.weights * ~free)[None])[0] + (0 if tilt is None else tilt)
            x = self.design.block(rows).full() * self.weights[rows]
            gains, bounds = residuals[rows] * self.weights[rows], np.tile([tau - 1, tau], (len(rows), 1))
            unit = float(nonzero(np.quantile(np.abs(gains), 0.75)) if gains.any() else 1.0)
            size = nonzero(np.maximum(np.abs(x).max(1), np.abs(pull) / self.n))
            if held is not None:
                length = np.linalg.norm(held[0] / size)
                x, gains = np.column_stack([x, held[0] / length]), np.r_[gains, (held[1] - held[0] @ near) / length]
                bounds = np.vstack([bounds, [-np.inf, np.inf]])
            # The dual: each row's slope lies between τ - 1 and τ, and the slopes balance. Its prices are θ.
            for method in ("highs-ds", "highs-ipm"):  # the simplex method can lose its way among many rows
                found = linprog(
                    -gains / unit, None, None, x / size[:, None], -pull / size, bounds, method, options=_HIGHS
                )
                if found.status in (0, 2):
                    break
            if found.status == 0:
                theta = near - found.eqlin.marginals * unit / size
                crossed = ~free & ((self.y - self.design.times(theta) < 0) != below) if len(rows) < self.n else ~free
                if not crossed.any():
                    inside = (found.x[: len(rows)] > tau - 1 + 1e-8) & (found.x[: len(rows)] < tau - 1e-8)
                    return Vertex(theta, inside.sum() < self.p, 0.0 if held is None else -found.x[-1] / length)
                if crossed.sum() < band:
                    free |= crossed
                    continue
            elif len(rows) == self.n:
                if found.status == 2:
                    return None
                raise WilksError(f"The quantile's linear programme failed: {found.message} Rescale extreme values.")
            # The plane is least sure at rows of high leverage, such as those of a small group.
            band, distance = 3 * band, np.abs(residuals) / self._leverage


_HIGHS = {"presolve": False, "primal_feasibility_tolerance": 1e-9, "dual_feasibility_tolerance": 1e-9}

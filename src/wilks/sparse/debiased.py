"""Debiased estimates where there are too many columns to fit them all (Zhang and Zhang 2014).

For column j, ``w`` is its residual on other columns, and the estimate is ``b_j + w'e / w'x_j``, where ``b`` and ``e``
are a sparse fit and its residuals. What bias is left is ``Σ_k w'x_k (β_k - b_k) / w'x_j``. So ``w`` is made exactly
orthogonal to the columns of that fit, and then, greedily, to any column that it is still plainly correlated with. For
least squares this is the double selection of Belloni, Chernozhukov and Hansen (2014).
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from wilks.core.arrays import Array, blocks, nonzero
from wilks.sparse.design import Design
from wilks.sparse.factors import loadings, with_factors
from wilks.sparse.leftover import Leftover, leftover
from wilks.sparse.pilot import by_cluster, is_whole, pilot_fit, steadied
from wilks.sparse.sample import refit

_MOST_CONTROLS = 40
# A squared correlation is plain from this many times log(p) / n. The greatest of p by chance is a little larger.
_PLAIN = 1.5
# A column with less than this share of its sum of squares left is a combination of the others.
_SPENT = 1e-12


class Corrected(NamedTuple):
    """For each of some coefficients, in the user's units."""

    estimate: Array
    se: Array
    df: Array
    #: Its products are the covariance.
    influence: Array


class Debiaser:
    """The sparse fit that all the columns share. Rows are multiplied by the roots of their curvatures."""

    def __init__(self, design: Design) -> None:
        self.design, whole = design, is_whole(design)
        factors = np.zeros((0, len(design.used))) if whole else loadings(design)
        extended = with_factors(design, factors)
        sample = extended.sample
        first, self.sparse = (refit(sample, np.arange(len(sample.x))), True) if whole else pilot_fit(extended)
        origin = -(design.centres / nonzero(design.scales))[design.used]
        #: The value of each column, and then of each factor, where the user's columns are all zero.
        self._origin = np.r_[origin, factors @ origin]
        fit, adjusted = steadied(sample, first)
        self.columns, self._start = fit.columns, np.zeros(len(sample.x))
        self._start[fit.columns] = fit.values
        #: Under separation, the sign of each coefficient that grows without end; otherwise 0.
        self.escapes = np.zeros(len(sample.x))
        if not first.finite:
            moves = (first.values - fit.values) * np.abs(sample.x[fit.columns]).max(1)
            self.escapes[fit.columns] = np.sign(moves) * (np.abs(moves) > 5)
        self.escapes = self.escapes[: len(design.used)]
        _, r, h = adjusted.terms(fit.eta)
        self._root = np.sqrt(np.maximum(sample.weights * h, 1e-300))
        self._residuals = adjusted.weights * r / self._root
        self._x = sample.x * self._root
        self._basis, factor = np.linalg.qr(self._x[fit.columns].T)
        self._along = self._x @ self._basis
        #: For each column of the fit, the direction that it alone spans.
        self._own = (self._basis @ solve_triangular(factor, np.eye(len(factor)), trans="T")).T
        self._sizes = np.einsum("ij,ij->i", self._x, self._x)
        self._left = np.maximum(self._sizes - (self._along**2).sum(1), 0.0)
        self._leverage, self.leftover = np.einsum("ij,ij->i", self._basis, self._basis), Leftover()
        if (others := np.flatnonzero(self._left > 1e-9 * self._sizes)).size:
            self.leftover = leftover(self._outside(others), self._residuals, self._leverage, design.rows.sampling)

    def corrected(self, places: Array) -> Corrected:
        """The results for these of the fitted columns."""
        size = max(8, 100_000 // len(self._root))
        parts = [self._block(places[some]) for some in blocks(len(places), size)]
        return Corrected(*map(np.concatenate, zip(*parts)))

    def _block(self, places: Array) -> Corrected:
        design, own = self.design, np.zeros((len(places), len(self._root)))
        # The user's intercept is the index where every column is zero, which is a combination of coefficients.
        targets = np.zeros((len(places), len(self._x)))
        targets[np.arange(len(places)), places] = 1.0
        if design.intercept:
            targets[places == 0, 1:] = self._origin[1:]
        inside = np.isin(places, self.columns)
        own[inside] = targets[inside][:, self.columns] @ self._own
        w = self._outside(places)
        w[inside] = own[inside] / (own[inside] ** 2).sum(1, keepdims=True)
        shifts = targets * inside[:, None]
        shifts[np.arange(len(places)), places] = 0.0
        controls = self._decorrelate(w, places, w * inside[:, None], shifts)

        size = (w * w).sum(1)
        known = size > _SPENT * np.where(inside, 0.0, self._sizes[places])
        known &= ~inside | (size * (own**2).sum(1) > _SPENT)
        estimate = targets @ self._start + w @ self._residuals / nonzero(size)
        influence, df = self._influence(w, controls, _unit(own))
        unit = design.unit / design.scales[design.used[places]]
        influence *= unit[:, None]
        se = np.where(known, np.sqrt((influence**2).sum(1)), np.inf)
        estimate = estimate * unit + design.origin * (places == 0)
        return Corrected(np.where(known, estimate, np.nan), se, df, influence)

    def _outside(self, places: Array) -> Array:
        """Columns less their fits by those of the sparse fit."""
        return self._x[places] - self._along[places] @ self._basis.T

    def _decorrelate(self, w: Array, places: Array, own: Array, shifts: Array) -> Array:
        """Change each row of ``w`` in place, and return the unit vectors that were taken out, as (steps, rows, n).

        A column of the sparse fit is no control for itself, so its ``own`` part goes back into the other columns.
        ``shifts`` says how much of it to take out of them again, to move their origin to the user's.
        """
        rows, p = self.design.rows.sampling.rows, len(self._x)
        room = rows - len(self.columns)
        loads = np.zeros((len(w), p))
        if (inside := own.any(1)).any():
            loads[inside] = own[inside] @ self._x.T / (own[inside] ** 2).sum(1, keepdims=True) - shifts[inside]
        sizes = self._left + loads**2 * (own**2).sum(1, keepdims=True)
        scales = np.where(sizes > _SPENT * self._sizes, 1 / nonzero(sizes), 0.0)
        scales[:, self.columns] = scales[np.arange(len(w)), places] = 0.0
        if not scales.any():
            return np.zeros((0, *w.shape))
        controls = np.zeros((int(min(_MOST_CONTROLS, room / 4)), *w.shape))
        live, floor = np.arange(len(w)), _SPENT * (w * w).sum(1)
        for step in range(len(controls)):
            some = w[live]
            products = (some @ self._x.T - shifts[live] * (some * own[live]).sum(1, keepdims=True)) ** 2 * scales[live]
            size = (some * some).sum(1)
            plain = (products.max(1) * room > _PLAIN * np.log(p) * size) & (size > floor[live])
            live, best = live[plain], products.argmax(1)[plain]
            if not len(live):
                return controls[:step]
            new, earlier = self._outside(best) + loads[live, best, None] * own[live], controls[:step, live]
            new = _unit(new - np.einsum("sr,srn->rn", np.einsum("srn,rn->sr", earlier, new), earlier))
            controls[step, live] = new
            w[live] -= new * (new * w[live]).sum(1, keepdims=True)
        return controls

    def _influence(self, w: Array, controls: Array, own: Array) -> tuple[Array, Array]:
        """What each unit adds to the estimate, enlarged as by the jackknife; and Satterthwaite's degrees of freedom."""
        sampling, unit = self.design.rows.sampling, _unit(w)
        spanned = np.concatenate([controls, unit[None]])
        residuals = self._residuals - np.einsum("sr,srn->rn", spanned @ self._residuals, spanned)
        scores, shares, copies = unit * residuals, unit**2, sampling.copies()
        if (cluster := sampling.cluster) is None:
            leverage = (self._leverage - own**2 + (spanned**2).sum(0)) / copies
        else:
            # A cluster's leverage is a matrix. It is taken along w, which is exact for clusters of one row.
            leverage = sum(by_cluster(unit * other, cluster) ** 2 for other in (*self._basis.T, *spanned))
            scores, shares = by_cluster(scores, cluster), by_cluster(shares, cluster)
            leverage = (leverage - by_cluster(unit * own, cluster) ** 2) / nonzero(shares)
        alone = leverage > 1 - 1e-7
        influence = np.where(alone, 0.0, scores / np.sqrt(copies) / np.maximum(1 - leverage, 1e-7))
        if not self.design.sample.family.quadratic:
            # A few equal counts have no spread, which is no proof of precision.
            influence /= nonzero(np.minimum(np.linalg.norm(influence, axis=1, keepdims=True), 1.0))
        influence /= nonzero(np.linalg.norm(w, axis=1, keepdims=True))
        influence[(alone & (shares > 1e-9)).any(1)] = np.inf
        df = np.clip(1 / nonzero((shares**2 / copies).sum(1)), 1.0, sampling.units - 1)
        return influence, df


def _unit(rows: Array) -> Array:
    return rows / nonzero(np.linalg.norm(rows, axis=1, keepdims=True))

"""How the rows' moments are joined into one criterion: by their inverse covariance, or by a kernel.

Both work on (n, 1 + p, q) arrays: each row's whitened moments, and then their slopes.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import special

from wilks.core.arrays import Array, blocks, nonzero, triangular
from wilks.instrumented.anderson_rubin import Reduced
from wilks.semiparametric.moment_rows import MomentRows, lengths

_LANDMARKS, _FEATURES, _TESTED = 200, 120, 200


class Equations(NamedTuple):
    """The p estimating equations, and their slopes if the moments were linear and the weights fixed."""

    value: Array
    slope: Array


class Plain:
    """The moments have mean zero. The estimate is iterated GMM's (Hansen and Lee 2021)."""

    def __init__(self, rows: MomentRows) -> None:
        self.rows = rows

    def whitener(self, expanded: Array, theta: Array) -> Array:
        """The (q, q) matrix that gives the units' moments a sum of squares of one, and no correlation."""
        return _whitener(self.rows.by_unit(expanded[:, 0]), expanded, theta)

    def sums(self, values: Array) -> Array:
        """From (n, m, q) to the (m, k) sums that should be near zero."""
        return values.sum(0)

    def equations(self, white: Array) -> Equations:
        """Those that the estimate solves."""
        sums = self.sums(white)
        return Equations(sums[1:] @ sums[0], sums[1:] @ sums[1:].T)

    def losses(self, white: Array) -> Equations:
        """What each unit's removal takes from the equations, its share of the weights included."""
        units, whole = self.rows.by_unit(white), self.sums(white)
        rest, own = whole - units, units[:, 0]
        # einsum runs along the units, where matmul would take them one small matrix at a time.
        along = np.einsum("niq,nq->ni", rest, own)
        along /= np.sqrt(np.maximum(1 - np.einsum("nq,nq->n", own, own), 1e-12))[:, None]
        products = np.einsum("niq,njq->nij", rest, rest) + along[:, :, None] * along[:, None]
        lost = whole @ whole.T - products
        return Equations(lost[:, 1:, 0], lost[:, 1:, 1:])

    def reduced(self, white: Array) -> Reduced:
        """Sums (1 + p, k) whose mix by (1, step) has mean zero at the true step, if the moments are linear."""
        return _reduced(self.sums(white), self.rows.by_unit(white))

    def strength(self, white: Array) -> float:
        """The F statistic of the moments' slopes, in the direction where they are least clear."""
        return _least_f(self.reduced(white[:, 1:]))

    def terms(self, white: Array) -> tuple[Array, Array]:
        """Each unit's part in the sums of the moments, and the sums of the slopes."""
        return self.rows.by_unit(white[:, 0]).copy(), self.sums(white[:, 1:])


class Conditional:
    """The moments have mean zero given x. The estimate minimises Σ w_ij g_i'g_j over pairs from different units.

    The kernel is w_ij = φ_i'φ_j, with features φ from landmarks, so a pass is linear in n (Lavergne and Patilea 2013).
    """

    def __init__(self, rows: MomentRows, x: Array) -> None:
        self.rows, self.features = rows, features(x)

    def whitener(self, expanded: Array, theta: Array) -> Array:
        """The (q, q) matrix that gives the rows' moments a sum of squares of one, and no correlation."""
        return _whitener(expanded[:, 0], expanded, theta)

    def sums(self, values: Array, count: int | None = None) -> Array:
        """From (n, m, q) to the (m, k) sums that should be near zero."""
        return (values.reshape(len(values), -1).T @ self.features[:, :count]).reshape(values.shape[1], -1)

    def _others(self, white: Array) -> Array:
        """Each row's kernel sum over the rows of other units."""
        flat, phi = white.reshape(len(white), -1), self.features
        found = phi @ (phi.T @ flat)
        if (cluster := self.rows.sampling.cluster) is None:
            found -= np.vecdot(phi, phi)[:, None] * flat
        else:
            for k, column in enumerate(flat.T):
                found[:, k] -= np.vecdot(phi, self.rows.by_unit(phi * column[:, None])[cluster])
        return found.reshape(white.shape)

    def equations(self, white: Array) -> Equations:
        """Those that the estimate solves."""
        products = np.tensordot(white, self._others(white), ((0, 2), (0, 2)))
        return Equations(products[1:, 0], products[1:, 1:])

    def losses(self, white: Array) -> Equations:
        """What each unit's removal takes from the equations."""
        products = self.rows.by_unit(white @ self._others(white).mT)
        lost = products + products.mT
        return Equations(lost[:, 1:, 0], lost[:, 1:, 1:])

    def reduced(self, white: Array) -> Reduced:
        """Those of plain moments, with the leading features as instruments: enough to hold 90% of the kernel."""
        (n, m, q), sizes = white.shape, np.cumsum((self.features**2).sum(0))
        count = min(int(np.searchsorted(sizes, 0.9 * sizes[-1])) + 1, 30 // q, self.rows.sampling.units // (5 * q))
        phi = self.features[:, : max(count, -(-(m - 1) // q))]
        parts = self.rows.by_unit((white[..., None] * phi[:, None, None]).reshape(n, m, -1))
        return _reduced(parts.sum(0), parts)

    def strength(self, white: Array) -> float:
        """The F statistic of the part of the slopes that x explains, in the direction where it is least clear."""
        slopes, phi = white[:, 1:], self.features[:, : max(self.rows.sampling.n // 10, white.shape[1] - 1)]
        flat, others = slopes.reshape(len(slopes), -1), self._others(slopes)
        left = (flat - phi @ np.linalg.lstsq(phi.T @ phi, phi.T @ flat, rcond=1e-12)[0]).reshape(slopes.shape)
        total = np.tensordot(slopes, others, ((0, 2), (0, 2)))
        return _least_f(_reduced(total, self.rows.by_unit(left @ others.mT))) * (np.linalg.eigvalsh(total)[0] > 0)

    def terms(self, white: Array) -> tuple[Array, Array]:
        """Each unit's part in the sums of the moments with the leading features, and the sums of the slopes."""
        count = max(_TESTED // white.shape[2], white.shape[1] + 1)
        own = (white[:, 0, :, None] * self.features[:, None, :count]).reshape(len(white), -1)
        return self.rows.by_unit(own), self.sums(white[:, 1:], count)


def _reduced(sums: Array, parts: Array) -> Reduced:
    """With the covariance that comes from each unit's part in the sums. A little is added to keep it invertible."""
    m, k = sums.shape
    scatter = np.atleast_2d(np.cov(parts.reshape(len(parts), -1).T)) * len(parts)
    scatter += np.diag(1e-10 * scatter.diagonal() + 1e-12)
    return Reduced(sums, scatter.reshape(m, k, m, k).transpose(0, 2, 1, 3))


def _least_f(slopes: Reduced) -> float:
    p, k = slopes.slopes.shape
    return float(slopes.statistics(np.eye(p)[None])[0]) / (k - p + 1)


def _whitener(moments: Array, expanded: Array, theta: Array) -> Array:
    # The floor is near the moments' rounding, and keeps the weight of one that is met exactly finite.
    floor = 1e-12 * nonzero(np.abs(theta) @ lengths(expanded[:, 1:]) + lengths(moments))
    factor = triangular(moments)
    whitener = np.linalg.inv(triangular(np.vstack([factor, np.diag(floor)])))
    if np.abs(floor[:, None] * whitener).max() < 1e-5:
        return whitener
    # Moments that share a residual share its rounding, so a floor for each would hide their small differences.
    shared = [1e-12 * abs(value) * triangular(expanded[:, 1 + k]) for k, value in enumerate(theta)]
    least = np.diag(1e-14 * lengths(moments) + 1e-8 * floor)
    return np.linalg.inv(triangular(np.vstack([factor, *shared, least])))


def features(x: Array) -> Array:
    """(n, r) columns, the strongest first, whose rows' products approach exp(-|x_i - x_j|² / 2) (Nyström's method)."""
    ordered = x[np.lexsort([*x.T, np.vecdot(x - x.mean(0), x - x.mean(0)).round(9)])]
    distinct = ordered[np.r_[True, (ordered[1:] != ordered[:-1]).any(1)]]
    landmarks = distinct[np.linspace(0, len(distinct) - 1, min(len(distinct), _LANDMARKS)).round().astype(int)]

    def kernel(points: Array) -> Array:
        halves = np.vecdot(points, points)[:, None] / 2 + np.vecdot(landmarks, landmarks) / 2
        return np.exp(points @ landmarks.T - halves)

    values, axes = np.linalg.eigh(kernel(landmarks))
    kept = np.flatnonzero(values > 1e-10 * values[-1])[::-1][:_FEATURES]
    root, found = axes[:, kept] / np.sqrt(values[kept]), np.empty((len(x), len(kept)))
    for some in blocks(len(x), 2048):
        found[some] = kernel(x[some]) @ root
    return found


def sign_flips(terms: Array) -> tuple[float, float]:
    """Σ u_i'u_j over pairs i ≠ j in standard deviations, and its p-value, if each row u_i is as likely as -u_i.

    The law over all sign flips is taken as the shifted chi-square with the same first three moments.
    """
    own, gram, total = np.vecdot(terms, terms), terms.T @ terms, terms.sum(0)
    second = 2 * ((gram * gram).sum() - own @ own)
    if not second > 1e-12 * own.sum() ** 2:
        return 0.0, 1.0
    mixed = sum(own[some] @ np.vecdot(terms[some] @ gram, terms[some]) for some in blocks(len(terms)))
    third = 8 * ((gram @ gram * gram).sum() - 3 * mixed + 2 * (own**3).sum())
    z, df = (total @ total - own.sum()) / np.sqrt(second), 8 / max(third / second**1.5, 1e-2) ** 2
    return float(z), float(special.chdtrc(df, max(df + z * np.sqrt(2 * df), 0)))

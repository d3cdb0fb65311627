"""Two-stage least squares on splines of growing size, and the choice among the sizes."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from wilks.core.arrays import Array, blocks, nonzero
from wilks.core.conditioning import condition
from wilks.data.splines import sieve
from wilks.inference.covariance import covariance
from wilks.inference.dispersion import f_tail
from wilks.inference.targets import Linear
from wilks.models.rows import Selection
from wilks.results.least_squares import least_squares

#: Sizes count the constant, so the first is a line.
SIZES = (2, 3, 4, 5, 6, 7, 9, 11, 14, 18, 23)
_DRAWS, _MOST_CROSSED, _BLOCK = 2000, 4, 2048
# The chance that noise alone does not raise the size.
_KEEP = 0.8


def distinct_values(x: Array) -> Array:
    """Values that differ only by rounding, as 0.1 + 0.2 and 0.3 do, count as one. The extremes are kept."""
    values = np.unique(x)
    found = values[np.r_[True, np.diff(values) > 1e-12 * np.ptp(values)]]
    found[-1] = values[-1]
    return found


class Spline(NamedTuple):
    """The columns of a natural cubic spline, but for its constant."""

    state: dict[str, Any]

    @classmethod
    def of(cls, x: Array, count: int) -> tuple[Spline, Array]:
        """One centred on x, and its (count, n) values there.

        The knots lie halfway between quantiles and equal steps. At quantiles alone they crowd the middle, where
        instruments cannot tell their pieces apart, and leave the tails too stiff.
        """
        distinct, state = distinct_values(x), dict[str, Any]()
        knots = np.quantile(distinct, np.linspace(0, 1, min(count + 1, max(len(distinct), 2))))
        if len(distinct) > 50:
            low, high = np.quantile(distinct, [0.005, 0.995])
            knots[1:-1] = (knots + np.linspace(low, high, len(knots)))[1:-1] / 2
        state["size"] = len(knots) - 1
        sieve(knots if len(knots) > 2 else distinct[[0, 1, -1]], state=state)
        state["centre"], values = np.zeros(state["size"]), np.empty((state["size"], len(x)))
        for some in blocks(len(x)):
            values[:, some] = sieve(x[some], state=state).values
        state["centre"] = values.mean(1)
        values -= state["centre"][:, None]
        return cls(state), values

    def __call__(self, x: Array, derivative: int = 0) -> Array:
        """(len(x), count)."""
        if derivative:
            step = 1e-4 * np.diff(self.state["knots"]).min() * np.ptp(self.state["range"])
            return (self(x + step) - self(x - step)) / ((x + step) - (x - step))[:, None]
        return sieve(x, state=self.state).values.T


def _expanded(z: Array, count: int) -> Array:
    """A spline of z. If a long tail leaves that few knots among most rows, one of its normal scores is added."""
    if len(distinct_values(z)) < 3:
        return (z[None] - z.min()) / (np.ptp(z) or 1.0)
    if np.ptp(z) <= 12 * np.ptp(np.quantile(z, [0.25, 0.75])):
        return Spline.of(z, count)[1]
    _, place, counts = np.unique(z, return_inverse=True, return_counts=True)
    scores = special.ndtri((np.cumsum(counts) - counts / 2) / len(z))[place]
    return np.vstack([Spline.of(z, count)[1], Spline.of(scores, count)[1]])


def orthonormal(columns: Array, earlier: Array) -> Array:
    """Orthonormal rows that span what the rows of ``columns`` add to the orthonormal rows ``earlier``.

    They overwrite ``columns``, which can be the largest array of a fit.
    """
    size = np.sqrt(nonzero(np.vecdot(columns, columns)))
    _take_out(columns, earlier)
    values, axes = np.linalg.eigh(columns @ columns.T / size / size[:, None])
    turn = (axes[:, values > 1e-11] / np.sqrt(values[values > 1e-11])).T / size
    for some in blocks(columns.shape[1], _BLOCK):
        columns[: len(turn), some] = turn @ columns[:, some]
    return columns[: len(turn)]


def _take_out(columns: Array, earlier: Array) -> None:
    along = columns @ earlier.T
    for some in blocks(columns.shape[1], _BLOCK):
        columns[:, some] -= along @ earlier[:, some]


class Candidate(NamedTuple):
    """The fit at one size."""

    spline: Spline
    coefficients: Array
    #: (size - 1, units): how far each unit's noise moves the coefficients.
    influence: Array
    #: The least canonical correlation of the spline with the instruments, and its square over what chance gives.
    correlation: float
    strength: float


class Final(NamedTuple):
    """A fit's constant, its spline's coefficients and the controls', with the library's jackknife."""

    spline: Spline
    values: Array
    covariance: Array
    #: At each of some points, and for each control.
    df: Array
    control_df: Array


class Sieve:
    """The data, with the controls centred and as rows."""

    def __init__(self, y: Array, x: Array, controls: Array, instruments: Sequence[Array], rows: Selection) -> None:
        self.y, self.x, self.controls, self.rows = y - y.mean(), x, controls, rows
        constant = np.full((1, len(x)), len(x) ** -0.5)
        self.known = np.vstack([constant, orthonormal(controls.copy(), constant)])
        crossed = itertools.combinations(instruments if len(instruments) <= _MOST_CROSSED else (), 2)
        products = [((a - a.mean()) * (b - b.mean()))[None] for a, b in crossed]
        raw = np.vstack([*(_expanded(z, 3) for z in instruments), *products])
        raw /= nonzero(np.linalg.norm(raw, axis=1))[:, None]
        #: A few functions of every instrument, and the one column of which there are more as the curve grows.
        self.base, self.index, self.several = orthonormal(raw.copy(), self.known), instruments[0], len(instruments) > 1
        if self.several:
            index = np.linalg.lstsq(self.base @ raw.T, self.base @ x, rcond=1e-6)[0] @ raw
            self.index = np.round((index - index.mean()) / (index.std() or 1.0), 9)

    def instruments(self, size: int) -> Array:
        """Orthonormal functions of the instruments, free of the controls: about twice as many as the curve has.

        With several instruments, most are of the part of x that they explain together.
        """
        own = _expanded(self.index, max(2 * (size - 1), 4))
        return orthonormal(np.vstack([own, self.base]) if self.several else own, self.known)

    def relevance(self) -> tuple[float, float]:
        """The F and the p-value of x's mean depending on the instruments."""
        x = self.x - self.x.mean()
        x = x - self.known @ x @ self.known
        slopes = self.base @ x
        leverage = (self.base**2).sum(0) + (self.known**2).sum(0)
        parts = self.by_unit(self.base * (x - slopes @ self.base) / np.sqrt(np.maximum(1 - leverage, 1e-6)))
        (q, units), spread = parts.shape, parts @ parts.T
        spread += 1e-14 * (x @ x) / len(x) * np.eye(q)
        statistic = slopes @ np.linalg.solve(spread, slopes) / q * (units - q) / units
        return float(statistic), float(f_tail(np.array(statistic), q, units - q))

    def by_unit(self, values: Array) -> Array:
        """Each row's sums over the clusters."""
        cluster = self.rows.sampling.cluster
        return values if cluster is None else np.array([np.bincount(cluster, row) for row in values])

    def candidate(self, size: int) -> Candidate | None:
        """None if x or the instruments take too few values for this size."""
        (spline, columns), instruments, n = Spline.of(self.x, size - 1), self.instruments(size), len(self.x)
        if not len(columns) == size - 1 <= len(instruments) or len(instruments) + len(self.known) > n / 2:
            return None
        _take_out(columns, self.known)
        values, axes = np.linalg.eigh(columns @ columns.T)
        if values[0] <= 1e-12 * n:
            return None
        left, correlations, right = np.linalg.svd(
            (axes / np.sqrt(values)).T @ (columns @ instruments.T), full_matrices=False
        )
        if correlations[-1] < 1e-6:
            return None
        strength = n * correlations[-1] ** 2 / (len(instruments) - size + 2)
        fitted = right @ instruments
        del instruments
        weights = (axes / np.sqrt(values) @ left / correlations) @ fitted
        coefficients = weights @ self.y
        residuals = self.y - self.known @ self.y @ self.known - coefficients @ columns
        leverage = np.minimum(np.einsum("ij,ij->j", fitted, fitted) + (self.known**2).sum(0), 0.9)
        weights *= residuals / (1 - leverage)
        return Candidate(spline, coefficients, self.by_unit(weights), min(correlations[-1], 1.0), strength)

    def final(self, found: Candidate, points: Array) -> Final:
        """Least squares on the fitted columns, of a response that leaves the residuals of the real ones."""
        columns, n = found.spline(self.x).T, len(self.x)
        everything = np.vstack([self.known, self.instruments(len(columns) + 1)])
        fitted = columns @ everything.T @ everything
        design, basis, *_ = condition(n, [np.ones(n), *fitted, *self.controls])
        analysis = least_squares(design, self.y - found.coefficients @ (columns - fitted), self.rows, basis)
        source, values = covariance(analysis, "jackknife"), analysis.optimum.estimates
        matrix, size = (
            source.matrix(Linear.named(analysis.optimum, np.arange(len(values))), marked=False),
            len(columns) + 1,
        )
        # The curve is averaged over the controls, and their means are estimates too.
        matrix[0, 0] += (self.by_unit((values[size:] @ self.controls)[None]) ** 2).sum() / n**2
        df = source.df(np.c_[np.ones(len(points)), found.spline(points)] @ basis[:size])
        return Final(found.spline, values, matrix, df, source.df(basis[size:]))


def lepski(candidates: Sequence[Candidate], points: Array, seed: int) -> int:
    """The place of the smallest fit that no larger one differs from by more than noise, anywhere on ``points``.

    The threshold is a quantile of the largest difference under noise alone (Chen, Christensen and Kankanala 2025).
    """
    if len(candidates) == 1:
        return 0
    joint = np.block([[a.influence @ b.influence.T for b in candidates] for a in candidates])
    size = np.sqrt(nonzero(joint.diagonal()))
    values, axes = np.linalg.eigh(joint / size / size[:, None])
    root = size[:, None] * (axes * np.sqrt(np.maximum(values, 0))) @ axes.T
    estimates = np.concatenate([one.coefficients for one in candidates])
    ends = np.cumsum([0, *(len(one.coefficients) for one in candidates)])
    curves = [
        np.pad(one.spline(points), ((0, 0), (a, len(joint) - b))) for one, a, b in zip(candidates, ends, ends[1:])
    ]
    noise = root @ np.random.default_rng(seed).standard_normal((len(joint), _DRAWS))
    seen, largest = np.zeros(len(candidates)), np.zeros(_DRAWS)
    for j, k in itertools.combinations(range(len(candidates)), 2):
        gap = curves[k] - curves[j]
        gap /= np.maximum(np.linalg.norm(gap @ root, axis=1), 1e-7 * np.abs(curves[k] @ estimates).max() + 1e-300)[
            :, None
        ]
        seen[j], largest = max(seen[j], np.abs(gap @ estimates).max()), np.maximum(largest, np.abs(gap @ noise).max(0))
    return int(np.argmax(seen <= np.quantile(largest, _KEEP)))

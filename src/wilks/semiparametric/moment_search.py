"""The estimate from a set of moments, and its jackknife."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from wilks.core.arrays import Array, nonzero
from wilks.errors import WilksError, listing
from wilks.semiparametric.moment_rows import CHANGE, MomentRows, lengths
from wilks.semiparametric.moment_weights import Conditional, Plain

Weights = Plain | Conditional
# Steps are measured by how far they move the whitened sums, which is roughly in standard errors.
_STEPS, _DONE, _STALLED, _NUDGE = 200, 1e-7, 1e-3, 1e-3
_FEW_UNITS = 200


class Solution(NamedTuple):
    """An estimate. Its rows' slopes are along ``axes``, each of which moves the whitened sums by one."""

    theta: Array
    converged: bool
    axes: Array
    white: Array
    whitener: Array
    #: About what share of those slopes is rounding.
    rounding: float


def solve(weights: Weights) -> Solution:
    """Descend with the weights of the start, then with weights that follow the estimate."""
    start = weights.rows.start
    theta, expanded, _ = _descend(weights, start, weights.rows.expanded(start), reweigh=False)
    found = _at(weights, *_descend(weights, theta, expanded, reweigh=True))
    return _without_own_pairs(weights, found) if isinstance(weights, Conditional) and found.converged else found


def _free(rows: MomentRows, theta: Array, gradient: Array) -> Array:
    return ~(((theta <= rows.lower) & (gradient > 0)) | ((theta >= rows.upper) & (gradient < 0)))


def _descend(weights: Weights, theta: Array, expanded: Array, *, reweigh: bool) -> tuple[Array, Array, bool]:
    """Levenberg and Marquardt's method on the whitened sums. It returns the point, its rows, and if it converged."""
    rows, whitener, damping, largest = weights.rows, None, 0.0, np.zeros(len(theta))
    for _ in range(_STEPS):
        whitener = weights.whitener(expanded, theta) if reweigh or whitener is None else whitener
        sums = weights.sums(whitened(expanded, whitener))
        largest = np.maximum(largest * (not reweigh), np.linalg.norm(sums[1:], axis=1))
        scale = _free(rows, theta, sums[1:] @ sums[0]) / nonzero(largest)
        left, sizes, right = np.linalg.svd(sums[1:].T * scale, full_matrices=False)
        usable = sizes > 1e-9 * sizes[0]
        pull, sizes, right = (sums[0] @ left)[usable], sizes[usable], right[usable]
        if (distance := np.linalg.norm(pull)) < (_DONE if reweigh else _STALLED):
            return theta, expanded, True
        for _ in range(40):
            trial = np.clip(theta - scale * ((pull * sizes / (sizes**2 + damping)) @ right), rows.lower, rows.upper)
            moments = rows(trial)
            if np.isfinite(moments).all():
                reached = weights.sums(whitened(moments[:, None], whitener))[0]
                if reached @ reached < sums[0] @ sums[0]:
                    break
            if distance < _STALLED * 1e-2:
                return theta, expanded, True
            damping = max(4 * damping, sizes[-1] ** 2 / 4)
        else:
            return theta, expanded, bool(distance < _STALLED)
        theta, expanded, damping = trial, rows.expanded(trial, moments), damping / 8
    return theta, expanded, bool(distance < _STALLED)


def whitened(expanded: Array, whitener: Array) -> Array:
    """The product along the last axis."""
    return (whitener.T @ expanded.transpose(1, 2, 0)).transpose(2, 0, 1)


def _at(weights: Weights, theta: Array, expanded: Array, converged: bool, axes: Array | None = None) -> Solution:
    white = whitened(expanded, whitener := weights.whitener(expanded, theta))
    axes = _axes(weights, weights.sums(white[:, 1:]), theta) if axes is None else axes
    white[:, 1:] = np.tensordot(axes, white.transpose(1, 2, 0)[1:], (0, 0)).transpose(2, 0, 1)
    sizes = lengths(expanded)
    terms = (np.abs(axes.T) @ sizes[1:] + sizes[0] / CHANGE) @ np.abs(whitener)
    return Solution(theta, converged, axes, white, whitener, 1e-16 * float(terms.max()))


def _axes(weights: Weights, slopes: Array, theta: Array) -> Array:
    size, p = nonzero(np.linalg.norm(slopes, axis=1)), len(slopes)
    _, sizes, right = np.linalg.svd(np.pad(slopes.T / size, ((0, p), (0, 0))), full_matrices=False)
    if (flat := sizes <= 1e-9).any():
        names = weights.rows.names
        loose = [name for name, part in zip(names, np.abs(right[flat]).max(0)) if part > 1e-3]
        more = "a moment" if isinstance(weights, Plain) else "a moment, or a column of given= with more values,"
        raise WilksError(
            f"The moments do not determine {listing(loose)} near "
            f"{', '.join(f'{name}={value:.4g}' for name, value in zip(names, theta))}. Supply {more} that "
            f"{'tells them apart' if len(loose) > 1 else 'depends on it'}, hold a value with fixed=, try another "
            "start, or centre a column that is very far from zero."
        )
    return right.T / sizes / size[:, None]


def _without_own_pairs(weights: Conditional, first: Solution) -> Solution:
    """Remove the pull towards least squares of the pairs within a unit.

    That criterion need not have a minimum if the parameters are weakly identified, and then the first estimate stands.
    """
    rows, found = weights.rows, first
    for _ in range(50):
        value, slope = weights.equations(found.white)
        if not np.isfinite(slope).all() or np.linalg.eigvalsh(slope)[0] <= 0.1:
            break
        inverse = np.linalg.inv(found.axes)
        held = found.axes[~_free(rows, found.theta, value @ inverse)]
        along = np.linalg.svd(held)[2][len(held) :].T if len(held) else np.eye(len(value))
        step = along @ np.linalg.solve(along.T @ slope @ along, value @ along)
        if np.linalg.norm(step) < _DONE:
            return found
        theta = np.clip(found.theta - found.axes @ step, rows.lower, rows.upper)
        if not np.isfinite(here := rows(theta)).all():
            break
        found = _at(weights, theta, rows.expanded(theta, here), True, first.axes)
    else:
        return found if np.linalg.norm(step) < _STALLED else first
    return first


def jackknife(weights: Weights, found: Solution) -> tuple[Array, Array, Array]:
    """From one Newton step without each unit: the covariance, and each estimate's degrees of freedom and skewness."""
    lost, units = weights.losses(found.white), weights.rows.sampling.units
    slope = _true_slope(weights, found) - lost.slope + 1e-12 * np.eye(len(found.theta))
    moves = np.linalg.solve(slope, lost.value[..., None])[..., 0] @ found.axes.T
    moves -= moves.mean(0)
    covariance = moves.T @ moves * (units - 1) / units
    shares = moves**2 / nonzero((moves**2).sum(0))
    df = np.minimum(2 / np.maximum((shares**2).sum(0) - 1 / units, 1e-300), units - 1)
    return covariance, df, -(np.sign(moves) * shares**1.5).sum(0)


def _true_slope(weights: Weights, found: Solution) -> Array:
    """That of the equations, with the moments' curvature and the change in their weights."""
    rows, (value, slope) = weights.rows, weights.equations(found.white)

    def moved(step: Array) -> Array:
        end = found.theta + step
        if (end < rows.lower).any() or (end > rows.upper).any() or not np.isfinite(here := rows(end)).all():
            return value * np.nan
        return weights.equations(_at(weights, end, rows.expanded(end, here), True, found.axes).white).value

    # Rounding calls for a longer step, and few units make the weights bend. Both need a step taken both ways.
    if (nudge := np.clip(10 * found.rounding**0.5, 5 * _NUDGE, 0.2)) > 5 * _NUDGE or rows.sampling.units < _FEW_UNITS:
        columns = [(moved(step) - moved(-step)) / (2 * nudge) for step in nudge * found.axes.T]
    else:
        columns = [(moved(step) - value) / _NUDGE for step in _NUDGE * found.axes.T]
    return np.transpose(columns) if np.isfinite(columns).all() else slope


def bend(weights: Weights, found: Solution, covariance: Array) -> float:
    """How far the sums stray from a straight line over a standard error each way, as a share of their change."""
    rows, sums, worst = weights.rows, weights.sums(found.white), 0.0
    for step in covariance / np.sqrt(nonzero(covariance.diagonal()))[:, None]:
        ends = np.clip([found.theta - step, found.theta + step], rows.lower, rows.upper)
        below, above = rows(ends[0]), rows(ends[1])
        if np.isfinite(below).all() and np.isfinite(above).all():
            line = np.linalg.solve(found.axes, ends[1] - ends[0]) @ sums[1:]
            real = weights.sums(whitened((above - below)[:, None], found.whitener))[0]
            worst = max(worst, float(np.linalg.norm(real - line) / max(float(np.linalg.norm(line)), _STALLED)))
    return worst

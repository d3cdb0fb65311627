"""Separation: rows that the predictors fit perfectly, which sends coefficients to infinity."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from wilks.core.arrays import Array
from wilks.core.design import Design
from wilks.core.optimum import Optimum
from wilks.errors import Note, listing

_ACTIVE_ROWS = 1000


def with_separation(optimum: Optimum, design: Design, escapes: Array, rows: int | None = None) -> Optimum:
    """The optimum with its infinite coefficients marked, if there are any.

    ``escapes`` is the sign of the infinite index that each row's fit has all but reached, or 0. The data are
    separated if some direction moves rows only that way, which a linear programme decides. ``rows`` is how
    many rows of the design are data, if some stand for a penalty.
    """
    theta, parameters, perfect = optimum.theta, optimum.parameters, escapes != 0
    while perfect.any():
        size, gram = np.sqrt(design.gram().diagonal()), design.gram(1.0 - perfect)
        sizes, axes = np.linalg.eigh(gram / size / size[:, None])
        null = axes.T[sizes < 1e-12] / size
        if not len(null):
            break
        margins = (design.block(np.flatnonzero(perfect)).times(null) * escapes[perfect]).T
        margins[np.abs(margins) < 1e-9 * np.abs(margins).max()] = 0.0
        moving = _movable(margins, null @ (theta * size**2))
        if not moving.all():
            perfect[np.flatnonzero(perfect)[~moving]] = False
            continue

        slopes = parameters.basis @ null.T
        infinite = np.linalg.norm(slopes, axis=1) > 1e-6 * np.linalg.norm(parameters.basis / size, axis=1)
        limits = {}
        for index in np.flatnonzero(infinite).tolist():
            up, down = (_can_grow(margins, side * slopes[index]) for side in (1, -1))
            limits[index] = np.nan if up == down else np.inf if up else -np.inf
        names = [parameters.names[index] for index in limits]
        blamed = [name for name in names if name != "Intercept"] or names
        text = (
            f"The data are separated: {perfect.sum():,} of {rows or design.n:,} rows are predicted perfectly, so there "
            "is no finite "
            f"estimate for {listing(blamed)}. Its interval comes from the profile and is open on one side or both."
        )
        spread = 2 / size
        return replace(
            optimum, found=True, regular=True, null=null, spread=spread, limits=limits, notes=(Note("separated", text),)
        )
    return optimum


def _movable(margins: Array, candidate: Array) -> Array:
    """The rows that some direction d with ``margins @ d ≥ 0`` moves. The fit's own direction usually settles it."""
    if (margins @ candidate > 1e-9 * (np.abs(margins) @ np.abs(candidate))).all():
        return np.ones(len(margins), bool)
    moving = np.zeros(len(margins), bool)
    while not moving.all():
        found = margins @ _best_direction(margins, margins[~moving].sum(0)) > 1e-7 * np.abs(margins).max()
        if not (found & ~moving).any():
            break
        moving |= found
    return moving


def _can_grow(margins: Array, slope: Array) -> bool:
    if margins.shape[1] == 1:
        return bool(slope[0] * margins[0, 0] > 0)
    return bool(slope @ _best_direction(margins, slope) > 1e-6 * np.abs(slope).max())


def _best_direction(margins: Array, gain: Array) -> Array:
    """Maximise ``gain @ d`` over the unit cube with ``margins @ d ≥ 0``, adding constraints as they are broken."""
    from scipy.optimize import linprog

    lengths = np.linalg.norm(margins, axis=1)
    unit = margins[lengths > 0] / lengths[lengths > 0, None]
    active = np.arange(len(unit)) < _ACTIVE_ROWS
    while True:
        direction = linprog(
            -gain / (np.abs(gain).max() or 1), A_ub=-unit[active], b_ub=np.zeros(active.sum()), bounds=(-1, 1)
        ).x
        slack = np.where(active, 0.0, unit @ direction)
        if slack.min(initial=0.0) > -1e-7:
            return direction
        active[np.argsort(slack)[:_ACTIVE_ROWS]] = True

"""A confidence band for a density of one dimension, which also holds where there are few rows or none."""

from __future__ import annotations

import itertools
import math

import numpy as np
from scipy import special

from wilks.core.arrays import TINY, Array
from wilks.errors import Note
from wilks.smoothing.atoms import EXACT, Atoms, closed
from wilks.smoothing.kernel_sums import windows
from wilks.smoothing.kernels import GAUSSIAN

# The band's own bandwidth, as a share of the estimate's: cross-validation often smooths a little too much.
_NARROWING = 0.8
# The lower end is at most this many times the estimate from one side alone.
_FOOT = 1.5
# How fast the standardised error turns, in radians a bandwidth: the root of ∫L'² / ∫L², for L = (3 - u²) φ(u) / 2.
_TURNING = math.sqrt(55 / 54)


def limits(
    atoms: Atoms, at: Array, h: float, bounds: Array, heaviest: float, alpha: float, *, uniform: bool
) -> tuple[Array, Array]:
    """The band's ends at places within the ``bounds``, for a gaussian bandwidth. No row's weight exceeds ``heaviest``.

    Its centre is a local quadratic estimate, which lacks the leading bias. That is a weighted count of rows, so
    the ends are gamma quantiles (Fay and Feuer 1997), the upper with one row more. The lower has one row fewer,
    because a lone row in a long tail says nothing about the density at just that place.
    """
    edges = _abrupt_ends(atoms, h, bounds, 3, 0.34)
    h = min(_NARROWING * h, (bounds[1] - bounds[0]) / 4)
    atoms = atoms.coarse(h / 32) if len(atoms) > EXACT else atoms
    tail = _uniform_tail(atoms.x[:, 0], h, edges, alpha) if uniform else alpha / 2
    lower, upper = _gamma_limits(atoms, at, h, bounds, heaviest, tail, 2)
    # Where the data stop abruptly the density may jump, so the band also holds a plain estimate from inside.
    for edge, inward in zip(edges, (1, -1)):
        if edge not in bounds:
            near = np.abs(inward * (at - edge) - 1.5 * h) < 2.5 * h
            other = _gamma_limits(atoms, np.clip(at[near], *edges), h, edges, heaviest, tail, 0)
            lower[near], upper[near] = np.minimum(lower[near], other[0]), np.maximum(upper[near], other[1])
    return lower, upper


def edge_notes(atoms: Atoms, h: float, bounds: Array, name: str) -> list[Note]:
    """A hint that a bound may be missing."""
    edges = _abrupt_ends(atoms, h, bounds, 20, 0.61)
    ends = " and ".join(f"{edge:.6g}" for edge in edges[edges != bounds])
    text = (
        f"The values of {name!r} stop abruptly at {ends}, and the estimate spills over. If no value can lie beyond "
        "some limit, state it in bounds=."
    )
    return [Note("abrupt_end", text, False)] if ends else []


def _abrupt_ends(atoms: Atoms, h: float, bounds: Array, fewest: int, share: float) -> Array:
    """The bounds, but with the least or greatest value in place of one if the rows do not thin out towards it."""
    x, found = atoms.x[:, 0], bounds.copy()
    for side, (end, inward) in enumerate(((x[0], 1), (x[-1], -1))):
        cuts = np.sort(np.searchsorted(x, end + inward * h * np.array([-1, 1.001, 2.001])))
        first, second = (atoms.weight[a:b].sum() * atoms.n for a, b in itertools.pairwise(cuts))
        first, second = (first, second)[::inward]
        if first > max(fewest - 0.5, share * second) and abs(end - bounds[side]) > h / 2 and x[-1] - x[0] > 2 * h:
            found[side] = end
    return found


def _gamma_limits(
    atoms: Atoms, at: Array, h: float, bounds: Array, heaviest: float, tail: float, degree: int
) -> tuple[Array, Array]:
    ends = np.clip((bounds[:, None] - at) / h, -GAUSSIAN.reach, GAUSSIAN.reach)
    coefficients = _local_polynomial(ends, degree)
    centre, variance, sides = _moments(atoms, at, h, coefficients)
    u = np.clip(np.linspace(-1, 1, 9), ends[0, :, None], ends[1, :, None])
    row = heaviest * (_quadratic(coefficients, u) * GAUSSIAN(u)).max(1)
    fewer, more = np.maximum(centre - row, 0), np.maximum(centre, 0) + row
    variance, larger = np.maximum(variance, 1e-12 * row**2), variance + row**2
    lower = special.gammaincinv(np.maximum(fewer**2 / variance, 1e-3), tail) * variance / np.maximum(fewer, 1e-6 * row)
    upper = special.gammainccinv(more**2 / larger, tail) * larger / more
    # Smoothing spills over the foot of a steep rise. The density there is no higher than on its emptier side.
    open_sides = np.abs(ends) > 1.5
    beyond = np.array([at < atoms.x[0, 0], at > atoms.x[-1, 0]])
    foot = np.where(open_sides, _FOOT * sides * ~beyond, np.inf).min(0)
    return np.min([lower, fewer, foot], axis=0) / h, np.maximum(upper, more) / h


def _uniform_tail(x: Array, h: float, bounds: Array, alpha: float) -> float:
    """The chance to allow at each place and side, by Rice's count of crossings over the stretches that have data."""
    # The error turns faster near a bound, by about this much in all.
    length = _TURNING * (closed(x, 3 * h)[-1] / h + 3) + 1.5 * np.isfinite(bounds).sum()
    z = -special.ndtri(alpha / 2)
    for _ in range(20):
        ratio = special.erfcx(z / math.sqrt(2))
        z = math.sqrt(2 * math.log(max((length / math.pi + ratio) / alpha, 1)))
    return max(float(special.ndtr(-z)), TINY)


def _local_polynomial(ends: Array, degree: int) -> Array:
    """At each place, the three coefficients of the q for which q(u) φ(u) has moments 1, 0, ... between the ``ends``."""
    moments = [special.ndtr(ends[1]) - special.ndtr(ends[0])]
    for k in range(1, 5):
        edge = ends ** (k - 1) * GAUSSIAN(ends)
        moments.append(edge[0] - edge[1] + ((k - 1) * moments[k - 2] if k > 1 else 0))
    matrices = np.array([moments[k : k + degree + 1] for k in range(degree + 1)]).transpose(2, 0, 1)
    return np.pad(np.linalg.inv(matrices)[:, 0], [(0, 0), (0, 2 - degree)])


def _quadratic(coefficients: Array, u: Array) -> Array:
    constant, slope, bend = coefficients.T[:, :, None]
    return np.asarray(constant + u * (slope + u * bend))


def _moments(atoms: Atoms, at: Array, h: float, coefficients: Array) -> tuple[Array, Array, Array]:
    """At each place, the weighted mean of the rows' terms, its variance, and plain estimates from each side alone."""
    x, sums, reach = atoms.x[:, 0], np.zeros((5, len(at))), GAUSSIAN.reach
    for rows, near in windows(at, x, reach * h, reach * h):
        u, weight, square = np.clip((x[near] - at[rows, None]) / h, -12, 12), atoms.weight[near], atoms.square[near]
        plain = GAUSSIAN(u)
        terms, left = _quadratic(coefficients[rows], u) * plain, plain * np.clip(0.5 - 8 * u, 0, 1)
        sums[:, rows] = terms @ weight, terms @ square, terms**2 @ square, left @ weight, (plain - left) @ weight
    mean, first, second = sums[:3]
    return mean, np.maximum(second - 2 * mean * first + mean**2 / atoms.n, 0), 2 * sums[3:]

"""Each kind of change as a cost, and the search that suits it."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from wilks.core.arrays import Array
from wilks.structure.changes.choice import Rule
from wilks.structure.changes.costs import Cost, Levels, Lines
from wilks.structure.changes.noise import Noise
from wilks.structure.changes.outliers import sizes, tamed, tamed_about_lines, tamed_sizes


class Outcome(NamedTuple):
    """A search's result. Places count the rows that it ``kept``."""

    cost: Cost
    noise: Noise
    kept: Array
    rho: float
    #: Whether nothing but rounding is left of the residuals.
    exact: bool = False


def squared_error(y: Array, x: Array | None) -> tuple[Cost, float]:
    """The cost of least squares, and the variance that its rounding imitates."""
    if x is None:
        cost: Cost = Levels.of(y - y.mean())
    else:
        basis, lengths, _ = np.linalg.svd(x, full_matrices=False)
        cost = Lines.of(basis[:, lengths > 1e-12 * lengths[0]], y)
    squares = float(cost.y[0] @ cost.y[0]) * (2e-15 if x is None else 1e-13)
    return cost, max(squares, (1e-14 * float(np.abs(y).max())) ** 2, 1e-290)


def _varying(y: Array) -> Array:
    """The distances from the first value, with zero for mere rounding."""
    return np.where(np.abs(y - y[0]) > 1e-14 * abs(y[0]), y - y[0], 0.0)


def _least_squares(y: Array, x: Array | None, kept: Array, rule: Rule) -> Outcome:
    y = y[kept] / (np.abs(y[kept]).max() or 1.0)
    for _ in range(4):
        cost, floor = squared_error(y, None if x is None else x[kept])
        noise = replace(rule, floor=floor).least_squares(cost)
        if x is not None or noise.variance > 100 * floor or len(noise.edges) == 2:
            break
        # Running sums lose the noise beside a vast jump, so the jumps are shrunk and the search is repeated.
        parts = np.split(y, noise.edges[1:-1])
        if not (sd := np.concatenate(left := [_varying(part) for part in parts]).std()):
            break
        jumps = np.diff([part[0] for part in parts], prepend=y[0]).clip(-1e3 * sd, 1e3 * sd)
        y = np.concatenate(left) + np.cumsum(jumps).repeat(np.diff(noise.edges))
    return Outcome(cost, noise, kept, noise.rho, noise.variance <= floor)


def mean(y: Array, rule: Rule) -> Outcome:
    """Least squares on the tamed values."""
    clean, kept = tamed(y, rule.least)
    return _least_squares(clean, None, kept, rule)


def regression(y: Array, x: Array, rule: Rule) -> Outcome:
    """Outliers are judged about one fit, and again about the segments' fits if there are changes."""
    edges = np.array([0, len(y)])
    for _ in range(2):
        clean, kept = tamed_about_lines(x, y, edges, min(rule.least, 5))
        found = _least_squares(clean, x, kept | (kept.sum() < 2 * rule.least), rule)
        edges = np.r_[0, np.flatnonzero(found.kept)[found.noise.edges[1:-1]], len(y)]
        if len(edges) == 2:
            break
    return found


def _pilot(scores: Array, rule: Rule) -> Array:
    """A partition that keeps clear changes from passing for dispersion or correlation."""
    return _least_squares(scores, None, np.ones(len(scores), bool), replace(rule, alpha=rule.alpha / 2)).noise.edges


def _ranks(y: Array) -> Array:
    """Between 0 and 1, and shared by ties."""
    _, codes, counts = np.unique(y, return_inverse=True, return_counts=True)
    return np.asarray((np.cumsum(counts) - counts / 2)[codes] / len(y))


def variance(y: Array, rule: Rule) -> Outcome:
    """The gamma deviance of the innovations' sizes, which is free of their units in every segment."""
    size, rho = sizes(y, rule.correlated)
    rule = replace(rule, correlated=False)
    size = tamed_sizes(size, pilot := _pilot(ndtri((1 + _ranks(size)) / 2), rule))
    noise = rule.quasi(cost := Levels.of(size / size.mean(), 2), pilot, np.pi / 2 - 1)
    return Outcome(cost, noise, np.ones(len(y), bool), rho)


def rate(y: Array, rule: Rule) -> Outcome:
    """The Poisson deviance. On the scale of square roots, a count's sd is about a half."""
    roots, kept = tamed(np.sqrt(y), rule.least, 0.7)
    cost = Levels.of(roots[kept] ** 2, 1)
    noise = rule.quasi(cost, _pilot(roots[kept], rule), 1.0)
    return Outcome(cost, noise, kept, noise.rho)


def distribution(y: Array, rule: Rule) -> Outcome:
    """The means of four orthonormal cosines of the ranks, which follow place, spread, skewness and tails."""
    ranks = _ranks(y)
    degree = min(4, len(np.unique(ranks)) - 1)
    scores = np.linalg.qr(np.vander(np.cos(np.pi * ranks), degree + 1, increasing=True))[0].T[1:] * np.sqrt(len(y))
    cost = Levels.of(scores if degree else np.zeros(len(y)))
    noise = rule.quasi(cost, _pilot(ranks, rule), 1.0)
    return Outcome(cost, noise, np.ones(len(y), bool), noise.rho)

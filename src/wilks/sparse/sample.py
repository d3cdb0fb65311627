"""The rows of a regression with standardised columns, and unpenalised fits of a few of them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from wilks.core.arrays import Array
from wilks.models.families import Family

#: The share of its own diagonal that is added to a curvature, so that collinear columns can still be factored.
JITTER = 1e-11
_MOST_STEPS = 30


@dataclass(frozen=True)
class Sample:
    """Arrays only. A method's own weights, such as a fold's, go in ``weights``."""

    x: Array  # (p, n), so that each column is contiguous
    y: Array
    offset: Array
    weights: Array
    #: Which columns are not penalised.
    free: Array
    family: Family

    def take(self, rows: Array) -> Sample:
        """Some of the rows."""
        x = self.x.take(rows, axis=1)
        return replace(self, x=x, y=self.y[rows], offset=self.offset[rows], weights=self.weights[rows])

    def terms(self, eta: Array) -> tuple[Array, Array, Array]:
        """Each row's log-likelihood, its slope and its curvature. A row with no weight cannot overflow."""
        with np.errstate(all="ignore"):
            return self.family.derivatives(self.y, eta if self.weights.all() else eta * (self.weights > 0))

    def deviance(self, eta: Array) -> Array:
        """Each row's deviance, kept finite so that a weight of zero removes it."""
        with np.errstate(all="ignore"):
            return np.fmin(self.family.deviance(self.y, eta), 1e100)


class Refit(NamedTuple):
    """An unpenalised fit."""

    columns: Array
    values: Array
    eta: Array
    #: The weighted sum over rows.
    deviance: float
    #: False if the likelihood keeps rising as a coefficient grows, as under separation.
    finite: bool


def solved(curvature: Array, right: Array) -> Array | None:
    """``curvature⁻¹ right``, or None unless it is positive definite."""
    if not len(curvature):
        return right
    _, found, failed = lapack.dposv(curvature.T, right)
    return None if failed else found


def gram(x: Array, weights: Array) -> Array:
    """The weighted products of columns, with the jitter."""
    rooted = x * np.sqrt(weights)
    found = rooted @ rooted.T
    found.flat[:: len(found) + 1] += JITTER * found.diagonal() + 1e-30
    return found


def refit(sample: Sample, columns: Array, eta: Array | None = None) -> Refit:
    """Maximise the likelihood over some columns by Newton's method, from the best match to the index ``eta``."""
    x, family = sample.x[columns], sample.family
    if eta is None:
        eta = sample.y if family.quadratic else _first_index(sample)
    values, deviance, finite = np.zeros(len(columns)), float(sample.deviance(sample.offset) @ sample.weights), False
    slack = 1e-13 * float(sample.weights @ np.abs(sample.y))
    for _ in range(_MOST_STEPS):
        _, r, h = sample.terms(eta)
        lag = h * (eta - sample.offset - values @ x)
        if (step := solved(gram(x, sample.weights * h), x @ (sample.weights * (r + lag)))) is None:
            break
        for size in 0.5 ** np.arange(25):
            moved = sample.offset + (values + size * step) @ x
            if (reached := float(sample.deviance(moved) @ sample.weights)) <= deviance * (1 + 1e-9) + slack:
                break
        else:
            size, moved, reached = 0.0, sample.offset + values @ x, deviance
        change = np.abs(sample.offset + (values + step) @ x - eta)[sample.weights > 0].max()
        stuck = not size and (moved == eta).all()
        values, eta, deviance = values + size * step, moved, reached
        if (finite := family.quadratic or change < 1e-5) or stuck:
            break
    return Refit(columns, values, eta, deviance, finite)


def _first_index(sample: Sample) -> Array:
    """A finite index near each count."""
    mean = sample.family.first_means(sample.y)
    return np.log(mean / (1 - mean) if sample.family.name == "binomial" else mean)


def condensed(sample: Sample, shares: Array) -> tuple[Sample, Array]:
    """For least squares on many rows, p + 1 rows a fold with the same sums of products; and their shares."""
    size = len(sample.x) + 1
    if not sample.family.quadratic or len(sample.y) < 2 * size * len(shares):
        return sample, shares
    parts, weights = [], shares @ sample.weights / size
    for share, weight in zip(shares, weights):
        some = sample.take(rows := np.flatnonzero(share))
        rooted = np.vstack([some.x, some.y - some.offset]) * np.sqrt(some.weights * share[rows] / (weight or 1.0))
        values, vectors = np.linalg.eigh(rooted @ rooted.T)
        parts.append(vectors * np.sqrt(np.maximum(values, 0.0)))
    joined = np.hstack(parts)
    small = replace(sample, x=joined[:-1], y=joined[-1], offset=0 * joined[-1], weights=weights.repeat(size))
    return small, np.eye(len(shares)).repeat(size, axis=1)

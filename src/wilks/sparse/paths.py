"""Fits from the empty model towards the full one, each with its error on the folds that were held out."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from wilks.core.arrays import Array
from wilks.sparse import subsets
from wilks.sparse.descent import Descent
from wilks.sparse.penalties import L0, ElasticNet, Sparse
from wilks.sparse.sample import Sample, refit
from wilks.sparse.shapes import Shape

# 25 strengths to a factor of ten, for seven such factors at most.
_RATIO, _MOST_STRENGTHS = 10**-0.04, 176


class Stop(NamedTuple):
    """One fit on a path, in standardised units."""

    #: NaN for a subset, which goes by its size.
    strength: float
    coefficients: Array
    size: int
    edf: float
    #: The mean deviance of the fitted rows, and that of each fold when it was held out.
    deviance: float
    held_out: Array
    converged: bool


def stops(sample: Sample, penalty: Sparse, shares: Array) -> Iterator[Stop]:
    """The path, for as long as it is asked for. ``shares`` has a row for each fold, or none."""
    held = _scaled(shares * sample.weights)
    trained = _scaled(np.vstack([sample.weights, (1 - shares) * sample.weights]))
    return _subsets(sample, trained, held) if isinstance(penalty, L0) else _strengths(sample, penalty, trained, held)


def at_strength(sample: Sample, penalty: Sparse, strength: float, start: Array | None = None) -> Stop:
    """The fit to full precision. Without a ``start`` it follows the path, which settles the local optimum."""
    weights = _scaled(sample.weights[None])
    descent, top = _begun(sample, penalty, weights)
    if start is None:
        for passed in itertools.takewhile(lambda passed: passed > strength, _grid(top)):
            _solve(descent, Shape.of(penalty, passed))
    else:
        descent.restart(start)
    shape = Shape.of(penalty, strength)
    unit = 1.0 if sample.family.quadratic else float(weights[0] @ sample.y)
    converged = descent.solve(shape, 1e-11 * max(unit, 1e-3))[0]
    return _stop(descent, shape, strength, weights[:0], converged and not _escapes(descent, shape))


def _scaled(weights: Array) -> Array:
    return weights / weights.sum(1, keepdims=True)


def _grid(top: float) -> Array:
    return top * _RATIO ** np.arange(_MOST_STRENGTHS if top > 1e-10 else 1)


def _begun(sample: Sample, penalty: Sparse, weights: Array) -> tuple[Descent, float]:
    """The state with no penalised column in, and the least strength that keeps it so."""
    descent = Descent(sample, weights, refit(sample, np.flatnonzero(sample.free)).values)
    top = np.abs(descent.pulls[0, ~sample.free]).max(initial=0.0) * (1 + 1e-9)
    return descent, float(top / (penalty.mix if isinstance(penalty, ElasticNet) else 1))


def _solve(descent: Descent, shape: Shape) -> bool:
    """Near enough to compare strengths."""
    return bool(descent.solve(shape, 3e-3 * shape.corner + 1e-11)[0])


def _strengths(sample: Sample, penalty: Sparse, weights: Array, held: Array) -> Iterator[Stop]:
    descent, top = _begun(sample, penalty, weights)
    for strength in _grid(top):
        shape = Shape.of(penalty, strength)
        converged = _solve(descent, shape)
        yield _stop(descent, shape, strength, held, converged and not (shape.fade and _escapes(descent, shape)))


def _escapes(descent: Descent, shape: Shape) -> bool:
    """Whether the coefficients on which the penalty has no hold could grow without end."""
    sample, values, eta = descent.sample, descent.values[0], descent.eta[0]
    if sample.family.quadratic or shape.ridge:
        return False
    loose = sample.free[descent.columns] | (shape.slope(np.abs(values)) == 0)
    rest = eta - values[loose] @ sample.x[descent.columns[loose]]
    return not refit(replace(sample, offset=rest), descent.columns[loose], eta).finite


def _stop(descent: Descent, shape: Shape, strength: float, held: Array, converged: bool) -> Stop:
    sample, coefficients = descent.sample, descent.coefficients()
    deviances = sample.deviance(descent.eta)
    active = np.flatnonzero(sample.free | (coefficients != 0))
    penalised, edf = ~sample.free[active], float(len(active))
    if shape.ridge and penalised.any():
        curvature = descent.curvature(active) + np.diag(shape.ridge * penalised)
        edf -= shape.ridge * float(np.linalg.inv(curvature).diagonal() @ penalised)
    deviance = float(deviances[0] @ descent.weights[0])
    held_out = (deviances[1:] * held).sum(1)
    return Stop(float(strength), coefficients, int(penalised.sum()), edf, deviance, held_out, bool(converged))


def _subsets(sample: Sample, weights: Array, held: Array) -> Iterator[Stop]:
    """A fold whose search has ended keeps its last fit."""
    main = subsets.best_subsets(replace(sample, weights=weights[0]))
    search = subsets.best_subsets if sample.family.quadratic else subsets.searched
    folds = [search(replace(sample, weights=row)) for row in weights[1:]]
    held_out = np.zeros(len(held))
    for size, fit in enumerate(main):
        if len(fit.columns) > len(sample.y):
            return
        for k, fold in enumerate(folds):
            if (other := next(fold, None)) is not None:
                held_out[k] = sample.deviance(other.eta) @ held[k]
        coefficients = np.zeros(len(sample.x))
        coefficients[fit.columns] = fit.values
        yield Stop(np.nan, coefficients, size, len(fit.columns), fit.deviance, held_out.copy(), fit.finite)

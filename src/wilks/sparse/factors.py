"""Directions that many columns share. Debiasing holds them fixed, or lucky columns of noise would stand in for them."""

from __future__ import annotations

import copy
from dataclasses import replace

import numpy as np

from wilks.core.arrays import Array
from wilks.sparse.design import Design

_TRIED, _STEPS = 6, 16
#: A factor has this many times the variance of the last direction tried, and this share of all the variance.
_GAP, _SHARE = 4, 0.05
#: No one column is more than this share of a factor.
_MOST_OWN = 0.05


def loadings(design: Design) -> Array:
    """As (factors, p), the leading principal components that stand out, each scaled to a mean square of 1."""
    sample = design.sample
    shares, penalised = sample.weights / sample.weights.sum(), ~sample.free[:, None]
    axes = np.random.default_rng(0).normal(size=(len(sample.x), _TRIED))
    for _ in range(_STEPS):
        axes, variances, _ = np.linalg.svd(sample.x @ ((axes * penalised).T @ sample.x * shares).T * penalised, False)
    plain = (variances > max(_GAP * variances[-1], _SHARE * len(axes))) & ((axes**2).max(0) < _MOST_OWN)
    plain &= np.arange(len(plain)) < design.capacity / 10
    return np.asarray((axes[:, plain] / np.sqrt(variances[plain])).T)


def with_factors(design: Design, factors: Array) -> Design:
    """The design with a last, unpenalised column for each of these combinations of its columns."""
    if not len(factors):
        return design
    other, sample = copy.copy(design), design.sample
    free = np.r_[sample.free, np.ones(len(factors), bool)]
    other.sample = replace(sample, x=np.vstack([sample.x, factors @ sample.x]), free=free)
    return other

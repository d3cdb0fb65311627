"""The distances between all pairs of rows, from which every bandwidth rule is computed."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from wilks.core.arrays import Array, blocks
from wilks.smoothing.atoms import Atoms, closed
from wilks.smoothing.binning import linear_bins
from wilks.smoothing.reflection import Images, images

#: One set of pairs serves gaussian bandwidths from 1 / SPAN to 1, in its own units.
SPAN = 30
#: In the same units, pairs further apart than this add nothing.
FAR = 8.5
_NODES = 1024
_STEP = FAR / (_NODES - 1)
_FEW = 150
_MOST_NODES = 2**22


class Pairs(NamedTuple):
    """Squared distances in rising order, from each row to each row and its mirror images."""

    squared: Array
    #: The sum at each distance of the products of the two weights, and the part that pairs a row with itself.
    every: Array
    own: Array
    #: The variance that binning added to each distance.
    blur: float
    dimensions: int
    n: float

    def lscv(self, h: float) -> float:
        """The integral of the squared estimate, less twice the mean estimate at a row that was left out."""
        near = slice(self.squared.searchsorted((FAR * h) ** 2))
        wide, narrow = self._normal(near, 2 * h * h), self._normal(near, h * h)
        return float(wide @ self.every[near] - 2 * (narrow @ (self.every[near] - self.own[near])) / (1 - 1 / self.n))

    def roughness(self, h: float, order: int) -> float:
        """In one dimension, an estimate of the integral of the square of the density's derivative of this order."""
        variance = h * h - self.blur
        hermite = np.polynomial.hermite_e.hermeval(np.sqrt(self.squared / variance), [0] * 2 * order + [1])
        return float((hermite * self._normal(slice(None), h * h)) @ self.every / (-variance) ** order)

    def _normal(self, near: slice, variance: float) -> Array:
        variance -= self.blur
        constant = self.dimensions / 2 * math.log(2 * math.pi * variance)
        return np.exp(self.squared[near] * (-0.5 / variance) - constant)


def pairs(atoms: Atoms, bounds: Array, units: Array) -> Pairs:
    """Distances in these ``units``, one for each dimension. Those of more than a few points are binned."""
    mirrored, d = images(atoms.x, bounds, FAR * units), len(units)
    if len(atoms) <= _FEW and len(mirrored.x) <= 4 * _FEW:
        squared = _squared(atoms.x, mirrored.x, units)
        rows, columns = np.nonzero(squared < FAR**2)
        sources = mirrored.source[columns]
        found, which = np.unique(squared[rows, columns], return_inverse=True)
        products = atoms.weight[rows] * atoms.weight[sources], atoms.square[rows] * (rows == sources)
        return Pairs(found, np.bincount(which, products[0]), np.bincount(which, products[1]), 0.0, d, atoms.n)
    own = np.zeros(_NODES)
    own[0] = 1 / atoms.n
    if len(mirrored.x) > len(atoms):
        apart = np.linalg.norm((mirrored.x - atoms.x[mirrored.source]) / units, axis=1)
        own = linear_bins(apart, 0, _STEP, _NODES, [atoms.square[mirrored.source]])[0]
    every = _correlated(atoms, mirrored, units[0]) if d == 1 else _counted(atoms, mirrored, units)
    return Pairs((_STEP * np.arange(_NODES)) ** 2, every, own, _STEP**2 / 3 if d == 1 else 0.0, d, atoms.n)


def _squared(first: Array, second: Array, units: Array) -> Array:
    with np.errstate(over="ignore"):
        return np.asarray(sum(((a[:, None] - b) / unit) ** 2 for a, b, unit in zip(first.T, second.T, units)))


def _counted(atoms: Atoms, mirrored: Images, units: Array) -> Array:
    """Visit every pair."""
    total, weight = np.zeros(_NODES), atoms.weight[mirrored.source]
    for rows in blocks(len(atoms), 2**15 // len(weight)):
        distance = np.sqrt(_squared(atoms.x[rows], mirrored.x, units)).ravel()
        total += linear_bins(distance, 0, _STEP, _NODES, [np.outer(atoms.weight[rows], weight).ravel()])[0]
    return total


def _correlated(atoms: Atoms, mirrored: Images, unit: float) -> Array:
    """In one dimension, correlate the binned weights by FFT. Gaps are closed first, so they cost no nodes."""
    x, weights, alone = mirrored.x[:, 0], [atoms.weight], 0.0
    if len(x) > len(atoms):
        order = np.argsort(x, kind="stable")
        x, sources = x[order], mirrored.source[order]
        real = (mirrored.sign[order] > 0) & (x == atoms.x[sources, 0])
        weights = [atoms.weight[sources] * real, atoms.weight[sources]]
    if x[-1] - x[0] > 32 * FAR * unit:
        kept = _crowded(x, weights[-1], FAR * unit, atoms.n)
        alone = float(weights[0][~kept] @ weights[0][~kept])
        x, weights = x[kept], [weight[kept] for weight in weights]
    place = closed(x, FAR * unit) / unit
    size = int(place[-1] / _STEP) + 2
    length = min(k * 2 ** math.ceil(math.log2((size + _NODES) / k)) for k in (4, 5, 6))
    spectra = np.fft.rfft(linear_bins(place, 0, _STEP, size, weights), length)
    lags = np.fft.irfft(spectra[0].conj() * spectra[-1], length)
    # A pair at distance 0 is blurred like any other, so the lone points' pairs are spread in the same way.
    return np.r_[lags[0] + alone * 2 / 3, lags[1] + lags[-1] + alone / 3, lags[2:_NODES] + lags[-2:-_NODES:-1]]


def _crowded(x: Array, weight: Array, far: float, n: float) -> Array:
    """Leave out the thinnest tails, whose pairs would take most of the nodes and hardly move any score."""
    group = (closed(x, 2 * far) / far).astype(np.intp)
    mass = np.convolve(np.bincount(group, weight), np.ones(3))[1:-1]
    ranked = np.sort(mass)
    tenth = ranked[np.searchsorted(np.cumsum(ranked), 0.1 * ranked.sum())]
    fitting = ranked[-min(len(ranked), _MOST_NODES // _NODES)]
    return np.asarray(mass[group] >= max(min(0.15 / math.sqrt(n), tenth), fitting))

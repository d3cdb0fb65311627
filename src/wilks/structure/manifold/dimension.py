"""The dimension of a cloud of points, and the size of neighbourhood in which it shows."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from wilks.core.arrays import TINY, Array, spaced_rows

_PROBES, _MOST_ROWS, _LEAST = 48, 400, 10
#: A neighbourhood is flat if its variance falls to this share from one principal direction to the next.
FLAT = 0.3
_THREAD = 0.1


class Scale(NamedTuple):
    """A dimension, a number of neighbours, and the median ratio of their variances across and along."""

    dimension: int
    neighbours: int
    ratio: float


def flattest(x: Array, dimension: int | None) -> Scale:
    """Small neighbourhoods see only noise, and large ones bend. The first flat ones between give the dimension."""
    sizes, ratios = _ratios(x)
    found = [_first_dip(m + 1, sizes, ratios[:, m]) for m in range(ratios.shape[1])]
    if dimension is not None:
        return found[dimension - 1]
    flat = [one for one in found if one.ratio < FLAT]
    if not flat:
        return min(found, key=lambda one: one.ratio)
    # Noise that is wider one way than another makes a curve a ribbon, but one that is very long for its width.
    threads = [m + 1 for m in range(len(found)) if (ratios[sizes <= len(x) / 4, m] < _THREAD).any()]
    onset = {one: sizes[np.argmax(ratios[:, one.dimension - 1] < FLAT)] for one in flat}
    first = min(flat, key=lambda one: (onset[one], one.ratio))
    return found[min([first.dimension, *threads]) - 1]


def _ratios(x: Array) -> tuple[Array, Array]:
    """For each size of neighbourhood, the median ratio of each principal variance to the one before."""
    n, d = x.shape
    sizes = np.unique(np.rint(np.geomspace(min(_LEAST, n), n, 2 + int(2 * np.log2(n / min(_LEAST, n))))).astype(int))
    ratios = np.ones((min(n, _PROBES), len(sizes), d - 1))
    for probe, row in enumerate(spaced_rows(n, len(ratios))):
        offsets = x - x[row]
        order = np.argsort(np.einsum("ij,ij->i", offsets, offsets))
        for step, size in enumerate(sizes):
            # The farthest of all may be outliers.
            near = offsets[order[: min(size, n - n // 20) : size // _MOST_ROWS + 1]]
            near -= near.mean(0)
            products = near.T @ near if len(near) > d else near @ near.T
            variances = np.linalg.eigvalsh(products)[::-1][: len(near) // 4 + 1]
            variances += 1e-10 * variances[0] + TINY
            ratios[probe, step, : len(variances) - 1] = variances[1:] / variances[:-1]
    return sizes, np.median(ratios, axis=0)


def _first_dip(dimension: int, sizes: Array, ratios: Array) -> Scale:
    """The lowest ratio before they rise again from below ``FLAT``, and the first size that comes close to it."""
    lowest = np.minimum.accumulate(ratios)
    risen = (lowest < FLAT) & (ratios > 1.3 * lowest)
    best = float(ratios[: risen.argmax() if risen.any() else None].min())
    return Scale(dimension, int(sizes[np.argmax(ratios <= 1.3 * best)]), best)

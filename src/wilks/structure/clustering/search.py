"""Clustering that needs no number of clusters."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.spatial import KDTree

from wilks.core.arrays import Array, frozen
from wilks.errors import Note, WilksError, listing, warn
from wilks.structure.clustering.links import Links, Partition
from wilks.structure.clustering.result import Clusters
from wilks.structure.coordinates import LEAST_LEVELS, cells, distinct_rows, dithered, ordinary, spreads, standardised
from wilks.structure.options import check_scale, is_positive
from wilks.structure.points import points_of
from wilks.structure.reported import call_of

#: About the least threshold that keeps a uniform ball whole in 99 samples of 100, whatever its size and dimension.
THRESHOLD = 4.5
# Spreads within this factor distort little if the units differ, while scaling would distort a shape if they do not.
_ALIKE = 3
_CLEAR, _FEW, _HEAP = 10, 20, 16


def cluster(x: Any, *, scale: bool | None = None, threshold: float = THRESHOLD) -> Clusters:
    """Find groups of points, of any shape and number, that gaps in the density set apart.

    Neighbours are linked, and a link is cut where a likelihood-ratio test finds a gap. This is a heuristic, which is
    calibrated so that a uniform ball stays whole. Points without such gaps make one cluster.

    Parameters
    ----------
    x
        A table, a tuple of columns or an array of (rows, dimensions). Rows with a missing value are dropped.
    scale
        True divides each column by its spread, and False takes the columns to share a unit. By default, spreads
        that differ over threefold are scaled, unless the units as given show clearer gaps.
    threshold
        The evidence that a gap needs, as a log likelihood ratio. A lower one gives more clusters.

    Examples
    --------
    >>> cluster([1.0, 1.1, 1.3, 1.4, 1.6, 1.7, 9.0, 9.2, 9.3, 9.5, 9.9]).labels
    array([0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 1])

    References
    ----------
    Efimov, Adamyan and Spokoiny (2019), Adaptive nonparametric clustering.
    """
    check_scale(scale)
    if not is_positive(threshold):
        raise WilksError(f"threshold= takes a positive number, such as {THRESHOLD:g}; got {threshold!r:.60}.")
    points = points_of(x, "Clustering", least=3)
    varies, notes = points.varying()
    names, units = [name for name, flag in zip(points.names, varies) if flag], np.ones(len(varies))
    found, scaled = Partition(np.zeros(len(points.x), np.intp), np.array([np.inf]), -np.inf, threshold), False
    labels, agreement = found.labels, np.ones(len(points.x))
    if names:
        rows, place, counts = distinct_rows(points.x[:, varies])
        spread = spreads(rows.repeat(counts, axis=0))
        z, first, ties = _untied(standardised(rows, spread), counts, names)
        links, found, scaled = _clearest(z, spread / spread.max(), scale, threshold)
        same = found.labels[links.index[:, 1 : max(min(len(z) // 6, 10), 2) + 1]] == found.labels[:, None]
        labels, agreement = np.where(links.strays(found.labels), -1, found.labels)[first[place]], same.mean(1)
        agreement, units[varies] = np.where(labels < 0, np.nan, agreement[first[place]]), spread if scaled else 1
        notes += ties
    if len(points.x) < _FEW and len(found.gaps) == 1:
        notes.append(Note("few_points", f"Only a very wide gap could show among {len(points.x)} points."))
    sizes = np.bincount(labels + 1, minlength=len(found.gaps) + 1)[1:]
    order = np.argsort(-sizes, kind="stable")
    labels, gaps = np.r_[order.argsort(), -1][labels], found.gaps[order[: np.count_nonzero(sizes)]]
    warn(everything := (*points.rows.notes, *notes))
    shown = frozen(points.spread(labels, -1)), frozen(points.spread(agreement)), frozen(gaps)
    call = call_of("cluster", "x", {"scale": scale, "threshold": threshold})
    return Clusters(*shown, float(found.uncut), float(found.threshold), scaled, everything, points, units, call)


def _untied(rows: Array, counts: Array, names: list[str]) -> tuple[Array, Array, list[Note]]:
    """The points to cluster, the first of them for each distinct row, and notes on the ties that were undone.

    On a crowded grid, equal rows are separate points that were rounded. Elsewhere they are one point recorded
    again, which is no more evidence of a gap, unless there is a heap of them.
    """
    below, above = cells(rows)
    rounded, notes = below.any(0), []
    coded = np.count_nonzero(np.diff(np.sort(rows, axis=0), axis=0), axis=0) + 1 < LEAST_LEVELS
    if counts.max() > 1 and rounded.any() and (rounded | coded).all() and _crowded(rows):
        copies = counts // np.gcd.reduce(counts)
    elif len(rows) < _FEW:
        copies, below, above = np.minimum(counts, _HEAP), 0 * below, 0 * above
    else:
        heaps = counts // int(np.median(counts))
        copies = np.where(heaps >= _HEAP / 2, np.minimum(heaps, _HEAP), 1)
        if repeats := counts.sum() - copies.sum():
            notes.append(Note("duplicates", f"{repeats:,} of the rows repeat others, and add no evidence.", False))
    if coded.any() and len(rows) >= _FEW:
        text = f"There are under {LEAST_LEVELS} values of {listing(np.array(names, object)[coded])}"
        notes.append(Note("ties", f"{text}, so the clusters may only repeat them. Leave out columns of categories."))
    z = dithered(*(values.repeat(copies, axis=0) for values in (rows, below, above)))
    return z, np.cumsum(copies) - copies, notes


def _crowded(rows: Array) -> bool:
    """Whether most of these distinct rows have another in a neighbouring cell of their grid."""
    ranks = np.column_stack([np.unique(column, return_inverse=True)[1] for column in rows.T])
    return bool(np.median(KDTree(ranks).query(ranks[:: len(ranks) // 200 + 1], [2], p=np.inf)[0]) <= 1)


def _clearest(z: Array, spread: Array, scale: bool | None, threshold: float) -> tuple[Links, Partition, bool]:
    """The clusters of the scaled columns, or of the given ones; and which."""
    tried = []
    for scaled in [bool(scale)] if scale is not None else [False, True][: 1 + (spread.min() * _ALIKE < 1)]:
        links = Links(_signal(z if scaled else z * spread))
        found = links.partition(threshold)
        # A false cut adds a cluster but weakens two, so it lowers this sum.
        clarity = np.minimum(found.gaps, _CLEAR * threshold / THRESHOLD).sum() * (len(found.gaps) > 1)
        tried.append((clarity + scaled, links, found, scaled))
    return max(tried, key=lambda one: one[0])[1:]


def _signal(z: Array) -> Array:
    """The leading principal components, if most directions hold nothing but equal noise. Otherwise the points."""
    usual = z[ordinary(z).all(1)]
    n, d = usual.shape
    if d <= 3 or n <= 2 * d or n < 0.98 * len(z):
        return z
    values, vectors = np.linalg.eigh(np.cov(usual, rowvar=False))
    # Marchenko and Pastur's law gives the range of the variances of noise.
    root, nothing = np.sqrt(d / n), 1e-12 * values[-1]
    keep = values > max(values[0] * ((1 + root) / (1 - root)) ** 2, nothing)
    if not keep.any() or (keep.sum() > d / 2 and values[0] > nothing):
        return z
    keep[-2:] = True
    return np.asarray(z @ vectors[:, keep])

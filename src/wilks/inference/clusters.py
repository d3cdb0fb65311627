"""Each cluster's whitened score and curvature, for rows of rank one."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from wilks.core.arrays import Array, Rows, blocks, total
from wilks.core.units import IndexUnits, Part, PartUnits

_SORTED_CELLS = 30_000_000
_CHUNK_CELLS = 1_000_000


class Spectra(NamedTuple):
    """Some units, each with q eigenpairs of ``P = W H W'`` in r dimensions."""

    units: Array  # (G,)
    scores: Array  # (G, r): W s, for one copy
    values: Array  # (G, q)
    vectors: Array  # (G, r, q)


def joined(parts: Iterable[Spectra]) -> list[Spectra]:
    """The same units in as few parts as their shapes allow."""
    alike: dict[int, list[Spectra]] = {}
    for part in parts:
        alike.setdefault(part.values.shape[1], []).append(part)
    return [Spectra(*map(np.concatenate, zip(*same))) for same in alike.values()]


def padded(parts: Sequence[Spectra]) -> Spectra:
    """The same units in one part, with eigenpairs of zeros for those that have fewer."""
    width = max(part.values.shape[1] for part in parts)

    def filled_out(part: Spectra) -> Spectra:
        more = ((0, 0), (0, 0), (0, width - part.values.shape[1]))
        return part._replace(values=np.pad(part.values, more[1:]), vectors=np.pad(part.vectors, more))

    return joined(part if part.values.shape[1] == width else filled_out(part) for part in parts)[0]


def cluster_spectra(units: IndexUnits, whitener: Array, cluster: Array) -> Iterator[Spectra]:
    """Clusters of equal size are decomposed together, each on the shorter side of its block of rows."""
    sizes, (r, p) = np.bincount(cluster), whitener.shape
    if units.design.sparse is not None and len(cluster) > 20 * len(sizes):
        members = np.split(np.argsort(cluster, kind="stable"), np.cumsum(sizes)[:-1])
        yield from (_sparse_cluster(units, whitener, unit, rows) for unit, rows in enumerate(members))
        return
    for these, x in _stacks(units, cluster):
        if (size := x.shape[1]) >= r:
            yield _from_grams(these, x.mT @ x, whitener)
        else:
            z = (x[..., :-1].reshape(-1, p) @ whitener.T).reshape(-1, size, r).mT
            yield from_factors(these, (z @ x[..., -1:])[..., 0], z)


def gathered_spectra(parts: PartUnits, whitener: Array, count: int) -> Spectra:
    """A cluster may have rows in any part, so its sums are added up before they are decomposed."""

    def sums(part: Part) -> list[tuple[Array, Array]]:
        present, cluster = np.unique(np.asarray(part.cluster), return_inverse=True)
        return [(present[these], x.mT @ x) for these, x in _stacks(part.units, cluster)]

    grams = np.zeros((count, parts.p + 1, parts.p + 1))
    for these, some in itertools.chain.from_iterable(parts.map(sums)):
        grams[these] += some
    return _from_grams(np.arange(count), grams, whitener)


def _stacks(units: IndexUnits, cluster: Array) -> Iterator[tuple[Array, Array]]:
    """Some clusters of one size, and their rows as (clusters, size, p + 1)."""
    sizes, p = np.bincount(cluster), units.design.p
    by_size = np.argsort(sizes, kind="stable")
    # Narrow integers sort in linear time.
    order = np.argsort(np.argsort(by_size).astype(np.min_scalar_type(len(sizes)))[cluster], kind="stable")
    ends = np.cumsum(sizes[by_size])
    firsts = ends - sizes[by_size]
    for part in np.split(np.arange(len(sizes)), np.flatnonzero(np.diff(firsts * p // _SORTED_CELLS)) + 1):
        rows = _sorted_rows(units, order[firsts[part[0]] : ends[part[-1]]])
        for alike in np.split(part, np.flatnonzero(np.diff(sizes[by_size[part]])) + 1):
            size, first = sizes[by_size[alike[0]]], firsts[alike[0]] - firsts[part[0]]
            stack = rows[first : first + size * len(alike)].reshape(len(alike), size, p + 1)
            for some in blocks(len(alike), _CHUNK_CELLS // (min(size, p) * p)):
                yield by_size[alike[some]], stack[some]


def _from_grams(units: Array, grams: Array, whitener: Array) -> Spectra:
    return Spectra(units, grams[:, -1, :-1] @ whitener.T, *np.linalg.eigh(whitener @ grams[:, :-1, :-1] @ whitener.T))


def _sorted_rows(units: IndexUnits, order: Array) -> Array:
    """The rows ``(√k x, r / √k)`` in this order. Reading in order and scattering whole rows is the quick way."""
    design, everything = units.design, len(order) == units.design.n
    rows, place = np.empty((len(order), design.p + 1)), np.empty(design.n, np.intp)
    place[order] = np.arange(len(order))
    whole_rows = rows.view(np.dtype((np.void, rows.strides[0])))[:, 0]

    def scatter(some: Rows) -> tuple[()]:
        root = np.sqrt(np.maximum(units.stiffness[some], 1e-150))
        block = np.empty((len(root), design.p + 1))
        np.multiply(design.block(some).full(), root, out=block.T[:-1])
        block[:, -1] = units.residual[some] / root
        whole_rows[place[some]] = block.view(whole_rows.dtype)[:, 0]
        return ()

    parts: Sequence[Rows] = design.blocks
    if not everything:
        parts = np.array_split(np.sort(order), 1 + len(order) * design.p // _CHUNK_CELLS)
    total(scatter, parts)
    return rows


def _sparse_cluster(units: IndexUnits, whitener: Array, unit: int, rows: Array) -> Spectra:
    """A cluster touches few of a sparse design's columns, so only those are decomposed."""
    block = units.design.block(rows)
    gram = block.gram(units.stiffness[None, rows])[0]
    used = np.flatnonzero(gram.diagonal())
    size = np.sqrt(gram.diagonal()[used])
    values, axes = np.linalg.eigh(gram[np.ix_(used, used)] / size / size[:, None])
    real = values > 1e-13
    factor = (whitener[:, used] * size) @ (axes[:, real] * np.sqrt(values[real]))
    return from_factors(np.array([unit]), block.back(units.residual[None, rows]) @ whitener.T, factor[None])


def from_factors(units: Array, scores: Array, factors: Array) -> Spectra:
    """The eigenpairs of ``z z'`` from those of the smaller ``z'z``."""
    values, turns = np.linalg.eigh(factors.mT @ factors)
    real = values > 1e-14
    return Spectra(
        units, scores, values * real, factors @ turns * (real / np.sqrt(np.where(real, values, 1)))[:, None, :]
    )

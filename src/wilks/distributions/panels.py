"""Integrals of a density that is smooth between some edges."""

from __future__ import annotations

import functools

import numpy as np

from wilks.core.arrays import Array
from wilks.distributions.stable import Tails, from_probabilities

_legendre = functools.cache(np.polynomial.legendre.leggauss)


def gauss(edges: Array, order: int) -> tuple[Array, Array]:
    """The nodes and weights of Gauss's rule on each panel in turn, along the last axis."""
    (nodes, weights), half = _legendre(order), np.diff(edges)[..., None] / 2
    shape = (*edges.shape[:-1], (edges.shape[-1] - 1) * order)
    return (edges[..., :-1, None] + half * (1 + nodes)).reshape(shape), (half * weights).reshape(shape)


def by_panel(terms: Array, order: int) -> Array:
    """The sum over each panel's nodes."""
    return terms.reshape(*terms.shape[:-1], terms.shape[-1] // order, order).sum(-1)


def panel_tails(areas: Array, k: Array, part: Array, at_end: Array) -> Tails:
    """At points that have the area ``part`` below them in panel ``k``. Each tail is added up from its own end."""
    before, after = np.cumsum(areas, -1) - areas, np.cumsum(areas[..., ::-1], -1)[..., ::-1]
    place, lead = np.broadcast_to(k, part.shape)[..., None], (None,) * (part.ndim + 1 - areas.ndim)
    p, q = (np.take_along_axis(sums[lead], place, -1)[..., 0] for sums in (before, after))
    below, above = p + part, np.where(at_end, 0.0, np.maximum(q - part, 0))
    return from_probabilities(below / after[..., 0], above / after[..., 0])

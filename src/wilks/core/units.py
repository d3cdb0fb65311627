"""Each row's share of the score and the curvature at one point, which is all that a sandwich needs."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn

from wilks.core.arrays import Array, Rows, added
from wilks.core.design import Design
from wilks.errors import NotInMemory


@dataclass(frozen=True)
class IndexUnits:
    """Rows with score ``rᵢ xᵢ`` and curvature ``kᵢ xᵢ xᵢ'``, where no ``kᵢ`` is negative."""

    design: Design
    residual: Array  # r
    stiffness: Array  # k
    #: The first two derivatives of k along the index, for some rows. None where k is constant.
    drift: Callable[[Rows], tuple[Array, Array]] | None = None

    @property
    def drifts(self) -> bool:
        """Whether k changes with the index."""
        return self.drift is not None

    def total(self, work: Callable[[IndexUnits], list[Any]]) -> list[Any]:
        """Some sums over the rows."""
        return work(self)


class Part(NamedTuple):
    """Some of the rows: how many come before them, how often each occurs, and their clusters."""

    units: IndexUnits
    first: int
    copies: Array
    cluster: Array | None


@dataclass(frozen=True)
class PartUnits:
    """The same kind of rows, in parts that are never in memory together. ``map`` runs a function on each."""

    map: Callable[[Callable[[Part], Any]], Iterator[Any]]
    n: int
    p: int
    drifts: bool

    def total(self, work: Callable[[IndexUnits], list[Any]]) -> list[Any]:
        """Some sums over the rows."""
        return functools.reduce(added, self.map(lambda part: work(part.units)))

    @property
    def blocks(self) -> NoReturn:
        """No method can walk through the rows itself."""
        raise NotInMemory

    derivatives = threads = compiled = narrow = blocks


@dataclass(frozen=True)
class GeneralUnits:
    """Rows with any curvature, computed a block at a time: ``derivatives`` gives (m, p) and (m, p, p)."""

    blocks: list[slice]
    derivatives: Callable[[Any], tuple[Array, Array]]
    threads: bool = False
    #: If that pays: compiles a function of a block's derivatives and of a whitener, and runs it on every block. The
    #: function returns a mask of rows and some sums, and this the numbers of those rows and the totals.
    compiled: Callable[[Callable[..., Any], Array], list[Array]] | None = None
    #: If each row's curvature has a low rank q: its (m, q) scores and (m, q, q) curvatures in just q indices, and the
    #: slopes of those indices, as (p, q) for a whole block or (m, p, q).
    narrow: Callable[[slice], tuple[Array, Array, Array]] | None = None

    @classmethod
    def of_indices(cls, blocks: list[slice], narrow: Callable[[slice], tuple[Array, Array, Array]]) -> GeneralUnits:
        """Rows that depend on θ through a few linear indices."""
        return cls(blocks, lambda rows: widened(*narrow(rows)), narrow=narrow)


def widened(scores: Array, curvature: Array, slopes: Array) -> tuple[Array, Array]:
    """Derivatives in some indices as derivatives in the coordinates, given the indices' slopes in those."""
    return (slopes @ scores[..., None])[..., 0], slopes @ curvature @ slopes.mT


Units = IndexUnits | PartUnits | GeneralUnits

"""Each row's share of the score and the curvature at one point, which is all that a sandwich needs."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from wilks.core.arrays import Array, Rows
from wilks.core.design import Design


@dataclass(frozen=True)
class IndexUnits:
    """Rows with score ``rᵢ xᵢ`` and curvature ``kᵢ xᵢ xᵢ'``, where no ``kᵢ`` is negative."""

    design: Design
    residual: Array  # r
    stiffness: Array  # k
    #: The first two derivatives of k along the index, for some rows. None where k is constant.
    drift: Callable[[Rows], tuple[Array, Array]] | None = None


@dataclass(frozen=True)
class GeneralUnits:
    """Rows with any curvature, computed a block at a time: ``derivatives`` gives (m, p) and (m, p, p)."""

    blocks: list[slice]
    derivatives: Callable[[slice], tuple[Array, Array]]
    threads: bool = False


Units = IndexUnits | GeneralUnits

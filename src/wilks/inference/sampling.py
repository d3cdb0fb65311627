"""Which rows are independent of which."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from wilks.core.arrays import Array
from wilks.errors import NotInMemory, RowNames


@dataclass(frozen=True)
class Sampling:
    """How rows form independent units. By default each row is one."""

    n: int
    #: How many identical rows each one stands for.
    frequency: Array | None = None
    #: Each row's cluster, numbered from 0, and the clusters' names.
    cluster: Array | None = None
    cluster_names: Sequence[object] = ()
    #: Each row's place in time, numbered from 0. Rows near each other may be dependent.
    serial: Array | None = None
    row_names: RowNames = RowNames()  # noqa: RUF009 (immutable)
    #: If the rows are not in memory, their number with repeats. ``cluster`` is then empty, and only says that they
    #: have some.
    total: int | None = None

    @property
    def rows(self) -> int:
        """The number of rows, with repeats."""
        return self.total or (self.n if self.frequency is None else int(self.frequency.sum()))

    @property
    def units(self) -> int:
        """The number of independent units."""
        return self.rows if self.cluster is None else len(self.cluster_names)

    @property
    def dependent(self) -> bool:
        """Whether the user declared that rows depend on each other."""
        return self.cluster is not None or self.serial is not None

    def copies(self) -> Array:
        """For each distinct unit, how many times it occurs."""
        if self.cluster is not None:
            return np.ones(self.units)
        if self.total:
            raise NotInMemory
        return np.ones(self.n) if self.frequency is None else self.frequency

    def without(self, units: Array) -> Array:
        """Row weights, (len(units), n), that leave out one copy of each of these units in turn."""
        if self.total:
            raise NotInMemory
        member = np.arange(self.n) if self.cluster is None else self.cluster
        return 1 - (member == units[:, None]) / self.copies()[units, None]

    def describe(self, unit: int) -> str:
        """A unit as the user knows it."""
        if self.cluster is not None:
            return f"cluster {str(self.cluster_names[unit])!r}"
        return self.row_names(unit)

"""Which rows of a user's function depend on which nuisance parameters, found from its values alone."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from wilks.core.arrays import Array
from wilks.errors import WilksError

MOST_COLOURS, MOST_CELLS, MOST_LINKED = 200, 30_000_000, 10_000


class Dependence:
    """Parameters of one colour share no row, so one call can move them all (Curtis, Powell and Reid 1974)."""

    def __init__(self, pattern: Any) -> None:
        self.pattern = pattern = sparse.csr_array(pattern, dtype=bool)
        n, self.size = pattern.shape
        self.colour = _colours(pattern)
        #: (colours, rows): the parameter of each colour on which each row depends, or -1.
        self.owner = np.full((self.colour.max() + 1, n), -1)
        rows, columns = pattern.nonzero()
        self.owner[self.colour[columns], rows] = columns
        self.owned, self.counts = self.owner >= 0, np.bincount(columns, minlength=self.size)

    def sums(self, values: Array) -> Array:
        """For each parameter, the sum over its rows of values that are (colours, rows) or (rows,)."""
        return np.bincount(self.owner[self.owned], np.broadcast_to(values, self.owner.shape)[self.owned], self.size)

    def groups(self) -> tuple[Array, Array]:
        """The group of each parameter and of each row. No row links two groups, and a row without any is its own."""
        rows, columns = self.pattern.nonzero()
        size = sum(self.pattern.shape)
        links = sparse.coo_array((np.ones(len(rows), bool), (columns, self.size + rows)), (size, size))
        labels = connected_components(links, directed=False)[1]
        if (linked := np.bincount(labels[: self.size]).max()) > MOST_LINKED:
            raise WilksError(
                f"The rows link {linked:,} nuisance parameters together, and the limit is {MOST_LINKED:,}. Use fewer."
            )
        return labels[: self.size], labels[self.size :]


def detect(function: Callable[[Array], Array], here: Array, there: Array) -> Dependence:
    """Halve blocks of parameters until each is alone, and see which rows change as each half moves ``there``."""
    base, size = function(here), 1 << max(len(here) - 1, 1).bit_length()
    found = Dependence(np.ones((len(base), 1), bool))
    while size := size // 2:
        block, rows, columns = np.arange(len(here)) // size, [], []
        for colour, owner in enumerate(found.owner):
            for half in (0, 1):
                moved = (found.colour[block // 2] == colour) & (block % 2 == half)
                rows.append(np.flatnonzero((function(np.where(moved, there, here)) != base) & (owner >= 0)))
                columns.append(np.minimum(2 * owner[rows[-1]] + half, block[-1]))
        places = np.concatenate(rows), np.concatenate(columns)
        found = Dependence(sparse.coo_array((np.ones(len(places[0]), bool), places), (len(base), block[-1] + 1)))
    return found


def _colours(pattern: Any) -> Array:
    n, size = pattern.shape
    colour, most = np.zeros(size, int), min(MOST_COLOURS, max(MOST_CELLS // n, 4))
    if 1 < (width := np.diff(pattern.indptr).max()) <= most:
        links, colour[:] = sparse.csr_array(pattern.T @ pattern), -1
        for k, (first, last) in enumerate(zip(links.indptr, links.indptr[1:])):
            taken = set(colour[links.indices[first:last]].tolist())
            colour[k] = next(c for c in range(len(taken) + 1) if c not in taken)
    if max(width, colour.max() + 1) > most:
        raise WilksError(
            f"More than {most} nuisance parameters meet in the same rows. Let each row depend on a few: index them, "
            "or use B-splines, and leave out any penalty or centring over them all. They need not be identified."
        )
    return colour

"""The sandwich's sums where the rows lie in parts. Each part makes those of its own rows, and they are added."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from wilks.core.arrays import Array, added
from wilks.core.design import Design
from wilks.core.units import Part, PartUnits
from wilks.inference.row_sums import Drawn, RowSums


class PartSums(RowSums):
    """Only a sample of the rows is ever gathered, and it is the one that `RowSums` would draw."""

    def __init__(self, parts: PartUnits, whitener: Array) -> None:
        self.parts, self.whitener, self.n, self.p = parts, whitener, parts.n, parts.p

        def first_pass(part: Part) -> list[Any]:
            sums = RowSums(part.units, whitener, part.copies)
            lone = [(sums.lone_units + part.first, sums.lone_directions)]
            return [sums.raw_meat(1.0), lone, [sums.draw(part.first, thin=True)]]

        meat, lone, drawn = functools.reduce(added, parts.map(first_pass))
        self.lone_units, self.lone_directions = map(np.concatenate, zip(*lone))
        self._meats, self._samples = {1.0: meat}, {True: _joined(drawn)}

    def _each(self, work: Callable[[RowSums, int], Any]) -> Iterator[Any]:
        """One pass, with each part's sums and how many rows come before it.

        Leverages are found again each time, since to keep them would take memory for every row.
        """
        whitener = self.whitener  # workers are sent this alone, and not the samples
        return self.parts.map(lambda part: work(RowSums(part.units, whitener, part.copies, meat=False), part.first))

    def raw_meat(self, power: float) -> Array:
        if power not in self._meats:
            self._meats[power] = sum(self._each(lambda sums, _: sums.raw_meat(power)), np.zeros(()))
        return self._meats[power]

    def cubes(self, directions: Array) -> Array:
        return sum(self._each(lambda sums, _: sums.cubes(directions)), np.zeros(len(directions)))

    def draw(self, first: int = 0, *, thin: bool) -> Drawn:
        return _joined(list(self._each(lambda sums, before: sums.draw(first + before, thin=thin))))


def _joined(parts: Sequence[Drawn]) -> Drawn:
    blocks = [part.design.block(slice(0, part.design.n)) for part in parts]
    sparse = None
    if blocks[0].sparse is not None:
        from scipy.sparse import vstack

        sparse = vstack([block.sparse for block in blocks], format="csr")
    design = Design.of(np.hstack([block.dense for block in blocks]), sparse)
    return Drawn(design, *(np.concatenate(field, axis=-1) for field in list(zip(*parts))[1:]))

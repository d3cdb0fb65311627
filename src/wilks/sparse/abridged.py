"""A table that prints only the rows that matter."""

from __future__ import annotations

from dataclasses import dataclass, replace

from wilks.display.summary import Summary


@dataclass(frozen=True, repr=False)
class Abridged(Summary):
    """A summary that exports every row, and prints those that are named in ``shown``."""

    shown: frozenset[str] = frozenset()
    #: Says what was left out.
    omitted: str = ""

    def footing(self) -> list[str]:
        return [*super().footing(), *filter(None, [self.omitted])]

    def _printed(self) -> Summary:
        rows = [k for k, found in enumerate(self.sets) if found.name in self.shown]
        return replace(self, sets=tuple(self.sets[k] for k in rows), p_values=tuple(self.p_values[k] for k in rows))

    def __repr__(self) -> str:
        return Summary.__repr__(self._printed())

    def _repr_html_(self) -> str:
        return Summary._repr_html_(self._printed())

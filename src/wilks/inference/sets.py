"""Confidence sets, and how each of their ends came about."""

from __future__ import annotations

import enum
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from wilks.core.arrays import Array
from wilks.core.plain import plain


class End(enum.Enum):
    """Why a confidence set stops where it does."""

    FOUND = "the set ends here"
    AT_BOUND = "the set reaches the edge of the parameter space"
    OPEN = "the data set no limit on this side"
    FAILED = "a fit failed before the end was found"


class Ends(NamedTuple):
    """The hulls of m sets."""

    values: Array  # (m, 2); NaN for an end that failed
    kinds: Array  # (m, 2), of End
    gaps: Array  # (m, 2): an open interval missing from the middle of the hull, or NaN

    @classmethod
    def failed(cls, m: int) -> Ends:
        """Ends that are yet to be found."""
        return cls(np.full((m, 2), np.nan), np.full((m, 2), End.FAILED), np.full((m, 2), np.nan))

    def put(self, which: Array, other: Ends) -> None:
        """Fill in some rows."""
        for field, new in zip(self, other):
            field[which] = new

    def pieces(self, row: int) -> tuple[tuple[float, float], ...]:
        """One set as intervals."""
        (low, high), (left, right) = self.values[row].tolist(), self.gaps[row].tolist()
        return ((low, high),) if math.isnan(left) else ((low, left), (right, high))


@dataclass(frozen=True)
class ConfidenceSet:
    """The values that the data allow: an interval, a half-line, several pieces, or nothing.

    ``lower`` and ``upper`` are the ends of its hull. An end that a failed fit left unknown is NaN, and
    ``ends`` says so. ``value in it`` tests membership, and ``lower, upper = it`` unpacks the hull.
    """

    name: str
    estimate: float
    pieces: tuple[tuple[float, float], ...]
    ends: tuple[End, End]
    level: float
    method: str
    #: "exact", "asymptotic" or "heuristic", then for which target and on what condition.
    guarantee: str
    #: Why this method was used, if the choice was automatic.
    reason: str = ""
    se: float = math.nan
    df: float = math.nan
    notes: tuple[str, ...] = ()

    @property
    def lower(self) -> float:
        """The least value in the set."""
        return self.pieces[0][0] if self.pieces else math.nan

    @property
    def upper(self) -> float:
        """The greatest value in the set."""
        return self.pieces[-1][1] if self.pieces else math.nan

    def __contains__(self, value: float) -> bool:
        return any(low <= value <= high for low, high in self.pieces)

    def __iter__(self) -> Any:
        return iter((self.lower, self.upper))

    def to_dict(self) -> dict[str, Any]:
        """Plain values for JSON. A number that is infinite or unknown is None, and ``ends`` says which."""
        names = ("name", "estimate", "se", "df", "lower", "upper", "pieces", "level", "method", "reason", "guarantee")
        ends = [end.name.lower() for end in self.ends]
        return plain({name: getattr(self, name) for name in names} | {"ends": ends, "notes": self.notes})

    def spelled(self, digits: int = 6) -> str:
        """The set in interval notation."""

        def piece(low: float, high: float) -> str:
            first, last = (f"{end:.{digits}g}" if not math.isnan(end) else "unknown" for end in (low, high))
            return f"{'(' if math.isinf(low) else '['}{first}, {last}{')' if math.isinf(high) else ']'}"

        return " U ".join(piece(*ends) for ends in self.pieces) or "empty"

    def __repr__(self) -> str:
        width = self.upper - self.lower
        fine = 0 < width < abs(self.estimate) < math.inf
        digits = max(6, 3 + math.ceil(math.log10(abs(self.estimate) / width))) if fine else 6
        why = f", because {self.reason}" if self.reason else ""
        head = f"{self.name} = {self.estimate:.{digits}g}, {100 * self.level:g}% interval {self.spelled(digits)}"
        return "\n".join(
            [
                head,
                f"  method: {self.method}{why}",
                f"  guarantee: {self.guarantee}",
                *(f"  note: {n}" for n in self.notes),
            ]
        )

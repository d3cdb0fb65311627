"""The places in a distribution that take a value, and what each means to a fit."""

from __future__ import annotations

import enum
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from wilks.distributions.parameter import Formula, Value, number
from wilks.errors import WilksError, unknown


class Role(enum.Enum):
    """What a fit must know of a parameter, beyond its range."""

    OTHER = enum.auto()
    #: The place of a peak, and its width in the data's units.
    CENTRE = enum.auto()
    WIDTH = enum.auto()
    #: A width as a share of the data's size; one over that; and one over its square.
    RELATIVE_WIDTH = enum.auto()
    SHARPNESS = enum.auto()
    PRECISION = enum.auto()
    #: The lower and upper ends of the support.
    FIRST = enum.auto()
    LAST = enum.auto()
    #: The distribution has a proper limit as this goes to infinity.
    ENDLESS = enum.auto()
    #: One of several that add up to one, and an expected number of events.
    SHARE = enum.auto()
    YIELD = enum.auto()
    #: One of many that only describe a curve, and are left out of tables.
    NUISANCE = enum.auto()


class Slot(NamedTuple):
    """A parameter's place."""

    lower: float = -np.inf
    upper: float = np.inf
    role: Role = Role.OTHER
    #: Whether the bounds themselves are possible values.
    closed: bool = False
    value: Value = None
    #: For a share, its place among those that it adds up with.
    rank: int = 0

    def holding(self, value: Any, what: str) -> Slot:
        """The slot with the user's value in it, once that is checked."""
        if value is None or isinstance(value, Formula):
            return self._replace(value=value)
        if not isinstance(value, int | float | np.number | np.ndarray) or np.ndim(value):
            raise WilksError(f"{what} takes one number, a wilks.Parameter or nothing; got {type(value).__name__}.")
        value = number(value, what)
        if not (self.lower <= value <= self.upper if self.closed else self.lower < value < self.upper):
            low, high = ("at least", "at most") if self.closed else ("above", "below")
            rule = f"{low} {self.lower:g}" if value <= self.lower else f"{high} {self.upper:g}"
            raise WilksError(f"{what} must be {rule}, but it is {value:g}. Leave it out to have it fitted.")
        return self._replace(value=value)

    def narrowed(self) -> Slot:
        """The slot within the bounds that the user gave its parameter."""
        low, high = getattr(self.value, "bounds", None) or (self.lower, self.upper)
        return self._replace(lower=max(self.lower, low), upper=min(self.upper, high))

    def floored(self, gap: Any, relative_gap: float) -> tuple[float, float]:
        """Bounds that keep a distribution as wide as the rounding of values whose least distance is ``gap``."""
        relative = relative_gap / np.sqrt(12)
        if self.role is Role.WIDTH and not self.closed:
            return gap / np.sqrt(12), self.upper
        if self.role is Role.RELATIVE_WIDTH:
            return relative, self.upper
        power = {Role.SHARPNESS: 1, Role.PRECISION: 2}.get(self.role)
        return self.lower, relative**-power if power else self.upper


REAL, POSITIVE = Slot(), Slot(0.0)
CENTRE, WIDTH = Slot(role=Role.CENTRE), Slot(0.0, role=Role.WIDTH)
ENDLESS = Slot(0.0, role=Role.ENDLESS)
YIELD = Slot(0.0, role=Role.YIELD, closed=True)


def named_slots(**slots: Slot) -> Mapping[str, Slot]:
    """The layout of a class of distributions."""
    return MappingProxyType(slots)


def shares(names: list[str]) -> dict[str, Slot]:
    """Slots that add up to one."""
    return {name: Slot(0.0, 1.0, Role.SHARE, True, rank=k) for k, name in enumerate(names)}


def filled(slots: dict[str, Slot], values: Any, what: str) -> dict[str, Slot]:
    """Slots with the user's values, given in order or by name. A lone share that is left out takes what remains."""
    if values is not None and not isinstance(values, Mapping):
        if not hasattr(values, "__len__") or len(values) != len(slots):
            raise WilksError(f"{what} take {len(slots)} values in order, or a dict of some by name; got {values!r}.")
        values = dict(zip(slots, values))
    for name in values or ():
        if name not in slots:
            raise unknown("component", name, slots)
    found = {name: slot.holding((values or {}).get(name), f"In {what}, {name}") for name, slot in slots.items()}
    if next(iter(slots.values())).role is not Role.SHARE:
        return found
    free = [name for name, slot in found.items() if not isinstance(slot.value, float)]
    left = 1 - sum(slot.value for slot in found.values() if isinstance(slot.value, float))
    if left <= 0 if free else abs(left) > 1e-9:
        raise WilksError(f"{what} must add up to one, but those given add up to {1 - left:g}.")
    return found | {name: found[name]._replace(value=float(left)) for name in free if len(free) == 1}

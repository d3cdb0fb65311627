"""The free parameters of one or more distributions: their names and bounds, and the slots that they fill."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from wilks.core.arrays import Array
from wilks.core.parameters import Parameters
from wilks.distributions.base import Distribution
from wilks.distributions.parameter import Formula, Parameter, Reciprocal
from wilks.distributions.slots import Role, Slot
from wilks.errors import WilksError, listing, unknown


class Layout:
    """Each distribution is under a key, which begins the names of its parameters. A lone one has the key ''."""

    def __init__(self, models: Mapping[str, Distribution]) -> None:
        self.models = models
        #: For each key and slot, a number or what gives it.
        self.inputs: dict[str, list[Any]] = {
            key: [_input(slot) for slot in model.slots.values()] for key, model in models.items()
        }
        labels: dict[Any, str] = {}
        for key, name, _, value in self._places():
            if isinstance(value, Parameter):
                labels.setdefault(value, f"{key}.{name}" if key else name)
        alike: dict[Any, list[Parameter]] = {}
        for _, name, _, value in self._places():
            for parameter in value.parameters() if isinstance(value, Formula) else ():
                if not (parameter.name or parameter in labels):
                    raise WilksError(f"A Parameter in the arithmetic for {name!r} needs a name: Parameter('strength').")
                alike.setdefault(parameter.name or parameter, []).append(parameter)
        last = {
            v.name or v for *_, slot, v in self._places() if slot.role is Role.NUISANCE and isinstance(v, Parameter)
        }
        alike = dict(sorted(alike.items(), key=lambda item: item[0] in last))
        #: How many of the last parameters are left out of tables.
        self.hidden = len(last) * (len(last) < len(alike))
        self.names = tuple(key if isinstance(key, str) else labels[key] for key in alike)
        if not self.names:
            raise WilksError(
                "There is nothing to fit: every parameter has a value, or takes one from the window. Leave out those "
                "to be found, or count the events with dist.Extended."
            )
        if repeated := {name for name in self.names if self.names.count(name) > 1}:
            raise WilksError(f"Two parameters would be named {listing(sorted(repeated))}. Give one another name.")
        self._index = {parameter: k for k, same in enumerate(alike.values()) for parameter in same}
        self.inverted = tuple(k for parameter, k in self._index.items() if isinstance(parameter, Reciprocal))
        given, bounds, measured = (
            [_agreed(name, same, what) for name, same in zip(self.names, alike.values())]
            for what in ("start", "bounds", "measured")
        )
        #: Each outside measurement and one over its error; zeros where there is none.
        self.measured, self.outside = np.array([(m[0], 1 / m[1]) if m else (0.0, 0.0) for m in measured]).T
        self.lower, self.upper = np.array([ends or (-np.inf, np.inf) for ends in bounds]).T
        self._bound([ends is not None for ends in bounds])
        #: The start values that the user gave or measured; NaN for the rest.
        self.given = np.array([s if s is not None else m[0] if m else np.nan for s, m in zip(given, measured)])
        for name, start, low, high in zip(self.names, given, self.lower, self.upper):
            if not (low < high and (start is None or low <= start <= high)):
                raise WilksError(f"{name!r} must lie between {low:g} and {high:g}. Check its start and bounds.")
        self.given = self._inside(self.given)
        self.groups = list(self._groups())

    @property
    def said(self) -> bool:
        """Whether the user gave any Parameter."""
        return any(isinstance(slot.value, Formula) for _, _, slot, _ in self._places())

    def _places(self) -> Iterator[tuple[str, str, Slot, Any]]:
        for key, model in self.models.items():
            for (name, slot), value in zip(model.slots.items(), self.inputs[key]):
                yield key, name, slot, value

    def direct(self, key: str) -> Iterator[tuple[int, Slot]]:
        """The slots that a parameter fills by itself, each with that parameter's number."""
        for slot, value in zip(self.models[key].slots.values(), self.inputs[key]):
            if isinstance(value, Parameter):
                yield self._index[value], slot

    def used(self, inputs: Sequence[Any]) -> set[int]:
        """The parameters behind some inputs."""
        return {self._index[p] for value in inputs if isinstance(value, Formula) for p in value.parameters()}

    def matched(self, mine: Any, theirs: Any, other: Layout) -> Iterator[tuple[int, float | str]]:
        """For one slot, each parameter of the other layout with the number or name here that stands for it; or -1."""
        if isinstance(theirs, Parameter) and type(mine) is not Formula:
            yield other._index[theirs], self.names[self._index[mine]] if isinstance(mine, Parameter) else float(mine)
        elif type(mine) is type(theirs) is Formula and mine.operation is theirs.operation:
            for pair in zip(mine.arguments, theirs.arguments):
                yield from self.matched(*pair, other)
        elif isinstance(mine, Formula) or isinstance(theirs, Formula) or mine != theirs:
            yield -1, ""

    def _bound(self, told: list[bool]) -> None:
        for _, _, slot, value in self._places():
            for k in self.used([value]):
                if isinstance(value, Reciprocal):
                    continue
                if isinstance(value, Parameter) and not (told[k] and slot.role is Role.YIELD):
                    self.lower[k], self.upper[k] = max(self.lower[k], slot.lower), min(self.upper[k], slot.upper)
                elif slot.lower == 0 and not told[k] and self._scales(value, k):
                    self.lower[k] = max(self.lower[k], 0.0)

    def _scales(self, value: Formula, k: int) -> bool:
        """Whether parameter k is a factor of the value."""
        with np.errstate(all="ignore"):
            below, zero, above = value.value(lambda p: np.array([-0.5, 0, 0.5]) if self._index[p] == k else 0.7)
        return bool(below < zero == 0 < above)

    def _groups(self) -> Iterator[tuple[list[int], list[int], float]]:
        """For each set of shares: its parameters, those that are in no other slot, and what they add up to."""
        sets: list[list[tuple[str, Any]]] = []
        for _, name, slot, value in self._places():
            if slot.role is Role.SHARE:
                sets += [[]] * (not slot.rank)
                sets[-1].append((name, value))
        everything = [k for inputs in self.inputs.values() for value in inputs for k in self.used([value])]
        for members in sets:
            if not (free := [value for _, value in members if isinstance(value, Formula)]):
                continue
            places = [self._index[value] for value in free if isinstance(value, Parameter)]
            if len(places) < len(free) or not (alone := [k for k in places if everything.count(k) == 1]):
                raise WilksError(
                    f"{listing(name for name, _ in members)} add up to one. Use numbers and plain Parameters for them, "
                    "and leave at least one out."
                )
            yield places, alone, 1 - sum(value for _, value in members if isinstance(value, float))

    def values(self, key: str, named: Sequence[Any] | Array) -> list[Any]:
        """What is in each slot, given the parameters."""
        return self.given_by(self.inputs[key], named)

    def given_by(self, inputs: Sequence[Any], named: Sequence[Any] | Array) -> list[Any]:
        """The same for some of the slots."""
        return [
            value.value(lambda p: named[self._index[p]]) if isinstance(value, Formula) else np.float64(value)
            for value in inputs
        ]

    def known(self, key: str, named: Array) -> list[Any]:
        """The same, from parameters of which some are NaN, with None where it is not yet known."""
        return [None if np.isnan(value) else float(value) for value in self.values(key, named)]

    def filled(self, key: str, named: Array, wanted: Array) -> Array:
        """Rows of parameters with their NaN replaced, so that the slots come near the rows ``wanted``."""
        named, direct = named.copy(), dict[int, list[Array]]()
        for value, column in zip(self.inputs[key], wanted.T):
            if isinstance(value, Parameter):
                direct.setdefault(self._index[value], []).append(
                    1 / column if isinstance(value, Reciprocal) else column
                )
        for k, columns in direct.items():
            named[:, k] = np.where(np.isnan(named[:, k]), sum(columns) / len(columns), named[:, k])
        for value, column in zip(self.inputs[key], wanted.T):
            if not isinstance(value, Parameter) and (ks := [k for k in self.used([value]) if np.isnan(named[0, k])]):
                named[:, ks] = np.clip(1.0, self.lower[ks], self.upper[ks])
                self._solve(value, named, min(ks), column)
        return named

    def _solve(self, value: Formula, named: Array, k: int, goal: Array) -> None:
        """Newton's method in parameter k, in place."""
        for _ in range(30):
            here, step = named[:, k].copy(), 1e-6 * (np.abs(named[:, k]) + 1e-6)
            first, second = (
                value.value(lambda p, trial=trial: trial if self._index[p] == k else named[:, self._index[p]])  # type: ignore[misc]
                for trial in (here, here + step)
            )
            move = np.nan_to_num((goal - first) * step / (second - first), posinf=0, neginf=0)
            named[:, k] = here + (move if value.operation is not np.exp else np.clip(move, -3, 3))
            if (np.abs(move) < 1e3 * step).all():
                break

    def _inside(self, named: Array) -> Array:
        """Values within their bounds, and off those that they had passed."""
        width = np.where(np.isfinite(self.upper - self.lower), self.upper - self.lower, np.abs(named))
        with np.errstate(invalid="ignore"):
            named = np.where(named < self.lower, self.lower + 0.01 * width, named)
            return np.where(named > self.upper, self.upper - 0.01 * width, named)

    def feasible(self, named: Array, least: float = 1e-6) -> Array:
        """Rows of parameters made finite and put within their bounds, with each set of shares adding up."""
        named = self._inside(np.where(np.isfinite(named), named, 1.0))
        for places, _, total in self.groups:
            named[:, places] = np.maximum(named[:, places], least)
            named[:, places] *= total / named[:, places].sum(1, keepdims=True)
        return named

    def refilled(self, key: str, named: Array, wanted: Array) -> Array:
        """The parameters, changed so that one distribution's slots come near ``wanted``."""
        found = named.copy()
        found[[k for k, _ in self.direct(key)]] = np.nan
        return self.filled(key, found[None], wanted[None])[0]

    def relabelled(self, key: str, named: Array, reordered: Callable[[Array], Array]) -> Array:
        """The parameters after the slots' values are put in another order, unless that would change the fit."""
        values = np.array(self.values(key, named))
        if ((wanted := reordered(values)) == values).all():
            return named
        found = self.refilled(key, named, wanted)
        return found if np.allclose(self.values(key, found), wanted, 1e-12, 0) else named

    def parameters(self, near: Array) -> Parameters:
        """Of each set of shares, the largest at ``near`` follows from the others, since its bound is only a wall."""
        origin, basis, dependent = np.zeros(len(near)), np.eye(len(near)), []
        for places, alone, total in self.groups:
            last = alone[int(np.argmax(near[alone]))]
            origin[last], basis[last] = total, -np.bincount(places, minlength=len(near))
            dependent.append(last)
        basis = np.delete(basis, dependent, 1)
        return Parameters(
            self.names, origin, basis, self.lower, self.upper, tuple(dependent), self.hidden, self.inverted
        )

    def measuring(self, named: Array, rng: np.random.Generator) -> Array:
        """Outside measurements drawn about these values."""
        return named + rng.normal(size=len(named)) / np.where(self.outside, self.outside, 1.0)

    def remeasured(self, named: Array) -> Mapping[str, Distribution]:
        """The models with each outside measurement at its value among these."""
        if not self.outside.any():
            return self.models
        copies = {}
        for parameter, k in self._index.items():
            copies[id(parameter)] = other = copy.copy(parameter)
            other.measured = parameter.measured and (named[k], parameter.measured[1])
        return {
            key: model.at(copy.deepcopy([slot.value for slot in model.slots.values()], dict(copies)))
            for key, model in self.models.items()
        }

    def freeing(self, name: str, named: Array) -> tuple[dict[str, Distribution], float | None]:
        """The models with one slot free, and the width of the peak whose centre that is."""
        models, width, labels = dict(self.models), None, []
        for key, model in self.models.items():
            slots = list(model.slots.values())
            for j, label in enumerate(f"{key}.{inner}" if key else inner for inner in model.slots):
                labels.append(label)
                if name in (label, getattr(slots[j].value, "name", None)):
                    if isinstance(slots[j].value, float):
                        models[key] = model.at([None if i == j else slot.value for i, slot in enumerate(slots)])
                    width = float(self.values(key, named)[j + 1]) if slots[j].role is Role.CENTRE else width
        if name not in (*labels, *self.names):
            raise unknown("parameter", name, labels)
        return models, width

    @functools.cached_property
    def _first_users(self) -> dict[int, str]:
        return {k: key for key in reversed(self.inputs) for k in self.used(self.inputs[key])}

    def constraint(self, key: str, named: Sequence[Any] | Array) -> Any:
        """The log-likelihood of the outside measurements of the parameters that one distribution is first to use."""
        return sum(
            -0.5 * ((named[k] - self.measured[k]) * self.outside[k]) ** 2 + np.log(self.outside[k] / np.sqrt(2 * np.pi))
            for k in np.flatnonzero(self.outside).tolist()
            if self._first_users[k] == key
        )

    def never_zero(self) -> dict[str, str]:
        """The parameters that have no test against zero, and why not."""
        found = {}
        for key, model in self.models.items():
            for k, slot in self.direct(key):
                if slot.role is Role.CENTRE and model.compound and not model.window[0] <= 0 <= model.window[1]:
                    found[self.names[k]] = "a peak there would be outside the window"
                if slot.lower == 0 and not slot.closed:
                    found[self.names[k]] = "zero is not a possible value"
        for name, lost in self.orphans.items():
            found[name] = (
                f"at zero {listing(lost)} cannot be identified, and the test has no chi-square distribution. Fix them, "
                "use significance() with scan=, or use method='universal'"
            )
        return found

    @functools.cached_property
    def orphans(self) -> dict[str, list[str]]:
        """For each parameter that scales a component, those that mean nothing once it is zero."""
        found, scaling = {}, [value for _, _, slot, value in self._places() if slot.role in (Role.SHARE, Role.YIELD)]
        for k in self.used(scaling):
            named = np.where(np.arange(len(self.names)) == k, 0.0, 0.7)
            left = {j for key, model in self.models.items() for j in self._alive(model, self.inputs[key], named)}
            if lost := [other for j, other in enumerate(self.names) if j not in left and not self.outside[j]]:
                found[self.names[k]] = lost
        return found

    def _alive(self, model: Distribution, inputs: Sequence[Any], named: Array) -> set[int]:
        """The parameters that still matter at these values."""
        found = self.used(inputs[: len(model.own)])
        for k, (part, values) in enumerate(model.split(inputs)):
            share = inputs[k] if model.compound else None
            with np.errstate(all="ignore"):
                gone = isinstance(share, Formula) and share.value(lambda p: named[self._index[p]]) == 0
            found |= set() if gone else self._alive(part, values, named)
        return found


def _input(slot: Slot) -> Any:
    if slot.value is not None:
        return slot.value
    return Reciprocal(bounds=(0, 1 / slot.lower if slot.lower else None)) if slot.role is Role.ENDLESS else Parameter()


def _agreed(name: str, same: list[Parameter], what: str) -> Any:
    said = {getattr(parameter, what) for parameter in same} - {None}
    if len(said) > 1:
        raise WilksError(f"{name!r} is given different values of {what}=, {listing(sorted(said))}. Say it once.")
    return said.pop() if said else None

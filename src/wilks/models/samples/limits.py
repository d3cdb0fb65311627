"""The bounds that the data put on a distribution's parameters, and what it means to end on one."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from wilks.core.arrays import Array
from wilks.core.diagnosis import failed
from wilks.core.optimum import Optimum
from wilks.core.parameters import Parameters
from wilks.distributions.layout import Layout
from wilks.distributions.slots import Role
from wilks.errors import Note, listing
from wilks.models.samples.channel import Channel


class MovingEnd(NamedTuple):
    """An end of the support that depends on parameters, and lies near the data."""

    #: The cdf leaves it as the distance to this power. Under 1 the density is unbounded there, and up to 2 the
    #: estimate is not normal (Smith 1985).
    power: float
    nearest: float
    #: Whether it has all but reached that value.
    touching: bool
    names: list[str]

    @property
    def pole(self) -> bool:
        """Whether the likelihood can grow without limit here."""
        return self.power < 0.999


class Limits:
    """Floors keep a width from collapsing onto one value. Edges keep the support round the data.

    Mixtures always have floors, and with ``floors`` so does everything else. Each is a pair of rows, lower and upper.
    """

    def __init__(
        self, layout: Layout, channels: Mapping[str, Channel], *, floors: bool = False, edges: bool = True
    ) -> None:
        self.layout, self.channels = layout, channels
        self.floors, self.edges = np.full((2, 2, len(layout.names)), np.inf) * [[-1], [1]]
        #: A censored row is impossible at the edge itself, so a start keeps this far from it.
        self._margin = np.zeros(len(layout.names))
        for key, channel in channels.items():
            model, sample = channel.model, channel.sample
            mixed = model.compound and len(model.parts) > 1 and len(sample.x) > 1
            floored = (floors or mixed) and channel.histogram is None and not model.discrete
            for k, slot in layout.direct(key):
                # A yield's zero is no floor: the user's bounds can take it away.
                if floored and slot.role is not Role.YIELD:
                    self._narrow(self.floors, k, *slot.floored(sample.gap, sample.relative_gap))
                if edges and slot.role in (Role.FIRST, Role.LAST):
                    self._narrow(self.edges, k, *channel.reach(slot.role))
                    if not channel.ends_exactly(slot.role is Role.LAST):
                        self._margin[k] = 0.02 * np.ptp(sample.x) or 0.02 * np.abs(sample.x).max()

    def _narrow(self, bounds: Array, k: int, low: float, high: float) -> None:
        if self.layout.lower[k] < low < self.layout.upper[k]:
            bounds[0, k] = max(bounds[0, k], low)
        if self.layout.lower[k] < high < self.layout.upper[k]:
            bounds[1, k] = min(bounds[1, k], high)

    def applied(self, parameters: Parameters) -> Parameters:
        """The parameters within their floors."""
        lower, upper = np.maximum(parameters.lower, self.floors[0]), np.minimum(parameters.upper, self.floors[1])
        return replace(parameters, lower=lower, upper=upper)

    def box(self, parameters: Parameters) -> tuple[Array, Array]:
        """The solver's bounds. Values beyond an edge can still be tested, so it is no bound of the parameter's own."""
        own = parameters.own
        return np.maximum(parameters.lower, self.edges[0])[own], np.minimum(parameters.upper, self.edges[1])[own]

    def inside(self, named: Array) -> Array:
        """Rows of parameters moved within these bounds."""
        named = np.clip(named, self.edges[0] + self._margin, self.edges[1] - self._margin)
        return np.clip(named, np.maximum(self.floors[0], self.edges[0]), np.minimum(self.floors[1], self.edges[1]))

    def at_pole(self, named: Array, *, floors: bool) -> Array:
        """Which rows of parameters are on a floor, if that counts, or have an unbounded density at a moving end."""
        poles = np.array([any(end.pole for end in self._ends(row)) for row in named])
        return poles | (_on(self.floors, named).any(1) & floors)

    def _ends(self, named: Array) -> Iterator[MovingEnd]:
        layout = self.layout
        for key, channel in self.channels.items():
            model, x = channel.model, channel.sample.x
            if model.compound or not channel.moving_end:
                continue
            v, span = layout.values(key, named), x[-1] - x[0]
            for side, end in enumerate(model.support(*v)):
                if not channel.ends_exactly(side):
                    continue
                if not (gap := abs(end - x[-side])) < span * min(3 / np.sqrt(channel.count), 1):
                    continue
                inward = 1 - 2 * side
                distance = abs(model.inverse(*np.log([[1e-3], [0.999]])[::inward], *v)[0] - end) / 10
                near, far = model.tails(end + inward * max(distance, 1e-9 * abs(end)) * np.array([1, 2]), *v)[side]
                nudged = named + np.diag(1e-6 * np.abs(named) + 1e-300)
                moves = [model.support(*layout.values(key, row))[side] != end for row in nudged]
                if names := [name for name, moved in zip(layout.names, moves) if moved]:
                    yield MovingEnd((far - near) / np.log(2), x[-side], gap < 1e-9 * span, names)

    def _collapsed(self, named: Array) -> list[str]:
        """Widths so far under the least distance between exact values that they can hold only one."""
        gaps: dict[int, list[float]] = {}
        for key, channel in self.channels.items():
            exact = channel.events.high is None and not channel.model.discrete and len(channel.sample.x) > 1
            for k, slot in self.layout.direct(key):
                gaps.setdefault(k, []).append(channel.sample.gap if exact and slot.role is Role.WIDTH else 0.0)
        return [
            self.layout.names[k] for k, each in gaps.items() if self.layout.lower[k] == 0 < named[k] < 1e-9 * min(each)
        ]

    def explained(self, optimum: Optimum) -> Optimum:
        """A likelihood's optimum, with what its support's ends mean for it."""
        named = optimum.parameters(optimum.theta)
        ends = list(self._ends(named))
        if optimum.found and (collapsed := self._collapsed(named)):
            text = (
                f"The likelihood is unbounded: it grows without limit as {listing(collapsed)} approaches 0, so there "
                "is no estimate. Fix it, or bound it away from there."
            )
            return failed(optimum, "unbounded", text)
        for end in ends:
            if end.pole and (end.touching or not optimum.regular):
                text = (
                    f"The likelihood is unbounded: it grows without limit as the end of the support, set by "
                    f"{listing(end.names)}, approaches the value {end.nearest:.8g}, so there is no estimate. Fix "
                    f"{listing(end.names, last='or')}, or use estimator='moments'."
                )
                return failed(optimum, "unbounded", text)
        optimum = self.with_bounds(optimum)
        if optimum.found and (edged := _on(self.edges, named)).any():
            names = [name for name, on in zip(self.layout.names, edged) if on]
            text = (
                f"The support of the data depends on {listing(names)}, and the estimate lies on its edge. There is no "
                "standard error; intervals come from the profile."
            )
            optimum = replace(optimum, at_edge=optimum.at_edge | edged[optimum.parameters.own])
            return _noted(optimum, names, Note("support", text))
        if optimum.regular and not optimum.at_bound.any() and (steep := [end for end in ends if end.power <= 2]):
            text = (
                f"The support of the data depends on {listing(steep[0].names)}, and the density falls too abruptly "
                "there for standard errors. Intervals come from the profile, and are approximate."
            )
            return _noted(replace(optimum, regular=False), [], Note("support", text))
        return optimum

    def with_bounds(self, optimum: Optimum) -> Optimum:
        """The optimum, with a finding for each parameter on its floor or at infinity."""
        named = optimum.parameters(optimum.theta)
        for k in self.layout.inverted if optimum.found else ():
            name = self.layout.names[k]
            if named[k] == 0:
                text = (
                    f"There is no finite optimum: the fit keeps improving as {name!r} goes to +inf, and is that limit."
                )
                optimum = _noted(optimum, [name], Note("no_optimum", text))
            elif named[k] == self.layout.upper[k]:
                text = f"{name!r} is at its lower bound, {1 / named[k]:g}. It has no symmetric error; use its interval."
                optimum = _noted(optimum, [name], Note("at_bound", text))
        for k in np.flatnonzero(_on(self.floors, named) & optimum.found).tolist():
            text = (
                f"{self.layout.names[k]!r} is at its floor, {named[k]:.4g}, which is as narrow as the rounding of the "
                "data. It has collapsed onto one value or onto ties. Fix it, or use fewer components."
            )
            optimum = _noted(optimum, [self.layout.names[k]], Note("variance_floor", text))
        return optimum


def _on(bounds: Array, named: Array) -> Array:
    return (named <= bounds[0]) | (named >= bounds[1])


def _noted(optimum: Optimum, names: list[str], note: Note) -> Optimum:
    """With a finding in place of those that call these parameters' bounds ordinary."""
    starts = tuple(map(repr, names))
    kept = [old for old in optimum.notes if old.kind not in ("at_bound", "support") or not old.startswith(starts)]
    return replace(optimum, notes=(*(old for old in kept if not old.kind == note.kind == "support"), note))

"""How many knots each `Unknown` background gets: as many as its signal allows and its data ask for."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from wilks.core.arrays import Array
from wilks.core.optimum import Optimum
from wilks.dist import Distribution, LogSpline
from wilks.distributions.base import spelled
from wilks.distributions.layout import Layout
from wilks.distributions.log_spline import levelled
from wilks.errors import Note, WilksError
from wilks.models.problem import Fitted
from wilks.models.samples.backgrounds import SHARP, Background
from wilks.models.samples.channel import Channel
from wilks.models.samples.problem import DistributionProblem
from wilks.models.samples.strays import gain_beside_peaks

# Distances between knots, in signal widths: the usual one, and the least that the data can call for. They leave a
# normal peak about 40% and 15% of its information.
_USUAL, CLOSEST = 5.0, 3.0
GROWTH, _STIFF = 1.5, 2
# More knots are taken if they fit better by more than this chance explains.
_CHANCE = 0.05
# Beside a peak that adds this much to twice the log-likelihood, they must pass a stricter test: they would hide it.
_PEAK, _CHANCE_BESIDE_PEAK = 9.0, 0.01


class Sized(NamedTuple):
    """A problem whose backgrounds have their knots, and its fit."""

    problem: DistributionProblem
    fitted: Fitted


class Reading(NamedTuple):
    """A parameter by the likelihood's parabola, which takes no notice of a bound at zero."""

    value: float
    error: float
    #: Its variance if the background's shape were known, as a share of that which it has.
    share: float
    #: The estimate itself is on a bound.
    held: bool

    def shift(self, other: Reading) -> float:
        """How far another fit of the same data moves it."""
        return 0.0 if self.held and other.held else other.value - self.value

    def beyond_chance(self, other: Reading) -> bool:
        """Whether another fit of the same data differs by more than this one's error, and noise does not explain it."""
        noise = math.sqrt(max(abs(other.error**2 - self.error**2), self.error**2 / 4))
        return abs(self.shift(other)) > max(self.error, 3 * noise)


@np.errstate(all="ignore")
def sized(channels: Mapping[str, Channel], backgrounds: list[Background]) -> tuple[Sized, list[Note]]:
    """The fit with the knots that were chosen, and a note wherever more would change the answer."""
    found, notes = _first(channels, backgrounds), list[Note]()
    for k in range(len(backgrounds)):
        found, more = _grown(found, k)
        notes += more
    return found, notes


def _first(channels: Mapping[str, Channel], backgrounds: list[Background]) -> Sized:
    """At the usual size. If a signal's shape is not known, its place and width come from a first fit."""
    layout = DistributionProblem.of(channels, backgrounds).layout
    named = np.where(_shaping(layout, backgrounds), layout.given, 0.5)
    if np.isnan(named).any():
        # A flexible background can swallow a wide peak, and a stiff one can leave a lump that passes for the peak.
        stiff = [one.sized(_STIFF) if isinstance(one.smooth, bool) else one for one in backgrounds]
        tries = [backgrounds, stiff][: 1 + any(isinstance(one.smooth, bool) for one in backgrounds)]
        return max((_found_afresh(channels, first, backgrounds) for first in tries), key=_merit)
    usual = _suited(backgrounds, layout, named)
    for one in usual:
        if one.smooth is True and one.control is None and one.fitting(_USUAL) < 1:
            raise WilksError(
                f"The signal is {max(width for _, width in one.signals):.3g} wide, which is too wide for smoothness to "
                f"tell it from the background in {spelled(one.span)}. Make the window {_USUAL:g} times as wide as "
                "the signal or more, or give Unknown(control=values)."
            )
    return Sized(problem := DistributionProblem.of(channels, usual), problem.fit())


def _found_afresh(channels: Mapping[str, Channel], first: list[Background], backgrounds: list[Background]) -> Sized:
    """The fit with the ``first`` knots, and then with those that suit the signals that it finds."""
    found = Sized(problem := DistributionProblem.of(channels, first), problem.fit())
    for _ in range(2):
        optimum, before = found.fitted.analysis.optimum, found.problem.backgrounds
        usual = _suited(backgrounds, found.problem.layout, optimum.parameters(optimum.theta))
        if not optimum.found or all(np.array_equal(new.knots(), old.knots()) for new, old in zip(usual, before)):
            found.problem.backgrounds = usual if optimum.found else before
            break
        found = refitted(found, usual)
    return found


def _merit(one: Sized) -> float:
    return one.fitted.loglik - len(one.problem.layout.names) if one.fitted.analysis.optimum.found else -np.inf


def _suited(backgrounds: list[Background], layout: Layout, named: Array) -> list[Background]:
    """Each at the usual size for its signals, as these parameters have them."""
    measured = [one.measured(layout.models[one.key], layout.values(one.key, named)) for one in backgrounds]
    return [one.sized(_usual(one)) for one in measured]


def _shaping(layout: Layout, backgrounds: list[Background]) -> Array:
    """Which parameters shape a signal."""
    places: set[int] = set()
    for one in backgrounds:
        model = layout.models[one.key]
        for key, (_, inputs) in zip(model.parts, model.split(layout.inputs[one.key])):
            places |= layout.used(inputs) if key != one.part else set()
    return np.isin(np.arange(len(layout.names)), list(places))


def _usual(one: Background) -> int:
    if one.smooth is True:
        return max(int(min(one.pieces, one.fitting(_USUAL))), 1)
    return one.pieces if one.smooth or one.patchy or not one.signals else max(one.pieces, math.ceil(one.fitting(SHARP)))


def refitted(before: Sized, backgrounds: list[Background]) -> Sized:
    """The fit with other knots, started from the same curves."""
    old, optimum = before.problem, before.fitted.analysis.optimum
    problem = DistributionProblem.of(old.channels, backgrounds)
    values, models = dict(zip(old.layout.names, optimum.parameters(optimum.theta))), old.distributions(optimum)
    for one in backgrounds:
        curve, spline = models[one.key].parts[one.part], problem.layout.models[one.key].parts[one.part]
        assert isinstance(spline, LogSpline)
        names = [getattr(slot.value, "name", "") for slot in spline.own.values()]
        known = [None if name else 0.0 for name in names]
        values |= dict(zip(names, levelled(spline.basis.projected(curve.logpdf(spline.basis.x)), known)))
    return Sized(problem, problem.fit(np.array([values[name] for name in problem.layout.names])))


def resized(before: Sized, k: int, pieces: int) -> Sized:
    """The fit with background k in so many pieces."""
    others = list(before.problem.backgrounds)
    others[k] = others[k].sized(pieces)
    return refitted(before, others)


def _grown(found: Sized, k: int) -> tuple[Sized, list[Note]]:
    """With more knots for as long as the data ask for them; and a note if still more would change the answer."""
    while True:
        one, optimum = found.problem.backgrounds[k], found.fitted.analysis.optimum
        most = np.inf if one.control else one.fitting(CLOSEST)
        may_grow = isinstance(one.smooth, bool) and one.pieces + 1 <= most
        pieces = int(min(math.ceil(GROWTH * one.pieces), most if may_grow else np.inf))
        if not (optimum.found and (added := len(one.sized(pieces).knots()) - len(one.knots())) > 0):
            break
        finer = resized(found, k, pieces)
        other = finer.fitted.analysis.optimum
        if not other.found or other.limits:
            break
        gain = 2 * (finer.fitted.loglik - found.fitted.loglik)
        names = signal_names(found.problem, one)
        moved = [name for name in names if reading(optimum, name).beyond_chance(reading(other, name))]
        asked = may_grow and (moved or special.chdtrc(added, max(gain, 0.0)) < _CHANCE)
        jumped = _jumped(found, k, finer)
        if not asked or _only_peaks(found, k, finer, jumped=jumped):
            # After a jump, the two sizes are those of different peaks.
            return found, [moves(name, found, finer, k) for name in moved if not jumped]
        found = finer
    return found, []


def _only_peaks(found: Sized, k: int, finer: Sized, *, jumped: bool) -> bool:
    """Whether the finer knots have little to add once peaks of a signal's shape are allowed anywhere.

    Such a peak is what a search looks for, so the background must not learn to copy it.
    """
    one, knots = found.problem.backgrounds[k], finer.problem.backgrounds[k].knots()
    peaks, left = gain_beside_peaks(found.problem.channels, one, knots, *_fitted_model(found, k))
    chance = special.chdtrc(len(knots) - len(one.knots()), max(left, 0.0))
    return bool((jumped or peaks > _PEAK) and chance > _CHANCE_BESIDE_PEAK)


def _jumped(found: Sized, k: int, finer: Sized) -> bool:
    """Whether a signal whose place is free has left its peak to the finer background, and gone to another."""
    here, there = (one.problem.backgrounds[k].shapes(*_fitted_model(one, k)) for one in (found, finer))
    return any(all(abs(old.centre - new.centre) > 2 * old.width for new in there) for old in here)


def _fitted_model(found: Sized, k: int) -> tuple[Distribution, list[Any]]:
    """The model that background k is part of, and the fitted values of its slots."""
    layout, key, optimum = found.problem.layout, found.problem.backgrounds[k].key, found.fitted.analysis.optimum
    return layout.models[key], layout.values(key, optimum.parameters(optimum.theta))


def signal_names(problem: DistributionProblem, one: Background) -> list[str]:
    """The parameters that give the sizes of a background's signals."""
    layout, model = problem.layout, problem.layout.models[one.key]
    sizes = [value for key, value in zip(model.parts, layout.inputs[one.key]) if key != one.part]
    return [layout.names[k] for k in sorted(layout.used(sizes)) if not layout.outside[k]]


def reading(optimum: Optimum, name: str) -> Reading:
    """Of a named parameter. Others that are on a bound, or have lost their effect, are held."""
    named, k = optimum.parameters, optimum.parameters.names.index(name)
    objective, along = optimum.objective, named.basis[k]
    idle = np.abs(optimum.null).sum(0) > 0
    free, hessian = (along != 0) | ~(optimum.at_bound | idle), objective.hessian(optimum.at)[0]
    size = np.sqrt(np.abs(hessian.diagonal()[free])) + 1e-300
    cov = np.zeros(hessian.shape)
    cov[np.ix_(free, free)] = np.linalg.pinv(hessian[free][:, free] / size / size[:, None]) / size / size[:, None]
    shape, variance = named.basis[named.shown_count :], along @ cov @ along
    shared = shape @ cov @ along
    known = variance - shared @ np.linalg.pinv(shape @ cov @ shape.T) @ shared
    held = bool(named(optimum.theta)[k] in (named.lower[k], named.upper[k]))
    value = named(optimum.theta + cov @ optimum.at.gradient[0])[k]
    return Reading(float(value), float(np.sqrt(variance)), float(known / variance), held)


def moves(name: str, own: Sized, other: Sized, k: int) -> Note:
    """That the answer differs with other knots by more than its error."""
    here, there = (reading(one.fitted.analysis.optimum, name) for one in (own, other))
    counts = [len(one.problem.backgrounds[k].knots()) for one in (own, other)]
    text = (
        f"With {counts[1]} knots in the background in place of {counts[0]}, {name!r} moves by "
        f"{here.shift(there):+.3g}, which is more than its error of {here.error:.3g}. "
    )
    if counts[1] > counts[0] and here.beyond_chance(there):
        remedy = "Use more knots, a narrower window or a control sample; flexibility() shows several sizes."
        return Note("flexibility", f"{text}Chance does not explain that, so the interval may miss. {remedy}")
    cause = "Chance can do that." if counts[1] > counts[0] else "That background may be too stiff for the data."
    return Note("flexibility", text + cause, False)

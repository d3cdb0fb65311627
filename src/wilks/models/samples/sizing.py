"""The problem of a model with `Unknown` backgrounds, each as flexible as its signal allows and its data ask."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from wilks.core.arrays import Array
from wilks.core.optimum import Optimum
from wilks.data.histogram import Histogram, is_histogram, read_histogram
from wilks.dist import Distribution, LogSpline, Unknown
from wilks.distributions.base import spelled
from wilks.distributions.layout import Layout
from wilks.distributions.log_spline import MOST_KNOTS, levelled
from wilks.errors import Note, WilksError, counted
from wilks.models.problem import Fitted
from wilks.models.samples.backgrounds import LEAST_EVENTS, SHARP, Background
from wilks.models.samples.channel import Channel
from wilks.models.samples.events import from_values
from wilks.models.samples.problem import DistributionProblem, naming, options_for
from wilks.models.samples.strays import gain_beside_peaks

# Distances between knots, in signal widths: the usual one, and the least that the data can call for. They leave a
# normal peak about 40% and 15% of its information.
_USUAL, _CLOSEST = 5.0, 3.0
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


def has_unknown(model: Distribution) -> bool:
    """Whether any part of the model is an `Unknown`."""
    return isinstance(model, Unknown) or any(map(has_unknown, model.parts.values()))


def sized(
    models: Mapping[str, Distribution], data: Mapping[str, Any], options: Mapping[str, Any]
) -> DistributionProblem:
    """The problem, with its first fit made."""
    channels, backgrounds, controls = dict[str, Channel](), list[Background](), list[Any]()
    for key, model in models.items():
        with naming(key):
            channels[key] = Channel(model, data[key], options_for(key, options, models))
            if has_unknown(model):
                backgrounds.append(_background(key, channels, controls, set(models)))
    with np.errstate(all="ignore"):
        found = _first(channels, backgrounds)
        notes: list[Note] = []
        for k in range(len(backgrounds)):
            found, more = _grown(found, k)
            notes += more
    problem = found.problem
    problem.findings = (*notes, *(note for one in problem.backgrounds for note in _knot_notes(problem, one)))
    problem.first = found.fitted._replace(notes=(*found.fitted.notes, *problem.findings))
    problem.title = "; ".join(
        f"{key}: " * bool(key) + channels[key].described(model) + "".join(_described(problem, key))
        for key, model in models.items()
    )
    return problem


def _described(problem: DistributionProblem, key: str) -> list[str]:
    words = []
    for one in (one for one in problem.backgrounds if one.key == key):
        gaps = np.diff(one.knots())
        words.append(f", with {len(gaps) + 1} knots" + f" {gaps[0]:.3g} apart" * bool(np.ptp(gaps) < 1e-6 * gaps[0]))
        if one.control:
            words.append(f" and {counted(problem.channels[one.control].rows.sampling.rows, 'control event')}")
    return words


def _background(key: str, channels: dict[str, Channel], controls: list[Any], taken: set[str]) -> Background:
    """Check a channel's background, and add the channel of its control sample."""
    channel, model = channels[key], channels[key].model
    unknowns = {name: part for name, part in model.parts.items() if has_unknown(part)}
    (name, part), *others = unknowns.items() or [("", model)]
    if others or not (model.compound and len(model.parts) > 1 and isinstance(part, Unknown)):
        raise WilksError(
            "A model takes one Unknown, as a component of its outermost Extended or Mixture beside a signal, as in "
            "Extended(signal=dist.Normal(125, 1.5), background=dist.Unknown(smooth=True), window=(100, 160))."
        )
    window, control, base = part.support(), None, channel
    if channel.seen and not np.allclose(channel.seen, window, 0, 1e-6 * np.ptp(window)):
        raise WilksError(
            f"The histogram covers only {spelled(channel.seen)}, and an Unknown background cannot be continued beyond "
            "it. Make that range the window."
        )
    if part.control is not None:
        if channel.rows.sampling.dependent:
            raise WilksError("cluster= and serial= do not apply to a fit with a control sample. Leave them out.")
        if (control := f"{key}.control" if key else "control") in taken:
            raise WilksError(f"Its control sample is called {control!r}. Give the other sample of that name another.")
        if any(part.control is other for other in controls):
            raise WilksError("Two backgrounds have the same control sample, which would count twice. Split it in two.")
        controls.append(part.control)
        with naming("control"):
            channels[control] = base = _control(part)
    room = _distinct(base) - (1 if control else len(model.slots) - int(np.isfinite(channel.fixed).sum()))
    if base.empty or base.count < 2 * LEAST_EVENTS or room < 3:
        raise WilksError(
            f"The {'control sample has' if control else 'data have'} {counted(base.count, 'event')} in the window, in "
            f"{counted(_distinct(base), 'place')}, which is too few to learn a background's shape. It takes "
            f"{2 * LEAST_EVENTS} events in {_distinct(base) - room + 3} bins or distinct values. Give the background a "
            "formula, such as dist.Exponential()."
        )
    samples = (channel.sample, base.sample)[: 1 + bool(control)]
    pieces = math.ceil(2 * sum(sample.count for sample in samples) ** 0.2)
    if not isinstance(part.smooth, bool):
        pieces = part.smooth - 1 if isinstance(part.smooth, int) else int(min(np.ptp(window) / part.smooth + 1e-9, 1e9))
        if pieces >= MOST_KNOTS:
            raise WilksError(
                f"smooth={part.smooth} needs more than {MOST_KNOTS} knots. Raise it, or narrow the window."
            )
    return Background(key, name, control, part.smooth, window, samples, room, pieces=max(pieces, 1))


def _distinct(channel: Channel) -> int:
    return len(channel.events.low if channel.histogram else np.unique(channel.sample.x)) * (not channel.empty)


def _control(part: Unknown) -> Channel:
    """The control sample's events in the window."""
    (low, high), slack = part.window, 1e-9 * np.ptp(part.window)
    if is_histogram(part.control):
        counts, edges, variances, closed = read_histogram(part.control)
        if edges[0] > low + slack or edges[-1] < high - slack:
            raise WilksError(f"The histogram must cover the window {spelled(part.window)}. Narrow the window.")
        bins = np.flatnonzero((edges[1:] > low + slack) & (edges[:-1] < high - slack))
        edges = np.where(abs(edges - low) <= slack, low, np.where(abs(edges - high) <= slack, high, edges))
        inner = counts[bins], edges[bins[0] : bins[-1] + 2], None if variances is None else variances[bins], closed
        channel = Channel(part, Histogram(*inner), {})
        outside, notes = counts.sum() - counts[bins].sum(), ()
    else:
        whole = from_values(part.control, {})
        x, notes = whole.events.low, whole.rows.notes  # type: ignore[assignment]
        if whole.events.high is not None:
            raise WilksError("A control sample takes exact values or a histogram, and not censored values.")
        if (outside := np.count_nonzero((x < low) | (x > high))) == len(x):
            raise WilksError(f"No value lies in the window {spelled(part.window)}. Check their units.")
        channel = Channel(part, x[(x >= low) & (x <= high)], {})
    left_out = Note("outside_window", f"{counted(outside, 'event')} outside the window left out.", False)
    for note in (*notes, *[left_out] * bool(outside)):
        channel.rows = channel.rows.noting(note)
    return channel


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
        most = np.inf if one.control else one.fitting(_CLOSEST)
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


def _knot_notes(problem: DistributionProblem, one: Background) -> list[Note]:
    knots, notes = one.knots(), []
    if not isinstance(one.smooth, bool) and len(knots) <= one.pieces:
        text = f"The background has {len(knots)} knots and not {one.pieces + 1}: there are too few events for the rest."
        notes.append(Note("knots", text, False))
    for centre, width in one.signals:
        gap = np.diff(knots)[np.searchsorted(knots[1:-1], centre)]
        if not one.control and gap < 0.999 * _CLOSEST * width:
            text = (
                f"The background's knots are {gap:.3g} apart and the signal is {width:.3g} wide, so the background can "
                "all but copy it. Use fewer knots, a wider window or a control sample."
            )
            notes.append(Note("knots", text))
        elif not one.smooth and gap > _CLOSEST * width:
            text = (
                f"The control sample has too few events or bins near {centre:.4g} to show the background there in "
                f"detail. It is taken to be smooth over a distance of {gap:.3g}."
            )
            notes.append(Note("knots", text, False))
    return notes

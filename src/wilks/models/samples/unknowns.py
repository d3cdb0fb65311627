"""The problem of a model with `Unknown` backgrounds: its checks, its control samples, and what is said of its knots."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from wilks.data.histogram import Histogram, is_histogram, read_histogram
from wilks.dist import Distribution, Unknown
from wilks.distributions.base import spelled
from wilks.distributions.log_spline import MOST_KNOTS
from wilks.errors import Note, WilksError, counted
from wilks.models.samples.backgrounds import LEAST_EVENTS, Background
from wilks.models.samples.channel import Channel
from wilks.models.samples.events import from_values
from wilks.models.samples.problem import DistributionProblem, naming, options_for
from wilks.models.samples.sizing import CLOSEST, sized


def unknown_problem(
    models: Mapping[str, Distribution], data: Mapping[str, Any], options: Mapping[str, Any]
) -> DistributionProblem:
    """The problem, with its first fit made."""
    channels, backgrounds, controls = dict[str, Channel](), list[Background](), list[Any]()
    for key, model in models.items():
        with naming(key):
            channels[key] = Channel(model, data[key], options_for(key, options, models))
            if model.contains(Unknown):
                backgrounds.append(_background(key, channels, controls, set(models)))
    found, notes = sized(channels, backgrounds)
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
    unknowns = {name: part for name, part in model.parts.items() if part.contains(Unknown)}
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


def _knot_notes(problem: DistributionProblem, one: Background) -> list[Note]:
    knots, notes = one.knots(), []
    if not isinstance(one.smooth, bool) and len(knots) <= one.pieces:
        text = f"The background has {len(knots)} knots and not {one.pieces + 1}: there are too few events for the rest."
        notes.append(Note("knots", text, False))
    for centre, width in one.signals:
        gap = np.diff(knots)[np.searchsorted(knots[1:-1], centre)]
        if not one.control and gap < 0.999 * CLOSEST * width:
            text = (
                f"The background's knots are {gap:.3g} apart and the signal is {width:.3g} wide, so the background can "
                "all but copy it. Use fewer knots, a wider window or a control sample."
            )
            notes.append(Note("knots", text))
        elif not one.smooth and gap > CLOSEST * width:
            text = (
                f"The control sample has too few events or bins near {centre:.4g} to show the background there in "
                f"detail. It is taken to be smooth over a distance of {gap:.3g}."
            )
            notes.append(Note("knots", text, False))
    return notes

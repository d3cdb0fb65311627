"""An `Unknown` background joined to its data: where its knots may go, and the fit with a given number of them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from wilks.core.arrays import Array
from wilks.distributions.base import Distribution, Window
from wilks.distributions.log_spline import MOST_KNOTS, LogSpline
from wilks.distributions.parameter import Parameter, Value
from wilks.distributions.placing import peak_of
from wilks.distributions.sample import Sample
from wilks.distributions.windows import Truncated

#: With a control sample alone, knots this many signal widths apart can copy all but 0.3% of the signal's information.
SHARP = 1.5
# Beyond this many pieces, only the signal's own neighbourhood gets such knots.
_MOST_SHARP = 60
#: Each piece of the spline rests on this many events at least, which keeps its coefficients finite.
LEAST_EVENTS = 10
# No piece is shorter than this many least distances between values: a bin, or a few steps of rounding.
_GRAIN = 2.35
_ONE_SD = special.ndtr(1.0)


class SignalShape(NamedTuple):
    """A signal's distribution, at some values of its slots."""

    part: Distribution
    values: Sequence[Any]
    centre: float
    width: float


@dataclass(frozen=True)
class Background:
    """What decides the knots of one background."""

    #: The keys of its channel, of its part in that channel's model, and of its control sample's channel.
    key: str
    part: str
    control: str | None
    #: As the user gave it.
    smooth: bool | int | float
    window: Window
    #: The data, and then any control sample.
    samples: tuple[Sample, ...]
    #: The most coefficients that the bins, or the distinct values, can determine.
    room: int
    #: The centre and the width of each other component whose size is to be found, once those are known.
    signals: tuple[tuple[float, float], ...] = ()
    #: How many equal pieces the events' range is cut into, before sparse ones are joined.
    pieces: int = 1

    @property
    def span(self) -> Window:
        """The range that is cut: the window, unless the events leave much of it empty."""
        low, high = self.samples[-1].x[[0, -1]]
        return (
            (low, high) if isinstance(self.smooth, bool) and 0 < high - low < np.ptp(self.window) / 2 else self.window
        )

    def fitting(self, widths: float) -> float:
        """How many pieces there are if each is so many times as long as the signal is wide."""
        sizes = [width for _, width in self.signals]
        return float(np.ptp(self.span) / widths / (max if self.smooth else min)(sizes)) + 1e-9 if sizes else np.inf

    @property
    def patchy(self) -> bool:
        """Whether only the signals' own neighbourhoods get knots as close as a control sample calls for."""
        return not self.smooth and bool(self.signals) and self.fitting(SHARP) > _MOST_SHARP

    def sized(self, pieces: int) -> Background:
        """With another number of pieces."""
        return replace(self, pieces=pieces)

    def knots(self) -> Array:
        """Evenly spaced, less those that would leave a piece too few events."""
        grain = _GRAIN * max(sample.gap for sample in self.samples)
        pieces = int(max(min(self.pieces, MOST_KNOTS - 1, np.ptp(self.span) / grain), 1))
        places = np.linspace(*self.span, pieces + 1)[1:-1]
        for centre, width in sorted(self.signals, key=lambda signal: -signal[1]) if self.patchy else ():
            step = max(SHARP * width, grain)
            places = np.union1d(centre + step * np.arange(-4, 5), places[np.abs(places - centre) > 5 * step])
        # A piece at an end has more freedom than the others, and needs more bins.
        places = places[np.minimum(places - self.window[0], self.window[1] - places) > 2 * grain]
        (below, whole), kept, last = np.split(self._events(np.r_[places, np.inf]), [-1]), [self.window[0]], 0.0
        for place, events in zip(places, below):
            if min(events - last, whole[0] - events) > LEAST_EVENTS - 1e-6:
                kept, last = [*kept, place], events
        knots = np.array([*kept, self.window[1]])
        count = max(min(len(knots), self.room - 1, MOST_KNOTS), 2)
        if count < len(knots) and pieces > 1:
            return self.sized(min(pieces - 1, 2 * count)).knots()
        return knots[np.linspace(0, len(knots) - 1, count).round().astype(int)]

    def _events(self, places: Array) -> Array:
        """How many events that must be background lie below each place. Those under a signal may all be its own."""
        (data, *controls), found = self.samples, np.zeros(len(places))
        clear = np.all([np.abs(data.x - centre) > 2.5 * (width + data.gap) for centre, width in self.signals], 0)
        for sample, counted in ((data, clear), *((control, True) for control in controls)):
            running = np.r_[0, np.cumsum(sample.weights[0] * counted)]
            found += sample.count * running[np.searchsorted(sample.x, places)]
        return found

    def placed(self, models: Mapping[str, Distribution]) -> dict[str, Distribution]:
        """The models with its spline in them. The control sample shares the coefficients by name."""
        knots, whole = self.knots(), models[self.key]
        stem = f"{self.key}." * bool(self.key)
        values: list[Value] = [Parameter(stem + whole.named(self.part, f"c{k}")) for k in range(len(knots) + 2)]
        # The others are measured from the one that the events know best.
        values[1 + int(np.diff(self._events(knots)).argmax())] = 0.0
        spline = LogSpline(knots, values)
        changed = {self.key: whole.changed(parts={**whole.parts, self.part: spline})}
        return {**models, **changed, **({self.control: spline} if self.control else {})}

    def measured(self, model: Distribution, values: Sequence[Any]) -> Background:
        """With its signals' centres and widths, at these values of the model's slots."""
        return replace(self, signals=tuple((shape.centre, shape.width) for shape in self.shapes(model, values)))

    def shapes(self, model: Distribution, values: Sequence[Any]) -> list[SignalShape]:
        """Each other component whose size is to be found."""
        levels, signals = np.log([1 - _ONE_SD, 0.5, _ONE_SD]), []
        for (part, v), (key, slot) in zip(model.split(values), zip(model.parts, model.own.values())):
            # One that is fixed at zero still counts, so that the fit with no signal has the same knots.
            known = slot.value if isinstance(slot.value, float) else getattr(slot.value, "measured", None)
            if key != self.part and not known:
                # A peak that the window cuts is no narrower for that.
                whole = part.base if isinstance(part, Truncated) and peak_of(part, v) else part
                low, centre, high = whole.inverse(levels, levels[::-1], *v)
                signals += [SignalShape(whole, v, float(centre), float(high - low) / 2)] * bool(high > low)
        return signals

    def resolves(self, places: Array) -> bool:
        """Whether its knots suit a signal at each of these places."""
        centres, widths = np.reshape(self.signals, (-1, 2)).T
        return not self.patchy or bool((np.abs(places[:, None] - centres) <= 8 * widths).any(1).all())

"""An `Unknown` background joined to its data: where its knots may go, and the fit with a given number of them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from wilks.core.arrays import Array
from wilks.distributions.base import Distribution, Window
from wilks.distributions.log_spline import MOST_KNOTS, LogSpline
from wilks.distributions.parameter import Parameter
from wilks.distributions.sample import Sample

#: With a control sample alone, knots this many signal widths apart can copy all but 0.3% of the signal's information.
SHARP = 1.5
# Beyond this many pieces, only the signal's own neighbourhood gets such knots.
_MOST_SHARP = 60
#: Each piece of the spline rests on this many events at least, which keeps its coefficients finite.
LEAST_EVENTS = 10
_ONE_SD = special.ndtr(1.0)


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
    #: The events that must hold up each piece: the control sample's, if there is one.
    sample: Sample
    #: The most coefficients that the bins, or the distinct values, can determine.
    room: int
    #: The centre and the width of each other component whose size is to be found, once those are known.
    signals: tuple[tuple[float, float], ...] = ()
    #: How many equal pieces the events' range is cut into, before sparse ones are joined.
    pieces: int = 1

    @property
    def span(self) -> Window:
        """The range that is cut: the window, unless the events leave much of it empty."""
        low, high = self.sample.x[[0, -1]]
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
        places = np.linspace(*self.span, min(self.pieces, MOST_KNOTS - 1) + 1)[1:-1]
        for centre, width in sorted(self.signals, key=lambda signal: -signal[1]) if self.patchy else ():
            near = centre + SHARP * width * np.arange(-4, 5)
            places = np.union1d(near, places[np.abs(places - centre) > 5 * SHARP * width])
        x, events = self.sample.x, np.r_[0, np.cumsum(self.sample.weights[0])] * self.sample.count
        kept, last = [self.window[0]], 0
        for place, k in zip(places, np.searchsorted(x, places)):
            enough = min(events[k] - events[last], events[-1] - events[k]) > LEAST_EVENTS - 1e-6
            if enough and min(k - last, len(x) - k) > 1:
                kept, last = [*kept, place], k
        knots = np.array([*kept, self.window[1]])
        count = max(min(len(knots), self.room - 1, MOST_KNOTS), 2)
        if count < len(knots) and not self.patchy and self.pieces > 1:
            return self.sized(min(self.pieces - 1, 2 * count)).knots()
        return knots[np.linspace(0, len(knots) - 1, count).round().astype(int)]

    def placed(self, models: Mapping[str, Distribution]) -> dict[str, Distribution]:
        """The models with its spline in them. The control sample shares the coefficients by name."""
        knots, whole = self.knots(), models[self.key]
        stem = f"{self.key}." * bool(self.key)
        spline = LogSpline(knots, [Parameter(stem + whole.named(self.part, f"c{k}")) for k in range(len(knots) + 1)])
        changed = {self.key: whole.changed(parts={**whole.parts, self.part: spline})}
        return {**models, **changed, **({self.control: spline} if self.control else {})}

    def measured(self, model: Distribution, values: Sequence[Any]) -> Background:
        """With its signals' centres and widths, at these values of the model's slots."""
        levels, signals = np.log([1 - _ONE_SD, 0.5, _ONE_SD]), []
        for (part, v), (key, slot) in zip(model.split(values), zip(model.parts, model.own.values())):
            if key != self.part and not (isinstance(slot.value, float) or getattr(slot.value, "measured", None)):
                low, centre, high = part.inverse(levels, levels[::-1], *v)
                signals += [(float(centre), float(high - low) / 2)] * bool(high > low)
        return replace(self, signals=tuple(signals))

    def resolves(self, places: Array) -> bool:
        """Whether its knots suit a signal at each of these places."""
        centres, widths = np.reshape(self.signals, (-1, 2)).T
        return not self.patchy or bool((np.abs(places[:, None] - centres) <= 8 * widths).any(1).all())

"""Finding the places where the data rise above a model of them, as start values for peaks."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import special

from wilks.core.arrays import Array
from wilks.distributions.sample import Sample

# A normal peak stands out best in a window of this many standard deviations to each side.
_REACH = 1.4
_LEAST_SHARE = 1 / 1500
_BANDS = np.array([[-3.0], [-1.0], [1.0], [3.0]])


class Bump(NamedTuple):
    """A window that holds more events than the bands on either side suggest."""

    centre: float
    sd: float
    #: The excess as a share of all events, and in standard deviations.
    excess: float
    z: float


class Scan:
    """Windows of every place and size. ``expected`` is a model's cdf at each of the sample's values."""

    def __init__(self, sample: Sample, expected: Array) -> None:
        self.sample, self.x, self.ranks, self.expected = sample, sample.x, sample.ranks()[0], expected
        shares = 0.7 / 1.7 ** np.arange(14)
        shares = shares[(shares == 0.7) | (shares > max(4 / sample.count, 2 / len(self.x), _LEAST_SHARE))]
        counts = (2.5 / shares).astype(int)
        share, place = shares.repeat(counts), np.arange(counts.sum()) - (np.cumsum(counts) - counts).repeat(counts)
        firsts = place / (counts.repeat(counts) - 1) * (1 - share)
        low, high = np.interp([firsts, firsts + share], self.ranks, self.x)
        self.centres, self.halves = (low + high) / 2, np.maximum((high - low) / 2, sample.gap)

    def _excess(self, centres: Array, halves: Array) -> tuple[Array, Array]:
        """The bands are as wide as the window, and set the model's level, so its slow errors cancel."""
        edges, count = centres + halves * _BANDS, self.sample.count
        seen, model = (count * np.diff(np.interp(edges, self.x, cdf), axis=0) for cdf in (self.ranks, self.expected))
        # A band with few events, or that the data's end cuts short, says little, and the model then has the say.
        prior = 0.1 * model[1] + 5
        predicted = model[1] * ((seen[::2] + prior) / (model[::2] + prior)).mean(0) + 0.02
        # The likelihood ratio of Li and Ma (1983), with as many events outside as would predict this well.
        on, off = seen[1], 4 / (1 / (seen[::2] + prior)).sum(0)
        level = (on + off) / (predicted + off)
        ratio = special.xlogy(on, on / (level * predicted)) - off * np.log(level)
        return (on - predicted) / count, np.nan_to_num(np.sign(on - predicted) * np.sqrt(2 * np.maximum(ratio, 0)))

    def bumps(self, most: int) -> list[Bump]:
        """The clearest ones that do not overlap, best first. There is always at least one."""
        centres, halves = self.centres, self.halves
        (excess, z), found = self._excess(centres, halves), list[Bump]()
        while len(found) < most and (z[k := z.argmax()] > 0 or not found):
            first = self._refined(centres[k], halves[k], excess[k], z[k])
            found.append(self._refined(first.centre, _REACH * first.sd, first.excess / 1.3, first.z))
            distinct = (halves < halves[k] / 5) & (z > max(4, 0.4 * z[k]))
            z[(np.abs(centres - centres[k]) < halves + halves[k]) & ~distinct] = -np.inf
        return found

    def at(self, centre: float, sd: float | None) -> Bump:
        """The clearest one at a given place."""
        halves = np.geomspace(self.halves.min(), self.halves.max(), 24) if sd is None else np.array([_REACH * sd])
        excess, z = self._excess(centre + 0 * halves, halves)
        return self._refined(centre, halves[k := z.argmax()], excess[k], z[k])._replace(centre=centre)

    def _refined(self, centre: float, half: float, excess: float, z: float) -> Bump:
        """A clear bump has its place and width from the quantiles of its excess over the bands further out."""
        if z > 6:
            x = centre + half * np.linspace(-3.5, 3.5, 57)
            seen, model = np.interp(x, self.x, self.ranks), np.interp(x, self.x, self.expected)
            levels = [(seen[k + 8] - seen[k]) / (model[k + 8] - model[k] + 1e-300) for k in (0, 48)]
            left, right = np.minimum(levels, 1.15 * min(levels))  # a band may reach the next peak
            running = (seen - np.r_[0, np.cumsum(np.diff(model) * np.linspace(left, right, 56))])[8:-8]
            if 0.3 * excess < (whole := running[-1] - running[0]) < 2.5 * excess:
                rising = np.maximum.accumulate(running - running[0]) / whole
                low, middle, high = np.interp([0.16, 0.5, 0.84], rising, x[8:-8])
                if high - low < 2 * half:
                    return Bump(middle, (high - low) / 2, whole, z)
        return Bump(centre, half / _REACH, 1.3 * max(excess, 0.0), max(z, 0.0))

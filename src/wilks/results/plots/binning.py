"""The bins in which a sample is shown."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wilks.core.arrays import Array
from wilks.data.histogram import Histogram
from wilks.dist import Distribution

_MOST_BINS, _MOST_GIVEN = 100, 200
# Values further than this many interquartile ranges beyond the quartiles, and beyond every component's, are left out.
_FENCE = 6
_ROUND = np.array([1, 2, 2.5, 5, 10])


class Binned(NamedTuple):
    """Bins of whole numbers have their edges at halves."""

    edges: Array
    counts: Array
    #: The sums of squared weights, if events have weights.
    variances: Array | None
    #: The sum of the weights outside the bins.
    beyond: float
    logarithmic: bool = False

    @property
    def even(self) -> bool:
        """Whether all bins are as wide."""
        return bool(
            np.ptp(widths := self.widths())
            < 1e-4 * widths[0] + 1e-15 * np.abs(self.edges).max() * (not self.logarithmic)
        )

    def widths(self) -> Array:
        """On the scale of the axis."""
        return np.diff(np.log10(self.edges) if self.logarithmic else self.edges)


def components(model: Distribution, v: Sequence[float]) -> list[tuple[str, float, Distribution, Sequence[float]]]:
    """Each one's name, coefficient, shape and values. A plain distribution is its own one component."""
    if not model.compound:
        return [("", 1.0, model, v)]
    return [(key, c, part, values) for key, c, (part, values) in zip(model.parts, v, model.split(v))]


def quantiles(model: Distribution, v: Sequence[float], p: Array) -> Array:
    """A row for each component that has any events, or if none has, for all."""
    parts = components(model, v)
    found = [
        part.inverse(np.log(p), np.log1p(-p), *values)
        for _, c, part, values in parts
        if c or not any(c for _, c, *_ in parts)
    ]
    return np.array([row for row in found if np.isfinite(row).all()]).reshape(-1, len(p))


def given(histogram: Histogram, *, discrete: bool) -> Binned:
    """A histogram's own finite bins, merged if there are too many to see."""
    edges = histogram.edges.copy()
    if discrete:
        last = np.floor(edges[-1]) + 1 if histogram.closed else edges[-1]
        edges = np.ceil(np.r_[edges[:-1], last]) - 0.5
    finite = np.flatnonzero(np.isfinite(edges))
    kept = np.r_[finite[:-1][:: -(-len(finite) // _MOST_GIVEN)], finite[-1]]
    kept = kept[np.r_[True, np.diff(edges[kept]) > 0]]
    counts, variances = (
        None if values is None else np.add.reduceat(values[: kept[-1]], kept[:-1])
        for values in (histogram.counts, histogram.variances)
    )
    assert counts is not None
    edges = edges[kept]
    ratios = np.diff(np.log(edges)) if edges[0] > 0 else np.zeros(1)
    logarithmic = not discrete and edges[-1] > 30 * edges[0] > 0 and ratios.max() < 3 * ratios.min()
    return Binned(edges, counts, variances, histogram.counts.sum() - counts.sum(), bool(logarithmic))


def binned(
    x: Array, weights: Array, squares: Array | None, model: Distribution, v: Sequence[float], step: float
) -> Binned:
    """Bins that resolve the narrowest component. ``step`` is what the values were rounded to, or 0."""
    edges, logarithmic = _edges(x, np.abs(weights), model, v, 1.0 if model.discrete else step)
    places = np.searchsorted(edges, x, "right") - (x == edges[-1])
    counts, variances = (None if w is None else np.bincount(places, w, len(edges) + 1) for w in (weights, squares))
    assert counts is not None
    inner = None if variances is None else variances[1:-1]
    return Binned(edges, counts[1:-1], inner, counts[0] + counts[-1], logarithmic)


def _edges(x: Array, weights: Array, model: Distribution, v: Sequence[float], step: float) -> tuple[Array, bool]:
    n, (first, last) = weights.sum() ** 2 / (weights @ weights or 1.0), model.support(*v)
    n = max(n, weights.sum() if (weights % 1 == 0).all() else 0.0)
    fitted = quantiles(model, v, np.array([0.25, 0.75]))
    if not weights.any():
        x, weights = quantiles(model, v, np.array([0.001, 0.999])).ravel(), np.ones(2 * len(fitted))
        x, weights = (x, weights) if len(x) else (np.arange(2.0), np.ones(2))
    few = slice(None, None, -(-len(x) // 50_000))
    quartiles = np.vstack([np.quantile(x[few], [0.25, 0.75], method="inverted_cdf", weights=weights[few]), fitted])
    spreads = np.maximum(quartiles[:, 1] - quartiles[:, 0], 3 * step)
    fences = (quartiles[:, 0] - _FENCE * spreads).min(), (quartiles[:, 1] + _FENCE * spreads).max()
    inside, count = (x >= fences[0]) & (x <= fences[1]), float(np.clip(2 * n**0.4, 5, _MOST_BINS))
    skewed = quartiles[0, 1] > 3 * quartiles[0, 0] and weights[~inside].sum() > max(0.015 * weights.sum(), 1.5)
    if skewed and x.min() > 0 and first >= 0 and not step:
        return np.geomspace(x.min(), x.max(), int(count) + 1), True
    low, high = x[inside].min(), x[inside].max()
    if np.ptp(x) < 1.5 * (high - low):
        low, high = x.min(), x.max()
    if low == high and not step:
        low, high = np.array([low, high]) + (spreads.max() or abs(low) or 1.0) * np.array([-1, 1])
    near, windowed = 0.15 * (high - low), np.isfinite(model.window).all() and np.ptp(model.window) < 50 * (high - low)
    bounded = bool(windowed or low - first <= near), bool(windowed or last - high <= near)
    low, high = first if bounded[0] else low, last if bounded[1] else high
    narrowest = (0.6 if len(fitted) > 1 else 0.35) * spreads[1:].min(initial=np.inf)
    width = max(min((high - low) / count, narrowest), (high - low) / np.clip(n / 5, count, _MOST_BINS))
    # Bins follow the rounding of the values, unless it is too fine to show.
    if model.discrete or width < 50 * step:
        origin = 0.0 if model.discrete else x[0]
        low, high = np.ceil((low - origin) / step - 1e-6), np.floor((high - origin) / step + 1e-6)
        stride = 1 if high - low < 40 else max(round(width / step), 1)
        return origin + step * (low - 0.5 + stride * np.arange((high - low) // stride + 2)), False
    return _even(low, high, width, *bounded), False


def _even(low: float, high: float, width: float, starts: bool, stops: bool) -> Array:
    """Bins of a round width that hold the range, and do not straddle an end of the support."""
    widths = _ROUND * 10 ** np.floor(np.log10(width))
    nice = widths[np.abs(np.log(widths / width)).argmin()]
    if starts and stops:
        count = (high - low) / nice
        return np.linspace(low, high, round(count if abs(count - round(count)) < 1e-6 else (high - low) / width) + 1)
    origin = low if starts else high if stops else 0.0
    return origin + nice * np.arange(np.floor((low - origin) / nice), np.ceil((high - origin) / nice) + 1)

"""Whether what more knots would fit is only a peak of the signal's shape, in a place where the model has none."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from wilks.core.arrays import Array
from wilks.distributions.base import Distribution
from wilks.distributions.log_spline import Basis
from wilks.models.samples.backgrounds import Background, SignalShape
from wilks.models.samples.channel import Channel

_MOST_BINS, _MOST_PEAKS = 600, 3
# What each peak after the first must add to twice the log-likelihood. Noise seldom gives that, anywhere.
_CLEAR = 12.0


class _Fit(NamedTuple):
    #: The spline's coefficients, a level for each control sample, and then the size of each other column.
    theta: Array
    #: Twice the log-likelihood.
    value: float
    means: Array
    slopes: Array


class _Counts:
    """Poisson counts in bins, as a log-spline and some columns of given shape. A control sample's bins come last."""

    def __init__(self, tables: Sequence[tuple[Array, Array]], knots: Array, curve: Distribution) -> None:
        basis, self.counts = Basis(knots), np.concatenate([counts for counts, _ in tables])
        ends = np.hstack([[edges[:-1], edges[1:]] for _, edges in tables])
        design, self.weights = basis.rule(*ends)
        levels = np.eye(len(tables))[:, 1:].repeat([len(counts) for counts, _ in tables], 0)
        self.design = np.concatenate([design, levels[:, None].repeat(design.shape[1], 1)], 2)
        totals = np.log([counts.sum() + 1 for counts, _ in tables])
        self.start = np.r_[basis.projected(curve.logpdf(basis.x)) + totals[0], totals[1:] - totals[0]]

    def padded(self, columns: Array) -> Array:
        """Columns for the data's bins, with zeros in those of the control sample."""
        return np.pad(columns, ((0, len(self.counts) - len(columns)), (0, 0)))

    def _at(self, theta: Array, columns: Array) -> _Fit:
        c, sizes = np.split(theta, [len(self.start)])
        heights = np.exp(self.design @ c) * self.weights
        means = heights.sum(1) + columns @ sizes + 1e-9
        slopes = np.hstack([np.einsum("nm,nmp->np", heights, self.design), columns])
        return _Fit(theta, -2 * float(special.kl_div(self.counts, means).sum()), means, slopes)

    def fit(self, columns: Array, start: Array | None = None) -> _Fit:
        """By Fisher scoring, with no size below zero."""
        start, columns = self.start if start is None else start, self.padded(columns)
        lower = np.r_[np.full(len(self.start), -np.inf), np.zeros(columns.shape[1])]
        now = self._at(np.pad(start, (0, len(lower) - len(start))), columns)
        for _ in range(40):
            root = np.sqrt(now.means + 1e-3)
            slopes, residuals = now.slopes / root[:, None], (self.counts / now.means - 1) * root
            size, free = np.linalg.norm(slopes, axis=0) + 1e-9, np.ones(len(lower), bool)
            while True:
                step = np.linalg.lstsq(slopes * free / size, residuals, rcond=1e-7)[0] * free / size
                if not (held := (now.theta <= lower) & (step < 0)).any():
                    break
                free &= ~held
            trials = (self._at(np.maximum(now.theta + step / 2**k, lower), columns) for k in range(20))
            before, now = now, next((trial for trial in trials if trial.value > now.value), now)
            if not now.value - before.value > 1e-3:
                break
        return now

    def scores(self, fit: _Fit, columns: Array) -> Array:
        """How many standard errors from zero the size of each further column would be."""
        root = np.sqrt(fit.means + 0.1)
        known = np.linalg.qr(fit.slopes / root[:, None]).Q
        new = self.padded(columns) / root[:, None]
        new -= known @ (known.T @ new)
        return (self.counts - fit.means) / root @ new / (np.linalg.norm(new, axis=0) + 1e-9)


def gain_beside_peaks(
    channels: Mapping[str, Channel], one: Background, knots: Array, model: Distribution, values: Sequence[Any]
) -> tuple[float, float]:
    """What stray peaks add to twice the log-likelihood of the fitted model, and what these knots add after them.

    The peaks count for nothing if one or two more knots do as well: they then only mend a background that is too stiff.
    """
    if not (shapes := one.shapes(model, values)):
        return 0.0, 0.0
    step = max(min(shape.width for shape in shapes) / 2, np.ptp(one.span) / _MOST_BINS)
    tables = [_binned(channels[key], one, step) for key in (one.key, one.control) if key is not None]
    edges, parts = tables[0][1], dict(zip(model.parts, model.split(values)))
    spline, coefficients = parts.pop(one.part)
    curve, sizes = spline.at(list(map(float, coefficients))), (one.sized(one.pieces + more) for more in range(3))
    stiff, *rivals, flexible = (_Counts(tables, own, curve) for own in (*(size.knots() for size in sizes), knots))
    columns = np.column_stack([_masses(part, v, edges) for part, v in parts.values()])
    fit = plain = stiff.fit(columns)
    rival, charge = max(counts.fit(columns).value for counts in rivals), 0.0
    for count in range(_MOST_PEAKS):
        tries = (_with_peak(stiff, fit, columns, shape, edges) for shape in shapes)
        better, wider = max(tries, key=lambda pair: pair[0].value)
        if not better.value - fit.value > _CLEAR * bool(count):
            break
        fit, columns, charge = better, wider, _CLEAR * count
    finer = flexible.fit(columns, np.r_[flexible.start, fit.theta[len(stiff.start) :]])
    return (fit.value - plain.value) * (fit.value - charge > rival), finer.value - fit.value


def _with_peak(counts: _Counts, fit: _Fit, columns: Array, shape: SignalShape, edges: Array) -> tuple[_Fit, Array]:
    """The fit and its columns with one more peak, at its best place."""
    from scipy import optimize

    def peaks(places: Array) -> Array:
        return _masses(shape.part, shape.values, edges[:, None] - places + shape.centre)

    def fitted(place: float) -> tuple[_Fit, Array]:
        wider = np.hstack([columns, peaks(np.array([place]))])
        return counts.fit(wider, fit.theta), wider

    low, high = edges[0] + shape.width, edges[-1] - shape.width
    places = np.linspace(low, high, int(np.clip(2 * (high - low) / shape.width, 2, 2 * _MOST_BINS)))
    near, reach = places[counts.scores(fit, peaks(places)).argmax()], max(shape.width, places[1] - places[0])
    best = optimize.minimize_scalar(
        lambda u: -fitted(near + u * reach)[0].value, bounds=(-1, 1), method="bounded", options={"xatol": 0.01}
    )
    return fitted(near + best.x * reach)


def _masses(part: Distribution, values: Sequence[Any], edges: Array) -> Array:
    return np.maximum(np.diff(np.nan_to_num(np.exp(part.tails(edges, *values)[0])), axis=0), 0)


def _binned(channel: Channel, one: Background, step: float) -> tuple[Array, Array]:
    """Counts and edges: a histogram's own, or bins about ``step`` wide that hold equally many rounded values."""
    if channel.histogram is not None:
        counts, edges, *_ = channel.histogram
        return np.maximum(counts, 0) * channel.count / (counts.sum() or 1), np.clip(edges, *one.window)
    sample, (x, high, weights) = channel.sample, channel.events
    if high is not None:
        x, weights = sample.x, sample.count * sample.weights[0]
    gap = max(float(sample.gap), 1e-9 * step)
    step, first = gap * math.ceil(step / gap), x.min() - gap / 2
    inner = first + step * np.arange(math.floor((one.span[0] - first) / step), (one.span[1] - first) / step + 1)
    edges = np.unique(np.clip(inner, *one.window))
    return np.maximum(np.histogram(x, edges, weights=weights)[0], 0.0), edges

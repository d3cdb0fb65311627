"""Backgrounds on a finite window: a positive polynomial, and a histogram."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import special

from wilks.core.arrays import Array
from wilks.data.histogram import is_histogram, read_histogram
from wilks.distributions.base import EVERYWHERE, Distribution, Window, spelled
from wilks.distributions.panels import gauss
from wilks.distributions.parameter import Value, checked_range
from wilks.distributions.sample import Sample
from wilks.distributions.slots import filled, shares
from wilks.distributions.stable import Tails, from_probabilities, inside
from wilks.errors import WilksError, is_whole

MOST_DEGREE = 20
#: The number of Gauss nodes in each panel.
ORDER = 10


class Windowed(Distribution):
    """It means nothing without a finite window. If it has none of its own, it takes the one that it is put in."""

    def _take(self, window: Any) -> None:
        self.window = EVERYWHERE if window is None else checked_range(window, "The window")
        if window is not None:
            self.support()

    def _arguments(self) -> list[str]:
        return super()._arguments() + [f"window={spelled(self.window)}"] * (self.window != EVERYWHERE)

    def within(self, window: Window) -> Distribution:
        if self.window == EVERYWHERE:
            return self.changed(window=window)
        return self if window[0] <= self.window[0] and self.window[1] <= window[1] else super().within(window)

    def support(self, *v: Any) -> tuple[Any, Any]:
        if not np.isfinite(self.window).all():
            raise WilksError(f"{type(self).__name__} needs a finite window. Give one, as in window=(0, 10).")
        return self.window

    def _panels(self, fineness: int) -> Array:
        """Edges between which the density is smooth."""
        return np.linspace(*self.support(), 8 * fineness + 1)

    def nodes(self, fineness: int, *v: Any) -> tuple[Array, Array]:
        x, weights = gauss(self._panels(fineness), ORDER)
        return x, weights * np.exp(self.log_density(x, *v))


class Polynomial(Windowed):
    """A polynomial that is positive on its window, in Bernstein's form.

    Its coefficients ``c0`` to ``c<degree>`` are shares that add up to one. ``c0`` belongs to a term that peaks at the
    lower end of the window and the last to one that peaks at the upper end; equal shares give a flat line.
    """

    def __init__(
        self, degree: int, coefficients: Sequence[Value] | None = None, *, window: tuple[float, float] | None = None
    ) -> None:
        if not is_whole(degree, 0, MOST_DEGREE):
            raise WilksError(f"Polynomial's degree must be a whole number from 0 to {MOST_DEGREE}; got {degree!r}.")
        self.own = filled(shares([f"c{k}" for k in range(degree + 1)]), coefficients, "Polynomial's coefficients")
        self._take(window)

    def _arguments(self) -> list[str]:
        return [f"degree={len(self.own) - 1}", *super()._arguments()]

    def _terms(self, x: Array) -> list[Array]:
        (low, high), d = self.support(), len(self.own) - 1
        u, scale = np.clip((x - low) / (high - low), 0, 1), (d + 1) / (high - low)
        return [scale * special.comb(d, k) * u**k * (1 - u) ** (d - k) for k in range(d + 1)]

    def log_density(self, x: Any, *v: Any) -> Any:
        first, *rest = (c * term for c, term in zip(v, self._terms(x)))
        return inside((x >= self.window[0]) & (x <= self.window[1]), np.log(sum(rest, first)))

    def tails(self, x: Any, *v: Any) -> Tails:
        (low, high), d = self.support(), len(v) - 1
        u, rest = np.clip((x - low) / (high - low), 0, 1), np.clip((high - x) / (high - low), 0, 1)
        p = sum(c * special.betainc(k + 1, d - k + 1, u) for k, c in enumerate(v))
        return from_probabilities(p, sum(c * special.betainc(d - k + 1, k + 1, rest) for k, c in enumerate(v)))  # type: ignore[arg-type]

    def guess(self, sample: Sample, *known: Any) -> Sequence[Any]:
        """A few steps of EM from a flat line."""
        terms = np.array(self._terms(sample.x))
        found = np.full((len(sample.weights), len(terms)), 1 / len(terms))
        for _ in range(12):
            found = found * ((sample.weights / (found @ terms)) @ terms.T)
        return list(found.T[..., None])

    def draw(self, rng: np.random.Generator, n: int, *v: Any) -> Array:
        (low, high), k = self.support(), rng.choice(len(v), n, p=np.array(v) / sum(v))
        return low + (high - low) * rng.beta(k + 1, len(v) - k)


class Template(Windowed):
    """The shape of a histogram, flat within each bin. It is taken as exact, so fill it with many events.

    It takes ``counts, edges``, the pair that ``numpy.histogram`` returns, or a histogram object.
    """

    def __init__(self, histogram: Any, edges: Any = None) -> None:
        super().__init__()
        given = histogram if edges is None else (histogram, edges)
        if not is_histogram(given):
            raise WilksError("Template takes counts and edges, as numpy.histogram gives them, or a histogram object.")
        counts, self.edges, *_ = read_histogram(given, whole=False)
        if counts.min() < 0 or not counts.any() or not np.isfinite(self.edges).all():
            raise WilksError("A Template needs finite edges, no negative bin and at least one event. Use wider bins.")
        self.shares, self.window = counts / counts.sum(), (float(self.edges[0]), float(self.edges[-1]))
        self.below, self.above = np.r_[0, np.cumsum(self.shares)], np.r_[np.cumsum(self.shares[::-1])[::-1], 0]

    def _arguments(self) -> list[str]:
        return [f"{len(self.shares)} bins", *super()._arguments()]

    def log_density(self, x: Any, *v: Any) -> Any:
        logs = np.log(self.shares / np.diff(self.edges))[np.searchsorted(self.edges[1:-1], x, "right")]
        return inside((x >= self.window[0]) & (x <= self.window[1]), logs)

    def possible(self, x: Array, *v: Any) -> Array:
        return self.log_density(x) > -np.inf

    def tails(self, x: Any, *v: Any) -> Tails:
        return from_probabilities(np.interp(x, self.edges, self.below), np.interp(x, self.edges, self.above))

    def inverse(self, log_p: Array, log_q: Array, *v: Any) -> Array:
        p, full = np.exp(log_p), np.flatnonzero(self.shares)
        k = full[np.searchsorted(self.below[full[:-1] + 1], p)]
        return self.edges[k] + np.diff(self.edges)[k] * np.minimum((p - self.below[k]) / self.shares[k], 1)

    def guess(self, sample: Sample, *known: Any) -> Sequence[Any]:
        return ()

    def form(self) -> tuple[Any, ...]:
        return *super().form(), self.shares.tobytes(), self.edges.tobytes()

    def steps(self) -> list[float]:
        return self.edges.tolist()

    def _panels(self, fineness: int) -> Array:
        return self.edges

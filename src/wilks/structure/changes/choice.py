"""Choosing the changes, so that noise alone seldom gives one, and the interval for each location."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtri

from wilks.core.arrays import Array
from wilks.structure.changes.costs import Cost, Levels, Lines
from wilks.structure.changes.noise import Noise, longer_memory, misfit, roughness, unbiased
from wilks.structure.changes.partition import gains, pelt, relocated, screened, splits

# Set by simulation: the tests that a search is worth for each unit of log n, and the allowance for a short series.
_TESTS = 5.5
_SHORT = 3.0


@dataclass(frozen=True)
class Rule:
    """A change pays a fixed penalty, and a segment one that grows as the log of n over its length.

    So a short segment, which could be in many places, needs more evidence than a long one (Verzelen et al. 2023).
    """

    alpha: float
    least: int
    correlated: bool
    #: The least variance, below which there is only rounding.
    floor: float = 0.0
    #: The least dispersion that is believed.
    dispersion: float = 0.0

    def prices(self, cost: Cost) -> tuple[float, float]:
        """The penalty for a change, and for each unit of log(n / length)."""
        d, n = cost.shape
        slope, tests = 2 + 0.5 * math.log(d), _TESTS * math.log(max(n, 230))
        return float(chdtri(d, self.alpha / tests)) - slope * math.log(4), slope

    def strengths(self, cost: Cost, edges: Array) -> Array:
        """What each change gains between its neighbours, over what it pays."""
        (each, slope), inverse = self.prices(cost), cost.shape[1] / np.diff(edges)
        paid = each + slope * np.log(inverse[1:] + inverse[:-1])
        return np.asarray(gains(cost, edges[:-2], edges[1:-1], edges[2:]) / paid)

    def candidates(self, cost: Cost) -> Array:
        """The places where a change could pay its way."""
        (each, slope), (d, n) = self.prices(cost), cost.shape
        return screened(cost, n, self.least, lambda width: d - 1 + 0.3 * (each + 1.4 * slope * math.log(n / width)))

    def partition(self, cost: Cost, points: Array, tails: Callable[[Array], Array] | None = None) -> Array:
        """The best partition among the points, with each change then free to move. ``tails`` prices a length."""
        (each, slope), n = self.prices(cost), cost.shape[1]

        def price(length: Array) -> Array:
            return np.asarray(slope * np.log(n / length) + (tails(length) if tails else 0.0))

        def priced(a: Array, b: Array) -> Array:
            return np.asarray(cost(a, b) + price(np.maximum(b - a, 1.0)))

        edges = pelt(priced, points, each, self.least, slack=float(price(np.array(self.least / 2))), beam=200)
        return relocated(cost, edges, self.least)

    def noise(self, cost: Cost, edges: Array) -> Noise:
        """The variance and correlation allow for what the fit has absorbed."""
        e, (d, n) = cost.residuals(edges), cost.shape
        used, first, raw, rho, saved, memory = (len(edges) - 1) * d / len(e), e[0], 0.0, 0.0, 0.0, 1.0
        if self.correlated and (squares := float(first @ first)) > n * self.floor:
            raw, (saved, memory) = float(first[1:] @ first[:-1]) / squares, longer_memory(first, used)
            rho = min(max(float(unbiased(raw, used, n)), 0), 1 - 1 / n)
        variance = max(float(np.vdot(e, e)) / len(e) / max(n - used, 1), self.floor, self.dispersion)
        if isinstance(cost, Lines) and variance > self.floor:
            # The sandwich, in the direction of the coefficients where it is largest, less what chance gives it.
            scores = cost.x * first[:, None]
            variance = max(variance, np.linalg.eigvalsh(scores.T @ scores)[-1] / (1 + 1.5 * math.sqrt(d / n)))
        decay = rho
        if isinstance(cost, Levels) and cost.power == 1 and variance > 1 + 2 / math.sqrt(n):
            # Counting dilutes the correlation of a wandering rate, but does not shorten its memory.
            decay = max(decay, min(rho * variance / (variance - 1), 0.75))
        long_run = variance * max(1 + 2 * rho / (1 - decay), memory * (1 + rho) / (1 - rho))
        return Noise(edges, e, variance, rho, decay, long_run, misfit(first, max(raw, 0), self.floor) - saved)

    def score(self, cost: Cost, noise: Noise) -> float:
        """The penalised misfit. Many changes pay no more than it takes to say where they are."""
        (each, slope), (d, n), count = self.prices(cost), cost.shape, len(noise.edges) - 2
        paid = count * each + slope * np.log(n / np.diff(noise.edges)).sum()
        if count:
            paid = min(paid, 2 * each + count * (2 * math.log(n / count) + 2 * d))
        rho = min(noise.rho, 0.7)
        return float(noise.misfit + paid * (1 + (d + 2 + self.correlated * d * _SHORT * (1 + rho) / (1 - rho)) / n))

    def least_squares(self, cost: Cost) -> Noise:
        """Steps and correlation imitate each other, so partitions from fine to coarse compete by their likelihood.

        Each has the noise that suits it best. The winner's noise then sets the scale of one more search.
        """
        n, scale = cost.shape[1], roughness(cost.y[0])
        best, margin = self.noise(cost, np.array([0, n])), 1 + 6 / math.sqrt(n)
        # Large changes can make the differences overstate the noise, so the ladder may start again from lower down.
        for _ in range(8):
            points = self.candidates(scaled := replace(cost, scale=max(scale / margin, self.floor)))
            best = self.ladder(scaled, points, best)
            scale = max(min(best.long_run, roughness(best.residuals[0])), self.floor)
            if scale > 0.7 * scaled.scale:
                break
        if best.long_run > 1.5 * scaled.scale:
            points = self.candidates(replace(cost, scale=best.long_run / margin))
        elif len(best.edges) > 100 and best.long_run > 0.95 * scaled.scale:
            points = best.edges
        tails = self.tails(n, *best.shape(), best.rho)
        edges = self.partition(replace(cost, scale=best.long_run), np.union1d(points, best.edges), tails)
        return self.confirmed(cost, best if np.array_equal(edges, best.edges) else self.noise(cost, edges))

    def ladder(self, cost: Cost, edges: Array, best: Noise) -> Noise:
        """The best of ever coarser partitions, each chosen from the last by taking the noise to be larger."""
        while len(edges := self.partition(cost, edges)) > 2:
            noise = self.noise(cost, edges)
            behind = self.score(cost, noise) - self.score(cost, best)
            best = noise if behind < 0 else best
            scale = cost.scale * max(1.3, 1.01 * self.strengths(cost, edges).min())
            if abs(behind) > 50 and noise.long_run < 1.03 * cost.scale:
                break
            cost = replace(cost, scale=max(scale, noise.long_run) if behind > 50 else scale)
        return best

    def tails(self, n: int, skew: float, kurtosis: float, rho: float) -> Callable[[Array], Array]:
        """What a segment must pay because the mean of a few rows is not normal, in the form of Cramér's series."""

        def price(length: Array) -> Array:
            gain = 2 * np.log(n / self.alpha / length)
            share = gain / (length + 2 * rho / (1 - rho))
            return np.asarray(gain * (skew / 2 * np.sqrt(share) + kurtosis / 12 * share))

        return price

    def quasi(self, cost: Levels, pilot: Array, dispersion: float) -> Noise:
        """Search with the deviance over its long-run dispersion, first measured about the ``pilot`` partition."""
        rule, n = replace(self, floor=1e-20, dispersion=dispersion), cost.shape[1]
        noise = rule.noise(cost, pilot)
        for _ in range(3):
            scaled = replace(cost, scale=noise.long_run * (1 + _SHORT / (1 - min(noise.rho, 0.7)) / n))
            # The deviance allows for most of its own family's skewness, but not for that of any further noise.
            # Scores of ranks have none, unless there are ties.
            skew, kurtosis = np.array(noise.shape()) * (1 - bool(cost.power) * dispersion / noise.variance)
            skew += (0.4 + noise.decay) * (1 if cost.power else 0.3)
            tails = self.tails(n, skew, 4 * noise.decay * kurtosis, noise.rho)
            edges = self.partition(scaled, np.union1d(self.candidates(scaled), noise.edges), tails)
            if np.array_equal(edges, noise.edges):
                break
            last, noise = noise, rule.noise(cost, edges)
            if len(edges) > 3 and noise.long_run > last.long_run:
                # The pilot saw steps too small for this cost. They are still not noise.
                noise = last._replace(edges=edges, residuals=noise.residuals)
                break
        return rule.confirmed(cost, noise)

    def confirmed(self, cost: Cost, noise: Noise) -> Noise:
        """Without the changes that stand only because their segments are noisier than the rest."""
        while len(edges := noise.edges) > 2:
            excess = noise.excess()
            strength = self.strengths(replace(cost, scale=noise.long_run), edges) / excess
            weak = np.concatenate([[np.inf], np.where((excess > 1) & (strength < 1), strength, np.inf), [np.inf]])
            drop = 1 + np.flatnonzero((weak[1:-1] < weak[:-2]) & (weak[1:-1] <= weak[2:]))
            if not len(drop):
                break
            noise = self.noise(cost, relocated(cost, np.delete(edges, drop), self.least))
        return noise

    def intervals(self, cost: Cost, noise: Noise) -> Array:
        """For each change, the first and last place between its neighbours that the likelihood ratio allows.

        The cutoff is Siegmund's (1988) for a small jump, which is safe for a large one. It is raised because the noise
        is estimated, and because a change is only reported where it looks strong.
        """
        edges, n = noise.edges, cost.shape[1]
        if len(edges) == 2:
            return np.zeros((0, 2), int)
        cost = replace(cost, scale=noise.long_run)
        selection = 4 / np.maximum(self.strengths(cost, edges), 1) ** 2
        cutoff = (-2 * math.log(1 - math.sqrt(1 - self.alpha)) + cost.shape[0] + selection) * (
            1 + (20 + 40 * noise.rho) / n
        )
        least = min(self.least, 3)
        at, excess, counts = splits(cost, edges[:-2], edges[2:], least)
        firsts, inverse = np.cumsum(counts) - counts, 1 / np.diff(edges)
        allowed = cutoff * noise.excess() + excess[firsts + edges[1:-1] - edges[:-2] - least]
        if len(cost.y) > 1:
            # Scores of ranks move together in the tails, so one row may look wholly like the other side.
            allowed += gains(cost, edges[:-2], edges[1:-1], edges[2:]) * (inverse[1:] + inverse[:-1])
        inside = np.flatnonzero(excess <= allowed.repeat(counts))
        return np.asarray(at[inside[np.searchsorted(inside, np.c_[firsts, firsts + counts]) - np.array([[0, 1]])]])

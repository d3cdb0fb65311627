"""Batches of other data sets for the same model, and what a model must offer to make them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from wilks.core.arrays import Array
from wilks.core.objective import Expansion, Objective
from wilks.core.solver import Solution, Term, solve
from wilks.errors import WilksError, is_whole

if TYPE_CHECKING:
    from wilks.inference.analysis import Analysis

MOST_DRAWS = 10_000_000
TOLERANCE = 1e-4
_SALT = int.from_bytes(b"wilk")


@dataclass(frozen=True)
class Trials:
    """Data sets that differ in their rows, weights or outside measurements. Arrays have a row for each."""

    objective: Objective
    weights: Array | None = None
    #: What other outside measurements add to the gradient.
    pulls: Array | None = None
    #: The solver's bounds, where they depend on the data.
    box: Array | None = None  # (B, 2, p)
    #: If these are all the outcomes that there are, the probability of each.
    chances: Array | None = None

    def take(self, which: Array) -> Trials:
        """Some of them, perhaps repeated."""
        arrays = {name: v[which] for name, v in vars(self).items() if isinstance(v, np.ndarray)}
        return replace(self, objective=self.objective.of(which), **arrays)

    def bounds(self, count: int) -> tuple[Array, Array]:
        """New arrays of each one's bounds."""
        box = (
            np.array([self.objective.lower, self.objective.upper])[None].repeat(count, 0)
            if self.box is None
            else self.box
        )
        return box[:, 0].copy(), box[:, 1].copy()

    def value(self, theta: Array) -> Array:
        """Each one's objective at its own point."""
        value = self.objective.value(theta, self.weights)
        return value if self.pulls is None else value + np.vecdot(self.pulls, theta)

    def solve(self, start: Array, bounds: Any = None, term: Term | None = None, **options: Any) -> Solution:
        """Fit each from its own start."""
        pulls, weights = self.pulls, self.weights

        def pulled(at: Expansion, theta: Array, problems: Array) -> Expansion:
            assert pulls is not None
            at = at._replace(value=at.value + np.vecdot(pulls[problems], theta), gradient=at.gradient + pulls[problems])
            return term(at, theta, problems) if term else at

        return solve(
            self.objective,
            start,
            weights=None if weights is None else weights.__getitem__,
            bounds=bounds or self.bounds(len(start)),
            term=term if pulls is None else pulled,
            **options,
        )


class Source(Protocol):
    """A model's ways to make other data. One that lacks what is asked for says so in a ``WilksError``."""

    #: For each row, the sample that it belongs to; or -1 where the number of rows is itself Poisson.
    strata: Array | None
    #: Whether the objective is the log of a density of the data, which weights would spoil.
    normalised: bool
    #: About how many numbers one simulated data set takes.
    size: int

    def reweighted(self, analysis: Analysis, weights: Array) -> Trials:
        """The real rows under each row of weights."""

    def simulated(self, analysis: Analysis, theta: Array, rngs: Sequence[np.random.Generator]) -> Trials:
        """Data drawn from the model at ``theta``, by each generator."""

    def enumerated(self, analysis: Analysis, theta: Array) -> Trials | None:
        """Every outcome at ``theta``, if there are few."""

    def expected(self, analysis: Analysis, theta: Array) -> Trials | None:
        """The one data set that equals its expectation at ``theta``, if the model can say."""

    def near(self, place: float) -> Source:
        """For a peak held at one of the places of a scan, whose data need detail only there."""

    def estimate(self, analysis: Analysis, weights: Array, share: float = 1.0) -> Array:
        """θ from the rows under these weights, with no use of the others; NaN if that fails.

        They hold ``share`` of the events, and any yields are scaled up to the whole.
        """


class _Key(np.random.bit_generator.ISeedSequence):
    """Random words that are a generator's state as they stand. Hashing a seed would take longer than a refit."""

    def __init__(self, words: Array) -> None:
        self.words = words

    def generate_state(self, n_words: int, dtype: Any = np.uint32) -> Array:
        return self.words.view(dtype)[:n_words]


def generators(seed: Any, which: slice, stream: int = 0) -> list[np.random.Generator]:
    """One for each draw, so that no result depends on the batches. None is one that a user's own seed gives."""
    keys = np.random.PCG64([_SALT, stream, seed]).advance(4 * int(which.start))
    words = keys.random_raw((which.stop - which.start, 4))
    return [np.random.Generator(np.random.PCG64(_Key(row))) for row in words]  # type: ignore[arg-type]


def checked_seed(seed: Any) -> int:
    """The same call gives the same answer without one."""
    if isinstance(seed, np.random.Generator):
        return int(seed.integers(2**63))
    if not (seed is None or is_whole(seed, 0)):
        raise WilksError(f"seed= takes a whole number from 0, or a NumPy generator; got {seed!r}.")
    return int(seed or 0)


def checked_draws(count: Any) -> int:
    """A number of refits."""
    if isinstance(count, bool) or not (
        isinstance(count, int | float | np.integer) and count % 1 == 0 and 1 <= count <= MOST_DRAWS
    ):
        raise WilksError(f"The number of draws must be a whole number from 1 to {MOST_DRAWS:,}; got {count!r}.")
    return int(count)


def refitted(analysis: Analysis, trials: Trials, start: Array, tolerance: float = TOLERANCE) -> tuple[Solution, Array]:
    """Free fits from these starts, and which of them have a finite optimum that the data determine."""
    optimum = analysis.optimum
    fits = trials.solve(start, steps=optimum.at.steps, tolerance=tolerance, iterations=100)
    good, whitener = fits.converged & fits.at.finite(), analysis.whitener(expected=optimum.objective.factored)
    if whitener is None or not (len(whitener) and optimum.objective.smooth):
        return fits, good
    # Where a coefficient runs away, or a level of a factor is missing, the curvature all but vanishes.
    hessian = whitener @ np.where(good[:, None, None], trials.objective.hessian(fits.at), 0.0) @ whitener.T
    lower, upper = trials.bounds(len(start))
    held = ((fits.theta <= lower) | (fits.theta >= upper)).any(1)
    sizes = np.linalg.eigvalsh(hessian)
    least = np.where(held | ~good, np.inf, sizes[:, 0])
    good &= least > 1e-7 * np.clip(sizes[:, -1], 0.1, 1.0)
    # A rough fit stops before it has run far enough to show that.
    if tolerance > TOLERANCE / 10 and len(doubtful := np.flatnonzero(good & (least < 1e3 * tolerance**2))):
        good[doubtful] = refitted(analysis, trials.take(doubtful), fits.theta[doubtful], TOLERANCE / 10)[1]
    return fits, good

"""The errors of Fisher's and Wilks's expansions, and the bias, in data drawn from the fit.

With ``ξ = W ∇L(θ)`` at the true θ, the first says that ``W⁻ᵀ(θ̂ - θ) = ξ``, and the second that
``2 (L(θ̂) - L(θ)) = ‖ξ‖²``.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from wilks.core.arrays import Array
from wilks.errors import WilksError
from wilks.inference.analysis import Analysis
from wilks.inference.runs import gathered
from wilks.inference.trials import generators, refitted

FEWEST_DRAWS, _USUAL_DRAWS = 20, 200
_WORK = 5e8
# Not 0, whose first draw repeats default_rng(0), from which users often make the very inputs that are fitted.
_STREAM = 9


class Expansions(NamedTuple):
    """The first four have a value for each refit that succeeded; the last two, for each named parameter."""

    distance: Array  # from the truth, in standard errors
    ratio: Array  # twice the log of the likelihood ratio
    fisher: Array
    wilks: Array
    failed: int
    bias: Array
    bias_error: Array  # Monte Carlo


def affordable_draws(analysis: Analysis) -> int:
    """How many refits take a few seconds at most. It depends on the size of the job alone."""
    optimum, p = analysis.optimum, analysis.optimum.objective.p
    by_differences = bool(optimum.at.steps.size)
    count = int(_WORK / (analysis.origin().size * (60 + p * p * (20 if by_differences else 0.1)) + p**3 / 3))
    if count < FEWEST_DRAWS:
        # A model that cannot be simulated at all raises here, with the better reason.
        analysis.origin().simulated(analysis, optimum.theta, generators(0, slice(0, 1)))
        raise WilksError("Refits of a model this large are slow. Ask for them with check(draws=50).")
    return min(count, _USUAL_DRAWS)


def expansions(analysis: Analysis, whitener: Array, count: int, seed: int) -> Expansions:
    """From ``count`` refits. An estimated dispersion is taken as the true one."""
    optimum, source, scale = analysis.optimum, analysis.origin(), analysis.dispersion.value

    def batch(some: slice) -> list[Array]:
        trials = source.simulated(analysis, optimum.theta, generators(seed, some, _STREAM))
        truth = np.tile(optimum.theta, (some.stop - some.start, 1))
        steps = optimum.at.steps.repeat(len(truth), 0)
        score = trials.objective.expand(truth, trials.weights, steps, curvature=False).gradient
        fits, good = refitted(analysis, trials, truth)
        gain = trials.value(np.where(good[:, None], fits.theta, truth)) - trials.value(truth)
        return [fits.theta - truth, score if trials.pulls is None else score + trials.pulls, gain, good]

    size = max(source.size, 2 * optimum.objective.p**2)
    moves, scores, gains, good = gathered(batch, count, size, "Check")
    good &= np.isfinite(gains + scores.sum(1))
    if good.sum() < 2:
        raise WilksError(f"{count - good.sum():,} of {count:,} refits of simulated data found no finite optimum.")
    xi, ratio = np.nan_to_num(scores) @ whitener.T, 2 * gains[good] / scale
    whitened = np.linalg.solve(whitener.T, moves[good].T).T
    # The linear term has mean zero unless there is a penalty. Taking it off removes most of the Monte Carlo error.
    linear = 0.0 if analysis.penalised else xi @ whitener
    excess = (np.where(good[:, None], moves, 0.0) / good.mean() - linear) @ optimum.parameters.basis.T
    return Expansions(
        np.linalg.norm(whitened, axis=1) / np.sqrt(scale),
        ratio,
        np.linalg.norm(whitened - xi[good], axis=1) / np.sqrt(scale),
        np.abs(ratio - np.vecdot(xi, xi)[good] / scale),
        int(count - good.sum()),
        excess.mean(0),
        excess.std(0, ddof=1) / np.sqrt(count),
    )

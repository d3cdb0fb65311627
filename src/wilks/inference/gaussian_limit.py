"""The Bernstein-von Mises comparison: is the posterior Gaussian, and has it the spread of the estimate?"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy import special

from wilks.core.arrays import Array
from wilks.errors import Note, listing
from wilks.inference.analysis import Analysis
from wilks.inference.covariance import covariance
from wilks.inference.laplace import Laplace, LogDensity
from wilks.inference.targets import Linear

_LEAST_UNITS = 5
_DISAGREES = 1.5


@dataclass(frozen=True, repr=False)
class GaussianLimit:
    """The draws beside the Laplace approximation, and the model's variances beside the sandwich's."""

    #: The mean of ``H^(1/2) (draw - mode)``, and the eigenvalues of its covariance: ideally 0 and 1.
    mean: Array
    eigenvalues: Array
    #: The effective share of draws from the approximation, as an importance sample: ideally 1.
    efficiency: float
    #: Each parameter's sandwich variance over its model-based one: ideally 1, and NaN if there is no sandwich.
    variance_ratio: Mapping[str, float]

    @property
    def shift(self) -> float:
        """How many standard deviations lie between the mode and the mean."""
        return float(np.linalg.norm(self.mean))

    def __repr__(self) -> str:
        ratios = [ratio for ratio in self.variance_ratio.values() if np.isfinite(ratio)]
        shape = (
            f"mean {self.shift:.2f} sd from the mode, variances {self.eigenvalues[0]:.2f} to "
            f"{self.eigenvalues[-1]:.2f} times its own, importance efficiency {self.efficiency:.0%}"
            if np.isfinite(self.efficiency)
            else "there is none, as the mode is not a smooth peak"
        )
        spread = f"{min(ratios):.2f} to {max(ratios):.2f}" if ratios else "not available"
        return f"Beside the Laplace approximation: {shape}\nSandwich variance over the model's: {spread}"


def gaussian_limit(
    analysis: Analysis, density: LogDensity, peak: Laplace, draws: Array, rng: np.random.Generator
) -> tuple[GaussianLimit, list[Note]]:
    """The comparison for (B, d) draws, with a note if the sandwich disagrees by more than chance."""
    ratios, notes = _variance_ratios(analysis)
    if not peak.regular:
        nothing = np.full(len(peak.mode), np.nan)
        return GaussianLimit(nothing, nothing, np.nan, ratios), notes
    z = peak.standard(draws)
    eigenvalues = np.linalg.eigvalsh(np.atleast_2d(np.cov(z.T)))
    return GaussianLimit(z.mean(0), eigenvalues, peak.efficiency(density, rng), ratios), notes


def _variance_ratios(analysis: Analysis) -> tuple[dict[str, float], list[Note]]:
    optimum, named = analysis.optimum, analysis.optimum.parameters
    names = np.array(named.names)[named.free].tolist()
    irregular = optimum.limits or optimum.at_edge.any() or analysis.few_counts
    if irregular or not names or analysis.sampling.units < _LEAST_UNITS:
        return dict.fromkeys(names, np.nan), []
    targets, robust = Linear.named(optimum, np.flatnonzero(named.free)), covariance(analysis, "jackknife")
    ratio = robust.variance(targets, targets.matrix) / covariance(analysis, "model").variance(targets, targets.matrix)
    ratio = np.where(np.isfinite(ratio) & (ratio > 1e-10), ratio, np.nan)
    df = np.minimum(robust.df(targets.matrix), analysis.sampling.units)
    # The sandwich is noisy: about a chi-square on df. It is also biased upwards by leverage.
    bias = analysis.sampling.rows / max(analysis.sampling.rows - optimum.rank, 1)
    chance = np.minimum(special.chdtr(df, df * ratio), special.chdtrc(df, df * ratio / bias))
    wrong = (np.abs(np.log(ratio)) > np.log(_DISAGREES)) & (chance < 0.002 / len(names))
    notes = []
    if wrong.any():
        worst = ratio[wrong][np.abs(np.log(ratio[wrong])).argmax()]
        text = (
            f"The sandwich disagrees with the model on the variance of {listing(np.array(names)[wrong].tolist())}, "
            f"by a ratio that reaches {worst:.2g}. The posterior has the model's spread, so its intervals are too "
            f"{'short' if worst > 1 else 'long'} to cover at their level. "
            "fit.interval(method='jackknife') allows for that."
        )
        notes.append(Note("posterior_spread", text))
    return dict(zip(names, ratio.tolist())), notes

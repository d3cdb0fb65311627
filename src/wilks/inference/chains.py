"""Markov chains by emcee, started from the Laplace approximation, and the checks that they have mixed."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from wilks.core.arrays import Array
from wilks.errors import WilksError
from wilks.inference.laplace import Laplace, LogDensity

MOST_R_HAT, LEAST_EFFECTIVE = 1.01, 400
_WALKERS = 32
_WARM_UP = 100
_DOUBLINGS = 4


class Proposal(NamedTuple):
    """A multivariate t, whose tails are heavier than those of the Gaussian that it stands for."""

    centre: Array
    root: Array

    @property
    def df(self) -> int:
        """More in many dimensions, where a heavy tail wastes most draws."""
        return 3 + len(self.centre)

    def draw(self, random: Any, count: int) -> Array:
        """Points from a NumPy generator, or from emcee's."""
        z = random.normal(size=(count, len(self.centre))) / np.sqrt(random.chisquare(self.df, (count, 1)) / self.df)
        return self.centre + z @ self.root.T

    def log_density(self, points: Array) -> Array:
        """With its constant."""
        z, d, df = np.linalg.solve(self.root, (points - self.centre).T), len(self.centre), self.df
        peak = special.gammaln((df + d) / 2) - special.gammaln(df / 2) - d * np.log(df * np.pi) / 2
        return peak - np.linalg.slogdet(self.root)[1] - (df + d) / 2 * np.log1p((z * z).sum(0) / df)

    def __call__(self, points: Array, random: Any) -> tuple[Array, Array]:
        """A Metropolis-Hastings proposal that ignores where the walkers are."""
        new = self.draw(random, len(points))
        return new, self.log_density(points) - self.log_density(new)

    def log_integral(self, density: LogDensity, rng: np.random.Generator, count: int) -> tuple[float, float]:
        """The log of a density's integral by importance sampling, and its standard error."""
        points = self.draw(rng, count)
        logs = density(points) - self.log_density(points)
        weights = np.exp(logs - logs.max())
        return float(logs.max() + np.log(weights.mean())), float(weights.std() / weights.mean() / np.sqrt(count))


class Chains(NamedTuple):
    """The draws after the warm-up."""

    points: Array  # (steps, walkers, d)
    values: Array  # (steps, walkers, k): what is reported of each point
    r_hat: Array
    effective: Array
    #: Fitted to the warm-up, in the coordinates of ``points``.
    proposal: Proposal


def mixed(r_hat: Array, effective: Array) -> Array:
    """Which quantities pass both checks."""
    return (r_hat <= MOST_R_HAT) & (effective >= LEAST_EFFECTIVE)


def sample(
    density: LogDensity, peak: Laplace, report: Callable[[Array], Array], draws: int, rng: np.random.Generator
) -> Chains:
    """At least ``draws`` draws. The run is doubled, a few times at most, until what is reported has mixed."""
    import emcee

    d = len(peak.mode)
    walkers, steps = max(_WALKERS, 3 * d), max(-(-draws // _WALKERS), 8)

    def standard(z: Array) -> Array:
        return density(peak.mode + z @ peak.root.T)

    def run(state: Any, proposal: Proposal, count: int) -> tuple[Any, Array]:
        moves = [(emcee.moves.MHMove(proposal), 0.6), (emcee.moves.DEMove(sigma=0.3), 0.4)]
        sampler = emcee.EnsembleSampler(walkers, d, standard, moves=moves, vectorize=True)
        return sampler.run_mcmc(state, count, skip_initial_state_check=True), sampler.get_chain()

    proposal = Proposal(np.zeros(d), np.eye(d))
    # The state carries emcee's generator, which would otherwise be a copy of NumPy's global one.
    seeded = np.random.RandomState(rng.integers(2**32, size=4)).get_state()
    state = emcee.State(_starts(standard, proposal, walkers, rng), random_state=seeded)
    for _ in range(2):
        state, warm = run(state, proposal, _WARM_UP)
        late = warm[_WARM_UP // 3 :].reshape(-1, d)
        spread = np.atleast_2d(np.cov(late.T))
        proposal = Proposal(late.mean(0), np.linalg.cholesky(0.9 * spread + 0.1 * np.diag(spread.diagonal())))
    points, values = np.zeros((0, walkers, d)), []
    for _ in range(_DOUBLINGS + 1):
        state, more = run(state, proposal, max(steps, len(points)))
        more = peak.mode + more @ peak.root.T
        points = np.concatenate([points, more])
        values.append(report(more.reshape(-1, d)).reshape(len(more), walkers, -1))
        r_hat, effective = diagnose(np.concatenate(values))
        if mixed(r_hat, effective).all():
            break
    fitted = Proposal(peak.mode + peak.root @ proposal.centre, peak.root @ proposal.root)
    return Chains(points, np.concatenate(values), r_hat, effective, fitted)


def _starts(density: LogDensity, proposal: Proposal, walkers: int, rng: np.random.Generator) -> Array:
    """Distinct draws, chosen by their importance weights so that none starts where it would be stuck."""
    for shrink in (1.0, 0.1, 1e-3):
        points = shrink * proposal.draw(rng, 20 * walkers)
        keys = density(points) - proposal.log_density(points) + rng.gumbel(size=len(points))
        if np.isfinite(keys).sum() >= walkers:
            return points[np.argsort(-keys)[:walkers]]
    raise WilksError("The posterior is zero almost everywhere near its mode. State the model's limits as bounds.")


def diagnose(values: Array) -> tuple[Array, Array]:
    """Rank-normalised split R-hat and bulk effective size of (steps, chains, k) draws (Vehtari et al. 2021)."""
    half = len(values) // 2
    split = np.concatenate([values[:half], values[-half:]], axis=1)
    r_hat, effective = [], []
    for one in np.moveaxis(split, 2, 0):
        bulk, folded = _normal_scores(one), _normal_scores(np.abs(one - np.median(one)))
        r_hat.append(np.sqrt(max(np.divide(*_variances(bulk)), np.divide(*_variances(folded)))))
        effective.append(_effective_size(bulk))
    return np.array(r_hat), np.array(effective)


def _normal_scores(values: Array) -> Array:
    _, place, ties = np.unique(values.ravel(), return_inverse=True, return_counts=True)
    ranks = ties.cumsum() - (ties - 1) / 2
    return special.ndtri((ranks - 3 / 8) / (values.size + 1 / 4))[place].reshape(values.shape)


def _variances(values: Array) -> tuple[float, float]:
    """Over all chains, and within them."""
    within = values.var(0, ddof=1).mean()
    return within * (1 - 1 / len(values)) + values.mean(0).var(ddof=1), within


def _effective_size(values: Array) -> float:
    """By Geyer's initial monotone sequence."""
    n, (total, within) = len(values), _variances(values)
    power = np.abs(np.fft.rfft(values - values.mean(0), 2 * n, axis=0)) ** 2
    correlations = 1 - (within - np.fft.irfft(power.mean(1))[:n] / (n - 1)) / total
    pairs = np.minimum.accumulate(correlations[: n - n % 2].reshape(-1, 2).sum(1))
    return float(values.size / max(2 * np.maximum(pairs, 0).sum() - 1, 1.0))

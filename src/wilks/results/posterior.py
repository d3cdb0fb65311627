"""Posterior distributions."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from wilks.core.arrays import Array
from wilks.core.plain import plain
from wilks.errors import Note, WilksError, listing, warn
from wilks.inference import chains
from wilks.inference.gaussian_limit import GaussianLimit, gaussian_limit
from wilks.inference.intervals import checked_level
from wilks.inference.laplace import Laplace
from wilks.inference.sets import ConfidenceSet, End
from wilks.inference.trials import checked_draws, checked_seed
from wilks.models.full_likelihood import FullLikelihood
from wilks.results import frames
from wilks.results.quantities import What, from_function, from_text
from wilks.results.state import State

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

    from wilks.results.posterior_density import PosteriorDensity
    from wilks.results.priors import Prior


class Evidence(NamedTuple):
    """The log of the probability of the data: by Laplace's method, and by importance sampling with its error."""

    laplace: float = np.nan
    sampled: float = np.nan
    error: float = np.nan
    #: Why some of them are NaN.
    missing: str = ""


@dataclass(frozen=True, repr=False, eq=False)
class Posterior:
    """Draws from a posterior, with its Laplace approximation and the checks on both."""

    names: tuple[str, ...]
    #: (steps, chains, parameters), after the warm-up.
    values: Array
    #: The parameters that were held at a value.
    fixed: Mapping[str, float]
    evidence: Evidence
    bernstein_von_mises: GaussianLimit
    notes: tuple[Note, ...]
    _mode: Array
    _covariance: Array
    _r_hat: Array
    _effective: Array

    @property
    def draws(self) -> pd.DataFrame:
        """A row for each draw."""
        return frames.frame(dict(zip(self.names, self._pooled.T)), None)

    @property
    def mode(self) -> pd.Series:
        """The centre of the Laplace approximation, which takes a bounded parameter on a log or logit scale."""
        return self._series(self._mode, "mode")

    @property
    def laplace_cov(self) -> pd.DataFrame:
        """The covariance of the Laplace approximation; NaN if the mode is not a smooth peak."""
        return frames.frame(dict(zip(self.names, self._covariance)), frames.by_name(self.names))

    @property
    def r_hat(self) -> pd.Series:
        """Rank-normalised split R-hat, which is near 1 if the chains agree."""
        return self._series(self._r_hat, "r_hat")

    @property
    def effective_size(self) -> pd.Series:
        """How many independent draws would say as much of each parameter's centre."""
        return self._series(self._effective, "effective_size")

    @property
    def converged(self) -> bool:
        """Whether every R-hat is at most 1.01, and every effective size at least 400."""
        return bool(chains.mixed(self._r_hat, self._effective).all())

    @property
    def log_evidence(self) -> float:
        """The Laplace approximation to the log marginal likelihood. A difference of two is a log Bayes factor."""
        if self.evidence.missing:
            raise WilksError(f"There is no log_evidence: {self.evidence.missing}.")
        return self.evidence.laplace

    def table(self, level: float = 0.95) -> pd.DataFrame:
        """A row for each parameter: the median as estimate, mean, sd, the central interval, and the checks."""
        draws = self._pooled
        lower, median, upper = _quantiles(draws, level)
        columns = {"estimate": median, "mean": draws.mean(0), "sd": draws.std(0, ddof=1), "lower": lower}
        columns |= {"upper": upper, "r_hat": self._r_hat, "effective_size": self._effective.round()}
        return frames.frame(columns, frames.by_name(self.names))

    def interval(self, what: What, level: float = 0.95) -> ConfidenceSet:
        """The central credible interval of a parameter, or of a function or expression as in `Fit.interval`."""
        names, draws = (*self.names, *self.fixed), self._pooled
        if isinstance(what, str) and what in self.names:
            name, values = what, draws[:, names.index(what)]
        elif isinstance(what, str) and what in self.fixed:
            raise WilksError(f"{what!r} is fixed at {self.fixed[what]:g}, so it has no posterior.")
        elif isinstance(what, str) or callable(what):
            name, indices, function = (from_text if isinstance(what, str) else from_function)(what, names)  # type: ignore[arg-type]
            assert function is not None
            with np.errstate(all="ignore"):
                values = function(np.hstack([draws, np.tile(list(self.fixed.values()), (len(draws), 1))])[:, indices])
        else:
            raise WilksError(f"Expected a parameter's name, or a function of parameters; got {what!r}.")
        if bad := int((~np.isfinite(values)).sum()):
            raise WilksError(
                f"{name} is not finite in {bad:,} of {len(values):,} draws. Bound the parameters so that it is."
            )
        lower, median, upper = _quantiles(values, level).tolist()
        return ConfidenceSet(
            name,
            median,
            ((lower, upper),),
            (End.FOUND, End.FOUND),
            level,
            "posterior",
            "heuristic as a confidence set; it has this posterior probability, given the model and the prior",
            se=float(values.std(ddof=1)),
            notes=self.notes,
        )

    def plot(self, *, level: float = 0.95, ax: Axes | None = None) -> Axes:
        """A histogram of the draws for each of the first 12 parameters, with lines at the ends of its interval."""
        from wilks.results.plots.draws import draws

        return draws(self.names, self._pooled, _quantiles(self._pooled, level)[::2], "draws", ax)

    def to_dict(self) -> dict[str, Any]:
        """Plain values for JSON, without the draws."""
        limit = self.bernstein_von_mises
        return {
            "draws": len(self._pooled),
            "chains": self.values.shape[1],
            "converged": self.converged,
            "table": plain(self.table().to_dict("index")),
            "mode": plain(self.mode.to_dict()),
            "evidence": plain(self.evidence._asdict()),
            "bernstein_von_mises": plain({**vars(limit), "shift": limit.shift}),
            "notes": plain(self.notes),
        }

    def __repr__(self) -> str:
        state = "converged" if self.converged else "NOT CONVERGED"
        laplace, sampled, error, missing = self.evidence
        found = [f"{laplace:.2f} by Laplace's method", f"{sampled:.2f} ± {error:.3f} by importance sampling"]
        found = [text for text, value in zip(found, (laplace, sampled)) if np.isfinite(value)]
        formats = {"r_hat": "{:.3f}".format, "effective_size": "{:.0f}".format}
        lines = [
            f"Posterior: {len(self._pooled):,} draws in {self.values.shape[1]} chains, {state}; 95% credible intervals",
            self.table().to_string(float_format="{:.4g}".format, formatters=formats),
            f"Log evidence: {', '.join(found)}" if found else f"No evidence: {missing}",
            repr(self.bernstein_von_mises),
        ]
        return "\n".join([*lines, *(f"* {note}" for note in self.notes)])

    @property
    def _pooled(self) -> Array:
        return self.values.reshape(-1, len(self.names))

    def _series(self, values: Array, name: str) -> pd.Series:
        return frames.series(values.copy(), frames.by_name(self.names), name)


class PosteriorCalls:
    """Part of `Fit`."""

    _state: State

    def posterior(self, prior: Prior = None, *, draws: int = 10_000, seed: int | None = None) -> Posterior:
        """The posterior of a likelihood model, by MCMC and by Laplace's method. An improper one is refused.

        Parameters
        ----------
        prior
            A dict from names, or tuples of names, to distributions of ``wilks.dist``, frozen SciPy distributions or
            log densities; or one function of named parameters that gives a log density. A named `Parameter` inside
            a distribution is a hyperparameter, with an entry of its own. Any other parameter has a flat prior,
            but for the ``sigma`` of least squares, which has ``1 / sigma``.
        draws
            The least number of draws. Chains that have not mixed run up to 16 times as long.

        Examples
        --------
        >>> import wilks
        >>> from wilks import dist
        >>> posterior = wilks.fit(dist.Normal(sd=1), [1.0, 2.0, 3.0]).posterior({"mean": dist.Normal(0, 1)})
        >>> print(round(posterior.mode["mean"], 3), round(posterior.log_evidence, 3))
        1.5 -5.95

        References
        ----------
        Tierney and Kadane (1986), Accurate approximations for posterior moments and marginal densities.
        """
        from wilks.results.posterior_density import PosteriorDensity
        from wilks.results.priors import Priors

        state, count, rng = self._state, checked_draws(draws), np.random.default_rng(checked_seed(seed))
        state.require_found("posterior")
        with np.errstate(all="ignore"):
            likelihood = FullLikelihood(state.problem, state.fitted)
            found = _sampled(state, PosteriorDensity(likelihood, Priors(prior, likelihood)), count, rng)
        warn(found.notes)
        return found


def _sampled(state: State, density: PosteriorDensity, count: int, rng: np.random.Generator) -> Posterior:
    free, every = density.priors.free, np.array(density.priors.names)

    def report(u: Array) -> Array:
        return density.points(u)[0][:, free]

    peak = density.peak()
    run = chains.sample(density, peak, report, count, rng)
    limit, notes = gaussian_limit(state.analysis, density, peak, run.points.reshape(-1, len(peak.mode)), rng)
    if (stuck := ~chains.mixed(run.r_hat, run.effective)).any():
        text = (
            f"The chains have not converged for {listing(every[free][stuck].tolist())}: R-hat reaches "
            f"{run.r_hat.max():.3f} and the effective size falls to {run.effective.min():.0f}, where "
            f"{chains.MOST_R_HAT} and {chains.LEAST_EFFECTIVE} are needed. Do not rely on these draws. Ask for "
            "more with draws=, or give firmer priors: the posterior may have several modes, or be improper."
        )
        notes.insert(0, Note("unmixed", text))
    held = ~free & np.isfinite(density.estimate)
    slopes = (report(peak.mode + 1e-3 * peak.root.T) - report(peak.mode - 1e-3 * peak.root.T)) / 2e-3
    return Posterior(
        tuple(every[free].tolist()),
        run.values,
        dict(zip(every[held].tolist(), density.estimate[held].tolist())),
        _evidence(density, peak, run.proposal, max(count, 2000), rng),
        limit,
        tuple(notes),
        report(peak.mode[None])[0],
        slopes.T @ slopes * (1.0 if peak.regular else np.nan),
        run.r_hat,
        run.effective,
    )


def _evidence(
    density: PosteriorDensity, peak: Laplace, proposal: chains.Proposal, count: int, rng: np.random.Generator
) -> Evidence:
    if missing := density.no_evidence():
        return Evidence(missing=missing)
    mass, (sampled, error) = density.log_prior_mass(), proposal.log_integral(density, rng, count)
    if not peak.regular:
        return Evidence(np.nan, sampled - mass, error, "the mode is not a smooth peak. Use evidence.sampled")
    return Evidence(peak.log_integral - mass, sampled - mass, error)


def _quantiles(draws: Array, level: float) -> Array:
    alpha = checked_level(level)
    return np.quantile(draws, [alpha / 2, 0.5, 1 - alpha / 2], axis=0)

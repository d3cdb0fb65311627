"""The calls of a `Fit` that has a quadratic penalty or smooth terms."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from wilks.core.penalised import Penalised
from wilks.display.summary import SmoothTerm
from wilks.errors import WilksError, listing
from wilks.inference import curves
from wilks.inference.analysis import Analysis
from wilks.inference.intervals import checked_level
from wilks.inference.joint import Test
from wilks.inference.shrinkage import Shrinkage, solved
from wilks.inference.trials import checked_seed
from wilks.results import frames
from wilks.results.state import State

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes


@dataclass(frozen=True)
class PenalisedRegion:
    """The points whose penalised likelihood is close to the best. ``point in region`` takes a dict or a list."""

    names: tuple[str, ...]
    level: float
    #: The most that twice the fall in the penalised objective may be.
    cutoff: float
    guarantee: str
    _analysis: Analysis = field(repr=False)
    method = "penalised likelihood ratio"

    def __contains__(self, point: Any) -> bool:
        return self.holds(point)

    def holds(self, point: Any, bound: float = 0.0) -> bool:
        """Whether the point is inside. With a ``bound`` on the true ``√(θ'Sθ)``, the region is for the true value."""
        optimum = self._analysis.optimum
        try:
            values = np.array([point[name] for name in self.names] if hasattr(point, "keys") else point, float)
            theta = optimum.parameters.locate(values.reshape(len(self.names)))
        except (KeyError, TypeError, ValueError):
            raise WilksError(f"A point needs one value for each of {listing(self.names)}.") from None
        with np.errstate(all="ignore"):
            return bool(
                2 * (optimum.value - optimum.objective.value(theta[None])[0]) <= (self.cutoff**0.5 + bound) ** 2
            )


def region(analysis: Analysis, level: float) -> PenalisedRegion:
    """The finite-sample set for the penalised target."""
    exact = analysis.optimum.objective.quadratic and np.isinf(analysis.dispersion.df)
    exact &= not (cast(Shrinkage, analysis.shrinkage).rule or analysis.sampling.dependent)
    promise = "exact if the noise is Gaussian" if exact else "asymptotic"
    promise += ", for the penalised target: the fit to noiseless data, which is not the true value"
    cutoff = curves.region_cutoff(analysis, checked_level(level))
    return PenalisedRegion(analysis.optimum.parameters.names, level, cutoff, promise, analysis)


def smooth_terms(state: State) -> tuple[SmoothTerm, ...]:
    """Each curve's effective dimension and test."""
    if (shrinkage := state.analysis.shrinkage) is None:
        return ()
    p = state.analysis.cached("smooths", lambda analysis: _p_values(state, analysis))
    return tuple(
        SmoothTerm(t.name, float(shrinkage.edf[t.columns].sum()), p[t.name]) for t in shrinkage.terms if t.smooth
    )


def _p_values(state: State, analysis: Analysis) -> dict[str, float]:
    """A sieve's size is chosen on the data, so its test comes from a fit of a fixed size."""
    problem: Any = state.problem
    if any(term.smooth and not term.rank for term in cast(Shrinkage, analysis.shrinkage).terms):
        from wilks.models.shrinkage.sizes import sieves

        size = int(np.clip(analysis.sampling.units // 20, 2, 8))
        analysis = problem.resized(dict.fromkeys(sieves(problem), size)).fit().analysis
    regular = analysis.optimum.found and not (analysis.optimum.limits or analysis.held.any())
    terms = [term for term in cast(Shrinkage, analysis.shrinkage).terms if term.smooth]
    return {term.name: curves.term_test(analysis, term) if regular and len(term.columns) else np.nan for term in terms}


def term_test(state: State, null: Any) -> Test | None:
    """The test of a smooth term, if ``null`` names one."""
    if not isinstance(null, str):
        return None
    if not (p := [term.p_value for term in smooth_terms(state) if null in (term.name, term.name.rpartition("[")[0])]):
        return None
    promise = "asymptotic, whether or not the noise is as the model says"
    joined = float(np.minimum(len(p) * np.min(p), 1.0))
    return Test(f"{null} = 0", np.nan, (len(p), np.inf), joined, "Score tests at fixed smoothness", promise)


class ShrunkCalls:
    """Part of `Fit`."""

    _state: State

    @property
    def edf(self) -> float:
        """The effective number of parameters. Without a quadratic penalty or a smooth term, it is their number."""
        shrinkage = self._state.analysis.shrinkage
        return float(self._state.analysis.optimum.rank if shrinkage is None else shrinkage.edf.sum())

    @property
    def strength(self) -> Any:
        """The strength of the penalty; for `Spectral`, the components kept; with smooth terms, a Series by term."""
        shrinkage = self._shrinkage("strength")
        if not any(term.smooth for term in shrinkage.terms):
            return float(shrinkage.strengths.sum())
        return frames.series(shrinkage.strengths.copy(), [term.name for term in shrinkage.terms], "strength")

    def smooths(self) -> pd.DataFrame:
        """A row for each smooth term: its effective dimension, and the p-value of its being zero."""
        self._shrinkage("smooths()")
        terms = smooth_terms(self._state)
        return frames.frame(
            {"edf": [t.edf for t in terms], "p_value": [t.p_value for t in terms]}, [t.name for t in terms]
        )

    def bias_variance(self, truth: Mapping[str, float] | None = None) -> pd.DataFrame:
        """What the penalty costs and gains: each estimate's bias, standard deviation and root mean squared error.

        The bias is that at ``truth``. By default that is the estimate, which is shrunk and so understates it.
        """
        from wilks.results.quantities import moved

        shrinkage, optimum = self._shrinkage("bias_variance()"), self._state.analysis.optimum
        named, offset = (
            optimum.parameters,
            moved(optimum, dict(truth or {})) - cast(Penalised, optimum.objective).centre,
        )
        weights = solved(shrinkage.curvature + shrinkage.matrix, named.basis[: named.shown_count].T).T
        bias = -weights @ (shrinkage.matrix @ offset)
        sd = np.sqrt(np.maximum(np.vecdot(weights @ curves.expanded(self._state.analysis).meat, weights), 0))
        return frames.frame(
            {"bias": bias, "sd": sd, "rmse": np.hypot(bias, sd)}, list(named.names[: named.shown_count])
        )

    def effect(
        self, term: str, at: Any = None, level: float = 0.95, *, uniform: bool = True, seed: int | None = None
    ) -> pd.DataFrame:
        """A smooth term's curve on the scale of the link, centred on the data: x, estimate, lower and upper.

        Parameters
        ----------
        term
            Such as "s(age)", or just "age". A term with a factor ``by=`` gives a curve for each level.
        at
            Where to evaluate it; by default on a grid over the data.
        uniform
            The band covers the whole curve at once. If False, it covers a point, on average along the curve.
        """
        from wilks.results.effects import effect

        self._shrinkage("effect()")
        return effect(self._state, term, at, checked_level(level), uniform, checked_seed(seed))

    def band(self, new: Any = None, level: float = 0.95, *, seed: int | None = None) -> pd.DataFrame:
        """The mean response in some rows, with a band that covers it in all of them at once.

        For a model of one input, ``new`` is by default a grid over the data, which is then the first column.
        """
        from wilks.results.effects import mean_band

        self._shrinkage("band()")
        return mean_band(self._state, new, checked_level(level), checked_seed(seed))

    def plot_effects(self, terms: Any = None, *, level: float = 0.95, ax: Axes | None = None) -> Axes:
        """Each smooth term's curve, with its uniform band and the partial residuals."""
        from wilks.results.plots.effects import effects

        self._shrinkage("plot_effects()")
        return effects(self._state, [terms] if isinstance(terms, str) else terms, level, ax)

    def _shrinkage(self, call: str) -> Shrinkage:
        if (shrinkage := self._state.analysis.shrinkage) is None:
            raise WilksError(f"{call} is for a fit with a quadratic penalty or a smooth term such as s(x).")
        return shrinkage

"""A user's own likelihood, with a few parameters of interest and a large array of nuisance parameters."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from wilks.core.arrays import Array
from wilks.core.solver import solve
from wilks.display.summary import Summary
from wilks.errors import Note, WilksError, counted, is_whole, unknown
from wilks.inference.covariance import covariance
from wilks.inference.jackknife import stretches
from wilks.inference.joint import Test
from wilks.inference.profile import profile_ends
from wilks.inference.sets import ConfidenceSet
from wilks.inference.targets import Linear
from wilks.models.user_function import Bounds
from wilks.results import frames
from wilks.results.estimates import Plots
from wilks.results.recipe import Arguments
from wilks.results.tabled import Heading, Spread, Tabled, ends_of
from wilks.semiparametric.nuisance_model import NuisanceModel
from wilks.semiparametric.profiling import Profiling, nuisance_notes

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

# A bias of this many standard errors takes a 95% interval's coverage down to 93%.
_BIASED = 0.4
_ROUNDS = 200
_RIGHT = "asymptotic, if the model is right and each nuisance parameter has enough rows"
_WRONG = "asymptotic, for the best-fitting value, whether or not the model is right"
_OFF = "heuristic: the estimate is biased, so this is centred on the wrong value"


def alternate(
    function: Callable[..., Any],
    data: Any,
    *,
    start: Mapping[str, float],
    nuisance: Mapping[str, Any],
    update: Callable[..., Any] | None = None,
    bounds: Bounds | None = None,
    fixed: Mapping[str, float] | None = None,
    cluster: Any = None,
    weights: Any = None,
    iterations: int = _ROUNDS,
) -> AlternatedFit:
    """Maximise a likelihood over a few named parameters and an array of hundreds or thousands of others.

    Each round finds the best nuisance, and then takes a Newton step on the profile that is left.

    Parameters
    ----------
    function, data, start, bounds, fixed
        As for `Likelihood`: ``function(data, a, b, ..., array)`` returns one log-likelihood a row. The array's bounds
        apply to each of its values.
    nuisance
        The array's name and start values, as in ``{"means": np.zeros(500)}``.
    update
        Optional. ``update(data, a, b, ...)`` returns the best array. It names only the parameters that it needs,
        which may include the current array.
    iterations
        The most rounds. A fit that uses them all has not converged.

    Examples
    --------
    >>> import numpy as np
    >>> def loglik(y, x, group, slope, means):
    ...     return -0.5 * (y - slope * x - means[group]) ** 2
    >>> data = ([1, 3, 2, 5, 0, 4], [0, 1, 1, 2, 0, 2], [0, 0, 1, 1, 2, 2])
    >>> fit = alternate(loglik, data, start={"slope": 0}, nuisance={"means": np.zeros(3)})
    >>> print(fit.params.round(4).to_dict())
    {'slope': 2.1667}
    """
    if not is_whole(iterations, 1):
        raise WilksError(f"iterations= takes a whole number from 1; got {iterations!r}.")
    given = {"start": start, "update": update, "bounds": bounds, "fixed": fixed, "cluster": cluster, "weights": weights}
    model = NuisanceModel(function, data, nuisance, given)
    shown: dict[str, Any] = given | {"nuisance": nuisance, "iterations": None if iterations == _ROUNDS else iterations}
    shown = {name: value for name, value in shown.items() if value is not None}
    arguments = Arguments.of(function, data, shown, "alternate")
    spelled = {name: value for name, value in shown.items() if name in ("start", "bounds", "fixed")}
    with np.errstate(all="ignore"):
        found = Profiling(model, iterations)
        return AlternatedFit(found, arguments._replace(options={**arguments.options, **spelled}))


class AlternatedFit(Tabled):
    """The free parameters of interest, with intervals that allow for the nuisance.

    The methods are "jackknife", the default, which holds when the model is wrong; "profile", the default on a bound;
    and "wald".
    """

    METHODS = ("auto", "jackknife", "profile", "wald")

    def __init__(self, found: Profiling, arguments: Arguments) -> None:
        model, self._analysis = found.model, found.analysis
        optimum, sampling, own = found.analysis.optimum, found.analysis.sampling, model.parameters.own
        self._targets, self._path = Linear.named(optimum, np.flatnonzero(own)), found.path
        self._nuisance, self._sandwich = found.point.inner.eta.reshape(model.shape), found.sandwich()
        self._bias, self._stretches = found.bias(), dict[int, Array]()
        names, errors = model.parameters.named(own[own]), np.sqrt(self._spread("auto", None).covariance.diagonal())
        self._biased = np.abs(self._bias) > _BIASED * errors
        notes = [*model.rows.notes, *found.notes, *nuisance_notes(model, found.point)]
        for k in np.flatnonzero(self._biased):
            text = (
                f"With {counted(self._nuisance.size, 'nuisance parameter')} for {sampling.n:,} rows, {names[k]!r} is "
                f"biased by roughly {self._bias[k]:+.2g}, or {abs(self._bias[k]) / errors[k]:.1f} standard errors, and "
                "its interval does not hold. Supply more rows for each, use fewer, or condition them out."
            )
            notes.append(Note("incidental_parameters", text))
        clusters = None if model.rows.sampling.cluster is None else sampling.units
        remark = f"{counted(self._nuisance.size, 'nuisance parameter')} in {model.name!r}; "
        remark += counted(len(self._path) - 1, "round")
        remark += f"; the jackknife leaves out each of {sampling.units:,} groups" * (
            sampling is not model.rows.sampling
        )
        statistics = {"loglik": optimum.value, "nuisance_parameters": self._nuisance.size}
        heading = Heading(
            f"Alternation: {model.title}", sampling.rows, 0, clusters, optimum.found, statistics, remark, tuple(notes)
        )
        super().__init__(dict(zip(names, optimum.theta)), heading, arguments)

    @property
    def loglik(self) -> float:
        """The log-likelihood at the estimates."""
        return self._analysis.optimum.value

    @property
    def nuisance(self) -> Array:
        """The best nuisance parameters, in the shape of their start."""
        return self._nuisance.copy()

    @property
    def bias(self) -> pd.Series:
        """Each estimate's bias from fitting the nuisance, to first order. With few rows for each, that is rough."""
        return frames.series(self._bias.copy(), frames.by_name(self._names), "bias")

    @property
    def trace(self) -> pd.DataFrame:
        """The parameters and the profile log-likelihood after each round. Round 0 is the start."""
        columns = dict(zip(self._names, self._path.T[1:]))
        columns["loglik" + "_" * ("loglik" in columns)] = self._path[:, 0]
        return frames.frame(columns, range(len(self._path))).rename_axis("round")

    def plot(self, *, level: float = 0.95, ax: Axes | None = None) -> Axes:
        """The trace: what each round gained, and how far each parameter still had to go."""
        from matplotlib.ticker import MaxNLocator

        from wilks.display.plots import canvas

        top, bottom = canvas.tiles(ax, 2, 1, 2.2)
        rounds, optimum = np.arange(len(self._path)), self._analysis.optimum
        errors = np.sqrt(self._spread("wald", None).covariance.diagonal())
        gaps = (self._path[:, 1:] - optimum.theta) / np.where(errors > 0, errors, optimum.spread)
        entries = []
        for k, name in enumerate(self._names[: len(canvas.PALETTE)]):
            line = top.plot(rounds, gaps[:, k], color=canvas.colour(k), marker=canvas.marker(k), markersize=4)[0]
            entries.append((line, canvas.plain(name, 30)))
        top.axhline(0, color=canvas.GREY, linewidth=0.8, zorder=1)
        top.set_yscale("symlog", linthresh=1)
        top.set(ylabel="from the end, in se", ylim=(min(2 * gaps.min(), -1.2), max(2 * gaps.max(), 1.2)))
        bottom.plot(rounds[1:], np.maximum(np.diff(self._path[:, 0]), 1e-12), "o-", color=canvas.INK, markersize=4)
        bottom.set(xlabel="round", ylabel="log-likelihood gained", yscale="log")
        bottom.sharex(top)
        bottom.xaxis.set_major_locator(MaxNLocator(integer=True))
        canvas.legend(top, entries)
        if not self.converged:
            canvas.alert(top, "The fit did not converge")
        return top

    def _spread(self, method: str, cov: str | None) -> Spread:
        kind = str(cov or ("model" if method in ("wald", "profile") else "jackknife")).lower()
        if kind not in (kinds := ("jackknife", "model", "observed")):
            raise unknown("covariance for this fit named", cov, kinds)
        robust = kind == "jackknife"
        found = self._sandwich if robust or not self._analysis.optimum.found else covariance(self._analysis, kind)
        with np.errstate(all="ignore"):
            matrix, df = found.matrix(self._targets), found.df(self._targets.matrix)
        return Spread(matrix, df, "jackknife" if robust else "wald", _WRONG if robust else _RIGHT)

    def _profiles(self, places: list[int], method: str, cov: str | None) -> bool:
        bounded = bool(self._analysis.optimum.at_bound[places].any())
        return method == "profile" or (method == "auto" and not cov and bounded)

    def _stretch(self, k: int) -> Array:
        """How much longer each of the jackknife's arms is where the profile is flat."""
        if k not in self._stretches:
            self._stretches[k] = stretches(self._analysis, self._targets.take(np.array([k])))[0]
        return self._stretches[k]

    def _set(self, k: int, alpha: float, method: str, cov: str | None) -> ConfidenceSet:
        found, objective = super()._set(k, alpha, method, cov), self._analysis.optimum.objective
        if self._profiles([k], method, cov):
            ends = profile_ends(self._analysis, self._targets.take(np.array([k])), special.chdtri(1, alpha) / 2)
            found = replace(found, pieces=ends.pieces(0), ends=tuple(ends.kinds[0]), method="profile", guarantee=_RIGHT)
        elif np.isfinite(found.se):
            arms = (np.array(found.pieces[0]) - found.estimate) * (self._stretch(k) if found.method != "wald" else 1)
            bounds = objective.lower[k], objective.upper[k]
            low, high = np.clip(found.estimate + arms, *bounds).tolist()
            found = replace(found, pieces=((low, high),), ends=ends_of([(low, high)], bounds))
        return replace(found, guarantee=_OFF) if self._biased[k] else found

    def _test(self, places: list[int], values: Array, method: str, cov: str | None) -> Test:
        optimum, usual = self._analysis.optimum, super()._test(places, values, method, cov)
        lower, upper = optimum.objective.lower.copy(), optimum.objective.upper.copy()
        if ((values < lower[places]) | (values > upper[places])).any() or not optimum.found:
            return replace(usual, statistic=np.nan, p_value=np.nan)
        if self._profiles(places, method, cov):
            lower[places] = upper[places] = values
            held = solve(optimum.objective, optimum.theta[None], bounds=(lower[None], upper[None]))
            statistic = max(2 * float(optimum.value - held.at.value[0]), 0.0) if held.converged[0] else np.nan
            p = float(special.chdtrc(len(places), statistic))
            usual = Test("", statistic, (len(places), np.inf), p, "profile", _RIGHT)
        elif len(places) == 1 and usual.method == "jackknife" and np.isfinite(usual.statistic):
            (k,), gap = places, values[0] - self._values[places[0]]
            usual = super()._test(places, self._values[[k]] + gap / self._stretch(k)[int(gap > 0)], method, cov)
        return replace(usual, guarantee=_OFF) if self._biased[places].any() else usual

    def _plots(self, summary: Summary, method: str) -> Plots:
        return {"The search, round by round.": lambda ax: self.plot(ax=ax), **super()._plots(summary, method)}

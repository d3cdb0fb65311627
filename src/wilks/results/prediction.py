"""Predictions, with intervals for the mean and for a new observation."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple, cast

import numpy as np
from scipy import special

from wilks.core.arrays import Array, blocks, nonzero
from wilks.data.table import Table
from wilks.errors import Note, WilksError, counted
from wilks.inference.analysis import Analysis
from wilks.inference.influence import leverage
from wilks.inference.intervals import Method, infer
from wilks.inference.row_sums import LONE
from wilks.inference.targets import Derived, Targets
from wilks.models.families import Binomial
from wilks.models.gaussian_noise import positive
from wilks.models.predictors import DensityPredictor, Predictor
from wilks.models.problem import ResponseProblem, SampleProblem
from wilks.models.rows import option_columns

_CHUNK_CELLS = 2_000_000


class Request(NamedTuple):
    """What to predict."""

    interval: str | None
    alpha: float
    method: Method
    offset: bool = True
    #: The new rows' sigma, weights or trials, as the user gave them.
    noise: Mapping[str, Any] | None = None


def predict(
    problem: ResponseProblem, main: Analysis, new: Any, request: Request
) -> tuple[dict[str, Array], Table, tuple[Note, ...]]:
    """The columns of a prediction, NaN in rows that cannot be predicted."""
    analysis = request.method.suited(main)
    optimum = analysis.optimum
    if not optimum.found:
        raise WilksError(f"The fit failed, so it cannot predict. {optimum.notes[0] if optimum.notes else ''}")
    if new is None and request.interval is None and request.offset:
        return {"estimate": problem.mean(problem.index(optimum))}, Table({}), ()
    point = None if new is None else cast(Predictor, problem.predictor(optimum))(new, offset=request.offset)
    if point and request.interval is None:
        return {"estimate": point.values}, point.table, point.notes
    table, usable, targets, notes = problem.new_rows(optimum, new, offset=request.offset)
    columns = {
        name: np.full(len(usable), np.nan) for name in ("estimate", "lower", "upper")[: 3 if request.interval else 1]
    }
    if not usable.any():
        return columns, table, notes
    eta = targets.value(np.broadcast_to(optimum.theta, (len(targets), len(optimum.theta))), np.arange(len(targets)))
    columns["estimate"][usable] = mean = point.values[usable] if point else problem.mean(eta)
    if request.interval:
        ends, model_based = _mean_ends(problem, analysis, targets, request)
        if request.interval == "new":
            precision = _precision(problem, table, usable, request.noise or {}, fitted=new is None)
            ends = _new_ends(problem, main, mean, ends, precision, request.alpha, model_based)
        columns["lower"][usable], columns["upper"][usable] = ends.T
        if unknown := np.isnan(ends).any(1).sum():
            notes += (Note("failed_end", f"An end of the interval could not be found in {counted(unknown, 'row')}."),)
    return columns, table, notes


def density(
    problem: SampleProblem, main: Analysis, new: Any, request: Request
) -> tuple[dict[str, Array], Table, tuple[Note, ...]]:
    """A distribution's prediction is its density. The interval is made for the logarithm, and mapped."""
    if new is None or request.interval == "new":
        raise WilksError(
            "For a distribution, predict(x) gives the density at x, and interval='mean' its interval. For where new "
            "values fall, use fit.distribution.quantile()."
        )
    analysis, layout = request.method.suited(main), problem.layout
    optimum = analysis.optimum
    predictor = cast(DensityPredictor, problem.predictor(optimum))
    (x, table), estimate = predictor.values(new), predictor(new).values
    if not request.interval:
        return {"estimate": estimate}, table, ()

    def logarithm(points: Array, labels: Array) -> Array:
        model, slots = layout.models[""], [layout.values("", point) for point in points]
        return np.array([model.log_density(x[[k]], *v)[0] - np.log(model.total(*v)) for k, v in zip(labels, slots)])

    ends, inside = np.c_[estimate, estimate], np.flatnonzero(estimate > 0)
    if len(inside):
        targets = Derived.of(logarithm, len(x), optimum, np.arange(len(layout.names))).take(inside)
        ends[inside] = np.exp(infer(analysis, targets, request.method).ends(request.alpha).values)
    return {"estimate": estimate, "lower": ends[:, 0], "upper": ends[:, 1]}, table, ()


def _mean_ends(problem: ResponseProblem, analysis: Analysis, targets: Targets, request: Request) -> tuple[Array, bool]:
    """Intervals are made for the index and mapped, so they hold only possible means."""
    parts = [
        infer(analysis, targets.take(np.arange(some.start, some.stop)), request.method).ends(request.alpha).values
        for some in blocks(len(targets), _CHUNK_CELLS // (10 * analysis.optimum.objective.p))
    ]
    ends, family = np.concatenate(parts), problem.family
    if family is not None:
        if family.link.name in ("inverse", "sqrt"):
            # These links are monotone on each side of zero only.
            negative = targets.at(analysis.optimum.theta)[0][:, None] < 0
            ends = np.where(negative, -np.abs(np.minimum(ends, 0.0)), np.maximum(ends, 0.0))
        means = np.clip(family.link.mean(ends), *family.limits)
        ends = means[:, ::-1] if family.link.name == "inverse" else means
    how = request.method
    return ends, how.name == "profile" or str(how.cov).lower() in ("model", "observed") or (
        how.name == "auto" and bool(analysis.stated)
    )


def _precision(
    problem: ResponseProblem, table: Table, usable: Array, given: Mapping[str, Any], *, fitted: bool
) -> Array:
    """The new rows' precision, on the scale of those that were fitted."""
    noise, m = problem.noise, len(usable)
    option = (
        "trials"
        if isinstance(problem.family, Binomial)
        else "sigma"
        if noise and noise.sigma is not None
        else "weights"
    )
    if wrong := [name for name, value in given.items() if value is not None and name != option]:
        raise WilksError(f"A new observation of this model takes {option}=, not {wrong[0]}=.")
    value = given.get(option)
    if value is None and option == "trials" and not fitted and np.ndim(problem.trials_option) == 0:
        value = problem.trials_option
    if value is not None:
        table.n = m
        values = positive(option_columns({option: value}, table)[f"{option}="], f"{option}=", table.row_names)[usable]
        return values if option == "trials" else values**-2.0 if option == "sigma" else values / problem.rows.scale
    if noise and noise.sigma is not None:
        if not fitted and np.ptp(noise.sigma) > 1e-12 * noise.sigma.max():
            raise WilksError("The stated noise differs between rows, so give the new observations' own with sigma=.")
        return noise.sigma[usable] ** -2.0 if fitted else np.full(usable.sum(), noise.sigma[0] ** -2.0)
    if option == "trials" and problem.trials_option is not None:
        if not fitted:
            raise WilksError("Give the new observations' totals with trials=.")
        return np.asarray(problem.rows.columns["trials="])[usable]
    return (
        problem.precision[usable]
        if fitted and option == "weights" and problem.precision is not None
        else np.ones(usable.sum())
    )


def _new_ends(
    problem: ResponseProblem,
    analysis: Analysis,
    mean: Array,
    mean_ends: Array,
    precision: Array,
    alpha: float,
    model_based: bool,
) -> Array:
    """The noise's quantiles and the mean's own interval, added in quadrature on each side."""
    family, tails, centre = problem.family, (alpha / 2, 1 - alpha / 2), mean[:, None]
    if family is None:
        raise WilksError(
            "A quantile fit has no interval for a new observation. Fit the two quantiles that bound it instead."
        )
    dispersion = analysis.dispersion
    arms = np.abs(
        np.column_stack([family.quantile(tail, mean, dispersion.value / precision) for tail in tails]) - centre
    )
    arms *= special.stdtrit(dispersion.df, tails[0]) / special.ndtri(tails[0])
    binary = isinstance(family, Binomial) and problem.trials_option is None
    if not (model_based or binary) and len(residuals := _standardised(problem, analysis)) > 3:
        quantiles = [_upper_quantile(side * residuals, tails[0]) for side in (-1, 1)]
        observed = np.maximum(np.outer(np.sqrt(family.variance(mean) / precision), quantiles), 0)
        # Pearson residuals say little about small counts, whose own distribution then sets the least width.
        arms = np.maximum(arms, observed) if family.counts else observed
    ends = np.clip(centre + np.hypot(arms, mean_ends - centre) * [-1, 1], *family.limits)
    step = precision[:, None] if isinstance(family, Binomial) else 1.0
    return np.round(ends * step) / step if family.whole or (family.counts and (problem.y % 1 == 0).all()) else ends


def _standardised(problem: ResponseProblem, analysis: Analysis) -> Array:
    """Pearson residuals with their shrinkage towards the fit undone."""
    h = (
        leverage(analysis)
        if analysis.whitener(expected=True) is not None and not analysis.held.all()
        else np.zeros(analysis.sampling.n)
    )
    counts = np.ones(len(h)) if analysis.sampling.frequency is None else analysis.sampling.frequency
    if counts.sum() > 1e7:
        counts = np.ceil(counts * 1e7 / counts.sum())
    return np.repeat(problem.pearson(analysis.optimum) / np.sqrt(nonzero(1 - h)), counts.astype(int) * (h < LONE))


def _upper_quantile(values: Array, tail: float) -> float:
    """The value that a new one exceeds with this chance.

    A new value is equally likely to fall in each of the n + 1 gaps between the old ones, whatever their
    distribution. Beyond the greatest, the tail is taken to be exponential, with the scale of the top few.
    """
    n = len(values)
    if tail * (n + 1) >= 1:
        return float(np.quantile(values, 1 - tail, method="weibull"))
    k = min(max(int(np.sqrt(n)) + 1, 3), n - 1)
    top = np.sort(values)[-k - 1 :]
    return float(top[-1] + (top[1:] - top[0]).sum() * ((tail * (n + 1)) ** (-1 / k) - 1))

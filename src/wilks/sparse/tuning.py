"""The choice of one fit from a path."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from wilks.core.arrays import Array
from wilks.errors import Note, WilksError, counted
from wilks.inference.sampling import Sampling
from wilks.sparse import folds, paths
from wilks.sparse.design import Design
from wilks.sparse.paths import Stop
from wilks.sparse.penalties import L0, Sparse
from wilks.sparse.sample import Sample, condensed, refit
from wilks.sparse.subsets import is_exhaustive

# A path ends once it is this many steps, and this many columns, past its best score.
_PAST = ((8, 20), (4, 100))
_USUAL_STEPS, _PAST_SIZES = 100, 10


class Tuning(NamedTuple):
    """A path, its scores, and the place on it that the rule chose."""

    stops: list[Stop]
    scores: Array
    #: The standard errors of cross-validation, or NaN.
    errors: Array
    chosen: int
    folds: int
    notes: tuple[Note, ...]


def tuned(design: Design, penalty: Sparse, rule: str) -> Tuning:
    """Follow the path for as long as the rule's score could still improve."""
    sample, sampling = design.sample, design.rows.sampling
    crossed, wide = rule in ("cv", "1se"), len(sample.x) >= sampling.rows - 1
    shares = _folds(design, penalty) if crossed else np.ones((1, sampling.n))
    sizes = shares @ sample.weights / sample.weights.sum()
    small, shares = condensed(sample, shares)
    # Near a perfect fit, AIC and BIC fall without limit.
    most = np.inf if not wide else sampling.rows / 2 if not crossed else sampling.rows * (1 - sizes.max()) - 1

    stops: list[Stop] = []
    scores: list[float] = []
    for stop in paths.stops(small, penalty, shares if crossed else shares[:0]):
        if stops and (stop.edf > most or (stops[0].converged and not stop.converged and len(stops) > 1)):
            break
        stops.append(stop)
        scores.append(float(stop.held_out @ sizes) if crossed else criterion(design, stop, rule))
        if _is_past(stops, scores, sample):
            break

    found, errors = np.array(scores), np.full(len(stops), np.nan)
    chosen = best = _best(scores)
    if crossed:
        spread = (np.array([stop.held_out for stop in stops]) - found[:, None]) ** 2 @ sizes
        errors = np.sqrt(spread / (len(sizes) - 1))
    if rule == "1se":
        chosen = int(np.argmax(found <= found[best] + errors[best]))
    notes = []
    if not crossed and stops[best].edf > 0.9 * most:
        text = f"{rule.upper()} keeps falling as columns enter, so they were stopped at half the number of rows."
        notes.append(Note("path_end", f"{text} Choose the strength by 'cv'."))
    elif not stop.converged and best == len(stops) - 1 and stops[best].converged:
        text = "No optimum was found for the next fit on the path, as when its columns separate the responses."
        notes.append(Note("path_end", f"{text} This is the last that has one. Lasso does not suffer from separation."))
    return Tuning(stops, found, errors, chosen, len(sizes) * crossed, tuple(notes))


def criterion(design: Design, stop: Stop, rule: str) -> float:
    """AIC or BIC. An estimated noise variance counts as a parameter."""
    cost = 2.0 if rule == "aic" else np.log(design.rows.sampling.rows)
    return float(-2 * design.loglik(stop.deviance) + cost * (stop.edf + design.sample.family.dispersed))


def _best(scores: list[float]) -> int:
    """The first of the best, so that rounding does not choose among equal fits."""
    least = min(scores)
    return next(k for k, score in enumerate(scores) if score <= least + 1e-9 * abs(least))


def _is_past(stops: list[Stop], scores: list[float], sample: Sample) -> bool:
    """Whether the fit is all but perfect, or the score has levelled off or is well past its best."""
    best, last, exact = _best(scores), stops[-1], sample.family.quadratic
    if last.deviance <= (1e-12 if exact else 1e-3) * stops[0].deviance and (exact or last.deviance < 1e-3):
        return True
    if np.isnan(last.strength):
        return len(stops) - best > _PAST_SIZES and not is_exhaustive(sample)
    if len(stops) > _USUAL_STEPS and scores[-2] - scores[-1] < 1e-4 * abs(scores[-1]):
        return True
    steps, columns = len(stops) - 1 - best, last.size - stops[best].size
    return any(steps >= least and columns >= more for least, more in _PAST)


def _folds(design: Design, penalty: Sparse) -> Array:
    sample, sampling = design.sample, design.rows.sampling
    count = penalty.folds or min(10, sampling.units)
    if sampling.units < max(count, 3):
        raise WilksError(
            f"{_units(sampling)} are too few for cross-validation in {max(count, 3)} folds. Use fewer folds=, or give "
            "the strength as a number."
        )
    shares = folds.deal(sample, sampling, count, penalty.seed or 0)
    for share in shares if sample.family.counts else ():
        y = sample.y[share < 1]
        if y.min() == y.max() and y[0] in sample.family.limits:
            raise WilksError(
                f"Without one of the folds, {design.response_name!r} is {y[0]:g} in every row, so there are too few "
                "events for cross-validation. Give the strength as a number, or as 'bic'."
            )
    return shares


def _units(sampling: Sampling) -> str:
    return counted(sampling.units, "row" if sampling.cluster is None else "cluster")


def chosen_fit(design: Design, penalty: Sparse) -> tuple[Stop, Tuning | None]:
    """The fit that the penalty asks for, and how it was chosen if a rule did that."""
    sample = design.sample
    if isinstance(penalty, L0):
        return _chosen_subset(design, penalty)
    if penalty.strength == 0 and len(sample.x) >= design.rows.sampling.rows:
        raise WilksError("With no fewer columns than rows, a strength of 0 has no single answer. Use a larger one.")
    if isinstance(penalty.strength, str):
        tuning = tuned(design, penalty, penalty.strength)
        stop = tuning.stops[tuning.chosen]
        return paths.at_strength(sample, penalty, stop.strength, stop.coefficients), tuning
    strength, start = penalty.strength / design.unit, None
    small = condensed(sample, np.ones((1, len(sample.y))))[0]
    if small is not sample:
        start = paths.at_strength(small, penalty, strength).coefficients
    return paths.at_strength(sample, penalty, strength, start), None


def _chosen_subset(design: Design, penalty: L0) -> tuple[Stop, Tuning | None]:
    sample, tuning = design.sample, None
    if isinstance(penalty.strength, str) and penalty.size is None:
        tuning = tuned(design, penalty, penalty.strength)
        stops, size = tuning.stops, tuning.chosen
    else:
        stops, size = _fixed_subset(design, penalty)
    stop = stops[size]
    if sample.family.quadratic:
        # The search may have run on condensed rows, which lose a few digits.
        fit = refit(sample, np.flatnonzero(stop.coefficients), stop.coefficients @ sample.x + sample.offset)
        stop.coefficients[fit.columns] = fit.values
        stop = stop._replace(deviance=fit.deviance / sample.weights.sum())
    fixed = not isinstance(penalty.strength, str)
    strength = float(penalty.strength) / design.unit**2 if fixed else subset_strengths(stops)[size]
    return stop._replace(strength=strength), tuning


def _fixed_subset(design: Design, penalty: L0) -> tuple[list[Stop], int]:
    small = condensed(design.sample, np.ones((1, len(design.sample.y))))[0]
    cost = 0.0 if isinstance(penalty.strength, str) else 2 * penalty.strength / design.unit**2
    stops: list[Stop] = []
    for stop in paths.stops(small, penalty, np.zeros((0, len(small.y)))):
        stops.append(stop)
        totals = [one.deviance + cost * one.size for one in stops]
        best = _best(totals) if penalty.size is None else penalty.size
        if stop.size > best + (20 if penalty.size is None else 0) or cost * stop.size > min(totals):
            break
    if best >= len(stops):
        raise WilksError(f"size={best} is more than the {counted(len(stops) - 1, 'column')} that these data can fit.")
    return stops, best


def subset_strengths(stops: list[Stop]) -> Array:
    """For each size, a cost per column that would choose it among these fits, or NaN if none would."""
    losses, found = np.array([stop.deviance / 2 for stop in stops]), np.full(len(stops), np.nan)
    for size, loss in enumerate(losses):
        least = ((loss - losses[size + 1 :]) / np.arange(1, len(losses) - size)).max(initial=0.0)
        most = ((losses[:size] - loss) / np.arange(size, 0, -1)).min() if size else 2 * least
        found[size] = (least + most) / 2 if least <= most else np.nan
    return found

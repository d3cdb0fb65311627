"""Intervals and tests for the quantities that users name, with what they must be told about each."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import special

from wilks.core.arrays import Array
from wilks.errors import Note, WilksError, warn
from wilks.inference.analysis import Analysis
from wilks.inference.constrained import yardstick
from wilks.inference.image import Function, image
from wilks.inference.intervals import Inference, Method, infer
from wilks.inference.joint import Joint, Test
from wilks.inference.sets import ConfidenceSet, End, Ends
from wilks.inference.targets import Linear, Targets
from wilks.results.quantities import Quantity, as_targets, quantity

_FEW_DF = 4


def table_sets(
    analysis: Analysis, count: int, alpha: float, method: Method, *, tested: bool = True
) -> tuple[list[ConfidenceSet], Array]:
    """A set for each of the first ``count`` parameters as the user knows them, and its p-value against 0."""
    optimum = analysis.optimum
    found, p = parameter_sets(analysis, range(count), alpha, method, tested=tested)
    for k in optimum.parameters.inverted:
        what = quantity(found[k].name, optimum)
        if method.name == "wald":
            found[k] = confidence_set(analysis, what, alpha, method)
        else:
            found[k] = _inverted(found[k], float(optimum.parameters.shown(optimum.estimates)[k]))
    return found, p


def parameter_sets(
    analysis: Analysis, indices: Sequence[int], alpha: float, method: Method, *, tested: bool = False
) -> tuple[list[ConfidenceSet], Array]:
    """A set for each named parameter and, if ``tested``, its p-value against 0."""
    optimum, named = analysis.optimum, analysis.optimum.parameters
    estimates, free = optimum.estimates, named.free[list(indices)]
    sets, p = {}, np.full(len(indices), np.nan)
    if len(moved := np.array(indices, int)[free]):
        key = ("inference", *moved.tolist(), method)
        inference = analysis.cached(key, lambda same: infer(same, Linear.named(optimum, moved), method))
        ends = inference.ends(alpha)
        sets = dict(
            zip(
                moved.tolist(), _sets(inference, ends, [named.names[k] for k in moved], estimates[moved], alpha, method)
            )
        )
        if tested:
            null = np.array([np.nan if named.names[k] in analysis.never_zero else 0.0 for k in moved])
            p[free] = inference.p_values(null, (alpha, ends))
    for k in np.array(indices, int)[~free].tolist():
        value, dropped = float(estimates[k]), np.isnan(estimates[k])
        kind = End.FAILED if dropped else End.FOUND
        why = "none: dropped as collinear" if dropped else "none: held at this value"
        sets[k] = ConfidenceSet(
            named.names[k],
            value,
            ((value, value),),
            (kind, kind),
            1 - alpha,
            "dropped" if dropped else "fixed",
            why,
            se=0 * value,
        )
    return [sets[k] for k in indices], p


def _sets(
    inference: Inference, ends: Ends, names: Sequence[str], estimates: Array, alpha: float, method: Method
) -> list[ConfidenceSet]:
    sets = []
    for row, name in enumerate(names):
        used, kinds = inference.method[row], (ends.kinds[row, 0], ends.kinds[row, 1])
        promise = inference.guarantee(row, method)
        found = ConfidenceSet(
            name, float(estimates[row]), ends.pieces(row), kinds, 1 - alpha, used, promise, inference.reason[row],
            float(inference.se[row]), float(inference.df[row]),
        )  # fmt: skip
        sets.append(replace(found, notes=notes) if (notes := _findings(found, inference, row)) else found)
    return sets


def _findings(found: ConfidenceSet, inference: Inference, row: int) -> tuple[Note, ...]:
    name, analysis, notes = found.name, inference.analysis, list[Note]()
    if not analysis.optimum.found:
        return analysis.optimum.notes
    notes += inference.judges[row].notes.values() if row in inference.judges else ()
    if inference.lone[row] >= 0:
        text = (
            f"{name!r} rests on {analysis.sampling.describe(inference.lone[row])} alone, so the data cannot show its "
            "error and its interval has no limits. method='profile' takes the error from the model instead."
        )
        return (Note("lone_unit", text),)
    if (found.method == "wald" or not analysis.likelihood) and End.FAILED in found.ends:
        remedy = "Wald interval. Use method='profile'." if analysis.likelihood else "interval from this estimator."
        return (Note("failed_end", f"{name!r} has no standard error here, and so no {remedy}"),)
    for kind, end, text in (
        ("no_limit", End.OPEN, f"The data set no {{}} limit on {name!r} at the {100 * found.level:g}% level."),
        (
            "failed_end",
            End.FAILED,
            f"The {{}} limit of {name!r} is unknown: refits failed before reaching it. Bounds may help.",
        ),
    ):
        if sides := [side for side, actual in zip(("lower", "upper"), found.ends) if actual == end]:
            notes.append(Note(kind, text.replace("{}", " or ".join(sides), 1), end == End.FAILED))
    if found.method != "profile" and row not in inference.judges and found.df < _FEW_DF:
        text = (
            f"{name!r} has only {found.df:.2g} degrees of freedom: few units carry it, so its interval is "
            "wide and rough."
        )
        notes.append(Note("few_df", text, False))
    return tuple(notes)


def confidence_set(analysis: Analysis, what: Quantity, alpha: float, method: Method) -> ConfidenceSet:
    """The set for a parameter, or for a function of parameters."""
    optimum = analysis.optimum
    if what.function is None:
        return parameter_sets(analysis, what.indices, alpha, method)[0][0]
    estimate = what.function(optimum.estimates[None, what.indices])
    if (single := _of_one(analysis, what, method)) is None:
        inference = infer(analysis, as_targets([what], optimum), method)
        return _sets(inference, inference.ends(alpha), [what.name], estimate, alpha, method)[0]

    index, function, centre, scale = single
    base = parameter_sets(analysis, [index], alpha, method)[0][0]
    if what.name == optimum.parameters.names[index]:
        return _inverted(base, float(estimate[0]))
    pieces = image(function, base.lower, base.upper, centre, scale)
    step = 1e-4 * scale
    slope = np.diff(function(centre + np.array([-step, step])))[0] / (2 * step)
    ends = base.ends if not slope < 0 else base.ends[::-1]
    hull = (pieces[0][0], pieces[-1][1]) if pieces else (np.nan, np.nan)
    lower, upper = (End.OPEN if np.isinf(value) else end for value, end in zip(hull, ends))
    return replace(
        base, name=what.name, estimate=float(estimate[0]), pieces=pieces, ends=(lower, upper), se=abs(slope) * base.se
    )


def _inverted(found: ConfidenceSet, estimate: float) -> ConfidenceSet:
    """The set for a parameter, from that for one over it."""
    upper, lower = (End.OPEN if not v else End.AT_BOUND if np.isinf(v) else end for v, end in zip(found, found.ends))
    pieces = tuple((float(np.divide(1, high)), float(np.divide(1, low))) for low, high in found.pieces[::-1])
    notes = tuple(note for note in found.notes if getattr(note, "kind", "") != "no_limit")
    se = found.se * estimate * estimate
    return replace(found, estimate=estimate, pieces=pieces, ends=(lower, upper), se=se, notes=notes)


def _of_one(analysis: Analysis, what: Quantity, method: Method) -> tuple[int, Function, float, float] | None:
    """If the function varies with one parameter only: which, the function of it alone, and its place and scale."""
    optimum, outer = analysis.optimum, what.function
    moving = optimum.parameters.free[what.indices]
    if outer is None or moving.sum() != 1 or method.name == "wald":
        return None
    values, index = optimum.parameters(optimum.theta)[what.indices], what.indices[moving.argmax()]
    scale = float(yardstick(analysis, optimum.parameters.basis[[index]])[0])
    return index, lambda x: outer(np.where(moving, x[:, None], values)), float(values[moving][0]), scale


def test(analysis: Analysis, quantities: Sequence[Quantity], values: Array, method: Method) -> Test:
    """Test that each quantity has its value."""
    names, targets = [q.name for q in quantities], free_targets(analysis, quantities)
    hypothesis = ", ".join(f"{name} = {value:g}" for name, value in zip(names, values))
    for name, value, low, high in zip(names, values, targets.lower, targets.upper):
        if not (low <= value <= high and np.isfinite(value)):
            raise WilksError(
                f"{name!r} cannot be {value:g}: a value to test must be finite and within ({low:g}, {high:g})."
            )
        if value == 0 and name in analysis.never_zero and not (name in analysis.orphans and method.name == "universal"):
            raise WilksError(f"{name!r} cannot be tested against zero: {analysis.never_zero[name]}.")
    if len(quantities) == 1 and (single := _of_one(analysis, quantities[0], method)):
        inference = infer(analysis, Linear.named(analysis.optimum, np.array(single[:1])), method)
        inverted = names[0] == analysis.optimum.parameters.names[single[0]]
        p = float(inference.p_values(1 / values)[0]) if inverted else _p_through(inference, *single[1:], values[0])
        return _scalar_test(inference, p, hypothesis, method)
    return test_targets(analysis, targets, values, hypothesis, method)


def test_targets(analysis: Analysis, targets: Targets, values: Array, hypothesis: str, method: Method) -> Test:
    """Test that each target has its value."""
    if len(targets) > 1:
        return Joint(analysis, targets, method).test(values, hypothesis)
    inference = infer(analysis, targets, method)
    halved = inference.method[0] == "profile" and values[0] in (targets.lower[0], targets.upper[0])
    return _scalar_test(inference, float(inference.p_values(values)[0]), hypothesis, method, halved=halved)


def _scalar_test(inference: Inference, p: float, hypothesis: str, method: Method, *, halved: bool = False) -> Test:
    used, df = inference.method[0], float(inference.df[0])
    statistic = float(special.stdtrit(df, min(p if halved else p / 2, 0.5)) ** 2)
    promise = inference.guarantee(0, method)
    warn(inference.judges[0].notes.values() if inference.judges else ())
    return Test(hypothesis, statistic, (1, df), p, used, promise, inference.reason[0])


def free_targets(analysis: Analysis, quantities: Sequence[Quantity]) -> Targets:
    """Targets for a test or a region, each of which the fit must be able to move."""
    for q in quantities:
        if not analysis.optimum.parameters.free[q.indices].any():
            raise WilksError(f"{q.name!r} is fixed or was dropped, so the fit says nothing about it.")
    return as_targets(quantities, analysis.optimum)


def _p_through(inference: Inference, function: Function, centre: float, scale: float, value: float) -> float:
    """The larger p-value of the nearest parameter values, one on each side, at which the function has ``value``."""
    best = 0.0
    for side, bound in ((-1, inference.targets.lower[0]), (1, inference.targets.upper[0])):

        def reaches(distance: float, side: int = side) -> bool:
            first, last = sorted((centre, centre + side * distance))
            return any(low <= value <= high for low, high in image(function, first, last, centre, scale))

        near, distances = 0.0, np.minimum(scale * 4.0 ** np.arange(12), abs(bound - centre))
        if (far := next((d for d in distances if reaches(d)), None)) is None:
            continue
        for _ in range(40):
            middle = (near + far) / 2
            near, far = (near, middle) if reaches(middle) else (middle, far)
        best = max(best, float(inference.p_values(np.array([centre + side * far]))[0]))
    return best

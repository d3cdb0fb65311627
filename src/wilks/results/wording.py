"""What a fit found, in plain words."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from wilks.display.summary import SmoothTerm, Summary, rounded
from wilks.errors import counted
from wilks.inference.joint import Test
from wilks.inference.sets import ConfidenceSet, End
from wilks.models.predictors import DensityPredictor, FormulaPredictor
from wilks.results.saved import SavedFit
from wilks.results.signals import Limit, Significance

_MOST = 12
_METHODS = {
    "jackknife": "The jackknife measures how far the estimate moves when each row or cluster is left out.",
    "profile": "The profile interval holds every value at which the best refit is not much worse than the fit.",
    "wald": "The Wald interval is the estimate plus or minus a multiple of its standard error.",
    "rank": "The rank interval holds every value at which the signs of the residuals look balanced.",
    "neyman": "Neyman's construction keeps each value under which the data would not be unusual.",
    "universal": "Universal inference fits one half of the data and judges each value on the other half.",
    "relative": "The relative-fit set keeps each value that fits held-out data no worse than the estimate does.",
    "multiplier": "The multiplier bootstrap refits the data with random weights.",
    "anderson_rubin": "The Anderson-Rubin set holds every value that leaves residuals unrelated to the instruments.",
    "hulc": "HulC spans the estimates from a few separate parts of the data.",
}


def findings(fit: SavedFit) -> list[str]:
    """A sentence for each parameter, or for the clearest of many."""
    summary = fit.summary()
    sets = {s.name: s for s in summary.sets if s.method not in ("fixed", "dropped")}
    if summary.unshrunk:
        sets = {
            s.name: replace(s, estimate=v) for s, v in zip(summary.sets, summary.unshrunk) if not math.isnan(s.lower)
        }
    if all(math.isnan(s.lower) and math.isnan(s.upper) for s in sets.values()):
        return ["The fit gives no interval, so nothing should be concluded from it."]
    sentences = {name: f"{name} is estimated at {_spelled(found)}." for name, found in sets.items()}
    if isinstance(predictor := fit._predictor, FormulaPredictor) and len(sets) + len(summary.smooths) > 1:
        sentences.pop("Intercept", None)
        effects = dict(_effects(predictor, fit, sets))
        sentences |= effects
        caveat = "These are associations, each with the model's other terms held fixed. They need not be causes."
        effects = {} if "first_stage_f" in summary.measures else effects
        closing = [caveat if len(predictor.coder.encoder.formula.terms) > 2 else "This need not be a cause."] * bool(
            effects
        )
    else:
        closing = []
    if len(sentences) > _MOST:
        p = dict(zip((s.name for s in summary.sets), np.nan_to_num(summary.p_values, nan=0.0)))
        kept = sorted(sentences, key=p.__getitem__)[:_MOST]
        closing.insert(
            0, f"These are the {_MOST} clearest of {len(sentences):,}, so they may overstate. See the table."
        )
        sentences = {name: sentence for name, sentence in sentences.items() if name in kept}
    coding: list[str] = [note for note in summary.notes if note.kind == "response"]
    coding += ["The effects below are unshrunk."] * bool(summary.unshrunk)
    return [*coding, *map(_curve, summary.smooths[:_MOST]), *sentences.values(), *_quality(summary), *closing]


def outcome(fit: SavedFit) -> str:
    """What a fit predicts."""
    predictor, options = fit._predictor, fit.recipe.options
    if isinstance(predictor, DensityPredictor):
        return "the density, or for counts the probability"
    if not isinstance(predictor, FormulaPredictor):
        return "the curve"
    response = predictor.coder.encoder.formula.response.label
    if options.get("family", "").lower() == '"binomial"':
        return f"the probability of {response}"
    return f"the {options['quantile']} quantile of {response}" if "quantile" in options else f"the mean of {response}"


def methods(summary: Summary) -> list[str]:
    """How the intervals were made, and what each promises."""
    used = sorted({(s.method, s.reason, s.guarantee) for s in summary.sets if s.method not in ("fixed", "dropped")})
    return [
        _METHODS.get(method, f"The method is {method}.")
        + f" It was chosen because {why}." * bool(why)
        + f" Its guarantee is {promise}."
        for method, why, promise in used
    ]


def _spelled(found: ConfidenceSet, ratio: bool = False, sign: int = 1) -> str:
    """An estimate and its interval, to the digits that the interval earns."""
    with np.errstate(over="ignore"):
        estimate, *ends = (np.exp if ratio else np.positive)(sign * np.array([found.estimate, *found])).tolist()
    lower, upper = ends[::sign]
    precision = min(upper - lower, 10 * lower if ratio and lower else math.inf) / 4
    text = [
        rounded(value, precision, 2) if 0 < precision < math.inf else f"{value:.4g}"
        for value in (estimate, lower, upper)
    ]
    interval = f"{text[1]} to {text[2]}"
    if End.FAILED in found.ends or not found.pieces:
        interval = "not found"
    elif len(found.pieces) > 1 and not ratio and sign > 0:
        interval = found.spelled(4)
    elif math.isinf(lower) != math.isinf(upper):
        interval = f"{text[2]} or less" if math.isinf(lower) else f"{text[1]} or more"
    elif math.isinf(lower):
        interval = "without limits"
    return f"{text[0]} ({100 * found.level:g}% interval {interval})"


def _effects(predictor: FormulaPredictor, fit: SavedFit, sets: dict[str, ConfidenceSet]) -> Iterator[tuple[str, str]]:
    """Coefficients that can be read alone: those of a column that is in one term, untransformed."""
    encoder, link = predictor.coder.encoder, predictor.link
    formula, response = encoder.formula, encoder.formula.response.label
    if link not in ("identity", "log", "logit") or () not in formula.terms:
        return
    what = f"the odds of {response}" if link == "logit" else outcome(fit)
    what = f"the rate of {response}" if link == "log" and formula.offsets else what
    uses = Counter(name for term in (*formula.terms, formula.offsets) for factor in term for name in factor.columns)
    for (factor,) in (term for term in formula.terms if len(term) == 1):
        label, levels = factor.label, encoder.levels[factor.label]
        if any(uses[name] > 1 for name in factor.columns) or not (factor.is_column or levels):
            continue
        changes = {label: f"{'A day more' if label in predictor.coder.dates else 'A rise of 1'} in {label}"}
        if levels:
            named = {f"{label}[T.{level}]": level for level in levels}
            base = [level for name, level in named.items() if name not in encoder.names]
            column = factor.columns[0] if factor.function == "C" else label
            changes = {name: f"{column} {level}, against {base[0]}," for name, level in named.items() if len(base) == 1}
        for name in filter(sets.__contains__, changes):
            yield name, _effect(sets[name], changes[name], what, link != "identity")


def _effect(found: ConfidenceSet, change: str, what: str, ratio: bool) -> str:
    sign = -1 if found.estimate < 0 and not ratio else 1
    size = "multiplied by" if ratio else "lower by" if sign < 0 else "higher by"
    doubt = " The data do not settle the direction." * (0 in found)
    return f"{change} goes with {what} {size} {_spelled(found, ratio, sign)}.{doubt}"


def _curve(term: SmoothTerm) -> str:
    name = re.sub(r"^\w+\(([^,]*?)(,.*)?\)(\[.*\])?$", r"\1\3", term.name)
    p = "p < 1e-16" if term.p_value < 1e-16 else f"p = {term.p_value:.2g}"
    if not term.p_value < 0.05:
        return f"There is no clear sign that the response varies with {name} ({p})."
    if "monotone" in term.name:
        return f"The response varies with {name} ({p}). The curve was held monotone; see its plot."
    return f"The response varies with {name} along {'a nearly straight line' if term.edf < 1.5 else 'a curve'} ({p})."


def _quality(summary: Summary) -> Iterator[str]:
    measures = {name: value for name, value in summary.measures.items() if value is not None and math.isfinite(value)}
    if "r_squared" in measures:
        yield f"The model accounts for {100 * measures['r_squared']:.3g}% of the variance of the response."
    if {"chi2", "df", "p_value"} <= measures.keys():
        verdict = "does not describe" if measures["p_value"] < 0.01 else "is consistent with"
        verdict = "fits more closely than the stated noise allows for" if measures["p_value"] > 0.999 else verdict
        freedom = counted(measures["df"], "degree")
        yield (
            f"The model {verdict} the data: chi-square is {measures['chi2']:.4g} on {freedom} of freedom "
            f"(p = {measures['p_value']:.2g})."
        )


def of_result(result: Limit | Significance | Test | ConfidenceSet) -> tuple[str, str, str]:
    """A further result's finding, how it was made, and the caption of its plot if it has one."""
    match result:
        case Limit():
            finding = (
                f"{result.name} is below {result.upper:.4g}, at the {100 * result.level:g}% level. With no signal, the "
                f"limit would typically be {result.expected:.4g}."
            )
            return finding, f"The limit is by CLs ({result.method}).", "The limit, and those expected with no signal."
        case Significance(scan=None):
            finding = (
                f"{_strength(result.local_z)}: {result.local_z:.2f} standard deviations (p = {result.local_p:.2g})."
            )
            return finding, f"The significance is one-sided, from the likelihood ratio ({result.method}).", ""
        case Significance():
            finding = (
                f"{_strength(result.global_z)} at the fitted place. Allowing for the search, its significance is "
                f"{max(result.global_z, 0):.2f} standard deviations (p = {result.global_p:.2g}); at that one place "
                f"it is {result.local_z:.2f}."
            )
            if result.scan and (largest := max(result.scan.values())) > result.local_z + 0.5:
                place = max(result.scan, key=result.scan.__getitem__)
                finding += (
                    f" A larger excess lies elsewhere, at {place:.6g}: {largest:.2f} before allowing for the search."
                )
            method = f"The local significance is {result.method}, and the global one is from {result.global_method}."
            return finding, method, "The local significance along the scan."
        case Test():
            verdict = "The data speak against it" if result.p_value < 0.05 else "The data are consistent with it"
            finding = f"Hypothesis: {result.hypothesis}. {verdict} (p = {result.p_value:.2g})."
            return finding, f"The test is by {result.method}. Its guarantee is {result.guarantee}.", ""
    method = f"The interval for {result.name} is by {result.method}. Its guarantee is {result.guarantee}."
    return f"{result.name} is estimated at {_spelled(result)}.", method, ""


def _strength(z: float) -> str:
    return f"There is {'a clear' if z >= 5 else 'evidence of an' if z >= 3 else 'no significant'} excess"

"""Testing a fit against a larger one that contains it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from wilks.core.arrays import Array, total
from wilks.core.rank import flat_directions
from wilks.errors import WilksError, listing
from wilks.inference.analysis import Analysis
from wilks.inference.dispersion import f_tail
from wilks.inference.intervals import Method
from wilks.inference.joint import Test
from wilks.inference.targets import Linear
from wilks.models.curve import CurveProblem
from wilks.models.dispersed_families import NegativeBinomial
from wilks.models.families import Poisson
from wilks.models.formula_problem import FormulaProblem
from wilks.models.likelihood import LikelihoodProblem
from wilks.models.problem import Fitted, SampleProblem
from wilks.models.scoring import equilibrated_solve
from wilks.results import answers, frames
from wilks.results.nesting import slot_constraints
from wilks.results.rivals import Irregular, irregular_test, log_e_values
from wilks.results.state import State

if TYPE_CHECKING:
    import pandas as pd

_ORDER = "Give the smaller fit first and the larger second; for models that are not nested, compare their aic or tic."


def compare(null: State, full: State, method: Method) -> Test:
    """Where the smaller model is the larger one with regular constraints, any method can test those."""
    check_alike(null, full)
    if null.analysis.shrinkage or full.analysis.shrinkage:
        raise WilksError(
            "Penalised fits have no likelihood-ratio test. Test a term with test('s(x)'), or compare their aic."
        )
    try:
        return _nested(null, full, method)
    except Irregular as found:
        if method.name not in ("auto", "neyman", "universal"):
            raise
        reason = found.reason
    return irregular_test(null, full, method, reason)


def plausible(states: Mapping[Any, State], alpha: float, method: Method) -> pd.DataFrame:
    """See `wilks.plausible`."""
    first, *others = every = list(states.values())
    for state in others:
        check_alike(first, state)
        # Other families leave other constants out of their objectives.
        if len({(type(one.problem), getattr(one.problem, "kind", None)) for one in (first, state)}) > 1:
            raise WilksError("The fits must be of one kind: all distributions, say, or all formulas of one family.")
    with np.errstate(all="ignore"):
        e = np.exp(log_e_values(every, every, method))
    p = 1 / np.maximum(e, 1)
    return frames.frame({"e_value": e, "p_value": p, "kept": p > alpha}, list(states))


def _constraints_test(analysis: Analysis, targets: Linear, values: Array, hypothesis: str, method: Method) -> Test:
    """One constraint on a bound halves a profile's p-value. For several, the mixture of chi-squares is unknown."""
    bounded = ((values == targets.lower) | (values == targets.upper)).any()
    if bounded and method.name in ("auto", "profile") and analysis.likelihood and not analysis.sampling.dependent:
        if len(targets) > 1:
            raise Irregular("the smaller model lies on a bound of the larger")
        if not (analysis.few_counts or analysis.event_weights):
            method = Method("profile")
    return answers.test_targets(analysis, targets, values, hypothesis, method)


def _nested(null: State, full: State, method: Method) -> Test:
    small, small_fit, large, large_fit = null.problem, null.fitted, full.problem, full.fitted
    analysis = method.suited(large_fit.analysis)
    if isinstance(small, FormulaProblem) and isinstance(large, FormulaProblem):
        targets, values = _span_constraints(small, large, analysis.optimum.objective.p)
        if (
            _adds_dispersion(small, large)
            and not (len(targets) or small_fit.analysis.penalised)
            and large_fit.analysis.joint
        ):
            dispersion = Linear.named(large_fit.analysis.joint.optimum, np.array([-1]))
            return answers.test_targets(
                large_fit.analysis.joint, dispersion, np.zeros(1), "dispersion = 0", Method("profile")
            )
        if small.kind != large.kind:
            raise WilksError(
                f"These are different kinds of model ({listing([small.kind, large.kind])}), so neither contains the "
                "other. Compare their aic or tic."
            )
        if not len(targets):
            raise WilksError("The two formulas describe the same model, so there is nothing to test.")
        added = [term for term in large.terms if term not in small.terms]
        return answers.test_targets(
            analysis, targets, values, f"no need for {listing(added)}" if added else "the smaller model", method
        )

    if isinstance(small, LikelihoodProblem | CurveProblem) and isinstance(large, LikelihoodProblem | CurveProblem):
        if small.call.function is large.call.function:
            return _fixed_parameters(small_fit.analysis, large, analysis, method)
        return _likelihood_ratio(small_fit, large_fit, method)
    if isinstance(small, SampleProblem) and isinstance(large, SampleProblem):
        return _constraints_test(analysis, *slot_constraints(small.layout, large.layout, analysis), method)
    raise WilksError("Both fits must be formulas, or both curves, or both likelihoods, or both distributions.")


def _adds_dispersion(small: FormulaProblem, large: FormulaProblem) -> bool:
    first, second = small.family, large.family
    return isinstance(first, Poisson) and isinstance(second, NegativeBinomial) and first.link.name == second.link.name


def check_alike(null: State, full: State) -> None:
    """Raise unless both fits succeeded, on the same data."""
    for state in (null, full):
        if not state.analysis.optimum.found:
            raise WilksError(f"A fit that failed cannot be compared. {state.analysis.optimum.notes[0]}")
    first, second = null.problem.rows, full.problem.rows
    if first.sampling.n != second.sampling.n or not np.array_equal(first.kept, second.kept):  # type: ignore[arg-type]
        raise WilksError(
            f"The fits use different rows ({first.sampling.n:,} and {second.sampling.n:,}). Drop the rows with "
            "missing values from the table, and fit both again."
        )
    small, large = null.problem.observed(), full.problem.observed()
    shared = all(any(np.array_equal(values, other) for other in large) for values in small)
    same = len(small) == len(large) or isinstance(full.problem, LikelihoodProblem)
    if not (shared and same and np.array_equal(first.weights, second.weights)):  # type: ignore[arg-type]
        raise WilksError(
            "The fits are of different data: their responses, weights or stated noise differ. Fit both to the same."
        )


def _span_constraints(small: FormulaProblem, large: FormulaProblem, p: int) -> tuple[Linear, Array]:
    """Constraints on the larger fit's coefficients that leave it the smaller one's columns and offset."""
    shift = sum(
        sign * problem.offset for sign, problem in ((1, small), (-1, large)) if problem.offset is not None
    ) + np.zeros(large.design.n)

    def sums(rows: slice) -> list[Array]:
        columns = np.vstack([small.design.block(rows).full(), shift[rows]])
        return [large.design.block(rows).back(columns), np.vecdot(columns, columns)]

    gram, (crossed, sizes) = large.design.gram(), total(sums, large.design.blocks)
    within = equilibrated_solve(gram, crossed)
    within += equilibrated_solve(gram, crossed - within @ gram)
    if (sizes - np.vecdot(within, crossed) > 1e-9 * sizes).any():
        raise WilksError(f"The first model is not a special case of the second. {_ORDER}")
    root = np.linalg.cholesky(gram)
    constraints = np.linalg.qr((within[:-1] @ root).T, mode="complete")[0].T[small.design.p :] @ root.T
    # Leave no rounding where a constraint does not involve a coordinate.
    constraints *= np.abs(constraints) > 1e-10 * np.sqrt(gram.diagonal())
    matrix = np.pad(constraints, ((0, 0), (0, p - large.design.p)))
    return Linear.unbounded(np.zeros(len(matrix)), matrix), constraints @ within[-1]


def _fixed_parameters(
    null: Analysis, large: LikelihoodProblem | CurveProblem, analysis: Analysis, method: Method
) -> Test:
    small, named, values = (
        null.optimum.parameters,
        analysis.optimum.parameters,
        null.optimum.parameters(null.optimum.theta),
    )
    if small.names != named.names:
        raise WilksError("Name the same parameters in both fits, and hold some of them in the smaller with fixed=.")
    held = np.flatnonzero(named.free & ~small.free)
    if not len(held) or (~named.free & (small.free | (values != named.origin))).any():
        raise WilksError(f"The first model is not the second with more parameters fixed. {_ORDER}")
    objective = large.objective
    theta = np.clip(
        objective.parameters.locate(values[: len(objective.parameters.names)]), objective.lower, objective.upper
    )
    if len(flat := flat_directions(objective, theta, objective.expand(theta[None]), np.ones(objective.p, bool))) > len(
        analysis.optimum.null
    ):
        loose = listing(objective.parameters.named(np.abs(flat).sum(0) > 0))
        raise Irregular(f"under the smaller model {loose} cannot be identified")
    hypothesis = ", ".join(f"{named.names[k]} = {values[k]:g}" for k in held)
    return _constraints_test(analysis, Linear.named(analysis.optimum, held), values[held], hypothesis, method)


def _likelihood_ratio(null: Fitted, full: Fitted, method: Method) -> Test:
    """Two different functions: nesting cannot be checked, and only their likelihoods can be compared."""
    small, large = null.analysis.optimum, full.analysis.optimum
    if not (null.analysis.likelihood and full.analysis.likelihood):
        raise WilksError(
            "A resistant fit has no likelihood ratio. Write the smaller model as the larger one with fixed=."
        )
    if method.name not in ("auto", "profile", "neyman", "universal") or full.analysis.sampling.dependent:
        raise WilksError(
            "Two different functions can be compared only by their likelihoods, with independent rows. "
            "Otherwise write the smaller model as the larger one with fixed=."
        )
    q = large.rank - small.rank
    dispersion, fall = full.analysis.dispersion, large.value - small.value
    if q < 1 or fall < -1e-6 * dispersion.value or small.objective.factored != large.objective.factored:
        raise WilksError(f"The second fit must have more parameters than the first and fit at least as well. {_ORDER}")
    if method.name != "profile":
        raise Irregular("two different functions may meet only on a boundary")
    statistic = 2 * max(fall, 0.0) / dispersion.value
    p = float(f_tail(np.array(statistic / q), q, dispersion.df))
    promise = "asymptotic, if the smaller model is right and lies inside the larger, not on a boundary as in a mixture"
    return Test(
        "the smaller model",
        statistic if np.isinf(dispersion.df) else statistic / q,
        (q, dispersion.df),
        p,
        "profile",
        promise,
        "the fits share no parameters to test",
    )

"""How often each kind of interval covers, for this model and this much data."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from wilks.core.arrays import Array
from wilks.data.writing import PathLike
from wilks.errors import WilksError, listing, quietly, unknown, warn
from wilks.inference.intervals import Method
from wilks.inference.resampling import Scheme
from wilks.inference.runs import ALONE, running, until_interrupted
from wilks.inference.trials import generators
from wilks.results import answers
from wilks.results.checkpoints import Call, Checkpoint
from wilks.results.state import State

if TYPE_CHECKING:
    import pandas as pd

SOURCES = ("auto", "model", "data")


def coverage(
    state: State,
    count: int,
    level: float,
    methods: Sequence[str] | None,
    source: str | Callable[..., Any],
    truth: Mapping[str, float] | None,
    seed: int,
    executor: Any,
    checkpoint: PathLike | None,
) -> pd.DataFrame:
    """See `Fit.coverage`."""
    import pandas as pd

    analysis, named = state.analysis, state.analysis.optimum.parameters
    shown = named.shown_count
    asked = _methods(state, methods)
    make, source_name = _maker(state, source)
    target = named.shown(analysis.optimum.estimates)[:shown].copy()
    if callable(source) != (truth is not None):
        raise WilksError("Your own simulator goes with truth=, the values that it draws at: source=f, truth={'x': 1}.")
    if truth is not None:
        for name in truth:
            if name not in named.names[:shown]:
                raise unknown("parameter", name, named.names[:shown])
        target = np.array([truth.get(name, np.nan) for name in named.names[:shown]], float)
    wanted = np.flatnonzero(np.isfinite(target) & named.free[:shown])
    if not len(wanted):
        raise WilksError("No parameter has a finite estimate to serve as the truth. Give source= and truth=.")

    def sample(rng: np.random.Generator) -> Array:
        with quietly():  # a failure is counted below
            if (other := state.experiments.fitted(make(rng))) is None:
                return np.full((len(asked), len(wanted), 2), np.nan)
            return _ends(State(*other, state.experiments.estimator), asked, shown, 1 - level)[:, wanted]

    options = {"level": level, "methods": list(asked), "source": source_name, "truth": truth}
    with running(executor, Checkpoint.at(checkpoint, Call.of("Coverage", analysis, seed, options))):
        ends, stopped = until_interrupted(
            lambda some: [np.array(list(map(sample, generators(seed, some))))], count, ALONE // 4, "Coverage", "samples"
        )
    warn(stopped)
    lower, upper, done = ends[..., 0], ends[..., 1], len(ends)
    rate = ((lower <= target[wanted]) & (target[wanted] <= upper)).mean(0)
    columns = {
        "coverage": rate,
        "error": np.sqrt(rate * (1 - rate) / done),
        "width": np.median(np.where(np.isnan(upper - lower), np.inf, upper - lower), 0),
        "failed": (np.isnan(lower) | np.isnan(upper)).sum(0),
    }
    index = pd.MultiIndex.from_product([np.array(named.names)[wanted], list(asked)], names=["parameter", "method"])
    table = pd.DataFrame({name: values.T.ravel() for name, values in columns.items()}, index)
    table = table.assign(source=source_name)
    table.attrs["level"] = level
    return table


def _methods(state: State, names: Sequence[str] | None) -> dict[str, Method]:
    if names is None:
        plain = state.analysis.likelihood and not state.analysis.optimum.objective.rank_scores
        names = ("auto", "profile", "wald") if plain else ("auto",)
    found = {name: Method.of(name) for name in ([names] if isinstance(names, str) else names)}
    if not found:
        raise WilksError("Name at least one method, as in methods=['auto', 'wald'].")
    for method in found.values():
        method.suited(state.analysis)
    return found


def _maker(state: State, source: str | Callable[..., Any]) -> tuple[Callable[[np.random.Generator], Any], str]:
    """From a generator to a call that makes the other problem; and the source's name."""
    analysis, problem = state.analysis.whole, state.problem
    if callable(source):
        # Data that are refused here are the simulator's fault, and no failure of a fit.
        return lambda rng: functools.partial(lambda other: other, problem.with_data(source(rng))), "simulator"
    if source not in SOURCES:
        raise WilksError(f"source= takes {listing(SOURCES, last='or')}, or a function of a generator; got {source!r}.")
    lone = analysis.optimum.at_edge.any() or analysis.optimum.at_bound.any() or analysis.outside is not None
    if source == "model" or (
        source == "auto" and (lone or analysis.sampling.units < 10 or not state.experiments.separable)
    ):
        theta, experiments = analysis.optimum.theta, state.experiments
        return lambda rng: functools.partial(problem.with_data, experiments.data(analysis, theta, rng)), "model"
    state.experiments.require_separable()
    scheme = Scheme(analysis)
    return lambda rng: functools.partial(
        problem.with_rows, problem.rows.reweighted(scheme.weights(rng)), rng=rng
    ), "data"


def _ends(state: State, methods: Mapping[str, Method], count: int, alpha: float) -> Array:
    def ends(method: Method) -> Array:
        try:
            sets = state.run(method, [], lambda a, _: answers.table_sets(a, count, alpha, method, tested=False)[0])
        except WilksError:
            return np.full((count, 2), np.nan)
        return np.array([tuple(found) for found in sets])

    return np.array(list(map(ends, methods.values())))

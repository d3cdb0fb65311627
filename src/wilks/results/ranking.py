"""Candidate distributions for one sample, best first."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from wilks import dist
from wilks.distributions.checks import as_distribution
from wilks.errors import Note, WilksError, quietly, warn
from wilks.models.samples.problem import DistributionProblem
from wilks.results import frames
from wilks.results.fit import Fit

if TYPE_CHECKING:
    import pandas as pd

_AMOUNTS = (
    "Normal",
    "StudentT",
    "Logistic",
    "Laplace",
    "Cauchy",
    "GEV",
    "LogNormal",
    "Gamma",
    "Weibull",
    "Exponential",
)


def usual_candidates(fit: Callable[[dist.Distribution], Fit]) -> list[dist.Distribution]:
    """Those for counts if the values can be counts, since a probability cannot be compared with a density."""
    amounts = [getattr(dist, name)() for name in _AMOUNTS]
    try:
        counts = fit(dist.Poisson())
    except WilksError:
        return [*amounts, dist.Beta()]
    # Large whole numbers, such as lengths in miles, are rounded amounts, and so are those in bins or censored.
    exact = cast(DistributionProblem, counts._state.problem).channels[""].events.high is None
    return [dist.Poisson(), dist.NegativeBinomial()] if exact and counts.params["mu"] < 30 else amounts


def ranking(fit: Callable[[Any], Fit], candidates: Sequence[Any] | Mapping[str, Any] | None) -> pd.DataFrame:
    """A row for each candidate. One that the user named and that cannot be fitted is kept, last, and warned of."""
    with quietly():  # each row has its own notes
        named = _named(usual_candidates(fit) if candidates is None else candidates)
        rows, errors, shared = {}, [], set[Note]()
        for name, model in named.items():
            try:
                found = fit(model)
            except WilksError as error:
                errors.append(error)
                if candidates is not None:
                    rows[name] = {"notes": "refused"}
                    shared.add(Note("refused", f"{name} could not be fitted. {error}"))
                continue
            if candidates is None and found.n < 5:
                raise WilksError(
                    f"{found.n} values cannot tell distributions apart. Name the candidates to rank them anyway."
                )
            shared |= set(found._state.problem.rows.notes)
            rows[name] = _row(found)
    if len(errors) == len(named):
        raise errors[0]
    warn(sorted(shared))
    names = ("parameters", "loglik", "aic", "delta_aic", "bic", "p_value", "notes")
    table = frames.frame({key: [row.get(key, np.nan) for row in rows.values()] for key in names}, list(rows))
    return table.assign(delta_aic=table["aic"] - table["aic"].min()).sort_values("aic", kind="stable")


def _named(candidates: Sequence[Any] | Mapping[str, Any]) -> dict[str, dist.Distribution]:
    given = list(
        candidates.values() if isinstance(candidates, Mapping) else np.atleast_1d(np.array(candidates, object))
    )
    models = [model for model in map(as_distribution, given) if model is not None]
    if not models or len(models) < len(given):
        raise WilksError("The candidates are a list of distributions, such as [dist.Gamma(), dist.Weibull()].")
    if len({(model.discrete, model.counts_events) for model in models}) > 1:
        raise WilksError(
            "These likelihoods are not on one scale: a probability cannot be compared with a density, nor yields with "
            "shares. Rank one kind at a time."
        )
    names = list(candidates) if isinstance(candidates, Mapping) else [m.title().removesuffix("()") for m in models]
    return {f"{name} ({k + 1})" if names.count(name) > 1 else name: m for k, (name, m) in enumerate(zip(names, models))}


def _row(fit: Fit) -> dict[str, Any]:
    optimum = fit._analysis.optimum
    row: dict[str, Any] = {"notes": ", ".join(dict.fromkeys(note.kind for note in optimum.notes if note.serious))}
    if not optimum.found:
        return row
    with contextlib.suppress(WilksError):  # too few distinct counts to test
        row["p_value"] = fit.goodness().p_value
    return row | {"parameters": fit._dimension, "loglik": fit.loglik, "aic": fit.aic, "bic": fit.bic}

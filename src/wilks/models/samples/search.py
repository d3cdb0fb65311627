"""From starts to the optimum of some channels, on as few condensed rows as give the same answer as the events."""

from __future__ import annotations

import functools
from dataclasses import replace
from typing import cast

import numpy as np

from wilks.core.arrays import Array
from wilks.core.climb import across_kinks, climb
from wilks.core.diagnosis import diagnose
from wilks.core.loglikelihood import LogLikelihood
from wilks.core.optimum import Optimum
from wilks.distributions.slots import Role
from wilks.errors import WilksError
from wilks.models.samples.digest import FINEST
from wilks.models.samples.starts import doubts, moved_starts, ordered, scouted
from wilks.models.samples.terms import Terms

#: Condensed rows stand in for the data if they move the estimate by less than this many standard errors.
_SHIFT = 2e-4
# An error in the value is corrected, and only shows that they have missed something.
_MISSED = 2e-3
_MOVES = 5


def best(terms: Terms, starts: Array) -> Optimum:
    """The optimum that the most promising of these starts leads to."""
    optimum = _from(terms, ordered(terms, scouted(terms, starts)))
    named = optimum.parameters(optimum.theta)
    if not optimum.found and terms.layout.parameters(named).dependent != optimum.parameters.dependent:
        # It ran into the wall of the share that follows from the others, and another is now the largest.
        optimum = _from(terms, named)
        named = optimum.parameters(optimum.theta)
    in_order = ordered(terms, named) if optimum.found else named
    return optimum if in_order is named else _from(terms, in_order)


def improved(terms: Terms, optimum: Optimum) -> Optimum:
    """Move peaks onto bumps that the fit has missed, for as long as that gains."""

    def merit(one: Optimum) -> float:
        return one.value - doubts(terms, one.parameters(one.theta[None]))[0] if one.found else -np.inf

    for _ in range(_MOVES if optimum.objective.rugged else 0):
        starts = moved_starts(terms, optimum.parameters(optimum.theta))
        if not (len(starts) and merit(other := best(terms, starts)) > merit(optimum) + 0.01):
            break
        optimum = other
    return optimum


def _from(terms: Terms, start: Array) -> Optimum:
    whole, origin = terms.objective(start), start
    # The error falls with the fourth power of the number of groups, and grows with that of the events.
    first = 2 ** int(np.clip(np.log2(40 * whole.n**0.25), 7, 11))
    for groups in sorted({first, min(4 * first, FINEST), FINEST}):
        if whole.n < 4 * groups + 2500:
            break
        rough = terms.objective(origin, terms.condensed(groups, start[None]))
        if 2 * rough.n > whole.n:
            break
        optimum = _climb(terms, rough, start)
        start = optimum.parameters(optimum.theta) if optimum.found and not optimum.limits else start
        if not optimum.found or groups == FINEST or _agrees(terms, optimum, origin):
            stand_in = _on(optimum, whole)
            error = stand_in.value(optimum.theta[None])[0] - optimum.value
            if optimum.found and not abs(error) < _MISSED + 100 * optimum.at.rounding[0]:
                break
            stand_in = stand_in.changed(digest=(rough.function, rough.weights))
            return replace(optimum, objective=stand_in, correction=float(np.nan_to_num(error)))
    return _climb(terms, whole, start)


def _on(optimum: Optimum, other: LogLikelihood) -> LogLikelihood:
    """The other objective's rows, in the optimum's coordinates and with its steps."""
    return cast(LogLikelihood, optimum.objective).on(other.function, other.weights)


def _agrees(terms: Terms, optimum: Optimum, origin: Array) -> bool:
    """Whether the finest condensed rows have their optimum here too."""
    fine, free = _on(optimum, terms.objective(origin, terms.condensed(FINEST, origin[None]))), ~optimum.at_bound
    at = fine.expand(optimum.theta[None], steps=optimum.at.steps, curvature=False)
    if not abs(at.value[0] - optimum.value) < _MISSED / 2 + 100 * at.rounding[0]:
        return False
    if not (optimum.regular and fine.smooth):
        return True
    slope = (at.gradient[0] * optimum.spread)[free]
    curvature = (optimum.at.curvature[0] * np.outer(optimum.spread, optimum.spread))[free][:, free]
    return bool(slope @ np.linalg.pinv(curvature, hermitian=True) @ slope < _SHIFT**2)


def _climb(terms: Terms, objective: LogLikelihood, start: Array) -> Optimum:
    theta, ((key, channel), *others) = start[objective.parameters.own], terms.channels.items()
    plain = not (others or terms.loss or terms.layout.said or channel.events.high is not None)
    if channel.model.kinked and any(slot.role is Role.CENTRE for _, slot in terms.layout.direct(key)):
        shortcut = functools.partial(_closed_form, terms, key) if plain else None
        found = across_kinks(objective.changed(shortcut=shortcut), theta[None])
    elif terms.layout.hidden and not objective.rugged:
        # A spline has no kinks to search across. Its coefficients are slow to settle over an empty stretch, which is
        # no run towards infinity.
        found = climb(objective.changed(rugged=True), theta)
        found = found._replace(objective=found.objective.changed(rugged=False), plain=found.sound)
    else:
        found = climb(objective, theta)
    if not np.isfinite(found.solution.at.value[0]):
        _explain(terms, start)
    return diagnose(found, objective, theta)


def _closed_form(terms: Terms, key: str, held: Array) -> Array:
    """The best parameters, with those that are not NaN held."""
    channel, layout = terms.channels[key], terms.layout
    return layout.filled(key, held[None], channel.model.starts(channel.sample, layout.known(key, held)))[0]


def _explain(terms: Terms, start: Array) -> None:
    """Raise if the start makes some rows impossible."""
    values = ", ".join(f"{name}={value:.6g}" for name, value in zip(terms.layout.names, start))
    for key, channel in terms.channels.items():
        logs = terms.rows(key, channel.events, start) + np.zeros(len(channel.events.low))
        if np.isnan(logs).all():
            raise WilksError(
                f"The density is negative or not a number at the best start that was found ({values}). Give start "
                "values at which it is positive."
            )
        remedy = "Correct or remove them, or give start values at which they can occur."
        channel.refuse(~(logs > -np.inf) & (not channel.empty), f"where the density is zero ({values})", remedy)

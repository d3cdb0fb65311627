"""Minimum density power divergence (Basu, Harris, Hjort and Jones 1998): its terms, its power, and its path."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from wilks.core.arrays import Array, nonzero
from wilks.errors import Note, WilksError
from wilks.inference.intervals import Method, parameter_covariance
from wilks.models.problem import Divergence, Fitted, Problem

USUAL_POWER = 0.25
POWERS = (0.0, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0)
# At this power the terms are the log-likelihood, to rounding.
_NEARLY_ZERO = 1e-30
LOGGED = Note(
    "log_scale",
    "The density is infinite at an end of its support, where the rows would get unbounded weights. The divergence "
    "is therefore that of the values' logarithms.",
    False,
)


def terms(power: float, log_density: Any, log_power: Any, shift: float) -> Any:
    """Each row's share of the objective. ``shift`` takes the units out of the density, which changes no estimate."""
    rows = np.expm1(power * (log_density + shift)) / power
    return rows - np.expm1(log_power + power * shift) / (1 + power) if power > _NEARLY_ZERO else rows


def checked_power(given: Any, option: str = "resistant=") -> float:
    """A power as the user gave it."""
    if isinstance(given, bool | np.bool_):
        return USUAL_POWER
    if not (isinstance(given, int | float | np.number) and 0 <= given <= 1):
        raise WilksError(f"{option} takes True, 'auto', or a power from 0 (the likelihood) to 1; got {given!r}.")
    return float(given)


def fit_at(divergence: Divergence, power: float) -> Fitted:
    """The fit at one power."""
    with np.errstate(all="ignore"):
        return divergence.fit(max(power, _NEARLY_ZERO))._replace(power=power)


def resistant_fit(problem: Problem, given: Any) -> Fitted:
    """The fit at the power that was given, or for "auto" at the one that the data choose."""
    automatic = isinstance(given, str) and given.lower() == "auto"
    power = USUAL_POWER if automatic else checked_power(given)
    divergence = problem.divergence()
    fitted = _chosen(divergence) if automatic else fit_at(divergence, power)
    weights = fitted.row_weights
    problem.adopt(fitted)
    how = f"resistant with power {fitted.power:g}{', chosen from the data' * automatic}"
    if not (fitted.analysis.optimum.found and (light := int(problem.rows.total(1.0 * (weights < 0.05))))):
        return fitted._replace(estimator=how)
    text = (
        f"{light:,} of {problem.rows.sampling.rows:,} rows got a weight under 0.05, and were all but ignored. The "
        f"least is that of {problem.rows.sampling.row_names(weights.argmin())}. See row_weights()."
    )
    return fitted._replace(estimator=how, notes=(*fitted.notes, Note("outliers", text, False)))


def _chosen(divergence: Divergence) -> Fitted:
    """The least variance plus squared distance from a pilot, which each choice replaces (Warwick and Jones 2005)."""
    fits = [fit_at(divergence, power) for power in POWERS[1:]]
    with np.errstate(all="ignore"):
        spreads = [parameter_covariance(fit.analysis, Method.of("wald", "HC0")) for fit in fits]
    free = fits[0].analysis.optimum.parameters.own
    usable = [
        (fit, fit.analysis.optimum.estimates[free], spread[free][:, free])
        for fit, spread in zip(fits, spreads)
        if np.isfinite(spread[free][:, free]).all()
    ]
    if not usable:
        return fits[POWERS.index(USUAL_POWER) - 1]
    _, estimates, variances = map(list, zip(*usable))
    size = np.sqrt(nonzero(variances[-1].diagonal()))
    metric = np.linalg.pinv(variances[-1] / size / size[:, None], hermitian=True) / size / size[:, None]
    pilot, noise = len(usable) - 1, np.array([np.vdot(metric, variance) for variance in variances])
    for _ in POWERS:
        offsets = np.array(estimates) - estimates[pilot]
        pilot = int(np.argmin(np.vecdot(offsets @ metric, offsets) + noise))
    return usable[pilot][0]


def path(problem: Problem, powers: Sequence[float]) -> tuple[Array, list[float]]:
    """The named parameters at each power, as rows, with NaN where the fit failed; and those powers."""
    divergence = problem.divergence()
    optima = [fit_at(divergence, power).analysis.optimum for power in powers]
    failed = [power for power, optimum in zip(powers, optima) if not optimum.found]
    return np.array(
        [optimum.parameters.shown(optimum.estimates) + (0.0 if optimum.found else np.nan) for optimum in optima]
    ), failed

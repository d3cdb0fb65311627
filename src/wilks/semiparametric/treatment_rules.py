"""A search for an exact rule from the controls to a treatment, among shapes that the default learner only approaches.

Each search fits the first ``cut`` rows, and holds out the others.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import special

from wilks.core.arrays import Array, nonzero

MOST_COLUMNS = 10
_ROWS_PER_PARAMETER, _UNITS, _NET_ROWS = 5, 8, 600
#: A number follows a rule if this share of its variance is left.
_EXACT = 2e-5


class Rule(NamedTuple):
    """What a search found."""

    #: The held rows' squared errors, as shares of the treatment's variance.
    errors: Array
    exact: bool
    #: Whether it splits a binary treatment without exception in the rows that it saw, which may be too few to be sure.
    separates: bool = False


def rule(x: Array, values: Array, cut: int) -> Rule:
    """The best of the rules that suit this treatment."""
    x, high = (x - x.mean(0)) / nonzero(x.std(0)), values == values.max()
    if is_binary(values):
        return _boundary(x, high, cut)
    found = _network(x, values, cut)
    if not found.exact and values.min() > 0 and values.max() > 3 * values.min():
        return found._replace(exact=_network(x, np.log(values), cut).exact)
    return found


def is_binary(values: Array) -> bool:
    """Whether there are at most two values."""
    return bool(np.isin(values, (values.min(), values.max())).all())


def _boundary(x: Array, high: Array, cut: int) -> Rule:
    """A threshold on a score that is linear, a step in each column, both of those, or quadratic."""
    (n, p), (first, second) = x.shape, np.triu_indices(x.shape[1])
    fewer = [min(part.sum(), (~part).sum()) for part in (high[:cut], high[cut:])]
    ones, best, least = np.ones((n, 1)), np.full(n - cut, np.inf), np.inf
    lines, separates = np.c_[ones, x], False
    for fixed, stepped in ((lines, 0), (ones, p), (lines, p), (np.c_[lines, x[:, first] * x[:, second]], 0)):
        if _ROWS_PER_PARAMETER / 2 * (count := fixed.shape[1] + 2 * stepped) > fewer[0]:
            continue
        score = _logistic(fixed, x[:, :stepped], high[:cut])
        wrong, errors = (score > 0) != high, (high - special.expit(score)) ** 2 / high.var()
        if not wrong[:cut].any():
            if wrong.sum() <= 0.15 * fewer[1] and _ROWS_PER_PARAMETER * count <= fewer[0]:
                return Rule(errors[cut:], True)
            separates = True
        if (loss := errors[:cut].mean() * (1 + 2 * count / fewer[0])) < least:
            best, least = errors[cut:], loss
    return Rule(best, False, separates)


def _logistic(fixed: Array, x: Array, high: Array) -> Array:
    """Every row's score. Newton's steps on the first rows alternate with moving each step of x to its best place."""
    n, sign = len(high), 2.0 * high - 1
    design = np.c_[fixed, x > np.median(x, axis=0)]
    seen, slopes, orders, loss = design[:n], np.zeros(design.shape[1]), np.argsort(-x[:n], axis=0).T, np.inf
    for _ in range(15):
        chance = special.expit(seen @ slopes)
        curvature = (seen.T * (chance * (1 - chance))) @ seen + 1e-3 * np.eye(len(slopes))
        slopes += np.linalg.solve(curvature, (high - chance) @ seen)
        score = seen @ slopes
        for j, order in enumerate(orders):
            k, column = fixed.shape[1] + j, x[order, j]
            score -= slopes[k] * seen[:, k]
            gains = (_deviance(sign * score) - _deviance(sign * (score + slopes[k])))[order].cumsum()[:-1]
            place = int(np.where(np.diff(column) < 0, gains, -np.inf).argmax())
            design[:, k] = x[:, j] > column[place : place + 2].mean()
            score += slopes[k] * seen[:, k]
        before, loss = loss, _deviance(sign * score).sum()
        if loss < 0.5 or loss > 0.98 * before:
            break
    return design @ slopes


def _deviance(margin: Array) -> Array:
    return np.log1p(np.exp(np.minimum(-margin, 500)))


def _network(x: Array, values: Array, cut: int) -> Rule:
    """A plane and a few rounded hinges, which can sharpen into kinks, by Levenberg and Marquardt's method."""
    x, y, n = np.c_[np.ones(len(x)), x], (values - values.mean()) / values.std(), min(cut, _NET_ROWS)
    p = x.shape[1]
    if (units := min(_UNITS, (n // 3 - p) // (p + 1))) < 1:
        return Rule(np.full(len(y) - cut, np.inf), False)

    def evaluated(theta: Array, x: Array) -> tuple[Array, Array, Array]:
        inner = x @ theta[p + units :].reshape(units, p).T
        hinges = np.sqrt(1 + inner * inner)
        return x @ theta[:p] + hinges @ theta[p : p + units], hinges, inner / hinges * theta[p : p + units]

    theta = np.r_[np.zeros(p + units), np.random.default_rng(0).normal(size=units * p) / p**0.5]
    (fitted, hinges, pulls), damping, losses = evaluated(theta, x[:n]), 1e-2, [y[:n] @ y[:n]]
    # A long tail must not make the noise in the bulk look like nothing.
    exact = _EXACT * min(1.0, float(np.subtract(*np.quantile(y, [0.9, 0.1]))) ** 2 / 2)
    while len(losses) < 100 and losses[-1] > 0.1 * exact * n and (len(losses) < 15 or losses[-1] < 0.8 * losses[-8]):
        slopes = np.c_[x[:n], hinges, (pulls[:, :, None] * x[:n, None]).reshape(n, -1)]
        gram, pull = slopes.T @ slopes, (y[:n] - fitted) @ slopes
        for _ in range(12):
            trial = theta + np.linalg.solve(gram + damping * n * np.eye(len(theta)), pull)
            found = evaluated(trial, x[:n])
            if (loss := np.square(y[:n] - found[0]).sum()) < losses[-1]:
                break
            damping *= 4
        else:
            break
        theta, (fitted, hinges, pulls), damping = trial, found, max(damping / 5, 1e-13)
        losses.append(loss)
    errors = (y - evaluated(theta, x)[0]) ** 2
    return Rule(errors[cut:], bool(losses[-1] < exact * n and np.median(errors[n:]) < exact and errors.mean() < 1e-3))

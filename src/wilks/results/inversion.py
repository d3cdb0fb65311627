"""Inverse prediction: the inputs whose predicted interval contains a given response."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from wilks.core.arrays import Array
from wilks.errors import Note, WilksError
from wilks.inference.analysis import Analysis
from wilks.inference.sets import ConfidenceSet, End
from wilks.models.problem import ResponseProblem
from wilks.results.prediction import Request, predict

#: Maps (m,) inputs to (3, m): the estimate, and the lower and upper end of its interval.
Band = Callable[[Array], Array]
_GRID = 41
_REACH = 4.0 ** np.arange(-2, 6)


def inverse_set(
    problem: ResponseProblem, analysis: Analysis, name: str, seen: Array, response: float, request: Request
) -> ConfidenceSet:
    """The set for the one input, ``name``, whose fitted values are ``seen``."""

    def band(x: Array) -> Array:
        try:
            return np.array(list(predict(problem, analysis, problem.rows_at({name: x}), request)[0].values()))
        except WilksError:
            # A formula refuses a value outside the domain of a function such as log.
            if ((x >= seen[0]) & (x <= seen[-1])).all():
                raise
            return np.full((3, len(x)), np.nan)

    estimate, pieces, ends = _invert(band, seen.astype(float), response)
    notes = []
    if not seen[0] <= estimate <= seen[-1]:
        notes.append(
            Note("extrapolation", f"The fitted curve does not reach {response:g} within the range of the data.", False)
        )
    promise = (
        f"asymptotic, for the input behind {'a new observation' if request.interval == 'new' else 'this mean'}, if "
        "the curve is right"
    )
    method = f"inverted {request.method.name} interval"
    return ConfidenceSet(name, estimate, pieces, ends, 1 - request.alpha, method, promise, notes=tuple(notes))


def _invert(band: Band, seen: Array, response: float) -> tuple[float, tuple[tuple[float, float], ...], tuple[End, End]]:
    """The estimate, pieces and ends of the set, searched for out to a thousand times the range ``seen``."""
    low, high = seen[0], seen[-1]
    x = np.unique(np.r_[np.quantile(seen, np.linspace(0, 1, _GRID)), np.linspace(low, high, _GRID)])
    gaps, limits = band(x) - response, [-np.inf, np.inf]
    for end, side in ((0, -1), (-1, 1)):
        beyond = x[end] + side * (high - low) * _REACH
        if x[end] * side < 0:
            beyond = np.r_[x[end] * np.array([0.5, 0.1, 1e-3]), 0.0, beyond[beyond * side > 0]]
        # Past the data a curve may have poles, so go on only while the set, or the approach to it, does.
        for point in beyond:
            if not (gaps[1, end] <= 0 <= gaps[2, end] or abs(gaps[0, end]) < abs(gaps[0, end - side])):
                break
            if np.isnan(more := band(np.array([point])) - response).any():
                limits[end] = point
                break
            x, gaps = (np.r_[point, x], np.c_[more, gaps]) if side < 0 else (np.r_[x, point], np.c_[gaps, more])
    defined = ~np.isnan(np.abs(gaps).sum(0))
    if not defined.any():
        return np.nan, ((np.nan, np.nan),), (End.FAILED, End.FAILED)
    curve, place = np.nonzero((np.sign(gaps[:, :-1]) != np.sign(gaps[:, 1:])) & defined[:-1] & defined[1:])
    roots = _refined(band, response, curve, x[place], x[place + 1], gaps[curve, place], gaps[curve, place + 1])

    edges = np.unique(np.r_[x[defined][[0, -1]], roots[curve > 0]])
    _, lower, upper = band((edges[:-1] + edges[1:]) / 2) - response
    inside = np.r_[False, (lower <= 0) & (upper >= 0), False]
    edges[0], edges[-1] = limits
    pieces = tuple(zip(edges[inside[1:] & ~inside[:-1]].tolist(), edges[inside[:-1] & ~inside[1:]].tolist()))
    crossings = (
        roots[(curve == 0) & (np.abs(band(roots)[0] - response) <= 1e-6 * np.nanmedian(np.abs(gaps[0])))]
        if len(roots)
        else roots
    )
    estimate = crossings[np.abs(crossings - (low + high) / 2).argmin()] if len(crossings) else np.nan
    first, last = (
        End.FOUND if not reaches else End.OPEN if np.isinf(limit) else End.AT_BOUND
        for reaches, limit in zip(inside[[1, -2]], limits)
    )
    return float(estimate), pieces, (first, last)


def _refined(
    band: Band, response: float, curve: Array, left: Array, right: Array, at_left: Array, at_right: Array
) -> Array:
    """All crossings at once, by the Illinois form of regula falsi. Where the band jumps, it bisects."""
    width = right - left
    for count in range(60):
        if not len(going := np.flatnonzero((np.abs(right - left) > 1e-8 * width) & (at_right != 0))):
            break
        a, b, at_a, at_b = left[going], right[going], at_left[going], at_right[going]
        guess = b - at_b * (b - a) / (at_b - at_a)
        guess = np.where(((guess - a) * (guess - b) < 0) & (count < 12), guess, (a + b) / 2)
        at_guess = band(guess)[curve[going], np.arange(len(going))] - response
        crossed = np.sign(at_guess) != np.sign(at_b)
        left[going], at_left[going] = np.where(crossed, b, a), np.where(crossed, at_b, at_a / 2)
        right[going], at_right[going] = guess, at_guess * (np.abs(guess - b) > 1e-9 * width[going])
    return right

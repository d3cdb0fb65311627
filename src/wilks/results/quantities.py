"""What the user asks about (a name, a function of parameters, an expression) as targets."""

from __future__ import annotations

import ast
import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from wilks.core.arrays import Array
from wilks.core.optimum import Optimum
from wilks.data.equation import in_parameters
from wilks.errors import RowNames, WilksError, listing, unknown
from wilks.inference.targets import Derived, Linear, Targets

What = str | Callable[..., float]


class Quantity(NamedTuple):
    """A named parameter, or a function of some of them that maps (B, k) values to (B,)."""

    name: str
    indices: list[int]
    function: Callable[[Array], Array] | None = None


def quantity(what: What, optimum: Optimum) -> Quantity:
    """Look up a name, or prepare a function."""
    names = optimum.parameters.names
    if isinstance(what, str) and what in names:
        found = Quantity(what, [names.index(what)])
    elif isinstance(what, str):
        found = from_text(what, names)
    elif callable(what):
        found = from_function(what, names)
    else:
        raise WilksError(f"Expected a parameter's name, or a function of parameters; got {what!r}.")
    values, inverted = (
        optimum.parameters(optimum.theta)[found.indices],
        np.isin(found.indices, optimum.parameters.inverted),
    )
    if inverted.any():
        outer = found.function or (lambda points: points[:, 0])
        return found._replace(function=lambda points: outer(np.where(inverted, 1 / points, points)))
    if np.isnan(values).any() and found.function:
        raise WilksError(
            f"{listing(np.array(names)[found.indices][np.isnan(values)].tolist())} was dropped as collinear and has "
            "no estimate."
        )
    if found.function and not optimum.limits and optimum.found and not np.isfinite(found.function(values[None])[0]):
        raise WilksError(f"{found.name} is not finite at the estimate, so it has no interval.")
    return found


def from_function(function: Callable[..., float], names: Sequence[str]) -> Quantity:
    # A dot cannot be part of an argument's name, so signal_mean stands for signal.mean.
    places = {name.replace(".", "_"): k for k, name in enumerate(names)} | {name: k for k, name in enumerate(names)}
    try:
        arguments = [
            a for a in inspect.signature(function).parameters.values() if a.name in places or a.default is a.empty
        ]
    except ValueError:
        arguments = []
    wanted = [name for a in arguments for name in (names if a.kind == a.VAR_KEYWORD else [a.name])]
    wanted = list(dict.fromkeys(wanted))
    if not wanted:
        raise WilksError(f"The function's arguments must be named after parameters: {listing(names)}.")
    for name in wanted:
        if name not in places:
            raise unknown("parameter to match the argument", name, [known.replace(".", "_") for known in names])
    label = f"{getattr(function, '__name__', 'f').replace('<lambda>', 'f')}({', '.join(wanted)})"

    def one(values: Array) -> Any:
        try:
            result = function(**dict(zip(wanted, values)))
        except (ArithmeticError, ValueError):
            return np.nan
        if np.size(result) != 1 or np.asarray(result).dtype.kind not in "biuf":
            raise WilksError(f"{label} must return one real number, not {result!r}.")
        return np.asarray(result).item()

    return Quantity(
        label, [places[name] for name in wanted], lambda points: np.array([one(row) for row in points], float)
    )


def from_text(text: str, names: Sequence[str]) -> Quantity:
    if not re.search(r"[-+*/^(]", text):
        raise unknown("parameter", text, names)
    expression = in_parameters(text, names, text)
    if re.search(r"[=<>]|\b(mean|median|std|min|max)\(", ast.unparse(expression.tree)):
        raise WilksError(f"{text!r} must be arithmetic on parameters. To test a value, write test({{'a - b': 1}}).")
    if expression.is_column or not expression.columns:
        raise unknown("parameter", text, names)

    def function(points: Array) -> Array:
        return np.asarray(expression.evaluate(dict(zip(expression.columns, points.T)), {}, RowNames()), float)

    return Quantity(text, [names.index(name) for name in expression.columns], function)


def _as_linear(q: Quantity, optimum: Optimum) -> tuple[float, Array] | None:
    """The offset and slopes in θ, if the quantity is linear at points of every sign and size and is unbounded."""
    named, k = Linear.named(optimum, np.array(q.indices)), len(q.indices)
    if np.isfinite([named.lower, named.upper]).any():
        return None
    function, size = (
        q.function or (lambda points: points[:, 0]),
        np.abs(named.at(optimum.theta)[0]) + np.abs(named.matrix) @ optimum.spread,
    )
    size = np.exp2(np.round(np.log2(size + (size == 0))))
    probes = size * np.random.default_rng(0).normal(size=(24, k)) * np.geomspace(1e-3, 1e5, 24)[:, None]
    constant, *values = function(np.vstack([np.zeros(k), np.diag(size), probes]))
    slopes = (np.array(values[:k]) - constant) / size
    if not (
        np.abs(values[k:] - constant - probes @ slopes) <= 1e-11 * (abs(constant) + np.abs(probes) @ np.abs(slopes))
    ).all():
        return None
    return constant + slopes @ named.offset, slopes @ named.matrix


def as_targets(quantities: Sequence[Quantity], optimum: Optimum) -> Targets:
    """Several quantities as one set of targets."""
    if not any(q.function for q in quantities):
        return Linear.named(optimum, np.array([q.indices[0] for q in quantities]))
    if all(linear := [_as_linear(q, optimum) for q in quantities]):
        offsets, rows = zip(*filter(None, linear))
        return Linear.unbounded(np.array(offsets), np.array(rows))
    indices = sorted({index for q in quantities for index in q.indices})

    def evaluate(points: Array, labels: Array) -> Array:
        values = np.empty(len(points))
        for label, q in enumerate(quantities):
            if (rows := labels == label).any():
                arguments = points[rows][:, [indices.index(index) for index in q.indices]]
                values[rows] = q.function(arguments) if q.function else arguments[:, 0]
        return values

    return Derived.of(evaluate, len(quantities), optimum, np.array(indices))


def moved(optimum: Optimum, values: Mapping[str, float]) -> Array:
    """The optimum's coordinates with some parameters changed."""
    named = optimum.parameters
    point, own = named(optimum.theta), named.named(np.ones(len(optimum.theta), bool))
    for name, value in values.items():
        if name not in own:
            raise unknown("free parameter", name, own)
        k = named.names.index(name)
        point[k] = (
            np.nan
            if not isinstance(value, int | float | np.number)
            else np.divide(1, value)
            if k in named.inverted
            else value
        )
    theta = named.locate(point) if values else optimum.theta
    point = np.where(named.own, point, named(theta))[named.free]
    if not ((point >= named.lower[named.free]) & (point <= named.upper[named.free]) & np.isfinite(point)).all():
        raise WilksError(f"at= takes numbers within the parameters' bounds; got {dict(values)!r}.")
    return theta

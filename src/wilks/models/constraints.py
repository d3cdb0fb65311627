"""Linear constraints on parameters, which are met by solving for some of them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from wilks.core.arrays import Array
from wilks.core.parameters import Parameters
from wilks.data.equation import in_parameters, sides
from wilks.errors import RowNames, WilksError


@np.errstate(all="ignore")
def constrained(named: Parameters, constraints: Any) -> Parameters:
    """The parameters with a coordinate fewer for each constraint. Those that remain keep their own."""
    origin, basis, solved = named.origin, named.basis, list(named.dependent)
    unbounded, owners = np.isinf(named.lower) & np.isinf(named.upper), np.flatnonzero(named.own)
    for text, slopes, value in _linear(constraints, named.names):
        row, gap = slopes @ basis, value - slopes @ origin
        involved = np.abs(row) > 1e-12 * (np.abs(slopes) @ np.abs(basis))
        if not involved.any():
            if abs(gap) > 1e-9 * (abs(value) + np.abs(slopes) @ np.abs(origin)):
                raise WilksError(f"{text!r} contradicts the other constraints or fixed values. Remove one.")
            continue
        if not len(usable := np.flatnonzero(involved & unbounded[owners])):
            raise WilksError(f"{text!r} needs a parameter without bounds to solve for. Remove the bounds of one.")
        j, row = usable[-1], row * involved
        origin, moved = origin + basis[:, j] * gap / row[j], np.outer(basis[:, j], row / row[j])
        basis = np.delete(np.where(np.abs(basis - moved) > 1e-12 * np.abs(moved), basis - moved, 0.0), j, 1)
        solved, owners = [*solved, int(owners[j])], np.delete(owners, j)
    if not basis.shape[1]:
        raise WilksError("The constraints fix every parameter, so there is nothing to fit.")
    return replace(named, origin=origin, basis=basis, dependent=tuple(solved))


def _linear(constraints: Any, names: Sequence[str]) -> list[tuple[str, Array, float]]:
    """Each constraint's text, and the slopes and value such that ``slopes @ parameters = value``."""
    if isinstance(constraints, Mapping):
        constraints = [f"{key} = {value}" for key, value in constraints.items()]
    found = []
    for text in constraints if isinstance(constraints, list | tuple) else [constraints]:
        left, right = sides(text.replace("==", "=")) if isinstance(text, str) else ("", "")
        if not (left and right):
            raise WilksError(f"A constraint is an equation such as 'a + b = 1'; got {text!r}.")
        expression = in_parameters(f"({left}) - ({right})", names, text)
        places, count = [names.index(name) for name in expression.columns], len(expression.columns)
        probes = np.random.default_rng(0).normal(0, 10, (4, count))
        points = np.vstack([np.zeros(count), np.eye(count), probes])
        constant, *values = expression.evaluate(
            dict(zip(expression.columns, points.T)), {}, RowNames()
        ) + 0 * points.sum(1)
        slopes = np.zeros(len(names))
        slopes[places] = np.array(values[:count]) - constant
        if not np.isfinite(slopes).all() or not np.allclose(
            values[count:], constant + probes @ slopes[places], 1e-9, 1e-9 * np.abs(slopes).max()
        ):
            raise WilksError(f"{text!r} is not linear in the parameters. Write the model in other parameters instead.")
        found.append((text, slopes, -constant))
    return found

"""The constraints that turn one model of distributions into a smaller one."""

from __future__ import annotations

import numpy as np

from wilks.core.arrays import Array
from wilks.distributions.layout import Layout
from wilks.errors import WilksError
from wilks.inference.analysis import Analysis
from wilks.inference.targets import Linear
from wilks.results.rivals import Irregular


def slot_constraints(small: Layout, large: Layout, analysis: Analysis) -> tuple[Linear, Array, str]:
    """Targets in the larger fit, their values, and the same in words. Each fixes a parameter or equates two."""
    named, unit = analysis.optimum.parameters, np.eye(len(large.names))
    rows, values, words, first = list[Array](), list[float](), list[str](), dict[str, int]()
    for k, meaning in _meanings(small, large).items():
        name = named.names[k]
        if meaning == 0 and name in analysis.never_zero:
            raise Irregular(f"{name!r} is zero under the smaller model, and some parameters then have no meaning")
        if isinstance(meaning, str):
            j = first.setdefault(meaning, k)
            row, value, text = unit[k] - unit[j], 0.0, named.names[j]
        else:
            row, value, text = unit[k], 1 / meaning if k in named.inverted else meaning, f"{meaning:g}"
        # The last of some fixed shares follows from the others.
        if np.linalg.matrix_rank(np.array([*rows, row]) @ named.basis) > len(rows):
            rows, values, words = [*rows, row], [*values, value], [*words, f"{name} = {text}"]
    if not rows:
        raise WilksError("The two fits have the same model, so there is nothing to test.")
    matrix = np.array(rows)
    alone, which = np.count_nonzero(matrix, axis=1) == 1, matrix.argmax(1)
    lower, upper = np.where(alone, named.lower[which], -np.inf), np.where(alone, named.upper[which], np.inf)
    return Linear(matrix @ named.origin, matrix @ named.basis, lower, upper), np.array(values), ", ".join(words)


def _meanings(small: Layout, large: Layout) -> dict[int, float | str]:
    """For each parameter of the larger model, the number or the name that the smaller one has in its places."""
    forms = [[(key, model.form()) for key, model in layout.models.items()] for layout in (small, large)]
    if small.outside.sum() != large.outside.sum() or small.models.keys() != large.models.keys():
        raise WilksError("Give both models the same samples and the same outside measurements.")
    if forms[0] != forms[1]:
        raise Irregular("the models differ in their components, not only in fixed or shared values")
    found: dict[int, float | str] = {}
    for key, inputs in large.inputs.items():
        for mine, theirs in zip(small.inputs[key], inputs):
            for k, meaning in small.matched(mine, theirs, large):
                if k < 0 or found.setdefault(k, meaning) != meaning:
                    raise WilksError("The first model is not a special case of the second. Give the smaller fit first.")
    _require_apart(small)
    return found


def _require_apart(layout: Layout) -> None:
    """Raise if two components with free weights are the same, as they are under the null of a test of their number."""
    for key, model in layout.models.items():
        seen = [
            (part.form(), *(frozenset(layout.used([value])) or value for value in inputs))
            for part, inputs in model.split(layout.inputs[key])
        ]
        if len(set(seen)) < len(seen):
            raise Irregular("two components of the smaller model are the same, so their weights are not identified")

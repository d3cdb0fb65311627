"""A column and its distribution typed as text, such as ``hours ~ Weibull()``."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from wilks.core.arrays import Array
from wilks.data.equation import arithmetic, is_equation, sides
from wilks.data.table import Table, numbers, require_finite
from wilks.errors import WilksError

_CALL = re.compile(r"((?:dist\.)?[A-Z]\w*)\s*\(.*\)", re.DOTALL)
_PAIR = re.compile(r"(Censored|Histogram)\((`[^`]+`|[^,]+),(.+)\)")
# A formula's own functions that begin with a capital.
_OF_FORMULAS = ("C", "I", "Q")


def is_sample(text: str) -> bool:
    """Whether the right side calls something that begins with a capital, as distributions do."""
    left, right = sides(text)
    return bool(left and not is_equation(text) and (found := _CALL.fullmatch(right)) and found[1] not in _OF_FORMULAS)


def model_and_data(text: str, data: Any, options: Mapping[str, Any]) -> tuple[Any, Any, dict[str, Any]]:
    """The distribution, its values, and the options with values in place of columns' names."""
    import pandas as pd

    from wilks.distributions.censored import Censored
    from wilks.distributions.spelling import parsed

    (left, right), table = sides(text), Table(data)
    model, given = parsed(right), {key: table.raw(v) if isinstance(v, str) else v for key, v in options.items()}
    if not (pair := _PAIR.fullmatch(left)):
        return model, pd.Series(values(left, table), table.row_names.labels, name=left.strip("`")), given
    first, second = values(pair[2], table), values(pair[3], table)
    if pair[1] == "Censored":
        return model, Censored(first, second), given
    require_finite(first, f"The bins' centre {pair[2]!r}", table.row_names)
    return model, (second[np.argsort(first)], _edges(np.sort(first))), given


def is_binned(text: str) -> bool:
    """Whether the rows are the bins of a histogram."""
    return text.lstrip().startswith("Histogram(")


def outside(text: str, table: Table, window: tuple[float, float]) -> Array:
    """The rows whose value, or lower end, lies outside the window; or the bins that do not lie wholly inside."""
    left = sides(text)[0]
    x = values(pair[2] if (pair := _PAIR.fullmatch(left)) else left, table)
    half = 0.49 * np.diff(_edges(np.sort(x)))[0] if is_binned(text) else 0.0
    return (x - half < window[0]) | (x + half > window[1])


def values(text: str, table: Table) -> Array:
    """A column, or arithmetic on columns, as numbers."""
    expression = arithmetic(f"`{text}`" if text in table.names else text)
    found = expression.evaluate({name: table.column(name) for name in expression.columns}, {}, table.row_names)
    if not expression.columns:
        raise WilksError(f"{text!r} uses no column. Put a name that begins with a digit in `backticks`.")
    return numbers(found, repr(text), table.row_names)


def _edges(centres: Array) -> Array:
    steps = np.diff(centres)
    if not len(steps) or not np.ptp(steps) <= 0.02 * steps.min():
        raise WilksError(
            "Histogram(centre, count) takes evenly spaced bins, empty ones included. For others, fit (counts, edges) "
            "in Python."
        )
    return np.linspace(centres[0] - steps.mean() / 2, centres[-1] + steps.mean() / 2, len(centres) + 1)

"""Whether a table of files or partitions is summed a part at a time, or read into memory."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from wilks.data.equation import has_smooths, is_equation
from wilks.data.formula import has_dot
from wilks.data.partitions import Partitions, is_lazy
from wilks.errors import WilksError, unknown
from wilks.models import typed_sample
from wilks.models.problem import Problem

if TYPE_CHECKING:
    import pandas as pd

_SUMMABLE = ("trials", "weights", "frequency", "cluster")
#: A table of files or partitions with no more numbers than this is simply read.
IN_MEMORY = 10_000_000


def partitioned(model: Any, source: Partitions, given: Mapping[str, Any]) -> Problem | None:
    """A plain regression on a large table is summed over its parts. Anything else needs the rows in memory."""
    for name, value in given.items():
        if is_lazy(value):
            raise WilksError(f"{name}= cannot be a Dask column or array. Put it in the frame, and give its name.")
    text = (
        isinstance(model, str) and model.count("~") == 1 and not (typed_sample.is_sample(model) or is_equation(model))
    )
    options = {name: value for name, value in given.items() if name not in ("family", "link", "constraints")}
    by_name = all(name in _SUMMABLE and isinstance(value, str | int | float) for name, value in options.items())
    if not (text and by_name) or has_smooths(model):
        return None
    from wilks.models.formula_data import formula_of
    from wilks.models.partitioned.regression import PartitionedRegression
    from wilks.models.regression import family_named

    family = family_named(given.get("family") or "gaussian", given.get("link"))
    formula = formula_of(model, source.names, options)
    for name in [*formula.response.columns, *(value for value in options.values() if isinstance(value, str))]:
        if name not in source:
            raise unknown("column", name, source.names)
    if not family.concave or source.rows * (1 + len(formula.predictors)) <= IN_MEMORY:
        return None
    return PartitionedRegression(formula, source, family, options, given.get("constraints"))


def collected(model: Any, source: Partitions, given: Mapping[str, Any]) -> pd.DataFrame:
    """The columns that the call mentions. The others are empty, for messages to list."""
    import pandas as pd

    words = " ".join(value for value in (model, *given.values()) if isinstance(value, str))
    everything = not isinstance(model, str) or has_dot(model)
    table = source.collected(lambda name: everything or name in words)
    empty = np.broadcast_to(np.nan, len(table))  # it takes no memory
    whole = pd.DataFrame({name: table.get(name, empty) for name in source.names}, copy=False)
    whole.attrs = table.attrs
    return whole

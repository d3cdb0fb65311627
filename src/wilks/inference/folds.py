"""Random folds of rows or of whole clusters, which the order of the rows cannot change."""

from __future__ import annotations

from typing import Any

import numpy as np

from wilks.core.arrays import Array
from wilks.errors import WilksError, is_whole

USUAL_FOLDS = 5


def shuffled(columns: list[Array], seed: int) -> Array:
    """A random order of the rows, which is the same however they came and in whatever units.

    Rows are sorted by the columns, the first deciding most, and then permuted.
    """
    order = np.argsort(columns[0])
    # Sorting by every column is slow, and the first few usually leave no tie.
    for count in (1, 2, 4):
        order = np.lexsort(columns[:count][::-1]) if count > 1 else order
        if np.any([np.diff(column[order]) for column in columns[:count]], axis=0).all():
            break
    else:
        order = np.lexsort(columns[::-1])
    return order[np.random.default_rng([seed, 0]).permutation(len(order))]


def assign(
    n: int,
    cluster: Array | None = None,
    folds: Any = None,
    seed: int | np.random.Generator = 0,
    *,
    strata: Array | None = None,
) -> Array:
    """Each row's fold, from 0. A cluster stays whole, and the folds' counts of units differ by one at most.

    ``strata`` has a label for each unit, and the units of each label are spread evenly too.
    """
    unit = np.arange(n) if cluster is None else np.unique(cluster, return_inverse=True)[1]
    units = int(unit.max()) + 1
    folds = min(USUAL_FOLDS, units) if folds is None else folds
    if not is_whole(folds, 2, units):
        kind = "rows" if cluster is None else "clusters"
        raise WilksError(f"folds= takes a whole number from 2 to the number of {kind}, {units:,}; got {folds!r}.")
    rng = seed if isinstance(seed, np.random.Generator) else np.random.default_rng([seed, 1])
    turn = rng.permutation(units)
    if strata is not None:
        turn[np.argsort(strata * units + turn)] = np.arange(units)
    return (turn % folds)[unit]

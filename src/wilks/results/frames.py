"""Results as pandas objects, labelled as the user's parameters and rows are. pandas loads on first use."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from wilks.core.arrays import Array
from wilks.inference.sampling import Sampling

if TYPE_CHECKING:
    import pandas as pd


@functools.lru_cache(maxsize=64)
def _index(names: tuple[str, ...]) -> pd.Index:
    import pandas as pd

    return pd.Index(names)


def by_name(names: tuple[str, ...]) -> pd.Index:
    """An index of parameters. Making one from text costs as much as a step of a small fit, so they are kept."""
    return _index(names).view()


def by_row(sampling: Sampling) -> Any:
    """The labels of the rows that were fitted."""
    positions, labels, _ = sampling.row_names
    return positions if labels is None else labels if positions is None else labels[positions]


def by_unit(sampling: Sampling) -> Any:
    """The labels of the clusters, or without any, of the rows."""
    return by_row(sampling) if sampling.cluster is None else list(sampling.cluster_names)


def series(values: Array, index: Any, name: str) -> pd.Series:
    """A series that takes over ``values``."""
    import pandas as pd

    return pd.Series(values, index, name=name, copy=False)


def frame(columns: Mapping[str, Any], index: Any) -> pd.DataFrame:
    """A table from its columns."""
    import pandas as pd

    return pd.DataFrame(columns, index=index)

"""Histograms from NumPy, boost-histogram, hist or uproot."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from wilks.core.arrays import Array
from wilks.errors import WilksError, counted


class Histogram(NamedTuple):
    """Checked bins."""

    counts: Array
    edges: Array
    #: Each bin's sum of squared weights, if its events were weighted.
    variances: Array | None
    #: Whether the last bin includes its upper edge, as NumPy's does.
    closed: bool

    def bin(self, k: Any) -> str:
        """A bin as messages name it."""
        return f"bin {k + 1} ({self.edges[k]:g} to {self.edges[k + 1]:g})"


def is_histogram(data: Any) -> bool:
    """Whether the data are a histogram object, or arrays in a tuple, which can only be meant as one."""
    if isinstance(data, Histogram):
        return True
    if isinstance(data, tuple | list):
        return 2 <= len(data) <= 3 and np.ndim(data[0]) > 0 and (isinstance(data, tuple) or len(data[0]) > 1)
    return hasattr(data, "axes") and hasattr(data, "variances")


def read_histogram(data: Any, *, whole: bool = True) -> Histogram:
    """From ``(counts, edges)``, ``(sums, edges, variances)`` or an object. Flow bins are left out."""
    if isinstance(data, Histogram):
        return data
    closed = isinstance(data, tuple | list)
    if not closed:
        data = _arrays(data)
    try:
        counts, edges, *rest = (np.array(values, float) for values in data)
    except (TypeError, ValueError):
        raise WilksError("A histogram's counts and edges must be arrays of numbers.") from None
    if counts.ndim != 1 or edges.shape != (len(counts) + 1,) or not len(counts):
        raise WilksError(
            f"A histogram is (counts, edges), with one more edge than counts, but the shapes are {counts.shape} and "
            f"{edges.shape}. Give the bins' edges, not their centres. For censored values, use dist.Censored."
        )
    if not (edges[1:] > edges[:-1]).all():
        raise WilksError(f"A histogram's edges must rise, but edge {(edges[1:] > edges[:-1]).argmin() + 2} does not.")
    variances = rest[0] if rest else None
    if variances is not None and variances.shape != counts.shape:
        raise WilksError(f"The histogram has {counted(len(counts), 'bin')}, but variances of shape {variances.shape}.")
    found = Histogram(counts, edges, None if np.array_equal(variances, counts) else variances, closed)  # type: ignore[arg-type]

    def require(good: Array, rule: str, values: Array, remedy: str) -> None:
        if not good.all():
            k = good.argmin()
            raise WilksError(
                f"A histogram's {rule}, but that fails in {counted((~good).sum(), 'bin')}, first {found.bin(k)} with "
                f"{values[k]:g}. {remedy}"
            )

    require(np.isfinite(counts), "counts must be finite", counts, "Correct them.")
    if found.variances is None:
        require(counts >= 0, "counts cannot be negative", counts, "Fit the counts before any subtraction.")
    else:
        good = np.isfinite(found.variances) & (found.variances >= 0) & ((found.variances > 0) | (counts == 0))
        require(good, "variances must be positive", found.variances, "Give each bin's sum of squared weights.")
    if variances is None and whole:
        remedy = "Leave out density=True. For weighted events, give (sums, edges, sums of squared weights)."
        require(counts == np.round(counts), "counts must be whole numbers", counts, remedy)
    return found


def _arrays(histogram: Any) -> list[Any]:
    axes, kind = histogram.axes, getattr(histogram.kind, "value", histogram.kind)
    if len(axes) != 1 or kind != "COUNT" or not np.ndim(axes[0][0]) + axes[0].traits.discrete:
        raise WilksError("Only a histogram of counts along one axis can be fitted. Project it onto one first.")
    axis = axes[0]
    if axis.traits.discrete:
        labels = np.array(list(axis))
        if labels.dtype.kind != "i" or (np.diff(labels) != 1).any():
            raise WilksError("A histogram of categories has no distribution along its axis. Use a numeric axis.")
        edges = np.r_[labels, labels[-1] + 1]
    else:
        edges = axis.edges() if callable(axis.edges) else axis.edges
    if (variances := histogram.variances()) is None:
        raise WilksError(
            "The histogram was weighted or scaled, and has lost its variances. Fill it with Weight storage."
        )
    return [histogram.values(), edges, variances]

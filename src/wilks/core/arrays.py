"""Array types, and passes over rows in blocks that fit the cache."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from wilks.core.settings import cores, serial_blas

Array = NDArray[Any]
Rows = slice | Array
Item = TypeVar("Item")
Merge = Callable[[Sequence[Any], Sequence[Any]], list[Any]]

EPS = float(np.finfo(float).eps)
TINY = 1e-300
BLOCK = 8192
GOLDEN = 0.6180339887498949
# Blocks are added in this many fixed runs, so the number of threads cannot change a sum's rounding.
_RUNS = 12


def blocks(n: int, size: int = BLOCK) -> list[slice]:
    """Cut ``range(n)`` into consecutive slices of at most ``size``."""
    size = max(size, 1)
    return [slice(first, min(first + size, n)) for first in range(0, n, size)]


# Once glibc has freed a block this large, it recycles smaller ones instead of mapping fresh pages for each
# temporary array, which would cost more than the arithmetic. The block itself is never touched.
np.empty(2_000_000)


def frozen(values: Any, dtype: Any = None) -> Array:
    """A read-only copy, aligned so that compiled code can use it in place."""
    values = np.asarray(values)
    dtype = np.dtype(dtype or values.dtype)
    if values.ndim != 1 or dtype.kind != "f":
        copy = owner = np.array(values, dtype)
    else:
        owner = np.empty(len(values) + 8, dtype)
        copy = owner[-owner.ctypes.data % 64 // dtype.itemsize :][: len(values)]
        copy[:] = values
    copy.flags.writeable = owner.flags.writeable = False
    return copy


def added(first: Sequence[Any], second: Sequence[Any]) -> list[Any]:
    """Two tuples added entry by entry."""
    return [a + b for a, b in zip(first, second)]


def stacked(tiles: Sequence[Sequence[Array]]) -> list[Array]:
    """Results for consecutive parts of a batch, joined entry by entry."""
    return list(tiles[0]) if len(tiles) == 1 else [np.concatenate(parts) for parts in zip(*tiles)]


def tiled(work: Callable[[slice], Sequence[Array]], parts: Sequence[slice], *, threads: bool) -> list[Array]:
    """The same, from a function of each part. ``threads`` must be false inside a threaded pass."""
    return stacked(total(lambda part: [work(part)], parts, threads=threads and len(parts) >= 8, merge=_chained))


def _chained(first: Sequence[Any], second: Sequence[Any]) -> list[Any]:
    return [*first, *second]


def total(
    work: Callable[[Item], Sequence[Any]], items: Sequence[Item], *, threads: bool = True, merge: Merge = added
) -> list[Any]:
    """Add up the tuples that ``work`` returns for each item."""

    def add(step: Callable[[Any], Sequence[Any]], run: Sequence[Any]) -> list[Any]:
        with np.errstate(all="ignore"):
            sums = list(step(run[0]))
            for item in run[1:]:
                sums = merge(sums, step(item))
        return sums

    if len(items) == 1:
        return list(work(items[0]))
    if len(items) < 4 or not threads:
        return add(work, items)
    runs = [items[run] for run in blocks(len(items), -(-len(items) // _RUNS))]
    count = min(len(runs), cores())
    with serial_blas(), ThreadPoolExecutor(count) as pool:
        return add(lambda sums: sums, list((pool.map if count > 1 else map)(lambda run: add(work, run), runs)))


def spaced_rows(n: int, count: int) -> Array:
    """About ``count`` rows spread over ``range(n)`` by the golden ratio, which no periodic layout matches."""
    stride = n // count
    turns = np.arange(count)
    return turns * stride + (turns * GOLDEN % 1 * stride).astype(int)


def all_finite(values: Array) -> bool:
    """Whether no value is NaN or infinite, in one quick pass where none is huge."""
    with np.errstate(all="ignore"):
        return bool(np.isfinite(values.sum()) or np.isfinite(values).all())


def diagonal(matrices: Array) -> Array:
    """The diagonal of a matrix, or of each in a stack."""
    return matrices.diagonal(0, -2, -1)


def outer_rows(vectors: Array) -> Array:
    """Each row's products with itself, as (m, r²). A quartic form in the row is a quadratic one in these."""
    return (vectors[:, :, None] * vectors[:, None, :]).reshape(len(vectors), -1)


def triangular(matrices: Array) -> Array:
    """The R of a matrix's QR decomposition, or of each in a stack."""
    return np.asarray(np.linalg.qr(matrices, mode="r"))


def nonzero(scale: Array) -> Array:
    """``scale`` with ones in place of zeros, fit to divide by."""
    return np.where(scale > 0, scale, 1.0)

"""Array types, and passes over rows in blocks that fit the cache."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Rows = slice | Array
Item = TypeVar("Item")
Merge = Callable[[Sequence[Any], Sequence[Any]], list[Any]]

EPS = float(np.finfo(float).eps)
TINY = 1e-300
BLOCK = 8192
# Blocks are added in this many fixed runs, so the number of threads cannot change a sum's rounding.
_RUNS = 12


def blocks(n: int, size: int = BLOCK) -> list[slice]:
    """Cut ``range(n)`` into consecutive slices of at most ``size``."""
    size = max(size, 1)
    return [slice(first, min(first + size, n)) for first in range(0, n, size)]


def added(first: Sequence[Any], second: Sequence[Any]) -> list[Any]:
    """Two tuples added entry by entry."""
    return [a + b for a, b in zip(first, second)]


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
    with ThreadPoolExecutor(min(len(runs), _cores())) as pool:
        return add(lambda sums: sums, list(pool.map(lambda run: add(work, run), runs)))


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def spaced_rows(n: int, count: int) -> Array:
    """About ``count`` rows spread over ``range(n)`` by the golden ratio, which no periodic layout matches."""
    stride = n // count
    turns = np.arange(count)
    return turns * stride + (turns * 0.6180339887498949 % 1 * stride).astype(int)


def diagonal(matrices: Array) -> Array:
    """The diagonal of a matrix, or of each in a stack."""
    return matrices.diagonal(0, -2, -1)


def nonzero(scale: Array) -> Array:
    """``scale`` with ones in place of zeros, fit to divide by."""
    return np.where(scale > 0, scale, 1.0)

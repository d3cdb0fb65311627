"""The design matrix as an operator. A large one is read from the user's columns, a block at a time."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from wilks.core.arrays import BLOCK, Array, Rows, blocks, nonzero, total
from wilks.errors import WilksError

# Up to this many numbers a design keeps its own copy.
_KEPT_CELLS = 4_000_000
_BLOCK_CELLS = 450_000


class Block(NamedTuple):
    """Some rows of X: its dense columns, then its sparse ones."""

    dense: Array  # (d, m)
    sparse: Any = None  # a SciPy CSR array, (m, s)

    def times(self, theta: Array) -> Array:
        """``X θ`` for each row of ``theta``, as (B, m)."""
        if self.sparse is None:
            return theta @ self.dense
        d = len(self.dense)
        return theta[:, :d] @ self.dense + (self.sparse @ theta[:, d:].T).T

    def back(self, values: Array) -> Array:
        """``X' v`` for each row of ``values``, as (B, p)."""
        dense = values @ self.dense.T
        return dense if self.sparse is None else np.hstack([dense, values @ self.sparse])

    def gram(self, weights: Array) -> Array:
        """``X' diag(w) X`` for each row of ``weights``, as (B, p, p)."""
        d, m = self.dense.shape
        if self.sparse is None and len(weights) > d and d * d * m < _KEPT_CELLS / 2:
            return (weights @ (self.dense[:, None] * self.dense).reshape(d * d, m).T).reshape(-1, d, d)
        return np.array([self._gram(w) for w in weights])

    def _gram(self, weights: Array) -> Array:
        least = weights.min()
        if least == weights.max():
            dense = least * (self.dense @ self.dense.T)
        elif least >= 0:
            # A product with its own transpose takes BLAS half the time.
            half = self.dense * np.sqrt(weights)
            dense = half @ half.T
        else:
            dense = (self.dense * weights) @ self.dense.T
        if self.sparse is None:
            return dense
        scaled = self.sparse.multiply(weights[:, None]).tocsr()
        mixed = self.dense @ scaled
        return np.block([[dense, mixed], [mixed.T, (self.sparse.T @ scaled).toarray()]])

    def quadratic(self, matrix: Array) -> Array:
        """``xᵢ' M xᵢ`` for each row, for a symmetric M."""
        d = len(self.dense)
        forms = np.einsum("jm,jm->m", matrix[:d, :d] @ self.dense, self.dense)
        if self.sparse is None:
            return forms
        forms += 2 * np.einsum("mj,jm->m", self.sparse @ matrix[d:, :d], self.dense)
        return forms + self.sparse.multiply(self.sparse @ matrix[d:, d:]).sum(1)

    def full(self) -> Array:
        """Every column, dense, as (p, m)."""
        return self.dense if self.sparse is None else np.vstack([self.dense, self.sparse.toarray().T])


class Design:
    """The columns ``column - centre``, followed by those of a sparse matrix."""

    def __init__(self, n: int, columns: Sequence[Array] | Array, centre: Array | None, sparse: Any = None) -> None:
        """Without a ``centre``, ``columns`` is a (d, n) array that the design now owns."""
        self.n, self.sparse = n, sparse
        self.p = len(columns) + (0 if sparse is None else sparse.shape[1])
        self.blocks = blocks(n, min(max(_BLOCK_CELLS // max(len(columns), 1), 1024), 4 * BLOCK, max(BLOCK, n // 12)))
        self._kept: Array | None = None
        if centre is None:
            self._kept = np.asarray(columns)
        elif n * len(columns) <= _KEPT_CELLS:
            self._kept = np.array(columns, float).reshape(-1, n)
            self._kept -= centre[:, None]
        else:
            self.centre, self._runs = centre, _runs(list(columns))
            self._checksums: dict[tuple[int, int], int] = {}

    @classmethod
    def of(cls, columns: Array, sparse: Any = None) -> Design:
        """A design that owns this (d, n) array."""
        return cls(columns.shape[1], columns, None, sparse)

    def block(self, rows: Rows) -> Block:
        """Some of the rows. The caller must not write to them."""
        sparse = None if self.sparse is None else self.sparse[rows]
        if self._kept is not None:
            return Block(self._kept[:, rows], sparse)
        dense = self._gather(rows)
        if isinstance(rows, slice):
            # Intervals are computed on demand, and these columns still belong to the user.
            checksum = int(dense.view(np.int64).sum())
            if self._checksums.setdefault((rows.start, rows.stop), checksum) != checksum:
                raise WilksError("The table has changed since it was fitted. Fit it again, or fit a copy.")
        return Block(dense, sparse)

    def times(self, theta: Array) -> Array:
        """``X θ`` for one θ."""
        if self._kept is not None:
            return Block(self._kept, self.sparse).times(theta[None])[0]
        return np.concatenate(total(lambda rows: [[self.block(rows).times(theta[None])[0]]], self.blocks)[0])

    def back(self, values: Array) -> Array:
        """``X' v`` for each row of ``values``."""
        if self._kept is not None:
            return Block(self._kept, self.sparse).back(values)
        return total(lambda rows: [self.block(rows).back(values[:, rows])], self.blocks)[0]

    def gram(self, weights: Array | None = None) -> Array:
        """``X' diag(w) X``."""

        def part(rows: slice) -> list[Array]:
            w = np.ones(rows.stop - rows.start) if weights is None else weights[rows]
            return [self.block(rows).gram(w[None])[0]]

        with np.errstate(all="ignore"):
            return total(part, self.blocks)[0]

    def leverage(self, weights: Array | None = None) -> Array:
        """``xᵢ'(X' diag(w) X)⁻¹xᵢ`` for each row."""
        size = np.outer(*[np.sqrt(nonzero((gram := self.gram(weights)).diagonal()))] * 2)
        inverse = np.linalg.pinv(gram / size, hermitian=True) / size
        return np.concatenate([self.block(rows).quadratic(inverse) for rows in self.blocks])

    def sketch(self, weights: Array) -> Array:
        """``gram``, or something close to it that is quicker."""
        return self.gram(weights)

    def subset(self, rows: Array) -> Design:
        """A design of some of the rows."""
        return Design.of(*self.block(rows))

    def _gather(self, rows: Rows) -> Array:
        dense = np.empty((len(self.centre), rows.stop - rows.start if isinstance(rows, slice) else len(rows)))
        first = 0
        for run in self._runs:
            places = slice(first, first := first + len(run))
            np.subtract(run[:, rows], self.centre[places, None], out=dense[places])
        return dense


def _runs(columns: Sequence[Array]) -> list[Array]:
    """Consecutive columns that lie evenly spaced in one array, as a table's often do, as two-dimensional views."""
    runs: list[list[Array]] = []
    for column in columns:
        run = runs[-1] if runs else []
        alike = (
            run
            and column.base is not None
            and column.base is run[0].base
            and (column.dtype, column.strides) == (run[0].dtype, run[0].strides)
        )
        if alike and (len(run) == 1 or _distance(run[-1], column) == _distance(run[0], run[1])):
            run.append(column)
        else:
            runs.append([column])
    return [
        as_strided(run[0], (len(run), len(run[0])), (_distance(*run[:2]), *run[0].strides), writeable=False)
        if len(run) > 1
        else run[0][None]
        for run in runs
    ]


def _distance(first: Array, second: Array) -> int:
    return second.ctypes.data - first.ctypes.data

"""The design matrix as an operator. A large one is read from the user's columns, a block at a time."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from wilks.core.arrays import BLOCK, Array, Rows, blocks
from wilks.errors import WilksError

# Up to this many numbers a design keeps its own copy.
_KEPT_CELLS = 4_000_000
_BLOCK_CELLS = 1_000_000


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
        if self.sparse is None and len(weights) > d and d * d * m < 2 * _BLOCK_CELLS:
            return (weights @ (self.dense[:, None] * self.dense).reshape(d * d, m).T).reshape(-1, d, d)
        return np.array([self._gram(w) for w in weights])

    def _gram(self, weights: Array) -> Array:
        if weights.min() >= 0:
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

    def __init__(self, n: int, columns: Sequence[Array] | Array, centre: Array, sparse: Any = None) -> None:
        self.n, self.columns, self.centre, self.sparse = n, columns, centre, sparse
        self.p = len(columns) + (0 if sparse is None else sparse.shape[1])
        self.blocks = blocks(n, int(np.clip(_BLOCK_CELLS // max(len(columns), 1), 1024, BLOCK)))
        self._checksums: dict[int, float] = {}
        self._kept: Array | None = None
        if n * len(columns) <= _KEPT_CELLS:
            self._kept = self.columns = self._gather(slice(0, n))
            self.centre = np.zeros(len(columns))

    @classmethod
    def of(cls, columns: Array, sparse: Any = None) -> Design:
        """A design that owns this (d, n) array."""
        design = cls(columns.shape[1], columns, np.zeros(len(columns)), sparse)
        design._kept = columns
        return design

    def block(self, rows: Rows) -> Block:
        """Some of the rows. The caller must not write to them."""
        sparse = None if self.sparse is None else self.sparse[rows]
        if self._kept is not None:
            return Block(self._kept[:, rows], sparse)
        dense = self._gather(rows)
        # Intervals are computed on demand, and these columns still belong to the user.
        if (
            isinstance(rows, slice)
            and self._checksums.setdefault(rows.start + rows.stop * self.n, s := np.vdot(dense, dense)) != s
        ):
            raise WilksError("The table has changed since it was fitted. Fit it again, or fit a copy.")
        return Block(dense, sparse)

    def subset(self, rows: Array) -> Design:
        """A design of some of the rows."""
        return Design.of(*self.block(rows))

    def _gather(self, rows: Rows) -> Array:
        dense = np.empty((len(self.columns), rows.stop - rows.start if isinstance(rows, slice) else len(rows)))
        for column, centre, target in zip(self.columns, self.centre, dense):
            np.subtract(column[rows], centre, out=target)
        return dense

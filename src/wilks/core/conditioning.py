"""Turning raw columns into a design that has full rank and is well conditioned.

Solvers and sandwiches then work at full precision whatever the columns' units and origins, and one
matrix maps their results back to the user's coefficients.
"""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from wilks.core.arrays import BLOCK, Array, blocks, nonzero, spaced_rows, triangular
from wilks.core.design import Design

# Above this smallest eigenvalue of the columns' correlations, normal equations keep 10 digits or more.
_WELL_CONDITIONED = 1e-5
# A column is collinear if what is left of it could be the rounding of data saved with 15 digits.
_COLLINEAR = 1e-13
# The same for the indicators of a large factor, whose rank comes from their Gram matrix.
_COLLINEAR_SPARSE = 1e-10


class Conditioned(NamedTuple):
    """A design Z with ``X (basis @ θ) = Z θ``."""

    design: Design
    basis: Array  # (columns of X, columns of Z); a dropped column has a row of zeros
    #: For each dropped column, the weights of the others that add up to it.
    collinear: dict[int, Array]
    #: What `condition` took from each dense column, if that was all it did. None if the columns were rotated.
    centre: Array | None = None


def condition(n: int, columns: Sequence[Array], sparse: Any = None) -> Conditioned:
    """Condition the dense ``columns`` and, after them, those of ``sparse``. Later columns drop first."""
    basis = np.eye(len(columns))
    centre = np.zeros(len(columns))
    if len(columns) and columns[0][0] == 1 and (columns[0] == 1).all():
        sample = spaced_rows(n, min(n, 512))
        centre[1:] = [column[sample].mean() for column in columns[1:]]
        basis[0] -= centre
    design, d = Design(n, columns, centre, sparse), len(columns)
    # If some of the rows have full rank, so have all.
    if sparse is None and n > 16 * BLOCK and _is_benign(design.subset(spaced_rows(n, BLOCK)).gram(), BLOCK, centre):
        return Conditioned(design, basis, {}, centre)
    gram = design.gram()
    size = np.sqrt(gram.diagonal()[:d])
    collinear: dict[int, Array] = {}
    centred = not d or _is_benign(gram[:d, :d], n, centre)
    if not centred:
        rotated, basis, collinear = orthonormal(n, columns)
        design = Design.of(rotated, sparse)
        gram = gram if sparse is None else design.gram()
    if sparse is not None:
        kept, basis, collinear = with_sparse(gram, basis, collinear, size)
        design.sparse, design.p = sparse[:, kept], basis.shape[1]
    return Conditioned(design, basis, collinear, centre if centred else None)


def with_sparse(
    gram: Array, basis: Array, collinear: dict[int, Array], size: Array
) -> tuple[Array, Array, dict[int, Array]]:
    """Which sparse columns to keep after dense ones of this ``basis`` and ``size``, and the basis of them all."""
    (d, rank), s = basis.shape, len(gram) - basis.shape[1]
    basis = np.block([[basis, np.zeros((d, s))], [np.zeros((s, rank)), np.eye(s)]])
    collinear = {j: np.pad(weights, (0, s)) for j, weights in collinear.items()}
    kept, combinations = independent_in_gram(gram)
    for j, weights in combinations.items():
        collinear[j - rank + d] = _involved(basis @ weights, np.r_[size, np.sqrt(gram.diagonal()[rank:])])
    return kept[rank:], basis[:, kept], collinear


def _is_benign(gram: Array, n: int, centre: Array) -> bool:
    size = np.sqrt(gram.diagonal())
    if not (np.isfinite(gram).all() and (size > 100 * _COLLINEAR * np.sqrt(n) * np.abs(centre)).all()):
        return False
    return bool(np.linalg.eigvalsh(gram / size / size[:, None])[0] > _WELL_CONDITIONED)


def binary_units(columns: Sequence[Array]) -> Array:
    """Factors that bring each column to about 1. Powers of two scale without rounding."""
    return np.exp2(-np.ceil(np.log2(nonzero(np.array([np.abs(column).max() for column in columns])))))


def orthonormal(n: int, columns: Sequence[Array]) -> tuple[Array, Array, dict[int, Array]]:
    """QR by blocks. Returns the orthonormal columns, the map from them to coefficients, and what was dropped."""
    scale = binary_units(columns)

    def block(rows: slice) -> Array:
        return np.array([column[rows] for column in columns]) * scale[:, None]

    factor = np.zeros((len(columns), len(columns)))
    for rows in blocks(n):
        factor = triangular(np.vstack([factor, block(rows).T]))

    size = np.linalg.norm(factor, axis=0)
    kept, collinear = list(range(len(columns))), {}
    position = 0
    while position < len(kept):
        weights = np.linalg.solve(factor[:position, :position], factor[:position, position])
        earlier = size[kept[:position]]
        if abs(factor[position, position]) > _COLLINEAR * (size[kept[position]] + np.abs(weights) @ earlier):
            position += 1
            continue
        dropped, combination = kept.pop(position), np.zeros(len(columns))
        combination[kept[:position]] = _involved(weights, earlier)
        collinear[dropped] = combination * scale / scale[dropped]
        factor = triangular(np.delete(factor, position, axis=1))

    inverse = np.zeros((len(columns), len(kept)))
    inverse[kept] = np.linalg.inv(factor) * np.sqrt(n)
    rotated = np.empty((len(kept), n))
    for rows in blocks(n, BLOCK):
        rotated[:, rows] = exact_product(inverse.T, block(rows))
    return rotated, scale[:, None] * inverse, collinear


def _involved(weights: Array, sizes: Array) -> Array:
    """The weights, less those that are only rounding."""
    shares = np.abs(weights) * sizes
    return weights * (shares > 1e-9 * shares.max(initial=0.0))


def exact_product(left: Array, right: Array) -> Array:
    """``left @ right`` with some 20 more bits than a plain product, for sums that nearly cancel.

    Each factor is split so that the leading parts multiply and add without rounding (Ozaki et al. 2012).
    """
    bits = (52 - left.shape[1].bit_length()) // 2

    def leading(matrix: Array, axis: int) -> Array:
        grid = np.exp2(np.ceil(np.log2(nonzero(np.abs(matrix).max(axis, keepdims=True)))) - bits)
        return np.rint(matrix / grid) * grid

    left_head, right_head = leading(left, 1), leading(right, 0)
    return left_head @ right_head + (left_head @ (right - right_head) + (left - left_head) @ right)


def independent_in_gram(gram: Array) -> tuple[Array, dict[int, Array]]:
    """Cholesky in the given order, skipping each column that the earlier ones explain."""
    from scipy.linalg import solve_triangular

    with contextlib.suppress(np.linalg.LinAlgError):
        if (np.linalg.cholesky(gram).diagonal() ** 2 > _COLLINEAR_SPARSE * gram.diagonal()).all():
            return np.ones(len(gram), bool), {}
    factor, kept, combinations = np.zeros_like(gram), np.zeros(len(gram), bool), {}
    for j in range(len(gram)):
        rest = gram[j, j:] - factor[:j, j] @ factor[:j, j:]
        if rest[0] > _COLLINEAR_SPARSE * gram[j, j]:
            factor[j, j:], kept[j] = rest / np.sqrt(rest[0]), True
        else:
            combinations[j] = np.zeros(len(gram))
            combinations[j][kept] = solve_triangular(factor[kept][:, kept], factor[kept, j])
    return kept, combinations

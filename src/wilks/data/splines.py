"""The columns of ``s(x)`` and ``sieve(x)``.

A spline is kept as its polynomial pieces on the unit interval, with a straight piece beyond each end. Its columns are
centred on the fitted rows, and ``root`` is a matrix G such that ``‖Gβ‖² = ∫ f''²``.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from wilks.core.arrays import Array, all_finite
from wilks.core.piecewise import Pieces
from wilks.data.table import Categories, categories

USUAL_SIZE, MOST_SIZE, MOST_LEVELS = 20, 200, 50
_TAIL = 6
SIEVES = ("spline", "polynomial", "fourier")


class Columns(NamedTuple):
    """Several columns of one term, each with what follows the term's label in its name."""

    suffixes: list[str]
    given: Array | Pieces
    #: How many rows lie beyond those that were fitted.
    outside: int

    @property
    def values(self) -> Array:
        """The columns, as (columns, rows)."""
        return self.given.dense() if isinstance(self.given, Pieces) else self.given


def smooth(
    x: Array,
    k: int | None = None,
    *,
    by: Any = None,
    cyclic: Any = False,
    monotone: str | None = None,
    state: dict[str, Any],
) -> Columns:
    """A penalised spline with ``k`` knots: one for each level of a factor ``by``, or times a numeric one."""
    by = getattr(by, "labels", by) if not isinstance(by, Categories) else by
    by = categories(by) if isinstance(by, np.ndarray) and by.dtype.kind == "b" else by
    learning = "pieces" not in state
    if learning:
        state.update(_learnt(x, k, cyclic, monotone, state.get("size"), centred=not isinstance(by, np.ndarray)))
    pieces, outside = _pieces(x, state), _outside(x, state)
    if by is None:
        if learning:
            state["centre"] = pieces.back(np.full(len(x), 1 / len(x)))
        centred = replace(pieces, table=pieces.table - np.outer([1, 0, 0, 0], state["centre"]))
        return Columns(_numbered(len(state["centre"])), centred, outside)
    values = pieces.dense()
    if not isinstance(by, Categories):
        return Columns(_numbered(len(values)), values * np.asarray(by, float), outside)
    if len(levels := state.setdefault("levels", by.levels)) > MOST_LEVELS:
        raise ValueError(f"by= takes a factor of up to {MOST_LEVELS} levels")
    known = {str(level): code for code, level in enumerate(levels)}
    if unseen := [level for level in by.levels if str(level) not in known]:
        raise ValueError(f"the fit has not seen the level {unseen[0]!r}")
    members = np.array([known[str(level)] for level in by.levels])[by.codes] == np.arange(len(levels))[:, None]
    if learning:
        state["centre"] = members @ values.T / members.sum(1, keepdims=True)
    values = (values - state["centre"][..., None]) * members[:, None]
    suffixes = [f"[{level}]{number}" for level in levels for number in _numbered(values.shape[1])]
    return Columns(suffixes, values.reshape(-1, len(x)), outside)


def sieve(x: Array, basis: str = "spline", size: int | None = None, *, state: dict[str, Any]) -> Columns:
    """``size`` unpenalised functions of x. Without one, the fit tries sizes through ``state``."""
    if "range" not in state:
        if basis not in SIEVES:
            raise ValueError(f"the basis must be one of {', '.join(SIEVES)}")
        distinct, count = _distinct(x), state.get("size") or _size(size, 1) or 1
        most = min(len(distinct) - 1, MOST_SIZE)
        state.update(
            range=[distinct[0], distinct[-1]], size=min(count, most), most=most, free=size is None, basis=basis
        )
        if basis == "spline":
            state.update(pieces=natural(knots := _knots(distinct, state["size"] + 1))[0][..., 1:], knots=knots)
    u, count = np.clip(_unit(x, state), 0, 1), state["size"]
    if basis == "polynomial":
        values = np.polynomial.legendre.legvander(2 * u - 1, count).T[1:]
    elif basis == "fourier":
        # A line, then sines: their sum need not repeat, nor be flat at the ends.
        values = np.vstack([u, np.sin(np.pi * np.arange(1, count)[:, None] * u)])
    else:
        values = _pieces(x, state).dense()
    return Columns(_numbered(count), values - state.setdefault("centre", values.mean(1))[:, None], _outside(x, state))


def _outside(x: Array, state: dict[str, Any]) -> int:
    low, high = state["range"]
    margin = 0.02 * (high - low)  # as far as the next row might well fall
    return 0 if state.get("cyclic") else int(((x < low - margin) | (x > high + margin)).sum())


def _numbered(count: int) -> list[str]:
    return [f"[{number + 1}]" for number in range(count)]


def _size(given: Any, least: int) -> int | None:
    if given is not None and not (isinstance(given, int) and least <= given <= MOST_SIZE):
        raise ValueError(f"its size must be a whole number from {least} to {MOST_SIZE}, and it takes one column only")
    return given


def _finite(x: Array) -> Array:
    if not all_finite(x):
        raise ValueError("its input is not finite in every row")
    return x


def _distinct(x: Array) -> Array:
    ordered = np.sort(_finite(x))
    if len(distinct := ordered[np.r_[True, ordered[1:] > ordered[:-1]]]) < 3:
        raise ValueError(f"a curve needs 3 distinct values, and there are {len(distinct)}. Use the column as it is")
    return distinct


def _knots(distinct: Array, count: int) -> Array:
    ranks = np.linspace(0, len(distinct) - 1, count)
    below = np.minimum(ranks.astype(int), len(distinct) - 2)
    places = distinct[below] + (ranks - below) * (distinct[below + 1] - distinct[below])
    return (places - places[0]) / (places[-1] - places[0])


def _unit(x: Array, state: dict[str, Any]) -> Array:
    low, high = state["range"]
    return (x - low) / (high - low) % 1.0 if state.get("cyclic") else (x - low) / (high - low)


def _learnt(x: Array, k: Any, cyclic: Any, monotone: Any, size: int | None, *, centred: bool) -> dict[str, Any]:
    if monotone not in (None, "increasing", "decreasing") or (monotone and (cyclic or not centred)):
        raise ValueError(
            "monotone= takes 'increasing' or 'decreasing', and goes with neither cyclic= nor a numeric by="
        )
    distinct = _distinct(x)
    if isinstance(cyclic, list):
        low, high = map(float, cyclic)
        if not low < high:
            raise ValueError("cyclic= takes the two ends of one period, such as (0, 24)")
        distinct = np.r_[np.union1d(low, low + (distinct - low) % (high - low)), high]
    most = min(len(distinct), MOST_SIZE)
    knots = _knots(distinct, min(_size(k, 3) or size or max(USUAL_SIZE, round(3 * len(x) ** 0.2)), most))
    if monotone:
        pieces, root = _rising(knots)
        pieces = pieces if monotone == "increasing" else -pieces
    else:
        pieces, root = _diagonalised(*(_periodic if cyclic else natural)(knots), knots, bool(cyclic), centred)
    facts = {"range": [distinct[0], distinct[-1]], "size": len(knots), "most": most, "free": k is None}
    facts["skewed"] = bool(_eased(np.diff(knots)).min() < 0.1)
    return facts | {"knots": knots, "pieces": pieces, "root": root, "cyclic": bool(cyclic), "monotone": bool(monotone)}


def _cubic(values: Array, bends: Array, knots: Array) -> Array:
    """(pieces, 4, columns): powers of the distance from each piece's knot, given f and f'' at the knots."""
    h = np.diff(knots)[:, None]
    slopes = np.diff(values, axis=0) / h - h * (2 * bends[:-1] + bends[1:]) / 6
    inner = np.stack([values[:-1], slopes, bends[:-1] / 2, np.diff(bends, axis=0) / (6 * h)], 1)
    last = slopes[-1] + h[-1] * (bends[-2] + bends[-1]) / 2
    first, beyond = (np.array([[f, slope, 0 * f, 0 * f]]) for f, slope in ((values[0], slopes[0]), (values[-1], last)))
    return np.concatenate([first, inner, beyond])


def _overlaps(h: Array) -> Array:
    """The integrals of products of the hat functions on knots this far apart."""
    return np.diag((np.r_[h, 0] + np.r_[0, h]) / 3) + np.diag(h / 6, 1) + np.diag(h / 6, -1)


def _eased(h: Array) -> Array:
    """Each piece's weight in the penalty: one, unless its knots are many times closer than those of a long tail.

    Otherwise one strength could not suit both. A lone gap or outlier is no tail, so spacings are medians of five.
    """
    usual = np.median(np.lib.stride_tricks.sliding_window_view(np.pad(h, 2, "reflect"), 5), 1)
    return np.minimum(_TAIL * usual / usual.max(), 1.0) ** 3


def natural(knots: Array) -> tuple[Array, Array]:
    """The natural cubic spline through values at the knots, and the root of its roughness."""
    h, values = np.diff(knots), np.eye(len(knots))
    kinks, overlaps = np.diff(np.diff(values, axis=0) / h[:, None], axis=0), _overlaps(h)[1:-1, 1:-1]
    bends = np.pad(np.linalg.solve(overlaps, kinks), ((1, 1), (0, 0)))
    return _cubic(values, bends, knots), np.linalg.cholesky(_overlaps(h * _eased(h))[1:-1, 1:-1]).T @ bends[1:-1]


def _periodic(knots: Array) -> tuple[Array, Array]:
    """The same where the last knot is the first again."""
    h = np.diff(knots)
    values = np.eye(len(h))[np.r_[: len(h), 0]]
    slopes = np.diff(values, axis=0) / h[:, None]
    kinks, overlaps = slopes - np.roll(slopes, 1, 0), values.T @ _overlaps(h) @ values
    bends = values @ np.linalg.solve(overlaps, kinks)
    return _cubic(values, bends, knots), np.linalg.solve(np.linalg.cholesky(overlaps), kinks)


def _diagonalised(pieces: Array, root: Array, knots: Array, cyclic: bool, centred: bool) -> tuple[Array, Array]:
    """Columns from the smoothest to the roughest, so that a huge strength on some cannot swamp the rest."""
    free = [np.ones(pieces.shape[2])] * (not centred) + [knots] * (not cyclic)
    rank = pieces.shape[2] - 2 + cyclic
    _, sizes, axes = np.linalg.svd(root)
    axes = axes[:rank][::-1] * np.where(axes[:rank][::-1] @ np.exp(knots[: axes.shape[1]]) < 0, -1, 1)[:, None]
    return pieces @ np.vstack([*free, axes]).T, np.pad(np.diag(sizes[:rank][::-1]), ((0, 0), (len(free), 0)))


def _rising(knots: Array) -> tuple[Array, Array]:
    """The quadratic spline with given slopes at the knots. It rises wherever they are all positive."""
    h, slopes = np.diff(knots)[:, None], np.eye(len(knots))
    values = np.vstack([0 * knots, np.cumsum(h * (slopes[:-1] + slopes[1:]) / 2, 0)])
    bends = np.pad(np.diff(slopes, axis=0) / h, ((0, 1), (0, 0)))
    inner = np.stack([values, slopes, bends / 2, 0 * bends], 1)
    return np.concatenate([inner[:1] * np.array([1, 1, 0, 0])[:, None], inner]), np.diff(slopes, axis=0) * np.sqrt(
        _eased(h[:, 0])[:, None] / h
    )


def _pieces(x: Array, state: dict[str, Any]) -> Pieces:
    knots, u = state["knots"], _unit(_finite(x), state)
    piece = np.searchsorted(knots, u, "right")
    return Pieces(piece, u - np.r_[0, knots].take(piece), state["pieces"], np.r_[1, np.diff(knots), 1])

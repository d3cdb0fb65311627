"""Class probabilities from adaptively weighted neighbours, blended by their leave-one-out error."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from wilks.core.arrays import Array, blocks
from wilks.structure.adaptive.grid import LAMBDA
from wilks.structure.coordinates import distinct_rows
from wilks.structure.neighbours import closest, suits_tree

#: The numbers of neighbours at each step. Wider neighbourhoods are made of coarser cells.
LADDER = (1, 2, 3, 4, 6, 9, 13, 19, 28, 42, 64)
_POWERS = (1.0, 1.4, 2.0, 3.0, 4.5, 7.0, 12.0)
_CALIBRATIONS = range(2 * len(_POWERS))
_FEWEST_CELLS, _MANY_CELLS, _MOST_HELD_OUT = 48, 2**15, 10_000
_PRIOR_ROWS, _TEMPERATURE = 0.1, 3.0


class Cells(NamedTuple):
    """Groups of nearby rows: their centres, and how many of each class they hold."""

    x: Array
    counts: Array


class Near(NamedTuple):
    """Some points' nearest cells in order, their squared distances, and the class counts that the points may see."""

    which: Array
    squares: Array
    counts: Array


class Voters(NamedTuple):
    """One way of voting, and its part in the blend."""

    cells: Cells
    #: The root of each cell's probabilities after each step, if the weights adapt.
    history: Array | None
    #: The weight of each (step, calibration).
    shares: Array

    @property
    def reach(self) -> int:
        """The most neighbours that it uses."""
        return LADDER[np.flatnonzero(self.shares.any(1))[-1]]

    def __call__(self, found: Near) -> Array:
        total = 0.0
        for step, (p, _) in zip(range(LADDER.index(self.reach) + 1), stages(found, self.cells, self.history)):
            if len(which := np.flatnonzero(self.shares[step])):
                total = total + np.tensordot(self.shares[step, which], calibrated(p, self.cells, which), 1)
        return np.asarray(total)


def blend(voters: Sequence[Voters], x: Array) -> Array:
    """The sum of their votes at some points. Those with the same cells share one search for neighbours."""
    votes = []
    for cells in {id(one.cells): one.cells for one in voters}.values():
        same = [one for one in voters if one.cells is cells]
        found = near(cells, x, max(one.reach for one in same))
        votes += [one(found) for one in same]
    return np.asarray(np.sum(votes, 0))


def near(cells: Cells, x: Array, k: int = LADDER[-1], own: tuple[Array, Array] | None = None) -> Near:
    """One cell more than k, which sets the radius. ``own`` has each point's cell and class, to leave its vote out."""
    squares, index = closest(cells.x, x, min(k + 1 + (own is not None), len(cells.x)))
    if own is None:
        return Near(index, squares, cells.counts.take(index, 0))
    # A cell that held only the point itself goes to the end, where it sets the widest radius and has no vote.
    rows, places = np.nonzero(index == own[0][:, None])
    alone = cells.counts.take(own[0][rows], 0).sum(1) == 1
    for place in np.unique(places[alone]):
        some = rows[alone & (places == place)]
        index[some, place:-1], squares[some, place:-1] = index[some, place + 1 :], squares[some, place + 1 :]
        index[some, -1] = own[0][some]
    counts, places = cells.counts.take(index, 0), np.where(alone, -1, places)
    counts[rows, places, own[1][rows]] -= 1
    return Near(index, squares, counts)


def vote(
    found: Near, k: int, prior: Array, roots: Array | None, last: tuple[Array, Array] | None
) -> tuple[Array, Array]:
    """Probabilities from k cells, and the sum of the weights. ``roots`` and ``last`` come from the step before."""
    # Cells as far as the next one get almost no weight, so it does not matter which of several tied ones were found.
    radius = found.squares[:, k, None] * (1 + 1e-6) + 1e-12
    weights = ((radius - found.squares[:, :k]) / (radius - found.squares[:, :1])).astype(np.float32)
    if roots is not None and last is not None:
        # Near equality, KL is four times one less the affinity. Unlike KL, that stays finite at 0 and 1.
        affinity = np.einsum("ikc,ic->ik", roots.take(found.which[:, :k], 0), np.sqrt(last[0]))
        weights *= np.maximum(1 - (4 / LAMBDA) * last[1] * (1 - affinity), 1e-3)
    sums = (weights[:, None] @ found.counts[:, :k])[:, 0]
    size = sums.sum(1, keepdims=True)
    return (sums + _PRIOR_ROWS * prior) / (size + _PRIOR_ROWS), size


def _prior(cells: Cells) -> Array:
    return cells.counts.sum(0) / cells.counts.sum()


def stages(found: Near, cells: Cells, history: Array | None) -> Iterator[tuple[Array, Array]]:
    """The vote at each step that the neighbours reach."""
    last, prior = None, _prior(cells)
    for step, k in enumerate(k for k in LADDER if k < found.which.shape[1]):
        yield (last := vote(found, k, prior, None if history is None else history[step - 1], last))


def _history(cells: Cells) -> Array:
    """Run adaptive weights on the cells themselves."""
    prior, parts = _prior(cells), blocks(len(cells.x), 2**15 // cells.counts.shape[1])
    squares, index = closest(cells.x, cells.x, min(LADDER[-1] + 1, len(cells.x)))
    ladder = [k for k in LADDER if k < index.shape[1]]
    history, size = np.empty((len(ladder), *cells.counts.shape), np.float32), np.empty((len(index), 1), np.float32)
    for step, k in enumerate(ladder):
        for part in parts:
            found = Near(index[part], squares[part], cells.counts.take(index[part, :k], 0))
            last = (history[step - 1, part] ** 2, size[part]) if step else None
            p, size[part] = vote(found, k, prior, history[step - 1], last)
            history[step, part] = np.sqrt(p)
    return history


def calibrated(p: Array, cells: Cells, which: Sequence[int] | Array = _CALIBRATIONS) -> Array:
    """Probabilities sharpened by each power, about equal odds and then about the classes' shares.

    A wide neighbourhood flattens the probabilities, but may still place the boundary best.
    """
    logs, prior = np.log(np.maximum(p.T, 1e-12), order="C"), np.log(np.maximum(_prior(cells), 1e-12))[:, None]
    powers, centred = (np.array(_POWERS * 2, logs.dtype)[which, None, None], np.array(which) >= len(_POWERS))
    sharp = powers * logs - centred[:, None, None] * (powers - 1) * prior
    sharp = np.exp(np.maximum(sharp - sharp.max(1, keepdims=True), -60))
    return (sharp / sharp.sum(1, keepdims=True)).swapaxes(1, 2)


def brier(p: Array, y: Array) -> Array:
    """Each row's squared error."""
    return np.einsum("...ic,...ic->...i", p, p) - 2 * p[..., np.arange(len(y)), y] + 1


def _levels(x: Array, y: Array, classes: int) -> Iterator[tuple[Cells, Array]]:
    """The distinct points, then the leaves of a k-d tree with a quarter as many each time; and each row's cell."""
    points, cell, _ = distinct_rows(x)
    depth = max(int(np.log2(len(points))) - 1, 0)
    order, starts = np.arange(len(points)), np.zeros(1, np.intp)
    for _ in range(depth):
        sizes, inside = np.diff(np.r_[starts, len(points)]), points[order]
        variance = np.add.reduceat(inside**2, starts) - np.add.reduceat(inside, starts) ** 2 / sizes[:, None]
        widest = (variance * (1 + 1e-6 * np.arange(x.shape[1]))).argmax(1).repeat(sizes)
        order = order[np.lexsort((inside[np.arange(len(order)), widest], starts.repeat(sizes)))]
        starts = np.c_[starts, starts + sizes // 2].ravel()
    leaf = np.empty_like(order)
    leaf[order] = np.searchsorted(starts, np.arange(len(order)), "right") - 1
    coarser = [leaf[cell] >> shift for shift in range(0, depth, 2) if len(starts) >> shift >= _FEWEST_CELLS]
    for codes in (cell, *coarser):
        counts = np.bincount(codes * classes + y, minlength=(codes.max() + 1) * classes).reshape(-1, classes)
        centres = np.column_stack([np.bincount(codes, column) for column in x.T]) / counts.sum(1, keepdims=True)
        yield Cells(centres, counts.astype(np.float32)), codes


def trained(x: Array, y: Array, classes: int) -> list[Voters]:
    """The blend, from rows in random order. A rule's share falls exponentially with its leave-one-out error."""

    def losses(cells: Cells, codes: Array, history: Array | None = None, most: int = _MOST_HELD_OUT) -> Array:
        totals = np.zeros((len(LADDER), len(_CALIBRATIONS)))
        for part in blocks(min(len(x), most), 2**14 // classes):
            for step, (p, _) in enumerate(stages(near(cells, x[part], own=(codes[part], y[part])), cells, history)):
                totals[step] += brier(calibrated(p, cells), y[part]).sum(1, dtype=float)
        totals[np.array(LADDER) >= len(cells.x)] = np.inf
        return totals

    levels = list(_levels(x, y, classes))
    if len(x) > _MOST_HELD_OUT:
        # A few rows are enough to rule out the levels that are far too fine or too coarse.
        levels = sorted(levels, key=lambda level: losses(level[0], level[1], None, _MOST_HELD_OUT // 5).min())[:3]
    # Until the end, a rule's shares hold its losses.
    rules = [Voters(cells, None, losses(cells, codes)) for cells, codes in levels]
    # Adapting needs the neighbours of every cell, so it is done for the best two levels where those are quick to find.
    quick = [k for k, (cells, _) in enumerate(levels) if len(cells.x) <= _MANY_CELLS or suits_tree(cells.x)]
    for best in sorted(quick, key=lambda k: rules[k].shares.min())[:2]:
        history = _history(cells := levels[best][0])
        rules.append(Voters(cells, history, losses(*levels[best], history)))
    least = min(rule.shares.min() for rule in rules)
    shares = [np.exp((least - rule.shares) / _TEMPERATURE) for rule in rules]
    shares = [share * (share > 0.02) for share in shares]
    total = sum(share.sum() for share in shares)
    return [rule._replace(shares=share / total) for rule, share in zip(rules, shares) if share.any()]

"""The best subset of each size."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator

import numpy as np

from wilks.core.arrays import Array
from wilks.sparse.sample import Refit, Sample, gram, refit

#: Up to this many candidates every subset is tried, for least squares.
MOST_EXHAUSTIVE = 20
#: The same for other families, which need a fit for each subset that no bound rules out.
MOST_BOUNDED = 12
# A column with less than this share of its sum of squares left adds nothing to the others.
_SPENT = 1e-9


def is_exhaustive(sample: Sample) -> bool:
    """Whether `best_subsets` can try every subset."""
    return (~sample.free).sum() <= (MOST_EXHAUSTIVE if sample.family.quadratic else MOST_BOUNDED)


def best_subsets(sample: Sample) -> Iterator[Refit]:
    """Fits with 0, 1, 2, ... penalised columns: the best if that can be known, or else local optima."""
    if not is_exhaustive(sample):
        return searched(sample)
    return _exhaustive(sample) if sample.family.quadratic else _bounded(sample)


def searched(sample: Sample) -> Iterator[Refit]:
    """Add the best column, then swap one in for one out while that helps. It ends when no column is left to add."""
    moves, fit = _Moves(sample), refit(sample, np.flatnonzero(sample.free))
    while True:
        yield fit
        if len(fit.columns) >= np.count_nonzero(sample.weights):
            return
        if not (added := [refit(sample, columns, fit.eta) for columns in moves.of(fit)[0]]):
            return
        fit = min(added, key=lambda one: one.deviance)
        while fit.finite:
            swapped = [refit(sample, columns, fit.eta) for columns in moves.of(fit)[1]]
            if not (better := [one for one in swapped if one.deviance < fit.deviance * (1 - 1e-9)]):
                break
            fit = min(better, key=lambda one: one.deviance)


class _Moves:
    """The most promising additions and swaps, by the quadratic model of the likelihood at a fit."""

    def __init__(self, sample: Sample) -> None:
        self.sample, self._squares = sample, sample.x**2
        self._products: dict[int, Array] = {}
        self._last: tuple[Refit, tuple[list[Array], list[Array]]] | None = None

    def of(self, fit: Refit) -> tuple[list[Array], list[Array]]:
        if self._last is None or self._last[0] is not fit:
            self._last = fit, self._ranked(fit)
        return self._last[1]

    def _ranked(self, fit: Refit) -> tuple[list[Array], list[Array]]:
        sample, columns, exact = self.sample, fit.columns, self.sample.family.quadratic
        _, r, h = sample.terms(fit.eta)
        h = h * sample.weights
        if not (exact and self._products):
            self._products, self._sizes = {}, self._squares @ h
        new = [j for j in columns if j not in self._products]
        self._products.update(zip(new, (sample.x[new] * h) @ sample.x.T))
        products = np.array([self._products[j] for j in columns]).reshape(len(columns), len(sample.x))
        inverse = np.linalg.inv(gram(sample.x[columns], h))
        slopes = inverse @ products
        left, pulls = self._sizes - (slopes * products).sum(0), sample.x @ (sample.weights * r)

        def gains(pull: Array, rest: Array) -> Array:
            found = np.full(rest.shape, -np.inf)
            np.divide(pull**2, rest, out=found, where=rest > _SPENT * self._sizes + 1e-100)
            found[..., columns] = -np.inf
            return found

        tries, adding = 1 if exact else 3, gains(pulls, left)
        additions = [np.append(columns, j) for j in np.argsort(-adding)[:tries] if adding[j] > -np.inf]
        out = np.flatnonzero(~sample.free[columns])
        b, v = fit.values[out, None], inverse.diagonal()[out, None]
        swapping = gains(pulls + slopes[out] * b / v, left + slopes[out] ** 2 / v)
        gained, lost = swapping.max(1), (b * b / v)[:, 0]
        # The model is only rough for counts, so a swap that it nearly favours is tried too.
        worth = [i for i in np.argsort(lost - gained)[:tries] if gained[i] > lost[i] * (1 if exact else 0.7)]
        return additions, [np.append(np.delete(columns, out[i]), swapping[i].argmax()) for i in worth]


def _exhaustive(sample: Sample) -> Iterator[Refit]:
    """Each column in turn is left out or swept in, which doubles a stack of ever smaller matrices of products."""
    free, rest = np.flatnonzero(sample.free), np.flatnonzero(~sample.free)
    stack = gram(np.vstack([sample.x[free], sample.x[rest], sample.y - sample.offset]), sample.weights)[..., None]
    for turn, size in enumerate(stack.diagonal()[0, :-1].copy()):
        pivot, side, without = stack[0, 0], stack[1:, 0], stack[1:, 1:]
        within = without - side[:, None] * (side / np.where(pivot > _SPENT * size, pivot, np.inf))
        stack = within if turn < len(free) else np.concatenate([without, within], axis=2)
    for masks in _by_size(len(rest)):
        chosen = masks[stack[0, 0, masks].argmin()] >> np.arange(len(rest)) & 1
        yield refit(sample, np.concatenate([free, rest[chosen == 1]]))


@functools.lru_cache(maxsize=1)
def _by_size(count: int) -> list[Array]:
    sizes = np.bitwise_count(np.arange(2**count))
    return [np.flatnonzero(sizes == size) for size in range(count + 1)]


def _bounded(sample: Sample) -> Iterator[Refit]:
    """Branch and bound: no subset of a model fits better than the model does."""
    best, free = list(searched(sample)), np.flatnonzero(sample.free)

    def visit(fit: Refit, fixed: int) -> None:
        """Try the subsets that keep the first ``fixed`` columns."""
        size = len(fit.columns) - len(free)
        if size < len(best) and fit.deviance < best[size].deviance:
            best[size] = fit
        for place in reversed(range(fixed, len(fit.columns))):
            if any(fit.deviance < one.deviance for one in best[place - len(free) : size]):
                visit(refit(sample, np.delete(fit.columns, place), fit.eta if fit.finite else None), place)

    strongest = itertools.chain(*(one.columns for one in best), range(len(sample.x)))
    visit(refit(sample, np.array(list(dict.fromkeys(strongest)), int)), len(free))
    return iter(best)

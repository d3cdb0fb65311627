"""How many directions or terms the data support, by cross-validation that repeats the whole search in each fold."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from wilks.core.arrays import Array
from wilks.inference.folds import assign
from wilks.semiparametric.index.ridge import Fitted, refined, trust, tuned
from wilks.semiparametric.index.sample import Sample
from wilks.semiparametric.index.search import ladder

MOST_DIMENSION = 4
MOST_ROWS = 25_000
#: A larger model must win by this many standard errors to count as shown.
CLEAR = 1.5
#: Gains below this share of the response's variance are those of the basis, not of the model.
_NEGLIGIBLE = 1e-6

Function = Callable[[Array], Array]
#: From z and y, fits of size 1, 2 and so on.
Ladder = Callable[[Array, Array], Iterator[Function]]


def indices(z: Array, y: Array) -> Iterator[Function]:
    """Index models, fitted only as closely as comparing them needs."""
    return (fit.ridge for fit in ladder(z, y, 0.5, 8))


class Validation:
    """Each row's held-out squared error under each size that has been tried. Size 0 is the mean."""

    def __init__(self, sample: Sample, fits: Ladder) -> None:
        self._z, self._y, self._unit = sample.z[:, :MOST_ROWS], sample.y[:MOST_ROWS], sample.units(MOST_ROWS)
        folds = assign(len(self._y), self._unit, None, sample.seed)
        self._held = [folds == k for k in range(folds.max() + 1)]
        self._ladders = self._started(fits)
        self.losses = [self._errors(self._started(_mean))]

    def _started(self, fits: Ladder) -> list[Iterator[Function]]:
        return [fits(self._z[:, ~held], self._y[~held]) for held in self._held]

    def _errors(self, ladders: list[Iterator[Function]]) -> Array:
        errors = np.empty(len(self._y))
        for held, fits in zip(self._held, ladders):
            errors[held] = (self._y[held] - next(fits)(self._z[:, held])) ** 2
        return errors

    def loss(self, size: int) -> Array:
        """The errors of this size."""
        while len(self.losses) <= size:
            self.losses.append(self._errors(self._ladders))
        return self.losses[size]

    def loss_of(self, fits: Ladder) -> Array:
        """The errors of the first fit of another kind."""
        return self._errors(self._started(fits))

    def beats(self, larger: Array, smaller: Array, margin: float) -> bool:
        """Whether the first errors are less, by ``margin`` standard errors of the difference."""
        gains = trust(self._z) * (smaller - larger)
        sums = np.bincount(self._unit, gains - gains.mean())
        return bool(gains.mean() > margin * np.linalg.norm(sums) / len(gains) + _NEGLIGIBLE)

    def chosen(self, most: int, margin: float, patience: int) -> int:
        """The last size to beat the one chosen before it. The search ends after ``patience`` sizes that do not."""
        best = 0
        for size in range(1, most + 1):
            if self.beats(self.loss(size), self.loss(best), margin if best else CLEAR):
                best = size
            elif size >= max(best + patience, 2):
                break
        return best

    def errors(self, scale: float) -> dict[int, float]:
        """The root mean squared error of each size, in the response's units."""
        return {size: scale * float(np.sqrt(loss.mean())) for size, loss in enumerate(self.losses)}


def _mean(_: Array, y: Array) -> Iterator[Function]:
    yield lambda z: np.full(z.shape[1], y.mean())


def for_clusters(sample: Sample, fit: Fitted) -> Fitted:
    """The fit with its link tuned again. Rows that repeat each other would otherwise pass their noise off as shape."""
    if (cluster := sample.rows.sampling.cluster) is None:
        return fit
    scores, codes = sample.z * (fit.weights * fit.residuals), cluster[sample.order]
    overlap = sum((np.bincount(codes, row) ** 2).sum() for row in scores) / ((scores**2).sum() or 1.0)
    # However few the clusters, there must be room for a link that bends.
    start = tuned(sample.z, sample.y, fit.ridge.directions, True, max(min(overlap, sample.n / 30), 1.0))
    return refined(sample.z, sample.y, start, steps=60, tolerance=1e-3, fine=True)


def is_shown(sample: Sample, fits: list[Fitted]) -> bool:
    """Whether the data need the last fit's extra direction. A gain far past what searching noise gives settles it."""
    last, k, cluster = fits[-1], len(fits), sample.rows.sampling.cluster
    before, edf = (fits[-2].residuals, fits[-2].edf) if k > 1 else (sample.y, 1.0)
    gain, spent = float(last.weights @ before**2) - sample.n * last.noise, len(sample.z) + max(last.edf - edf, 0)
    change = before - last.residuals
    scores = last.weights * change * last.residuals
    # The noise where the two fits differ, which may be more than its average.
    local = (scores @ scores) if cluster is None else (np.bincount(cluster[sample.order], scores) ** 2).sum()
    noise = max(last.score, local / (last.weights @ change**2 or 1.0))
    if gain > (40 + 4 * spent) * noise + 100 * _NEGLIGIBLE * sample.n and (k == 1 or gain > sample.n * 0.002):
        return True
    validation = Validation(sample, indices)
    return all(validation.beats(validation.loss(k), validation.loss(j), CLEAR) for j in range(k))

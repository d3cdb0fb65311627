"""A test of the number of states.

The likelihood ratio is not chi-square: under the null the extra state's parameters mean nothing. So it is compared with
its values on series drawn from the smaller model, each put through the same search. Drawing stops once a tenth of the
planned number have reached it, which leaves the p-value valid (Besag and Clifford 1991).
"""

from __future__ import annotations

import contextlib

import numpy as np

from wilks.core.arrays import Array
from wilks.errors import WilksError, counted
from wilks.inference.joint import Test
from wilks.inference.runs import ALONE, spread
from wilks.inference.trials import generators
from wilks.structure.markov.chain import Chain
from wilks.structure.markov.climb import Summit, best
from wilks.structure.markov.series import Series


def states_test(larger: Chain, series: Series, fewer: int, starts: int | None, draws: int, seed: int) -> Test:
    """Test that ``fewer`` states are enough, against the larger chain."""
    smaller = Chain(larger.parts[:fewer], None, None, lone=larger.best_first)

    def ratio(data: Series) -> tuple[float, Summit | None]:
        with np.errstate(all="ignore"):
            null, full = (best(chain, data, starts, seed, rough=True) for chain in (smaller, larger))
        return (max(2 * (full.merit - null.merit), 0.0) if null and full else np.nan), null

    statistic, null = ratio(series)
    if null is None or np.isnan(statistic):
        raise WilksError(f"The data are impossible with {counted(fewer, 'state')}, so there is nothing to test.")
    with np.errstate(all="ignore"):
        named, moves = null.named, smaller.run(series, null.named[None]).moves[0]

    # Ties alone can pass for states, so if the data were rounded then so are the toys.
    x, gap = series.sample.x, series.sample.gap
    tied = x.ndim == 1 and not larger.mixture.discrete and not np.diff(x).all()
    grid = gap if tied and np.allclose((x - x[0]) / gap, np.round((x - x[0]) / gap), rtol=0, atol=0.01) else 0.0

    def toy(rng: np.random.Generator) -> float:
        values = smaller.drawn(named, moves, series.lengths, rng)[1]
        if grid:
            rounded = x[0] + grid * np.round((values - x[0]) / grid)
            values = np.where(smaller.possible(rounded), rounded, values)
        values[~series.seen] = np.nan
        return ratio(Series(values, series.lengths))[0]

    def work(some: slice) -> list[Array]:
        return [np.array([toy(rng) for rng in generators(seed, some)])]

    reached, made, failed, enough = 0, 0, 0, max((draws + 1) // 10, 1)
    with contextlib.closing(spread(work, draws, ALONE, "Toys")) as batches:
        for _, ((value,),) in batches:
            # The search is rough, so a near tie is a tie.
            made, reached, failed = made + 1, reached + (not value < statistic - 0.01), failed + np.isnan(value)
            if reached == enough:
                break
    p = reached / made if reached == enough else (reached + 1) / (made + 1)
    method = f"Parametric bootstrap of the likelihood ratio, which {reached:,} of {counted(made, 'toy')} reached"
    method += f" ({failed:,} failed, and count as reaching it)" * bool(failed)
    promise = "approximate, since the toys use estimated parameters, if the states' distributions are of the right kind"
    hypothesis = f"{counted(fewer, 'state')} against {larger.states}"
    return Test(hypothesis, statistic, (larger.states - fewer, np.inf), p, method, promise)

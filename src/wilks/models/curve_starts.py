"""Start values for a curve that was typed as text.

Parameters in which the curve is linear are solved for. The others are drawn from the sizes that the data suggest, and
the best draws race by Levenberg-Marquardt. Every size moves with the data's units.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from wilks.core.arrays import Array, nonzero

_ROWS, _EXTREME, _DRAWS, _RACERS, _STEPS = 200, 12, 3000, 48, 40
#: From (B, k) parameters to (B, rows) values.
Batch = Callable[[Array], Array]


def some_rows(inputs: Sequence[Array], y: Array) -> Array:
    """Rows spread evenly along the inputs, whatever their order, and the most extreme, which may be a narrow peak."""
    order = np.lexsort([y, *inputs[::-1]])
    extreme = np.argsort(y[order], kind="stable")[np.r_[-_EXTREME:_EXTREME] % len(y)]
    return order[np.union1d(np.linspace(0, len(y) - 1, _ROWS).round().astype(int), extreme)]


def guessed(curve: Batch, inputs: Sequence[Array], y: Array, given: Array, lower: Array, upper: Array) -> Array:
    """A value for each parameter. ``given`` is NaN for those that have none; the others are kept."""
    rng, unknown = np.random.default_rng(0), np.isnan(given)
    with np.errstate(all="ignore"):
        draws = np.where(unknown, _draws(rng, inputs, y, lower, upper), given)
        draws = _solved(curve, y, draws, _linear(curve, draws, unknown), lower, upper)
        racers = draws[np.argsort(_misfit(curve(draws), y), kind="stable")[:_RACERS]]
        racers, misfit = _raced(curve, y, racers, np.flatnonzero(unknown), lower, upper)
    # Of equal fits, prefer positive values (a width enters as its square), then small ones (a phase repeats).
    tied = racers[misfit <= misfit.min() * (1 + 1e-4) + 1e-20 * (y @ y)]
    sizes = np.abs(tied) / nonzero(np.abs(tied).max(0))
    return tied[np.argmin((tied < 0).sum(1) + sizes.mean(1))]


def _draws(rng: np.random.Generator, inputs: Sequence[Array], y: Array, lower: Array, upper: Array) -> Array:
    """A place along an input, a width, a rate, a response or a pure number; or a value between the bounds."""
    shape = (_DRAWS, len(lower))
    x = np.array(inputs)[rng.integers(len(inputs), size=shape), rng.integers(len(y), size=shape)]
    span = rng.choice([np.ptp(values) or 1.0 for values in inputs], shape)
    share, sign = 10 ** rng.uniform(-2, 0.5, shape), rng.choice([1, 1, 1, -1], shape)
    pure = np.where(rng.random(shape) < 0.8, rng.uniform(0.1, 4, shape), 10 ** rng.uniform(-4, 4, shape))
    kinds = [x, x * pure, span * share, sign / (span * share), sign * pure, rng.choice(y, shape) * (0.5 + share / 2)]
    draws = np.choose(rng.choice(len(kinds), shape, p=[0.22, 0.06, 0.2, 0.2, 0.22, 0.1]), kinds)
    within = np.where(np.isfinite(lower), lower + np.abs(draws), upper - np.abs(draws))
    within = np.where(np.isfinite(upper - lower), lower + (upper - lower) * rng.random(shape), within)
    return np.where((draws > lower) & (draws < upper), draws, within)


def _misfit(values: Array, y: Array) -> Array:
    return np.nan_to_num(((values - y) ** 2).sum(-1), nan=np.inf, posinf=np.inf)


def _linear(curve: Batch, draws: Array, unknown: Array) -> Array:
    """Parameters along whose joint changes the curve has no second difference."""
    probes, chosen = draws[:200], np.zeros(len(unknown), bool)
    for k in np.flatnonzero(unknown):
        trial = chosen | (np.arange(len(chosen)) == k)
        low, middle, high = (curve(probes * (1 + side * 0.4 * trial)) for side in (-1, 0, 1))
        bend = np.abs(low + high - 2 * middle) / (np.abs(low) + np.abs(high) + 1e-280)
        if np.isfinite(bend).any() and np.quantile(bend[np.isfinite(bend)], 0.99) < 1e-10:
            chosen = trial
    return np.flatnonzero(chosen)


def _solved(curve: Batch, y: Array, draws: Array, linear: Array, lower: Array, upper: Array) -> Array:
    if not len(linear):
        return draws
    draws = draws.copy()
    draws[:, linear] = 0
    base, size = curve(draws), np.abs(y).max() or 1.0
    columns = np.stack([curve(draws + size * np.eye(len(lower))[k]) - base for k in linear], -1) / size
    draws[:, linear] = _step(columns, y - base, np.full(len(draws), 1e-10))
    return np.clip(draws, lower, upper)


def _step(slopes: Array, residuals: Array, damping: Array) -> Array:
    """Damped least squares for a batch, with columns of equal length."""
    lengths = nonzero(np.linalg.norm(slopes, axis=1))
    scaled = np.nan_to_num(slopes / lengths[:, None], posinf=0, neginf=0).clip(-1, 1)
    gram = scaled.mT @ scaled + damping[:, None, None] * np.eye(slopes.shape[2])
    return np.linalg.solve(gram, scaled.mT @ residuals[..., None])[..., 0] / lengths


def _raced(curve: Batch, y: Array, racers: Array, moved: Array, lower: Array, upper: Array) -> tuple[Array, Array]:
    values, damping, axes = curve(racers), np.full(len(racers), 1e-2), np.eye(len(lower))[moved]
    for _ in range(_STEPS):
        steps = 1e-7 * nonzero(np.abs(racers[:, moved]))
        slopes = np.stack([(curve(racers + h[:, None] * axis) - values).T / h for h, axis in zip(steps.T, axes)]).T
        trial = np.clip(racers + _step(slopes, y - values, damping) @ axes, lower, upper)
        better = _misfit(new := curve(trial), y) < _misfit(values, y)
        racers[better], values[better] = trial[better], new[better]
        damping = np.clip(damping * np.where(better, 0.2, 6.0), 1e-11, 1e6)
    return racers, _misfit(values, y)

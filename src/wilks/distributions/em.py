"""Start values for a sum of distributions: EM from many partitions of the data.

The M step is each part's ``guess``. That is exact for a normal, lognormal, exponential, Poisson or binomial part
with no window. Otherwise it only has to come close, since Newton's method then maximises the likelihood itself.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from wilks.core.arrays import Array
from wilks.distributions.base import Distribution
from wilks.distributions.bumps import Scan
from wilks.distributions.sample import Sample
from wilks.distributions.slots import Role

_STARTS = 30
_KEPT = 6
_STEPS = 30


def expectation(model: Distribution, x: Array, values: Sequence[Any]) -> tuple[Array, Array]:
    """Each part's responsibility for each value, as (K, B, n), and the log density, as (B, n)."""
    each = [np.log(c) + part.log_density(x, *v) for c, (part, v) in zip(values, model.split(values))]
    logs = np.fmax(np.array(np.broadcast_arrays(*each)), -1e300)
    top = logs.max(0)
    heights = np.exp(logs - top)
    whole = heights.sum(0)
    return heights / whole, top + np.log(whole)


def maximisation(model: Distribution, sample: Sample, known: Sequence[Any], responsibilities: Array) -> list[Array]:
    """The values of all slots, each (B, 1), with every width at or above its floor."""
    values = coefficients(model, sample, known, [sample.mean(r) for r in responsibilities])
    for r, (part, given) in zip(responsibilities, model.split(known)):
        for slot, value, found in zip(part.slots.values(), given, part.guessed(sample.weighted(r), given)):
            values.append(
                found if value is not None else np.clip(found, *slot.floored(sample.gap, sample.relative_gap))
            )
    return values


def coefficients(model: Distribution, sample: Sample, known: Sequence[Any], shares: Sequence[Any]) -> list[Array]:
    """Weights or yields in these proportions, beside those that are known."""
    given, total = known[: len(shares)], sample.total if model.counts_events else 1.0
    left = max(total - sum(value or 0.0 for value in given), 0.05 * total)
    free = sum(share + 1e-6 for share, value in zip(shares, given) if value is None)
    return [(share + 1e-6) * left / free if value is None else value + 0 * share for share, value in zip(shares, given)]


def layers(sample: Sample, count: int) -> Array:
    """Responsibilities that give the first part the middle of the data, and each later one more of the tails."""
    distance = np.abs(2 * sample.ranks() - 1) + 0.05 * sample.ranks()
    near = np.exp(-3 * (distance * count - np.arange(0.5, count)[:, None, None]) ** 2)
    return near / near.sum(0)


def starts(model: Distribution, sample: Sample, known: Sequence[Any]) -> Array:
    """Rows of start values, the most promising first."""
    count, shaped = len(model.parts), None in known[len(model.own) :]
    seeds = partitions(sample, count, _STARTS if shaped and count > 1 else 1)
    if shaped and sample.x.ndim == 1 and count > 1:
        seeds = np.concatenate([seeds, _round_bumps(sample, count)], axis=1)
    return _by_em(model, sample, known, seeds)


def _by_em(model: Distribution, sample: Sample, known: Sequence[Any], responsibilities: Array) -> Array:
    """The best distinct fits that EM comes to."""
    batch = replace(sample, weights=sample.weights.repeat(responsibilities.shape[1], 0))
    best, top = np.zeros((len(batch.weights), len(known))), np.full(len(batch.weights), -np.inf)
    steps = _STEPS if all(part.closed_form or not part.slots for part in model.parts.values()) else _STEPS // 4
    going, logs = np.arange(len(top)), np.zeros(batch.weights.shape)
    for step in range(steps):
        values = maximisation(model, batch, known, responsibilities)
        responsibilities, found = expectation(model, sample.x, values)
        gain = sample.count * batch.mean(found)[:, 0] - top[going]
        better = going[gain > 0]
        best[better], logs[better] = np.hstack(values)[gain > 0], found[gain > 0]
        top[better] = sample.count * batch.mean(found)[gain > 0, 0]
        # A run stops once it has settled, or could not catch up with the median one at its present pace.
        onward = (gain > 1e-3) & ((step < 5) | (top[going] + 10 * steps * gain > np.median(top)))
        if not onward.any():
            break
        going, responsibilities = going[onward], responsibilities[:, onward]
        batch = replace(batch, weights=batch.weights[onward])
    merit, kept = top - doubts(model, sample, best), list[int]()
    for k in np.argsort(-merit, kind="stable"):
        apart = (logs[kept] - logs[k]) ** 2 @ sample.weights[0]
        within_reach = steps < _STEPS or model.multivariate or merit[k] > merit.max() - 15 - 0.01 * sample.count
        if not kept or (len(kept) < _KEPT and within_reach and (apart > max(0.2 / sample.count, 2e-4)).all()):
            kept.append(k)
    return _with_empty_parts_widened(model, known, best[kept])


def _with_empty_parts_widened(model: Distribution, known: Sequence[Any], rows: Array) -> Array:
    """A part that took no values copies the whole sample. That is a saddle, which rounding alone would leave."""
    shares, columns = rows[:, : len(model.own)], np.arange(len(known))
    for share, (part, places) in zip(shares.T, model.split(columns)):  # type: ignore[arg-type]
        widths = [k for k, slot in zip(places, part.slots.values()) if slot.role is Role.WIDTH and known[k] is None]
        rows[np.ix_(share < 1e-5 * shares.sum(1), widths)] *= 3
    return rows


def partitions(sample: Sample, count: int, batch: int, seed: int = 0) -> Array:
    """Hard assignments, (K, B, n): slices along the main axis, nested layers, and the cells of scattered seeds."""
    rng, weights, x = np.random.default_rng(seed), sample.weights[0], sample.x.reshape(len(sample.x), -1)
    x = x - weights @ x
    x = x / np.sqrt(weights @ (x * x) + 1e-300)
    axis = np.linalg.eigh(x.T @ (x * weights[:, None]))[1][:, -1]
    along = x @ axis * np.sign(axis[np.abs(axis).argmax()])
    ranks, depths = (_ranks(values, weights) for values in (along, np.vecdot(x, x)))
    labels = [ranks * count, depths * count, count - 1 - np.floor(ranks * count), count - 1 - np.floor(depths * count)]
    while len(labels) < batch:
        if len(labels) % 3 == 0 and sample.x.ndim == 1:
            cuts = np.sort(rng.beta(0.7, 0.7, count - 1))
            labels.append(rng.permutation(count)[np.searchsorted(cuts, ranks if len(labels) % 2 else depths)])
            continue
        # Seeds are drawn in proportion to their distance from those before, which finds small distant groups.
        distances = np.ones((1, len(x)))
        for _ in range(count):
            running = np.cumsum(weights * (distances[1:].min(0) if len(distances) > 1 else 1.0))
            offsets = x - x[np.searchsorted(running, rng.random() * running[-1])]
            distances = np.vstack([distances, np.vecdot(offsets, offsets)])
        labels.append(distances[1:].argmin(0))
    return (np.floor(labels[:batch]) == np.arange(count)[:, None, None]) * 1.0


def _ranks(values: Array, weights: Array) -> Array:
    order, ranks = np.argsort(values, kind="stable"), np.empty(len(values))
    ranks[order] = np.cumsum(weights[order]) - weights[order] / 2
    return np.minimum(ranks, 1 - 1e-12)


def _round_bumps(sample: Sample, count: int) -> Array:
    """Assignments that give the last part one of the bumps, and slice the rest."""
    slices = np.floor(sample.ranks()[0] * (count - 1))
    found = Scan(sample, (sample.x - sample.x[0]) / (sample.x[-1] - sample.x[0])).bumps(4)
    labels = [np.where(np.abs(sample.x - bump.centre) <= 1.5 * bump.sd, count - 1, slices) for bump in found]
    return (np.array(labels) == np.arange(count)[:, None, None]) * 1.0


def _spreads(model: Distribution, sample: Sample, rows: Array) -> tuple[Array, Array, Array]:
    """The share, mean and covariance of the data that each part takes, led by the axes (K, B)."""
    x = sample.x.reshape(len(sample.x), -1)
    weights = expectation(model, sample.x, list(rows.T[..., None]))[0] * sample.weights + 1e-300
    shares = weights.sum(2)
    means = weights @ x / shares[..., None]
    offsets = x - means[..., None, :]
    floor = np.diag(np.atleast_1d(sample.gap) ** 2 / 12)
    return shares, means, (offsets.mT * weights[..., None, :]) @ offsets / shares[..., None, None] + floor


def doubts(model: Distribution, sample: Sample, rows: Array) -> Array:
    """How much log-likelihood each fit may owe to chance, through a narrow part on a few values that lie close.

    Among n values, the tightest such cluster gains about log n, and the log of its narrowness.
    """
    free = [any(not isinstance(slot.value, float) for slot in part.slots.values()) for part in model.parts.values()]
    if model.discrete or len(free) < 2 or not any(free):
        return np.zeros(len(rows))
    shares, _, covariances = _spreads(model, sample, rows)
    pooled = np.nan_to_num((shares[..., None, None] * covariances).sum(0))
    size = np.sqrt(pooled.diagonal(0, 1, 2))[..., None] + 1e-150
    sizes, axes = np.linalg.eigh(pooled / size / size.mT)
    whitener = axes / size / np.sqrt(np.maximum(sizes, 1e-14))[:, None]
    narrowness = np.linalg.eigvalsh(np.nan_to_num(whitener.mT @ covariances @ whitener))[..., 0]
    # On a background a peak is meant to be narrow, so only a handful of events is in doubt.
    peaks = {any(slot.role is Role.CENTRE for slot in part.slots.values()) for part in model.parts.values()}
    few = 5 if model.counts_events or len(peaks) > 1 else 30
    suspect = (narrowness < 0.15**2) & (shares * sample.count < few) & np.array(free)[:, None]
    return (suspect * (np.log(sample.count) - np.log(np.maximum(narrowness, 1e-300))) * size.shape[1]).sum(0)


def ordered(model: Distribution, sample: Sample, values: Array) -> Array:
    """The values with interchangeable parts in rising order of their centres, and then of their widths."""
    blocks = [ordered(part, sample, np.asarray(v)) for part, v in model.split(values)]  # type: ignore[arg-type]
    own = values[: len(model.own)]
    if getattr(model, "repeated", False):
        _, means, covariances = _spreads(model, sample, values[None])
        roles = [slot.role for slot in model.parts["1"].slots.values()]
        centres = np.array(blocks)[:, roles.index(Role.CENTRE)] if roles.count(Role.CENTRE) == 1 else means[:, 0, 0]
        order = np.lexsort([covariances[:, 0, 0, 0], centres])
        own, blocks = own[order], [blocks[k] for k in order]
    return np.concatenate([own, *blocks])

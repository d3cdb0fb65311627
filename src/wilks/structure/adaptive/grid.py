"""Adaptive weights on a regular grid, and the choice of how far they grow."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from wilks.core.arrays import Array

#: About the least at which homogeneous data give the non-adaptive fit.
LAMBDA = 7.0
#: The factor by which a neighbourhood's volume grows in a step.
_GROWTH = 1.6
#: A step looks at most this many strides along an axis, for a series and for an image.
_REACH = {1: 16, 2: 4}
#: The radius, in strides, of the sums that a step samples. Less would leave a ripple.
_SOURCE = {1: 2.4, 2: 1.0}
_PROBE, _TEMPERATURE, _PATIENCE = 0.3, 8.0, 3
#: Whether each run adapts, and whether it compares patches or single values.
_RUNS = ((True, True), (True, False), (False, False))


class Field(NamedTuple):
    """Values with zeros in the gaps, where they are present, and a map to a scale on which the noise has variance 1."""

    y: Array
    present: Array
    steady: Callable[[Array], Array]


class Step(NamedTuple):
    """A radius, the estimate, and the sum of the weights behind each of its values."""

    bandwidth: float
    estimate: Array
    size: Array


def steps(field: Field, largest: float, *, adapt: bool = True, patches: bool = True) -> Iterator[Step]:
    """Weighted means over growing neighbourhoods, with w_ij = (1 - dist²/h²)₊ (1 - N_i KL(θ_i, θ_j)/λ)₊.

    KL is half the squared difference on the steady scale. A wide neighbourhood is sampled at a stride, from the sums of
    an earlier step whose radius was about that stride. So every step costs the same, and every value still counts.
    Arrays may have one leading axis, of several sets of values.
    """
    shape, d = field.present.shape, field.present.ndim
    size = np.broadcast_to(field.present, field.y.shape).astype(field.y.dtype)
    estimate, sources, h, stride = field.y, {1: np.array([field.y, size])}, 1.0, 1
    while h < largest:
        if (h := min(h * _GROWTH ** (1 / d), largest)) > _REACH[d] * stride:
            del sources[stride]
            stride *= 2
        source, sums, mass = sources[stride], sources[stride].copy(), 1.0
        steady, sharpness = field.steady(estimate), size / (2 * LAMBDA)
        for kernel, here, there in _offsets(shape, h, stride):
            mass += 2 * kernel
            if adapt:
                gap = steady[here] - steady[there]
                gap *= gap
            for mine, other in ((here, there), (there, here)):
                weight = _weights(gap * sharpness[mine], kernel, d * patches) if adapt else kernel
                sums[mine] += weight * source[other]
        estimate = np.divide(sums[0], sums[1], out=estimate.copy(), where=sums[1] > 0)
        size = sums[1] * stride**d
        if h >= _SOURCE[d] * (wider := 2 * max(sources)):
            sources[wider] = sums / mass
        yield Step(h, estimate, size)


def _offsets(shape: tuple[int, ...], h: float, stride: int) -> Iterator[tuple[float, tuple, tuple]]:
    """For one of each pair of opposite offsets: its kernel weight, and the two ends of every link along it."""
    reaches = [min(int(h), n - 1) // stride * stride for n in shape]
    for offset in itertools.product(*(range(-reach, reach + 1, stride) for reach in reaches)):
        if offset > (0,) * len(shape) and (kernel := 1 - sum(k * k for k in offset) / h**2) > 0:
            here, there = (
                (..., *(slice(max(0, sign * k), n + min(0, sign * k)) for k, n in zip(offset, shape)))
                for sign in (-1, 1)
            )
            yield kernel, here, there


def _weights(penalty: Array, kernel: float, axes: int) -> Array:
    """A link is as weak as the weakest of those next to it along the last ``axes`` axes. This uses up ``penalty``."""
    for axis in range(axes):
        along = penalty.swapaxes(-1, -1 - axis)
        pairs = np.maximum(along[..., 1:], along[..., :-1])
        if pairs.size:
            np.maximum(pairs[..., 1:], pairs[..., :-1], out=along[..., 1:-1])
            along[..., 0], along[..., -1] = pairs[..., 0], pairs[..., -1]
    penalty *= -kernel
    penalty += kernel
    return np.maximum(penalty, 0, out=penalty)


def blended(field: Field, variance: Array, rng: np.random.Generator, rho: float) -> tuple[Step, float]:
    """The steps of every run, averaged with weights that fall exponentially with Stein's estimate of their error.

    That estimate needs each fit's response to its own data, which a second fit to disturbed data measures. The
    disturbance is like the noise: of this long-run ``variance``, and in a series AR(1) with correlation ``rho``. Also
    returns the share of the weight that went to adaptive steps.
    """
    y, present = field.y, field.present
    signs = rng.choice([-1.0, 1.0], y.shape)
    if rho:
        signs = np.convolve(signs, (1 - rho) * rho ** np.arange(40))[: len(y)]
    probe = (signs * np.sqrt(variance) * present).astype(y.dtype)
    both = field._replace(y=np.array([y, y + _PROBE * probe]))
    unit = _TEMPERATURE * float(np.sum(variance**2 * present) / np.sum(variance * present))
    # The unsmoothed data are the first candidate. Their response to the probe is the probe.
    least = 2 * float(np.sum(probe**2, dtype=float)) / unit
    totals: list[Any] = [1.0, 0.0, 0.0, y.astype(float), np.ones(y.shape)]
    for adapt, patches in _RUNS:
        risks = []
        for h, (estimate, moved), (size, _) in steps(both, 1.5 * max(y.shape), adapt=adapt, patches=patches):
            losses = (y - estimate) ** 2 * present + (2 / _PROBE) * probe * (moved - estimate)
            risks.append(risk := float(losses.sum(dtype=float)) / unit)
            if risk < least + 12:
                old, new = math.exp(min(risk - least, 0)), math.exp(min(least - risk, 0))
                parts: tuple[Any, ...] = (1.0, math.log(h), adapt, estimate, 1 / np.maximum(size, 1))
                totals, least = [old * a + new * b for a, b in zip(totals, parts)], min(least, risk)
            if min(risks[-_PATIENCE:]) > min(risks) + 10:
                break
    _, log_h, share, estimate, inverse = (total / totals[0] for total in totals)
    return Step(math.exp(log_h), estimate, 1 / inverse), share

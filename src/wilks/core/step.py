"""One trust-region step for each of a batch of problems, kept inside their bounds."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from wilks.core.arrays import TINY, Array
from wilks.core.objective import Expansion

# Curvature below this share of the largest is rounding error.
_FLAT_HESSIAN = 1e-14
# A factor comes from a Jacobian of differences, which resolves singular values down to about this share.
_FLAT_FACTOR = 1e-10


class Step(NamedTuple):
    """A proposed move. All lengths are measured after multiplying each coordinate by its scale."""

    move: Array  # (B, p)
    length: Array  # (B,)
    slope: Array  # (B,): the model predicts a gain of slope·t - bend·t²/2 for the share t of the move
    bend: Array  # (B,)
    decrement: Array  # (B,): g'H⁻¹g over the free coordinates; zero at an optimum


def trust_step(at: Expansion, factored: bool, scale: Array, radius: Array, free: Array | None) -> Step:
    """Newton's step where it lies within ``radius``, else the Levenberg-Marquardt step of that length.

    Negative curvature counts by its size, so the step climbs away from a saddle instead of towards it.
    """
    inverse = 1 / scale if free is None else free / scale
    gradient = at.gradient * inverse
    if factored:
        _, singular, axes = np.linalg.svd(at.curvature * inverse[:, None, :], full_matrices=False)
        real = singular > _FLAT_FACTOR * singular[:, :1]
        pull = (axes @ gradient[..., None])[..., 0] * real
        signed = stiffness = np.where(real, singular * singular, 1.0)
    else:
        signed, columns = np.linalg.eigh(at.curvature * inverse[:, None, :] * inverse[:, :, None])
        axes = columns.mT
        pull = (axes @ gradient[..., None])[..., 0]
        stiffness = np.maximum(np.abs(signed), _FLAT_HESSIAN * np.maximum(signed[:, -1:], 1e-6))
        if signed.min() < -1e-4:
            # At a saddle the gradient is zero, so push by a standard error along the direction that rises.
            push = np.sqrt(stiffness * at.unit[:, None]) * (signed < -1e-4)
            stuck = (pull * pull / stiffness).sum(1, keepdims=True) < 1e-6 * at.unit[:, None]
            pull = pull + np.copysign(push, pull) * stuck

    along = pull / stiffness
    decrement = np.vecdot(pull, along)
    length = np.sqrt(np.vecdot(along, along))
    if (length > radius).any():
        along, length = _damped(pull, stiffness, radius)
    move = (along[:, None, :] @ axes)[:, 0] * inverse
    return Step(move, length, np.vecdot(pull, along), np.vecdot(signed * along, along), decrement)


def _damped(pull: Array, stiffness: Array, radius: Array) -> tuple[Array, Array]:
    """Solve ``‖pull / (stiffness + λ)‖ = radius`` for λ ≥ 0, to 10%, by Newton's method on the reciprocal."""
    damping = np.maximum((np.abs(pull) / radius[:, None] - stiffness).max(1), 0.0)
    for _ in range(30):
        shifted = stiffness + damping[:, None]
        along = pull / shifted
        length = np.sqrt(np.vecdot(along, along))
        long = length > 1.1 * radius
        if not long.any():
            break
        direction = along / (length[:, None] + TINY)
        damping = damping + np.where(long, (length / radius - 1) / np.vecdot(direction, direction / shifted), 0)
    return along, length


def bounded_step(
    at: Expansion, factored: bool, scale: Array, radius: Array, theta: Array, lower: Array, upper: Array
) -> Step:
    """``trust_step`` on the coordinates that no bound holds."""
    low, high = theta <= lower, theta >= upper
    if not (low | high).any():
        return trust_step(at, factored, scale, radius, None)
    free = ~((low & (at.gradient <= 0)) | (high & (at.gradient >= 0)))
    while True:
        step = trust_step(at, factored, scale, radius, free)
        outward = (low & (step.move < 0)) | (high & (step.move > 0))
        if not outward.any():
            return step
        free &= ~outward

"""The kernels of densities and local fits."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from wilks.core.arrays import Array
from wilks.errors import unknown


@dataclass(frozen=True)
class Kernel:
    """A symmetric density of u. A bandwidth is the sd of the gaussian, and the half-width of the others."""

    name: str
    #: Beyond this it is zero, or for the gaussian under 1e-15 of its peak.
    reach: float
    #: The integrals of u² K and of K².
    variance: float
    roughness: float
    #: Its value at a distance from 0.
    profile: Callable[[Array], Array] = field(repr=False, compare=False)
    #: A compact kernel is proportional to (1 - |u|^inner)^outer. These are inner and outer.
    powers: tuple[int, int] | None = None

    def __call__(self, u: Any) -> Array:
        """Its value at each u."""
        return self.profile(np.abs(u))

    @property
    def gaussian_width(self) -> float:
        """The bandwidth at which it smooths as much as a gaussian of sd 1 (Marron and Nolan 1988)."""
        return float((self.roughness / self.variance**2 / GAUSSIAN.roughness) ** 0.2)

    @property
    def half_width(self) -> float:
        """That of the Epanechnikov kernel with the same variance."""
        return math.sqrt(5 * self.variance)

    def cdf(self, u: Array) -> Array:
        """Its integral up to each u."""
        from scipy import special

        if self.powers is None:
            return np.asarray(special.ndtr(u))
        inner, outer = self.powers
        tail = special.betainc(outer + 1, 1 / inner, 1 - np.minimum(np.abs(u), 1.0) ** inner) / 2
        return np.where(u > 0, 1 - tail, tail)

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        """Random values that have this density."""
        if self.powers is None:
            return rng.standard_normal(shape)
        inner, outer = self.powers
        return np.asarray(rng.beta(1 / inner, outer + 1, shape) ** (1 / inner) * rng.choice([-1.0, 1.0], shape))

    def __reduce__(self) -> tuple[Callable[[str], Kernel], tuple[str]]:
        return kernel_named, (self.name,)


def _gaussian(distance: Array) -> Array:
    return np.exp(-0.5 * np.minimum(distance, 40.0) ** 2) / math.sqrt(2 * math.pi)


def _compact(name: str, inner: int, outer: int) -> Kernel:
    """The kernel that is proportional to (1 - |u|^inner)^outer from -1 to 1."""

    def integral(power: int, outer: int) -> float:
        return 2 * sum(math.comb(outer, k) * (-1) ** k / (inner * k + power + 1) for k in range(outer + 1))

    area = integral(0, outer)

    def profile(distance: Array) -> Array:
        return ((1 - np.minimum(distance, 1.0) ** inner) ** outer if outer else distance <= 1) / area

    return Kernel(name, 1.0, integral(2, outer) / area, integral(0, 2 * outer) / area**2, profile, (inner, outer))


GAUSSIAN = Kernel("gaussian", 8.5, 1.0, 0.5 / math.sqrt(math.pi), _gaussian)
KERNELS = {
    kernel.name: kernel
    for kernel in (
        GAUSSIAN,
        _compact("epanechnikov", 2, 1),
        _compact("biweight", 2, 2),
        _compact("triweight", 2, 3),
        _compact("tricube", 3, 3),
        _compact("triangular", 1, 1),
        _compact("uniform", 1, 0),
    )
}


def kernel_named(name: str) -> Kernel:
    """The kernel of this name."""
    if not isinstance(name, str) or name not in KERNELS:
        raise unknown("kernel", name, KERNELS)
    return KERNELS[name]

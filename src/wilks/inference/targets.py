"""The quantities that intervals and tests are about, as functions of the solver's coordinates."""

from __future__ import annotations

import abc
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from wilks.core.arrays import Array
from wilks.core.differences import Stencil
from wilks.core.optimum import Optimum


class Targets(abc.ABC):
    """m scalar functions of θ, each with a known range. Row b of ``theta`` goes with target ``which[b]``."""

    lower: Array
    upper: Array

    def __len__(self) -> int:
        return len(self.lower)

    @abc.abstractmethod
    def value(self, theta: Array, which: Array) -> Array:
        """(B,) values."""

    @abc.abstractmethod
    def expand(self, theta: Array, which: Array) -> tuple[Array, Array, Array | None]:
        """Values, (B, p) gradients and (B, p, p) Hessians, or None for these if the targets are linear."""

    @abc.abstractmethod
    def take(self, which: Array) -> Targets:
        """Some of the targets."""

    def at(self, theta: Array) -> tuple[Array, Array]:
        """Every target's value and gradient at one point."""
        return self.expand(np.broadcast_to(theta, (len(self), len(theta))), np.arange(len(self)))[:2]


@dataclass(frozen=True)
class Linear(Targets):
    """``offset + matrix @ θ``: parameters, contrasts, a regression's predictions."""

    offset: Array
    matrix: Array
    lower: Array
    upper: Array

    @classmethod
    def named(cls, optimum: Optimum, indices: Array) -> Linear:
        """Some of the named parameters."""
        named = optimum.parameters
        return cls(named.origin, named.basis, named.lower, named.upper).take(indices)

    @classmethod
    def unbounded(cls, offset: Array, matrix: Array) -> Linear:
        """Targets that can take any value."""
        return cls(offset, matrix, np.full(len(offset), -np.inf), np.full(len(offset), np.inf))

    def value(self, theta: Array, which: Array) -> Array:
        return self.offset[which] + np.vecdot(self.matrix[which], theta)

    def expand(self, theta: Array, which: Array) -> tuple[Array, Array, None]:
        return self.value(theta, which), self.matrix[which], None

    def take(self, which: Array) -> Linear:
        return Linear(self.offset[which], self.matrix[which], self.lower[which], self.upper[which])


@dataclass(frozen=True)
class Derived(Targets):
    """Any functions of some named parameters, differentiated by differences."""

    #: Maps (B, k) arguments and (B,) labels to (B,) values.
    function: Callable[[Array, Array], Array]
    labels: Array
    arguments: Linear
    steps: Array
    lower: Array
    upper: Array

    @classmethod
    def of(cls, function: Callable[[Array, Array], Array], count: int, optimum: Optimum, indices: Array) -> Derived:
        """``count`` functions, labelled from 0, of the named parameters at ``indices``."""
        arguments = Linear.named(optimum, indices)
        size = np.abs(arguments.at(optimum.theta)[0])
        spread = np.linalg.norm(arguments.matrix * optimum.spread, axis=1)
        steps = np.maximum(3e-4 * spread, 1e-10 * size) + 1e-3 * (spread + size == 0)
        return cls(function, np.arange(count), arguments, steps, np.full(count, -np.inf), np.full(count, np.inf))

    def _arguments(self, theta: Array) -> Array:
        return np.clip(
            self.arguments.offset + theta @ self.arguments.matrix.T, self.arguments.lower, self.arguments.upper
        )

    def value(self, theta: Array, which: Array) -> Array:
        return self.function(self._arguments(theta), self.labels[which])

    def expand(self, theta: Array, which: Array) -> tuple[Array, Array, Array]:
        stencil = Stencil.around(self._arguments(theta), self.steps, self.arguments.lower, self.arguments.upper)
        points = stencil.points(2)
        values = self.function(points.reshape(-1, points.shape[2]), np.tile(self.labels[which], len(points)))
        values = values.reshape(len(points), -1, 1)
        gradient, hessian = stencil.derivatives(values[1:] - values[0])
        matrix = self.arguments.matrix
        return (values[0, :, 0], gradient[..., 0].T @ matrix, matrix.T @ hessian[..., 0].transpose(2, 0, 1) @ matrix)

    def take(self, which: Array) -> Derived:
        return Derived(
            self.function, self.labels[which], self.arguments, self.steps, self.lower[which], self.upper[which]
        )

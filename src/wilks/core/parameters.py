"""The link between the parameters that users name and the coordinates that the solver moves."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from wilks.core.arrays import Array


@dataclass(frozen=True)
class Parameters:
    """Named parameters as ``origin + basis @ θ``.

    One map covers every case. A fixed parameter has a zero row in ``basis``; one that was dropped as
    collinear also has the origin NaN. A badly conditioned problem gets a basis that undoes its
    correlations. A parameter with a coordinate to itself can end exactly on its bound.
    """

    names: tuple[str, ...]
    origin: Array  # (k,)
    basis: Array  # (k, p)
    lower: Array  # (k,)
    upper: Array  # (k,)
    #: Those that follow from the others, as the last weight of a mixture does.
    dependent: tuple[int, ...] = ()
    #: How many of the last ones are left out of tables: a family's dispersion, or the coefficients of smooth terms.
    hidden: int = 0
    #: Those that stand for one over what the user knows by their names, so that its infinity is a bound at zero.
    inverted: tuple[int, ...] = ()

    @classmethod
    def unbounded(cls, names: tuple[str, ...], origin: Array, basis: Array) -> Parameters:
        """Parameters that can take any value."""
        return cls(names, origin, basis, np.full(len(names), -np.inf), np.full(len(names), np.inf))

    @property
    def shown_count(self) -> int:
        """How many are not hidden."""
        return len(self.names) - self.hidden

    @property
    def has_dispersion(self) -> bool:
        """Whether the last is a family's dispersion."""
        return bool(self.hidden) and self.names[-1] == "dispersion"

    @property
    def free(self) -> Array:
        """Which named parameters the fit moves."""
        return np.asarray(self.basis.any(axis=1))

    @property
    def own(self) -> Array:
        """Which named parameters go with a coordinate: the free ones, but for those that follow from others."""
        own = self.free
        if self.dependent:
            own[list(self.dependent)] = False
        return own

    def __call__(self, theta: Array) -> Array:
        """The named parameters at one point or a stack of points."""
        return self.origin + theta @ self.basis.T

    def shown(self, values: Array) -> Array:
        """Named parameters, along the last axis, as the user knows them."""
        if not self.inverted:
            return values
        with np.errstate(divide="ignore"):
            return np.where(np.isin(np.arange(len(self.names)), self.inverted), 1 / values, values)

    def stretch(self, values: Array) -> Array:
        """The slope of ``shown`` in each parameter."""
        return np.where(np.isin(np.arange(len(self.names)), self.inverted), -(self.shown(values) ** 2), 1.0)

    def locate(self, values: Array) -> Array:
        """The coordinates at which the named parameters have these values."""
        own = self.own
        return np.linalg.solve(self.basis[own], (values - self.origin)[..., own].T).T

    def rebased(self, shift: Array, basis: Array) -> Parameters:
        """The same parameters in coordinates z, where ``θ = shift + basis @ z``."""
        return replace(self, origin=self(shift), basis=self.basis @ basis)

    def some(self, used: Array) -> tuple[Parameters, Array]:
        """Some of them, in just the coordinates that move those (at least one); and which coordinates these are."""
        moving = np.asarray(self.basis[used].any(0))
        moving[0] |= not moving.any()
        names, basis = tuple(self.names[k] for k in used), self.basis[used][:, moving]
        return Parameters(names, self.origin[used], basis, self.lower[used], self.upper[used]), np.flatnonzero(moving)

    def extended(self, name: str, lower: float, upper: float) -> Parameters:
        """These and a hidden parameter, which has the last coordinate to itself."""
        basis = np.pad(self.basis, ((0, 1), (0, 1)))
        basis[-1, -1] = 1.0
        bounds = np.r_[self.lower, lower], np.r_[self.upper, upper]
        return Parameters((*self.names, name), np.r_[self.origin, 0.0], basis, *bounds, self.dependent, self.hidden + 1)

    def named(self, coordinates: Array) -> list[str]:
        """The names that go with a mask of coordinates, if each goes with one."""
        return [self.names[k] for k in np.flatnonzero(self.own)[coordinates]]

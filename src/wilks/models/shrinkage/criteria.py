"""How good a penalty is, judged on the objective's second-order expansion. For least squares that is exact."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import cast

import numpy as np

from wilks.core.arrays import Array, nonzero
from wilks.core.linear_index import LinearIndex
from wilks.core.objective import Expansion, Objective, weighted
from wilks.core.units import IndexUnits, Units
from wilks.errors import WilksError
from wilks.inference.folds import assign
from wilks.inference.sampling import Sampling
from wilks.inference.serial import whitened_scores
from wilks.inference.shrinkage import Term, solved

_FOLDS, _REMOVED = 10, 1e15


class Working:
    """The plain objective near ``theta``. A ``dispersed`` one is a log-likelihood only once divided by an unknown."""

    def __init__(
        self,
        plain: Objective,
        theta: Array,
        at: Expansion,
        centre: Array,
        sampling: Sampling,
        dispersed: bool,
        keys: Callable[[], Sequence[Array]],
        scale: float = 1.0,
    ) -> None:
        self.plain, self.theta, self.at, self.centre = plain, theta, at, centre
        self.sampling, self.dispersed, self.keys, self.scale = sampling, dispersed, keys, scale
        self.curvature, self.gradient = curvature(plain, theta, at), at.gradient[0]

    def step(self, penalty: Array) -> Array:
        """From ``theta`` to the optimum under this penalty."""
        return solved(self.curvature + penalty, self.gradient - penalty @ (self.theta - self.centre))

    def deviance(self, step: Array) -> float:
        """Minus twice the plain objective there."""
        return float(step @ self.curvature @ step - 2 * (self.at.value[0] + self.gradient @ step))

    def misfit(self, deviance: Array | float, df: float) -> Array:
        """Minus twice the log-likelihood, up to a constant."""
        if self.dispersed:
            return df * np.log(np.maximum(deviance, self.at.rounding[0] + 1e-300))
        return np.asarray(deviance) / self.scale

    def edf(self, penalty: Array) -> Array:
        """Each coordinate's effective dimension."""
        return solved(self.curvature + penalty, self.curvature).diagonal().copy()

    def reference(self, term: Term) -> float:
        """The strength at which the term is about as stiff as the data."""
        return term.reference(self.curvature.diagonal()[term.columns])

    def criterion(self, rule: str, penalty: Array) -> float:
        """A number that is less for a better penalty."""
        if rule == "cv":
            return self._cross_validation(penalty)
        if rule != "loo":
            return self._information(rule, penalty)
        if self.sampling.dependent or not isinstance(self._units, IndexUnits):
            raise WilksError("Leaving out one row needs a formula and independent rows. Use 'cv'.")
        return float(self.held_out(penalty)[0].sum())

    def _information(self, rule: str, penalty: Array) -> float:
        n, step, size = self.sampling.rows, self.step(penalty), self.edf(penalty).sum()
        if self.dispersed and size > 0.8 * n:
            return np.inf  # the likelihood grows without limit as the fit comes to interpolate
        if rule == "tic":
            variance = -2 * self.at.value[0] / n if self.dispersed else self.scale
            size = np.trace(solved(self.curvature + penalty, self._meat)) / variance
        return float(self.misfit(self.deviance(step), n) + size * (np.log(n) if rule == "bic" else 2))

    @functools.cached_property
    def _units(self) -> Units:
        return self.plain.units(self.theta, self.at, expected=True)

    @functools.cached_property
    def _meat(self) -> Array:
        scores, cluster = whitened_scores(self._units, np.eye(self.plain.p)), self.sampling.cluster
        scores = scores if cluster is None else np.array([np.bincount(cluster, score) for score in scores])
        return scores / self.sampling.copies() @ scores.T

    def held_out(self, penalty: Array) -> tuple[Array, Array]:
        """Minus twice each row's term, with its index from the fit without it; and its leverage."""
        plain, units, step = cast(LinearIndex, self.plain), cast(IndexUnits, self._units), self.step(penalty)
        inverse, design = solved(self.curvature + penalty, np.eye(len(step))), units.design
        forms = (
            np.concatenate([design.block(rows).quadratic(inverse) for rows in design.blocks]) / self.sampling.copies()
        )
        residual = units.residual - units.stiffness * design.times(step)
        eta = plain.index(self.theta + step) - forms * residual / np.maximum(1 - units.stiffness * forms, 1e-12)
        return -2 * weighted(plain.loss.derivatives(plain.y, eta)[0], plain.weights), units.stiffness * forms

    @functools.cached_property
    def _folds(self) -> tuple[Array, Array]:
        """Each fold's gradient and curvature."""
        fold = folds(self.sampling, self.keys())
        members = 1.0 * (fold == np.unique(fold)[:, None])
        at = self.plain.expand(np.tile(self.theta, (len(members), 1)), members)
        gradients, curvatures = at.gradient, self.plain.hessian(at)
        # What belongs to no row, such as a yield, came whole with every fold.
        spare = [
            (sum(parts) - whole) / max(len(parts) - 1, 1)
            for parts, whole in ((gradients, self.gradient), (curvatures, self.plain.hessian(self.at)[0]))
        ]
        return gradients - spare[0] * (1 - 1 / len(members)), curvatures - spare[1] * (1 - 1 / len(members))

    def _cross_validation(self, penalty: Array) -> float:
        gradients, curvatures = self._folds
        penalty, loss = penalty * (1 - 1 / len(gradients)), 0.0
        pull, whole = self.gradient - penalty @ (self.theta - self.centre), curvatures.sum(0) + penalty
        # A direction that only one fold informs is left where it is.
        whole += 1e-10 * np.diag(nonzero(whole.diagonal()))
        # A coordinate that the penalty removes to the last digit needs no solving for.
        live = (penalty.diagonal() <= _REMOVED * self.curvature.max()) | (np.count_nonzero(penalty, 1) > 1)
        rest = np.ix_(live, live) if not live.all() else np.s_[:, :]
        for gradient, part in zip(gradients, curvatures):
            step, others = np.where(live, 0.0, self.centre - self.theta), whole - part
            left = (pull - gradient - others @ step)[live]
            step[live] = (solved if self.plain.concave else np.linalg.solve)(others[rest], left)
            loss += step @ part @ step - 2 * gradient @ step
        return float(loss)


def curvature(plain: Objective, theta: Array, at: Expansion) -> Array:
    """The objective's curvature, with no negative direction."""
    if plain.concave:
        return at.curvature[0]
    hessian = plain.information(theta, at, expected=True)
    size = np.sqrt(nonzero(np.abs(hessian.diagonal())))
    values, axes = np.linalg.eigh(hessian / size / size[:, None])
    return hessian if values[0] >= 0 else (axes * np.maximum(values, 0)) @ axes.T * size * size[:, None]


def folds(sampling: Sampling, keys: Sequence[Array]) -> Array:
    """Each row's fold: by cluster, by stretch of time, or at random from an order that the rows' own cannot change."""
    if sampling.serial is not None:
        return sampling.serial * _FOLDS // (sampling.serial.max() + 1)
    units = np.argsort(np.lexsort(keys)) if sampling.cluster is None else sampling.cluster
    return assign(sampling.n, units, min(_FOLDS, units.max() + 1), np.random.default_rng(0))

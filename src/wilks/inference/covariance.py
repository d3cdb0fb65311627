"""Every kind of covariance, as the middle of a sandwich in whitened coordinates."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from wilks.core.arrays import Array, blocks
from wilks.core.kinks import past_kinks
from wilks.core.solver import solve
from wilks.core.units import IndexUnits, PartUnits
from wilks.errors import WilksError, is_whole, unknown
from wilks.inference import serial
from wilks.inference.analysis import Analysis
from wilks.inference.clusters import Spectra
from wilks.inference.part_sums import PartSums
from wilks.inference.row_sums import RowSums, ShrunkSums
from wilks.inference.spectral_sums import SpectralSums
from wilks.inference.targets import Linear, Targets

KINDS = ("jackknife", "refit", "model", "observed", "HC0", "HC1", "HC2", "HC3", "CR0", "CR1", "CR2", "CR3", "HAC")
# Where one Newton step cannot stand in for a refit, every unit is refitted up to this many rows times
# units. Beyond it, only those whose curvature or score is large.
_REFIT_ALL = 50_000
_MOST_REFIT_WORK = 2e9


class DeleteOne(NamedTuple):
    """Fits that each leave out one unit. One that did not converge counts where it ended."""

    units: Array  # (R,)
    theta: Array  # (R, p)
    copies: Array  # (R,): the weight of each in the variance
    failed: int


@dataclass(frozen=True)
class Covariance:
    """``W' meat W``, plus the spread of any delete-one refits. With no ``whitener``, there is none."""

    analysis: Analysis
    whitener: Array | None
    meat: Array
    #: The degrees of freedom, or the sums from which each target gets its own.
    freedom: float | RowSums | SpectralSums | serial.CosineSums = np.inf
    #: The sums that know which units determine a direction alone.
    lone: RowSums | SpectralSums | None = None
    refits: DeleteOne | None = None

    def matrix(self, targets: Targets, *, marked: bool = True) -> Array:
        """The targets' covariance; if ``marked``, NaN where there is none and infinite where there is no limit."""
        gradients = targets.at(self.analysis.optimum.theta)[1]
        if self.whitener is None:
            return np.full((len(targets), len(targets)), np.nan)
        directions, changes = gradients @ self.whitener.T, self.changes(targets)
        matrix = directions @ self.meat @ directions.T + changes.T @ changes
        if isinstance(self.freedom, serial.CosineSums):
            matrix *= np.outer(*[np.sqrt(self.freedom.inflation(_unit(directions)))] * 2)
        special = self._special(gradients) if marked else np.zeros(len(targets))
        matrix[special != 0, :] = matrix[:, special != 0] = np.nan
        np.fill_diagonal(matrix, np.where(special != 0, special, np.maximum(matrix.diagonal(), 0)))
        return matrix

    def variance(self, targets: Targets, gradients: Array) -> Array:
        """The diagonal of ``matrix``, given the targets' gradients."""
        if self.whitener is None:
            return np.full(len(targets), np.nan)
        directions, changes = gradients @ self.whitener.T, self.changes(targets)
        variance = np.maximum(np.vecdot(directions @ self.meat, directions), 0) + (changes * changes).sum(0)
        if isinstance(self.freedom, serial.CosineSums):
            variance *= self.freedom.inflation(_unit(directions))
        return variance + self._special(gradients)

    def df(self, gradients: Array) -> Array:
        """Degrees of freedom for each target's t quantile."""
        if self.whitener is None or isinstance(self.freedom, int | float) or not len(gradients):
            return np.full(len(gradients), self.freedom if isinstance(self.freedom, int | float) else np.nan, float)
        df = np.fmax(self.freedom.df(_unit(gradients @ self.whitener.T)), 1.0)
        return np.where(self.lone_unit(gradients) < 0, df, 1.0)

    def lone_unit(self, gradients: Array) -> Array:
        """For each target, a unit without which it could not be estimated, or -1."""
        if self.lone is None or self.whitener is None or not len(self.lone.lone_units):
            return np.full(len(gradients), -1)
        overlap = np.abs(_unit(gradients @ self.whitener.T) @ self.lone.lone_directions.T)
        return np.where(overlap.max(1) > 1e-5, self.lone.lone_units[overlap.argmax(1)], -1)

    def _special(self, gradients: Array) -> Array:
        unlimited = self.analysis.undetermined(gradients) | (self.lone_unit(gradients) >= 0)
        return np.where(self.analysis.on_bound(gradients), np.nan, np.where(unlimited, np.inf, 0.0))

    def changes(self, targets: Targets) -> Array:
        """How far each delete-one refit moves each target, scaled so that the squares add up to a variance."""
        if self.refits is None:
            return np.zeros((0, len(targets)))
        theta, m = self.analysis.optimum.theta, len(targets)
        if isinstance(targets, Linear):
            changes = (self.refits.theta - theta) @ targets.matrix.T
        else:
            points = np.vstack([theta, self.refits.theta])
            parts = [
                targets.value(points[some].repeat(m, 0), np.tile(np.arange(m), some.stop - some.start))
                for some in blocks(len(points), 100_000 // m)
            ]
            values = np.concatenate(parts).reshape(-1, m)
            changes = values[1:] - values[0]
        return changes * np.sqrt(self.refits.copies)[:, None]


def _unit(directions: Array) -> Array:
    return directions / np.maximum(np.linalg.norm(directions, axis=1, keepdims=True), 1e-300)


def covariance(analysis: Analysis, kind: str, lags: int | None = None) -> Covariance:
    """The covariance of this name; see ``KINDS``."""
    name = {option.lower(): option for option in KINDS}.get(str(kind).lower())
    if name is None:
        raise unknown("covariance", kind, KINDS)
    if lags is not None and (name != "HAC" or not is_whole(lags, 0)):
        raise WilksError(f"lags= takes a whole number from 0, and only with 'HAC'; got {lags!r} with {name!r}.")
    if name.startswith("CR") and analysis.sampling.cluster is None:
        raise WilksError(f"{name!r} needs clusters. Fit with cluster=, or use 'HC{name[2]}'.")
    if name == "HAC" and analysis.sampling.frequency is not None:
        raise WilksError("'HAC' needs every row in its place in time, so it cannot be used with frequency=.")
    return analysis.cached(
        ("covariance", name, lags), lambda same: _with_outside(rows_covariance(same, name, lags), name)
    )


def rows_covariance(analysis: Analysis, kind: str, lags: int | None = None) -> Covariance:
    """The part of a covariance that comes from the rows."""
    return analysis.cached(("rows", kind, lags), lambda same: _build(same, kind, lags))


def _with_outside(found: Covariance, kind: str) -> Covariance:
    """An outside measurement is no row of the sandwich, and adds its own known variance.

    By default so does a quadratic penalty, which allows for its bias if the truth is about as large as it expects.
    """
    analysis, whitener = found.analysis, found.whitener
    if whitener is None or kind in ("model", "observed"):
        return found
    if analysis.shrinkage and kind == "jackknife":
        from wilks.inference.curves import bias_allowance

        found = replace(found, meat=found.meat + bias_allowance(analysis, found))
    if analysis.outside is None:
        return found
    pulls = analysis.optimum.parameters.basis * analysis.outside[:, None] @ whitener.T
    return replace(found, meat=found.meat + pulls.T @ pulls)


def _build(analysis: Analysis, kind: str, lags: int | None) -> Covariance:
    sampling = analysis.sampling
    expected = kind not in ("jackknife", "refit", "observed")
    whitener = analysis.whitener(expected=expected)
    if whitener is None or not len(whitener):
        return Covariance(analysis, whitener, np.zeros((0, 0)))
    if kind in ("model", "observed"):
        scale = analysis.dispersion.value
        return Covariance(analysis, whitener, scale * np.eye(len(whitener)), analysis.dispersion.df)
    if kind == "HAC" or (kind == "jackknife" and sampling.serial is not None):
        scores = serial.by_time(serial.whitened_scores(analysis.units(expected=expected), whitener), sampling.serial)
        rows = unit_sums(analysis, clustered=False, expected=expected)
        if lags is None:
            waves = serial.CosineSums(analysis.units(expected=expected), whitener, sampling.serial, scores.shape[1])
            return Covariance(analysis, whitener, waves.meat(scores), waves, rows)
        return Covariance(analysis, whitener, serial.newey_west_meat(scores, lags), analysis.dispersion.df, rows)
    if kind == "jackknife":
        return _jackknife(analysis, whitener)
    if kind == "refit":
        return _by_refits(analysis, whitener)

    clustered, order = kind.startswith("CR"), int(kind[2])
    sums = unit_sums(analysis, clustered=clustered, expected=True)
    meat = sums.meat(max(order - 1, 0) / 2)
    if order == 1:
        n, groups = sampling.rows, sampling.units if clustered else sampling.rows
        meat = meat * np.divide(groups * (n - 1), (groups - 1) * (n - len(whitener)))
    freedom = sums if order == 2 else sampling.units - 1 if clustered else analysis.dispersion.df
    return Covariance(analysis, whitener, meat, freedom, sums)


def unit_sums(analysis: Analysis, *, clustered: bool, expected: bool) -> RowSums | SpectralSums:
    """Sums over the clusters if asked for and present, else over the rows."""
    clustered &= analysis.sampling.cluster is not None

    def build(analysis: Analysis) -> RowSums | SpectralSums:
        units, whitener = analysis.units(expected=expected), analysis.whitener(expected=expected)
        assert whitener is not None
        sampling = analysis.sampling if clustered else replace(analysis.sampling, cluster=None)
        if isinstance(units, PartUnits) and not clustered:
            return PartSums(units, whitener)
        if isinstance(units, IndexUnits) and not clustered:
            if shrinkage := analysis.shrinkage:
                return ShrunkSums(units, whitener, sampling.copies(), sampling.rows - shrinkage.unpenalised)
            return RowSums(units, whitener, sampling.copies())
        return SpectralSums(units, whitener, sampling)

    return analysis.cached(("sums", clustered, expected), build)


def _jackknife(analysis: Analysis, whitener: Array) -> Covariance:
    """Delete-one changes: by one Newton step, or by refits where some unit's curvature is indefinite."""
    sums, optimum = unit_sums(analysis, clustered=True, expected=False), analysis.optimum
    # Deleting one row from a kinked objective, such as a median's, says little about its variance.
    if isinstance(sums, RowSums) or sums.indefinite is None or not optimum.objective.smooth:
        return Covariance(analysis, whitener, sums.meat(1.0), sums, sums)

    observed, sampling = sums.indefinite, analysis.sampling

    refit = (np.abs(observed.values).max(1) > 0.05) | (sampling.n * len(sums.copies) <= _REFIT_ALL)
    meat = sums.meat(1.0, [Spectra(*[field[~refit] for field in observed])])
    if not refit.any():
        return Covariance(analysis, whitener, meat, sums, sums)
    return Covariance(analysis, whitener, meat, sums, sums, _delete_one(analysis, observed.units[refit]))


def _by_refits(analysis: Analysis, whitener: Array) -> Covariance:
    """The classical jackknife: a refit without each unit, centred on the estimate, with the factor (G - 1) / G."""
    count = analysis.sampling.units
    if analysis.optimum.objective.rank_scores or analysis.sampling.serial is not None:
        raise WilksError(
            "'refit' does not hold for a quantile or for rows that depend on each other in time. Use the default."
        )
    if count * analysis.sampling.n > _MOST_REFIT_WORK:
        raise WilksError(
            f"'refit' would need {count:,} refits. The default, 'jackknife', is nearly the same and needs none."
        )
    refits = _delete_one(analysis, np.arange(len(analysis.sampling.copies())))
    sums, meat = unit_sums(analysis, clustered=True, expected=False), np.zeros((len(whitener),) * 2)
    return Covariance(
        analysis, whitener, meat, count - 1, sums, refits._replace(copies=refits.copies * (count - 1) / count)
    )


def _delete_one(analysis: Analysis, units: Array) -> DeleteOne:
    sampling = analysis.sampling
    optimum, objective = analysis.optimum, analysis.optimum.objective
    held = analysis.held & ~optimum.at_bound
    bounds = (np.where(held, optimum.theta, objective.lower), np.where(held, optimum.theta, objective.upper))

    def weights(problems: Array) -> Array:
        return sampling.without(units[problems])

    starts = np.tile(optimum.theta, (len(units), 1))
    solution = solve(
        objective, starts, weights=weights, bounds=bounds, steps=optimum.at.steps, tolerance=1e-7, iterations=60
    )
    solution = past_kinks(objective, solution, bounds, weights)
    return DeleteOne(units, solution.theta, sampling.copies()[units], int((~solution.converged).sum()))

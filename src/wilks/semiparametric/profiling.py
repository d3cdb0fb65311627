"""The search of `alternate`, and what can be said of where it ended."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from wilks.core.arrays import Array, nonzero
from wilks.core.optimum import Optimum
from wilks.core.solver import Solution, Status, solve
from wilks.core.units import GeneralUnits
from wilks.errors import Note, WilksError, counted, listing
from wilks.inference.analysis import Analysis
from wilks.inference.covariance import Covariance
from wilks.inference.dispersion import Known
from wilks.inference.sampling import Sampling
from wilks.inference.spectral_sums import SpectralSums
from wilks.semiparametric.concentrated import Concentrated, Point
from wilks.semiparametric.dependence import Dependence
from wilks.semiparametric.nuisance import Block, Curvature, Slopes
from wilks.semiparametric.nuisance_model import NuisanceModel

# Groups with nuisance parameters of their own are the jackknife's units, if they are worth this many equal ones
# in rows and in information.
_ENOUGH_GROUPS = 30
_SMOOTH = "A kink, as in abs(r), can also cause this: round it off, as np.hypot(r, width) does."


class Profiling:
    """The optimum. ``path`` has a row for each round: the log-likelihood, and then θ."""

    def __init__(self, model: NuisanceModel, iterations: int) -> None:
        self.model, self.notes = model, list[Note]()
        solution = self._search(iterations)
        objective, point, named = self.objective, self.point, model.parameters
        at_bound = (point.theta <= objective.lower) | (point.theta >= objective.upper)
        reason = "" if solution.converged[0] else Status(solution.status[0]).reason
        if solution.status[0] != Status.ITERATIONS:
            reason = self._flatness(~at_bound) or reason
        if reason:
            remedy = "Raise iterations=, or try" if solution.status[0] == Status.ITERATIONS else "Try"
            self.notes.append(
                Note("not_converged", f"The fit did not converge: {reason}. {remedy} other start values. {_SMOOTH}")
            )
        if at_bound.any():
            self.notes.append(Note("at_bound", f"{listing(named.named(at_bound))} is on its bound.", False))
        at = solution.at._replace(
            value=np.array([point.value]), gradient=point.gradient[None], curvature=point.information[None]
        )
        optimum = Optimum(
            objective, named, point.theta, at, not reason, np.zeros((0, objective.p)), at_bound,
            np.zeros(objective.p, bool), nonzero(np.abs(point.information.diagonal())) ** -0.5, regular=not reason,
        )  # fmt: skip
        self.analysis = Analysis(optimum, Known(), self._units())

    def _search(self, iterations: int) -> Solution:
        """A dependence that was hidden at the start can show at the end, and then the search goes on with it."""
        model, path, theta, eta = self.model, list[Array](), self.model.start, self.model.eta
        links = model.dependence(theta, eta, 0.1 * np.where(eta, np.abs(eta), 1.0))
        if not links.counts.any():
            raise WilksError(f"No row of {model.title} depends on {model.name!r} near the start. Try another start.")
        for _ in range(4):
            self.objective = objective = Concentrated(model, Block(links, *model.bounds), eta)
            solution = solve(objective, theta[None], iterations=iterations)
            if objective.best is None:
                raise WilksError(
                    f"No best {model.name!r} was found at the start values. The function must be smooth in it and "
                    "have a maximum. Give bounds=, or better start values."
                )
            self.point = objective.best = objective.point(solution.theta[0], exact=True) or objective.best
            path, objective.path = [*path, *(objective.path or ())], None
            theta, eta = self.point.theta, self.point.inner.eta
            pattern = model.dependence(theta, eta, 300 * np.abs(self.point.inner.stencil.a[0])).pattern + links.pattern
            if pattern.nnz == links.pattern.nnz or solution.status[0] == Status.ITERATIONS:
                break
            links = Dependence(pattern)
        else:
            solution.status[0] = Status.STALLED
        self.path = np.array([*path, np.r_[self.point.value, theta]][: len(path) + (path[-1][1:] != theta).any()])
        return solution

    def _flatness(self, free: Array) -> str:
        """Step a standard error along the profile's weakest direction. It must fall on both sides."""
        point, objective = self.point, self.objective
        if not free.any():
            return ""
        scale = nonzero(np.sqrt(point.known[free]))
        sizes, axes = np.linalg.eigh(point.information[np.ix_(free, free)] / scale / scale[:, None])
        step = np.zeros(objective.p)
        step[free] = axes[:, 0] / scale / np.sqrt(max(abs(sizes[0]), 1e-13))
        falls = np.full(2, np.nan)
        for share in (1.0, 0.1, 0.01):
            for k in np.flatnonzero(np.isnan(falls)):
                there = point.theta + (-1) ** k * share * step
                if ((there > objective.lower) & (there < objective.upper)).all():
                    falls[k] = (point.value - objective.value(there[None])[0]) / share**2
        involved = np.zeros(objective.p, bool)
        involved[free] = np.abs(axes[:, 0]) > 0.1
        names, level = listing(self.model.parameters.named(involved)), np.abs(falls) < 1e-3
        if level.all() or (abs(sizes[0]) < 1e-12 and not (falls > 1e-3).any()):
            raise WilksError(
                f"{names} is not identified: the other parameters can make up for any change, as groups' own means do "
                "for an intercept or for a column that is constant in each group. Hold it with fixed=, or supply data "
                "or a restriction on the nuisance that tells them apart; or centre a column that is far from zero. "
                + _SMOOTH
            )
        return f"the likelihood does not fall on both sides of {names}" if sizes[0] <= 0 or (falls < 1e-3).any() else ""

    def _units(self) -> Sampling:
        sampling = self.model.rows.sampling
        _, codes, sizes = np.unique(self.objective.block.row_group, return_inverse=True, return_counts=True)
        shares = np.array([sizes, *(np.bincount(codes, np.abs(own)) for own in self.point.bends.diagonal(0, 1, 2).T)])
        few = (shares.sum(1) ** 2 < _ENOUGH_GROUPS * np.vecdot(shares, shares)).any()
        if sampling.cluster is not None or few:
            return sampling
        return replace(sampling, cluster=codes, cluster_names=range(len(sizes)))

    def sandwich(self) -> Covariance:
        """The jackknife of the efficient scores.

        A unit that holds all the rows of its nuisance parameters takes them away with it. Other rows' scores are
        shrunk by their leverage on the nuisance, and are stretched back as in HC2.
        """
        analysis, point, block = self.analysis, self.point, self.objective.block
        if not analysis.optimum.found or (whitener := analysis.whitener()) is None or not len(whitener):
            return Covariance(analysis, None, np.zeros((0, 0)))
        sampling, scores = analysis.sampling, point.scores
        unit = np.arange(sampling.n) if sampling.cluster is None else sampling.cluster
        some_unit = np.zeros(block.count, int)
        some_unit[block.row_group] = unit
        if (shared := np.bincount(block.row_group, unit != some_unit[block.row_group]) > 0).any():
            leverage = block.forms(point.curvature, np.sign(point.inner.scores) * np.sqrt(np.abs(point.inner.bends)))
            scores = scores / np.sqrt(1 - np.clip(leverage, 0, 0.9) * shared[block.row_group])[:, None]
        units = GeneralUnits([slice(0, sampling.n)], lambda rows: (scores[rows], point.bends[rows]))
        sums = SpectralSums(units, whitener, sampling)
        return Covariance(analysis, whitener, sums.meat(1.0), sums, sums)

    def bias(self) -> Array:
        """The first-order bias of θ from estimating the nuisance (Arellano and Hahn 2007).

        The profile overstates the log-likelihood by about ``½ Σ sᵢ'H⁻¹sᵢ`` in the nuisance's scores and curvature,
        and the slope of that in θ pulls the estimate.
        """
        point, objective, found = self.point, self.objective, np.full(self.objective.p, np.nan)
        if not self.analysis.optimum.found or (whitener := self.analysis.whitener()) is None:
            return found

        def excess(at: Slopes, curvature: Curvature) -> float:
            return float(objective.block.forms(curvature, at.scores).sum() / 2)

        here, covariance = excess(point.inner, point.curvature), whitener.T @ whitener
        for k in np.flatnonzero(~self.analysis.optimum.at_bound):
            for share in np.array([0.01, -0.01]) / np.sqrt(covariance[k, k]):
                theta = point.theta + share * covariance[k]
                inside = ((theta >= objective.lower) & (theta <= objective.upper)).all()
                if inside and (there := objective.profiled(theta, exact=True)):
                    found[k] = (excess(*there[:2]) - here) / share
                    break
        return found


def nuisance_notes(model: NuisanceModel, point: Point) -> list[Note]:
    """What the user should know of the nuisance's own fit."""
    notes = []
    if count := int(point.inner.flat.sum()):
        text = (
            f"The data do not determine {counted(count, 'value')} of {model.name!r}: no row depends on them, or they "
            "have no finite best value. They were left where they stopped mattering."
        )
        notes.append(Note("flat_nuisance", text, False))
    if point.shortfall > 1e-3:
        text = (
            f"update= does not maximise over {model.name!r}: it left {point.shortfall:.3g} of log-likelihood to gain. "
            "The fit went on to the maximum, so its results hold."
        )
        notes.append(Note("inexact_update", text, False))
    return notes

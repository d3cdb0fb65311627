"""Likelihood times prior, in coordinates without bounds, and the checks that it can be integrated."""

from __future__ import annotations

import contextlib

import numpy as np
from scipy import special

from wilks.core.arrays import Array
from wilks.distributions.slots import Role
from wilks.errors import WilksError, listing
from wilks.inference.laplace import Laplace, laplace
from wilks.models.full_likelihood import FullLikelihood
from wilks.results.priors import Priors

MOST_PARAMETERS = 100
_FAR = np.array([30.0, 1e3, 1e6])


class PosteriorDensity:
    """A coordinate is a parameter, the log of its distance from one bound, or its logit between two.

    If the scale of its prior is itself unknown, it is measured from its approximate conditional mean, in
    conditional standard deviations. That removes the funnel whether the data say much or little.
    """

    def __init__(self, likelihood: FullLikelihood, priors: Priors) -> None:
        self.likelihood, self.priors, self.order = likelihood, priors, priors.order
        if not 1 <= len(self.order) <= MOST_PARAMETERS:
            raise WilksError(
                f"posterior() works for 1 to {MOST_PARAMETERS} free parameters, and this model has {len(self.order)}."
            )
        self.estimate = self._padded(likelihood.point(likelihood.optimum.theta))
        self.errors = likelihood.error_root()
        self.precision = np.zeros(len(priors.names))
        if self.errors is not None:
            self.precision[: len(self.errors)] = 1 / (self.errors**2).sum(1)
        self.pooled = {
            k: (centre, width)
            for k, m in priors.marginals.items()
            if m.parents and np.isinf([m.lower, m.upper]).all()
            if (centre := m.role(Role.CENTRE)) is not None and (width := m.role(Role.WIDTH)) is not None
        }

    def _padded(self, point: Array) -> Array:
        return np.r_[point, np.full(len(self.priors.names) - len(point), np.nan)]

    def _frame(self, k: int, points: Array) -> tuple[Array | float, Array | float]:
        """The origin and unit of an unbounded column."""
        if k not in self.pooled:
            return 0.0, 1.0
        slots = self.priors.marginals[k].slots(points)
        centre, width = (np.ravel(slots[place]) for place in self.pooled[k])
        shrink = 1 / (1 + self.precision[k] * width**2)
        return centre + (1 - shrink) * np.nan_to_num(self.estimate[k] - centre), width * np.sqrt(shrink)

    def points(self, u: Array) -> tuple[Array, Array]:
        """Every named value at each of (B, d) coordinates, and the log of each coordinate's stretch."""
        points, logs = np.tile(self.estimate, (len(u), 1)), np.empty(u.shape)
        for j, k in enumerate(self.order):
            low, high, v = self.priors.lower[k], self.priors.upper[k], u[:, j]
            if np.isfinite(high - low):
                points[:, k] = low + (high - low) * special.expit(v)
                logs[:, j] = np.log(high - low) + special.log_expit(v) + special.log_expit(-v)
            elif np.isfinite(low) or np.isfinite(high):
                points[:, k], logs[:, j] = low + np.exp(v) if np.isfinite(low) else high - np.exp(v), v
            else:
                origin, unit = self._frame(k, points)
                points[:, k], logs[:, j] = origin + unit * v, np.log(unit)
        return self.likelihood.completed(points), logs

    def _coordinates(self, point: Array) -> Array:
        u = np.empty(len(self.order))
        for j, k in enumerate(self.order):
            gaps = np.array([point[k] - self.priors.lower[k], self.priors.upper[k] - point[k]])
            if np.isinf(gaps).all():
                origin, unit = self._frame(k, point[None])
                u[j] = np.ravel((point[k] - origin) / unit)[0]
            else:
                u[j] = np.log(gaps[0] / gaps[1]) if np.isfinite(gaps).all() else np.log(gaps.min())
        return u

    def _inside(self, points: Array) -> Array:
        priors = self.priors
        return ((points >= priors.lower) & (points <= priors.upper) & np.isfinite(points))[:, priors.free].all(1)

    def _at(self, points: Array) -> Array:
        values, inside = np.full(len(points), -np.inf), self._inside(points)
        if inside.any():
            values[inside] = self.priors(points[inside])
        if (inside := np.isfinite(values)).any():
            values[inside] += self.likelihood(points[inside])
        return values

    def __call__(self, u: Array) -> Array:
        points, logs = self.points(u)
        values = self._at(points) + logs.sum(1)
        return np.where(np.isfinite(values), values, -np.inf)

    def peak(self) -> Laplace:
        """The Laplace approximation. An improper posterior is refused."""
        self._require_identified()
        start = self._start()
        found = laplace(self, start, self._first_root(start))
        if self.likelihood.leaves_condensed_rows(self.points(found.mode[None])[0][0]):
            found = laplace(self, found.mode, found.root)
        self._require_tails(found)
        return found

    def _start(self) -> Array:
        """The best of the estimate, the priors' medians and, if those are impossible, points scattered round them."""
        priors, optimum = self.priors, self.likelihood.optimum
        thetas = [optimum.theta, *([0 * optimum.theta] if optimum.limits else [])]
        starts = []
        for theta in thetas + ([] if optimum.start is None else [optimum.start]):
            for medians in (False, True):
                point = self._padded(self.likelihood.point(theta))
                for k in self.order:
                    if k in priors.marginals and (medians or not priors.lower[k] < point[k] < priors.upper[k]):
                        point[k] = priors.marginals[k].median(point)
                starts.append(np.nan_to_num(self._coordinates(point), posinf=3.0, neginf=-3.0))
        u = np.array(starts)
        if np.isinf(self(u)).all():
            noise = np.random.default_rng(0).normal(size=(2000, u.shape[1])) * np.geomspace(1e-6, 30, 2000)[:, None]
            u = u[0] + noise * (np.abs(u[0]) + (u[0] == 0))
        if np.isinf(values := self(u)).all():
            raise WilksError(
                "No point was found that both the prior and the data allow. Check that the prior gives a finite "
                "log density near the estimate."
            )
        return u[values.argmax()]

    def _first_root(self, u: Array) -> Array:
        root = np.eye(len(u))
        if self.errors is not None:
            fitted = np.flatnonzero(np.array(self.order) < len(self.errors))
            stretch = np.exp(self.points(u[None])[1][0, fitted])
            root[np.ix_(fitted, fitted)] = self.errors[np.array(self.order)[fitted]] / stretch[:, None]
        return root

    def _improper(self, which: Array, cause: str) -> WilksError:
        names = [self.priors.names[k] for k in np.flatnonzero(which)]
        return WilksError(
            f"The posterior is improper: {cause}, and nothing in the prior holds {listing(names)}. Give a proper "
            f"prior, as in prior={{{names[0]!r}: dist.Normal(centre, scale)}}."
        )

    def _require_identified(self) -> None:
        """What the fit itself has found out."""
        likelihood, optimum = self.likelihood, self.likelihood.optimum
        basis = likelihood.named.basis
        loose = (self.priors.open & self.priors.flat)[: len(basis)]
        if optimum.limits and loose[list(optimum.limits)].all():
            runaway = np.isin(np.arange(len(basis)), list(optimum.limits))
            raise self._improper(runaway, "there is no finite estimate, as under separation")
        if (endless := loose & likelihood.inverted & np.isinf(likelihood.upper[: len(basis)])).any():
            raise self._improper(endless, "the likelihood levels off towards infinity")
        if (ridge := likelihood.analysis.unidentified(basis)).any():
            moves = optimum.null @ basis[ridge].T / (np.abs(basis[ridge]) @ optimum.spread)
            moves = np.linalg.qr(moves.T)[0][~loose[ridge]]
            if (np.linalg.svd(moves, compute_uv=False) > 1e-5).sum() < len(optimum.null):
                raise self._improper(ridge & loose, "the parameters are not identified")

    def _require_tails(self, peak: Laplace) -> None:
        """Refuse a density that falls no faster than 1 / distance along some line that the prior leaves open."""
        priors, order = self.priors, np.array(self.order)
        if not len(loose := np.flatnonzero(priors.open[order])):
            return
        (point,), (logs,) = self.points(peak.mode[None])
        axes = np.eye(len(order))[loose]
        lines = [axes, peak.mode[loose] @ axes, peak.root.T[:, loose] @ axes]
        with contextlib.suppress(np.linalg.LinAlgError):
            inverse = np.linalg.inv(peak.root)
            size = np.linalg.norm(inverse[:, loose], axis=0)
            lines.append(np.linalg.svd(inverse[:, loose] / size)[2] / size @ axes)
            units = np.vstack(lines)
            units = units / np.linalg.norm(units @ inverse.T, axis=1, keepdims=True)
            moves = np.zeros((2 * len(units), len(point)))
            moves[:, order] = np.vstack([units, -units]) * np.exp(logs)
            top = self._at(point[None])[0]
            for distance in _FAR:
                level = top - self._at(self.likelihood.completed(point + distance * moves)) < np.log(distance)
                if level.any():
                    share = np.zeros(len(point))
                    share[order[loose]] = np.abs(units[level.argmax() % len(units), loose]) * size
                    raise self._improper(share > 0.1 * share.max(), "the likelihood levels off far from the estimate")

    def no_evidence(self) -> str:
        """Why the integral of this density is not the probability of the data, if it is not."""
        priors, names = self.priors, np.array(self.priors.names)
        if priors.functions:
            return "a prior given as a function need not integrate to one. Give distributions instead"
        if priors.open.any():
            return f"it needs proper priors. Give one for {listing(names[priors.open].tolist())}"
        return ""

    def log_prior_mass(self) -> float:
        """What proper priors integrate to: the volume of flat ones, and for shares only where they add up to one."""
        priors, named = self.priors, self.likelihood.named
        shares = np.flatnonzero(named.own)[named.basis[list(named.dependent)].any(0)]
        boxed = np.union1d(np.flatnonzero(priors.flat), shares)
        total = float(np.log((priors.upper - priors.lower)[boxed]).sum())
        if not len(shares):
            return total
        from scipy.stats import qmc

        cube = qmc.Sobol(len(shares), seed=0).random_base2(16)
        points = np.tile(self.points(self._start()[None])[0], (len(cube), 1))
        points[:, shares] = priors.lower[shares] + cube * (priors.upper - priors.lower)[shares]
        points = self.likelihood.completed(points)
        points = points[self._inside(points)]
        terms = [priors.marginals[k](points) for k in (*shares, *named.dependent) if k in priors.marginals]
        return total + float(special.logsumexp(sum(terms, np.zeros(len(points)))) - np.log(len(cube)))

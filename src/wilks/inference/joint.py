"""Tests and confidence regions for several targets at once."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
from scipy import special

from wilks.core.arrays import Array, triangular
from wilks.core.plain import plain
from wilks.errors import WilksError, listing, warn
from wilks.inference.analysis import Analysis
from wilks.inference.constrained import yardstick
from wilks.inference.covariance import covariance
from wilks.inference.dispersion import f_tail
from wilks.inference.intervals import JUDGES, Method, guarantee, methods_for
from wilks.inference.profile import profile_fall
from wilks.inference.targets import Linear, Targets


@dataclass(frozen=True)
class Test:
    """The result of a test. ``statistic`` is on the scale of F(``df``), or of chi-square if ``df[1]`` is infinite."""

    __test__ = False

    hypothesis: str
    statistic: float
    df: tuple[int, float]
    p_value: float
    method: str
    guarantee: str
    reason: str = ""

    @property
    def e_value(self) -> float:
        """For method="universal", the evidence against the hypothesis, or 1 if it is less; otherwise NaN."""
        return (1 / self.p_value if self.p_value else np.inf) if self.method == "universal" else np.nan

    def to_dict(self) -> dict[str, Any]:
        """Plain values for JSON."""
        return plain(asdict(self))

    def __repr__(self) -> str:
        q, df = self.df
        scale = "statistic" if self.method[0].isupper() else f"chi2({q})" if np.isinf(df) else f"F({q}, {df:.4g})"
        why = f", because {self.reason}" if self.reason else ""
        shown = f", e-value = {self.e_value:.4g}" if self.method == "universal" else f", {scale} = {self.statistic:.5g}"
        shown = "" if np.isnan(self.statistic) or (self.method in JUDGES and self.method != "universal") else shown
        head = f"Test of {self.hypothesis}: p = {self.p_value:.4g}{shown}"
        return f"{head}\n  method: {self.method}{why}\n  guarantee: {self.guarantee}"


class Joint:
    """The statistic for q targets together: the likelihood ratio, or Wald's with the method's covariance."""

    def __init__(self, analysis: Analysis, targets: Targets, method: Method) -> None:
        self.analysis, self.targets, self.q = analysis, targets, len(targets)
        self.estimate, gradients = targets.at(analysis.optimum.theta)
        scaled = gradients * analysis.optimum.spread
        if not np.isfinite(scaled).all():
            raise WilksError("One of these has no finite estimate, so they have no joint test or region. Leave it out.")
        if np.linalg.matrix_rank(scaled / (np.linalg.norm(scaled, axis=1, keepdims=True) + 1e-300), 1e-7) < self.q:
            raise WilksError(f"These are not {self.q} separate constraints. Leave out those that the others imply.")
        methods, reasons = methods_for(analysis, targets, gradients, method)
        chosen = int(np.argmax(methods == "profile"))
        self.method, self.reason = methods[chosen], reasons[chosen]
        if self.method == "rank":
            self.method, self.reason = "jackknife", "rank scores test one quantity at a time"
        self.judge = (
            JUDGES[self.method](analysis, targets, method) if self.method in JUDGES and analysis.optimum.found else None
        )
        self.guarantee = self.judge.guarantee if self.judge else guarantee(analysis, targets, self.method, method)
        self.df = analysis.dispersion.df
        if self.method in JUDGES:
            self.df, self.judged = np.inf, np.eye(self.q)
            self.axes: Array | None = np.diag(yardstick(analysis, gradients)) if self.judge else None
            return
        spread = covariance(analysis, "model") if self.method == "profile" else method.covariance(analysis)
        #: Rows that combine the targets into those which can be judged, and the one-standard-error axes of those.
        self.judged, self.axes = np.eye(self.q), None
        if spread.whitener is None or (analysis.undetermined(gradients) | analysis.on_bound(gradients)).any():
            self.axes = np.diag(yardstick(analysis, gradients)) if self.method == "profile" else None
            return
        # Principal contrasts are taken relative to the model's covariance, so they ignore units and coding.
        directions = gradients @ spread.whitener.T
        contrasts = np.linalg.inv(triangular(directions.T).T)
        if (lone := spread.lone_unit(gradients)).max() >= 0 and spread.lone is not None:
            contrasts = self._without(contrasts, directions @ spread.lone.lone_directions.T, int(lone.max()))
        sizes, turns = np.linalg.eigh(contrasts @ spread.matrix(targets, marked=False) @ contrasts.T)
        if sizes[0] <= 1e-12 * sizes[-1]:
            raise WilksError(f"There are too few independent units to judge {self.q} quantities together. Test fewer.")
        self.axes = turns * np.sqrt(sizes)
        self.judged = contrasts
        if self.method != "profile":
            self.df = float(spread.df(turns.T @ contrasts @ gradients).min())

    def _without(self, contrasts: Array, overlaps: Array, unit: int) -> Array:
        """Leave out the contrasts that single units determine, whose errors the data cannot show."""
        axes, sizes, _ = np.linalg.svd(contrasts @ overlaps)
        kept, culprit = axes.T[(sizes > 1e-5).sum() :] @ contrasts, self.analysis.sampling.describe(unit)
        if not len(kept):
            raise WilksError(
                f"These quantities rest on single units, such as {culprit}, so the data cannot show their errors. "
                "method='profile' takes the errors from the model instead."
            )
        lost = f"{self.q - len(kept)} of the {self.q} contrasts rest on single units, such as {culprit}"
        self.reason = "; ".join(filter(None, (self.reason, f"{lost}, and are left out")))
        self.q = len(kept)
        return kept

    def statistics(self, values: Array) -> Array:
        """The F-scaled statistic at each row of ``values``."""
        if self.judge:
            possible: Array = np.all((values >= self.targets.lower) & (values <= self.targets.upper), axis=1)
            p = [self.judge.p_value(point) if inside else 0.0 for point, inside in zip(values, possible)]
            warn(self.judge.notes.values())
            return special.chdtri(self.q, p) / self.q
        if self.method == "profile":
            inside = ((values >= self.targets.lower) & (values <= self.targets.upper)).all(1)
            falls, which = np.full(len(values), np.inf), np.tile(np.arange(self.q), (inside.sum(), 1))
            if inside.any():
                falls[inside] = profile_fall(self.analysis, self.targets, which, values[inside])
            return 2 * np.maximum(falls, 0) / self.analysis.dispersion.value / self.q
        if self.axes is None:
            return np.full(len(values), np.nan)
        return (np.linalg.solve(self.axes, self.judged @ (values - self.estimate).T) ** 2).sum(0) / self.q

    def test(self, values: Array, hypothesis: str) -> Test:
        """Test that the targets have these values."""
        statistic = self.statistics(values[None])
        p = float(f_tail(statistic, self.q, self.df)[0])
        scaled = float(statistic[0]) * (self.q if np.isinf(self.df) else 1)
        return Test(hypothesis, scaled, (self.q, self.df), p, self.method, self.guarantee, self.reason)


@dataclass(frozen=True)
class Region:
    """A joint confidence region. ``point in region`` takes a dict by name, or values in the order of ``names``."""

    names: tuple[str, ...]
    level: float
    method: str
    guarantee: str
    _joint: Joint = field(repr=False)

    def _cutoff(self) -> float:
        q, df = self._joint.q, self._joint.df
        return special.fdtri(q, df, self.level) if df < 1e10 else special.chdtri(q, 1 - self.level) / q

    def __contains__(self, point: Any) -> bool:
        try:
            values = np.array([point[name] for name in self.names] if hasattr(point, "keys") else point, float)
            values = values.reshape(1, len(self.names))
        except (KeyError, TypeError, ValueError):
            raise WilksError(f"A point needs one value for each of {listing(self.names)}.") from None
        with np.errstate(all="ignore"):
            statistic = self._joint.statistics(values)[0]
        if np.isnan(statistic):
            raise WilksError("The fits that would judge this point failed, so it may or may not be in the region.")
        return bool(statistic <= self._cutoff())

    def boundary(self, points: int = 60) -> Array:
        """Points round the edge of a two-dimensional region, as (points, 2); NaN along a ray that has no edge."""
        joint, cutoff = self._joint, self._cutoff()
        if len(self.names) != 2:
            raise WilksError(f"Only a region of two quantities has a boundary curve; this one has {len(self.names)}.")
        if joint.axes is None or joint.q < 2:
            return np.full((points, 2), np.nan)
        angles = np.linspace(0, 2 * np.pi, points, endpoint=False)
        rays = (
            np.column_stack([np.cos(angles), np.sin(angles)])
            @ np.linalg.solve(joint.judged, joint.axes).T
            * np.sqrt(2 * cutoff)
        )
        elliptic = joint.analysis.optimum.objective.quadratic and isinstance(joint.targets, Linear)
        if not joint.judge and (joint.method != "profile" or elliptic):
            return joint.estimate + rays
        with np.errstate(all="ignore"):
            return joint.estimate + rays * self._radii(rays, cutoff)[:, None]

    def _radii(self, rays: Array, cutoff: float) -> Array:
        """Along each ray the root of the statistic is nearly proportional to the distance."""
        joint = self._joint
        walls = np.where(rays > 0, joint.targets.upper, joint.targets.lower)
        room = np.where(rays != 0, (walls - joint.estimate) / rays, np.inf).min(1) * (1 - 1e-12)
        inner, outer, radii = np.zeros(len(rays)), np.full(len(rays), np.inf), np.minimum(1.0, room)
        going = np.arange(len(rays))
        for count in range(40):
            r = radii[going]
            root = np.sqrt(joint.statistics(joint.estimate + rays[going] * r[:, None]) / cutoff)
            inner[going], outer[going] = (np.where(root < 1, r, inner[going]), np.where(root < 1, outer[going], r))
            done = (np.abs(root - 1) < 1e-6) | (inner[going] >= np.minimum(room, outer * (1 - 1e-7))[going])
            guess = np.minimum(r / np.maximum(root, 0.25), room[going])
            trusted = (guess > inner[going]) & (guess < outer[going]) & ((count < 4) | (count % 2 == 0))
            fallback = np.minimum(np.minimum((inner + outer) / 2, room)[going], 2 * r)
            radii[going] = np.where(done, r, np.where(trusted, guess, fallback))
            if not len(going := going[~done]):
                break
        radii[going] = np.nan
        return radii

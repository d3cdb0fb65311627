"""Median and quantile regression from a formula."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from wilks.core.arrays import Array, nonzero, spaced_rows
from wilks.core.check_loss import CheckLoss
from wilks.core.diagnosis import settled
from wilks.core.linear_index import LinearIndex
from wilks.core.solver import Solution, solve
from wilks.errors import Note, WilksError
from wilks.inference.analysis import Analysis
from wilks.inference.dispersion import Estimated
from wilks.models.formula_problem import FormulaProblem
from wilks.models.links import Triple
from wilks.models.problem import Fitted
from wilks.models.response import numeric_response
from wilks.models.scoring import equilibrated_solve

# Up to this many rows, the linear programme takes them all.
_DIRECT = 600


class _Rounded:
    """The check loss with its corner rounded over ``width``. Newton's method on it gets near the solution."""

    concave, quadratic, canonical, dispersed = True, False, True, True

    def __init__(self, quantile: float, width: float) -> None:
        self.quantile, self.width = quantile, width

    def derivatives(self, y: Array, eta: Array) -> Triple:
        residuals = y - eta
        z = np.clip(residuals / self.width, -1, 1)
        squared = z * z
        rounding = self.width * (0.1875 + squared * (0.375 - 0.0625 * squared) - 0.5 * np.abs(z))
        value = -((self.quantile - 0.5) * residuals + 0.5 * np.abs(residuals) + rounding)
        return value, self.quantile - 0.5 + z * (0.75 - 0.25 * squared), (0.75 / self.width) * (1 - squared)


class QuantileRegression(FormulaProblem):
    """A formula, a quantile and a table."""

    def __init__(
        self, text: str, data: Any, quantile: float, options: Mapping[str, Any], constraints: Any = None
    ) -> None:
        if isinstance(quantile, bool) or not (isinstance(quantile, int | float | np.number) and 0 < quantile < 1):
            raise WilksError(
                f"quantile= takes one number between 0 and 1, such as 0.5 for the median; got {quantile!r}."
            )
        super().__init__(f"Quantile regression at {quantile:g}", text, data, options, constraints)
        self.family, self.precision = None, self.rows.relative
        self.quantile, self.y = float(quantile), numeric_response(self)
        if self.rows.sampling.rows <= self.design.p:
            raise WilksError(
                f"A quantile needs more rows than the formula's {self.design.p} columns. Use fewer terms or more data."
            )

    def fit(self, resume: Array | None = None) -> Fitted:
        rows, tau, design = self.rows, self.quantile, self.design
        objective = CheckLoss(
            design, self.y if self.offset is None else self.y - self.offset, tau, rows.weights, rows.sampling.frequency
        )
        with np.errstate(all="ignore"):
            theta, notes = self._solve(objective)
            at = objective.expand(theta[None])
            objective.spread = np.sqrt(at.unit[0] / at.curvature[0].diagonal())
            optimum = settled(objective, self.parameters, Solution(theta[None], at, *np.zeros((3, 1), int)))
            optimum = replace(optimum, fuzz=objective.fuzz(theta))
            n, loss = rows.sampling.rows, -optimum.value
            loglik = n * (np.log(tau * (1 - tau)) - 1 - np.log(np.float64(loss) / n))
        analysis = Analysis(optimum, Estimated(at.unit[0], n - design.p), rows.sampling)
        return Fitted(
            analysis, loglik, None, {"loss": loss * rows.scale, "df": n - design.p}, notes=(*self.notes, *notes)
        )

    def _solve(self, objective: CheckLoss) -> tuple[Array, tuple[Note, ...]]:
        n, p = objective.n, objective.p
        near = _approach(objective)
        band = max(_DIRECT, 20 * p, int(2 * np.sqrt(p * _window(n, p))))
        vertex = objective.exact(near, band)
        assert vertex is not None
        if not vertex.tied:
            return vertex.theta, ()
        # A slight tilt either way finds the two ends of a tie. Their middle does not depend on the order of rows.
        y = objective.y
        lean = objective.design.back((objective.weights * (2 + np.tanh((y - y.mean()) / nonzero(y.std()))))[None])[0]
        ends = [
            objective.exact(vertex.theta, band, side * 1e-5 / objective.weights.sum() * lean) or vertex
            for side in (1, -1)
        ]
        middle = (ends[0].theta + ends[1].theta) / 2
        best, mixed = objective.value(np.array([vertex.theta, middle]))
        if (
            mixed < best - 1e-12 * abs(best) - 1e-14 * (objective.weights @ np.abs(y))
            or not np.ptp(np.array([objective.residuals(end.theta) for end in ends]), axis=0).max()
            > 1e-9 * y.std() + 1e-12 * np.abs(y).mean()
        ):
            return vertex.theta, ()
        return middle, (
            Note("not_unique", "Several solutions fit this quantile equally well. The one shown lies midway.", False),
        )


def _window(n: int, p: int) -> int:
    """How many rows the last rounding of the loss spans."""
    return int(max(30 * p, 6 * np.sqrt(n)))


def _approach(objective: CheckLoss) -> Array:
    """Least squares on a few rows, and then Newton's method on ever sharper roundings of the loss and more rows."""
    n, p, tau = objective.n, objective.p, objective.quantile
    index = LinearIndex(objective.design, _Rounded(tau, 1.0), objective.y, None, objective.weights)
    some = index.subset(spaced_rows(n, n // 16)) if n > 1000 * p else index
    theta = equilibrated_solve(some.design.gram(), some.design.back(some.y[None]))
    if n <= _DIRECT:
        return theta[0]
    for stage, share in ((some, 0.9), (some, 0.3), (index, min(_window(n, p) / n, 0.2))):
        width = np.quantile(np.abs(stage.y - stage.design.times(theta[0])), share)
        if width > 0:
            stage.loss = _Rounded(tau, width)
            theta = solve(stage, theta, tolerance=0.1, iterations=40).theta
    return theta[0]

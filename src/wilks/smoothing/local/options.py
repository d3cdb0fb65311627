"""A smooth's options, checked, and the fit that they call for."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from wilks.core.arrays import Array
from wilks.errors import WilksError, counted, is_whole, listing, unknown
from wilks.models.dispersed_families import NegativeBinomial
from wilks.models.families import Family
from wilks.smoothing.kernels import Kernel, kernel_named
from wilks.smoothing.local.adaptive import adapted
from wilks.smoothing.local.bands import MOST_TERMS
from wilks.smoothing.local.inputs import Axes, Data
from wilks.smoothing.local.likelihood import Likelihood
from wilks.smoothing.local.local_fit import LeastSquares, LocalFit
from wilks.smoothing.local.quantile import Quantile
from wilks.smoothing.local.tuning import Plan

MOST_DEGREE = 5


@dataclass(frozen=True)
class Options:
    """What kind of smooth it is. Least squares has no family."""

    degree: int
    kernel: Kernel
    family: Family | None
    quantile: float | None
    #: The options that gave a value for each row.
    by_row: tuple[str, ...]

    @classmethod
    def checked(
        cls, degree: Any, kernel: str, family: Any, link: Any, quantile: Any, by_row: tuple[str, ...]
    ) -> Options:
        """The options that the user gave, once they are known to go together."""
        if not is_whole(degree, 0, MOST_DEGREE):
            raise WilksError(f"degree= takes a whole number from 0 to {MOST_DEGREE}; got {degree!r}.")
        if quantile is not None and not (isinstance(quantile, float | np.floating) and 0 < quantile < 1):
            raise WilksError(f"quantile= takes one number between 0 and 1, such as 0.5; got {quantile!r}.")
        found = None
        if family is not None or link is not None:
            from wilks.models.regression import family_named

            found = family_named(family or "gaussian", link)
            found = None if found.quadratic else found
        if found and quantile is not None:
            raise WilksError("A quantile assumes no family or link. Give quantile= or family=, not both.")
        if "trials" in by_row and not (found and found.name == "binomial"):
            raise WilksError("trials= needs family='binomial'.")
        return cls(int(degree), kernel_named(kernel), found, None if quantile is None else float(quantile), by_row)

    def fitted(self, data: Data, bandwidth: Array | None, adaptive: bool, isotropic: bool, seed: int) -> LocalFit:
        """The fit to these data, at a bandwidth that is given or chosen."""
        self._require_enough(data, bandwidth is None)
        loss = Quantile(self.quantile) if self.quantile else Likelihood(self.family) if self.family else LeastSquares()
        plan = Plan(data.rows, loss, self.kernel, self.degree, isotropic)
        fit = plan.fitted(bandwidth)
        if isinstance(self.family, NegativeBinomial):
            alpha = Likelihood(self.family).overdispersed(fit)
            plan = replace(plan, loss=Likelihood(self.family.at(alpha)))
            fit = plan.fitted(bandwidth)
        return adapted(fit, plan.score(fit), seed) if adaptive else fit

    def _require_enough(self, data: Data, tuned: bool) -> None:
        (n, d), degree = data.rows.x.shape, self.degree
        terms = math.comb(d + degree, d)
        if terms > MOST_TERMS:
            raise WilksError(
                f"Degree {degree} in {d} columns makes {terms:,} terms, and {MOST_TERMS} is the most. Lower the degree."
            )
        for name, column in zip(data.axes.used_names, data.rows.x.T):
            if len(np.unique(column[:100])) <= degree and (distinct := len(np.unique(column))) <= degree:
                raise WilksError(
                    f"Degree {degree} needs {degree + 1} distinct values of {name!r}, which has {distinct}. Use "
                    f"degree={distinct - 1}."
                )
        if n < (needed := terms + 2 * tuned):
            purpose = " to choose a bandwidth" * tuned
            raise WilksError(
                f"Degree {degree} needs {needed} rows{purpose}, but the data have {counted(n, 'row')}. Use a lower "
                "degree or more data."
            )


def derivative_term(derivative: Any, axes: Axes, degree: int, link: str) -> tuple[int, ...]:
    """The columns in use by which to differentiate, each as many times as its order."""
    d = len(axes.names)
    if isinstance(derivative, str):
        if derivative not in axes.names:
            raise unknown("column", derivative, axes.names)
        derivative = [int(name == derivative) for name in axes.names]
    elif is_whole(derivative, 0) and (derivative == 0 or len(axes.used) == 1):
        derivative = [derivative * (k in axes.used) for k in range(d)]
    orders = list(derivative) if np.ndim(derivative) == 1 else []
    if len(orders) != d or not all(is_whole(order, 0) for order in orders):
        wanted = "0, 1, 2 and so on" if d == 1 else f"one of {listing(axes.names, last='or')}, or an order for each"
        raise WilksError(f"derivative= takes {wanted}.")
    if (order := sum(orders)) > degree:
        raise WilksError(f"A derivative of order {order} needs degree={order} or more, and is best at {order + 1}.")
    if order > 1 and link != "identity":
        raise WilksError(f"Through a {link} link only the first derivative is given. Leave out family= for the others.")
    if order > sum(orders[k] for k in axes.used):
        raise WilksError("That column has the same value in every row, so there is no derivative along it.")
    return tuple(place for place, k in enumerate(axes.used) for _ in range(orders[k]))

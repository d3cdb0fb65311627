"""The library's door: check the options and hand over to the right model."""

from __future__ import annotations

from typing import Any

from wilks.errors import WilksError
from wilks.models.curve import Curve, CurveProblem
from wilks.models.likelihood import Likelihood, LikelihoodProblem
from wilks.results.fit import Fit


def fit(
    model: str | Likelihood | Curve,
    data: Any,
    *,
    family: str | None = None,
    link: str | None = None,
    trials: Any = None,
    sigma: Any = None,
    weights: Any = None,
    frequency: Any = None,
    cluster: Any = None,
    serial: Any = None,
) -> Fit:
    """Fit a model to data.

    Parameters
    ----------
    model
        A formula such as ``"y ~ x + region"``, a `Likelihood` or a `Curve`.
    data
        For a formula, a table: pandas, polars, Arrow or a dict of arrays. For a `Curve`, ``(x, y)``.
    family, link
        A formula's family, "gaussian" unless told, and its link, the usual one unless told.
    trials
        The number of trials behind each binomial count. Like every option below, it takes a column's
        name or the values.
    sigma
        The stated standard deviation of each y in a least-squares fit. Without it, the noise is estimated.
    weights
        Relative weights, whose scale does not matter.
    frequency
        How many identical rows each row stands for.
    cluster
        Labels of groups whose rows may depend on each other.
    serial
        The times of rows that may depend on their neighbours.

    Examples
    --------
    >>> import wilks
    >>> table = {"dose": [0, 0, 1, 1, 2, 2], "y": [1.0, 1.2, 2.1, 1.9, 3.0, 3.2]}
    >>> print(wilks.fit("y ~ dose", table).params.round(3).to_dict())
    {'Intercept': 1.067, 'dose': 1.0}
    """
    rows = {"weights": weights, "frequency": frequency, "cluster": cluster, "serial": serial}
    if isinstance(model, str):
        from wilks.models.families import family_named
        from wilks.models.regression import Regression

        return Fit(
            Regression(model, data, family_named(family or "gaussian", link), rows | {"trials": trials, "sigma": sigma})
        )
    if isinstance(model, Curve):
        _refuse("a Curve", family=family, link=link, trials=trials)
        return Fit(CurveProblem(model, data, rows | {"sigma": sigma}))
    if isinstance(model, Likelihood):
        _refuse("a Likelihood", family=family, link=link, trials=trials, sigma=sigma)
        return Fit(LikelihoodProblem(model, data, rows))
    hint = " Wrap a function as wilks.Likelihood(f, start=...) or wilks.Curve(f, start=...)." if callable(model) else ""
    raise WilksError(f"The model must be a formula, a Likelihood or a Curve, not {type(model).__name__}.{hint}")


def _refuse(model: str, **options: Any) -> None:
    for name, value in options.items():
        if value is not None:
            raise WilksError(f"{name}= does not apply to {model}. Leave it out.")

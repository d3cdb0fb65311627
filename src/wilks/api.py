"""The library's door: check the options and hand over to the right model."""

from __future__ import annotations

from typing import Any

from wilks.errors import WilksError
from wilks.inference.intervals import Method
from wilks.inference.joint import Test
from wilks.models.curve import Curve, CurveProblem
from wilks.models.gaussian_noise import NoiseOptions
from wilks.models.likelihood import Likelihood, LikelihoodProblem
from wilks.models.penalties import Firth
from wilks.results.fit import Fit


def fit(
    model: str | Likelihood | Curve,
    data: Any,
    *,
    family: str | None = None,
    link: str | None = None,
    trials: Any = None,
    quantile: float | None = None,
    penalty: Firth | None = None,
    sigma: Any = None,
    sigma_x: Any = None,
    noise_cov: Any = None,
    noise_precision: Any = None,
    rescale: bool = False,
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
        A formula's family, "gaussian" unless told: "binomial", "poisson", "negative_binomial" or "gamma".
        The link is identity for the first, logit for the second and log for the rest, unless told.
    quantile
        Fit this quantile of the response, such as 0.5 for the median, and not its mean.
    penalty
        `Firth`.
    trials
        The number of trials behind each binomial count. Like every option with a value for each row, it takes
        a column's name, the values, or one number.
    sigma
        The stated standard deviation of each y in a least-squares fit. Without it, the noise is estimated.
    sigma_x
        For a `Curve`, the stated standard deviation of each x.
    noise_cov, noise_precision
        The stated covariance of the y values, or its inverse, for generalised least squares.
    rescale
        Take the stated noise as right in shape only, and estimate its size from the residuals.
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
    noise = NoiseOptions(noise_cov, noise_precision, rescale)
    of_formulas = {"family": family, "link": link, "trials": trials, "penalty": penalty}
    of_least_squares = {
        "sigma": sigma,
        "noise_cov": noise_cov,
        "noise_precision": noise_precision,
        "rescale": rescale or None,
    }
    if isinstance(model, str) and quantile is not None:
        from wilks.models.quantile import QuantileRegression

        _refuse("a quantile", **of_formulas, **of_least_squares, sigma_x=sigma_x)
        return Fit(QuantileRegression(model, data, quantile, rows))
    if isinstance(model, str):
        from wilks.models.regression import Regression, family_named

        _refuse("a formula, only to a Curve", sigma_x=sigma_x)
        chosen = family_named(family or "gaussian", link)
        return Fit(Regression(model, data, chosen, rows | {"trials": trials, "sigma": sigma}, noise, penalty))
    if isinstance(model, Curve):
        _refuse("a Curve", **of_formulas, quantile=quantile)
        return Fit(CurveProblem(model, data, rows | {"sigma": sigma, "sigma_x": sigma_x}, noise))
    if isinstance(model, Likelihood):
        _refuse("a Likelihood", **of_formulas, **of_least_squares, quantile=quantile, sigma_x=sigma_x)
        return Fit(LikelihoodProblem(model, data, rows))
    hint = " Wrap a function as wilks.Likelihood(f, start=...) or wilks.Curve(f, start=...)." if callable(model) else ""
    raise WilksError(f"The model must be a formula, a Likelihood or a Curve, not {type(model).__name__}.{hint}")


def compare(null: Fit, full: Fit, method: str = "auto", *, cov: str | None = None) -> Test:
    """Test a fit against a larger one that contains it, on the same rows.

    For formulas, and for one function with and without ``fixed=``, this tests the constraints that turn the
    larger model into the smaller, so the default holds even if both are wrong. ``method="profile"`` gives the
    likelihood-ratio or F test.

    Examples
    --------
    >>> import wilks
    >>> table = {"x": [1, 2, 3, 4, 5, 6, 7, 8], "y": [1.2, 1.9, 3.2, 3.8, 5.1, 6.3, 6.8, 8.1]}
    >>> line, parabola = wilks.fit("y ~ x", table), wilks.fit("y ~ poly(x, 2)", table)
    >>> print(round(wilks.compare(line, parabola, method="profile").p_value, 1))
    0.8
    """
    from wilks.results import comparison

    if not (isinstance(null, Fit) and isinstance(full, Fit)):
        raise WilksError("compare() takes two results of wilks.fit, the smaller model first.")
    how, small, large = Method.of(method, cov), null._state, full._state
    return large.run(
        how, [], lambda *_: comparison.compare((small.problem, small.fitted), (large.problem, large.fitted), how)
    )


def _refuse(model: str, **options: Any) -> None:
    for name, value in options.items():
        if value is not None:
            raise WilksError(f"{name}= does not apply to {model}. Leave it out.")

"""The library's door: check the options and hand over to the right model."""

from __future__ import annotations

import dataclasses
import functools
import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from wilks.data.equation import has_smooths, is_equation, ticked
from wilks.data.partitions import partitions_of
from wilks.data.table import is_table
from wilks.errors import WilksError, unknown
from wilks.inference.intervals import Method, checked_level
from wilks.inference.joint import Test
from wilks.inference.runs import running
from wilks.models import typed_sample
from wilks.models.curve import Curve, CurveProblem
from wilks.models.gaussian_noise import NoiseOptions
from wilks.models.likelihood import Likelihood, LikelihoodProblem
from wilks.models.partitioned.choice import collected, partitioned
from wilks.models.penalties import Firth, QuadraticPenalty
from wilks.models.problem import Fitted, Problem
from wilks.models.resistance.power import resistant_fit
from wilks.results.estimates import Estimates
from wilks.results.fit import Fit
from wilks.results.recipe import Arguments
from wilks.results.saved import SavedFit
from wilks.sparse.penalties import Sparse

if TYPE_CHECKING:
    import pandas as pd

_ESTIMATORS = ("likelihood", "moments")


def fit(
    model: Any,
    data: Any,
    *,
    family: str | None = None,
    link: str | None = None,
    trials: Any = None,
    quantile: float | None = None,
    penalty: Firth | QuadraticPenalty | Sparse | None = None,
    constraints: str | Sequence[str] | Mapping[str, float] | None = None,
    sigma: Any = None,
    sigma_x: Any = None,
    noise_cov: Any = None,
    noise_precision: Any = None,
    rescale: bool = False,
    censored: Any = None,
    window: tuple[float | None, float | None] | None = None,
    resistant: bool | float | str = False,
    estimator: str = "likelihood",
    weights: Any = None,
    frequency: Any = None,
    cluster: Any = None,
    serial: Any = None,
) -> Any:
    """Fit a model to data, and return a `Fit`.

    Parameters
    ----------
    model
        A formula such as ``"y ~ x + region"``, a `Likelihood`, a `Curve`, or a distribution from `wilks.dist` or
        scipy.stats. A dict of distributions, with a dict of data, is a simultaneous fit. A curve or a distribution may
        also be text: ``"y = a * exp(-t / tau)"``, ``"hours ~ Weibull()"``. With instruments, as in
        ``"y ~ w + [x ~ z]"``, the result is an `InstrumentedFit`.
    data
        For text, a table: pandas, polars, Arrow, Dask, a dict of arrays, or the path of a folder of Parquet files. For
        a `Curve`, ``(x, y)``. For a
        distribution, its values, a `dist.Censored`, or a histogram: ``(counts, edges)`` or an object.
    family, link
        A formula's family, "gaussian" unless told: "binomial", "poisson", "negative_binomial" or "gamma".
        The link is identity for the first, logit for the second and log for the rest, unless told.
    quantile
        Fit this quantile of the response, such as 0.5 for the median, and not its mean.
    penalty
        For any model, `Ridge`, `Quadratic` or `Roughness`. For a formula also `Spectral` and `Firth`; and `Lasso`,
        `ElasticNet`, `SCAD`, `MCP` and `L0`, which give a `SparseFit`.
    constraints
        Linear equations that the parameters must meet, such as ``"a + b = 1"``.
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
    censored
        For a distribution, True where a value is only a lower limit; or the labels "left", "right" and "exact".
    window
        For a distribution, the range outside which no value could be seen.
    resistant
        Ignore outliers, by density power divergence: True, a power from 0 to 1, or "auto" to choose the power.
    estimator
        For a distribution, "moments" in place of "likelihood".
    weights
        Relative weights. Their scale matters only to yields, which estimate their sum.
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
    defaults = fit.__kwdefaults__ or {}
    given = {name: value for name, value in locals().items() if name in defaults and value is not defaults[name]}
    if isinstance(model, str) and is_table(data) and hasattr(data, "keys"):
        model = ticked(model, map(str, data.keys()))
    arguments = Arguments.of(model, data, given)
    rows = {"weights": weights, "frequency": frequency, "cluster": cluster, "serial": serial}
    noise = NoiseOptions(noise_cov, noise_precision, rescale)
    of_formulas = {"family": family, "link": link, "trials": trials, "penalty": penalty}
    of_least_squares = {
        "sigma": sigma,
        "noise_cov": noise_cov,
        "noise_precision": noise_precision,
        "rescale": rescale or None,
    }
    problem: Problem
    if (source := partitions_of(data)) is not None:
        if (parted := partitioned(model, source, given)) is not None:
            return Fit(parted, functools.partial(_estimated, estimator="likelihood", resistant=None), arguments)
        data = collected(model, source, given)
        arguments = Arguments.of(model, data, given)
    if isinstance(model, str) and typed_sample.is_sample(model):
        model, data, rows = typed_sample.model_and_data(model, data, rows | {"censored": censored})
        censored = rows.pop("censored")
    elif isinstance(model, str) and is_equation(model):
        model = Curve(model)
    if isinstance(model, str | Curve | Likelihood):
        _refuse("this model, only to a distribution", censored=censored, window=window)
    if isinstance(model, Curve | Likelihood) and constraints is not None:
        model = dataclasses.replace(model, constraints=constraints)
    quadratic, smooth = isinstance(penalty, QuadraticPenalty), isinstance(model, str) and has_smooths(model)
    of_formulas["penalty"] = None if quadratic and quantile is None else penalty
    plain = resistant is None or (isinstance(resistant, bool | np.bool_) and not resistant)
    if quadratic or smooth or isinstance(penalty, Sparse):
        other = None if estimator == "likelihood" else estimator
        _refuse("a penalised fit", resistant=None if plain else resistant, estimator=other, constraints=constraints)
    estimate = functools.partial(_estimated, estimator=estimator, resistant=None if plain else resistant)

    if isinstance(model, str) and re.sub(r"`[^`]*`|'[^']*'|\"[^\"]*\"", "", model).count("~") > 1:
        from wilks.instrumented.fit import InstrumentedFit

        others = {
            "quantile": quantile,
            "sigma_x": sigma_x,
            "constraints": constraints,
            "resistant": None if plain else resistant,
        }
        given = of_formulas | {"penalty": penalty, "family": None if family == "gaussian" else family}
        _refuse("a formula with instruments", **given, **of_least_squares, **others)
        return InstrumentedFit(model, data, rows, arguments)
    if isinstance(model, str) and quantile is not None:
        from wilks.models.quantile import QuantileRegression

        _refuse("a quantile", **of_formulas, **of_least_squares, sigma_x=sigma_x)
        problem = QuantileRegression(model, data, quantile, rows, constraints)
    elif isinstance(model, str):
        from wilks.models.regression import Regression, family_named

        _refuse("a formula, only to a Curve", sigma_x=sigma_x)
        chosen, options = family_named(family or "gaussian", link), rows | {"trials": trials, "sigma": sigma}
        if isinstance(penalty, Sparse):
            from wilks.sparse.fit import sparse_fit

            _refuse("a sparse penalty", **of_least_squares)
            return sparse_fit(model, data, chosen, rows | {"trials": trials}, penalty, arguments)
        if isinstance(penalty, QuadraticPenalty) or (smooth and penalty is None):
            from wilks.models.shrinkage.regression import PenalisedRegression
            from wilks.models.shrinkage.sizes import sized

            problem, fitted = sized(PenalisedRegression(model, data, chosen, options, noise, penalty))
            return Fit(problem, estimate, arguments, fitted)
        problem = Regression(model, data, chosen, options, noise, penalty, constraints)
    elif isinstance(model, Curve):
        _refuse("a Curve", **of_formulas, quantile=quantile)
        problem = CurveProblem(model, data, rows | {"sigma": sigma, "sigma_x": sigma_x}, noise)
    elif isinstance(model, Likelihood):
        _refuse("a Likelihood", **of_formulas, **of_least_squares, quantile=quantile, sigma_x=sigma_x)
        problem = LikelihoodProblem(model, data, rows)
    else:
        from wilks.models.samples.choice import sample_problem

        problem = sample_problem(model, data, rows | {"censored": censored}, window)
        _refuse("a distribution", **of_formulas, **of_least_squares, quantile=quantile, sigma_x=sigma_x)
        _refuse("a distribution, whose values take arithmetic on a Parameter", constraints=constraints)
    if isinstance(penalty, QuadraticPenalty):
        from wilks.models.shrinkage.general import penalised_fit

        return Fit(problem, functools.partial(penalised_fit, penalty=penalty), arguments)
    return Fit(problem, estimate, arguments)


def _estimated(problem: Problem, estimator: str, resistant: Any) -> Fitted:
    if estimator not in _ESTIMATORS:
        raise unknown("estimator", estimator, _ESTIMATORS)
    if estimator == "likelihood":
        return problem.fit() if resistant is None else resistant_fit(problem, resistant)
    from wilks.models.samples.moments import moment_fit

    _refuse("estimator='moments'", resistant=resistant)
    return moment_fit(problem)


def rank(
    data: Any,
    candidates: Sequence[Any] | Mapping[str, Any] | None = None,
    *,
    censored: Any = None,
    window: tuple[float | None, float | None] | None = None,
    weights: Any = None,
    frequency: Any = None,
) -> pd.DataFrame:
    """Fit several distributions to one sample, and list them by AIC, best first.

    The columns are parameters, loglik, aic, delta_aic, bic, p_value (of `Fit.goodness`) and the kinds of the fit's
    notes. Without ``candidates``, the built-in ones that the values allow are tried. Options are as for `fit`.

    Examples
    --------
    >>> import wilks
    >>> from wilks import dist
    >>> print(wilks.rank(dist.LogNormal(0, 1).sample(500), [dist.Normal(), dist.LogNormal()]).index.tolist())
    ['LogNormal', 'Normal']
    """
    from wilks.results.ranking import ranking

    options = {"censored": censored, "window": window, "weights": weights, "frequency": frequency}
    return ranking(lambda model: fit(model, data, **options), candidates)


def compare(
    null: Fit,
    full: Fit,
    method: str = "auto",
    *,
    cov: str | None = None,
    seed: int | None = None,
    draws: int | None = None,
    executor: Any = None,
) -> Test:
    """Test a fit against a larger one that contains it, on the same rows.

    For formulas, and for one function with and without ``fixed=``, this tests the constraints that turn the
    larger model into the smaller, so the default holds even if both are wrong. ``method="profile"`` gives the
    likelihood-ratio or F test. Where no chi-square holds, as for the number of components of a mixture, the p-value
    comes from up to ``draws`` toys of the smaller fit, or from universal inference if that cannot be simulated.

    Examples
    --------
    >>> import wilks
    >>> table = {"x": [1, 2, 3, 4, 5, 6, 7, 8], "y": [1.2, 1.9, 3.2, 3.8, 5.1, 6.3, 6.8, 8.1]}
    >>> line, parabola = wilks.fit("y ~ x", table), wilks.fit("y ~ poly(x, 2)", table)
    >>> print(round(wilks.compare(line, parabola, method="profile").p_value, 1))
    0.8
    """
    from wilks.results import comparison

    for one in (null, full):
        if isinstance(one, SavedFit):
            one._needs_data("compare()")
        if isinstance(one, Estimates) and not isinstance(one, Fit):
            raise WilksError("This method has no likelihood-ratio test. Fit the larger model, and use its test().")
    if not (isinstance(null, Fit) and isinstance(full, Fit)):
        raise WilksError("compare() takes two results of wilks.fit, the smaller model first.")
    how, small, large = Method.of(method, cov, None, seed, draws), null._state, full._state
    with running(executor):
        return large.run(how, [], lambda *_: comparison.compare(small, large, how))


def plausible(
    fits: Mapping[Any, Fit],
    level: float = 0.95,
    *,
    seed: int | None = None,
    draws: int | None = None,
    executor: Any = None,
) -> pd.DataFrame:
    """A confidence set for a discrete parameter, by universal inference: a row for each value, and whether it is kept.

    ``fits`` has a fit of the same data for each value, such as each number of components or place of a step.
    """
    from wilks.results import comparison

    if not (isinstance(fits, Mapping) and len(fits) > 1 and all(isinstance(one, Fit) for one in fits.values())):
        raise WilksError("plausible() takes a dict of two or more results of wilks.fit, by the value that each has.")
    states = {value: one._state for value, one in fits.items()}
    with running(executor):
        return comparison.plausible(states, checked_level(level), Method.of("universal", seed=seed, draws=draws))


def _refuse(model: str, **options: Any) -> None:
    for name, value in options.items():
        if value is not None:
            raise WilksError(f"{name}= does not apply to {model}. Leave it out.")

"""Choosing the problem for a model made of distributions."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from wilks.dist import Counting, Distribution, Unknown
from wilks.distributions.checks import as_distribution
from wilks.distributions.parameter import checked_range
from wilks.errors import WilksError, listing
from wilks.models.problem import SampleProblem
from wilks.models.samples.problem import DistributionProblem
from wilks.models.samples.unknowns import unknown_problem


def sample_problem(model: Any, data: Any, options: Mapping[str, Any], window: Any) -> SampleProblem:
    """For one distribution, or for a dict of them with a dict of data."""
    if not isinstance(model, Mapping):
        found = _checked(model, window)
        if found.multivariate:
            from wilks.models.samples.multivariate import MultivariateProblem

            return MultivariateProblem(found, data, options)
        return _problem({"": found}, {"": data}, options)
    names = {key: str(key) for key in model}
    if not (model and all(names.values()) and isinstance(data, Mapping) and set(data) == set(model)):
        raise WilksError(f"A simultaneous fit takes a dict of data with the models' keys, which are {listing(model)}.")
    models = {
        names[key]: _checked(one, window.get(key) if isinstance(window, Mapping) else window)
        for key, one in model.items()
    }
    if any(one.multivariate for one in models.values()):
        raise WilksError("A simultaneous fit takes distributions of one dimension only.")
    options = {
        option: {names.get(key, key): v for key, v in value.items()} if isinstance(value, Mapping) else value
        for option, value in options.items()
    }
    return _problem(models, {names[key]: values for key, values in data.items()}, options)


def _problem(models: Mapping[str, Distribution], data: Mapping[str, Any], options: Mapping[str, Any]) -> SampleProblem:
    unknown = any(model.contains(Unknown) for model in models.values())
    return (unknown_problem if unknown else DistributionProblem)(models, data, options)


def _checked(model: Any, window: Any) -> Distribution:
    if (found := as_distribution(model)) is None:
        hint = " Wrap a function as wilks.Likelihood(f, start=...), wilks.Curve(f, start=...) or dist.Shape(f)."
        raise WilksError(
            f"The model must be a formula, a Likelihood, a Curve or a distribution, not {type(model).__name__}."
            + hint * callable(model)
        )
    if window is not None and isinstance(found, Counting):
        raise WilksError("window= does not apply to Counting. Leave it out.")
    return found if window is None else found.within(checked_range(window, "window="))

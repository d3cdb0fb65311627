"""Taking whatever the user gave as a distribution."""

from __future__ import annotations

import sys
from typing import Any

from wilks.distributions.base import Distribution
from wilks.errors import WilksError


def as_distribution(given: Any) -> Distribution | None:
    """One of ours or one of SciPy's; None for anything else."""
    if isinstance(given, Distribution):
        return given
    if isinstance(given, type) and issubclass(given, Distribution):
        raise WilksError(f"Write dist.{given.__name__}(), with its parentheses.")
    stats = sys.modules.get("scipy.stats")
    if stats and any(
        isinstance(v, stats.rv_continuous | stats.rv_discrete) for v in (given, getattr(given, "dist", 0))
    ):
        from wilks.distributions.scipy_stats import Scipy

        return Scipy(given)
    return None


def component(given: Any, owner: str) -> Distribution:
    """A distribution to build another from."""
    if (found := as_distribution(given)) is None:
        hint = " Wrap a function as dist.Shape(f)." if callable(given) else ""
        raise WilksError(f"{owner} takes distributions, such as dist.Normal(); got {given!r}.{hint}")
    if found.counts_events:
        raise WilksError(f"{type(found).__name__} cannot go inside {owner}. Make it the outermost part of the model.")
    return found


def univariate(given: Any, owner: str) -> Distribution:
    """A component of one dimension."""
    if (found := component(given, owner)).multivariate:
        raise WilksError(f"{owner} takes distributions of one dimension only.")
    return found

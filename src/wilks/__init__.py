"""Fit any model. Get intervals that hold.

Names are imported on first use, so ``import wilks`` loads nothing heavy.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from wilks.errors import Note, WilksError, WilksWarning

if TYPE_CHECKING:
    from wilks import dist
    from wilks.api import compare, fit, plausible, rank
    from wilks.data.files.reader import read
    from wilks.display.summary import Summary
    from wilks.distributions.parameter import Parameter
    from wilks.inference.joint import Region, Test
    from wilks.inference.sets import ConfidenceSet, End
    from wilks.models.curve import Curve
    from wilks.models.likelihood import Likelihood
    from wilks.models.penalties import Firth
    from wilks.results.check import Check
    from wilks.results.fit import Fit
    from wilks.results.monitoring import Sequential, sequential
    from wilks.results.posterior import Posterior
    from wilks.results.ratio import LearnedRatio, learn_ratio
    from wilks.results.replicates import Replicates
    from wilks.results.saved import SavedFit
    from wilks.results.signals import Limit, Significance
    from wilks.results.storage import load

__all__ = [
    "Check",
    "ConfidenceSet",
    "Curve",
    "End",
    "Firth",
    "Fit",
    "LearnedRatio",
    "Likelihood",
    "Limit",
    "Note",
    "Parameter",
    "Posterior",
    "Region",
    "Replicates",
    "SavedFit",
    "Sequential",
    "Significance",
    "Summary",
    "Test",
    "WilksError",
    "WilksWarning",
    "compare",
    "dist",
    "fit",
    "learn_ratio",
    "load",
    "plausible",
    "rank",
    "read",
    "sequential",
]

_HOMES = {
    "fit": "api",
    "read": "data.files.reader",
    "load": "results.storage",
    "SavedFit": "results.saved",
    "Summary": "display.summary",
    "Region": "inference.joint",
    "Test": "inference.joint",
    "ConfidenceSet": "inference.sets",
    "End": "inference.sets",
    "Curve": "models.curve",
    "Likelihood": "models.likelihood",
    "Firth": "models.penalties",
    "Fit": "results.fit",
    "Replicates": "results.replicates",
    "Limit": "results.signals",
    "Significance": "results.signals",
    "Check": "results.check",
    "Posterior": "results.posterior",
    "LearnedRatio": "results.ratio",
    "learn_ratio": "results.ratio",
    "Sequential": "results.monitoring",
    "sequential": "results.monitoring",
    "compare": "api",
    "rank": "api",
    "plausible": "api",
    "Parameter": "distributions.parameter",
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version("wilks")
    if name == "dist":
        return importlib.import_module("wilks.dist")
    if name not in _HOMES:
        raise AttributeError(f"module 'wilks' has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"wilks.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return list(__all__)

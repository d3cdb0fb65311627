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
    from wilks.instrumented.fit import InstrumentedFit
    from wilks.learning.contest import Contest, compare_learners
    from wilks.learning.learned import Learned, learn
    from wilks.models.curve import Curve
    from wilks.models.likelihood import Likelihood
    from wilks.models.penalties import Firth, Quadratic, Ridge, Roughness, Spectral
    from wilks.results.check import Check
    from wilks.results.fit import Fit
    from wilks.results.monitoring import Sequential, sequential
    from wilks.results.posterior import Posterior
    from wilks.results.ratio import LearnedRatio, learn_ratio
    from wilks.results.replicates import Replicates, merge
    from wilks.results.saved import SavedFit
    from wilks.results.shrunk import PenalisedRegion
    from wilks.results.signals import Limit, Significance
    from wilks.results.storage import load
    from wilks.semiparametric.alternation import AlternatedFit, alternate
    from wilks.semiparametric.index.fit import IndexFit, index_model
    from wilks.semiparametric.index.local import LocalDirections, local_directions
    from wilks.semiparametric.index.pursuit import Pursuit, projection_pursuit
    from wilks.semiparametric.inverse import InverseFit, inverse_problem
    from wilks.semiparametric.moments import MomentFit, moments
    from wilks.semiparametric.npiv import StructuralCurve, nonparametric_iv
    from wilks.semiparametric.partially_linear import PartiallyLinearFit, partially_linear
    from wilks.smoothing.density import Density, density
    from wilks.smoothing.local.smooth import Smooth, smooth
    from wilks.sparse.fit import SparseFit
    from wilks.sparse.penalties import L0, MCP, SCAD, ElasticNet, Lasso
    from wilks.structure.adaptive.classify import AdaptiveClassifier, adaptive_classify
    from wilks.structure.adaptive.smooth import AdaptiveSmooth, adaptive_smooth
    from wilks.structure.changes.found import ChangePoints
    from wilks.structure.changes.search import changepoints
    from wilks.structure.clustering import Clusters, cluster
    from wilks.structure.components import Components, non_gaussian
    from wilks.structure.manifold import Manifold, manifold_smooth
    from wilks.structure.markov.fit import MarkovFit
    from wilks.structure.markov.search import hidden_markov

_NAMES = {
    "api": "compare fit plausible rank",
    "data.files.reader": "read",
    "display.summary": "Summary",
    "distributions.parameter": "Parameter",
    "inference.joint": "Region Test",
    "inference.sets": "ConfidenceSet End",
    "instrumented.fit": "InstrumentedFit",
    "learning.contest": "Contest compare_learners",
    "learning.learned": "Learned learn",
    "models.curve": "Curve",
    "models.likelihood": "Likelihood",
    "models.penalties": "Firth Quadratic Ridge Roughness Spectral",
    "results.check": "Check",
    "results.fit": "Fit",
    "results.monitoring": "Sequential sequential",
    "results.posterior": "Posterior",
    "results.ratio": "LearnedRatio learn_ratio",
    "results.replicates": "Replicates merge",
    "results.saved": "SavedFit",
    "results.shrunk": "PenalisedRegion",
    "results.signals": "Limit Significance",
    "results.storage": "load",
    "semiparametric.alternation": "AlternatedFit alternate",
    "semiparametric.index.fit": "IndexFit index_model",
    "semiparametric.index.local": "LocalDirections local_directions",
    "semiparametric.index.pursuit": "Pursuit projection_pursuit",
    "semiparametric.inverse": "InverseFit inverse_problem",
    "semiparametric.moments": "MomentFit moments",
    "semiparametric.npiv": "StructuralCurve nonparametric_iv",
    "semiparametric.partially_linear": "PartiallyLinearFit partially_linear",
    "smoothing.density": "Density density",
    "smoothing.local.smooth": "Smooth smooth",
    "sparse.fit": "SparseFit",
    "sparse.penalties": "ElasticNet L0 Lasso MCP SCAD",
    "structure.adaptive.classify": "AdaptiveClassifier adaptive_classify",
    "structure.adaptive.smooth": "AdaptiveSmooth adaptive_smooth",
    "structure.changes.found": "ChangePoints",
    "structure.changes.search": "changepoints",
    "structure.clustering": "Clusters cluster",
    "structure.components": "Components non_gaussian",
    "structure.manifold": "Manifold manifold_smooth",
    "structure.markov.fit": "MarkovFit",
    "structure.markov.search": "hidden_markov",
}
_HOMES = {name: home for home, names in _NAMES.items() for name in names.split()}
__all__ = [
    "L0",
    "MCP",
    "SCAD",
    "AdaptiveClassifier",
    "AdaptiveSmooth",
    "AlternatedFit",
    "ChangePoints",
    "Check",
    "Clusters",
    "Components",
    "ConfidenceSet",
    "Contest",
    "Curve",
    "Density",
    "ElasticNet",
    "End",
    "Firth",
    "Fit",
    "IndexFit",
    "InstrumentedFit",
    "InverseFit",
    "Lasso",
    "Learned",
    "LearnedRatio",
    "Likelihood",
    "Limit",
    "LocalDirections",
    "Manifold",
    "MarkovFit",
    "MomentFit",
    "Note",
    "Parameter",
    "PartiallyLinearFit",
    "PenalisedRegion",
    "Posterior",
    "Pursuit",
    "Quadratic",
    "Region",
    "Replicates",
    "Ridge",
    "Roughness",
    "SavedFit",
    "Sequential",
    "Significance",
    "Smooth",
    "SparseFit",
    "Spectral",
    "StructuralCurve",
    "Summary",
    "Test",
    "WilksError",
    "WilksWarning",
    "adaptive_classify",
    "adaptive_smooth",
    "alternate",
    "changepoints",
    "cluster",
    "compare",
    "compare_learners",
    "density",
    "dist",
    "fit",
    "hidden_markov",
    "index_model",
    "inverse_problem",
    "learn",
    "learn_ratio",
    "load",
    "local_directions",
    "manifold_smooth",
    "merge",
    "moments",
    "non_gaussian",
    "nonparametric_iv",
    "partially_linear",
    "plausible",
    "projection_pursuit",
    "rank",
    "read",
    "sequential",
    "smooth",
]


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version("wilks")
    if name in ("dist", "estimators"):
        return importlib.import_module(f"wilks.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'wilks' has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"wilks.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted(__all__)

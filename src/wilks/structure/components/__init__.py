"""Non-Gaussian component analysis."""

from wilks.structure.components.analysis import Components, non_gaussian

__all__ = ["Components", "non_gaussian"]

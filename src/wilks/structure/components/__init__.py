"""Non-Gaussian component analysis."""

from wilks.structure.components.analysis import non_gaussian
from wilks.structure.components.result import Components

__all__ = ["Components", "non_gaussian"]

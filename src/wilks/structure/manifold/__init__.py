"""Structure-adaptive smoothing of points near a curve or a surface."""

from wilks.structure.manifold.result import Manifold
from wilks.structure.manifold.smooth import manifold_smooth

__all__ = ["Manifold", "manifold_smooth"]

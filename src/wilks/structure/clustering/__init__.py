"""Adaptive weights clustering."""

from wilks.structure.clustering.result import Clusters
from wilks.structure.clustering.search import cluster

__all__ = ["Clusters", "cluster"]

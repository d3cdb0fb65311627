"""A regression with a sparse penalty."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from wilks.models.families import Family
from wilks.results.estimates import Estimates
from wilks.results.recipe import Arguments
from wilks.sparse.penalties import Sparse


class SparseFit(Estimates):
    """A fit with a sparse penalty."""


def sparse_fit(
    text: str, data: Any, family: Family, options: Mapping[str, Any], penalty: Sparse, arguments: Arguments
) -> SparseFit:
    """Fit a formula with a sparse penalty."""
    raise NotImplementedError

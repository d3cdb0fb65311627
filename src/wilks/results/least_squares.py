"""Least squares on given columns, with every sandwich of the library."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from wilks.core.arrays import Array
from wilks.core.design import Design
from wilks.core.diagnosis import settled
from wilks.core.linear_index import LinearIndex
from wilks.core.parameters import Parameters
from wilks.core.solver import solve
from wilks.inference.analysis import Analysis
from wilks.inference.covariance import covariance
from wilks.inference.dispersion import Estimated
from wilks.inference.intervals import Method, guarantee
from wilks.inference.targets import Linear
from wilks.models.families import Gaussian
from wilks.models.rows import Selection
from wilks.results.tabled import Spread


def least_squares(
    design: Design, y: Array, rows: Selection, basis: Array | None = None, names: Sequence[str] = ()
) -> Analysis:
    """The fit of a design of full rank, such as ``core.conditioning.condition`` makes, with the rows' weights."""
    basis, objective = (
        np.eye(design.p) if basis is None else basis,
        LinearIndex(design, Gaussian(), y, None, rows.weights),
    )
    named = Parameters.unbounded(tuple(names or map(str, range(len(basis)))), np.zeros(len(basis)), basis)
    with np.errstate(all="ignore"):
        optimum = settled(objective, named, solve(objective, np.zeros((1, design.p))))
    df = rows.sampling.rows - design.p
    return Analysis(optimum, Estimated(max(-2 * optimum.value, 0.0) / df, df), rows.sampling)


def spread(analysis: Analysis, cov: str | None) -> Spread:
    """The covariance of its named parameters: the jackknife's unless told."""
    targets = Linear.named(analysis.optimum, np.arange(len(analysis.optimum.parameters.names)))
    found, used = covariance(analysis, cov or "jackknife"), "wald" if cov else "jackknife"
    promise = guarantee(analysis, targets, used, Method(used, cov))
    with np.errstate(all="ignore"):
        return Spread(found.matrix(targets), found.df(targets.matrix), used, promise)

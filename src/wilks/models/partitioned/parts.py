"""A pass over a large table, in which each chunk becomes a small regression in everyone's coordinates."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from wilks.core.arrays import Array
from wilks.core.conditioning import exact_product
from wilks.core.design import Design
from wilks.core.parameters import Parameters
from wilks.data.expression import Factor
from wilks.data.matrix import Encoder, Matrix
from wilks.data.partitions import Partitions
from wilks.data.table import Categories, categories
from wilks.errors import WilksError
from wilks.inference import runs
from wilks.inference.sampling import Sampling
from wilks.models.families import Family
from wilks.models.gaussian_noise import NoiseOptions
from wilks.models.partitioned.survey import Chunk, Request, Survey, labels
from wilks.models.regression import Regression
from wilks.models.rows import Selection


@dataclass(frozen=True)
class Coding:
    """What every chunk must do alike. It holds no rows, since each worker gets a copy."""

    request: Request
    encoder: Encoder
    family: Family
    #: The levels of a response that is text; and the coefficients, if constrained.
    levels: Categories | None
    constrained: Parameters | None
    #: As in `Survey`.
    firsts: Mapping[int, int]
    scale: float
    clusters: pd.Index
    #: The dense columns are centred, or else turned; and which sparse ones are kept.
    centre: Array | None = None
    turn: Array | None = None
    units: Array = field(default_factory=lambda: np.ones(0))
    kept: Array | None = None

    @classmethod
    def of(cls, survey: Survey, pilot: Regression, constrained: Parameters | None) -> Coding:
        """That of a regression on the survey's sample, with the columns left as they are."""
        text = _unwrapped(pilot.response)
        levels = text._replace(codes=text.codes[:0]) if isinstance(text, Categories) and len(text.levels) == 2 else None
        whole = survey.firsts, survey.scale, pd.Index(survey.clusters)
        return cls(survey.request, pilot.encoder, pilot.family, levels, constrained, *whole)

    def rows(self, chunk: Chunk) -> Selection:
        """A chunk's rows, with the whole table's scale of weights and numbers of clusters."""
        columns, n, cluster = chunk.columns, len(chunk.kept), None
        if "cluster=" in columns:
            found = labels(columns["cluster="])
            cluster = self.clusters.get_indexer(found.levels)[found.codes]
        frequency = np.asarray(columns["frequency="]) if "frequency=" in columns else None
        relative = np.asarray(columns["weights="]) / self.scale if "weights=" in columns else None
        sampling = Sampling(n, frequency, cluster, row_names=chunk.names)
        return Selection(columns, n, None, sampling, relative, self.scale, 0, ())

    def response(self, chunk: Chunk) -> Any:
        """Text gets both its levels, though the chunk may hold only one."""
        response = self.request.formula.response.evaluate(chunk.columns, self.encoder.state, chunk.names)
        if self.levels is None:
            return response
        return categories(_unwrapped(response).labels(), levels=self.levels.levels, declared=self.levels.declared)

    def design(self, matrix: Matrix, n: int) -> Design:
        """The columns in the solver's coordinates."""
        sparse = matrix.sparse if self.kept is None else matrix.sparse[:, self.kept]
        if self.turn is not None:
            scaled = np.array(matrix.dense, float) * self.units[:, None]
            return Design.of(exact_product(self.turn / self.units, scaled), sparse)
        return Design(n, matrix.dense, np.zeros(len(matrix.dense)) if self.centre is None else self.centre, sparse)


def _unwrapped(response: Any) -> Any:
    return response.labels if isinstance(response, Factor) else response


class PartRegression(Regression):
    """One chunk's rows, for sums and objectives. It learns nothing from them, and is never fitted by itself."""

    def __init__(self, coding: Coding, chunk: Chunk, first: int) -> None:
        #: How many rows in use come before its own.
        self.first = first
        self.formula, self.family = coding.request.formula, coding.family
        self.rows, self.response = coding.rows(chunk), coding.response(chunk)
        self._observe(NoiseOptions())
        matrix = coding.encoder(chunk.columns, len(chunk.kept), chunk.names)
        self.offset = matrix.offset
        if coding.constrained is not None:
            matrix = self._constrained(matrix, coding.constrained)
        self.design = coding.design(matrix, len(chunk.kept))


@dataclass(frozen=True)
class Parts:
    """One pass: a function's result for each part that has rows."""

    source: Partitions
    coding: Coding
    checksum: int

    def __call__(self, work: Callable[[PartRegression], Any]) -> Iterator[Any]:
        total, on_chunk = 0, functools.partial(_on_chunk, self.coding, work)
        for checksum, results in self.source.map(on_chunk, self.coding.request.columns, runs.executor()):
            total += checksum
            yield from results
        if total % 2**64 != self.checksum:
            raise WilksError("The data have changed since the fit began. Fit them again, or fit a copy.")


def _on_chunk(
    coding: Coding, work: Callable[[PartRegression], Any], frame: pd.DataFrame, first: int
) -> tuple[int, list[Any]]:
    chunk = coding.request.chunk(frame, first)
    if not len(chunk.kept):
        return chunk.checksum, []
    # A chunk that the survey never saw means that the data have changed, which the checksum will tell.
    part = PartRegression(coding, chunk, coding.firsts.get(first, 0))
    with np.errstate(all="ignore"):
        return chunk.checksum, [work(part)]

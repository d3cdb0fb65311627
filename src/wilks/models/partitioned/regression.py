"""A generalised linear model whose every sum is one pass over the parts of a table."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from wilks.core.arrays import Array, added, nonzero, triangular
from wilks.core.conditioning import Conditioned, binary_units, condition, exact_product, orthonormal, with_sparse
from wilks.core.design import Design
from wilks.core.objective import Objective
from wilks.core.optimum import Optimum
from wilks.core.parameters import Parameters
from wilks.core.solver import Solution
from wilks.core.summed import Held, Summed
from wilks.data.expression import Factor
from wilks.data.formula import Formula
from wilks.data.matrix import Encoder, Matrix
from wilks.data.partitions import MOST_HELD, Partitions
from wilks.data.table import Categories, Table, categories
from wilks.errors import NotInMemory, WilksError
from wilks.inference import runs
from wilks.inference.sampling import Sampling
from wilks.models.experiments import Estimator, Experiments
from wilks.models.families import Family
from wilks.models.gaussian_noise import NoiseOptions
from wilks.models.partitioned.survey import Request, Survey, labels
from wilks.models.regression import Regression, index_objective
from wilks.models.response import coded_response
from wilks.models.rows import Selection, product, require_clusters, select
from wilks.models.scoring import USUAL_STEPS, finished, first_guess, fit_index
from wilks.models.separation import with_separation

_BY_ROW = ("design", "y", "offset", "trials", "precision", "weights", "predictors", "response")


@dataclass(frozen=True)
class _Coding:
    """What turns a chunk into a regression on its own rows, in everyone's coordinates. Each worker gets a copy."""

    request: Request
    #: A regression with no rows; the levels of a response that is text; and the coefficients, if constrained.
    blank: Regression
    levels: Categories | None
    constrained: Parameters | None
    firsts: Mapping[int, int]
    scale: float
    clusters: pd.Index
    #: The dense columns are centred, or else turned; and which sparse ones are kept.
    centre: Array | None = None
    turn: Array | None = None
    units: Array = field(default_factory=lambda: np.ones(0))
    kept: Array | None = None

    def __call__(
        self, work: Callable[[Regression, int], Any], frame: pd.DataFrame, first: int
    ) -> tuple[int, list[Any]]:
        chunk, part = self.request.chunk(frame, first), copy.copy(self.blank)
        if not (n := len(chunk.kept)):
            return chunk.checksum, []
        cluster = chunk.columns.pop("cluster=", None)
        rows = select(chunk.columns, n, chunk.names, drop_missing=False)
        if cluster is not None:
            found = labels(cluster)
            rows = replace(
                rows, sampling=replace(rows.sampling, cluster=self.clusters.get_indexer(found.levels)[found.codes])
            )
        part.rows = replace(rows, relative=None if rows.relative is None else rows.relative * (rows.scale / self.scale))
        part.response = part.formula.response.evaluate(rows.columns, part.encoder.state, chunk.names)
        if self.levels is not None:
            text = part.response.labels if isinstance(part.response, Factor) else part.response
            part.response = categories(text.labels(), levels=self.levels.levels, declared=self.levels.declared)
        part.y, part.trials, _ = coded_response(part, part.family)
        part.precision = product(part.rows.relative, part.trials)
        part.weights = product(part.precision, rows.sampling.frequency)
        matrix = part.encoder(rows.columns, n, chunk.names)
        part.offset = matrix.offset
        part.design = self._design(
            matrix if self.constrained is None else part._constrained(matrix, self.constrained), n
        )
        with np.errstate(all="ignore"):
            return chunk.checksum, [work(part, self.firsts.get(first, 0))]

    def _design(self, matrix: Matrix, n: int) -> Design:
        sparse = matrix.sparse if self.kept is None else matrix.sparse[:, self.kept]
        if self.turn is not None:
            return Design.of(
                exact_product(self.turn / self.units, np.array(matrix.dense, float) * self.units[:, None]), sparse
            )
        return Design(n, matrix.dense, np.zeros(len(matrix.dense)) if self.centre is None else self.centre, sparse)


class _Pilot(Regression):
    """The regression of the survey's sample. It learns the columns, and gives start values."""

    def __init__(self, source: Partitions, request: Request, survey: Survey, family: Family, constraints: Any) -> None:
        self._source, self._request, self._survey, self._constraint = source, request, survey, None
        options = {name: value for name, value in request.options.items() if name != "cluster"}
        super().__init__(request.formula.text, survey.sample, family, options, NoiseOptions(), None, constraints)

    def _select(self, text: str, table: Table, options: Mapping[str, Any]) -> None:
        table.row_names = table.row_names._replace(positions=self._survey.positions, labels=None)
        self._take(self._request.formula, table, options, self._survey.state)

    def _encoder(self) -> Encoder:
        return Encoder(self.formula, self._survey.state, plentiful=True)

    def _constrained(self, matrix: Matrix, named: Parameters) -> Matrix:
        self._constraint = named  # type: ignore[assignment]
        return super()._constrained(matrix, named)

    def _conditioned(self, matrix: Matrix) -> Conditioned:
        """The sample settles it if its columns have full rank. Otherwise the rank is that of all the rows."""
        n, d, survey = self.rows.sampling.n, len(matrix.dense), self._survey
        blank = Regression.__new__(Regression)
        vars(blank).update(formula=self.formula, encoder=self.encoder, family=self.family)
        response = self.response.labels if isinstance(self.response, Factor) else self.response
        two = isinstance(response, Categories) and len(response.levels) == 2
        levels = response._replace(codes=response.codes[:0]) if two else None
        coding = _Coding(
            self._request, blank, levels, self._constraint, survey.firsts, survey.scale, pd.Index(survey.clusters)
        )
        self.parts = _Parts(self._source, coding, survey.checksum)
        _, basis, collinear = condition(n, matrix.dense) if d else (None, np.eye(0), {})
        if collinear:
            factors = self.parts(lambda part, _: triangular(part.design.block(slice(0, part.design.n)).dense.T))
            factor = functools.reduce(lambda a, b: triangular(np.vstack([a, b])), factors, np.zeros((d, d)))
            _, basis, collinear = orthonormal(d, list(factor.T))
        if not collinear and np.array_equal(basis[1:], np.eye(d)[1:]) and (basis[:1, :1] == 1).all():
            coding = replace(coding, centre=(np.eye(d) - basis).sum(0))
        else:
            coding = replace(coding, turn=basis.T, units=binary_units(matrix.dense))
        if matrix.sparse is not None:
            gram = sum(replace(self.parts, coding=coding)(lambda part, _: part.design.gram()), np.zeros(()))
            size = np.array([np.linalg.norm(column) for column in matrix.dense]) * np.sqrt(survey.n / n)
            kept, basis, collinear = with_sparse(gram, basis, collinear, size)
            coding = replace(coding, kept=kept)
        self.parts = replace(self.parts, coding=coding)
        return Conditioned(coding._design(matrix, n), basis, collinear)


@dataclass(frozen=True)
class _Parts:
    """One pass: a function's result for each part that has rows, and how many come before it."""

    source: Partitions
    coding: _Coding
    checksum: int

    def __call__(self, work: Callable[[Regression, int], Any]) -> Iterator[Any]:
        total, coding = 0, self.coding
        for checksum, results in self.source.map(
            functools.partial(coding, work), coding.request.columns, runs.executor()
        ):
            total += checksum
            yield from results
        if total % 2**64 != self.checksum:
            raise WilksError("The data have changed since the fit began. Fit them again, or fit a copy.")


class PartitionedRegression(Regression):
    """It has no attribute with a value for each row. A call that asks for one gets `NotInMemory`."""

    def __init__(
        self, formula: Formula, source: Partitions, family: Family, options: Mapping[str, Any], constraints: Any
    ) -> None:
        survey = Survey(source, request := Request(formula, options))
        self.pilot = pilot = _Pilot(source, request, survey, family, constraints)
        vars(self).update({name: value for name, value in vars(pilot).items() if name not in _BY_ROW})
        sampling = Sampling(survey.n, total=survey.rows)
        if survey.clusters:
            require_clusters(survey.clusters)
            if len(survey.clusters) * (self.p + 1) ** 2 > MOST_HELD // 2:
                raise WilksError(
                    f"{len(survey.clusters):,} clusters of {self.p:,} coefficients need over {4 * MOST_HELD / 1e9:g} "
                    "GB "
                    "for their sums. Use a coarser grouping, or fewer terms."
                )
            sampling = replace(sampling, cluster=np.arange(0), cluster_names=survey.clusters)
        self.rows = Selection({}, source.rows, None, sampling, None, survey.scale, survey.dropped, tuple(survey.notes))
        self.notes, self.df = (*survey.notes, *pilot.notes), survey.rows - self.p
        if self.noise:
            self.noise = self.noise.on(self.rows)
            if pilot.precision is not None:
                self.noise.log_determinant = self.summed(lambda part: [part.rows.total(np.log(part.precision))])[0]

    def __getattr__(self, name: str) -> NoReturn:
        raise NotInMemory if name in _BY_ROW else AttributeError(name)

    def experiments(self, estimator: Estimator) -> Experiments:
        return _NoExperiments(self, estimator)

    def summed(self, work: Callable[[Any], list[Any]]) -> list[Any]:
        return functools.reduce(added, self.pilot.parts(lambda part, _: work(part)))

    def _built(self, build: Callable[[Any], Objective]) -> Objective:
        return Summed(
            functools.partial(_on_objectives, self.pilot.parts, build), build(self.pilot), self.rows.sampling.n
        )

    def _solved(self, objective: Objective, family: Family, start: Array | None, *, rough: bool = False) -> Solution:
        if start is None:
            few = index_objective(self.pilot, family)
            pilot = fit_index(few, family)
            # A rare level can be separated in the sample alone.
            sound = pilot.converged[0] and pilot.iterations[0] <= USUAL_STEPS
            start = (pilot.theta if sound else first_guess(few, family))[0]
        return finished(objective, start[None])

    def _separated(self, optimum: Optimum, family: Family) -> Optimum:
        """The other rows matter only through their Gram matrix, so a few made-up rows stand for them."""
        theta = optimum.theta

        def others(part: Regression) -> list[Any]:
            perfect = family.escaped(part.y, part.index_of(theta)) != 0
            return [part.design.gram(1.0 - perfect), perfect.sum()]

        def perfect(part: Regression) -> list[Any]:
            rows = np.flatnonzero(escapes := family.escaped(part.y, part.index_of(theta)))
            return [[part.design.block(rows).full()], [escapes[rows]]]

        gram, count = self.summed(others)
        size = np.sqrt(nonzero(gram.diagonal()))
        values, axes = np.linalg.eigh(gram / size / size[:, None])
        if not count or values[0] > 1e-10:
            return optimum
        if count * self.p > MOST_HELD // 10:
            raise WilksError(
                f"The data are separated: {count:,} rows are predicted perfectly, so some estimates are infinite. "
                "Fit a sample of the rows to see which."
            )
        columns, escapes = self.summed(perfect)
        design = Design.of(np.hstack([size[:, None] * axes * np.sqrt(np.maximum(values, 0)), *columns]))
        return with_separation(optimum, design, np.concatenate([np.zeros(self.p), *escapes]), self.rows.sampling.n)


def _on_objectives(parts: _Parts, build: Callable[[Any], Objective], work: Callable[[Held], Any]) -> Iterator[Any]:
    def on(part: Regression, first: int) -> Any:
        sampling = part.rows.sampling
        return work(Held(build(part), first, replace(sampling, cluster=None).copies(), sampling.cluster))

    return parts(on)


class _NoExperiments(Experiments):
    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise NotInMemory

    reweighted = simulated = data = estimate = require_separable = _refuse

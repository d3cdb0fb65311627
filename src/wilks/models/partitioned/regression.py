"""A generalised linear model whose every sum is one pass over the parts of a table."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any, NoReturn

import numpy as np

from wilks.core.arrays import Array, added, nonzero, triangular
from wilks.core.conditioning import Conditioned, binary_units, condition, orthonormal, with_sparse
from wilks.core.design import Design
from wilks.core.objective import Objective
from wilks.core.optimum import Optimum
from wilks.core.parameters import Parameters
from wilks.core.solver import Solution
from wilks.core.summed import Held, Summed
from wilks.data.formula import Formula
from wilks.data.matrix import Encoder, Matrix
from wilks.data.partitions import MOST_HELD, Partitions
from wilks.data.table import Table
from wilks.errors import NotInMemory, WilksError
from wilks.inference.sampling import Sampling
from wilks.models.experiments import Estimator, Experiments
from wilks.models.families import Family
from wilks.models.gaussian_noise import NoiseOptions
from wilks.models.partitioned.parts import Coding, PartRegression, Parts
from wilks.models.partitioned.survey import Request, Survey
from wilks.models.regression import Regression, index_objective
from wilks.models.rows import Selection, require_clusters
from wilks.models.scoring import USUAL_STEPS, finished, first_guess, fit_index
from wilks.models.separation import with_separation

_BY_ROW = ("design", "y", "offset", "trials", "precision", "weights", "predictors", "response")
_MOST_CLUSTER_SUMS = MOST_HELD // 2


class _Pilot(Regression):
    """The regression of the survey's sample. It learns the columns, and gives start values."""

    #: A pass over all the rows, coded as it has learnt.
    parts: Parts

    def __init__(self, survey: Survey, family: Family, constraints: Any) -> None:
        self._survey, request = survey, survey.request
        self._constraint: Parameters | None = None
        options = {name: value for name, value in request.options.items() if name != "cluster"}
        super().__init__(request.formula.text, survey.sample, family, options, NoiseOptions(), None, constraints)

    def _select(self, text: str, table: Table, options: Mapping[str, Any]) -> None:
        table.row_names = self._survey.sample_names
        self._take(self._survey.request.formula, table, options, self._survey.state)

    def _encoder(self) -> Encoder:
        return Encoder(self.formula, self._survey.state, plentiful=True)

    def _constrained(self, matrix: Matrix, named: Parameters) -> Matrix:
        self._constraint = named
        return super()._constrained(matrix, named)

    def _conditioned(self, matrix: Matrix) -> Conditioned:
        """The sample settles it if its columns have full rank. Otherwise the rank is that of all the rows."""
        n, d, survey = self.rows.sampling.n, len(matrix.dense), self._survey
        coding = Coding.of(survey, self, self._constraint)

        def parts(coding: Coding) -> Parts:
            return Parts(survey.source, coding, survey.checksum)

        _, basis, collinear, centre = condition(n, matrix.dense) if d else (None, np.eye(0), {}, np.zeros(0))
        if collinear:
            factors = parts(coding)(lambda part: triangular(part.design.block(slice(0, part.design.n)).dense.T))
            factor = functools.reduce(lambda a, b: triangular(np.vstack([a, b])), factors, np.zeros((d, d)))
            _, basis, collinear = orthonormal(d, list(factor.T))
        if centre is None:
            coding = replace(coding, turn=basis.T, units=binary_units(matrix.dense))
        else:
            coding = replace(coding, centre=centre)
        if matrix.sparse is not None:
            gram = sum(parts(coding)(lambda part: part.design.gram()), np.zeros(()))
            size = np.array([np.linalg.norm(column) for column in matrix.dense]) * np.sqrt(survey.n / n)
            kept, basis, collinear = with_sparse(gram, basis, collinear, size)
            coding = replace(coding, kept=kept)
        self.parts = parts(coding)
        return Conditioned(coding.design(matrix, n), basis, collinear, centre)


class PartitionedRegression(Regression):
    """It has no attribute with a value for each row. A call that asks for one gets `NotInMemory`."""

    def __init__(
        self, formula: Formula, source: Partitions, family: Family, options: Mapping[str, Any], constraints: Any
    ) -> None:
        survey = Survey(source, Request(formula, options))
        self.pilot = pilot = _Pilot(survey, family, constraints)
        # The model and its columns are the pilot's. The rows, and all that counts them, are the whole table's.
        self.kind, self.title, self.formula, self.response_name = pilot.kind, pilot.title, formula, pilot.response_name
        self.family, self.penalty, self.trials_option, self.binary = family, None, pilot.trials_option, pilot.binary
        self.encoder, self.coder, self.dates, self.terms = pilot.encoder, pilot.coder, pilot.dates, pilot.terms
        self.parameters, self.p = pilot.parameters, pilot.p
        sampling = _sampling(survey, self.p)
        self.rows = Selection({}, source.rows, None, sampling, None, survey.scale, survey.dropped, tuple(survey.notes))
        self.notes, self.df = (*survey.notes, *pilot.notes), survey.rows - self.p
        self.noise = pilot.noise and pilot.noise.on(self.rows)
        if self.noise and pilot.precision is not None:
            (self.noise.log_determinant,) = self.summed(lambda part: [part.noise.log_determinant])

    def __getattr__(self, name: str) -> NoReturn:
        raise NotInMemory if name in _BY_ROW else AttributeError(name)

    def experiments(self, estimator: Estimator) -> Experiments:
        return _NoExperiments(self, estimator)

    def summed(self, work: Callable[[Any], list[Any]]) -> list[Any]:
        return functools.reduce(added, self.pilot.parts(work))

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


def _sampling(survey: Survey, p: int) -> Sampling:
    if not survey.clusters:
        return Sampling(survey.n, total=survey.rows)
    require_clusters(survey.clusters)
    if len(survey.clusters) * (p + 1) ** 2 > _MOST_CLUSTER_SUMS:
        raise WilksError(
            f"{len(survey.clusters):,} clusters of {p:,} coefficients need over {8 * _MOST_CLUSTER_SUMS / 1e9:g} GB "
            "for their sums. Use a coarser grouping, or fewer terms."
        )
    return Sampling(survey.n, cluster=np.arange(0), cluster_names=survey.clusters, total=survey.rows)


def _on_objectives(parts: Parts, build: Callable[[Any], Objective], work: Callable[[Held], Any]) -> Iterator[Any]:
    def on(part: PartRegression) -> Any:
        sampling = part.rows.sampling
        return work(Held(build(part), part.first, replace(sampling, cluster=None).copies(), sampling.cluster))

    return parts(on)


class _NoExperiments(Experiments):
    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise NotInMemory

    reweighted = simulated = data = estimate = require_separable = _refuse

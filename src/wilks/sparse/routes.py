"""The ways to an interval after selection. None refits the chosen columns on the rows that chose them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Protocol

import numpy as np
from scipy import special

from wilks.core.arrays import Array, blocks
from wilks.errors import Note, WilksError, counted, listing, unknown
from wilks.inference.dispersion import f_tail
from wilks.inference.joint import Test
from wilks.inference.sets import ConfidenceSet, End
from wilks.results.tabled import ends_of
from wilks.sparse.debiased import Debiaser
from wilks.sparse.design import Design


class Route(Protocol):
    """Intervals and tests by one method. Each set's estimate is the method's own, which is not shrunk."""

    method: str
    notes: tuple[Note, ...]

    def sets(self, names: Sequence[str], level: float) -> list[tuple[ConfidenceSet, float]]:
        """Each coefficient's set, and its p-value against zero."""

    def interval(self, what: Any, level: float) -> ConfidenceSet: ...

    def test(self, null: Mapping[Any, float]) -> Test: ...


def no_set(name: str, level: float, method: str, guarantee: str = "no interval") -> tuple[ConfidenceSet, float]:
    """The row of a coefficient that a method says nothing about."""
    return ConfidenceSet(name, np.nan, ((np.nan, np.nan),), (End.FAILED, End.FAILED), level, method, guarantee), np.nan


class Debiased:
    """Each coefficient of the model with every column, where there are many."""

    method = "debiased"

    def __init__(self, design: Design) -> None:
        if (units := design.rows.sampling.units) < 4:
            raise WilksError(f"{counted(units, 'independent unit')} are too few for an interval after selection.")
        self.design, self._debiaser = design, Debiaser(design)
        self._places = {design.names[j]: place for place, j in enumerate(design.used)}
        self._promise = "asymptotic for the coefficient in the model with every column"
        if not self._debiaser.sparse:
            self._promise = "heuristic, since many coefficients are far from zero"
        elif self._debiaser.leftover.plain:
            self._promise = "heuristic, since there seem to be many weak effects"
        elif len(self._debiaser.columns) < len(design.used):
            self._promise += ", if few of those are far from zero"
        self._known: dict[str, Array] = {}
        text = (
            f"At least {counted(len(self._debiaser.columns), 'column')} matter, which is not few for "
            f"{counted(design.rows.sampling.rows, 'row')}. Debiased intervals may be biased; use method='split'."
        )
        self.notes: tuple[Note, ...] = () if self._debiaser.sparse else (Note("not_sparse", text),)
        if self._debiaser.sparse and self._debiaser.leftover.plain:
            text = (
                "The residuals suggest many effects that are each too weak to detect. Debiased intervals of such "
                "effects can cover too rarely. method='split' does not assume that there are few."
            )
            self.notes += (Note("weak_effects", text),)
        self._stretch = self._debiaser.leftover.attenuation if design.sample.family.name == "binomial" else 1.0
        if separating := [design.names[j] for j in design.used[self._debiaser.escapes != 0]]:
            text = f"There is separation: without a penalty the data set no limit on one side of {listing(separating)}."
            self.notes += (Note("separated", text),)

    def sets(self, names: Sequence[str], level: float) -> list[tuple[ConfidenceSet, float]]:
        if new := [name for name in names if name in self._places and name not in self._known]:
            for some in (new[part] for part in blocks(len(new), 500)):
                found = self._debiaser.corrected(np.array([self._places[name] for name in some]))
                self._known.update(zip(some, np.column_stack(found[:3])))
        return [self._set(name, level) if name in self._places else no_set(name, level, "dropped") for name in names]

    def _set(self, name: str, level: float) -> tuple[ConfidenceSet, float]:
        estimate, se, df = self._known[name].tolist()
        lower, upper, p = -np.inf, np.inf, 1.0
        if se < np.inf:
            half = -se * float(special.stdtrit(df, (1 - level) / 2))
            escape = self._debiaser.escapes[self._places[name]]
            lower, upper = lower if escape < 0 else estimate - half, upper if escape > 0 else estimate + half
            # Effects that a logistic fit leaves out pull all the others towards zero, and never across it.
            lower, upper = min(lower, lower * self._stretch), max(upper, upper * self._stretch)
            p = 2 * float(special.stdtr(df, -abs(estimate) / se)) if se else float(not estimate)
        pieces = ((lower, upper),)
        found = ConfidenceSet(name, estimate, pieces, ends_of(pieces), level, self.method, self._promise)
        return replace(found, se=se, df=df, notes=self.notes), p

    def interval(self, what: Any, level: float) -> ConfidenceSet:
        self._place(what)
        return self.sets([what], level)[0][0]

    def test(self, null: Mapping[Any, float]) -> Test:
        found, q = self._debiaser.corrected(np.array([self._place(name) for name in null])), len(null)
        if not (np.isfinite(found.se) & (found.se > 0)).all():
            raise WilksError(f"The data set no limit on one of {listing(null)}, or fit exactly, so there is no test.")
        # As for Hotelling's statistic, estimating a covariance costs degrees of freedom.
        df = float(found.df.mean()) - q + 1
        if q > max(df, 1):
            raise WilksError(f"{q:,} coefficients are too many to test together on these rows. Test fewer.")
        z, scaled = (found.estimate - list(null.values())) / found.se, found.influence / found.se[:, None]
        statistic = float(z @ np.linalg.lstsq(scaled @ scaled.T, z)[0]) / q * df / (df + q - 1)
        hypothesis = ", ".join(f"{name} = {value:g}" for name, value in null.items())
        p = float(f_tail(np.array(statistic), q, df))
        return Test(hypothesis, statistic, (q, df), p, "debiased", self._promise)

    def _place(self, name: Any) -> int:
        if isinstance(name, str) and name in self._places:
            return self._places[name]
        if isinstance(name, str) and name.isidentifier():
            raise unknown("coefficient", name, self.design.names)
        raise WilksError(
            "With this many columns, debiased intervals and tests are for coefficients by name. For a function of "
            "them, use method='split'."
        )

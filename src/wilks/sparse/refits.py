"""Intervals from an ordinary fit: of every column where the rows allow it, or of those that other rows chose."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from wilks.core.arrays import Array
from wilks.errors import Note, WilksError, counted, listing, quietly
from wilks.inference.joint import Test
from wilks.inference.sets import ConfidenceSet
from wilks.models.gaussian_noise import NoiseOptions
from wilks.models.regression import Regression
from wilks.results.fit import Fit
from wilks.results.recipe import Arguments
from wilks.sparse import folds
from wilks.sparse.design import Design
from wilks.sparse.penalties import Sparse
from wilks.sparse.routes import no_set
from wilks.sparse.tuning import chosen_fit

_RESPONSE, _OFFSET = "_response_", "_offset_"


class Refitted:
    """The default intervals of an unpenalised fit of some columns, by their places in the sample."""

    def __init__(self, design: Design, places: Array, method: str, target: str, source: str) -> None:
        self.design, self.places, self.method, self._target, self._source = design, places, method, target, source
        self.names = [design.names[j] for j in design.used[places]]
        with quietly():  # the sparse fit warns of these notes itself, with their source
            self._fit = _plain_fit(design, places, self.names)
        self._found: dict[float, dict[str, tuple[ConfidenceSet, float]]] = {}
        self.notes: tuple[Note, ...] = self._own(self._fit._state.notes)

    def _own(self, notes: Sequence[Any]) -> tuple[Note, ...]:
        return tuple(
            Note(note.kind, f"In {self._source}, which gives the intervals: {note}", note.serious)
            for note in notes
            if note.kind not in ("zero_weight", "not_counts")
        )

    def _relabelled(self, found: ConfidenceSet) -> ConfidenceSet:
        promise = f"asymptotic for the coefficient in {self._target}, by the {found.method} of {self._source}"
        return replace(found, method=self.method, guarantee=promise, reason="", notes=self._own(found.notes))

    def sets(self, names: Sequence[str], level: float) -> list[tuple[ConfidenceSet, float]]:
        if level not in self._found:
            with quietly():
                summary = self._fit.summary(level)
            rows = [(found, p) for found, p in zip(summary.sets, summary.p_values) if found.method != "dropped"]
            self._found[level] = {found.name: (self._relabelled(found), p) for found, p in rows}
            self.notes = self._own(summary.notes)
        used, inside = {self.design.names[j] for j in self.design.used}, set(self.names)

        def absent(name: str) -> tuple[ConfidenceSet, float]:
            if name in inside:
                return no_set(name, level, "collinear", "no interval, since the other columns span this one")
            if name in used:
                return no_set(name, level, "not chosen", "no interval, since the first half did not choose the column")
            return no_set(name, level, "dropped")

        return [self._found[level].get(name) or absent(name) for name in names]

    def interval(self, what: Any, level: float) -> ConfidenceSet:
        route = self._with([what])
        with quietly():
            return route._relabelled(route._fit.interval(what, level))

    def test(self, null: Mapping[Any, float]) -> Test:
        route = self._with(list(null))
        with quietly():
            found = route._fit.test(null)
        promise = f"asymptotic for the coefficients in {route._target}, by the {found.method} of {self._source}"
        return replace(found, method=self.method, guarantee=promise, reason="")

    def _with(self, asked: Sequence[Any]) -> Refitted:
        """A column that the user names was not chosen by these rows, so it may join the others."""
        design = self.design
        more = [k for k, j in enumerate(design.used) if design.names[j] in asked and k not in self.places]
        if not more:
            return self
        target = f"{self._target}, and {listing(design.names[j] for j in design.used[more])}"
        return Refitted(design, np.union1d(self.places, more), self.method, target, self._source)

    def ends(self, columns: Array, offset: Array, interval: str, level: float, noise: Mapping[str, Any]) -> Array:
        """The ends of a prediction, as (2, rows), from the new rows' values of this fit's columns."""
        table = dict(zip(self.names, columns)) | {_OFFSET: offset}
        with quietly():
            found = self._fit.predict(table, interval, level, **noise)
        return np.array(found[["lower", "upper"]]).T


def whole(design: Design) -> Refitted:
    """With no penalty left in the correction, a debiased estimate is that of the fit of every column."""
    places = np.arange(len(design.used))
    return Refitted(design, places, "debiased", "the model with every column", "the unpenalised fit")


def split(design: Design, penalty: Sparse, seed: int) -> Refitted:
    """Choose columns on one half of the rows or clusters, and fit them on the other."""
    sampling = design.rows.sampling
    if sampling.units < 8:
        raise WilksError(f"{counted(sampling.units, 'independent unit')} are too few to split in half. It takes 8.")
    first, second = (design.part(share) for share in folds.deal(design.sample, sampling, 2, seed + 1))
    try:
        sizes = np.abs(chosen_fit(first, penalty)[0].coefficients)
    except WilksError as error:
        raise WilksError(f"The columns could not be chosen on half of the data. {error}") from None
    sizes[design.sample.free] = np.inf
    most = max(int(0.5 * first.capacity), int(design.sample.free.sum()) + 1)
    places = np.sort(np.argsort(-sizes, kind="stable")[: min(most, np.count_nonzero(sizes))])
    if not len(places):
        raise WilksError("The first half of the data chose no column, so there is nothing to fit on the second.")
    target = f"the model of the {counted(len(places), 'column')} that the first half chose"
    return Refitted(second, places, "split", target, "the fit of the second half")


def _plain_fit(design: Design, places: Array, names: Sequence[str]) -> Fit:
    """Rows keep their places among the user's, so that notes name them rightly. Those not in use have no weight."""
    rows, sampling = design.rows, design.rows.sampling

    def spread(values: Array | None) -> Array | None:
        if values is None or rows.kept is None:
            return values
        found = np.zeros(rows.given, values.dtype)
        found[rows.kept] = values
        return found

    table = {name: spread(design.column(place)) for name, place in zip(names, places) if place or not design.intercept}
    table[_RESPONSE] = spread(design.y if design.trials is None else np.round(design.y * design.trials))
    table[_OFFSET] = spread(design.offset)
    ones = None if rows.kept is None else np.ones(sampling.n)
    options = {
        "frequency": spread(ones if sampling.frequency is None else sampling.frequency),
        "weights": spread(None if rows.relative is None else rows.relative * rows.scale),
        "cluster": spread(sampling.cluster),
        "trials": spread(design.trials),
    }
    offset = f" + offset({_OFFSET})" * bool(design.formula.offsets)
    text = f"{_RESPONSE} ~ {int(design.intercept)} + . - {_OFFSET}{offset}"
    problem = Regression(text, table, design.sample.family, options, NoiseOptions(), None)
    return Fit(problem, Regression.fit, Arguments.of(text, table, {}))  # type: ignore[arg-type]

"""A formula's data, checked and standardised for a sparse penalty."""

from __future__ import annotations

import copy
import functools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
from scipy import special

from wilks.core.arrays import Array, blocks, nonzero
from wilks.core.objective import weighted
from wilks.data.matrix import Matrix
from wilks.data.new_rows import RowCoder
from wilks.errors import Note, WilksError, counted, listing, unknown
from wilks.models.families import Family
from wilks.models.formula_data import FormulaData
from wilks.models.response import coded_response
from wilks.models.rows import Draw, product
from wilks.sparse.sample import Sample

#: The design is held dense.
MOST_CELLS = 400_000_000


class Design(FormulaData):
    """Columns have mean 0 and mean square 1, and so has a gaussian response. Without an intercept none is centred."""

    def __init__(self, text: str, data: Any, family: Family, options: Mapping[str, Any], keep: Sequence[str]) -> None:
        _check_options(family, options)
        matrix = self.read(text, data, options)
        if smooth := [f.label for term in self.formula.terms for f in term if f.function == "s"]:
            raise WilksError(f"A sparse penalty cannot take the smooth term {smooth[0]}. Use bs(), or no penalty=.")
        self.names = tuple(self.encoder.names)
        self.coder = RowCoder(self.encoder, self.dates, {})
        self.y, self.trials, notes = coded_response(self, family)
        #: The number of trials, if it was given as one number, which new rows then have too.
        self.usual_trials = options["trials"] if isinstance(options.get("trials"), Real) else None
        n, self.predictors = len(self.y), {}
        self.offset = np.zeros(n) if matrix.offset is None else matrix.offset
        weights = product(self.rows.weights, self.trials)
        weights = np.ones(n) if weights is None else weights

        self.intercept = () in self.formula.terms
        free = self._free(keep)
        x = _dense(matrix, n)
        self.centres, self.scales = _standardise(x, weights / weights.sum(), self.intercept)
        if self.intercept:
            x[0], self.centres[0], self.scales[0] = 1.0, 0.0, 1.0
        #: The places among the names of the columns that are fitted.
        self.used, dropped = self._distinct(x, free)
        self.notes += (*notes, *dropped)
        y, offset = self._response(family, weights / weights.sum())
        self.sample = Sample(
            x if len(self.used) == len(x) else x[self.used], y, offset, weights, free[self.used], family
        )
        if self.sample.free.all():
            raise WilksError(f"{text!r} has no column that varies and is penalised. Add predictors, or drop penalty=.")
        if (kept := self.sample.x[self.sample.free]).size and np.linalg.matrix_rank(kept) < len(kept):
            raise WilksError("The columns in keep= are collinear, or more than the rows. Keep fewer.")

    def _free(self, keep: Sequence[str]) -> Array:
        free, places = np.zeros(len(self.names), bool), {name: [k] for k, name in enumerate(self.names)}
        places = self.encoder.terms | places
        for name in keep:
            if name not in places:
                raise unknown("term to keep named", name, places)
            free[places[name]] = True
        free[0] |= self.intercept
        return free

    def _distinct(self, x: Array, free: Array) -> tuple[Array, list[Note]]:
        """The columns that vary, less later copies. Copies have the same size along any direction."""
        varies = np.flatnonzero(self.scales > 0)
        along = np.abs(x @ np.random.default_rng(0).normal(size=x.shape[1])) / np.sqrt(x.shape[1])
        order = varies[np.argsort(along[varies])]
        copies: dict[int, int] = {}
        ends = np.flatnonzero(np.diff(along[order], prepend=-np.inf, append=np.inf) > 1e-7)
        for start, stop in zip(ends[:-1][np.diff(ends) > 1], ends[1:][np.diff(ends) > 1]):
            run = sorted(order[start:stop], key=lambda j: (not free[j], j))
            while len(run) > 1:
                first, *rest = run
                copies |= {j: first for j in rest if min(np.abs(x[j] - s * x[first]).max() for s in (1, -1)) < 1e-7}
                run = [j for j in rest if j not in copies]
        notes = []
        if constant := [self.names[j] for j in np.flatnonzero(self.scales == 0)]:
            notes.append(
                Note("constant", f"Left out, with a coefficient of 0, for being constant: {listing(constant)}.")
            )
        if copies:
            pairs = [f"{self.names[j]} (as {self.names[first]})" for j, first in sorted(copies.items())]
            text = f"Left out, with a coefficient of 0, for being collinear with one other column: {listing(pairs)}."
            notes.append(Note("collinear", f"{text} That other column's coefficient stands for both."))
        return np.setdiff1d(varies, list(copies)), notes

    def _response(self, family: Family, shares: Array) -> tuple[Array, Array]:
        """The response and offset to fit. This sets the origin and unit of the index."""
        self.origin, self.unit = 0.0, 1.0
        if not family.quadratic:
            constant = np.ptp(self.y) == 0 and (self.y[0] in family.limits or not np.ptp(self.offset))
            y, offset = self.y, self.offset
        else:
            row = (self.y - self.offset)[None]
            (self.origin,), (self.unit,) = _standardise(row, shares, self.intercept)
            y, offset, constant = row[0], np.zeros(len(shares)), not self.unit
        if constant:
            raise WilksError(f"The response {self.response_name!r} is constant, so there is nothing to explain.")
        return y, offset

    def original(self, coefficients: Array) -> Array:
        """Standardised coefficients in the user's units, for every name."""
        found = np.zeros(len(self.names))
        found[self.used] = coefficients * self.unit / self.scales[self.used]
        if self.intercept:
            found[0] += self.origin - found @ self.centres
        return found

    def loglik(self, deviance: float) -> float:
        """The log-likelihood that goes with a mean deviance, with every constant."""
        rows, n = self.rows, self.rows.sampling.rows
        if self.sample.family.quadratic:
            spread = 0.0 if rows.relative is None else rows.total(np.log(rows.relative))
            return float(spread - n * (np.log(2 * np.pi * max(deviance, 1e-30)) + 2 * np.log(self.unit) + 1)) / 2
        return self._perfect - deviance * float(self.sample.weights.sum()) / 2

    @functools.cached_property
    def _perfect(self) -> float:
        """The log-likelihood of counts that are fitted exactly."""
        y, trials = self.y, 1.0 if self.trials is None else self.trials
        if self.sample.family.name == "poisson":
            each = special.xlogy(y, y) - y - special.gammaln(y + 1)
        else:
            each = -trials * (special.entr(y) + special.entr(1 - y))
            each -= np.log1p(trials) + special.betaln(trials * y + 1, trials * (1 - y) + 1)
        return float(weighted(each, self.rows.weights).sum())

    @property
    def capacity(self) -> float:
        """How many unpenalised coefficients these rows can bear: one to two rows, and one to five events."""
        rows, y, trials = self.rows, self.y, 1.0 if self.trials is None else self.trials
        if self.sample.family.quadratic or (self.sample.family.name == "poisson" and (y % 1).any()):
            return rows.sampling.rows / 2
        others = rows.total(trials * (1 - y)) if self.sample.family.name == "binomial" else np.inf
        return min(rows.sampling.rows / 2, max(min(rows.total(trials * y), others) / 5, 5))

    def part(self, share: Array) -> Design:
        """The design with this share of each row, which is whole copies of it, or whole clusters."""
        other, rows, sampling = copy.copy(self), np.flatnonzero(share), self.rows.sampling
        vars(other).pop("_perfect", None)
        counts = None if sampling.frequency is None else np.round(sampling.frequency * share)[rows]
        labels = None if sampling.cluster is None else np.unique(sampling.cluster[rows], return_inverse=True)[1]
        other.rows = self.rows.take(Draw(rows, counts, labels))
        other.sample = replace(self.sample, weights=self.sample.weights * share).take(rows)
        other.y, other.offset = self.y[rows], self.offset[rows]
        other.trials = None if self.trials is None else self.trials[rows]
        return other

    def column(self, place: int) -> Array:
        """One of the fitted columns in the user's units."""
        centre, scale = self.centres[self.used[place]], self.scales[self.used[place]]
        values = self.sample.x[place] * scale + centre
        return values * (np.abs(values) > 1e-14 * abs(centre))


def _check_options(family: Family, options: Mapping[str, Any]) -> None:
    if family.name not in ("gaussian", "binomial", "poisson") or not family.canonical:
        raise WilksError(
            "A sparse penalty goes with the gaussian, binomial or poisson family and its usual link, not "
            f"{family.name} with the {family.link.name} link. Poisson's intervals also hold for overdispersed counts."
        )
    if options.get("trials") is not None and family.name != "binomial":
        raise WilksError(f"trials= goes with family='binomial', not {family.name!r}.")
    if options.get("serial") is not None:
        raise WilksError("serial= does not apply to a sparse penalty. Cut the series into long blocks, as cluster=.")


def _dense(matrix: Matrix, n: int) -> Array:
    if (p := len(matrix.order)) * n > MOST_CELLS:
        raise WilksError(
            f"A sparse penalty takes {MOST_CELLS:,} numbers at most, and {counted(n, 'row')} of {counted(p, 'column')} "
            "are more. Use fewer, or merge equal rows with frequency=."
        )
    x = np.empty((p, n))
    for place, column in zip(matrix.order, matrix.dense):
        x[place] = column
    if matrix.sparse is not None:
        x[matrix.order[len(matrix.dense) :]] = matrix.sparse.T.toarray()
    return x


def _standardise(x: Array, shares: Array, centred: bool) -> tuple[Array, Array]:
    """Standardise the rows of ``x`` in place. The scale is 0 for one that varies by no more than its rounding."""
    centres, scales = np.zeros(len(x)), np.zeros(len(x))
    for some in blocks(len(x), 100_000 // x.shape[1]):
        part = x[some]
        low, high = part.min(1), part.max(1)
        size = nonzero(np.maximum(-low, high))
        if centred:
            part -= low[:, None]
            part -= (rest := part @ shares)[:, None]
            centres[some] = low + rest
        part /= size[:, None]  # so that no square overflows
        spread = np.sqrt((part * part) @ shares) * (high - low > 4e-16 * size if centred else 1)
        part /= nonzero(spread)[:, None]
        scales[some] = spread * size
    return centres, scales

"""Two-stage least squares from a formula such as ``y ~ w + [x ~ z1 + z2]``."""

from __future__ import annotations

import itertools
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from wilks.core.arrays import Array, nonzero
from wilks.core.conditioning import Conditioned, condition
from wilks.data.formula import has_dot, parse
from wilks.data.matrix import Encoder
from wilks.data.new_rows import RowCoder
from wilks.data.table import Table
from wilks.errors import WilksError, counted, listing
from wilks.inference.covariance import covariance
from wilks.inference.targets import Linear
from wilks.instrumented.anderson_rubin import Reduced
from wilks.models.formula_data import FormulaData
from wilks.models.response import numeric_response
from wilks.results.least_squares import least_squares

_PART = r"((?:`[^`]*`|\[[^\[\]~]*\]|[^\[\]~`])*)"
_BRACKET = re.compile(rf"\[{_PART}~{_PART}\]")
MOST_ENDOGENOUS, MOST_INSTRUMENTS = 10, 200


class TwoStage(FormulaData):
    """The data and the estimate. The first stage's coordinates are the controls, and then the instruments."""

    def __init__(self, text: str, data: Any, options: Mapping[str, Any]) -> None:
        self.title = f"Two-stage least squares: {' '.join(text.split())}"
        together, *inside = split(text, Table(data).names)
        self.read(together, data, options)
        formula = self.formula
        # A saved fit parses its formula again, so the structural one must stand by itself.
        self.encoder = Encoder(parse(_BRACKET.sub(lambda found: found[1], text), formula.names))
        first = Encoder(formula._replace(terms=[term for term in formula.terms if _label(term) not in inside[0]]))
        x, self.offset = self._columns(self.encoder)
        z = self._columns(first)[0]
        self.y = numeric_response(self) - (0 if self.offset is None else self.offset)
        self.names, self.coder = self.encoder.names, RowCoder(self.encoder, self.dates, {})
        self.endogenous = [k for label in self.encoder.terms if label in inside[0] for k in self.encoder.terms[label]]
        self.controls = [k for k in range(len(x)) if k not in self.endogenous]
        excluded = [k for label in first.terms if label in inside[1] for k in first.terms[label]]
        self.x = [x[k] for k in self.endogenous]
        self._first_stage([x[k] for k in self.controls], [z[k] for k in excluded], [first.names[k] for k in excluded])
        self._second_stage([x[k] for k in self.controls])

    def _columns(self, encoder: Encoder) -> tuple[list[Array], Array | None]:
        matrix = encoder(self.predictors, self.rows.sampling.n, self.rows.sampling.row_names)
        return matrix.columns(), matrix.offset

    def _first_stage(self, controls: list[Array], instruments: list[Array], names: list[str]) -> None:
        rows, m, d = self.rows, len(self.x), len(controls)
        if m > MOST_ENDOGENOUS or len(instruments) > MOST_INSTRUMENTS:
            raise WilksError(
                f"There may be {MOST_ENDOGENOUS} endogenous columns and {MOST_INSTRUMENTS} instruments at most."
            )
        if rows.sampling.rows <= d + len(instruments):
            raise WilksError(
                f"{counted(rows.sampling.rows, 'row')} are too few for {d + len(instruments)} controls and instruments."
            )
        self.design, self.basis, collinear, _ = condition(rows.sampling.n, [*controls, *instruments])
        if dropped := [self.names[self.controls[j]] for j in collinear if j < d]:
            raise WilksError(f"The control {listing(dropped)} is collinear with the others. Remove it.")
        self.instruments = [d + k for k in range(len(instruments)) if d + k not in collinear]
        self.redundant = [names[j - d] for j in collinear]
        if len(self.instruments) < m:
            spare = f" ({listing(self.redundant)} adds nothing to the other columns)" * bool(self.redundant)
            raise WilksError(
                f"There are {counted(m, 'endogenous column')} but only "
                f"{counted(len(self.instruments), 'instrument')}{spare}, so the coefficients are not identified. "
                "Supply at least one instrument for each."
            )
        self.stages = [least_squares(self.design, v, rows, self.basis) for v in (self.y, *self.x)]
        self._reduced: dict[str, tuple[Reduced, Any]] = {}

    def _second_stage(self, controls: list[Array]) -> None:
        """Least squares on the fitted columns, of a response that leaves the residuals of the real ones."""
        fitted = [self.design.times(stage.optimum.theta) for stage in self.stages[1:]]
        design, basis, collinear, _ = second = condition(self.rows.sampling.n, [*controls, *fitted])
        if collinear or not _varies(second, self.x, len(controls)):
            raise WilksError(
                f"The instruments tell nothing of {listing(self.names[k] for k in self.endogenous)} beyond the "
                "controls, so the coefficients are not identified. Supply an instrument that moves each."
            )
        slopes = (basis @ least_squares(design, self.y, self.rows).optimum.theta)[len(controls) :]
        response = self.y - sum(slope * (real - part) for slope, real, part in zip(slopes, self.x, fitted))
        self.analysis = least_squares(
            design, response, self.rows, basis[np.argsort([*self.controls, *self.endogenous])], self.names
        )
        self.residuals = response - design.times(self.analysis.optimum.theta)

    def reduced(self, kind: str) -> tuple[Reduced, Any]:
        """The first stages of the response and the endogenous columns; and what gives degrees of freedom."""
        if kind not in self._reduced:
            targets = Linear.named(self.stages[0].optimum, np.arange(len(self.basis)))
            own = [covariance(stage, kind).matrix(targets, marked=False) for stage in self.stages]
            sizes, values = [np.sqrt(stage.dispersion.value) or 1.0 for stage in self.stages], (self.y, *self.x)
            blocks = np.array([[matrix * (a == b) for b in range(len(own))] for a, matrix in enumerate(own)])
            for a, b in itertools.combinations(range(len(own)), 2):
                # Each covariance is a quadratic form in the residuals, so that of a sum gives the cross term.
                both = least_squares(self.design, values[a] / sizes[a] + values[b] / sizes[b], self.rows, self.basis)
                cross = (
                    covariance(both, kind).matrix(targets, marked=False)
                    - own[a] / sizes[a] ** 2
                    - own[b] / sizes[b] ** 2
                )
                blocks[a, b] = blocks[b, a] = cross * sizes[a] * sizes[b] / 2
            slopes = np.array([self.basis @ stage.optimum.theta for stage in self.stages])
            self._reduced[kind] = Reduced(slopes, blocks), covariance(self.stages[0], kind)
        return self._reduced[kind]


def _label(term: Any) -> str:
    return ":".join(factor.label for factor in term) or "Intercept"


def split(text: str, names: list[str]) -> tuple[str, Any, Any]:
    """A plain formula with every term, and the labels of the endogenous terms and of the instruments."""
    if len(brackets := _BRACKET.findall(text)) != 1 or not all(part.strip() for part in brackets[0]):
        raise WilksError("Instruments go in one pair of brackets, as in 'y ~ w + [x1 + x2 ~ z1 + z2 + z3]'.")
    before, after = _BRACKET.sub("\0", text).split("\0", 1)
    if not (re.search(r"[~+]\s*$", before) and re.match(r"\s*([-+]|$)", after)) or has_dot(before + after):
        raise WilksError(
            "The brackets are a term of their own, and the controls are named: 'y ~ w + [x + x:w ~ z + z:w]'."
        )
    response = before.partition("~")[0]
    endogenous, instruments, controls = (
        {_label(term): {name for factor in term for name in factor.columns} for term in parse(part, names).terms}
        for part in (*(f"{response} ~ 0 + {inside}" for inside in brackets[0]), f"{before} 1 {after}")
    )
    if both := endogenous.keys() & instruments:
        raise WilksError(
            f"{listing(both)} cannot be its own instrument. If it is exogenous, put it outside the brackets."
        )
    if both := (endogenous.keys() | instruments) & controls.keys():
        raise WilksError(f"{listing(both)} is both inside and outside the brackets. Controls are instruments already.")
    for (label, columns), (source, own) in itertools.product((controls | instruments).items(), endogenous.items()):
        if own <= columns:
            raise WilksError(
                f"{label!r} is made from the endogenous {source!r}, so it is endogenous too. Put it before the ~ in "
                "the brackets, with an instrument of its own."
            )
    return f"{before} {' + '.join(brackets[0])} {after}", set(endogenous), set(instruments)


def _varies(second: Conditioned, real: list[Array], controls: int) -> bool:
    """Whether what the instruments add to each fitted column is more than rounding."""
    gram = second.design.gram()
    size = np.sqrt(nonzero(gram.diagonal()))
    rows = second.basis[controls:] / size
    added = 1 / np.vecdot(rows, np.linalg.solve(gram / size / size[:, None], rows.T).T)
    return bool((added > 1e-20 * second.design.n * np.array([x.var() for x in real])).all())

"""A formula such as ``y ~ d | z1 + z2`` and a table, as an outcome, treatments and controls."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from wilks.core.arrays import Array
from wilks.data.formula import Formula, parse
from wilks.data.matrix import Encoder
from wilks.data.table import Table
from wilks.errors import WilksError, counted, listing
from wilks.learning.task import MOST_CELLS
from wilks.models.formula_data import FormulaData
from wilks.models.response import numeric_response

LEAST_ROWS, LEAST_CLUSTERS, MOST_TREATMENTS, MOST_CONTROLS = 30, 5, 30, 1000
SUPPLY = (
    "Supply rows in which the treatment differs among equal controls, leave out a control that fixes it, or state the "
    "controls' form with wilks.fit."
)
_QUOTED = re.compile(r"""`[^`]*`|"[^"]*"|'[^']*'|\([^()]*\)""")


class EffectData(FormulaData):
    """``responses`` holds the outcome and then the treatments, which are coded as in a formula with an intercept."""

    def __init__(self, text: Any, data: Any, options: Mapping[str, Any]) -> None:
        head, tail = _split(text)
        names, reserved = Table(data).names, [value for value in options.values() if isinstance(value, str)]
        first, response = parse(head, names, reserved), head.partition("~")[0]
        second = parse(f"{response} ~ {tail}", names, [*reserved, *first.predictors])
        _check_parts(first, second)
        quoted = " + ".join(f"`{name}`" for name in dict.fromkeys([*first.predictors, *second.predictors]))
        self.read(f"{response} ~ {quoted}", data, options)
        sampling = self.rows.sampling
        self.names, treatments = self._columns(first, MOST_TREATMENTS, "treatment")
        self.controls = self._columns(second, min(MOST_CONTROLS, MOST_CELLS // sampling.n), "control")[1]
        self.responses = np.c_[numeric_response(self), treatments]
        if sampling.n < (least := max(LEAST_ROWS, 10 * len(self.names))):
            raise WilksError(
                f"{counted(sampling.n, 'row')} are too few to learn what the controls do; it takes {least}. "
                "State their form with wilks.fit."
            )
        if sampling.units < LEAST_CLUSTERS:
            raise WilksError(f"Whole clusters are held out, so there must be {LEAST_CLUSTERS}. Use a finer grouping.")
        labels = [self.response_name, *self.names]
        if flat := [name for name, size in zip(labels, np.ptp(self.responses, axis=0)) if not size]:
            raise WilksError(f"{listing(flat)} is the same in every row. Supply rows in which it differs.")
        if not self.names or not np.ptp(self.controls, axis=0).any():
            raise WilksError("There must be a treatment and a control that vary. Without controls, use wilks.fit.")

    def _columns(self, formula: Formula, most: int, kind: str) -> tuple[list[str], Array]:
        n = self.rows.sampling.n
        encoder = Encoder(formula._replace(terms=[(), *filter(None, formula.terms)]))
        if encoder.curves:
            raise WilksError(
                f"Name the column itself in place of {next(iter(encoder.curves))!r}. The learner finds the controls' "
                "curves, and bs(d, df=4) gives a treatment one."
            )
        matrix = encoder(self.predictors, n, self.rows.sampling.row_names)
        if (count := len(encoder.names) - 1) > most:
            raise WilksError(f"The {kind}s make {count:,} columns, and the limit is {most:,}. Merge or remove some.")
        return list(encoder.names[1:]), np.reshape(matrix.columns()[1:], (-1, n)).T


def _split(text: Any) -> tuple[str, str]:
    """What stands before and after the one bar that is in no name or call."""
    masked, count = text if isinstance(text, str) and len(text) < 100_000 else "", 1
    for _ in range(50):
        if count:
            masked, count = _QUOTED.subn(lambda found: "_" * len(found[0]), masked)
    if not re.fullmatch(r"[^|~]+~\s*+[^|~]+\|\s*+[^|~]+", masked):
        raise WilksError(
            f"The formula reads 'outcome ~ treatments | controls', as in 'y ~ d | z1 + z2'; got {text!r:.80}."
        )
    bar = masked.index("|")
    return text[:bar], text[bar + 1 :]


def _check_parts(first: Formula, second: Formula) -> None:
    if first.offsets or second.offsets:
        raise WilksError("This model takes no offset. Subtract it from the outcome, or make it a control.")
    if not (first.predictors and second.predictors):
        raise WilksError("Name a treatment before the bar and a control after it. Without controls, use wilks.fit.")
    if both := set(first.response.columns) & set(second.predictors):
        raise WilksError(f"{listing(both)} is in both the outcome and the controls. Make the outcome a column.")
    for term in filter(None, first.terms):
        if {name for factor in term for name in factor.columns} <= set(second.predictors):
            label = ":".join(factor.label for factor in term)
            raise WilksError(f"The treatment {label!r} is made of controls, so its effect is not identified. {SUPPLY}")

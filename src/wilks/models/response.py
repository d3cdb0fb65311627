"""A regression's response as numbers that its family allows."""

from __future__ import annotations

import numpy as np

from wilks.core.arrays import Array
from wilks.data.expression import Factor
from wilks.data.table import Categories, level_values, numbers, require_finite
from wilks.errors import Note, RowNames, WilksError, listing
from wilks.models.families import Binomial, Family, Poisson
from wilks.models.formula_data import FormulaData

_FAILURES = {"no", "n", "false", "f", "absent", "negative", "failure", "fail"}
_SUCCESSES = {"yes", "y", "true", "t", "present", "positive", "success", "pass"}


def numeric_response(x: FormulaData) -> Array:
    """A private copy of the response, which must be one finite number a row."""
    label, names = repr(x.formula.response.label), x.rows.sampling.row_names
    values = x.response.labels if isinstance(x.response, Factor) else x.response
    if isinstance(values, Categories) and len(values.levels) == 2 and np.isnan(level_values(values)).all():
        raise WilksError(
            f"The response {label} is text, with the levels {listing(values.levels)}. Use family='binomial'."
        )
    if not isinstance(values, Categories) and np.shape(values) != (x.rows.sampling.n,):
        raise WilksError(f"The response {label} must give one number for each row.")
    y = np.array(numbers(values, f"The response {label}", names))
    require_finite(y, f"The response {label}", names)
    return y


def coded_response(x: FormulaData, family: Family) -> tuple[Array, Array | None, list[Note]]:
    """The response (for a binomial, the share of successes), the trials if given, and notes on its coding."""
    label, names = repr(x.formula.response.label), x.rows.sampling.row_names
    trials = np.array(x.rows.columns["trials="]) if "trials=" in x.rows.columns else None
    values = x.response.labels if isinstance(x.response, Factor) else x.response
    if isinstance(family, Binomial) and isinstance(values, Categories) and trials is None:
        spelled = level_values(values)
        if np.isnan(spelled).all() or (values.declared and not np.isin(spelled, (0, 1)).all()):
            return _two_levels(values, label, names)

    y, notes = numeric_response(x), []
    share = y if trials is None else y / trials
    fractional = np.abs(y - np.round(y)) > 1e-6 if family.counts else np.zeros(len(y), bool)
    impossible = ~family.possible(share) | (fractional & family.whole)
    if impossible.any():
        row = int(impossible.argmax())
        of = "" if trials is None else f" of {trials[row]:g} trials"
        hint = (
            "For a share, give the count of successes and trials=."
            if isinstance(family, Binomial)
            else "If that value means 'missing', leave the cell empty."
        )
        raise WilksError(
            f"A {family.name} response must be {family.support}, but {label} is {y[row]:g}{of} in {names(row)}. {hint}"
        )
    if isinstance(family, Poisson) and fractional.any():
        text = (
            f"{label} is not a whole number in {names(fractional.argmax())}. The default intervals hold; model-based "
            "ones and AIC do not."
        )
        notes.append(Note("not_counts", text))
    return share, trials, notes


def _two_levels(values: Categories, label: str, names: RowNames) -> tuple[Array, None, list[Note]]:
    if len(values.levels) != 2:
        rarest = np.bincount(values.codes).argmin()
        raise WilksError(
            f"A binomial response needs two levels, but {label} has {listing(values.levels)}; "
            f"{values.levels[rarest]!r} is first in "
            f"{names((values.codes == rarest).argmax())}. To choose a success, write ({label[1:-1]} == "
            f"{values.levels[-1]!r}) ~ ..."
        )
    first, second = (str(level).lower() for level in values.levels)
    success = int(values.declared or not (first in _SUCCESSES and second in _FAILURES))
    text = (
        f"The model is for the probability that {label} is {values.levels[success]!r}, not "
        f"{values.levels[1 - success]!r}."
    )
    return (values.codes == success).astype(float), None, [Note("response", text, False)]

"""What a sparse fit says about itself."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence

import numpy as np

from wilks.errors import Note, counted
from wilks.sparse import subsets
from wilks.sparse.design import Design
from wilks.sparse.paths import Stop
from wilks.sparse.penalties import L0, MCP, SCAD, Sparse
from wilks.sparse.tuning import Tuning


def title(design: Design, penalty: Sparse) -> str:
    """The family, the penalty and the formula."""
    formula = textwrap.shorten(design.formula.text, 300, placeholder=" ...")
    return f"{design.sample.family.name.capitalize()} regression, {penalty.label}: {formula}"


def count(design: Design, selected: Sequence[str]) -> str:
    """How many columns were selected."""
    return f"{len(selected):,} of {counted(len(design.names) - design.intercept, 'column')} selected"


def choice(design: Design, penalty: Sparse, strength: float, selected: Sequence[str], tuning: Tuning | None) -> Note:
    """What was selected, and by which rule."""
    text = count(design, selected)
    if not (isinstance(penalty, L0) and isinstance(penalty.strength, str)):
        text += f" at strength {strength:.4g}"
    if tuning is not None:
        crossed = f"{tuning.folds}-fold cross-validation" + " of clusters" * (design.rows.sampling.cluster is not None)
        rules = {"cv": crossed, "1se": f"{crossed} and the one-standard-error rule", "aic": "AIC", "bic": "BIC"}
        text += f", by {rules[str(penalty.strength)]}"
    return Note("selection", f"{text}.", False)


def reading(method: str) -> Note:
    """Which number is which."""
    text = "The fit's estimates are penalised."
    if method != "none":
        text += " Intervals, se and p-values go with the unshrunk estimates, and can miss the penalised ones."
    if method == "debiased":
        text += (
            " Each holds for a column named beforehand. Selected columns include the lucky ones, so to judge those, "
            "allow for the number of columns or use method='split'."
        )
    return Note("penalised", text, False)


def omitted(rows: int, selected: int) -> str:
    """What a printed table leaves out."""
    which = f"{selected:,} smaller selected, and {rows - selected:,} at zero" if selected else f"{rows:,} at zero"
    return f"Not shown: {which}. The full table has every coefficient." if rows else ""


def notes(design: Design, penalty: Sparse, stop: Stop, tuning: Tuning | None) -> list[Note]:
    """What may be wrong with the fit itself."""
    found, sample = list(tuning.notes if tuning else ()), design.sample
    if not stop.converged and sample.family.counts and np.abs(stop.coefficients @ sample.x).max() > 12:
        text = (
            "There is separation: columns on which the penalty has no hold fit some responses exactly, so their "
            "coefficients have no finite value. Use Lasso with a strength above 0, and keep= none of those columns."
        )
        found.append(Note("separated", text))
    elif not stop.converged:
        text = "The search did not converge, so the estimates are not the optimum. Use a greater strength."
        found.append(Note("not_converged", text))
    if isinstance(penalty, SCAD | MCP) or (isinstance(penalty, L0) and not subsets.is_exhaustive(sample)):
        text = "This is the best fit found on the way from the empty model. The penalty can have other optima."
        found.append(Note("local_optimum", text, False))
    return found

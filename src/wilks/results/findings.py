"""Findings that need the sandwich or the intervals, and so are made on demand."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy import special

from wilks.errors import Note, counted, listing
from wilks.inference.analysis import Analysis
from wilks.inference.covariance import covariance
from wilks.inference.sets import ConfidenceSet
from wilks.inference.targets import Linear

_MOST_ALIKE = 3


def table_findings(analysis: Analysis, sets: Sequence[ConfidenceSet]) -> list[Note]:
    """What the intervals have to say, with long runs of one kind cut short."""
    by_kind: dict[str, dict[Note, str]] = {}
    for found in sets:
        for note in found.notes:
            assert isinstance(note, Note)
            by_kind.setdefault(note.kind, {})[note] = found.name
    notes, named = [], analysis.optimum.parameters
    for kind, alike in by_kind.items():
        first, *_ = alike
        rest = list(alike.values())[1:]
        notes += (
            list(alike)
            if len(alike) < _MOST_ALIKE
            else [Note(kind, f"{first} Likewise for {listing(rest)}.", first.serious)]
        )
    robust = [found for found in sets if found.method == "jackknife" and np.isfinite(found.se)]
    robust = [found for found in robust if named.names.index(found.name) not in named.inverted]
    if (
        analysis.sampling.dependent
        and analysis.optimum.found
        and (naive := [s.name for s in sets if s.method == "profile" and s.reason])
    ):
        text = f"The profile intervals for {listing(naive)} treat the rows as independent, so they may be too short."
        notes.append(Note("ignores_dependence", text))
    if analysis.event_weights and analysis.optimum.found and any(s.method == "profile" for s in sets):
        text = (
            "The profile intervals allow for the weights only through their effective number, so they are approximate."
        )
        notes.append(Note("ignores_weights", text))
    return [*notes, *(_sandwich_findings(analysis, robust) if robust and not analysis.shrinkage else ())]


def _sandwich_findings(analysis: Analysis, sets: Sequence[ConfidenceSet]) -> list[Note]:
    optimum, notes = analysis.optimum, []
    targets = Linear.named(optimum, np.array([optimum.parameters.names.index(found.name) for found in sets]))
    se, df = np.array([(found.se, found.df) for found in sets]).T
    ratio = se / np.sqrt(covariance(analysis, "model").variance(targets, targets.matrix))
    tail = np.minimum(special.chdtrc(df, df * ratio**2), special.chdtr(df, df * ratio**2))
    size = np.where((tail < 1e-4 / len(sets)) & (df >= 4), np.abs(np.log(ratio)), 0.0)
    if size[worst := int(np.nan_to_num(size).argmax())] > np.log(1.5) and not (
        analysis.sampling.dependent
        or analysis.event_weights
        or not analysis.likelihood
        or optimum.objective.rugged
        or optimum.exact * np.isfinite(analysis.dispersion.df)
    ):
        text = (
            f"The model looks misspecified: the sandwich standard error of {sets[worst].name!r} is "
            f"{ratio[worst]:.2g} times the "
            "model-based one. The default intervals allow for that; 'wald' and 'profile' ones do not."
        )
        notes.append(Note("misspecified", text, False))
    if (refits := covariance(analysis, "jackknife").refits) and (failed := refits.failed):
        text = (
            f"{counted(failed, 'delete-one refit')} did not converge. Each counts where it ended, which widens "
            "the intervals."
        )
        notes.append(Note("failed_refits", text))
    return notes

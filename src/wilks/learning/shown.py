"""What the two results share: how they print, and how they say what went wrong in their fits."""

from __future__ import annotations

import abc
import json
from collections.abc import Mapping, Sequence
from typing import Any

from wilks.display import html, text
from wilks.errors import Note
from wilks.learning.learners import Model

#: A heading, cells with the header first, and a footing.
Parts = tuple[list[str], list[list[str]], list[str]]


class Shown(abc.ABC):
    """A result that prints as a table, in a terminal or a notebook."""

    notes: tuple[Note, ...]

    @abc.abstractmethod
    def _parts(self) -> Parts: ...

    def __repr__(self) -> str:
        return text.render(*self._parts(), self.notes)

    def _repr_html_(self) -> str:
        return html.render(*self._parts(), self.notes)


def number(value: float) -> str:
    """Four digits, or nothing for NaN."""
    return "" if value != value else f"{value:,.0f}" if 1e4 <= abs(value) < 1e9 else f"{value:#.4g}".removesuffix(".")


def percent(share: float) -> str:
    """As in '95%'."""
    return f"{100 * share:.6g}%"


def complaints(name: str, models: Sequence[Model]) -> list[Note]:
    """What an estimator warned of, and in how many of its fits."""
    stalled = [model for model in models if any(said.startswith("ConvergenceWarning") for said in model.complaints)]
    others = [said for model in models for said in model.complaints if not said.startswith("ConvergenceWarning")]
    stall = (
        f"{name} did not converge in {len(stalled)} of {len(models)} fits. The results hold for it as it stopped, but "
        "more iterations or scaled columns may improve it."
    )
    notes = [Note("learner_stopped", stall)] if stalled else []
    return notes + ([Note("learner_warning", f"{name} gave a {others[0]}")] if others else [])


def call(function: str, formula: str, options: Mapping[str, Any]) -> str:
    """The call as Python that is only ever shown. Values for each row go by their option's name."""

    def spelled(name: str, value: Any) -> str:
        if isinstance(value, str):
            return json.dumps(value, ensure_ascii=False)
        return name if name in ("weights", "cluster") else " ".join(repr(value).split())

    given = "".join(f", {name}={spelled(name, value)}" for name, value in options.items() if value is not None)
    return f"import wilks\n\nresult = wilks.{function}({spelled('', formula)}, data{given})"

"""A fit's table with its heading and notes, ready to be shown in any form."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from wilks.core.plain import plain
from wilks.data.writing import PathLike
from wilks.display import export, html, text
from wilks.errors import Note, counted
from wilks.inference.intervals import SMALLEST_P
from wilks.inference.sets import ConfidenceSet


class SmoothTerm(NamedTuple):
    """A curve's effective dimension, and the p-value of its being zero."""

    name: str
    edf: float
    p_value: float


@dataclass(frozen=True, repr=False)
class Summary:
    """Everything that is printed for a fit."""

    title: str
    converged: bool
    n: int
    dropped: int
    clusters: int | None
    noise: str
    measures: Mapping[str, float | None]
    level: float
    sets: tuple[ConfidenceSet, ...]
    p_values: tuple[float, ...]
    notes: tuple[Note, ...]
    noun: str = "row"
    smooths: tuple[SmoothTerm, ...] = ()
    #: One more line for the heading.
    remark: str = ""
    #: If the sets' estimates are penalised, those to which the intervals belong.
    unshrunk: tuple[float, ...] = ()
    #: Of a long table, the rows to print, and a line on the others. Exports have them all.
    shown: tuple[str, ...] | None = None
    omitted: str = ""

    def columns(self) -> dict[str, list[Any]]:
        """The table by column. The method marks a set of several pieces, of which the ends show only the hull."""
        numbers = {
            name: [getattr(found, name) for found in self.sets] for name in ("estimate", "se", "df", "lower", "upper")
        }
        methods = [
            found.method + (f" ({len(found.pieces)} pieces)" if len(found.pieces) > 1 else "") for found in self.sets
        ]
        first = {"estimate": numbers["estimate"], "unshrunk": list(self.unshrunk)} if self.unshrunk else {}
        return {**first, **numbers, "p_value": list(self.p_values), "method": methods}

    def to_dict(self) -> dict[str, Any]:
        """Plain values for JSON. A number that is infinite or unknown is None, and a row's ``ends`` say which."""
        columns = self.columns()
        table = {
            found.name: {name: plain(values[row]) for name, values in columns.items()}
            | {"ends": [end.name.lower() for end in found.ends], "guarantee": found.guarantee}
            for row, found in enumerate(self.sets)
        }
        head = {
            "model": self.title,
            "converged": self.converged,
            "n": self.n,
            "dropped": self.dropped,
            "clusters": self.clusters,
        }
        measures = {name: plain(value) for name, value in self.measures.items()}
        if self.smooths:
            measures["smooths"] = {name: plain({"edf": edf, "p_value": p}) for name, edf, p in self.smooths}
        return {**head, **measures, "level": self.level, "table": table, "notes": [str(note) for note in self.notes]}

    def size(self) -> str:
        """How much data there was."""
        rows = counted(self.n, self.noun) + (f" in {self.clusters:,} clusters" if self.clusters else "")
        return rows + (f" ({self.dropped:,} dropped)" if self.dropped else "")

    def heading(self) -> list[str]:
        """The lines above the table."""
        names = {
            "loglik": "log-likelihood",
            "aic": "AIC",
            "bic": "BIC",
            "deviance": "deviance",
            "r_squared": "R-squared",
            "edf": "effective parameters",
        }
        measures = [
            f"{label} {value:.{4 if key in ('r_squared', 'edf') else 6}g}"
            for key, label in names.items()
            if (value := self.measures.get(key)) is not None and not math.isnan(value)
        ]
        status = [] if self.converged else ["NOT CONVERGED: see the notes."]
        return [
            self.title,
            *status,
            ", ".join([self.size(), *measures]),
            *filter(None, [self.noise and f"Noise: {self.noise}", self.remark]),
        ]

    def cells(self) -> list[list[str]]:
        """The table as text, header first. Each row shows as many digits as its precision earns."""
        percent = f"{100 * self.level:g}%"
        rows = [["", "estimate", "se", "df", f"{percent} lower", f"{percent} upper", "p", "method"]]
        for found, p, method in zip(self.sets, self.p_values, self.columns()["method"]):
            precision = found.se if 0 < found.se < math.inf else (found.upper - found.lower) / 4
            estimate, se, lower, upper = (
                rounded(v, precision) for v in (found.estimate, found.se, found.lower, found.upper)
            )
            df = "" if not math.isfinite(found.df) else f"{found.df:.0f}" if found.df >= 100 else f"{found.df:.3g}"
            shown = (
                [estimate, "", "", "", "", ""]
                if found.method in ("fixed", "dropped")
                else [estimate, se, df, lower, upper, _p_text(p)]
            )
            rows.append([found.name, *shown, method])
        if self.unshrunk:
            rows[0][1:2] = "penalised", "unshrunk"
            for row, value, found in zip(rows[1:], self.unshrunk, self.sets):
                row.insert(2, rounded(value, found.se))
        return rows + [[name, "", "", f"{edf:.3g}", "", "", _p_text(p), "smooth"] for name, edf, p in self.smooths]

    def footing(self) -> list[str]:
        """What each method in the table promises."""
        used = {(s.method, s.reason, s.guarantee) for s in self.sets if s.method not in ("fixed", "dropped")}
        lines = [f"{method}{f' (because {why})' if why else ''}: {promise}." for method, why, promise in sorted(used)]
        smooth = "smooth: df is the curve's effective dimension, and p tests that it is zero."
        return lines + [smooth] * bool(self.smooths)

    def to_csv(self) -> str:
        """The table with every digit."""
        columns = self.columns()
        smooths = [[name, None, None, edf, None, None, p, "smooth"] for name, edf, p in self.smooths]
        return export.as_csv([["parameter", *columns], *zip([s.name for s in self.sets], *columns.values()), *smooths])

    def to_markdown(self) -> str:
        """The table as it is printed."""
        return export.as_markdown(self.cells())

    def to_latex(self) -> str:
        """The table as it is printed."""
        return export.as_latex(self.cells())

    def export(self, path: PathLike) -> None:
        """Write the table in one of those forms, by the file's suffix: .csv, .md or .tex."""
        export.export(self, path)

    def __repr__(self) -> str:
        return text.render(*self._printed())

    def _repr_html_(self) -> str:
        return html.render(*self._printed())

    def _printed(self) -> tuple[list[str], list[list[str]], list[str], tuple[Note, ...]]:
        rows = [k for k, found in enumerate(self.sets) if self.shown is None or found.name in self.shown]
        parts: Any = {name: getattr(self, name) for name in ("sets", "p_values", "unshrunk")}
        parts = {name: values and tuple(values[k] for k in rows) for name, values in parts.items()}
        some = replace(self, **parts)
        return self.heading(), some.cells(), [*some.footing(), *filter(None, [self.omitted])], self.notes


def _p_text(p: float) -> str:
    return "" if math.isnan(p) else f"<{SMALLEST_P:g}" if p < SMALLEST_P else f"{p:.2g}"


def rounded(value: float, precision: float, digits: int = 3) -> str:
    """``value`` down to that digit of ``precision``."""
    if not math.isfinite(value) or value == 0:
        return "-" if math.isnan(value) else f"{value:g}"
    if not 0 < precision < math.inf:
        return f"{value:.6g}"
    size = math.floor(math.log10(abs(value)))
    last = max(min(math.floor(math.log10(precision)) + 1 - digits, size - 1), size - 12)
    return f"{value:.{max(-last, 0)}f}" if -5 < size < 9 and last < 4 else f"{value:.{size - last}e}"

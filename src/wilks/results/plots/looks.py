"""A sequential test, look by look."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes

from wilks.display.plots import canvas, marks

if TYPE_CHECKING:
    from wilks.results.monitoring import Sequential


def looks(found: Sequential, ax: Axes | None) -> Axes:
    """See `Sequential.plot`."""
    ax = canvas.axes(ax, 4.0)
    entries = (_sequence if len(found.null) == 1 else _evidence)(found, ax)
    if found.rejected_at is not None:
        first = ax.axvline(found.rejected_at, color=canvas.ALERT, linewidth=1, label="rejected")
        entries.append((first, f"first rejected at row {found.rejected_at:,}"))
    ax.set(xlabel="rows", xlim=(0, found.rows[-1]))
    canvas.legend(ax, entries)
    return ax


def _sequence(found: Sequential, ax: Axes) -> list[tuple[Any, str]]:
    ((name, null),), ends = found.null.items(), np.array([found.lower, found.upper])
    band = marks.band(ax, found.rows, found.lower, found.upper, "confidence sequence")
    line = ax.axhline(null, color=canvas.INK, linestyle="--", linewidth=1, label="null")
    # The first sets are so wide that they would squash the rest.
    later = ends[:, found.rows >= found.rows.max(initial=0, where=~np.isnan(found.lower)) / 4]
    if np.ptp(shown := np.r_[later[np.isfinite(later)], null]):
        ax.set_ylim(shown.min() - np.ptp(shown) / 2, shown.max() + np.ptp(shown) / 2)
    ax.set_ylabel(canvas.plain(name))
    return [(band, f"{canvas.percent(found.level)} at all times"), (line, "null")]


def _evidence(found: Sequential, ax: Axes) -> list[tuple[Any, str]]:
    line = marks.line(ax, found.rows, found.log_e_values / np.log(10), "e-value")
    cutoff = ax.axhline(-np.log10(1 - found.level), color=canvas.INK, linestyle="--", linewidth=1, label="cutoff")
    ax.set_ylabel(r"$\log_{10}$ of the e-value")
    return [(line, "evidence against the null"), (cutoff, f"{canvas.percent(found.level)} cutoff")]

"""Significances and limits."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from scipy import special

from wilks.core.arrays import Array
from wilks.display.plots import canvas, marks
from wilks.errors import WilksError

if TYPE_CHECKING:
    from wilks.results.signals import Limit, Significance

# The customary green and yellow, at lightnesses that differ for every eye.
_INNER, _OUTER = "#009E73", "#F0E442"


def significance(found: Significance, ax: Axes | None) -> Axes:
    """See `Significance.plot`."""
    if not found.scan:
        raise WilksError("There is no scan to plot. Ask for one, as in scan={'signal.mean': (105, 155)}.")
    ax = canvas.axes(ax, 4.0)
    places, z = np.array(list(found.scan.items())).T
    curve = marks.line(ax, places, z, "observed")
    curve.set(marker="o" if len(z) <= 80 else "", markersize=3, clip_on=False)
    top = max(3.4, 1.1 * z[np.isfinite(z)].max(initial=0.0))
    ax.set(xlim=places[[0, -1]], ylim=(0, top), xlabel=canvas.plain(found.scanned))
    ax.set_ylabel(r"local significance ($\sigma$)")
    steps = np.arange(1, top, np.ceil(top / 8))
    ax.set_yticks(np.r_[0, steps])
    ax.grid(axis="y", color=canvas.GREY, linestyle=":", linewidth=0.7)
    right = ax.secondary_yaxis("right")
    right.set_ticks(steps, [_chance(step) for step in steps], fontsize="small")
    right.set_ylabel("local p-value")
    remark = (
        f"{canvas.plain(found.name, 30)}: local z = {found.local_z:.2f}; anywhere in the scan, "
        f"z = {max(found.global_z, 0):.2f} (p = {found.global_p:.2g})"
    )
    canvas.legend(ax, [(curve, "observed")], remark)
    return ax


def _chance(z: float) -> str:
    power, rest = divmod(special.log_ndtr(-z) / np.log(10), 1)
    return f"{special.ndtr(-z):.2g}" if power >= -3 else rf"${10**rest:.1f}\times10^{{{power:.0f}}}$"


def limit(found: Limit, ax: Axes | None) -> Axes:
    """See `Limit.plot`."""
    name, level = canvas.plain(found.name, 30), canvas.percent(found.level)
    if found.scan:
        rows = np.array([[place, one.upper, *one.bands.values()] for place, one in found.scan.items()])
    elif len(found.curve) > 1:
        rows = np.array(found.curve)
    else:
        raise WilksError("The refits behind this limit failed, so there is nothing to plot.")
    ax = canvas.axes(ax)
    entries = _bands(ax, rows[:, 0], rows[:, 1], rows[:, 2:].T)
    ax.set_xlim(rows[0, 0], rows[-1, 0])
    if found.scan:
        ax.set(xlabel=canvas.plain(found.scanned), ylabel=f"{level} upper limit on {name}")
        limits = rows[:, 1:][np.isfinite(rows[:, 1:])]
        if len(limits) and limits.max() > 50 * limits.min() > 0:
            ax.set(yscale="log", ylim=(limits.min() / 1.3, limits.max() * 1.3))
        else:
            ax.set_ylim(bottom=0)
        canvas.legend(ax, entries)
        return ax
    alpha = 1 - found.level
    ax.set(xlabel=name, ylabel=r"$\mathrm{CL_s}$", yscale="log", ylim=(alpha / 10, 1.15))
    ax.yaxis.set_major_formatter("{x:g}")
    cutoff = ax.axhline(alpha, color=canvas.ALERT, linewidth=1, label="cutoff")
    if np.isfinite(found.upper):
        ax.plot([found.upper] * 2, [alpha / 10, alpha], color=canvas.ALERT, linewidth=1, label="limit")
    remark = f"{name} < {found.upper:.4g} at the {level} level ({found.method})"
    canvas.legend(ax, [*entries, (cutoff, f"{alpha:.3g}")], remark)
    return ax


def _bands(ax: Axes, x: Array, observed: Array, expected: Array) -> list[tuple[Any, str]]:
    outer = marks.band(ax, x, expected[0], expected[4], "95% expected", colour=_OUTER, alpha=0.8)
    inner = marks.band(ax, x, expected[1], expected[3], "68% expected", colour=_INNER, alpha=0.7)
    return [
        (marks.line(ax, x, observed, "observed", colour=canvas.INK), "observed"),
        (marks.line(ax, x, expected[2], "expected", colour=canvas.INK, dashes="--", width=1.2), "expected, no signal"),
        (inner, "68%"),
        (outer, "95%"),
    ]

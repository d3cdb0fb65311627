"""Where a smooth has data to stand on, and what the user must know about its design."""

from __future__ import annotations

import numpy as np

from wilks.core.arrays import GOLDEN, Array, spaced_rows
from wilks.errors import Note
from wilks.smoothing.local.inputs import Data
from wilks.smoothing.local.local_fit import LocalFit
from wilks.smoothing.local.quantile import Quantile
from wilks.smoothing.local.windows import radius

_SHOWN_ROWS = 20_000


def limits(x: Array) -> Array:
    """Each column's least and greatest value."""
    return np.array([[column.min(), column.max()] for column in x.T]).T


def shown_rows(data: Data) -> tuple[Array, Array]:
    """A copy of as many rows as a plot needs."""
    some = spaced_rows(len(data.rows.y), min(len(data.rows.y), _SHOWN_ROWS))
    if len(data.rows.y) < 2 * _SHOWN_ROWS:
        some = np.arange(len(data.rows.y))
    return data.rows.x[some], data.centre + data.scale * data.rows.y[some]


def _margin(fit: LocalFit) -> Array:
    """How far from the data each column can go: a window, but between a tenth and the whole of its spread."""
    spread = fit.cells.spread
    return np.clip(fit.windows.bandwidth * radius(fit.windows.kernel), spread / (9 + GOLDEN), spread)


def beyond(fit: LocalFit, limits: Array, points: Array) -> Array:
    """Which points are far outside the range of some column."""
    return ((points < limits[0] - _margin(fit)) | (points > limits[1] + _margin(fit))).any(1)


def unsupported(fit: LocalFit, points: Array) -> Array:
    """Which points are far outside the range of some column, or deep in one of its gaps."""
    far = np.zeros(len(points), bool)
    for column, wanted, margin in zip(np.sort(fit.cells.x.T), points.T, _margin(fit)):
        right = np.clip(np.searchsorted(column, wanted), 1, len(column) - 1)
        far |= np.minimum(np.abs(column[right] - wanted), np.abs(column[right - 1] - wanted)) > margin
    return far


def stretches(fit: LocalFit, limits: Array, axis: int = 0) -> tuple[Array, Array]:
    """The starts and ends of the stretches of a column that have no wide gap."""
    x = np.sort(fit.cells.x[:, axis])
    breaks = np.flatnonzero(np.diff(x) > 2 * _margin(fit)[axis])
    return np.r_[limits[0, axis], x[breaks + 1]], np.r_[x[breaks], limits[1, axis]]


def along(fit: LocalFit, limits: Array, count: int, axis: int = 0) -> Array:
    """About ``count`` evenly spaced values of a column, leaving out its wide gaps."""
    starts, ends = stretches(fit, limits, axis)
    if not (length := (ends - starts).sum()):
        return starts
    counts = np.ceil((ends - starts) / length * (count - 1) - 1e-6).astype(int) + 1
    return np.concatenate([np.linspace(*piece) for piece in zip(starts, ends, counts)])


def grid(fit: LocalFit, limits: Array, count: int | None = None) -> Array:
    """Points at which to show the fit: evenly spaced along one column, and some of the rows' own for several."""
    if limits.shape[1] > 1:
        sites = fit.cells.sites[0]
        return sites[np.unique(np.linspace(0, len(sites) - 1, count or 200).astype(int))]
    windows = fit.cells.spread[0] / fit.windows.bandwidth[0]
    return along(fit, limits, count or 1 + 200 * int(np.clip(windows / 40 + GOLDEN, 1, 10)))[:, None]


def notes(fit: LocalFit, data: Data, given: bool) -> list[Note]:
    """Findings on binning, gaps, widened windows and a quantile's ties and tail."""
    cells, found = fit.cells, []
    if cells.width.any():
        text = f"The {len(data.rows.y):,} rows were binned into {len(cells.y):,} cells."
        found.append(Note("binned", text, False))
    if len(cells.width) == 1 and len(pieces := stretches(fit, cells.x[[0, -1]])[0]) > 1:
        gaps = "a wide gap" if len(pieces) == 2 else f"{len(pieces) - 1:,} wide gaps"
        text = f"{data.axes.used_names[0]!r} has {gaps}, where the curve is extrapolated and has no band."
        found.append(Note("gap", text, False))
    if given and (share := (fit.windows.widening(cells.x[:: max(len(cells.y) // 500, 1)]) > 1).mean()) > 0.5:
        text = f"The bandwidth leaves too few rows in {share:.0%} of the windows, which were widened. Use a larger one."
        found.append(Note("widened", text))
    if isinstance(fit.loss, Quantile):
        ties = np.unique(data.rows.y, return_counts=True)[1]
        if ties @ (ties - 1) > max(0.05 * len(data.rows.y) ** 2, 20):
            text = f"{data.response!r} has many ties, so its quantile moves in steps, and the band may not hold."
            found.append(Note("ties", text))
        found += _thin_tail(fit, fit.loss, len(data.rows.y))
    return found


def _thin_tail(fit: LocalFit, loss: Quantile, n: int) -> list[Note]:
    sites = fit.cells.sites[0]
    beyond = loss.beyond(fit, sites[np.linspace(0, len(sites) - 1, 100).astype(int)])
    if not (share := (beyond < 1).mean()):
        return []
    text = (
        f"In {share:.0%} of the windows, less than one row is expected beyond the {loss.quantile:g} quantile. There "
        "the estimate tends to fall short of it, and the band has no outer limit."
    )
    if share <= 0.5:
        return [Note("thin_tail", text, False)]
    # Windows narrow as rows are added, and one at an edge is half empty.
    needed = float(f"{n * (3 / np.median(beyond)) ** (1 + sites.shape[1] / 4):.1g}")
    return [Note("thin_tail", f"{text} Use a less extreme quantile, or about {needed:,.0f} rows.")]

"""Edge-preserving smoothing of a series or an image."""

from __future__ import annotations

import math
from collections import deque
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import ndimage, special

from wilks.core.arrays import Array, frozen
from wilks.core.plain import plain
from wilks.data.table import Table, is_table, numbers, typed
from wilks.errors import Note, RowNames, WilksError, counted, unknown, warn
from wilks.inference.intervals import checked_level
from wilks.inference.trials import checked_seed
from wilks.results.frames import frame
from wilks.results.shown import Parts
from wilks.structure.adaptive.grid import Field, Step, blended, steps
from wilks.structure.adaptive.noise import FAMILIES, correlation, dispersion, noise_level
from wilks.structure.dates import spacings, unevenness
from wilks.structure.options import is_positive
from wilks.structure.points import LARGEST, refuse_sparse
from wilks.structure.reported import ReportedAtLevel, call_of

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

MOST_VALUES = 25_000_000
_LEAST_VALUES = 5


def adaptive_smooth(
    y: Any,
    *,
    family: str = "gaussian",
    sigma: float | None = None,
    bandwidth: float | None = None,
    seed: int | None = None,
) -> AdaptiveSmooth:
    """Smooth a series or an image without blurring its steps and edges.

    Each value is averaged with a neighbourhood that grows only over places where the estimate looks the same. The
    values must be equally spaced, with independent noise; in a gaussian series it may be AR(1).

    Parameters
    ----------
    y
        A series, or an image as a matrix or a table. Missing values are gaps, which keep their place.
    family
        gaussian, poisson for counts, or binomial for values of 0 and 1.
    sigma
        The standard deviation of independent gaussian noise. Without it, it is estimated.
    bandwidth
        The radius, in rows or pixels, at which neighbourhoods stop growing. Without it, the estimated error decides.
    seed
        The seed of the disturbance with which that error is estimated.

    Examples
    --------
    >>> smooth = adaptive_smooth([0.1, -0.1, 0.0, 0.1, -0.1, 5.1, 4.9, 5.0, 5.1, 4.9])
    >>> smooth.estimate.round().astype(int).tolist()
    [0, 0, 0, 0, 0, 5, 5, 5, 5, 5]

    References
    ----------
    Polzehl and Spokoiny (2006), Propagation-separation approach for local likelihood estimation.
    """
    if not isinstance(family, str) or family not in FAMILIES:
        raise unknown("family", family, FAMILIES)
    for option, value in (("sigma", sigma), ("bandwidth", bandwidth)):
        if not (value is None or is_positive(value)):
            raise WilksError(f"{option}= takes one number above zero; got {value!r:.60}.")
    if sigma is not None and family != "gaussian":
        raise WilksError(f"The noise of the {family} family follows from its mean. Leave out sigma=.")
    rng = np.random.default_rng(checked_seed(seed))
    values, name, index = _grid(y)
    _check(values, name, family)
    present, notes = ~np.isnan(values), unevenness(spacings(index))
    if gaps := int(values.size - present.sum()):
        said = (
            f"{counted(gaps, 'value')} missing: each takes the estimate of the nearest that is not, with no interval."
        )
        notes.append(Note("gaps", said, False))
    # An image of one row or column is a series.
    data, seen, scale, rho = values.squeeze(), present.squeeze(), 1.0, 0.0
    if family == "gaussian":
        scale = float(sigma or noise_level(data))
        if sigma is None and data.ndim == 1 and scale and (rho := correlation(data)):
            # From the sd that differences show to the long-run sd, which is what an average of many rows feels.
            scale *= math.sqrt(1 + rho) / (1 - rho)
            said = f"The noise of neighbours has a correlation of about {rho:.2f}. The smooth allows for that."
            notes.append(Note("serial", f"{said} If that wandering is signal, give the noise's sd as sigma=.", False))
    elif family == "poisson" and (ratio := dispersion(data)) > 1:
        scale = math.sqrt(ratio)
        said = f"The counts vary {ratio:.3g} times as much as Poisson counts do. The smooth allows for that."
        notes.append(Note("overdispersion", said, False))
    spread = np.ptp(data[seen])
    if scale <= 1e-100 * spread or not (spread or sigma or family != "gaussian"):
        notes.append(Note("no_noise", f"{name!r} shows no noise, so it is returned as it is."))
        found, share, scale = Step(0.0, data, np.ones(data.shape)), 0.0, 0.0
    else:
        found, share = _smoothed(data, seen, family, scale, rho, bandwidth, rng)
    estimate, size = found.estimate, np.where(seen, found.size, np.nan)
    if gaps:
        estimate = estimate[tuple(ndimage.distance_transform_edt(~seen, return_distances=False, return_indices=True))]
    warn(notes)
    shaped = (frozen(array.reshape(values.shape), float) for array in (estimate, size, values))
    call = call_of("adaptive_smooth", "y", {"family": family, "sigma": sigma, "bandwidth": bandwidth, "seed": seed})
    return AdaptiveSmooth(name, family, found.bandwidth, share, rho, gaps, tuple(notes), call, scale, index, *shaped)


def _grid(y: Any) -> tuple[Array, str, Any]:
    """The values with NaN in the gaps, their name, and the labels of a series' rows."""
    name, index = getattr(y, "name", None), y.index if hasattr(y, "iloc") else None
    name = name if isinstance(name, str) and name else "y"
    if is_table(y) and (table := Table(y)).names:
        columns = [numbers(table.column(key), repr(key), table.row_names) for key in table.names]
        return (columns[0], table.names[0], index) if len(columns) == 1 else (np.column_stack(columns), name, None)
    refuse_sparse(y)
    array = y if hasattr(y, "shape") and not is_table(y) else np.asarray(y, object)
    if len(shape := array.shape) not in (1, 2):
        raise WilksError(
            f"y must be a series or a matrix, but its shape is {shape}. Smooth each colour or slice of an image alone."
        )
    if math.prod(shape) > MOST_VALUES:
        raise WilksError(f"y has {math.prod(shape):,} values, and the limit is {MOST_VALUES:,}. Smooth it in parts.")
    flat = array if len(shape) == 1 else array.reshape(-1)
    try:
        return numbers(typed(flat), repr(name), RowNames(None, index)).reshape(shape), name, index
    except (TypeError, OverflowError):
        raise WilksError("y must hold numbers, and each row of an image must have as many as the others.") from None


def _check(values: Array, name: str, family: str) -> None:
    if (n := np.count_nonzero(~np.isnan(values))) < _LEAST_VALUES:
        raise WilksError(f"Smoothing needs at least {_LEAST_VALUES} values that are not missing, but {name!r} has {n}.")
    rules = [(np.abs(values) > LARGEST, f"finite and under {LARGEST:g}")]
    if family != "gaussian":
        most, wanted = (1, "0 or 1") if family == "binomial" else (np.inf, "a whole number from 0")
        rules.append(((values < 0) | (values > most) | (values > np.floor(values)), wanted))
    for bad, wanted in rules:
        if bad.any():
            place = np.argwhere(bad)[0]
            where = ", ".join(f"{word} {k + 1}" for word, k in zip(("row", "column"), place))
            raise WilksError(
                f"For the {family} family each value must be {wanted}, but {name!r} is {values[tuple(place)]:g} in "
                f"{where}. Correct it, or make it NaN if it is missing."
            )


def _smoothed(
    data: Array, seen: Array, family: str, scale: float, rho: float, bandwidth: float | None, rng: np.random.Generator
) -> tuple[Step, float]:
    noise, origin, unit = FAMILIES[family], 0.0, 1.0
    if family == "gaussian":
        origin, unit, scale = float(np.median(data[seen])), scale, 1.0
    y = np.where(seen, data - origin, 0.0) / unit
    # Single precision is twice as fast, and its rounding is far below the noise unless the range is huge.
    field = Field(y.astype(np.float32) if np.abs(y).max() < 1e3 else y, seen, lambda mean: noise.steady(mean) / scale)
    # One more value at the overall mean keeps the variance off zero in a run of equal counts.
    local, count = (ndimage.uniform_filter(part, {1: 15, 2: 5}[y.ndim]) for part in (y, seen.astype(float)))
    variance = scale**2 * noise.variance((local + 0.05 * y[seen].mean()) / (count + 0.05))
    if not np.ptp(y[seen]):
        found, share = Step(float(bandwidth or max(y.shape)), y, np.full(y.shape, float(seen.sum()))), 0.0
    elif bandwidth is None:
        found, share = blended(field, variance, rng, rho)
    else:
        first = Step(bandwidth, y, np.ones(y.shape))
        found, share = (deque(steps(field, min(bandwidth, 4 * max(y.shape))), 1) or [first])[0], 1.0
    return found._replace(estimate=origin + unit * found.estimate.astype(float)), share


@dataclass(frozen=True, repr=False, eq=False)
class AdaptiveSmooth(ReportedAtLevel):
    """A series or an image, smoothed with adaptive weights."""

    name: str
    family: str
    #: The radius that neighbourhoods reached, in rows or pixels. Of a blend of steps, it is the geometric mean.
    bandwidth: float
    #: The share of the blend that adapts to edges. The rest is plain kernel smoothing, which suits smooth signals.
    adaptive_share: float
    #: The correlation of neighbours in a series' noise; 0 unless it is clear.
    correlation: float
    #: The number of missing values. They keep their place, but take no part in any average.
    dropped: int
    notes: tuple[Note, ...]
    _call: str
    _scale: float
    _index: Any
    #: In the shape of the data: the estimate, about how many values each place averages, and the data themselves.
    estimate: Array
    size: Array
    y: Array

    _METHOD = "Each value is averaged over a neighbourhood that grows only where the estimate looks the same."
    _CAPTION = "The data and the estimate."

    @property
    def n(self) -> int:
        """The number of values that are not missing."""
        return self.y.size - self.dropped

    @property
    def sigma(self) -> float | None:
        """The standard deviation of gaussian noise; None for other families."""
        rho = self.correlation
        return self._scale * math.sqrt((1 - rho) / (1 + rho)) if self.family == "gaussian" else None

    def band(self, level: float = 0.95) -> tuple[Array, Array]:
        """The lower and upper ends of an interval at each place alone, in the shape of the data.

        It is heuristic. It takes the neighbourhoods as known, so it fails beside a misplaced edge.
        """
        noise, z = FAMILIES[self.family], -special.ndtri(checked_level(level) / 2)
        # A count of zero allows a mean of about z²/size, which is twice as far on the steady scale.
        edge = noise.variance(self.estimate) * self.size < 0.25
        centre, half = noise.steady(self.estimate), z * self._scale * (1 + edge) / np.sqrt(self.size)
        return noise.back(centre - half), noise.back(centre + half)

    def table(self, level: float = 0.95) -> pd.DataFrame:
        """A row for each value: y, estimate, lower, upper and size; for an image, after its row and column from 0."""
        lower, upper = self.band(level)
        places = dict(zip(("row", "column"), np.indices(self.y.shape))) if self.y.ndim == 2 else {}
        columns = places | {"y": self.y, "estimate": self.estimate, "lower": lower, "upper": upper, "size": self.size}
        return frame({name: values.ravel() for name, values in columns.items()}, self._index)

    def to_dict(self, level: float = 0.95) -> dict[str, Any]:
        """Plain values for JSON. The estimate and the ends of its band have the shape of the data."""
        names = "name family n dropped sigma correlation bandwidth adaptive_share estimate notes"
        band = dict(zip(("lower", "upper"), self.band(level))) | {"level": level, "guarantee": "heuristic"}
        return dict(plain({name: getattr(self, name) for name in names.split()} | band))

    def plot(self, *, level: float = 0.95, ax: Axes | None = None) -> Axes:
        """Draw a series with the estimate and its band, or an image beside its estimate."""
        from wilks.structure.adaptive import plots

        checked_level(level)
        return plots.series(self, level, ax) if 1 in (self.y.ndim, *self.y.shape) else plots.image(self, ax)

    def _draw(self, ax: Axes, level: float) -> Axes:
        return self.plot(level=level, ax=ax)

    def _parts(self) -> Parts:
        shape = counted(len(self.y), "row") if self.y.ndim == 1 else "{:,} by {:,} pixels".format(*self.y.shape)
        noise = f"{self.family} noise" + ("" if self.sigma is None else f" of sd {self.sigma:.4g}")
        cells = [["", "least", "median", "most"]]
        for label, values, digits in (("estimate", self.estimate, ".4g"), ("values averaged", self.size, ",.0f")):
            cells.append([label, *(format(value, digits) for value in np.nanquantile(values, [0, 0.5, 1]))])
        footing = f"Bandwidth {self.bandwidth:,.1f}, {self.adaptive_share:.0%} adaptive. The intervals are heuristic."
        return [f"Adaptive smooth of {self.name!r}", f"{shape}, {noise}"], cells, [footing]

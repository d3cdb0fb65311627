"""The directions in which data are not Gaussian, and how many there are."""

from __future__ import annotations

from typing import Any

import numpy as np

from wilks.core.arrays import frozen
from wilks.errors import Note, WilksError, counted, warn
from wilks.inference.intervals import checked_level
from wilks.inference.trials import checked_seed
from wilks.structure.components.pursuit import p_value, refined, strongest
from wilks.structure.components.result import Components, Trial
from wilks.structure.components.whitening import whitening_map, without_copies
from wilks.structure.options import check_whole
from wilks.structure.points import points_of
from wilks.structure.reported import call_of

MOST_COLUMNS, HIGHEST_LEVEL = 200, 0.999
_LEAST_ROWS = 10


def non_gaussian(x: Any, *, dimension: int | None = None, level: float = 0.95, seed: int | None = None) -> Components:
    """Find the few linear combinations of the columns that hold everything but Gaussian noise.

    Clusters, rings, skewness and heavy tails show in them, however small their variance. The components need not be
    independent of each other. The rows must be, and the noise must be Gaussian and independent of the components.

    Parameters
    ----------
    x
        A table, a tuple of columns or an array of (rows, columns), of numbers. Incomplete rows are dropped and counted.
    dimension
        The number of components. Without it, one is added while it beats Gaussian data put through the same search.
    level
        One less the chance of adding a component that is only noise.
    seed
        The seed of those Gaussian data. The directions do not depend on it.

    Examples
    --------
    >>> x = np.random.default_rng(1).normal(size=(400, 3))
    >>> x[::2, 0] += 6
    >>> found = non_gaussian(x)
    >>> found.dimension, int(np.abs(found.directions[0]).argmax())
    (1, 0)

    References
    ----------
    Blanchard, Kawanabe, Sugiyama, Spokoiny and Müller (2006), In search of non-Gaussian components of a
    high-dimensional distribution.
    """
    alpha, seed = checked_level(level), checked_seed(seed)
    if level > HIGHEST_LEVEL:
        raise WilksError(f"level= can be at most {HIGHEST_LEVEL}, since the test is simulated; got {level!r}.")
    points = points_of(x, "The search for components", least=_LEAST_ROWS, most_columns=MOST_COLUMNS)
    (varies, constant), (rows, copies) = points.varying(), without_copies(points.x)
    if not varies.any():
        raise WilksError("Every row is the same, so there is no direction to find. Check the columns.")
    if len(rows) < (least := max(2 * varies.sum() + 2, _LEAST_ROWS)):
        raise WilksError(
            f"{counted(varies.sum(), 'column')} need at least {least} different rows, but there are {len(rows)}. Use "
            "fewer columns, such as the first principal components."
        )
    mean, whitening = rows.mean(0), whitening_map(rows, varies)
    y, d, notes = (rows - mean) @ whitening, whitening.shape[1], [*points.rows.notes, *constant, *copies]
    if d < varies.sum():
        said = f"Some columns follow from others, which leaves {counted(d, 'dimension')}. Other directions fit as well."
        notes.append(Note("collinear", said))
    check_whole("dimension", dimension, 1, d)

    axes, trials, m = np.eye(d), [], 0
    while m < (dimension or d):
        score, direction = strongest(y @ axes[:, m:])
        axes[:, m:] = axes[:, m:] @ np.linalg.qr(direction[:, None], "complete")[0]
        trials.append(Trial(score, np.nan, 0) if dimension else Trial(score, *p_value(score, len(y), d, alpha, seed)))
        if trials[-1].p_value > alpha:
            break
        axes = refined(y, axes, m := m + 1)
    if not m:
        notes.append(Note("gaussian", "No direction differs from Gaussian by more than chance allows.", False))
    elif m == d > 1 and not dimension:
        notes.append(Note("no_reduction", "No direction is Gaussian, so the components only turn the columns.", False))
    # The best of the rest is kept for the plot. Signs make the largest standardised loading positive.
    shown, spread = (whitening @ axes[:, : max(m, 1)]).T, rows.std(0)
    shown = shown * np.sign(shown[np.arange(len(shown)), np.abs(shown * spread).argmax(1)])[:, None]
    warn(notes)
    arrays = map(frozen, (mean, shown[:m], points.spread((points.x - mean) @ shown.T), spread))
    call = call_of("non_gaussian", "x", {"dimension": dimension, "level": level, "seed": seed})
    return Components(points.names, len(rows), points.rows.dropped, level, tuple(trials), tuple(notes), call, *arrays)

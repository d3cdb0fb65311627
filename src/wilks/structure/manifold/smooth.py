"""Moving points that lie near a curve or a surface onto it."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from wilks.core.arrays import Array, frozen, spaced_rows
from wilks.errors import Note, WilksError, counted, warn
from wilks.structure.coordinates import cells, distinct_rows, dithered, spreads, standardised
from wilks.structure.manifold.charts import Pass, least_neighbours, refined
from wilks.structure.manifold.dimension import FLAT, flattest
from wilks.structure.manifold.result import Manifold
from wilks.structure.options import check_scale, check_whole
from wilks.structure.points import points_of
from wilks.structure.reported import call_of

_LEAST = 10
# Spreads that differ by more than this factor may be in different units.
_ALIKE = 2
# Of over twice this many points, so many choose between the units.
_SAMPLE = 4000


class _Fit(NamedTuple):
    """A pass, in coordinates that are the scaled columns times ``stretch``."""

    found: Pass
    dimension: int
    ratio: float
    stretch: Array
    #: How far each point moved in the scaled columns, and the share of each column's variance that this is.
    moves: Array
    removed: Array


def manifold_smooth(
    x: Any, *, dimension: int | None = None, neighbours: int | None = None, scale: bool | None = None
) -> Manifold:
    """Move points that lie near a smooth curve or surface onto it.

    Local principal directions are refined over shrinking neighbourhoods, and each point moves across them onto a
    local quadratic. Points that lie near no manifold are returned as they are, with a note.

    Parameters
    ----------
    x
        A table, a tuple of columns or an array of (rows, dimensions). Rows with a missing value are dropped.
    dimension
        1 for a curve, 2 for a surface, and so on. By default, the one in which small neighbourhoods are flat.
    neighbours
        How many distinct points each local fit takes, which sets its bandwidth. By default it is cross-validated.
    scale
        True divides each column by its spread, and False takes the columns to share a unit. By default the units are
        kept, unless the scaled columns lie much closer to a manifold.

    Examples
    --------
    >>> rng = np.random.default_rng(1)
    >>> angle = rng.uniform(0, 2 * np.pi, 400)
    >>> circle = manifold_smooth(np.c_[np.cos(angle), np.sin(angle)] + rng.normal(0, 0.1, (400, 2)))
    >>> circle.dimension, bool(np.hypot(*circle.points.T).std() < 0.03)
    (1, True)

    References
    ----------
    Puchkin and Spokoiny (2022), Structure-adaptive manifold estimation.
    """
    check_scale(scale)
    points = points_of(x, "Manifold smoothing", least=_LEAST)
    varies, notes = points.varying()
    if (d := int(varies.sum())) < 2:
        raise WilksError(
            f"Manifold smoothing needs two columns that vary, but there {'is one' if d else 'are none'}. To smooth a "
            "series against time, use wilks.smooth."
        )
    rows, place, counts = distinct_rows(points.x[:, varies])
    _check(dimension, neighbours, len(rows), d)
    spread = spreads(rows)
    z, given = standardised(rows, spread), spread / spread.max()
    scaled, fit = bool(scale), None
    if scale is None and given.min() * _ALIKE < 1:
        some = spaced_rows(len(z), _SAMPLE if (many := len(z) > 2 * _SAMPLE) else len(z))
        both = [_fit(z[some], counts[some], u, dimension, None if many else neighbours) for u in (given, np.ones(d))]
        scaled = _closer(both[1], both[0])
        fit = None if many else both[scaled]
    fit = fit or _fit(z, counts, np.ones(d) if scaled else given, dimension, neighbours)
    found, unit, moved = fit.found, 1.0 if scaled else spread.max(), points.x.copy()
    moved[:, varies] += (fit.moves * spread)[place]
    notes += _findings(fit, d, int(counts[found.stray].sum()), doubted=scaled and scale is None)
    warn(everything := (*points.rows.notes, *notes))
    each = unit * found.distance, np.where(found.stray | (fit.dimension == d), np.nan, unit * found.se)
    arrays = [points.spread(moved), *(points.spread(values[place]) for values in each)]
    arrays.append(points.spread(found.stray[place], False))
    sizes = found.neighbours, float(unit * np.median(found.width)), float(unit * found.noise(fit.dimension))
    points_, distance, se, stray = map(frozen, arrays)
    call = call_of("manifold_smooth", "x", {"dimension": dimension, "neighbours": neighbours, "scale": scale})
    return Manifold(points_, distance, se, stray, fit.dimension, *sizes, fit.ratio, scaled, everything, points, call)


def _check(dimension: Any, neighbours: Any, n: int, d: int) -> None:
    check_whole("dimension", dimension, 1, d - 1, ", fewer than the columns that vary")
    least = least_neighbours(dimension or 1)
    if n < max(least, _LEAST):
        raise WilksError(f"This manifold needs at least {max(least, _LEAST)} distinct points, but there are {n}.")
    check_whole("neighbours", neighbours, least, n, ", the number of distinct points")


def _fit(z: Array, counts: Array, stretch: Array, dimension: int | None, neighbours: int | None) -> _Fit:
    (n, d), x = z.shape, dithered(z, 0, 0) * stretch
    # The rows of a grid would look like curves.
    scale = flattest(dithered(z, *cells(z)) * stretch, dimension)
    if dimension is None and (scale.ratio >= FLAT or n < least_neighbours(scale.dimension)):
        return _Fit(Pass(x, 0, *np.zeros((5, n))), d, scale.ratio, stretch, 0 * z, np.zeros(d))
    found = refined(x, counts, scale, neighbours and max(neighbours, least_neighbours(scale.dimension)))
    moves = (found.points - x) / stretch
    removed = np.mean(moves**2, axis=0) + found.stray.mean() / d
    return _Fit(found, scale.dimension, scale.ratio, stretch, moves, removed)


def _closer(scaled: _Fit, given: _Fit) -> bool:
    """Whether the given units hide a manifold, or make a false one.

    A column of small noise looks like one more dimension once it is scaled. So more dimensions win only if the
    given units did no more than flatten the small columns.
    """
    d = len(given.removed)
    trivial = (given.removed < 0.5).sum() <= given.dimension
    if d in (scaled.dimension, given.dimension):
        return scaled.dimension < d or bool(trivial and given.dimension < d)
    if scaled.dimension < given.dimension:
        return bool(scaled.removed.max() < 0.1 or scaled.removed.sum() < given.removed.sum())
    return bool(scaled.removed.sum() < given.removed.sum() / 3 and (trivial or scaled.dimension == given.dimension))


def _findings(fit: _Fit, d: int, strays: int, *, doubted: bool) -> list[Note]:
    notes = []
    if fit.dimension == d:
        text = "The points lie near no curve or surface that so many of them can show, and were not moved."
        remedy = "If the columns share a unit, give scale=False." if doubted else "If there is one, give its dimension."
        notes.append(Note("no_manifold", f"{text} {remedy}"))
    elif fit.ratio >= FLAT:
        text = f"No neighbourhoods are flat in {counted(fit.dimension, 'dimension')}, so the smoothing may be"
        notes.append(Note("no_manifold", f"{text} removing structure and not noise."))
    if strays:
        notes.append(Note("outliers", f"{counted(strays, 'point')} lay too far out to be moved.", False))
    return notes

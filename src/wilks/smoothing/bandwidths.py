"""Rules that choose a density's bandwidth. They work with the gaussian kernel, and others are scaled to match."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from wilks.core.arrays import Array
from wilks.errors import Note, WilksError
from wilks.smoothing.atoms import EXACT, Atoms
from wilks.smoothing.pairs import FAR, SPAN, Pairs, pairs
from wilks.smoothing.reflection import images
from wilks.smoothing.ties import rounding_unit, without_heaps

RULES = {
    "lscv": "least-squares cross-validation",
    "plugin": "the Sheather-Jones plug-in rule",
    "normal": "the normal reference rule",
}
#: A bandwidth must span this many cells of a condensed sample.
RESOLUTION = 16
_LADDER = np.geomspace(1, 1 / SPAN, 29)
_MOST_TUNED = 3000


class Choice(NamedTuple):
    """A bandwidth for each dimension, the rule that gave it, and what the user must know."""

    bandwidth: Array
    rule: str
    notes: list[Note]


def chosen(rule: str, atoms: Atoms, bounds: Array, names: Sequence[str]) -> Choice:
    """The bandwidths by one of the ``RULES``, none of them below the unit to which its column is rounded."""
    margins, notes, d = [], [], len(names)
    for axis, name in enumerate(names):
        margin = atoms.margin(axis)
        if len(margin) == 1:
            raise WilksError(
                f"Every value of {name!r} is {margin.x[0, 0]:g}, so no bandwidth can be chosen: a density needs "
                "values that differ. Check the column, or give bandwidth= yourself."
            )
        margin, heaps = without_heaps(margin, name)
        margins.append(margin)
        notes += heaps
    units = np.array([rounding_unit(margin) for margin in margins])

    @functools.cache
    def by_columns(rule: str) -> Array:
        each = [normal(m) if rule == "normal" else plugin(m, ends[None]) for m, ends in zip(margins, bounds)]
        return np.array(each) * _normal_factor(atoms.n, d) / _normal_factor(atoms.n, 1)

    h = None
    if rule == "lscv" and d == 1:
        h = cross_validated(margins[0], bounds, 1.5 * by_columns("normal"), units)
    elif rule == "lscv" and not _flat(atoms, by_columns("normal")):
        h = _from_subsample(atoms, bounds, 2 * np.maximum(by_columns("plugin"), units), units)
    if h is None:
        h = by_columns("plugin" if rule == "lscv" else rule)
        if rule == "lscv" and (h >= units).all():
            text = (
                "Cross-validation found no best bandwidth, as happens when rows are tied or repeated, or one column "
                "follows from others. The plug-in rule was used instead."
            )
            notes.append(Note("bandwidth_fallback", text))
        rule = "plugin" if rule == "lscv" else rule
    notes += [_rounded(*column) for column in zip(names, units, h) if column[1] > column[2] / 10]
    return Choice(np.maximum(h, units), rule, notes)


def _rounded(name: str, unit: float, h: float) -> Note:
    text = f"The values of {name!r} have ties, and lie in steps of about {unit:.3g}, as if rounded or counted."
    if h >= unit:
        return Note("ties", text, False)
    return Note("ties", f"{text} The bandwidth was raised to match, so the estimate and its band miss finer detail.")


def _flat(atoms: Atoms, scale: Array) -> bool:
    """Whether the points lie on a line or plane, where a density of all the coordinates does not exist."""
    some = atoms.x[:: len(atoms) // 1000 + 1]
    steps = np.diff(some, axis=0) / scale
    # By their directions alone, so that an outlier counts no more than any other point.
    sizes = np.linalg.svd(steps / np.abs(steps).max(1, keepdims=True), compute_uv=False)
    return bool(sizes[-1] < 1e-6 * sizes[0])


def _normal_factor(n: float, d: int) -> float:
    return float((4 / (d + 2) / n) ** (1 / (d + 4)))


def normal(atoms: Atoms) -> float:
    """The best bandwidth for a normal density of the same spread."""
    return atoms.spread() * _normal_factor(atoms.n, 1)


def plugin(atoms: Atoms, bounds: Array) -> float:
    """The bandwidth that solves Sheather and Jones's (1991) equation, in one dimension."""
    n, spread = atoms.n, atoms.spread()
    at_scale = functools.cache(lambda unit: pairs(atoms, bounds, np.array([unit * spread])))

    def roughness(g: float, order: int) -> float:
        unit = 4.0 ** math.ceil(math.log(g, 4))
        return max(at_scale(unit).roughness(g / unit, order) / unit ** (2 * order + 1), 1e-12)

    pilot = 1.357 * (roughness(1.24 * n ** (-1 / 7), 2) / roughness(1.23 * n ** (-1 / 9), 3)) ** (1 / 7)
    h = top = 1.5 * _normal_factor(n, 1)
    # From above, this falls steadily to the largest root.
    for _ in range(100):
        last, h = h, min(top, (2 * math.sqrt(math.pi) * n * roughness(min(pilot * h ** (5 / 7), 4), 2)) ** -0.2)
        if abs(h - last) < 1e-9 * h or h < 1e-6 * top:
            break
    return float(h * spread)


def _from_subsample(atoms: Atoms, bounds: Array, top: Array, units: Array) -> Array | None:
    """In several dimensions every pair is visited, so a large sample is tuned on a part, and scaled by the rate."""
    if np.isfinite(bounds).any(1).sum() > 2:  # The mirror images would be too many.
        bounds = np.tile([-np.inf, np.inf], (len(top), 1))
    some = atoms.x[:: len(atoms) // 200 + 1]
    most = int(_MOST_TUNED * (len(some) / len(images(some, bounds, FAR * top).x)) ** 0.4)
    if len(atoms) <= most:
        return cross_validated(atoms, bounds, top, units)
    part = atoms.take(np.sort(np.random.default_rng(0).choice(len(atoms), most, replace=False)))
    growth = (atoms.n / part.n) ** (1 / (4 + len(top)))
    h = cross_validated(part, bounds, top * growth, units)
    return None if h is None else h / growth


def cross_validated(atoms: Atoms, bounds: Array, top: Array, units: Array) -> Array | None:
    """The multiple of ``top``, at most 1, at a local minimum of the score. None if it falls all the way to ``units``.

    Ties send the score to minus infinity at zero, and noise makes false minima near it. So the largest minimum is
    taken, unless a smaller one is better by far more than noise.
    """
    best, bar = None, np.inf
    for stage in range(8):
        floor = float(np.max(np.maximum(units, atoms.cell) / top))
        ladder = _LADDER[: np.count_nonzero(floor < _LADDER) + 1]
        table = pairs(atoms, bounds, top)
        scores = np.array([table.lscv(h) for h in ladder])
        falling, surely = np.r_[stage == 0, scores[1:] < scores[:-1]], scores + 2 * _noise(table, ladder, scores)
        for k in np.flatnonzero(falling[:-1] & ~falling[1:]).tolist():
            if surely[k] < bar:
                # Far down the ladder, binned distances are coarse enough to move a small sample's flat minimum.
                zoom = ladder[k - 3] if k > 10 and len(atoms) <= EXACT and table.blur else 1.0
                score = table.lscv if zoom == 1 else pairs(atoms, bounds, top * zoom).lscv
                best = top * zoom * _minimum(score, ladder[k + 1] / zoom, ladder[max(k - 1, 0)] / zoom)
                bar = scores[k]
        if best is not None and not (falling[-1] and surely[-1] < bar):
            return best
        if len(ladder) < len(_LADDER):
            break
        top = top * _LADDER[-8]
    # Only the exact rows can say whether ties made it fall, or a peak that is narrower than the cells.
    return None if atoms.cell else best


def _noise(table: Pairs, h: Array, score: Array) -> Array:
    """The sd of the part of the score that is noise at each bandwidth, and is not shared with much larger ones."""
    d = table.dimensions
    square = (8 * math.pi) ** (-d / 2) - 4 * (6 * math.pi) ** (-d / 2) + 4 * (4 * math.pi) ** (-d / 2)
    return np.asarray(np.sqrt(2 * np.abs(score) * square / h**d) / table.n)


def _minimum(score: Callable[[float], float], low: float, high: float) -> float:
    """By parabolas through ever closer points. Their number is fixed, so rounding cannot change the path."""
    middle, step = math.log(low * high) / 2, math.log(high / low) / 2
    for _ in range(3):
        left, centre, right = (score(math.exp(middle + k * step)) for k in (-1, 0, 1))
        bend = left - 2 * centre + right
        move = (left - right) / (2 * bend) if bend > 0 else math.copysign(2, left - right)
        middle, step = middle + step * max(-2, min(move, 2)), step / 4
    return max(low, min(math.exp(middle), high))

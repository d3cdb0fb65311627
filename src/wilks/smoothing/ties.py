"""What tied values say about a column: the unit to which it is rounded, and values that are heaped."""

from __future__ import annotations

import numpy as np

from wilks.errors import Note, listing
from wilks.smoothing.atoms import Atoms


def rounding_unit(atoms: Atoms) -> float:
    """The usual step between neighbouring values where the data are, if a tenth of the rows have ties. Else 0."""
    if atoms.cell or atoms.weight[atoms.weight**2 > 1.000001 * atoms.square].sum() < 0.1:
        return 0.0
    gaps, weight = np.diff(atoms.x[:, 0]), np.minimum(atoms.weight[1:], atoms.weight[:-1])
    order = np.argsort(gaps)
    # Just under a half, so that rounding cannot decide between two middle gaps.
    return float(gaps[order[np.searchsorted(np.cumsum(weight[order]), 0.4999 * weight.sum())]])


def without_heaps(atoms: Atoms, name: str) -> tuple[Atoms, list[Note]]:
    """With values that occur far more often than their neighbours, such as a code for 'none', cut down to those."""
    if atoms.cell:
        return atoms, []
    counts = atoms.weight**2 / atoms.square
    beside = np.maximum(np.r_[0, counts[:-1]], np.r_[counts[1:], 0])
    heaped = (counts > 7.5 * beside) & (counts**2 > 0.5 * atoms.n)
    if not heaped.any():
        return atoms, []
    values = [float(f"{value:.12g}") for value in atoms.x[heaped, 0][np.argsort(-counts[heaped], kind="stable")]]
    text = (
        f"{100 * atoms.weight[heaped].sum():.3g}% of the values of {name!r} are exactly "
        f"{listing(values, most=4, last='or')}. Such a heap has no density: the height of its peak depends on the "
        "bandwidth, and no band holds near it. Consider leaving those rows out."
    )
    share = np.where(heaped, beside / counts, 1.0)
    return Atoms.scaled(atoms.x, atoms.weight * share, atoms.square * share), [Note("heaped_values", text)]

"""The reasons why a fitted direction may mean nothing."""

from __future__ import annotations

import numpy as np
from scipy import special

from wilks.core.arrays import Array, nonzero
from wilks.errors import Note
from wilks.semiparametric.index.ridge import Fitted, complement, orthonormal, refined, tuned
from wilks.semiparametric.index.sample import Sample
from wilks.semiparametric.index.search import alike

_LEAST_ROWS, _MOST_RIVALS = 5, 3
_TESTED_ROWS, _FALSE_ALARMS = 2000, 1e-3


def unshown(sample: Sample, k: int) -> Note:
    """That the data do not need a k-th direction."""
    if k > 1:
        text = f"The data do not show {k} directions, so their entries are not identified. Lower dimension=."
        return Note("excess_dimension", text)
    text = f"The data do not show that {sample.response_name!r} depends on these columns, so no direction"
    return Note("no_signal", f"{text} is identified.")


def rivalled(sample: Sample, fit: Fitted) -> tuple[Fitted, Note | None]:
    """A discrete column can lay its groups' curves side by side, where they should be on top of each other.

    So search again from its entry at 0. This gives the better fit, and a note if the data cannot tell the two apart.
    """
    z, y, back = sample.z, sample.y, np.linalg.inv(sample.whitener)
    raw = fit.ridge.directions[0] @ sample.whitener
    for j in np.argsort(-np.abs(raw * sample.sd) * ~sample.continuous)[: min(len(sample.discrete), _MOST_RIVALS)]:
        start = orthonormal(fit.ridge.directions - raw[j] * back[j])
        if alike(start, fit.ridge.directions):
            continue
        rival = refined(z, y, tuned(z, y, start, True, fit.overlap), steps=60, tolerance=1e-3, fine=True)
        if alike(rival.ridge.directions, fit.ridge.directions):
            continue
        if rival.score < fit.score:
            return rivalled(sample, rival)
        if sample.n * (rival.score / fit.score - 1) < fit.overlap * special.chdtri(len(z) - 1, 0.001):
            text = (
                f"A direction with quite another entry for {sample.names[j]!r} fits about as well, so the direction is "
                "not identified. Fit each of that column's groups separately."
            )
            return fit, Note("discrete_index", text)
    return fit, None


def further_direction(sample: Sample, fit: Fitted) -> Note | None:
    """A note if the residuals of a single index clearly depend on another direction.

    Robust score tests try waves along each column, and along directions that the other half of the rows suggests.
    """
    some, cluster = slice(_TESTED_ROWS), sample.rows.sampling.cluster
    z, left, others = sample.z[:, some], (fit.weights * fit.residuals)[some], complement(fit.ridge.directions)
    t, u, unit = fit.ridge.directions @ z, others @ z, sample.units(_TESTED_ROWS)
    axes = (others @ np.linalg.inv(sample.whitener).T / sample.sd).T
    waves = [_waves(axes[np.argsort(-np.abs(axes @ (u * t) @ left))[:10]], u, t)]
    for half in (unit % 2 == 0, unit % 2 == 1):
        sizes, bends = np.linalg.eigh((u * (left * half)) @ u.T)
        suggested = np.vstack([bends[:, np.abs(sizes).argmax()], (u * np.tanh(t)) @ (left * half)])
        waves.append(_waves(suggested, u, t) * ~half)
    # What a change in the link or in its direction could do is no evidence.
    features, known = np.vstack(waves), np.vstack([fit.ridge.basis.at(t).dense(), fit.slopes[:, some] * u])
    gram = known @ known.T
    features -= np.linalg.solve(gram + 1e-10 * np.diag(nonzero(gram.diagonal())), known @ features.T).T @ known
    scores = features * left if cluster is None else np.array([np.bincount(unit, row * left) for row in features])
    squares, lengths = scores.sum(1) ** 2, np.vecdot(features, features)
    clear = squares > special.chdtri(1, _FALSE_ALARMS / len(scores)) * np.vecdot(scores, scores)
    if not (clear & (squares > 1e-4 * len(left) * lengths) & (lengths > 1e-6)).any():
        return None
    remedy = "Try dimension=2." if sample.continuous.sum() > 1 else "Use wilks.fit with interactions."
    text = (
        "The residuals clearly depend on a second direction. The one shown is only the best single summary, others "
        f"may fit as well, and its intervals may not hold. {remedy}"
    )
    return Note("further_direction", text)


def _waves(directions: Array, u: Array, t: Array) -> Array:
    """Bounded functions along each direction: an even one, an odd one, and one that turns with the index."""
    s = (directions / nonzero(np.linalg.norm(directions, axis=1))[:, None] @ u).astype(np.float32)
    return np.vstack([np.cos(1.3 * s), np.sin(2 * s), np.tanh(s) * np.tanh(t)])


def undone_by_discrete(sample: Sample, index: Array, entries: Array, se: Array) -> Note | None:
    """A discrete column's entry is the shift that lines up its groups' curves, so there must be curves that overlap."""
    size, continuous = np.abs(entries * sample.sd), sample.continuous
    needed = -special.ndtri(0.001 / continuous.sum()) * se * sample.sd + 1e-6 * size.max()
    if not (size > needed)[continuous].any():
        text = (
            "No continuous column clearly enters the index, and discrete ones alone do not identify a direction. "
            "Use wilks.fit with interactions."
        )
        return Note("discrete_index", text)
    for name, column in sample.discrete.items():
        groups = [group for value in np.unique(column) if len(group := index[column == value]) >= _LEAST_ROWS]
        ranges = np.array(sorted(np.quantile(group, [0.02, 0.98]).tolist() for group in groups))
        if len(groups) > 1 and (ranges[1:, 0] > ranges[:-1, 1]).all():
            text = (
                f"The values of {name!r} split the index into ranges that hardly overlap, so any larger entry for it "
                "would fit as well, and the direction is not identified. Fit each of its groups separately."
            )
            return Note("discrete_index", text)
    return None

"""Start values for peaks on a background: each peak is put on a bump in the data."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from wilks.core.arrays import Array
from wilks.distributions import em
from wilks.distributions.base import Distribution
from wilks.distributions.bumps import Bump, Scan
from wilks.distributions.sample import Sample
from wilks.distributions.slots import Role

#: Noise alone seldom makes a bump of this many standard deviations, anywhere.
CLEAR = 5.0
_MOST = 8
_BELL = special.ndtri((np.arange(41) + 0.5) / 41)


class Peak(NamedTuple):
    """What is known of a part that has a centre and a width."""

    centre: float | None
    width: float | None


def peak_of(part: Distribution, known: Sequence[Any]) -> Peak | None:
    """None for a background."""
    centres, widths = (
        [value for slot, value in zip(part.slots.values(), known) if slot.role is role]
        for role in (Role.CENTRE, Role.WIDTH)
    )
    return Peak(centres[0], widths[0] or None) if centres and widths else None


def starts(model: Distribution, sample: Sample, known: Sequence[Any]) -> Array:
    """Rows of start values for a sum, the most promising first."""
    sample, parts = replace(sample, window=model.window), list(model.split(known))
    few, peaks = sample if model.discrete else sample.thinned(), [peak_of(*pair) for pair in parts]
    if all(peaks) or not any(peaks):
        return em.starts(model, few, known)
    ground = [pair for pair, peak in zip(parts, peaks) if not peak]
    layers = zip(ground, em.layers(few, len(ground)))
    guesses = [_numbers(part.guessed(few.weighted(r), given)) for (part, given), r in layers]
    # The first background was fitted to the peaks too, so the scan is made again with a better one.
    for _ in range(2):
        cdfs = [part.tails(sample.x, *v)[0] for (part, _), v in zip(ground, guesses)]
        choices = _choices(Scan(sample, np.nan_to_num(np.exp(cdfs).mean(0))), [peak for peak in peaks if peak])
        first = model.split(list(_placed(model, few, known, peaks, choices[0])[0]))
        before, guesses = guesses, [list(v) for (_, v), peak in zip(first, peaks) if not peak]
        if np.allclose(np.concatenate(before), np.concatenate(guesses), 0.02, 0):
            break
    sure = min(bump.z for bump in choices[0]) > 3 * CLEAR or all(None not in peak for peak in peaks if peak)
    if not sure:
        choices.insert(1, [bump._replace(sd=bump.sd / 2.5, excess=bump.excess / 2) for bump in choices[0]])
    placed = np.vstack([_placed(model, few, known, peaks, chosen) for chosen in choices])
    if sure and sum(None in given for _, given in ground) < 2:
        return placed
    return np.vstack([placed[: _MOST - 2], em.starts(model, few, known)[:2]])


def _numbers(values: Sequence[Array]) -> list[Any]:
    return [value[0, 0] for value in values]


def _choices(scan: Scan, peaks: Sequence[Peak]) -> list[list[Bump]]:
    """Ways to give each peak a bump, by how much each would gain. Two peaks may share one."""
    fixed = {k: scan.at(peak.centre, peak.width) for k, peak in enumerate(peaks) if peak.centre is not None}
    if not (free := [k for k in range(len(peaks)) if k not in fixed]):
        return [list(fixed.values())]
    found = scan.bumps(len(peaks) + 3)
    taken = [any(abs(b.centre - f.centre) < b.sd and 0.4 < b.sd / f.sd < 2.5 for f in fixed.values()) for b in found]
    widths = np.array([[peaks[k].width or bump.sd for bump in found] for k in free])
    sds, gains = np.array([(bump.sd, bump.z**2 * (0.1 if used else 1)) for bump, used in zip(found, taken)]).T
    gains = gains * 2 * widths * sds / (widths**2 + sds**2)

    def added(row: int, b: int, so_far: tuple[int, ...]) -> float:
        """A bump that another peak has taken has little more to give."""
        return gains[row, b] - 0.999 * max((gains[j, b] for j, c in enumerate(so_far) if c == b), default=0.0)

    # A beam search. Of peaks that are alike, the earlier takes the lower place.
    beam: list[tuple[float, tuple[int, ...]]] = [(0.0, ())]
    for row, k in enumerate(free):
        twin = max((j for j in range(row) if peaks[free[j]] == peaks[k]), default=None)
        longer = [
            (merit + added(row, b, so_far), (*so_far, b))
            for (merit, so_far), b in itertools.product(beam, range(len(found)))
            if twin is None or found[so_far[twin]].centre <= found[b].centre
        ]
        beam = sorted(longer, reverse=True)[:2000]
    top, best = beam[0]
    doubt = 0.4 * min(gains[row, b] for row, b in enumerate(best)) + 6
    kept = [chosen for merit, chosen in beam[:_MOST] if merit > top - doubt]
    if min(found[b].z for b in best) > 2 * CLEAR:
        # Where the same bumps only change hands, the widths have already decided.
        kept = [chosen for chosen in kept if chosen == best or set(chosen) != set(best)]
    return [[fixed.get(k) or found[chosen[free.index(k)]] for k in range(len(peaks))] for chosen in kept]


def _placed(
    model: Distribution, sample: Sample, known: Sequence[Any], peaks: Sequence[Any], chosen: Sequence[Bump]
) -> Array:
    rest = np.ones(len(sample.x))
    for bump in set(chosen):
        near = np.abs(sample.x - bump.centre) <= 2 * bump.sd
        rest[near] *= max(1 - bump.excess / (sample.weights[0, near].sum() + 1e-300), 0.02)
    background, remaining = sample.weighted(rest), list(chosen)
    slices, shares, values = list(em.layers(background, len(peaks) - len(chosen))), [], []
    for (part, given), peak in zip(model.split(known), peaks):
        if peak:
            bump = remaining.pop(0)
            sharing, later = chosen.count(bump), remaining.count(bump)
            own = _bell(sample, bump.centre + bump.sd * ((sharing - 1) / 2 - later) / 2, bump.sd * 0.6**later)
            shares.append(np.array([[max(bump.excess / sharing, 1 / sample.count)]]))
        else:
            own = background.weighted(slices.pop(0))
            shares.append(np.array([[max(sample.mean(rest).item(), 0.05) / (len(peaks) - len(chosen))]]))
        values += part.guessed(own, given)
    return np.hstack([*em.coefficients(model, sample, known, shares), *values])


def _bell(sample: Sample, centre: float, sd: float) -> Sample:
    return replace(sample, x=centre + sd * _BELL, weights=np.full((1, len(_BELL)), 1 / len(_BELL)))


def moved(model: Distribution, sample: Sample, known: Sequence[Any], fitted: Array) -> Array:
    """The fit with one free peak moved to a bump in its residuals that is clear, or that could rival the peak's own."""
    peaks, rows = [peak_of(*pair) for pair in model.split(known)], [np.zeros((0, len(fitted)))]
    if not (free := [k for k, peak in enumerate(peaks) if peak and peak.centre is None]):
        return rows[0]
    cdf = np.nan_to_num(np.exp(model.tails(sample.x, *fitted)[0]))
    found, placed = Scan(sample, cdf).bumps(3), {}
    for k, (part, values) in enumerate(model.split(list(fitted))):
        if peak := peak_of(part, values):
            centre, sd = float(peak.centre or 0), peak.width or found[0].sd
            share = max(fitted[k], 0) / (model.total(*fitted) or 1.0)
            near = np.ptp(np.interp([centre - 2 * sd, centre + 2 * sd], sample.x, cdf)) + 1e-300
            placed[k] = Bump(centre, sd, share, min(share, near) * np.sqrt(sample.count / near))
    moves = [(k, bump) for bump in found for k in free if bump.z > min(CLEAR + 0.2, 0.6 * placed[k].z)]
    # A weak peak can have spread over a narrower one and its neighbours.
    weak = [k for k in free if 0 < placed[k].z < 5 and (peak := peaks[k]) and peak.width is None]
    moves += [(k, placed[k]._replace(sd=placed[k].sd / 2.5, excess=placed[k].excess / 2)) for k in weak]
    if not moves:
        return rows[0]
    sample = replace(sample, window=model.window).thinned()
    firsts = np.cumsum([len(peaks), *(len(part.slots) for part in model.parts.values())])
    for k, bump in sorted(moves, key=lambda move: placed[move[0]].z - move[1].z)[: _MOST // 2]:
        # The rest of the fit may have bent to make up for the peak, so it is tried both afresh and as it stands.
        afresh, kept = _placed(model, sample, known, peaks, list((placed | {k: bump}).values())), fitted.copy()
        own = np.r_[k, firsts[k] : firsts[k + 1]]
        kept[own] = afresh[0, own]
        rows += [kept[None], afresh]
    return np.vstack(rows)

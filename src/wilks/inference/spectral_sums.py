"""Sandwich sums for units of any rank: clusters, and the rows of a user's function.

Each unit's whitened curvature ``Pᵢ = W Hᵢ W'`` is held as eigenvalues and eigenvectors, so that powers of
``I - Pᵢ`` are cheap.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from wilks.core.arrays import GOLDEN, Array, blocks, outer_rows, total
from wilks.core.units import GeneralUnits, IndexUnits, PartUnits, Units, widened
from wilks.inference.clusters import Spectra, cluster_spectra, from_factors, gathered_spectra, joined, padded
from wilks.inference.row_sums import LONE
from wilks.inference.sampling import Sampling

# Among more units than this, those with ‖P‖ under _LIGHT skip the eigendecomposition. Their share of the
# variance is then right to 1e-5, and their degrees of freedom run to hundreds.
_MANY = 4000
_LIGHT = 2e-3
# Their fourth moments have r⁴ entries, so past this many dimensions a sample of so many numbers stands for them.
_WIDEST, _DRAWN_CELLS = 40, 10_000_000
# Up to this many dimensions, whole matrices cost less than a frame for each row.
_SMALL = 12
# Past this many operations, a term of 1/df that moves no end by 0.1% is estimated.
_EXACT_WORK, _SLIGHT = 1e10, 8e-4
_CHUNK_CELLS = 2_000_000


def _whitened(scores: Any, curvature: Any, whitener: Any) -> tuple[Any, Any]:
    """Each unit's ``W s``, and its P as one row. This and the next two serve NumPy's arrays and JAX's."""
    (r, p), m = whitener.shape, len(scores)
    half = (curvature.reshape(-1, p) @ whitener.T).reshape(m, p, r)
    return scores @ whitener.T, (half.mT.reshape(-1, p) @ whitener.T).reshape(m, r * r)


def _light_sums(scores: Any, flat: Any, copies: Any) -> list[Any]:
    """Which units are heavy, and the sums that stand for the others."""
    xp, r = scores.__array_namespace__(), scores.shape[1]
    light = xp.vecdot(flat, flat) < _LIGHT**2
    root = copies**0.5 * light[:, None]
    moved = xp.einsum("gjk,gk->gj", flat.reshape(-1, r, r), scores)
    parts = (scores, scores + moved, flat if r <= _WIDEST else flat[:, :0])
    return [~light, *(part.T @ part for part in (part * root for part in parts))]


def _sorted_block(scores: Any, curvature: Any, whitener: Any) -> list[Any]:
    return _light_sums(*_whitened(scores, curvature, whitener), 1.0)


def _chunks(whole: Spectra, cells: int) -> Iterator[Spectra]:
    """A few units at a time, for work that takes so many numbers a unit."""
    return (
        Spectra(*[field[some] for field in whole]) for some in blocks(len(whole.units), _CHUNK_CELLS // (cells or 1))
    )


class SpectralSums:
    """Sums over units, in the coordinates that ``whitener`` makes."""

    def __init__(self, units: Units, whitener: Array, sampling: Sampling) -> None:
        r = len(whitener)
        self.copies = sampling.copies()
        #: For the light units: the meat for the powers 0 and 1, and ``Σ vec(P) vec(P)'``.
        self._light = (np.zeros((r, r)), np.zeros((r, r)), np.zeros((0, 0)))
        #: Or in place of that sum, the vec(P) of a sample of them, scaled to stand for all.
        self._drawn = np.zeros((0, r * r))
        #: The units with their curvature as observed, if some is negative or too large for one Newton step.
        self.indefinite: Spectra | None = None
        if isinstance(units, IndexUnits):
            assert sampling.cluster is not None
            self.spectra = joined(cluster_spectra(units, whitener, sampling.cluster))
        elif isinstance(units, PartUnits):
            self.spectra = [gathered_spectra(units, whitener, sampling.units)]
        else:
            observed = self._decompose(units, whitener, sampling)
            least, most = observed.values.min(initial=0.0), observed.values.max(initial=0.0)
            if least < -1e-3 * most or most > 0.9:
                self.indefinite = observed
            self.spectra = [self._positive(observed) if self.indefinite else observed]
        # Curvature from differences is less exact.
        self._threshold = 1 - 1e-5 if isinstance(units, GeneralUnits) else LONE
        lone = [
            (part.units[g], part.vectors[g, :, k])
            for part in self.spectra
            for g, k in np.argwhere(part.values > self._threshold)
        ]
        self.lone_units = np.array([unit for unit, _ in lone], int)
        self.lone_directions = np.array([direction for _, direction in lone]).reshape(-1, r)

    def _decompose(self, units: GeneralUnits, whitener: Array, sampling: Sampling) -> Spectra:
        (r, p), index, thinned = whitener.shape, np.arange(len(self.copies)), len(self.copies) > _MANY

        def sort(index: Array, scores: Array, curvature: Array) -> list[object]:
            copies, chance = self.copies[index, None], min(_DRAWN_CELLS / (r * r * len(self.copies)), 1.0)
            scores, flat = (values / copies for values in _whitened(scores, curvature, whitener))
            heavy, *light = _light_sums(scores, flat, copies) if thinned else (index >= 0, *self._light)
            drawn = ~heavy & (index * GOLDEN % 1 < chance) & (r > _WIDEST)
            found = Spectra(index[heavy], scores[heavy], *np.linalg.eigh(flat[heavy].reshape(-1, r, r)))
            return [[found], [flat[drawn] * np.sqrt(copies[drawn] / chance)], *light]

        def sort_narrow(index: Array, scores: Array, curvature: Array, slopes: Array) -> list[object]:
            """Each is decomposed in a frame of the few directions that its indices span."""
            if slopes.ndim == 3 and r <= _SMALL:
                return sort(index, *widened(scores, curvature, slopes))
            frame, local = np.linalg.qr(whitener @ slopes)
            copies, (scores, curvature) = self.copies[index, None], widened(scores, curvature, local)
            scores, curvature = scores / copies, curvature / copies[..., None]
            heavy, light = index >= 0, list(self._light)
            if thinned and slopes.ndim == 2 and r <= _WIDEST:
                heavy, *light = _light_sums(scores, curvature.reshape(len(index), -1), copies)
                light = [f @ sums @ f.T for f, sums in zip((frame, frame, np.kron(frame, frame)), light)]
            values, turns = np.linalg.eigh(curvature[heavy])
            return [
                [Spectra(index[heavy], (frame @ scores[heavy, :, None])[..., 0], values, frame @ turns)],
                [],
                *light,
            ]

        def by_row(rows: slice) -> list[object]:
            if units.narrow:
                return sort_narrow(index[rows], *units.narrow(rows))
            return sort(index[rows], *units.derivatives(rows))

        if thinned and r <= _WIDEST and units.compiled and sampling.cluster is None and sampling.frequency is None:
            index, *light = units.compiled(_sorted_block, whitener)
            scores, flat = _whitened(*units.derivatives(index), whitener)
            heavy, drawn = [Spectra(index, scores, *np.linalg.eigh(flat.reshape(-1, r, r)))], []
        elif (cluster := sampling.cluster) is None:
            heavy, drawn, *light = total(by_row, units.blocks, threads=units.threads)
        else:
            scores, curvature = np.zeros((sampling.units, p)), np.zeros((sampling.units, p, p))
            for rows in units.blocks:
                for sums, terms in zip((scores, curvature), units.derivatives(rows)):
                    np.add.at(sums, cluster[rows], terms)
            heavy, drawn, *light = total(lambda index: sort(index, scores, curvature), [index])
        self._light, self._drawn = (light[0], light[1], light[2]), np.vstack([self._drawn, *drawn])
        return padded(heavy)

    def _positive(self, observed: Spectra) -> Spectra:
        """Drop negative eigenvalues, then rescale so that the curvatures again sum to the identity."""
        r, dropped = observed.scores.shape[1], 0.0
        parts = list(_chunks(observed, observed.vectors[0].size))
        for part in parts:
            roots = np.sqrt(np.maximum(-part.values, 0) * self.copies[part.units, None])
            lost = (part.vectors.mT * roots[..., None]).reshape(-1, r)
            dropped = dropped + lost.T @ lost
        sizes, axes = np.linalg.eigh(np.eye(r) + dropped)
        shrink = axes / np.sqrt(sizes) @ axes.T
        kept = (shrink @ part.vectors * np.sqrt(np.maximum(part.values, 0))[:, None] for part in parts)
        return padded([from_factors(part.units, part.scores, factors) for part, factors in zip(parts, kept)])

    def _gap(self, part: Spectra) -> Array:
        return np.where(part.values > self._threshold, np.inf, 1 - part.values)

    def moves(self, part: Spectra, power: float) -> Array:
        """``uᵢ = (I - Pᵢ)^-power W sᵢ`` for each of these units."""
        along = (part.scores[:, None, :] @ part.vectors)[:, 0] * (self._gap(part) ** -power - 1)
        return part.scores + (part.vectors @ along[..., None])[..., 0]

    def meat(self, power: float, parts: Iterable[Spectra] | None = None) -> Array:
        """``Σ uᵢuᵢ'``, over the light units and ``parts`` if those are given."""
        meat = (1 - power) * self._light[0] + power * self._light[1]
        for part in self.spectra if parts is None else parts:
            moves = self.moves(part, power)
            meat = meat + moves.T @ (moves * self.copies[part.units, None])
        return meat

    def cubes(self, directions: Array) -> Array:
        """``Σ (b'uᵢ)³`` over the delete-one changes, for each whitened direction b."""
        moves = np.concatenate(
            [self.moves(part, 1.0) * np.cbrt(self.copies[part.units, None]) for part in self.spectra]
        )
        if (r := moves.shape[1]) ** 2 * (len(moves) + len(directions)) < len(moves) * len(directions):
            third = sum(outer_rows(moves[some]).T @ moves[some] for some in blocks(len(moves), _CHUNK_CELLS // r**2))
            return np.concatenate(
                [
                    np.vecdot(outer_rows(directions[some]) @ third, directions[some])
                    for some in blocks(len(directions), _CHUNK_CELLS // r**2)
                ]
            )
        return np.concatenate(
            [((moves @ directions[some].T) ** 3).sum(0) for some in blocks(len(directions), _CHUNK_CELLS // len(moves))]
        )

    def df(self, directions: Array) -> Array:
        """Bell-McCaffrey degrees of freedom for each whitened direction of unit length."""
        (m, r), count = directions.shape, sum(len(part.units) for part in self.spectra)
        if r * r * (m + count) < m * count:
            squares = (outer_rows(directions[some]) for some in blocks(m, _CHUNK_CELLS // r**2))
            return 1 / np.concatenate([np.vecdot(square @ self._quartic, square) for square in squares])
        spread, trace = np.hstack([self._spread(directions[some]) for some in blocks(m, _CHUNK_CELLS // r**2 + 256)])
        # The trace of the last term's matrix bounds that term, and gives it if the matrix is even.
        crossed, rest = trace**2 / r, np.flatnonzero((trace**2 > _SLIGHT) | (m * count * r * r <= _EXACT_WORK))
        size = _CHUNK_CELLS // (r * min(r, len(self.copies)) + r * max(len(part.units) for part in self.spectra))
        for some in blocks(len(rest), size):
            crossed[rest[some]] = self._crossed(directions[rest[some]])
        return 1 / (spread + crossed)

    @functools.cached_property
    def _quartic(self) -> Array:
        """``1/df`` as a form in ``bb'``, which pays for many directions, as of predictions."""
        r = self.spectra[0].scores.shape[1]
        spread, pulls = np.zeros((2, r * r, r * r))
        for whole in self.spectra:
            for part in _chunks(whole, r * r):
                values, gap, copies = np.maximum(part.values, 0), self._gap(part), self.copies[part.units, None]
                d, q, pull = (
                    ((part.vectors * sizes[:, None, :]) @ part.vectors.mT).reshape(-1, r * r)
                    for sizes in (values / gap, values * values / gap, values / np.sqrt(gap))
                )
                spread += (d * copies).T @ (d - 2 * q)
                pulls += (pull * copies).T @ pull
        outer = pulls.reshape(r, r, r, r).transpose(0, 2, 1, 3).reshape(r * r, r * r)
        return spread + outer.T @ outer + self._drawn.T @ self._drawn + (self._light[2] if self._light[2].size else 0)

    def _spread(self, directions: Array) -> Array:
        """The part of ``1/df`` that is a sum over single units, and the trace of the matrix in the rest."""
        spread, trace = found = np.zeros((2, len(directions)))
        for whole in self.spectra:
            for part in _chunks(whole, len(directions) * whole.values.shape[1]):
                copies, values, gap = self.copies[part.units], np.maximum(part.values, 0), self._gap(part)
                squares = np.tensordot(directions, part.vectors, (1, 1)) ** 2  # (m, G, q)
                d, q = np.vecdot(squares, values / gap), np.vecdot(squares, values * values / gap)
                spread += (d * (d - 2 * q)) @ copies
                trace += q @ copies
        if self._light[2].size:
            spread += np.vecdot(outer_rows(directions) @ self._light[2], outer_rows(directions))
        elif len(self._drawn):
            spread += ((outer_rows(directions) @ self._drawn.T) ** 2).sum(1)
        return found

    def _crossed(self, directions: Array) -> Array:
        """The part of ``1/df`` that is a sum over pairs of units."""
        (m, r), few = directions.shape, len(self.copies) < directions.shape[1]
        pulls, outer = [], np.zeros((m, 0, 0) if few else (m, r, r))
        for part in self.spectra:
            sizes = np.maximum(part.values, 0) * np.sqrt(self.copies[part.units, None] / self._gap(part))
            scaled = (directions @ part.vectors * sizes[:, None]).mT  # (G, q, m)
            pull = (part.vectors @ scaled).transpose(2, 0, 1)  # (m, G, r)
            if few:
                pulls.append(pull)
            else:
                outer += pull.mT @ pull
        if few:
            outer = (pull := np.concatenate(pulls, axis=1)) @ pull.mT
        return (outer * outer).sum((1, 2))

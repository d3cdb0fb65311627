"""Sandwich sums for units of any rank: clusters, and the rows of a user's function.

Each unit's whitened curvature ``Pᵢ = W Hᵢ W'`` is held as eigenvalues and eigenvectors, so that powers of
``I - Pᵢ`` are cheap.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import Any

import numpy as np

from wilks.core.arrays import Array, blocks, outer_rows, total
from wilks.core.units import GeneralUnits, IndexUnits, PartUnits, Units
from wilks.inference.clusters import Spectra, cluster_spectra, from_factors, gathered_spectra, joined, padded
from wilks.inference.row_sums import LONE
from wilks.inference.sampling import Sampling

# Among more units than this, those with ‖P‖ under _LIGHT skip the eigendecomposition. Their share of the
# variance is then right to 1e-5, and their degrees of freedom run to hundreds.
_MANY = 4000
_LIGHT = 2e-3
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
    return [~light, *(part.T @ part for part in (scores * root, (scores + moved) * root, flat * root))]


def _sorted_block(scores: Any, curvature: Any, whitener: Any) -> list[Any]:
    return _light_sums(*_whitened(scores, curvature, whitener), 1.0)


class SpectralSums:
    """Sums over units, in the coordinates that ``whitener`` makes."""

    def __init__(self, units: Units, whitener: Array, sampling: Sampling) -> None:
        r = len(whitener)
        self.copies = sampling.copies()
        #: For the light units: the meat for the powers 0 and 1, and ``Σ vec(P) vec(P)'``.
        self._light = (np.zeros((r, r)), np.zeros((r, r)), np.zeros((0, 0)))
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
        r, thinned = len(whitener), len(self.copies) > _MANY and len(whitener) <= 40

        def sort(index: Array, scores: Array, curvature: Array, used: Array | None = None) -> list[object]:
            # Rows that depend on few coordinates are decomposed in the space that those span.
            frame, local = (None, whitener) if used is None else np.linalg.qr(whitener[:, used])
            copies, q = self.copies[index, None], len(local)
            scores, flat = (values / copies for values in _whitened(scores, curvature, local))
            heavy, *light = _light_sums(scores, flat, copies) if thinned else (slice(None), *self._light)
            found = Spectra(index[heavy], scores[heavy], *np.linalg.eigh(flat[heavy].reshape(-1, q, q)))
            if frame is not None:
                found = found._replace(scores=found.scores @ frame.T, vectors=frame @ found.vectors)
                if thinned:
                    light = [f @ sums @ f.T for f, sums in zip((frame, frame, np.kron(frame, frame)), light)]
            return [[found], *light]

        if thinned and units.compiled and sampling.cluster is None and sampling.frequency is None:
            index, *light = units.compiled(_sorted_block, whitener)
            scores, flat = _whitened(*units.derivatives(index), whitener)
            heavy = [Spectra(index, scores, *np.linalg.eigh(flat.reshape(-1, r, r)))]
        elif (cluster := sampling.cluster) is None:
            index, each = np.arange(sampling.n), units.narrow or units.derivatives
            heavy, *light = total(lambda rows: sort(index[rows], *each(rows)), units.blocks, threads=units.threads)
        else:
            p = whitener.shape[1]
            scores, curvature = np.zeros((sampling.units, p)), np.zeros((sampling.units, p, p))
            for rows in units.blocks:
                for sums, terms in zip((scores, curvature), units.derivatives(rows)):
                    np.add.at(sums, cluster[rows], terms)
            heavy, *light = total(lambda index: sort(index, scores, curvature), [np.arange(sampling.units)])
        self._light = (light[0], light[1], light[2])
        return padded(heavy)

    def _positive(self, observed: Spectra) -> Spectra:
        """Drop negative eigenvalues, then rescale so that the curvatures again sum to the identity."""
        roots = np.sqrt(np.maximum(-observed.values, 0) * self.copies[observed.units, None])
        dropped = (observed.vectors.mT * roots[..., None]).reshape(-1, observed.scores.shape[1])
        sizes, axes = np.linalg.eigh(np.eye(dropped.shape[1]) + dropped.T @ dropped)
        kept = observed.vectors * np.sqrt(np.maximum(observed.values, 0))[:, None]
        return from_factors(observed.units, observed.scores, axes / np.sqrt(sizes) @ axes.T @ kept)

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
        size = _CHUNK_CELLS // (r * min(r, len(self.copies)) + r * max(len(part.units) for part in self.spectra))
        return np.concatenate([self._df(directions[some]) for some in blocks(len(directions), size)])

    @functools.cached_property
    def _quartic(self) -> Array:
        """``1/df`` as a form in ``bb'``, which pays for many directions, as of predictions."""
        r = self.spectra[0].scores.shape[1]
        spread, pulls = np.zeros((2, r * r, r * r))
        for whole in self.spectra:
            for some in blocks(len(whole.units), _CHUNK_CELLS // r**2):
                part = Spectra(*[field[some] for field in whole])
                values, gap, copies = np.maximum(part.values, 0), self._gap(part), self.copies[part.units, None]
                d, q, pull = (
                    ((part.vectors * sizes[:, None, :]) @ part.vectors.mT).reshape(-1, r * r)
                    for sizes in (values / gap, values * values / gap, values / np.sqrt(gap))
                )
                spread += (d * copies).T @ (d - 2 * q)
                pulls += (pull * copies).T @ pull
        outer = pulls.reshape(r, r, r, r).transpose(0, 2, 1, 3).reshape(r * r, r * r)
        return spread + outer.T @ outer + (self._light[2] if self._light[2].size else 0)

    def _df(self, directions: Array) -> Array:
        m, r = directions.shape
        spread, few = np.zeros(m), len(self.copies) < r
        pulls, outer = [], np.zeros((m, 0, 0) if few else (m, r, r))
        for part in self.spectra:
            copies, values, gap = self.copies[part.units], np.maximum(part.values, 0), self._gap(part)
            c = (directions @ part.vectors).transpose(1, 0, 2)  # (m, G, q)
            d, q = np.vecdot(c * c, values / gap), np.vecdot(c * c, values * values / gap)
            spread += (d * (d - 2 * q)) @ copies
            scaled = c * (values / np.sqrt(gap) * np.sqrt(copies)[:, None])
            pull = (part.vectors @ scaled.transpose(1, 2, 0)).transpose(2, 0, 1)  # (m, G, r)
            if few:
                pulls.append(pull)
            else:
                outer += pull.mT @ pull
        if few:
            outer = (pull := np.concatenate(pulls, axis=1)) @ pull.mT
        if self._light[2].size:
            squares = outer_rows(directions)
            spread += np.vecdot(squares @ self._light[2], squares)
        return 1 / (spread + (outer * outer).sum((1, 2)))

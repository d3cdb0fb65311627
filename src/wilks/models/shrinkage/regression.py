"""A regression with a quadratic penalty, smooth terms or both. It may have more columns than rows."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from wilks.core.arrays import Array, nonzero
from wilks.core.conditioning import Conditioned, independent_in_gram
from wilks.core.design import Block, Design
from wilks.core.diagnosis import settled
from wilks.core.dispersed_index import DispersedIndex
from wilks.core.linear_index import LinearIndex
from wilks.core.optimum import Optimum
from wilks.core.penalised import Penalised
from wilks.core.piecewise import Pieces, PiecewiseDesign, PiecewiseIndex
from wilks.core.settings import serial_blas
from wilks.core.solver import solve
from wilks.data.matrix import Matrix
from wilks.data.splines import Columns
from wilks.errors import Note, WilksError, listing
from wilks.inference.analysis import Analysis
from wilks.inference.dispersion import Known
from wilks.inference.shrinkage import Term, summed
from wilks.models.dispersed_families import Gamma, NegativeBinomial
from wilks.models.families import Family
from wilks.models.formula_data import FormulaData
from wilks.models.gaussian_noise import NoiseOptions
from wilks.models.penalties import QuadraticPenalty, Ridge, Spectral, penalised_names
from wilks.models.problem import Fitted
from wilks.models.regression import Regression, overdispersed
from wilks.models.scoring import first_guess
from wilks.models.separation import with_separation
from wilks.models.shrinkage import spectral
from wilks.models.shrinkage.criteria import Working
from wilks.models.shrinkage.general import as_term, rule_for, with_shrinkage
from wilks.models.shrinkage.tuning import Tuner

_MANY_ROWS, _MANY_COLUMNS = 10_000, 500


class PenalisedRegression(Regression):
    """Its coordinates are its columns, centred, so that a diagonal penalty stays diagonal."""

    wide = True

    def __init__(
        self,
        text: str,
        data: Any,
        family: Family,
        options: Mapping[str, Any],
        noise: NoiseOptions,
        quadratic: QuadraticPenalty | None,
        sizes: Mapping[str, int] | None = None,
    ) -> None:
        self.quadratic, self.sizes, self._given = quadratic, sizes or {}, (family, options, noise)
        super().__init__(text, data, family, options, noise, None)
        if self.encoder.curves and not isinstance(data, FormulaData):
            # Bands code these rows again later, when the user's own arrays may have changed.
            self.response, self.predictors = copy.deepcopy((self.response, self.predictors))
        self.kind += ", penalised"
        hidden = sum(len(self.encoder.terms[label]) for label in self.encoder.curves)
        self.parameters = replace(self.parameters, hidden=hidden)
        for label, state in self.encoder.curves.items():
            by = next(f for term in self.formula.terms for f in term if f.label == label).columns[-1]
            if "levels" in state and not any(
                by in f.columns for t in self.formula.terms for f in t if f.label not in self.encoder.curves
            ):
                raise WilksError(
                    f"Each curve of {label} is centred, so the levels need their own means. Add {by} to the formula."
                )
        factors = [label for label, levels in self.encoder.levels.items() if levels and len(levels) > 2]
        if isinstance(quadratic, Ridge) and factors and self.parameters.names[0] == "Intercept":
            text = (
                f"Penalised levels of {listing(factors)} shrink towards the baseline level, so the fit depends on "
                "which that is."
            )
            self.notes += (Note("penalised", text, False),)
        if hidden == len(self.parameters.names):
            raise WilksError("Smooth terms are centred, so they need the intercept. Remove the 0 or -1.")

    def _conditioned(self, matrix: Matrix) -> Conditioned:
        n, names, weights = self.rows.sampling.n, self.encoder.names, self.rows.weights
        x = np.array(matrix.dense, float).reshape(-1, n)
        x = x if matrix.sparse is None else Block(x, matrix.sparse).full()[np.argsort(matrix.order)]
        weights = np.full(n, 1 / n) if weights is None else weights / weights.sum()
        basis, d, intercept = np.eye(len(names)), len(x), names[0] == "Intercept"
        if intercept:
            centre = np.where((x[1:] == x[1:, :1]).all(1), x[1:, 0], x[1:] @ weights)
            x[1:] -= centre[:, None]
            basis[0, 1:d] = -centre
        design, gram = _design(x, matrix.curves, weights, quick=not isinstance(self.quadratic, Spectral))
        terms, lower = self._smooth_terms()
        if self.quadratic:
            places = penalised_names(self.quadratic, names[:d], self.encoder.terms, range(intercept, d))
            sizes = np.sqrt(gram.diagonal())
            if isinstance(self.quadratic, Spectral):
                places = [k for k in places if k >= intercept and sizes[k]]
                turn, empty = spectral.components(gram, places)
                x, basis, gram = turn.T @ design.block(slice(0, n)).dense, basis @ turn, turn.T @ gram @ turn
                x[empty] = gram[empty] = gram[:, empty] = 0.0
                design = Design.of(x)
                terms.insert(0, Term("Spectral", np.array(places, int), np.eye(len(places)), len(places)))
            elif places:
                root = self.quadratic.root([names[k] for k in places], sizes[places])
                terms.insert(0, as_term(self.quadratic, root @ basis[places], self.rows.sampling.rows))

        kept, collinear = _determined(gram, terms)
        self._terms, self._lower = [_on(term, kept) for term in terms], lower[kept]
        self._sizes, order, aliases = np.sqrt(nonzero(gram.diagonal()[kept])), np.r_[matrix.order, d : len(names)], {}
        for j, others in collinear.items():
            others = basis @ others - basis[:, j] * (np.arange(len(names)) != j)  # in the user's columns
            aliases[int(np.argsort(order)[j])] = (others * (np.abs(others) > 1e-9 * np.abs(others).max()))[order]
        design = design if kept.all() else Design.of(design.block(slice(0, n)).dense[kept])
        return Conditioned(design, basis[order][:, kept], aliases)

    def _objective(self, family: Family) -> LinearIndex:
        plain = super()._objective(family)
        quick = isinstance(plain.design, PiecewiseDesign)
        return PiecewiseIndex(plain.design, family, plain.y, plain.offset, plain.weights) if quick else plain

    def _smooth_terms(self) -> tuple[list[Term], Array]:
        """A term for each curve, and the coordinates' lower bounds, which keep a curve monotone."""
        terms, lower = [], np.full(len(self.encoder.names), -np.inf)
        for label, state in self.encoder.curves.items():
            places, levels = np.array(self.encoder.terms[label]), state.get("levels", [None])
            lower[places] = 0.0 if state.get("monotone") else -np.inf
            for level, columns in zip(levels, places.reshape(len(levels), -1)):
                root, name = state.get("root", np.zeros((0, len(columns)))), label + f"[{level}]" * (level is not None)
                matrix = self.rows.sampling.rows * root.T @ root
                terms.append(Term(name, columns, matrix, len(root), smooth=True, skewed=state.get("skewed", False)))
        return terms, lower

    def resized(self, sizes: Mapping[str, int]) -> PenalisedRegression:
        """The same model with other numbers of functions in some smooth terms."""
        own = {label: state["size"] for label, state in self.encoder.curves.items()}
        return PenalisedRegression(self.formula.text, self, *self._given, self.quadratic, {**own, **sizes})

    def _determines(self, design: Design) -> bool:
        return bool(_determined(design.gram(), self._terms)[0].all())

    def fit(self, resume: Array | None = None) -> Fitted:
        with serial_blas() if self.design.p < _MANY_COLUMNS else contextlib.nullcontext():
            fitted = super().fit(resume)
        return with_shrinkage(fitted, self._penalised_optimum, self._shrinkage)

    def _optimum(self, family: Family, start: Array | None, *, suspect: bool = False) -> Optimum:
        """The tuned fit as the plain objective sees it. The penalised view is kept for ``fit``."""
        plain, rule = self._objective(family), rule_for(self.quadratic, self.rows.sampling)
        dispersed = family.dispersed and not (self.noise and self.noise.stated)
        tuner = Tuner(plain, self._terms, self.rows.sampling, dispersed, self._keys, np.zeros(plain.p))
        if start is None:
            penalised = summed(self._terms, np.ones(len(self._terms)), plain.p).diagonal() > 0
            start = first_guess(plain, family, ridge=0.1 * penalised)[0]
        if isinstance(self.quadratic, Spectral):
            working, strengths, penalty, rule = spectral.tuned(tuner, start, self.quadratic)
        else:
            working, strengths, penalty = tuner.tuned(start, rule)
            # Counts that vary more than their family allows would have their noise fitted as signal.
            for _ in range(2 * (family.counts and not self.binary)):
                if (scale := self._excess(family, working, penalty)) > 1:
                    working, strengths, penalty = (tuner := replace(tuner, scale=scale)).tuned(working.theta, rule)
        objective = Penalised(plain, penalty)
        solution = solve(objective, working.theta[None])
        if (solution.theta < self._lower).any():
            objective = objective.within(self._lower, plain.upper)
            solution = solve(objective, np.maximum(solution.theta, self._lower))
        # A curve that is flat somewhere is no irregular fit: its intervals are those of the curve without bounds.
        optimum = settled(
            objective.within(plain.lower, plain.upper), self.parameters, solution, "Check for extreme values."
        )
        optimum = self._separation(replace(optimum, objective=objective), plain, family)
        working = tuner.at(optimum.theta)
        chosen = rule * any(term.strength is None and term.rank for term in self._terms)
        self._penalised_optimum, self._shrinkage = optimum, tuner.shrinkage(working, strengths, penalty, chosen)
        edf = float(self._shrinkage.edf.sum())
        self.df = self.rows.sampling.rows - edf
        if dispersed and self.df < 1e-9:
            raise WilksError("The fit passes through every row, so it cannot tell the noise. Raise the strength.")
        return replace(optimum, objective=plain, at=working.at, edf=edf)

    def _excess(self, family: Family, working: Working, penalty: Array) -> float:
        """Pearson's chi-square over its degrees of freedom, if that is clearly above one."""
        mean = family.link.mean(cast(LinearIndex, working.plain).index(working.theta))
        pearson = self.weighted_sum(np.nan_to_num((self.y - mean) ** 2 / family.variance(mean)))
        df = self.rows.sampling.rows - working.edf(penalty).sum()
        return pearson / df if df > 1 and overdispersed(pearson, df) else 1.0

    def _keys(self) -> list[Array]:
        return [self.design.times(np.cos(np.arange(self.design.p)) / self._sizes), self.y]

    def _separation(self, optimum: Optimum, plain: LinearIndex, family: Family) -> Optimum:
        """Coefficients can run off only where the penalty leaves them alone, so its rows join the design's."""
        if family.quadratic or not (escapes := family.escaped(self.y, plain.index(optimum.theta))).any():
            return optimum
        held = cast(Penalised, optimum.objective).matrix
        size = np.sqrt(nonzero(held.diagonal()))
        values, axes = np.linalg.eigh(held / size / size[:, None])
        rows = (axes[:, values > 1e-12].T * size).T
        rows = rows / np.linalg.norm(rows / self._sizes[:, None], axis=0)
        design = Design.of(np.hstack([self.design.block(slice(0, self.design.n)).dense, rows]))
        optimum = with_separation(optimum, design, np.pad(escapes, (0, rows.shape[1])), self.design.n)
        if optimum.limits or not self.encoder.curves or np.count_nonzero(escapes) < self.design.n / 4:
            return optimum
        text = (
            f"A curve all but separates the data: {np.count_nonzero(escapes):,} of {self.design.n:,} rows are "
            "predicted perfectly. Its height there is arbitrary, and its test and intervals say little."
        )
        return replace(optimum, notes=(*optimum.notes, Note("curve_separates", text)))

    def _joint(self, family: Gamma | NegativeBinomial, theta: Array, dispersions: list[float]) -> Analysis:
        """The dispersion alone is fitted, with the mean held."""
        objective, start = DispersedIndex(self._objective(family), family), np.r_[theta, dispersions[0]][None]
        solution = solve(objective, start, bounds=(np.r_[theta, 0.0][None], np.r_[theta, np.inf][None]))
        optimum = settled(objective, self.parameters.extended("dispersion", 0.0, np.inf), solution)
        return Analysis(optimum, Known(), self.rows.sampling)

    def _dispersion_fit(self, family: NegativeBinomial, start: Array | None) -> tuple[Analysis, bool]:
        """The mean and the dispersion in turn. They are nearly independent, so a few rounds settle both."""
        alpha = 0.1
        for _ in range(12):
            start = self._optimum(family.at(alpha), start).theta
            joint = self._joint(family, start, [max(alpha, 1e-3)])
            before, alpha = alpha, float(joint.optimum.theta[-1])
            if abs(alpha - before) <= 1e-4 * alpha:
                break
        return joint, False


def _design(x: Array, curves: Sequence[Columns], weights: Array, *, quick: bool) -> tuple[Design, Array]:
    """The design and its Gram matrix. On many rows curves stay in pieces, if a sketch of that is far from singular."""
    pieces = [curve.given for curve in curves if isinstance(curve.given, Pieces)]
    if quick and len(weights) > _MANY_ROWS and len(pieces) == len(curves) > 0 < len(x):
        gram = (design := PiecewiseDesign(x, pieces)).sketch(weights)
        size = np.sqrt(nonzero(gram.diagonal()))
        if np.linalg.eigvalsh(gram / size / size[:, None])[0] > 1e-3:
            return design, gram
    dense = Design.of(np.vstack([x, *(curve.values for curve in curves)]) if curves else x)
    return dense, dense.gram(weights)


def _determined(gram: Array, terms: list[Term]) -> tuple[Array, dict[int, Array]]:
    """Which columns the data or the penalty determine; and each of the others as a combination of those."""
    whole = gram.copy()
    for term in terms:
        if term.strength != 0:
            scale = np.sqrt(nonzero(gram.diagonal()[term.columns]) / nonzero(term.matrix.diagonal()))
            scale = scale if term.diagonal else np.median(scale)
            whole[np.ix_(term.columns, term.columns)] += term.matrix * scale**2
    return independent_in_gram(whole)


def _on(term: Term, kept: Array) -> Term:
    """The term on the columns that are kept."""
    mine = kept[term.columns]
    matrix = term.matrix[np.ix_(mine, mine)]
    return term._replace(
        columns=(np.cumsum(kept) - 1)[term.columns[mine]], matrix=matrix, rank=min(term.rank, int(mine.sum()))
    )

"""A formula's right-hand side as columns of numbers, coded and named as formulaic does it.

Numeric columns are passed on without a copy, and a factor with many levels becomes a sparse matrix.
"""

from __future__ import annotations

import functools
import itertools
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from wilks.core.arrays import Array
from wilks.data.expression import CURVES, Expression, Factor
from wilks.data.formula import Formula
from wilks.data.splines import Columns
from wilks.data.table import Categories, Column, categories, level_values, numbers, require_finite
from wilks.errors import Note, RowNames, WilksError, counted, listing

MOST_COLUMNS = 10_000
MOST_CELLS = 1_000_000_000
# Indicators are kept sparse from this many columns on, if there are this many cells to save.
_SPARSE_COLUMNS = 24
_SPARSE_CELLS = 1_000_000


class Matrix(NamedTuple):
    """The columns of a design, dense ones first."""

    dense: list[Array]
    sparse: Any
    #: For each of those columns, its place among the coefficients.
    order: Array
    offset: Array | None
    notes: tuple[Note, ...] = ()
    #: If they were asked for apart, the smooth terms, whose coefficients are the last.
    curves: Sequence[Columns] = ()

    def columns(self) -> list[Array]:
        """Every column as dense numbers, in the coefficients' order."""
        found = [*self.dense, *(() if self.sparse is None else self.sparse.T.toarray())]
        return [np.asarray(found[k], float) for k in np.argsort(self.order)]


class _Part(NamedTuple):
    """One factor of a term: dense columns, or indicators given by each row's column (-1 for none)."""

    names: list[str]
    columns: list[Array]
    codes: Array | None = None
    curve: Columns | None = None


class Encoder:
    """Learns levels and the state of transforms from the first rows it sees, then treats new rows alike."""

    def __init__(self, formula: Formula, state: dict[str, Any] | None = None, *, plentiful: bool = False) -> None:
        """``plentiful`` rows come a part at a time, so a wide factor is sparse however few each part has."""
        self.formula, self.plentiful = formula, plentiful
        self.names: list[str] = []
        #: For each term, the places of its coefficients.
        self.terms: dict[str, list[int]] = {}
        #: What functions such as ``poly`` have learnt, and each factor's levels (None for numbers).
        self.state: dict[str, Any] = dict(state or {})
        self.levels: dict[str, list[Any] | None] = {}

    @property
    def curves(self) -> dict[str, dict[str, Any]]:
        """For each smooth term, what it has learnt. Their coefficients come after all the others."""
        factors = (factor for term in self.formula.terms for factor in term if factor.function in CURVES)
        return {factor.label: self.state.setdefault(factor.key, {}) for factor in factors}

    def __call__(
        self, columns: Mapping[str, Column], n: int, row_names: RowNames, *, offset: bool = True, apart: bool = False
    ) -> Matrix:
        """The design for these rows, in which no value is missing. Smooth terms can be left ``apart``, as they are."""
        factors = {factor.label: factor for term in self.formula.terms for factor in term}
        values = {label: self._values(factor, columns, n, row_names) for label, factor in factors.items()}
        dense: dict[int, Array] = {}
        sparse: list[tuple[range, Any]] = []
        curves: list[Columns] = []
        for places, parts, thin in self._plan(values, n):
            if parts and (curve := parts[0].curve):
                curves.append(curve)
                dense.update(() if apart else zip(places, curve.values))
            elif thin:
                sparse.append((places, _sparse_product(parts, n, len(places))))
            else:
                dense.update(zip(places, _dense_product(parts, n)))

        notes = tuple(_extrapolated(k, v.outside) for k, v in values.items() if isinstance(v, Columns) and v.outside)
        offsets = [self.numeric(term, columns, n, row_names) for term in self.formula.offsets if offset]
        order = np.array([*dense, *(place for places, _ in sparse for place in places)], int)
        joined = None
        if sparse:
            from scipy.sparse import hstack

            joined = hstack([matrix for _, matrix in sparse], format="csr")
        return Matrix(
            list(dense.values()), joined, order, np.sum(offsets, axis=0) if offsets else None, notes, curves * apart
        )

    def _plan(self, values: Mapping[str, Any], n: int) -> list[tuple[range, list[_Part], bool]]:
        """Name the columns, and refuse too many before any is made: each product's places, parts and sparseness."""
        names: list[str] = []
        spanned: set[frozenset[str]] = set()
        plan, cells = [], 0
        for term in sorted(self.formula.terms, key=lambda term: any(factor.function in CURVES for factor in term)):
            first, labels = len(names), [factor.label for factor in term]
            if len(term) > 1 and any(factor.function in CURVES for factor in term):
                raise WilksError(
                    f"A smooth term cannot be in an interaction, as in {':'.join(labels)!r}. Write s(x, by=g)."
                )
            for coding in _codings(labels, [label for label in labels if self.levels[label]], spanned):
                parts = [self._part(label, values[label], reduced) for label, reduced in coding.items()]
                width = math.prod(len(part.names) for part in parts)
                indicators = any(part.codes is not None and len(part.names) for part in parts)
                thin = indicators and width >= _SPARSE_COLUMNS and (self.plentiful or n * width >= _SPARSE_CELLS)
                cells += n * math.prod(len(part.names) for part in parts if not thin or part.codes is None)
                _check_size(":".join(labels), len(names) + width, cells)
                plan.append((range(len(names), len(names) + width), parts, thin))
                names += [
                    ":".join(reversed(p)) or "Intercept" for p in itertools.product(*(p.names for p in reversed(parts)))
                ]
            self.terms[":".join(labels) or "Intercept"] = list(range(first, len(names)))
        self.names = names
        return plan

    def numeric(self, expression: Expression, columns: Mapping[str, Column], n: int, row_names: RowNames) -> Array:
        """An expression that must give one finite number a row."""
        value = expression.evaluate(columns, self.state, row_names)
        return _finite(value.labels if isinstance(value, Factor) else value, expression, n, row_names)

    def _values(self, expression: Expression, columns: Mapping[str, Column], n: int, row_names: RowNames) -> Any:
        """Level codes and their contrasts for a factor, else named columns."""
        label, learning = expression.label, expression.label not in self.levels
        value = expression.evaluate(columns, self.state, row_names)
        if learning and isinstance(value, Categories):
            check_labels(value, label, row_names)
            value = Factor(value, None)
        if learning:
            self.levels[label] = value.labels.levels if isinstance(value, Factor) else None
            if isinstance(value, Factor) and len(value.labels.levels) < 2:
                raise WilksError(
                    f"{label!r} has the one level {listing(value.labels.levels)} in the rows used. Remove it from "
                    "the formula."
                )
        if known := self.levels[label]:
            labels, contrasts = value if isinstance(value, Factor) else (value, None)
            return _codes(labels, known, label, row_names), contrasts
        if isinstance(value, Columns):
            if isinstance(value.given, np.ndarray):
                require_finite(value.given.T, repr(label), row_names)
            return value
        if isinstance(value, dict) or getattr(value, "ndim", 1) == 2:
            from formulaic.utils.cast import as_columns

            return {
                f"{label}[{key}]": _finite(np.asarray(v), expression, n, row_names)
                for key, v in as_columns(value).items()
            }
        return {label: _finite(value, expression, n, row_names)}

    def _part(self, label: str, values: Any, reduced: bool) -> _Part:
        if isinstance(values, Columns):
            return _Part([label + suffix for suffix in values.suffixes], [], curve=values)
        if not (levels := self.levels[label]):
            return _Part(list(values), list(values.values()))
        codes, contrasts = values
        if contrasts is None:
            return _Part([f"{label}[{'T.' * reduced}{level}]" for level in levels[reduced:]], [], codes - reduced)
        from formulaic.transforms.contrasts import TreatmentContrasts

        try:
            fields = contrasts.get_coding_column_names(levels, reduced_rank=reduced)
        except (AttributeError, ValueError) as error:
            raise WilksError(f"{label!r} could not be coded: {error} Its levels are {listing(levels)}.") from None
        names = [
            contrasts.get_factor_format(levels, reduced_rank=reduced).format(name=label, field=field)
            for field in fields
        ]
        if reduced and not isinstance(contrasts, TreatmentContrasts):
            return _Part(names, list(np.asarray(contrasts.get_coding_matrix(levels), float).T[:, codes]))
        place = {field: column for column, field in enumerate(fields)}
        return _Part(names, [], np.array([place.get(level, -1) for level in levels])[codes])


def _extrapolated(label: str, count: int) -> Note:
    text = (
        f"{counted(count, 'new row')} {'lies' if count == 1 else 'lie'} beyond the data of {label}. They say "
        "nothing of the curve there, and its intervals do not allow for that."
    )
    return Note("extrapolation", text)


def _check_size(term: str, columns: int, cells: int) -> None:
    if columns > MOST_COLUMNS or cells > MOST_CELLS:
        raise WilksError(
            f"With {term!r} the design would pass the limit of {MOST_COLUMNS:,} columns, or of {MOST_CELLS:,} numbers "
            f"({8 * MOST_CELLS / 1e9:g} GB). Merge levels or drop terms."
        )


def _finite(value: Any, expression: Expression, n: int, row_names: RowNames) -> Array:
    if not isinstance(value, Categories) and np.shape(value) != (n,):
        raise WilksError(f"{expression.label!r} must give one number for each row.")
    values = numbers(value if isinstance(value, Categories) else np.asarray(value), repr(expression.label), row_names)
    remedy = "Correct or remove those rows." if expression.is_column else "Remove those rows, or change the expression."
    require_finite(values, repr(expression.label), row_names, remedy)
    return values


def check_labels(column: Categories, label: str, row_names: RowNames) -> None:
    """Refuse text that is more likely a column of numbers, or of identifiers, than a factor."""
    if column.declared:
        return
    is_number, n = ~np.isnan(level_values(column)), len(column.codes)
    words, many = int((~is_number)[column.codes].sum()), is_number.sum() > min(10, n / 2)
    insist = f"To use it as a factor, write C({label})."
    if words and is_number.sum() > 1 and (words <= max(1, n / 50) or (many and words < n / 2)):
        try:
            numbers(column, repr(label), row_names)
        except WilksError as error:
            raise WilksError(f"{error} {insist}") from None
    if len(column.levels) > 2 and all(
        re.fullmatch(r"\d{1,4}([-/.])\d\d?\1\d{1,4}([T ]\d.*)?", str(level)) for level in column.levels
    ):
        raise WilksError(
            f"{label!r} is text that looks like dates, such as {column.levels[0]!r}. Convert it to dates, or in a "
            f"file write them as YYYY-MM-DD. {insist}"
        )
    if many and not words:
        raise WilksError(f"{label!r} holds numbers stored as text. Convert it to numbers. {insist}")
    if len(column.levels) > max(20, n / 2):
        raise WilksError(
            f"{label!r} is text with {len(column.levels):,} different values in {n:,} rows, such as "
            f"{column.levels[0]!r}. {insist}"
        )


def _codes(column: Column, levels: list[Any], label: str, row_names: RowNames) -> Array:
    labels = column if isinstance(column, Categories) else categories(column)
    if labels.levels is levels:
        return labels.codes
    place = {level: code for code, level in enumerate(levels)}
    codes = np.array([place.get(level, place.get(str(level), -1)) for level in labels.levels], int)[labels.codes]
    if (codes < 0).any():
        row = int(codes.argmin())
        raise WilksError(
            f"{label!r} is {labels.levels[labels.codes[row]]!r} in {row_names(row)}, a level that the fit "
            "has not seen. "
            f"Its levels are {listing(levels, most=20)}."
        )
    return codes


def _codings(labels: list[str], categorical: list[str], spanned: set[frozenset[str]]) -> list[dict[str, bool]]:
    """Products that add what this term spans beyond the earlier ones; True marks a factor less its baseline."""
    if len(categorical) > 10:
        raise WilksError("An interaction may have 10 factors at most.")
    pieces = [
        {
            label: label in categorical
            for label in labels
            if label not in categorical or present[categorical.index(label)]
        }
        for present in itertools.product((True, False), repeat=len(categorical))
    ]
    pieces = [piece for piece in pieces if frozenset(piece) not in spanned]
    spanned.update(map(frozenset, pieces))
    return _merged(pieces)


def _merged(pieces: list[dict[str, bool]]) -> list[dict[str, bool]]:
    """A product with and without a reduced factor is the product with all of that factor's levels."""
    kept: list[dict[str, bool]] = []
    for piece in sorted(pieces, key=len):
        for other in kept:
            extra = piece.items() - other.items()
            if len(piece) == len(other) + 1 and len(extra) == 1 and (item := extra.pop())[1]:
                kept = _merged([*(k for k in kept if k is not other), piece | {item[0]: False}])
                break
        else:
            kept.append(piece)
    return kept


def _dense_product(parts: list[_Part], n: int) -> list[Array]:
    if not parts:
        return [np.broadcast_to(1.0, n)]
    each = [part.columns if part.codes is None else [part.codes == k for k in range(len(part.names))] for part in parts]
    return [functools.reduce(np.multiply, columns) for columns in itertools.product(*reversed(each))]


def _sparse_product(parts: list[_Part], n: int, width: int) -> Any:
    from scipy.sparse import csr_array

    place, present, stride = np.zeros((1, n), np.int32), np.ones(n, bool), 1
    entries = np.ones((1, n))
    for part in parts:
        if part.codes is None:
            place = np.concatenate([place + stride * k for k in range(len(part.names))])
            entries = np.concatenate([entries * column for column in part.columns])
        else:
            place, present = place + stride * part.codes.astype(np.int32), present & (part.codes >= 0)
        stride *= len(part.names)
    rows = np.r_[0, np.cumsum(present * len(place))].astype(np.int32)
    return csr_array((entries.T[present].ravel(), place.T[present].ravel(), rows), shape=(n, width))

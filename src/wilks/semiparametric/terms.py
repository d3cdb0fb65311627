"""A greedy search for the curves, steps and products of columns that explain several responses at once."""

from __future__ import annotations

import itertools
from typing import NamedTuple

import numpy as np

from wilks.core.arrays import Array, blocks, nonzero

POWER, BUMP, HINGE, STEP = range(4)
_MOST_PARENTS, _FIRST_PARENTS, _MOST_FACTORS, _MOST_CURVED = 40, 20, 3, 12
# The search ends after so many terms in a row that noise could explain.
_PATIENCE = 2
# Twice the log-likelihood that a term must be worth to stay, beside one for each response.
_WORTH = 14

#: The atoms that are multiplied together. The empty product is the constant.
Term = tuple[int, ...]


class Atoms(NamedTuple):
    """Functions of one column each. The first are the columns themselves."""

    column: Array
    kind: Array
    #: A power, or where a bump, hinge or step lies.
    place: Array
    width: Array

    @classmethod
    def of(cls, x: Array, knots: int) -> Atoms:
        """Those that suit the values which each column takes."""
        found = [(j, POWER, 1.0, 1.0) for j in range(x.shape[1])]
        for j, values in enumerate(np.sort(x, axis=0).T):
            distinct = values[np.r_[True, np.diff(values) > 0]]
            if len(distinct) <= knots:
                cuts = (distinct[1:] + distinct[:-1]) / 2 if len(distinct) > 2 else ()
                found += [(j, STEP, cut, 1.0) for cut in cuts]
                continue
            places = distinct[(np.linspace(0.02, 0.98, knots) * len(distinct)).astype(int)]
            gaps = np.maximum(np.gradient(places), 1e-6)
            found += [(j, POWER, 2.0, 1.0), *((j, BUMP, place, gap) for place, gap in zip(places, gaps))]
            found += [(j, BUMP, place, 2.5 * gap) for place, gap in zip(places[1::2], gaps[1::2])]
            found += [(j, kind, place, 1.0) for kind in (HINGE, STEP) for place in places[1 : -1 : 1 + (knots > 10)]]
        column, kind, place, width = np.array(found).T
        return cls(column.astype(int), kind.astype(int), place, width)

    def take(self, some: Array) -> Atoms:
        """Some of them."""
        return Atoms(*(field[some] for field in self))

    def __call__(self, x: Array) -> Array:
        """Their values, as (atoms, rows)."""
        values = np.ascontiguousarray(x.T)[self.column]
        place, width = (field.astype(x.dtype)[:, None] for field in (self.place, self.width))
        squares, bumps, hinges, steps = (self.kind == kind for kind in (POWER, BUMP, HINGE, STEP))
        values[squares & (self.place == 2)] **= 2
        # The floor keeps products of bumps clear of subnormal numbers, which are very slow.
        values[bumps] = np.exp(-0.5 * np.minimum(np.square((values[bumps] - place[bumps]) / width[bumps]), 24))
        values[hinges] = np.maximum(values[hinges] - place[hinges], 0)
        values[steps] = values[steps] > place[steps]
        return values


class Terms(NamedTuple):
    """Products of atoms. In ``factors``, -1 stands for no atom."""

    atoms: Atoms
    factors: Array

    def __call__(self, x: Array) -> Array:
        """Their values, as (terms, rows)."""
        return np.vstack([self.atoms(x), np.ones(len(x))])[self.factors].prod(1)

    def compact(self) -> Terms:
        """Without the atoms that are not in use."""
        used = np.unique(np.r_[0, self.factors[self.factors >= 0]])
        return Terms(self.atoms.take(used), np.where(self.factors < 0, -1, np.searchsorted(used, self.factors)))


def search(x: Array, y: Array, root: Array, lines: int, most: int, caution: float) -> Terms:
    """Up to ``most`` terms, after the constant and the first ``lines`` columns. ``root`` is the root of the weights.

    A term is judged by the largest share that it explains of any mix of the responses, less ``caution`` times what
    the best of as many useless candidates would.
    """
    atoms = _screened(Atoms.of(x, int(np.clip(1.2 * len(x) ** (1 / 3), 5, 15))), x, y, root)
    # A bump often beats a step at first and then hides it, so steps also get a search of their own.
    steps = atoms.take((atoms.kind == STEP) | (np.arange(len(atoms.kind)) < x.shape[1]))
    first = _forward(atoms, x, y, root, lines, most, caution)
    second = _forward(steps, x, y, root, lines, most // 2, caution, linear=False)
    shifted = np.where(second.factors < 0, -1, second.factors + len(first.atoms.kind))[1 + lines :]
    both = Terms(Atoms(*map(np.concatenate, zip(first.atoms, second.atoms))), np.vstack([first.factors, shifted]))
    return pruned(both, x, y, root, 1 + lines, caution)


def _forward(
    atoms: Atoms, x: Array, y: Array, root: Array, lines: int, most: int, caution: float, *, linear: bool = True
) -> Terms:
    state = _Search(atoms(x.astype(np.float32)), y, root, lines + most + 1)
    for term in [(), *((j,) for j in range(lines))]:
        state.add(term)
    state.adopt([(), *((j,) for j in range(linear * min(x.shape[1], _FIRST_PARENTS)))])
    misses, limit = 0, len(state.terms) + most
    for _ in range(2 * most):
        term, excess = state.best(caution)
        if excess == -np.inf:
            break
        if atoms.kind[term[-1]] == STEP:
            state.sharpen(atoms, term, x)
        if state.add(term):
            misses = 0 if excess > 0 else misses + 1
            state.adopt([*((atom,) for atom in term), term])
        if misses == _PATIENCE or len(state.terms) == limit:
            break
    factors = np.array([[*term, *[-1] * (_MOST_FACTORS - len(term))] for term in state.terms])
    return settled(Terms(atoms, factors).compact(), x, y, root)


def pruned(terms: Terms, x: Array, y: Array, root: Array, kept: int, caution: float) -> Terms:
    """Drop, one at a time, the terms after the first ``kept`` that the others have made needless."""
    values, y = terms(x) * root, y * root[:, None]
    values /= nonzero(np.linalg.norm(values, axis=1, keepdims=True))
    inverse = np.linalg.inv(values @ values.T + 1e-9 * np.eye(len(values)))
    slopes = inverse @ (values @ y)
    slopes = slopes @ whitener(y - values.T @ slopes)
    alive, spare = np.ones(len(values), bool), np.arange(len(values)) >= kept
    while (some := np.flatnonzero(alive & spare)).size:
        worth = np.square(slopes[some]).sum(1) / inverse.diagonal()[some]
        if worth.min() > caution * (_WORTH + y.shape[1]):
            break
        k = some[worth.argmin()]
        share, alive[k] = inverse[:, k, None] / inverse[k, k], False
        slopes, inverse = slopes - share * slopes[k], inverse - share * inverse[k]
    return terms._replace(factors=terms.factors[alive]).compact()


def whitener(left: Array) -> Array:
    """What gives residuals, of responses that have no units, the identity as their covariance."""
    return np.linalg.inv(np.linalg.cholesky(left.T @ left / len(left) + 1e-12 * np.eye(left.shape[1]))).T


def _screened(atoms: Atoms, x: Array, y: Array, root: Array) -> Atoms:
    """Of many columns, only those that look most promising keep more than a line and a square."""
    if len(np.unique(atoms.column[atoms.kind != POWER])) <= _MOST_CURVED:
        return atoms
    promise = np.zeros(x.shape[1])
    y = np.linalg.svd((y - y.mean(0)) * root[:, None], full_matrices=False)[0]
    y = np.c_[y, (np.abs(y) - np.abs(y).mean(0)) / nonzero(np.abs(y).std(0) * len(y) ** 0.5)]
    for j in np.unique(atoms.column[atoms.kind != POWER]):
        values = atoms.take(atoms.column == j)(x)
        values = (values - values.mean(1, keepdims=True)) * root
        promise[j] = (np.square(values @ y).sum(1) / nonzero(np.vecdot(values, values))).max()
    return atoms.take((atoms.kind == POWER) | np.isin(atoms.column, np.argsort(-promise)[:_MOST_CURVED]))


class _Search:
    """Orthogonal least squares. A candidate is a parent times an atom, and all their sums are kept up to date."""

    def __init__(self, values: Array, y: Array, root: Array, room: int) -> None:
        self.values, self.squares, self.root = values, values * values, root
        self.left = (y * root[:, None]).T.copy()
        self.terms: list[Term] = []
        self.parents: list[Term] = []
        self.basis, self.rows = np.zeros((room, len(y))), np.zeros((_MOST_PARENTS, len(y)), np.float32)
        #: For each candidate: its product with what is left, its squared length, and the part of that which is new.
        self.overlap = np.zeros((len(self.left), _MOST_PARENTS, len(values)))
        self.length, self.novel = np.zeros((2, _MOST_PARENTS, len(values)))

    def product(self, term: Term) -> Array:
        return self.root * self.values[list(term)].prod(0, dtype=float)

    def add(self, term: Term) -> bool:
        """Take a term, unless it adds nothing or, being more than a line, rests on one row."""
        basis, count = self.basis[: len(self.terms)], len(self.parents)
        new = whole = self.product(term)
        for _ in range(2):
            new = new - (basis @ new) @ basis
        if (size := new @ new) <= 1e-10 * (whole @ whole) or (len(term) > 1 and (new * new).max() > 0.5 * size):
            return False
        self.basis[len(self.terms)] = new = new / np.sqrt(size)
        self.terms.append(term)
        slopes, shared = self.left @ new, (self.rows[:count] * new.astype(np.float32)) @ self.values.T
        self.left -= slopes[:, None] * new
        self.overlap[:, :count] -= slopes[:, None, None] * shared
        self.novel[:count] -= shared * shared
        return True

    def adopt(self, terms: list[Term]) -> None:
        """Let these be parents, while there is room."""
        fresh = [term for term in dict.fromkeys(terms) if term not in self.parents and len(term) < _MOST_FACTORS]
        if not (fresh := fresh[: _MOST_PARENTS - len(self.parents)]):
            return
        some, q = slice(len(self.parents), len(self.parents) + len(fresh)), len(self.left)
        self.parents += fresh
        self.rows[some] = [self.product(term) for term in fresh]
        rows, known = self.rows[some], np.vstack([self.left, self.basis[: len(self.terms)]], dtype=np.float32)
        sums = ((known[:, None] * rows).reshape(-1, rows.shape[1]) @ self.values.T).reshape(len(known), len(rows), -1)
        self.overlap[:, some], self.length[some] = sums[:q], (rows * rows) @ self.squares.T
        self.novel[some] = self.length[some] - np.square(sums[q:], dtype=float).sum(0)

    def best(self, caution: float) -> tuple[Term, float]:
        """The best candidate, which is then struck off, and by how much it beats noise."""
        count, (q, n), atoms = len(self.parents), self.left.shape, len(self.values)
        novel, least = self.novel[:count], 1e-4 * self.length[:count] + 1e-30
        explained = (
            np.square(whitener(self.left.T).T @ self.overlap[:, :count].reshape(q, -1)).sum(0).reshape(count, -1)
        )
        noise = 2 * np.log(atoms * np.where(np.arange(count), count, 1))[:, None] + 1.5 * (q - 2)
        excess = np.where(novel > least, (1 - len(self.terms) / n) * explained / np.maximum(novel, least), -np.inf)
        excess -= caution * noise
        parent, atom = divmod(int(excess.argmax()), atoms)
        self.novel[parent, atom] = 0.0
        return (*self.parents[parent], atom), float(excess[parent, atom])

    def sharpen(self, atoms: Atoms, term: Term, x: Array) -> None:
        """Move a step that is not yet in use to the best place of all."""
        if (atom := term[-1]) in (*itertools.chain(*self.terms), *term[:-1]):
            return
        column = x[:, atoms.column[atom]]
        order, parent = np.argsort(-column), self.product(term[:-1])
        held = parent[order] != 0
        rows, reached = order[held], held.cumsum()
        gain = _running_squares(whitener(self.left.T).T @ self.left, rows, parent)[reached]
        length = (parent * parent)[order].cumsum()
        novel = length - _running_squares(self.basis[: len(self.terms)], rows, parent)[reached]
        usable = (novel > 1e-6 * length) & (np.diff(column[order], append=column[order[-1]]) < 0)
        if usable.any():
            k = np.flatnonzero(usable)[(gain[usable] / novel[usable]).argmax()]
            atoms.place[atom] = column[order[k : k + 2]].mean()
            self.values[atom] = self.squares[atom] = column > atoms.place[atom]
            rows = self.rows[: len(self.parents)] * self.values[atom]
            self.overlap[:, : len(rows), atom] = self.left @ rows.T
            self.length[: len(rows), atom] = length = np.vecdot(rows, rows)
            self.novel[: len(rows), atom] = length - np.square(self.basis[: len(self.terms)] @ rows.T).sum(0)


def _running_squares(values: Array, rows: Array, weights: Array) -> Array:
    """For the first 0, 1, 2, ... of these rows, the squared length of the weighted sum of ``values``, (k, n)."""
    found, weights = np.zeros(len(rows) + 1), weights[rows]
    for some in blocks(len(values), 40_000 // len(found)):
        sums = (values[some].take(rows, axis=1) * weights).cumsum(1)
        found[1:] += np.einsum("kn,kn->n", sums, sums)
    return found


def settled(terms: Terms, x: Array, y: Array, root: Array) -> Terms:
    """Move each step to where it fits best, now that the other terms are known."""
    if not len(steps := np.flatnonzero(terms.atoms.kind == STEP)):
        return terms
    place, atoms = terms.atoms.place.copy(), np.vstack([terms.atoms(x), np.ones(len(x))])
    values = atoms[terms.factors].prod(1) * root
    gram = values @ values.T
    slopes = np.linalg.solve(gram + 1e-11 * np.diag(nonzero(gram.diagonal())), values @ (y * root[:, None]))
    left = y * root[:, None] - values.T @ slopes
    left, slopes = left @ (scale := whitener(left)), slopes @ scale
    for atom in steps:
        holders, column = (terms.factors == atom).any(1), x[:, terms.atoms.column[atom]]
        others = np.where(terms.factors == atom, -1, terms.factors)[holders]
        jump, order = (atoms[others].prod(1) * root).T @ slopes[holders], np.argsort(-column)
        left += jump * atoms[atom, :, None]
        gain = np.vecdot(jump, 2 * left - jump)[order].cumsum()[:-1]
        k = int(np.where(np.diff(column[order]) < 0, gain, -np.inf).argmax())
        place[atom] = column[order[k : k + 2]].mean()
        atoms[atom] = column > place[atom]
        left -= jump * atoms[atom, :, None]
    return terms._replace(atoms=terms.atoms._replace(place=place))

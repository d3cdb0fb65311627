"""From many starts to the optimum: EM on part of the data, and then Newton's method on all of it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from wilks.core.arrays import Array, stacked
from wilks.core.solver import Solution
from wilks.distributions import em
from wilks.distributions.slots import Role
from wilks.structure.markov import starts
from wilks.structure.markov.baum_welch import Runs, baum_welch, hastened, started
from wilks.structure.markov.chain import Chain
from wilks.structure.markov.objective import ChainLikelihood
from wilks.structure.markov.series import Series

STARTS = 10
#: The starts are compared on about this many steps for each state, and if that does not decide, on more.
_SCOUTED = (500, 2500, 10_000)
_STEPS, _KEPT, _ROUNDS, _ITERATIONS = 25, 3, 12, 15
#: A state with this many values is not there by chance.
_MANY = 60


class Summit(NamedTuple):
    """Where Newton's method ended, and its value less what a narrow state may owe to chance."""

    objective: ChainLikelihood
    solution: Solution
    merit: float

    @property
    def named(self) -> Array:
        """The parameters there."""
        return self.objective.named(self.solution.theta)[0]

    @property
    def value(self) -> float:
        """The log-likelihood there."""
        return float(self.solution.at.value[0])


def best(chain: Chain, series: Series, count: int | None, seed: int, *, rough: bool = False) -> Summit | None:
    """The highest summit that the starts lead to, or None if each makes the data impossible."""
    floors, count = chain.floors(series), 1 if chain.states == 1 else count or STARTS
    for size in _SCOUTED:
        few = series.thinned(size * chain.states)
        runs, merit = _scouted(chain, few, count, seed, floors)
        rows = _distinct(chain, few, runs, merit)
        # Part of a series will do if it leaves no doubt: there is no rival, and no state is rare in it.
        if few is series or (len(rows) == 1 and runs.time[merit.argmax()].min() * few.sample.count >= _MANY):
            break
    else:
        rows = _distinct(chain, few, runs, merit, np.inf)
    if few is not series and len(rows) > 1:
        runs = baum_welch(chain, series, rows, floors, 3)
        rows = _distinct(chain, series, runs, _merits(chain, series, *runs[:3]))
    summits = [
        newton(chain, series, few, _in_order(chain, few, row), floors, rough) for row in rows[: 1 if rough else None]
    ]
    # One that has not converged may be heading for a pole, so it must be clearly higher.
    found = max(summits, key=lambda one: one.merit + 0.5 * one.solution.converged[0], default=None)
    if found is None or not np.isfinite(found.value):
        return None
    named = found.named
    if rough or (ordered := _in_order(chain, few, named)) is named:
        return found
    return newton(chain, series, few, ordered, floors, rough)


def _in_order(chain: Chain, series: Series, named: Array) -> Array:
    """With interchangeable states in rising order of their centres, and then of their widths."""
    if not chain.alike:
        return named
    x = series.values.reshape(len(series), -1)[series.seen, 0]
    shares = series.in_time(chain.run(series, named[None]).smoothed[0])[:, series.seen] + 1e-200
    means = shares @ x / shares.sum(1)
    spreads = np.vecdot(shares, (x - means[:, None]) ** 2) / shares.sum(1)
    roles = [slot.role for slot in chain.parts[0].slots.values()]
    if roles.count(Role.CENTRE) == 1:
        means = np.array([chain.values(k, named)[roles.index(Role.CENTRE)][0] for k in range(chain.states)])
    return chain.reordered(named, np.lexsort([spreads, means]))


def _scouted(chain: Chain, series: Series, count: int, seed: int, floors: Array) -> tuple[Runs, Array]:
    """What EM comes to, and the merit of each run."""
    shares = starts.partitions(series, chain.states, count, seed)
    shares = shares if chain.alike else starts.relabelled(shares, seed)
    runs = baum_welch(chain, series, started(chain, series, shares, floors), floors, _STEPS)
    merit = _merits(chain, series, *runs[:3])
    for _ in range(chain.states if chain.states > 2 and count > 1 and np.isfinite(merit.max()) else 0):
        top, leader = merit.max(), runs.named[merit.argmax(), None]
        cells = chain.run(series, leader).smoothed[0], chain.logs(series, leader)[0]
        shares = starts.regrouped(series, *(series.in_time(each)[:, series.order] for each in cells))
        more = baum_welch(chain, series, started(chain, series, shares, floors), floors, _STEPS, top)
        runs, merit = Runs(*stacked([runs, more])), np.r_[merit, _merits(chain, series, *more[:3])]
        if merit.max() < top + 2:
            break
    return runs, merit


def _merits(chain: Chain, series: Series, named: Array, value: Array, time: Array) -> Array:
    """The log-likelihoods, less what a narrow state on a few values may owe to chance."""
    merit = np.where(np.isfinite(value), value, -np.inf)
    if len(rare := np.flatnonzero((time.min(1) * series.sample.count < _MANY) & np.isfinite(merit))):
        values = [one for k in range(chain.states) for one in chain.values(k, named[rare])]
        merit[rare] -= np.nan_to_num(em.doubts(chain.mixture, series.sample, np.hstack([time[rare] + 1e-12, *values])))
    return merit


def _distinct(chain: Chain, series: Series, runs: Runs, merit: Array, reach: float = 10) -> Array:
    """The best few rows that predict the steps differently. Where EM is inexact, they are less surely the best."""
    most, reach = (_KEPT, reach) if chain.closed_form else (2 * _KEPT, reach + 0.02 * len(series))
    kept = list[int]()
    for k in np.argsort(-merit, kind="stable")[: min(4 * most, (merit > merit.max() - reach).sum())]:
        if len(kept) < most and (((runs.logs[kept] - runs.logs[k, None]) ** 2).sum(1) > 1).all():
            kept.append(k)
    return runs.named[kept]


def newton(chain: Chain, series: Series, few: Series, named: Array, floors: Array, rough: bool) -> Summit:
    """Climb from one row of parameters. ``few`` is part of the series."""
    near = ChainLikelihood(chain, few, named[None], floors)
    steps = near.expand(named[near.own], None, chain.first_steps(few, named), curvature=False).steps
    tolerance = float(np.clip(1e-7 * len(series), 1e-5, 1e-2))
    if few is not series:
        named = hastened(chain, series, named, floors, 100 * tolerance**2)
    # The search can run into the wall of a share that follows from the others, so that is chosen afresh now and then.
    for _ in range(1 if rough else _ROUNDS):
        objective = ChainLikelihood(chain, series, named[None], floors)
        solution = objective.climbed(named[None], np.zeros(1, bool), steps, 0.1 if rough else tolerance, _ITERATIONS)
        named, steps = objective.named(solution.theta)[0], solution.at.steps
        if solution.converged[0] or not np.isfinite(solution.at.value[0]):
            break
    lazy = (chain.moves(named[None])[:, :-1] + np.eye(chain.states)) / 2
    time = np.linalg.matrix_power(lazy, 2 * len(series)).mean(1)
    merit = _merits(chain, series, named[None], solution.at.value, time)
    return Summit(objective, solution, float(merit[0]))

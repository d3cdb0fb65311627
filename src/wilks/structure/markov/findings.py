"""What kind of optimum a search found, and what the user must know of it."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from wilks.core.arrays import Array
from wilks.core.diagnosis import settled
from wilks.core.optimum import Optimum
from wilks.errors import Note, listing
from wilks.inference.analysis import Analysis
from wilks.inference.dispersion import Known
from wilks.inference.sampling import Sampling
from wilks.structure.markov.climb import Summit
from wilks.structure.markov.profiles import walk
from wilks.structure.markov.recursions import Pass

#: A direction with less than this share of one observation's information is flat.
_FLAT = 1e-4
_FEW = 10


def analysed(summit: Summit, run: Pass) -> Analysis:
    """The optimum as the methods of inference take it. ``run`` is the pass there."""
    objective, layout = summit.objective, summit.objective.chain.layout
    optimum = settled(objective, objective.parameters, summit.solution, "Try fewer states, or more starts=.")
    if optimum.found and objective.smooth:
        sizes = objective.chain.sizes(optimum.at.steps)[objective.parameters.own]
        null = _flat(optimum, sizes)
        optimum = replace(optimum, null=null, spread=np.minimum(optimum.spread, sizes))
    elif optimum.found:
        edges = objective.chain.edges[objective.parameters.own]
        text = "The likelihood has kinks or edges, so there are no standard errors. Use the intervals."
        optimum = replace(optimum, regular=False, at_edge=edges, notes=(Note("kink", text, False),))
    if optimum.found:
        kept = [note for note in optimum.notes if note.kind != "at_bound"]
        optimum = replace(optimum, notes=(*kept, *_of_states(summit, run, optimum), *_of_bounds(summit)))
    return Analysis(optimum, Known(), Sampling(objective.n), never_zero=layout.never_zero(), walker=walk)


def _flat(optimum: Optimum, sizes: Array) -> Array:
    free = ~optimum.at_bound
    values, axes = np.linalg.eigh((optimum.at.curvature[0] * sizes * sizes[:, None])[np.ix_(free, free)])
    null = np.zeros((int((values < _FLAT).sum()), len(free)))
    null[:, free] = axes.T[values < _FLAT]
    return np.where(np.abs(null) > 1e-3, null, 0.0) * sizes


def _of_states(summit: Summit, run: Pass, optimum: Optimum) -> list[Note]:
    chain, series, notes = summit.objective.chain, summit.objective.series, []
    shares, labels = run.smoothed.reshape(chain.states, -1), np.arange(1, chain.states + 1)
    counts = shares.sum(1) - shares[:, series.blank].sum(1)
    for k in labels[counts < 0.01]:
        text = f"State {k} is never visited, so the data say nothing of it or of the moves from it. Use fewer states."
        notes.append(Note("empty_state", text))
    logs = chain.logs(series.thinned(1000), summit.named[None])[0]
    for j, k in zip(*np.triu_indices(chain.states, 1)):
        if min(counts[[j, k]]) >= 0.01 and np.allclose(logs[j], logs[k], rtol=0, atol=1e-3):
            text = f"States {j + 1} and {k + 1} have the same distribution, so the data cannot tell them apart."
            notes.append(Note("same_states", f"{text} Use fewer states."))
    if len(optimum.null) and not notes:
        names = listing(optimum.parameters.named(np.abs(optimum.null).sum(0) > 0))
        notes.append(Note("not_identified", f"The data do not determine {names}, so the values shown are arbitrary."))
    for k in labels[(counts >= 0.01) & (counts < _FEW) & (chain.states > 1)]:
        text = f"State {k} has only {counts[k - 1]:.1f} values, so its intervals are rough. See test_states()."
        notes.append(Note("rare_state", text))
    forced = ((run.slopes() * run.moves)[0].ravel() > 1e-6) & (chain.moving < 0) & (chain.fixed == 0)
    if forced[: chain.size - chain.states * chain.best_first].any():
        text = (
            f"The data all but rule out {list(chain.model.own)[forced.argmax()]} = 0: the fit makes that move even at "
            "a chance of 1e-100, which the log-likelihood includes. Leave it free."
        )
        notes.append(Note("forbidden_move", text))
    return notes


def _of_bounds(summit: Summit) -> list[Note]:
    chain, parameters, notes = summit.objective.chain, summit.objective.parameters, []
    layout, named, moves = chain.layout, summit.named, np.isin(np.arange(len(summit.named)), chain.moving)
    on = (named <= parameters.lower) | (named >= parameters.upper)
    for k in np.flatnonzero(on & ~moves):
        name, shown = parameters.names[k], parameters.shown(named)[k]
        if layout.lower[k] < named[k] < layout.upper[k]:
            text = (
                f"{name!r} is at its floor, {shown:.4g}, which is as narrow as the rounding of the data. It has "
                "collapsed onto one value or onto ties. Fix it, or use fewer states."
            )
            notes.append(Note("variance_floor", text))
        else:
            notes.append(Note("at_bound", f"{name!r} is at its bound, {shown:g}. Use its interval.", False))
    if never := [parameters.names[k] for k in np.flatnonzero(on & moves & (named == 0))]:
        text = f"The estimate of {listing(never)} is 0, which has no symmetric error. Use the interval."
        notes.append(Note("at_bound", text, False))
    return notes

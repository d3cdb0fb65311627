"""Fitting a hidden Markov model."""

from __future__ import annotations

from typing import Any

import numpy as np

from wilks.core.settings import serial_blas
from wilks.dist import Normal
from wilks.errors import WilksError, counted, listing
from wilks.inference.trials import checked_seed
from wilks.results.recipe import Arguments
from wilks.structure.markov.chain import Chain
from wilks.structure.markov.climb import best
from wilks.structure.markov.fit import MarkovFit
from wilks.structure.markov.inputs import Observed, emissions, observed, require_possible, transition_rows
from wilks.structure.options import check_whole

MOST_STARTS = 1000


def hidden_markov(
    y: Any,
    emission: Any = None,
    *,
    states: int | None = None,
    sequence: Any = None,
    transitions: Any = None,
    initial: Any = None,
    starts: int | None = None,
    seed: int | None = None,
) -> MarkovFit:
    """Fit a series that switches between hidden states, each with its own distribution.

    The next state depends on the present one alone, and each value on its own state alone. EM runs from several
    starts, and Newton's method finishes (Zucchini and MacDonald 2009).

    Parameters
    ----------
    y
        Values at equal steps of time, with NaN where there is none; or a list of such sequences. For a
        `dist.MultivariateNormal`, a table or an array with a row for each step.
    emission
        A distribution of `wilks.dist` or SciPy, of which each state gets a copy; or a list with one for each state.
        A named `Parameter` is shared between states. The default is ``dist.Normal()``.
    states
        How many there are; by default 2.
    sequence
        A label for each row, or the name of a column of them. The rows of each label are a sequence of their own.
    transitions
        A square table of the chances of moving from each row's state to each column's. A number fixes one, and None
        leaves it free.
    initial
        The chances of each state at the first step, likewise.
    starts
        How many to try; by default 10. If the states differ in kind, each is tried in several orders.

    Examples
    --------
    >>> from wilks import dist
    >>> fit = hidden_markov([1, 0, 2, 1, 9, 12, 8, 11] * 5, dist.Poisson())
    >>> fit.viterbi()[:10].tolist()
    [1, 1, 1, 1, 2, 2, 2, 2, 1, 1]
    """
    emission = Normal() if emission is None else emission
    parts = emissions(emission, states)
    data = observed(y, sequence, parts)
    parts = [part.for_columns(data.names) if part.multivariate else part for part in parts]
    chain = Chain(parts, transition_rows(transitions, len(parts)), initial, lone=len(data.series.lengths) == 1)
    check_whole("starts", starts, 1, MOST_STARTS)
    with np.errstate(all="ignore"), serial_blas():
        require_possible(data, chain.possible(data.series.values), parts)
        _require_enough(chain, data)
        summit = best(chain, data.series, starts, checked_seed(seed))
    if summit is None:
        raise WilksError(
            "At every start some value is impossible in all the states. Give start values at which they can occur, as "
            "in wilks.Parameter(start=...), or use another distribution."
        )
    options = {"sequence": sequence, "transitions": transitions, "initial": initial, "starts": starts, "seed": seed}
    given = {"states": chain.states} | {name: value for name, value in options.items() if value is not None}
    return MarkovFit(data, summit, starts, Arguments.of(emission, y, given, "hidden_markov"))


def _require_enough(chain: Chain, data: Observed) -> None:
    x, count = data.series.sample.x, chain.layout.parameters(np.ones(len(chain.layout.names))).basis.shape[1]
    if x.size <= count:
        raise WilksError(
            f"The data have only {counted(x.size, 'value')} for {counted(count, 'parameter')}. Use fewer states, or a "
            "longer series."
        )
    if constant := [name for name, span in zip(data.names, np.ptp(x.reshape(len(x), -1), axis=0)) if not span]:
        raise WilksError(f"{listing(constant)} is constant, so it shows no states. Use a series that varies.")
    free = x.ndim > 1 and not any(isinstance(slot.value, float) for slot in chain.parts[0].slots.values())
    if free and np.linalg.eigvalsh(np.atleast_2d(np.corrcoef(x.T)))[0] < 1e-12:
        raise WilksError("The likelihood is unbounded, because some columns determine each other. Leave out one.")

"""The model: a distribution for each state, the chances of moving between them, and the names of its parameters."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from wilks.core.arrays import Array, blocks
from wilks.core.differences import first_steps
from wilks.dist import Distribution, Exponential, GeneralizedPareto, Mixture, Uniform
from wilks.distributions.layout import Layout
from wilks.distributions.parameter import Parameter
from wilks.distributions.slots import Role, Slot, filled, shares
from wilks.errors import WilksError
from wilks.structure.markov.recursions import Pass, followed
from wilks.structure.markov.series import Series

MOST_PARAMETERS = 600
#: A difference step, as a share of the change that one observation would notice.
STEP = 1e-4
_CELLS = 100_000


class Chain:
    """Its slots are the rows of the transitions, the first state's chances, and then each state's own.

    The likelihood of a lone sequence is linear in the first state's chances, so it is greatest with all on one state.
    That state is found in each pass, and the chances are no parameters.
    """

    def __init__(self, parts: Sequence[Distribution], transitions: Any, initial: Any, *, lone: bool) -> None:
        self.states = k = len(parts)
        self.mixture = Mixture(*parts)
        self.parts, self.best_first = list(self.mixture.parts.values()), lone and initial is None
        #: The states can change places.
        self.alike = self.mixture.repeated and transitions is None and initial is None
        rows, labels, own = [None] * k if transitions is None else transitions, range(1, k + 1), dict[str, Slot]()
        for i, row in zip(labels, rows):
            own |= filled(shares([f"p{i}_{j}" for j in labels]), row, f"The transitions from state {i}")
        initial = np.eye(k)[0] if self.best_first else initial
        own |= filled(shares([f"initial{i}" for i in labels]), initial, "The chances in initial=")
        model = self.mixture.changed(own=own)
        if all(isinstance(slot.value, float) for slot in model.slots.values()):
            raise WilksError("There is nothing to fit: every parameter has a value. Leave out those to be found.")
        self.layout = layout = Layout({"": model})
        if len(layout.names) > MOST_PARAMETERS:
            raise WilksError(
                f"The model has {len(layout.names):,} parameters, and the limit is {MOST_PARAMETERS}. Use fewer states "
                "or columns, or cov='diagonal'."
            )
        if layout.outside.any():
            raise WilksError("measured= does not apply to a hidden Markov model. Fix the parameter, or leave it free.")
        self.size, self.model, inputs = len(own), model, layout.inputs[""]
        self.inputs = [values for _, values in model.split(inputs)]
        #: The parameters in which the likelihood has a kink, or a jump, at every observed value.
        kinks, self.edges = np.zeros((2, len(layout.names)), bool)
        for part, values in zip(self.parts, self.inputs):
            for slot, value in zip(part.slots.values(), values):
                if isinstance(value, Parameter):
                    kinks[list(layout.used([value]))] |= slot.role is Role.CENTRE and _kinked(part)
                    self.edges[list(layout.used([value]))] |= slot.role in (Role.FIRST, Role.LAST) and _abrupt(part)
        self.rough = kinks | self.edges
        #: Each state's other parameters; and each move's, or -1 if it is fixed.
        self.used = [[j for j in sorted(layout.used(values)) if not self.rough[j]] for values in self.inputs]
        self.moving = np.array([min(layout.used([value]), default=-1) for value in inputs[: self.size]])
        self.fixed = np.array([value if isinstance(value, float) else 0.0 for value in inputs[: self.size]])
        places = np.full((k, k + 1 + max(map(len, self.used))), -1)
        places[:, : k + 1] = self.moving.reshape(-1, k).T
        for row, used in zip(places[:, k + 1 :], self.used):
            row[: len(used)] = used
        #: For each state in turn, the parameters of the moves into it and then its own; -1 for none.
        self.by_state = places.ravel()
        self.closed_form = all(part.closed_form for part in self.parts)

    def moves(self, named: Array) -> Array:
        """(B, K + 1, K), from rows of parameters."""
        return np.where(self.moving < 0, self.fixed, named[:, self.moving]).reshape(len(named), -1, self.states)

    def values(self, state: int, named: Array) -> list[Array]:
        """What is in one state's slots, each as (..., 1), from parameters along the last axis."""
        columns, zeros = named.transpose(-1, *range(named.ndim - 1))[..., None], np.zeros((*named.shape[:-1], 1))
        return [value + zeros for value in self.layout.given_by(self.inputs[state], columns)]

    def logs(self, series: Series, named: Array) -> Array:
        """(B, K, L, C): the log densities, which are zero where nothing was seen."""
        found = np.empty((len(named), self.states, len(series.grid)))
        for k, part in enumerate(self.parts):
            found[:, k] = part.log_density(series.grid, *self.values(k, named))
        found[..., series.blank] = 0.0
        return found.reshape(len(named), self.states, *series.shape)

    def run(self, series: Series, named: Array) -> Pass:
        """The recursions at rows of parameters."""
        moves = self.moves(named)
        if series.cut:
            moves[:, -1] = 1 / self.states
        return Pass(series, self.logs(series, named), moves, best_first=self.best_first and not series.cut)

    def first_steps(self, series: Series, named: Array) -> Array:
        """Difference steps to try at one row of parameters."""
        steps = first_steps(named)
        return np.where(self.rough, STEP * series.sample.x.std(), steps)[None]

    def sizes(self, steps: Array) -> Array:
        """For each parameter, about the change that one observation would notice, from a row of difference steps."""
        return np.where(np.isin(np.arange(steps.shape[1]), self.moving), 1.0, steps[0] / STEP)

    def batches(self, series: Series, count: int) -> list[slice]:
        """Rows of parameters in groups that are small enough to run together."""
        return blocks(count, _CELLS // (len(series) * self.states))

    def possible(self, x: Array) -> Array:
        """Which values some state can give, whatever its free parameters are."""
        fixed = [value if isinstance(value, float) else np.nan for value in self.layout.inputs[""]]
        return np.any([part.possible(x, *values) for part, values in self.model.split(fixed)], 0)

    def floors(self, series: Series) -> Array:
        """Lower and upper bounds that also keep each state as wide as the rounding of the data."""
        sample, bounds = series.sample, np.array([self.layout.lower, self.layout.upper])
        for k, slot in () if self.mixture.discrete or self.mixture.multivariate else self.layout.direct(""):
            low, high = slot.floored(sample.gap, sample.relative_gap)
            inside = [bounds[0, k] < end < bounds[1, k] and k not in self.layout.inverted for end in (low, high)]
            bounds[:, k] = np.where(inside, (low, high), bounds[:, k])
        return bounds

    def reordered(self, named: Array, order: Array) -> Array:
        """The same chain with its states in another order."""

        def slots(values: Array) -> Array:
            moves = values[: self.size].reshape(-1, self.states)
            first = moves[-1] if self.best_first else moves[-1, order]
            return np.r_[
                moves[order][:, order].ravel(), first, values[self.size :].reshape(len(order), -1)[order].ravel()
            ]

        return self.layout.relabelled("", named, slots)

    def drawn(self, named: Array, moves: Array, lengths: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        """The states and observations of sequences of these lengths."""
        chances, limits = rng.random(lengths.sum()), np.cumsum(moves, 1)[:, :-1]
        maps, firsts = np.array([np.searchsorted(row, chances) for row in limits]), np.cumsum(lengths) - lengths
        maps[:, firsts] = maps[-1, firsts]
        path, draws = followed(maps, 0), []
        for k, (part, values) in enumerate(self.model.split(self.layout.values("", named))):
            draws += [part.draw(rng, count, *values)] if (count := int((path == k).sum())) else []
        found = np.concatenate(draws, dtype=float)
        found[np.argsort(path, kind="stable")] = found.copy()
        return path, found


def _kinked(part: Distribution) -> bool:
    return part.kinked or any(map(_kinked, part.parts.values()))


def _abrupt(part: Distribution) -> bool:
    """Whether the density jumps at the ends of its support."""
    return isinstance(part, Uniform | Exponential | GeneralizedPareto) or any(map(_abrupt, part.parts.values()))

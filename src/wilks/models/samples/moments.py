"""The method of moments, as least squares between each row's powers and their expectations.

With as many moments as parameters that matches them exactly, and the usual sandwich gives its covariance.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from wilks.core.arrays import Array, nonzero
from wilks.core.tape import applied
from wilks.errors import Note, WilksError, listing
from wilks.models.problem import Fitted, Problem
from wilks.models.samples.events import Events
from wilks.models.samples.limits import Limits
from wilks.models.samples.problem import DistributionProblem
from wilks.models.samples.search import best
from wilks.models.samples.starts import first_starts
from wilks.models.samples.terms import Terms

_HIGHEST = 8
_INSTEAD = "Leave out estimator=, to fit by likelihood."


class _Moments:
    """The lowest powers of the standardised values that tell the parameters apart."""

    def __init__(self, problem: DistributionProblem) -> None:
        ((self.key, self.channel),) = problem.channels.items()
        self.model, self.layout, sample = self.channel.model, problem.layout, self.channel.sample
        self.centre, self.sd = (value.item() for value in sample.moments())
        self._last: tuple[Any, Any] = None, None
        self.limits = Limits(self.layout, problem.channels, edges=False)
        plain = Terms(problem.channels, self.layout, self.limits)
        self.starts = np.vstack([first_starts(plain), first_starts(plain, trimmed=True)])
        heaviness = np.array([self.heaviness(row) for row in self.starts])
        self.orders = self._orders(self.starts[np.argmax(heaviness >= min(heaviness.max(), 2 * _HIGHEST))])
        if self.orders[0] > 1:
            # The model's mean is fixed, and the other moments are taken about it.
            self.centre += (
                self.sd * self.expected(1, *self.layout.values(self.key, self.starts[heaviness.argmax()])).item()
            )
            self.sd = sample.moments(self.centre)[1].item()
        self.starts = self.starts[heaviness > self.orders[-1]]
        self.sizes = np.sqrt(sample.weights[0] @ self.standard(sample.x)[:, None] ** (2 * self.orders))

    def heaviness(self, named: Array) -> float:
        return float(self.model.heaviness(*self.layout.values(self.key, named)))

    def standard(self, x: Array) -> Array:
        return (x - self.centre) / self.sd

    def expected(self, order: Any, *v: Any) -> Array:
        # Every order asks for the same nodes in turn, and they are the costly part.
        key, last = [(np.shape(value), np.asarray(value).tobytes()) for value in v], self._last
        x, weights = last[1] if key == last[0] else self.model.nodes(8, *v)
        self._last = key, (x, weights)
        terms = weights * self.standard(x) ** order
        return (
            np.where(np.isinf(x) | np.isinf(terms) | (weights == 0), 0.0, terms).sum(-1).reshape(np.broadcast(*v).shape)
        )

    def _orders(self, named: Array) -> Array:
        if not self.sd > 0:
            raise WilksError(f"The values are all the same, so they have no moments to match. {_INSTEAD}")
        parameters = self.layout.parameters(named)
        sizes = np.where(named, np.abs(named), self.sd)[parameters.own, None]
        moves = 1e-5 * sizes * parameters.basis.T
        orders, slopes = list[int](), np.zeros((0, len(moves)))
        points = [self.layout.values(self.key, point) for point in (*(named + moves), *(named - moves))]
        for order in range(1, int(min(_HIGHEST + 1, np.ceil(self.heaviness(named))))):
            ends = np.reshape([self.expected(order, *v) for v in points], (2, -1))
            row = ends[0] - ends[1]
            more = np.vstack([slopes, np.where(np.abs(row) > 1e-11 * (1 + np.abs(ends).max()), row, 0.0)])
            unit = more / nonzero(np.linalg.norm(more, axis=0))
            if np.linalg.matrix_rank(unit / nonzero(np.linalg.norm(unit, axis=1, keepdims=True)), 1e-5) > len(orders):
                orders, slopes = [*orders, order], more
            if len(orders) == len(moves):
                return np.array(orders)
        raise WilksError(f"The finite moments of {self.model!r} do not determine its parameters here. {_INSTEAD}")

    def rows(self, key: str, events: Events, v: Sequence[Any]) -> Any:
        z = self.standard(events.low)
        gaps = ((z**k - applied(self.expected, float(k), *v)) / size for k, size in zip(self.orders, self.sizes))
        return -0.5 * sum(gap**2 for gap in gaps)


def moment_fit(problem: Problem) -> Fitted:
    """The fit whose lowest moments are the sample's."""
    if not isinstance(problem, DistributionProblem) or len(problem.channels) > 1 or problem.layout.outside.any():
        raise WilksError(f"estimator='moments' is for one distribution of one dimension, without measured=. {_INSTEAD}")
    problem.require_exact("estimator='moments'")
    with np.errstate(all="ignore"):
        moments = _Moments(problem)
        optimum = best(Terms(problem.channels, problem.layout, moments.limits, moments.rows), moments.starts)
        named, events = optimum.parameters(optimum.theta), moments.channel.events
        v, z = problem.layout.values(moments.key, named), moments.standard(events.low)
        gaps = [np.average(z**k, weights=events.weights) - moments.expected(k, *v) for k in moments.orders]
        orders, notes = listing(moments.orders.tolist()), list[Note]()
        if not (np.abs(gaps / moments.sizes).max() < 1e-6 and moments.heaviness(named) > moments.orders[-1]):
            text = f"No values of the parameters give the sample's moments of order {orders}. {_INSTEAD}"
            optimum = replace(optimum, found=False, regular=False, notes=(Note("not_converged", text),))
        elif moments.heaviness(named) <= 2 * moments.orders[-1]:
            text = (
                f"The fitted tail is too heavy for moments of order {orders} to have a variance, so the intervals fail."
            )
            notes.append(Note("heavy_tail", f"{text} {_INSTEAD}"))
        return problem.other_than_likelihood(optimum, tuple(notes))._replace(
            estimator=f"by its moments of order {orders}"
        )

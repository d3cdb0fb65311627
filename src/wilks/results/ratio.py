"""Likelihood ratios learned by a classifier, and tests and sets that are calibrated on fresh simulations."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
from scipy import special

from wilks.core.arrays import Array
from wilks.errors import Note, WilksError, listing, warn
from wilks.inference.intervals import checked_level
from wilks.inference.joint import Test
from wilks.inference.judge import crossing
from wilks.inference.neyman import TIE, TOYS, Reference
from wilks.inference.runs import gathered, running
from wilks.inference.sets import ConfidenceSet, End
from wilks.inference.trials import checked_draws, checked_seed, generators
from wilks.models.classifier import Scorer
from wilks.models.simulator import CALIBRATION, TRAINING, Simulate, Simulator

_METHOD = "Learned ratio, calibrated on fresh simulations"
_GUARANTEE = "exact at every sample size, for any classifier, if the simulator is right"
_STEPS = 32


def learn_ratio(
    simulate: Simulate,
    values: Iterable[Any],
    classifier: Any = None,
    *,
    size: int | Sequence[int] = 10_000,
    name: str = "value",
    seed: int | None = None,
) -> LearnedRatio:
    """Train a classifier to tell simulations apart, and so learn their likelihood ratio.

    Parameters
    ----------
    simulate
        ``simulate(value, n, rng)`` returns n independent rows, as (n,) or (n, columns).
    values
        Two hypotheses of any type, the null first; or three or more increasing numbers that span a parameter's range.
    classifier
        Any scikit-learn classifier. A copy is trained, and seeded unless it has a seed. The default is a logistic
        regression on smooth functions of each column and on products of pairs.
    size
        The number of training rows at each value, or a number for each.

    Examples
    --------
    >>> ratio = learn_ratio(lambda mean, n, rng: rng.normal(mean, 1, n), [0, 1])
    >>> ratio.test([1.2, 0.4, 2.1, 1.5]).p_value < 0.05
    True

    References
    ----------
    Cranmer, Pavez and Louppe (2015), Approximating likelihood ratios with calibrated discriminative classifiers.
    """
    points, seed = _checked_values(values), checked_seed(seed)
    sizes = tuple(map(checked_draws, np.ravel(size).tolist() * (1 if np.ndim(size) else len(points))))
    if len(sizes) != len(points) or min(sizes) < 2:
        raise WilksError(f"size= takes a number from 2, or one for each of the {len(points)} values; got {size!r}.")
    simulator, rngs = Simulator(simulate, points[0]), generators(seed, slice(0, len(points)), TRAINING)
    scorer = Scorer([simulator.draw(*each) for each in zip(points, sizes, rngs)], classifier, seed)
    learner = "the default classifier" if classifier is None else type(classifier).__name__
    return LearnedRatio(name, points, sizes, learner, seed, simulator, scorer)


def _checked_values(values: Iterable[Any]) -> tuple[Any, ...]:
    given = values if isinstance(values, Iterable) and not isinstance(values, str) else ()
    points = tuple(value.item() if isinstance(value, np.generic) else value for value in given)
    if len(points) == 2 and not np.array_equal(*points):
        return points
    numeric = len(points) > 2 and all(isinstance(value, Real) for value in points)
    if not (numeric and np.isfinite(points).all() and (np.diff(points) > 0).all()):
        raise WilksError(
            "values must be two different hypotheses, or three or more increasing numbers such as "
            f"np.linspace(0, 2, 9); got {values!r}."
        )
    return points


@dataclass(frozen=True, eq=False)
class LearnedRatio:
    """The result of `learn_ratio`. In its calls, ``draws`` is the number of data sets simulated at each value tried."""

    name: str
    values: tuple[Any, ...]
    sizes: tuple[int, ...]
    classifier: str
    seed: int
    _simulator: Simulator
    _scorer: Scorer
    _toys: dict[tuple[int, ...], Array] = field(default_factory=dict)

    def log_ratio(self, x: Any, value: Any = None, against: Any = None) -> Array:
        """For each row, log p(x | value) - log p(x | against). By default these are the last value and the first."""
        warn(self._scale_notes())
        top, bottom = self.values[-1] if value is None else value, self.values[0] if against is None else against
        return self._scorer(self._simulator.rows(x)) @ (self._weights(top) - self._weights(bottom))

    def log_likelihood_ratio(self, data: Any, value: Any = None, against: Any = None) -> float:
        """The sum of `log_ratio`, with a warning if there were too few training rows for that to be accurate."""
        ratios = self.log_ratio(data, value, against)
        warn(self._size_notes(len(ratios), serious=True))
        return float(ratios.sum())

    def test(
        self, data: Any, null: Any = None, *, draws: int = TOYS, seed: int | None = None, executor: Any = None
    ) -> Test:
        """Test a value, by default the first: against the other of two, or against the best in the range."""
        null, (totals, n) = self.values[0] if null is None else null, self._observed(data)
        observed, reference = self._judged(totals, n, null, draws, seed, executor)
        guarantee = ". ".join([_GUARANTEE, *self._size_notes(n, serious=False)])
        return Test(f"{self.name} = {null}", observed, (1, np.inf), reference.tail(observed), _METHOD, guarantee)

    def e_value(
        self, data: Any, null: Any = None, *, draws: int = TOYS, seed: int | None = None, executor: Any = None
    ) -> float:
        """Evidence against the null of `test`, whose mean is 1 if that is true. It is at most ``draws + 1``."""
        observed, reference = self._judged(
            *self._observed(data), self.values[0] if null is None else null, draws, seed, executor
        )
        return float((len(reference.values) + 1) * special.softmax(np.r_[observed, reference.values])[0])

    def interval(
        self, data: Any, level: float = 0.95, *, draws: int = TOYS, seed: int | None = None, executor: Any = None
    ) -> ConfidenceSet:
        """The values that `test` does not reject, between the least and the greatest that were trained on."""
        alpha, (totals, n) = checked_level(level), self._observed(data)
        if len(self.values) == 2:
            raise WilksError("An interval needs a ratio learned at three or more values. For two, use test().")

        def excess(value: float) -> float:
            observed, reference = self._judged(totals, n, value, draws, seed, executor)
            return np.sqrt(observed) - np.sqrt(reference.cutoff(alpha) * (1 + TIE) + TIE)

        def edge(k: int, side: int) -> float:
            if not 0 <= k + side < len(points):
                return float(points[k])
            return float(crossing(excess, points[k], 2 * (points[k + side] - points[k]), points[k + side], 1e-3)[0])

        estimate = float(self._fine[(self._spline(self._fine) @ totals).argmax()])
        points = np.unique(np.r_[self.values, estimate])
        kept = np.r_[False, [excess(value) <= 0 for value in points.tolist()], False]
        firsts, lasts = np.flatnonzero(kept[1:] & ~kept[:-1]), np.flatnonzero(kept[:-1] & ~kept[1:]) - 1
        pieces = tuple((edge(first, -1), edge(last, 1)) for first, last in zip(firsts.tolist(), lasts.tolist()))
        low, high = (End.AT_BOUND if reaches else End.FOUND for reaches in kept[[1, -2]])
        notes: list[str] = [*self._size_notes(n, serious=False)]
        if End.AT_BOUND in (low, high):
            notes.append("The set reaches the end of the values that were trained on. Widen them if more are possible.")
        promise = f"{_GUARANTEE} and the true value is from {self.values[0]:g} to {self.values[-1]:g}"
        return ConfidenceSet(self.name, estimate, pieces, (low, high), level, _METHOD, promise, notes=tuple(notes))

    def to_dict(self) -> dict[str, Any]:
        """Plain values for JSON."""
        values = [value if isinstance(value, int | float) else str(value) for value in self.values]
        sizes = list(self.sizes)
        return {"name": self.name, "values": values, "sizes": sizes, "classifier": self.classifier, "seed": self.seed}

    def __repr__(self) -> str:
        first, last, count = self.values[0], self.values[-1], len(self.values)
        span = f"= {last} against {first}" if count == 2 else f"from {first:g} to {last:g}, at {count} values"
        return (
            f"Likelihood ratio for {self.name} {span}\n"
            f"  learned by {self.classifier} from {sum(self.sizes):,} simulated rows\n"
            f"  too rough to read as a likelihood for more than {int(np.sqrt(min(self.sizes))):,} rows of data"
        )

    def _size_notes(self, n: int, *, serious: bool) -> list[Note]:
        text = (
            f"{min(self.sizes):,} training rows are too few to read the ratio of {n:,} rows as a likelihood; that "
            f"needs a size well above {n * n:,}. Calibrated tests and intervals still hold."
        )
        return [Note("rough_ratio", text, serious)] if min(self.sizes) < n * n else []

    def _scale_notes(self) -> list[Note]:
        text = (
            f"{self.classifier} gives no probabilities, so its scores are not log ratios. Use one that is trained with "
            "log loss. Calibrated tests and intervals still hold."
        )
        return [] if self._scorer.probabilistic else [Note("rough_ratio", text)]

    @cached_property
    def _spline(self) -> Any:
        from scipy.interpolate import CubicSpline

        return CubicSpline(self.values, np.eye(len(self.values)))

    @cached_property
    def _fine(self) -> Array:
        count = len(self.values)
        return np.interp(np.arange((count - 1) * _STEPS + 1) / _STEPS, np.arange(count), self.values)

    def _place(self, value: Any) -> int | None:
        return next((k for k, known in enumerate(self.values) if np.array_equal(known, value)), None)

    def _weights(self, value: Any) -> Array:
        """What turns scores at the trained values into the score at this one."""
        if (place := self._place(value)) is not None:
            return np.eye(len(self.values))[place]
        if len(self.values) == 2:
            raise WilksError(f"The ratio was learned for {listing(self.values)}, not {value!r}. Use one of those.")
        if not (isinstance(value, Real) and self.values[0] <= value <= self.values[-1]):
            raise WilksError(
                f"The ratio was learned from {self.values[0]:g} to {self.values[-1]:g}. Use a number in that range, "
                f"not {value!r}."
            )
        return self._spline(value)

    def _observed(self, data: Any) -> tuple[Array, int]:
        x = self._simulator.rows(data)
        return self._scorer(x).sum(0), len(x)

    def _judged(
        self, totals: Array, n: int, null: Any, draws: int, seed: int | None, executor: Any
    ) -> tuple[float, Reference]:
        """The statistic of the real data, and that of data simulated under the null."""
        own, seed = self._weights(null), self.seed if seed is None else checked_seed(seed)
        rivals = [1 - own] if len(self.values) == 2 else np.vstack([self._spline(self._fine), own])
        with running(executor):
            totals = np.vstack([totals, self._simulated(null, n, checked_draws(draws), seed)])
        statistics = (totals @ (rivals - own).T).max(1)
        return float(statistics[0]), Reference(statistics[1:], None)

    def _simulated(self, value: Any, n: int, draws: int, seed: int) -> Array:
        """Each toy's total scores. The same seeds serve every value, and toys at the trained values are kept."""
        place = self._place(value)
        if (place, n, draws, seed) in self._toys and place is not None:
            return self._toys[place, n, draws, seed]

        def batch(some: slice) -> list[Array]:
            x = np.vstack([self._simulator.draw(value, n, rng) for rng in generators(seed, some, CALIBRATION)])
            return [self._scorer(x).reshape(-1, n, len(self.values)).sum(1)]

        (totals,) = gathered(batch, draws, 10 * n * (self._simulator.columns or 1), "Simulations")
        if place is not None and seed == self.seed:
            self._toys[place, n, draws, seed] = totals
        return totals

"""Tests and confidence sequences that may be looked at after every row."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from wilks.core.arrays import Array
from wilks.core.plain import plain
from wilks.errors import Note, WilksError, counted, is_whole
from wilks.inference.analysis import Analysis
from wilks.inference.intervals import Method, checked_level
from wilks.inference.running import Running, usual_looks
from wilks.inference.sets import ConfidenceSet, End
from wilks.inference.universal import Universal, require_likelihood
from wilks.results import frames
from wilks.results.answers import free_targets
from wilks.results.fit import Fit
from wilks.results.quantities import Quantity, What

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes


def sequential(
    fit: Fit, null: Mapping[What, float], level: float = 0.95, *, every: int | None = None, warmup: int | None = None
) -> Sequential:
    """Test as the rows arrive, in the order given, with an error rate that holds whenever you choose to stop.

    It needs a true likelihood of independent rows, and a model that is right.

    Parameters
    ----------
    null
        Values to test, as in ``{"mean": 0}``. With one quantity there is also a confidence sequence for it.
    every
        Look after every so many rows; the time taken grows as the rows times the looks. By default it looks after
        each of the first 1,000, and then whenever the rows have grown by 1%.
    warmup
        The rows that only give the first estimate; by default 5 for each parameter, and at least 10.

    Examples
    --------
    >>> import wilks
    >>> fit = wilks.fit(wilks.dist.Normal(), np.random.default_rng(0).normal(1, 1, 100))
    >>> sequential(fit, {"mean": 0}).p_value < 0.05
    True

    References
    ----------
    Wasserman, Ramdas and Balakrishnan (2020), Universal inference.
    """
    checked_level(level)
    if not isinstance(fit, Fit):
        raise WilksError(f"sequential() takes the result of wilks.fit(); got a {type(fit).__name__}.")
    try:
        values = np.array([float(value) for value in null.values()])
    except (AttributeError, TypeError, ValueError):
        values = np.zeros(0)
    if not len(values):
        raise WilksError(f"Give one number for each quantity to test, as in {{'mean': 0}}; got {null!r}.")
    for option, count in (("every", every), ("warmup", warmup)):
        if not (count is None or is_whole(count, 1)):
            raise WilksError(f"{option}= takes a whole number of rows, from 1; got {count!r}.")
    state, how = fit._state, Method.of("universal")
    state.require_found("sequential test")
    state.by_row(_require_stream)

    def work(analysis: Analysis, asked: list[Quantity]) -> Sequential:
        judge, n = Universal(analysis, free_targets(analysis, asked), how), analysis.sampling.n
        for q, value, low, high in zip(asked, values, judge.targets.lower, judge.targets.upper):
            if not (low <= value <= high and np.isfinite(value)):
                raise WilksError(f"{q.name!r} cannot be {value:g}. Test a finite value within ({low:g}, {high:g}).")
        if every and every > n:
            raise WilksError(f"every={every} leaves no look at {counted(n, 'row')}. Lower it.")
        parameters = analysis.optimum.objective.p + math.isfinite(analysis.dispersion.df)
        looks = np.arange(every, n + 1, every) if every else usual_looks(n)
        running = Running(judge, looks, warmup or max(10, 5 * parameters))
        kept, tested = state.problem.rows.kept, {q.name: float(value) for q, value in zip(asked, values)}
        rows = running.looks if kept is None else kept[running.looks - 1] + 1
        promise = judge.guarantee.replace("at every sample size", "at all times at once")
        return Sequential(tested, level, rows, running.log_e(values), promise, running)

    return state.run(how, list(null), work)


def _require_stream(analysis: Analysis) -> None:
    """Raise unless the rows are single observations in an order of arrival."""
    try:
        require_likelihood(analysis)
    except WilksError:
        raise WilksError(
            "sequential() needs a true likelihood of two or more independent rows. Fit without a quantile, penalty, "
            "resistance, weights, clusters, serial= or outside measurement."
        ) from None
    source = analysis.origin()
    counts = source.strata is not None and (analysis.stated or source.strata.any())
    if counts or analysis.sampling.rows != analysis.sampling.n:
        raise WilksError(
            "sequential() needs one row for each observation, in order of arrival. A histogram, frequency=, yields and "
            "several samples have no such order. Fit the single observations."
        )
    if source.reweighted(analysis, np.ones((1, analysis.sampling.n))).box is not None:
        raise WilksError(
            "sequential() cannot estimate an end of the support, since a later row would fall beyond it. Fix that end."
        )


@dataclass(frozen=True, eq=False)
class Sequential:
    """The result of `sequential`. Arrays have an entry for each look."""

    null: Mapping[str, float]
    level: float
    #: The last row that each look saw, counted from 1 in the data as given.
    rows: Array
    log_e_values: Array
    guarantee: str
    _running: Running

    @property
    def e_values(self) -> Array:
        """The evidence against the null, which can fall as well as rise."""
        with np.errstate(over="ignore"):
            return np.exp(self.log_e_values)

    @property
    def p_values(self) -> Array:
        """One over the greatest e-value so far, and at most 1."""
        return np.exp(-np.maximum.accumulate(np.maximum(self.log_e_values, 0.0)))

    @property
    def e_value(self) -> float:
        """At the last look."""
        return float(self.e_values[-1])

    @property
    def p_value(self) -> float:
        """At the last look."""
        return float(self.p_values[-1])

    @property
    def rejected_at(self) -> int | None:
        """The first row at which the p-value was at most ``1 - level``, or None."""
        rejected = self.rows[self.p_values <= 1 - self.level]
        return int(rejected[0]) if len(rejected) else None

    @cached_property
    def _ends(self) -> Array:
        if len(self.null) > 1:
            raise WilksError("A confidence sequence is for one quantity. Call sequential() with just that one.")
        with np.errstate(all="ignore"):
            ends = self._running.sequence(1 - self.level)
        return np.where(ends[0] <= ends[1], ends, np.nan)

    @property
    def lower(self) -> Array:
        """The confidence sequence's lower ends, which never fall. NaN once every value has been rejected."""
        return self._ends[0].copy()

    @property
    def upper(self) -> Array:
        """Its upper ends, which never rise."""
        return self._ends[1].copy()

    def interval(self) -> ConfidenceSet:
        """The values that no look has rejected."""
        inquiry, (low, high) = self._running.inquiry, self._ends[:, -1].tolist()
        first, last = (
            End.OPEN if math.isinf(end) else End.AT_BOUND if end == bound[0] else End.FOUND
            for end, bound in ((low, inquiry.targets.lower), (high, inquiry.targets.upper))
        )
        pieces, notes = ((low, high),), self.notes
        empty = "Every value was rejected at some look. The model may be wrong, or may change along the rows."
        return ConfidenceSet(
            next(iter(self.null)),
            float(inquiry.estimate[0]),
            () if math.isnan(low) else pieces,
            (first, last),
            self.level,
            "sequential universal",
            self.guarantee,
            notes=(empty,) if math.isnan(low) else notes,
        )

    @property
    def notes(self) -> tuple[Note, ...]:
        """Why there is no evidence, if there can be none."""
        if not len(self._running.live):
            text = "There is no evidence yet: no look came after an estimate that is finite and inside its bounds."
        elif self._running.numerator[-1] == -np.inf:
            text = "An early estimate made a later row impossible, so the e-value stays at 0 from there on."
        else:
            return ()
        return (Note("no_evidence", text, False),)

    def _columns(self) -> dict[str, Array]:
        ends = {"lower": self.lower, "upper": self.upper} if len(self.null) == 1 else {}
        return {"row": self.rows, "e_value": self.e_values, "p_value": self.p_values, **ends}

    def table(self) -> pd.DataFrame:
        """Each look's e-value, p-value and, for one quantity, interval."""
        return frames.frame(self._columns(), None).set_index("row")

    def plot(self, *, ax: Axes | None = None) -> Axes:
        """The confidence sequence against the rows, or for several quantities the e-value."""
        from wilks.results.plots.looks import looks

        return looks(self, ax)

    def to_dict(self) -> dict[str, Any]:
        """Plain values for JSON, with None for a number that is not finite."""
        looks = plain(self._columns())
        head = {"null": dict(self.null), "level": self.level, "rejected_at": self.rejected_at}
        return head | {"guarantee": self.guarantee, "notes": plain(self.notes), "looks": looks}

    def __repr__(self) -> str:
        hypothesis = ", ".join(f"{name} = {value:g}" for name, value in self.null.items())
        verdict = "not rejected" if self.rejected_at is None else f"first rejected at row {self.rejected_at:,}"
        lines = [
            f"Sequential test of {hypothesis}: {verdict}, at the {100 * (1 - self.level):g}% level",
            f"  at row {self.rows[-1]:,}: p = {self.p_value:.3g}, e-value = {self.e_value:.3g}",
            f"  guarantee: {self.guarantee}",
        ]
        return "\n".join([*lines, *(f"  note: {note}" for note in self.notes)])

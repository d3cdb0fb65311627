"""A fitted hidden Markov model."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from wilks.core.arrays import Array
from wilks.core.settings import serial_blas
from wilks.display.summary import Summary
from wilks.dist import Distribution
from wilks.errors import Note, WilksError, counted, warn
from wilks.inference.analysis import Analysis
from wilks.inference.constrained import BetterOptimum
from wilks.inference.intervals import Method, checked_level, parameter_covariance
from wilks.inference.joint import Test
from wilks.inference.runs import running
from wilks.inference.sets import ConfidenceSet
from wilks.inference.trials import checked_draws, checked_seed
from wilks.results import answers, frames
from wilks.results.estimates import Plots
from wilks.results.quantities import What, quantity
from wilks.results.recipe import Arguments
from wilks.results.saved import SavedFit
from wilks.results.tabled import Heading, Spread, Tabled
from wilks.structure.markov.climb import Summit
from wilks.structure.markov.findings import analysed
from wilks.structure.markov.inputs import MOST_CELLS, Observed, observed, require_possible
from wilks.structure.markov.order import states_test
from wilks.structure.markov.recursions import Pass, viterbi
from wilks.structure.options import check_whole

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

Result = TypeVar("Result")
#: Profiles of more work than this take about a second. They are then kept for estimates so many errors from a bound.
_LARGE, _NEAR = 3e7, 8


class MarkovFit(Tabled):
    """States are numbered from 1, and ``p1_2`` is the chance of moving from state 1 to state 2.

    Intervals come from the profile likelihood, so they keep to each parameter's range. In a large model, a parameter
    far from its bounds gets Wald's instead. ``cov="HAC"`` gives Wald intervals that do not rest on the model.
    """

    METHODS = ("auto", "profile", "wald")

    def __init__(self, data: Observed, summit: Summit, starts: int | None, arguments: Arguments) -> None:
        chain, series, named = summit.objective.chain, data.series, summit.objective.parameters
        self._data, self._chain, self._named, self._starts = data, chain, summit.named, starts
        with np.errstate(all="ignore"):
            self._analysis = analysed(summit, run := chain.run(series, self._named[None]))
        self._moves = np.where(run.moves[0] > 1e-99, run.moves[0], 0.0)
        n, count = int(series.seen.sum()), summit.objective.p + (chain.states - 1) * chain.best_first
        measures = {"aic": 2 * count - 2 * summit.value, "bic": count * np.log(n) - 2 * summit.value}
        kinds = [chain.parts[0]] if chain.mixture.repeated else chain.parts
        title = f"Hidden Markov model: {counted(chain.states, 'state')} of {', '.join(map(repr, kinds))}"
        remark = counted(len(series.lengths), "sequence") * (len(series.lengths) > 1)
        optimum, statistics = self._analysis.optimum, {"loglik": summit.value, **measures}
        heading = Heading(title, n, 0, None, optimum.found, statistics, remark, (*data.notes, *optimum.notes))
        super().__init__(dict(zip(named.names, named.shown(self._named))), heading, arguments)

    @property
    def loglik(self) -> float:
        """The log-likelihood."""
        return self.statistics["loglik"]

    @property
    def transitions(self) -> pd.DataFrame:
        """The chance of moving from each row's state to each column's."""
        labels: Any = range(1, self._chain.states + 1)
        return frames.frame(dict(zip(labels, self._moves[:-1].T)), labels).rename_axis(index="from", columns="to")

    @property
    def initial(self) -> pd.Series:
        """The chance of each state at the first step. For one sequence, the estimate puts it all on one state."""
        return frames.series(self._moves[-1].copy(), range(1, self._chain.states + 1), "initial")

    @property
    def distributions(self) -> dict[int, Distribution]:
        """Each state's fitted distribution."""
        model = self._chain.model
        parts = model.split([float(value) for value in self._chain.layout.values("", self._named)])
        return {k: part.at(values) for k, (part, values) in enumerate(parts, 1)}

    def states(self, y: Any = None, *, sequence: Any = None, filtered: bool = False) -> pd.DataFrame:
        """The chance of each state at each step, given all the data; or if ``filtered``, given those up to that step.

        ``y`` is new data in place of those fitted. Missing values at its end give a forecast.
        """
        data, _, run = self._passed(y, sequence)
        chances = data.by_row(data.series.in_time((run.filtered if filtered else run.smoothed)[0]).T)
        columns: Any = dict(enumerate(np.minimum(chances.T, 1.0), 1))
        return frames.frame(columns, data.row_names.labels)

    def viterbi(self, y: Any = None, *, sequence: Any = None) -> pd.Series:
        """The likeliest path of states, for the data that were fitted or for new ones."""
        data, logs, run = self._passed(y, sequence)
        path = viterbi(data.series, logs[0], run.moves[0])
        return frames.series(data.by_row(path) + 1, data.row_names.labels, "state")

    def score(self, y: Any, *, sequence: Any = None) -> float:
        """The log-likelihood of new data at the estimates."""
        return float(self._passed(y, sequence)[2].value[0])

    def simulate(self, n: int | None = None, *, seed: int | None = None) -> pd.DataFrame:
        """A sequence of ``n`` steps from the fit, with its states. By default it is as long as the data."""
        check_whole("n", n, 1, MOST_CELLS // self._chain.states**2)
        n = len(self._data.series) if n is None else n
        with np.errstate(all="ignore"):
            rng = np.random.default_rng(checked_seed(seed))
            path, values = self._chain.drawn(self._named, self._new_moves(), np.array([n]), rng)
        columns = dict(zip(self._data.names, values.reshape(n, -1).T))
        return frames.frame(columns | {"state" + "_" * ("state" in columns): path + 1}, None)

    def test_states(
        self, fewer: int | None = None, *, draws: int = 199, seed: int | None = None, executor: Any = None
    ) -> Test:
        """Test that ``fewer`` states are enough; by default one fewer. A small p-value says that they are not.

        Up to ``draws`` series are drawn from the smaller model, with the data's lengths and gaps, and both models are
        fitted to each.
        """
        states = self._chain.states
        if not self._chain.alike:
            raise WilksError("test_states() needs one distribution for all states, and no transitions= or initial=.")
        if states == 1:
            raise WilksError("The fit has 1 state, so it cannot be tested against fewer. Fit it with states=2.")
        check_whole("fewer", fewer, 1, states - 1)
        with running(executor), serial_blas():
            series, draws = self._data.series, checked_draws(draws)
            return states_test(self._chain, series, int(fewer or states - 1), self._starts, draws, checked_seed(seed))

    def interval(
        self, what: What, level: float = 0.95, method: str = "auto", *, cov: str | None = None, seed: int | None = None
    ) -> ConfidenceSet:
        """A confidence set for a parameter or a function of parameters, such as the mean stay, ``"1 / p1_2"``."""
        alpha, how = checked_level(level), self._how(method, cov, [what])
        found, notes = self._run(lambda fit: answers.confidence_set(fit, quantity(what, fit.optimum), alpha, how))
        warn(note for note in (*found.notes, *notes) if note not in self._heading.notes)
        return replace(found, level=level, notes=(*found.notes, *notes))

    def test(
        self, null: Mapping[str, float] | str | list[str], method: str = "auto", *, cov: str | None = None
    ) -> Test:
        """Test that parameters, or functions of them, have given values. For equal states, see `test_states`."""
        given = self._null(null)
        values, how = np.array(list(given.values()), float), self._how(method, cov, given)
        found, notes = self._run(lambda fit: answers.test(fit, [quantity(q, fit.optimum) for q in given], values, how))
        warn(notes)
        return found

    def summary(
        self, level: float = 0.95, method: str = "auto", *, cov: str | None = None, seed: int | None = None
    ) -> Summary:
        """The table with its heading and notes. It has no p-values, since zero is seldom a question here."""
        alpha, heading, count = checked_level(level), self._heading, len(self._names)
        hows = tuple(self._how(method, cov, [name]) for name in self._names)

        def work(fit: Analysis) -> list[ConfidenceSet]:
            sets = dict[int, ConfidenceSet]()
            for how in set(hows):
                places = [k for k in range(count) if hows[k] == how and k not in fit.optimum.parameters.inverted]
                sets.update(zip(places, answers.parameter_sets(fit, places, alpha, how)[0]))
            return [
                sets.get(k) or answers.confidence_set(fit, quantity(name, fit.optimum), alpha, hows[k])
                for k, name in enumerate(self._names)
            ]

        if (key := (level, hows)) not in self._summaries:
            found, notes = self._run(work)
            sets = tuple(replace(one, level=level) for one in found)
            told: Any = (*self._arguments.notes, *heading.notes, *notes, *(n for one in sets for n in one.notes))
            warn(note for note in dict.fromkeys(told) if note not in heading.notes)
            first = heading.title, heading.converged, heading.n, 0, None, "", {**heading.statistics, "dispersion": None}
            rest = level, sets, (np.nan,) * count, tuple(dict.fromkeys(told)), "observation"
            self._summaries[key] = Summary(*first, *rest, remark=heading.remark)
        return self._summaries[key]

    def plot(self, *, level: float = 0.95, ax: Axes | None = None) -> Axes:
        """The series, coloured by the likeliest path, over the chance of each state."""
        from wilks.structure.markov.plots import draw

        data, logs, run = self._passed(None, None)
        return draw(data, viterbi(data.series, logs[0], run.moves[0]), data.series.in_time(run.smoothed[0]), ax)

    @functools.cached_property
    def _plain(self) -> list[str]:
        """In a large model, the parameters whose profiles are near enough to parabolas."""
        optimum, chain = self._analysis.optimum, self._chain
        if optimum.objective.p * optimum.objective.n * chain.states * len(chain.by_state) < _LARGE:
            return []
        room = np.minimum(self._named - optimum.parameters.lower, optimum.parameters.upper - self._named)
        far = (room > _NEAR * self.se().to_numpy()) & ~np.isin(np.arange(len(room)), optimum.parameters.inverted)
        doubtful = any(note.serious for note in optimum.notes)
        return [name for name, plain in zip(self._names, far) if plain and not doubtful]

    def _how(self, method: str, cov: str | None, asked: Iterable[What] = ()) -> Method:
        if cov is not None and str(cov).lower() not in ("model", "observed", "hac"):
            raise WilksError(f"Steps depend on each other, so cov= takes 'model' or 'HAC', not {cov!r}.")
        name = self._method(method)
        if name == "auto" and all(what in self._plain for what in asked):
            return Method.of("wald", cov)
        # At the edge of a support, the usual rule gives a profile too, with the cutoff that suits an edge.
        usual = name != "auto" or cov is not None or self._analysis.optimum.at_edge.any()
        return Method.of(name if usual else "profile", cov)

    def _run(self, work: Callable[[Analysis], Result]) -> tuple[Result, tuple[Note, ...]]:
        with np.errstate(all="ignore"), serial_blas():
            try:
                return work(self._analysis), ()
            except BetterOptimum:
                text = (
                    "A profile found a higher likelihood: a better optimum, or a state that narrows onto a few values. "
                    "The intervals are those of this optimum. Try more starts=, or fewer states."
                )
                return work(self._analysis.as_local()), (Note("local_optimum", text),)

    def _new_moves(self) -> Array:
        """One sequence says little of how another begins, so that gets the chain's long-run shares of the time."""
        if not self._chain.best_first:
            return self._moves
        lazy = (self._moves[:-1] + np.eye(self._chain.states)) / 2
        first = self._moves[-1] @ np.linalg.matrix_power(lazy, 2**30)
        return np.vstack([self._moves[:-1], first / first.sum() if first.min() > 1e-12 else self._moves[-1]])

    def _passed(self, y: Any, sequence: Any) -> tuple[Observed, Array, Pass]:
        data = self._data if y is None else observed(y, sequence, self._chain.parts, self._data.names)
        with np.errstate(all="ignore"):
            logs = self._chain.logs(data.series, self._named[None])
            require_possible(data, data.series.in_time(logs[0].max(0) > -np.inf), list(self.distributions.values()))
            moves = self._moves if y is None else self._new_moves()
            return data, logs, Pass(data.series, logs, moves[None])

    def _spread(self, method: str, cov: str | None) -> Spread:
        with np.errstate(all="ignore"):
            matrix = parameter_covariance(self._analysis, self._how("wald", cov))
            stretch = self._analysis.optimum.parameters.stretch(self._named)
            return Spread(matrix * stretch * stretch[:, None], np.full(len(matrix), np.inf), "wald", "")

    def _saved(self, summary: Summary, method: str) -> SavedFit:
        recipe = self._arguments.recipe()
        options = dict(recipe.options)
        recipe = recipe._replace(model=f"y, {recipe.model}", data=f"states={options.pop('states')}", options=options)
        return SavedFit(recipe, summary, method, *self._kept())

    def _plots(self, summary: Summary, method: str) -> Plots:
        caption = "The series, coloured by the likeliest path of states, and the chance of each state."
        return {caption: lambda ax: self.plot(ax=ax), **super()._plots(summary, method)}

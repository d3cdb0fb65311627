"""Whether the textbook approximations hold for a fit."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from wilks.core.plain import plain
from wilks.display.report import Checks
from wilks.display.text import render
from wilks.errors import WilksError, listing
from wilks.inference.diagnostics import TABLE, Bias, Diagnostics, Model, Part
from wilks.inference.expansions import FEWEST_DRAWS
from wilks.inference.runs import running
from wilks.inference.trials import checked_draws, checked_seed
from wilks.models.families import Binomial, Poisson
from wilks.models.problem import ResponseProblem
from wilks.results import frames
from wilks.results.state import State

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False, eq=False)
class Check:
    """What `Fit.check` found. A part that the model cannot supply is in ``unavailable``, and has no numbers."""

    #: The parts that ran, with the one whose advice counts most first.
    parts: Mapping[str, Part]
    #: For each of the others, the reason.
    unavailable: Mapping[str, str]
    _bias: Bias | None = None

    @property
    def problems(self) -> dict[str, str]:
        """What is wrong, by part."""
        return {name: part.problem for name, part in self.parts.items() if part.problem}

    @property
    def ok(self) -> bool:
        """Whether none of the parts that ran found a problem."""
        return not self.problems

    @property
    def verdict(self) -> str:
        """The outcome in words."""
        if not self.ok:
            return f"Do not rely on the textbook approximations. {next(iter(self.problems.values()))}"
        rest = f" Not checked: {listing(self.unavailable)}." if self.unavailable else ""
        return f"No sign that the textbook approximations fail.{rest}"

    @property
    def next_call(self) -> str:
        """The call that deals with the first problem, or with none the usual table."""
        return next((part.call for part in self.parts.values() if part.problem), TABLE)

    @property
    def numbers(self) -> dict[str, float]:
        """Every measurement, by name."""
        return {name: float(value) for part in self.parts.values() for name, value in part.numbers.items()}

    @property
    def bias(self) -> pd.DataFrame:
        """Each estimate, its bias with that one's Monte Carlo error, its model-based error, and it corrected."""
        if self._bias is None:
            raise WilksError(f"The bias is not available. {self.unavailable['bias']}")
        columns = self._bias._asdict()
        return frames.frame(columns, frames.by_name(columns.pop("names")))

    @property
    def corrected(self) -> pd.Series:
        """The estimates less their bias, kept within their bounds."""
        return self.bias["corrected"]

    def table(self) -> pd.DataFrame:
        """A row for each measurement: its part, its value, and whether that part found no problem."""
        rows = [(name, not part.problem) for name, part in self.parts.items() for _ in part.numbers]
        (parts, passed), numbers = zip(*rows), self.numbers
        return frames.frame({"part": parts, "value": list(numbers.values()), "ok": passed}, list(numbers))

    def to_dict(self) -> dict[str, Any]:
        """Plain values for JSON. A number that is not finite is None."""
        bias = None if self._bias is None else plain(self.bias.to_dict("index"))
        return {
            "ok": self.ok,
            "verdict": self.verdict,
            "next_call": self.next_call,
            "problems": self.problems,
            "unavailable": dict(self.unavailable),
            "numbers": plain(self.numbers),
            "bias": bias,
        }

    def _for_report(self) -> Checks:
        """As a report shows it."""
        ran = [(name, not part.problem, f"{part.text}. {part.problem}".strip()) for name, part in self.parts.items()]
        advice = f"Some textbook approximations fail here. In Python, the next step is {self.next_call}"
        skipped = [(names, None, reason) for names, reason in self._skipped()]
        return Checks(self.verdict if self.ok else advice, [*ran, *skipped])

    def _skipped(self) -> list[tuple[str, str]]:
        """The parts that did not run, joined where their reason is the same."""
        reasons = dict.fromkeys(self.unavailable.values())
        return [(", ".join(k for k, v in self.unavailable.items() if v == reason), reason) for reason in reasons]

    def __repr__(self) -> str:
        cells = [[name, "PROBLEM" if part.problem else "ok", part.text] for name, part in self.parts.items()]
        notes = [*list(self.problems.values())[1:], *(f"Not available: {k}. {why}" for k, why in self._skipped())]
        return f"{render([], cells, [], notes)}\n\n{render([self.verdict, f'Next: {self.next_call}'], [], [], [])}"


class CheckCalls:
    """Part of `Fit`."""

    _state: State

    def check(self, *, draws: int | None = None, seed: int | None = None, executor: Any = None) -> Check:
        """Measure whether the textbook approximations hold for this fit, and say what to call next.

        It looks at the shape of the likelihood, the number of parameters, the bias, the variance that the model
        claims, and the units that matter most. The limits are rules of thumb, and a pass does not prove the model.

        Parameters
        ----------
        draws
            How many data sets to simulate and refit. By default 200, or fewer or none for a large fit.

        Examples
        --------
        >>> import wilks
        >>> pairs = {"pair": list("aabbccdd"), "y": [1.0, 1.4, 3.1, 2.6, 5.0, 5.9, 0.3, 0.1]}
        >>> wilks.fit("y ~ pair", pairs).check().ok
        False

        References
        ----------
        Spokoiny (2012), Parametric estimation. Finite sample theory. Annals of Statistics 40, 2877-2909.
        """
        if draws is not None and (draws := checked_draws(draws)) < FEWEST_DRAWS:
            raise WilksError(
                f"check() needs at least {FEWEST_DRAWS} draws; got {draws}. Leave out draws=, or raise it."
            )
        self._state.require_found("check")
        parts, unavailable = {}, {}
        with running(executor), np.errstate(all="ignore"):
            found = Diagnostics(self._state.analysis, _model(self._state), draws, checked_seed(seed))
            for name, measure in found.parts().items():
                try:
                    parts[name] = self._state.by_row(lambda _: found.influence()) if name == "influence" else measure()
                except WilksError as error:
                    unavailable[name] = str(error)
            return Check(parts, unavailable, found.biases if "bias" in parts else None)


def _model(state: State) -> Model:
    problem, analysis, statistics = state.problem, state.analysis, state.fitted.statistics
    if not (isinstance(problem, ResponseProblem) and analysis.likelihood):
        return Model()
    family, df, pearson = problem.family, statistics.get("df"), None
    counts = isinstance(family, Binomial | Poisson) and state.fitted.dispersion is None
    if df and "p_value" in statistics and np.isinf(analysis.dispersion.df):
        pearson = statistics["chi2"], df
    elif df and counts and not getattr(problem, "binary", False):
        pearson = problem.rows.total(problem.pearson(analysis.optimum) ** 2), df
    return Model(bool(counts and family and family.canonical and not analysis.penalised), pearson)

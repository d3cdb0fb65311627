"""The reports of a learner and of a contest."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from wilks.display.report import Page, Table
from wilks.errors import listing
from wilks.learning import pictures as plots
from wilks.learning.losses import LOSSES
from wilks.learning.named import DESCRIPTIONS
from wilks.results.shown import noted_page, number, percent

if TYPE_CHECKING:
    from wilks.learning.contest import Contest
    from wilks.learning.learned import Learned

_MOST_CROSSED = 12
_VARIANCE = (
    "The variance of a mean loss is that between rows, or clusters, plus that between folds, because each row also "
    "trains the other folds' fits. The intervals for losses are approximate."
)


def learned_page(learned: Learned, level: float, title: str | None) -> Page:
    """Findings, errors, for classes what was mistaken for what, and plots."""
    task, table = learned._task, learned.table(level)
    heading, cells, _ = learned._parts(level)
    findings = [
        f"In rows that it had not seen, the {LOSSES[name].title} was {number(row['estimate'])} ({percent(level)} "
        f"interval {number(row['lower'])} to {number(row['upper'])}), against {number(row['baseline'])} with no "
        "predictors."
        for name, row in table.iloc[[0, -1]].iterrows()
    ]
    if table["upper"].iloc[0] >= table["baseline"].iloc[0]:
        findings.append("That interval does not rule out that the predictors are of no use to this learner.")
    tables = [Table("Held-out error", cells), *([_mistakes(learned)] if 0 < len(task.classes) <= _MOST_CROSSED else [])]
    drawn = {
        "The prediction": lambda ax: plots.curve(learned, ax, level),
        "What was observed against held-out predictions": lambda ax: plots.agreement(learned, ax),
    }
    split = len(learned._calibration.folds) == 1
    score = (
        "one less the probability of the true class" if task.classes else "a residual over the local size of residuals"
    )
    methods = [
        *_described([learned.learner]),
        f"Estimates come from a fit to all rows. Errors and intervals come from held-out {task.unit}s.",
        f"Prediction is {'split conformal' if split else 'cross-conformal'}, and the score is {score}.",
        *[_VARIANCE] * (not split),
    ]
    findings.append(learned.guarantee(level))
    return noted_page(heading, title, findings, learned.notes, tables, drawn, methods, learned._call)


def _mistakes(learned: Learned) -> Table:
    kept, labels = learned._fold >= 0, list(map(str, learned.classes))
    counts = np.zeros((len(labels), len(labels)), int)
    np.add.at(counts, (learned._task.sample.y[kept], learned._predicted[kept].argmax(1)), 1)
    cells = [["observed", *labels], *([label, *(f"{n:,}" for n in row)] for label, row in zip(labels, counts))]
    return Table("Held-out rows by class", cells, ["Each column is the class that was predicted."])


def contest_page(contest: Contest, title: str | None) -> Page:
    """Which learner is best, and which cannot be told from it."""
    table, (heading, cells, footing) = contest.table(), contest._parts()
    best, worse = table.iloc[0], table.index[table["verdict"] == "worse"]
    findings = [
        f"{contest.best!r} had the least {LOSSES[contest.loss].title} in held-out rows: {number(best['loss'])}, "
        f"against {number(contest.baseline)} with no predictors."
    ]
    if rivals := contest.contenders[1:]:
        findings.append(f"These data cannot tell {listing(rivals)} from it.")
    if len(worse):
        findings.append(
            f"{listing(worse)} did worse by more than chance explains, at the {percent(contest.level)} level."
        )
    methods = [
        f"Every learner was fitted and scored on the same {contest.folds} folds, and tuned on its training rows alone.",
        _VARIANCE,
        "A learner's interval is wide enough to hold against all its rivals at once, so it holds against the best.",
        *_described(list(table.index)),
    ]
    tables = [Table("Held-out losses", cells, (), footing)]
    drawn = {"Differences from the best": lambda ax: contest.plot(ax=ax)}
    return noted_page(heading, title, findings, contest.notes, tables, drawn, methods, contest._call)


def _described(names: list[str]) -> list[str]:
    return [f"The learner {name!r} is {DESCRIPTIONS[name]}." for name in names if name in DESCRIPTIONS]

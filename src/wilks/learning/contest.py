"""Several learners on the same folds, with the uncertainty of their differences."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from wilks.core.arrays import Array
from wilks.core.plain import plain
from wilks.core.workers import checked_executor
from wilks.data.writing import PathLike
from wilks.display.report import Page, Report
from wilks.errors import Note, WilksError, warn
from wilks.inference.folds import assign
from wilks.inference.intervals import checked_level
from wilks.inference.runs import running
from wilks.inference.trials import checked_seed
from wilks.learning.learners import as_learner, complaints, name_of
from wilks.learning.losses import LOSSES, Means, baseline, chosen_loss
from wilks.learning.task import Task, spelled_call
from wilks.results import frames
from wilks.results.shown import Parts, Shown, number, percent

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

USUAL = ("linear", "additive", "kernel", "tree", "forest", "net")
_COLUMNS = ("loss", "loss_lower", "loss_upper", "difference", "lower", "upper")


def compare_learners(
    formula: str,
    data: Any,
    learners: Sequence[Any] | Mapping[str, Any] | None = None,
    *,
    classify: bool | None = None,
    loss: str | None = None,
    weights: Any = None,
    cluster: Any = None,
    folds: int | None = None,
    level: float = 0.95,
    seed: int | None = None,
    executor: Any = None,
) -> Contest:
    """Each learner's held-out loss on the same folds, and its difference from the best, with intervals.

    A difference's interval allows for the folds' shared rows, and for the best having been picked from the data.
    Options are as for `learn`.

    Parameters
    ----------
    learners
        Names and scikit-learn estimators, in a list or under names of your own in a dict. The default is linear,
        additive, kernel, tree, forest and net. One that cannot run is listed with the reason.
    loss
        For numbers "squared" (the default) or "absolute". For classes "brier" (the default), "log" or "error".

    Examples
    --------
    >>> import numpy as np, wilks
    >>> x = np.linspace(0, 1, 100)
    >>> print(wilks.compare_learners("y ~ x", {"x": x, "y": 5.0 * (x > 0.5) + np.sin(99 * x)}, ["linear", "tree"]).best)
    tree
    """
    options = {"weights": weights, "cluster": cluster}
    given = {"learners": learners, "classify": classify, "loss": loss, **options, "folds": folds, "seed": seed}
    alpha, seed, entrants = checked_level(level), checked_seed(seed), _named(USUAL if learners is None else learners)
    checked_executor(executor)
    task = Task(formula, data, options, list(entrants.values()), classify, seed)
    sample, scoring = task.sample, chosen_loss(loss, bool(task.classes))
    fold = assign(len(sample.y), sample.cluster, folds, seed)
    predictions, failed, notes = {}, {}, list(task.notes)
    for name, entrant in entrants.items():
        try:
            with running(executor):
                models, predictions[name] = as_learner(entrant, classes=len(task.classes), seed=seed).cross_fit(
                    sample, fold
                )
            notes += complaints(name, models)
        except WilksError as error:
            failed[name] = str(error)
            notes.append(Note("learner_failed", f"{name!r} is left out. {error}"))
    if not predictions:
        raise WilksError(f"No learner could run. {' '.join(failed.values())}")
    means = Means(scoring, list(predictions.values()), sample, fold)
    order = np.argsort(means.mean, kind="stable")
    values = np.hstack([means.intervals(alpha), means.differences(order[0], alpha)])
    rows = {list(predictions)[k]: values[k] for k in order}
    guess = Means(scoring, [baseline(sample, fold, len(task.classes))], sample, fold).intervals(alpha)[0, 0]
    warn(notes)
    call = spelled_call("compare_learners", formula, given | {"level": None if level == 0.95 else level})
    about = (task.formula, task.sampling.n, task.dropped, task.extent(), int(fold.max()) + 1)
    return Contest(*about, scoring.name, float(level), float(guess), failed, tuple(notes), rows, call)


def _named(learners: Any) -> dict[str, Any]:
    if not (isinstance(learners, Mapping | list | tuple) and learners):
        raise WilksError(f"learners= takes a list such as ['linear', 'forest'], or a dict of them; got {learners!r}.")
    given = list(learners.values() if isinstance(learners, Mapping) else learners)
    names = [name_of(learner) for learner in given]
    names = list(map(str, learners)) if isinstance(learners, Mapping) else names
    return {f"{name} ({k + 1})" if names.count(name) > 1 else name: given[k] for k, name in enumerate(names)}


@dataclass(frozen=True, repr=False, eq=False)
class Contest(Shown):
    """Learners from best to worst. It holds no row of the data and no fitted learner."""

    formula: str
    #: The number of rows used, and the number dropped for a missing value.
    n: int
    dropped: int
    _extent: str
    folds: int
    #: The name of the loss.
    loss: str
    level: float
    #: The loss of using no predictor.
    baseline: float
    #: The reason why each learner that could not run did not.
    failed: Mapping[str, str]
    notes: tuple[Note, ...]
    _rows: Mapping[str, Array]
    _call: str

    @property
    def best(self) -> str:
        """The learner with the least held-out loss."""
        return next(iter(self._rows))

    @property
    def contenders(self) -> tuple[str, ...]:
        """The best, and those that are not shown to be worse."""
        return tuple(name for name, row in self._rows.items() if row[_COLUMNS.index("lower")] <= 0)

    def table(self) -> pd.DataFrame:
        """A row for each learner: its ``loss`` and its ``difference`` from the best, their ends, and a ``verdict``."""
        values = np.array([*self._rows.values(), *[np.full(len(_COLUMNS), np.nan)] * len(self.failed)])
        verdicts = ["may be as good" if name in self.contenders else "worse" for name in self._rows]
        words = {
            "verdict": ["best", *verdicts[1:], *["could not run"] * len(self.failed)],
            "reason": [*[""] * len(self._rows), *self.failed.values()],
        }
        return frames.frame(dict(zip(_COLUMNS, values.T)) | words, [*self._rows, *self.failed]).rename_axis("learner")

    def to_dict(self) -> dict[str, Any]:
        """Plain values for JSON."""
        names = ("formula", "n", "dropped", "folds", "loss", "level", "baseline", "best", "contenders", "notes")
        return plain({name: getattr(self, name) for name in names} | {"table": self.table().to_dict("index")})

    def plot(self, *, ax: Axes | None = None) -> Axes:
        """Each learner's difference from the best, with its interval."""
        from wilks.learning import pictures

        return pictures.differences(self, ax)

    def report(self, path: PathLike | None = None, *, title: str | None = None) -> Report:
        """One self-contained HTML page: findings in plain words, the table, plots, methods and the call."""
        return self._page(title).write(path)

    def _parts(self) -> Parts:
        title, level = LOSSES[self.loss].title, percent(self.level)
        heading = [f"Learners for {self.formula}", f"{self._extent}; {title} in {self.folds} held-out folds"]
        cells = [["", "loss", "above best", f"lower {level}", f"upper {level}", "verdict"]]
        for name, row in self.table().iterrows():
            gap = [""] * 3 if name == self.best else map(number, row[["difference", "lower", "upper"]])
            cells.append([name, number(row["loss"]), *gap, row["verdict"]])
        footing = (
            f"With no predictors the loss is {number(self.baseline)}. The intervals are for the differences, and "
            "allow for the best having been picked from these data."
        )
        return heading, cells, [footing]

    def _page(self, title: str | None = None) -> Page:
        from wilks.learning.pages import contest_page

        return contest_page(self, title)

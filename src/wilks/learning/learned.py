"""A tree, forest, net or other learner fitted by formula, with conformal predictions."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from wilks.core.arrays import Array, blocks
from wilks.core.plain import plain
from wilks.data.writing import PathLike
from wilks.display.report import Page, Report
from wilks.errors import Note, WilksError, counted, warn
from wilks.inference.folds import assign
from wilks.inference.intervals import checked_level
from wilks.inference.trials import checked_seed
from wilks.learning.conformal import Calibration, Fold, units_needed
from wilks.learning.learners import Model, as_learner, complaints
from wilks.learning.losses import Means, baseline, losses_for
from wilks.learning.task import Task, spelled_call
from wilks.results import frames
from wilks.results.shown import Parts, Shown, number, percent

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

# From this many units on, one fold calibrates well enough.
_SPLIT_FROM = 10_000
_BLOCK = 50_000


def learn(
    formula: str,
    data: Any,
    learner: Any = "forest",
    *,
    classify: bool | None = None,
    weights: Any = None,
    cluster: Any = None,
    folds: int | None = None,
    split: bool | None = None,
    seed: int | None = None,
) -> Learned:
    """Fit a learner, measure its error on held-out rows, and calibrate its prediction intervals or sets.

    Parameters
    ----------
    learner
        "linear", "additive", "kernel", "tree", "forest", "boosting" or "net", which tune themselves and do not depend
        on units; or a scikit-learn estimator, of which copies get the formula's columns as they are.
    classify
        Whether the response holds classes. Unless told, it does if it is labels, booleans or only 0 and 1, or if the
        learner is a classifier.
    weights
        Relative weights for the fit and for its error. Intervals and sets count every row alike.
    cluster
        Labels of groups whose rows may depend on each other. Groups are held out whole, and the error and the
        intervals are then for a new group.
    folds
        How many parts to hold out in turn, 5 unless told.
    split
        Hold out one of the parts only, which is quicker and has the stronger `Learned.guarantee`, but is noisier. It is
        the default from 10,000 rows or clusters on.

    Examples
    --------
    >>> import numpy as np, wilks
    >>> x = np.linspace(0, 1, 100)
    >>> learned = wilks.learn("y ~ x", {"x": x, "y": np.where(x > 0.5, "high", "low")}, "tree")
    >>> print(learned.predict({"x": [0.1, 0.9]})["estimate"].tolist())
    ['low', 'high']
    """
    options = {"weights": weights, "cluster": cluster}
    given = {"learner": learner, "classify": classify, **options, "folds": folds, "split": split, "seed": seed}
    seed = checked_seed(seed)
    task = Task(formula, data, options, [learner], classify, seed)
    sample, chosen = task.sample, as_learner(learner, classes=len(task.classes), seed=seed)
    # Classes are not balanced over the folds, because held-out rows would then no longer be like new ones.
    fold = assign(len(sample.y), sample.cluster, folds, seed)
    if split or (split is None and folds is None and task.sampling.units >= _SPLIT_FROM):
        fold = np.where(fold == 0, 0, -1)
    models, predicted = chosen.cross_fit(sample, fold)
    parts = [
        Fold.of(model, sample.take(fold != k), sample.take(fold == k), predicted[fold == k])
        for k, model in enumerate(models)
    ]
    whole = chosen.fit(sample)
    notes = (*task.notes, *complaints(chosen.name, [*models, whole]))
    warn(notes)
    return Learned(task, whole, Calibration(parts), fold, predicted, spelled_call("learn", formula, given), notes)


@dataclass(frozen=True, repr=False, eq=False)
class Learned(Shown):
    """A learner fitted to all the rows, and the fits without each fold that measure and calibrate it."""

    _task: Task
    _model: Model
    _calibration: Calibration
    _fold: Array
    _predicted: Array
    _call: str
    notes: tuple[Note, ...]

    @property
    def learner(self) -> str:
        """The learner's name."""
        return self._model.name

    @property
    def n(self) -> int:
        """The number of rows used."""
        return self._task.sampling.n

    @property
    def dropped(self) -> int:
        """The number of rows dropped for a missing value."""
        return self._task.dropped

    @property
    def classes(self) -> tuple[Any, ...]:
        """The classes; none for a regression."""
        return tuple(self._task.classes)

    def predict(self, new: Any, interval: str | None = None, level: float = 0.95) -> pd.DataFrame:
        """A row for each new row, which is empty if a value is missing.

        For numbers the column is ``estimate``, the mean; ``interval="new"`` adds ``lower`` and ``upper``. For classes
        ``estimate`` is the likeliest, ``p[label]`` are the probabilities, and ``interval="new"`` adds ``set``, a tuple
        of classes with the likeliest first. `guarantee` says how often these hold the new response.
        """
        alpha = checked_level(level)
        if interval not in (None, "new"):
            raise WilksError(
                f"interval= takes 'new' or None; got {interval!r}. A learner's bias is unknown, so it has no interval "
                "for the mean. For one, use wilks.fit."
            )
        rows, x, notes = self._task.new_rows(new)
        # With no usable row, one of the fit's gives the columns their names and kinds.
        known, columns = x if len(x) else self._task.sample.x[:1], {}
        parts = [self._columns(known[some], alpha if interval else None) for some in blocks(len(known), _BLOCK)]
        for name, like in parts[0].items():
            columns[name] = np.full(len(rows.usable), None if like.dtype == object else np.nan)
            columns[name][rows.usable] = np.concatenate([part[name] for part in parts])[: len(x)]
        warn([*notes, *(self._too_few(alpha) if interval else [])])
        return frames.frame(columns, rows.table.row_names.labels).infer_objects()

    def _columns(self, x: Array, alpha: float | None) -> dict[str, Array]:
        """The fit to all rows is not one that was calibrated, so an interval or set is stretched to hold its answer."""
        found = self._model.predict(x)
        columns = self._named(found)
        if alpha is None:
            return columns
        if not self.classes:
            lower, upper = self._calibration.ends(x, alpha)
            return columns | {"lower": np.minimum(lower, found), "upper": np.maximum(upper, found)}
        ranked = np.argsort(-found, axis=1, kind="stable")
        inside = np.take_along_axis(self._calibration.sets(x, alpha), ranked, axis=1)
        inside[:, 0] = True
        sets = (tuple(labels[kept]) for labels, kept in zip(self._labels()[ranked], inside))
        return columns | {"set": np.fromiter(sets, object, len(x))}

    def _labels(self) -> Array:
        return np.fromiter(self.classes, object)

    def _named(self, found: Array) -> dict[str, Array]:
        if not self.classes:
            return {"estimate": found}
        alike = len(set(map(str, self.classes))) < len(self.classes)
        chances = {f"p[{label!r}]" if alike else f"p[{label}]": p for label, p in zip(self.classes, found.T)}
        return {"estimate": self._labels()[found.argmax(1)]} | chances

    def _too_few(self, alpha: float) -> list[Note]:
        if self._calibration.budget(alpha) >= 0:
            return []
        units, result = self._calibration.units, "set holds every class" if self.classes else "interval is unbounded"
        text = (
            f"A level of {percent(1 - alpha)} needs {units_needed(alpha):,} held-out {self._task.unit}s, but "
            f"there are {units:,}, so each {result}. The highest level that they allow is "
            f"{np.floor(1e3 * units / (units + 1)) / 1e3:g}."
        )
        return [Note("too_few_held_out", text)]

    def guarantee(self, level: float = 0.95) -> str:
        """What is promised of the prediction intervals or sets, in words."""
        alpha, what = checked_level(level), "set" if self.classes else "interval"
        if few := self._too_few(alpha):
            return str(few[0])
        least = np.floor(1e3 * self._calibration.guaranteed(alpha)) / 1e3
        odds = f"at least {percent(level)} of the time"
        if len(self._calibration.folds) > 1:
            odds = f"about {percent(level)} of the time, and provably at least {percent(least)}"
        row = "a new row" if self._task.unit == "row" else "a row of a new cluster"
        return (
            f"A {percent(level)} prediction {what} holds the response of {row} {odds}, if it is drawn as the "
            f"fitted ones were. That is on average over data sets and new rows, not for each "
            f"{'class or ' * bool(self.classes)}value of the predictors."
        )

    def table(self, level: float = 0.95) -> pd.DataFrame:
        """A row for each loss: its mean in held-out rows, an interval, and the ``baseline`` of using no predictor."""
        alpha, kept, sample = checked_level(level), self._fold >= 0, self._task.sample
        held, plain_guess = sample.take(kept), baseline(sample, self._fold, len(self.classes))[kept]
        rows = {}
        for loss in losses_for(bool(self.classes)):
            means = Means(loss, [self._predicted[kept], plain_guess], held, self._fold[kept])
            ours, theirs = means.intervals(alpha)
            rows[loss.name] = [*ours, theirs[0]]
        columns = dict(zip(("estimate", "lower", "upper", "baseline"), np.array([*rows.values()]).T))
        return frames.frame(columns, list(rows)).rename_axis("loss")

    def held_out(self) -> pd.DataFrame:
        """Each held-out row's ``observed`` response, its ``fold``, and its prediction by the fit without it."""
        y, order = self._task.sample.y, np.argsort(self._task.order)
        columns = {"observed": self._labels()[y] if self.classes else y, "fold": self._fold}
        ordered = {name: values[order] for name, values in (columns | self._named(self._predicted)).items()}
        return frames.frame(ordered, frames.by_row(self._task.sampling))[ordered["fold"] >= 0].infer_objects()

    def to_dict(self, level: float = 0.95) -> dict[str, Any]:
        """Plain values for JSON. They describe the learner, and cannot predict."""
        about = {name: getattr(self, name) for name in ("learner", "n", "dropped", "classes")}
        table = self.table(level).to_dict("index")
        found = {"level": level, "table": table, "guarantee": self.guarantee(level), "notes": self.notes}
        return plain({"formula": self._task.formula} | about | found)

    def save(self, path: PathLike) -> NoReturn:
        """Refused: a learner has no form that is safe to load."""
        raise WilksError(
            f"The learner {self.learner} cannot be saved as JSON. Its fits are scikit-learn objects, such as a "
            "forest's trees, which only pickle can restore, and wilks.load never runs code from a file. Pickle it "
            "yourself, and load only pickles that you trust; or learn it again, which gives the same result."
        )

    def plot(self, *, level: float = 0.95, ax: Axes | None = None) -> Axes:
        """The prediction against a lone predictor; with several, what was observed against held-out predictions."""
        from wilks.learning import pictures

        return pictures.curve(self, ax, level) if self._task.lone else pictures.agreement(self, ax)

    def report(self, path: PathLike | None = None, *, level: float = 0.95, title: str | None = None) -> Report:
        """One self-contained HTML page: findings in plain words, the table, plots, methods and the call."""
        return self._page(level, title).write(path)

    def _parts(self, level: float = 0.95) -> Parts:
        table, folds = self.table(level), len(self._calibration.folds)
        held = (
            f"{folds} held-out folds" if folds > 1 else counted(self._calibration.units, f"held-out {self._task.unit}")
        )
        heading = [f"{self.learner}: {self._task.formula}", f"{self._task.extent()}; error in {held}"]
        cells = [["", "held out", f"lower {percent(level)}", f"upper {percent(level)}", "no predictors"]]
        cells += [[loss.title, *map(number, table.loc[loss.name])] for loss in losses_for(bool(self.classes))]
        return heading, cells, [self.guarantee(level)]

    def _page(self, level: float, title: str | None = None) -> Page:
        from wilks.learning.pages import learned_page

        return learned_page(self, level, title)

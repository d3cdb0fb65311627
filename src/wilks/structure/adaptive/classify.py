"""Classification by adaptively weighted neighbours."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from wilks.core.arrays import Array, frozen
from wilks.core.plain import plain
from wilks.data.table import Categories, Table, categories, is_table, typed
from wilks.errors import Note, WilksError, counted, listing, warn
from wilks.inference.intervals import checked_level
from wilks.inference.sets import ConfidenceSet, End
from wilks.inference.trials import checked_seed
from wilks.results.frames import frame
from wilks.results.shown import Parts
from wilks.structure.adaptive.rule import Rule
from wilks.structure.adaptive.votes import LADDER
from wilks.structure.points import new_points, points_of
from wilks.structure.reported import ReportedAtLevel, call_of

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

MOST_CLASSES = 100
_FOLDS, _ENOUGH_TESTED = 5, 10_000


def adaptive_classify(x: Any, y: Any, *, seed: int | None = None) -> AdaptiveClassifier:
    """Learn to predict a class from neighbours, in neighbourhoods whose size and shape adapt to the data.

    There is nothing to tune, and the columns' units do not matter. Rows must be independent.

    Parameters
    ----------
    x
        A table, a tuple of columns or an array of (rows, columns), of numbers. Incomplete rows are dropped and counted.
    y
        Each row's class, or the name of the column of ``x`` that holds it.
    seed
        The seed of the order in which rows are held out.

    Examples
    --------
    >>> classifier = adaptive_classify([1, 2, 3, 4, 11, 12, 13, 14], list("aaaabbbb"))
    >>> classifier.predict([0, 10])["estimate"].tolist()
    ['a', 'b']

    References
    ----------
    Polzehl and Spokoiny (2006), Propagation-separation approach for local likelihood estimation.
    """
    rng, name = np.random.default_rng(checked_seed(seed)), y if isinstance(y, str) else getattr(y, "name", None)
    name = name if isinstance(name, str) and name else "class"
    if isinstance(y, str):
        table = Table(x)
        labels = table.column(y)
        x = x.drop(columns=x.columns[table.names.index(y)]) if hasattr(x, "iloc") else _without(table, y)
    elif np.ndim(y := np.asarray(y)[:, 0] if getattr(y, "shape", ())[1:] == (1,) else y) == 1:
        labels = typed(y)
    else:
        raise WilksError("y must hold one class a row, or name the column of x that does.")
    if is_table(x) and name in Table(x).names and getattr(y, "name", None) == name:
        raise WilksError(f"{name!r} is both the class and a column of x. Pass its name as y, or leave it out of x.")
    labels = labels if isinstance(labels, Categories) else categories(labels)
    points = points_of(x, "Classification", least=4, beside={"the class": labels})
    codes, classes, _ = labels.take(np.arange(len(points.x)) if points.rows.kept is None else points.rows.kept)
    if len(classes) == 1:
        raise WilksError(f"{name!r} is {classes[0]!r} in every complete row. Classification needs two classes or more.")
    if len(classes) > min(MOST_CLASSES, len(codes) / 2):
        raise WilksError(
            f"{name!r} has {len(classes):,} classes in {len(codes):,} rows. There can be at most {MOST_CLASSES}, with "
            "two rows each on average. To predict a measured number, use wilks.smooth or wilks.learn."
        )
    varies, constant = points.varying()
    if not varies.any():
        raise WilksError(f"Every row has the same {listing(points.names)}, so nothing tells the classes apart.")
    # Sorting first makes the answer the same for any order of the rows.
    order = np.lexsort((codes, *points.x.T))[rng.permutation(len(codes))]
    rows, codes = frozen(points.x[order]), frozen(codes[order])
    warn(notes := (*points.rows.notes, *constant))
    rule = Rule.of(rows, codes, len(classes))
    call = call_of("adaptive_classify", "x, y", {"seed": seed})
    return AdaptiveClassifier(name, points.names, tuple(classes), points.rows.dropped, notes, rule, rows, codes, call)


def _without(table: Table, name: str) -> dict[str, Any]:
    return {other: table.raw(other) for other in table.names if other != name}


@dataclass(frozen=True, repr=False, eq=False)
class AdaptiveClassifier(ReportedAtLevel):
    """A rule that gives each class's probability at any point."""

    #: The name of the class, those of the columns, the classes, and the number of incomplete rows that were dropped.
    name: str
    names: tuple[str, ...]
    classes: tuple[Any, ...]
    dropped: int
    notes: tuple[Note, ...]
    _rule: Rule
    _x: Array
    _y: Array
    _call: str

    _METHOD = "A blend of adaptively weighted neighbours. Its error is measured by five-fold cross-validation."
    _CAPTION = "The rows by class."

    @property
    def n(self) -> int:
        """The number of rows used."""
        return len(self._y)

    @property
    def neighbours(self) -> float:
        """About how many rows a neighbourhood reaches: the geometric mean over the blend."""
        logs = (v.shares.sum(1) @ np.log(np.array(LADDER) * self.n / len(v.cells.x)) for v in self._rule.voters)
        return float(np.exp(sum(logs)))

    def __call__(self, new: Any) -> Array:
        """The likeliest class of each new point; None where a value is missing."""
        return self.predict(new)["estimate"].to_numpy()

    def predict(self, new: Any) -> pd.DataFrame:
        """A row for each new point: the likeliest class as ``estimate``, and each probability as ``p[label]``."""
        points = new_points(new, self.names)
        warn(points.rows.notes)
        p = self._rule(points.x)
        best = np.array(self.classes, object if points.rows.dropped or isinstance(self.classes[-1], str) else None)
        columns = {f"p[{label}]": column for label, column in zip(self.classes, points.spread(p).T)}
        index = new.index if hasattr(new, "iloc") and len(new) == points.rows.given else None
        return frame({"estimate": points.spread(best[p.argmax(1)], None)} | columns, index)

    @functools.cached_property
    def _mistakes(self) -> Array:
        """Whether each held-out row was misjudged by the whole procedure, run again without it."""
        folds, wrong = min(_FOLDS, self.n), []
        for fold in range(folds):
            held = np.arange(fold, self.n, folds)[:_ENOUGH_TESTED]
            rule = Rule.of(np.delete(self._x, held, 0), np.delete(self._y, held), len(self.classes))
            wrong.append(rule(self._x[held]).argmax(1) != self._y[held])
            if sum(map(len, wrong)) >= _ENOUGH_TESTED:
                break
        return np.concatenate(wrong)

    def error(self, level: float = 0.95) -> ConfidenceSet:
        """The chance of misjudging a new row, by five-fold cross-validation, with Clopper and Pearson's interval."""
        tail, k, n = checked_level(level) / 2, int(self._mistakes.sum()), len(self._mistakes)
        lower = special.betaincinv(k, n - k + 1, tail) if k else 0.0
        upper = special.betaincinv(k + 1, n - k, 1 - tail) if k < n else 1.0
        ends = End.FOUND if k else End.AT_BOUND, End.FOUND if k < n else End.AT_BOUND
        guarantee = "heuristic: it takes the folds as independent, and each learns from four fifths of the rows"
        pieces = ((float(lower), float(upper)),)
        return ConfidenceSet("error rate", k / n, pieces, ends, level, "cross-validation", guarantee)

    def table(self) -> pd.DataFrame:
        """A row for each column: its ``scale``, and the ``weight`` that distances give to that much change in it."""
        scale, weight = np.zeros((2, len(self.names)))
        scale[self._rule.varies], weight[self._rule.varies] = self._rule.units, np.hypot.reduce(self._rule.stretch, 1)
        return frame({"scale": scale, "weight": weight / weight.max()}, list(self.names)).rename_axis("column")

    def to_dict(self, level: float = 0.95) -> dict[str, Any]:
        """Plain values for JSON, with the cross-validated error. They describe the classifier, and cannot predict."""
        names = ("name", "names", "classes", "n", "dropped", "neighbours", "notes")
        found = {name: getattr(self, name) for name in names}
        return dict(plain(found | {"table": self.table().to_dict("index"), "error": self.error(level).to_dict()}))

    def plot(self, *, ax: Axes | None = None) -> Axes:
        """Draw the rows by class, over the regions that each class wins; of many columns, a projection of the rows."""
        from wilks.structure.adaptive.plots import regions

        return regions(self, ax)

    def _findings(self, level: float) -> list[str]:
        return [str(self.error(level)).splitlines()[0].capitalize() + ". The interval is heuristic."]

    def _parts(self) -> Parts:
        table = self.table()
        shown = table.nlargest(20, "weight") if len(table) > 20 else table
        cells = [["column", "scale", "weight"], *([name, f"{a:.4g}", f"{b:.2f}"] for name, a, b in shown.itertuples())]
        heading = [
            f"Adaptive classification of {self.name!r}",
            f"{counted(self.n, 'row')}, classes {listing(self.classes)}, about {counted(self.neighbours, 'neighbour')}",
        ]
        footing = [f"{counted(len(table) - len(shown), 'column')} of less weight not shown."] * (len(table) > 20)
        return heading, cells, footing

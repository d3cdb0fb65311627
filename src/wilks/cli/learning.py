"""The commands for trees, forests and nets. Each imports what it needs only when it runs."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

import wilks
from wilks.cli.options import File, Model, Output, Rows, Several, Source

if TYPE_CHECKING:
    from wilks.cli.answer import Answer
    from wilks.cli.models import Job

_MOST_REPORTED = 200


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Learning:
    """What is learnt, and how it is tested.

    Parameters
    ----------
    classify
        Whether the response holds classes. Unless told, it does if it is labels, or only 0 and 1.
    weights
        The column of relative weights.
    cluster
        The column that groups rows which depend on each other. Groups are held out whole.
    folds
        How many parts to hold out in turn; by default 5.
    level
        The level of intervals and sets.
    """

    classify: bool | None = None
    weights: str | None = None
    cluster: str | None = None
    folds: int | None = None
    level: float = 0.95


def _read(file: str, formula: str, options: Learning, layout: File) -> "tuple[Job, dict[str, Any]]":
    from wilks.cli.models import Job

    job = Job.of(file, layout, Model(rows=Rows(weights=options.weights, cluster=options.cluster)), formula)
    return job, job.keywords() | {"classify": options.classify, "folds": options.folds}


def learn(
    file: Source,
    formula: str,
    /,
    *,
    learner: str = "forest",
    new: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    split: bool | None = None,
    options: Learning = Learning(),
    output: Output = Output(),
    layout: File = File(),
) -> int:
    """Fit a forest, a net or another learner, and predict with conformal intervals or sets.

    Example: wilks learn visits.csv "visits ~ treated + age + years" --cluster clinic --new patients.csv

    Parameters
    ----------
    file
        A text, Excel, Parquet or ROOT file, or - for standard input.
    formula
        Such as "y ~ x + region", or "y ~ ." for all columns.
    learner
        linear, additive, kernel, tree, forest, boosting or net.
    new
        A file of rows to predict.
    split
        Hold out one part only. That is the default from 10,000 rows or clusters on.
    """
    from wilks.cli.answer import Answer, give
    from wilks.display import text
    from wilks.display.grid import Grid

    def work() -> Answer:
        (job, keywords), level = _read(file, formula, options, layout), options.level
        with job:
            found = wilks.learn(formula, job.table, learner, split=split, seed=output.seed, **keywords)
        answer = Answer(
            [text.render(*found._parts(level), [])], found.to_dict(level), Grid(found.table(level)), found.notes
        )
        answer = replace(answer, draw=lambda ax: found.plot(level=level, ax=ax), page=lambda: found._page(level))
        return answer if new is None else _with_predictions(answer, found, new, level, layout)

    if output.save:
        raise wilks.WilksError(
            "A learner cannot be saved: its fits are scikit-learn objects, which only running code can restore. "
            "Predict with --new; the same command always gives the same result."
        )
    return give(work, output, file, *([] if new is None else [new]))


def _with_predictions(answer: "Answer", found: Any, new: str, level: float, layout: File) -> "Answer":
    from wilks.cli.predictions import NewRows, of_another_file
    from wilks.display.grid import Grid
    from wilks.display.report import Table

    rows = NewRows.read(new, of_another_file(layout), found._task.inputs())
    values = found.predict(rows.table, "new", level)
    notes = [*answer.notes, *rows.notes(values)]
    title = f"Predictions, with {100 * level:g}% {'sets' if found.classes else 'intervals'} for one new observation"
    listed = answer.values | rows.beside(values, title).to_dict()
    if found.classes:
        values["set"] = values["set"].map(lambda labels: " | ".join(map(str, labels)), na_action="ignore")
    grid = rows.beside(values, title)

    def page() -> Any:
        whole = found._page(level)
        first = Grid(grid.frame[:_MOST_REPORTED], indexed=False).cells()
        rest = [f"The first {_MOST_REPORTED} rows. --export writes them all."] * (len(values) > _MOST_REPORTED)
        return replace(whole, tables=[*whole.tables, Table(grid.title, first, rest)])

    return replace(answer, shown=[*answer.shown, grid], values=listed, table=grid, notes=notes, page=page)


def contest(
    file: Source,
    formula: str,
    /,
    *,
    learners: Several = (),
    loss: str | None = None,
    options: Learning = Learning(),
    output: Output = Output(),
    layout: File = File(),
) -> int:
    """Compare learners on the same folds, with intervals for their differences.

    Example: wilks contest visits.csv "visits ~ treated + age + years" --cluster clinic

    Parameters
    ----------
    file
        A text, Excel, Parquet or ROOT file, or - for standard input.
    formula
        Such as "y ~ x + region", or "y ~ ." for all columns.
    learners
        Some of linear, additive, kernel, tree, forest, boosting and net; by default all but boosting.
    loss
        For numbers, squared or absolute. For classes, brier, log or error. The first is the default.
    """
    from wilks.cli.answer import Answer, give
    from wilks.display.grid import Grid

    def work() -> Answer:
        job, keywords = _read(file, formula, options, layout)
        names = [name for given in learners for name in given.replace(",", " ").split()] or None
        with job:
            found = wilks.compare_learners(
                formula, job.table, names, loss=loss, level=options.level, seed=output.seed, **keywords
            )
        shown = [replace(found, notes=())]
        return Answer(
            shown,
            found.to_dict(),
            Grid(found.table()),
            found.notes,
            draw=lambda ax: found.plot(ax=ax),
            page=found._page,
        )

    return give(work, output, file)


COMMANDS = (learn, contest)

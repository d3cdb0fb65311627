"""The command that finds change points. It imports what it needs only when it runs."""

from dataclasses import replace

import wilks
from wilks.cli.options import File, Model, Output, Source


def changepoints(
    file: Source,
    column: str,
    /,
    *,
    kind: str = "mean",
    label: str | None = None,
    level: float = 0.95,
    noise: str | None = None,
    min_size: int | None = None,
    penalty: str | None = None,
    max_changes: int | None = None,
    output: Output = Output(),
    layout: File = File(),
) -> int:
    """Find where a series changes, with an interval for each location.

    Example: wilks changepoints orders.csv orders --kind rate --label day --plot orders.png

    Parameters
    ----------
    file
        A text, Excel, Parquet or ROOT file, or - for standard input. Its rows must be in the order of time.
    column
        A column's name, or a formula such as "y ~ x" for changes in its coefficients.
    kind
        What changes: mean, variance, rate or distribution.
    label
        The column, such as a date, by which to name the rows.
    level
        The level of the intervals, and one minus the chance of a false alarm.
    noise
        ar1, the default, or independent.
    min_size
        The fewest rows in a segment; by default 5, or more for a formula.
    penalty
        For plain least squares: bic, or what a change must save of the residual sum of squares.
    max_changes
        The most changes that bic tries; by default 20.
    """
    from wilks.cli.answer import Answer, give
    from wilks.cli.clouds import answer, with_gaps
    from wilks.cli.models import Job, number_or_text
    from wilks.data.table import Table
    from wilks.display.grid import Grid

    def work() -> Answer:
        job = Job.of(file, layout, Model(), column, *filter(None, [label]))
        with job:
            table = job.table.set_index(Table(job.table).raw(label)) if label else with_gaps(job.table)
            found = wilks.changepoints(
                column, table, kind=kind, level=level, noise=noise, min_size=min_size,
                penalty=penalty and number_or_text(penalty), max_changes=max_changes,
            )  # fmt: skip
        whole = answer(found, job.table.attrs["notes"], found.to_dict(), Grid(found.table(), indexed=False))
        if found.kind == "regression" and found.locations:
            return replace(whole, shown=[*whole.shown, Grid(found.segments, indexed=False)])
        return whole

    return give(work, output, file)


COMMANDS = (changepoints,)

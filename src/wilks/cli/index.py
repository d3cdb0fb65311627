"""The command that fits an index model. It imports what it needs only when it runs."""

from wilks.cli.options import File, Intervals, Model, Output, Rows, Several, Source
from wilks.errors import WilksError


def index(
    file: Source,
    formula: str,
    /,
    *,
    dimension: str = "1",
    anchors: Several = (),
    cluster: str | None = None,
    level: float = 0.95,
    output: Output = Output(),
    layout: File = File(),
) -> int:
    """Find the few combinations of columns that a response depends on, through an unknown curve.

    Example: wilks index mixes.csv "strength ~ cement + water + slag" --dimension auto --plot link.png

    Parameters
    ----------
    file
        A text, Excel, Parquet or ROOT file, or - for standard input.
    formula
        The response and the columns, as in "y ~ a + b + c".
    dimension
        The number of directions, from 1 to 4, or auto to choose it by cross-validation.
    anchors
        With several directions, a column for each that has the entry 1 in it and 0 in the others.
    cluster
        The column that groups rows which depend on each other.
    level
        The confidence level.
    """
    from wilks.cli.answer import Answer, give
    from wilks.cli.models import Job
    from wilks.semiparametric.index.fit import index_model

    def work() -> Answer:
        if dimension not in ("auto", "1", "2", "3", "4"):
            raise WilksError(f"--dimension takes a whole number from 1 to 4, or auto; got {dimension!r}.")
        job = Job.of(file, layout, Model(rows=Rows(cluster=cluster)), formula)
        count = None if dimension == "auto" else int(dimension)
        with job:
            fit = index_model(formula, job.table, count, anchors=anchors or None, cluster=cluster, seed=output.seed)
        return Answer.of(fit, Intervals(level=level), output)

    return give(work, output, file)


COMMANDS = (index,)

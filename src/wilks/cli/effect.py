"""The command for a treatment's effect. It imports what it needs only when it runs."""

from wilks.cli.options import File, Intervals, Model, Output, Rows, Source


def effect(
    file: Source,
    formula: str,
    /,
    *,
    learner: str | None = None,
    cluster: str | None = None,
    weights: str | None = None,
    folds: int | None = None,
    repeats: int | None = None,
    level: float = 0.95,
    output: Output = Output(),
    layout: File = File(),
) -> int:
    """Estimate a treatment's effect, beside an unknown function of the controls.

    Example: wilks effect visits.csv "visits ~ treated | age + years" --cluster clinic

    Parameters
    ----------
    file
        A text, Excel, Parquet or ROOT file, or - for standard input.
    formula
        The outcome, the treatments and the controls, as in "y ~ d | z1 + z2", or "y ~ d | ." for all other columns.
    learner
        In place of the default: linear, additive, kernel, tree, forest, boosting or net.
    cluster
        The column that groups rows which depend on each other. Groups are held out whole.
    weights
        The column of relative weights.
    folds
        How many parts to hold out in turn; by default 5, or 3 in a large file.
    repeats
        How many random splits to make; by default 5, or fewer in a large file.
    level
        The level of the intervals.
    """
    from wilks.cli.answer import Answer, give
    from wilks.cli.models import Job
    from wilks.inference.intervals import checked_level
    from wilks.semiparametric.partially_linear import partially_linear

    def work() -> Answer:
        checked_level(level)
        job = Job.of(file, layout, Model(rows=Rows(weights=weights, cluster=cluster)), formula)
        with job:
            fit = partially_linear(
                formula, job.table, learner=learner, folds=folds, repeats=repeats, seed=output.seed, **job.keywords()
            )
        return Answer.of(fit, Intervals(level=level), output)

    return give(work, output, file)


COMMANDS = (effect,)

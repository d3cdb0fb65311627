"""The commands that fit a model. Each imports what it needs only when it runs, so that help is quick."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from wilks.cli.options import Curve, File, Flag, Intervals, Model, Output, Rows, Sample, Several, Source
from wilks.errors import WilksError

if TYPE_CHECKING:
    from wilks.cli.answer import Answer

Range = Annotated[tuple[float, float], Parameter(negative="", allow_leading_hyphen=True)]


def fit(
    file: Source,
    model: str,
    /,
    *,
    also: Several = (),
    ratios: Flag = False,
    options: Model = Model(),
    intervals: Intervals = Intervals(),
    output: Output = Output(),
    layout: File = File(),
) -> int:
    """Fit a regression, or any other model.

    Example: wilks fit visits.csv "visits ~ treated + age" --family poisson --cluster clinic

    Parameters
    ----------
    file
        A text, Excel, Parquet or ROOT file, or - for standard input.
    model
        A formula such as "y ~ x + region", a curve or a distribution. Put a name with spaces in `backticks`.
    also
        Intervals for functions of the parameters, such as "exp(treated)".
    ratios
        Also show odds or rate ratios, for a logit or log link.
    """
    from wilks.cli.answer import Answer, give
    from wilks.cli.models import Job
    from wilks.display.grid import Grid

    def work() -> Answer:
        found = Job.lazily(file, layout, options, model).fit(model)
        answer = Answer.of(found, intervals, output)
        sets = [found.interval(q, intervals.level, intervals.method, cov=intervals.cov, seed=output.seed) for q in also]
        values = answer.values | ({"also": {one.name: one.to_dict() for one in sets}} if sets else {})
        if ratios:
            table = found.ratios(intervals.level, intervals.method, cov=intervals.cov, seed=output.seed)
            sets.append(grid := Grid(table, "Ratios"))
            values["ratios"] = grid.to_dict()["rows"]
        return replace(answer, shown=[*answer.shown, *sets], values=values, include=sets)

    return give(work, output, file)


def curve(
    file: Source,
    expression: str,
    /,
    *,
    also: Several = (),
    options: Curve = Curve(),
    rows: Rows = Rows(),
    intervals: Intervals = Intervals(),
    output: Output = Output(),
    layout: File = File(),
) -> int:
    """Fit a curve typed as an expression.

    Example: wilks curve decay.dat "signal = a * exp(-t / tau) + c" --sigma error --also "tau * log(2)"

    Parameters
    ----------
    file
        A text, Excel, Parquet or ROOT file, or - for standard input.
    expression
        The response, =, and the curve. A name that is not a column is a parameter. It is never run as Python.
    also
        Intervals for functions of the parameters, such as "tau * log(2)".
    """
    from wilks.data.equation import sides

    left, right = sides(expression)
    if not left:
        raise WilksError(f"Say which column is the response, as in 'y = {right[:200]}'.")
    model = Model(curve=options, rows=rows)
    return fit(file, f"{left} = {right}", also=also, options=model, intervals=intervals, output=output, layout=layout)


def distribution(
    file: Source,
    column: str,
    model: str | None = None,
    /,
    *,
    counts: str | None = None,
    options: Sample = Sample(),
    rows: Rows = Rows(),
    intervals: Intervals = Intervals(),
    output: Output = Output(),
    layout: File = File(),
) -> int:
    """Fit a distribution to a column, or find the one that suits it.

    Example: wilks distribution lifetimes.csv hours weibull --censored running

    Parameters
    ----------
    file
        A text, Excel, Parquet or ROOT file, or - for standard input.
    column
        The column of values.
    model
        Such as normal, weibull, "Gamma(shape=2)" or "Mixture(Normal, 2)". Without it, the usual ones are ranked by AIC
        and the best is shown.
    counts
        For a histogram, the column of counts. The values are then the bins' centres.
    """
    from wilks.cli import samples
    from wilks.cli.answer import give

    def work() -> "Answer":
        given = Model(sample=options, rows=rows)
        return samples.distribution(file, samples.values(column, counts), model, given, intervals, output, layout)

    return give(work, output, file)


def peak(
    file: Source,
    column: str,
    /,
    *,
    width: float,
    window: Range | None = None,
    mean: float | None = None,
    scan: Range | None = None,
    background: str | None = None,
    control: str | None = None,
    counts: str | None = None,
    level: float = 0.95,
    draws: int | None = None,
    output: Output = Output(),
    layout: File = File(),
) -> int:
    """Search for a peak on a background, with its significance and an upper limit.

    Example: wilks peak masses.csv mass --window 100 160 --width 1.5 --report search.html

    Parameters
    ----------
    file
        A text, Excel, Parquet or ROOT file, or - for standard input.
    column
        The column with a value for each event.
    width
        The standard deviation of the peak, which is normal.
    window
        The range to fit. Events outside are left out. A histogram needs none.
    mean
        Where the peak would be. Without it, the place of the largest excess is used, and the search is allowed for.
    scan
        The range to search; by default the window, less two widths at each end.
    background
        Its shape: Exponential unless told, Uniform, "Polynomial(2)", or smooth for any shape that changes slowly.
    control
        A file with the same columns for a sample of the background alone, which may then have any shape.
    counts
        For a histogram, the column of counts. The values are then the bins' centres.
    level
        The confidence level.
    draws
        The number of toys.
    """
    from wilks.cli import samples
    from wilks.cli.answer import give

    if window is None and counts is None:
        raise WilksError("Give the range to fit, in all of which events could be recorded, as in --window 100 160.")
    search = samples.Search(
        samples.values(column, counts), window or samples.ALL_BINS, width, mean, scan, background, control, draws
    )
    sources = [file, *filter(None, [control])]
    return give(lambda: samples.peak(file, search, Intervals(level=level), output, layout), output, *sources)


COMMANDS = (fit, curve, distribution, peak)

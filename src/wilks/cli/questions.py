"""The commands that ask something of a fit or a file. Each imports what it needs only when it runs."""

from dataclasses import asdict, replace
from typing import Literal

import wilks
from wilks.cli.options import NOT_CONVERGED, PROBLEM, File, Intervals, Model, Output, Several, Source


def compare(
    file: Source,
    smaller: str,
    larger: str,
    /,
    *,
    draws: int | None = None,
    options: Model = Model(),
    intervals: Intervals = Intervals(),
    output: Output = Output(),
    layout: File = File(),
) -> int:
    """Test a model against a larger one that contains it.

    Example: wilks compare visits.csv "visits ~ age" "visits ~ age + region" --family poisson

    Parameters
    ----------
    file
        A text, Excel, Parquet or ROOT file, or - for standard input.
    smaller
        The simpler model. Both are fitted to the rows that both can use.
    larger
        The fuller model.
    draws
        The number of toys, where the test needs them.
    """
    from wilks.cli.answer import Answer, give
    from wilks.cli.models import Job
    from wilks.display.grid import Grid
    from wilks.results.frames import frame

    def work() -> Answer:
        job = Job.of(file, layout, options, smaller, larger)
        fits = [job.fit(text, smaller, larger) for text in (smaller, larger)]
        if (
            any(one.dropped for one in fits)
            and isinstance(fits[0], wilks.Fit)
            and isinstance(fits[1], wilks.Fit)
            and (first := _lines(fits[0])) != (second := _lines(fits[1]))
        ):
            job = job.without(~job.table.index.isin(first & second), "one of the models lacks a value")
            fits = [job.fit(text, smaller, larger) for text in (smaller, larger)]
        test = wilks.compare(fits[0], fits[1], intervals.method, cov=intervals.cov, seed=output.seed, draws=draws)
        measures = {name: [getattr(one, name) for one in fits] for name in ("n", "loglik", "aic", "bic")}
        grid = Grid(frame(measures, [smaller, larger]).rename_axis("model"), "The two models")
        return replace(
            Answer.of(fits[1], Intervals(level=intervals.level), output),
            shown=[grid, test],
            values=test.to_dict() | {"models": grid.to_dict()["rows"]},
            table=grid,
            code=NOT_CONVERGED * (not all(one.converged for one in fits)),
            include=[test, grid],
        )

    return give(work, output, file)


def _lines(fit: "wilks.Fit") -> set[int]:
    from wilks.results.frames import by_row

    return set(by_row(fit._analysis.sampling))


def check(
    file: Source,
    model: str,
    /,
    *,
    draws: int | None = None,
    options: Model = Model(),
    output: Output = Output(),
    layout: File = File(),
) -> int:
    """Measure whether the textbook approximations hold. The exit code is 4 if they do not.

    Example: wilks check visits.csv "visits ~ treated + age" --family poisson

    Parameters
    ----------
    file
        A text, Excel, Parquet or ROOT file, or - for standard input.
    model
        A formula, a curve or a distribution.
    draws
        How many data sets to simulate and refit; by default up to 200.
    """
    from wilks.cli.answer import Answer, give
    from wilks.cli.models import Job
    from wilks.display.grid import Grid

    def work() -> Answer:
        answer = Answer.of(Job.of(file, layout, options, model).fit(model), Intervals(), output)
        if answer.code:
            return answer.instead()
        found = answer.fit.check(draws=draws, seed=output.seed)
        code, table = PROBLEM * (not found.ok), Grid(found.table())
        return replace(answer, shown=[found], values=found.to_dict(), table=table, code=code, include=[found])

    return give(work, output, file)


def coverage(
    file: Source,
    model: str,
    /,
    *,
    samples: int = 400,
    level: float = 0.95,
    methods: Several = (),
    source: Literal["auto", "data", "model"] = "auto",
    checkpoint: str | None = None,
    options: Model = Model(),
    output: Output = Output(),
    layout: File = File(),
) -> int:
    """Measure how often each method's interval covers. The exit code is 4 if the first clearly falls short.

    Example: wilks coverage visits.csv "visits ~ treated + age" --family poisson --samples 200

    Parameters
    ----------
    file
        A text, Excel, Parquet or ROOT file, or - for standard input.
    model
        A formula, a curve or a distribution.
    samples
        How many data sets to draw and refit.
    level
        The confidence level.
    methods
        The methods to measure; by default auto, profile and wald.
    source
        Whether to resample the rows, so that a wrong model shows, or to draw from the fit.
    checkpoint
        A file that keeps the finished samples. The same command resumes from it.
    """
    from scipy.special import bdtr

    from wilks.cli.answer import Answer, give
    from wilks.cli.models import Job
    from wilks.display.grid import Grid

    def work() -> Answer:
        answer = Answer.of(Job.of(file, layout, options, model).fit(model), Intervals(level=level), output)
        if answer.code:
            return answer.instead()
        table = answer.fit.coverage(
            samples, level, methods or None, source=source, seed=output.seed, checkpoint=checkpoint
        )
        rates = table["coverage"].xs(table.index[0][1], level="method")
        short = bdtr(round(rates.min() * samples), samples, level) < 0.005 / len(rates)
        grid = Grid(
            table.round({"coverage": 4, "error": 4}), f"Coverage of {100 * level:g}% intervals in {samples:,} samples"
        )
        values = {"level": level, "samples": samples, "ok": not short} | Grid(table).to_dict()
        answer = replace(answer, shown=[grid], values=values, table=grid, code=PROBLEM * bool(short), include=[grid])
        return replace(answer, draw=lambda ax: answer.fit.plot_coverage(table, ax=ax))

    return give(work, output, file)


def predict(
    file: Source,
    model: str | None = None,
    /,
    *,
    new: Source,
    interval: Literal["mean", "new", "none"] | None = None,
    options: Model = Model(),
    intervals: Intervals = Intervals(),
    output: Output = Output(),
    layout: File = File(),
) -> int:
    """Predict new rows, from a model and its data or from a saved fit.

    Example: wilks predict visits.csv "visits ~ treated + age" --family poisson --new patients.csv

    Parameters
    ----------
    file
        The data to fit, or a fit that --save wrote.
    new
        The file of rows to predict.
    model
        A formula, a curve or a distribution. A saved fit has its own.
    interval
        An interval for the mean (the default) or for one new observation. A saved fit has neither.
    """
    from wilks.cli.answer import give
    from wilks.cli.predictions import predicted

    return give(lambda: predicted(file, new, model, interval, options, intervals, output, layout), output, file, new)


def show(file: str, /, *, output: Output = Output()) -> int:
    """Show a saved fit.

    Example: wilks show fit.json --export table.tex

    Parameters
    ----------
    file
        A fit that --save wrote.
    """
    from wilks.cli.answer import Answer, give

    return give(lambda: Answer.saved(wilks.load(file)), output, file)


def read(file: Source, /, *, output: Output = Output(), layout: File = File()) -> int:
    """Show how a file is read: its columns, their types and what was assumed. --export writes it clean.

    Example: wilks read visits.xlsx --sheet 2

    Parameters
    ----------
    file
        A text, Excel, Parquet or ROOT file, or - for standard input.
    """
    from wilks.cli.answer import Answer, give
    from wilks.data.files.reader import Layout, reading
    from wilks.display.grid import Grid, described

    def work() -> Answer:
        found = reading(file, Layout(**asdict(layout)))
        table = found.table
        columns = Grid(described(table), f"{len(table):,} rows. {found.layout}")
        values = {"n": len(table), "layout": found.layout, "columns": columns.to_dict()["rows"]}
        return Answer([columns], values, Grid(table, indexed=False), found.notes)

    return give(work, output, file)


COMMANDS = (compare, check, coverage, predict, show, read)
